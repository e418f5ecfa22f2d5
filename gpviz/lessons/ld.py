"""The experiment for the lesson on the origin of LD."""

from dataclasses import dataclass

import numpy as np

from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.linkage.decay import Decay, ld_decay
from gpviz.linkage.tagging import Tagging, tagging
from gpviz.runtime.cache import cached
from gpviz.simulation.simulate import simulate

NEAR_DISTANCE_BP, FAR_DISTANCE_BP = 1e5, 2e7
_MIN_REPORTED_R2_DIFFERENCE = 0.015


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LdOrigin(Result):
    """The LD in a simulated population after a number of generations of random mating.

    Attributes
    ----------
    table : DataFrame
        The fitted decay curve.

        - `distance`: the distance between two markers, in bp.
        - `r2`: their fitted r².
    population_size : int
        The number of plants in each generation.
    generations : int
        The number of generations since the founders, which have no LD.
    decay : Decay
        The result of `ld_decay`.
    tagging : Tagging
        The result of `tagging`.
    mean_tagging : float
        The mean degree of tagging over all markers.

    Examples
    --------
    >>> from gpviz.lessons.ld import simulate_ld_origin
    >>> result = simulate_ld_origin()
    >>> result.interpolate_r2(1e5) > result.interpolate_r2(2e7)
    True
    """

    population_size: int
    generations: int
    decay: Decay
    tagging: Tagging

    def interpolate_r2(self, distance: float) -> float:
        """Return the fitted r² of markers that are `distance` base pairs apart."""
        return float(np.interp(distance, self.table["distance"], self.table["r2"]))

    @property
    def mean_tagging(self) -> float:
        return float(self.tagging.table["tagging"].mean())

    def summary(self) -> str:
        near_r2, far_r2 = self.interpolate_r2(NEAR_DISTANCE_BP), self.interpolate_r2(FAR_DISTANCE_BP)
        if not self.generations:
            return (
                f"A sample descended from {self.population_size} founders has an r² of about "
                f"{(near_r2 + far_r2) / 2:.2f} at every distance, from sampling alone. Recombination has not yet made "
                "LD depend on distance."
            )
        history_text = f"{self.generations} generations of {self.population_size} plants"
        r2_text = f"r² is {near_r2:.2f} at 100 kb and {far_r2:.2f} at 20 Mb"
        if near_r2 - far_r2 < _MIN_REPORTED_R2_DIFFERENCE:
            return (
                f"{history_text} give too little genetic drift to build up LD: {r2_text}. "
                "Add generations, or reduce the population size."
            )
        return (
            f"Genetic drift creates LD, and recombination breaks it down between distant markers. After "
            f"{history_text}, {r2_text}, and the mean degree of tagging is {self.mean_tagging:.1f}."
        )


@record_provenance
@cached
def simulate_ld_origin(*, population_size: int = 50, generations: int = 20, seed: int = 0) -> LdOrigin:
    """Simulate `generations` of random mating from founders without LD, and measure LD in 200 descendants."""
    data = simulate(n_markers=900, n_chromosomes=3, population_size=population_size, generations=generations, seed=seed)
    decay = ld_decay(data, by_group=False, n_pairs=12_000, seed=seed)
    return LdOrigin(
        table=decay.select_chromosome(decay.curves)[["distance", "r2"]],
        population_size=population_size,
        generations=generations,
        decay=decay,
        tagging=tagging(data, by_group=False),
    )
