"""Trains a network an epoch at a time, and predicts with it.

A batch has two phases: passes of some of its rows, then updates of blocks of weights. These are too
short for futures, so threads claim them through atomics, and any one thread can finish alone.
Neither phase sums across its tasks, so the result does not depend on who does which.
"""

from libc.math cimport isfinite, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastclf._core.elementary cimport reals
from fastclf._core.matrix cimport address
from fastclf._core.panels cimport TILE_ROWS, aligned
from fastclf._core.random cimport draw
from fastclf._core.simd cimport (
    LANES, atomic_add, atomic_read, atomic_replace, real, splat, vd, vf, yield_core,
)
from fastclf._core.watch cimport Watch, stopped, watch
from fastclf.neural.layers cimport (
    Divisor, Layer, Net, allocate, backward, forward, open_net, softmax, start_backward,
)
from fastclf.neural.updates cimport (
    ADAM, BLOCK_COLUMNS, BLOCK_ROWS, GRADIENT, Batch, Block, Entry, Rule, list_entries, mirror,
    update,
)

cdef enum:
    PASS_ROWS = 54

cdef struct Task:
    int64_t n_claims  # the batches for which a thread has taken it
    double loss  # summed over the epoch
    Block block

cdef struct Epoch:
    Net net
    Rule rule
    Watch watch
    const int32_t* y
    const double* row_weights
    const int32_t* order
    int64_t n_rows
    int64_t batch_size
    int64_t pass_rows
    Entry* entries
    int64_t* heads
    double alpha
    double rate
    double total_weight
    int64_t n_steps  # before this epoch
    uint64_t seed
    Task* tasks  # the passes, then the updates
    int64_t[3] ends
    int64_t* n_done


