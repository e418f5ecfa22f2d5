"""Numba kernels that correct sums over integer calls for the missing calls, and centre the products.

With dosages counted from the heterozygote, a mean-imputed dosage is g = x + e. The integer x is the call, or the
rounded mean if the call is missing. The remainder e is zero for every observed call, so its products are sparse.
"""

import numpy as np
from numba import njit

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.jit import compile_kernel

_TILE_LINES = 32
_SIGN_BITS = np.uint64(0x8080808080808080)


@njit
def find_missing_lines(calls: IntArray, lines: IntArray) -> int:
    """Write the indices of the negative `calls` to `lines`, which needs one spare element, and return their number."""
    count, word_count = 0, len(calls) // 8
    words = calls[: 8 * word_count].view(np.uint64)
    for word in range(word_count + 1):
        if word == word_count or words[word] & _SIGN_BITS:
            for line in range(8 * word, min(8 * word + 8, len(calls))):
                lines[count] = line
                count += calls[line] < 0
    return count


@compile_kernel()
def count_missing_pairs(calls: IntArray, line_counts: IntArray, pair_counts: IntArray) -> None:
    """Add each line's missing `calls` to `line_counts`, and each pair's to the lower triangle of `pair_counts`."""
    lines = np.empty(calls.shape[1] + 1, np.int32)
    for marker in range(len(calls)):
        for position in range(find_missing_lines(calls[marker], lines)):
            line_counts[lines[position]] += 1
            for other in lines[:position]:
                pair_counts[lines[position], other] += 1


@compile_kernel(fastmath=True)
def fill_missing_calls(
    calls: IntArray, means: FloatArray, weights: FloatArray, missing_count: int, mean_products: FloatArray
) -> tuple[IntArray, IntArray]:
    """Replace the missing `calls` (markers x lines) in place with the rounded `means` of their markers.

    The sum over markers of weight x (mean - 1) x g is added to each line's element of `mean_products`.
    `missing_count` is an upper bound on the missing calls. Return the offsets of each marker's entries in the second
    array, which lists the lines whose calls were missing.
    """
    marker_offsets, missing_lines = np.zeros(len(calls) + 1, np.int64), np.empty(missing_count + 1, np.int32)
    count = 0
    for marker in range(len(calls)):
        row, mean, factor = calls[marker], means[marker], weights[marker] * (means[marker] - 1)
        for line in range(len(row)):
            mean_products[line] += factor * (row[line] - 1)
        if missing_count:
            count += find_missing_lines(row, missing_lines[count:])
        for line in missing_lines[marker_offsets[marker] : count]:
            row[line] = np.rint(mean)
            mean_products[line] += factor * (mean + 1)
        marker_offsets[marker + 1] = count
    return marker_offsets, missing_lines[:count]


@compile_kernel(fastmath=True)
def add_remainder_products(
    calls: IntArray,
    weights: FloatArray,
    row_offsets: IntArray,
    missing_columns: IntArray,
    remainders: FloatArray,
    output: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Add rows `start` to `stop` of E'W(X + E / 2) to `output`, where X is `calls` - 1 and W is diag(`weights`).

    E is the compressed sparse row matrix with the arrays `row_offsets`, `missing_columns` and `remainders`.
    """
    column_count, shape = len(output), (stop - start, len(calls))
    column_rows, column_factors = np.empty(shape, np.int32), np.empty(shape, np.float32)
    row_counts = np.zeros(stop - start, np.int64)
    for row in range(len(calls)):
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            index = int(missing_columns[entry]) - start
            if index >= 0 and index < stop - start:
                column_rows[index, row_counts[index]] = row
                column_factors[index, row_counts[index]] = weights[row] * remainders[entry]
                row_counts[index] += 1
    sums, group, group_factors = np.empty(column_count, np.float32), np.empty(4, np.int64), np.empty(4, np.float32)
    for index in range(stop - start):
        rows, factors = column_rows[index, : row_counts[index]], column_factors[index]
        offset = 0.0
        sums[:] = 0
        # Four rows share each load and store of `sums`. The last group is padded with a factor of 0.
        for first in range(0, len(rows), 4):
            for k in range(4):
                group[k] = rows[min(first + k, len(rows) - 1)]
                group_factors[k] = factors[first + k] if first + k < len(rows) else 0
            row_a, row_b, row_c, row_d = calls[group[0]], calls[group[1]], calls[group[2]], calls[group[3]]
            factor_a, factor_b, factor_c, factor_d = group_factors
            for other in range(column_count):
                sums[other] += (factor_a * np.float32(row_a[other]) + factor_b * np.float32(row_b[other])) + (
                    factor_c * np.float32(row_c[other]) + factor_d * np.float32(row_d[other])
                )
        for k in range(len(rows)):
            offset += factors[k]  # dosages are counted from the heterozygote
            half_factor = factors[k] * np.float32(0.5)
            # Unsigned indices need no check for wraparound.
            for position in range(np.uint64(row_offsets[rows[k]]), np.uint64(row_offsets[rows[k] + 1])):
                sums[np.uint32(missing_columns[position])] += half_factor * remainders[position]
        output_row = output[start + index]
        for other in range(column_count):
            output_row[other] += sums[other] - offset


@compile_kernel(fastmath=True)
def sum_squared_correlations(
    matrix: FloatArray, scaled_means: FloatArray, inverse_variances: FloatArray, weights: FloatArray
) -> FloatArray:
    """Compute (R∘R) `weights`, where the covariance of i ≠ j is M_ij + M_ji - `scaled_means[i] * scaled_means[j]`."""
    sums, scaled_weights = np.zeros(len(matrix)), weights * inverse_variances
    for row_start in range(0, len(matrix), _TILE_LINES):
        for column_start in range(0, row_start + 1, _TILE_LINES):
            for i in range(row_start, min(row_start + _TILE_LINES, len(matrix))):
                row_sum, mean, weight = 0.0, scaled_means[i], scaled_weights[i]
                for j in range(np.uint64(column_start), np.uint64(min(column_start + _TILE_LINES, i))):
                    square = (matrix[i, j] + matrix[j, i] - mean * scaled_means[j]) ** 2
                    row_sum += square * scaled_weights[j]
                    sums[j] += square * weight
                sums[i] += row_sum
    return sums * inverse_variances + weights


@compile_kernel()
def symmetrize_and_center(matrix: FloatArray, line_terms: FloatArray, scale: float) -> None:
    """Replace each element (i, j) of `matrix` with `scale` (M_ij + M_ji - `line_terms[i]` - `line_terms[j]`)."""
    for row_start in range(0, len(matrix), _TILE_LINES):
        for column_start in range(0, row_start + 1, _TILE_LINES):
            for i in range(row_start, min(row_start + _TILE_LINES, len(matrix))):
                for j in range(column_start, min(column_start + _TILE_LINES, i + 1)):
                    matrix[i, j] = matrix[j, i] = scale * (matrix[i, j] + matrix[j, i] - line_terms[i] - line_terms[j])
