"""Monte Carlo REML for factor-analytic covariances, with no records x records matrix.

REML equates the quadratic forms A'KA and A'A to their expectations, where A is Py as a lines x strata matrix. The
expectations are estimated from responses simulated at the current parameters, always with the same random numbers.
The parameters are estimated with a truncated kernel. The BLUPs are then solved with the whole kernel.
"""

import numpy as np
lazy from scipy.optimize import Bounds, minimize

from gpviz.core.arrays import FloatArray
from gpviz.kernels.storage import Kernel, LowRankKernel
from gpviz.mixed.solvers.stratified import (
    MAX_RANK,
    Factors,
    Parameters,
    StratifiedProblem,
    StratifiedSolution,
    StratifiedSolver,
)
from gpviz.mixed.solvers.truncated import (
    TruncatedKernel,
    TruncatedSystem,
    build_sparse_design,
    run_conjugate_gradients,
    truncate_kernel,
)
from gpviz.runtime.progress import track_stage

_KERNEL_RANK = 256
_SIMULATED_CELL_COUNT = 100_000  # lines x strata x simulations, within the next two limits
_MIN_SIMULATIONS, _MAX_SIMULATIONS = 3, 24
_MAX_ITERATIONS = 40
_RANK_INTERVAL = 2  # iterations between attempts to add a factor
_MIN_GAIN_SCALE = 0.5  # the estimate is too low if most pairs of strata share no line
_TOLERANCE = 0.05  # on the gain in log likelihood of an iteration, for each stratum
_ESTIMATION_TOLERANCE, _BLUP_TOLERANCE, _PRECONDITIONER_TOLERANCE = 3e-3, 1e-3, 1e-3  # of conjugate gradients
_MIN_VARIANCES = 0.0, 0.01  # the specific variances of the two terms; the second bounds the condition number


class MonteCarloSolver(StratifiedSolver):
    """The iterative solver. It does not compute the likelihood, which is NaN in its fits."""

    name = "monte_carlo"

    def _solve_problem(self, problem: StratifiedProblem) -> StratifiedSolution:
        with track_stage("Estimating covariances", _MAX_ITERATIONS) as stage:
            kernel = problem.kernel if isinstance(problem.kernel, LowRankKernel) else problem.kernel.astype(np.float32)
            truncated, design = (
                truncate_kernel(kernel, problem.kernel_scale, _KERNEL_RANK),
                build_sparse_design(problem),
            )
            simulator, parameters, effects = _Simulator(problem, truncated), problem.create_start(1), None
            for iteration in range(1, _MAX_ITERATIONS + 1):
                system = TruncatedSystem(problem, truncated, design, parameters)
                responses = np.column_stack([problem.y, simulator.simulate_responses(system, parameters)])
                duals, effects = system.apply_projector(responses, _ESTIMATION_TOLERANCE, effects)
                forms = _compute_quadratic_forms(problem.sum_by_cell(duals.astype(np.float32)), truncated)
                may_add_factor = iteration > _RANK_INTERVAL and iteration % _RANK_INTERVAL == 0
                steps = map(_ScoringStep, parameters, forms, _MIN_VARIANCES, problem.prior_precisions, strict=True)
                (genetic, genetic_gain), (line, line_gain) = (
                    step.update_factors(may_add_factor and rank is None)
                    for step, rank in zip(steps, problem.ranks, strict=True)
                )
                parameters = genetic, line
                stage.advance()
                if may_add_factor and genetic_gain + line_gain < _TOLERANCE * problem.n_strata:
                    break
            system = TruncatedSystem(problem, truncated, design, parameters)
            dual_coefficients, converged = _solve_whole_kernel(problem, kernel, system, parameters)
        return StratifiedSolution(parameters, dual_coefficients, np.nan, converged)


