"""The experiment for the lesson on sparse testing."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray
from gpviz.core.provenance import record_provenance
from gpviz.environments.allocation_search import PlotLimits, optimize_design
from gpviz.environments.trial_posterior import TrialModel
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.lessons.scoring import N_TRAITS, ScoreComparison, concatenate_scores
from gpviz.runtime.cache import cached
from gpviz.simulation.simulate import simulate
from gpviz.validation.ability import compute_ability

COMPLETE, SPARSE, OPTIMIZED = "Complete", "Sparse", "Optimized"
LINE_COUNT, ENVIRONMENT_COUNT = 120, 4
_MIN_REPORTED_GAIN = 0.02


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SparseTesting(ScoreComparison):
    """The accuracy of three designs with the same number of plots, in a simulated population.

    Attributes
    ----------
    table : DataFrame
        The scores of the designs, averaged over environments, with the columns of `ScoreComparison`. `accuracy` covers
        all lines, and `ability` those that were not grown in an environment.
    plots : DataFrame
        One row for each plot of each `design`, with its `line` and `environment` and their indices.
    gain : float
        The mean accuracy of the sparse design minus that of the complete one.

    Examples
    --------
    >>> from gpviz.lessons.sparse_testing import compare_trial_designs
    >>> compare_trial_designs().gain > 0
    True
    """

    plots: pd.DataFrame

    @property
    def gain(self) -> float:
        return self.compute_difference(SPARSE, COMPLETE)

    def summary(self) -> str:
        if self.gain > _MIN_REPORTED_GAIN:
            effect_text = f"increases accuracy by {self.gain:.2f}"
        else:
            effect_text = f"changes accuracy by only {self.gain:+z.2f}"
        return (
            f"With the same plots, sparse testing {effect_text}. A plot also informs the other environments, as far as "
            "they are genetically correlated, so a new line tells more than a repeat of a tested one."
        )


@record_provenance
@cached
def compare_trial_designs(
    *, correlation: float = 0.6, plots: int = 30, h2: float = 0.5, seed: int = 0
) -> SparseTesting:
    """Score three designs with `plots` plots of heritability `h2` in each of 4 environments.

    The multi-environment GBLUP uses the true variances, so that only the designs differ.
    """
    correlations = correlation + (1 - correlation) * np.eye(ENVIRONMENT_COUNT)
    error_variance = (1 - h2) / h2
    data = simulate(
        n_lines=LINE_COUNT,
        n_markers=600,
        n_traits=N_TRAITS,
        n_qtl=100,
        h2=correlations.mean() / (correlations.mean() + error_variance / ENVIRONMENT_COUNT),
        environments=ENVIRONMENT_COUNT,
        environment_correlation=correlation,
        seed=seed,
    )
    assert data.phenotypes is not None and data.truth is not None
    kinship, names, rng = compute_kinship_matrix(data.genotypes), data.environments(), np.random.default_rng(seed)
    model = TrialModel(kinship, correlations, np.full(len(names), error_variance), np.eye(len(names)))
    limits = PlotLimits(np.full(len(names), plots), np.full(LINE_COUNT, len(names)), np.zeros(LINE_COUNT, dtype=bool))
    designs = {
        COMPLETE: np.repeat((rng.permutation(LINE_COUNT) < plots)[:, None], len(names), axis=1),
        SPARSE: limits.sample_balanced_design(rng),
        OPTIMIZED: optimize_design(model, limits, rng),
    }
    phenotypes = data.phenotypes.values.to_numpy().reshape(len(names), LINE_COUNT, N_TRAITS).T
    true_values = [np.column_stack([data.truth.get_values(trait, name) for name in names]) for trait in data.traits]
    scores, plot_tables = {}, []
    for label, design in designs.items():
        rows = [_score_design(model, design, *values) for values in zip(phenotypes, true_values, strict=True)]
        scores[label] = pd.DataFrame(rows, columns=["ability", "accuracy"]).assign(trait=data.traits)
        lines, environments = design.nonzero()
        columns = {"design": label, "line": data.line_ids[lines], "environment": np.array(names)[environments]}
        plot_tables.append(pd.DataFrame(columns | {"line_index": lines, "environment_index": environments}))
    return SparseTesting(table=concatenate_scores(scores), plots=pd.concat(plot_tables, ignore_index=True))


def _score_design(model: TrialModel, design: BoolArray, phenotypes: FloatArray, true_values: FloatArray) -> FloatArray:
    """Return the predictive ability and the accuracy of `design`, each averaged over environments."""
    columns = zip(model.predict_cells(design, phenotypes).T, phenotypes.T, true_values.T, ~design.T, strict=True)
    scores = [
        (compute_ability(observed[is_hidden], predicted[is_hidden]), compute_ability(truth, predicted))
        for predicted, observed, truth, is_hidden in columns
    ]
    return np.mean(scores, axis=0)
