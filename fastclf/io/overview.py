"""What a saved model is and what it expects."""

from dataclasses import dataclass
from typing import Any

from fastclf._core.display import Grid, Tabular
from fastclf._parts import stages
from fastclf.io.expected import expected_columns


@dataclass(repr=False)
class Overview(Tabular):
    model: str
    parameters: dict[str, Any]
    classes: list[Any]
    n_columns: int | None
    columns: dict[str, str]  # each one's kind

    @classmethod
    def of(cls, model: Any) -> "Overview":
        parameters = stages(model)[-1].get_params(deep=False)
        if not model.__sklearn_is_fitted__():
            return cls(f"{model!r}, not fitted", parameters, [], None, {})
        classes = model.classes_.tolist() if hasattr(model, "classes_") else []
        kinds = {name: reading.kind for name, reading in expected_columns(model).items()}
        width = getattr(stages(model)[0], "n_features_in_", None)
        return cls(repr(model), parameters, classes, width, kinds)

    def headline(self) -> list[str]:
        width = [] if self.n_columns is None else [f"columns: {self.n_columns:,}"]
        return [self.model, f"classes: {', '.join(map(str, self.classes))}", *width]

    def grid(self) -> Grid:
        return Grid(["column", "kind"], [*map(list, self.columns.items())], self.headline(), 2)
