"""The PCA transform: XV, where X = U diag(s) V'."""

import numpy as np
from numpy.typing import DTypeLike

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import compute_marker_weights
from gpviz.runtime.cache import cached
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_stage
from gpviz.structure.axes import normalize_column_signs
from gpviz.transforms.base import Base, BlockReader, FeatureBlocks

_RANK_TOLERANCE = 1e-7  # relative to the largest eigenvalue; the kinship of a large panel has seven correct digits


class PCA(Base):
    """All principal components of Base, in order of decreasing variance. As a rotation, it has Base's kernel."""

    def get_marker_indices(self, genotypes: Genotypes) -> IntArray | None:
        return None

    def count_features(self, genotypes: Genotypes) -> int:
        return _compute_scores(genotypes, self.kinship).shape[1]

    def iter_blocks(self, genotypes: Genotypes, dtype: DTypeLike = np.float64) -> FeatureBlocks:
        scores = _compute_scores(genotypes, self.kinship)
        chunks = genotypes.iter_index_chunks(np.arange(scores.shape[1]))
        return ((columns, scores[:, columns].astype(dtype)) for columns in chunks)

    def apply(self, genotypes: Genotypes, read_block: BlockReader) -> FeatureBlocks:
        scores, read_fitted_block = _compute_scores(genotypes, self.kinship), self.create_block_reader(genotypes)
        dual_loadings = scores / np.einsum("ij,ij->j", scores, scores)  # V = X' dual_loadings
        new_scores = sum(
            read_block(chunk) @ (read_fitted_block(chunk).T @ dual_loadings) for chunk in genotypes.iter_index_chunks()
        )
        yield np.arange(scores.shape[1]), np.asarray(new_scores)

    def apply_transpose(self, genotypes: Genotypes, vector: FloatArray) -> FloatArray:
        scores, read_block = _compute_scores(genotypes, self.kinship), self.create_block_reader(genotypes)
        coefficients = scores @ (vector / np.einsum("ij,ij->j", scores, scores))
        return np.concatenate([coefficients @ read_block(chunk) for chunk in genotypes.iter_index_chunks()])


@cached
def _compute_scores(genotypes: Genotypes, kinship: str) -> FloatArray:
    """Compute U diag(s) from the eigendecomposition of XX' or X'X, whichever is smaller."""
    n_lines, n_markers, base = genotypes.n_lines, genotypes.n_markers, Base(kinship=kinship)
    require_memory(32 * n_lines * min(n_lines, n_markers), f"The principal components of {n_lines:,} lines")
    with track_stage("Principal components"):
        if n_markers < n_lines:
            centered = base.create_block_reader(genotypes)(np.arange(n_markers))
            eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
            scores = centered @ eigenvectors
        else:
            eigenvalues, scores = np.linalg.eigh(base.compute_kernel(genotypes))
            scale = base.compute_marker_scales(genotypes)[0] ** 2 / compute_marker_weights(genotypes, kinship)[0]
            scores *= np.sqrt(np.abs(eigenvalues) * scale)
    scores = scores[:, np.flatnonzero(eigenvalues > _RANK_TOLERANCE * eigenvalues[-1])[::-1]]
    return np.asfortranarray(normalize_column_signs(scores))
