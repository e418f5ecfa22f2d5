"""The built-in examples: simulated panels that need no network, and real panels that are downloaded on demand."""

from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.registry import Registry, RegistryEntry
from gpviz.simulation import presets
from gpviz.simulation.build import build
from gpviz.simulation.config import SimulationConfig
from gpviz_data.catalogue import MAIZE_MDP, RICE_44K, PublishedPanel
lazy from gpviz.io.downloads import load_published_panel
lazy from gpviz.prepare.filters import apply_filters


def _create_simulated_entry(name: str, config: SimulationConfig, description: str) -> RegistryEntry:
    return RegistryEntry(name, f"{config.name} (simulated)", config, description)


def _create_published_entry(name: str, panel: PublishedPanel, description: str) -> RegistryEntry:
    return RegistryEntry(name, f"{panel.name} (real, download)", panel, f"{description} {panel.credit}")


EXAMPLES = Registry(
    "example",
    _create_simulated_entry(
        "two-populations",
        presets.TWO_POPULATIONS,
        "137 and 110 outbred families, with fast and slow LD decay; three traits at two sites; 43 untested candidates.",
    ),
    _create_simulated_entry("flint", presets.FLINT, "259 inbred lines in five weakly separated groups."),
    _create_simulated_entry(
        "dent", presets.DENT, "276 inbred lines in six groups of very different size and diversity."
    ),
    _create_simulated_entry(
        "wheat", presets.WHEAT, "149 inbred lines in five groups, with four major genes for heading date."
    ),
    _create_simulated_entry(
        "rice", presets.RICE, "350 inbred lines in two distant groups, one narrow and one diverse."
    ),
    _create_simulated_entry(
        "sparse-trial",
        presets.SPARSE_TRIAL,
        "180 inbred lines, each in two of five irrigated or dry sites; 20 untested.",
    ),
    _create_simulated_entry(
        "hybrids",
        presets.HYBRIDS,
        "300 of the 1,575 hybrids of 45 dent and 35 flint parents, of which 10 are untested.",
    ),
    _create_published_entry("rice44k", RICE_44K, "374 rice accessions at 36,901 markers, with six traits."),
    _create_published_entry("maize-mdp", MAIZE_MDP, "281 maize inbreds at 3,093 markers, with three traits."),
)
DEFAULT_EXAMPLE = EXAMPLES.names[0]


@record_provenance
def example(name: str = DEFAULT_EXAMPLE, *, filtered: bool = True) -> Dataset:
    """Return a built-in dataset.

    Parameters
    ----------
    name : str, default "two-populations"
        "two-populations", "flint", "dent", "wheat", "rice", "sparse-trial" and "hybrids" are simulated. "rice44k" and
        "maize-mdp" are real panels, which are downloaded on first use.
    filtered : bool, default True
        Whether to apply the default filters. Pass False to choose your own with `gpviz.apply_filters`.

    Returns
    -------
    Dataset
        The example. A simulated one has its true genetic values and QTL in `truth`.

    Raises
    ------
    InputError
        `unknown_name` if there is no such example. For a real panel: `download_failed`, `checksum_mismatch` or
        `cache_not_writable`.

    Examples
    --------
    >>> print(gpviz.example("wheat").summary())
    Wheat (simulated): 149 lines × 3,800 markers, 2 traits on 149 lines.
    """
    source = EXAMPLES[name].load()
    data = load_published_panel(source) if isinstance(source, PublishedPanel) else build(source)
    return apply_filters(data) if filtered else data
