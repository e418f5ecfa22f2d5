"""`gpviz.simulate`: a simulated breeding population with known true genetic values."""

import math
from numbers import Integral, Real
from typing import Any, cast, get_args

from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.errors import InputError, resolve_name
from gpviz.messages import Option
from gpviz.simulation.build import build
from gpviz.simulation.config import Epoch, Genome, Group, Panel, QtlTagging, SimulationConfig, Trait, Trial

QTL_TAGGING: tuple[str, ...] = get_args(QtlTagging.__value__)

PARAMETER_BOUNDS: dict[str, tuple[float, float]] = {
    "n_lines": (3, 100_000),
    "n_markers": (2, 10_000_000),
    "n_chromosomes": (1, 200),
    "population_size": (2, 20_000),
    "generations": (0, 10_000),
    "subpopulations": (1, 100),
    "fst": (0.0, 0.9),
    "selfing": (0, 50),
    "families": (0, 20_000),
    "n_traits": (1, 100),
    "n_qtl": (1, 100_000),
    "h2": (0.001, 1.0),
    "epistasis": (0.0, 1.0),
    "dominance": (0.0, 1.0),
    "genetic_correlation": (-1.0, 1.0),
    "environments": (1, 200),
    "environment_correlation": (0.0, 1.0),
    "environments_per_line": (0, 200),
    "blocks": (1, 50),
    "hybrids": (0, 100_000),
    "candidates": (0, 100_000),
    "missing": (0.0, 0.9),
    "seed": (0, 2**63),
}
"""The inclusive bounds of each numeric parameter. A parameter with integer bounds must be an integer."""

# (parameter, limiting parameter, margin): the first must be at most the second minus the margin.
_PARAMETER_CONSTRAINTS = (
    ("n_chromosomes", "n_markers", 0),
    ("n_qtl", "n_markers", 0),
    ("subpopulations", "n_lines", 0),
    ("families", "population_size", 0),
    ("candidates", "n_lines", 3),
    ("environments_per_line", "environments", 0),
)
_INBRED_SELFING = 8


