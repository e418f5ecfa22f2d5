"""The integer program behind a mating plan, and the bound from its continuous relaxation."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import optimize, sparse
lazy from scipy.special import expit

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.crosses.search import anneal_plan, enumerate_plans
from gpviz.runtime.progress import check_cancelled

_ANNEALING_STEPS = 60_000
_FINAL_EFFORT = 5  # the final plan is annealed this many times as long as a point of the frontier
_MAX_NODE_COUNT = 5_000_000
_SMOOTHING_WIDTHS = (0.3, 0.05, 0.01, 0.001)  # in standard deviations of the values
_MAX_MULTIPLIER = 1e3  # the dual of an infeasible problem is unbounded
_WORKING_SET_STEP = 1500
_TOLERANCE = 1e-9


class Solution(NamedTuple):
    """A `plan`, an upper `bound` on the total of `values`, and whether no plan is better."""

    plan: IntArray
    bound: float
    is_optimal: bool


@dataclass(frozen=True, eq=False)
class MatingProblem:
    """Choose `size` different `pairs` to maximize the total of `values`, under a limit on group coancestry.

    A plan is an array of indices into `pairs`. `required_uses` counts each parent's uses in crosses that are already
    chosen, which count towards `min_uses`, `max_uses` and the coancestry. Parents should be ordered best first.
    """

    values: FloatArray
    pairs: IntArray
    coancestry: FloatArray
    size: int
    required_uses: IntArray
    min_uses: IntArray
    max_uses: IntArray

    @property
    def _total_uses(self) -> int:
        return 2 * self.size + int(self.required_uses.sum())

    @cached_property
    def _value_scale(self) -> float:
        return float(self.values.std()) or 1.0

    @cached_property
    def _scores(self) -> FloatArray:
        return (self.values - self.values.mean()) / self._value_scale

    @cached_property
    def _cross_index(self) -> IntArray:
        index, (first, second) = np.full(self.coancestry.shape, -1), self.pairs.T
        index[first, second] = index[second, first] = np.arange(len(first))
        return index

    def count_uses(self, plan: IntArray) -> IntArray:
        """Count each parent's uses in `plan` and in the required crosses."""
        return self.required_uses + np.bincount(self.pairs[plan].ravel(), minlength=len(self.coancestry))

    def compute_group_coancestry(self, plan: IntArray) -> float:
        """Compute c'Fc for the parents' contributions c to `plan`."""
        contributions = self.count_uses(plan) / self._total_uses
        return float(contributions @ self.coancestry @ contributions)

    def maximize_without_limit(self) -> IntArray | None:
        """Return the best plan at any coancestry, or None if no plan satisfies the limits on uses."""
        plan = np.argsort(-self.values, kind="stable")[: self.size]
        uses = self.count_uses(plan)
        if ((self.min_uses <= uses) & (uses <= self.max_uses)).all():
            return plan
        if not self.size:
            return None
        crosses = self._list_undominated_crosses()
        if (cross_count := len(crosses)) < self.size:
            return None
        cells = self.pairs[crosses].ravel(), np.arange(2 * cross_count) // 2
        incidence = sparse.csr_array((np.ones(2 * cross_count), cells), shape=(len(uses), cross_count))
        constraints = [
            (incidence, self.min_uses - self.required_uses, self.max_uses - self.required_uses),
            (np.ones(cross_count), self.size, self.size),
        ]
        result = optimize.milp(
            -self._scores[crosses], constraints=constraints, integrality=1, bounds=(0, 1), options={"mip_rel_gap": 0}
        )
        return None if result.x is None else crosses[result.x > 0.5]

    def _list_undominated_crosses(self) -> IntArray:
        """Return a subset of the crosses that contains a best plan, if coancestry is not limited.

        A plan has at most 2 `size` parents. Without minimum uses, any other cross can therefore be replaced by a better
        one with parents that the rest of the plan does not use.
        """
        order = np.argsort(-self.values, kind="stable")
        order = order[(self.max_uses > self.required_uses)[self.pairs[order]].all(axis=1)]
        if (self.min_uses > self.required_uses).any():
            return order
        parents = pd.Series(self.pairs[order].ravel())
        partner_ranks = parents.groupby(parents).cumcount().to_numpy().reshape(-1, 2)
        return order[partner_ranks.max(axis=1) < 2 * self.size][: 4 * self.size**2]

    def improve_plan(self, plan: IntArray, limit: float, effort: int = 1) -> IntArray:
        """Improve `plan`, which satisfies the limits on uses, under the group coancestry `limit`."""
        return self._run_annealing(plan, self._scores, (limit + _TOLERANCE) * self._total_uses**2, effort)

    def minimize_coancestry(self, plan: IntArray) -> IntArray:
        """Return the plan with the lowest group coancestry that annealing finds from `plan`."""
        plan = self._run_annealing(
            plan, np.zeros(len(self.values)), self.coancestry.min() * self._total_uses**2, _FINAL_EFFORT
        )
        return self.improve_plan(plan, self.compute_group_coancestry(plan))

    def _run_annealing(self, plan: IntArray, scores: FloatArray, limit: float, effort: int) -> IntArray:
        check_cancelled()
        if not self.size:
            return plan
        arrays = scores, self.pairs, self._cross_index, self.coancestry, self.min_uses, self.max_uses
        step_count = effort * _ANNEALING_STEPS * max(self.size // 10, 1)
        return anneal_plan(*map(np.array, arrays), limit, plan.copy(), self.count_uses(plan), step_count)

    def optimize_plan(self, plan: IntArray, limit: float) -> Solution | None:
        """Anneal `plan`, and improve it by branch and bound. Return None if no plan within `limit` is found."""
        plan = self.improve_plan(plan, limit, _FINAL_EFFORT)
        is_feasible = self.compute_group_coancestry(plan) <= limit + _TOLERANCE
        if not self.size:
            return Solution(plan, 0.0, True) if is_feasible else None
        bounds = self._compute_cross_bounds(plan, limit + _TOLERANCE)
        order = np.argsort(-bounds, kind="stable")
        improved_plan, is_complete = enumerate_plans(
            *map(np.array, (self._scores[order], bounds[order], self.pairs[order], self.coancestry)),
            *map(np.array, (self.min_uses, self.max_uses)),
            (limit + _TOLERANCE) * self._total_uses**2,
            np.array(self.required_uses),
            self.size,
            self._scores[plan].sum() if is_feasible else -np.inf,
            _MAX_NODE_COUNT,
        )
        if not is_feasible and not len(improved_plan):
            return None
        bound = self._value_scale * bounds[order[: self.size]].sum() + self.size * self.values.mean()
        return Solution(order[improved_plan] if len(improved_plan) else plan, float(bound), is_complete)

    def _compute_cross_bounds(self, plan: IntArray, limit: float) -> FloatArray:
        """Return a value for each cross, whose sum over any feasible plan, whole or fractional, bounds its scores.

        They come from the Lagrangian dual of the continuous relaxation, in which the limit is |R'uses + b| <= radius.
        Any multipliers give a valid bound, so the dual is smoothed to find good ones, and then evaluated exactly.
        """
        row_means = self.coancestry.mean(axis=1)
        mean, parent_count, total_uses = row_means.mean(), len(row_means), self._total_uses
        eigenvalues, vectors = np.linalg.eigh(self.coancestry - row_means - row_means[:, None] + mean)
        is_retained = eigenvalues > 1e-7 * max(eigenvalues[-1], 1)
        roots, vectors = np.sqrt(eigenvalues[is_retained]), vectors[:, is_retained]
        offsets = total_uses * (row_means @ vectors) / roots
        radius = np.sqrt(max(float(total_uses**2 * (limit - mean) + offsets @ offsets), 0))

        def compute_prices(multipliers: FloatArray) -> tuple[FloatArray, float, FloatArray]:
            """Return the price of using each parent, the dual's other terms, and the norm term's gradient."""
            upper, lower, direction = np.split(multipliers[1:], [parent_count, 2 * parent_count])
            prices, norm = vectors @ direction + upper - lower, np.hypot(np.linalg.norm(direction / roots), 1e-9)
            constant = radius * norm - direction @ (offsets / roots) - prices @ self.required_uses
            constant += upper @ self.max_uses - lower @ self.min_uses
            gradient = radius * direction / roots**2 / norm - offsets / roots
            return prices, float(constant), gradient

        def evaluate_dual(
            multipliers: FloatArray, width: float, scores: FloatArray, pairs: IntArray
        ) -> tuple[float, FloatArray]:
            check_cancelled()
            prices, constant, gradient = compute_prices(multipliers)
            margins = (scores - prices[pairs[:, 0]] - prices[pairs[:, 1]] - multipliers[0]) / width
            active = np.flatnonzero(margins > -30)
            fractions = expit(margins[active])
            uses = self.required_uses + np.bincount(pairs[active].ravel(), fractions.repeat(2), parent_count)
            value = self.size * multipliers[0] + width * np.logaddexp(0, margins[active]).sum() + constant
            gradients = self.max_uses - uses, uses - self.min_uses, gradient - uses @ vectors
            return value, np.concatenate([[self.size - fractions.sum()], *gradients])

        multipliers, candidates = np.zeros(1 + 2 * parent_count + len(roots)), [self._scores]
        is_nonnegative = np.repeat([False, True, False], [1, 2 * parent_count, len(roots)])
        box = optimize.Bounds(np.where(is_nonnegative, 0, -_MAX_MULTIPLIER), _MAX_MULTIPLIER)
        # The multipliers are fitted to a working set: the crosses of `plan`, and the best ones at each stage's prices.
        is_working = np.isin(np.arange(len(self.pairs)), plan)
        for width in _SMOOTHING_WIDTHS:
            is_working[np.argsort(-candidates[-1])[: _WORKING_SET_STEP + self.size]] = True
            arguments = width, self._scores[is_working], self.pairs[is_working]
            multipliers = optimize.minimize(
                evaluate_dual, multipliers, arguments, "L-BFGS-B", jac=True, bounds=box, options={"maxiter": 60}
            ).x
            prices, constant, _ = compute_prices(multipliers)
            candidates.append(self._scores - prices[self.pairs].sum(axis=1) + constant / self.size)
        return min(candidates, key=lambda bounds: np.partition(bounds, -self.size)[-self.size :].sum())
