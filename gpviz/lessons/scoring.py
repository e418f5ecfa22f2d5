"""Scores of predictions against simulated phenotypes and true breeding values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.result import Result
from gpviz.models.base import Records, fit_training_sets
from gpviz.models.registry import create_model
from gpviz.transforms.features import build_features
from gpviz.validation.ability import compute_ability

MEASURE_LABELS = {"accuracy": "True accuracy", "ability": "Predictive ability"}
N_TRAITS = 12
"""The number of independent traits with the same architecture, which serve as a lesson's replicates."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoreComparison(Result):
    """Base class for the scores of several models, transforms or training sets on simulated traits.

    Attributes
    ----------
    table : DataFrame
        One row for each entrant and trait.

        - `entrant`: the model, transform or training-set method that is compared.
        - `trait`: the simulated trait.
        - `ability`: the correlation of the predictions with the test lines' phenotypes.
        - `accuracy`: the correlation of the predictions with the test lines' true breeding values.
    entrants : list of str
        The distinct values of `entrant`, in order.
    """

    @property
    def entrants(self) -> list[str]:
        return list(self.table["entrant"].unique())

    def compute_mean(self, entrant: str, measure: str = "accuracy") -> float:
        """Return the arithmetic mean of `measure` over traits. On Fisher's z scale, values near 1 would dominate."""
        return float(self.table.loc[self.table["entrant"] == entrant, measure].mean())

    def compute_difference(self, entrant: str, baseline: str, measure: str = "accuracy") -> float:
        """Return the mean of `entrant` minus that of `baseline`, each rounded to the two decimals that are shown."""
        return round(round(self.compute_mean(entrant, measure), 2) - round(self.compute_mean(baseline, measure), 2), 2)


def get_simulated_values(data: Dataset) -> tuple[FloatArray, FloatArray]:
    """Return the phenotypes and true breeding values, each lines x traits. `data` has one record for each line."""
    assert data.phenotypes is not None and data.truth is not None
    return data.phenotypes.values.to_numpy(), data.truth.values.to_numpy()


def score_training_set(
    data: Dataset, train: IntArray, test: IntArray, *, model: str = "gblup", transform: str = "base"
) -> pd.DataFrame:
    """Fit `model` on the line indices `train`, and return each trait's predictive ability and accuracy on `test`.

    A fit with zero genetic variance predicts a constant. Its correlations are undefined, and are reported as 0.
    """
    phenotypes, true_values = get_simulated_values(data)
    training_sets = [Records(train, y[train]) for y in phenotypes.T]
    fits = fit_training_sets(create_model(model), build_features(data.genotypes, transform), training_sets)
    correlations = [
        [compute_ability(values[test, trait_index], fit.prediction[test]) for values in (phenotypes, true_values)]
        for trait_index, fit in enumerate(fits)
    ]
    return pd.DataFrame(np.nan_to_num(correlations), columns=["ability", "accuracy"]).assign(trait=data.traits)


def compute_mean_scores(score_tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Return each trait's mean scores over `score_tables`, which come from `score_training_set`."""
    return pd.concat(score_tables).groupby("trait", sort=False, as_index=False).mean()


def concatenate_scores(scores_by_entrant: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `scores_by_entrant` into the table of a `ScoreComparison`."""
    table = pd.concat([scores.assign(entrant=name) for name, scores in scores_by_entrant.items()], ignore_index=True)
    return table[["entrant", "trait", "ability", "accuracy"]]
