"""Probabilities from pairwise decisions.

A sigmoid for each pair (Platt, 1999) is fitted to held-out decisions, and the pairs are coupled by
the second method of Wu, Lin and Weng (JMLR 5, 2004).
"""

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.threads import Job
from fastclf.svm.decisions import PANEL_ROWS, Terms, decide_picked
from fastclf.svm.dual import PROGRESS_UNITS, Machine, Solution

N_FOLDS = 5
# Held-out decisions may run against the labels by chance, but a sigmoid never does.
_LEAST_SLOPE = 1e-3
_LEAST_PROBABILITY = 1e-7


def calibrate(
    machine: Machine, classes: tuple[int, int], whole: Solution, seed: int, job: Job
) -> tuple[float, float]:
    """Slope and offset of the log odds of the first class."""
    first, second = (machine.by_class[k] for k in classes)
    members = np.concatenate([first, second])
    if min(len(first), len(second)) < N_FOLDS:
        job.advance(N_FOLDS * PROGRESS_UNITS)
        if not len(first) or not len(second):
            return 20.0, 0.0
        # Too few rows to hold any out; the softened targets keep the sigmoid modest.
        decisions = _decisions(machine, whole, members, job)
    else:
        rng = np.random.default_rng([seed, *classes])
        folds = [rng.permutation(len(rows)) % N_FOLDS for rows in (first, second)]
        decisions = np.empty(len(members))
        for fold in range(N_FOLDS):
            part = machine.solve(classes, first[folds[0] != fold], second[folds[1] != fold], job)
            is_held = np.concatenate(folds) == fold
            decisions[is_held] = _decisions(machine, part, members[is_held], job)
    targets = np.full(len(members), 1 / (len(second) + 2))
    targets[: len(first)] = 1 - 1 / (len(first) + 2)
    return fit_sigmoid(decisions, targets, machine.costs[members])


def _decisions(machine: Machine, solution: Solution, rows: Array, job: Job) -> Array:
    beta, source = solution.beta[:, None], machine.rows
    terms = Terms.of(solution.rows, beta, np.zeros(beta.shape), np.array([solution.intercept]))

    def decide(start: int) -> Array:
        picks = rows[start : start + PANEL_ROWS]
        return decide_picked(machine.function, source, picks, terms)

    work = len(rows) * len(beta) * source.value_work
    parts = Job(job.n_threads).map(decide, range(0, len(rows), PANEL_ROWS), work)
    return np.concatenate(parts).ravel()


def fit_sigmoid(decisions: Array, targets: Array, weights: Array) -> tuple[float, float]:
    """The slope and offset with the least weighted log loss, by Newton's method."""
    weights = weights / weights.max()
    weights /= weights.sum()
    inputs = np.stack([decisions, np.ones(len(decisions))])

    def loss(line: Array) -> float:
        odds = line[0] * decisions + line[1]
        return float((weights * (np.logaddexp(0, odds) - targets * odds)).sum())

    prior = (weights * targets).sum()
    flat = np.array([_LEAST_SLOPE, np.log(prior / (1 - prior))])
    line, least = flat, loss(flat)
    for _ in range(100):
        p = _sigmoid(line[0] * decisions + line[1])
        gradient = (inputs * (weights * (p - targets))).sum(axis=1)
        hessian = np.einsum("in,jn->ij", inputs * (weights * p * (1 - p)), inputs)
        step = np.linalg.solve(hessian + 1e-12 * np.diag(1 + hessian.diagonal()), gradient)
        if not step @ gradient > 1e-14:
            break
        while (trial := loss(line - step)) > least:
            step /= 2
        line, least = line - step, trial
    slope, offset = line if line[0] > _LEAST_SLOPE else flat
    return float(slope), float(offset)


def couple(log_odds: Array, n_classes: int) -> Array:
    """The probabilities p that minimise the sum over pairs of (r[j, i] p[i] - r[i, j] p[j])^2."""
    wins = _sigmoid(log_odds).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if n_classes == 2:
        return np.hstack([wins, 1 - wins])
    first, second = np.triu_indices(n_classes, 1)
    r = np.zeros((len(wins), n_classes, n_classes))
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    # The quadratic form may be singular. Adding (sum of p)^2, a constant, mends that.
    form = 1 - r * r.transpose(0, 2, 1)
    form[:, range(n_classes), range(n_classes)] += (r * r).sum(axis=1)
    p = np.linalg.solve(form, np.ones((len(r), n_classes, 1)))[..., 0].clip(1e-300)
    return p / p.sum(axis=1, keepdims=True)


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)
