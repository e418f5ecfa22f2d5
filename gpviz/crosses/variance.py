"""The variance within every cross among a set of parents, as Gram matrices over the parents.

A cross's variance is a quadratic form in the difference of its parents' dosages. It is therefore G11 + G22 - G12 - G21
for one parents x parents matrix G, and no markers x markers matrix is needed.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.crosses.genetic_map import LinkageGroup, ProgenyType
from gpviz.runtime.jit import compile_kernel
from gpviz.runtime.progress import check_cancelled

type SegregationReader = Callable[[IntArray], FloatArray]
"""A function from marker indices to a markers x parents array of half dosages, or of half haplotype differences."""

_FLOAT32_MIN_OPERATIONS = 1e9  # above this value of parents² x markers, each chromosome's product is in float32
_TILE_SIZE = 256
_MAX_UNCERTAINTY_MARKERS = 2000  # on one chromosome; a denser map is thinned, because the cost is quadratic


@compile_kernel(fastmath=True)
def _multiply_correlations(values: FloatArray, decays: FloatArray, weights: FloatArray, product: FloatArray) -> None:
    """Set `product` to C `values`, by one pass in each direction for each term of the series of C.

    `values` is markers x parents, and `decays[j]` is q between the markers j - 1 and j, with 0 at both ends.
    """
    marker_count, parent_count = values.shape
    product[:] = -values  # both passes include the diagonal
    for is_forward in (True, False):
        sums = np.zeros((len(weights), parent_count))
        for step in range(marker_count):
            marker = step if is_forward else marker_count - 1 - step
            row, output, decay = values[marker], product[marker], 1.0
            for term in range(len(weights)):
                decay *= decays[marker if is_forward else marker + 1]
                decay = decay if decay > 1e-30 else 0.0
                term_sums, weight = sums[term], weights[term]
                for parent in range(parent_count):
                    term_sums[parent] = decay * term_sums[parent] + row[parent]
                    output[parent] += weight * term_sums[parent]


def compute_covariance_grams(
    read_segregation: SegregationReader, groups: Sequence[LinkageGroup], effects: FloatArray, progeny: ProgenyType
) -> FloatArray:
    """Compute G for the covariance of each column of the markers x traits `effects` with the first column."""
    grams: FloatArray = np.zeros(())
    for group in groups:
        check_cancelled()
        segregation = read_segregation(group.marker_indices)
        is_large = segregation.shape[1] ** 2 * len(effects) > _FLOAT32_MIN_OPERATIONS
        dtype = np.float32 if is_large else np.float64
        values = [
            np.multiply(segregation, column[:, None], dtype=dtype, order="C")
            for column in effects[group.marker_indices].T
        ]
        decays, product = np.pad(np.exp(-2 * np.diff(group.morgans)), 1), np.empty_like(values[0])
        _multiply_correlations(values[0], decays, progeny.get_series_weights(), product)
        grams = np.add(grams, [block.T @ product for block in values], dtype=float)
    return progeny.variance_scale * grams


@dataclass(frozen=True, eq=False)
class EffectUncertainty:
    """The posterior covariance of the marker effects under GBLUP: `prior_scale` W - WX'QXW, with W = diag(weights).

    `prior_scale` is the genetic variance, and Q is its square times the REML projector.
    """

    genotypes: Genotypes
    weights: FloatArray
    prior_scale: float
    line_indices: IntArray  # the rows of X
    information: FloatArray  # Q, in float32

    def compute_gram(
        self, read_segregation: SegregationReader, groups: Sequence[LinkageGroup], progeny: ProgenyType
    ) -> FloatArray:
        """Compute G for the variance that errors in the effects add: tr(C ∘ ss' Σ), as in Lehermeier et al. 2017."""
        gram: FloatArray = np.zeros(())
        for group in groups:
            stride = -(-len(group.marker_indices) // _MAX_UNCERTAINTY_MARKERS)
            markers, morgans = group.marker_indices[::stride], group.morgans[::stride]
            weights = self.weights[markers] * len(group.marker_indices) / len(markers)
            segregation = np.ascontiguousarray(read_segregation(markers), dtype=np.float32)
            loadings = self.genotypes.block(markers, dtype=np.float32).T.take(self.line_indices, axis=1)
            loadings *= weights[:, None].astype(np.float32)
            solved_loadings, product = loadings @ self.information, np.zeros_like(segregation)
            tiles = [slice(start, start + _TILE_SIZE) for start in range(0, len(markers), _TILE_SIZE)]
            for rows, columns in itertools.combinations_with_replacement(tiles, 2):
                check_cancelled()
                tile = loadings[rows] @ solved_loadings[columns].T
                tile *= -progeny.compute_correlations(abs(morgans[rows, None] - morgans[columns]).astype(np.float32))
                if rows == columns:
                    tile.flat[:: len(tile) + 1] += self.prior_scale * weights[rows]
                else:
                    tile *= 2  # for the tile below the diagonal, since only the symmetric part of G is used
                product[rows] += tile @ segregation[columns]
            gram = np.add(gram, segregation.T @ product, dtype=float)
        return progeny.variance_scale * gram


def extract_cross_values(grams: FloatArray, first: IntArray, second: IntArray, *, is_f1: bool = False) -> FloatArray:
    """Return the quadratic form of each cross of `first` with `second`, from the last two axes of `grams`.

    For an F1, G is that of the haplotype differences, and the variance is the sum of the two gametes' variances.
    """
    diagonal = np.diagonal(grams, axis1=-2, axis2=-1)
    totals = diagonal[..., first] + diagonal[..., second]
    return totals if is_f1 else totals - grams[..., first, second] - grams[..., second, first]
