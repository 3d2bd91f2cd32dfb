# Which columns a bud may split on. The draws are the same whether or not the growth resorts.

from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memset

from fastclf._core.random cimport draw, draw_below
from fastclf._core.simd cimport lowest_bit
from fastclf._core.watch cimport stopped
from fastclf.tree.buds cimport Bud, Growth, Scratch
from fastclf.tree.resort cimport has_bit, resort_sparse
from fastclf.tree.values cimport Segment, ordered_bits, stored, value_at

cdef struct Standby:  # of the columns that vary, the one whose random turn comes first
    int64_t column
    uint64_t turn


cdef inline void draw_columns(Growth* g, Bud* bud, Scratch* scratch) noexcept nogil:
    """Drop the empty segments, and draw `max_features` of all columns.

    If only constant columns come up, one that varies is drawn instead.
    """
    cdef int64_t i, n = 0, n_drawn = 0, standby = -1
    cdef bint draws_all = g.limits.max_features >= g.X.n_columns
    cdef uint64_t first_turn = UINT64_MAX
    cdef Segment* segments = bud.segments
    if bud.is_leaf:
        bud.n_segments = 0
        return
    if not draws_all:
        _draw(g, bud, scratch.is_drawn)
    if g.resorts:
        if g.X.row_starts:
            resort_sparse(g, bud, scratch)
        else:
            _list_drawn(g, bud, scratch.is_drawn)
        return
    for i in range(bud.n_segments):
        segments[n] = segments[i]
        n += segments[i].length > 0
    bud.n_segments = n
    for i in range(n):
        segments[i].is_drawn = draws_all or has_bit(scratch.is_drawn, segments[i].column)
        n_drawn += segments[i].is_drawn
    for i in range(0 if n_drawn else n):
        if _turn(bud, segments[i].column) <= first_turn:
            standby, first_turn = i, _turn(bud, segments[i].column)
    if standby >= 0:
        segments[standby].is_drawn = True


cdef inline bint draw_standby(Growth* g, Bud* bud, Scratch* scratch) noexcept nogil:
    """If a resorted bud's columns proved constant, draw one that varies instead, and say so."""
    cdef Standby standby = Standby(-1, UINT64_MAX)
    cdef int64_t i
    for i in range(bud.n_segments):
        if bud.segments[i].length:
            return False
    if g.X.row_starts:
        _consider_stored(g, bud, &standby)
    else:
        for i in range(g.X.n_columns):
            _consider(g, bud, i, &standby)
    if standby.column < 0:
        return False
    if g.X.row_starts:
        memset(scratch.is_drawn, 0, (g.X.n_columns // 64 + 1) * sizeof(uint64_t))
        scratch.is_drawn[standby.column >> 6] = <uint64_t>1 << (standby.column & 63)
        resort_sparse(g, bud, scratch)
    else:
        bud.segments[0].column = standby.column
    return True


cdef inline void _consider(
    const Growth* g, const Bud* bud, int32_t column, Standby* standby
) noexcept nogil:
    cdef uint64_t turn = _turn(bud, column)
    if turn <= standby.turn and not stopped(&g.watch) and _varies(g, bud, column):
        standby[0] = Standby(column, turn)


cdef inline void _consider_stored(const Growth* g, const Bud* bud, Standby* standby) noexcept nogil:
    """Any column that varies is stored in the first row, or is zero there and not elsewhere."""
    cdef const int32_t* rows = g.rows + bud.start
    cdef int64_t i, at
    cdef int32_t column
    for i in range(bud.n_rows):
        for at in range(g.X.row_starts[rows[i]], g.X.row_starts[rows[i] + 1]):
            column = g.X.columns[at]
            if not i:
                _consider(g, bud, column, standby)
            elif _turn(bud, column) <= standby.turn and stored(&g.X, at) != 0:
                if value_at(&g.X, rows[0], column) == 0:
                    standby[0] = Standby(column, _turn(bud, column))


cdef inline uint64_t _turn(const Bud* bud, int64_t column) noexcept nogil:
    cdef uint64_t state = bud.seed + column
    return draw(&state)


cdef inline bint _varies(const Growth* g, const Bud* bud, int32_t column) noexcept nogil:
    cdef const int32_t* rows = g.rows + bud.start
    cdef int64_t i, first = ordered_bits(value_at(&g.X, rows[0], column))
    for i in range(1, bud.n_rows):
        if ordered_bits(value_at(&g.X, rows[i], column)) != first:
            return True
    return False


cdef inline void _draw(const Growth* g, Bud* bud, uint64_t* bitmap) noexcept nogil:
    """Floyd's sampling without replacement."""
    cdef int64_t last, column, n = g.X.n_columns
    memset(bitmap, 0, (n // 64 + 1) * sizeof(uint64_t))
    for last in range(n - g.limits.max_features, n):
        column = draw_below(&bud.seed, last + 1)
        column = last if has_bit(bitmap, column) else column
        bitmap[column >> 6] |= <uint64_t>1 << (column & 63)


cdef inline void _list_drawn(const Growth* g, Bud* bud, const uint64_t* bitmap) noexcept nogil:
    cdef int64_t word, at = 0, n = g.X.n_rows
    cdef uint64_t bits
    for word in range(g.X.n_columns // 64 + 1):
        bits = bitmap[word]
        while bits:
            bud.segments[at] = Segment(
                g.room + 2 * n * at + bud.start, n, bud.n_rows, 64 * word + lowest_bit(bits), True
            )
            bits &= bits - 1
            at += 1
