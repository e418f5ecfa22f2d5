"""Reading simulated genotypes: VCF against cyvcf2, and tables and service reports against pandas."""

import gzip
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gpviz
from benchmarks.harness import Comparison, find_peer_program, measure_time, run_process

_CYVCF2 = """
import sys, time, numpy, cyvcf2
seconds = []
for _ in range(2):
    start = time.perf_counter()
    records = cyvcf2.VCF(sys.argv[1], gts012=True, strict_gt=True, lazy=True)
    if sys.argv[2] == "2":
        calls = numpy.array([record.gt_types.astype("int8") for record in records])
        calls[calls == 3] = -1
    else:
        alleles = (record.genotype.array()[:, :-1] for record in records)
        calls = numpy.array([row.sum(axis=1).clip(-1).astype("int8") for row in alleles])
    seconds.append(time.perf_counter() - start)
numpy.save("peer.npy", calls)
print(min(seconds))
"""

# Name, lines, markers, ploidy, and whether each call comes with read counts and likelihoods.
_VCFS = (
    ("calls.vcf", 1000, 50_000, 2, False),
    ("calls.vcf.gz", 1000, 20_000, 2, False),
    ("sequenced.vcf", 300, 20_000, 2, True),
    ("tetraploid.vcf", 300, 20_000, 4, True),
    ("few-lines.vcf", 50, 200_000, 2, False),
)
_REPORT_SHAPE = (300, 10_000)  # Lines and markers.


def run(directory: Path) -> Iterable[Comparison]:
    python = find_peer_program("python")
    for name, n_lines, n_markers, ploidy, has_read_counts in _VCFS:
        write_vcf(path := directory / name, n_lines, n_markers, ploidy, has_read_counts)
        seconds, data = measure_time(lambda path=path: gpviz.load(path, filtered=False), repeats=2)
        peer_seconds = float(run_process([python, "-c", _CYVCF2, path, ploidy], directory).output)
        mismatch_count = np.count_nonzero(data.genotypes.read_calls() != np.load(directory / "peer.npy"))
        job = f"Read {name}, {n_lines:,} x {n_markers:,} ({path.stat().st_size / 1e6:.0f} MB)"
        yield Comparison(
            job,
            "cyvcf2",
            seconds,
            peer_seconds,
            f"{mismatch_count} calls differ",
            not mismatch_count,
            required_ratio=0.5,
            goal_ratio=2,
        )
        path.unlink()

    texts = np.array(["0", "1", "2", "NA"])[_simulate_dosages(250, 40_000, 2).T]
    header = ",".join(["line", *(f"m{j}" for j in range(texts.shape[1]))])
    (path := directory / "wide.csv").write_text(
        "\n".join([header, *(f"L{i}," + ",".join(row) for i, row in enumerate(texts.tolist()))])
    )
    seconds, data = measure_time(lambda: gpviz.load(path, filtered=False), repeats=2)
    peer_seconds, frame = measure_time(lambda: pd.read_csv(path, index_col=0).to_numpy(dtype=float), repeats=1)
    is_equal = np.array_equal(data.genotypes.to_frame(), frame, equal_nan=True)
    yield Comparison(
        "Read a CSV, 250 x 40,000", "pandas", seconds, peer_seconds, "equal" if is_equal else "unequal", is_equal
    )

    for name, options in write_reports(directory).items():
        path = directory / name
        seconds, data = measure_time(lambda path=path: gpviz.load(path, filtered=False), repeats=2)
        peer_seconds, _ = measure_time(lambda path=path, options=options: pd.read_csv(path, **options), repeats=1)
        expected = _simulate_dosages(*_REPORT_SHAPE, 2)
        actual = data.genotypes.to_frame().fillna(-1).round().to_numpy().T
        mismatch_count = np.count_nonzero(actual != expected)
        job = f"Read {name}, {data.n_lines:,} x {data.n_markers:,} ({path.stat().st_size / 1e6:.0f} MB)"
        result = f"{mismatch_count} calls differ from the simulated ones"
        yield Comparison(
            job, "pandas, text only", seconds, peer_seconds, result, not mismatch_count, required_ratio=0.25
        )
        path.unlink()


