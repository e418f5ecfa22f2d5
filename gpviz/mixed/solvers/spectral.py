"""REML for one kernel from its eigendecomposition, by a grid search and Newton's method in log(lambda)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.mixed.design import scale_rows
from gpviz.mixed.likelihood import (
    FLAT_TOLERANCE,
    LOG_RATIO_LIMIT,
    compute_profile_likelihood,
    compute_ratio_derivatives,
)
from gpviz.mixed.model import Capability, MixedModel
from gpviz.mixed.projector import Projector
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.solvers.base import MIN_VARIANCE, Solver, SolverHints, create_components, get_kernel
from gpviz.mixed.spectrum import Spectrum

_LOG_RATIO_GRID = np.linspace(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT, 65)
_MAX_ITERATIONS = 50


class SpectralSolver(Solver):
    """The general solver for one kernel and one residual variance."""

    name = "spectral"
    capabilities = frozenset(
        {
            Capability.WEIGHTS,
            Capability.COVARIATES,
            Capability.ENVIRONMENTS,
            Capability.DENSE_KERNEL,
            Capability.LOW_RANK_KERNEL,
            Capability.REPEATED_LEVELS,
        }
    )

    def _fit_model(self, model: MixedModel, hints: SolverHints) -> MixedModelFit:
        term = model.terms[0]
        spectrum = hints.get_spectrum(get_kernel(term), model.get_level_index(term), model.design)
        design, y = spectrum.design, np.asarray(model.records.y, dtype=float)
        y = y - y.mean()  # limits rounding error; the intercepts absorb the mean
        projected = spectrum.project_columns(y)
        values, squares, counts = spectrum.values, projected**2, np.ones(len(projected))
        null_component: FloatArray | float = 0.0
        if spectrum.nullity:
            null_component = spectrum.compute_null_component(y, projected)
            values, counts = np.append(values, 0), np.append(counts, spectrum.nullity)
            squares = np.append(squares, np.dot(null_component, null_component))
        ratio = spectrum.scale * estimate_ratio(values / spectrum.scale, squares, counts)
        quadratic = float(squares @ (1 / (values + ratio)))
        variance = max(quadratic / spectrum.df, MIN_VARIANCE)
        solution = (
            spectrum.expand_to_records(spectrum.vectors @ (projected / (spectrum.values + ratio)))
            + null_component / ratio
        )
        log_likelihood = compute_profile_likelihood(quadratic, counts @ np.log(values + ratio), spectrum.df)
        projector = _SpectralProjector(model, spectrum, variance, ratio, design.scale_records(solution) / variance)
        return MixedModelFit(model, self.name, projector, float(log_likelihood) + design.log_jacobian)


def estimate_ratio(eigenvalues: FloatArray, squares: FloatArray, multiplicities: FloatArray) -> float:
    """Estimate lambda from the sum of `squares` of the response in the eigenspace of each of `eigenvalues`.

    The best point of a grid in log(lambda) is refined by Newton's method, safeguarded by bisection.
    """
    df, grid = multiplicities.sum(), _LOG_RATIO_GRID
    shifted = eigenvalues + np.exp(grid)[:, None]
    log_likelihoods = compute_profile_likelihood((1 / shifted) @ squares, np.log(shifted) @ multiplicities, df)
    if np.ptp(log_likelihoods) < FLAT_TOLERANCE or not squares.any():
        return float(np.exp(LOG_RATIO_LIMIT))
    best_index = int(log_likelihoods.argmax())
    log_ratio, lower, upper = grid[best_index], grid[max(best_index - 1, 0)], grid[min(best_index + 1, len(grid) - 1)]
    for _ in range(_MAX_ITERATIONS):
        shrinkage = 1 / (1 + eigenvalues * np.exp(-log_ratio))
        contributions = squares * shrinkage / (squares @ shrinkage)
        moments = contributions @ shrinkage, contributions @ shrinkage**2
        traces = multiplicities @ shrinkage, multiplicities @ shrinkage**2
        slope, curvature = compute_ratio_derivatives(df, *moments, *traces)
        lower, upper = (log_ratio, upper) if slope > 0 else (lower, log_ratio)
        step = -slope / curvature if curvature < 0 else np.inf
        if abs(step) < 1e-10 or upper - lower < 1e-10:
            break
        log_ratio = log_ratio + step if lower < log_ratio + step < upper else (lower + upper) / 2
    return float(np.exp(log_ratio))


class _SpectralProjector(Projector):
    """P = U diag(1 / (s + lambda)) U' / vg."""

    def __init__(
        self, model: MixedModel, spectrum: Spectrum, variance: float, ratio: float, dual_coefficients: FloatArray
    ) -> None:
        super().__init__(model, create_components(model, variance, ratio, spectrum.scale), dual_coefficients)
        self._spectrum, self._variance, self._ratio = spectrum, variance, ratio

    def whiten_columns(self, columns: FloatArray) -> FloatArray:
        variances = self._variance * (self._spectrum.coordinate_values + self._ratio)
        return scale_rows(self._spectrum.rotate_columns(columns), variances**-0.5)

    def create_kernel_whitener(self) -> Callable[[FloatArray], FloatArray]:
        spectrum = self._spectrum
        vectors = spectrum.expand_to_records(
            spectrum.vectors / np.sqrt(self._variance * (spectrum.values + self._ratio))
        )
        return partial(np.matmul, spectrum.design.scale_records(vectors).T)

    def compute_trace(self) -> float:
        spectrum = self._spectrum
        return float((1 / (spectrum.values + self._ratio)).sum() + spectrum.nullity / self._ratio) / self._variance
