"""Write one small simulated panel in each common file format: `python data/make_files.py [DIRECTORY]`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed

import gpviz
from gpviz.core.genotypes import Genotypes
from gpviz_data import FILES

TRAIT_NAMES = {"trait1": "Yield", "trait2": "Height"}


def simulate_panel() -> gpviz.Dataset:
    return gpviz.simulate(
        n_lines=130,
        n_markers=360,
        n_chromosomes=3,
        population_size=20,
        generations=10,
        subpopulations=2,
        n_traits=2,
        n_qtl=25,
        h2=0.75,
        genetic_correlation=0.3,
        environments=2,
        blocks=2,
        candidates=30,
        missing=0.02,
        seed=1,
    )


def write_vcf(genotypes: Genotypes, path: Path) -> None:
    markers = genotypes.markers
    fixed_columns = {
        "#CHROM": markers["chromosome"],
        "POS": markers["position"].astype(int),
        "ID": markers.index,
        "REF": markers["other_allele"],
        "ALT": markers["counted_allele"],
    }
    table = pd.DataFrame(fixed_columns | {"QUAL": ".", "FILTER": "PASS", "INFO": ".", "FORMAT": "GT"})
    calls = np.array(["0/0", "0/1", "1/1", "./."])[genotypes.read_calls()]
    header = [
        "##fileformat=VCFv4.2",
        "##source=gpviz simulation",
        *(f"##contig=<ID={name}>" for name in genotypes.chromosomes),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
    ]
    body = table.join(pd.DataFrame(calls, markers.index, genotypes.line_ids))
    path.write_bytes(("\n".join(header) + "\n" + body.to_csv(sep="\t", index=False, lineterminator="\n")).encode())


def write_hapmap(genotypes: Genotypes, path: Path) -> None:
    markers = genotypes.markers
    counted, other = (markers[name].to_numpy(dtype=object) for name in ("counted_allele", "other_allele"))
    fixed_columns = {
        "rs#": markers.index,
        "alleles": other + "/" + counted,
        "chrom": markers["chromosome"],
        "pos": markers["position"].astype(int),
        "strand": "+",
    }
    unused_columns = dict.fromkeys(["assembly#", "center", "protLSID", "assayLSID", "panelLSID", "QCcode"], "NA")
    genotype_codes = np.column_stack([other + other, other + counted, counted + counted, np.full(len(markers), "NN")])
    calls = pd.DataFrame(
        np.take_along_axis(genotype_codes, genotypes.read_calls(), axis=1), markers.index, genotypes.line_ids
    )
    pd.DataFrame(fixed_columns | unused_columns).join(calls).to_csv(path, sep="\t", index=False, lineterminator="\n")


def write_plink(genotypes: Genotypes, path: Path) -> None:
    markers = genotypes.markers
    properties = {
        "iid": genotypes.line_ids,
        "sid": markers.index,
        "chromosome": markers["chromosome"],
        "bp_position": markers["position"].astype(int),
        "allele_1": markers["counted_allele"],
        "allele_2": markers["other_allele"],
    }
    to_bed(path, genotypes.to_frame().to_numpy(copy=True), {name: list(values) for name, values in properties.items()})


def write_files(output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    data = simulate_panel()
    tested, candidates = (data.genotypes.take_subset(lines=mask) for mask in (data.phenotyped, ~data.phenotyped))
    write_vcf(tested, output_directory / "genotypes.vcf")
    write_vcf(candidates, output_directory / "candidates.vcf")
    write_hapmap(tested, output_directory / "genotypes.hmp.txt")
    write_plink(tested, output_directory / "genotypes.bed")

    values = data.phenotypes.values.rename(columns=TRAIT_NAMES)
    plots = data.phenotypes.layout.astype({"row": int, "column": int}).join(values)
    tables = {
        "genotypes": tested.to_frame().astype("Int8").reset_index(),
        "map": data.markers[["chromosome", "position"]].astype({"position": int}).reset_index(),
        "plots": plots.round(1),
        "phenotypes": values.groupby(plots["line"]).mean().round(2).reset_index(),
        "groups": data.groups.reset_index(),
    }
    for name, table in tables.items():
        table.to_csv(output_directory / f"{name}.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    write_files(Path(sys.argv[1]) if sys.argv[1:] else FILES)
