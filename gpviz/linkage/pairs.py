"""Sampling of marker pairs, and their LD correlation r."""

from collections import defaultdict

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.errors import InputError
from gpviz.linkage.gram import MAX_SCAFFOLD_MARKERS
from gpviz.messages import Option
from gpviz.runtime.progress import track_progress
from gpviz.structure.axes import compute_column_signs

_GENOTYPES_PER_BATCH = 2**19
_PAIR_COUNT_BOUNDS = 100, 5_000_000


def validate_pair_settings(min_maf: float, n_pairs: int) -> None:
    """Raise `invalid_min_maf` or `invalid_pair_count` if `min_maf` or `n_pairs` is out of range."""
    if not 0 <= min_maf < 0.5:
        raise InputError("invalid_min_maf", t"{Option('min_maf')} must be at least 0 and below 0.5, got {min_maf}.")
    minimum, maximum = _PAIR_COUNT_BOUNDS
    if not minimum <= n_pairs <= maximum:
        raise InputError(
            "invalid_pair_count", t"{Option('n_pairs')} must be from {minimum} to {maximum:,}, got {n_pairs:,}."
        )


def build_maf_mask(genotypes: Genotypes, min_maf: float) -> BoolArray:
    """Return a mask of the polymorphic markers whose minor allele frequency is at least `min_maf`."""
    return (genotypes.stats.sum_squares > 0) & (genotypes.maf >= min_maf)


def sample_marker_pairs(
    genotypes: Genotypes, marker_mask: BoolArray, n_pairs: int, seed: int
) -> tuple[IntArray, IntArray]:
    """Sample about `n_pairs` distinct same-chromosome pairs of the markers in `marker_mask`, or all if fewer exist.

    Return the index of each pair's first and second marker in map order. Sampling is stratified by the logarithm of
    the lag, which is the separation counted in markers. Uniformly sampled pairs would almost all be too distant to
    show LD.
    """
    rng = np.random.default_rng(seed)
    masked_indices = (indices[marker_mask[indices]] for indices in genotypes.chromosomes.values())
    chromosomes = [indices for indices in masked_indices if len(indices) > 1]
    # Scaffolds of equal length have the same strata, and are sampled together.
    stacks = defaultdict(list)
    for indices in chromosomes:
        stacks[len(indices), indices[0] if len(indices) > MAX_SCAFFOLD_MARKERS else 0].append(indices)
    pairs_per_marker = n_pairs / max(sum(map(len, chromosomes)), 1)
    pairs = [_sample_stack(np.array(stack), pairs_per_marker, rng) for stack in stacks.values()]
    first_indices, second_indices = np.concatenate([np.empty((2, 0), dtype=np.int64), *pairs], axis=1)
    order = np.argsort(genotypes.markers["chromosome"].array.codes[first_indices], kind="stable")
    return first_indices[order], second_indices[order]


def _sample_stack(marker_indices: IntArray, pairs_per_marker: float, rng: np.random.Generator) -> IntArray:
    """Sample pairs from within the rows of `marker_indices`, which are chromosomes. Return them as two rows."""
    chromosome_count, q = marker_indices.shape
    lag_edges = np.unique(np.geomspace(1, q, 3 * q.bit_length()).round().astype(np.int64))
    # Pairs are indexed by lag, then position, then chromosome.
    lag_offsets = chromosome_count * np.concatenate([[0], np.cumsum(q - np.arange(1, q))])
    stratum_offsets, stratum_sizes = lag_offsets[lag_edges[:-1] - 1], np.diff(lag_offsets[lag_edges - 1])
    log_widths = np.diff(np.log(lag_edges))
    remaining_count, stratum_samples = pairs_per_marker * marker_indices.size, []
    # The smallest strata are sampled first, so that a quota that they cannot fill passes to the others.
    stratum_order = np.argsort(stratum_sizes / log_widths)
    for rank, stratum in enumerate(stratum_order):
        quota = round(remaining_count * log_widths[stratum] / log_widths[stratum_order[rank:]].sum())
        quota = min(stratum_sizes[stratum], max(quota, 0))
        stratum_samples.append(stratum_offsets[stratum] + rng.choice(stratum_sizes[stratum], quota, replace=False))
        remaining_count -= quota
    pair_indices = np.sort(np.concatenate(stratum_samples))
    lags = np.searchsorted(lag_offsets, pair_indices, side="right")
    starts, rows = np.divmod(pair_indices - lag_offsets[lags - 1], chromosome_count)
    return marker_indices[rows, np.stack([starts, starts + lags])]


