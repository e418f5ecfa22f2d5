"""The `ld_decay` analysis: r² as a function of the distance between two markers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.errors import Unavailable, resolve_name
from gpviz.linkage.cohorts import GroupedResult, select_cohorts
from gpviz.linkage.pairs import (
    build_maf_mask,
    compute_pairwise_r,
    format_distance,
    sample_marker_pairs,
    validate_pair_settings,
)
from gpviz.linkage.spline import fit_spline
from gpviz.messages import Option
from gpviz.runtime.cache import cached
from gpviz.runtime.executors import map_tasks
from gpviz.runtime.progress import track_progress
from gpviz.structure.groups import format_group_name

ALL_CHROMOSOMES = "all"
"""The `chromosome` value of genome-wide rows."""

_ALL_CHROMOSOMES_CODE = -1
_R2_THRESHOLD = 0.2
_MIN_R2 = 1e-6  # a Gamma response must be positive
_MIN_PAIRS_PER_CHROMOSOME = 100
_CURVE_POINT_COUNT = 100
_DISTANCE_BIN_COUNT = 24


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Decay(GroupedResult):
    """The decay of linkage disequilibrium (LD) with distance, as returned by `ld_decay`.

    Attributes
    ----------
    table : pandas.DataFrame
        For each group, one genome-wide row and one row for each chromosome with at least 100 marker pairs.

        - `group`: the group name, or "All lines" if the lines were pooled.
        - `chromosome`: the chromosome, or "all" for the whole genome.
        - `lines`: the number of lines, n.
        - `pairs`: the number of marker pairs.
        - `r2_start`: r² at the start of the fitted curve.
        - `half_decay`: the distance at which the curve falls to half of `r2_start`; NaN if it never does.
        - `reaches_0.2`: the distance at which it falls to 0.2; NaN if it never does, and 0 if it starts below.
        - `floor`: 1/n, the expected r² of unlinked markers.
    curves : pandas.DataFrame
        The fitted curves, with columns `group`, `chromosome`, `distance` and `r2`.
    means : pandas.DataFrame
        The observed mean r² in distance bins, with columns `group`, `chromosome`, `distance`, `r2` and `pairs`.
    pairs : pandas.DataFrame
        The sampled pairs, with columns `group`, `chromosome`, `marker`, `other_marker`, `distance`, `r` and `r2`.
    unit : str
        The unit of distances, "bp" or "cM".
    groups : list of str
        The groups that were analysed.
    all_groups : tuple of str
        Every group of the dataset; empty if the lines were pooled.
    omitted_groups : tuple of str
        The groups that were omitted because they have fewer than 10 lines.
    omitted_groups_text : str
        A sentence that names `omitted_groups`, with a leading space; empty if there are none.

    Examples
    --------
    >>> result = gpviz.ld_decay(gpviz.example("wheat"), by_group=False, n_pairs=2000)
    >>> len(result.select_chromosome(result.curves))
    100
    """

    curves: pd.DataFrame
    means: pd.DataFrame
    pairs: pd.DataFrame
    unit: str

    def select_chromosome(self, frame: pd.DataFrame, chromosome: str | None = None) -> pd.DataFrame:
        """Return the rows of `frame`, a table of this result, for `chromosome`, or the genome-wide rows for None."""
        if chromosome is None:
            chromosome = ALL_CHROMOSOMES
        else:
            chromosome = resolve_name(chromosome, self.table["chromosome"].cat.categories, "chromosome")
        if (rows := frame[frame["chromosome"] == chromosome]).empty:
            raise Unavailable(
                "too_few_marker_pairs",
                t"Chromosome '{chromosome}' has too few marker pairs for a curve. Choose another chromosome, or all.",
            )
        return rows

    def summary(self, chromosome: str | None = None) -> str:
        """Describe the half-decay distance of each group, on `chromosome` or by default over the whole genome."""
        half_decay = self.select_chromosome(self.table, chromosome).set_index("group")["half_decay"]
        distances, undefined_groups = half_decay.dropna().to_dict(), half_decay.index[half_decay.isna()]
        if not distances:
            return f"r² does not fall to half within a chromosome.{self.omitted_groups_text}"
        texts = {group: format_distance(distance, self.unit) for group, distance in distances.items()}
        sentence = f"The distance at which r² falls to half is {self.format_comparison(distances, texts)}"
        if len(undefined_groups) == 1:
            sentence += f"; in {format_group_name(undefined_groups[0])} it never falls to half"
        elif len(undefined_groups):
            sentence += f"; in {len(undefined_groups)} groups it never falls to half"
        return f"{sentence}.{self.omitted_groups_text}"


@record_provenance
def ld_decay(
    data: Dataset,
    *,
    by_group: bool = True,
    population: str | None = None,
    n_groups: int | None = None,
    equal_sizes: bool = False,
    min_maf: float = 0.05,
    n_pairs: int = 40_000,
    seed: int = 0,
) -> Decay:
    """Fit the decay of linkage disequilibrium (r²) with distance, over the genome and on each chromosome.

    To capture the QTL between them, adjacent markers should be closer together than the half-decay distance.

    Parameters
    ----------
    data : Dataset
        A panel with a marker map.
    by_group : bool, default True
        Analyse each group of at least 10 lines separately. If False, or if no group is that large, pool all lines.
    population : str, optional
        The name of a single group to analyse. It takes precedence over `by_group`.
    n_groups : int, optional
        Infer this many groups from the genotypes. By default, the groups of `data` are used, or inferred if it has
        none.
    equal_sizes : bool, default False
        Use a random sample of each group with as many lines as the smallest group. Sampling inflates r² by about 1/n,
        so groups of different sizes are comparable only with this option.
    min_maf : float, default 0.05
        The minimum minor allele frequency of a marker within the group. It must be at least 0 and below 0.5.
    n_pairs : int, default 40000
        The approximate number of marker pairs to sample in each group, from 100 to 5,000,000.
    seed : int, default 0
        The random seed for sampling pairs and lines.

    Returns
    -------
    Decay
        The decay curves and half-decay distances.

    Raises
    ------
    InputError
        `unknown_name` if `population` does not exist; `invalid_min_maf` or `invalid_pair_count` if that argument is
        out of range.
    Unavailable
        `no_marker_map` if no marker has a position; `too_few_lines` if there are fewer than three lines;
        `too_few_marker_pairs` if no curve can be fitted.

    Examples
    --------
    >>> result = gpviz.ld_decay(gpviz.example("wheat"), by_group=False, n_pairs=2000)
    >>> result.table.loc[0, ["group", "chromosome"]].tolist()
    ['All lines', 'all']
    """
    validate_pair_settings(min_maf, n_pairs)
    data.genotypes.require_map("LD decay")
    cohorts = select_cohorts(data, by_group, population, n_groups)
    if equal_sizes:
        cohorts = cohorts.sample_equal_sizes(seed)
    group_tables = map_tasks(
        lambda settings, genotypes: _fit_decay(genotypes, *settings),
        (min_maf, n_pairs, seed),
        list(cohorts.genotypes_by_group.values()),
        "LD decay",
    )
    tables_by_group = {
        group: tables for group, tables in zip(cohorts.genotypes_by_group, group_tables, strict=True) if tables
    }
    if not tables_by_group:
        raise Unavailable(
            "too_few_marker_pairs",
            t"Too few markers with a minor allele frequency of at least {min_maf:g} are at distinct positions on the "
            t"same chromosome to fit a curve. Lower {Option('min_maf')}, or add markers.",
        )
    markers = data.genotypes.markers
    chromosomes = pd.Index([*markers["chromosome"].cat.categories], dtype=object)
    # A chromosome that is itself named "all" is renamed, to distinguish it from the genome-wide rows.
    chromosomes = chromosomes.where(chromosomes != ALL_CHROMOSOMES, f"{ALL_CHROMOSOMES} (chromosome)")
    chromosomes = chromosomes.insert(0, ALL_CHROMOSOMES)
    frames = {}
    for field_name in _DecayTables._fields:
        group_frames = [getattr(tables, field_name) for tables in tables_by_group.values()]
        frame = frames[field_name] = pd.concat(group_frames, ignore_index=True)
        group_codes = np.repeat(np.arange(len(group_frames)), list(map(len, group_frames)))
        frame.insert(0, "group", pd.Categorical.from_codes(group_codes, list(tables_by_group)))
        frame["chromosome"] = pd.Categorical.from_codes(frame["chromosome"] - _ALL_CHROMOSOMES_CODE, chromosomes)
    for column in ("marker", "other_marker"):
        marker_codes, marker_indices = pd.factorize(frames["pairs"][column])
        frames["pairs"][column] = pd.Categorical.from_codes(marker_codes, markers.index[marker_indices])
    return Decay(
        **frames, unit=data.genotypes.map_unit, all_groups=cohorts.all_groups, omitted_groups=cohorts.omitted_groups
    )


class _DecayTables(NamedTuple):
    """One group's rows of each `Decay` table, with integer codes for chromosomes and markers."""

    table: pd.DataFrame
    curves: pd.DataFrame
    means: pd.DataFrame
    pairs: pd.DataFrame


