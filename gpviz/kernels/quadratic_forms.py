"""A numba kernel for the quadratic forms x'Sx of many markers' haploid or diploid hard calls x.

Four lines have only 81 combinations of dosages, so every combination of their rows of S is tabulated once for all
markers. One addition of a table row then replaces four multiply-adds (the method of four Russians).
"""

import numpy as np
from numba import njit

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.kernels.imputation_kernels import find_missing_lines
from gpviz.runtime.jit import compile_kernel

_TABLE_LINES = 4
_TABLE_ROWS = 3**_TABLE_LINES
_STRIP_TABLES = 8  # the tables that are summed in one loop
_STRIP_LINES = _STRIP_TABLES * _TABLE_LINES
_TILE_COLUMNS = 256  # the common rows of a strip's tables then fit in the level 2 cache


def build_lower_triangle(symmetric: FloatArray) -> FloatArray:
    """Return the lower triangular float32 T with x'Tx = x' `symmetric` x, padded with zeros to whole strips."""
    triangle = 2 * np.tril(symmetric.astype(np.float32))
    np.fill_diagonal(triangle, symmetric.diagonal())
    return np.pad(triangle, (0, -len(symmetric) % _STRIP_LINES))


@compile_kernel(fastmath=True)
def compute_quadratic_forms(calls: IntArray, means: FloatArray, ploidy: int, triangle: FloatArray) -> FloatArray:
    """Compute x'Tx for each row x of `calls`, after imputing its element of `means` for missing calls.

    `triangle` is from `build_lower_triangle` of a matrix whose rows sum to 0, so x needs no centring. The minor allele
    is counted, which limits cancellation.
    """
    marker_count, line_count, size = len(calls), calls.shape[1], len(triangle)
    forms, dosages = np.zeros(marker_count), np.zeros((marker_count, size), np.float32)
    codes = np.empty((size // _STRIP_LINES, marker_count, _STRIP_TABLES), np.uint8)
    observed, missing_lines = np.zeros(size, np.uint8), np.empty(line_count + 1, np.int32)
    for marker in range(marker_count):
        row, x, is_major = calls[marker], dosages[marker], 2 * means[marker] > ploidy
        offset, sign = (ploidy, -1) if is_major else (0, 1)
        for line in range(line_count):
            observed[line] = offset + sign * row[line] if row[line] >= 0 else 0
        for line in range(line_count):
            x[line] = observed[line]
        words = observed.view(np.uint32)
        for strip in range(len(codes)):
            for table in range(_STRIP_TABLES):
                # The product has the base-3 number of the word's four bytes in its fourth byte.
                codes[strip, marker, table] = words[strip * _STRIP_TABLES + table] * np.uint32(0x0103091B) >> 24
        missing_count, mean = find_missing_lines(row, missing_lines), offset + sign * means[marker]
        for line in missing_lines[:missing_count]:
            x[line] = mean
        for line in missing_lines[:missing_count]:
            total = np.float32(0)
            for column in range(np.uint64(line // _STRIP_LINES * _STRIP_LINES + _STRIP_LINES)):
                total += triangle[np.uint32(line), column] * x[column]
            forms[marker] += mean * total
    tables = np.zeros((_STRIP_TABLES, _TABLE_ROWS, _TILE_COLUMNS), np.float32)
    for strip in range(len(codes)):
        first_line, stop_line = strip * _STRIP_LINES, (strip + 1) * _STRIP_LINES
        for first_column in range(0, stop_line, _TILE_COLUMNS):
            width = min(_TILE_COLUMNS, stop_line - first_column)
            _fill_tables(triangle, first_line, np.uint64(first_column), np.uint64(width), tables)
            _add_strip(tables, codes[strip], dosages, np.uint64(first_column), np.uint64(width), forms)
    return forms


@njit(fastmath=True)
def _fill_tables(triangle: FloatArray, first_line: int, first_column: int, width: int, tables: FloatArray) -> None:
    """Set row c of each table to the sum of its lines' rows of `triangle`, times the base-3 digits of c."""
    for table in range(_STRIP_TABLES):
        for digit in range(_TABLE_LINES):
            line, stride = first_line + table * _TABLE_LINES + digit, 3**digit
            for code in range(stride, 3 * stride):
                source, destination = tables[table, code - stride], tables[table, code]
                for column in range(width):
                    destination[column] = source[column] + triangle[line, first_column + column]


@njit(fastmath=True)
def _add_strip(
    tables: FloatArray, codes: IntArray, dosages: FloatArray, first_column: int, width: int, forms: FloatArray
) -> None:
    """Add to `forms` the products of `width` columns of `dosages` with the sums of the table rows at `codes`."""
    for marker in range(len(codes)):
        total = np.float32(0)
        for column in range(width):
            row_sum = np.float32(0)
            for table in range(_STRIP_TABLES):
                row_sum += tables[table, codes[marker, table], column]
            total += row_sum * dosages[marker, first_column + column]
        forms[marker] += total
