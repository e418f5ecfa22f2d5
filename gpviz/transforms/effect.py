"""The effect of a transform on each marker's weight and on the kinship."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.linkage.cohorts import select_cohorts
from gpviz.linkage.tagging import compute_tagging_degree
from gpviz.runtime.cache import cached
from gpviz.structure.line_pairs import sample_line_pairs
from gpviz.transforms.features import Features, build_features
from gpviz.transforms.registry import TRANSFORMS

_MAX_LINE_PAIRS = 100_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TransformEffect(Result):
    """The marker weights and kinships under a transform, compared with untransformed markers (Base).

    Attributes
    ----------
    table : DataFrame
        One row for each polymorphic marker.

        - `marker`: the marker's name.
        - `chromosome`: its chromosome.
        - `position`: its map position, in `unit`.
        - `tagging`: its degree of tagging, the sum of its r² with the markers on its chromosome.
        - `weight`: its share of the features' variance divided by its share in Base, so 1 means no change.
          Under PCA, which leaves the kinship unchanged, it is 1 for all markers.
    transform : str
        The label of the transform.
    tagging_quintiles : DataFrame
        One row for each quintile of the degree of tagging: its `lowest` and `highest` degree, its number of `markers`,
        and its percentage of the variance in `base` and when `transformed`.
    kinships : DataFrame
        The `base` and `transformed` kinship of each `line` and `other_line`, for all pairs or a sample of 100,000.
    correlation : float
        The correlation of the two kinships over those pairs.
    sd_ratio : float
        The standard deviation of the transformed kinships divided by that of the Base kinships.
    n_features : int
        The number of features that the transform gives.
    unit : str
        The unit of map positions, "bp" or "cM".

    Examples
    --------
    >>> effect = gpviz.transform_effect(gpviz.simulate(n_lines=60, n_markers=200), transform="pca")
    >>> round(effect.correlation, 6)
    1.0
    """

    transform: str
    tagging_quintiles: pd.DataFrame
    kinships: pd.DataFrame
    correlation: float
    sd_ratio: float
    n_features: int
    unit: str

    def summary(self) -> str:
        """Return one sentence that compares the transformed kinships with Base's."""
        if np.allclose(self.kinships["base"], self.kinships["transformed"], atol=1e-6):
            return f"{self.transform} gives {self.n_features:,} features and leaves the kinship unchanged."
        return (
            f"Kinships under {self.transform} have a correlation of {self.correlation:.2f} with those of "
            f"untransformed markers (Base), and {self.sd_ratio:.2f} times their standard deviation."
        )


@record_provenance
def transform_effect(
    data: Dataset,
    *,
    transform: str = "ld",
    kinship: str = "vanraden",
    shrinkage: float | None = None,
    population: str | None = None,
    n_groups: int | None = None,
    seed: int = 0,
) -> TransformEffect:
    """Compute how a transform reweights markers along the genome and changes the kinship.

    Parameters
    ----------
    data : Dataset
        The genotypes. Phenotypes are not used.
    transform : str, default "ld"
        The transform: "base", "pca", "cor" or "ld". The last two need a marker map.
    kinship : str, default "vanraden"
        The marker scaling: "vanraden" or "astle-balding".
    shrinkage : float, default None
        For "cor" only: the shrinkage of the marker correlations, from 0 (the LD paper's transform) to 1 (Base).
    population : str, default None
        The one group to analyze. By default, all lines.
    n_groups : int, default None
        The number of groups to infer from the markers, among which `population` is looked up.
    seed : int, default 0
        The seed for sampling pairs of lines, if there are more than 100,000 pairs.

    Returns
    -------
    TransformEffect

    Raises
    ------
    InputError
        `unknown_name` for an unknown `transform`, `kinship` or `population`; `invalid_shrinkage`.
    Unavailable
        `no_marker_map` if the transform needs a marker map and `data` has none.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=60, n_markers=200)
    >>> list(gpviz.transform_effect(data, transform="cor", shrinkage=0.5).table)
    ['marker', 'chromosome', 'position', 'tagging', 'weight']
    """
    (genotypes,) = select_cohorts(data, False, population, n_groups).genotypes_by_group.values()
    transformed = build_features(genotypes, transform, kinship=kinship, shrinkage=shrinkage)
    base, genotypes = build_features(genotypes, kinship=kinship), transformed.genotypes

    base_shares = _compute_variance_shares(base)
    transformed_shares = base_shares if transformed.marker_indices is None else _compute_variance_shares(transformed)
    table = genotypes.markers[["chromosome", "position"]].reset_index()
    table = table.assign(tagging=compute_tagging_degree(genotypes), weight=transformed_shares / base_shares)

    line_ids = genotypes.line_ids
    columns, rows = sample_line_pairs(len(line_ids), _MAX_LINE_PAIRS, seed)
    base_kinships, transformed_kinships = base.kernel()[rows, columns], transformed.kernel()[rows, columns]
    has_variance = min(base_kinships.std(), transformed_kinships.std()) > 1e-12
    return TransformEffect(
        table=table,
        transform=TRANSFORMS[transform].label,
        tagging_quintiles=_summarize_quintiles(
            table.assign(base=100 * base_shares, transformed=100 * transformed_shares)
        ),
        kinships=pd.DataFrame(
            {
                "line": line_ids[columns],
                "other_line": line_ids[rows],
                "base": base_kinships,
                "transformed": transformed_kinships,
            }
        ),
        correlation=float(np.corrcoef(base_kinships, transformed_kinships)[0, 1]) if has_variance else np.nan,
        sd_ratio=float(transformed_kinships.std() / base_kinships.std()) if has_variance else np.nan,
        n_features=transformed.n_features,
        unit=genotypes.map_unit,
    )


@cached
def _compute_variance_shares(features: Features) -> FloatArray:
    """Compute each marker's fraction of the total variance of `features`."""
    sum_squares, marker_indices = np.zeros(features.genotypes.n_markers), np.asarray(features.marker_indices)
    for columns, block in features.iter_blocks():
        sum_squares[marker_indices[columns]] = np.einsum("ij,ij->j", block, block)
    return sum_squares / sum_squares.sum()


def _summarize_quintiles(markers: pd.DataFrame) -> pd.DataFrame:
    """Aggregate the placed `markers` by quintile of the `tagging` column. Tied markers share a quintile."""
    placed_markers = markers.dropna(subset="tagging")
    ranks = placed_markers["tagging"].round(6).rank(method="min")
    quintiles = placed_markers.groupby(((ranks - 1) * 5 // len(placed_markers)).rename("quintile")).agg(
        lowest=("tagging", "min"),
        highest=("tagging", "max"),
        markers=("marker", "size"),
        base=("base", "sum"),
        transformed=("transformed", "sum"),
    )
    return quintiles.reset_index(drop=True)
