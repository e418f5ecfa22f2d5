"""A wrapper that makes any scikit-learn regressor a gpviz model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.pipeline import Pipeline
lazy from sklearn.utils.validation import has_fit_parameter

from gpviz.core.records import Records
from gpviz.errors import InputError
from gpviz.models.base import Model
from gpviz.models.feature_source import FeatureSource
from gpviz.models.fit import Fit
from gpviz.runtime.progress import check_cancelled


@dataclass
class ExternalModel(Model):
    """A model that fits a clone of `estimator` to each training set."""

    estimator: Any

    supports_reliability = False
    batch_size = 5
    bytes_per_value = 24

    def fit_sets(self, features: FeatureSource, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        matrix = features.build_matrix(np.float64)
        for records in sets:
            check_cancelled()
            estimator = self._clone_estimator(records.seed)
            keyword = None if records.weights is None else _find_weight_keyword(estimator)
            keywords = {keyword: records.weights} if keyword else {}
            try:
                estimator.fit(matrix[records.line], records.center_by_environment(), **keywords)
                prediction = np.asarray(estimator.predict(matrix.copy()), dtype=float).reshape(len(matrix))
            except (ValueError, TypeError) as error:
                estimator_name, record_count = type(estimator).__name__, len(records)
                raise InputError(
                    "estimator_failed",
                    t"Your {estimator_name} failed on {record_count:,} records of {matrix.shape[1]:,} features: "
                    t"{str(error)}",
                ) from error
            yield Fit(prediction)

    def accepts_weights(self) -> bool:
        return _find_weight_keyword(self.estimator) is not None

    def _clone_estimator(self, seed: int) -> Any:
        """Clone `estimator`, and set to `seed` each `random_state` that is None, including nested ones."""
        estimator = clone(self.estimator, safe=False)
        parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
        for name, value in parameters.items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                estimator.set_params(**{name: seed % 2**32})
        return estimator


def _find_weight_keyword(estimator: Any) -> str | None:
    """Return the keyword of `estimator.fit` that passes `sample_weight` to the regressor, or None if it has none."""
    if isinstance(estimator, Pipeline):
        step_name, final_step = estimator.steps[-1]
        keyword = _find_weight_keyword(final_step)
        return keyword and f"{step_name}__{keyword}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
