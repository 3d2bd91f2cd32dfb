"""The terms that get a column: chosen from counts, or given."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.dispatch import Kernel
from fastclf._core.params import is_integer
from fastclf._core.threads import Job
from fastclf.exceptions import InvalidParameterError

if TYPE_CHECKING:
    from fastclf.text import _count, _weigh
else:
    _count, _weigh = Kernel("fastclf.text._count"), Kernel("fastclf.text._weigh")

Block: TypeAlias = tuple[Array, Array, Array]  # row starts, columns and counts of some texts
Found: TypeAlias = "list[tuple[Block, _count.Terms]]"  # each with the terms that its columns number

_WORDS_AT_ONCE = 20_000  # Ctrl-C is heard between them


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
    found: Found,
    min_df: float,
    max_df: float,
    max_features: int | None,
    n_jobs: int | None,
) -> tuple[Vocabulary, Array]:
    """The kept terms in alphabetical order, and how many texts have each.

    The blocks are given their final columns in place.
    """
    own_totals = {
        own: tallied([block for block, table in found if table is own], len(own))
        for own in {own for _, own in found}
    }
    terms, numbers = _pooled(found)
    totals = np.zeros((len(terms), 2), np.int64)
    for own, part in own_totals.items():
        totals[numbers[own]] += part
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
    if len(numbers) > 1 or not np.array_equal(kept, numbers[terms]):
        _relabel(found, numbers, _places(kept, len(terms)), n_jobs)
    return Vocabulary(*terms.packed(kept)), totals[kept, 0]


def rewritten(found: Found, rewrite: Callable[[list[str]], list[str]], n_jobs: int | None) -> Found:
    """The same blocks, changed to count each word's form. An empty form counts for nothing."""
    table, numbers = _pooled(found)
    words, forms = table.strings(), _count.Terms()
    starts = range(0, len(words) + 1, _WORDS_AT_ONCE)
    form_of = [forms.add_strings(rewrite(words[at : at + _WORDS_AT_ONCE])) for at in starts]
    # In alphabetical order, the columns are final unless `choose` drops some.
    order, terms = forms.ordered(np.arange(len(forms))), _count.Terms()
    terms.add_packed(*forms.packed(order))
    _relabel(found, numbers, _places(order, len(forms) + 1)[np.concatenate(form_of)], n_jobs)
    return [(block, terms) for block, _ in found]


def tallied(blocks: list[Block], n_columns: int) -> Array:
    """For each column, the number of texts that have it and its occurrences."""
    totals = np.zeros((n_columns, 2), np.int64)
    for block in blocks:
        _weigh.tally(block, totals)
    return totals


def _pooled(found: Found) -> "tuple[_count.Terms, dict[_count.Terms, Array]]":
    """The largest table, with the other threads' terms added, and each thread's numbers in it."""
    terms, *others = sorted({own for _, own in found}, key=len, reverse=True)
    numbers = {terms: np.arange(len(terms))}
    for own in others:
        numbers[own] = terms.add_packed(*own.packed(np.arange(len(own))))
    return terms, numbers


def _places(chosen: Array, length: int) -> Array:
    """For each number below `length`, its place among those chosen, or -1."""
    places = np.full(length, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


def _relabel(
    found: Found, numbers: "dict[_count.Terms, Array]", columns: Array, n_jobs: int | None
) -> None:
    new_columns = {own: columns[pooled] for own, pooled in numbers.items()}
    work = 10 * sum(len(block[1]) for block, _ in found)
    Job(n_jobs).map(lambda pair: _weigh.relabel(pair[0], new_columns[pair[1]]), found, work)
