# From a Python string to clean UTF-8, and from that to the edges of its words or characters.
#
# Unit k is the bytes from edges[2k] to edges[2k + 1].

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memmove

# An entry of the character table is (replacement << 4) | flag | class, or 0 if not known yet.
# characters.py fills it in and has the same numbers.
cdef enum:
    LETTER = 1
    DIGIT = 2
    MARK = 3
    SPACE = 4
    SYMBOL = 5
    NEEDS_CONTEXT = 8

cdef enum:
    KEEP = 0
    BLANK = 1
    ISOLATE = 2

cdef enum:
    GAP = 32
    BEFORE_SYMBOL = 255  # a gap too; no UTF-8 has this byte

cdef struct Text:
    const void* data
    int64_t length
    int width  # bytes per character; 0 for ASCII

cdef struct Cleaning:
    const int32_t* characters
    const uint8_t* actions  # by class
    const uint8_t* ascii  # what each ASCII character becomes; NULL if that is not one byte
    bint removes_links


cdef inline uint32_t character(const Text* text, int64_t i) noexcept nogil:
    if text.width <= 1:
        return (<const uint8_t*>text.data)[i]
    if text.width == 2:
        return (<const uint16_t*>text.data)[i]
    return (<const uint32_t*>text.data)[i]


cdef inline int64_t clean(const Cleaning* rules, Text text, uint8_t* out) noexcept nogil:
    """Write at most 5 bytes per character, and return their count."""
    cdef int64_t i = 0, n = 0
    cdef int32_t entry, kind, action, previous = BLANK, previous_kind = SPACE
    cdef const int32_t* characters = rules.characters
    cdef const uint8_t* actions = rules.actions
    cdef const uint8_t* ascii = rules.ascii
    cdef bint removes_links = rules.removes_links
    if text.width == 0 and ascii != NULL:
        for i in range(text.length):
            out[i] = ascii[(<const uint8_t*>text.data)[i]]
        return text.length
    while i < text.length:
        entry = characters[character(&text, i)]
        if removes_links and previous_kind >= SPACE and _starts_link(&text, i):
            while i + 1 < text.length and characters[character(&text, i + 1)] & 7 != SPACE:
                i += 1
            entry = GAP << 4 | SPACE
        i += 1
        kind = entry & 7
        # A mark shares the fate of the character that it sits on.
        action = previous if kind == MARK else actions[kind]
        if kind != MARK and (action == ISOLATE or previous == ISOLATE):
            out[n] = BEFORE_SYMBOL if action == ISOLATE else GAP
            n += 1
        n += _put(out + n, GAP if action == BLANK else entry >> 4)
        previous, previous_kind = action, kind
    return n


cdef inline bint _starts_link(const Text* text, int64_t i) noexcept nogil:
    return (
        _has(text, i, b"www.") or _has(text, i, b"http://")
        or _has(text, i, b"https://") or _has(text, i, b"ftp://")
    )


cdef inline bint _has(const Text* text, int64_t i, const char* word) noexcept nogil:
    while word[0] and i < text.length and character(text, i) | 32 == <uint32_t>word[0]:
        word, i = word + 1, i + 1
    return word[0] == 0


cdef inline int _put(uint8_t* out, uint32_t c) noexcept nogil:
    """UTF-8."""
    cdef int i, n
    if c < 0x80:
        out[0] = c
        return 1
    if c < 0x800:
        out[0], out[1] = 0xC0 | c >> 6, 0x80 | c & 63
        return 2
    n = 3 if c < 0x10000 else 4
    for i in range(n - 1, 0, -1):
        out[i] = 0x80 | c & 63
        c >>= 6
    out[0] = (0xE0 if n == 3 else 0xF0) | c
    return n


cdef inline int64_t find_words(
    const uint8_t* s, int64_t n, int64_t shortest, uint32_t* edges
) noexcept nogil:
    """The runs between gaps, without words shorter than `shortest`. Needs n + 2 edges."""
    cdef int64_t i, k, n_edges = 0, n_words = 0, size
    cdef uint32_t start, end
    cdef int inside = 0, now
    for i in range(n):
        now = (s[i] != GAP) & (s[i] != BEFORE_SYMBOL)
        edges[n_edges] = <uint32_t>i
        n_edges += now ^ inside
        inside = now
    edges[n_edges] = <uint32_t>n
    for k in range((n_edges + 1) // 2):
        start, end = edges[2 * k], edges[2 * k + 1]
        size = end - start
        if (s[start] | s[end - 1]) & 0x80 or shortest > 2:
            size = 0
            for i in range(start, min(<int64_t>end, start + 4 * shortest)):
                size += s[i] & 0xC0 != 0x80
        edges[2 * n_words], edges[2 * n_words + 1] = start, end
        n_words += (size >= shortest) | (s[start - (start > 0)] == BEFORE_SYMBOL)
    return n_words


cdef inline void join_words(uint8_t* s, uint32_t* edges, int64_t n_words) noexcept nogil:
    """Leave one space between words, so that an n-gram is a slice."""
    cdef int64_t k
    cdef uint32_t at = 0, size
    for k in range(n_words):
        size = edges[2 * k + 1] - edges[2 * k]
        if at != edges[2 * k]:
            memmove(s + at, s + edges[2 * k], size)
        s[at + size] = GAP
        edges[2 * k], edges[2 * k + 1] = at, at + size
        at += size + 1


cdef inline int64_t find_characters(
    const uint8_t* s, int64_t start, int64_t stop, uint32_t* edges
) noexcept nogil:
    """Needs two edges per byte, and two more."""
    cdef int64_t i, n = 0
    for i in range(start, stop):
        edges[2 * n] = <uint32_t>i
        n += s[i] & 0xC0 != 0x80
    edges[2 * n] = <uint32_t>stop
    for i in range(n):
        edges[2 * i + 1] = edges[2 * i + 2]
    return n


cdef inline int64_t collapse_spaces(
    const int32_t* characters, uint8_t* s, int64_t n
) noexcept nogil:
    """Replace each run of two or more white space characters by a space. Returns the new length."""
    cdef int64_t i = 0, size, at = 0, run_start = -1
    cdef uint32_t c
    while i < n:
        c, size = s[i], 1 + (s[i] >= 0xC0) + (s[i] >= 0xE0) + (s[i] >= 0xF0)
        if size == 2:
            c = (c & 31) << 6 | s[i + 1] & 63
        elif size == 3:
            c = (c & 15) << 12 | (s[i + 1] & 63) << 6 | s[i + 2] & 63
        if size == 4 or characters[c] & 7 != SPACE:
            run_start = -1
        elif run_start < 0:
            run_start = at
        else:
            s[run_start], at, i = GAP, run_start + 1, i + size
            continue
        for _ in range(size):
            s[at] = s[i]
            at, i = at + 1, i + 1
    return at
