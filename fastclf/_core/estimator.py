"""scikit-learn's estimator protocol, without importing scikit-learn."""

import copy
import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ClassVar, Self, TypeVar, cast

from fastclf._core.arrays import Array
from fastclf._core.matrix import Matrix
from fastclf._core.params import Rule, is_integer
from fastclf._core.schema import Schema
from fastclf._core.state import expect
from fastclf.exceptions import InvalidParameterError, NotFittedError, compatible

Method = TypeVar("Method", bound=Callable[..., Any])
Model = TypeVar("Model")


class Estimator:
    """Parameters and the columns seen at fit.

    A subclass is a `@dataclass(eq=False, repr=False)` whose fields are made by `param`. It marks
    methods that change it with `@fitting`, and keeps in `_cache` whatever it can rebuild.
    """

    # What the model takes. The first two are also reported to scikit-learn.
    _takes_sparse: ClassVar[bool] = True
    _takes_missing: ClassVar[bool] = False
    _takes_categories: ClassVar[bool] = False
    _measures_levels: ClassVar[bool] = False  # see `Levels.measured`
    _needs_row_major: ClassVar[bool] = False
    _reads_values: ClassVar[bool] = True

    n_features_in_: int
    _schema: Schema
    _cache: dict[str, Any]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with `deep`, also `part__name` for those of nested estimators."""
        params = {name: getattr(self, name) for name in self._defaults()}
        if deep:
            for name, part in self._parts().items():
                params[name] = part
                params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters, nested ones too. Their values are checked by the next `fit`."""
        known = {*self._defaults(), *self._parts()}
        for key in params:
            if key.partition("__")[0] not in known:
                raise InvalidParameterError(
                    f"Invalid parameter {key!r} for {type(self).__name__}, "
                    f"which has: {', '.join(sorted(known))}."
                )
        # A part is replaced before its own parameters are set.
        for key in sorted(params, key=lambda key: key.count("__")):
            name, _, inner = key.partition("__")
            if inner:
                self.get_params()[name].set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    @property
    def feature_names_in_(self) -> Array:
        """The column names seen at fit, if there were any."""
        return self._fitted_schema().name_array()

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    @classmethod
    @cache
    def _rules(cls) -> list[tuple[str, Rule]]:
        fields = getattr(cls, "__dataclass_fields__", {}).values()
        return [(f.name, f.metadata["rule"]) for f in fields if "rule" in f.metadata]

    def _parts(self) -> dict[str, Any]:
        """The nested estimators by name."""
        return {k: v for k, v in self.get_params(deep=False).items() if is_estimator(v)}

    def _check_params(self) -> None:
        """Subclasses add the checks that involve more than one parameter."""
        for name, rule in self._rules():
            rule.check(name, getattr(self, name), type(self).__name__)

    def _learn_columns(self, X: Any) -> Matrix:
        """Record X's columns and return it as numbers, not yet checked for NaN or infinity."""
        self._schema, matrix = Schema.learn(X, self)
        self.n_features_in_ = matrix.shape[1]
        return matrix

    def _encode(self, X: Any) -> Matrix:
        """X as numbers in the columns seen at fit, not yet checked for NaN or infinity."""
        return self._fitted_schema().encode(X, self)

    def _fitted_schema(self) -> Schema:
        try:
            return self._schema
        except AttributeError:
            raise self._not_fitted() from None

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()

    def _not_fitted(self) -> NotFittedError:
        message = f"This {type(self).__name__} is not fitted yet. Call `fit` first."
        return compatible(NotFittedError)(message)

    def __getstate__(self) -> dict[str, Any]:
        return {key: {} if key == "_cache" else value for key, value in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = dict(state)
        if "_cache" in state or "_schema" in state:
            self._cache = {}
            try:
                self._check_state()
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                raise ValueError(f"The stored {type(self).__name__} is damaged: {error}") from None

    def _check_state(self) -> None:
        """Raise unless the fitted state is safe to use. A subclass adds what its kernels read."""
        if "_schema" in vars(self):
            expect(type(self._schema) is Schema, "the schema")
            self._schema.check()
            expect(self.n_features_in_ == self._schema.n_columns, "n_features_in_")
            expect(is_integer(self.n_features_in_), "n_features_in_")

    def __repr__(self) -> str:
        shown = (
            f"{name}={value!r}"
            for name, default in self._defaults().items()
            if repr(value := getattr(self, name)) != repr(default)
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_cache" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        takes = InputTags(sparse=self._takes_sparse, allow_nan=self._takes_missing)
        return Tags(estimator_type=None, target_tags=TargetTags(required=False), input_tags=takes)

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's meta-estimators that `sample_weight` is wanted wherever it fits."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for name in ("fit", "partial_fit", "score"):
            method = getattr(self, name, None)
            if method and "sample_weight" in inspect.signature(method).parameters:
                getattr(request, name).add_request(param="sample_weight", alias=True)
        return request


def fitting(method: Method) -> Method:
    """Check the parameters, run `method` on a shallow copy, and adopt its state if it succeeds.

    An error or Ctrl-C thus leaves the estimator as it was, as long as `method` replaces fitted
    arrays instead of writing into them.
    """

    @wraps(method)
    def atomic(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        self._check_params()
        draft = object.__new__(type(self))
        draft.__dict__ = {**vars(self), "_cache": {}}
        result = method(draft, *args, **kwargs)
        self.__dict__ = vars(draft)
        return self if result is draft else result

    return cast(Method, atomic)


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def clone(value: Model) -> Model:
    """An unfitted estimator with equal parameters. It works on scikit-learn's too."""
    source: Any = value
    if type(source) in (list, tuple):
        return type(source)(map(clone, source))
    if not is_estimator(source):
        return copy.deepcopy(value)
    if hasattr(source, "__sklearn_clone__"):
        return source.__sklearn_clone__()
    twin = type(source)(**{k: clone(v) for k, v in source.get_params(deep=False).items()})
    if output := getattr(source, "_sklearn_output_config", None):  # from `set_output`
        twin._sklearn_output_config = dict(output)
    return twin
