"""The LAPACK routines that NumPy lacks, called without the GIL.

`scipy.linalg` holds the GIL, which would serialize parallel folds and block the dashboard. SciPy also exports
the addresses of the routines for compiled code, and ctypes releases the GIL when it calls one.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
lazy from scipy.linalg import cython_lapack

from gpviz.core.arrays import FloatArray

_TILE_SIZE = 64


@cache
def _load_routine(name: str) -> Any:
    capsule = cython_lapack.__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None)(get_pointer(capsule, get_name(capsule)))


def _call_routine(name: str, *arguments: bytes | int | FloatArray) -> None:
    """Call the routine `name` with `arguments` by reference. Arrays must be Fortran-ordered and of its precision."""
    dtype = np.float32 if name.startswith("s") else np.float64
    pointers: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if argument.dtype != dtype or not argument.flags.f_contiguous:
                raise TypeError(f"{name} takes Fortran-ordered {dtype.__name__} arrays")
            pointers.append(ctypes.c_void_p(argument.ctypes.data))
        else:
            pointers.append(argument if isinstance(argument, bytes) else ctypes.byref(ctypes.c_int(argument)))
    status = ctypes.c_int()
    _load_routine(name)(*pointers, ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError(f"{name} failed with status {status.value}")


def factorize_in_place(matrix: FloatArray) -> None:
    """Overwrite the lower triangle of `matrix`, in float32 or float64, with its Cholesky factor."""
    _call_routine("spotrf" if matrix.dtype == np.float32 else "dpotrf", b"L", len(matrix), matrix, len(matrix))


def solve_factorized(factor: FloatArray, rhs: FloatArray) -> FloatArray:
    """Solve LL'x = `rhs` in float64. L is the lower triangle of `factor`."""
    n, solution = len(factor), np.array(rhs, dtype=float, order="F")
    _call_routine("dpotrs", b"L", n, solution.size // n, factor, n, solution, n)
    return solution


def invert_factorized(factor: FloatArray) -> FloatArray:
    """Return the inverse of LL' in float64. L is the lower triangle of `factor`."""
    inverse = factor.copy(order="F")
    _call_routine("dpotri", b"L", len(factor), inverse, len(factor))
    return np.where(np.tri(len(factor), dtype=bool), inverse, inverse.T)


def invert_from_factor(factor: FloatArray) -> None:
    """Overwrite `factor`, the float32 result of `factorize_in_place`, with the full inverse of its matrix."""
    _call_routine("spotri", b"L", len(factor), factor, len(factor))
    for start in range(0, len(factor), _TILE_SIZE):
        tile, rest = slice(start, start + _TILE_SIZE), slice(start + _TILE_SIZE, None)
        factor[tile, tile] = np.tril(factor[tile, tile]) + np.tril(factor[tile, tile], -1).T
        factor[tile, rest] = factor[rest, tile].T


def solve_triangular(factor: FloatArray, rhs: FloatArray, *, transposed: bool = False) -> FloatArray:
    """Solve Lx = `rhs`, or L'x = `rhs` if `transposed`, in float32. L is the lower triangle of `factor`."""
    n, solution = len(factor), np.array(rhs, dtype=np.float32, order="F")
    _call_routine("strtrs", b"L", b"T" if transposed else b"N", b"N", n, solution.size // n, factor, n, solution, n)
    return solution


def tridiagonalize_in_place(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Overwrite the symmetric `matrix`, and return the diagonal and off-diagonal of its tridiagonal form.

    The orthogonal transformation leaves the last coordinate unchanged.
    """
    n = len(matrix)
    diagonal, off_diagonal, reflectors = np.empty(n), np.empty(n - 1), np.empty(n - 1)
    workspace = np.empty((8 + n // 128) * n)
    _call_routine("dsytrd", b"U", n, matrix, n, diagonal, off_diagonal, reflectors, workspace, len(workspace))
    return diagonal, off_diagonal
