"""The `kinship` analysis: the relationship matrix and each line's closest relative."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import resolve_name
from gpviz.kernels.additive import KINSHIPS, compute_kinship_matrix
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import check_cancelled
from gpviz.structure.axes import compute_principal_axes
from gpviz.structure.groups import get_group_labels
from gpviz.structure.ibs import compute_ibs_matrix

_POWER_ITERATIONS = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Kinship(Result):
    """The pairwise relationships of a panel, as returned by `kinship`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each line.

        - `line`: the line ID.
        - `group`: the line's group.
        - `own`: the line's diagonal element, K_ii.
        - `closest`: the ID of the most similar other line, j.
        - `kinship`: the kinship with that line, K_ij.
        - `difference`: K_ii + K_jj - 2 K_ij, divided by its mean over all pairs. It is 0 for duplicates and 1 for an
          average pair.
    values : numpy.ndarray
        The lines x lines matrix K, in the row order of `table`.
    matrix : pandas.DataFrame
        `values`, with line IDs as the index and the columns.
    order : numpy.ndarray
        The row indices in heatmap order: sorted by group, with close relatives adjacent.
    measure : str
        The display name of the relationship measure.

    Examples
    --------
    >>> result = gpviz.kinship(gpviz.simulate(n_lines=50, n_markers=200))
    >>> result.matrix.shape
    (50, 50)
    """

    values: FloatArray
    order: IntArray
    measure: str

    @property
    def matrix(self) -> pd.DataFrame:
        """`values`, with line IDs as the index and the columns."""
        return pd.DataFrame(self.values, index=pd.Index(self.table["line"]), columns=list(self.table["line"]))

    def summary(self) -> str:
        pair = self.table.loc[self.table["difference"].idxmin()]
        return (
            f"The two most similar lines, {pair['line']} and {pair['closest']}, differ {pair['difference']:.0%} as "
            "much as an average pair."
        )


@record_provenance
def kinship(data: Dataset, *, kinship: str = "vanraden", n_groups: int | None = None) -> Kinship:
    """Compute the genomic relationship between every pair of lines.

    VanRaden and Astle-Balding kinships are relative to the panel, so an average pair has a kinship near 0.

    Parameters
    ----------
    data : Dataset
        The panel. Only its genotypes and groups are used.
    kinship : {"vanraden", "astle-balding", "ibs"}, default "vanraden"
        The relationship measure. "ibs" is identity by state.
    n_groups : int, optional
        Infer this many groups from the genotypes. By default, the groups of `data` are used, or inferred if it has
        none. Groups affect only the labels and the heatmap order.

    Returns
    -------
    Kinship
        The relationship matrix and each line's closest relative.

    Raises
    ------
    InputError
        `unknown_name` if `kinship` is not a known measure; `invalid_integer` or `too_many_groups` if `n_groups` is out
        of range; `insufficient_memory` if the matrix does not fit in memory.
    Unavailable
        `no_polymorphic_markers` if no marker varies.

    Examples
    --------
    >>> result = gpviz.kinship(gpviz.example("wheat"), kinship="astle-balding")
    >>> result.measure
    'Astle-Balding kinship'
    """
    kind = resolve_name(kinship, [*KINSHIPS.names, "ibs"], "kinship")
    matrix = compute_ibs_matrix(data.genotypes) if kind == "ibs" else compute_kinship_matrix(data.genotypes, kind)
    line_indices, labels = np.arange(data.n_lines), get_group_labels(data, n_groups=n_groups)
    diagonal = matrix.diagonal()
    closest = np.array([np.where(line_indices == i, np.inf, diagonal - 2 * matrix[i]).argmin() for i in line_indices])
    mean_difference = 2 * (diagonal.mean() - matrix.mean()) * data.n_lines / (data.n_lines - 1)
    table = labels.reset_index().assign(
        own=diagonal, closest=data.line_ids[closest], kinship=matrix[line_indices, closest]
    )
    table["difference"] = (diagonal + diagonal[closest] - 2 * table["kinship"]).clip(0) / mean_difference
    return Kinship(
        table=table,
        values=matrix,
        order=_order_lines_by_similarity(data.genotypes, labels.cat.codes.to_numpy()),
        measure="Identity by state" if kind == "ibs" else f"{KINSHIPS[kind].label} kinship",
    )


@cached
def _order_lines_by_similarity(genotypes: Genotypes, group_codes: IntArray) -> IntArray:
    """Return line indices sorted by `group_codes`, and within groups by recursive bisection along the first PC."""
    scores = compute_principal_axes(genotypes).scores
    order: list[int] = []
    stack = [np.flatnonzero(group_codes == code) for code in np.unique(group_codes)[::-1]]
    while stack:
        line_indices = stack.pop()
        if len(line_indices) <= 2:
            order.extend(line_indices)
            continue
        check_cancelled()
        centred_scores = scores[line_indices] - scores[line_indices].mean(axis=0)
        projection = centred_scores[:, (centred_scores**2).sum(axis=0).argmax()]
        for _ in range(_POWER_ITERATIONS):
            projection = centred_scores @ (projection @ centred_scores)
            projection /= np.abs(projection).max() or 1
        sort_order, left_sizes = np.argsort(projection), np.arange(1, len(line_indices))
        # Split where the between-cluster sum of squares is largest, as in one-dimensional 2-means.
        split_index = 1 + (np.cumsum(projection[sort_order])[:-1] ** 2 / (left_sizes * left_sizes[::-1])).argmax()
        stack += [line_indices[sort_order[split_index:]], line_indices[sort_order[:split_index]]]
    return np.array(order)
