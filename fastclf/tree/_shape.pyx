"""Passes over a tree's nodes, in which parents come before their children."""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t

ctypedef fused index:
    int32_t
    int64_t


def depths(const int64_t[::1] parents):
    cdef int64_t[::1] depth = np.zeros(parents.shape[0], np.int64)
    cdef int64_t node
    for node in range(1, parents.shape[0]):
        depth[node] = depth[parents[node]] + 1
    return np.asarray(depth)


def paths(
    const int64_t[::1] parents, const Py_ssize_t[::1] leaves, const int64_t[::1] starts,
    index[::1] nodes, int64_t first, int64_t last,
):
    """Write the nodes from the root to each leaf from first to last, one path after the other."""
    cdef int64_t row, at, node
    with nogil:
        for row in range(first, last):
            node = leaves[row]
            for at in reversed(range(starts[row], starts[row + 1])):
                nodes[at] = node
                node = parents[node]


cdef struct Link:
    # A node together with the splits below it that are pruned in the same step.
    double gain
    double alpha  # gain / n_leaves
    int64_t n_leaves  # that the step removes
    int64_t below  # the heap of the links below that are pruned earlier, by highest alpha
    int64_t left  # in the heap that holds this link
    int64_t right


def weakest_links(
    const int64_t[::1] parents, const int32_t[::1] n_children, const double[::1] gain
):
    """By node: the alpha from which it is not split, and the gain lost by the step that it heads.

    That gain is NaN for a node which heads no step. A split takes along the links below it that
    are stronger than itself, and mergeable heaps find those in O(n log n) in all.
    """
    cdef int64_t node, top, n = parents.shape[0]
    memory = np.full(n * sizeof(Link), 255, np.uint8)  # Every index starts as -1.
    cdef unsigned char[::1] raw = memory
    cdef Link* links = <Link*>&raw[0]
    cdef Link* link
    cdef double[::1] alphas = np.zeros(n), lost = np.full(n, np.nan)
    with nogil:
        for node in reversed(range(n)):
            if not n_children[node]:
                continue
            link = links + node
            link.gain, link.n_leaves = gain[node], n_children[node] - 1
            while link.below >= 0 and links[link.below].alpha >= link.gain / link.n_leaves:
                top = link.below
                link.gain += links[top].gain
                link.n_leaves += links[top].n_leaves
                link.below = _merge(links, links[top].left, links[top].right)
                lost[top] = NAN
            alphas[node] = link.alpha = link.gain / link.n_leaves
            lost[node] = link.gain
            if node:
                top = _merge(links, node, link.below)
                links[parents[node]].below = _merge(links, links[parents[node]].below, top)
        for node in range(1, n):
            if n_children[node] and lost[node] != lost[node]:
                alphas[node] = alphas[parents[node]]
            alphas[node] = min(alphas[node], alphas[parents[node]])
    return np.asarray(alphas), np.asarray(lost)


cdef int64_t _merge(Link* links, int64_t a, int64_t b) noexcept nogil:
    """Two skew heaps as one (Sleator and Tarjan, 1986)."""
    cdef int64_t root, rest
    cdef int64_t* hole = &root
    while a >= 0 and b >= 0:
        if links[a].alpha < links[b].alpha:
            a, b = b, a
        hole[0] = a
        rest = links[a].right
        links[a].right = links[a].left
        hole = &links[a].left
        a = rest
    hole[0] = max(a, b)
    return root


def add_up(const int64_t[::1] parents, double[:, ::1] values):
    """Add each node's row of values to those of all the nodes above it."""
    cdef int64_t node, k
    with nogil:
        for node in reversed(range(1, parents.shape[0])):
            for k in range(values.shape[1]):
                values[parents[node], k] += values[node, k]
