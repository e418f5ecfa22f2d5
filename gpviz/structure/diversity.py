"""The `diversity` analysis: diversity within groups, and Weir and Cockerham's Fst between them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import UNGROUPED, Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import check_cancelled, track_stage
from gpviz.structure.groups import format_group_name, get_group_labels
from gpviz.structure.ibs import compute_distance_matrix, compute_mean_group_distances

MAX_PAIRWISE_FST_GROUPS = 60


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diversity(Result):
    """Genetic diversity within groups and differentiation between them, as returned by `diversity`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each group.

        - `group`: the group name.
        - `lines`: the number of lines in the group.
        - `mean_distance`: the mean genetic distance between two of its lines, from 0 to 1; NaN for a single line.
        - `expected_heterozygosity`: the mean of 2p(1 - p) over markers, for the group's allele frequencies p.
        - `observed_heterozygosity`: the mean probability that two alleles of one line differ.
        - `polymorphic`: the proportion of markers that are polymorphic in the group.
    fst : float
        Weir and Cockerham's Fst over all groups; NaN if there is only one group.
    pairs : pandas.DataFrame
        The Fst of each pair of the 60 largest groups, with columns `group`, `other` and `fst`.

    Examples
    --------
    >>> result = gpviz.diversity(gpviz.example("wheat"), n_groups=3)
    >>> len(result.table), len(result.pairs)
    (3, 3)
    """

    fst: float
    pairs: pd.DataFrame

    def summary(self) -> str:
        rows = self.table.dropna(subset="mean_distance").sort_values("mean_distance")
        if rows.empty:
            return "Every group has only one line, so diversity within groups cannot be measured."
        if len(rows) > 1:
            rows = rows[rows["group"] != UNGROUPED]
        names = [format_group_name(name) for name in rows["group"]]
        min_distance, max_distance = rows["mean_distance"].iloc[[0, -1]]
        if len(rows) == 1:
            return f"Two lines of {names[0]} differ at {min_distance:.0%} of their alleles on average."
        return (
            f"On average, two lines differ at {min_distance:.0%} of their alleles in {names[0]}, the least diverse "
            f"group, and at {max_distance:.0%} in {names[-1]}, the most diverse."
        )


@record_provenance
def diversity(data: Dataset, *, n_groups: int | None = None) -> Diversity:
    """Measure the genetic diversity within each group, and the differentiation (Fst) between groups.

    Fst is near 0 for groups sampled from one population, and 1 for groups that are fixed for different alleles. Lines
    that belong to no group are excluded from Fst.

    Parameters
    ----------
    data : Dataset
        The panel. Only its genotypes and groups are used.
    n_groups : int, optional
        Infer this many groups from the genotypes. By default, the groups of `data` are used, or inferred if it has
        none.

    Returns
    -------
    Diversity
        The diversity of each group, with overall and pairwise Fst.

    Raises
    ------
    InputError
        `invalid_integer` or `too_many_groups` if `n_groups` is out of range; `insufficient_memory` if the distance
        matrix does not fit in memory.
    Unavailable
        `no_polymorphic_markers` if groups must be inferred and no marker varies.

    Examples
    --------
    >>> result = gpviz.diversity(gpviz.simulate(n_lines=60, n_markers=200, subpopulations=2, fst=0.2))
    >>> 0 < result.fst < 1
    True
    """
    labels = get_group_labels(data, n_groups=n_groups)
    names, group_codes = labels.cat.categories, labels.cat.codes.to_numpy(int)
    group_sizes, named_codes = np.bincount(group_codes), np.flatnonzero(names != UNGROUPED)
    largest_codes = np.sort(named_codes[np.argsort(-group_sizes[named_codes], kind="stable")[:MAX_PAIRWISE_FST_GROUPS]])
    code_pairs = np.array(list(combinations(largest_codes, 2)), dtype=int).reshape(-1, 2)
    table, fst = _compute_group_statistics(data.genotypes, group_codes, [named_codes, *code_pairs])
    table.insert(0, "group", pd.Categorical(names, categories=names))
    table.insert(1, "lines", group_sizes)
    table.insert(2, "mean_distance", compute_mean_group_distances(compute_distance_matrix(data.genotypes), group_codes))
    pairs = pd.DataFrame({"group": names[code_pairs[:, 0]], "other": names[code_pairs[:, 1]], "fst": fst[1:]})
    return Diversity(table=table, fst=float(fst[0]), pairs=pairs)


@cached
def _compute_group_statistics(
    genotypes: Genotypes, group_codes: IntArray, comparisons: list[IntArray]
) -> tuple[pd.DataFrame, FloatArray]:
    """Return each group's heterozygosities and polymorphic proportion, and the Fst of each of `comparisons`.

    Each comparison is an array of group codes.
    """
    membership, ploidy = (group_codes == np.arange(group_codes.max() + 1)[:, None]).astype(float), genotypes.ploidy
    marker_totals, variances = np.zeros((4, len(membership))), np.zeros((len(comparisons), 2))
    with track_stage("Diversity", genotypes.n_markers) as progress:
        for chunk in genotypes.iter_index_chunks():
            calls = genotypes.read_calls(chunk).T
            is_called = ~genotypes.is_missing(calls)
            allele_fractions = np.where(is_called, calls, 0) / np.float64(ploidy)
            call_counts, sums = membership @ is_called, membership @ allele_fractions
            sum_squares, denominators = membership @ allele_fractions**2, np.maximum(call_counts, 1)
            p = sums / denominators
            heterozygosity = 2 * (sums - sum_squares) / denominators * ploidy / max(ploidy - 1, 1)
            marker_totals += np.sum([call_counts > 0, 2 * p * (1 - p), heterozygosity, (p > 0) & (p < 1)], axis=2)
            for index, codes in enumerate(comparisons):
                check_cancelled()
                variances[index] += _compute_fst_variances(call_counts[codes], sums[codes], sum_squares[codes])
            progress.advance(len(chunk))
    columns = ["expected_heterozygosity", "observed_heterozygosity", "polymorphic"]
    table = pd.DataFrame(_divide_or_nan(marker_totals[1:], marker_totals[0]).T, columns=columns)
    return table, _divide_or_nan(*variances.T)


def _compute_fst_variances(call_counts: FloatArray, sums: FloatArray, sum_squares: FloatArray) -> tuple[float, float]:
    """Return Weir and Cockerham's between-group variance (a) and total variance (a + b + c), summed over markers.

    The arguments have shape (groups, markers). `sums` and `sum_squares` are those of g, the dosage divided by the
    ploidy. For any ploidy, b + c equals the within-group variance of g plus the mean of g(1 - g).
    """
    n_groups, n = (call_counts > 0).sum(axis=0), call_counts.sum(axis=0)
    is_estimable = (n_groups > 1) & (n > n_groups)
    n_groups, n, call_counts, sums, sum_squares = (
        values[..., is_estimable] for values in (n_groups, n, call_counts, sums, sum_squares)
    )
    group_sum_squares = (sums**2 / np.maximum(call_counts, 1)).sum(axis=0)
    total_sum, total_sum_squares = sums.sum(axis=0), sum_squares.sum(axis=0)
    between_mean_square = (group_sum_squares - total_sum**2 / n) / (n_groups - 1)
    within_mean_square = (total_sum_squares - group_sum_squares) / (n - n_groups)
    a = (between_mean_square - within_mean_square) * (n_groups - 1) / (n - (call_counts**2).sum(axis=0) / n)
    return a.sum(), (a + within_mean_square + (total_sum - total_sum_squares) / n).sum()


def _divide_or_nan(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """Return `numerator / denominator`, with NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
