# Adds rows to a histogram, a chunk at a time. Where the sums of many rows fit one 64-bit word, they
# are made there first, which halves the traffic. Both ways give the same integers.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastclf._core.simd cimport (
    LANES, absolute, add, add_pair, equal, lane_numbers, load, load_pair, mul, prefetch, splat,
    store, total, v2, vf, vi,
)
from fastclf._core.watch cimport stopped
from fastclf.ensemble.gradients cimport hessians_of, narrow
from fastclf.ensemble.histograms cimport (
    BIN_SIZE, GROUP, GROUP_SIZE, MISSING_BIN, Scales, Sums, plus, row_offset, row_step,
)
from fastclf.ensemble.parts cimport Parts, Reader, read_rows
from fastclf.ensemble.skipping cimport Sheet, count_listed, fill_first_bins, total_so_far

cdef enum:
    # A narrow word has the gradients, then the number of rows, and lowest the hessians.
    SUM_BITS = 26
    COUNT_BITS = 12
    ROOM = (1 << COUNT_BITS) + 128
    FEW_ROWS = 256
    STRIDE = 128  # rows between two checks that the sums fit
    AHEAD = 80  # rows to prefetch, which covers a trip to main memory

cdef struct Chunk:
    int64_t[GROUP * 256] sums  # narrow; zero between uses
    int64_t[2 * ROOM] words  # one per row if narrow, otherwise two
    float[ROOM] gradients  # scaled
    float[ROOM] hessians
    int32_t[ROOM] rows
    int64_t n
    int64_t[7] apart  # to a whole cache line


