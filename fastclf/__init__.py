"""Fast, exact classifiers with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `import fastclf.metrics` needs nothing compiled and a program
# pays only for the models it uses.
_HOMES = {
    "DecisionTreeClassifier": "tree",
    "DecisionTreeClassifierCV": "tree",
    "DummyClassifier": "dummy",
    "HistGradientBoostingClassifier": "ensemble",
    "KNeighborsClassifier": "neighbors",
    "KNeighborsClassifierCV": "neighbors",
    "MinimumCostClassifier": "cost",
    "LinearSVC": "linear",
    "LogisticRegression": "linear",
    "MLPClassifier": "neural",
    "NeighborhoodComponentsAnalysis": "neighbors",
    "Perceptron": "linear",
    "Pipeline": "pipeline",
    "RandomForestClassifier": "ensemble",
    "SGDClassifier": "linear",
    "SVC": "svm",
    "compare": "model_selection.comparison",
    "load": "io.models",
    "make_pipeline": "pipeline",
    "save": "io.models",
    "show_config": "_core.config",
}
_MODULES = (
    "cost",
    "datasets",
    "distributed",
    "dummy",
    "ensemble",
    "exceptions",
    "io",
    "linear",
    "metrics",
    "model_selection",
    "neighbors",
    "neural",
    "pipeline",
    "plot",
    "preprocessing",
    "svm",
    "text",
    "tree",
)
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from fastclf._core.config import show_config as show_config
    from fastclf.cost import MinimumCostClassifier as MinimumCostClassifier
    from fastclf.dummy import DummyClassifier as DummyClassifier
    from fastclf.ensemble import HistGradientBoostingClassifier as HistGradientBoostingClassifier
    from fastclf.ensemble import RandomForestClassifier as RandomForestClassifier
    from fastclf.io.models import load as load
    from fastclf.io.models import save as save
    from fastclf.linear import LinearSVC as LinearSVC
    from fastclf.linear import LogisticRegression as LogisticRegression
    from fastclf.linear import Perceptron as Perceptron
    from fastclf.linear import SGDClassifier as SGDClassifier
    from fastclf.model_selection.comparison import compare as compare
    from fastclf.neighbors import KNeighborsClassifier as KNeighborsClassifier
    from fastclf.neighbors import KNeighborsClassifierCV as KNeighborsClassifierCV
    from fastclf.neighbors import NeighborhoodComponentsAnalysis as NeighborhoodComponentsAnalysis
    from fastclf.neural import MLPClassifier as MLPClassifier
    from fastclf.pipeline import Pipeline as Pipeline
    from fastclf.pipeline import make_pipeline as make_pipeline
    from fastclf.svm import SVC as SVC
    from fastclf.tree import DecisionTreeClassifier as DecisionTreeClassifier
    from fastclf.tree import DecisionTreeClassifierCV as DecisionTreeClassifierCV
else:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return import_module(f"fastclf.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fastclf' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"fastclf.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*_HOMES, *_MODULES, "__version__"]
