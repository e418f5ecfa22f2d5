"""Marker positions in Morgans, and the correlation of two loci among the progeny of a cross."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.errors import InputError, Unavailable
from gpviz.messages import Option

UNPLACED = "unplaced"
_UNLINKED_MORGANS = 20.0  # the spacing of unplaced markers, at which their correlation is below 1e-17
_SELFING_TERM_COUNT = 28  # the remainder of the series is below 4e-9


class LinkageGroup(NamedTuple):
    """The markers of one chromosome, or the unplaced markers, in ascending order of `morgans`."""

    name: str
    marker_indices: IntArray
    morgans: FloatArray


@dataclass(frozen=True)
class ProgenyType:
    """A kind of progeny, whose variance is `variance_scale` times d'Cd.

    d is each marker's effect times half the difference between the parents. With q = exp(-2 Morgans) under Haldane's
    map function, C is q after one meiosis, and q / (2 - q) after repeated selfing.
    """

    label: str
    variance_scale: float = 1.0
    is_selfed: bool = False

    def compute_correlations(self, distances: FloatArray) -> FloatArray:
        """Compute C for `distances` in Morgans."""
        q = np.exp(-2 * np.minimum(distances, _UNLINKED_MORGANS / 2))  # the limit avoids subnormal numbers
        return q / (2 - q) if self.is_selfed else q

    def get_series_weights(self) -> FloatArray:
        """Return the weights w for which C is the sum of w[k - 1] q^k."""
        if not self.is_selfed:
            return np.ones(1)
        weights = 0.5 ** np.arange(1, _SELFING_TERM_COUNT + 1)
        return weights / weights.sum()


PROGENY_TYPES = {
    "dh": ProgenyType("doubled haploids"),
    "ril": ProgenyType("recombinant inbred lines", is_selfed=True),
    "f2": ProgenyType("F2 plants", variance_scale=0.5),
    "f1": ProgenyType("F1 plants"),
}


def needs_recombination_rate(genotypes: Genotypes) -> bool:
    """Return True if the map of `genotypes` has positions in bp only."""
    return bool(genotypes.chromosomes) and genotypes.map_unit == "bp" and "cM" not in genotypes.markers


def validate_recombination_rate(rate: object) -> None:
    """Raise `invalid_recombination_rate` unless `rate` is None or a positive finite number."""
    if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
        raise InputError(
            "invalid_recombination_rate",
            t"{Option('recombination_rate')} must be a positive number of cM for each Mb, got {rate!r}.",
        )


def build_linkage_groups(genotypes: Genotypes, recombination_rate: float | None) -> list[LinkageGroup]:
    """Return the chromosomes, followed by any markers without a genetic position, which are treated as unlinked.

    `recombination_rate`, in cM for each Mb, is used only if the map has no positions in cM.
    """
    markers = genotypes.markers
    centimorgans = markers.get("cM", markers["position"]).to_numpy()
    if needs_recombination_rate(genotypes):
        if recombination_rate is None:
            raise Unavailable(
                "recombination_rate_required",
                t"The map is in bp, but the variance of a cross depends on genetic distances. Add a map in cM, or "
                t"set {Option('recombination_rate')} to the genome's length in cM divided by its length in Mb.",
            )
        centimorgans = centimorgans * recombination_rate / 1e6
    groups, is_unplaced = [], np.ones(len(markers), dtype=bool)
    for name, indices in genotypes.chromosomes.items():
        order = pd.Series(centimorgans[indices], indices).dropna().sort_values(kind="stable")
        is_unplaced[order.index] = False
        groups.append(LinkageGroup(name, order.index.to_numpy(), order.to_numpy() / 100))
    groups.append(LinkageGroup(UNPLACED, np.flatnonzero(is_unplaced), _UNLINKED_MORGANS * np.arange(is_unplaced.sum())))
    return [group for group in groups if len(group.marker_indices)]
