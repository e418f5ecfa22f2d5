"""The group of each line, as given by the user or inferred from the genotypes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpviz.core.dataset import UNGROUPED, Dataset, subset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import Unavailable, resolve_name
from gpviz.messages import format_count
from gpviz.structure.admixture import fit_admixture
from gpviz.structure.axes import compute_principal_axes


def build_inferred_group_names(group_count: int) -> list[str]:
    """Return `group_count` names: "Group 1", "Group 2", and so on."""
    return [f"Group {index + 1}" for index in range(group_count)]


def format_group_name(group: str) -> str:
    """Format `group` for use in a sentence. A numeric name gets the prefix "group", so it is not read as a count."""
    return f"group {group}" if group.isdigit() else group


def get_group_labels(data: Dataset, *, n_groups: int | None = None) -> pd.Series:
    """Return each line's group as a categorical series indexed by line ID, with no unused category.

    The groups of `data` are returned unless it has none or `n_groups` is given. Otherwise each line is assigned to
    its largest ancestry proportion, and groups are numbered in descending order of size.
    """
    if n_groups is None and (user_groups := data.groups) is not None:
        return user_groups
    group_count = compute_principal_axes(data.genotypes).suggested_groups if n_groups is None else n_groups
    group_codes = fit_admixture(data.genotypes, group_count).argmax(axis=1)
    labels = pd.Categorical.from_codes(group_codes, build_inferred_group_names(int(group_codes.max()) + 1))
    return pd.Series(labels, index=data.line_ids, name="group")


@record_provenance
def select_population(data: Dataset, name: str | None, *, n_groups: int | None = None) -> Dataset:
    """Return the lines of group `name`, without markers that are monomorphic in it. Return `data` if `name` is None."""
    if name is None:
        return data
    labels = get_group_labels(data, n_groups=n_groups)
    group = resolve_name(name, labels.cat.categories, "group")
    member_labels = labels[labels == group].astype(object)
    if len(member_labels) < 2:
        raise Unavailable("group_too_small", t"The group '{group}' has only one line. Choose a larger group.")
    return replace(subset(data, member_labels.index), user_groups=member_labels)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Groups(Result):
    """The group of each line, as returned by `groups`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each line.

        - `line`: the line ID.
        - `group`: the line's group. Inferred groups are named "Group 1", "Group 2", ..., from largest to smallest.
    is_inferred : bool
        Whether the groups were inferred from the genotypes rather than read from the data.

    Examples
    --------
    >>> gpviz.groups(gpviz.example("wheat"), n_groups=2).is_inferred
    True
    """

    is_inferred: bool

    def summary(self) -> str:
        line_counts = self.table["group"].value_counts(sort=False)
        if len(line_counts) == 1:
            predicate = "show no clear groups" if self.is_inferred else "are all in one group"
            return f"The {line_counts.sum():,} lines {predicate}."
        group_sizes = line_counts.drop(UNGROUPED, errors="ignore").to_numpy()
        n_ungrouped = line_counts.get(UNGROUPED, 0)
        suffix = f"; {format_count(n_ungrouped, 'line has', 'lines have')} no group" if n_ungrouped else ""
        if len(group_sizes) == 1:
            return f"One group was given, of {group_sizes[0]:,} lines{suffix}."
        source = "were inferred from the genotypes" if self.is_inferred else "were given"
        size_range = f"{np.min(group_sizes):,} to {np.max(group_sizes):,}"
        return f"{len(group_sizes)} groups {source}, of {size_range} lines{suffix}."


@record_provenance
def groups(data: Dataset, *, n_groups: int | None = None) -> Groups:
    """List the group of each line, inferring groups from the genotypes if the data has none.

    Parameters
    ----------
    data : Dataset
        The panel. Only its genotypes and groups are used.
    n_groups : int, optional
        Infer this many groups, from 1 to 40, even if `data` has groups. By default, the groups of `data` are used. If
        it has none, the number of groups is chosen from the PCA eigenvalues.

    Returns
    -------
    Groups
        The group of each line.

    Raises
    ------
    InputError
        `invalid_integer` or `too_many_groups` if `n_groups` is out of range.
    Unavailable
        `no_polymorphic_markers` if groups must be inferred and no marker varies.

    Examples
    --------
    >>> result = gpviz.groups(gpviz.example("wheat"), n_groups=2)
    >>> list(result.table["group"].cat.categories)
    ['Group 1', 'Group 2']
    """
    labels = get_group_labels(data, n_groups=n_groups)
    return Groups(table=labels.reset_index(), is_inferred=n_groups is not None or data.groups is None)
