"""Stage 2 of a two-stage analysis: y = Xb + u + f + r + e.

u is the marker part of a line's value, with covariance vg K. f is the effect of its group, r its non-marker part, and
e the error of a record. If stage 1 gives no error variances, REML cannot separate r from e, and they are one term.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import NamedTuple, Self

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.core.records import Records
from gpviz.kernels.storage import Kernel, LowRankKernel, subset_dense_kernel
from gpviz.mixed.conjugate_gradient import BlupSolution, BlupSystem, solve_blup_systems
from gpviz.mixed.covariance import KnownVariance
from gpviz.mixed.design import compute_fixed_basis, project_out, sum_by_level
from gpviz.mixed.errors import ConvergenceError
from gpviz.mixed.fit import CHOLESKY_THRESHOLD, fit_reml, fit_reml_batch
from gpviz.mixed.known_covariance import KnownCovariance
from gpviz.mixed.model import RESIDUAL, MixedModel, RandomTerm, Residual
from gpviz.mixed.result import MixedModelFit, classify_boundary
from gpviz.mixed.solvers.tridiagonal import compute_likelihood_at_residual
from gpviz.runtime.executors import get_worker_count, run_tasks
from gpviz.runtime.memory import require_memory

MAX_JOINT_RECORDS = 1000
"""The number of records up to which `fit_two_stage` maximizes the likelihood in all variances jointly."""

_MIN_ITERATIVE_SETS = 8
_MAX_CONCURRENT_SETS = 4
_RESIDUAL_SHARES = np.linspace(0, 0.999, 1000)
_GROUP_LOG_RATIOS = np.linspace(-10, 14, 961)


class _FixedPart(NamedTuple):
    """Xb = `offset` + `basis` a + `factor` z, where a is fixed and z is standard normal."""

    offset: FloatArray | float
    basis: FloatArray
    factor: FloatArray


@dataclass(frozen=True, eq=False)
class TwoStageFit:
    """The stage-2 model at its estimated variances.

    Attributes
    ----------
    kernel : ndarray or LowRankKernel
        K, for all lines.
    records : Records
        The training records.
    genetic_variance : float
        vg, the multiplier of K.
    error_variances : ndarray
        The variance of each record's e: that of `records` if it is known, and otherwise the estimated residual.
    nonmarker_variance : float
        The variance of r.
    group_variance : float
        The variance of f.
    solution : BlupSolution or None
        The solution at these variances, if it is known without factorizing `covariance`.
    """

    kernel: Kernel
    records: Records
    genetic_variance: float
    error_variances: FloatArray
    nonmarker_variance: float = 0.0
    group_variance: float = 0.0
    solution: BlupSolution | None = None

    @property
    def residual_variances(self) -> FloatArray:
        """The variance of r + e for each record. Its reciprocal is the record's weight."""
        return self.nonmarker_variance + self.error_variances

    @cached_property
    def basis(self) -> FloatArray:
        """An orthonormal basis of the fixed effects."""
        return compute_fixed_basis(self.records.build_design_matrix())

    @cached_property
    def _fixed_part(self) -> _FixedPart:
        """The fixed effects. A contrast of intercepts that the links estimate is random, with that prior."""
        records = self.records
        if records.environment_links is None or records.environment is None:
            return _FixedPart(0.0, self.basis, np.empty((len(records), 0)))
        vectors, precisions, estimates = records.environment_links.decompose_contrasts(np.unique(records.environment))
        if records.error_variances is None:
            precisions = precisions / self.unit_error_variance
        columns, is_linked = vectors[records.index_environments()], precisions > 0
        design = np.hstack([columns[:, ~is_linked], records.build_design_matrix()[:, len(vectors) :]])
        factor = columns[:, is_linked] / np.sqrt(precisions[is_linked])
        return _FixedPart(columns @ estimates, compute_fixed_basis(design), factor)

    @property
    def unit_error_variance(self) -> float:
        """The variance of e for a record of weight 1, if the error variances are not known."""
        return float((self.error_variances * self.records.get_weights()).mean())

    @cached_property
    def group_factor(self) -> FloatArray:
        """The lines x groups factor F of cov(f) = FF'. It has no columns if there is no group term."""
        if (term := self.records.group_term) is None:
            return np.empty((len(self.kernel), 0))
        return term.build_incidence_matrix() * np.sqrt(self.group_variance)

    @property
    def genetic_group_factor(self) -> FloatArray:
        """`group_factor` if the group effects are genetic, and otherwise no columns."""
        term = self.records.group_term
        return self.group_factor if term is not None and term.is_genetic else self.group_factor[:, :0]

    @property
    def is_low_rank(self) -> bool:
        """Whether V is a diagonal matrix plus a low-rank part."""
        lines = self.records.line
        has_diagonal_residual = not self.nonmarker_variance or len(np.unique(lines)) == len(lines)
        return isinstance(self.kernel, LowRankKernel) and has_diagonal_residual

    @cached_property
    def covariance(self) -> KnownCovariance:
        """The factorized covariance of the records."""
        lines, basis = self.records.line, self._fixed_part.basis
        factor = np.hstack([self.group_factor[lines], self._fixed_part.factor])
        if self.is_low_rank:
            assert isinstance(self.kernel, LowRankKernel)
            factor = np.hstack([self.kernel.factor[lines] * np.sqrt(self.genetic_variance), factor])
            return KnownCovariance(self.residual_variances, basis, factor)
        require_memory(24 * len(lines) ** 2, f"The covariance matrix of {len(lines):,} records")
        matrix = subset_dense_kernel(self.kernel, lines)
        matrix *= self.genetic_variance
        if self.nonmarker_variance:
            np.add(matrix, self.nonmarker_variance, out=matrix, where=lines[:, None] == lines)
        matrix.flat[:: len(lines) + 1] += self.error_variances
        return KnownCovariance(matrix, basis, factor)

    @cached_property
    def dual_coefficients(self) -> FloatArray:
        """Py."""
        if self.solution is not None:
            return self.solution.dual_coefficients
        return self.covariance.apply_projector(self.records.y - self._fixed_part.offset - self.records.y.mean())

    @cached_property
    def _line_coefficients(self) -> FloatArray:
        return np.bincount(self.records.line, self.dual_coefficients, len(self.kernel))

    @cached_property
    def fixed_effects(self) -> FloatArray:
        """The estimates for the columns of `records.build_design_matrix()`; of minimum norm if any are aliased."""
        offset, _, factor = self._fixed_part
        if self.solution is None:
            fixed_part = offset + self.covariance.estimate_fixed_part(self.records.y - offset)
            fixed_part += factor @ (self.dual_coefficients @ factor)
        else:
            fixed_part = self.solution.fixed_part
        if self.records.environment is None and self.records.fixed_design is None:
            return fixed_part[:1]
        return np.linalg.lstsq(self.records.build_design_matrix(), fixed_part)[0]

    def predict(self) -> FloatArray:
        """Return each line's GEBV in the first environment: the intercept, u, and f if it is genetic."""
        marker_part = self.genetic_variance * (self.kernel @ self._line_coefficients)
        return self.fixed_effects[0] + marker_part + self.predict_genetic_group_effects()

    def predict_genetic_group_effects(self) -> FloatArray:
        """Return the BLUP of f for each line if f is genetic, and otherwise zeros."""
        return self.genetic_group_factor @ (self._line_coefficients @ self.genetic_group_factor)

    def predict_nonmarker_effects(self) -> FloatArray:
        """Return the BLUP of r for each line, which is 0 for a line without records."""
        return self.nonmarker_variance * self._line_coefficients

    def compute_record_shares(self) -> FloatArray:
        """Compute each line's vr / (vr + error variance of its mean): the weight of its own records in u + r."""
        ratios = np.bincount(self.records.line, self.nonmarker_variance / self.error_variances, len(self.kernel))
        return ratios / (1 + ratios)

    def adjust_records(self, *, remove_fixed_effects: bool = False) -> Records:
        """Return the records minus the group effects and with their final weights, for a model without f and r.

        With `remove_fixed_effects`, the values are also moved to the first environment and to covariates of 0.
        """
        records, variances = self.records, self.residual_variances
        y = records.y - self.group_factor[records.line] @ (self._line_coefficients @ self.group_factor)
        weights = None if records.weights is None else variances.mean() / variances
        adjusted = replace(records, y=y, weights=weights, error_variances=None, group_term=None, environment_links=None)
        if not remove_fixed_effects:
            return adjusted
        y = y - records.build_design_matrix() @ self.fixed_effects + self.fixed_effects[0]
        return replace(adjusted, y=y, environment=None, fixed_design=None)

    @cached_property
    def kernel_scale(self) -> float:
        """The variance among the records, after the fixed effects, that K implies for vg = 1."""
        lines = self.records.line
        line_basis = sum_by_level(self.basis, lines, len(self.kernel))
        trace = self.kernel.diagonal()[lines].sum() - np.vdot(line_basis, self.kernel @ line_basis)
        return max(float(trace), 0) / (len(lines) - self.basis.shape[1])

    @cached_property
    def _group_record_variance(self) -> float:
        columns = project_out(self.basis, self.group_factor[self.records.line])
        return float(np.square(columns).sum()) / (len(self.records) - self.basis.shape[1])

    @cached_property
    def breeding_value_variance(self) -> float:
        """The variance among the records of u, plus that of f if it is genetic."""
        group_variance = self._group_record_variance if self.genetic_group_factor.size else 0
        return self.genetic_variance * self.kernel_scale + group_variance

    @cached_property
    def heritability(self) -> float:
        """The genomic heritability of the records: the share of `breeding_value_variance` in its sum with r and e."""
        return self.breeding_value_variance / (self.breeding_value_variance + float(self.residual_variances.mean()))

    @property
    def boundary(self) -> str | None:
        """The variance that was estimated as zero, "genetic" or "residual", or None."""
        return classify_boundary(self.heritability)

    @property
    def group_share(self) -> float:
        """The share of f in the variance among the records."""
        other_variance = self.genetic_variance * self.kernel_scale + float(self.residual_variances.mean())
        return self._group_record_variance / (self._group_record_variance + other_variance)

    def split_residual(self, coverage: float) -> Self:
        """Return the fit with r separated from e, if the markers carry the share `coverage` of the genetic variance.

        With known error variances, REML has already estimated the variance of r, and the fit is returned unchanged.
        Otherwise vg implies vr, with an error that is large if `coverage` is low. The estimate is therefore the mean
        of vr under the normal likelihood of vg and a uniform prior from 0 to the residual variance.
        """
        if self.records.error_variances is not None:
            return self
        ratio, max_variance = self.kernel_scale * (1 / max(coverage, 1e-3) - 1), float(self.error_variances.min())
        variate = (self.kernel @ self._line_coefficients)[self.records.line]
        information = float(variate @ self.covariance.apply_projector(variate)) / 2  # on vg
        if ratio <= 0 or information <= 0:
            return self
        variances = max_variance * _RESIDUAL_SHARES
        log_likelihoods = -information * (variances / ratio - self.genetic_variance) ** 2 / 2
        variance = float(np.average(variances, weights=np.exp(log_likelihoods - log_likelihoods.max())))
        return replace(self, nonmarker_variance=variance, error_variances=self.error_variances - variance)


