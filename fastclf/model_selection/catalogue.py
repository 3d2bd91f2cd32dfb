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
    random_state: Any = None,
) -> Any:
    """An unfitted model by its short or class name, behind the encoder that X needs.

    With `cost`, it decides by least expected cost. `verbose` applies where a model has it.
    """
    known = {_key(k): v for k, v in (MODELS | {kind: kind for kind in MODELS.values()}).items()}
    known |= {_key(long): MODELS[short] for long, short in _LONG_NAMES.items()}
    if _key(name) not in known:
        raise ValueError(f"There is no model {name!r}. Choose from: {', '.join(MODELS)}.")
    model = getattr(fastclf, known[_key(name)])()
    own = model.get_params()
    wanted = {"random_state": random_state, "cost": cost} | dict(params or {})
    optional = {"random_state", "cost", "verbose"} - own.keys()
    model.set_params(**{key: value for key, value in wanted.items() if key not in optional})
    if cost is not None and "cost" in optional:
        if "probability" in own:
            model.set_params(probability=True)
        model = MinimumCostClassifier(model, cost)
    return lineup.prepared(model, lineup.Profile.of(X))


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