cdef inline void count_rows(
    Reader reader, Chunk* chunk, const Scales* scales, int64_t first, int64_t last, int64_t* out
) noexcept nogil:
    """Add the rows to the sheet of the groups from first to last, which starts at `out`."""
    cdef const Parts* parts = reader.parts
    cdef Sheet sheet = parts.rows.sheets[first // parts.layout.sheet_groups]
    cdef Sums sums = total_so_far(&parts.layout, first, out) if sheet.starts else Sums(0, 0)
    cdef int64_t group
    while not stopped(&parts.watch) and _read(&reader, chunk, scales):
        if sheet.starts:
            _widen(chunk, 0, chunk.n, scales)
            sums = plus(sums, count_listed(sheet, chunk.rows, chunk.words, chunk.n, out))
        _count_dense(parts, chunk, scales, first, last, out)
    for group in range(first, last):
        if parts.layout.is_sparse[group]:
            own = out + (group - first) * GROUP_SIZE
            fill_first_bins(own, parts.layout.group_bins[group], sums)


cdef inline void _count_dense(
    const Parts* parts, Chunk* chunk, const Scales* scales, int64_t first, int64_t last,
    int64_t* out,
) noexcept nogil:
    cdef int64_t group, n, start = 0, n_groups = 0, n_bins = 0
    cdef bint is_narrow
    for group in range(first, last):
        if not parts.layout.is_sparse[group]:
            n_groups, n_bins = n_groups + 1, n_bins + parts.layout.group_bins[group]
    while n_groups and start < chunk.n:
        n = _narrow_rows(chunk, start)
        is_narrow = n * n_groups >= 2 * n_bins
        if is_narrow:
            _narrow(chunk, start, n)
        else:
            n = min(chunk.n - start, 16 * STRIDE if n == 0 == start else 4 * STRIDE)
            _widen(chunk, start, n, scales)
        for group in range(first, last):
            own = out + (group - first) * GROUP_SIZE
            if parts.layout.is_sparse[group]:
                continue
            if is_narrow:
                _count_narrow(parts, chunk, start, n, group, scales.hessian_bits, own)
            else:
                _count_wide(parts, chunk, start, n, group, own)
        start += n


cdef inline void read_few(Reader reader, Chunk* chunk, const Scales* scales) noexcept nogil:
    """Prepare fewer than FEW_ROWS for any number of calls to `count_few`."""
    _widen(chunk, 0, _read(&reader, chunk, scales), scales)


cdef inline void count_few(
    const Parts* parts, const Chunk* chunk, int64_t group, int64_t* out
) noexcept nogil:
    _count_wide(parts, chunk, 0, chunk.n, group, out)


cdef inline int64_t _read(Reader* reader, Chunk* chunk, const Scales* scales) noexcept nogil:
    cdef int64_t i, n = read_rows(reader, chunk.rows, (1 << COUNT_BITS) - 64)
    cdef const float* weights = reader.parts.rows.weights
    cdef vf gradients, by_gradient = narrow(scales.gradient), by_hessian = narrow(scales.hessian)
    cdef vf factors = narrow(1)
    _gather(reader.parts.gradients, chunk.rows, n, chunk.gradients)
    if weights:
        _gather(weights, chunk.rows, n, chunk.hessians)
    for i in range((n + LANES - 1) // LANES):
        gradients = load(chunk.gradients + i * LANES)
        if weights:
            factors = load(chunk.hessians + i * LANES)
        store(chunk.gradients + i * LANES, mul(mul(gradients, factors), by_gradient))
        store(chunk.hessians + i * LANES, mul(mul(hessians_of(gradients), factors), by_hessian))
    chunk.n = n
    return n


cdef inline void _gather(
    const float* values, const int32_t* rows, int64_t n, float* out
) noexcept nogil:
    cdef int64_t at, i, j
    cdef vi lanes = lane_numbers()
    for at in range(n // LANES):
        i = at * LANES
        if equal(load(rows + i), add(splat(rows[i]), lanes)) == (1 << LANES) - 1:
            store(out + i, load(values + rows[i]))
        else:
            for j in range(LANES):
                out[i + j] = values[rows[i + j]]
    for i in range(n - n % LANES, n):
        out[i] = values[rows[i]]
    store(out + n, narrow(0))


cdef inline int64_t _narrow_rows(const Chunk* chunk, int64_t start) noexcept nogil:
    """How many rows from here on cannot overflow a narrow word."""
    cdef vf net = narrow(0), sizes = net, hessians = net
    cdef float limit = 0.999 * (1 << SUM_BITS)
    cdef int64_t at = start, fitting = start
    while at < chunk.n:
        net = add(net, load(chunk.gradients + at))
        sizes = add(sizes, absolute(load(chunk.gradients + at)))
        hessians = add(hessians, load(chunk.hessians + at))
        at += LANES
        if (at - start) % STRIDE == 0 or at >= chunk.n:
            # The first is twice the sum of the positive gradients, or of the negative ones.
            if not (total(sizes) + abs(total(net)) < limit and total(hessians) < limit):
                break
            fitting = min(at, chunk.n)
    return fitting - start


cdef inline void _widen(
    Chunk* chunk, int64_t start, int64_t n, const Scales* scales
) noexcept nogil:
    cdef int64_t i, least = (<int64_t>1 << scales.hessian_bits) + 1  # Hessians round up.
    for i in range(n):
        chunk.words[2 * i] = <int64_t>chunk.gradients[start + i]
        chunk.words[2 * i + 1] = <int64_t>chunk.hessians[start + i] + least


cdef inline void _narrow(Chunk* chunk, int64_t start, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        chunk.words[i] = (
            (<uint64_t><int32_t>chunk.gradients[start + i] << (SUM_BITS + COUNT_BITS))
            + (<int32_t>chunk.hessians[start + i] + (1 << SUM_BITS) + 1)
        )


cdef inline void _count_wide(
    const Parts* parts, const Chunk* chunk, int64_t start, int64_t n, int64_t group, int64_t* out
) noexcept nogil:
    """A constant width unrolls the loop. Columns past the last are in the bin 0."""
    cdef const uint8_t* bins = parts.rows.by_row + row_offset(parts.rows.n_rows, group)
    cdef int64_t step = row_step(parts.layout.n_groups, group)
    if parts.layout.n_columns - group * GROUP > 4:
        _add_pairs(chunk.rows + start, chunk.words, n, bins, step, 8, out)
    else:
        _add_pairs(chunk.rows + start, chunk.words, n, bins, step, 4, out)


cdef inline void _add_pairs(
    const int32_t* rows, const int64_t* words, int64_t n, const uint8_t* bins, int64_t step,
    int width, int64_t* group,
) noexcept nogil:
    cdef const uint8_t* row
    cdef int64_t i, j
    cdef v2 pair
    for i in range(n):
        prefetch(bins + rows[i + AHEAD] * step)
        row, pair = bins + rows[i] * step, load_pair(words + 2 * i)
        for j in range(width):
            add_pair(group + <int64_t>row[j] * BIN_SIZE + 2 * j, pair)


cdef inline void _count_narrow(
    const Parts* parts, Chunk* chunk, int64_t start, int64_t n, int64_t group,
    int64_t hessian_bits, int64_t* out,
) noexcept nogil:
    cdef const int32_t* rows = chunk.rows + start
    cdef const uint8_t* bins = parts.rows.by_row + row_offset(parts.rows.n_rows, group)
    cdef int64_t step = row_step(parts.layout.n_groups, group)
    cdef int64_t width = parts.layout.n_columns - group * GROUP
    if width > 6:
        _add_words(rows, chunk.words, n, bins, step, 8, chunk.sums)
    elif width > 4:
        _add_words(rows, chunk.words, n, bins, step, 6, chunk.sums)
    elif width > 2:
        _add_words(rows, chunk.words, n, bins, step, 4, chunk.sums)
    elif width > 1:
        _add_words(rows, chunk.words, n, bins, step, 2, chunk.sums)
    else:
        _add_words(rows, chunk.words, n, bins, step, 1, chunk.sums)
    _unpack(chunk.sums, 0, parts.layout.group_bins[group] * GROUP, hessian_bits, out)
    _unpack(chunk.sums, MISSING_BIN * GROUP, 256 * GROUP, hessian_bits, out)


cdef inline void _add_words(
    const int32_t* rows, const int64_t* words, int64_t n, const uint8_t* bins, int64_t step,
    int width, int64_t* sums,
) noexcept nogil:
    cdef int64_t i, j, word
    cdef uint64_t codes
    for i in range(n):
        prefetch(bins + rows[i + AHEAD] * step)
        memcpy(&codes, bins + rows[i] * step, GROUP)
        word = words[i]
        for j in range(width):
            (sums + j)[(codes >> 8 * j & 255) * GROUP] += word


cdef inline void _unpack(
    int64_t* sums, int64_t start, int64_t stop, int64_t hessian_bits, int64_t* group
) noexcept nogil:
    cdef int64_t i, word
    for i in range(start, stop):
        word, sums[i] = sums[i], 0
        group[2 * i] += word >> (SUM_BITS + COUNT_BITS)
        group[2 * i + 1] += (
            ((word >> SUM_BITS & (1 << COUNT_BITS) - 1) << hessian_bits)
            + (word & (1 << SUM_BITS) - 1)
        )
