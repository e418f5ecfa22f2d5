"""Fitted models that predict from the features of new lines, without refitting."""

from dataclasses import dataclass
from typing import Any, Protocol

from gpviz.core.arrays import FloatArray


class Predictor(Protocol):
    """The result of `Model.fit_predictor`."""

    def predict(self, X: FloatArray) -> FloatArray:
        """Predict each row of `X`, which has the same columns as the training matrix and is not centered."""

    def get_fitted_attributes(self) -> dict[str, Any]:
        """Return the attributes that the scikit-learn estimator exposes after `fit`, such as `coef_`."""


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """The linear function `X @ effects + intercept`."""

    effects: FloatArray
    intercept: float
    diagnostics: dict[str, Any]

    def predict(self, X: FloatArray) -> FloatArray:
        return X @ self.effects + self.intercept

    def get_fitted_attributes(self) -> dict[str, Any]:
        return {"coef_": self.effects, "intercept_": self.intercept, "diagnostics_": self.diagnostics}
