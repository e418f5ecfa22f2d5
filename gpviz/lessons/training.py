"""The experiments for the lesson on training-set selection."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import InputError
from gpviz.lessons.scoring import N_TRAITS, ScoreComparison, compute_mean_scores, concatenate_scores, score_training_set
from gpviz.messages import Option
from gpviz.runtime.cache import cached
from gpviz.sampling.base import create_sampler
from gpviz.sampling.pool import Pool
from gpviz.sampling.registry import get_method_abbreviation, get_method_label
from gpviz.simulation.build import build
from gpviz.simulation.config import Epoch, Genome, Group, Panel, SimulationConfig, Trait
from gpviz.structure.ibs import compute_distance_matrix
from gpviz.structure.pca import compute_pc_scores

USER_SET = "Yours"
STATES = SELECTED, COVERED, UNCOVERED, TEST_LINE = "Chosen", "Covered", "Not covered", "Test line"
MIN_USER_SET_SIZE, MAX_USER_SET_SIZE = 5, 120
REPLICATE_TRAITS = tuple(Trait(f"trait{k + 1}", h2=0.7, n_qtl=100) for k in range(N_TRAITS))
_METHODS = ("r", "u", "cd", "best")
METHOD_LABELS = {get_method_abbreviation(method): get_method_label(method) for method in _METHODS}
_REALIZATION_COUNT = 4
_PANEL = Panel(
    Genome(1500, ("1", "2", "3", "4")),
    Epoch(50, 30, scaling_factor=4),
    (Group("a", 100, (Epoch(8, 10),)), Group("b", 70, (Epoch(10, 10),)), Group("c", 70, (Epoch(14, 12),))),
    admixture=0.5,
    selfing=7,
)


def simulate_structured_panel(seed: int) -> Dataset:
    """Simulate 240 inbred lines in three groups with admixture."""
    return build(SimulationConfig("Inbred panel", _PANEL, REPLICATE_TRAITS, seed=seed))


def sample_training_sets(method: str, size: int, pool: Pool, seed: int) -> list[IntArray]:
    """Return `_REALIZATION_COUNT` training sets from a stochastic `method`, or the one set of a deterministic one."""
    sampler = create_sampler(method, size, {"seed": seed})
    set_count = 1 if sampler.is_deterministic else _REALIZATION_COUNT
    return [sampler.pick_lines(pool, realization) for realization in range(set_count)]


def create_holdout_pool(data: Dataset) -> Pool:
    """Return a pool in which every fourth line is a test line: a prediction target that cannot be selected."""
    test_ids = data.line_ids[::4].tolist()
    return Pool.from_dataset(data, exclude=test_ids, targets=test_ids)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UniformCoverage(Result):
    """The state of a simulated panel after some steps of Uniform (U) sampling.

    Attributes
    ----------
    table : DataFrame
        One row for each line.

        - `line`: the line ID.
        - `PC1`, `PC2`: its principal component scores.
        - `state`: "Chosen", "Covered" (within `radius` of a selected line), "Not covered" or "Test line".
    step : int
        The number of lines selected so far.
    size : int
        The size of the complete training set.
    radius : float
        The minimum distance between two lines of the complete training set, as a fraction of alleles.
    covered_fraction : float
        The fraction of the candidates that are selected or covered.

    Examples
    --------
    >>> from gpviz.lessons.training import trace_uniform_sampling
    >>> int(trace_uniform_sampling(step=4).table["state"].value_counts()["Chosen"])
    4
    """

    step: int
    size: int
    radius: float

    @property
    def covered_fraction(self) -> float:
        candidate_states = self.table.loc[self.table["state"] != TEST_LINE, "state"]
        return float((candidate_states != UNCOVERED).mean())

    def summary(self) -> str:
        return (
            f"After step {self.step} of {self.size}, {self.covered_fraction:.0%} of the candidates are covered: they "
            f"differ from a selected line in less than {self.radius:.0%} of their alleles."
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainingSetComparison(ScoreComparison):
    """The scores of training sets of equal size on the same simulated test lines.

    Attributes
    ----------
    table : DataFrame
        The scores of each method, and of the user's set if there is one, with the columns of `ScoreComparison`.
    size : int
        The number of lines in each training set.

    Examples
    --------
    >>> from gpviz.lessons.training import compare_training_sets
    >>> compare_training_sets(size=10).entrants
    ['R', 'U', 'CD', 'Best']
    """

    size: int

    def summary(self) -> str:
        accuracies = {method: self.compute_mean(method) for method in self.entrants if method != USER_SET}
        best_method = max((method for method in accuracies if method != "R"), key=accuracies.__getitem__)
        best_label, best_accuracy = METHOD_LABELS[best_method], accuracies[best_method]
        if USER_SET not in self.entrants:
            return (
                f"With {self.size} plots, {best_label} reaches an accuracy of {best_accuracy:.2f}, and "
                f"{METHOD_LABELS['R']} reaches {accuracies['R']:.2f}. Can you do better? Lasso lines on the left, and "
                "hold Shift to add more."
            )
        outperformed = [method for method in accuracies if self.compute_difference(USER_SET, method) > 0]
        methods_text = ", ".join(METHOD_LABELS[method] for method in outperformed) or "none of the methods"
        text = (
            f"Your {self.size} lines reach an accuracy of {self.compute_mean(USER_SET):.2f}, which beats "
            f"{methods_text} at the same size."
        )
        if best_method not in outperformed:
            text += (
                f" {best_label} reaches {best_accuracy:.2f}. Does every test line have a close relative in your set?"
            )
        return text


@record_provenance
def trace_uniform_sampling(*, size: int = 30, step: int = 4, seed: int = 0) -> UniformCoverage:
    """Select `size` lines by Uniform (U) sampling, and return each line's state after the first `step` selections."""
    if not 1 <= step <= size or size < 2:
        raise InputError(
            "invalid_step",
            t"{Option('size')} must be at least 2, and {Option('step')} from 1 to that size, got {size} and {step}.",
        )
    data = simulate_structured_panel(seed)
    pool, distances = create_holdout_pool(data), compute_distance_matrix(data.genotypes)
    selected_indices = create_sampler("u", size, {"seed": seed}).pick_lines(pool)
    radius = float(distances[np.ix_(selected_indices, selected_indices)][np.triu_indices(size, 1)].min())
    states = np.where(distances[selected_indices[:step]].min(axis=0) < radius, COVERED, UNCOVERED)
    states[selected_indices[:step]], states[pool.exclude_mask] = SELECTED, TEST_LINE
    table = compute_pc_scores(data.genotypes, 2).assign(state=states).reset_index()
    return UniformCoverage(table=table, step=step, size=size, radius=radius)


