# Threads that share short tasks through atomics. Boosting synchronises too often for futures.
# A task goes to the same thread every time, whose cache then holds its data. Whoever is done takes
# what the others have left, so the leader finishes even if no helper ever arrives.

from libc.stdint cimport int64_t

from fastclf._core.simd cimport atomic_add, atomic_read, atomic_replace, relax, yield_core

ctypedef void (*Task)(void* context, int64_t task, int64_t worker) noexcept nogil

cdef enum:
    SPINS = 300  # before a waiting thread offers its core to others
    PATIENCE = 3000  # turns, a millisecond or so, before a helper leaves an idle leader

cdef struct Seat:  # Tickets only ever rise, so a late helper cannot take a stale one.
    Task task
    int64_t offset  # from a ticket to its task
    int64_t issued
    int64_t taken
    int64_t finished
    int64_t[11] apart  # from the cache lines of other seats

cdef struct Crew:
    int64_t[8] apart  # from what the leader writes often
    void* context
    Seat* seats
    int64_t n_workers
    int64_t is_busy
    int64_t dismissed
    int64_t[8] also_apart


cdef inline void share(Crew* crew, Task task, int64_t n_tasks, bint is_worth_it) noexcept nogil:
    """The leader's call: it returns when every task is done."""
    cdef int64_t i, last, first = 0, idle = 0, n = crew.n_workers
    cdef Seat* seat
    if n_tasks == 1 or n == 1 or not is_worth_it:
        for i in range(n_tasks):
            task(crew.context, i, 0)
        return
    for i in range(n):
        seat, last = crew.seats + i, ((i + 1) * n_tasks + n - 1) // n
        seat.task, seat.offset = task, first - seat.issued
        atomic_add(&seat.issued, last - first)
        first = last
    _take_all(crew, 0)
    for i in range(n):
        while atomic_read(&crew.seats[i].finished) < crew.seats[i].issued:
            idle = _wait(idle)


cdef inline void assist(Crew* crew, int64_t worker) noexcept nogil:
    cdef const Seat* seat = crew.seats + worker
    cdef int64_t idle = 0
    while idle < PATIENCE and not atomic_read(&crew.dismissed):
        if atomic_read(&seat.taken) < atomic_read(&seat.issued):
            _take_all(crew, worker)
            idle = 0
        else:
            idle = min(_wait(idle), SPINS) if atomic_read(&crew.is_busy) else _wait(idle)


cdef inline void _take_all(Crew* crew, int64_t worker) noexcept nogil:
    cdef int64_t i, ticket
    cdef Seat* seat
    for i in range(crew.n_workers):
        seat = crew.seats + (worker + i) % crew.n_workers
        ticket = atomic_read(&seat.taken)
        while ticket < atomic_read(&seat.issued):
            if atomic_replace(&seat.taken, ticket, ticket + 1):
                seat.task(crew.context, ticket + seat.offset, worker)
                atomic_add(&seat.finished, 1)
            ticket = atomic_read(&seat.taken)


cdef inline int64_t _wait(int64_t idle) noexcept nogil:
    if idle < SPINS:
        relax()
    else:
        yield_core()
    return idle + 1
