"""Lists or draws the candidates of a search."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastclf._core.params import Rule, seed_from

Candidate = dict[str, Any]
GRID = Rule(
    "a dict from parameter names to values, or a list of such dicts",
    lambda v: (
        isinstance(v, Mapping)
        or (isinstance(v, (list, tuple)) and len(v) > 0 and all(isinstance(g, Mapping) for g in v))
    ),
)


def all_candidates(grid: Any) -> list[Candidate]:
    """Every combination, with the last name in the alphabet changing fastest."""
    return [
        dict(zip(part, values, strict=True))
        for part in _parts(grid, takes_distributions=False)
        for values in itertools.product(*part.values())
    ]


def drawn_candidates(grid: Any, n_draws: int, random_state: Any) -> list[Candidate]:
    """Random combinations. They are distinct, and so may be fewer, if all choices are lists."""
    parts = _parts(grid, takes_distributions=True)
    rng = np.random.default_rng(seed_from(random_state))
    if any(hasattr(choices, "rvs") for part in parts for choices in part.values()):
        return [
            {
                name: c.rvs(random_state=rng) if hasattr(c, "rvs") else c[rng.integers(len(c))]
                for name, c in parts[rng.integers(len(parts))].items()
            }
            for _ in range(n_draws)
        ]
    sizes = [math.prod(map(len, part.values())) for part in parts]
    if sum(sizes) <= n_draws:
        return all_candidates(grid)
    chances = [size / sum(sizes) for size in sizes]
    drawn: dict[tuple[Any, ...], Candidate] = {}
    while len(drawn) < n_draws:
        part = parts[at := rng.choice(len(parts), p=chances)]
        picks = {name: rng.integers(len(choices)) for name, choices in part.items()}
        drawn[at, *picks.values()] = {name: part[name][pick] for name, pick in picks.items()}
    return list(drawn.values())


def _parts(grid: Any, takes_distributions: bool) -> list[dict[str, Any]]:
    parts = [dict(sorted(part.items())) for part in ([grid] if isinstance(grid, Mapping) else grid)]
    for name, choices in itertools.chain.from_iterable(part.items() for part in parts):
        is_list = isinstance(choices, (Sequence, np.ndarray)) and not isinstance(choices, str)
        if not ((is_list and len(choices)) or (takes_distributions and hasattr(choices, "rvs"))):
            raise ValueError(f"The values to try for {name!r} must be a list. Got {choices!r}.")
    return parts
