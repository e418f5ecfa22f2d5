"""The scikit-learn regressor interface of all models. scikit-learn is imported when it is first used."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn.metrics import r2_score
lazy from sklearn.utils import RegressorTags, Tags, TargetTags
lazy from sklearn.utils.validation import check_is_fitted, validate_data

from gpviz.core.arrays import FloatArray
from gpviz.core.records import Records
from gpviz.errors import InputError
from gpviz.models.predictors import Predictor
from gpviz.transforms.estimator import Estimator

_MIN_LINES = 3


class RegressorAdapter(Estimator):
    """`fit`, `predict` and `score` on arrays, for a subclass that implements `fit_predictor`.

    `fit` solves the model once and stores the result in `predictor_`. It also exposes that predictor's fitted
    attributes, such as `coef_`, `dual_coef_`, `intercept_` and `diagnostics_`.
    """

    def fit_predictor(self, X: FloatArray, records: Records) -> Predictor:
        """Fit the finite lines x features matrix `X` to `records`, which has one record for each row, in order."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the lines x features matrix `X` to `y`, which has one value for each line. Neither may contain NaN."""
        features, values = self._validate_arrays(X, y=y, y_numeric=True, ensure_min_samples=_MIN_LINES)
        records = Records(np.arange(len(values)), values.astype(float))
        if reason := records.unusable_reason:
            raise InputError(
                "unusable_training_set",
                t"The model cannot be fitted: {reason}. `y` must have at least {_MIN_LINES} values, not all equal.",
            )
        self.predictor_ = self.fit_predictor(features, records)
        vars(self).update(self.predictor_.get_fitted_attributes())
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        """Predict each row of `X`, which must have the same columns as in `fit`."""
        check_is_fitted(self, "predictor_")
        return self.predictor_.predict(self._validate_arrays(X, reset=False))

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the coefficient of determination, R², of `predict(X)` for `y`."""
        return float(r2_score(y, self.predict(X)))

    def _validate_arrays(self, X: ArrayLike, **options: Any) -> Any:
        """Call scikit-learn's `validate_data`, and convert its `ValueError` to `invalid_array` with the same text."""
        try:
            return validate_data(self, X, dtype=np.float64, **options)
        except ValueError as error:
            reason = str(error)
            raise InputError("invalid_array", t"{reason}") from error

    def __sklearn_tags__(self) -> Tags:
        return Tags(estimator_type="regressor", target_tags=TargetTags(required=True), regressor_tags=RegressorTags())
