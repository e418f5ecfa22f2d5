"""The `concordance` analysis: the agreement of LD and allele frequencies between two groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.dataset import UNGROUPED, Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import InputError, Unavailable, resolve_name
from gpviz.linkage.cohorts import MIN_COHORT_SIZE
from gpviz.linkage.pairs import build_maf_mask, compute_pairwise_r, sample_marker_pairs, validate_pair_settings
from gpviz.linkage.spline import fit_spline
from gpviz.messages import Option
from gpviz.runtime.cache import cached
from gpviz.structure.axes import compute_column_signs
from gpviz.structure.groups import get_group_labels

_MIN_PAIRS_PER_BIN = 30
_MAX_DISTANCE_BINS = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Concordance(Result):
    """The agreement of LD and minor allele frequency (MAF) between two groups, as returned by `concordance`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for LD and one for MAF.

        - `measure`: "r" or "maf".
        - `points`: the number of marker pairs (for r) or markers (for MAF) compared.
        - `correlation`: the Pearson correlation of the measure between the two groups.
        - `adjusted_r2`: the adjusted R² of a spline of the second group's values on the first group's.
    first : str
        The name of the first group.
    second : str
        The name of the second group.
    all_groups : tuple of str
        Every group of the dataset.
    pairs : pandas.DataFrame
        The sampled marker pairs, with columns `chromosome`, `marker`, `other_marker`, `distance`, `r_first` and
        `r_second`. It is empty without a marker map.
    frequencies : pandas.DataFrame
        The markers compared, with columns `marker`, `maf_first` and `maf_second`.
    curves : pandas.DataFrame
        The fitted splines and their 95% bands, with columns `measure`, `x`, `fitted`, `lower` and `upper`.
    by_distance : pandas.DataFrame
        The persistence of LD phase in distance classes, with columns `distance` (the median), `pairs`, `correlation`
        and `same_sign` (the proportion of pairs whose r has the same sign in both groups).
    unit : str
        The unit of distances, "bp" or "cM".

    Examples
    --------
    >>> result = gpviz.concordance(gpviz.simulate(n_lines=80, n_markers=200, subpopulations=2))
    >>> result.table["measure"].tolist()
    ['r', 'maf']
    """

    first: str
    second: str
    all_groups: tuple[str, ...]
    pairs: pd.DataFrame
    frequencies: pd.DataFrame
    curves: pd.DataFrame
    by_distance: pd.DataFrame
    unit: str

    def get_adjusted_r2(self, measure: str) -> float:
        """Return the adjusted R² of the spline for `measure`, which is "r" or "maf"."""
        return float(self.table.set_index("measure").loc[measure, "adjusted_r2"])

    def summary(self) -> str:
        phrases = [
            f"{max(r2, 0):.0%} for {label}"
            for measure, label in {"r": "LD (r)", "maf": "MAF"}.items()
            if np.isfinite(r2 := self.get_adjusted_r2(measure))
        ]
        if not phrases:
            return f"{self.first} and {self.second} have too few polymorphic markers to be compared."
        return f"Of the variation in {self.second}, {self.first} explains {' and '.join(phrases)}."


@record_provenance
def concordance(
    data: Dataset,
    *,
    first: str | None = None,
    second: str | None = None,
    n_groups: int | None = None,
    min_maf: float = 0.05,
    n_pairs: int = 20_000,
    seed: int = 0,
) -> Concordance:
    """Compare signed LD (r) and minor allele frequency (MAF) between two groups.

    If r has the same sign in both groups, a marker allele indicates the same QTL allele in both, and training on one
    group helps to predict the other.

    Parameters
    ----------
    data : Dataset
        The panel. Without a marker map, only MAF is compared.
    first : str, optional
        The name of the first group. The default is the largest group other than `second`.
    second : str, optional
        The name of the second group. The default is the largest group other than `first`.
    n_groups : int, optional
        Infer this many groups from the genotypes. By default, the groups of `data` are used, or inferred if it has
        none.
    min_maf : float, default 0.05
        The minimum MAF, in both groups, of the markers used for LD. It must be at least 0 and below 0.5.
    n_pairs : int, default 20000
        The approximate number of marker pairs, from 100 to 5,000,000. They are sampled as in `ld_decay`.
    seed : int, default 0
        The random seed for sampling pairs.

    Returns
    -------
    Concordance
        The correlation and spline fit for r and for MAF.

    Raises
    ------
    InputError
        `unknown_name` if a group does not exist; `identical_groups` if `first` equals `second`; `invalid_min_maf` or
        `invalid_pair_count` if that argument is out of range.
    Unavailable
        `too_few_groups` if fewer than two groups have three lines; `group_too_small` if a named group has fewer.

    Examples
    --------
    >>> result = gpviz.concordance(gpviz.example("wheat"), n_groups=2, n_pairs=1000)
    >>> result.first, result.second
    ('Group 1', 'Group 2')
    """
    validate_pair_settings(min_maf, n_pairs)
    labels = get_group_labels(data, n_groups=n_groups)
    first, second = _resolve_group_pair(labels, first, second)
    group_a, group_b = (data.genotypes.take_subset(lines=np.asarray(labels == name)) for name in (first, second))
    pairs = _compute_paired_r(group_a, group_b, min_maf, n_pairs, seed)
    is_comparable = (group_a.stats.call_count > 0) & (group_b.stats.call_count > 0) & (group_a.maf + group_b.maf > 0)
    frequencies = pd.DataFrame({"marker": group_a.markers.index, "maf_first": group_a.maf, "maf_second": group_b.maf})
    frequencies = frequencies[is_comparable].reset_index(drop=True)

    rows, curves = [], []
    for measure, points in (("r", pairs), ("maf", frequencies)):
        x, y = points[f"{measure}_first"].to_numpy(), points[f"{measure}_second"].to_numpy()
        spline = fit_spline(x, y)
        rows.append((measure, len(x), _compute_correlation(x, y), spline.adjusted_r2 if spline else np.nan))
        if spline:
            curves.append(spline.evaluate_curve().assign(measure=measure))
    curve_columns = ["measure", "x", "fitted", "lower", "upper"]
    return Concordance(
        table=pd.DataFrame(rows, columns=["measure", "points", "correlation", "adjusted_r2"]),
        first=first,
        second=second,
        all_groups=tuple(labels.cat.categories),
        pairs=pairs,
        frequencies=frequencies,
        curves=pd.concat(curves, ignore_index=True)[curve_columns] if curves else pd.DataFrame(columns=curve_columns),
        by_distance=_compute_phase_persistence(pairs),
        unit=data.genotypes.map_unit,
    )


def _resolve_group_pair(labels: pd.Series, first: str | None, second: str | None) -> tuple[str, str]:
    """Return the group names `first` and `second`, replacing each None with the largest remaining group."""
    group_sizes = labels.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    requested = [None if name is None else resolve_name(name, group_sizes.index, "group") for name in (first, second)]
    defaults = sorted(
        (name for name in group_sizes.index[group_sizes >= MIN_COHORT_SIZE] if name not in requested),
        key=lambda name: name == UNGROUPED,
    )
    if len(defaults) < requested.count(None):
        raise Unavailable(
            "too_few_groups",
            t"Concordance needs two groups of at least three lines. Add a column of groups, or set "
            t"{Option('n_groups')}.",
        )
    first_name, second_name = (defaults.pop(0) if name is None else name for name in requested)
    group = min(first_name, second_name, key=group_sizes.get)
    if first_name == second_name:
        raise InputError(
            "identical_groups",
            t"{Option('first')} and {Option('second')} are both '{group}'. Choose two different groups.",
        )
    if group_sizes[group] < MIN_COHORT_SIZE:
        raise Unavailable("group_too_small", t"The group '{group}' has fewer than three lines. Choose a larger group.")
    return first_name, second_name


@cached
def _compute_paired_r(group_a: Genotypes, group_b: Genotypes, min_maf: float, n_pairs: int, seed: int) -> pd.DataFrame:
    """Sample pairs of markers that pass `min_maf` in both groups, and return their signed r in each group."""
    marker_mask = build_maf_mask(group_a, min_maf) & build_maf_mask(group_b, min_maf)
    first_indices, second_indices = sample_marker_pairs(group_a, marker_mask, n_pairs, seed)
    # Signs refer to the allele with the lower mean frequency, not to the counted allele. Ties use `group_a`'s calls.
    allele_signs = np.sign((1 - group_a.allele_frequency - group_b.allele_frequency).round(9))
    for chunk, block in group_a.iter_blocks(np.flatnonzero(allele_signs == 0)):
        allele_signs[chunk] = compute_column_signs(block)
    pair_signs, markers = allele_signs[first_indices] * allele_signs[second_indices], group_a.markers
    positions = markers["position"].to_numpy()
    return pd.DataFrame(
        {
            "chromosome": markers["chromosome"].array[first_indices],
            "marker": markers.index[first_indices],
            "other_marker": markers.index[second_indices],
            "distance": positions[second_indices] - positions[first_indices],
            "r_first": pair_signs * compute_pairwise_r(group_a, first_indices, second_indices),
            "r_second": pair_signs * compute_pairwise_r(group_b, first_indices, second_indices),
        }
    ).dropna(ignore_index=True)


def _compute_correlation(x: FloatArray, y: FloatArray) -> float:
    """Return the Pearson correlation of `x` and `y`, or NaN if either is constant or has fewer than three elements."""
    return float(np.corrcoef(x, y)[0, 1]) if len(x) > 2 and min(np.ptp(x), np.ptp(y)) > 1e-9 else np.nan


def _compute_phase_persistence(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the between-group correlation of r in distance bins that contain equal numbers of `pairs`."""
    sorted_pairs = pairs[pairs["distance"] > 0].sort_values("distance", kind="stable")
    n_bins = min(len(sorted_pairs) // _MIN_PAIRS_PER_BIN, _MAX_DISTANCE_BINS)
    values = sorted_pairs[["distance", "r_first", "r_second"]].to_numpy().T
    bins = np.array_split(values, n_bins, axis=1) if n_bins else []
    rows = [(np.median(distances), len(x), _compute_correlation(x, y), np.mean(x * y > 0)) for distances, x, y in bins]
    return pd.DataFrame(rows, columns=["distance", "pairs", "correlation", "same_sign"])
