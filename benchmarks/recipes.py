"""Models of several parts, each put together as a user of that library would."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .contenders import Maker
from .models import KNN, LINEAR_SVM, TREE
from .records import Matrix

CrossValidation = Callable[[Matrix, np.ndarray], np.ndarray]


def _folds(make: Maker, count: int) -> Any:
    return make("model_selection.StratifiedKFold", count, shuffle=True, random_state=0)


def _pipeline(make: Maker, **steps: Any) -> Any:
    return make("pipeline.Pipeline", list(steps.items()))


def _search(make: Maker, model: Any, grid: dict[str, Any], folds: int) -> Any:
    return make("model_selection.GridSearchCV", model, grid, cv=_folds(make, folds))


def _cross_validation(make: Maker, model: Any) -> CrossValidation:
    """A function from X and y to the out-of-fold labels of ten folds."""
    if not make.is_ours:
        return make("model_selection.cross_val_predict", model, cv=_folds(make, 10))
    evaluate = make("model_selection.evaluate", model, cv=_folds(make, 10))
    return lambda X, y: evaluate(X, y).predictions


def _table_tree(make: Maker) -> Any:
    if make.is_ours:
        return make(TREE)
    texts = make("compose.make_column_selector", dtype_exclude="number")()
    one_hot = make("preprocessing.OneHotEncoder", handle_unknown="ignore", sparse_output=False)
    encoder = make(
        "compose.ColumnTransformer", [("texts", one_hot, texts)], remainder="passthrough", n_jobs=1
    )
    return _pipeline(make, encoder=encoder, tree=make(TREE))


def best_k(make: Maker) -> Any:
    ks = list(range(1, 31))
    if make.is_ours:
        return make("neighbors.KNeighborsClassifierCV", n_neighbors=ks, cv=_folds(make, 10))
    return _search(make, make(KNN, n_jobs=None), {"n_neighbors": ks}, 10)


def best_pruning(make: Maker) -> Any:
    alphas = np.geomspace(1e-5, 1e-2, 30).tolist()
    if make.is_ours:
        return make("tree.DecisionTreeClassifierCV", ccp_alphas=alphas, cv=_folds(make, 5))
    return _search(make, _table_tree(make), {"tree__ccp_alpha": alphas}, 5)


def evaluated_tree(make: Maker) -> CrossValidation:
    return _cross_validation(make, _table_tree(make))


def tfidf(make: Maker) -> Any:
    return make(
        "text.TextVectorizer" if make.is_ours else "feature_extraction.text.TfidfVectorizer"
    )


def stemmed_tfidf(make: Maker) -> Any:
    return make("text.TextVectorizer", stem=None if make.name == "unstemmed" else "english")


def spam_filter(make: Maker) -> Any:
    return _pipeline(make, words=tfidf(make), svm=make(LINEAR_SVM))


def evaluated_spam_filter(make: Maker) -> CrossValidation:
    return _cross_validation(make, spam_filter(make))
