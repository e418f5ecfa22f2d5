"""Exact REML for factor-analytic covariances, by damped average-information steps on the dense covariance matrix."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.kernels.storage import subset_dense_kernel
from gpviz.mixed.design import WeightedDesign
from gpviz.mixed.optimization import compute_bounded_step
from gpviz.mixed.solvers.lapack import factorize_in_place, invert_factorized, solve_factorized
from gpviz.mixed.solvers.stratified import Factors, Parameters, StratifiedProblem, StratifiedSolution, StratifiedSolver
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled, track_stage

_MAX_ITERATIONS = 300
_MAX_DAMPING_TRIALS = 20
_MIN_RESIDUAL_VARIANCE = 1e-6
_TOLERANCE = 1e-7  # on the gain in log likelihood that the next step predicts
_SELECTION_TOLERANCE = 0.02  # the same, if a rank is selected: far below the differences that AIC resolves
_REMAINING_GAIN_RATIO = 4  # bounds the remaining gain in log likelihood, relative to that of the next step


class FactorAnalyticSolver(StratifiedSolver):
    """The dense solver. Its time is cubic in the number of records."""

    name = "factor_analytic"

    def _solve_problem(self, problem: StratifiedProblem) -> StratifiedSolution:
        require_memory(48 * len(problem.y) ** 2, f"The covariance matrix of {len(problem.y):,} records")
        open_terms = [index for index in (1, 0) if problem.ranks[index] is None]
        tolerance = _SELECTION_TOLERANCE if open_terms else _TOLERANCE
        system = _DenseSystem(problem)
        with track_stage("Estimating covariances"):
            best, converged = _maximize_likelihood(_Evaluation(system, problem.create_start(0)), tolerance)
            while open_terms:
                index = open_terms.pop(0)
                if not (parameter_count := best.parameters[index].count_added_parameters()):
                    continue
                start = list(best.parameters)
                start[index] = start[index].add_factor(best.derivatives[2][index])
                threshold = best.objective + parameter_count  # at which the AIC is unchanged
                result = _maximize_likelihood(_Evaluation(system, (start[0], start[1])), tolerance, threshold)
                if result[0].objective > threshold:
                    best, converged = result
                    open_terms.append(index)
        return StratifiedSolution(best.parameters, best.dual_coefficients, best.log_likelihood, converged)


class _DenseSystem:
    """The arrays of a problem that do not depend on the parameters."""

    def __init__(self, problem: StratifiedProblem) -> None:
        self.problem = problem
        weights = problem.stratum_sds[problem.stratum] ** -2.0
        self.design = WeightedDesign.from_records(replace(problem.model.records, weights=weights))
        self.record_kernel = subset_dense_kernel(problem.kernel, problem.line) / problem.kernel_scale
        self.incidence = np.eye(problem.n_strata)[problem.stratum]
        self.line_pairs = np.nonzero(problem.line[:, None] == problem.line)
        self.stratum_pairs = problem.stratum[self.line_pairs[0]], problem.stratum[self.line_pairs[1]]


class _Evaluation:
    """The restricted likelihood at `parameters`, the penalized `objective`, and on demand its derivatives."""

    def __init__(self, system: _DenseSystem, parameters: Parameters) -> None:
        check_cancelled()
        problem, basis, (genetic, line) = system.problem, system.design.basis, parameters
        line = line._replace(specific=np.maximum(line.specific, _MIN_RESIDUAL_VARIANCE))
        self.system, self.parameters = system, (genetic, line)
        covariance = genetic.build_matrix()[:, problem.stratum].take(problem.stratum, axis=0)
        covariance *= system.record_kernel
        covariance[system.line_pairs] += (line.loadings @ line.loadings.T)[system.stratum_pairs]
        covariance.flat[:: len(covariance) + 1] += problem.compute_diagonal(line)
        self._factor = covariance.T
        factorize_in_place(self._factor)
        solved = solve_factorized(self._factor, np.column_stack([basis, problem.y]))
        fixed_factor = np.linalg.cholesky(basis.T @ solved[:, :-1])
        self._fixed_columns = np.linalg.solve(fixed_factor, solved[:, :-1].T).T  # P = V⁻¹ - CC' for these columns C
        self.dual_coefficients = solved[:, -1] - self._fixed_columns @ (problem.y @ self._fixed_columns)
        log_determinant = 2 * (np.log(self._factor.diagonal()).sum() + np.log(fixed_factor.diagonal()).sum())
        deviance = log_determinant + problem.y @ self.dual_coefficients + system.design.df * np.log(2 * np.pi)
        self.log_likelihood = float(system.design.log_jacobian - deviance / 2)
        pairs = zip(problem.prior_precisions, self.parameters, strict=True)
        self._penalties = [factors.compute_penalty(precision) for precision, factors in pairs]
        self.objective = self.log_likelihood - sum(penalty.value for penalty in self._penalties)

    @cached_property
    def derivatives(self) -> tuple[FloatArray, FloatArray, list[FloatArray]]:
        """The score and information of the parameter vector, and twice the gradient in each term's matrix."""
        system, problem, dual = self.system, self.system.problem, self.dual_coefficients
        projector, incidence = invert_factorized(self._factor), system.incidence
        projector -= self._fixed_columns @ self._fixed_columns.T
        cell_duals = problem.sum_by_cell(dual)
        products = [problem.kernel @ cell_duals / problem.kernel_scale, cell_duals]
        line_traces = np.zeros((problem.n_strata,) * 2)
        np.add.at(line_traces, system.stratum_pairs, projector[system.line_pairs])
        traces = incidence.T @ (projector * system.record_kernel) @ incidence, line_traces
        gradients = [cell_duals.T @ product - trace for product, trace in zip(products, traces, strict=True)]
        specific_scores = (
            gradients[0].diagonal() / 2,
            (problem.residual_scales * (dual**2 - projector.diagonal())) @ incidence / 2,
        )
        specific_variates = products[0][problem.line, problem.stratum], problem.residual_scales * dual
        scores, variates, curvatures = [], [], []
        for index, factors in enumerate(self.parameters):
            score = Factors(gradients[index] @ factors.loadings, specific_scores[index]).to_vector()
            scores.append(score - self._penalties[index].gradient)
            variates.append(incidence * specific_variates[index][:, None])
            rows = products[index][problem.line]
            variates += [
                incidence * (rows @ loadings)[:, None] + rows * loadings[problem.stratum, None]
                for loadings in factors.loadings.T
            ]
            # G is quadratic in the loadings. The concave part of that curvature keeps steps short near zero loadings.
            values, vectors = np.linalg.eigh(-gradients[index])
            centering = np.eye(problem.n_strata) - 1 / problem.n_strata
            priors = [(centering * weights) @ centering for weights in self._penalties[index].weights]
            curvatures += [priors[0], *(prior + (vectors * values.clip(0)) @ vectors.T for prior in priors[1:])]
        variate_matrix = np.hstack(variates)
        information = variate_matrix.T @ (projector @ variate_matrix) / 2
        for index, curvature in enumerate(curvatures):
            span = slice(index * problem.n_strata, (index + 1) * problem.n_strata)
            information[span, span] += curvature
        return np.concatenate(scores), information, gradients


