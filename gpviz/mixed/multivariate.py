"""Stage 2 for several environments or traits: y = Xb + u + r + e, with var(u) = G ⊗ K and var(r) = R ⊗ I.

Each code of `Records.environment` is a stratum. G and R are factor-analytic. If stage 1 gives no error variances, the
part of r that is specific to a stratum cannot be separated from e, and they are one term.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.kernels.storage import Kernel, LowRankKernel
from gpviz.mixed.covariance import DiagonalCovariance, FactorAnalytic, KnownVariance
from gpviz.mixed.design import sum_by_level
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import RESIDUAL, MixedModel, RandomTerm, Residual
from gpviz.mixed.two_stage import fit_two_stage

# The prior scale of loadings and specific variances between strata, for values with a variance of 1.
_ENVIRONMENT_PRIOR_SCALE, _TRAIT_PRIOR_SCALE = 0.12, 0.5
_MAX_GROUP_RATIO = 100  # of the group variance to the marker variance


@dataclass(frozen=True, eq=False)
class MultivariateFit:
    """The model at its estimates. It holds no kernel, so it is small enough to cache.

    Attributes
    ----------
    records : Records
        The training records.
    strata : ndarray of int
        The distinct `environment` codes of `records`, in the order of all other arrays.
    genetic_covariance : ndarray
        G, the multiplier of the kernel.
    loadings : ndarray
        L of G = LL' + diag(psi), strata x rank, in no particular rotation.
    nonmarker_covariance : ndarray
        R.
    error_variances : ndarray
        The variance of each record's e.
    group_ratio : float
        The variance of the group effects, as a multiple of G.
    intercepts : ndarray
        The level of each stratum, at the mean of its covariates.
    breeding_values : ndarray
        The BLUP of u, lines x strata, with the group effects if they are genetic.
    nonmarker_effects : ndarray
        The BLUP of r, lines x strata.
    nonmarker_residuals : ndarray
        Each record's estimate of r + e.
    solver : str
        "factor_analytic" for exact REML, or "monte_carlo".
    converged : bool
        Whether the solver converged. The covariances are valid in either case.
    """

    records: Records
    strata: IntArray
    genetic_covariance: FloatArray
    loadings: FloatArray
    nonmarker_covariance: FloatArray
    error_variances: FloatArray
    group_ratio: float
    intercepts: FloatArray
    breeding_values: FloatArray
    nonmarker_effects: FloatArray
    nonmarker_residuals: FloatArray
    solver: str
    converged: bool

    @cached_property
    def genetic_correlations(self) -> FloatArray:
        """The correlation matrix of G. It is NaN for a stratum without genetic variance."""
        variances = self.genetic_covariance.diagonal()
        sds = np.sqrt(np.where(variances > 0, variances, np.nan))
        return (self.genetic_covariance / np.outer(sds, sds)).clip(-1, 1)

    def compute_heritabilities(self, kernel: Kernel) -> FloatArray:
        """Compute the genomic heritability of the records of each stratum."""
        stratum = self.records.index_environments()
        counts = np.bincount(stratum)
        scales = np.bincount(stratum, kernel.diagonal()[self.records.line]) / counts
        genetic = self.genetic_covariance.diagonal() * scales
        errors = np.bincount(stratum, self.error_variances) / counts
        return genetic / (genetic + self.nonmarker_covariance.diagonal() + errors)

    def build_target_weights(self, targets: IntArray | None) -> FloatArray:
        """Build the weights of the mean over those strata that are in `targets`, or over all if it is None."""
        is_target = np.ones(len(self.strata), dtype=bool) if targets is None else np.isin(self.strata, targets)
        return is_target / is_target.sum()


def build_multivariate_model(
    kernel: Kernel, records: Records, rank: int | None = None, line_rank: int | None = None, prior_scale: float = np.inf
) -> MixedModel:
    """Build the model of `records`, with the terms "genetic" and "line". A rank of None is selected by AIC."""
    stratum_index = records.index_environments()
    n_strata = int(stratum_index.max()) + 1
    terms = [
        RandomTerm(
            "genetic", kernel, covariance=FactorAnalytic(n_strata, rank, prior_scale), stratum_index=stratum_index
        ),
        RandomTerm("line", covariance=FactorAnalytic(n_strata, line_rank, prior_scale), stratum_index=stratum_index),
    ]
    if records.error_variances is None:
        return MixedModel(records, terms, Residual(DiagonalCovariance(n_strata), stratum_index))
    return MixedModel(replace(records, weights=1 / records.error_variances), terms, Residual(KnownVariance()))


def fit_multivariate(
    kernel: Kernel, records: Records, rank: int | None = None, solver: str = "auto"
) -> MultivariateFit:
    """Estimate G and R by REML, and predict every line of `kernel` in every stratum of `records`."""
    stratum, group_ratio = records.index_environments(), _estimate_group_ratio(kernel, records)
    record_kernel, line_kernel = add_group_effects(kernel, records, group_ratio)
    prior_scale = _TRAIT_PRIOR_SCALE if records.has_several_traits else _ENVIRONMENT_PRIOR_SCALE
    model = build_multivariate_model(record_kernel, records, rank, prior_scale=prior_scale)
    fit = fit_reml(model, solver=solver, allow_unconverged=True)
    genetic, nonmarker, residual = (fit.components[name] for name in ("genetic", "line", RESIDUAL))
    assert genetic.loadings is not None
    n_strata = len(genetic.covariance)
    duals = sum_by_level(fit.dual_coefficients, records.line * n_strata + stratum, len(kernel) * n_strata)
    duals = duals.reshape(-1, n_strata)
    effects, nonmarker_effects = fit.predict_effects("genetic"), duals @ nonmarker.covariance
    error_variances = records.error_variances
    if error_variances is None:
        error_variances = residual.variances[stratum] / records.get_weights()
    fixed_part = records.y - (effects + nonmarker_effects)[records.line, stratum] - fit.residuals
    return MultivariateFit(
        records=records,
        strata=np.zeros(1, dtype=np.intp) if records.environment is None else np.unique(records.environment),
        genetic_covariance=genetic.covariance,
        loadings=genetic.loadings,
        nonmarker_covariance=nonmarker.covariance,
        error_variances=error_variances,
        group_ratio=group_ratio,
        intercepts=np.bincount(stratum, fixed_part) / np.bincount(stratum),
        breeding_values=effects if line_kernel is record_kernel else line_kernel @ duals @ genetic.covariance,
        nonmarker_effects=nonmarker_effects,
        nonmarker_residuals=nonmarker_effects[records.line, stratum] + fit.residuals,
        solver=fit.solver,
        converged=fit.converged,
    )


def add_group_effects(kernel: Kernel, records: Records, group_ratio: float) -> tuple[Kernel, Kernel]:
    """Return the kernel of the records, which includes the group effects, and that of the breeding values."""
    if records.group_term is None or not group_ratio:
        return kernel, kernel
    factor = records.group_term.build_incidence_matrix() * np.sqrt(group_ratio)
    if isinstance(kernel, LowRankKernel):
        record_kernel: Kernel = LowRankKernel.from_factor(np.hstack([kernel.factor, factor]))
    else:
        record_kernel = kernel + factor @ factor.T
    return record_kernel, record_kernel if records.group_term.is_genetic else kernel


def _estimate_group_ratio(kernel: Kernel, records: Records) -> float:
    """Estimate the ratio of the group variance to the marker variance, from the line means of the target strata."""
    if records.group_term is None:
        return 0.0
    if records.targets is not None and records.environment is not None:
        records = records.select_rows(np.isin(records.environment, records.targets))
    means = Records(*records.line_means(), group_term=records.group_term)
    if means.unusable_reason:
        return 0.0
    fit = fit_two_stage(kernel, means)
    return fit.group_variance / (max(fit.genetic_variance, fit.group_variance / _MAX_GROUP_RATIO) or 1)
