"""The factorization of mixed-model equations that are mostly diagonal.

Effects that share no record, such as those of the lines, form a diagonal block, which one sparse product eliminates.
After a few such stages a small core remains, which LAPACK factorizes, or SuperLU if it is large.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy import sparse
lazy from scipy.linalg import cho_solve
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.sparse.linalg import SuperLU, splu

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.runtime.progress import check_cancelled

_MAX_DENSE_CORE_SIZE = 1200
_MAX_CHUNK_ELEMENTS = 2**22


def _factorize_superlu(matrix: sparse.csr_array, ordering: str) -> SuperLU:
    return splu(matrix.tocsc(), ordering, diag_pivot_thresh=0, relax=1, options={"SymmetricMode": True})


def _order_blocks(adjacency: sparse.csr_array) -> IntArray:
    """Return the connected blocks of `adjacency` in sequence, each in its minimum-degree order."""
    size = adjacency.shape[0]
    diagonally_dominant = adjacency.astype(float) + size * sparse.eye_array(size)
    ranks = _factorize_superlu(diagonally_dominant, "MMD_AT_PLUS_A").perm_c
    return np.lexsort((ranks, connected_components(adjacency, directed=False)[1]))


def compute_elimination_order(
    matrix: sparse.csr_array, groups: Sequence[IntArray], is_border: BoolArray
) -> tuple[IntArray, list[int]]:
    """Return a permutation of the unknowns, and the sizes of its leading stages, each diagonal when it is eliminated.

    The `groups` of unknowns are eliminated in order, each in as many stages as it needs. In a large core,
    the unknowns in the mask `is_border` come last, so that the cost is linear in the blocks that they connect.
    """
    remaining = np.arange(matrix.shape[0])
    adjacency = matrix.astype(bool)
    stages = []
    for group in groups:
        while (members := np.flatnonzero(np.isin(remaining, group))).size:
            predecessors = sparse.tril(adjacency[members][:, members], -1, format="csr")
            independent = members[np.diff(predecessors.indptr) == 0]
            deferred = np.setdiff1d(np.arange(len(remaining)), independent, assume_unique=True)
            border = adjacency[independent][:, deferred]
            adjacency = adjacency[deferred][:, deferred] + border.T.tocsr() @ border
            stages.append(remaining[independent])
            remaining = remaining[deferred]
    if len(remaining) > _MAX_DENSE_CORE_SIZE:  # a fill-reducing order costs more than a factorization, so it is reused
        is_local = ~is_border[remaining]
        local_order = _order_blocks(adjacency[is_local][:, is_local])
        remaining = np.concatenate([remaining[is_local][local_order], remaining[~is_local]])
    return np.concatenate([*stages, remaining]), [len(stage) for stage in stages]


class SparseFactorization:
    """The LDL' factorization of a positive definite `matrix` that is permuted by `compute_elimination_order`."""

    def __init__(self, matrix: sparse.csr_array, stage_sizes: Sequence[int]) -> None:
        self._size = matrix.shape[0]
        self._stages = []
        self.log_determinant = 0.0
        for size in stage_sizes:
            pivots, border = matrix.diagonal()[:size], matrix[size:, :size]
            multipliers = sparse.csr_array(
                (border.data / pivots[border.indices], border.indices, border.indptr), border.shape
            )
            matrix = matrix[size:, size:] - multipliers @ border.T
            self._stages.append((pivots, multipliers))
            self.log_determinant += np.log(pivots).sum()
        if matrix.shape[0] <= _MAX_DENSE_CORE_SIZE:
            factor = np.linalg.cholesky(matrix.toarray())
            self._solve_core = lambda rhs: cho_solve((factor.T, False), rhs, check_finite=False)
            self.log_determinant += 2 * np.log(factor.diagonal()).sum()
        else:
            core = _factorize_superlu(matrix, "NATURAL")
            self._solve_core = core.solve
            self.log_determinant += np.log(np.abs(core.U.diagonal())).sum()

    def solve_system(self, rhs: FloatArray) -> FloatArray:
        """Solve the equations for each column of `rhs`."""
        stage_solutions = []
        for pivots, multipliers in self._stages:
            stage_rhs = rhs[: len(pivots)]
            rhs = rhs[len(pivots) :] - multipliers @ stage_rhs
            stage_solutions.append(stage_rhs / pivots[:, None])
        solution = self._solve_core(rhs)
        for (_, multipliers), stage_solution in zip(self._stages[::-1], stage_solutions[::-1], strict=True):
            solution = np.concatenate([stage_solution - multipliers.T @ solution, solution])
        return solution

    def compute_inverse_diagonal(self, indices: IntArray) -> FloatArray:
        """Compute the diagonal of the inverse at `indices`."""
        count = len(indices)
        rhs = sparse.csr_array((np.ones(count), (indices, np.arange(count))), (self._size, count))
        diagonal = np.zeros(count)
        for pivots, multipliers in self._stages:
            stage_rhs = rhs[: len(pivots)]
            rhs = rhs[len(pivots) :] - multipliers @ stage_rhs
            diagonal += stage_rhs.power(2).T @ (1 / pivots)
        columns, chunk_size = rhs.tocsc(), max(_MAX_CHUNK_ELEMENTS // rhs.shape[0], 1)
        for start in range(0, count, chunk_size):
            check_cancelled()
            chunk = columns[:, start : start + chunk_size].toarray()
            diagonal[start : start + chunk_size] += np.einsum("ij,ij->j", chunk, self._solve_core(chunk))
        return diagonal
