"""Mating plans: the most useful set of crosses under a limit on the parents' group coancestry."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.crosses.mating_problem import MatingProblem, Solution
from gpviz.crosses.prediction import CrossPrediction, predict_crosses
from gpviz.errors import InputError, validate_integer
from gpviz.messages import Option, format_count
from gpviz.runtime.cache import cached

type UseLimit = int | Mapping[str, int] | None

DEFAULT_DIVERSITY = 0.5
_FRONTIER_POINT_COUNT = 21


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MatingPlan(Result):
    """The chosen crosses, with their expected gain and their cost in diversity.

    Attributes
    ----------
    table : DataFrame
        One row for each chosen cross, with the columns of `CrossPrediction.table`: `parent1`, `parent2`, `mean`, `sd`,
        `usefulness`, `true_sd`, `coancestry` and those of any traits.
    contributions : DataFrame
        Each used parent's `line`, its GEBV or index `value`, its number of `crosses`, and its `contribution`.
    frontier : DataFrame
        The `coancestry` and mean `usefulness` of the best plans found, from the most diverse to the most useful.
    usefulness : float
        The mean usefulness of the chosen crosses.
    coancestry : float
        The group coancestry of the parents: the fraction of the panel's expected heterozygosity that the plan loses.
    max_coancestry : float
        The limit on `coancestry`.
    bound : float
        An upper bound on `usefulness` from the continuous relaxation, in which fractions of crosses are allowed.
    gap : float
        `bound` minus `usefulness`.
    is_optimal : bool
        Whether branch and bound proved that no plan is better.
    crosses : CrossPrediction
        All candidate crosses.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=80, n_markers=200, selfing=8)
    >>> plan = gpviz.plan_matings(data, size=4, n_parents=10, recombination_rate=2)
    >>> plan.is_optimal, plan.gap >= 0
    (True, True)
    """

    contributions: pd.DataFrame
    frontier: pd.DataFrame
    usefulness: float
    coancestry: float
    max_coancestry: float
    bound: float
    is_optimal: bool
    crosses: CrossPrediction

    @property
    def gap(self) -> float:
        """The most by which any plan within the limits could exceed `usefulness`."""
        return max(self.bound - self.usefulness, 0.0)

    def describe_plan(self) -> str:
        """Return a sentence with the numbers of crosses and parents, the usefulness and the coancestry."""
        measure = "usefulness" if self.crosses.has_variance else "GEBV"
        return (
            f"The plan has {format_count(len(self.table), 'cross', 'crosses')} among {len(self.contributions)} "
            f"parents, with a mean {measure} of {self.usefulness:.4g} for {self.crosses.criterion} and a group "
            f"coancestry of {self.coancestry:z.3f} (limit {self.max_coancestry:z.3f})."
        )

    def describe_gap(self) -> str:
        """Return a sentence with the gap to the relaxation's bound."""
        proof = ", and no plan of whole crosses is better" if self.is_optimal else ""
        return f"It is {round(self.gap, 9):.2g} below the bound of the continuous relaxation{proof}."

    def summary(self) -> str:
        """Return the plan's gain, diversity and gap, with the assumptions and any warnings."""
        sentences = [self.describe_plan(), self.describe_gap(), self.crosses.describe_assumptions()]
        return " ".join(filter(None, [*sentences, *map(str, self.crosses.warnings)]))