@cached
def _fit_decay(genotypes: Genotypes, min_maf: float, n_pairs: int, seed: int) -> _DecayTables | None:
    """Sample marker pairs and fit the decay curves of one group. Return None if there is no genome-wide curve."""
    marker_mask = build_maf_mask(genotypes, min_maf)
    first_indices, second_indices = sample_marker_pairs(genotypes, marker_mask, n_pairs, seed)
    r, positions = (
        compute_pairwise_r(genotypes, first_indices, second_indices),
        genotypes.markers["position"].to_numpy(),
    )
    pairs = pd.DataFrame(
        {
            "chromosome": genotypes.markers["chromosome"].array.codes[first_indices].astype(np.int64),
            "marker": first_indices,
            "other_marker": second_indices,
            "distance": positions[second_indices] - positions[first_indices],
            "r": r,
            "r2": r * r,
        }
    ).dropna()
    chromosome_codes, distances, r2 = (pairs[column].to_numpy() for column in ("chromosome", "distance", "r2"))
    if not distances.any():
        return None
    # Distances are clipped from below: the closest pairs are too few to constrain the curve, and log(0) is undefined.
    spacings = np.concatenate(
        [np.diff(positions[indices[marker_mask[indices]]]) for indices in genotypes.chromosomes.values()]
    )
    log_distances = np.log(np.maximum(distances, np.quantile(spacings[spacings > 0], 0.25)))

    rows, curves, means = [], [], []
    eligible_codes = np.flatnonzero(np.bincount(chromosome_codes) >= _MIN_PAIRS_PER_CHROMOSOME)
    for code in track_progress([_ALL_CHROMOSOMES_CODE, *eligible_codes], "Curves"):
        is_genome_wide = code == _ALL_CHROMOSOMES_CODE
        pair_slice = slice(None) if is_genome_wide else slice(*np.searchsorted(chromosome_codes, [code, code + 1]))
        x, y = log_distances[pair_slice], r2[pair_slice]
        if (spline := fit_spline(x, np.maximum(y, _MIN_R2), "gamma", count_ties=True)) is None:
            if is_genome_wide:
                return None
            continue
        grid = np.linspace(x.min(), np.quantile(x, 0.995), _CURVE_POINT_COUNT)
        fitted = np.minimum(spline.evaluate_curve(grid)["fitted"].to_numpy(), 1)
        crossings = [_find_first_crossing(grid, fitted, threshold) for threshold in (fitted[0] / 2, _R2_THRESHOLD)]
        rows.append((code, genotypes.n_lines, len(x), fitted[0], *crossings, 1 / genotypes.n_lines))
        curves.append(np.stack([np.full(len(grid), code), np.exp(grid), fitted]))
        means.append(_compute_binned_means(code, x, y))
    return _DecayTables(
        pd.DataFrame(rows, columns=["chromosome", "lines", "pairs", "r2_start", "half_decay", "reaches_0.2", "floor"]),
        pd.DataFrame(np.hstack(curves).T, columns=["chromosome", "distance", "r2"]).astype({"chromosome": int}),
        pd.DataFrame(np.hstack(means).T, columns=["chromosome", "distance", "r2", "pairs"]).astype(
            {"chromosome": int, "pairs": int}
        ),
        pairs,
    )


