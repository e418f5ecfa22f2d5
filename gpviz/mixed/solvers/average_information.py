"""REML for any number of variance parameters, by damped average-information steps within bounds."""

from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed.covariance import DiagonalCovariance, FeatureVariances, KnownVariance, StratumCovariance
from gpviz.mixed.design import project_out
from gpviz.mixed.model import RESIDUAL, Capability, MixedModel, RandomTerm, Residual
from gpviz.mixed.optimization import compute_bounded_step
from gpviz.mixed.projector import Projector
from gpviz.mixed.result import MixedModelFit, ParameterEstimates
from gpviz.mixed.solvers.base import Solver, SolverHints
from gpviz.mixed.solvers.block_layouts import BlockLayout, build_feature_columns, build_layout
from gpviz.mixed.solvers.block_system import BlockEvaluation, BlockSystem
from gpviz.mixed.solvers.spectral import estimate_ratio
from gpviz.mixed.variance_component import VarianceComponent
from gpviz.runtime.progress import check_cancelled

_MAX_ITERATIONS = 1000  # real traits take under 50
_MAX_DAMPING_TRIALS = 20
_TOLERANCE = 1e-9  # on the gain in log likelihood that the next step predicts
_MIN_RESIDUAL_VARIANCE = 1e-6  # of the standardized response
_FEATURE_START_PROPORTION = 0.2  # of the variance, for all terms with `FeatureVariances` together


class AverageInformationSolver(Solver):
    """The general dense solver. A variance can end at exactly 0, and a correlation at exactly 1."""

    name = "average_information"
    capabilities = frozenset(Capability) - {Capability.AR1_COVARIANCE, Capability.FACTOR_ANALYTIC}

    def _fit_model(self, model: MixedModel, hints: SolverHints) -> MixedModelFit:
        layout = build_layout(model, hints)
        mapping = _ParameterMapping(model, layout)
        start = mapping.start if hints.start is None else hints.start.values
        search = _Search(layout.system, mapping, np.clip(start, mapping.lower, mapping.upper))
        if not np.isfinite(search.evaluation.log_likelihood):
            self._decline_model(["singular_covariance"])
        converged = search.run_iterations()
        dual_coefficients = model.design.scale_records(layout.to_records(search.evaluation.dual_coefficients))
        projector = Projector(model, mapping.create_components(search.parameters), dual_coefficients)
        constant = layout.system.compute_likelihood_constant() + model.design.log_jacobian
        estimates = ParameterEstimates(search.parameters, search.compute_parameter_covariance())
        return MixedModelFit(
            model, self.name, projector, search.evaluation.log_likelihood + constant, converged, estimates
        )


@dataclass(frozen=True, eq=False)
class _ParameterGroup:
    """The parameters of one term or of the residual."""

    name: str
    source: RandomTerm | Residual
    covariance: StratumCovariance  # under `FeatureVariances`, diagonal with one stratum for each feature
    start_variance: float
    multipliers: FloatArray  # for each entry: converts the standardized value to the units of `y` and of the kernel
    record_scales: FloatArray  # for each stratum: the variance among records that a variance of 1 contributes

    @property
    def has_features(self) -> bool:
        """Whether the entries are coefficients of the system's `features` and not of its `matrices`."""
        return isinstance(self.source.covariance, FeatureVariances)

    def create_component(self, parameters: FloatArray) -> VarianceComponent:
        """Create the variance component at the standardized `parameters`."""
        values = self.multipliers * self.covariance.compute_entries(parameters)[0]
        kernel = self.source.kernel if isinstance(self.source, RandomTerm) else None
        if self.has_features:
            assert isinstance(kernel, LowRankKernel)
            weighted_kernel = LowRankKernel.from_factor(kernel.factor * np.sqrt(values))
            return VarianceComponent(np.ones((1, 1)), weighted_kernel, float(values @ self.record_scales), values)
        G, (rows, columns) = np.zeros((self.covariance.n_strata,) * 2), self.covariance.entries
        G[rows, columns] = G[columns, rows] = values
        return VarianceComponent(G, kernel, float(G.diagonal() @ self.record_scales))