@record_provenance
def simulate(
    *,
    n_lines: int = 200,
    n_markers: int = 2000,
    n_chromosomes: int = 5,
    population_size: int = 60,
    generations: int = 40,
    subpopulations: int = 1,
    fst: float = 0.15,
    selfing: int = 0,
    families: int = 0,
    n_traits: int = 1,
    n_qtl: int = 50,
    h2: float = 0.5,
    epistasis: float = 0.0,
    dominance: float = 0.0,
    qtl_tagging: str = "any",
    genetic_correlation: float = 0.0,
    environments: int = 1,
    environment_correlation: float | None = None,
    environments_per_line: int = 0,
    blocks: int = 1,
    hybrids: int = 0,
    candidates: int = 0,
    missing: float = 0.0,
    seed: int = 0,
) -> Dataset:
    """Simulate a diploid breeding population forward in time, with phenotypes and known true genetic values.

    The parameters from `n_traits` to `missing`, except `hybrids`, do not change the underlying population, so their
    effects can be compared on the same lines.

    Parameters
    ----------
    n_lines : int, default 200
        The number of lines, including `candidates`.
    n_markers : int, default 2000
        The number of markers. The result has fewer if drift fixes too many loci.
    n_chromosomes : int, default 5
        The number of chromosomes. Each has 50 Mb and 100 cM, with little recombination near its midpoint.
    population_size : int, default 60
        The number of plants in each generation of random mating. A smaller population has more LD.
    generations : int, default 40
        The number of generations of random mating. A longer history gives more LD.
    subpopulations : int, default 1
        The number of groups into which the population then splits.
    fst : float, default 0.15
        The approximate Fst to which the subpopulations diverge by drift.
    selfing : int, default 0
        The number of selfing generations. Each halves the heterozygosity; 8 gives inbred lines.
    families : int, default 0
        The number of maternal half-sib families in each subpopulation. With 0, each line has a random mother.
    n_traits : int, default 1
        The number of traits, which are named `trait1`, `trait2` and so on.
    n_qtl : int, default 50
        The number of QTL for each trait. They are markers, with normally distributed effects.
    h2 : float, default 0.5
        The heritability of a line's mean over all its records; in a sparse trial, as if it were complete.
    epistasis : float, default 0.0
        The fraction of the genetic variance that is due to interactions between pairs of QTL.
    dominance : float, default 0.0
        The fraction of the genetic variance that is due to dominance deviations. Inbred lines show none.
    qtl_tagging : str, default "any"
        Where QTL are sampled: among "any" markers, or in the lowest ("weak") or highest ("strong") fifth by degree
        of tagging.
    genetic_correlation : float, default 0.0
        The genetic correlation of each further trait with the first.
    environments : int, default 1
        The number of environments. With more than one, the records include GxE.
    environment_correlation : float, optional
        The genetic correlation between any two environments. By default, it follows from `h2` and `environments`.
    environments_per_line : int, default 0
        For a sparse trial, the number of random environments in which each line is grown. 0 means all.
    blocks : int, default 1
        The number of complete blocks in each environment.
    hybrids : int, default 0
        If positive, the lines are inbred parents, and this many random hybrids are phenotyped in their place. The first
        subpopulation is crossed with the others, or a single one with itself. `truth` covers all possible hybrids.
    candidates : int, default 0
        The number of lines without phenotypes, or of parents without tested hybrids.
    missing : float, default 0.0
        The mean fraction of missing calls.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Dataset
        The simulated data. `truth.values` has the true genetic values, and `truth.qtl` has the QTL and their effects.

    Raises
    ------
    InputError
        `parameter_out_of_range` if a parameter has the wrong type or is outside its bounds; `conflicting_parameters`
        if one exceeds another, as `n_qtl` above `n_markers`; `unknown_name` for an unknown `qtl_tagging`;
        `all_markers_fixed` if no locus segregates; `insufficient_memory` if the population is too large.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=100, n_markers=500, candidates=20, seed=1)
    >>> int(data.phenotyped.sum()), data.truth.values.shape
    (80, (100, 1))
    """
    _validate_parameters(locals())
    # Drift for t generations gives Fst = 1 - (1 - 1/2N)^t.
    divergence = Epoch(population_size, round(math.log1p(-fst) / math.log1p(-1 / (2 * population_size))))
    group_history = (divergence,) if subpopulations > 1 else ()
    groups = tuple(
        Group(f"P{k + 1}", len(range(k, n_lines, subpopulations)), group_history, families)
        for k in range(subpopulations)
    )
    genome = Genome(n_markers, tuple(str(k + 1) for k in range(n_chromosomes)))
    panel = Panel(
        genome,
        Epoch(population_size, generations),
        groups,
        selfing=max(selfing, _INBRED_SELFING) if hybrids else selfing,
    )
    tagging = cast(QtlTagging, resolve_name(qtl_tagging, QTL_TAGGING, "QTL tagging class"))
    traits = tuple(
        Trait(
            f"trait{k + 1}",
            h2,
            n_qtl,
            epistasis=epistasis,
            dominance=dominance,
            tagging=tagging,
            correlation=genetic_correlation if k else 0,
        )
        for k in range(n_traits)
    )
    names = tuple(f"E{k + 1}" for k in range(environments)) if environments > 1 else ()
    correlations = None
    if environment_correlation is not None:
        correlations = tuple(
            tuple(1 if row == column else environment_correlation for column in names) for row in names
        )
    trial = Trial(names, blocks, correlations=correlations, environments_per_line=environments_per_line)
    return build(SimulationConfig("Breeding population", panel, traits, trial, candidates, missing, seed, hybrids))


def _validate_parameters(arguments: dict[str, Any]) -> None:
    for parameter, (minimum, maximum) in PARAMETER_BOUNDS.items():
        value, is_integer = arguments[parameter], isinstance(minimum, int)
        if value is None and parameter == "environment_correlation":
            continue
        has_valid_type = isinstance(value, Integral if is_integer else Real)
        if not (has_valid_type and minimum <= value <= maximum):
            expected_type = "an integer" if is_integer else "a number"
            raise InputError(
                "parameter_out_of_range",
                t"{Option(parameter)} must be {expected_type} from {minimum:,} to {maximum:,}, got {value!r}.",
                parameter=parameter,
            )
    if (total := arguments["epistasis"] + arguments["dominance"]) > 1:
        raise InputError(
            "conflicting_parameters",
            t"{Option('epistasis')} and {Option('dominance')} must sum to at most 1, got {total:g}.",
            parameter="dominance",
            limiting_parameter="epistasis",
        )
    for parameter, limiting_parameter, margin in _PARAMETER_CONSTRAINTS:
        value, limit = arguments[parameter], arguments[limiting_parameter]
        if value > (maximum := limit - margin):
            raise InputError(
                "conflicting_parameters",
                t"{Option(parameter)} must be at most {maximum:,} when {Option(limiting_parameter)} is {limit:,}, "
                t"got {value:,}. Decrease the first or increase the second.",
                parameter=parameter,
                limiting_parameter=limiting_parameter,
            )
