"""The sets of lines within which LD is measured.

Groups are analysed separately because allele frequency differences between them create LD between unlinked markers.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.result import Result
from gpviz.errors import Unavailable, resolve_name
from gpviz.messages import format_items
from gpviz.structure.groups import format_group_name, get_group_labels

POOLED_LABEL = "All lines"
MIN_GROUP_SIZE = 10
"""Smaller groups are omitted unless requested by name, because their expected r² without LD exceeds 0.1."""

MIN_COHORT_SIZE = 3
"""The minimum number of lines for any LD statistic."""


@dataclass(frozen=True, eq=False)
class Cohorts:
    """The genotypes of each group to analyse, or of all lines under the key `POOLED_LABEL`."""

    genotypes_by_group: dict[str, Genotypes]
    all_groups: tuple[str, ...] = ()  # every group of the dataset, in the order that determines their colours
    omitted_groups: tuple[str, ...] = ()

    def sample_equal_sizes(self, seed: int) -> Cohorts:
        """Return a random sample of each group, without replacement, with as many lines as the smallest group."""
        rng, line_count = np.random.default_rng(seed), min(group.n_lines for group in self.genotypes_by_group.values())
        samples = {
            name: genotypes.take_subset(lines=rng.permutation(genotypes.n_lines) < line_count)
            for name, genotypes in self.genotypes_by_group.items()
        }
        return replace(self, genotypes_by_group=samples)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupedResult(Result):
    """The base class of results that are computed separately for each group of lines.

    Attributes
    ----------
    table : pandas.DataFrame
        The main table, whose other columns depend on the subclass.

        - `group`: the group name, or "All lines" if the lines were pooled.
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
    >>> gpviz.allele_frequencies(gpviz.example("wheat"), by_group=False).groups
    ['All lines']
    """

    all_groups: tuple[str, ...]
    omitted_groups: tuple[str, ...]

    @property
    def groups(self) -> list[str]:
        """The groups that were analysed."""
        return list(self.table["group"].cat.categories)

    @property
    def omitted_groups_text(self) -> str:
        """A sentence that names `omitted_groups`, with a leading space; empty if there are none."""
        if not self.omitted_groups:
            return ""
        return f" Groups with fewer than {MIN_GROUP_SIZE} lines were omitted: {format_items(self.omitted_groups, 3)}."

    def format_comparison(self, values: dict[str, float], texts: dict[str, str]) -> str:
        """Join each group's entry of `texts` into a phrase, in ascending order of `values`.

        With more than three groups, only the minimum and the maximum are named.
        """
        if list(texts) == [POOLED_LABEL]:
            return texts[POOLED_LABEL]
        phrases = [f"{texts[name]} in {format_group_name(name)}" for name in sorted(texts, key=values.__getitem__)]
        if len(phrases) > 3:
            return f"between {phrases[0]} and {phrases[-1]}"
        return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def select_cohorts(data: Dataset, by_group: bool, population: str | None, n_groups: int | None) -> Cohorts:
    """Select the group `population` if given, else each large enough group if `by_group`, else all lines pooled.

    All lines are also pooled if there is only one group, or if no group has `MIN_GROUP_SIZE` lines.
    """
    cohorts = Cohorts({POOLED_LABEL: data.genotypes})
    if population is not None or by_group:
        labels = get_group_labels(data, n_groups=n_groups)
        group_sizes = labels.value_counts(sort=False)
        all_groups = tuple(group_sizes.index)
        if population is not None:
            selected_groups, omitted_groups = [resolve_name(population, all_groups, "group")], ()
        else:
            selected_groups = list(group_sizes.index[group_sizes >= MIN_GROUP_SIZE])
            omitted_groups = tuple(group_sizes.index[group_sizes < MIN_GROUP_SIZE])
        if selected_groups and (len(all_groups) > 1 or population is not None):
            genotypes_by_group = {
                name: data.genotypes.take_subset(lines=np.asarray(labels == name)) for name in selected_groups
            }
            cohorts = Cohorts(genotypes_by_group, all_groups, omitted_groups)
    if (line_count := min(genotypes.n_lines for genotypes in cohorts.genotypes_by_group.values())) < MIN_COHORT_SIZE:
        raise Unavailable(
            "too_few_lines",
            t"This analysis needs at least three lines, got {line_count}. Choose a larger group, or add lines.",
        )
    return cohorts
