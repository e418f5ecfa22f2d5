"""The marker table: each marker's position, minor allele frequency, degree of tagging and LD weight."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.linkage.cohorts import select_cohorts
from gpviz.linkage.tagging import compute_chance_tagging, compute_tagging_degree
from gpviz.transforms.weights import compute_ld_weights, describe_ld_fit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarkerTable(Result):
    """Statistics of each marker.

    Attributes
    ----------
    table : DataFrame
        One row for each marker.

        - `marker`: the marker's name.
        - `chromosome`: its chromosome.
        - `position`: its map position, in `unit`.
        - `maf`: its minor allele frequency.
        - `tagging`: its degree of tagging, the sum of its r² with the markers on its chromosome. NaN if the marker is
          unplaced or constant.
        - `ld_weight`: its weight in the LD transform. Present only with `ld_weights=True`.
    fit : DataFrame or None
        With `ld_weights=True`, one row for each `chromosome`: its number of `markers`, the number `kept` (with a
        positive weight), the total absolute `error` of the weighted tagging from 1, and a `lower_bound` on that error,
        which is NaN if the chromosome was solved in sections.
    unit : str
        The unit of map positions, "bp" or "cM".

    Examples
    --------
    >>> result = gpviz.markers(gpviz.simulate(n_lines=60, n_markers=200), ld_weights=True)
    >>> list(result.fit)
    ['chromosome', 'markers', 'kept', 'error', 'lower_bound']
    """

    fit: pd.DataFrame | None
    unit: str

    def summary(self) -> str:
        """Return the median MAF and degree of tagging, and the fit of any LD weights, as sentences."""
        table = self.table
        text = f"{len(table):,} markers have a median MAF of {table['maf'].median():.2f}"
        if table["tagging"].isna().all():
            return f"{text}. The degree of tagging needs a map."
        text += f" and a median degree of tagging of {table['tagging'].median():,.1f}."
        return text if self.fit is None else f"{text} {describe_ld_fit(self.fit)}"


@record_provenance
def markers(
    data: Dataset,
    *,
    ld_weights: bool = False,
    adjust: bool = False,
    population: str | None = None,
    n_groups: int | None = None,
) -> MarkerTable:
    """Tabulate each marker's position, minor allele frequency (MAF) and degree of tagging.

    Parameters
    ----------
    data : Dataset
        The genotypes. Phenotypes are not used.
    ld_weights : bool, default False
        Whether to add the weights of the LD transform, which need a marker map.
    adjust : bool, default False
        Whether to adjust for sample size, by subtracting the degree of tagging expected of independent markers.
    population : str, default None
        The one group to analyze. By default, all lines.
    n_groups : int, default None
        The number of groups to infer from the markers, among which `population` is looked up.

    Returns
    -------
    MarkerTable

    Raises
    ------
    InputError
        `unknown_name` for an unknown `population`.
    Unavailable
        With `ld_weights=True`: `no_marker_map` without a marker map, and `no_polymorphic_placed_markers` if every
        marker on the map is constant.

    Examples
    --------
    >>> list(gpviz.markers(gpviz.simulate(n_lines=60, n_markers=200)).table)
    ['marker', 'chromosome', 'position', 'maf', 'tagging']
    """
    (genotypes,) = select_cohorts(data, False, population, n_groups).genotypes_by_group.values()
    table = genotypes.markers[["chromosome", "position"]].reset_index()
    if genotypes.map_unit == "bp" and not (table["position"] % 1 > 0).any():
        table["position"] = table["position"].astype("Int64" if genotypes.unplaced_indices.size else np.int64)
    table["maf"] = np.where(genotypes.stats.call_count > 0, genotypes.maf, np.nan)
    table["tagging"] = compute_tagging_degree(genotypes) - (compute_chance_tagging(genotypes) if adjust else 0)
    if not ld_weights:
        return MarkerTable(table=table, fit=None, unit=genotypes.map_unit)
    solution = compute_ld_weights(genotypes)
    table["ld_weight"] = solution.weights
    return MarkerTable(table=table, fit=solution.chromosomes, unit=genotypes.map_unit)
