"""Confidence intervals for a metric of held-out predictions.

The independent units are the groups if there are any, and otherwise the distinct rows, so testing
a row again does not narrow the interval. A metric with a bounded range gets Wilson's interval at
the sample size that its standard error implies (Kish's effective size).
"""

import math
from statistics import NormalDist

import numpy as np

from fastclf._core.arrays import Array
from fastclf._labels import encode_labels
from fastclf._scoring import HeldOut, Scorer
from fastclf._scoring.scorers import RowMean

# The jackknife scores the predictions once per block, so large runs get fewer.
_BLOCKS, _FEWEST_BLOCKS, _JACKKNIFE_ROWS = 200, 25, 5_000_000


def interval(
    scorer: Scorer, held: HeldOut, output: Array, units: Array, level: float
) -> tuple[float, float]:
    score = scorer.sign * scorer.overall(held, output)
    units = encode_labels(units)[1]
    if isinstance(scorer, RowMean):
        n_units = int(units.max()) + 1
        variance = _variance_of_mean(scorer.of_rows(held.true, output) - score, held.weights, units)
    else:
        # Such a metric is only as sure as its smallest class.
        n_units = min(len(np.unique(units[held.true == code])) for code in np.unique(held.true))
        variance = _jackknife(scorer, held, output, units) if n_units > 1 else 0.0
    z = NormalDist().inv_cdf((1 + level) / 2)
    if scorer.span is None or scorer.span[0] == scorer.span[1]:
        low, high = max(score - z * math.sqrt(variance), min(score, 0)), score + z * variance**0.5
    else:
        floor, width = scorer.span[0], scorer.span[1] - scorer.span[0]
        share = min(max((score - floor) / width, 0), 1)
        spread = share * (1 - share) * width**2
        n = spread / variance if min(variance, spread) > 1e-24 else n_units
        low, high = (floor + width * end for end in _wilson(share, n, z))
    low, high = float(min(low, score)), float(max(high, score))
    return (low, high) if scorer.sign > 0 else (-high, -low)


def _variance_of_mean(deviations: Array, weights: Array | None, units: Array) -> float:
    shares = 1 / len(units) if weights is None else weights / weights.sum()
    return float((np.bincount(units, deviations * shares) ** 2).sum())


def _jackknife(scorer: Scorer, held: HeldOut, output: Array, units: Array) -> float:
    n_units = int(units.max()) + 1
    n_blocks = min(n_units, _BLOCKS, max(_FEWEST_BLOCKS, _JACKKNIFE_ROWS // output.size))
    blocks = (np.random.default_rng(0).permutation(n_units) % n_blocks)[units]
    parts = ((held.only(kept := blocks != block), kept) for block in range(n_blocks))
    scores = [
        scorer.overall(part, output[kept])
        for part, kept in parts
        if scorer.needs == "labels" or (part.classes_per_fold > 1).any()
    ]
    return float(np.var(scores) * (len(scores) - 1)) if scores else 0.0


def _wilson(share: float, n: float, z: float) -> tuple[float, float]:
    centre, reach = share * n + z * z / 2, z * math.sqrt(n * share * (1 - share) + z * z / 4)
    return max((centre - reach) / (n + z * z), 0), min((centre + reach) / (n + z * z), 1)
