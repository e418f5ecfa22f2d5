"""The `ibd` analysis: identity by descent between pairs of lines, by Milligan's maximum-likelihood method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import Unavailable, validate_integer
from gpviz.messages import Option
from gpviz.runtime.cache import cached
from gpviz.runtime.executors import map_tasks
from gpviz.runtime.memory import require_memory
from gpviz.structure.groups import get_group_labels
from gpviz.structure.line_pairs import sample_line_pairs
lazy from gpviz.structure.ibd_kernel import fit_pairs
lazy from gpviz.structure.pair_kernels import pack_bit_planes

_MAF_CLASS_COUNT = 64  # classes are evenly spaced in the square root of the MAF
_MAX_INBRED_HETEROZYGOSITY_RATIO = 1 / 3  # observed / expected


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IBD(Result):
    """Identity by descent between pairs of lines, as returned by `ibd`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each pair of lines. The estimates are NaN for a pair with no called marker in common.

        - `line`: the ID of the first line.
        - `other`: the ID of the second line.
        - `group`: the group of both lines; NaN if they are in different groups.
        - `k1`: the probability of sharing exactly one allele by descent at a locus.
        - `k2`: the probability of sharing both alleles by descent.
        - `relationship`: k1 / 2 + k2.
    is_inbred : bool
        Whether the lines were treated as homozygous, with k1 = 0.
    n_pairs : int
        The number of pairs in the panel. `table` holds a random sample of them if there are more than `max_pairs`.

    Examples
    --------
    >>> result = gpviz.ibd(gpviz.simulate(n_lines=30, n_markers=200), max_pairs=100)
    >>> len(result.table), result.n_pairs
    (100, 435)
    """

    is_inbred: bool
    n_pairs: int

    def summary(self) -> str:
        relationship, is_between_groups = self.table["relationship"], self.table["group"].isna()
        masks = {"within groups": ~is_between_groups, "across groups": is_between_groups}
        means = " and ".join(f"{relationship[mask].mean():.2f} {name}" for name, mask in masks.items() if mask.any())
        is_sample = len(self.table) < self.n_pairs
        suffix = f", in a random sample of {len(self.table):,} of {self.n_pairs:,} pairs" if is_sample else ""
        if self.is_inbred:
            return f"The mean proportion of the genome that these inbred lines share by descent is {means}{suffix}."
        return f"The mean relationship by descent is {means}{suffix}."


@record_provenance
def ibd(data: Dataset, *, n_groups: int | None = None, max_pairs: int | None = 100_000, seed: int = 0) -> IBD:
    """Estimate identity by descent (IBD) between pairs of diploid lines.

    The relationship is k1 / 2 + k2, where k1 and k2 are the probabilities of sharing one and two alleles by descent.
    It is 0 for unrelated lines, 1/4 for half sibs, 1/2 for full sibs and 1 for clones. It is relative to the allele
    frequencies of the whole panel.

    Parameters
    ----------
    data : Dataset
        A diploid panel. Only its genotypes and groups are used.
    n_groups : int, optional
        Infer this many groups from the genotypes. By default, the groups of `data` are used, or inferred if it has
        none. Groups only label the pairs.
    max_pairs : int or None, default 100000
        The maximum number of pairs. If the panel has more, a random sample is fitted. None fits all pairs.
    seed : int, default 0
        The random seed for sampling pairs.

    Returns
    -------
    IBD
        The IBD probabilities and relationship of each pair.

    Raises
    ------
    InputError
        `invalid_integer` if `max_pairs`, `seed` or `n_groups` is invalid; `too_many_groups` if `n_groups` is too large;
        `insufficient_memory` if the pairs do not fit in memory.
    Unavailable
        `requires_diploid` if the ploidy is not 2; `no_polymorphic_markers` if no marker varies.

    Examples
    --------
    >>> result = gpviz.ibd(gpviz.example("wheat"), max_pairs=500)
    >>> result.is_inbred
    True
    """
    if (ploidy := data.ploidy) != 2:
        raise Unavailable(
            "requires_diploid", t"IBD is estimated only for diploids, but the ploidy is {ploidy}. Use kinship instead."
        )
    labels, n_pairs = get_group_labels(data, n_groups=n_groups).array, data.n_lines * (data.n_lines - 1) // 2
    sample_size = n_pairs if max_pairs is None else min(validate_integer("max_pairs", max_pairs, 1), n_pairs)
    seed = validate_integer("seed", seed, 0)
    first_indices, second_indices, probabilities, is_inbred = _estimate_ibd(data.genotypes, sample_size, seed)
    is_same_group = labels.codes[first_indices] == labels.codes[second_indices]
    table = pd.DataFrame(
        {
            "line": pd.Categorical.from_codes(first_indices, data.line_ids),
            "other": pd.Categorical.from_codes(second_indices, data.line_ids),
            "group": pd.Series(labels[first_indices]).where(is_same_group),
            "k1": probabilities[:, 0],
            "k2": probabilities[:, 1],
            "relationship": probabilities @ (0.5, 1),
        }
    )
    return IBD(table=table, is_inbred=is_inbred, n_pairs=n_pairs)


@cached
def _estimate_ibd(genotypes: Genotypes, n_pairs: int, seed: int) -> tuple[IntArray, IntArray, FloatArray, bool]:
    """Sample `n_pairs` pairs. Return their two index arrays, their (k1, k2), and whether the panel is inbred.

    Markers are pooled by MAF class, so a pair's likelihood depends only on its counts of each combination of dosages.
    """
    n_lines, polymorphic = genotypes.n_lines, genotypes.select_polymorphic()
    if not polymorphic.n_markers:
        raise Unavailable(
            "no_polymorphic_markers",
            t"No marker varies among these lines, so IBD cannot be estimated. Add lines or markers.",
        )
    require_memory(
        80 * n_pairs + n_lines * polymorphic.n_markers, f"IBD for {n_pairs:,} pairs", t"Lower {Option('max_pairs')}."
    )
    first_indices, second_indices = sample_line_pairs(n_lines, n_pairs, seed)
    planes, class_offsets, class_maf = _pack_by_maf_class(polymorphic)
    expected_heterozygotes = polymorphic.stats.call_count @ (2 * polymorphic.maf * (1 - polymorphic.maf))
    is_inbred = bool(np.bitwise_count(planes[:, 1]).sum() < _MAX_INBRED_HETEROZYGOSITY_RATIO * expected_heterozygotes)
    if is_inbred:
        planes[:, 1] = 0
    batch_size = max(2**24 // (planes.shape[2] + 1000), 1)
    batches = [
        (first_indices[start : start + batch_size], second_indices[start : start + batch_size])
        for start in range(0, n_pairs, batch_size)
    ]
    shared_arguments = planes, class_offsets, _compute_likelihood_ratios(class_maf, is_inbred)
    probabilities = np.concatenate(map_tasks(_fit_batch, shared_arguments, batches, "IBD")).clip(0, 1)
    return first_indices, second_indices, probabilities, is_inbred


def _fit_batch(shared_arguments: tuple[IntArray, IntArray, FloatArray], batch: tuple[IntArray, IntArray]) -> FloatArray:
    return fit_pairs(*shared_arguments, *batch)


def _pack_by_maf_class(genotypes: Genotypes) -> tuple[IntArray, IntArray, FloatArray]:
    """Pack the calls into bit planes, with the markers sorted by MAF class.

    Return the planes, the offset of each class's first word, and each class's mean MAF. The planes have shape
    (lines, 3, words), and mark the calls with 0, 1 and 2 copies of the minor allele.
    """
    maf, counts_major_allele = genotypes.maf, genotypes.allele_frequency > 0.5
    class_codes = np.unique(np.ceil(np.sqrt(2 * maf) * _MAF_CLASS_COUNT), return_inverse=True)[1]
    packed_chunks, class_offsets = [], [0]
    for class_code in range(class_codes.max() + 1):
        marker_indices = np.flatnonzero(class_codes == class_code)
        for chunk in genotypes.iter_index_chunks(marker_indices, chunk_size=2048):
            calls = genotypes.read_calls(chunk)
            minor_dosages = np.where(counts_major_allele[chunk, None], 2 - calls, calls).round()
            planes = pack_bit_planes(np.where(genotypes.is_missing(calls), -1, minor_dosages).astype(np.int8), 2)
            planes[:, :2] &= ~planes[:, 1:]
            packed_chunks.append(planes)
        class_offsets.append(class_offsets[-1] + -(-len(marker_indices) // 64))
    return (
        np.ascontiguousarray(np.concatenate(packed_chunks).T),
        np.array(class_offsets),
        np.bincount(class_codes, maf) / np.bincount(class_codes),
    )


def _compute_likelihood_ratios(p: FloatArray, is_inbred: bool) -> FloatArray:
    """Return Milligan's likelihoods of one and two IBD alleles relative to none, for the minor allele frequencies `p`.

    The layout is that of `fit_pairs`. If `is_inbred`, each line is treated as haploid, and sharing counts toward k2.
    """
    q, zeros = 1 - p, np.zeros(len(p))
    if is_inbred:
        k1_ratios, k2_ratios = [zeros] * 6, [1 / q, zeros, zeros, zeros, zeros, 1 / p]
    else:
        k1_ratios = [1 / q, 1 / (2 * q), zeros, 1 / (4 * p * q), 1 / (2 * p), 1 / p]
        k2_ratios = [1 / q**2, zeros, zeros, 1 / (2 * p * q), zeros, 1 / p**2]
    return np.array([np.ravel(k1_ratios, order="F"), np.ravel(k2_ratios, order="F")])
