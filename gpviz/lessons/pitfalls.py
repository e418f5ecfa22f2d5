"""The experiments for the lesson on validation pitfalls. Each runs a deliberately biased analysis and a valid one."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import InputError, validate_integer
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.lessons.scoring import (
    ScoreComparison,
    compute_mean_scores,
    concatenate_scores,
    get_simulated_values,
    score_training_set,
)
from gpviz.lessons.training import REPLICATE_TRAITS, create_holdout_pool, sample_training_sets
from gpviz.messages import Option
from gpviz.models.base import Records
from gpviz.models.gblup import GBLUP, fit_kernel_blup
from gpviz.runtime.cache import cached
from gpviz.sampling.registry import get_method_abbreviation
from gpviz.simulation.build import build
from gpviz.simulation.config import Epoch, Genome, Group, Panel, SimulationConfig
from gpviz.simulation.simulate import simulate
from gpviz.validation.ability import compute_ability, compute_group_means
from gpviz.validation.splitters import RepeatedFolds

WRONG, RIGHT = "Wrong", "Right"
_MIN_REPORTED_BIAS = 0.05


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PitfallPredictions(Result):
    """Base class for cross-validated predictions of simulated lines from a biased analysis and from a valid one.

    Attributes
    ----------
    table : DataFrame
        One row for each analysis and line.

        - `way`: "Wrong" for the biased analysis, and "Right" for the valid one.
        - `line`, `group`: the line ID and its group.
        - `observed`: the phenotype.
        - `true`: the true breeding value.
        - `predicted`: the cross-validated prediction.
    """

    def compute_ability(self, way: str) -> float:
        """Return the correlation of the predictions of `way` with the phenotypes."""
        rows = self.table[self.table["way"] == way]
        return compute_ability(rows["observed"], rows["predicted"])

    def compute_accuracy(self, way: str) -> float:
        """Return the correlation of the predictions of `way` with the true breeding values."""
        rows = self.table[self.table["way"] == way]
        return compute_ability(rows["true"], rows["predicted"])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarkerPitfall(PitfallPredictions):
    """Predictions from markers selected on all lines (wrong), and selected within each training fold (right).

    Attributes
    ----------
    table : DataFrame
        The predictions, with the columns of `PitfallPredictions`.
    h2 : float
        The simulated heritability.

    Examples
    --------
    >>> from gpviz.lessons.pitfalls import simulate_marker_leakage
    >>> result = simulate_marker_leakage()
    >>> bool(result.compute_ability("Wrong") > result.compute_ability("Right"))
    True
    """

    h2: float

    def summary(self) -> str:
        biased_ability, valid_ability = self.compute_ability(WRONG), self.compute_ability(RIGHT)
        if biased_ability - valid_ability < _MIN_REPORTED_BIAS:
            return (
                f"The two analyses agree here ({biased_ability:z.2f} and {valid_ability:z.2f}), because the test lines "
                "hardly affect which markers are selected. Select fewer markers, or lower the heritability."
            )
        return (
            f"Selecting markers before splitting inflates the predictive ability from {valid_ability:z.2f} to "
            f"{biased_ability:z.2f}. Perfect predictions would give about {self.h2**0.5:.2f}. "
            "Every step that uses phenotypes must run inside the training fold."
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StructurePitfall(PitfallPredictions):
    """The same predictions, pooled over two groups (wrong) and as deviations from the group means (right).

    Attributes
    ----------
    table : DataFrame
        The predictions, with the columns of `PitfallPredictions`.
    group_mean_ability : float
        The predictive ability of the group means alone.

    Examples
    --------
    >>> from gpviz.lessons.pitfalls import simulate_structure_confounding
    >>> bool(simulate_structure_confounding(gap=3).group_mean_ability > 0.5)
    True
    """

    group_mean_ability: float

    def summary(self) -> str:
        pooled_ability, within_ability = self.compute_ability(WRONG), self.compute_ability(RIGHT)
        if pooled_ability - within_ability < _MIN_REPORTED_BIAS:
            return (
                f"The group means are so close that pooling causes no bias. The predictive ability is "
                f"{pooled_ability:z.2f} when pooled, and {within_ability:z.2f} within the groups."
            )
        return (
            f"The pooled predictive ability is {pooled_ability:z.2f}, but the group means alone, without any marker, "
            f"give {self.group_mean_ability:.2f}. A breeder who selects within a group gets {within_ability:z.2f}."
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoringPitfall(ScoreComparison):
    """The same training sets, each scored on its unselected candidates (wrong) and on a common test set (right).

    Attributes
    ----------
    table : DataFrame
        The scores of Random (R), Uniform (U) and CDmean (CD), with the columns of `ScoreComparison` and one more.

        - `way`: "Wrong" for the unselected candidates, and "Right" for the common test set.

    Examples
    --------
    >>> from gpviz.lessons.pitfalls import simulate_test_set_bias
    >>> result = simulate_test_set_bias()
    >>> result.compute_uniform_advantage("Wrong") > result.compute_uniform_advantage("Right")
    True
    """

    def select_way(self, way: str) -> ScoreComparison:
        """Return the scores for `way`, which is `WRONG` or `RIGHT`."""
        return ScoreComparison(table=self.table[self.table["way"] == way])

    def compute_uniform_advantage(self, way: str) -> float:
        """Return the predictive ability of Uniform (U) minus that of Random (R), for `way`."""
        return self.select_way(way).compute_difference("U", "R", "ability")

    def summary(self) -> str:
        biased_advantage, valid_advantage = map(self.compute_uniform_advantage, (WRONG, RIGHT))
        conclusion = (
            "A method that determines its own test lines can appear better by leaving lines that are easy to predict."
            if biased_advantage - valid_advantage > _MIN_REPORTED_BIAS
            else "Here the test set matters little, because both methods leave lines that are equally hard to predict."
        )
        return (
            f"The advantage of Uniform (U) over Random (R) is {biased_advantage:+z.2f} on the unselected lines, and "
            f"{valid_advantage:+z.2f} on a common test set. {conclusion}"
        )


def _build_prediction_table(
    data: Dataset, way: str, phenotypes: FloatArray, true_values: FloatArray, predictions: FloatArray
) -> pd.DataFrame:
    groups = "All" if data.groups is None else data.groups.astype(str).to_numpy()
    columns = {"observed": phenotypes, "true": true_values, "predicted": predictions}
    return pd.DataFrame({"way": way, "line": data.line_ids, "group": groups, **columns})


def _select_top_markers(X: FloatArray, y: FloatArray, marker_count: int) -> IntArray:
    """Return the indices of the `marker_count` columns of `X` with the largest absolute correlation with `y`."""
    scores = np.abs((y - y.mean()) @ X) / np.maximum(X.std(axis=0), 1e-9)
    return np.argsort(-scores, kind="stable")[:marker_count]


@record_provenance
@cached
def simulate_marker_leakage(*, h2: float = 0.1, kept: int = 50, seed: int = 0) -> MarkerPitfall:
    """Cross-validate GBLUP on the `kept` most associated markers, selected before and after splitting the lines."""
    validate_integer("kept", kept, 1)
    data = simulate(n_lines=200, n_markers=3000, n_chromosomes=10, population_size=200, h2=h2, seed=seed)
    (y, true_values), X = (values[:, 0] for values in get_simulated_values(data)), data.genotypes.block()
    leaked_indices = _select_top_markers(X, y, kept)
    predictions = {WRONG: np.empty(len(y)), RIGHT: np.empty(len(y))}
    for train, test in RepeatedFolds(repeats=1, seed=seed).split(y):
        for way, marker_indices in ((WRONG, leaked_indices), (RIGHT, _select_top_markers(X[train], y[train], kept))):
            features = X[:, marker_indices]
            predictor = GBLUP().fit_predictor(features[train], Records(np.arange(len(train)), y[train]))
            fold_predictions = predictor.predict(features[test])
            # Centre each fold before pooling, because its training mean is negatively correlated with its test mean.
            predictions[way][test] = fold_predictions - fold_predictions.mean() + y.mean()
    tables = [_build_prediction_table(data, way, y, true_values, values) for way, values in predictions.items()]
    return MarkerPitfall(table=pd.concat(tables, ignore_index=True), h2=h2)


@record_provenance
@cached
def simulate_structure_confounding(*, gap: float = 3.0, h2: float = 0.1, seed: int = 0) -> StructurePitfall:
    """Cross-validate GBLUP on two groups whose true means differ by `gap` phenotypic standard deviations."""
    data = simulate(n_markers=2000, n_chromosomes=10, subpopulations=2, h2=h2, seed=seed)
    assert data.groups is not None
    group_codes = data.groups.cat.codes.to_numpy()

    def center_by_group(values: FloatArray) -> FloatArray:
        return values - compute_group_means(values, group_codes, 2)[group_codes]

    y, true_values = (center_by_group(values[:, 0]) for values in get_simulated_values(data))
    group_means = 100 + gap * y.std() * (group_codes - 0.5)
    y, true_values, predictions = group_means + y, group_means + true_values, np.empty(len(y))
    kinship = compute_kinship_matrix(data.genotypes)
    for train, test in RepeatedFolds(repeats=1, seed=seed).split(y):
        predictions[test] = fit_kernel_blup(kinship, Records(train, y[train])).prediction[test]
    pooled_table = _build_prediction_table(data, WRONG, y, true_values, predictions)
    within_table = _build_prediction_table(data, RIGHT, *map(center_by_group, (y, true_values, predictions)))
    return StructurePitfall(
        table=pd.concat([pooled_table, within_table], ignore_index=True),
        group_mean_ability=compute_ability(y, group_codes) if gap else 0.0,
    )


def _simulate_sister_panel(sister_count: int, seed: int) -> Dataset:
    """Simulate 240 inbred lines, of which `sister_count` are in families of four nearly identical lines."""
    families = tuple(Group(f"family {k}", 4, (Epoch(2, 10),)) for k in range(sister_count // 4))
    groups = (Group("diverse", 240 - 4 * len(families)), *families)
    panel = Panel(Genome(1500, tuple("12345678")), Epoch(150, 10), groups, selfing=7)
    return build(SimulationConfig("Inbred panel", panel, REPLICATE_TRAITS, seed=seed))


@record_provenance
@cached
def simulate_test_set_bias(*, size: int = 120, sisters: int = 120, seed: int = 0) -> ScoringPitfall:
    """Select `size` of 180 candidates by each method, and score them on the other candidates and on 60 test lines.

    `sisters` is the number of near-duplicate lines in the panel.
    """
    if size > 170:
        raise InputError("training_set_too_large", t"{Option('size')} must be at most 170, got {size}.")
    if not 0 <= sisters <= 200:
        raise InputError("invalid_sister_count", t"{Option('sisters')} must be from 0 to 200, got {sisters}.")
    data = _simulate_sister_panel(sisters, seed)
    holdout_pool = create_holdout_pool(data)
    pool = replace(holdout_pool, target_mask=~holdout_pool.exclude_mask)
    test_indices = np.flatnonzero(pool.exclude_mask)
    biased_scores, valid_scores = {}, {}
    for method in ("r", "u", "cd"):
        training_sets, entrant = sample_training_sets(method, size, pool, seed), get_method_abbreviation(method)
        biased_scores[entrant] = compute_mean_scores(
            [score_training_set(data, train, np.setdiff1d(pool.free_indices, train)) for train in training_sets]
        )
        valid_scores[entrant] = compute_mean_scores(
            [score_training_set(data, train, test_indices) for train in training_sets]
        )
    tables = concatenate_scores(biased_scores).assign(way=WRONG), concatenate_scores(valid_scores).assign(way=RIGHT)
    return ScoringPitfall(table=pd.concat(tables, ignore_index=True))