def _maximize_likelihood(
    current: _Evaluation, tolerance: float, threshold: float = -np.inf
) -> tuple[_Evaluation, bool]:
    """Ascend from `current`, and return the last point and whether it converged. Stop if `threshold` is unreachable."""
    system, damping = current.system, 0.02
    n_strata, split_index = system.problem.n_strata, len(current.parameters[0].to_vector())
    lower = np.concatenate(
        [
            Factors(np.full(factors.loadings.shape, -np.inf), np.full(n_strata, min_variance)).to_vector()
            for factors, min_variance in zip(current.parameters, (0, _MIN_RESIDUAL_VARIANCE), strict=True)
        ]
    )
    for iteration in range(_MAX_ITERATIONS):
        score, information, _ = current.derivatives
        vector = np.concatenate([factors.to_vector() for factors in current.parameters])
        for _ in range(_MAX_DAMPING_TRIALS):
            # The ridge bounds the step in directions that the data do not determine.
            curvature = information + (damping + 1e-6) * np.eye(len(vector))
            step = compute_bounded_step(score, curvature, damping, lower - vector, np.full(len(vector), np.inf))
            predicted_gain = step @ (score - information @ step / 2)
            is_unreachable = current.objective + _REMAINING_GAIN_RATIO * predicted_gain < threshold
            if abs(predicted_gain) < tolerance or (is_unreachable and iteration > 1):
                return current, True
            genetic, line = np.split(np.maximum(vector + step, lower), [split_index])
            candidate = _Evaluation(
                system, (Factors.from_vector(genetic, n_strata), Factors.from_vector(line, n_strata))
            )
            if (gain := candidate.objective - current.objective) > 0:
                damping = damping / 5 if gain > 0.5 * predicted_gain else max(2 * damping, 0.02)
                current = candidate
                break
            damping = max(8 * damping, 0.1)
        else:
            return current, True
    return current, False
