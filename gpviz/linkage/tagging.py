"""The `tagging` analysis: each marker's sum of r² with the markers on its chromosome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.errors import Unavailable
from gpviz.linkage.cohorts import GroupedResult, select_cohorts
from gpviz.linkage.frequencies import build_frequency_table
from gpviz.linkage.gram import MAX_SCAFFOLD_MARKERS, compute_r2_sums, iter_scaffold_r2
from gpviz.linkage.spline import fit_spline
from gpviz.runtime.cache import cached
from gpviz.runtime.executors import map_tasks
from gpviz.runtime.progress import track_progress

_MAX_PARALLEL_LINES = 2000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tagging(GroupedResult):
    """The degree of tagging of each marker, as returned by `tagging`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each group and each mapped marker that is polymorphic in that group.

        - `group`: the group name, or "All lines" if the lines were pooled.
        - `marker`: the marker name.
        - `chromosome`: the marker's chromosome.
        - `position`: the marker's position.
        - `maf`: the minor allele frequency (MAF) in the group.
        - `tagging`: the sum of r² with all markers on the chromosome, including the marker itself.
    statistics : pandas.DataFrame
        The distribution of tagging in each group, with columns `group`, `lines`, `markers`, `mean`, `median`, `cv` (the
        coefficient of variation), `skewness`, `chance` (the mean contribution of sampling) and `adjusted_r2` (of the
        curve against MAF).
    curves : pandas.DataFrame
        The spline of tagging on MAF and its 95% band, with columns `group`, `maf`, `fitted`, `lower` and `upper`.
    is_adjusted : bool
        Whether the expected contribution of sampling has been subtracted.
    unit : str
        The unit of positions, "bp" or "cM".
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
    >>> result = gpviz.tagging(gpviz.example("wheat"), by_group=False)
    >>> bool(result.statistics["mean"].item() > 1)
    True
    """

    statistics: pd.DataFrame
    curves: pd.DataFrame
    is_adjusted: bool
    unit: str

    def summary(self) -> str:
        means = self.statistics.set_index("group")["mean"].to_dict()
        texts = {group: f"{mean:,.1f}" if mean < 100 else f"{mean:,.0f}" for group, mean in means.items()}
        qualifier = ", adjusted for sample size," if self.is_adjusted else ""
        comparison = self.format_comparison(means, texts)
        return f"The mean degree of tagging{qualifier} is {comparison}.{self.omitted_groups_text}"


@record_provenance
def tagging(
    data: Dataset,
    *,
    by_group: bool = True,
    population: str | None = None,
    n_groups: int | None = None,
    adjust: bool = False,
) -> Tagging:
    """Compute each marker's degree of tagging, and its relation to minor allele frequency.

    The degree of tagging is the sum of a marker's r² with all markers on its chromosome, including itself. It is 1 for
    a marker that is independent of the others, and 40 for one whose information is present 40 times.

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
    adjust : bool, default False
        Adjust for sample size, so that groups of different sizes can be compared. This subtracts
        (markers on the chromosome - 1) / (lines - 1), the amount that sampling adds without any LD.

    Returns
    -------
    Tagging
        The degree of tagging of each marker, with statistics for each group.

    Raises
    ------
    InputError
        `unknown_name` if `population` does not exist.
    Unavailable
        `no_marker_map` if no marker has a position; `too_few_lines` if there are fewer than three lines;
        `no_polymorphic_markers` if no mapped marker varies.

    Examples
    --------
    >>> result = gpviz.tagging(gpviz.example("wheat"), by_group=False, adjust=True)
    >>> list(result.table.columns)
    ['group', 'marker', 'chromosome', 'position', 'maf', 'tagging']
    """
    data.genotypes.require_map("The degree of tagging")
    cohorts = select_cohorts(data, by_group, population, n_groups)
    group_degrees, rows, curves = [], [], []
    for group, genotypes in track_progress(cohorts.genotypes_by_group.items(), "Groups"):
        chance_degrees, degrees = compute_chance_tagging(genotypes), compute_tagging_degree(genotypes)
        if adjust:
            degrees = degrees - chance_degrees
        group_degrees.append(degrees)
        if not (is_defined := np.isfinite(degrees)).any():
            continue
        defined_degrees = degrees[is_defined]
        spline = fit_spline(genotypes.maf[is_defined], defined_degrees)
        statistics = *_describe_distribution(defined_degrees), chance_degrees[is_defined].mean()
        adjusted_r2 = spline.adjusted_r2 if spline else np.nan
        rows.append((group, genotypes.n_lines, len(defined_degrees), *statistics, adjusted_r2))
        if spline:
            curves.append(spline.evaluate_curve().rename(columns={"x": "maf"}).assign(group=group))
    if not rows:
        raise Unavailable(
            "no_polymorphic_markers",
            t"No mapped marker varies among these lines. Choose another group, or add markers.",
        )
    table = build_frequency_table(cohorts).assign(tagging=np.concatenate(group_degrees))
    table = table.dropna(subset="tagging", ignore_index=True)
    curve_columns = ["group", "maf", "fitted", "lower", "upper"]
    return Tagging(
        table=table.assign(group=table["group"].cat.remove_unused_categories()),
        statistics=pd.DataFrame(
            rows, columns=["group", "lines", "markers", "mean", "median", "cv", "skewness", "chance", "adjusted_r2"]
        ),
        curves=pd.concat(curves, ignore_index=True)[curve_columns] if curves else pd.DataFrame(columns=curve_columns),
        is_adjusted=adjust,
        unit=data.genotypes.map_unit,
        all_groups=cohorts.all_groups,
        omitted_groups=cohorts.omitted_groups,
    )


@cached
def compute_tagging_degree(genotypes: Genotypes) -> FloatArray:
    """Compute each marker's sum of r² over its chromosome, including itself; NaN if it is unmapped or monomorphic."""
    degrees, is_polymorphic = np.full(genotypes.n_markers, np.nan), genotypes.stats.sum_squares > 0
    index_arrays = [indices[is_polymorphic[indices]] for indices in genotypes.chromosomes.values()]
    scaffolds = [indices for indices in index_arrays if 0 < len(indices) <= MAX_SCAFFOLD_MARKERS]
    for marker_indices, r2 in zip(scaffolds, iter_scaffold_r2(genotypes, scaffolds), strict=True):
        degrees[marker_indices] = r2.sum(axis=1)
    chromosomes = [indices for indices in index_arrays if len(indices) > MAX_SCAFFOLD_MARKERS]
    if genotypes.n_lines > _MAX_PARALLEL_LINES:  # The threads share one chromosome, so that memory stays bounded.
        chromosome_degrees = [
            compute_r2_sums(genotypes, indices) for indices in track_progress(chromosomes, "Degree of tagging")
        ]
    else:
        chromosome_degrees = map_tasks(compute_r2_sums, genotypes, chromosomes, "Degree of tagging")
    for marker_indices, values in zip(chromosomes, chromosome_degrees, strict=True):
        degrees[marker_indices] = values
    return degrees


def compute_chance_tagging(genotypes: Genotypes) -> FloatArray:
    """Compute each marker's expected degree of tagging without LD, minus 1; NaN if it is unmapped."""
    degrees, is_polymorphic = np.full(genotypes.n_markers, np.nan), genotypes.stats.sum_squares > 0
    for marker_indices in genotypes.chromosomes.values():
        degrees[marker_indices] = (np.count_nonzero(is_polymorphic[marker_indices]) - 1) / (genotypes.n_lines - 1)
    return degrees


def _describe_distribution(values: FloatArray) -> tuple[float, float, float, float]:
    """Return the mean, median, coefficient of variation and skewness of `values`."""
    mean, standard_deviation = values.mean(), values.std()
    if standard_deviation <= 1e-9 * abs(mean):
        return mean, mean, 0.0, np.nan
    deviations = values - mean
    coefficient_of_variation = values.std(ddof=1) / mean if mean > 0 else np.nan
    return (
        mean,
        np.median(values),
        coefficient_of_variation,
        (deviations * deviations * deviations).mean() / standard_deviation**3,
    )
