"""Immutable parameters that fully determine a simulated dataset."""

from dataclasses import dataclass, field
from typing import Literal

type QtlTagging = Literal["any", "weak", "strong"]


@dataclass(frozen=True)
class Genome:
    """Chromosomes of equal length, with markers at random physical positions."""

    n_markers: int
    chromosomes: tuple[str, ...]
    megabases: float = 50
    centimorgans: float = 100


@dataclass(frozen=True)
class Epoch:
    """A period of `generations` of random mating among `size` plants.

    A `scaling_factor` of k approximates k times as many plants and generations. It multiplies the crossover rate by
    k, which preserves the ratio of drift to recombination at a fraction of the cost.
    """

    size: int
    generations: int
    scaling_factor: float = 1


@dataclass(frozen=True)
class Group:
    """A subpopulation that splits from the ancestors, drifts through `history`, and produces `n_lines` lines."""

    name: str
    n_lines: int
    history: tuple[Epoch, ...] = ()
    families: int = 0  # The number of maternal half-sib families; 0 samples a mother for each line.


@dataclass(frozen=True)
class Panel:
    """The genome and demographic history of the lines."""

    genome: Genome
    ancestors: Epoch
    groups: tuple[Group, ...]
    admixture: float = 0  # The fraction of lines with one grandparent sampled from all groups.
    selfing: int = 0  # The number of selfing generations.
    is_phased: bool = False  # Whether the genotypes keep their true phase, as if read from a phased VCF.


@dataclass(frozen=True)
class Trait:
    """The genetic architecture and heritability of a trait."""

    name: str
    h2: float  # The heritability of a line's mean over all its records.
    n_qtl: int = 50
    mean: float = 100
    sd: float = 10  # The standard deviation of the true genetic values.
    major_qtl_fractions: tuple[float, ...] = ()  # The approximate fraction of genetic variance of each major QTL.
    epistasis: float = 0  # The epistatic fraction of the genetic variance.
    tagging: QtlTagging = "any"
    correlation: float = 0  # The genetic correlation with the first trait, through shared QTL.
    dominance: float = 0  # The fraction of the genetic variance that is due to dominance deviations.


@dataclass(frozen=True)
class Trial:
    """A randomised complete block design in each environment. The defaults give one record per line."""

    environments: tuple[str, ...] = ()
    blocks: int = 1
    interaction: float = 0.3  # The GxE fraction of the error variance of a line's mean.
    spatial: float = 0  # The fraction of the plot error variance that is correlated along rows and columns.
    # The genetic correlations between environments. If given, they replace `interaction`.
    correlations: tuple[tuple[float, ...], ...] | None = None
    environments_per_line: int = 0  # For a sparse trial; 0 means all environments.
    checks: int = 0  # The number of lines that a sparse trial has in every environment.


@dataclass(frozen=True)
class SimulationConfig:
    """All parameters of a simulated dataset."""

    name: str
    panel: Panel
    traits: tuple[Trait, ...]
    trial: Trial = field(default_factory=Trial)
    candidates: int = 0  # The number of unphenotyped lines, allocated to groups in proportion to their size.
    missing: float = 0  # The mean fraction of missing calls.
    seed: int = 0
    hybrids: int = 0  # If positive, the lines are parents, and this many of their hybrids are phenotyped.
