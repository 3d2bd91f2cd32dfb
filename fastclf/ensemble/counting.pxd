# Adds rows to a histogram, a chunk at a time. If the chunk's sums fit one 64-bit word, they are
# made there first, which halves the traffic. Both ways give the same integers.

from libc.math cimport frexp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from fastclf._core.simd cimport (
    LANES, add_pair, load, load_pair, maximum, minimum, mul, prefetch, splat, store, truncate, v2,
    vf,
)
from fastclf._core.watch cimport stopped
from fastclf.ensemble.gradients cimport Slope
from fastclf.ensemble.histograms cimport BIN_SIZE, GROUP, GROUP_SIZE, MISSING_BIN, Scales
from fastclf.ensemble.parts cimport Parts, Range

cdef enum:
    COUNT_BITS = 12
    CHUNK = (1 << COUNT_BITS) - 16
    AHEAD = 24  # Lists of rows can be read this far past their end.

cdef struct Chunk:
    const int32_t* rows
    int64_t n
    int gradient_shift  # in a narrow word; 0 if the sums do not fit one
    int64_t[2 * CHUNK] words  # one per row if narrow, otherwise two


cdef inline void count_rows(
    const Parts* parts, int64_t at, int64_t node, const Scales* scales, int64_t first,
    int64_t last, int64_t* out,
) noexcept nogil:
    """Add the part's rows in a node to the groups from first to last, which start at `out`."""
    cdef Range span = parts.each[at].ranges[node]
    cdef int64_t group, width, n_bins, start = span.start, step = parts.layout.n_groups * GROUP
    cdef const uint8_t* bins
    cdef Chunk chunk
    while start < span.stop and not stopped(&parts.watch):
        chunk.rows, chunk.n = parts.each[at].rows + start, min(CHUNK, span.stop - start)
        if chunk.n < 2 * parts.layout.group_bins[first]:
            _widen(&chunk, parts.slopes, scales)
        while chunk.n >= 2 * parts.layout.group_bins[first]:
            if _narrow(&chunk, parts.slopes, scales):
                break
            if chunk.n < CHUNK or chunk.gradient_shift < 0:
                _widen(&chunk, parts.slopes, scales)
                break
            chunk.n //= 4
        for group in range(first, last):
            bins, width = parts.rows.by_row + group * GROUP, parts.layout.n_columns - group * GROUP
            n_bins = parts.layout.group_bins[group]
            _count(&chunk, bins, step, width, n_bins, scales, out + (group - first) * GROUP_SIZE)
        start += chunk.n


cdef inline void _widen(Chunk* chunk, const Slope* slopes, const Scales* scales) noexcept nogil:
    cdef int64_t i, n = chunk.n, shift = scales.count_bits
    cdef int64_t least = (<int64_t>1 << shift) + 1  # Hessians round up, and the row counts.
    cdef float by_gradient = scales.gradient, by_hessian = scales.hessian
    cdef const int32_t* rows = chunk.rows
    cdef Slope slope
    for i in range(n):
        slope = slopes[rows[i]]
        chunk.words[2 * i] = <int64_t>(slope.gradient * by_gradient)
        chunk.words[2 * i + 1] = (<int64_t>(slope.hessian * by_hessian) << shift) + least
    chunk.gradient_shift = 0


