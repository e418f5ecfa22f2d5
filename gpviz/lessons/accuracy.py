"""The experiment for the lesson on the factors that determine accuracy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.errors import InputError
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.lessons.scoring import N_TRAITS, ScoreComparison, concatenate_scores, score_training_set
from gpviz.messages import Option
from gpviz.runtime.cache import cached
from gpviz.simulation.simulate import simulate

TRAINING_SIZES = (25, 50, 100, 150, 200, 300, 400)
_LINE_COUNT = TRAINING_SIZES[-1] + 200
_TEST_INDICES = np.arange(TRAINING_SIZES[-1], _LINE_COUNT)
_MIN_REPORTED_GAIN = 0.04


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AccuracyFactors(ScoreComparison):
    """The accuracy of GBLUP by training-set size, and of QGBLUP at one size, in a simulated population.

    Attributes
    ----------
    table : DataFrame
        The scores of GBLUP and QGBLUP at `size`, with the columns of `ScoreComparison`.
    size : int
        The number of training lines.
    h2 : float
        The simulated heritability.
    n_qtl : int
        The number of QTL for each trait.
    effective_segments : float
        Me, the effective number of independent chromosome segments.
    curve : DataFrame
        GBLUP's mean `accuracy` and `ability`, and Daetwyler's `expected` accuracy, for each training `size`.

    Examples
    --------
    >>> from gpviz.lessons.accuracy import simulate_accuracy_factors
    >>> simulate_accuracy_factors(size=50).entrants
    ['GBLUP', 'QGBLUP']
    """

    size: int
    h2: float
    n_qtl: int
    effective_segments: float
    curve: pd.DataFrame

    def summary(self) -> str:
        gain = self.compute_difference("QGBLUP", "GBLUP")
        gain_text = f"adds {gain:.2f}" if gain > _MIN_REPORTED_GAIN else f"adds little or nothing ({gain:+z.2f})"
        return (
            f"GBLUP's accuracy depends on lines × heritability. Here {self.size} × {self.h2:g} = "
            f"{self.size * self.h2:g}, with {self.effective_segments:.0f} independent segments, gives an accuracy of "
            f"{self.compute_mean('GBLUP'):.2f}. With {self.n_qtl} QTL, detecting the QTL first {gain_text}."
        )


def compute_expected_accuracy(size: float, h2: float, effective_segments: float) -> float:
    """Return Daetwyler's expected accuracy of GBLUP with `size` training lines."""
    return (size * h2 / (size * h2 + effective_segments)) ** 0.5


def _simulate_population(h2: float, n_qtl: int, seed: int) -> Dataset:
    return simulate(
        n_lines=_LINE_COUNT, n_markers=1500, population_size=200, n_traits=N_TRAITS, h2=h2, n_qtl=n_qtl, seed=seed
    )


@cached
def _score_sizes(h2: float, n_qtl: int, seed: int, model: str, sizes: tuple[int, ...]) -> dict[int, pd.DataFrame]:
    data = _simulate_population(h2, n_qtl, seed)
    return {size: score_training_set(data, np.arange(size), _TEST_INDICES, model=model) for size in sizes}


@cached
def _compute_effective_segments(seed: int) -> float:
    """Return Me for the population of `seed`: the reciprocal of the variance of the off-diagonal kinships."""
    kinship = compute_kinship_matrix(_simulate_population(1, 1, seed).genotypes)
    return float(kinship.diagonal().mean() ** 2 / kinship[np.triu_indices(len(kinship), 1)].var())


@record_provenance
def simulate_accuracy_factors(*, h2: float = 0.5, size: int = 150, n_qtl: int = 100, seed: int = 0) -> AccuracyFactors:
    """Train GBLUP and QGBLUP on `size` lines of a simulated population, and score them on 200 other lines."""
    if size not in TRAINING_SIZES:
        sizes_text = ", ".join(map(str, TRAINING_SIZES))
        raise InputError("unsupported_size", t"{Option('size')} must be one of {sizes_text}, got {size}.")
    gblup_scores = _score_sizes(h2, n_qtl, seed, "gblup", TRAINING_SIZES)
    qgblup_scores = _score_sizes(h2, n_qtl, seed, "qgblup", (size,))
    effective_segments = _compute_effective_segments(seed)
    curve = pd.DataFrame(
        {
            "size": n,
            "accuracy": scores["accuracy"].mean(),
            "ability": scores["ability"].mean(),
            "expected": compute_expected_accuracy(n, h2, effective_segments),
        }
        for n, scores in gblup_scores.items()
    )
    table = concatenate_scores({"GBLUP": gblup_scores[size], "QGBLUP": qgblup_scores[size]})
    return AccuracyFactors(
        table=table, size=size, h2=h2, n_qtl=n_qtl, effective_segments=effective_segments, curve=curve
    )