def _score_on_targets(data: Dataset, pool: Pool, train: IntArray) -> pd.DataFrame:
    return score_training_set(data, train, np.flatnonzero(pool.target_mask))


@cached
def _score_methods(size: int, seed: int) -> dict[str, pd.DataFrame]:
    data = simulate_structured_panel(seed)
    pool = create_holdout_pool(data)
    return {
        get_method_abbreviation(method): compute_mean_scores(
            [_score_on_targets(data, pool, train) for train in sample_training_sets(method, size, pool, seed)]
        )
        for method in _METHODS
    }


@record_provenance
def compare_training_sets(*, size: int = 30, lines: Sequence[str] = (), seed: int = 0) -> TrainingSetComparison:
    """Score each sampling method at `size`. If `lines` is given, score that set too, and the methods at its size.

    Test lines in `lines` are ignored.
    """
    if not lines:
        return TrainingSetComparison(table=concatenate_scores(_score_methods(size, seed)), size=size)
    data = simulate_structured_panel(seed)
    pool = create_holdout_pool(data)
    train = np.intersect1d(data.genotypes.locate_lines(lines), pool.free_indices)
    size = len(train)
    if size < MIN_USER_SET_SIZE:
        raise InputError(
            "training_set_too_small",
            t"Your set has {size:count candidate}, but needs at least {MIN_USER_SET_SIZE}. Hold Shift and lasso more.",
        )
    if size > MAX_USER_SET_SIZE:
        raise InputError(
            "training_set_too_large",
            t"Your set has {size} candidates, but there are only {MAX_USER_SET_SIZE} plots. Lasso fewer lines.",
        )
    scores = _score_methods(size, seed) | {USER_SET: _score_on_targets(data, pool, train)}
    return TrainingSetComparison(table=concatenate_scores(scores), size=size)