cdef inline bint _narrow(Chunk* chunk, const Slope* slopes, const Scales* scales) noexcept nogil:
    """Pack each row into one word, unless the sums might overflow it."""
    cdef int64_t i, gradient_sum = 0, hessian_sum = chunk.n, n = chunk.n
    cdef int64_t* words = chunk.words
    cdef int32_t* halves = <int32_t*>(words + CHUNK)
    cdef const int32_t* rows = chunk.rows
    cdef float[LANES] factors
    cdef int gradient_bits, hessian_bits
    for i in range(n):
        prefetch(slopes + rows[i + AHEAD])
        words[i] = (<const int64_t*>slopes)[rows[i]]
    memset(words + n, 0, 4 * LANES)
    for i in range(LANES):
        factors[i] = scales.hessian if i % 2 else scales.gradient
    cdef vf scaled, most = splat(<float>(1 << 30)), least = splat(<float>-(1 << 30))
    for i in range((2 * n + LANES - 1) // LANES):
        scaled = mul(load(<const float*>words + i * LANES), load(factors))
        store(halves + i * LANES, truncate(maximum(minimum(scaled, most), least)))
    for i in range(n):
        gradient_sum += max(halves[2 * i], -halves[2 * i])
        hessian_sum += halves[2 * i + 1]
    frexp(gradient_sum, &gradient_bits)
    frexp(hessian_sum, &hessian_bits)
    cdef int64_t shift = COUNT_BITS + hessian_bits
    chunk.gradient_shift = shift if max(gradient_bits, hessian_bits) <= 30 else -1
    if chunk.gradient_shift < 0 or shift + gradient_bits > 63:
        return False
    for i in range(n):
        words[i] = (<int64_t>halves[2 * i] << shift) + (<int64_t>halves[2 * i + 1] << COUNT_BITS)
        words[i] += (1 << COUNT_BITS) + 1
    return True


cdef inline void _count(
    const Chunk* chunk, const uint8_t* bins, int64_t step, int64_t width, int64_t n_bins,
    const Scales* scales, int64_t* group,
) noexcept nogil:
    """A constant width unrolls the loop. Columns past the last are in the bin 0."""
    cdef int64_t[256 * GROUP] sums
    if not chunk.gradient_shift:
        if width > 4:
            _count_wide(chunk, bins, step, 8, group)
        else:
            _count_wide(chunk, bins, step, 4, group)
        return
    memset(sums, 0, n_bins * GROUP * sizeof(int64_t))
    memset(sums + MISSING_BIN * GROUP, 0, GROUP * sizeof(int64_t))
    if width > 6:
        _count_narrow(chunk, bins, step, 8, sums)
    elif width > 4:
        _count_narrow(chunk, bins, step, 6, sums)
    elif width > 2:
        _count_narrow(chunk, bins, step, 4, sums)
    else:
        _count_narrow(chunk, bins, step, 2, sums)
    _unpack(sums, 0, n_bins * GROUP, chunk.gradient_shift, scales.count_bits, group)
    _unpack(sums, MISSING_BIN * GROUP, 256 * GROUP, chunk.gradient_shift, scales.count_bits, group)


cdef inline void _count_wide(
    const Chunk* chunk, const uint8_t* bins, int64_t step, int width, int64_t* group
) noexcept nogil:
    cdef const int32_t* rows = chunk.rows
    cdef const uint8_t* row
    cdef int64_t i, j, n = chunk.n
    cdef v2 pair
    for i in range(n):
        prefetch(bins + rows[i + AHEAD] * step)
        row, pair = bins + rows[i] * step, load_pair(chunk.words + 2 * i)
        for j in range(width):
            add_pair(group + <int64_t>row[j] * BIN_SIZE + 2 * j, pair)


cdef inline void _count_narrow(
    const Chunk* chunk, const uint8_t* bins, int64_t step, int width, int64_t* sums
) noexcept nogil:
    cdef const int32_t* rows = chunk.rows
    cdef const uint8_t* row
    cdef int64_t i, j, word, n = chunk.n
    for i in range(n):
        prefetch(bins + rows[i + AHEAD] * step)
        row, word = bins + rows[i] * step, chunk.words[i]
        for j in range(width):
            (sums + j)[<int64_t>row[j] * GROUP] += word


cdef inline void _unpack(
    const int64_t* sums, int64_t start, int64_t stop, int64_t gradient_shift, int64_t count_bits,
    int64_t* group,
) noexcept nogil:
    cdef int64_t i, rest, mask = (<int64_t>1 << gradient_shift) - 1
    for i in range(start, stop):
        rest = sums[i] & mask
        group[2 * i] += sums[i] >> gradient_shift
        group[2 * i + 1] += (rest >> COUNT_BITS << count_bits) + (rest & ((1 << COUNT_BITS) - 1))
