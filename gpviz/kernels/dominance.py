"""The dominance kernel, for any ploidy and without assuming Hardy-Weinberg proportions."""

from collections.abc import Iterable

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.core.genotypes import Genotypes
from gpviz.runtime.cache import cached
from gpviz.runtime.memory import require_memory


def compute_square_slopes(centered: FloatArray) -> FloatArray:
    """Compute the slope of x² on x for each column x of `centered`; 0 for a constant column."""
    sum_squares = np.einsum("ij,ij->j", centered, centered)
    return np.einsum("ij,ij,ij->j", centered, centered, centered) / np.where(sum_squares > 0, sum_squares, 1)


def compute_dominance_deviations(dosages: FloatArray) -> FloatArray:
    """Compute the residual of -x² after regression on the dosage x, for each column of the lines x markers `dosages`.

    Up to terms that the regression removes, -x² is x(ploidy - x): the number of heterozygous pairs of alleles. The
    residual is 0 at a marker with only two genotypes, and for a missing call (NaN).
    """
    is_called = ~np.isnan(dosages)
    call_counts = np.maximum(is_called.sum(axis=0), 1)
    centered = np.where(is_called, dosages - np.nansum(dosages, axis=0) / call_counts, 0)
    squares = centered**2
    sum_squares = squares.sum(axis=0)
    deviations = is_called * (sum_squares / call_counts) + compute_square_slopes(centered) * centered - squares
    return np.where(np.abs(deviations) > 1e-9 * sum_squares / call_counts, deviations, 0)


def build_dominance_kernel(blocks: Iterable[FloatArray], line_count: int) -> tuple[FloatArray, FloatArray]:
    """Return DD' for the dominance deviations D of the dosage `blocks`, and each line's sum of D over the markers.

    The sum measures heterozygosity. The kernel has a mean diagonal of 1 and the sum a variance of 1, unless D is 0.
    """
    require_memory(16 * line_count**2, f"The dominance kernel of {line_count:,} lines")
    kernel, heterozygosity = np.zeros((line_count, line_count)), np.zeros(line_count)
    for dosages in blocks:
        deviations = compute_dominance_deviations(dosages)
        kernel += deviations @ deviations.T
        heterozygosity += deviations.sum(axis=1)
    return kernel / (kernel.diagonal().mean() or 1), heterozygosity / (heterozygosity.std() or 1)


@cached
def compute_dominance_kernel(genotypes: Genotypes) -> tuple[FloatArray, FloatArray]:
    """Return `build_dominance_kernel` of all markers of `genotypes`."""
    calls = (genotypes.read_calls(indices) for indices in genotypes.iter_index_chunks())
    blocks = (np.where(genotypes.is_missing(block), np.nan, block.astype(float)).T for block in calls)
    return build_dominance_kernel(blocks, genotypes.n_lines)
