# Counts groups whose cells are mostly in the first bin, such as one-hot columns. Each row has a
# list of its other cells, and the first bins get what those leave of the total.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastclf._core.simd cimport add_pair, load_pair, lowest_bit, prefetch, v2
from fastclf.ensemble.histograms cimport (
    BIN_SIZE, GROUP, GROUP_SIZE, MISSING_BIN, Layout, Sums, group_total, plus, row_offset, row_step,
)

cdef enum:
    QUAD = 4  # Lists are filled up to a multiple of it, with cells of the spare bins.

cdef struct Sheet:  # the lists for the groups of one task
    const uint32_t* starts  # by row, in quads; NULL if no group of the sheet is sparse
    const uint16_t* cells  # half the place in the sheet's histogram


cdef inline int64_t list_cells(
    const uint8_t* by_row, int64_t n_rows, const Layout* layout, int64_t first, int64_t row,
    uint16_t* out,
) noexcept nogil:
    """Write a row's list, unless `out` is NULL, and return its number of quads."""
    cdef int64_t group, j, n = 0
    cdef uint64_t codes
    for group in range(first, min(first + layout.sheet_groups, layout.n_groups)):
        j = row_offset(n_rows, group) + row * row_step(layout.n_groups, group)
        memcpy(&codes, by_row + j, GROUP)
        codes = codes if layout.is_sparse[group] else 0
        while codes and out:
            j = lowest_bit(codes) >> 3
            out[n] = (group - first) * GROUP_SIZE // 2 + (codes >> 8 * j & 255) * GROUP + j
            codes, n = codes & ~(<uint64_t>255 << 8 * j), n + 1
        for j in range(GROUP if codes else 0):
            n += codes >> 8 * j & 255 != 0
    cdef int64_t n_quads = max((n + QUAD - 1) // QUAD, 1)  # An empty list would be mispredicted.
    for j in range(QUAD * n_quads - n if out else 0):
        out[n + j] = (256 + row % 4) * GROUP + j
    return n_quads


cdef inline Sums count_listed(
    Sheet sheet, const int32_t* rows, const int64_t* pairs, int64_t n, int64_t* out
) noexcept nogil:
    """Add the rows' lists, and return their total."""
    cdef Sums total = Sums(0, 0)
    cdef int64_t i, j, at
    cdef v2 pair
    for i in range(n):
        prefetch(sheet.starts + rows[i + 16])  # Lists of rows can be read past their end.
        prefetch(sheet.cells + QUAD * <int64_t>sheet.starts[rows[min(i + 8, n - 1)]])
        pair, total = load_pair(pairs + 2 * i), plus(total, (<const Sums*>pairs)[i])
        for at in range(sheet.starts[rows[i]], sheet.starts[rows[i] + 1]):
            for j in range(QUAD):
                add_pair(out + 2 * <int64_t>sheet.cells[QUAD * at + j], pair)
    memset(out + 256 * BIN_SIZE, 0, 4 * BIN_SIZE * sizeof(int64_t))
    return total


cdef inline Sums total_so_far(
    const Layout* layout, int64_t first, const int64_t* out
) noexcept nogil:
    while not layout.is_sparse[first]:
        first, out = first + 1, out + GROUP_SIZE
    return group_total(out, layout.group_bins[first])


cdef inline void fill_first_bins(int64_t* group, int64_t n_bins, Sums total) noexcept nogil:
    cdef int64_t[BIN_SIZE] others
    cdef int64_t code, i
    memcpy(others, group + MISSING_BIN * BIN_SIZE, sizeof(others))
    for code in range(1, n_bins):
        for i in range(BIN_SIZE):
            others[i] += group[code * BIN_SIZE + i]
    for i in range(GROUP):
        group[2 * i] = total.gradient - others[2 * i]
        group[2 * i + 1] = total.packed - others[2 * i + 1]
