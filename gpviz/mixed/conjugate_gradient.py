"""The BLUP equations of many training sets with one kernel, solved together by conjugate gradients.

One matrix product serves all sets in each iteration, so this is faster than a factorization for each set.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.runtime.progress import check_cancelled

_TOLERANCE = 1e-6  # on the norm of the residual, relative to that of the response
_MAX_ITERATIONS = 200


class BlupSystem(NamedTuple):
    """Records y of distinct `lines`, with covariance V = `genetic_variance` K + diag(`residual_variances`)."""

    lines: IntArray
    y: FloatArray
    basis: FloatArray  # orthonormal, of the fixed effects
    genetic_variance: float
    residual_variances: FloatArray


class BlupSolution(NamedTuple):
    """The solution of a `BlupSystem`."""

    dual_coefficients: FloatArray  # Py
    fixed_part: FloatArray  # Xb, for the generalized least-squares estimate b


def solve_blup_systems(kernel: FloatArray, systems: Sequence[BlupSystem]) -> list[BlupSolution | None]:
    """Solve each of `systems`, which share `kernel`. The solution is None if the iterations do not converge."""
    # Each system is a row over all lines of `kernel`, with zeros at the lines that it lacks.
    fixed_parts, genetic_variances, residual_variances = np.zeros((3, len(systems), len(kernel)))
    bases = np.zeros((len(systems), max(system.basis.shape[1] for system in systems), len(kernel)))
    for index, (lines, y, basis, genetic_variance, variances) in enumerate(systems):
        fixed_parts[index, lines] = y  # y - V `estimates`, which converges to Xb
        genetic_variances[index, lines], residual_variances[index, lines] = genetic_variance, variances
        bases[index, : basis.shape[1]][:, lines] = basis.T
    estimates, residuals = np.zeros_like(fixed_parts), _project_out_bases(bases, fixed_parts)
    directions, squared_norms = residuals, np.vecdot(residuals, residuals)
    max_squared_norms = _TOLERANCE**2 * squared_norms
    for _ in range(_MAX_ITERATIONS):
        if not (is_active := squared_norms > max_squared_norms).any():
            break
        check_cancelled()
        products = directions @ kernel
        products *= genetic_variances
        products += residual_variances * directions
        step_sizes = _divide_active(squared_norms, np.vecdot(directions, products), is_active)
        estimates += step_sizes * directions
        fixed_parts -= step_sizes * products
        residuals, previous_norms = _project_out_bases(bases, fixed_parts), squared_norms
        squared_norms = np.vecdot(residuals, residuals)
        directions = residuals + _divide_active(squared_norms, previous_norms, is_active) * directions
    fixed_parts -= residuals
    return [
        BlupSolution(estimates[index, system.lines], fixed_parts[index, system.lines]) if has_converged else None
        for index, (system, has_converged) in enumerate(zip(systems, squared_norms <= max_squared_norms, strict=True))
    ]


def _project_out_bases(bases: FloatArray, rows: FloatArray) -> FloatArray:
    """Return each of `rows` minus its projection on the orthonormal rows of its matrix in `bases`."""
    return rows - np.einsum("ij,ijk->ik", np.matvec(bases, rows), bases)


def _divide_active(numerators: FloatArray, denominators: FloatArray, is_active: BoolArray) -> FloatArray:
    """Return the quotients as a column, with 0 where `is_active` is False."""
    return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=is_active)[:, None]
