# Turns texts into rows of term counts. One Work belongs to one thread.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastclf._core.simd cimport prefetch
from fastclf.text.buffer cimport Buffer, reserve
from fastclf.text.rows cimport merge_row
from fastclf.text.scan cimport (
    GAP, Cleaning, Text, clean, collapse_spaces, find_characters, find_words, join_words,
)
from fastclf.text.terms cimport (
    Table, bucket_of, find, hash_of, home, intern, length_of, spelling,
)

cdef enum:
    WORDS = 0
    CHARACTERS = 1
    CHARACTERS_IN_WORDS = 2

cdef enum:
    BATCH = 32  # lookups whose cache misses overlap
    LONG_ROW = 65536  # entries, from which a row is merged as it grows

cdef struct Form:  # what a word of the text is replaced by
    int32_t spelling  # in `forms`, which only longer n-grams need; -1 for a stop word
    int32_t term  # its column as a 1-gram, or -1

cdef struct Work:
    Cleaning cleaning
    int analyzer
    bint collapses_spaces
    int64_t shortest_word, min_n, max_n
    Table* terms  # NULL when hashing
    bint learns  # whether new terms are added, rather than skipped
    uint32_t n_buckets
    Table* words  # these two only where words are replaced
    Table* forms
    Buffer form_of, word_numbers
    Buffer letters, edges, inner_edges, spare
    Buffer columns, counts
    int64_t row_start, n_entries, merge_at


cdef inline int count_text(Work* w, const Text* text) except -1 nogil:
    cdef int64_t k, n, n_units, size = _clean(w, text)
    cdef uint8_t* s = <uint8_t*>w.letters.data + 1
    cdef uint32_t* edges = <uint32_t*>w.edges.data
    if w.analyzer == CHARACTERS:
        if w.collapses_spaces:
            size = collapse_spaces(w.cleaning.characters, s, size)
        return _add_grams(w, s, edges, find_characters(s, 0, size, edges), w.min_n)
    n = find_words(s, size, w.shortest_word, edges)
    if w.analyzer == WORDS:
        if w.max_n > 1:
            join_words(s, edges, n)
        return _add_grams(w, s, edges, n, w.min_n)
    s[-1] = s[size] = GAP
    for k in range(n):
        reserve(&w.inner_edges, 8 * <int64_t>(edges[2 * k + 1] - edges[2 * k] + 3))
        n_units = find_characters(
            s - 1, edges[2 * k], edges[2 * k + 1] + 2, <uint32_t*>w.inner_edges.data
        )
        # A word shorter than the shortest n-gram counts once, whole.
        _add_grams(w, s - 1, <uint32_t*>w.inner_edges.data, n_units, min(w.min_n, n_units))
    return 0