def write_reports(directory: Path) -> dict[str, dict[str, Any]]:
    """Write one panel in each service format, and return the options of `pandas.read_csv` by file name."""
    dosages = _simulate_dosages(*_REPORT_SHAPE, 2)
    lines, markers = [f"L{i}" for i in range(dosages.shape[1])], [f"m{j}" for j in range(len(dosages))]

    def format_rows(labels: list[str], codes: str, values: np.ndarray, separator: str = ",") -> list[str]:
        cells = np.array(codes.split(), dtype=object)[values].tolist()
        return [separator.join([label, *row]) for label, row in zip(labels, cells, strict=True)]

    def format_long_rows(codes: str) -> list[str]:
        cells = np.array(codes.split(), dtype=object)[dosages.T].tolist()
        return [
            f"{m},{line},{call}"
            for line, row in zip(lines, cells, strict=True)
            for m, call in zip(markers, row, strict=True)
        ]

    def format_dart_rows(*suffixes_and_codes: tuple[str, str]) -> list[str]:
        blocks = [
            format_rows([marker + suffix for marker in markers], codes, dosages) for suffix, codes in suffixes_and_codes
        ]
        return [
            ",".join(["AlleleID,SNP,CallRate", *lines]),
            *(row for rows in zip(*blocks, strict=True) for row in rows),
        ]

    rows_by_name = {
        "dart-one-row.csv": format_dart_rows((",9:A>G,1", "0 2 1 -")),
        "dart-two-rows.csv": format_dart_rows(("|F,,1", "1 1 0 -"), (",9:A>G,1", "0 1 1 -")),
        "dartag-counts.csv": format_dart_rows(("|Ref,,1", "80 40 0 0"), ("|Alt,,1", "0 40 80 0")),
        "illumina.csv": [
            "[Header]",
            "[Data]",
            "SNP Name,Sample ID,Allele1 - AB,Allele2 - AB",
            *format_long_rows("A,A A,B B,B -,-"),
        ],
        "breedbase.csv": ["MarkerName,SampleName,SNPcall", *format_long_rows("A:A A:G G:G Uncallable")],
        "axiom.txt": ["\t".join(["probeset_id", *lines]), *format_rows(markers, "AA AB BB NoCall", dosages, "\t")],
        "paired.csv": [
            ",".join(["line", *(f"{m}_1,{m}_2" for m in markers)]),
            *format_rows(lines, "A,A A,G G,G N,N", dosages.T),
        ],
        "rqtl.csv": [
            ",".join(["id", *markers]),
            ",1" * len(markers),
            "".join(f",{j / 100}" for j in range(len(markers))),
            *format_rows(lines, "A H B -", dosages.T),
        ],
    }
    for name, rows in rows_by_name.items():
        (directory / name).write_text("\n".join(rows) + "\n")
    options: dict[str, dict[str, Any]] = {"axiom.txt": {"sep": "\t"}, "illumina.csv": {"skiprows": 2}}
    return {name: {"low_memory": False, **options.get(name, {})} for name in rows_by_name}


def _simulate_dosages(n_lines: int, n_markers: int, ploidy: int) -> np.ndarray:
    """Simulate markers x lines dosages, 5% of them missing (-1). The first 1,000 markers are repeated."""
    rng = np.random.default_rng(0)
    dosages = rng.binomial(ploidy, rng.uniform(0.05, 0.95, (1000, 1)), (1000, n_lines)).astype(np.int8)
    dosages[rng.random(dosages.shape) < 0.05] = -1
    return np.resize(dosages, (n_markers, n_lines))


def write_vcf(path: Path, n_lines: int, n_markers: int, ploidy: int, has_read_counts: bool) -> None:
    rng = np.random.default_rng(1)
    calls = ["/".join("0" * (ploidy - k) + "1" * k) for k in range(ploidy + 1)] + ["/".join("." * ploidy)]

    def format_sample_field(dosage: int) -> str:
        if not has_read_counts:
            return calls[dosage]
        depth = rng.poisson(12) * (dosage >= 0)
        alt = rng.binomial(depth, max(dosage, 0) / ploidy)
        likelihoods = ",".join(str(3 * depth * abs(k - dosage)) for k in range(ploidy + 1))
        return f"{calls[dosage]}:{depth - alt},{alt}:{depth}:{min(3 * depth, 99)}:{likelihoods}"

    rows = ["\t".join(map(format_sample_field, row)) for row in _simulate_dosages(n_lines, 1000, ploidy).tolist()]
    fields = {
        "GT": "1,Type=String",
        "AD": "R,Type=Integer",
        "DP": "1,Type=Integer",
        "GQ": "1,Type=Integer",
        "PL": "G,Type=Integer",
    }
    keys = ":".join(fields) if has_read_counts else "GT"
    with gzip.open(path, "wt", compresslevel=1) if path.suffix == ".gz" else path.open("w") as file:
        file.write("##fileformat=VCFv4.3\n##contig=<ID=1>\n")
        file.writelines(f'##FORMAT=<ID={key},Number={kind},Description="">\n' for key, kind in fields.items())
        file.write(
            "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"
            + "\t".join(f"L{i}" for i in range(n_lines))
            + "\n"
        )
        file.writelines(
            f"1\t{100 * j + 1}\tm{j}\tA\tG\t.\tPASS\t.\t{keys}\t{rows[j % len(rows)]}\n" for j in range(n_markers)
        )
