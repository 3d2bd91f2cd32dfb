# The directions and lengths of the primal solver's steps.

from libc.math cimport copysign, fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastclf.linear.curvature cimport Curvature, solve_blocks, solve_diagonal
from fastclf.linear.objective cimport BLOCK_ROWS, Objective, weigh
from fastclf.linear.products cimport add_scaled, dot, magnitudes

cdef enum:
    PAIRS = 8
    MAX_PINS = 128

cdef struct Search:
    int64_t size  # of each vector; the last n_outputs values are the intercepts
    int64_t n_outputs
    double[2] l1  # on the weights and on the intercepts
    double* w
    double* gradient
    double* last_w
    double* last_gradient
    double* descent  # the steepest
    double* direction
    double* is_free  # 0 where the L1 penalty holds a weight at zero, otherwise 1
    double* moves[PAIRS]  # the latest first, with the changes of the gradient over them
    double* changes[PAIRS]
    double[PAIRS] products
    int64_t n_pairs
    double scale  # of the inverse Hessian, by the latest pair
    double* pins
    int64_t max_pins
    bint has_blocks


cdef inline double penalty(const Search* s, const Curvature* c) noexcept nogil:
    cdef int64_t j, n = s.size - s.n_outputs
    cdef double value = 0.5 * c.l2[0] * dot(s.w, s.w, n) + s.l1[0] * magnitudes(s.w, n).sum
    for j in range(n, s.size):
        value += (0.5 * c.l2[1] * fabs(s.w[j]) + s.l1[1]) * fabs(s.w[j])
    return value


cdef inline void _slide(Search* s, int64_t start, int64_t stop, double l1) noexcept nogil:
    cdef const double* w = s.w
    cdef const double* gradient = s.gradient
    cdef double* descent = s.descent
    cdef double* is_free = s.is_free
    cdef int64_t j
    for j in range(start, stop):
        descent[j] = -gradient[j] - copysign(l1, w[j] if w[j] else -gradient[j])
    if s.l1[0]:
        for j in range(start, stop):
            is_free[j] = (w[j] != 0) | (fabs(gradient[j]) >= l1)
            descent[j] *= is_free[j]


cdef inline double steepest(Search* s) noexcept nogil:
    """Set the steepest descent, and return its largest magnitude."""
    _slide(s, 0, s.size - s.n_outputs, s.l1[0])
    _slide(s, s.size - s.n_outputs, s.size, s.l1[1])
    return magnitudes(s.descent, s.size).largest


cdef inline void _drop_held(const Search* s, double* v) noexcept nogil:
    cdef int64_t j
    if s.l1[0]:
        for j in range(s.size):
            v[j] *= s.is_free[j]