def compute_pairwise_r(genotypes: Genotypes, first_indices: IntArray, second_indices: IntArray) -> FloatArray:
    """Compute the correlation of the counted alleles of each marker pair, over the lines called at both markers.

    For diploid hard calls, r is computed from maximum-likelihood haplotype frequencies, as by PLINK's `--ld`. For
    fractional or polyploid dosages it is Pearson's r. It is NaN if either marker is monomorphic in those lines.
    """
    batch_size = max(_GENOTYPES_PER_BATCH // genotypes.n_lines, 1)
    uses_haplotypes = genotypes.has_hard_calls and genotypes.ploidy == 2
    sums = np.empty((5 if uses_haplotypes else 6, len(first_indices)))
    for start in track_progress(range(0, len(first_indices), batch_size), "Pairs of markers"):
        batch = slice(start, start + batch_size)
        a, b = genotypes.read_calls(first_indices[batch]), genotypes.read_calls(second_indices[batch])
        is_called = ~(genotypes.is_missing(a) | genotypes.is_missing(b))
        if uses_haplotypes:
            a, b = a * is_called, b * is_called
            product = a * b
            terms = is_called, a, b, product, product & 1  # the product is odd only for a double heterozygote
            sums[:, batch] = [term.view(np.uint8).sum(axis=1, dtype=np.uint32) for term in terms]
        else:
            a, b = np.where(is_called, a, np.float64(0)), np.where(is_called, b, np.float64(0))
            products = [np.einsum("ij,ij->i", *factors) for factors in ((a, b), (a, a), (b, b))]
            sums[:, batch] = [is_called.sum(axis=1), a.sum(axis=1), b.sum(axis=1), *products]
    if not uses_haplotypes:
        return _compute_pearson_r(*sums)
    min_r, r = _compute_haplotype_r(*sums)
    # Ties between two phases are broken from the calls, so that the result does not depend on the counted allele.
    for tied_pairs in genotypes.iter_index_chunks(np.flatnonzero(r - min_r > 1e-4)):
        first_signs, second_signs = (
            compute_column_signs(genotypes.block(indices[tied_pairs])) for indices in (first_indices, second_indices)
        )
        r[tied_pairs] = np.where(first_signs == second_signs, r[tied_pairs], min_r[tied_pairs])
    return r


def _compute_pearson_r(
    n: FloatArray, sum_a: FloatArray, sum_b: FloatArray, sum_ab: FloatArray, sum_aa: FloatArray, sum_bb: FloatArray
) -> FloatArray:
    """Return Pearson's r from sums over `n` lines, or NaN where either variable is constant."""
    scaled_variance_a, scaled_variance_b = n * sum_aa - sum_a * sum_a, n * sum_bb - sum_b * sum_b
    is_defined = (scaled_variance_a > 1e-11 * n * sum_aa) & (scaled_variance_b > 1e-11 * n * sum_bb)
    denominator = np.sqrt(np.where(is_defined, scaled_variance_a * scaled_variance_b, np.nan))
    return ((n * sum_ab - sum_a * sum_b) / denominator).clip(-1, 1)


def _compute_haplotype_r(
    n: FloatArray, sum_a: FloatArray, sum_b: FloatArray, sum_ab: FloatArray, double_heterozygotes: FloatArray
) -> FloatArray:
    """Return the minimum and maximum maximum-likelihood r, of shape (2, pairs), from sums of dosages over `n` lines."""
    n_haplotypes, count_ab = 2 * n, (sum_ab - double_heterozygotes) / 2
    count_a_only, count_b_only = sum_a - count_ab - double_heterozygotes, sum_b - count_ab - double_heterozygotes
    count_neither = n_haplotypes - count_ab - count_a_only - count_b_only - 2 * double_heterozygotes
    phased_counts = np.stack([count_ab, count_neither, count_a_only, count_b_only])
    ambiguous_pairs = np.flatnonzero(double_heterozygotes)
    estimated_ab = np.stack([count_ab, count_ab])
    estimated_ab[:, ambiguous_pairs] += _estimate_coupling_count(
        phased_counts[:, ambiguous_pairs], double_heterozygotes[ambiguous_pairs]
    )
    variance_product = sum_a * (n_haplotypes - sum_a) * sum_b * (n_haplotypes - sum_b)
    denominator = np.sqrt(np.where(variance_product > 0, variance_product, np.nan))
    return ((n_haplotypes * estimated_ab - sum_a * sum_b) / denominator).clip(-1, 1)


def _estimate_coupling_count(phased_counts: FloatArray, double_heterozygotes: FloatArray) -> FloatArray:
    """Estimate how many `double_heterozygotes` are AB/ab rather than Ab/aB, given `phased_counts` of AB, ab, Ab, aB.

    The fixed points of the EM algorithm are the roots of a cubic. Solving it and taking the root of highest likelihood
    avoids slow convergence and local maxima. The two returned rows are the minimum and maximum estimate, which differ
    only if two phases are equally likely.
    """
    cis, trans = phased_counts[:2], phased_counts[2:] + double_heterozygotes
    c2 = (cis.sum(axis=0) - trans.sum(axis=0) - double_heterozygotes) / 2
    c1 = (cis.prod(axis=0) + trans.prod(axis=0) - double_heterozygotes * cis.sum(axis=0)) / 2
    c0 = -double_heterozygotes * cis.prod(axis=0) / 2
    # Solve x³ + c2 x² + c1 x + c0 = 0 by Cardano's formula.
    p, q = (3 * c1 - c2**2) / 9, (9 * c1 * c2 - 2 * c2**3 - 27 * c0) / 54
    sqrt_discriminant = np.sqrt((q**2 + p**3).astype(complex))
    roots_of_unity = np.exp(2j * np.pi / 3 * np.arange(3))[:, None]
    u = np.where(q < 0, q - sqrt_discriminant, q + sqrt_discriminant) ** (1 / 3) * roots_of_unity
    roots = ((u - np.divide(p, u, out=np.zeros_like(u), where=u != 0)).real - c2 / 3).clip(0, double_heterozygotes)
    counts = np.maximum(np.concatenate([cis[:, None] + roots, trans[:, None] - roots]), 1e-150)
    log_likelihood = (phased_counts[:, None] * np.log(counts)).sum(axis=0)
    log_likelihood += double_heterozygotes * np.log(counts[0] * counts[1] + counts[2] * counts[3])
    is_maximum = log_likelihood > log_likelihood.max(axis=0) - 1e-9
    return np.stack(
        [roots.min(axis=0, where=is_maximum, initial=np.inf), roots.max(axis=0, where=is_maximum, initial=0)]
    )


def format_distance(distance: float, unit: str) -> str:
    """Format a map `distance` in `unit` ("bp" or "cM") to two significant digits: `180 kb`, `4.2 cM`."""
    distance = float(f"{distance:.2g}")
    if unit == "bp" and distance >= 1e3:
        distance, unit = (distance / 1e6, "Mb") if distance >= 1e6 else (distance / 1e3, "kb")
    return f"{distance:,g} {unit}"
