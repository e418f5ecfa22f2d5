"""Minimization of sum |Aw - 1| over w >= 0, for a q x q matrix A of squared correlations.

This is a linear program. Its dual maximizes sum(y) subject to Ay <= 0 and |y| <= 1. Mehrotra's interior-point method
solves it in about ten iterations. Each costs q m² for m columns, and most weights converge to zero, so the iterations
use a working set: a column enters when it violates its dual constraint, and leaves when its weight is negligible. The
stopping rule checks all columns, so the working set and single precision affect the runtime but not the accuracy.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.progress import check_cancelled

_RELATIVE_GAP = 0.009
_GAP_PER_MARKER = 0.9e-4
_MAX_ITERATIONS = 80
_PRUNING_R2 = 0.3  # of columns with at least this r², only one enters the working set in an iteration
_REMOVAL_THRESHOLD = 30  # a column may leave if its contribution to the fit is under this multiple of the barrier
_MAX_REMOVALS = 2  # for each column, so that the working set cannot cycle
_STEP_DAMPING = 0.97  # the fraction of the distance to the boundary that a step covers
_PANEL_WIDTH = 192


@dataclass(frozen=True)
class WeightSolution:
    """The weights w, their error sum |Aw - 1|, and a lower bound on the error of any weights."""

    weights: FloatArray
    error: float
    lower_bound: float


def solve_least_absolute_weights(r2: FloatArray) -> WeightSolution:
    """Find weights whose error is provably within 1% + 0.0001 q of the minimum. `r2` is q x q, in float32."""
    q, tagging = len(r2), r2.sum(axis=1, dtype=np.float64)
    iterate = _InteriorPoint(r2, tagging)
    best_weights, best_error, lower_bound = np.zeros(q), float(q), 0.0
    for iteration in range(_MAX_ITERATIONS):
        dual_constraints = _multiply_float32(r2, iterate.y)
        violation = max((dual_constraints / tagging).max(), 0)  # subtracting it from y and rescaling makes y feasible
        lower_bound = max(lower_bound, (iterate.y - violation).sum() / (1 + violation))
        if (error := np.abs(iterate.residual).sum()) < best_error:
            best_weights[:], best_error = np.bincount(iterate.columns, iterate.w, q), error
        if best_error <= (max_error := (1 + _RELATIVE_GAP) * lower_bound + _GAP_PER_MARKER * q):
            break
        if iteration:
            iterate.update_working_set(dual_constraints)
        iterate.take_step(dual_constraints)
    weights, final_error = _prune_weights(r2, best_weights, tagging, max(max_error, best_error))
    return WeightSolution(weights, float(final_error), float(min(lower_bound, final_error)))


def _multiply_float32(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    """Compute `matrix @ vector` in float32, and return it as float64."""
    return (matrix @ vector.astype(np.float32)).astype(np.float64)


def _prune_correlated_columns(r2: FloatArray, candidates: IntArray) -> IntArray:
    """Return `candidates` in order, without those whose r² with an earlier selected one is `_PRUNING_R2` or more."""
    is_eligible, selected = np.ones(len(r2), dtype=bool), []
    for column in candidates.tolist():
        if is_eligible[column]:
            selected.append(column)
            is_eligible &= r2[column] < _PRUNING_R2
    return np.array(selected, dtype=np.int64)


def _prune_weights(
    r2: FloatArray, weights: FloatArray, tagging: FloatArray, max_error: float
) -> tuple[FloatArray, float]:
    """Set as many of the smallest `weights` to zero as `max_error` permits, and return them with their error.

    This is needed because an interior point has no exact zeros.
    """
    support = np.flatnonzero(weights)
    contributions = weights[support] * tagging[support]
    cutoffs = contributions.mean() * np.array([0.3, 0.1, 0.03, 0.01, 0.001, 0])
    pruned_weights = weights[support] * (contributions >= cutoffs[:, None])
    errors = np.abs(pruned_weights.astype(np.float32) @ r2[support] - 1).sum(axis=1, dtype=np.float64)
    cutoff_index = np.argmax(errors <= max(max_error, errors[-1]))
    return np.bincount(support, pruned_weights[cutoff_index], len(weights)), errors[cutoff_index]


class _InteriorPoint:
    """A primal-dual iterate on the working set `columns`.

    The constraints Aw + deficit - surplus = 1 and Ay + slack = 0 hold only at convergence.
    """

    def __init__(self, r2: FloatArray, tagging: FloatArray) -> None:
        self.r2, self.tagging = r2, tagging
        self.columns = _prune_correlated_columns(r2, np.argsort(tagging, kind="stable"))
        self.removal_counts = np.zeros(len(r2), dtype=np.int64)
        self.ridge = 1e-6
        rows = r2[self.columns]
        self.w = np.ones(len(rows))
        for _ in range(5):  # multiplicative updates bring Aw near 1 and keep w positive
            self.w *= _multiply_float32(rows, 1 / _multiply_float32(rows.T, self.w)) / tagging[self.columns]
        self.residual = 1 - _multiply_float32(rows.T, self.w)
        self.deficit = np.maximum(self.residual, 0) + np.abs(self.residual).mean()
        self.surplus = self.deficit - self.residual
        self.y = np.zeros(len(r2))
        self.slack = (self.deficit + self.surplus).mean() / 2 / self.w

    def _stack_complementary_pairs(self) -> tuple[FloatArray, FloatArray]:
        """Return the primal and dual variables whose elementwise products converge to zero."""
        primal = np.concatenate([self.w, self.deficit, self.surplus])
        return primal, np.concatenate([self.slack, 1 - self.y, 1 + self.y])

    def update_working_set(self, dual_constraints: FloatArray) -> None:
        """Remove columns with negligible weight, and add those where `dual_constraints` (Ay) is positive."""
        barrier = np.multiply(*self._stack_complementary_pairs()).mean()
        columns, tagging = self.columns, self.tagging
        is_retained = self.w * tagging[columns] > _REMOVAL_THRESHOLD * barrier
        is_retained |= dual_constraints[columns] > -self.slack / 2
        is_retained |= (self.removal_counts[columns] >= _MAX_REMOVALS) | (self.w >= np.quantile(self.w, 0.9))
        self.removal_counts[columns[~is_retained]] += 1
        violations = dual_constraints / tagging
        violations[columns] = 0
        violated_columns = np.argsort(-violations, kind="stable")[: np.count_nonzero(violations > 0)]
        new_columns = _prune_correlated_columns(self.r2, violated_columns)
        median_slack = np.median((self.slack / tagging[columns])[is_retained])
        new_slack = np.maximum(dual_constraints[new_columns], median_slack * tagging[new_columns])
        self.columns = np.concatenate([columns[is_retained], new_columns])
        self.w = np.concatenate([self.w[is_retained], barrier / new_slack])
        self.slack = np.concatenate([self.slack[is_retained], new_slack])

    def take_step(self, dual_constraints: FloatArray) -> None:
        """Take one predictor-corrector step, given `dual_constraints` (Ay)."""
        m, q = len(self.w), len(self.y)
        primal, dual = self._stack_complementary_pairs()
        ratio = primal / dual
        scaling = (ratio[m : m + q] + ratio[m + q :]) ** -0.5
        rows = self.r2[self.columns]
        residual = 1 - _multiply_float32(rows.T, self.w)
        rows *= scaling.astype(np.float32)
        while (factor := _factorize_normal_matrix(rows, 1 / ratio[:m], self.ridge)) is None:
            self.ridge *= 10

        def solve_newton_step(products: FloatArray) -> tuple[FloatArray, FloatArray, float, float]:
            """Return the primal and dual steps toward primal * dual = `products`, and their feasible lengths."""
            target = products / dual
            gap = scaling * (residual - target[m : m + q] + target[m + q :])
            right_side = _multiply_float32(rows, gap) + dual_constraints[self.columns] + products[:m] / self.w
            dw = lapack.spotrs(factor.T, right_side.astype(np.float32))[0].astype(np.float64)
            dy = scaling * (gap - _multiply_float32(rows.T, dw))
            d_dual = np.concatenate([(target[:m] - self.w - dw) / ratio[:m], -dy, dy])
            d_primal = target - primal - ratio * d_dual
            return d_primal, d_dual, 1 / max(1, (-d_primal / primal).max()), 1 / max(1, (-d_dual / dual).max())

        barrier = (primal * dual).mean()
        d_primal, d_dual, primal_length, dual_length = solve_newton_step(np.zeros(len(primal)))
        centering = min(1, ((primal + primal_length * d_primal) * (dual + dual_length * d_dual)).mean() / barrier) ** 3
        d_primal, d_dual, primal_length, dual_length = solve_newton_step(centering * barrier - d_primal * d_dual)
        d_primal *= _STEP_DAMPING * primal_length
        d_dual *= _STEP_DAMPING * dual_length
        self.w, self.deficit, self.surplus = np.split(primal + d_primal, [m, m + q])
        self.slack += d_dual[:m]
        self.y += d_dual[m + q :]
        self.residual = residual - _multiply_float32(rows.T, d_primal[:m]) / scaling


def _factorize_normal_matrix(rows: FloatArray, diagonal: FloatArray, ridge: float) -> FloatArray | None:
    """Return the lower Cholesky factor of `rows @ rows.T + diag(diagonal)`, or None if it is numerically indefinite.

    The diagonal of the product is inflated by the fraction `ridge`. The factorization is blocked because NumPy would
    use double precision, SciPy would hold the GIL throughout, and neither could be cancelled.
    """
    factor = np.zeros((len(rows), len(rows)), dtype=np.float32)
    for start in range(0, len(rows), _PANEL_WIDTH):
        check_cancelled()
        columns = slice(start, start + _PANEL_WIDTH)
        panel = rows[start:] @ rows[columns].T
        width = panel.shape[1]
        panel[range(width), range(width)] = panel.diagonal() * (1 + ridge) + diagonal[columns]
        panel -= factor[start:, :start] @ factor[columns, :start].T
        diagonal_block, status = lapack.spotrf(panel[:width], lower=True)
        if status:
            return None
        factor[columns, columns] = diagonal_block
        factor[start + width :, columns] = panel[width:] @ lapack.strtri(diagonal_block, lower=True)[0].T
    return factor