@record_provenance
def plan_matings(
    data: Dataset,
    *,
    size: int = 10,
    max_coancestry: float | None = None,
    diversity: float | None = None,
    max_uses: UseLimit = None,
    min_uses: UseLimit = None,
    required: Sequence[Sequence[str]] | None = None,
    forbidden: Sequence[Sequence[str]] | None = None,
    **options: Any,
) -> MatingPlan:
    """Choose the crosses with the highest mean usefulness, under a limit on the group coancestry of their parents.

    Parameters
    ----------
    data : Dataset
        The genotypes and phenotypes.
    size : int, default 10
        The number of different crosses.
    max_coancestry : float, default None
        The limit on group coancestry, which is the fraction of the expected heterozygosity of all lines that is lost.
    diversity : float, default None
        The same limit on a relative scale, from 0 for the most useful plan to 1 for the most diverse one. If neither
        limit is given, it is 0.5.
    max_uses : int or mapping of str to int, default None
        The maximum number of crosses for every parent, or for each of the named parents.
    min_uses : int or mapping of str to int, default None
        The minimum number, in the same form.
    required : sequence of pairs of str, default None
        The crosses that the plan must contain, each as its two parents in either order.
    forbidden : sequence of pairs of str, default None
        The crosses that it must not contain.
    **options
        Arguments of `predict_crosses`, such as `trait`, `weights`, `parents`, `second_pool` and `progeny`.

    Returns
    -------
    MatingPlan

    Raises
    ------
    InputError
        `too_many_crosses`, `too_many_required_crosses`, `required_and_forbidden`, `conflicting_use_limits`,
        `use_limits_infeasible` or `coancestry_limit_too_low` for limits that cannot be met; `invalid_coancestry_limit`
        or `two_coancestry_limits`; `invalid_cross`, `unknown_cross`, `unknown_line_ids` or `not_a_candidate_parent`;
        and the errors of `predict_crosses`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=80, n_markers=200, selfing=8)
    >>> plan = gpviz.plan_matings(data, size=5, max_uses=1, recombination_rate=2)
    >>> len(plan.table), len(plan.contributions)
    (5, 10)
    """
    validate_integer("size", size, 1)
    _validate_coancestry_limit(max_coancestry, diversity)
    crosses = predict_crosses(data, **options)
    required_rows, free_rows = _partition_crosses(crosses, size, required or (), forbidden or ())
    usefulness = crosses.table["usefulness"].to_numpy()
    problem = MatingProblem(
        usefulness[free_rows],
        crosses.pair_indices[free_rows],
        crosses.coancestry,
        size - len(required_rows),
        np.bincount(crosses.pair_indices[required_rows].ravel(), minlength=len(crosses.parents)),
        _resolve_use_limit(crosses, min_uses, "min_uses", 0),
        _resolve_use_limit(crosses, max_uses, "max_uses", size),
    )
    _validate_use_limits(problem, crosses, size)
    plans, required_total = _compute_frontier(problem), usefulness[required_rows].sum()
    frontier = pd.DataFrame(
        [
            (problem.compute_group_coancestry(plan), (required_total + problem.values[plan].sum()) / size)
            for plan in plans
        ],
        columns=["coancestry", "usefulness"],
    )
    lowest, highest = frontier["coancestry"].iloc[[0, -1]]
    if max_coancestry is None:
        max_coancestry = highest - (DEFAULT_DIVERSITY if diversity is None else diversity) * (highest - lowest)
    start_index = max(int((frontier["coancestry"] <= max_coancestry + 1e-12).sum()) - 1, 0)
    if (solution := _solve_problem(problem, plans[start_index], float(max_coancestry))) is None:
        lowest = math.ceil(lowest * 1000) / 1000
        raise InputError(
            "coancestry_limit_too_low",
            t"{Option('max_coancestry')} is {max_coancestry:g}, but the most diverse plan found has a group coancestry "
            t"of {lowest:g}. Raise the limit, or add crosses or less related parents.",
        )
    table = crosses.table.iloc[np.sort(np.r_[required_rows, free_rows[solution.plan]])].reset_index(drop=True)
    uses = problem.count_uses(solution.plan)
    return MatingPlan(
        table=table,
        contributions=crosses.parents.assign(crosses=uses, contribution=uses / (2 * size))[uses > 0],
        frontier=frontier,
        usefulness=float(table["usefulness"].mean()),
        coancestry=problem.compute_group_coancestry(solution.plan),
        max_coancestry=float(max_coancestry),
        bound=float(required_total + solution.bound) / size,
        is_optimal=solution.is_optimal,
        crosses=crosses,
    )


def _validate_coancestry_limit(max_coancestry: object, diversity: object) -> None:
    if max_coancestry is not None and diversity is not None:
        raise InputError(
            "two_coancestry_limits", t"Give either {Option('max_coancestry')} or {Option('diversity')}, not both."
        )
    for parameter, value, minimum in (("max_coancestry", max_coancestry, -1), ("diversity", diversity, 0)):
        if value is not None and not (isinstance(value, Real) and minimum <= float(value) <= 1):
            raise InputError(
                "invalid_coancestry_limit", t"{Option(parameter)} must be a number from {minimum} to 1, got {value!r}."
            )


