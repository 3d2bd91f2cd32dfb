"""Each family's prediction as ONNX operators, in float64."""

from typing import Any, NamedTuple

import numpy as np

import fastclf
from fastclf._core.meta import Wrapper
from fastclf.io.export import columns, trees
from fastclf.io.export.graph import Graph, refusal

_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid", "identity": "Identity"}


class Result(NamedTuple):
    """Matrices with a column per class. The label is that of the first greatest `merit`."""

    merit: str
    probabilities: str | None


def exported(model: Any, dtype: Any) -> Any:
    graph = Graph()
    result, classes = _result(graph, model, None, dtype), model.classes_
    labels = np.array(classes.tolist())
    labels = labels.astype(
        {"b": bool, "i": np.int64, "u": np.uint64, "f": float}.get(labels.dtype.kind, object)
    )
    winner = graph("ArgMax", result.merit, axis=1, keepdims=0)
    graph.output("label", graph("Gather", labels, winner), labels.dtype)
    name = "probabilities" if result.probabilities else "scores"
    graph.output(name, result.probabilities or result.merit, np.float64, len(classes))
    return graph.finished(type(model).__name__)


def _result(graph: Graph, model: Any, X: str | None, dtype: Any) -> Result:
    name = type(model).__name__
    if type(model) is fastclf.Pipeline and model._active():
        *steps, last = model._active()
        for step in steps:
            X = columns.transformed(graph, step, X, dtype)
        return _result(graph, last, X, dtype)
    if isinstance(model, Wrapper):
        result = _result(graph, model._inner(), X, dtype)
        if isinstance(model, fastclf.MinimumCostClassifier):
            return result._replace(merit=graph("MatMul", result.probabilities, -model.cost_))
        return result
    if name not in _FAMILIES or type(model) is not getattr(fastclf, name):
        raise refusal(f"{name}. It takes fastclf's linear models, trees, forests, boosting and MLP")
    if X and model._fitted_schema().coded:
        raise refusal(f"{name} with categorical columns behind another step")
    return _FAMILIES[name](graph, model, X or columns.encoded(graph, model._fitted_schema(), dtype))


def _layer(graph: Graph, X: str, weights: Any, bias: Any) -> str:
    return graph("Add", graph("MatMul", X, weights.astype(np.float64)), bias.astype(np.float64))


def _by_class(graph: Graph, scores: str, model: Any) -> str:
    """Two classes have one score, which is the second's."""
    return graph.beside([graph("Neg", scores), scores]) if len(model.classes_) == 2 else scores


def _from_logits(graph: Graph, scores: str, model: Any) -> Result:
    scores = _by_class(graph, scores, model)
    logits = graph("Mul", scores, 0.5) if len(model.classes_) == 2 else scores
    return Result(scores, graph("Softmax", logits, axis=1))


def _linear(graph: Graph, model: Any, X: str) -> Result:
    coef, intercept = model._weights()
    scores = _layer(graph, X, coef.T, intercept)
    if not hasattr(model, "predict_proba"):
        return Result(_by_class(graph, scores, model), None)
    if isinstance(model, fastclf.LogisticRegression):
        return _from_logits(graph, scores, model)
    scores = _by_class(graph, scores, model)
    if model.loss == "log_loss":  # through logarithms, as every class's share may underflow
        tail = graph("Log", graph("Add", graph("Exp", graph("Neg", graph("Abs", scores))), 1.0))
        return Result(
            scores, graph("Softmax", graph("Sub", graph("Min", scores, 0.0), tail), axis=1)
        )
    # The tiny floor shares a row equally if every class rejects it.
    shares = graph("Max", graph("Add", graph("Clip", scores, -1.0, 1.0), 1.0), 1e-300)
    return Result(scores, graph("Div", shares, graph("ReduceSum", shares, [1])))


def _tree(graph: Graph, model: Any, X: str) -> Result:
    tree, n_classes = model.tree_, len(model.classes_)
    # With costs, the label need not be the likeliest.
    both = np.hstack([np.eye(n_classes)[model._node_codes()], tree.shares()])
    found = trees.looked_up(graph, X, [tree], [both])
    halves = np.arange(2 * n_classes).reshape(2, -1)
    return Result(*(graph("Gather", found, half, axis=1) for half in halves))


def _forest(graph: Graph, model: Any, X: str) -> Result:
    sums = trees.looked_up(graph, X, model.trees_, [tree.shares() for tree in model.trees_])
    mean = graph("Div", sums, float(len(model.trees_)))
    return Result(mean, mean)


def _boosting(graph: Graph, model: Any, X: str) -> Result:
    outputs = [i % len(model.baseline_) for i in range(len(model.trees_))]
    sums = trees.summed(graph, X, model.trees_, [tree.value for tree in model.trees_], outputs)
    return _from_logits(graph, graph("Add", sums, model.baseline_), model)


def _mlp(graph: Graph, model: Any, X: str) -> Result:
    *hidden, last = zip(model.coefs_, model.intercepts_, strict=True)
    for layer in hidden:
        X = graph(_ACTIVATIONS[model.activation], _layer(graph, X, *layer))
    return _from_logits(graph, _layer(graph, X, *last), model)


_FAMILIES = {
    **dict.fromkeys(("LinearSVC", "LogisticRegression", "Perceptron", "SGDClassifier"), _linear),
    **dict.fromkeys(("DecisionTreeClassifier", "DecisionTreeClassifierCV"), _tree),
    "HistGradientBoostingClassifier": _boosting,
    "MLPClassifier": _mlp,
    "RandomForestClassifier": _forest,
}
