"""The cost models of the computations that read only genotypes: transforms and training-set samplers."""

from collections.abc import Sequence

from gpviz.core.genotypes import Genotypes
from gpviz.runtime import costs
lazy from gpviz.linkage.gram import MAX_SCAFFOLD_MARKERS
lazy from gpviz.sampling.cd import should_swap_in_set_space
lazy from gpviz.sampling.registry import TARGETED_BEST
lazy from gpviz.transforms.weights import MAX_UNSECTIONED_MARKERS


def get_max_feature_count(genotypes: Genotypes, transform: str) -> int:
    """Return an upper bound on the number of features of `transform`, without computing it."""
    return min(genotypes.n_lines, genotypes.n_markers) if transform == "pca" else genotypes.n_markers


def estimate_product_seconds(n_lines: int, n_markers: int, width: float, pass_count: int = 2) -> float:
    """Estimate the seconds of `pass_count` passes over the genotypes and a product with `width` columns."""
    genotype_count = n_lines * n_markers
    pass_seconds = pass_count * costs.GENOTYPE_PASS.estimate_seconds(genotype_count)
    return pass_seconds + costs.MATRIX_PRODUCT.estimate_seconds(genotype_count * width)


def estimate_transform_seconds(genotypes: Genotypes, transform: str) -> float:
    """Estimate the seconds to compute the kernel of `transform` with an empty cache."""
    n_lines = genotypes.n_lines
    seconds = estimate_product_seconds(n_lines, genotypes.n_markers, n_lines, pass_count=1)
    marker_counts = map(len, genotypes.chromosomes.values())
    match transform:
        case "ld":
            for marker_count in marker_counts:
                section_size = min(marker_count, MAX_UNSECTIONED_MARKERS)
                rate = costs.SCAFFOLD_WEIGHT_SOLVE if marker_count <= MAX_SCAFFOLD_MARKERS else costs.LD_WEIGHT_SOLVE
                seconds += marker_count / section_size * rate.estimate_seconds(section_size)
        case "cor":
            block_size = sum(count * min(count, n_lines) for count in marker_counts)
            seconds += costs.BLOCK_WHITENING.estimate_seconds(n_lines * block_size)
        case "pca":
            seconds += costs.THIN_SVD.estimate_seconds(n_lines * get_max_feature_count(genotypes, transform) ** 2)
    return seconds


def estimate_sampling_seconds(
    genotypes: Genotypes, methods: Sequence[str], sizes: Sequence[int], realizations: int, *, pool_count: int = 1
) -> float:
    """Estimate the single-core seconds to draw `realizations` training sets for each method and size.

    The realizations draw from `pool_count` distinct pools. A deterministic method runs once for each pool.
    """
    n_lines, is_single_draw = genotypes.n_lines, realizations == len(sizes) == 1
    square_product_seconds = costs.MATRIX_PRODUCT.estimate_seconds(n_lines**3)
    optimized_methods = {"best", TARGETED_BEST}.intersection(methods)
    seconds = costs.MATRIX_PRODUCT.estimate_seconds(n_lines**2 * genotypes.n_markers)
    if optimized_methods:
        seconds += 3 * square_product_seconds
    needs_factorization = False
    for size in (min(size, n_lines) for size in sizes):
        for method in methods:
            if method in optimized_methods:
                search_seconds = size * costs.GREEDY_STEP.estimate_seconds(n_lines) + 2 * square_product_seconds
                seconds += pool_count * search_seconds
            elif method == "cd":
                is_in_set_space = should_swap_in_set_space(genotypes, size, is_single_draw=is_single_draw)
                needs_factorization |= is_in_set_space
                seconds += realizations * _estimate_exchange_seconds(n_lines, size, is_in_set_space=is_in_set_space)
            elif method in ("u", "su"):
                seconds += realizations * costs.DISTANCE_SCAN.estimate_seconds(size * n_lines)
            else:
                seconds += realizations * costs.RANDOM_DRAW.estimate_seconds()
    if needs_factorization:
        seconds += (
            3 * pool_count * costs.MATRIX_PRODUCT.estimate_seconds(n_lines**2 * min(genotypes.n_markers, n_lines))
        )
    return seconds


def _estimate_exchange_seconds(n_lines: int, size: int, *, is_in_set_space: bool) -> float:
    """Estimate the seconds of one CDmean exchange search for a training set of `size` lines."""
    seconds = 2 * costs.RANDOM_DRAW.estimate_seconds()
    if is_in_set_space:
        return seconds + 3 * costs.RANK_ONE_UPDATES.estimate_seconds(n_lines * size * (size + 150))
    setup_seconds = 2.5 * costs.FLOAT_PASS.estimate_seconds(n_lines**2)
    return seconds + setup_seconds + 1.25 * costs.RANK_ONE_UPDATES.estimate_seconds(size * n_lines**2)