cdef inline void _centre(double* v, int64_t size, int64_t n) noexcept nogil:
    cdef int64_t j, k
    cdef double mean
    for j in range(size // n):
        mean = 0
        for k in range(n):
            mean += v[j * n + k]
        for k in range(n):
            v[j * n + k] -= mean / n


cdef inline void _precondition(
    const Search* s, const Curvature* c, const Objective* o, double* v
) noexcept nogil:
    _drop_held(s, v)
    if s.has_blocks:
        solve_blocks(c, o, v)
        # Adding the same to every class changes no loss, which the blocks cannot see.
        if s.n_outputs > 1 and not s.l1[0]:
            _centre(v, s.size, s.n_outputs)
    else:
        solve_diagonal(c, o, v)
    _drop_held(s, v)


cdef inline void _divide(
    const Search* s, const Curvature* c, const Objective* o, double* v
) noexcept nogil:
    """Divide v by the estimate of the Hessian: the two-loop recursion."""
    cdef double[PAIRS] shares
    cdef double scale = s.scale
    cdef int64_t i, size = s.size
    for i in range(s.n_pairs):
        shares[i] = dot(s.moves[i], v, size) / s.products[i]
        add_scaled(v, -shares[i], s.changes[i], size)
    _precondition(s, c, o, v)
    for i in range(size):
        v[i] *= scale
    for i in range(s.n_pairs - 1, -1, -1):
        add_scaled(v, shares[i] - dot(s.changes[i], v, size) / s.products[i], s.moves[i], size)
    _drop_held(s, v)


cdef inline bint _pin_crossings(Search* s, const Curvature* c, const Objective* o) noexcept nogil:
    """Bend the direction to stay in its orthant. False if that takes too many pins.

    Walk to the model's lowest point. A weight that reaches zero on the way is pinned there, and
    the others make up for it. Merely clipping it would stall among correlated columns.
    """
    cdef int64_t[MAX_PINS] pinned
    cdef int64_t j, p, first, n_pins, size = s.size, n = size - s.n_outputs
    cdef double* v = s.direction
    cdef double* walked = s.pins + s.max_pins * size
    cdef double* response
    cdef double share, reach
    memset(walked, 0, size * sizeof(double))
    for n_pins in range(s.max_pins + 1):
        first, share = -1, 2
        for j in range(size):
            if s.l1[j >= n] and (s.w[j] + v[j]) * (s.w[j] if s.w[j] else s.descent[j]) < 0:
                reach = (s.w[j] + walked[j]) / (walked[j] - v[j])
                if reach < share:
                    first, share = j, reach
        if first < 0 or n_pins == s.max_pins:
            break
        for j in range(size):
            walked[j] += share * (v[j] - walked[j])
        response = s.pins + n_pins * size
        memset(response, 0, size * sizeof(double))
        response[first] = 1
        _divide(s, c, o, response)
        for p in range(n_pins):
            reach = response[pinned[p]] / s.pins[p * size + pinned[p]]
            add_scaled(response, -reach, s.pins + p * size, size)
        if not response[first] > 0:
            return False
        add_scaled(v, -(s.w[first] + v[first]) / response[first], response, size)
        pinned[n_pins] = first
        for p in range(n_pins + 1):
            v[pinned[p]] = -s.w[pinned[p]]
    return first < 0 and dot(s.descent, v, size) > 0


cdef inline double choose_direction(
    Search* s, const Curvature* c, const Objective* o
) noexcept nogil:
    """Set the direction, and return the rate of descent along it."""
    cdef double* v = s.direction
    cdef int64_t j, size = s.size
    s.scale = 1
    if s.n_pairs:
        memcpy(v, s.changes[0], size * sizeof(double))
        _precondition(s, c, o, v)
        s.scale = dot(v, s.changes[0], size)
        s.scale = s.products[0] / s.scale if s.scale > 0 else 1
    memcpy(v, s.descent, size * sizeof(double))
    _divide(s, c, o, v)
    if s.l1[0] and s.has_blocks:
        if _pin_crossings(s, c, o):
            return dot(s.descent, v, size)
        memcpy(v, s.descent, size * sizeof(double))
        _divide(s, c, o, v)
    if s.l1[0]:
        for j in range(size - (0 if s.l1[1] else s.n_outputs)):
            v[j] = 0 if (s.w[j] == 0) & (v[j] * s.descent[j] <= 0) else v[j]
    return dot(s.descent, v, size)


cdef inline double move(Search* s, double length) noexcept nogil:
    """Step from the last weights, and return the fall that the gradient predicts."""
    cdef int64_t j
    cdef double* w = s.w
    cdef const double* last = s.last_w
    for j in range(s.size):
        w[j] = last[j] + length * s.direction[j]
    if not s.l1[0]:
        return length * dot(s.descent, s.direction, s.size)
    for j in range(s.size - (0 if s.l1[1] else s.n_outputs)):
        w[j] = 0 if w[j] * last[j] < 0 else w[j]
    return dot(s.descent, w, s.size) - dot(s.descent, last, s.size)


cdef inline void remember(Search* s) noexcept nogil:
    """Make the step just taken the latest pair."""
    cdef int64_t i, last = min(s.n_pairs, PAIRS - 1)
    cdef double* moved = s.moves[last]
    cdef double* changed = s.changes[last]
    for i in range(s.size):
        moved[i] = s.w[i] - s.last_w[i]
        changed[i] = s.gradient[i] - s.last_gradient[i]
    if s.l1[0]:
        for i in range(s.size):
            changed[i] = changed[i] if moved[i] else 0
    cdef double product = dot(moved, changed, s.size)
    s.n_pairs = last
    if not product > 0:
        return
    for i in range(last, 0, -1):
        s.moves[i], s.changes[i] = s.moves[i - 1], s.changes[i - 1]
        s.products[i] = s.products[i - 1]
    s.moves[0], s.changes[0], s.products[0] = moved, changed, product
    s.n_pairs += 1


cdef inline double best_length(
    const Search* s, const Curvature* c, const Objective* o, const double* before
) noexcept nogil:
    """The lowest point of a step that went too far, from the margins at its two ends alone."""
    cdef double[BLOCK_ROWS] margins, rises, pulls, bends
    cdef int64_t first, r, n = s.size - 1
    cdef const double* v = s.direction
    cdef double lean = c.l2[0] * dot(s.last_w, v, n) + c.l2[1] * s.last_w[n] * v[n]
    cdef double stiffness = c.l2[0] * dot(v, v, n) + c.l2[1] * v[n] * v[n]
    cdef double low = 0, high = 1, length = 0.25, gain = dot(s.descent, v, s.size), slope, bend
    cdef int _
    if s.l1[0]:
        for r in range(s.size):
            lean += s.l1[r == n] * (fabs(s.w[r]) - fabs(s.last_w[r]))
    for _ in range(30):
        slope, bend = lean + length * stiffness, stiffness
        for first from 0 <= first < o.X.n_rows by BLOCK_ROWS:
            for r in range(BLOCK_ROWS):
                rises[r] = o.margins[first + r] - before[first + r]
                margins[r] = before[first + r] + length * rises[r]
            weigh(o, first, margins, pulls, bends)
            for r in range(BLOCK_ROWS):
                bends[r] *= rises[r]
            slope -= dot(&pulls[0], rises, BLOCK_ROWS)
            bend += dot(&bends[0], rises, BLOCK_ROWS)
        if fabs(slope) <= 0.02 * gain:
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length -= slope / bend
        if not low < length < high:
            length = (low + high) / 2 if low else high / 8
    return length
