"""The restricted likelihood of a model with one kernel, as a function of lambda = ve / vg.

Let s be the eigenvalues of the kernel after the fixed effects are projected out, and P the REML projector for vg = 1.
With vg profiled out,

    -2 log L = df (log(2 pi y'Py / df) + 1) + sum log(s + lambda).
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.mixed.optimization import maximize_on_grid

LOG_RATIO_LIMIT = 16.0
"""The bound on the absolute value of log(lambda / kernel scale)."""

RATIO_NODES = range(-12, 13)
"""The grid nodes at which solvers without an eigendecomposition of their own evaluate the likelihood."""

FLAT_TOLERANCE = 1e-5
"""A log likelihood that varies less than this over lambda does not identify the two variances."""

_COARSE_NODES = (-12, -6, -3, 0, 3, 6, 12)


def compute_profile_likelihood(
    quadratic: FloatArray | float, log_determinant: FloatArray | float, df: FloatArray | int
) -> FloatArray:
    """Compute log L at the optimal vg from `quadratic` = y'Py and `log_determinant` = sum log(s + lambda)."""
    return -0.5 * (df * (np.log(2 * np.pi * np.maximum(quadratic, 1e-300) / df) + 1) + log_determinant)


def compute_ratio_derivatives(
    df: float, first_moment: float, second_moment: float, trace: float, square_trace: float
) -> tuple[float, float]:
    """Compute the first and second derivatives of 2 log L with respect to log(lambda).

    With H = lambda P, the arguments after `df` are y'PHy / y'Py, y'PH²y / y'Py, tr H and tr H².
    """
    slope = df * first_moment - trace
    return slope, df * (first_moment - 2 * second_moment + first_moment**2) - trace + square_trace


def compute_node_ratio(node: float) -> float:
    """Compute lambda / kernel scale at `node`. The nodes are densest at intermediate heritability."""
    return math.exp(LOG_RATIO_LIMIT * math.sinh(node / 6) / math.sinh(2))


def find_best_ratio(log_likelihood: Callable[[int], float], initial_nodes: Iterable[int] = _COARSE_NODES) -> float:
    """Find the lambda / kernel scale that maximizes `log_likelihood`, a function of the node, to about 1%.

    Each local maximum among `initial_nodes` is refined.
    """
    values = {node: log_likelihood(node) for node in initial_nodes}
    if max(values.values()) - min(values.values()) < FLAT_TOLERANCE:
        return compute_node_ratio(RATIO_NODES[-1])
    nodes = list(values)
    neighbors = zip([nodes[0], *nodes[:-1]], nodes, [*nodes[1:], nodes[-1]], strict=True)
    local_maxima = [node for left, node, right in neighbors if values[left] <= values[node] >= values[right]]
    refined_nodes = [maximize_on_grid(log_likelihood, [node], RATIO_NODES, half_width=2) for node in local_maxima]
    return compute_node_ratio(max(refined_nodes, key=lambda node: log_likelihood(round(node))))
