"""The `pca` analysis: principal components of the IBS matrix."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import InputError
from gpviz.messages import Option
from gpviz.structure.axes import MAX_AXES, compute_principal_axes
from gpviz.structure.groups import Groups, groups


def compute_pc_scores(genotypes: Genotypes, components: int = 10) -> pd.DataFrame:
    """Return the scores on the first `components` PCs, indexed by line ID. PCs beyond the panel's rank are zero."""
    scores = compute_principal_axes(genotypes).scores[:, :components]
    scores = np.pad(scores, ((0, 0), (0, components - scores.shape[1])))
    return pd.DataFrame(scores, index=genotypes.line_ids, columns=[f"PC{axis + 1}" for axis in range(components)])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PCA(Result):
    """The principal components of a panel, as returned by `pca`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each line.

        - `line`: the line ID.
        - `group`: the line's group.
        - `PC1`, `PC2`, ...: the line's score on each principal component.
    scree : pandas.DataFrame
        One row for each of the first 60 components, with columns `component`, `eigenvalue`, `share` (the proportion of
        variance explained), `tracy_widom` (the test statistic) and `significant` (at 5%).
    suggested_groups : int
        The number of groups that the gaps between eigenvalues suggest.
    groups : Groups
        The groups that label the lines.

    Examples
    --------
    >>> result = gpviz.pca(gpviz.example("wheat"), components=2)
    >>> result.get_variance_share(1) > result.get_variance_share(2)
    True
    """

    scree: pd.DataFrame
    suggested_groups: int
    groups: Groups

    def get_variance_share(self, component: int) -> float:
        """Return the proportion of variance explained by `component`, which is numbered from 1."""
        return float(self.scree["share"].get(component - 1, 0.0))

    def summary(self) -> str:
        return (
            f"PC1 explains {self.get_variance_share(1):.0%} of the variance among {len(self.table):,} lines, "
            f"and PC2 explains {self.get_variance_share(2):.0%}."
        )


@record_provenance
def pca(data: Dataset, *, components: int = 10, n_groups: int | None = None) -> PCA:
    """Compute the principal components of the double-centred identity-by-state (IBS) matrix.

    Lines with similar scores share more alleles.

    Parameters
    ----------
    data : Dataset
        The panel. Only its genotypes and groups are used.
    components : int, default 10
        The number of components in the table, from 2 to 60.
    n_groups : int, optional
        Infer this many groups from the genotypes. By default, the groups of `data` are used, or inferred if it has
        none. Groups only label the lines.

    Returns
    -------
    PCA
        The scores of each line, with the eigenvalues and their Tracy-Widom statistics.

    Raises
    ------
    InputError
        `invalid_component_count` if `components` is out of range; `invalid_integer` or `too_many_groups` if `n_groups`
        is out of range.
    Unavailable
        `no_polymorphic_markers` if no marker varies.

    Examples
    --------
    >>> result = gpviz.pca(gpviz.example("wheat"), components=2)
    >>> list(result.table.columns)
    ['line', 'group', 'PC1', 'PC2']
    """
    if components not in range(2, MAX_AXES + 1):
        maximum = MAX_AXES
        raise InputError(
            "invalid_component_count", t"{Option('components')} must be from 2 to {maximum}, got {components}."
        )
    axes = compute_principal_axes(data.genotypes)
    component_numbers = np.arange(1, len(axes.eigenvalues) + 1)
    scree = pd.DataFrame(
        {
            "component": component_numbers,
            "eigenvalue": axes.eigenvalues,
            "share": axes.eigenvalues / axes.eigenvalue_sum,
            "tracy_widom": axes.tracy_widom,
            "significant": component_numbers <= axes.n_significant,
        }
    )
    line_groups = groups(data, n_groups=n_groups)
    table = line_groups.table.join(compute_pc_scores(data.genotypes, components), on="line")
    return PCA(table=table, scree=scree, suggested_groups=axes.suggested_groups, groups=line_groups)
