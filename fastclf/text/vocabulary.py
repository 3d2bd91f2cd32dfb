"""The terms that get a column: chosen from counts, or given."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.params import is_integer
from fastclf._core.threads import Job
from fastclf.exceptions import InvalidParameterError
from fastclf.text.analysis import Block

if TYPE_CHECKING:
    from fastclf.text import _count, _weigh
else:
    _count, _weigh = Kernel("fastclf.text._count"), Kernel("fastclf.text._weigh")


@dataclass
class Vocabulary:
    """Column j is the term `letters[starts[j]:starts[j + 1]]`, in UTF-8."""

    letters: Array
    starts: Array

    @classmethod
    def given(cls, terms: Any) -> "Vocabulary":
        """From a list of terms, a set of them, or a mapping from term to column."""
        if isinstance(terms, Mapping):
            if set(terms.values()) != set(range(len(terms))):
                raise InvalidParameterError("vocabulary must number its terms from 0 without gaps.")
            terms = sorted(terms, key=terms.__getitem__)
        terms = sorted(terms) if isinstance(terms, (set, frozenset)) else list(terms)
        if not terms or not all(terms):
            raise InvalidParameterError("vocabulary is empty, or has an empty term.")
        if len(set(terms)) < len(terms):
            repeated = Counter(terms).most_common(1)[0][0]
            raise InvalidParameterError(f"vocabulary has {repeated!r} more than once.")
        encoded = [term.encode("utf-8", "surrogatepass") for term in terms]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def lookup(self) -> "_count.Terms":
        """The kernel's table of the terms. Building it checks the arrays."""
        terms = _count.Terms()
        terms.add_packed(self.letters, self.starts)
        if len(terms) != len(self):
            raise ValueError("The vocabulary is damaged: it repeats a term.")
        return terms


def choose(
    found: "list[tuple[Block, _count.Terms]]",
    min_df: float,
    max_df: float,
    max_features: int | None,
    n_jobs: int | None,
) -> tuple[Vocabulary, Array]:
    """The kept terms in alphabetical order, and how many texts have each.

    The blocks are given their final columns in place.
    """
    terms, numbers, totals = _pooled(found)
    if not len(terms):
        raise ValueError(
            "The texts give an empty vocabulary: they are blank, or have only stop words, "
            "removed characters and words shorter than min_word_length."
        )
    n_texts = sum(len(starts) - 1 for (starts, _, _), _ in found)
    low, high = (limit if is_integer(limit) else limit * n_texts for limit in (min_df, max_df))
    kept = terms.ordered(np.flatnonzero((totals[:, 0] >= low) & (totals[:, 0] <= high)))
    if not len(kept):
        raise ValueError(
            f"min_df={min_df} and max_df={max_df} leave an empty vocabulary: none of the "
            f"{len(terms)} terms is in {low:g} to {high:g} of the {n_texts} texts."
        )
    if max_features is not None and max_features < len(kept):
        kept = kept[np.sort(np.argsort(-totals[kept, 1], kind="stable")[:max_features])]
    columns = np.full(len(terms), -1, np.int32)
    columns[kept] = np.arange(len(kept))
    new_columns = {own: columns[pooled] for own, pooled in numbers.items()}
    work = 10 * sum(len(block[1]) for block, _ in found)
    Job(n_jobs).map(lambda pair: _weigh.relabel(pair[0], new_columns[pair[1]]), found, work)
    return Vocabulary(*terms.packed(kept)), totals[kept, 0]


def tallied(blocks: list[Block], n_columns: int) -> Array:
    """For each column, the number of texts that have it and its occurrences."""
    totals = np.zeros((n_columns, 2), np.int64)
    for block in blocks:
        _weigh.tally(block, totals)
    return totals


def _pooled(
    found: "list[tuple[Block, _count.Terms]]",
) -> "tuple[_count.Terms, dict[_count.Terms, Array], Array]":
    """All threads' terms in one table, each thread's numbers in it, and the terms' tallies."""
    tables = sorted({own for _, own in found}, key=len, reverse=True)
    own_totals = [tallied([block for block, t in found if t is own], len(own)) for own in tables]
    terms = tables[0]
    numbers = {terms: np.arange(len(terms))}
    for own in tables[1:]:
        numbers[own] = terms.add_packed(*own.packed(np.arange(len(own))))
    totals = np.zeros((len(terms), 2), np.int64)
    totals[: len(own_totals[0])] = own_totals[0]
    for own, part in zip(tables[1:], own_totals[1:], strict=True):
        totals[numbers[own]] += part
    return terms, numbers, totals
