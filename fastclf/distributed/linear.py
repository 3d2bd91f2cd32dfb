"""Linear models as the mean of those of the partitions, which each hold a fair sample of rows."""

import copy
from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.estimator import clone
from fastclf._core.matrix import as_input
from fastclf._core.params import seed_from
from fastclf._core.threads import Job
from fastclf.distributed.clusters import submit
from fastclf.distributed.partitions import MOST_PARTS, Partitions
from fastclf.exceptions import ConvergenceWarning, InvalidParameterError, warn
from fastclf.linear.descent import Weights
from fastclf.linear.online import Averaging

_ROWS_PER_COLUMN = 200  # a partition with fewer would overfit, and the mean keeps that bias


def by_epochs(model: Any, data: Partitions) -> Any:
    """Each epoch starts from the mean of the last one's weights (McDonald et al., 2010)."""
    if model.early_stopping:
        raise InvalidParameterError("early_stopping is not supported on a cluster. Use tol.")
    params, seed = model.get_params(), seed_from(model.random_state)
    model.set_params(class_weight=data.class_weight(model.class_weight, False), verbose=0)
    model.random_state, data = seed, _dealt(data, seed, False)
    mistakes, losses, n_stale = list[int](), list[float](), 0
    with Job(1, "epochs" if params["verbose"] else None, model.max_iter) as job:
        while len(losses) < model.max_iter and n_stale < model.n_iter_no_change:
            local = data.client.gather(data.map(_epoch, model, data.classes))
            model, best = _mean(local, data.sizes), min(losses, default=np.inf)
            mistakes.append(sum(one.mistakes_[0] for one in local))
            losses.append(np.average([one.loss_curve_[0] for one in local], weights=data.sizes))
            n_stale = n_stale + 1 if model.tol is not None and losses[-1] > best - model.tol else 0
            job.advance()
    model.n_iter_, model.mistakes_, model.loss_curve_ = (
        len(losses),
        np.array(mistakes),
        np.array(losses),
    )
    has_settled = n_stale >= model.n_iter_no_change
    model.converged_ = (
        mistakes[-1] == 0 if params.get("loss", "perceptron") == "perceptron" else has_settled
    )
    if model.tol is not None and not has_settled:
        warn(
            ConvergenceWarning,
            f"The loss was still falling after max_iter={model.max_iter} epochs.",
        )
    return _finished(model, params, data)


def at_once(model: Any, data: Partitions) -> Any:
    """Each partition solves its own problem to the end, with its share of the penalty."""
    params, seed = model.get_params(), seed_from(model.random_state)
    model.set_params(class_weight=data.class_weight(model.class_weight, True), verbose=0)
    data = _dealt(data, seed, True)
    model.set_params(C=model.C * len(data.parts), random_state=seed)
    local = [submit(data.client, _solve, part, model, data.classes) for part in data.parts]
    return _finished(_mean(data.client.gather(local), data.sizes), params, data)


def _dealt(data: Partitions, seed: int, shares_rare: bool) -> Partitions:
    n_parts = min(len(data.parts), MOST_PARTS)
    if shares_rare:  # solved to the end, so a partition must be large enough to stand alone
        n_parts = max(
            min(n_parts, sum(data.sizes) // (_ROWS_PER_COLUMN * min(data.schema.n_columns, 1000))),
            1,
        )
    return data.dealt(n_parts, seed, shares_rare)


def _epoch(part: Training, model: Any, classes: Array) -> Any:
    return copy.copy(model).partial_fit(as_input(part.X), classes[part.y], classes, part.weights)


def _solve(part: Training, model: Any, classes: Array) -> Any:
    return clone(model).fit(as_input(part.X), classes[part.y], part.weights)


def _mean(models: list[Any], sizes: list[int]) -> Any:
    def mean(pairs: Any) -> Weights:
        parts = zip(*pairs, strict=True)
        return Weights(*(np.average(each, 0, sizes).astype(each[0].dtype) for each in parts))

    merged = copy.copy(models[0])
    merged.coef_, merged.intercept_ = mean((model.coef_, model.intercept_) for model in models)
    if getattr(merged, "_averaging", None):
        states = [model._averaging for model in models]
        last, running = mean(state.last for state in states), mean(state.mean for state in states)
        merged._averaging = Averaging(last, running, states[0].n_steps)
    return merged


def _finished(model: Any, params: dict[str, Any], data: Partitions) -> Any:
    model._schema = data.schema
    return model.set_params(**params)