def _partition_crosses(
    crosses: CrossPrediction, size: int, required: Sequence[Sequence[str]], forbidden: Sequence[Sequence[str]]
) -> tuple[IntArray, IntArray]:
    """Return the rows of `crosses.table` that are required, and those that are neither required nor forbidden."""
    required_rows, forbidden_rows = {crosses.locate_cross(pair) for pair in required}, set()
    for pair in forbidden:
        try:
            forbidden_rows.add(crosses.locate_cross(pair))
        except InputError as error:
            if error.code not in ("unknown_cross", "not_a_candidate_parent"):  # such a cross is excluded already
                raise
    if shared_rows := sorted(required_rows & forbidden_rows):
        names = [f"{row.parent1} × {row.parent2}" for row in crosses.table.iloc[shared_rows].itertuples()]
        raise InputError("required_and_forbidden", t"A cross cannot be both required and forbidden: {names:items}.")
    if (required_count := len(required_rows)) > size:
        raise InputError(
            "too_many_required_crosses", t"{Option('size')} is {size:,}, but {required_count:,} crosses are required."
        )
    if (cross_count := len(crosses.table) - len(forbidden_rows)) < size:
        raise InputError(
            "too_many_crosses",
            t"{Option('size')} is {size:,}, but the parents allow only {cross_count:count cross/different crosses}. "
            t"Reduce it, or add parents.",
        )
    free_rows = np.delete(np.arange(len(crosses.table)), sorted(required_rows | forbidden_rows))
    return np.array(sorted(required_rows), dtype=int), free_rows


def _resolve_use_limit(crosses: CrossPrediction, limit: UseLimit, parameter: str, default: int) -> IntArray:
    """Return the value of `limit`, the argument for `parameter`, for each parent, or `default` where it has none."""
    limits = np.full(len(crosses.parents), default)
    if isinstance(limit, Mapping):
        limits[crosses.locate_parents(list(limit))] = [validate_integer(parameter, item, 0) for item in limit.values()]
    elif limit is not None:
        limits[:] = validate_integer(parameter, limit, 0)
    return limits


def _validate_use_limits(problem: MatingProblem, crosses: CrossPrediction, size: int) -> None:
    """Raise `InputError` if counting alone shows that the limits on uses cannot be met."""
    min_uses = np.maximum(problem.min_uses, problem.required_uses)
    if line_ids := list(crosses.parents["line"][min_uses > problem.max_uses]):
        raise InputError(
            "conflicting_use_limits",
            t"The required crosses or {Option('min_uses')} use {line_ids:items} more often than {Option('max_uses')} "
            t"or {Option('size')} allows.",
        )
    for parameter, total in (("max_uses", int(problem.max_uses.sum())), ("min_uses", int(min_uses.sum()))):
        if total < 2 * size if parameter == "max_uses" else total > 2 * size:
            raise InputError(
                "use_limits_infeasible",
                t"A plan of {size:count cross/crosses} uses a parent {2 * size:,} times, but {Option(parameter)} sums "
                t"to {total:,} over the {len(min_uses):,} parents. Change that limit, {Option('size')} or the parents.",
            )


@cached
def _compute_frontier(problem: MatingProblem) -> list[IntArray]:
    """Return plans of ascending coancestry and usefulness, from the most diverse to the most useful."""
    if (best_plan := problem.maximize_without_limit()) is None:
        raise InputError(
            "use_limits_infeasible",
            t"No plan meets {Option('min_uses')} and {Option('max_uses')} with these pools and these required and "
            t"forbidden crosses. Loosen a limit, or reduce {Option('size')}.",
        )
    plans = [problem.minimize_coancestry(best_plan)]
    lowest, highest = map(problem.compute_group_coancestry, (plans[0], best_plan))
    for limit in np.linspace(lowest, highest, _FRONTIER_POINT_COUNT)[1:-1]:
        plans.append(problem.improve_plan(plans[-1], limit))
    efficient_plans: list[IntArray] = []
    for plan in sorted([best_plan, *plans], key=problem.compute_group_coancestry):
        if not efficient_plans or problem.values[plan].sum() > problem.values[efficient_plans[-1]].sum() + 1e-12:
            efficient_plans.append(plan)
    return efficient_plans


@cached
def _solve_problem(problem: MatingProblem, plan: IntArray, limit: float) -> Solution | None:
    return problem.optimize_plan(plan, limit)
