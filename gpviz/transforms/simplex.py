"""The exact minimum of sum |Aw - 1| over w >= 0 for a small matrix A, by the simplex method.

The interior-point method of `least_absolute` costs milliseconds whatever the size, which dominates on thousands of
short scaffolds.
"""

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.runtime.jit import compile_kernel

_TOLERANCE = 1e-7  # A has single precision
_MAX_PIVOTS_PER_MARKER = 50


@compile_kernel()
def solve_by_simplex(r2: FloatArray) -> tuple[FloatArray, bool]:
    """Return the weights for the q x q matrix `r2`, and whether they are optimal.

    The constraints are Aw + deficit - surplus = 1. The tableau has a row for each and a last row of reduced costs. Its
    columns are w, deficit, surplus and the right-hand side.
    """
    q = len(r2)
    tableau, basis = np.zeros((q + 1, 3 * q + 1)), np.arange(q, 2 * q)
    for i in range(q):
        for j in range(q):
            tableau[i, j] = r2[i, j]
            tableau[q, j] -= r2[i, j]
        tableau[i, q + i], tableau[i, 2 * q + i], tableau[i, 3 * q], tableau[q, 2 * q + i] = 1, -1, 1, 2
    is_optimal = False
    for _ in range(_MAX_PIVOTS_PER_MARKER * q):
        column = 0
        for j in range(3 * q):
            if tableau[q, j] < tableau[q, column] - _TOLERANCE:
                column = j
        if tableau[q, column] > -10 * _TOLERANCE:
            is_optimal = True
            break
        pivot_row, min_ratio = -1, np.inf
        for i in range(q):
            if tableau[i, column] > 10 * _TOLERANCE and max(tableau[i, 3 * q], 0) / tableau[i, column] < min_ratio:
                pivot_row, min_ratio = i, max(tableau[i, 3 * q], 0) / tableau[i, column]
        if pivot_row < 0:
            break
        pivot = tableau[pivot_row, column]
        for j in range(3 * q + 1):
            tableau[pivot_row, j] /= pivot
        for i in range(q + 1):
            factor = tableau[i, column]
            if i != pivot_row and factor:
                for j in range(3 * q + 1):
                    tableau[i, j] -= factor * tableau[pivot_row, j]
        basis[pivot_row] = column
    weights = np.zeros(q)
    for i in range(q):
        if basis[i] < q and tableau[i, 3 * q] > 10 * _TOLERANCE:
            weights[basis[i]] = tableau[i, 3 * q]
    return weights, is_optimal
