"""Compiled searches for a whole number of crosses: simulated annealing, and branch and bound.

A plan is an array of indices into `pairs`. `uses` counts how often each parent occurs, including in the required
crosses, and the limit applies to the quadratic form uses' `coancestry` uses.
"""

import math

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.jit import compile_kernel

_PENALTY_INTERVAL = 100  # steps between updates of the penalty on exceeding the limit


@compile_kernel()
def anneal_plan(
    values: FloatArray,
    pairs: IntArray,
    cross_index: IntArray,
    coancestry: FloatArray,
    min_uses: IntArray,
    max_uses: IntArray,
    limit: float,
    plan: IntArray,
    uses: IntArray,
    step_count: int,
) -> IntArray:
    """Return the best plan visited from `plan`: that with the least excess over `limit`, and then the most `values`.

    `values` must have a spread of about 1. `cross_index` is the parents x parents index into `pairs`, or -1. A move
    replaces one parent, replaces both, or exchanges parents between two crosses, and keeps `uses` within its limits.
    """
    np.random.seed(0)  # noqa: NPY002  # numba's generator is local to the thread
    plan, uses, parent_count, size = plan.copy(), uses.copy(), len(uses), len(plan)
    is_chosen, products = np.zeros(len(values), np.bool_), np.zeros(parent_count)
    total = form = 0.0
    for cross in plan:
        is_chosen[cross] = True
        total += values[cross]
    for first in range(parent_count):
        for second in range(parent_count):
            products[first] += coancestry[first, second] * uses[second]
        form += products[first] * uses[first]
    best_plan, best_total, best_excess = plan.copy(), total, max(form - limit, 0.0)
    penalty, temperature, cooling = 1.0, 0.3, 0.003 ** (1 / step_count)
    max_penalty = 1e6 if values.any() else 1.0  # with all values 0, a constant penalty anneals the coancestry itself
    for step in range(step_count):
        temperature *= cooling
        if step % _PENALTY_INTERVAL == 0:
            penalty = min(penalty * 1.1, max_penalty) if form > limit else max(penalty / 1.1, 1e-4)
        draws = np.random.random(), np.random.random(), np.random.random(), np.random.random()  # noqa: NPY002
        slot, side = divmod(int(2 * size * draws[0]), 2)
        old, other_slot, other_new = plan[slot], slot, -1
        a, b = pairs[old, side], pairs[old, 1 - side]
        c, d = a, int(parent_count * draws[1] ** 2)  # better parents come first
        if draws[2] < 0.2:
            other_slot, other_side = divmod(int(2 * size * draws[1]), 2)
            d = pairs[plan[other_slot], other_side]
            other_new = cross_index[b, pairs[plan[other_slot], 1 - other_side]]
            if other_slot == slot or other_new < 0 or is_chosen[other_new]:
                continue
        elif draws[2] < 0.4:
            c = int(parent_count * (draws[2] * 5 - 1) ** 2)
        new = cross_index[c, d]
        if new < 0 or is_chosen[new] or new == other_new:
            continue
        gain, change = values[new] - values[old], 0.0
        if other_new >= 0:
            gain += values[other_new] - values[plan[other_slot]]
        else:
            if uses[a] - (a != c and a != d) < min_uses[a] or uses[b] - (b != c and b != d) < min_uses[b]:
                continue
            if uses[c] + (c != a and c != b) > max_uses[c] or uses[d] + (d != a and d != b) > max_uses[d]:
                continue
            change = products[c] + products[d] - products[a] - products[b] + coancestry[a, b] + coancestry[c, d]
            change = 2 * (change - coancestry[a, c] - coancestry[a, d] - coancestry[b, c] - coancestry[b, d])
            change += coancestry[a, a] + coancestry[b, b] + coancestry[c, c] + coancestry[d, d]
        excess = max(form + change - limit, 0.0)
        score = gain - penalty * (excess - max(form - limit, 0.0))
        if score < -20 * temperature or (score < 0 and draws[3] > math.exp(score / temperature)):
            continue
        if other_new >= 0:
            is_chosen[plan[other_slot]], is_chosen[other_new] = False, True
            plan[other_slot] = other_new
        else:
            for parent, sign in ((a, -1), (b, -1), (c, 1), (d, 1)):
                uses[parent] += sign
                for other in range(parent_count):
                    products[other] += sign * coancestry[parent, other]
        is_chosen[old], is_chosen[new] = False, True
        plan[slot], total, form = new, total + gain, form + change
        if excess < best_excess - 1e-9 or (excess <= best_excess and total > best_total):
            best_plan, best_total, best_excess = plan.copy(), total, excess
    return best_plan


@compile_kernel()
def enumerate_plans(
    values: FloatArray,
    bounds: FloatArray,
    pairs: IntArray,
    coancestry: FloatArray,
    min_uses: IntArray,
    max_uses: IntArray,
    limit: float,
    uses: IntArray,
    size: int,
    best_total: float,
    max_node_count: int,
) -> tuple[IntArray, bool]:
    """Search depth first for the best plan with a total above `best_total`. Return it, or no indices if none is found.

    `bounds` must be descending, and its sum over any feasible plan must be at least that of `values`. `uses` counts
    the required crosses. The second result is True if the search finished within `max_node_count` nodes.
    """
    uses, plan = uses.copy(), np.full(size, -1)
    best_plan, cumulative_bounds = plan[:0].copy(), np.zeros(len(values) + 1)
    for cross in range(len(values)):
        cumulative_bounds[cross + 1] = cumulative_bounds[cross] + bounds[cross]
    depth, cross, total, bound = 0, 0, 0.0, 0.0
    node_count = 0
    while node_count < max_node_count:
        node_count += 1
        end = cross + size - depth
        if depth == size and total > best_total + 1e-9:
            node_count += len(uses)  # the relative cost of checking a complete plan
            form, is_feasible = 0.0, True
            for first in range(len(uses)):
                is_feasible &= uses[first] >= min_uses[first]
                for second in range(len(uses) if uses[first] else 0):
                    form += uses[first] * coancestry[first, second] * uses[second]
            if is_feasible and form <= limit:
                best_plan, best_total = plan.copy(), total
        if (
            depth == size
            or end > len(values)
            or bound + cumulative_bounds[end] - cumulative_bounds[cross] <= best_total
        ):
            if depth == 0:
                return best_plan, True
            depth -= 1
            cross, sign = plan[depth], -1
        elif uses[pairs[cross, 0]] < max_uses[pairs[cross, 0]] and uses[pairs[cross, 1]] < max_uses[pairs[cross, 1]]:
            plan[depth], sign = cross, 1
            depth += 1
        else:
            sign = 0
        uses[pairs[cross, 0]] += sign
        uses[pairs[cross, 1]] += sign
        total, bound, cross = total + sign * values[cross], bound + sign * bounds[cross], cross + 1
    return best_plan, False
