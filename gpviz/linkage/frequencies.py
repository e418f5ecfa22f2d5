"""The `allele_frequencies` analysis: minor allele frequencies within groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.linkage.cohorts import Cohorts, GroupedResult, select_cohorts

RARE_MAF_THRESHOLD = 0.05


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Frequencies(GroupedResult):
    """The minor allele frequency (MAF) of each marker in each group, as returned by `allele_frequencies`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each group and marker.

        - `group`: the group name, or "All lines" if the lines were pooled.
        - `marker`: the marker name.
        - `chromosome`: the marker's chromosome; NaN if it is not on the map.
        - `position`: the marker's position; NaN if it is not on the map.
        - `maf`: the MAF in the group; NaN if the group has no call at the marker.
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
    >>> result = gpviz.allele_frequencies(gpviz.example("wheat"))
    >>> bool(result.table["maf"].max() <= 0.5)
    True
    """

    def summary(self) -> str:
        is_rare = self.table["maf"] < RARE_MAF_THRESHOLD
        rare_fractions = is_rare.groupby(self.table["group"], observed=True).mean().to_dict()
        texts = {group: f"{fraction:.0%}" for group, fraction in rare_fractions.items()}
        return (
            f"The proportion of markers that are fixed or rare (MAF below {RARE_MAF_THRESHOLD}) is "
            f"{self.format_comparison(rare_fractions, texts)}.{self.omitted_groups_text}"
        )


@record_provenance
def allele_frequencies(
    data: Dataset, *, by_group: bool = True, population: str | None = None, n_groups: int | None = None
) -> Frequencies:
    """Compute the minor allele frequency (MAF) of each marker in each group.

    Parameters
    ----------
    data : Dataset
        The panel. It needs no marker map.
    by_group : bool, default True
        Analyse each group of at least 10 lines separately. If False, or if no group is that large, pool all lines.
    population : str, optional
        The name of a single group to analyse. It takes precedence over `by_group`.
    n_groups : int, optional
        Infer this many groups from the genotypes. By default, the groups of `data` are used, or inferred if it has
        none.

    Returns
    -------
    Frequencies
        The MAF of each marker in each group.

    Raises
    ------
    InputError
        `unknown_name` if `population` does not exist.
    Unavailable
        `too_few_lines` if there are fewer than three lines.

    Examples
    --------
    >>> data = gpviz.example("wheat")
    >>> len(gpviz.allele_frequencies(data, by_group=False).table) == data.n_markers
    True
    """
    cohorts = select_cohorts(data, by_group, population, n_groups)
    return Frequencies(
        table=build_frequency_table(cohorts), all_groups=cohorts.all_groups, omitted_groups=cohorts.omitted_groups
    )


def build_frequency_table(cohorts: Cohorts) -> pd.DataFrame:
    """Return the table of `Frequencies` for `cohorts`, sorted by group and then in marker order."""
    group_genotypes = list(cohorts.genotypes_by_group.values())
    markers = group_genotypes[0].markers[["chromosome", "position"]].reset_index()
    table = pd.concat([markers] * len(group_genotypes), ignore_index=True)
    group_codes = np.repeat(np.arange(len(group_genotypes)), len(markers))
    table.insert(0, "group", pd.Categorical.from_codes(group_codes, list(cohorts.genotypes_by_group)))
    group_maf = [np.where(genotypes.stats.call_count > 0, genotypes.maf, np.nan) for genotypes in group_genotypes]
    return table.assign(maf=np.concatenate(group_maf))