cdef class Trainer:
    """Changes `weights` and the optimiser's arrays in place."""

    cdef Epoch e
    cdef list owned
    cdef object order
    cdef bint is_float32

    def __init__(self, layout, weights, data, optimiser, plan, job):
        cdef Epoch* e = &self.e
        self.owned, self.is_float32 = [weights, data, optimiser, job], weights.itemsize == 4
        e.batch_size, e.alpha, e.total_weight = plan.batch_size, plan.alpha, plan.total_weight
        e.net = open_net(self.owned, layout, weights, data.X, e.batch_size, True)
        e.net.dropout, e.watch = plan.dropout, watch(job)
        e.rule = Rule(
            optimiser.method, plan.beta_1, plan.beta_2, plan.epsilon, address(optimiser.means),
            address(optimiser.squares),
        )
        e.y, e.row_weights = <int32_t*>address(data.y), <double*>address(data.weights)
        e.n_done = <int64_t*>allocate(self.owned, 64)
        if e.net.X.row_starts:
            e.entries = <Entry*>allocate(self.owned, plan.max_entries * sizeof(Entry))
            e.heads = <int64_t*>allocate(self.owned, 8 * (e.net.layers.n_in // BLOCK_ROWS + 1))
        self.plan_tasks()

    cdef int plan_tasks(self) except -1:
        cdef Epoch* e = &self.e
        cdef int64_t k, row, column, n = (e.batch_size + PASS_ROWS - 1) // PASS_ROWS
        cdef Layer* layers = e.net.layers
        e.pass_rows = (e.batch_size + n * TILE_ROWS - 1) // (n * TILE_ROWS) * TILE_ROWS
        e.ends[1] = e.ends[2] = n = n + (e.entries != NULL)  # one more task lists the entries
        for k in range(e.net.n_layers):
            e.ends[2] += (
                (layers[k].n_in // BLOCK_ROWS + 1) * ((layers[k].n_out - 1) // BLOCK_COLUMNS + 1)
            )
        e.tasks = <Task*>allocate(self.owned, e.ends[2] * sizeof(Task))
        for k in range(e.net.n_layers):
            for row from 0 <= row <= layers[k].n_in by BLOCK_ROWS:
                for column from 0 <= column < layers[k].n_out by BLOCK_COLUMNS:
                    e.tasks[n].block, n = Block(k, row, column), n + 1
        return 0

    def begin(self, order, double rate, int64_t n_steps, uint64_t seed):
        """Make ready for an epoch over these int32 rows."""
        cdef Epoch* e = &self.e
        cdef int64_t at
        self.order = order
        e.order, e.n_rows = <const int32_t*>address(order), len(order)
        e.rate, e.n_steps, e.seed, e.n_done[0] = rate, n_steps, seed, 0
        for at in range(e.ends[2]):
            e.tasks[at].n_claims, e.tasks[at].loss = 0, 0
            if at >= e.ends[1] and self.is_float32:
                mirror(splat(<float>0), &e.net, e.tasks[at].block, <const float*>e.net.weights)
            elif at >= e.ends[1]:
                mirror(splat(<double>0), &e.net, e.tasks[at].block, <const double*>e.net.weights)

    def work(self, int64_t worker, int64_t n_workers):
        """Take part in the epoch until it ends."""
        with nogil:
            if self.is_float32:
                _work(splat(<float>0), <float>0, &self.e, worker, n_workers)
            else:
                _work(splat(<double>0), <double>0, &self.e, worker, n_workers)

    def loss(self):
        """The mean over the epoch's rows of their batch's loss and penalty."""
        cdef double total = 0
        cdef int64_t at
        for at in range(self.e.ends[2]):
            total += self.e.tasks[at].loss
        return total


cdef void _work(reals zero, real _, Epoch* e, int64_t worker, int64_t n_workers) noexcept nogil:
    cdef real[BLOCK_ROWS * BLOCK_COLUMNS + LANES] memory
    cdef int64_t n_done, number, phase, last_phase = -1, first, n, i, at, n_mine, n_waits = 0
    cdef double weight, part
    cdef Batch batch
    cdef Task* task
    if real is float and reals is vf or real is double and reals is vd:
        while not stopped(&e.watch):
            n_done = atomic_read(e.n_done)
            number, phase = n_done // e.ends[2], n_done % e.ends[2] >= e.ends[1]
            if number * e.batch_size >= e.n_rows:
                return
            if 2 * number + phase == last_phase:
                n_waits += 1
                if n_waits > 2000:
                    yield_core()
                continue
            last_phase, n_waits, n_mine = 2 * number + phase, 0, 0
            weight = _open_batch(e, number, &batch)
            part = 1 if e.rule.method == GRADIENT else <double>batch.size / e.n_rows
            first, n = e.ends[phase], e.ends[phase + 1] - e.ends[phase]
            # Each thread starts at a place of its own, and so keeps the same weights in its cache.
            at = n * worker // n_workers
            for i in range(n):
                task = e.tasks + first + (at + i if at + i < n else at + i - n)
                if atomic_read(&task.n_claims) != number or stopped(&e.watch):
                    continue
                if not atomic_replace(&task.n_claims, number, number + 1):
                    continue
                if phase:
                    task.loss += part * batch.decay / 2 * update(
                        zero, &e.net, &e.rule, &batch, task.block, <real*>aligned(memory)
                    )
                elif e.entries and task == e.tasks + n - 1:
                    list_entries(&e.net, &batch)
                else:
                    task.loss += part * _pass(zero, _, e, &batch, number, task - e.tasks, weight)
                n_mine += 1
            atomic_add(e.n_done, n_mine)


cdef inline double _open_batch(const Epoch* e, int64_t number, Batch* batch) noexcept nogil:
    """Returns the weight that the batch's loss is divided by."""
    cdef int64_t i, size = min(e.batch_size, e.n_rows - number * e.batch_size)
    cdef const int32_t* rows = e.order + number * e.batch_size
    cdef double weight = size, rate = e.rate, t = e.n_steps + number + 1
    if e.rule.method == GRADIENT:  # the batches add up to one
        weight = e.total_weight
    elif e.row_weights:
        weight = 0
        for i in range(size):
            weight += e.row_weights[rows[i]]
    if e.rule.method == ADAM:
        rate *= sqrt(1 - pow(e.rule.beta_2, t)) / (1 - pow(e.rule.beta_1, t))
    batch[0] = Batch(rows, size, rate, e.alpha / weight, e.entries, e.heads)
    if e.rule.method == GRADIENT and number:
        batch.decay = 0
    return weight


cdef inline double _pass(
    reals zero, real _, const Epoch* e, const Batch* batch, int64_t number, int64_t part,
    double weight,
) noexcept nogil:
    cdef int64_t i, row, first = part * e.pass_rows, stop = min(first + e.pass_rows, batch.size)
    cdef const Layer* last = e.net.layers + e.net.n_layers - 1
    cdef uint64_t seed = e.seed + <uint64_t>(e.n_steps + number)
    cdef double share, loss = 0
    if real is float and reals is vf or real is double and reals is vd:
        if first >= stop:
            return 0
        seed = draw(&seed)
        forward(zero, &e.net, <const real*>e.net.weights, batch.rows, first, stop, seed)
        for i in range(first, stop):
            row = batch.rows[i]
            share = (e.row_weights[row] if e.row_weights else 1) / weight
            loss += share * start_backward(zero, last, i, e.y[row], <real>share)
        backward(zero, _, &e.net, first, stop, seed)
    return loss


def predict(layout, weights, X, rows, out, int64_t start, int64_t stop):
    """Write the probabilities of `rows[start:stop]` to `out`, and say whether all are finite."""
    cdef list owned = []
    cdef Net net = open_net(owned, layout, weights, X, min(stop - start, <int64_t>PASS_ROWS), False)
    cdef const int32_t* picks = <const int32_t*>address(rows)
    cdef void* result = address(out)
    cdef bint is_finite, is_float32 = weights.itemsize == 4
    with nogil:
        if is_float32:
            is_finite = _predict(splat(<float>0), &net, picks, start, stop, <float*>result)
        else:
            is_finite = _predict(splat(<double>0), &net, picks, start, stop, <double*>result)
    return is_finite


cdef bint _predict(
    reals zero, const Net* net, const int32_t* rows, int64_t start, int64_t stop, real* out
) noexcept nogil:
    cdef const Layer* last = net.layers + net.n_layers - 1
    cdef int64_t first, i, j, n, n_classes = max(last.n_out, 2)
    cdef real* p
    cdef Divisor divisor
    cdef bint is_finite = True
    if real is float and reals is vf or real is double and reals is vd:
        for first from start <= first < stop by PASS_ROWS:
            n = min(stop - first, <int64_t>PASS_ROWS)
            forward(zero, net, <const real*>net.weights, rows + first, 0, n, 0)
            for i in range(n):
                p = <real*>last.outputs + i * last.out_step
                divisor = softmax(zero, <const real*>p, last.n_out, p)
                is_finite &= isfinite(divisor.exponent + divisor.factor) != 0
            for i in range(n):  # apart, so that no row waits for its vector to be stored
                p = <real*>last.outputs + i * last.out_step
                for j in range(n_classes):
                    out[(first + i) * n_classes + j] = p[1 - j if last.n_out == 1 else j]
    return is_finite