def fit_two_stage(kernel: Kernel, records: Records) -> TwoStageFit:
    """Estimate all variances of the stage-2 model by REML, or as `fit_two_stage_batch` does for many records."""
    if records.has_two_stage_terms and len(records) <= MAX_JOINT_RECORDS:
        with suppress(ConvergenceError):
            return _fit_jointly(kernel, records)
    return next(fit_two_stage_batch(kernel, [records]))


def fit_two_stage_batch(kernel: Kernel, training_sets: Sequence[Records]) -> Iterator[TwoStageFit]:
    """Yield the stage-2 fit of each of `training_sets`, estimating the variances in sequence.

    `build_working_model` has one kernel, so the fast solvers fit it and folds share its decomposition. It gives vg and
    the residual variance, whose excess over the known error variances is vr. REML then gives the group variance at
    those values. Each step is consistent, and the BLUPs are exact for the resulting variances.
    """
    working_fits = fit_reml_batch([build_working_model(kernel, records) for records in training_sets])
    fits = [_convert_working_fit(kernel, *pair) for pair in zip(training_sets, working_fits, strict=True)]
    is_large = min(map(len, training_sets), default=0) > CHOLESKY_THRESHOLD
    if len(fits) >= _MIN_ITERATIVE_SETS and not isinstance(kernel, LowRankKernel):
        fits = _solve_iteratively(kernel, fits)
    if all(fit.solution is not None for fit in fits):
        yield from fits
        return
    # Each factorization holds a records x records matrix, so only a few exist at once.
    for chunk in batched(fits, min(get_worker_count(), _MAX_CONCURRENT_SETS) if is_large else 1, strict=False):
        completed_fits = dict(run_tasks(_complete_fit, None, chunk))
        yield from (completed_fits.pop(index) for index in range(len(chunk)))


