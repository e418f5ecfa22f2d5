"""`gpviz.analyze_gxe`: genetic correlations between environments, a biplot and stability, from one fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy.cluster import hierarchy

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import Unavailable
from gpviz.messages import format_items
from gpviz.models.multi_environment import fit_environments
from gpviz.structure.groups import select_population
from gpviz.transforms.features import build_features

CLUSTER_CORRELATION = 0.5
"""The mean genetic correlation below which two clusters of environments stay separate."""

_AXES = ["PC1", "PC2"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Interaction(Result):
    """The genotype x environment interaction (GxE) of one trait.

    Attributes
    ----------
    table : DataFrame
        One row for each line.

        - `line`, `trait`: the line's ID and the trait's name.
        - `performance`: the mean of the line's GEBVs over the environments.
        - `instability`: the standard deviation of its GEBVs, after each environment's mean is subtracted.
        - `tested_environments`: the number of environments in which it has records.
        - `PC1`, `PC2`: its scores in the biplot.
    environments : DataFrame
        One row for each `environment`, in the order of the clustering: its `cluster` (from 1), its `mean`, the number
        of `lines` with records, their `error_variance`, `h2`, and its biplot coordinates `PC1` and `PC2`.
    correlations : DataFrame
        The genetic correlations in the same order. They are NaN for an environment without genetic variance.
    values : DataFrame
        The GEBV of every line in every environment.
    variance_shares : tuple of float
        The share of each biplot axis in the variance of `values` within environments.
    trait : str
        The analyzed trait.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=60, n_markers=200, environments=3, h2=0.8)
    >>> gpviz.analyze_gxe(data).correlations.shape
    (3, 3)
    """

    environments: pd.DataFrame
    correlations: pd.DataFrame
    values: pd.DataFrame
    variance_shares: tuple[float, float]
    trait: str

    def list_pairs(self) -> pd.DataFrame:
        """Return one row for each pair of environments: `first`, `second` and their `correlation`."""
        names, (first, second) = self.correlations.index, np.triu_indices(len(self.correlations), 1)
        correlations = self.correlations.to_numpy()[first, second]
        return pd.DataFrame({"first": names[first], "second": names[second], "correlation": correlations})

    def summary(self) -> str:
        """Return the range of the genetic correlations, and the clusters of environments."""
        correlations = self.list_pairs()["correlation"].dropna()
        if correlations.empty:
            return f"Only one environment has genetic variance for {self.trait}, so no correlation is defined."
        if len(correlations) == 1:
            return f"For {self.trait}, the genetic correlation between the environments is {correlations.iloc[0]:z.2f}."
        clusters = [format_items(list(rows["environment"])) for _, rows in self.environments.groupby("cluster")]
        text = (
            f"For {self.trait}, the genetic correlations between environments range from {correlations.min():z.2f} to "
            f"{correlations.max():z.2f}. The environments form "
        )
        if len(clusters) == 1:
            return f"{text}one cluster."
        return f"{text}{len(clusters)} clusters" + (f": {'; '.join(clusters)}." if len(clusters) <= 3 else ".")


def compute_instability(values: pd.DataFrame) -> pd.Series:
    """Compute the standard deviation of each row of the lines x environments `values`, after centering each column.

    Its square is Wricke's ecovalence divided by one less than the number of environments.
    """
    return (values - values.mean()).std(axis=1)


@record_provenance
def analyze_gxe(
    data: Dataset,
    *,
    trait: str | None = None,
    population: str | None = None,
    n_groups: int | None = None,
    kinship: str = "vanraden",
) -> Interaction:
    """Describe the genotype x environment interaction (GxE) of a trait from one factor-analytic GBLUP fit.

    Parameters
    ----------
    data : Dataset
        The genotypes, and records in two or more environments. Lines need not be in every environment.
    trait : str, optional
        The trait. By default the first.
    population : str, optional
        The one group of lines to analyze. By default all lines.
    n_groups : int, optional
        The number of groups to infer from the markers, for `population`.
    kinship : str, default "vanraden"
        The marker scaling: "vanraden" or "astle-balding".

    Returns
    -------
    Interaction

    Raises
    ------
    InputError
        `unknown_name` for an unknown trait, population or kinship.
    Unavailable
        `no_phenotypes`, `hybrid_records`, `too_few_environments` or `no_genetic_variance`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=60, n_markers=200, environments=3, h2=0.8)
    >>> len(gpviz.analyze_gxe(data).table)
    60
    """
    data.require_line_records()
    trait, data = data.find_trait(trait), select_population(data, population, n_groups=n_groups)
    fit = fit_environments(data, trait, build_features(data.genotypes, kinship=kinship))
    if not fit.covariance.any(axis=None):
        raise Unavailable("no_genetic_variance", t"The markers explain no variance of '{trait}' in any environment.")
    order, clusters = _cluster_environments(fit.correlations.to_numpy())
    scores, coordinates, shares = _compute_biplot(fit.values.to_numpy())
    records = fit.fit.records
    cells = np.unique(np.column_stack([records.line, records.index_environments()]), axis=0)
    lines = {
        "line": data.line_ids,
        "trait": trait,
        "performance": fit.values.mean(axis=1).to_numpy(),
        "instability": compute_instability(fit.values).to_numpy(),
        "tested_environments": np.bincount(cells[:, 0], minlength=data.n_lines),
    }
    environments = fit.environments.assign(**dict(zip(_AXES, coordinates.T, strict=True))).iloc[order].reset_index()
    environments.insert(1, "cluster", pd.factorize(clusters[order])[0] + 1)
    return Interaction(
        table=pd.DataFrame(lines | dict(zip(_AXES, scores.T, strict=True))),
        environments=environments,
        correlations=fit.correlations.iloc[order, order],
        values=fit.values,
        variance_shares=(float(shares[0]), float(shares[1])),
        trait=trait,
    )


def _cluster_environments(correlations: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the leaf order and the cluster codes of average linkage on 1 - `correlations`, with NaN taken as 0."""
    distances = 1 - np.nan_to_num(correlations[np.triu_indices(len(correlations), 1)])
    tree = hierarchy.linkage(distances, "average", optimal_ordering=True)
    return hierarchy.leaves_list(tree), hierarchy.fcluster(tree, 1 - CLUSTER_CORRELATION, "distance")


def _compute_biplot(values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the lines' and environments' coordinates on two axes, and the axes' shares of the variance.

    The product of the coordinates approximates the centered `values`. The scaling is environment-focused, so that the
    cosine between two environments approximates their correlation, and both sets have the same largest norm.
    """
    left, singular_values, right = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    signs = np.where(right[:2].sum(axis=1) < 0, -1, 1) * (singular_values[:2] > 1e-8 * singular_values[0])
    scores, coordinates = left[:, :2] * signs, right[:2].T * singular_values[:2] * signs
    scale = np.sqrt(np.linalg.norm(coordinates, axis=1).max() / np.linalg.norm(scores, axis=1).max())
    return scores * scale, coordinates / scale, singular_values**2 / np.sum(singular_values**2)
