"""Five-fold GBLUP on 5,000 soybean lines, from the same PLINK files to the table, against JanusX."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed

import gpviz
from benchmarks.harness import GPVIZ_COMMAND, Comparison, find_peer_program, get_test_data_directory, run_process

CORES = 2


def _write_inputs(directory: Path) -> None:
    panel = get_test_data_directory() / "panels" / "soynam"
    data = gpviz.load(
        panel / "genotypes.csv.gz",
        map=panel / "map.csv",
        phenotypes=panel / "phenotypes_plots.csv.gz",
        id_column="strain",
        env_column="environ",
    )
    markers = data.markers
    labels = {
        "iid": data.line_ids,
        "sid": markers.index,
        "chromosome": markers["chromosome"].cat.codes + 1,
        "bp_position": markers["position"].astype(int),
        "allele_1": ["A"] * len(markers),
        "allele_2": ["C"] * len(markers),
    }
    to_bed(
        directory / "soy.bed",
        data.genotypes.to_frame().to_numpy(copy=True),
        {key: list(item) for key, item in labels.items()},
    )
    gpviz.line_values(data, "yield").dropna().to_csv(directory / "yield.tsv", sep="\t")


def _parse_janusx_ability(output: str) -> float:
    rows = [line.split() for line in output.splitlines()]
    return float(np.mean([float(row[2]) for row in rows if len(row) > 3 and row[0].isdecimal() and "BLUP" in row[1]]))


def run(directory: Path) -> Iterator[Comparison]:
    janusx = find_peer_program("jx")
    _write_inputs(directory)
    gpviz_run = run_process([*GPVIZ_COMMAND, "cv", "soy.bed", "--phenotypes", "yield.tsv", "--repeats", 1], directory)
    options = "-bfile", "soy", "-p", "yield.tsv", "-BLUP", "-cv", 5, "-maf", 0, "-geno", 1, "-t", CORES
    peer_run = run_process([janusx, "gs", *options], directory)
    ability, peer_ability = (
        pd.read_csv(io.StringIO(gpviz_run.output))["ability"].mean(),
        _parse_janusx_ability(peer_run.output),
    )
    agreement = (
        f"ability {ability:.3f} and {peer_ability:.3f}, each on its own folds; "
        f"{gpviz_run.peak_bytes / 1e9:.1f} and {peer_run.peak_bytes / 1e9:.1f} GB"
    )
    job = "GBLUP 5-fold on soynam, whole process"
    yield Comparison(
        job, "JanusX", gpviz_run.seconds, peer_run.seconds, agreement, abs(ability - peer_ability) < 0.03, 2, 4
    )
