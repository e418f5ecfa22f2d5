"""Numba kernels for distances between pairs of lines.

The `add_*` kernels update columns `start` to `stop` of the strict lower triangles of two n x n matrices: `sums`, the
summed absolute dosage differences, and `shared_counts`, the number of markers called in both lines.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.jit import compile_kernel


@intrinsic
def popcount(_context: Any, _word: Any) -> Any:
    """Count the set bits of a 64-bit word with LLVM's `ctpop` instruction."""
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@compile_kernel()
def pack_bit_planes(calls: IntArray, ploidy: int) -> IntArray:
    """Pack `calls`, of shape (markers, lines), into bit planes of shape (words, `ploidy` + 1, lines).

    Plane t marks the dosages of at least t, so plane 0 marks the non-missing calls.
    """
    planes = np.zeros(((len(calls) + 63) // 64, ploidy + 1, calls.shape[1]), dtype=np.uint64)
    for marker in range(len(calls)):
        shift, row = np.uint64(marker % 64), calls[marker]
        for level in range(ploidy + 1):
            words = planes[marker // 64, level]
            for line in range(len(row)):
                words[line] |= np.uint64(row[line] >= level) << shift
    return planes


@compile_kernel()
def add_bit_differences(planes: IntArray, start: int, stop: int, sums: FloatArray, shared_counts: IntArray) -> None:
    """Accumulate differences from `planes`, of shape (lines, ploidy + 1, words).

    The absolute difference of two dosages is the number of planes in which their bits differ.
    """
    ploidy = planes.shape[1] - 1
    for i in range(start, len(planes)):
        for j in range(start, min(i, stop)):
            for level in range(1, ploidy + 1, 2):  # two planes per pass, so that diploids need only one pass
                upper_level = min(level + 1, ploidy)
                call_count = lower_differences = upper_differences = 0
                for word in range(planes.shape[2]):
                    shared_mask = planes[i, 0, word] & planes[j, 0, word]
                    call_count += popcount(shared_mask)
                    lower_differences += popcount((planes[i, level, word] ^ planes[j, level, word]) & shared_mask)
                    upper_differences += popcount(
                        (planes[i, upper_level, word] ^ planes[j, upper_level, word]) & shared_mask
                    )
                sums[i, j] += lower_differences + upper_differences * (upper_level > level)
                shared_counts[i, j] += call_count * (level == 1)


@compile_kernel(fastmath={"reassoc"})
def add_dosage_differences(
    dosages: FloatArray, start: int, stop: int, sums: FloatArray, shared_counts: IntArray
) -> None:
    """Accumulate differences from fractional `dosages`, of shape (lines, markers), with NaN for missing calls."""
    zero, one = np.float32(0), np.float32(1)
    for i in range(start, len(dosages)):
        for j in range(start, min(i, stop)):
            total = count = zero
            for marker in range(dosages.shape[1]):
                difference = abs(dosages[i, marker] - dosages[j, marker])
                total += difference if difference >= zero else zero  # the comparison is false for NaN
                count += one if difference >= zero else zero
            sums[i, j] += total
            shared_counts[i, j] += int(count)


@compile_kernel()
def convert_sums_to_distances(sums: FloatArray, shared_counts: IntArray, ploidy: int) -> None:
    """Convert the lower triangle of `sums` in place to the full symmetric matrix of mean distances."""
    distance_sum, pair_count = 0.0, 0
    for i in range(len(sums)):
        for j in range(i):
            if shared_counts[i, j]:
                sums[i, j] /= shared_counts[i, j] * ploidy
                distance_sum += sums[i, j]
                pair_count += 1
    for i in range(len(sums)):
        for j in range(i):
            sums[i, j] = sums[j, i] = sums[i, j] if shared_counts[i, j] else distance_sum / max(pair_count, 1)
