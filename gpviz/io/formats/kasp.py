"""LGC's KASP reports: the samples x assays grid, and the results file, whose last section holds the calls."""

from dataclasses import replace

from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.formats.matrix import read_layout
from gpviz.io.formats.matrix_layout import detect_layout
from gpviz.io.tables.headings import normalize_heading
from gpviz.io.tables.table import Table, open_section

_GRID_CORNER_KEY = "dnaassay"
_SECTION_TITLES = ("statistics", "dna", "snps", "scaling", "data")


def skip_preamble(table: Table) -> Table:
    """Return the table of calls within a KASP report. Any other table is returned unchanged."""
    for row_index, row in enumerate(table.top_rows):
        if normalize_heading(row[0]) == _GRID_CORNER_KEY:
            return table.with_header_row(row_index)
    if any(normalize_heading(row[0]) in _SECTION_TITLES and not any(row[1:]) for row in table.top_rows):
        return open_section(table, _SECTION_TITLES[-1]) or table
    return table


def is_grid(table: Table) -> bool:
    return normalize_heading(table.header[0]) == _GRID_CORNER_KEY


def read_grid(table: Table, request: ReadRequest) -> Calls:
    layout = replace(detect_layout(table), format="a KASP grid", markers_in="columns")
    return read_layout(table, layout, request)
