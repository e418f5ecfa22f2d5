"""The `best` method, which minimises the prediction error variance of the target lines."""

from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.core.records import GroupTerm
from gpviz.kernels.additive import compute_compact_kinship, select_product_dtype
from gpviz.kernels.storage import Kernel, LowRankKernel
from gpviz.runtime.cache import cached
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_progress
from gpviz.sampling.base import Sampler
from gpviz.sampling.pool import Pool
from gpviz.sampling.posterior import compute_variance_ratio, iter_target_contrasts
from gpviz.sampling.search import SEARCH_BYTES_PER_PAIR, ExchangeSearch
from gpviz.sampling.tiled import add_product, fill_lower_tiles, get_symmetric_rows

# The next three constants and the defaults of `Best` were tuned on six panels; see docs/methods/training-sets.md.
_SHRINKAGE_RATIO = 2.0
_GAUSSIAN_WEIGHT = 0.5
_GAUSSIAN_DECAY = 2.0
_INTERCEPT_VARIANCE = 100.0  # in units of the genetic variance; large enough to approximate a fixed effect
_GROUP_VARIANCE = 1.0  # in the same units; before phenotyping, groups and markers are assumed to matter equally
_BLOCK_SIZE = 256


@dataclass(frozen=True)
class Best(Sampler):
    """Greedy selection followed by exchanges, which minimises the prediction error variance of the target contrasts.

    Each of the `sweeps` passes replaces every selected line with the best unselected line, if that lowers the
    criterion. With `sweeps=0` the sets are nested: the first k lines are the set of size k.
    """

    h2: float = 0.7
    kinship: str = "vanraden"
    sweeps: int = 2

    uses_targets = True
    is_deterministic = True

    def precompute_matrices(self, pool: Pool) -> tuple[FloatArray, FloatArray]:
        """Return the design kernel of all lines, and the initial M of `ExchangeSearch` for the candidates."""
        kernel, term = compute_design_kernel(pool.genotypes, self.kinship), pool.group_term
        genetic_term = term if term is not None and term.is_genetic else None
        return kernel, _compute_target_gram(
            pool.genotypes, self.kinship, pool.target_mask, _list_candidates(pool), genetic_term
        )

    def pick_lines(self, pool: Pool, realization: int = 0) -> IntArray:
        """Return the line indices in greedy order. The search runs even if `size` takes every available line."""
        pool.validate_size(self.size)
        n_forced = len(pool.forced_indices)
        if self.size == n_forced:
            return pool.forced_indices
        candidate_indices = _list_candidates(pool)
        search = self._create_search(pool, candidate_indices)
        selection = []
        for slot in track_progress(range(self.size), "Selecting lines"):
            selection.append(slot if slot < n_forced else search.find_best_candidate())
            search.add_candidate(selection[-1])
        for _ in range(self.sweeps if self.size < len(candidate_indices) else 0):
            previous_selection = list(selection)
            for slot in track_progress(range(n_forced, self.size), "Exchanging lines"):
                selection[slot] = search.exchange_candidate(selection[slot])
            if selection == previous_selection:
                break
        return candidate_indices[selection]

    def _create_search(self, pool: Pool, candidate_indices: IntArray) -> ExchangeSearch:
        """Build the search state for an empty training set over the lines at `candidate_indices`."""
        variance_ratio, n_candidates = compute_variance_ratio(self.h2), len(candidate_indices)
        kernel, target_gram = self.precompute_matrices(pool)
        require_memory(SEARCH_BYTES_PER_PAIR * n_candidates**2, f"Selecting among {n_candidates:,} lines")
        covariance = kernel[np.ix_(candidate_indices, candidate_indices)]
        covariance += _INTERCEPT_VARIANCE
        if pool.group_term is not None:
            covariance += _compute_group_covariance(pool.group_term.codes[candidate_indices])
        return ExchangeSearch(covariance, target_gram.copy(), variance_ratio)


def _list_candidates(pool: Pool) -> IntArray:
    """Return the indices of the lines that can be selected, with the forced lines first."""
    return np.concatenate([pool.forced_indices, pool.free_indices])


