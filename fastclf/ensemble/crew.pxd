# Threads that share short tasks through atomics. Boosting synchronises too often for futures.
# The leader takes tasks as well, so it finishes even if no helper ever arrives.

from libc.stdint cimport int64_t

from fastclf._core.simd cimport atomic_add, atomic_read, atomic_replace, yield_core

ctypedef void (*Task)(void* context, int64_t task, int64_t worker) noexcept nogil

cdef enum:
    SPINS = 4000  # before a waiting thread offers its core to others

cdef struct Crew:  # Tickets only ever rise, so a late helper cannot take a stale one.
    Task task
    void* context
    int64_t first
    int64_t issued
    int64_t taken
    int64_t finished
    int64_t dismissed


cdef inline void share(Crew* crew, Task task, int64_t n_tasks, bint is_worth_it) noexcept nogil:
    """The leader's call: it returns when every task is done."""
    cdef int64_t i, idle = 0
    if n_tasks == 1 or not is_worth_it:
        for i in range(n_tasks):
            task(crew.context, i, 0)
        return
    crew.task, crew.first = task, crew.issued
    atomic_add(&crew.issued, n_tasks)
    while atomic_read(&crew.finished) < crew.issued:
        idle = _take(crew, 0, idle)


cdef inline void assist(Crew* crew, int64_t worker) noexcept nogil:
    cdef int64_t idle = 0
    while not atomic_read(&crew.dismissed):
        idle = _take(crew, worker, idle)


cdef inline int64_t _take(Crew* crew, int64_t worker, int64_t idle) noexcept nogil:
    """Run a task if there is one, and return how many times in a row there was none."""
    cdef int64_t ticket = atomic_read(&crew.taken)
    if ticket < atomic_read(&crew.issued) and atomic_replace(&crew.taken, ticket, ticket + 1):
        crew.task(crew.context, ticket - crew.first, worker)
        atomic_add(&crew.finished, 1)
        return 0
    if idle > SPINS:
        yield_core()
    return idle + 1
