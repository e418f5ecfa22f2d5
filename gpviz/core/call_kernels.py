"""Numba kernels that read the hard calls of a large panel in one pass, where NumPy needs several."""

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.jit import compile_kernel


@compile_kernel()
def gather_calls(storage: IntArray, rows: IntArray, columns: IntArray) -> IntArray:
    """Return `storage[np.ix_(rows, columns)]`, for non-negative indices."""
    calls = np.empty((len(rows), len(columns)), dtype=np.int8)
    unsigned_columns = columns.view(np.uint64)  # avoids the check for negative indices
    for i in range(len(rows)):
        source, destination = storage[rows[i]], calls[i]
        for j in range(len(columns)):
            destination[j] = source[unsigned_columns[j]]
    return calls


@compile_kernel()
def sum_calls(calls: IntArray) -> FloatArray:
    """Return the number, the sum and the sum of squares of the observed `calls` of each marker, as three rows."""
    sums = np.empty((3, len(calls)))
    for marker in range(len(calls)):
        count = total = squares = np.int32(0)
        for line in range(calls.shape[1]):
            call = calls[marker, line]
            dosage = np.int32(call if call > 0 else 0)
            count = np.int32(count + (call >= 0))
            total = np.int32(total + dosage)
            squares = np.int32(squares + dosage * dosage)
        sums[0, marker], sums[1, marker], sums[2, marker] = count, total, squares
    return sums


@compile_kernel()
def center_calls(calls: IntArray, midpoint: float, means: FloatArray, values: FloatArray) -> None:
    """Set `values` to `calls` - `midpoint` - `means`, and to 0 for a missing call, in the precision of `values`."""
    zero, offset = values.dtype.type(0), values.dtype.type(midpoint)
    for marker in range(len(calls)):
        mean = means[marker]
        for line in range(calls.shape[1]):
            call = calls[marker, line]
            values[marker, line] = values.dtype.type(call) - offset - mean if call >= 0 else zero
