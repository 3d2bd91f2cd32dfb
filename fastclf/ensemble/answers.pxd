# From a row's sums over the trees to what the caller wants. They are scores, unless they are the
# classes' shares in `n_averaged` trees.

from libc.math cimport exp, fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastclf._core.matrix cimport address

cdef enum:  # as in predictor.py
    SUMS, CHANCES, LABELS

cdef enum:
    MOST_SUMS = 512  # on the stack


cdef inline object answer_of(
    const double* sums, int64_t n, int64_t n_averaged, int wanted, object classes, list labels,
    object empty,
):
    """An array of one row. `labels` keeps `classes` and a view of each. `empty` is numpy's."""
    if wanted == LABELS:
        if labels[0] is not classes:
            labels[:] = [classes, *classes[:, None]]
        label = 1 + likeliest(sums, n, n_averaged)
        if label >= len(labels):
            return None
        return labels[label].copy()
    result = empty((1, n + (wanted == CHANCES and n == 1 and not n_averaged)))
    if wanted == CHANCES:
        chances(sums, n, n_averaged, <double*>address(result))
    else:
        memcpy(address(result), sums, n * sizeof(double))
    return result


cdef inline int64_t likeliest(const double* sums, int64_t n, int64_t n_averaged) noexcept nogil:
    if n == 1:
        return sums[0] > 0 and not n_averaged
    # Sums that differ can have the same mean, and then the first wins.
    cdef double divisor = n_averaged or 1, top = sums[0] / divisor
    cdef int64_t k, best = 0
    for k in range(1, n):
        best, top = k if sums[k] / divisor > top else best, max(top, sums[k] / divisor)
    return best


cdef inline void chances(
    const double* sums, int64_t n, int64_t n_averaged, double* out
) noexcept nogil:
    cdef double odds, top = sums[0], total = n_averaged
    cdef int64_t k
    if n == 1 and not n_averaged:
        odds = exp(-fabs(top))
        out[top > 0], out[not top > 0] = 1 / (1 + odds), odds / (1 + odds)
        return
    for k in range(n):
        top = max(top, sums[k])
    for k in range(n):
        out[k] = sums[k] if n_averaged else exp(sums[k] - top)
        total += 0 if n_averaged else out[k]
    for k in range(n):
        out[k] /= total
