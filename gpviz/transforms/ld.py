"""The LD transform: X diag(w)^(1/2), for the LD weights w."""

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import compute_cross_product, compute_marker_weights
from gpviz.transforms.base import BlockReader, FeatureBlocks, Transform
from gpviz.transforms.weights import compute_ld_weights


class LD(Transform):
    """Markers weighted so that each region counts once, however many markers tag it. Weight 0 gives no feature."""

    def validate_genotypes(self, genotypes: Genotypes) -> None:
        super().validate_genotypes(genotypes)
        genotypes.require_map("The LD transform")

    def get_marker_indices(self, genotypes: Genotypes) -> IntArray:
        return np.flatnonzero(compute_ld_weights(genotypes).weights)

    def apply(self, genotypes: Genotypes, read_block: BlockReader) -> FeatureBlocks:
        weights = compute_ld_weights(genotypes).weights
        marker_indices = np.flatnonzero(weights)
        for columns in genotypes.iter_index_chunks(np.arange(len(marker_indices))):
            yield columns, read_block(marker_indices[columns]) * np.sqrt(weights[marker_indices[columns]])

    def apply_transpose(self, genotypes: Genotypes, vector: FloatArray) -> FloatArray:
        product = np.sqrt(compute_ld_weights(genotypes).weights)
        product[product > 0] *= vector
        return product

    def compute_kernel(self, genotypes: Genotypes) -> FloatArray:
        base_weights = compute_marker_weights(genotypes, self.kinship)
        ld_weights = compute_ld_weights(genotypes).weights
        mean_weight = np.average(ld_weights, weights=base_weights * genotypes.stats.sum_squares)
        return compute_cross_product(genotypes, base_weights * ld_weights / mean_weight)
