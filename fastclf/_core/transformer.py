"""What transformers share: `fit_transform`, the names of the output and its container."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.estimator import Estimator
from fastclf._core.params import Rule, one_of

FLOAT_TYPE = Rule(
    "numpy's float32 or float64",
    lambda v: (
        isinstance(v, (type, str, np.dtype))
        and v in (np.float32, np.float64, float, "float32", "float64")
    ),
)
_CONTAINER = one_of("default", "pandas", "polars")


class Transformer(Estimator):
    """A subclass has `fit(X, y, sample_weight)`, `transform` and `get_feature_names_out`."""

    _keeps_types: ClassVar[tuple[str, ...]] = ()  # input dtypes that come out unchanged
    # scikit-learn's `clone` carries an attribute of this name over.
    _sklearn_output_config: dict[str, str] | None = None

    if TYPE_CHECKING:

        def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self: ...

        def transform(self, X: Any) -> Any: ...

        def get_feature_names_out(self, input_features: Any = None) -> Array: ...

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform` the same rows."""
        return self.fit(X, y, sample_weight).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return a "pandas" or "polars" frame, or its "default" container."""
        if transform is not None:
            _CONTAINER.check("transform", transform, "set_output")
            self._sklearn_output_config = {"transform": transform}
        return self

    def _output(self, out: Any, X: Any) -> Any:
        """`out`, which was made from X, in the container that `set_output` asked for."""
        config = self._sklearn_output_config
        if config is None or (library := config["transform"]) == "default":
            return out
        _CONTAINER.check("transform", library, "set_output")  # it may come from a file
        if hasattr(out, "tocsr"):
            raise ValueError(
                f"{type(self).__name__} has sparse output, which {library} cannot hold."
            )
        names = self.get_feature_names_out().tolist()
        frame = import_module(library).DataFrame
        if isinstance(out, np.ndarray):
            out = dict(zip(names, out.T, strict=True))
        elif hasattr(out, "columns") and not isinstance(out, frame):
            import narwhals as nw

            out = getattr(nw.from_native(out), f"to_{library}")()
        return (
            frame(out, index=X.index) if library == "pandas" and hasattr(X, "iloc") else frame(out)
        )

    def _input_names(self, input_features: Any) -> list[str]:
        """The names of the fitted columns, or those that the step before gives them."""
        schema = self._fitted_schema()
        own = [schema.name(j) for j in range(schema.n_columns)]
        if input_features is None:
            return own
        given = [str(name) for name in input_features]
        if hasattr(self, "feature_names_in_") and given != own:
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(given) != len(own):
            raise ValueError(
                f"input_features should have length equal to the number of features, {len(own)}, "
                f"but has {len(given)}."
            )
        return given

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=list(self._keeps_types))
        return tags