def _solve_iteratively(kernel: FloatArray, fits: list[TwoStageFit]) -> list[TwoStageFit]:
    """Return `fits` with their solutions, unless any has a group term, environment links or a repeated line."""
    for records in (fit.records for fit in fits):
        has_other_terms = records.group_term is not None or records.environment_links is not None
        if has_other_terms or np.bincount(records.line).max() > 1:
            return fits
    systems = [
        BlupSystem(fit.records.line, fit.records.y, fit.basis, fit.genetic_variance, fit.residual_variances)
        for fit in fits
    ]
    solutions = solve_blup_systems(kernel, systems)
    return [replace(fit, solution=solution) for fit, solution in zip(fits, solutions, strict=True)]


def _complete_fit(_: None, fit: TwoStageFit) -> TwoStageFit:
    """Return a solved copy of `fit` with its group variance. `fit` itself retains no factorization."""
    group_variance = 0.0 if fit.records.group_term is None else _estimate_group_variance(replace(fit))
    fit = replace(fit, group_variance=group_variance)
    fit.dual_coefficients  # noqa: B018  # evaluates the cached property on this thread
    return fit


def build_working_model(kernel: Kernel, records: Records) -> MixedModel:
    """Build the single-kernel model of `records`, with their initial weights and any groups as fixed effects.

    The groups are left out if they would take over half of the degrees of freedom.
    """
    if (term := records.group_term) is not None:
        incidence = term.build_incidence_matrix()[records.line]
        if 2 * incidence.any(axis=0).sum() + 2 <= len(records) - records.build_design_matrix().shape[1]:
            design = incidence if records.fixed_design is None else np.hstack([records.fixed_design, incidence])
            records = replace(records, fixed_design=design)
    return MixedModel.from_kernel(records, kernel)


