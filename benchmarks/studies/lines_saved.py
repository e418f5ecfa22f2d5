"""The size of the random training set that matches an optimized one, on real panels with default settings.

Run with `python -m benchmarks.studies.lines_saved [PANEL ...]`. It prints the table of docs/methods/training-sets.md.
"""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import gpviz
from benchmarks.harness import get_test_data_directory
from gpviz.cli.output import show_progress
from gpviz.validation.design_tables import interpolate_random_size

RICE_TRAITS = ["Flowering time at Arkansas", "Plant height", "Seed number per panicle"]
_MULTIPLES = (0.5, 1, 1.5, 2, 2.5, 3, 4)


@dataclass(frozen=True)
class Panel:
    genotypes: str
    phenotypes: str
    traits: list[str] | None = None  # all by default
    size: int = 50
    realizations: int = 200
    options: dict[str, Any] = field(default_factory=dict)

    def load(self, name: str, **options: Any) -> gpviz.Dataset:
        directory = get_test_data_directory() / "panels" / name
        return gpviz.load(directory / self.genotypes, phenotypes=directory / self.phenotypes, **self.options, **options)


PANELS = {
    "rice44k": Panel("rice.bed", "phenotypes.csv", RICE_TRAITS, realizations=500, options={"group_column": "none"}),
    "wheat599": Panel("genotypes.csv.gz", "phenotypes.csv"),
    "maize_drops": Panel("genotypes.csv.gz", "phenotypes.csv", options={"env_column": "Experiment"}),
    "maize_mdp": Panel("mdp_genotype.hmp.txt", "mdp_traits.txt"),
    "switchgrass_pvdiv": Panel("pvdiv.bed", "phenotypes.csv", ["CLMB_BIOMASS", "KBSM_BIOMASS", "PKLE_BIOMASS"]),
    "soynam": Panel(
        "genotypes.csv.gz",
        "phenotypes_plots.csv.gz",
        ["yield", "height", "protein", "oil"],
        size=200,
        realizations=20,
        options={"env_column": "environ", "group_column": "family", "group_effect": "genetic"},
    ),
    "barley_popvar": Panel("genotypes.csv", "phenotypes.csv", size=30),
    "potato_met": Panel("genotypes.csv", "phenotypes.csv", options={"env_column": "env"}),
}


def compute_table_row(name: str) -> str:
    panel = PANELS[name]
    data = panel.load(name)
    shared = {"traits": panel.traits or data.traits, "realizations": panel.realizations}
    study = gpviz.compare_designs(data, methods=["r", "best", "best-targeted"], sizes=panel.size, **shared)
    sizes = [round(panel.size * multiple) for multiple in _MULTIPLES]
    sizes = [size for size in sizes if size < 4 * study.test_size - 2]
    random = gpviz.compare_designs(data, methods="r", sizes=sizes, **shared).savings.set_index("size")["ability"]
    cells = [f"`{name}`", str(panel.size), f"{random[panel.size]:.3f}", f"{random[2 * panel.size]:.3f}"]
    for _, best in study.savings.set_index("method").drop("r").iterrows():
        equivalent_ratio = interpolate_random_size(best["ability"], random) / panel.size
        cells.append(f"{best['ability']:.3f} ({best['gain']:+.3f} ± {best['gain_se']:.3f})")
        cells.append("off the scale" if np.isnan(equivalent_ratio) else f"{equivalent_ratio:.2f}")
    return f"| {' | '.join(cells)} |"


def main(*names: str) -> None:
    gpviz.configure_cache(disk_bytes=0, memory_bytes=2**31)
    print(
        "| Panel | Lines | R | R, twice the lines | Best | Worth | Targeted best | Worth |", "|---" * 8 + "|", sep="\n"
    )
    for name in names or PANELS:
        with show_progress():
            print(compute_table_row(name), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
