"""What a job does with a model. Work outside `Task.run` is not timed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .records import Data, Scores, Task


def _accuracy(predictions: np.ndarray, data: Data) -> Scores:
    return {"accuracy": float(np.mean(np.ravel(predictions) == data.y_test))}


def _log_loss(probabilities: np.ndarray, y: np.ndarray) -> float:
    return float(-np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-15)).mean())


def _fit(model: Any, data: Data, more: Callable[[], Scores] = dict) -> Task:
    return Task(
        lambda: model.fit(data.X, data.y),
        lambda _: _accuracy(model.predict(data.X_test), data) | more(),
    )


def fit(model: Any, data: Data) -> Task:
    return _fit(model, data)


def fit_with_log_loss(model: Any, data: Data) -> Task:
    return _fit(
        model, data, lambda: {"log loss": _log_loss(model.predict_proba(data.X_test), data.y_test)}
    )


def fit_with_objective(model: Any, data: Data) -> Task:
    """For a two-class linear SVM or logistic regression with an L2 penalty."""

    def objective() -> Scores:
        weights, intercept = model.coef_[0].astype(float), float(model.intercept_[0])
        margins = (2 * data.y - 1) * (data.X @ weights + intercept)
        if hasattr(model, "predict_proba"):
            loss = np.logaddexp(0, -margins).sum()
        else:  # liblinear penalises the intercept too
            power = 1 if model.loss == "hinge" else 2
            loss = (np.maximum(0, 1 - margins) ** power).sum() + intercept**2 / (2 * model.C)
        return {"objective": float(weights @ weights / 2 + model.C * loss)}

    return _fit(model, data, objective)


def fit_predict(model: Any, data: Data) -> Task:
    return Task(
        lambda: model.fit(data.X, data.y).predict(data.X_test), lambda y: _accuracy(y, data)
    )


def predict(model: Any, data: Data) -> Task:
    fitted = model.fit(data.X, data.y)
    return Task(lambda: fitted.predict(data.X_test), lambda y: _accuracy(y, data), True)


def predict_proba(model: Any, data: Data) -> Task:
    fitted = model.fit(data.X, data.y)
    return Task(
        lambda: fitted.predict_proba(data.X_test), lambda p: _accuracy(p.argmax(axis=1), data), True
    )


def predict_one(model: Any, data: Data) -> Task:
    fitted, row = model.fit(data.X, data.y), data.X_test[:1]
    return Task(
        lambda: fitted.predict(row), lambda _: _accuracy(fitted.predict(data.X_test), data), True
    )


def learn_distance(model: Any, data: Data) -> Task:
    """Scored by the same kNN for every contender, on the transformed rows."""

    def score(_: Any) -> Scores:
        from sklearn.neighbors import KNeighborsClassifier

        knn = KNeighborsClassifier().fit(model.transform(data.X), data.y)
        return _accuracy(knn.predict(model.transform(data.X_test)), data)

    return Task(lambda: model.fit(data.X, data.y), score)


def select(model: Any, data: Data) -> Task:
    """A search, scored by the cross-validated accuracy of its choice."""

    def score(_: Any) -> Scores:
        best = model.best_score_ if hasattr(model, "cv_results_") else np.max(model.cv_scores_)
        return {"accuracy": float(best)}

    return Task(lambda: model.fit(data.X, data.y), score)


def cross_validate(run: Callable[..., np.ndarray], data: Data) -> Task:
    """Scored by the pooled labels, of which 1 is the positive one."""

    def score(labels: np.ndarray) -> Scores:
        f1 = 2 * (labels & data.y).sum() / (labels.sum() + data.y.sum())
        return {"accuracy": float(np.mean(labels == data.y)), "F1": float(f1)}

    return Task(lambda: run(data.X, data.y), score)


def vectorise(model: Any, data: Data) -> Task:
    """The sum of all cells shows whether the contenders make the same matrix."""
    return Task(lambda: model.fit_transform(data.X), lambda X: {"value": X.data.sum(dtype=float)})


def vectorise_unchecked(model: Any, data: Data) -> Task:
    return Task(vectorise(model, data).run, lambda _: {})


def score_ranking(metric: Callable[..., float], data: Data) -> Task:
    return Task(lambda: metric(data.y, data.X), lambda area: {"value": float(area)})


def score_labels(metric: Callable[..., Any], data: Data) -> Task:
    """The value of a table is its first cell."""
    labels = (data.X > 0.5).astype(int)
    return Task(lambda: metric(data.y, labels), lambda out: {"value": float(np.ravel(out)[0])})