class _Simulator:
    """Fixed standard normal variates, which are scaled to responses at any parameters."""

    def __init__(self, problem: StratifiedProblem, kernel: TruncatedKernel) -> None:
        line_count, rng = len(problem.kernel), np.random.default_rng(0)
        count = np.clip(_SIMULATED_CELL_COUNT // (line_count * problem.n_strata), _MIN_SIMULATIONS, _MAX_SIMULATIONS)
        max_rank = max(MAX_RANK, *(rank or 0 for rank in problem.ranks))
        self._problem, self._remainder = problem, kernel.remainder
        self._effects = rng.standard_normal((len(kernel.eigenvalues), problem.n_strata, count))
        self._line_scores = rng.standard_normal((2, max_rank, line_count, count))
        self._errors = rng.standard_normal((len(problem.y), count))

    def simulate_responses(self, system: TruncatedSystem, parameters: Parameters) -> FloatArray:
        """Return records x simulations responses with the covariance of `system`."""
        problem = self._problem
        responses = system.expand_effects(self._effects) + np.sqrt(system.diagonal)[:, None] * self._errors
        for factors, scores, variance in zip(parameters, self._line_scores, (self._remainder, 1), strict=True):
            for loadings, factor_scores in zip(np.sqrt(variance) * factors.loadings.T, scores, strict=False):
                responses += loadings[problem.stratum, None] * factor_scores.take(problem.line, axis=0)
        return responses


def _compute_quadratic_forms(cell_duals: FloatArray, kernel: TruncatedKernel) -> tuple[FloatArray, FloatArray]:
    """Compute A'KA and A'A, each responses x strata x strata, from `cell_duals`, lines x strata x responses."""
    duals = np.ascontiguousarray(cell_duals.transpose(2, 0, 1))
    projections = kernel.factor.T @ duals
    line_forms = (duals.mT @ duals).astype(float)
    return projections.mT @ projections + kernel.remainder * line_forms, line_forms


class _ScoringStep:
    """A quadratic model of the likelihood in one term's matrix G: tr(gradient Δ) / 2 - tr(WΔWΔ) / 4.

    For one stratum, the metric W gives MacKay's update, which multiplies G by the ratio of the observed quadratic
    form to its expectation. That is never longer than a Fisher scoring step, so it needs no line search.
    """

    def __init__(self, factors: Factors, forms: FloatArray, min_variance: float, prior_precision: float) -> None:
        self._prior_precision = prior_precision
        self._factors, self._min_variance, self._matrix = factors, min_variance, factors.build_matrix()
        expected, identity = forms[1:].mean(axis=0), np.eye(len(self._matrix))
        self._gradient, self._deviations = forms[0] - expected, forms[1:] - expected
        root = np.linalg.cholesky(expected + (1e-4 * expected.diagonal().mean() + 1e-9) * identity)
        degrees_of_freedom, vectors = np.linalg.eigh(root.T @ self._matrix @ root)
        self._metric_root = root @ vectors / (degrees_of_freedom.clip(0) + 1) ** 0.25
        self._metric = self._metric_root @ self._metric_root.T

    def update_factors(self, may_add_factor: bool) -> tuple[Factors, float]:
        """Return the maximum of the model and its gain, with one more factor if that is allowed and lowers the AIC."""
        factors, gain = self._maximize_model(self._factors)
        if may_add_factor and (parameter_count := factors.count_added_parameters()):
            gradient = self._gradient - self._metric @ (factors.build_matrix() - self._matrix) @ self._metric
            larger_factors, larger_gain = self._maximize_model(factors.add_factor(gradient))
            if larger_gain - gain > parameter_count * max(self._estimate_gain_scale(), _MIN_GAIN_SCALE):
                return larger_factors, np.inf
        return factors, gain

    def _estimate_gain_scale(self) -> float:
        """Estimate the model's gain for each unit of log likelihood, from the simulations, whose true G is known."""
        inverse_root, (count, n_strata, _) = np.linalg.inv(self._metric_root), self._deviations.shape
        squares = np.square(inverse_root @ self._deviations @ inverse_root.T).sum()
        return float(squares / (count - 1) * (1 + 1 / count) / (n_strata * (n_strata + 1)))

    def _maximize_model(self, start: Factors) -> tuple[Factors, float]:
        n_strata, diagonal = len(self._matrix), self._metric.diagonal()
        curvatures = np.concatenate([diagonal**2, np.tile(diagonal * diagonal.mean(), start.rank)])
        scales = np.sqrt(curvatures + self._prior_precision)
        initial_penalty = self._factors.compute_penalty(self._prior_precision).value

        def compute_loss(vector: FloatArray) -> tuple[float, FloatArray]:
            factors = Factors.from_vector(vector / scales, n_strata)
            change = factors.build_matrix() - self._matrix
            slope = self._metric @ change @ self._metric - self._gradient
            derivatives = Factors(slope @ factors.loadings, slope.diagonal() / 2).to_vector()
            penalty = factors.compute_penalty(self._prior_precision)
            loss = np.vdot(slope - self._gradient, change) / 4 + penalty.value - initial_penalty
            return float(loss), (derivatives + penalty.gradient) / scales

        lower = Factors(np.full(start.loadings.shape, -np.inf), np.full(n_strata, self._min_variance)).to_vector()
        result = minimize(
            compute_loss,
            np.maximum(start.to_vector(), lower) * scales,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(lower * scales, np.inf),
            options={"maxiter": 25, "ftol": 1e-4},
        )
        return Factors.from_vector(result.x / scales, n_strata), -float(result.fun)


def _solve_whole_kernel(
    problem: StratifiedProblem, kernel: Kernel, system: TruncatedSystem, parameters: Parameters
) -> tuple[FloatArray, bool]:
    """Return Py for the whole `kernel`, with the projector of `system` as the preconditioner."""
    genetic, line = parameters
    genetic_matrix, diagonal = genetic.build_matrix() / problem.kernel_scale, problem.compute_diagonal(line)

    def multiply_covariance(values: FloatArray) -> FloatArray:
        cells = problem.sum_by_cell(values[:, 0])
        products = kernel @ cells.astype(np.float32) @ genetic_matrix + cells @ line.loadings @ line.loadings.T
        return products[problem.line, problem.stratum, None] + diagonal[:, None] * values

    solution, converged = run_conjugate_gradients(
        multiply_covariance,
        lambda residual: system.apply_projector(residual, _PRECONDITIONER_TOLERANCE)[0],
        problem.y[:, None],
        None,
        _BLUP_TOLERANCE,
    )
    return solution[:, 0], converged
