"""Which models `compare` tries, with what preprocessing, and which would take too long."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import fastclf
from fastclf._core.estimator import Estimator
from fastclf._core.table import as_table, is_named
from fastclf._parts import stages, unwrapped
from fastclf.model_selection.problem import Problem
from fastclf.pipeline import make_pipeline
from fastclf.preprocessing import TableEncoder, column_kinds
from fastclf.text import TextVectorizer

_WORDS_PER_TEXT = 30
_MANY_ROWS = 3000  # enough to spare some for early stopping
# Other libraries' namesakes are this many times slower, roughly.
_FOREIGN_FACTOR = 8


@dataclass
class Profile:
    """What matters about X for choosing models."""

    form: str  # "table", "texts" (one per row) or "sparse"
    width: float  # values per row once encoded
    has_free_text: bool = False
    needs_reading: bool = False  # a column of text stands for something other than categories

    @classmethod
    def of(cls, X: Any) -> "Profile":
        if hasattr(X, "tocsr"):
            return cls("sparse", X.nnz / X.shape[0])
        if not is_named(X) and len(getattr(X, "shape", ())) < 2 and _are_texts(X):
            return cls("texts", _WORDS_PER_TEXT, has_free_text=True)
        table = as_table(X)
        profile, cap = cls("table", 0), TableEncoder().max_categories or math.inf
        for j, kind in enumerate(column_kinds(X).values()):
            column = table.column(j)
            if kind == "category":
                profile.width += min(len(column.values), cap)
                continue
            profile.width += _WORDS_PER_TEXT if kind == "text" else 1
            profile.has_free_text |= kind == "text"
            profile.needs_reading |= kind != "ordered" and column.holds() == "text"
        return profile

    @property
    def is_sparse(self) -> bool:
        """Whether models will see a sparse matrix."""
        return self.form == "sparse" or self.has_free_text


def default_models(profile: Profile, n_rows: int, random_state: Any) -> dict[str, Any]:
    """One model of each family, simplest first, so that a tie goes to the simpler one."""
    seeded = {"random_state": random_state}
    metric = "cosine" if profile.is_sparse else "minkowski"
    models = {
        "perceptron": fastclf.Perceptron(**seeded),
        "logistic regression": fastclf.LogisticRegression(),
        "linear SVM": fastclf.LinearSVC(**seeded),
        "decision tree": fastclf.DecisionTreeClassifierCV(cv=3, **seeded),
        "nearest neighbours": fastclf.KNeighborsClassifier(metric=metric),
        "kernel SVM": fastclf.SVC(),
        "random forest": fastclf.RandomForestClassifier(**seeded),
        "neural network": fastclf.MLPClassifier(early_stopping=n_rows > _MANY_ROWS, **seeded),
        "gradient boosting": fastclf.HistGradientBoostingClassifier(**seeded),
    }
    return {k: model for k, model in models.items() if model._takes_sparse or not profile.is_sparse}


def prepared(model: Any, profile: Profile) -> Any:
    """`model` behind the step that it needs. A pipeline is taken to bring its own."""
    core = unwrapped(model)
    if hasattr(core, "steps") or profile.form == "sparse":
        return model
    if profile.form == "texts":
        return make_pipeline(TextVectorizer(), model)
    if "precomputed" in (getattr(core, "kernel", None), getattr(core, "metric", None)):
        return model
    if getattr(core, "_takes_categories", False) and not profile.needs_reading:
        return model
    # Naive Bayes on counts refuses the negative numbers that centring makes.
    tags = None if isinstance(core, Estimator) else getattr(core, "__sklearn_tags__", None)
    return make_pipeline(TableEncoder(scale=not (tags and tags().input_tags.positive_only)), model)


def estimated_seconds(model: Any, profile: Profile, problem: Problem) -> float:
    """A rough time for all folds on two cores; 0 for a model that is quick or unknown.

    It comes from the shape alone, so the same data always gets the same models.
    """
    core, folds = stages(model)[-1], problem.folds
    cost = _FOLD_SECONDS.get(type(core).__name__.removesuffix("CV"))
    if cost is None:
        return 0.0
    width = profile.width * (10 if profile.is_sparse else 1)  # sparse rows defeat vector code
    seconds = cost(len(folds.train(0)), len(folds.test(0)), width, len(problem.classes))
    return len(folds) * seconds * (1 if isinstance(core, Estimator) else _FOREIGN_FACTOR)


def _are_texts(X: Any) -> bool:
    return any(isinstance(value, str) for value in np.asarray(X[:1000], object).tolist())


def _kernel_svm(n: int, tested: int, width: float, n_classes: int) -> float:
    return 3e-11 * n * n * (width + 30)


def _neighbours(n: int, tested: int, width: float, n_classes: int) -> float:
    return 1e-11 * n * tested * (width + 8) if width > 8 else 3e-6 * tested


# By class name, from the training rows, the test rows, the values per row and the classes.
_FOLD_SECONDS: dict[str, Callable[[int, int, float, int], float]] = {
    "KNeighborsClassifier": _neighbours,
    "SVC": _kernel_svm,
    "NuSVC": _kernel_svm,
    "GaussianProcessClassifier": lambda n, _, width, k: 2e-11 * n**3 * k,
    "RandomForestClassifier": lambda n, _, width, k: 1e-7 * n * math.log2(n + 1) * width**0.5,
    "HistGradientBoostingClassifier": lambda n, _, width, k: 3e-8 * n * width * (k - 1),
    "MLPClassifier": lambda n, _, width, k: 3e-7 * n * (width + k + 50),
}
