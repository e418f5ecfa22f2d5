"""Simulation parameters that match the two papers' numbers of lines, groups, traits and sites."""

from gpviz.simulation.config import Epoch, Genome, Group, Panel, SimulationConfig, Trait, Trial

# Equivalent to 300 plants for 240 generations, which gives the short-range LD that all groups share.
_ANCESTORS = Epoch(50, 40, scaling_factor=6)


def _make_chromosome_names(count: int) -> tuple[str, ...]:
    return tuple(str(number + 1) for number in range(count))


def _make_inbred_panel(genome: Genome, groups: dict[str, tuple[int, int, int]], admixture: float) -> Panel:
    """Create a selfed panel. `groups` maps each name to (line count, population size, generations of drift)."""
    subpopulations = tuple(
        Group(name, n_lines, (Epoch(size, generations),)) for name, (n_lines, size, generations) in groups.items()
    )
    return Panel(genome, _ANCESTORS, subpopulations, admixture, selfing=7)


TWO_POPULATIONS = SimulationConfig(
    "Two populations",
    Panel(
        Genome(6000, _make_chromosome_names(9), megabases=40, centimorgans=80),
        _ANCESTORS,
        (
            Group("Diverse", 137 + 24, (Epoch(100, 8),), families=30),
            Group("Narrow", 110 + 19, (Epoch(10, 5), Epoch(30, 2)), families=10),
        ),
        is_phased=True,
    ),
    (
        Trait("Plant height", 0.75, 80, mean=180, sd=12, major_qtl_fractions=(0.25, 0.12)),
        Trait("Heading date", 0.8, 30, mean=205, sd=4, major_qtl_fractions=(0.35,)),
        Trait("Dry matter yield", 0.5, 200, mean=650, sd=50, correlation=0.5),
    ),
    Trial(("North", "South"), blocks=3, spatial=0.3),
    candidates=43,
    missing=0.01,
)

_MAIZE_GENOME = Genome(5000, _make_chromosome_names(10), megabases=200, centimorgans=150)
_MAIZE_TRAITS = (
    Trait("Tasseling date", 0.9, 100, mean=870, sd=45, major_qtl_fractions=(0.12,)),
    Trait("Silking date", 0.9, 100, mean=890, sd=45, correlation=0.9),
    Trait("Dry matter yield", 0.7, 300, mean=16, sd=1.2, correlation=0.5),
)

FLINT = SimulationConfig(
    "Flint maize",
    _make_inbred_panel(
        _MAIZE_GENOME, {"a": (50, 14, 8), "b": (30, 16, 5), "c": (55, 24, 5), "d": (30, 28, 5), "e": (94, 80, 4)}, 0.3
    ),
    _MAIZE_TRAITS,
)

DENT = SimulationConfig(
    "Dent maize",
    _make_inbred_panel(
        _MAIZE_GENOME,
        {"a": (17, 6, 7), "b": (45, 12, 10), "c": (13, 8, 6), "d": (38, 14, 8), "e": (40, 20, 6), "f": (123, 80, 5)},
        0.25,
    ),
    _MAIZE_TRAITS,
    seed=1,
)

WHEAT = SimulationConfig(
    "Wheat",
    _make_inbred_panel(
        Genome(
            3800, tuple(f"{number}{subgenome}" for number in _make_chromosome_names(7) for subgenome in "ABD"), 650, 150
        ),
        {"a": (17, 6, 12), "b": (19, 8, 12), "c": (41, 10, 12), "d": (21, 12, 9), "e": (51, 30, 8)},
        0.25,
    ),
    (
        Trait("Heading date", 0.9, 40, mean=110, sd=7, major_qtl_fractions=(0.3, 0.15, 0.1, 0.08)),
        Trait("Grain yield", 0.7, 200, mean=3.2, sd=0.35, correlation=-0.4),
    ),
)

RICE = SimulationConfig(
    "Rice",
    _make_inbred_panel(
        Genome(6000, _make_chromosome_names(12), 31, 125), {"a": (220, 30, 70), "b": (130, 60, 60)}, 0.12
    ),
    (
        Trait("Flowering time", 0.85, 60, mean=88, sd=11, major_qtl_fractions=(0.2, 0.1)),
        Trait("Plant height", 0.85, 80, mean=116, sd=19, major_qtl_fractions=(0.25,)),
        Trait("Seed number", 0.6, 200, mean=4.85, sd=0.26),
    ),
)

_IS_IRRIGATED = {"Irrigated 1": True, "Irrigated 2": True, "Irrigated 3": True, "Dry 1": False, "Dry 2": False}
_SITE_CORRELATIONS = tuple(
    tuple(1 if site == other else 0.8 if regime == _IS_IRRIGATED[other] else 0.15 for other in _IS_IRRIGATED)
    for site, regime in _IS_IRRIGATED.items()
)

SPARSE_TRIAL = SimulationConfig(
    "Sparse trial",
    _make_inbred_panel(Genome(2000, _make_chromosome_names(7), 600, 140), {"a": (200, 24, 8)}, 0),
    (Trait("Grain yield", 0.85, 200, mean=6, sd=0.45),),
    Trial(tuple(_IS_IRRIGATED), correlations=_SITE_CORRELATIONS, environments_per_line=2, checks=4),
    candidates=20,
)

HYBRIDS = SimulationConfig(
    "Maize hybrids",
    _make_inbred_panel(
        Genome(2000, _make_chromosome_names(10), 200, 150), {"Dent": (45, 16, 12), "Flint": (35, 16, 12)}, 0
    ),
    (
        Trait("Grain yield", 0.8, 200, mean=11, sd=0.7, dominance=0.2),
        Trait("Grain moisture", 0.9, 100, mean=28, sd=1.5, dominance=0.05, correlation=0.3),
    ),
    candidates=10,
    hybrids=300,
)