def _find_first_crossing(log_distances: FloatArray, fitted: FloatArray, threshold: float) -> float:
    """Return the distance at which `fitted` first falls to `threshold`: 0 if it starts there, NaN if it never does."""
    if not (indices_below := np.flatnonzero(fitted <= threshold)).size:
        return np.nan
    if indices_below[0] == 0:
        return 0.0
    bracket = [indices_below[0], indices_below[0] - 1]
    return float(np.exp(np.interp(threshold, fitted[bracket], log_distances[bracket])))


def _compute_binned_means(chromosome_code: int, log_distances: FloatArray, r2: FloatArray) -> FloatArray:
    """Return rows of `chromosome_code`, distance, mean `r2` and pair count, for equal bins of `log_distances`.

    Bins with few pairs are dropped.
    """
    scaled_distances = (log_distances - log_distances.min()) / np.ptp(log_distances) * _DISTANCE_BIN_COUNT
    bin_indices = scaled_distances.astype(np.int64).clip(max=_DISTANCE_BIN_COUNT - 1)
    pair_counts = np.bincount(bin_indices)
    bin_mask = pair_counts >= min(20, pair_counts.max() / 4)
    bin_centres, mean_r2 = (
        np.bincount(bin_indices, values)[bin_mask] / pair_counts[bin_mask] for values in (log_distances, r2)
    )
    return np.stack([np.full(len(mean_r2), chromosome_code), np.exp(bin_centres), mean_r2, pair_counts[bin_mask]])
