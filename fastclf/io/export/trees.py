"""Trees as ONNX's TreeEnsemble operator."""

from collections.abc import Sequence

import numpy as np

from fastclf._core.arrays import Array
from fastclf.io.export.graph import ML, Graph
from fastclf.tree.structure import Splits

_AT_MOST, _MEMBER = 0, 6  # the operator's BRANCH_LEQ and BRANCH_MEMBER


def summed(
    graph: Graph, X: str, trees: Sequence[Splits], values: Sequence[Array], outputs: Sequence[int]
) -> str:
    """For each output, the sum of its trees' `values`, which have one number per node."""
    tests, members, roots, weights, targets = [], [], [], [], []
    n_tests = n_leaves = 0
    for tree, value, output in zip(trees, values, outputs, strict=True):
        own, listed = _tests(tree, n_tests, n_leaves)
        tests.append(own)
        members += listed
        roots.append(n_tests)
        weights.append(value[tree.n_children == 0])
        targets += [output] * len(weights[-1])
        n_tests, n_leaves = n_tests + len(own["modes"]), len(targets)
    nodes = {f"nodes_{key}": np.concatenate([own[key] for own in tests]) for key in tests[0]}
    tensors = {"nodes_modes": np.uint8, "nodes_splits": np.float64}
    attributes = {
        key: array.astype(tensors[key]) if key in tensors else array.astype(np.int64).tolist()
        for key, array in nodes.items()
    }
    if members:
        attributes["membership_values"] = np.concatenate(members)
    return graph(
        "TreeEnsemble",
        X,
        domain=ML,
        n_targets=max(outputs) + 1,
        tree_roots=roots,
        leaf_targetids=targets,
        leaf_weights=np.concatenate(weights).astype(np.float64),
        **attributes,
    )


def looked_up(graph: Graph, X: str, trees: Sequence[Splits], values: Sequence[Array]) -> str:
    """The sum of the trees' `values`, which have a row per node.

    A leaf of the operator holds one number, so it gives a row of a table.
    """
    rows, table, n_rows = [], [], 0
    for tree, value in zip(trees, values, strict=True):
        rows.append((tree.n_children == 0).cumsum() - 1 + n_rows)
        table.append(value[tree.n_children == 0])
        n_rows += len(table[-1])
    leaves = graph.cast(summed(graph, X, trees, rows, range(len(trees))), np.int64)
    return graph("ReduceSum", graph("Gather", np.concatenate(table), leaves), [1], keepdims=0)


def _tests(tree: Splits, first_test: int, first_leaf: int) -> tuple[dict[str, Array], list[Array]]:
    """A node with b branches becomes a chain of b - 1 tests, and missing values fail them all."""
    is_leaf = tree.n_children == 0
    counts = np.maximum(tree.n_children - 1, 0) if tree.node_count > 1 else np.ones(1, int)
    starts = counts.cumsum() - counts
    numbers = np.where(is_leaf, first_leaf + is_leaf.cumsum() - 1, first_test + starts)
    node = np.arange(tree.node_count).repeat(counts)
    step, missing = np.arange(len(node)) - starts[node], tree.missing_branch[node]
    has_levels = np.diff(tree.level_starts)[node] > 0
    is_last = step >= counts[node] - 1
    branch = np.where(has_levels, step + (step >= missing), 0)
    ends = np.array([branch, np.where(has_levels, missing, 1)]) + tree.first_child[node]
    true, false = ends * (tree.node_count > 1)  # a lone leaf still needs a test
    members = []
    for at, wanted in zip(node[has_levels], branch[has_levels], strict=True):
        own = slice(*tree.level_starts[at : at + 2])
        members.append(np.append(tree.levels[own][tree.level_branches[own] == wanted], np.nan))
    return {
        "featureids": tree.feature[node].clip(0),
        "modes": np.where(has_levels, _MEMBER, _AT_MOST),
        "splits": np.where(has_levels, 0, tree.threshold[node]),
        "missing_value_tracks_true": ~has_levels & (missing == 0),
        "truenodeids": numbers[true],
        "trueleafs": is_leaf[true],
        "falsenodeids": np.where(is_last, numbers[false], first_test + np.arange(len(node)) + 1),
        "falseleafs": is_last & is_leaf[false],
    }, members
