"""The cached multi-environment fit of one trait, which predictions, GxE figures and allocation share."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.records import Records
from gpviz.errors import Unavailable
from gpviz.mixed.multivariate import MultivariateFit, fit_multivariate
from gpviz.prepare.cells import build_cell_records
from gpviz.runtime.cache import cached
from gpviz.transforms.features import Features, build_features


@dataclass(frozen=True, eq=False)
class EnvironmentFit:
    """The factor-analytic model of one trait over its environments.

    Attributes
    ----------
    covariance : DataFrame
        G, the genetic covariance between environments. The breeding values have covariance G ⊗ kinship.
    correlations : DataFrame
        The genetic correlations. They are NaN for an environment without genetic variance.
    loadings : DataFrame
        Environments x factors, rotated to principal axes, with a positive mean in each column.
    nonmarker_covariance : DataFrame
        The covariance between environments of the part of a line's value that the markers miss.
    environments : DataFrame
        For each environment: its `mean`, the number of `lines` with records, their mean `error_variance`, and `h2`.
    values : DataFrame
        The GEBV of every line in every environment, including the environment's mean.
    fit : MultivariateFit
        The underlying arrays and records.
    """

    covariance: pd.DataFrame
    correlations: pd.DataFrame
    loadings: pd.DataFrame
    nonmarker_covariance: pd.DataFrame
    environments: pd.DataFrame
    values: pd.DataFrame
    fit: MultivariateFit


def fit_cells(features: Features, records: Records, rank: int | None = None) -> MultivariateFit:
    """Return the cached `fit_multivariate`. Without groups, records that differ only in their targets share it."""
    return _fit_cells(features, records if records.group_term else replace(records, targets=None), rank)


@cached
def _fit_cells(features: Features, records: Records, rank: int | None) -> MultivariateFit:
    return fit_multivariate(features.get_compact_kernel(), records, rank)


@cached
def fit_environments(data: Dataset, trait: str | None = None, features: Features | None = None) -> EnvironmentFit:
    """Fit `trait` in all of its environments, by default with the Base transform of `data`.

    Raise `too_few_environments` unless at least two environments have usable records.
    """
    trait = data.find_trait(trait)
    records, strata = build_cell_records(data, [trait])
    if len(strata) < 2:
        raise Unavailable(
            "too_few_environments",
            t"This analysis needs records of '{trait}' in two or more environments. "
            t"Load phenotypes with an environment column.",
        )
    features = features or build_features(data.genotypes, "base")
    fit, names = fit_cells(features, records), pd.Index([stratum.environment for stratum in strata], name="environment")
    vectors, singular_values, _ = np.linalg.svd(fit.loadings, full_matrices=False)
    loadings = vectors * singular_values * np.where(vectors.sum(axis=0) < 0, -1, 1)
    cells = pd.DataFrame({"line": records.line, "error": fit.error_variances}).groupby(records.index_environments())
    statistics = {
        "mean": fit.intercepts,
        "lines": cells["line"].nunique().to_numpy(),
        "error_variance": cells["error"].mean().to_numpy(),
        "h2": fit.compute_heritabilities(features.get_compact_kernel()),
    }
    return EnvironmentFit(
        covariance=pd.DataFrame(fit.genetic_covariance, names, names),
        correlations=pd.DataFrame(fit.genetic_correlations, names, names),
        loadings=pd.DataFrame(loadings, names, [f"FA{index + 1}" for index in range(loadings.shape[1])]),
        nonmarker_covariance=pd.DataFrame(fit.nonmarker_covariance, names, names),
        environments=pd.DataFrame(statistics, names),
        values=pd.DataFrame(fit.intercepts + fit.breeding_values, data.line_ids, names),
        fit=fit,
    )
