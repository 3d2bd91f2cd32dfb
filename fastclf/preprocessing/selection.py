"""Keeps the columns that tell most about the class."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Supervised, Training
from fastclf._core.column import objects
from fastclf._core.estimator import fitting
from fastclf._core.extras import require
from fastclf._core.matrix import Csr, as_input
from fastclf._core.params import Rule, integer, one_of, param
from fastclf._core.rows import take_columns
from fastclf._core.table import as_table, column_label
from fastclf._core.transformer import Transformer
from fastclf.preprocessing import relevance


def f_classif(X: Any, y: Any) -> tuple[Array, Array]:
    """Each column's F statistic and its p-value."""
    selector = SelectKBest("f", k="all").fit(X, y)
    return selector.scores_, selector.pvalues_


def chi2(X: Any, y: Any) -> tuple[Array, Array]:
    """Each column's chi-squared statistic and its p-value. Numbers are taken as counts."""
    selector = SelectKBest("chi2", k="all").fit(X, y)
    return selector.scores_, selector.pvalues_


def mutual_info_classif(X: Any, y: Any) -> Array:
    """Each column's mutual information with the class, in nats."""
    return SelectKBest("mutual_info", k="all").fit(X, y).scores_


_NAMES: dict[Any, str] = {f_classif: "f", chi2: "chi2", mutual_info_classif: "mutual_info"}
_NAMES |= {key: name for found, name in _NAMES.items() for key in (name, found.__name__)}
_SCORE = one_of(*(key for key in _NAMES if isinstance(key, str))) | Rule("a function", callable)


@dataclass(eq=False, repr=False)
class SelectKBest(Transformer, Supervised):
    """Keeps the `k` columns that score highest, or "all".

    `score_func` is "f", "chi2", "mutual_info", or a function of X and y that returns scores, or
    scores and p-values. The named ones take categories and missing values.
    """

    _takes_missing = True
    _takes_categories = True
    _measures_levels = True
    _keeps_types = ("float64", "float32")

    score_func: Any = param(f_classif, _SCORE)
    _: KW_ONLY
    k: int | str = param(10, integer(0) | one_of("all"))

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Score the columns."""
        data = self._training(X, y, sample_weight)
        self._require_finite(data.X, data.rows)
        if isinstance(data.X, Csr):
            data.X = data.X.canonical()
        self._pvalues: Array | None = None
        self._freedom: Array | None = None
        ranks = self._score(data)
        del self.classes_
        order = np.argsort(np.where(np.isnan(ranks), -np.inf, ranks), kind="stable")
        self._kept = np.sort(order[::-1][: None if self.k == "all" else int(self.k)])
        return self

    def transform(self, X: Any) -> Any:
        """The kept columns: as numbers if the fit saw only numbers, otherwise as a table."""
        schema = self._fitted_schema()
        if schema.coded:
            positions = np.array(schema.positions_in(as_table(X), self))
            return self._output(take_columns(X, positions[self._kept].tolist()), X)
        matrix = self._encode(X)
        self._require_finite(matrix)
        kept = (X.tocsr() if isinstance(matrix, Csr) else matrix)[:, self._kept]
        return self._output(kept, X)

    def get_support(self, indices: bool = False) -> Array:
        """A mask of the kept columns, or their positions."""
        self._require_fitted()
        return self._kept.copy() if indices else np.isin(np.arange(len(self.scores_)), self._kept)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the kept columns."""
        return objects(self._input_names(input_features))[self._kept]

    @property
    def pvalues_(self) -> Any:
        """Each score's p-value, or None for a score that has none."""
        self._require_fitted()
        if self._freedom is None:
            return self._pvalues
        special, (between, within) = require("scipy.special", "sparse"), self._freedom
        limit = special.chdtrc(between, self._statistics)
        return np.where(np.isinf(within), limit, special.fdtrc(between, within, self.scores_))

    def _score(self, data: Training) -> Array:
        """Set `scores_`, and return what to rank the columns by."""
        unordered = [j for j, levels in self._schema.coded.items() if not levels.ordered]
        name = _NAMES.get(self.score_func)
        if name is None:
            return self._call(data)
        if name == "mutual_info":
            self.scores_: Array = relevance.mutual_information(data, unordered)
            return self.scores_
        if name == "chi2":
            self._require_counts(data)
        score = relevance.chi_squared if name == "chi2" else relevance.f_statistic
        self.scores_, self._freedom = score(data, unordered)
        degrees = np.maximum(self._freedom[0], 1)
        self._statistics = self.scores_ * (degrees if name == "f" else 1)
        if not unordered:
            return self.scores_
        # Columns of many levels score high by chance, so compare normal deviates (Wilson-Hilferty).
        spread = 2 / (9 * degrees)
        return (np.cbrt(self._statistics / degrees) - 1 + spread) / np.sqrt(spread)

    def _call(self, data: Training) -> Array:
        if data.weights is not None and (data.weights != 1).any():
            raise TypeError("sample_weight needs a score_func of fastclf.")
        X = as_input(data.X)
        scores = self.score_func(X, self.classes_[data.y])
        if isinstance(scores, tuple):
            scores, self._pvalues = scores[0], np.asarray(scores[1])
        self.scores_ = np.asarray(scores, float)
        if self.scores_.shape != (X.shape[1],):
            raise ValueError(
                f"score_func gave {self.scores_.size} scores for {X.shape[1]} columns."
            )
        return self.scores_

    def _require_counts(self, data: Training) -> None:
        X = data.X
        negative = X.columns[X.values < 0] if isinstance(X, Csr) else np.nonzero(X < 0)[1]
        if len(negative):
            raise ValueError(
                f"chi2 takes counts, but {column_label(self._schema.names, int(negative[0]))} "
                "has negative values. Score by 'f' or 'mutual_info'."
            )
