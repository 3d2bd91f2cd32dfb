"""Models by short name, ready for a given table."""

from collections.abc import Mapping
from typing import Any

import fastclf
from fastclf.cost import MinimumCostClassifier
from fastclf.model_selection import lineup

MODELS = {
    "baseline": "DummyClassifier",
    "perceptron": "Perceptron",
    "sgd": "SGDClassifier",
    "logistic": "LogisticRegression",
    "linear-svm": "LinearSVC",
    "svm": "SVC",
    "knn": "KNeighborsClassifier",
    "knn-cv": "KNeighborsClassifierCV",
    "tree": "DecisionTreeClassifier",
    "tree-cv": "DecisionTreeClassifierCV",
    "forest": "RandomForestClassifier",
    "boosting": "HistGradientBoostingClassifier",
    "mlp": "MLPClassifier",
}
# As `compare` prints them.
_LONG_NAMES = {
    "logistic regression": "logistic",
    "kernel SVM": "svm",
    "nearest neighbours": "knn",
    "decision tree": "tree",
    "random forest": "forest",
    "gradient boosting": "boosting",
    "neural network": "mlp",
}


def make_model(
    name: str,
    X: Any,
    params: Mapping[str, Any] | None = None,
    *,
    cost: Any = None,
    **wishes: Any,
) -> Any:
    """An unfitted model by its short or class name, behind the encoder that X needs.

    With `cost`, it decides by least expected cost. `wishes`, such as `random_state`, are set only
    if the model has them, and `params` come after.
    """
    known = {_key(k): v for k, v in (MODELS | {kind: kind for kind in MODELS.values()}).items()}
    known |= {_key(long): MODELS[short] for long, short in _LONG_NAMES.items()}
    if _key(name) not in known:
        raise ValueError(f"There is no model {name!r}. Choose from: {', '.join(MODELS)}.")
    model = getattr(fastclf, known[_key(name)])()
    own = model.get_params()
    wishes = {key: value for key, value in (wishes | {"cost": cost}).items() if key in own}
    model.set_params(**wishes | dict(params or {}))
    profile = lineup.Profile.of(X)
    if profile.has_free_text and not model._takes_sparse:
        raise ValueError(
            f"The model {name!r} cannot learn from free text, which makes sparse columns. "
            "Choose another, such as linear-svm or forest, or leave out the text with `drop`."
        )
    if cost is not None and "cost" not in own:
        if "probability" in own:
            model.set_params(probability=True)
        model = MinimumCostClassifier(model, cost)
    return lineup.prepared(model, profile)


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
