"""The LD weights' linear programme, solved exactly by HiGHS."""

import numpy as np
from scipy.optimize import linprog


def solve_minimum_error(r2, method="highs-ipm", timeout_seconds=np.inf):
    """Return the minimum of sum |r2 w - 1| over w >= 0, or None on timeout. It solves the dual, which is faster."""
    q, options = len(r2), {"presolve": False, "time_limit": timeout_seconds}
    solution = linprog(-np.ones(q), A_ub=r2, b_ub=np.zeros(q), bounds=(-1, 1), method=method, options=options)
    return -solution.fun if solution.success else None


def compute_squared_correlations(genotypes):
    """Return the markers x markers r² of `genotypes`."""
    return np.corrcoef(genotypes.block(), rowvar=False) ** 2
