# The state of gradient descent on a group of one-vs-rest problems, and the passes over its weights.
#
# A step costs only the row's stored values, because penalties and averaging are lazy:
#     weights = scale * shrunk(raw, threshold)
#     sum of scale * raw over the averaged steps = sums + scale_sum * raw
# The threshold is the cumulative L1 penalty of Tsuruoka, Tsujii and Ananiadou (2009). Their
# clipping rule equals shrinking the sum of all steps by the sum of all penalties.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastclf._core.matrix cimport Matrix
from fastclf._core.simd cimport real
from fastclf._core.watch cimport Watch
from fastclf.linear.losses cimport LossSum
from fastclf.linear.vectors cimport BLOCK, Layout, shrunk

# In the order of SCHEDULES in descent.py.
cdef enum:
    CONSTANT
    ADAPTIVE
    OPTIMAL
    INVSCALING
    PA1
    PA2

cdef struct Plan:
    int loss
    double epsilon
    int schedule
    double eta0
    double power_t
    double alpha
    double l1
    double l2
    bint fit_intercept
    int64_t batch_size
    double first_averaged  # the t at which averaging starts; infinity for never
    int64_t max_iter
    double tol  # negative for no stopping rule
    int64_t n_iter_no_change
    bint shuffle
    bint ends_apart  # see `_learn_apart`
    uint64_t seed
    double t

# One class against the rest.
cdef struct Problem:
    int32_t label
    double[2] class_weight  # of the rest and of the class
    double eta
    double scale
    double threshold
    double intercept
    double batch_scale  # as they were when the batch began
    double batch_intercept
    double n_averaged
    double scale_sum
    double threshold_sum
    double intercept_sum
    double step_sum
    LossSum losses  # these three are per epoch
    int64_t mistakes
    double accuracy  # on the held-out rows
    double l1_norm
    double squared_norm
    double best
    int64_t stale_epochs

cdef struct Group:
    Plan plan
    Watch watch
    Matrix X
    const int32_t* y
    const double* row_weights
    int32_t* order
    int64_t n_rows
    const int32_t* held_out
    int64_t n_held_out
    double radius
    Problem* problems
    int32_t* active  # the problems that have not stopped
    int64_t n_active
    Layout layout
    double* raw
    double* sums  # NULL without averaging
    double* batch_raw  # what a batch is scored with; `raw` itself for batches of one row
    double* batch_thresholds  # NULL without an L1 penalty
    bint was_rescaled
    double* row_buffer
    double* dots


cdef inline void rescale(Group* g, int64_t k) noexcept nogil:
    """Move problem k's scale into its raw weights."""
    cdef Problem* p = g.problems + k
    cdef int64_t j, at
    for j in range(g.X.n_columns):
        at = k * g.layout.class_step + j * g.layout.column_step
        if g.sums:
            g.sums[at] += p.scale_sum * g.raw[at]
        # A weight that no row touches would otherwise decay into slow subnormal numbers.
        g.raw[at] = g.raw[at] * p.scale if fabs(g.raw[at]) > 1e-290 else 0
    p.threshold *= p.scale
    p.scale = 1
    p.scale_sum = 0
    g.was_rescaled = True


cdef inline void measure_norms(Group* g) noexcept nogil:
    cdef int64_t block, a, j
    cdef double w, l1_norm, squared_norm
    cdef const double* raw
    cdef Problem* p
    for block in range((g.X.n_columns + BLOCK - 1) // BLOCK):
        for a in range(g.n_active):
            p = g.problems + g.active[a]
            raw = g.raw + g.active[a] * g.layout.class_step
            l1_norm, squared_norm = (p.l1_norm, p.squared_norm) if block else (0.0, 0.0)
            for j in range(block * BLOCK, min((block + 1) * BLOCK, g.X.n_columns)):
                w = p.scale * shrunk(raw[j * g.layout.column_step], p.threshold)
                l1_norm += fabs(w)
                squared_norm += w * w
            p.l1_norm, p.squared_norm = l1_norm, squared_norm


cdef inline bint write_weights(
    const Group* g, bint averaged, real* out, Layout to
) noexcept nogil:
    """Write the last or the averaged weights. False if `real` cannot hold them."""
    cdef int64_t block, k, j, first, step = g.layout.column_step, n_infinite = 0
    cdef const double* raw
    cdef const double* sums
    cdef real* line
    cdef Problem p
    for block in range((g.X.n_columns + BLOCK - 1) // BLOCK):
        first = block * BLOCK
        for k in range(to.n_classes):
            p = g.problems[k]
            raw = g.raw + k * g.layout.class_step
            line = out + k * to.class_step
            if averaged and p.n_averaged:
                sums = g.sums + k * g.layout.class_step
                for j in range(first, min(first + BLOCK, g.X.n_columns)):
                    line[j * to.column_step] = <real>(
                        shrunk(sums[j * step] + p.scale_sum * raw[j * step], p.threshold_sum)
                        / p.n_averaged
                    )
            else:
                for j in range(first, min(first + BLOCK, g.X.n_columns)):
                    line[j * to.column_step] = <real>(p.scale * shrunk(raw[j * step], p.threshold))
            for j in range(first, min(first + BLOCK, g.X.n_columns)):
                n_infinite += not fabs(line[j * to.column_step]) < INFINITY
    return n_infinite == 0
