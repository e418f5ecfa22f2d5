"""The experiment for the lesson on accounting for LD."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.provenance import record_provenance
from gpviz.lessons.scoring import N_TRAITS, ScoreComparison, concatenate_scores, score_training_set
from gpviz.linkage.tagging import compute_tagging_degree
from gpviz.runtime.cache import cached
from gpviz.simulation.simulate import simulate
from gpviz.transforms.registry import TRANSFORMS

_MIN_REPORTED_GAIN = 0.02


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LdWeighting(ScoreComparison):
    """The accuracy of GBLUP with and without LD weights in a simulated population.

    Attributes
    ----------
    table : DataFrame
        The scores of the Base and LD transforms, with the columns of `ScoreComparison`.
    markers : DataFrame
        Each `marker` with its `chromosome`, `position`, degree of `tagging`, and `qtl`, which is True for the QTL of
        the first trait.
    gain : float
        The mean accuracy with LD weights minus that without.

    Examples
    --------
    >>> from gpviz.lessons.weighting import compare_ld_weighting
    >>> compare_ld_weighting(qtl_tagging="weak").gain > 0
    True
    """

    markers: pd.DataFrame

    @property
    def gain(self) -> float:
        return self.compute_difference("LD", "Base")

    def summary(self) -> str:
        if self.gain > _MIN_REPORTED_GAIN:
            effect_text = f"increase accuracy by {self.gain:.2f}, because Base underweights these QTL"
        elif self.gain < -_MIN_REPORTED_GAIN:
            effect_text = f"reduce accuracy by {-self.gain:.2f}, because they underweight these QTL"
        else:
            effect_text = f"change accuracy very little here ({self.gain:+z.2f})"
        return (
            f"LD weights {effect_text}. "
            "Base counts a region once for every marker that tags it, while LD weights count each region once."
        )


@record_provenance
@cached
def compare_ld_weighting(*, qtl_tagging: str = "weak", h2: float = 0.75, n_qtl: int = 30, seed: int = 0) -> LdWeighting:
    """Train GBLUP on 200 simulated lines with and without LD weights, and score it on 200 other lines."""
    data = simulate(
        n_lines=400,
        n_markers=1200,
        n_chromosomes=3,
        population_size=150,
        generations=150,
        n_traits=N_TRAITS,
        n_qtl=n_qtl,
        h2=h2,
        qtl_tagging=qtl_tagging,
        seed=seed,
    )
    assert data.truth is not None
    train, test = np.split(np.arange(data.n_lines), 2)
    scores = {TRANSFORMS[name].label: score_training_set(data, train, test, transform=name) for name in ("base", "ld")}
    markers = data.markers[["chromosome", "position"]].assign(tagging=compute_tagging_degree(data.genotypes))
    markers["qtl"] = markers.index.isin(data.truth.qtl.query("trait == 'trait1'")["marker"])
    return LdWeighting(table=concatenate_scores(scores), markers=markers.reset_index())
