"""The mixed-model scan, against rrBLUP::GWAS in memory and JanusX from files to files."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import gpviz
from benchmarks.harness import (
    GPVIZ_COMMAND,
    Comparison,
    find_peer_program,
    get_test_data_directory,
    measure_time,
    run_process,
    run_r,
)

PANELS = {
    "rice": ("rice44k/rice.bed", "Plant height"),
    "switchgrass": ("switchgrass_pvdiv/pvdiv.bed", "CLMB_BIOMASS"),
}
RRBLUP = """
y <- read.delim("trait.tsv", colClasses = c("character", "numeric"))
M <- matrix(readBin("dosages.bin", "double", file.size("dosages.bin") / 8), nrow(y), dimnames = list(y$line, NULL))
geno <- data.frame(marker = 1:ncol(M), chromosome = 1, position = 1:ncol(M), t(M - 1), check.names = FALSE)
library(rrBLUP)
seconds <- system.time({
  K <- tcrossprod(scale(M, scale = FALSE)) / ncol(M)
  scores <- GWAS(y, geno, K = K, min.MAF = 0.05, plot = FALSE)$y
})[["elapsed"]]
writeBin(c(seconds, scores), "scores.bin")
"""


def run(directory: Path) -> Iterator[Comparison]:
    for name, (path, trait) in PANELS.items():
        bed = get_test_data_directory() / "panels" / path
        data = gpviz.load(bed, phenotypes=bed.with_name("phenotypes.csv"))
        gpviz.line_values(data, trait).rename("y").to_csv(directory / "trait.tsv", sep="\t", na_rep="NA")
        has_target = name == "rice"
        yield _compare_with_rrblup(name, data, trait, directory, has_target)
        yield _compare_with_janusx(name, bed, directory, has_target)


def _compare_with_rrblup(name: str, data: gpviz.Dataset, trait: str, directory: Path, has_target: bool) -> Comparison:
    """Time the kinship and the scan. gpviz's time also includes imputation, q-values and forward selection."""
    seconds, scan = measure_time(lambda: gpviz.gwas(replace(data, genotypes=replace(data.genotypes)), trait))
    data.genotypes.block(scale="dosage").T.tofile(directory / "dosages.bin")
    run_r(RRBLUP, directory)
    written = np.fromfile(directory / "scores.bin")
    expected = pd.Series(written[1:], index=data.markers.index)[scan.table["marker"]].to_numpy()
    max_difference = np.abs(expected + np.log10(scan.table["p"]))[expected > 0].max()
    agreement = f"-log10 p within {max_difference:.0e}"
    targets = (30, 100) if has_target else (None, None)
    return Comparison(
        f"Mixed-model scan, {name}", "rrBLUP::GWAS", seconds, written[0], agreement, max_difference < 1e-3, *targets
    )


def _compare_with_janusx(name: str, bed: Path, directory: Path, has_target: bool) -> Comparison:
    """Time whole processes. JanusX's fixed-variance scan is EMMAX, and always draws a plot."""
    for suffix in (".bed", ".bim", ".fam"):  # JanusX writes its kinship beside the input
        shutil.copy(bed.with_suffix(suffix), directory / f"{name}{suffix}")
    options = ["-fvlmm", "-force-model", "-maf", 0.05, "-geno", 0.5, "-t", 1]
    peer = run_process([find_peer_program("jx"), "gwas", "-bfile", name, "-p", "trait.tsv", *options], directory)
    gpviz_run = run_process(
        [*GPVIZ_COMMAND, "gwas", f"{name}.bed", "--phenotypes", "trait.tsv", "--out", "ours.csv"], directory
    )
    expected = pd.read_csv(directory / f"{name}.y.fvlmm.tsv", sep="\t")
    merged = pd.read_csv(directory / "ours.csv").merge(expected, left_on="marker", right_on="snp")
    r = np.corrcoef(np.log(merged["p"]), np.log(merged["pwald"]))[0, 1]
    job, agreement = f"Mixed-model scan, {name}, whole process", f"r = {r:.4f} between log p"
    return Comparison(job, "JanusX", gpviz_run.seconds, peer.seconds, agreement, r > 0.99, 2 if has_target else None)
