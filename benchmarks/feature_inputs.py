"""The simulated files on which `benchmarks.features` runs."""

from pathlib import Path

import numpy as np
import pandas as pd

import gpviz
from data.make_files import write_hapmap, write_plink, write_vcf

FORMAT_FILES = {
    "VCF": "panel.vcf",
    "HapMap": "panel.hmp.txt",
    "PLINK bed": "panel.bed",
    "PLINK ped": "text.ped",
    "PLINK raw": "text.raw",
    "Flapjack": "flapjack.dat",
    "KASP grid": "grid.csv",
    "KASP results, of 500 markers": "results.csv",
    "TASSEL numeric": "tassel.txt",
    "table of numbers": "numbers.csv",
    "table of letters": "letters.csv",
}


def write_inputs(n_lines: int, n_markers: int) -> None:
    """Write one simulated panel in every format, with its plots and line means, to the working directory."""
    data = gpviz.simulate(
        n_lines=n_lines,
        n_markers=n_markers,
        subpopulations=3,
        generations=10,
        n_qtl=10,
        environments=2,
        blocks=2,
        missing=0.02,
    )
    genotypes, markers = data.genotypes, data.markers
    write_vcf(genotypes, Path("panel.vcf"))
    write_hapmap(genotypes, Path("panel.hmp.txt"))
    write_plink(genotypes, Path("panel.bed"))
    plots = data.phenotypes.layout.join(data.phenotypes.values)
    plots.to_csv("plots.csv", index=False)
    plots.groupby("line", observed=True)[list(data.traits)].mean().to_csv("phenotypes.csv")

    def write_text_table(
        name: str, header_lines: list[str], row_prefix: str, call_texts: list[str], separator: str
    ) -> None:
        cells = np.array(call_texts, dtype=object)[genotypes.read_calls().T]
        rows = (row_prefix.format(line) + separator.join(row) for line, row in zip(data.line_ids, cells, strict=True))
        Path(name).write_text("\n".join([*header_lines, *rows, ""]))

    names, numbers, pedigree = list(markers.index), ["0", "1", "2", "NA"], "0 {} 0 0 0 -9 "
    write_text_table("numbers.csv", [",".join(["line", *names])], "{},", numbers, ",")
    write_text_table("letters.csv", [",".join(["line", *names])], "{},", ["AA", "AG", "GG", "NN"], ",")
    write_text_table(
        "tassel.txt", ["<Numeric>", "\t".join(["<Marker>", *names])], "{}\t", ["0", "0.5", "1", "NA"], "\t"
    )
    write_text_table(
        "flapjack.dat", ["# fjFile = GENOTYPE", "\t".join(["", *names])], "{}\t", ["A", "A/G", "G", "-"], "\t"
    )
    kasp = ["A:A", "G:A", "G:G", "?"]
    write_text_table("grid.csv", [",".join(["DNA \\ Assay", *names])], "{},", kasp, ",")
    wells = pd.DataFrame(np.array(kasp, dtype=object)[genotypes.read_calls()[:500]], names[:500], data.line_ids)
    wells.stack().rename_axis(["SNPID", "SubjectID"]).rename("Call").to_csv("results.csv")
    write_text_table("text.ped", [], pedigree, ["A A", "A G", "G G", "0 0"], " ")
    write_text_table("text.raw", [f"FID IID PAT MAT SEX PHENOTYPE {'_G '.join(names)}_G"], pedigree, numbers, " ")
    columns = [markers["chromosome"].array, names, [0] * len(names), markers["position"].to_numpy(dtype=int)]
    pd.DataFrame(dict(enumerate(columns))).to_csv("text.map", sep="\t", header=False, index=False)