def compute_working_likelihood(model: MixedModel) -> float:
    """Maximize the restricted log likelihood of a working `model` with a dense kernel, subject to vr >= 0.

    Without that bound, a kernel that is close to the identity could explain the known error variances.
    """
    fit, min_variance = fit_reml(model, purpose="likelihood"), _compute_working_error_variance(model.records)
    if fit.variances[RESIDUAL] >= min_variance:
        return fit.log_likelihood
    return compute_likelihood_at_residual(model, min_variance)


def _compute_working_error_variance(records: Records) -> float:
    """Compute the residual variance of the working model at vr = 0; 0 if the error variances are not known."""
    return 0.0 if records.error_variances is None else float((records.get_weights() * records.error_variances).mean())


def _convert_working_fit(kernel: Kernel, records: Records, working_fit: MixedModelFit) -> TwoStageFit:
    variances, weights = working_fit.variances, records.get_weights()
    if (error_variances := records.error_variances) is None:
        return TwoStageFit(kernel, records, variances["genetic"], variances[RESIDUAL] / weights)
    excess = float((variances[RESIDUAL] - _compute_working_error_variance(records)) / weights.mean())
    return TwoStageFit(kernel, records, variances["genetic"], error_variances, max(excess, 0))


def _estimate_group_variance(fit: TwoStageFit) -> float:
    """Maximize the restricted likelihood in the group variance, at the other variances of `fit`, where it is 0."""
    assert fit.records.group_term is not None
    incidence = fit.records.group_term.build_incidence_matrix()[fit.records.line]
    if not incidence.size:
        return 0.0
    precisions, vectors = np.linalg.eigh(incidence.T @ fit.covariance.apply_projector(incidence))
    is_estimable = precisions > 1e-8 / (fit.residual_variances.mean() + fit.breeding_value_variance)
    if not is_estimable.any():
        return 0.0
    precisions, scores = precisions[is_estimable], (fit.dual_coefficients @ incidence @ vectors)[is_estimable]
    variances = np.append(0, np.exp(_GROUP_LOG_RATIOS) / precisions.mean())[:, None]
    gains = variances * scores**2 / (1 + variances * precisions) - np.log1p(variances * precisions)
    return float(variances[gains.sum(axis=1).argmax(), 0])


def _fit_jointly(kernel: Kernel, records: Records) -> TwoStageFit:
    terms = [RandomTerm("genetic", kernel)]
    if records.group_term is not None and (group_index := records.group_term.codes[records.line]).max() >= 0:
        terms.append(RandomTerm("group", level_index=group_index))
    if (error_variances := records.error_variances) is None:
        variances = fit_reml(MixedModel(records, terms)).variances
        error_variances = variances[RESIDUAL] / records.get_weights()
    else:
        weighted_records = replace(records, weights=1 / error_variances)
        model = MixedModel(weighted_records, [*terms, RandomTerm("line")], Residual(KnownVariance()))
        variances = fit_reml(model).variances
    fit = TwoStageFit(kernel, records, variances["genetic"], error_variances, variances.get("line", 0))
    if records.group_term is not None and records.environment_links is not None:  # the links also compare the groups
        return replace(fit, group_variance=_estimate_group_variance(fit))
    return replace(fit, group_variance=variances.get("group", 0))
