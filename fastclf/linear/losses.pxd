# Losses as functions of z = y * score, for y of 1 or -1. The regression losses fit this form too,
# as |y - score| = |1 - z|.

from libc.math cimport copysign, exp, fabs, log

# In the order of LOSSES in descent.py.
cdef enum:
    PERCEPTRON
    HINGE
    LOG_LOSS
    MODIFIED_HUBER
    HUBER
    EPSILON_INSENSITIVE
    SQUARED_ERROR
    SQUARED_HINGE
    SQUARED_EPSILON_INSENSITIVE

# The sum of losses is `plain + log(product)`, which spares log loss a logarithm per row.
cdef struct LossSum:
    double plain
    double product


cdef inline double summed(const LossSum* losses) noexcept nogil:
    return losses.plain + log(losses.product)


cdef inline double curvature(int loss) noexcept nogil:
    """The second derivative of a loss whose slope has no bound, and 0 for the others."""
    return 0 if loss < SQUARED_ERROR else 1 if loss == SQUARED_ERROR else 2


cdef inline double descent(int loss, double z, double epsilon, LossSum* losses) noexcept nogil:
    """Add the loss at z to `losses`, and return minus its derivative."""
    cdef double gap = 1 - z, odds
    if loss <= HINGE:
        gap = (loss == HINGE) - z
        if gap < 0:
            return 0
        losses.plain += gap
        return 1
    if loss == LOG_LOSS:
        odds = exp(-min(fabs(z), 500.0))  # further out, steps would be slow subnormal numbers
        losses.plain += 0.5 * (fabs(z) - z)
        losses.product *= 1 + odds
        if losses.product > 1e300:
            losses[0] = LossSum(summed(losses), 1)
        return (odds if z > 0 else 1) / (1 + odds)
    if loss == SQUARED_ERROR or (loss == HUBER and fabs(gap) <= epsilon):
        losses.plain += 0.5 * gap * gap
        return gap
    if loss == HUBER:
        losses.plain += epsilon * (fabs(gap) - 0.5 * epsilon)
        return copysign(epsilon, gap)
    if loss == MODIFIED_HUBER and z < -1:
        losses.plain -= 4 * z
        return 4
    cdef double excess = gap if loss in (MODIFIED_HUBER, SQUARED_HINGE) else fabs(gap) - epsilon
    if excess <= 0:
        return 0
    if loss == EPSILON_INSENSITIVE:
        losses.plain += excess
        return copysign(1, gap)
    losses.plain += excess * excess
    return copysign(2 * excess, gap)
