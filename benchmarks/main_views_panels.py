"""The panels of `benchmarks.main_views`: three simulated shapes, one with fractional dosages, and a real panel."""

from pathlib import Path

import numpy as np

import gpviz
from benchmarks.harness import get_test_data_directory
from benchmarks.scale import write_panel

PANEL_NAMES = ("1400x200000", "2500x20000", "5000x30000", "1900x9000-fractional", "rice44k")


def prepare_panel(name: str, directory: Path) -> dict[str, str]:
    """Return the arguments of `run_views` for panel `name`, writing its files to `directory` unless they exist."""
    if name == "rice44k":
        rice = get_test_data_directory() / "panels" / name
        return {"genotypes": f"{rice}/rice.bed", "phenotypes": f"{rice}/phenotypes.csv", "trait": "Plant height"}
    shape, _, variant = name.partition("-")
    if not (directory / "phenotypes.csv").exists():
        directory.mkdir(parents=True, exist_ok=True)
        write_panel(directory, *map(int, shape.split("x")))
        if variant:
            _write_fractional_dosages(directory)
    files = {"genotypes": "dosages.csv", "map": "map.csv"} if variant else {"genotypes": "panel.bed"}
    files["phenotypes"] = "phenotypes.csv"
    return {"trait": "trait"} | {option: str(directory / file_name) for option, file_name in files.items()}


def _write_fractional_dosages(directory: Path) -> None:
    """Rewrite the PLINK files in `directory` as a table of dosages with noise of SD 0.15, keeping the missing calls."""
    genotypes = gpviz.load(directory / "panel.bed").genotypes
    dosages = genotypes.to_frame()
    dosages += np.random.default_rng(0).normal(0, 0.15, dosages.shape)
    dosages.clip(0, 2).astype(float).round(2).to_csv(directory / "dosages.csv")
    genotypes.markers[["chromosome", "position"]].astype({"position": int}).to_csv(directory / "map.csv")
