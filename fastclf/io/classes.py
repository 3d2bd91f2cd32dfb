"""All that a model file may name. Loading runs no other code."""

from functools import cache
from importlib import import_module
from typing import Any

# A name must stay for as long as files that hold it do, wherever its class moves.
_BY_MODULE = {
    "_core.levels": "Levels",
    "_core.matrix": "Csr",
    "_core.schema": "Schema",
    "cost": "MinimumCostClassifier",
    "dummy": "DummyClassifier",
    "ensemble": "HistGradientBoostingClassifier RandomForestClassifier",
    "ensemble.bagging": "Bag",
    "ensemble.rounds": "BoostedTree",
    "linear": "LinearSVC LogisticRegression Perceptron SGDClassifier",
    "linear.descent": "Weights",
    "linear.online": "Averaging",
    "model_selection": "GridSearchCV GroupKFold KFold LeaveOneOut RandomizedSearchCV ShuffleSplit "
    "StratifiedKFold StratifiedShuffleSplit",
    "neighbors": "KNeighborsClassifier KNeighborsClassifierCV NeighborhoodComponentsAnalysis",
    "neighbors.space": "Metric Space",
    "neural": "MLPClassifier",
    "neural.optimiser": "Optimiser",
    "pipeline": "Pipeline",
    "preprocessing": "SelectKBest TableEncoder chi2 f_classif mutual_info_classif",
    "preprocessing.kinds": "Reading",
    "preprocessing.moments": "Moments",
    "preprocessing.one_hot": "OneHot",
    "svm": "SVC",
    "svm.kernels": "Function",
    "text": "EmbeddingVectorizer TextVectorizer",
    "text.vocabulary": "Vocabulary",
    "tree": "DecisionTreeClassifier DecisionTreeClassifierCV",
    "tree.structure": "Tree",
}
MODULES = {name: module for module, names in _BY_MODULE.items() for name in names.split()}


@cache
def by_name(name: str) -> Any:
    if name not in MODULES:
        raise ValueError(f"it holds a {name!r}, which this fastclf does not know")
    return getattr(import_module(f"fastclf.{MODULES[name]}"), name)


def name_of(thing: Any) -> str | None:
    """The name of a listed class or function. A subclass or a namesake has none."""
    name = getattr(thing, "__name__", None)
    return name if isinstance(name, str) and name in MODULES and by_name(name) is thing else None
