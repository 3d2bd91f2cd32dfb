# Sequential minimal optimisation of a working set whose kernel matrix is at hand, with the
# second-order choice of pairs of Fan, Chen and Lin (JMLR 6, 2005). _solve.pyx has the notation.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastclf._core.elementary cimport reals
from fastclf._core.simd cimport (
    VECTOR_BYTES, add, divide, equal, fma, lane, largest, load, lowest_bit, maximum, minimum, mul,
    real, smallest, splat, store, sub, vd, vf, where_less,
)

cdef enum:
    MAX_SIZE = 1024

cdef struct WorkingSet:
    int64_t size
    int64_t step  # between rows of `gram`; a whole number of panels
    void* gram
    double[MAX_SIZE] beta
    double[MAX_SIZE] low
    double[MAX_SIZE] high
    double[MAX_SIZE] gradient  # less a constant, which spares float32 its digits


cdef inline int64_t optimise(
    reals zero, WorkingSet* w, const real* gram, double tolerance, int64_t max_steps
) noexcept nogil:
    """Step until the gap is below `tolerance`, and return the number of steps."""
    # A barrier is 0 where beta may move that way, and otherwise infinite.
    cdef real[MAX_SIZE] gradient, diagonal, rise_barrier, fall_barrier
    cdef int64_t at, i = 0, j = 0, n_steps = 0, lanes = VECTOR_BYTES // sizeof(real)
    cdef int64_t padded = (w.size + lanes - 1) // lanes * lanes
    cdef const real* row_i = gram
    cdef const real* row_j = gram
    cdef reals g, value, best, best_at, lowest, curvature
    cdef real top
    cdef double move = 0, rise_room, fall_room, flat = 1e-12
    if real is float and reals is vf or real is double and reals is vd:
        for at in range(padded):
            gradient[at] = <real>w.gradient[at] if at < w.size else 0
            diagonal[at] = gram[at * w.step + at] if at < w.size else 0
            rise_barrier[at] = 0 if at < w.size and w.beta[at] < w.high[at] else INFINITY
            fall_barrier[at] = 0 if at < w.size and w.beta[at] > w.low[at] else INFINITY

        while True:
            # Apply the last step, and find the steepest row that may rise.
            best, lowest, best_at = splat(<real>-INFINITY), splat(<real>INFINITY), zero
            for at from 0 <= at < padded by lanes:
                value = sub(load(row_j + at), load(row_i + at))
                g = fma(value, splat(<real>move), load(<const real*>gradient + at))
                store(<real*>gradient + at, g)
                lowest = minimum(add(g, load(<const real*>fall_barrier + at)), lowest)
                value = sub(g, load(<const real*>rise_barrier + at))
                best_at = where_less(best, value, splat(<real>at), best_at)
                best = maximum(value, best)
            top = largest(best)
            if not top - smallest(lowest) >= tolerance or n_steps == max_steps:
                break
            i = _position(best, best_at, top)
            row_i = gram + i * w.step

            # Its partner is the row that may fall with the greatest gain.
            best, best_at = zero, zero
            for at from 0 <= at < padded by lanes:
                g = add(load(<const real*>gradient + at), load(<const real*>fall_barrier + at))
                g = maximum(sub(splat(top), g), zero)
                curvature = add(splat(diagonal[i]), load(<const real*>diagonal + at))
                curvature = fma(load(row_i + at), splat(<real>-2), curvature)
                value = divide(mul(g, g), maximum(curvature, splat(<real>flat)))
                best_at = where_less(best, value, splat(<real>at), best_at)
                best = maximum(value, best)
            if not largest(best) > 0:
                break
            j = _position(best, best_at, largest(best))
            row_j = gram + j * w.step

            move = (top - gradient[j]) / max(<double>diagonal[i] + diagonal[j] - 2 * row_i[j], flat)
            rise_room, fall_room = w.high[i] - w.beta[i], w.beta[j] - w.low[j]
            move = min(move, rise_room, fall_room)
            w.beta[i] = w.high[i] if move == rise_room else min(w.beta[i] + move, w.high[i])
            w.beta[j] = w.low[j] if move == fall_room else max(w.beta[j] - move, w.low[j])
            rise_barrier[i] = 0 if w.beta[i] < w.high[i] else INFINITY
            fall_barrier[j] = 0 if w.beta[j] > w.low[j] else INFINITY
            fall_barrier[i] = 0 if w.beta[i] > w.low[i] else INFINITY
            rise_barrier[j] = 0 if w.beta[j] < w.high[j] else INFINITY
            n_steps += 1
        for at in range(w.size):
            w.gradient[at] = gradient[at]
    return n_steps


cdef inline int64_t _position(reals best, reals best_at, real top) noexcept nogil:
    cdef int winner
    if real is float and reals is vf or real is double and reals is vd:
        winner = lowest_bit(equal(best, splat(top)))
        return <int64_t>lane(best_at, winner) + winner
    else:
        return 0
