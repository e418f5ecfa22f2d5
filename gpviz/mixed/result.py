"""The result of `fit_reml`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.mixed.model import RESIDUAL, Capability, MixedModel, RandomTerm
from gpviz.mixed.projector import Projector
from gpviz.mixed.variance_component import VarianceComponent, expand_kernel

_BOUNDARY_PROPORTION = 1e-4


@dataclass(frozen=True, eq=False)
class ParameterEstimates:
    """The parameters of all covariances for standardized values, in the order of the terms, the residual last."""

    values: FloatArray
    covariance: FloatArray  # the inverse average information; zero for a parameter at a bound


@dataclass(frozen=True, eq=False)
class MixedModelFit:
    """A mixed model at its REML estimates. Every solver returns this type, and all methods work for all solvers.

    A method's `name` argument selects a random term, by default the first.

    Attributes
    ----------
    model : MixedModel
        The model that was fitted.
    solver : str
        The name of the solver that fitted it.
    projector : Projector
        The variance components and the REML projector P, in the form that the solver computed.
    log_likelihood : float
        The log density of the orthonormal error contrasts of `y`, with all constants. It is comparable between
        solvers, and between models that have the same records and fixed effects.
    converged : bool
        False only if `fit_reml` was called with `allow_unconverged=True`.
    parameters : ParameterEstimates or None
        The estimates with their sampling covariance, from the average-information solver only.
    """

    model: MixedModel
    solver: str
    projector: Projector
    log_likelihood: float
    converged: bool = True
    parameters: ParameterEstimates | None = None
    _effects: dict[str, FloatArray] = field(default_factory=dict, init=False, repr=False)

    @property
    def components(self) -> Mapping[str, VarianceComponent]:
        """The variance component of each term by name, then that of "residual"."""
        return self.projector.components

    @property
    def variances(self) -> dict[str, float]:
        """The `variance` of each of `components`."""
        return {name: component.variance for name, component in self.components.items()}

    @property
    def variance_ratio(self) -> float:
        """Lambda: the residual variance divided by that of the first term."""
        variance = self.components[self.model.terms[0].name].variance
        return self.components[RESIDUAL].variance / variance if variance else np.inf

    @property
    def heritability(self) -> float:
        """The proportion of the variance among records that is due to the terms, whatever the kernels' scaling."""
        term_variance = sum(self.components[term.name].record_variance for term in self.model.terms)
        return term_variance / (term_variance + self.components[RESIDUAL].record_variance)

    @property
    def boundary(self) -> str | None:
        """The variance that was estimated as zero, "genetic" or "residual", or None."""
        return classify_boundary(self.heritability)

    @property
    def dual_coefficients(self) -> FloatArray:
        """Py = V⁻¹(y - Xb). The BLUP of any effect is its covariance with the records times this vector."""
        return self.projector.dual_coefficients

    @property
    def gcv(self) -> float:
        """The generalized cross-validation error n y'PW⁻¹Py / tr(PW⁻¹)², W being the diagonal matrix of weights.

        With one residual variance and no weights, this is n |y - Hy|² / (n - tr H)² for the hat matrix H.
        """
        return self.projector.compute_gcv()

    @cached_property
    def residuals(self) -> FloatArray:
        """The BLUP of each record's error."""
        model, covariance = self.model, self.components[RESIDUAL].covariance
        weights, stratum_index = model.records.weights, model.residual.stratum_index
        if model.residual.level_index is None:
            residuals = covariance.diagonal()[0 if stratum_index is None else stratum_index] * self.dual_coefficients
            return residuals if weights is None else residuals / weights
        sds, cells = (
            1 if weights is None else weights**-0.5,
            (model.residual.level_index, model.get_stratum_index(model.residual)),
        )
        totals = np.zeros((cells[0].max() + 1, len(covariance)))
        np.add.at(totals, cells, sds * self.dual_coefficients)
        return sds * (totals @ covariance)[cells]

    @cached_property
    def fixed_effects(self) -> FloatArray:
        """The estimates for the columns of `records.build_design_matrix()`; of minimum norm if any are aliased."""
        records = self.model.records
        fitted = records.y - self.residuals
        for term in self.model.terms:
            fitted -= self.predict_record_effects(term.name)
        if records.fixed_design is not None:
            return np.linalg.lstsq(records.build_design_matrix(), fitted)[0]
        if records.environment is None:
            return fitted.sum(keepdims=True) / len(fitted)
        environment_index = records.index_environments()
        return np.bincount(environment_index, fitted) / np.bincount(environment_index)

    def predict_effects(self, name: str | None = None) -> FloatArray:
        """Return the BLUP of each level of a term; levels x strata if the term has a `stratum_index`."""
        term = self.model.get_term(name)
        return _drop_single_stratum(term, self._predict_cells(term))

    def predict_record_effects(self, name: str | None = None) -> FloatArray:
        """Return Zu: the BLUP of a term for each record."""
        term = self.model.get_term(name)
        level_index = self.model.get_level_index(term)
        effects = self._predict_cells(term)[level_index, 0 if term.stratum_index is None else term.stratum_index]
        if Capability.UNASSIGNED_RECORDS in self.model.required_capabilities:
            effects[level_index < 0] = 0
        return effects

    def _predict_cells(self, term: RandomTerm) -> FloatArray:
        if term.name not in self._effects:
            n_levels, n_strata = self.model.count_levels(term), term.covariance.n_strata
            cell_index = self.model.get_level_index(term) + 1  # the extra first level collects unassigned records
            if term.stratum_index is not None:
                cell_index = cell_index * n_strata + term.stratum_index
            totals = np.bincount(cell_index, self.dual_coefficients, (n_levels + 1) * n_strata)[n_strata:]
            self._effects[term.name] = self.components[term.name].multiply_covariance(
                totals.reshape(n_levels, n_strata)
            )
        return self._effects[term.name]

    def predict(self) -> FloatArray:
        """Predict every line in the first environment, at covariates of 0, from the terms whose levels are lines."""
        return self.fixed_effects[0] + self._sum_line_terms(self._predict_lines)

    def _predict_lines(self, term: RandomTerm, n_lines: int) -> FloatArray:
        effects = self._predict_cells(term)[:, 0]
        return effects if len(effects) == n_lines else np.pad(effects, (0, n_lines - len(effects)))

    def build_genetic_kernel(self) -> FloatArray:
        """Build the lines x lines covariance matrix of the sum of the terms that `predict` uses."""
        return self._sum_line_terms(self._build_line_covariance)

    def _build_line_covariance(self, term: RandomTerm, n_lines: int) -> FloatArray:
        component = self.components[term.name]
        return component.covariance[0, 0] * expand_kernel(component.kernel, np.arange(n_lines))

    def _sum_line_terms(self, compute: Callable[[RandomTerm, int], FloatArray]) -> FloatArray:
        terms = [term for term in self.model.terms if term.level_index is None]
        n_lines = max(map(self.model.count_levels, terms), default=0) or self.model.records.line.max() + 1
        return sum((compute(term, n_lines) for term in terms), np.zeros(n_lines))

    def compute_pev(self, name: str | None = None) -> FloatArray:
        """Compute the prediction error variance of each value of `predict_effects`."""
        term = self.model.get_term(name)
        prior_variances = self.projector.compute_prior_variances(term)
        return _drop_single_stratum(term, np.maximum(prior_variances - self.projector.compute_blup_variances(term), 0))

    def compute_reliability(self, name: str | None = None) -> FloatArray:
        """Compute 1 - PEV / variance for each value of `predict_effects`; 0 where the effect has no variance."""
        term = self.model.get_term(name)
        prior_variances = self.projector.compute_prior_variances(term)
        reliability = np.divide(
            self.projector.compute_blup_variances(term),
            prior_variances,
            out=np.zeros(prior_variances.shape),
            where=prior_variances > 1e-12 * prior_variances.max(),
        )
        return _drop_single_stratum(term, np.clip(reliability, 0, 1))

    def whiten_columns(self, columns: FloatArray) -> FloatArray:
        """Transform `columns`, records x k, to an array A with A'A = columns' P columns."""
        return self.projector.whiten_columns(columns)


def classify_boundary(heritability: float) -> str | None:
    """Return the variance that is zero at `heritability`, "genetic" or "residual", or None."""
    if heritability < _BOUNDARY_PROPORTION:
        return "genetic"
    return "residual" if heritability > 1 - _BOUNDARY_PROPORTION else None


def _drop_single_stratum(term: RandomTerm, values: FloatArray) -> FloatArray:
    return values[:, 0] if term.stratum_index is None else values
