"""The base class of all prediction models, and `fit_training_sets`, through which every analysis fits them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.core.records import Records
from gpviz.errors import InputError
from gpviz.mixed.two_stage import fit_two_stage_batch
from gpviz.models.feature_source import ArrayFeatures, FeatureSource
from gpviz.models.fit import Fit
from gpviz.models.predictors import Predictor
from gpviz.models.sklearn_adapter import RegressorAdapter
from gpviz.transforms.features import Features


class Model(RegressorAdapter):
    """A prediction model. A subclass is a dataclass of its settings, and implements `fit_sets`.

    Every model is also a scikit-learn regressor. A subclass that implements `fit_predictor` as well is solved once,
    in `fit`. One that implements only `fit_sets` needs the new lines in order to fit, so it is solved in `predict`.
    """

    supports_weights: ClassVar[bool] = False
    """Whether `fit_sets` uses `Records.weights`. If not, fits to weighted records report `weights_ignored`."""

    supports_covariates: ClassVar[bool] = False
    """Whether `fit_sets` fits environments and `Records.fixed_design`. If not, their GBLUP estimates are removed."""

    supports_two_stage_terms: ClassVar[bool] = False
    """Whether `fit_sets` uses `Records.error_variances` and `group_term`. If not, GBLUP estimates those terms."""

    supports_reliability: ClassVar[bool] = True
    """Whether `fit_sets` accepts `reliability=True`, as its signature does by default."""

    uses_features: ClassVar[bool] = True
    """False if the model reads the genotypes directly, so that transforms do not affect it."""

    is_linear: ClassVar[bool] = False
    """Whether the predictions are linear in the dosages, in which case the model implements `fit_effects`."""

    batch_size: ClassVar[int] = 1
    """The maximum number of training sets that benefit from being passed to `fit_sets` together."""

    bytes_per_value: ClassVar[int] = 0
    """The memory for each line and feature, if the model holds the whole feature matrix."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Discard the inherited `fit_predictor` if `cls` overrides only `fit_sets`, since the two would disagree."""
        super().__init_subclass__(**kwargs)
        if "fit_sets" in vars(cls) and "fit_predictor" not in vars(cls):
            cls.fit_predictor = Model.fit_predictor  # type: ignore[method-assign]
        if "fit_sets" in vars(cls) and "fit_effects" not in vars(cls):
            cls.is_linear = False

    def fit_sets(self, features: Any, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        """Yield a `Fit` for each of `sets`, in order. Call it through `fit_training_sets`, which validates them.

        `features` is a `FeatureSource`. The sets may be of different traits, and a fit must not depend on the other
        sets in its batch. Reliabilities are computed only if `reliability` is True.
        """
        raise NotImplementedError

    def fit_predictor(self, X: FloatArray, records: Records) -> Predictor:
        """Store the training data, so that the returned predictor can call `fit_sets` once it has the new lines."""
        feature_means = X.mean(axis=0)
        return _DeferredPredictor(self, feature_means, X - feature_means, records)

    def fit_effects(self, features: Features, records: Records) -> FloatArray:
        """Return the effect of one copy of each marker's counted allele. Call it through `fit_marker_effects`."""
        raise NotImplementedError

    def accepts_weights(self) -> bool:
        """Return `supports_weights`. A model overrides this if the answer depends on its settings."""
        return self.supports_weights

    def warm_cache(self, features: FeatureSource) -> None:
        """Cache the intermediate results that all fits share, so that they are computed once, on all cores."""
        features.get_compact_kernel()

    def get_batch_size(self, n_train: int) -> int:
        """Return the batch size for training sets of `n_train` lines."""
        return self.batch_size

    def estimate_kernel_bytes(self, n_lines: int, n_train: int, n_features: int) -> float:
        """Estimate a fit's peak memory, apart from `bytes_per_value`. The default is that of an eigendecomposition."""
        return 48 * n_train**2


@dataclass(frozen=True, eq=False)
class _DeferredPredictor:
    """The predictor of a model that implements only `fit_sets`."""

    model: Model
    feature_means: FloatArray
    centered_features: FloatArray
    records: Records

    def predict(self, X: FloatArray) -> FloatArray:
        features = ArrayFeatures(np.vstack([self.centered_features, X - self.feature_means]))
        return next(self.model.fit_sets(features, [self.records])).prediction[len(self.records) :]

    def get_fitted_attributes(self) -> dict[str, Any]:
        return {}


def fit_training_sets(
    model: Model, features: Features, training_sets: Sequence[Records], *, reliability: bool = False
) -> Iterator[Fit]:
    """Yield a `Fit` of `model` for each of `training_sets`, in order. An unusable set gets an undefined fit.

    Terms that `model` cannot fit itself are estimated by stage-2 GBLUP on the same training set. The model then gets
    the records without them, with their final weights. Raise `unsupported_by_model` if it has no reliabilities.
    """
    if reliability and not model.supports_reliability:
        model_name, capability = type(model).__name__, "reliability"
        raise InputError("unsupported_by_model", t"{model_name} does not support {capability}.")
    reasons = [records.unusable_reason if features.n_features else "no marker varies" for records in training_sets]
    usable_sets = [records for records, reason in zip(training_sets, reasons, strict=True) if reason is None]
    fits = _fit_adjusted_sets(model, features, usable_sets, reliability)
    for records, reason in zip(training_sets, reasons, strict=True):
        if reason is not None:
            yield Fit.create_undefined(features.genotypes.n_lines, reason)
        elif records.weights is not None and not model.accepts_weights():
            yield next(fits).add_diagnostics(weights_ignored=True)
        else:
            yield next(fits)


def fit_marker_effects(model: Model, features: Features, records: Records) -> FloatArray:
    """Return the marker effects behind the predictions of `fit_training_sets`, for a `model` that is linear."""
    if _needs_adjustment(model, records):
        two_stage_fit = next(fit_two_stage_batch(features.get_compact_kernel(), [records]))
        records = two_stage_fit.adjust_records(remove_fixed_effects=not model.supports_covariates)
    return model.fit_effects(features, records)


def _needs_adjustment(model: Model, records: Records) -> bool:
    """Return True if `records` have a term that `model` cannot fit."""
    has_fixed_effects = records.fixed_design is not None or records.index_environments().any()
    has_random_terms = records.group_term is not None or (records.has_two_stage_terms and records.weights is not None)
    return (has_fixed_effects and not model.supports_covariates) or (
        has_random_terms and not model.supports_two_stage_terms
    )


def _fit_adjusted_sets(model: Model, features: Features, sets: Sequence[Records], reliability: bool) -> Iterator[Fit]:
    """Fit `model` to `sets`, after removing the terms that it cannot fit, and add genetic group effects back."""
    indices = [index for index, records in enumerate(sets) if _needs_adjustment(model, records)]
    adjusted_sets, group_parts = list(sets), {}
    if indices:
        two_stage_fits = fit_two_stage_batch(features.get_compact_kernel(), [sets[index] for index in indices])
        for index, two_stage_fit in zip(indices, two_stage_fits, strict=True):
            adjusted_sets[index] = two_stage_fit.adjust_records(remove_fixed_effects=not model.supports_covariates)
            if sets[index].group_term is not None:
                group_parts[index] = two_stage_fit.predict_genetic_group_effects(), two_stage_fit.group_share
    for index, fit in enumerate(model.fit_sets(features, adjusted_sets, reliability=reliability)):
        if index in group_parts:
            effects, share = group_parts[index]
            yield replace(fit, prediction=fit.prediction + effects).add_diagnostics(group_share=share)
        else:
            yield fit