class _ParameterMapping:
    """The map from the standardized parameters of all covariances to the coefficients of a `BlockSystem`."""

    def __init__(self, model: MixedModel, layout: BlockLayout) -> None:
        self._groups = _create_groups(model, layout)
        starts = [group.covariance.get_start(group.start_variance) for group in self._groups]
        bounds = [
            group.covariance.get_bounds(_MIN_RESIDUAL_VARIANCE if group.name == RESIDUAL else 0)
            for group in self._groups
        ]
        self.start = np.concatenate(starts)
        self.lower, self.upper = (np.concatenate(side) for side in zip(*bounds, strict=True))
        offsets = np.cumsum([0, *map(len, starts)])
        self._spans = {group.name: slice(*offsets[index : index + 2]) for index, group in enumerate(self._groups)}
        self._system_order = sorted(self._groups, key=lambda group: group.has_features)

    def compute_coefficients(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the coefficients at `parameters`, and their Jacobian."""
        coefficients, jacobians = [], []
        for group in self._system_order:
            span = self._spans[group.name]
            values, group_jacobian = group.covariance.compute_entries(parameters[span])
            jacobian = np.zeros((len(values), len(parameters)))
            jacobian[:, span] = group.multipliers[:, None] * group_jacobian
            coefficients.append(group.multipliers * values)
            jacobians.append(jacobian)
        return np.concatenate(coefficients), np.concatenate(jacobians)

    def create_components(self, parameters: FloatArray) -> dict[str, VarianceComponent]:
        """Create all variance components at `parameters`."""
        return {group.name: group.create_component(parameters[self._spans[group.name]]) for group in self._groups}


def _create_groups(model: MixedModel, layout: BlockLayout) -> list[_ParameterGroup]:
    """Create the parameter groups of the terms, and then of the residual."""
    squares = model.design.compute_residuals(model.records.y) ** 2
    n_features = 0 if layout.system.features is None else layout.system.features.shape[2]
    available = 1 - _FEATURE_START_PROPORTION if n_features else 1
    heritability = _estimate_start_heritability(layout)
    groups = []
    for term in model.terms:
        if isinstance(term.covariance, FeatureVariances):
            groups.append(_create_feature_group(model, term, squares, _FEATURE_START_PROPORTION / n_features))
        else:
            scale = layout.kernel_scales[term.name]
            start_variance = available * heritability / len(layout.kernel_scales) if scale else 0
            groups.append(_create_stratum_group(model, term, squares, start_variance, scale))
    return [*groups, _create_stratum_group(model, model.residual, squares, available * (1 - heritability), 1)]


def _estimate_start_heritability(layout: BlockLayout) -> float:
    """Return the initial proportion of the kernel terms: that of a spectral fit if the layout is rotated."""
    if layout.eigenvalues is None or not layout.eigenvalues.any():
        return 0.5 if layout.kernel_scales else 0
    squares = layout.system.y[:, 0] ** 2
    ratio = estimate_ratio(layout.eigenvalues / layout.eigenvalues.mean(), squares, np.ones(len(squares)))
    return float(np.clip(1 / (1 + ratio), 0.1, 0.9))


def _create_stratum_group(
    model: MixedModel, source: RandomTerm | Residual, squares: FloatArray, start_variance: float, kernel_scale: float
) -> _ParameterGroup:
    covariance, stratum_index = source.covariance, model.get_stratum_index(source)
    assert isinstance(covariance, StratumCovariance)
    counts = np.bincount(stratum_index, minlength=covariance.n_strata)
    variances = np.bincount(stratum_index, squares, covariance.n_strata) / np.maximum(counts, 1)
    sds = np.sqrt(np.where(variances > 0, variances, squares.mean() or 1))
    rows, columns = covariance.entries
    if isinstance(covariance, KnownVariance):
        multipliers = np.ones(1)
    else:
        multipliers = sds[rows] * sds[columns] / kernel_scale if kernel_scale else np.zeros(len(rows))
    name = source.name if isinstance(source, RandomTerm) else RESIDUAL
    return _ParameterGroup(name, source, covariance, start_variance, multipliers, kernel_scale * counts / counts.sum())


def _create_feature_group(
    model: MixedModel, term: RandomTerm, squares: FloatArray, start_variance: float
) -> _ParameterGroup:
    columns = build_feature_columns(model, term)
    sum_squares = np.square(project_out(model.design.basis, columns)).sum(axis=0)
    is_varying = sum_squares > 1e-10 * np.square(columns).sum(axis=0)
    multipliers = (squares.mean() or 1) / np.where(is_varying, sum_squares / len(columns), 1)
    covariance = DiagonalCovariance(columns.shape[1])
    return _ParameterGroup(term.name, term, covariance, start_variance, multipliers, sum_squares / model.design.df)


class _Search:
    """A Levenberg-Marquardt ascent of the restricted likelihood, with the average information as its Hessian."""

    def __init__(self, system: BlockSystem, mapping: _ParameterMapping, start: FloatArray) -> None:
        self._system, self._mapping, self._damping = system, mapping, 0.0
        self.parameters, self.evaluation = start, self._evaluate_parameters(start)
        self._information = np.zeros((len(start), len(start)))

    def _evaluate_parameters(self, parameters: FloatArray) -> BlockEvaluation:
        return BlockEvaluation(self._system, self._mapping.compute_coefficients(parameters)[0])

    def run_iterations(self) -> bool:
        """Iterate, and return True if no step increases the likelihood before `_MAX_ITERATIONS` is reached."""
        return any(not self._try_step() for _ in range(_MAX_ITERATIONS))

    def _try_step(self) -> bool:
        """Move to a point with a higher likelihood. Return False if there is none."""
        mapping, jacobian = self._mapping, self._mapping.compute_coefficients(self.parameters)[1]
        score, information = self.evaluation.compute_derivatives()
        score, self._information = score @ jacobian, jacobian.T @ information @ jacobian
        step_bounds = mapping.lower - self.parameters, mapping.upper - self.parameters
        for _ in range(_MAX_DAMPING_TRIALS):
            check_cancelled()
            step = compute_bounded_step(score, self._information, self._damping, *step_bounds)
            predicted_gain = step @ (score - self._information @ step / 2)
            if abs(predicted_gain) < _TOLERANCE:
                return False
            if predicted_gain > 0:
                candidate = np.clip(self.parameters + step, mapping.lower, mapping.upper)
                evaluation = self._evaluate_parameters(candidate)
                if (gain := evaluation.log_likelihood - self.evaluation.log_likelihood) > 0:
                    self._damping = self._damping / 8 if gain / predicted_gain > 0.5 else max(2 * self._damping, 0.1)
                    self.parameters, self.evaluation = candidate, evaluation
                    return True
            self._damping = max(8 * self._damping, 0.1)
        return False

    def compute_parameter_covariance(self) -> FloatArray:
        """Invert the average information of the parameters that are not at a bound."""
        is_free = (self.parameters > self._mapping.lower + 1e-12) & (self.parameters < self._mapping.upper - 1e-12)
        covariance, free_block = np.zeros_like(self._information), np.ix_(is_free, is_free)
        covariance[free_block] = np.linalg.pinv(self._information[free_block], hermitian=True)
        return covariance
