"""The `ancestry` analysis: the admixture proportions of each line."""

from dataclasses import dataclass

import pandas as pd

from gpviz.core.dataset import UNGROUPED, Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.structure.admixture import fit_admixture
from gpviz.structure.axes import compute_principal_axes
from gpviz.structure.groups import get_group_labels

ADMIXTURE_THRESHOLD = 0.8
"""A line is reported as admixed if its largest ancestry proportion is below this value."""

_MAX_DEFAULT_ANCESTRIES = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ancestry(Result):
    """The admixture proportions of each line, as returned by `ancestry`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each line.

        - `line`: the line ID.
        - `group`: the line's group.
        - `ancestry_1`, `ancestry_2`, ...: the proportion of the genome from each ancestral population. They sum to 1.
    shares : pandas.DataFrame
        The ancestry columns of `table`, indexed by line ID.

    Examples
    --------
    >>> result = gpviz.ancestry(gpviz.example("wheat"), n_groups=2)
    >>> list(result.shares.columns)
    ['ancestry_1', 'ancestry_2']
    """

    @property
    def shares(self) -> pd.DataFrame:
        """The ancestry columns of `table`, indexed by line ID."""
        return self.table.set_index("line").drop(columns="group")

    def summary(self) -> str:
        shares = self.shares
        n_lines, n_ancestries = shares.shape
        n_unmixed = int((shares.max(axis=1) >= ADMIXTURE_THRESHOLD).sum())
        return (
            f"With {n_ancestries} ancestries, {n_unmixed:,} of {n_lines:,} lines have at least "
            f"{ADMIXTURE_THRESHOLD:.0%} of their genome from one ancestry, and {n_lines - n_unmixed:,} are admixed."
        )


@record_provenance
def ancestry(data: Dataset, *, n_groups: int | None = None) -> Ancestry:
    """Estimate the proportion of each line's genome that comes from each ancestral population.

    This is the admixture model of STRUCTURE, fitted by least squares. If groups are inferred, `ancestry_1` corresponds
    to "Group 1", and so on.

    Parameters
    ----------
    data : Dataset
        The panel. Only its genotypes and groups are used.
    n_groups : int, optional
        The number of ancestral populations, from 1 to 40. The default is the number of groups in `data` if that is
        from 2 to 10. Otherwise it is the number that the PCA eigenvalues suggest, and at least 2.

    Returns
    -------
    Ancestry
        The ancestry proportions of each line.

    Raises
    ------
    InputError
        `invalid_integer` or `too_many_groups` if `n_groups` is out of range.
    Unavailable
        `no_polymorphic_markers` if no marker varies.

    Examples
    --------
    >>> result = gpviz.ancestry(gpviz.simulate(n_lines=60, n_markers=200, subpopulations=3))
    >>> result.shares.shape
    (60, 3)
    """
    axes, user_groups = compute_principal_axes(data.genotypes), data.groups
    default_count = 0 if user_groups is None else user_groups[user_groups != UNGROUPED].nunique()
    if not 2 <= default_count <= min(_MAX_DEFAULT_ANCESTRIES, len(axes.eigenvalues) + 1):
        default_count = max(axes.suggested_groups, 2)
    proportions = fit_admixture(data.genotypes, default_count if n_groups is None else n_groups)
    columns = [f"ancestry_{k + 1}" for k in range(proportions.shape[1])]
    table = pd.DataFrame(proportions, index=data.line_ids, columns=columns)
    table.insert(0, "group", get_group_labels(data, n_groups=n_groups))
    return Ancestry(table=table.reset_index())
