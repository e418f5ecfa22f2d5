"""Imputation of one chromosome against Beagle, with its default settings and with `ne=1000`.

Accuracy is the fraction of the marker mean's squared error that is removed at the hidden calls. Times are CPU times.
Beagle's includes starting Java and reading and writing VCF; that of gpviz is the call on loaded genotypes.
"""

import gzip
import resource
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import gpviz
from benchmarks.harness import Comparison, get_test_data_directory, run_process
from gpviz.core.genotypes import Genotypes

CHROMOSOMES = {"maize_eunam": "1", "rice44k": "10", "maize_drops": "10", "simulated outbred": "1"}
PATTERNS = ("scattered", "low-density")


def load_panel(name: str, **options: object) -> gpviz.Dataset:
    if name == "simulated outbred":
        return gpviz.simulate(n_lines=400, n_markers=1500, n_chromosomes=1)
    directory = get_test_data_directory() / "panels" / name
    if name == "rice44k":
        return gpviz.load(directory / "rice.bed", **options)
    return gpviz.load(directory / "genotypes.csv.gz", map=directory / "map.csv", **options)


def hide_calls(genotypes: Genotypes, is_hidden: np.ndarray) -> Genotypes:
    """Return `genotypes` without the calls in the lines x markers mask `is_hidden`."""
    calls = np.where(is_hidden, np.nan, genotypes.to_frame())
    return Genotypes.from_array(calls, genotypes.line_ids, genotypes.markers, map_unit=genotypes.map_unit)


def sample_hidden_calls(genotypes: Genotypes, pattern: str) -> np.ndarray:
    """Return a mask of 20% of the calls, or of all but every 20th marker in 30% of the lines."""
    rng = np.random.default_rng(1)
    if pattern == "scattered":
        return rng.random((genotypes.n_lines, genotypes.n_markers)) < 0.2
    return (rng.random((genotypes.n_lines, 1)) < 0.3) & (np.arange(genotypes.n_markers) % 20 != 10)


def compute_accuracy(truth: Genotypes, hidden: Genotypes, dosages: np.ndarray) -> float:
    expected = truth.to_frame().to_numpy()
    is_scored = hidden.to_frame().isna().to_numpy() & ~np.isnan(expected)
    errors, mean_errors = (np.square(expected - values)[is_scored].sum() for values in (dosages, hidden.stats.mean))
    return float(1 - errors / mean_errors)


def _write_vcf(path: Path, genotypes: Genotypes, columns: np.ndarray, rows: np.ndarray) -> None:
    positions = genotypes.markers["position"].to_numpy() * (1e6 if genotypes.map_unit == "cM" else 1)
    positions = positions.astype(int) + np.arange(1, genotypes.n_markers + 1)  # Beagle assumes 1 cM per Mb.
    texts = np.array(["0/0", "0/1", "1/1", "./."])
    cells = texts[np.nan_to_num(genotypes.to_frame().to_numpy().T.round(), nan=3).astype(int)][:, columns]
    header = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(f"s{i}" for i in columns)
    records = [f"1\t{positions[j]}\t{j}\tA\tC\t.\t.\t.\tGT\t" + "\t".join(cells[j]) for j in rows]
    path.write_text("\n".join(["##fileformat=VCFv4.2", header, *records, ""]))


def _read_dosages(path: Path, dosages: np.ndarray, columns: np.ndarray) -> None:
    """Write the DS of each record of Beagle's output to `dosages`, or its GT if it has no DS."""
    for line in gzip.decompress(path.read_bytes()).decode().splitlines():
        if not line.startswith("#"):
            cells = line.split("\t")
            values = [float(cell.split(":")[1]) if ":" in cell else cell.count("1") for cell in cells[9:]]
            dosages[columns, int(cells[2])] = values


def _get_child_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run_beagle(hidden: Genotypes, pattern: str, directory: Path, *options: str) -> tuple[float, np.ndarray]:
    """Return the CPU time and the dosages. The dense lines are phased first, as the reference for the others."""
    is_called = hidden.to_frame().notna().to_numpy()
    is_sparse = is_called.mean(axis=1) < (0.1 if pattern == "low-density" else 0)
    dense, sparse = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)
    dosages, start = hidden.block(scale="dosage"), _get_child_seconds()
    _write_vcf(directory / "dense.vcf", hidden, dense, np.flatnonzero(is_called[dense].any(axis=0)))
    run_process(["beagle", "gt=dense.vcf", "out=phased", "nthreads=1", *options], directory)
    _read_dosages(directory / "phased.vcf.gz", dosages, dense)
    if sparse.size:
        _write_vcf(directory / "sparse.vcf", hidden, sparse, np.flatnonzero(is_called[sparse].any(axis=0)))
        run_process(["beagle", "gt=sparse.vcf", "ref=phased.vcf.gz", "out=imputed", "nthreads=1", *options], directory)
        _read_dosages(directory / "imputed.vcf.gz", dosages, sparse)
    return _get_child_seconds() - start, dosages


def iter_cases() -> Iterator[tuple[str, str, gpviz.Dataset, Genotypes]]:
    """Yield each panel's name, a pattern, one chromosome with that pattern of calls hidden, and its true genotypes."""
    for name, chromosome in CHROMOSOMES.items():
        data = load_panel(name)
        truth = data.genotypes.take_subset(markers=data.genotypes.chromosomes[chromosome])
        for pattern in PATTERNS:
            yield name, pattern, replace(data, genotypes=hide_calls(truth, sample_hidden_calls(truth, pattern))), truth


def run(directory: Path) -> Iterator[Comparison]:
    gpviz.configure_cache(disk_bytes=0)
    gpviz.impute_genotypes(gpviz.simulate(n_markers=100, n_chromosomes=1))  # Loads the compiled kernels.
    for name, pattern, data, truth in iter_cases():
        start = time.process_time()
        imputed = gpviz.impute_genotypes(data).genotypes
        seconds = time.process_time() - start
        accuracy = compute_accuracy(truth, data.genotypes, imputed.block(scale="dosage"))
        runs = (run_beagle(data.genotypes, pattern, directory, *options) for options in ((), ("ne=1000",)))
        peer_accuracy, peer_seconds = max(
            (compute_accuracy(truth, data.genotypes, dosages), run_seconds) for run_seconds, dosages in runs
        )
        tolerance, ratio = (0.02, 2) if data.is_simulated else (0, 10)
        job = f"Imputation, {name}, {truth.n_lines:,} x {truth.n_markers:,}, {pattern}"
        agreement = f"accuracy {accuracy:.3f} against {peer_accuracy:.3f}"
        yield Comparison(job, "Beagle", seconds, peer_seconds, agreement, accuracy >= peer_accuracy - tolerance, ratio)