cdef inline int64_t list_words(Work* w, const Text* text, int64_t n_listed) except -1 nogil:
    """Append the text's words to `word_numbers`, and return its new length."""
    cdef int64_t k, n, first, size = _clean(w, text)
    cdef const uint8_t* s = <uint8_t*>w.letters.data + 1
    cdef uint32_t* edges = <uint32_t*>w.edges.data
    n = find_words(s, size, w.shortest_word, edges)
    reserve(&w.word_numbers, 4 * (n_listed + n))
    for k in range((n + BATCH - 1) // BATCH):
        first = k * BATCH
        _look_up(
            w.words, True, s, edges + 2 * first, 1, min(<int64_t>BATCH, n - first),
            <int32_t*>w.word_numbers.data + n_listed + first,
        )
    return n_listed + n


cdef inline int set_forms(Work* w, Form* forms, int64_t n) except -1 nogil:
    """Look up n new words' forms, which are in `letters` and `edges`. A stop word's is empty."""
    cdef const uint8_t* s = <uint8_t*>w.letters.data
    cdef const uint32_t* edges = <uint32_t*>w.edges.data
    cdef uint32_t kept_edges[2 * BATCH]
    cdef int64_t places[BATCH]
    cdef int32_t spellings[BATCH]
    cdef int32_t terms[BATCH]
    cdef int64_t k, i = 0, count
    while i < n:
        count = 0
        while i < n and count < BATCH:
            forms[i], places[count] = Form(-1, -1), i
            kept_edges[2 * count], kept_edges[2 * count + 1] = edges[2 * i], edges[2 * i + 1]
            count += edges[2 * i] < edges[2 * i + 1]
            i += 1
        if w.max_n > 1:
            _look_up(w.forms, True, s, kept_edges, 1, count, spellings)
            for k in range(count):
                forms[places[k]].spelling = spellings[k]
        if w.min_n == 1:
            find_columns(w, s, kept_edges, 1, count, terms)
            for k in range(count):
                forms[places[k]].term = terms[k]
    return 0


cdef inline int count_words(Work* w, const int32_t* words, int64_t n) except -1 nogil:
    """Count one text from its listed words, each replaced by its form."""
    cdef const Form* form_of = <const Form*>w.form_of.data
    cdef int64_t k, size, at = 0, n_kept = 0
    cdef int32_t form
    cdef int32_t* columns
    if w.min_n == 1:
        columns = _room(w, n)
        for k in range(n):
            columns[k] = form_of[words[k]].term
        _keep_known(w, n)
    if w.max_n == 1:
        return 0
    reserve(&w.edges, 8 * n)
    cdef uint32_t* edges = <uint32_t*>w.edges.data
    for k in range(n):
        form = form_of[words[k]].spelling
        if form >= 0:
            size = length_of(w.forms, form)
            reserve(&w.letters, at + size + 1)
            memcpy(<uint8_t*>w.letters.data + at, spelling(w.forms, form), size)
            (<uint8_t*>w.letters.data)[at + size] = GAP
            edges[2 * n_kept], edges[2 * n_kept + 1] = <uint32_t>at, <uint32_t>(at + size)
            at, n_kept = at + size + 1, n_kept + 1
    return _add_grams(w, <uint8_t*>w.letters.data, edges, n_kept, max(w.min_n, <int64_t>2))


cdef inline int find_columns(
    Work* w, const uint8_t* s, const uint32_t* edges, int64_t n, int64_t count, int32_t* out
) except -1 nogil:
    """The columns of the first `count` n-grams, at most BATCH; -1 for an unknown one."""
    cdef int64_t k
    if w.terms != NULL:
        return _look_up(w.terms, w.learns, s, edges, n, count, out)
    for k in range(count):
        out[k] = bucket_of(s + edges[2 * k], edges[2 * (k + n) - 1] - edges[2 * k], w.n_buckets)
    return 0


cdef inline int merge(Work* w) except -1 nogil:
    """Bring the row being written into order."""
    cdef int64_t start = w.row_start
    w.n_entries = start + merge_row(
        <int32_t*>w.columns.data + start, <uint32_t*>w.counts.data + start,
        w.n_entries - start, &w.spare,
    )
    w.merge_at = w.n_entries + max(<int64_t>LONG_ROW, 2 * (w.n_entries - start))
    return 0


cdef inline int64_t _clean(Work* w, const Text* text) except -1 nogil:
    """Into `letters`, after one spare byte, with room in `edges` for its units."""
    reserve(&w.letters, 5 * text.length + 2)
    cdef int64_t size = clean(&w.cleaning, text[0], <uint8_t*>w.letters.data + 1)
    reserve(&w.edges, 8 * (size + 1))
    return size


cdef inline int _add_grams(
    Work* w, const uint8_t* s, const uint32_t* edges, int64_t n_units, int64_t min_n
) except -1 nogil:
    cdef int64_t n, first, count
    for n in range(min_n, min(w.max_n, n_units) + 1):
        first = 0
        while first + n <= n_units:
            count = min(<int64_t>BATCH, n_units - n + 1 - first)
            find_columns(w, s, edges + 2 * first, n, count, _room(w, count))
            _keep_known(w, count)
            first += count
    return 0


cdef inline int _look_up(
    Table* t, bint learns, const uint8_t* s, const uint32_t* edges, int64_t n, int64_t count,
    int32_t* out,
) except -1 nogil:
    cdef uint64_t hashes[BATCH]
    cdef int64_t k, size
    for k in range(count):
        hashes[k] = hash_of(t, s + edges[2 * k], edges[2 * (k + n) - 1] - edges[2 * k])
        prefetch(home(t, hashes[k]))
    for k in range(count):
        size = edges[2 * (k + n) - 1] - edges[2 * k]
        if learns:
            out[k] = intern(t, s + edges[2 * k], size, hashes[k])
        else:
            out[k] = find(t, s + edges[2 * k], size, hashes[k])
    return 0


cdef inline int32_t* _room(Work* w, int64_t count) except NULL nogil:
    """Where the next `count` columns go."""
    if w.n_entries > w.merge_at:
        merge(w)
    reserve(&w.columns, 4 * (w.n_entries + count))
    reserve(&w.counts, 4 * (w.n_entries + count))
    return <int32_t*>w.columns.data + w.n_entries


cdef inline void _keep_known(Work* w, int64_t count) noexcept nogil:
    cdef int32_t* columns = <int32_t*>w.columns.data + w.n_entries
    cdef uint32_t* counts = <uint32_t*>w.counts.data + w.n_entries
    cdef int64_t k, kept = 0
    cdef int32_t column
    for k in range(count):
        column = columns[k]
        columns[kept], counts[kept] = column, 1
        kept += column >= 0
    w.n_entries += kept
