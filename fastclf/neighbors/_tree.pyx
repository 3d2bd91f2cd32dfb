"""The k-d tree: splitting rows, finding a query's leaf, and the search over bounding boxes."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastclf._core.matrix cimport Matrix, address, view
from fastclf._core.simd cimport atomic_add, prefetch, real
from fastclf._core.watch cimport Watch, stopped, watch
from fastclf.neighbors.batch cimport Batch, Query, close_batch, open_batch, scratch
from fastclf.neighbors.block cimport Power, power_of, search_block
from fastclf.neighbors.distance cimport MINKOWSKI, Row, Space, between, row_of, space_of, value_at
from fastclf.neighbors.nearest cimport Pair, before

cdef enum:
    # Deeper nodes are halved by row number, which ends within 31 more levels.
    FREE_DEPTH = 96
    MAX_DEPTH = 128

# NODE in partition.py. A node's rows are order[start:stop].
cdef struct Node:
    double threshold  # a guide only: the boxes say where rows are
    double left_high  # the children's extents in `column`
    double right_low
    int32_t column
    int32_t left  # 0 in a leaf; the right child follows the left
    int32_t start
    int32_t stop
    int32_t first_row  # the lowest
    int32_t depth

cdef struct Builder:
    Space space
    Node* nodes
    int64_t* n_nodes
    int32_t* order
    int32_t* spare
    double* moments
    int64_t max_rows
    int64_t min_rows
    Watch watch

cdef struct Tree:
    const Node* nodes
    const int32_t* order
    const void* leaves  # each leaf's rows, column by column
    const void* boxes  # each node's lows, then its highs

cdef struct Visit:
    double gap
    int64_t node


def grow(space, partition, spare, n_nodes, int64_t max_rows, int64_t min_rows, job, int64_t node):
    """Split a leaf until none below it has more than `max_rows`. Threads may take one each."""
    cdef list owner = []
    cdef Builder builder = Builder(
        space_of(space), <Node*>address(partition.nodes), <int64_t*>address(n_nodes),
        <int32_t*>address(partition.order), <int32_t*>address(spare),
        <double*>scratch(owner, 3 * space.X.shape[1] * sizeof(double)), max_rows, min_rows,
        watch(job),
    )
    with nogil:
        if builder.space.X.is_float32:
            _grow(&builder, <const float*>builder.space.X.values, &builder.nodes[node])
        else:
            _grow(&builder, <const double*>builder.space.X.values, &builder.nodes[node])


cdef inline double _inverse_norm(const double* norms, int64_t row) noexcept nogil:
    return 1 / norms[row] if norms and norms[row] else 1


cdef void _choose_split(Builder* b, const real* X, Node* node) noexcept nogil:
    """Split a sample's widest column at its mean, which tends to fall between clusters."""
    cdef int64_t i, j, row, d = b.space.X.n_columns, count = node.stop - node.start
    cdef int64_t n = min(count, 16 + count // 64, 128), stride = count // n
    cdef double* origin = b.moments
    cdef double* sums = origin + d
    cdef double* squares = sums + d
    cdef double gap, factor, spread, widest = 0
    cdef uint32_t jitter = node.start
    row = b.order[node.start]
    for j in range(d):
        origin[j], sums[j], squares[j] = X[row * d + j] * _inverse_norm(b.space.norms, row), 0, 0
    for i in range(n):
        jitter = jitter * 1664525U + 1013904223U
        row = b.order[node.start + i * count // n + (jitter * stride >> 32)]
        factor = _inverse_norm(b.space.norms, row)
        for j in range(d):
            gap = X[row * d + j] * factor - origin[j]
            sums[j] += gap
            squares[j] += gap * gap
    for j in range(d):
        spread = squares[j] - sums[j] * sums[j] / n
        if spread > widest:
            widest, node.column, node.threshold = spread, j, origin[j] + sums[j] / n


cdef void _grow(Builder* b, const real* X, Node* node) noexcept nogil:
    cdef int64_t i, row, left, n_left = 0, n_right = 0, count = node.stop - node.start
    if count <= b.max_rows or stopped(&b.watch):
        return
    node.threshold = INFINITY
    if node.depth < FREE_DEPTH:
        _choose_split(b, X, node)
    cdef int32_t* rows = b.order + node.start
    cdef int32_t* spare = b.spare + node.start
    cdef const real* column = X + node.column
    cdef const double* norms = b.space.norms
    cdef int64_t d = b.space.X.n_columns
    cdef double threshold = node.threshold
    cdef bint goes_left
    # Stable, so that memory is read forwards and equal rows stay in the order that breaks ties.
    for i in range(count):
        row = rows[i]
        goes_left = column[row * d] * _inverse_norm(norms, row) <= threshold
        rows[n_left] = spare[n_right] = row
        n_left += goes_left
        n_right += 1 - goes_left
    for i in range(n_right):
        rows[n_left + i] = spare[i]
    if n_left == 0 or n_right == 0:
        n_left = count // 2
    n_left = min(max(n_left, b.min_rows), count - b.min_rows)
    node.left = left = atomic_add(b.n_nodes, 2)
    b.nodes[left] = Node(0, 0, 0, 0, 0, node.start, node.start + n_left, 0, node.depth + 1)
    b.nodes[left + 1] = Node(0, 0, 0, 0, 0, node.start + n_left, node.stop, 0, node.depth + 1)
    _grow(b, X, &b.nodes[left])
    _grow(b, X, &b.nodes[left + 1])


def locate(partition, queries, norms, out, int64_t max_rows, int64_t start, int64_t stop):
    """For some queries, where in `order` their leaf, or first node of `max_rows`, starts."""
    cdef const Node* nodes = <const Node*>address(partition.nodes)
    cdef const Node* node
    cdef Matrix X = view(queries)
    cdef const double* lengths = <const double*>address(norms)
    cdef int32_t* homes = <int32_t*>address(out)
    cdef int64_t i
    cdef double factor
    cdef Row row
    with nogil:
        for i in range(start, stop):
            row, node, factor = row_of(&X, i, NULL), nodes, _inverse_norm(lengths, i)
            while node.left and node.stop - node.start > max_rows:
                node = nodes + node.left + (value_at(&row, node.column) * factor > node.threshold)
            homes[i] = node.start


cdef Tree _tree_of(index) except *:
    return Tree(
        <const Node*>address(index.partition.nodes), <const int32_t*>address(index.partition.order),
        address(index.leaves), address(index.boxes),
    )


def fill(index, int64_t start, int64_t stop, bint leaves):
    """Complete the leaves among some nodes or, once all are complete, the other nodes."""
    cdef Tree tree = _tree_of(index)
    cdef Matrix X = view(index.space.X)
    cdef int64_t i
    with nogil:
        for i in range(stop - 1, start - 1, -1):  # children come after their parent
            if leaves != (tree.nodes[i].left == 0):
                continue
            if X.is_float32:
                _fill(&tree, <const float*>X.values, X.n_columns, i)
            else:
                _fill(&tree, <const double*>X.values, X.n_columns, i)


cdef void _fill(const Tree* tree, const real* X, int64_t d, int64_t at) noexcept nogil:
    cdef Node* node = <Node*>tree.nodes + at
    cdef real* box = <real*>tree.boxes + 2 * d * at
    cdef const real* left = <const real*>tree.boxes + 2 * d * node.left
    cdef const real* right = left + 2 * d
    cdef real* leaf = <real*>tree.leaves + node.start * d
    cdef const int32_t* rows = tree.order + node.start
    cdef int64_t i, j, count = node.stop - node.start
    cdef real value, low, high
    if node.left:
        for j in range(d):
            box[j], box[d + j] = min(left[j], right[j]), max(left[d + j], right[d + j])
        node.left_high, node.right_low = left[d + node.column], right[node.column]
        node.first_row = min(tree.nodes[node.left].first_row, tree.nodes[node.left + 1].first_row)
        return
    node.first_row = rows[0]
    for i in range(count):
        node.first_row = min(node.first_row, rows[i])
        prefetch(X + rows[i] * d)
    for j in range(d):
        low = high = X[rows[0] * d + j]
        for i in range(count):
            leaf[j * count + i] = value = X[rows[i] * d + j]
            low, high = min(low, value), max(high, value)
        box[j], box[d + j] = low, high


def search(index, task):
    """Answer a task from the leaves whose boxes are near enough."""
    cdef list owner = []
    cdef Batch batch = open_batch(task, owner)
    cdef Tree tree = _tree_of(index)
    cdef Power power = power_of(&batch.space)
    cdef void* corner = scratch(owner, batch.space.X.n_columns * sizeof(double))
    cdef int64_t q
    with nogil:
        for q in range(batch.n_queries):
            if stopped(&batch.watch):
                break
            if batch.space.X.is_float32:
                _search(
                    &batch.space, &power, &tree, <const float*>tree.boxes, &batch.queries[q], corner
                )
            else:
                _search(
                    &batch.space, &power, &tree, <const double*>tree.boxes, &batch.queries[q],
                    corner,
                )
        else:
            close_batch(&batch)


cdef inline bint _may_hold_better(
    const Space* space, const Query* query, const real* box, int64_t first_row, double* corner
) noexcept nogil:
    """Rounding is monotonic, so no row of a box measures less than the box's nearest point."""
    cdef const double* values = <const double*>query.row.values
    cdef int64_t j, d = query.row.n_values
    for j in range(d):
        corner[j] = min(max(values[j], <double>box[j]), <double>box[d + j])
    cdef Row row = Row(corner, False, NULL, d, 1)
    cdef double least = between(space.kind, space.p, &query.row, &row)
    if space.kind == MINKOWSKI:
        least *= 1 - 1e-9 - 1e-9 / space.p  # but `pow` need not be
    return before(Pair(least, first_row), query.best.worst)


cdef void _search(
    const Space* space, const Power* power, const Tree* tree, const real* boxes, Query* query,
    void* corner,
) noexcept nogil:
    cdef Visit[MAX_DEPTH + 1] stack
    cdef const double* values = <const double*>query.row.values
    cdef const Node* node
    cdef int64_t at, count, top = 1, d = query.row.n_values
    cdef double value
    cdef double[2] gaps
    cdef bint side
    # No distance is less than the gap in one column, but for the rounding of a general power.
    cdef double shrink = 1 - 1e-9 - 1e-9 / space.p
    stack[0] = Visit(0, 0)
    while top:
        top -= 1
        if stack[top].gap * shrink > query.best.worst.distance:
            continue
        at = stack[top].node
        node = tree.nodes + at
        if not _may_hold_better(space, query, boxes + 2 * d * at, node.first_row, <double*>corner):
            continue
        while node.left:
            value = values[node.column]
            gaps[0], gaps[1] = value - node.left_high, node.right_low - value
            side = gaps[1] < gaps[0] and node.threshold < INFINITY
            stack[top] = Visit(max(gaps[1 - side], 0), node.left + 1 - side)
            top += 1
            node = tree.nodes + node.left + side
        count = node.stop - node.start
        search_block(
            space, power, query, <const real*>tree.leaves + node.start * d, count,
            tree.order + node.start, count,
        )
