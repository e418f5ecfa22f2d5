"""BayesA and BayesB: whole-genome regression in which each feature has its own effect variance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.core.records import Records
from gpviz.errors import InputError, resolve_name, validate_integer
from gpviz.kernels.storage import Kernel
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel
from gpviz.models.base import Model
from gpviz.models.feature_source import ArrayFeatures, FeatureSource
from gpviz.models.fit import Fit
from gpviz.models.gibbs import GibbsSchedule, sample_posteriors
from gpviz.models.predictors import LinearPredictor
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled
from gpviz.structure.axes import compute_column_signs, normalize_column_signs
from gpviz.transforms.features import Features

_NAMED_SCHEDULES = {
    "auto": GibbsSchedule(n_chains=2, burn_in=250, min_sweeps=750, max_sweeps=15_000),
    "paper": GibbsSchedule(n_chains=1, burn_in=5_000, min_sweeps=15_000, max_sweeps=15_000),
}
_MAX_BATCH_UNION_RATIO = 1.6  # the lines in a batch, relative to its smallest training set
_CHUNK_COLUMNS = 2048


@dataclass
class BayesA(Model):
    """A regression in which every feature's effect has a scaled t prior, with BGLR's default hyperparameters.

    `sweeps` is the number retained from each chain. "auto" continues until the genetic values have an R-hat of at most
    1.05 and an effective sample size of at least 100. "paper" is the LD paper's single chain of 5,000 + 15,000 sweeps.

    `r2` is the prior proportion of the variance that the features explain: a number, "gblup" for the training set's
    genomic heritability, or "paper" for that heritability after one reweighting of the features.
    """

    sweeps: int | str = "auto"
    burn_in: int | None = None
    chains: int | None = None
    r2: float | str = "gblup"

    supports_weights = True
    supports_reliability = False
    is_linear = True
    batch_size = 5
    bytes_per_value = 8

    def fit_sets(self, features: FeatureSource, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        kernel = features.get_compact_kernel()
        required_bytes = self.bytes_per_value * len(kernel) * features.n_features
        require_memory(required_bytes, type(self).__name__, "Use GBLUP, or fewer markers.")
        x = normalize_column_signs(features.build_matrix(np.float32))
        for batch in _iter_overlapping_batches(sets, BayesA.batch_size):
            for records, (effects, diagnostics) in zip(batch, self._sample_effects(x, kernel, batch), strict=True):
                genetic_values = (x @ effects.astype(np.float32)).astype(float)
                weights = records.get_weights() * (records.index_environments() == 0)
                intercept = np.average(records.y - genetic_values[records.line], weights=weights)
                yield Fit(intercept + genetic_values, diagnostics=diagnostics)

    def fit_predictor(self, X: FloatArray, records: Records) -> LinearPredictor:
        """Run the sampler, and return the posterior mean effect of each column of `X`."""
        feature_means = X.mean(axis=0)
        features = ArrayFeatures(X - feature_means)
        x, kernel = features.build_matrix(np.float32), features.get_compact_kernel()
        [(effects, diagnostics)] = self._sample_effects(x, kernel, [records])
        return LinearPredictor(effects, float(records.y.mean() - feature_means @ effects), diagnostics)

    def fit_effects(self, features: Features, records: Records) -> FloatArray:
        x = features.build_matrix(np.float32)
        x *= (signs := compute_column_signs(x))  # as in `fit_sets`, so that the chains are the same
        [(effects, _)] = self._sample_effects(x, features.get_compact_kernel(), [records])
        return features.compute_marker_effects(signs * effects.astype(float))

    def build_schedule(self) -> GibbsSchedule:
        """Validate `sweeps`, `chains` and `burn_in`, and return the chain lengths that they specify."""
        if isinstance(self.sweeps, str):
            schedule = _NAMED_SCHEDULES[resolve_name(self.sweeps, _NAMED_SCHEDULES, "chain length")]
        else:
            n_sweeps = validate_integer("sweeps", self.sweeps, 10)
            schedule = GibbsSchedule(n_chains=2, burn_in=n_sweeps // 3, min_sweeps=n_sweeps, max_sweeps=n_sweeps)
        if self.chains is not None:
            schedule = schedule._replace(n_chains=validate_integer("chains", self.chains, 1))
        if self.burn_in is not None:
            schedule = schedule._replace(burn_in=validate_integer("burn_in", self.burn_in, 0))
        return schedule

    def _get_inclusion_prior(self) -> tuple[float, float] | None:
        """Return the Beta prior of the inclusion probability, or None if every feature is included."""
        return None

    def _sample_effects(
        self, x: FloatArray, kernel: Kernel, batch: Sequence[Records]
    ) -> Iterator[tuple[FloatArray, dict[str, Any]]]:
        """Yield the posterior mean effects and the diagnostics for each training set in `batch`."""
        schedule, inclusion_prior = self.build_schedule(), self._get_inclusion_prior()
        prior_r2_values = [self._compute_prior_r2(x, kernel, records) for records in batch]
        posteriors = sample_posteriors(x, batch, prior_r2_values, inclusion_prior, schedule)
        for posterior, prior_r2 in zip(posteriors, prior_r2_values, strict=True):
            diagnostics = {
                "r_hat": posterior.r_hat,
                "ess": posterior.ess,
                "converged": posterior.has_converged,
                "r_hat_variances": posterior.r_hat_variances,
                "sweeps": posterior.sweeps,
                **({"inclusion": posterior.inclusion} if inclusion_prior else {}),
                "prior_r2": prior_r2,
            }
            yield posterior.effects, diagnostics

    def _compute_prior_r2(self, x: FloatArray, kernel: Kernel, records: Records) -> float:
        """Validate `r2`, and return its numeric value for `records`."""
        if not isinstance(r2 := self.r2, str):
            if not (isinstance(r2, float) and 0 < r2 < 1):
                raise InputError("invalid_r2", t"`r2` must be a number between 0 and 1, 'gblup' or 'paper', got {r2}.")
            return float(r2)
        if resolve_name(r2, ("gblup", "paper"), "rule for r2") == "paper":
            kernel = _compute_reweighted_kernel(x, kernel, records)
        return float(np.clip(fit_reml(MixedModel.from_kernel(records, kernel)).heritability, 0.05, 0.95))


@dataclass
class BayesB(BayesA):
    """BayesA in which a feature has an effect only with some probability, whose Beta prior is `inclusion_prior`."""

    inclusion_prior: tuple[float, float] = (0.2, 1.8)

    def _get_inclusion_prior(self) -> tuple[float, float]:
        shapes = np.ravel(inclusion_prior := self.inclusion_prior)
        if shapes.shape != (2,) or shapes.dtype.kind not in "iuf" or not (shapes > 0).all():
            raise InputError(
                "invalid_inclusion_prior",
                t"`inclusion_prior` must be the two positive parameters of a Beta distribution, got {inclusion_prior}.",
            )
        return float(shapes[0]), float(shapes[1])


def _iter_overlapping_batches(training_sets: Sequence[Records], max_size: int) -> Iterator[list[Records]]:
    """Yield runs of up to `max_size` consecutive sets that overlap enough to share a pass over the features."""
    batch: list[Records] = []
    for records in training_sets:
        line_arrays = [np.unique(member.line) for member in (*batch, records)]
        union_size = len(np.unique(np.concatenate(line_arrays)))
        if len(batch) == max_size or union_size > _MAX_BATCH_UNION_RATIO * min(map(len, line_arrays)):
            yield batch
            batch = []
        batch.append(records)
    if batch:
        yield batch


def _compute_reweighted_kernel(x: FloatArray, kernel: Kernel, records: Records) -> FloatArray:
    """Compute the kernel of `x` under Shen's weights u² / (1 - leverage), which are proportional to (x'Py)² / x'Px."""
    reml_fit = fit_reml(MixedModel.from_kernel(records, kernel), purpose="projection")
    reweighted_kernel = np.zeros((len(x), len(x)))
    for start in range(0, x.shape[1], _CHUNK_COLUMNS):
        check_cancelled()
        block = x[:, start : start + _CHUNK_COLUMNS].astype(float)
        block -= block[records.line].mean(axis=0)
        training_rows = block[records.line]
        quadratic_forms = np.square(reml_fit.whiten_columns(training_rows)).sum(axis=0)
        block *= reml_fit.dual_coefficients @ training_rows / np.sqrt(quadratic_forms + 1e-300)
        reweighted_kernel += block @ block.T
    return reweighted_kernel
