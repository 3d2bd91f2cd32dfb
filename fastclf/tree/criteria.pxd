# The impurity of a set of rows times its weight, for one candidate set per vector lane.
#
# Lanes never mix and nothing is fused, so every instruction set gives the same bits. No formula
# subtracts rounded numbers, so each has a small relative error, however unequal the classes.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from fastclf._core.simd cimport (
    add, as_integer, as_real, bit_and, bit_or, divide, less_equal, load, maximum, minimum, mul,
    shift_right, splat, sub, vd, vl,
)

cdef enum:
    # A table holds whole-number weights: a row of this length per class, a column per candidate.
    TABLE_WIDTH = 136

cdef struct Criterion:
    bint is_entropy  # otherwise Gini
    bint counts_errors  # if so, Gini or entropy only breaks ties
    const double* cost  # [true, predicted], in [0, 1]; NULL if every error costs 1
    int64_t n_classes

cdef struct Class:  # one that occurs in a node
    int32_t label
    int32_t end  # its rows are numbered from the previous class's end up to here
    int64_t unit  # the weight of its first row
    double weight

cdef struct Sets:
    const double* table
    const Class* classes
    int64_t n_classes
    bint complement  # whether the sets are the node's rows that the table does not count


cdef inline bint is_plain_gini(const Criterion* criterion) noexcept nogil:
    return not (criterion.is_entropy or criterion.counts_errors)


cdef inline double rounded(double loss) noexcept nogil:
    """To 40 bits, so that losses which differ only by rounding errors tie."""
    cdef int64_t bits
    memcpy(&bits, &loss, sizeof(bits))
    bits = (bits + 0x800) & ~0xFFF
    memcpy(&loss, &bits, sizeof(bits))
    return loss


cdef inline vd split_loss(const Criterion* criterion, Sets sets) noexcept nogil:
    """What a split minimises, summed over its sides. More rows never make it smaller."""
    cdef vd smooth = entropy(sets) if criterion.is_entropy else gini(sets)
    if not criterion.counts_errors:
        return smooth
    # Most splits leave the errors as they are. Taking the first would peel off one row at a time.
    return add(impurity(criterion, sets), mul(smooth, splat(<double>2.0 ** -24)))


cdef inline vd impurity(const Criterion* criterion, Sets sets) noexcept nogil:
    if criterion.counts_errors:
        return least_cost(criterion, sets) if criterion.cost else errors(sets)
    return entropy(sets) if criterion.is_entropy else gini(sets)


cdef inline vd class_weight(Sets sets, int64_t k) noexcept nogil:
    cdef vd counted = load(sets.table + k * TABLE_WIDTH)
    return sub(splat(sets.classes[k].weight), counted) if sets.complement else counted


cdef inline vd gini(Sets sets) noexcept nogil:
    """W (1 - sum of p^2) = 2 (sum over j < k of w_j w_k) / W."""
    cdef vd w, total = class_weight(sets, 0), pairs = splat(<double>0)
    cdef int64_t k
    for k in range(1, sets.n_classes):
        w = class_weight(sets, k)
        pairs = add(pairs, mul(w, total))
        total = add(total, w)
    return divide(add(pairs, pairs), maximum(total, splat(<double>1)))


cdef inline uint32_t may_gain(Sets sets, double weight, double gain) noexcept nogil:
    """The lanes in which a set between this column's and the next may lower Gini by `gain`.

    A set of weight w gains |d|^2 W / (w (W - w)), where d is its classes' weights less their
    shares of w. Each entry of d is extreme if the added rows of its class come first, or last.
    """
    cdef vd low = splat(<double>0), high = low, squares = low, share, first, last, size
    cdef vd total = splat(weight), error = splat(weight * 2.0 ** -49)
    cdef const double* row
    cdef double per_weight = 1 / weight
    cdef int64_t k
    for k in range(sets.n_classes):
        row = sets.table + k * TABLE_WIDTH
        low, high = add(low, load(row)), add(high, load(row + 1))
    for k in range(sets.n_classes):
        row, share = sets.table + k * TABLE_WIDTH, splat(sets.classes[k].weight * per_weight)
        size = sub(load(row + 1), load(row))
        first = sub(load(row + 1), mul(add(low, size), share))
        last = sub(mul(sub(high, size), share), load(row))
        size = add(maximum(first, last), error)
        squares = add(squares, mul(size, size))
    size = minimum(mul(low, sub(total, low)), mul(high, sub(total, high)))
    return less_equal(mul(size, splat(gain * per_weight * (1 - 2.0 ** -30))), squares)


cdef inline vd entropy(Sets sets) noexcept nogil:
    """The sum of w_k log2(W / w_k)."""
    cdef vd w, total = splat(<double>0), bits = total, one = splat(<double>1)
    cdef int64_t k
    for k in range(sets.n_classes):
        total = add(total, class_weight(sets, k))
    total = maximum(total, one)
    for k in range(sets.n_classes):
        w = class_weight(sets, k)
        bits = add(bits, mul(w, log2_ratio(total, maximum(w, one))))
    return bits


cdef inline vd log2_ratio(vd a, vd b) noexcept nogil:
    """log2(a / b) for a >= b: e + 2 atanh(s) / ln 2, where a / (b 2^e) = (1 + s) / (1 - s)."""
    cdef int64_t one = 1
    cdef vl apart = add(sub(as_integer(a), as_integer(b)), splat(<int64_t>(one << 51)))
    cdef vl exponent = bit_and(apart, splat(<int64_t>(-(one << 52))))
    cdef vd near = as_real(add(as_integer(b), exponent))
    cdef vd s = divide(sub(a, near), add(a, near)), square = mul(s, s)
    cdef vd series = splat(<double>0), large = splat(<double>(one << 52))
    cdef int term
    for term in range(19, 0, -2):  # |s| < 0.21
        series = add(mul(series, square), splat(<double>(2.8853900817779268 / term)))
    cdef vd e = sub(as_real(bit_or(shift_right(exponent, 52), as_integer(large))), large)
    return add(e, mul(s, series))


cdef inline vd errors(Sets sets) noexcept nogil:
    cdef vd w, total = splat(<double>0), most = total
    cdef int64_t k
    for k in range(sets.n_classes):
        w = class_weight(sets, k)
        total = add(total, w)
        most = maximum(most, w)
    return sub(total, most)


cdef inline vd least_cost(const Criterion* criterion, Sets sets) noexcept nogil:
    cdef vd cost, least = splat(<double>INFINITY)
    cdef int64_t k, predicted
    cdef double each
    for predicted in range(criterion.n_classes):
        cost = splat(<double>0)
        for k in range(sets.n_classes):
            each = criterion.cost[sets.classes[k].label * criterion.n_classes + predicted]
            cost = add(cost, mul(class_weight(sets, k), splat(each)))
        least = minimum(least, cost)
    return least
