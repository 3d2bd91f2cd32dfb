"""One small fitted model of each kind that a file can hold.

`python tests/stored.py` writes those that the current format version has no file for yet. Files of
a released version are never written again.
"""

import json
import warnings
from pathlib import Path

import numpy as np

import fastclf as f
from fastclf import model_selection as m
from fastclf._core.estimator import clone
from fastclf.datasets import load_penguins
from fastclf.io.container import VERSION
from fastclf.preprocessing import SelectKBest, TableEncoder
from fastclf.text import EmbeddingVectorizer, TextVectorizer

FOLDER = Path(__file__).parent / "io" / "files"
_TABLE, _SPECIES = load_penguins()
TABLE, y = {name: cells[3::9] for name, cells in _TABLE.items()}, _SPECIES[3::9]
NUMBERS = np.nan_to_num(
    np.column_stack([TABLE["bill_length_mm"] - 44, TABLE["bill_depth_mm"] - 17])
)
TEXTS = [
    f"{a} penguins of {b} weigh {c}"
    for a, b, c in zip(y, TABLE["island"], TABLE["sex"], strict=True)
]
MIXED = TABLE | {
    "day": np.arange(len(y)).astype("M8[D]"),
    "note": [f"{text} n{row}" for row, text in enumerate(TEXTS)],
}
COST = [[0, 1, 1], [5, 0, 5], [1, 1, 0]]
VECTORS = {"adelie": [1, 0], "gentoo": [0, 1], "dream": [-1, -1]}
STUMP = f.DecisionTreeClassifier(max_depth=1)

MODELS = {
    "dummy": (f.DummyClassifier(random_state=np.random.default_rng(0)), TABLE),
    "perceptron": (f.Perceptron(class_weight={"Gentoo": 2}), NUMBERS),
    "sgd": (f.SGDClassifier("log_loss", average=True, random_state=0), NUMBERS),
    "logistic": (f.LogisticRegression(), NUMBERS),
    "linear-svm": (f.LinearSVC(), NUMBERS),
    "svm": (f.SVC(probability=True, random_state=0), NUMBERS),
    "mlp": (f.MLPClassifier((4,), max_iter=5, random_state=0), NUMBERS),
    "knn": (f.KNeighborsClassifier(), NUMBERS),
    "knn-gower": (f.KNeighborsClassifierCV(range(1, 4), metric="gower", cv=m.LeaveOneOut()), TABLE),
    "nca": (f.make_pipeline(f.NeighborhoodComponentsAnalysis(), f.KNeighborsClassifier()), NUMBERS),
    "tree": (f.DecisionTreeClassifier(cost=COST), MIXED),
    "tree-cv": (f.DecisionTreeClassifierCV(cv=m.StratifiedKFold(2)), TABLE),
    "forest": (f.RandomForestClassifier(3, random_state=0), TABLE),
    "boosting": (f.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5), TABLE),
    "cost": (f.MinimumCostClassifier(STUMP, COST), TABLE),
    "grid": (m.GridSearchCV(STUMP, {"max_depth": [1, None]}, cv=m.KFold(2, shuffle=True)), TABLE),
    "random": (m.RandomizedSearchCV(STUMP, {"max_depth": [1, 2]}, n_iter=2, cv=2), TABLE),
    "encoder": (f.make_pipeline(TableEncoder(), SelectKBest(k=5), f.LinearSVC()), MIXED),
    "text": (f.make_pipeline(TextVectorizer(stop_words={"of"}), f.KNeighborsClassifier()), TEXTS),
    "hashed": (f.make_pipeline(TextVectorizer(n_features=32), f.SVC()), TEXTS),
    "embedding": (f.make_pipeline(EmbeddingVectorizer(VECTORS), f.LogisticRegression()), TEXTS),
}


def fitted(name):
    model, X = MODELS[name]
    with warnings.catch_warnings(action="ignore"):
        return clone(model).fit(X, y)


def outputs(model, name):
    method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
    X = MODELS[name][1]
    return {"labels": model.predict(X).tolist(), "scores": getattr(model, method)(X)[::8].tolist()}


if __name__ == "__main__":
    for name in MODELS:
        if not (path := FOLDER / f"v{VERSION}" / f"{name}.fclf").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            f.save(model := fitted(name), path)
            path.with_suffix(".json").write_text(json.dumps(outputs(model, name)) + "\n")
