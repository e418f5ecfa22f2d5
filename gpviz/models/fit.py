"""The result of fitting a model to one training set."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpviz.core.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Fit:
    """A model's predictions from one training set. All fields but `prediction` are optional.

    Attributes
    ----------
    prediction : ndarray
        One value for every line of the features, on the trait's scale.
    reliability : ndarray or None
        The reliability of each prediction, if it was requested.
    diagnostics : dict
        Scalar values become columns of a study's table. Keys that several models share are `h2`, `boundary`
        ("genetic" or "residual"), `bandwidth`, `n_features`, `r_hat`, `ess`, `converged`, `group_share`,
        `weights_ignored`, and `qtl`, which is a tuple of marker names.
    undefined_reason : str or None
        Why `prediction` is NaN, such as "no QTL found".
    genotypic_value : ndarray or None
        `prediction` plus the line's non-marker part, if reliabilities were requested and the model estimates it.
    genotypic_reliability : ndarray or None
        The reliability of each `genotypic_value`.
    cell_values : ndarray or None
        Lines x environment codes: the predicted performance in each environment, from a model of several.
    error_covariance : ndarray or None
        The covariance of each prediction with the residual of the line's own record, through its secondary traits.
    """

    prediction: FloatArray
    reliability: FloatArray | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    undefined_reason: str | None = None
    genotypic_value: FloatArray | None = None
    genotypic_reliability: FloatArray | None = None
    cell_values: FloatArray | None = None
    error_covariance: FloatArray | None = None

    @classmethod
    def create_undefined(cls, n_lines: int, reason: str, **diagnostics: Any) -> Self:
        """Create a fit whose `n_lines` predictions are NaN. Studies count such fits and report `reason`."""
        return cls(np.full(n_lines, np.nan), diagnostics=diagnostics, undefined_reason=reason)

    def add_diagnostics(self, **diagnostics: Any) -> Self:
        """Return a copy that also has `diagnostics`."""
        return replace(self, diagnostics=self.diagnostics | diagnostics)
