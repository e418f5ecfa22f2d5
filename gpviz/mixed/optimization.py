"""Two optimization routines: a search on an integer grid, and a Newton step within bounds."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from gpviz.core.arrays import FloatArray

_POINTS_PER_INTERVAL = 64  # at which the interpolating polynomial is evaluated


class _LazyValues(dict[int, float]):
    """The values of `objective` by node, each computed on first access. It is cheaper to create than a `cache`."""

    def __init__(self, objective: Callable[[int], float]) -> None:
        self._objective = objective

    def __missing__(self, node: int) -> float:
        value = self[node] = self._objective(node)
        return value


def maximize_on_grid(
    objective: Callable[[int], float], start_nodes: Iterable[int], nodes: range, half_width: int
) -> float:
    """Find a local maximum of a smooth, expensive `objective` that is evaluated only at `nodes`, each at most once.

    The search ascends from the best of `start_nodes`, and then maximizes the polynomial through `half_width` nodes
    on each side. If the best node is the first or the last, it is returned. Because the nodes are fixed, several
    searches can share the work at each.
    """
    values = _LazyValues(objective)
    best_node = max(start_nodes, key=values.__getitem__)
    while True:
        neighbors = [node for node in (best_node, best_node - 1, best_node + 1) if node in nodes]
        if (next_node := max(neighbors, key=values.__getitem__)) == best_node:
            break
        best_node = next_node
    if best_node in (nodes[0], nodes[-1]):
        return best_node
    half_width = min(half_width, best_node - nodes[0], nodes[-1] - best_node)
    differences = [values[best_node + offset] - values[best_node] for offset in range(-half_width, half_width + 1)]
    curve = _build_interpolation_matrix(half_width) @ differences
    max_index = int(curve[1:-1].argmax()) + 1
    left, center, right = curve[max_index - 1 : max_index + 2].tolist()
    curvature = 2 * center - left - right
    shift = min(max((right - left) / (2 * curvature), -1), 1) if curvature > 0 else 0
    return best_node - 1 + (max_index + shift) / _POINTS_PER_INTERVAL


@cache
def _build_interpolation_matrix(half_width: int) -> FloatArray:
    """Build the map from values at -`half_width`..`half_width` to their polynomial on a fine grid from -1 to 1."""
    vandermonde = np.vander(np.arange(-half_width, half_width + 1.0))
    return np.vander(np.linspace(-1, 1, 2 * _POINTS_PER_INTERVAL + 1), len(vandermonde)) @ np.linalg.inv(vandermonde)


def compute_bounded_step(
    score: FloatArray, information: FloatArray, damping: float, min_step: FloatArray, max_step: FloatArray
) -> FloatArray:
    """Compute a damped Newton step between `min_step` and `max_step`, by an active-set method.

    Whenever a parameter reaches its bound, it is fixed there and the step is solved again for the others.
    """
    curvature = information + np.diag((damping + 1e-9) * information.diagonal() + 1e-12)
    step = np.zeros(len(score))
    is_free = ~(((min_step > -1e-12) & (score <= 0)) | ((max_step < 1e-12) & (score >= 0)))
    while is_free.any():
        direction = np.zeros(len(score))
        direction[is_free] = np.linalg.solve(curvature[np.ix_(is_free, is_free)], (score - curvature @ step)[is_free])
        distances = np.where(direction < 0, min_step, max_step) - step
        feasible_fractions = np.divide(distances, direction, out=np.ones(len(direction)), where=direction != 0)
        if feasible_fractions.min() >= 1:
            return step + direction
        step += feasible_fractions.min() * direction
        is_free[feasible_fractions.argmin()] = False
    return step
