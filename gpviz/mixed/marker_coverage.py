"""Marker coverage: the share of the variance of an unobserved locus that the kinship of the markers carries."""

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import compute_compact_kinship, compute_marker_weights
from gpviz.kernels.storage import Kernel, LowRankKernel, subset_kernel
from gpviz.mixed.spectrum import decompose_kernel
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import check_cancelled

_HELD_OUT_COUNT = 200  # markers, over all rounds
_HELD_OUT_FRACTION = 0.05  # of the markers, in one round
_MAX_LINES = 500
_HERITABILITY_GRID = np.linspace(0, 0.9999, 101)


@cached
def estimate_marker_coverage(genotypes: Genotypes) -> float:
    """Estimate the coverage of the polymorphic markers of `genotypes`.

    Held-out markers are treated as traits. The coverage is the mean of their REML heritabilities under the kinship
    of the other markers, weighted by their variances. It does not depend on any phenotype.
    """
    polymorphic_indices = np.flatnonzero(genotypes.stats.sum_squares > 0)
    marker_count, line_count = len(polymorphic_indices), genotypes.n_lines
    if marker_count < 2 or line_count < 3:
        return 0.0
    line_indices = _select_spaced_indices(line_count, _MAX_LINES)
    kinship = subset_kernel(compute_compact_kinship(genotypes), line_indices)
    held_out = polymorphic_indices[_select_spaced_indices(marker_count, _HELD_OUT_COUNT)]
    dosages = genotypes.block(held_out)[line_indices] * np.sqrt(compute_marker_weights(genotypes)[held_out])
    round_count = -(-len(held_out) // max(int(_HELD_OUT_FRACTION * marker_count), 1))
    explained_variance = 0.0
    for first_column in range(round_count):
        check_cancelled()
        columns, markers = dosages[:, first_column::round_count], held_out[first_column::round_count]
        if isinstance(kinship, LowRankKernel):
            others: Kernel = kinship.select_columns(~np.isin(np.arange(genotypes.n_markers), markers))
        else:
            others = kinship - columns @ columns.T
        explained_variance += float(_estimate_heritabilities(others, columns) @ columns.var(axis=0))
    return explained_variance / (float(dosages.var(axis=0).sum()) or 1)


def _select_spaced_indices(count: int, max_count: int) -> IntArray:
    """Return up to `max_count` evenly spaced indices below `count`."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)


def _estimate_heritabilities(kernel: Kernel, traits: FloatArray) -> FloatArray:
    """Estimate the heritability of each column of `traits` by REML on `_HERITABILITY_GRID`."""
    spectrum = decompose_kernel(kernel)
    log_likelihoods = spectrum.compute_heritability_likelihoods(traits, _HERITABILITY_GRID, spectrum.scale)
    return _HERITABILITY_GRID[log_likelihoods.argmax(axis=0)]
