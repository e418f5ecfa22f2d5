"""Previews of input files, built from their first rows."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpviz.errors import resolve_name
from gpviz.io.formats import plink, vcf
from gpviz.io.genotypes import GENERIC_TABLE_FORMAT, VCF_FORMAT, detect_genotype_source
from gpviz.io.maps.marker_map import assign_map_headings
from gpviz.io.phenotypes.phenotype_file import PhenotypeFile
from gpviz.io.read_options import FILE_ROLES
from gpviz.io.sources import InputFile
from gpviz.io.tables.headings import make_headings_unique
from gpviz.io.tables.table import Table, open_table
from gpviz.messages import format_count

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_LENGTH = 6, 16, 40


@dataclass(frozen=True, eq=False)
class FilePreview:
    """The detected format and the first cells of a file."""

    name: str
    summary: str
    columns: list[str]  # Every heading that a `*_column` option can name.
    rows: pd.DataFrame  # The first rows and columns, as text.


def preview_file(source: Any, role: str = "phenotypes", *, sheet: str | None = None) -> FilePreview:
    """Preview `source` as `load` would read it if passed as the argument named `role`."""
    role = resolve_name(role, FILE_ROLES, "kind of file")
    if role == "genotypes":
        return _preview_genotypes(source)
    if role == "phenotypes":
        file = PhenotypeFile.from_source(source, sheet)
        return _preview_table(file.table, file.description)
    table = open_table(source, role=role)
    return _preview_table(assign_map_headings(table) if role == "map" else table, table.description)


def _preview_genotypes(source: Any) -> FilePreview:
    detected = detect_genotype_source(source)
    if detected.main_file is None:
        frame = pd.DataFrame(source).iloc[:_MAX_ROWS, :_MAX_COLUMNS]
        return _preview_table(open_table(frame, role="genotypes"), "from Python")
    if detected.table is not None:
        prefix = "" if detected.format_name == GENERIC_TABLE_FORMAT else f"{detected.format_name}, "
        return _preview_table(detected.table, prefix + detected.table.description)
    if detected.format_name == VCF_FORMAT:
        return _preview_vcf(detected.main_file)
    assert detected.sample_file is not None
    table = plink.open_sample_table(detected.sample_file)
    summary = f"{detected.format_name}; these are its first lines."
    return _build_preview(detected.main_file.name, summary, table.header, table.sample_rows)


def _preview_vcf(file: InputFile) -> FilePreview:
    chunks = (text for text, _ in file.iter_chunks())
    sample_ids, remainder, _ = vcf.read_header(file.name, chunks)
    rows = [line.split("\t") for line in (remainder or next(chunks, "")).split("\n", _MAX_ROWS)[:_MAX_ROWS] if line]
    return _build_preview(file.name, f"VCF with {len(sample_ids):,} samples.", [*vcf.FIXED_COLUMNS, *sample_ids], rows)


def _preview_table(table: Table, description: str) -> FilePreview:
    summary = f"{description[0].upper()}{description[1:]}; {len(table.header):,} columns"
    if table.data_start > 1:
        summary += f"; {format_count(table.data_start - 1, 'row')} above the header skipped"
    return _build_preview(table.name, f"{summary}.", table.header, table.sample_rows)


def _build_preview(file_name: str, summary: str, header: list[str], rows: list[list[str]]) -> FilePreview:
    labels = make_headings_unique([heading or "(no heading)" for heading in header[:_MAX_COLUMNS]])
    cells = [
        [cell[:_MAX_CELL_LENGTH] for cell in (row + [""] * _MAX_COLUMNS)[: len(labels)]] for row in rows[:_MAX_ROWS]
    ]
    columns = [heading for heading in make_headings_unique(header) if heading]
    return FilePreview(file_name, summary, columns, pd.DataFrame(cells, columns=labels, dtype=object))
