"""The likelihood and GCV of one dense kernel without eigenvectors, for tuning over many kernels.

Reducing K to a tridiagonal T, with y along the last axis, takes a fifth of the time of an eigendecomposition.
The pivots d of T + lambda I give sum log(s + lambda) = sum log d and y'Py = y'y / d_n, in O(n) for each lambda.
"""

import numpy as np
lazy from scipy.linalg.lapack import dpttrf

from gpviz.core.arrays import FloatArray
from gpviz.mixed.design import project_kernel
from gpviz.mixed.likelihood import RATIO_NODES, compute_node_ratio, compute_profile_likelihood, find_best_ratio
from gpviz.mixed.model import Capability, MixedModel
from gpviz.mixed.optimization import maximize_on_grid
from gpviz.mixed.projector import Projector
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.solvers.base import Solver, SolverHints, build_record_kernel, create_components
from gpviz.mixed.solvers.lapack import tridiagonalize_in_place

_NODE_RATIOS = np.array([compute_node_ratio(node) for node in RATIO_NODES])
_DIFFERENCE_STEP = 1e-3  # relative, in lambda
_STENCIL = np.array([1 - _DIFFERENCE_STEP, 1, 1 + _DIFFERENCE_STEP])


class TridiagonalSolver(Solver):
    """A grid search and one Newton step. Predictions from its fit cost a further dense factorization."""

    name = "tridiagonal"
    capabilities = frozenset(
        {Capability.WEIGHTS, Capability.COVARIATES, Capability.ENVIRONMENTS, Capability.DENSE_KERNEL}
    )

    def _fit_model(self, model: MixedModel, hints: SolverHints) -> MixedModelFit:
        design, (projected, scale) = model.design, _project_record_kernel(model)
        if not scale:
            self._decline_model(["constant_kernel"])
        system = _TridiagonalSystem(projected, scale, design.compute_residuals(model.records.y), design.df)
        node_likelihoods = dict(zip(RATIO_NODES, system.compute_likelihoods(_NODE_RATIOS).tolist(), strict=True))
        ratios = find_best_ratio(node_likelihoods.__getitem__, RATIO_NODES) * _STENCIL
        left, center, right = system.compute_likelihoods(ratios)
        if (curvature := 2 * center - left - right) > 1e-8:
            ratios *= 1 + np.clip(_DIFFERENCE_STEP * (right - left) / (2 * curvature), -0.1, 0.1)
        quadratics, log_determinants = system.compute_likelihood_terms(ratios)
        # y'P²y and tr P are the derivatives of the two terms with respect to lambda.
        gcv = len(projected) * (quadratics[0] - quadratics[2]) * (ratios[2] - ratios[0])
        gcv /= (log_determinants[2] - log_determinants[0]) ** 2
        projector = _TridiagonalProjector(model, quadratics[1] / (scale * design.df), ratios[1] * scale, scale, gcv)
        log_likelihood = compute_profile_likelihood(quadratics[1], log_determinants[1], design.df)
        return MixedModelFit(model, self.name, projector, float(log_likelihood) + design.log_jacobian)


def compute_likelihood_at_residual(model: MixedModel, residual_variance: float) -> float:
    """Maximize the restricted log likelihood of a dense single-kernel `model` in vg, at a fixed `residual_variance`."""
    design, (projected, scale) = model.design, _project_record_kernel(model)
    system = _TridiagonalSystem(projected, scale or 1, design.compute_residuals(model.records.y), design.df)

    def compute_likelihood(node: float) -> float:
        ratio = compute_node_ratio(node)
        [quadratic], [log_determinant] = system.compute_likelihood_terms(np.array([ratio]))
        variance = residual_variance / ratio
        return float(-(design.df * np.log(2 * np.pi * variance) + log_determinant + quadratic / variance) / 2)

    return (
        compute_likelihood(maximize_on_grid(compute_likelihood, [0], RATIO_NODES, half_width=2)) + design.log_jacobian
    )


def _project_record_kernel(model: MixedModel) -> tuple[FloatArray, float]:
    kernel = build_record_kernel(model)
    assert isinstance(kernel, np.ndarray)
    return project_kernel(kernel, model.design.basis)


class _TridiagonalSystem:
    """The tridiagonal form of the projected kernel at unit scale."""

    def __init__(self, projected: FloatArray, scale: float, residuals: FloatArray, df: int) -> None:
        n = len(residuals)
        bordered = np.zeros((n + 1, n + 1), order="F")
        np.divide(projected.T, scale, out=bordered[:n, :n])
        bordered[:n, n] = residuals
        diagonal, off_diagonal = tridiagonalize_in_place(bordered)
        off_diagonal[-1] = 0  # joins copies of T, one for each lambda, into one block-diagonal matrix
        self._diagonal, self._off_diagonals = diagonal[:n], np.tile(off_diagonal, len(RATIO_NODES))
        self._sum_squares, self._df = residuals @ residuals, df

    def compute_likelihood_terms(self, ratios: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute y'Py and sum log(s + lambda) at each of `ratios`."""
        n = len(self._diagonal)
        pivots = dpttrf((self._diagonal + ratios[:, None]).ravel(), self._off_diagonals[: n * len(ratios) - 1])[0]
        pivots = np.maximum(pivots.reshape(-1, n), ratios[:, None])  # a bound that holds in exact arithmetic
        return self._sum_squares / pivots[:, -1], np.log(pivots).sum(axis=1) - (n - self._df) * np.log1p(ratios)

    def compute_likelihoods(self, ratios: FloatArray) -> FloatArray:
        """Compute the profile log likelihood at each of `ratios`."""
        return compute_profile_likelihood(*self.compute_likelihood_terms(ratios), self._df)


class _TridiagonalProjector(Projector):
    """The dense projector, with the GCV error known in advance."""

    def __init__(self, model: MixedModel, variance: float, ratio: float, scale: float, gcv: float) -> None:
        super().__init__(model, create_components(model, float(variance), float(ratio), scale))
        self._gcv = float(gcv)

    def compute_gcv(self) -> float:
        return self._gcv
