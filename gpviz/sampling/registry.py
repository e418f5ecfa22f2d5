"""The registry of training-set sampling methods, and their display labels."""

from gpviz.core.registry import Registry, RegistryEntry

SAMPLERS = Registry(
    "method",
    RegistryEntry(
        "u",
        "Uniform (U)",
        "gpviz.sampling.uniform:Uniform",
        "Covers the genetic space uniformly, so that no two selected lines are very similar.",
    ),
    RegistryEntry(
        "su",
        "Stratified uniform (SU)",
        "gpviz.sampling.uniform:StratifiedUniform",
        "Covers the genetic space uniformly within each group.",
    ),
    RegistryEntry(
        "cd",
        "CDmean (CD)",
        "gpviz.sampling.cd:CD",
        "Accepts random swaps that raise the mean coefficient of determination.",
    ),
    RegistryEntry(
        "s",
        "Stratified (S)",
        "gpviz.sampling.random:Stratified",
        "Samples at random within groups, in proportion to the logarithm of group size.",
    ),
    RegistryEntry("r", "Random (R)", "gpviz.sampling.random:Random", "Samples lines at random."),
    RegistryEntry(
        "best",
        "Optimized (Best)",
        "gpviz.sampling.best:Best",
        "Selects the lines that most reduce the prediction error of the target lines.",
    ),
)

TARGETED_BEST = "best-targeted"
"""The method name, in `compare_designs`, of `best` with the test set as its targets."""

_ABBREVIATIONS = {
    "u": "U",
    "su": "SU",
    "cd": "CD",
    "s": "S",
    "r": "R",
    "best": "Best",
    TARGETED_BEST: "Targeted best",
}


def get_method_labels() -> dict[str, str]:
    """Return the display label of every method that `compare_designs` accepts, keyed by method name."""
    return {entry.name: entry.label for entry in SAMPLERS} | {TARGETED_BEST: "Optimized (Targeted best)"}


def get_method_label(name: str) -> str:
    """Return the display label of method `name`, such as "Uniform (U)". The name of a user's set is returned as is."""
    return get_method_labels().get(name, name)


def get_method_abbreviation(name: str) -> str:
    """Return the short label of method `name` for result tables, such as "U", or else its display label."""
    return _ABBREVIATIONS.get(name) or get_method_label(name)