def _compute_group_covariance(codes: IntArray) -> FloatArray:
    """Compute the covariance of the group effects of the lines with `codes`, where -1 means no group."""
    return _GROUP_VARIANCE * ((codes[:, None] == codes) & (codes >= 0))


@cached
def _compute_target_gram(
    genotypes: Genotypes,
    kinship: str,
    target_mask: BoolArray,
    candidate_indices: IntArray,
    genetic_term: GroupTerm | None,
) -> FloatArray:
    """Compute the upper tiles of the initial M of `ExchangeSearch`, which all sizes share."""
    n_candidates = len(candidate_indices)
    dtype = select_product_dtype(n_candidates**2 * int(np.count_nonzero(target_mask)))
    require_memory(8 * n_candidates**2, f"Selecting among {n_candidates:,} lines")
    target_gram = np.zeros((n_candidates, n_candidates))
    kernel = compute_design_kernel(genotypes, kinship)
    if genetic_term is not None:
        kernel = kernel + _compute_group_covariance(genetic_term.codes)
    for contrast_covariances, _ in iter_target_contrasts(kernel, target_mask):
        contrast_covariances = contrast_covariances.astype(dtype).take(candidate_indices, axis=1)
        add_product(target_gram, contrast_covariances, contrast_covariances, upper_only=True)
    return target_gram


@cached
def compute_design_kernel(genotypes: Genotypes, kinship: str) -> FloatArray:
    """Compute the genetic covariance that `Best` assumes, centred and scaled to a mean diagonal of 1.

    It is the mean of two kernels. The first, K (K + 2I)^-1 K, shrinks variation that is unique to one line and so
    uninformative about others. The second is a Gaussian kernel on the first, which makes one close relative more
    informative than many distant ones.
    """
    n = genotypes.n_lines
    kernel = compute_compact_kinship(genotypes, kinship)
    require_memory(24 * n * n, f"Selecting among {n:,} lines")
    linear_kernel = _compute_explained_covariance(kernel, _SHRINKAGE_RATIO * kernel.diagonal().mean())
    linear_kernel /= linear_kernel.diagonal().mean()
    half_diagonal = linear_kernel.diagonal() / 2
    gaussian_kernel = linear_kernel - half_diagonal
    gaussian_kernel -= half_diagonal[:, None]  # now -d² / mean(d²), for the distances d under `linear_kernel`
    gaussian_kernel *= _GAUSSIAN_DECAY
    np.exp(gaussian_kernel, out=gaussian_kernel)
    gaussian_kernel -= gaussian_kernel.mean(axis=0)
    gaussian_kernel -= gaussian_kernel.mean(axis=1, keepdims=True)
    gaussian_kernel *= _GAUSSIAN_WEIGHT / gaussian_kernel.diagonal().mean()
    linear_kernel *= 1 - _GAUSSIAN_WEIGHT
    return np.add(linear_kernel, gaussian_kernel, out=linear_kernel)


def _compute_explained_covariance(kernel: Kernel, variance_ratio: float) -> FloatArray:
    """Compute K (K + `variance_ratio` I)^-1 K, the part of `kernel` explained by one record of every line."""
    explained = np.zeros((len(kernel), len(kernel)))
    if isinstance(kernel, LowRankKernel):
        regularized_gram = kernel.gram + variance_ratio * np.eye(len(kernel.gram))
        factor = kernel.factorize_product(np.linalg.solve(regularized_gram, kernel.gram))
        add_product(explained, factor, factor, upper_only=True)
    else:
        dtype = select_product_dtype(len(kernel) ** 3)
        for start in track_progress(range(0, len(kernel), _BLOCK_SIZE), "Shared kinship"):
            block = slice(start, start + _BLOCK_SIZE)
            residual_rows = kernel[block] - get_symmetric_rows(explained, block.start, block.stop)
            block_covariance = residual_rows[:, block] + variance_ratio * np.eye(len(residual_rows))
            factor = np.linalg.inv(np.linalg.cholesky(block_covariance)).astype(dtype) @ residual_rows.astype(dtype)
            add_product(explained, factor, factor, upper_only=True)
    fill_lower_tiles(explained)
    return explained
