"""R/qtl's `csv` and `csvr` formats: traits, then markers, with the chromosomes and positions below the header."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.formats.matrix import read_layout
from gpviz.io.formats.matrix_layout import LETTER_CODING, Layout, is_call
from gpviz.io.maps.marker_map import parse_map_columns
from gpviz.io.tables import headings
from gpviz.io.tables.table import Table, build_table, decode_cells
from gpviz.io.tables.text import clean_cell
from gpviz.io.tables.values import is_missing, is_number

FORMAT_NAME = "R/qtl"

_CROSS_KEYS = ("sex", "pgm")  # Columns that describe the cross, and are not traits.
_MAX_SAMPLED_COLUMNS = 300


def _count_trait_columns(rows: list[list[str]]) -> int:
    """Return the number of blank cells before the chromosomes in `rows[1]`, or 0 if `rows` are in another layout."""
    if len(rows) < 4 or rows[1][0] or not rows[0][0] or len({len(row) for row in rows[:4]}) > 1:
        return 0
    count = next((index for index, cell in enumerate(rows[1]) if cell), 0)
    if not count or not all(rows[1][count:]) or not all(rows[0][count:]):
        return 0
    has_positions = not any(rows[2][:count]) and all(map(is_number, rows[2][count:][:_MAX_SAMPLED_COLUMNS]))
    texts = {cell for row in rows[3:] for cell in row[count:][:_MAX_SAMPLED_COLUMNS] if not is_missing(cell)}
    has_letters = any(is_call(text) and not is_number(text) for text in texts) and not any(map(is_number, texts))
    return count if has_positions or (has_letters and len(texts) < 10) else 0


def _find_header_row(table: Table) -> int | None:
    rows = table.top_rows
    return next((index for index in range(min(len(rows), 10)) if _count_trait_columns(rows[index:])), None)


def _is_rotated(table: Table) -> bool:
    rows = table.top_rows
    if rows[0][1:3] != ["", ""] or not all(rows[0][3:4]):
        return False
    return bool(_count_trait_columns([list(column) for column in zip(*(row[:20] for row in rows), strict=False)]))


def recognises(table: Table) -> bool:
    return _find_header_row(table) is not None or _is_rotated(table)


def _split_table(table: Table) -> tuple[list[list[str]], Table]:
    """Return the chromosome and position rows, and the table of individuals, whose first column holds their IDs."""
    header_row = _find_header_row(table)
    source = table.with_header(table.top_rows[header_row or 0], header_row or 0)
    rows: list[list[str]] = []
    for cells in source.iter_blocks():
        codes, texts = cells.factorize()
        rows += np.array([clean_cell(text) for text in texts], dtype=object)[codes].tolist()
    if header_row is None:
        rows = [list(column) for column in zip(*rows, strict=True)]
    trait_count = _count_trait_columns(rows[:50])
    map_rows = rows[1 : 2 if any(rows[2][:trait_count]) else 3]
    header, body = rows[0], rows[1 + len(map_rows) :]
    id_column = headings.find_heading(header[:trait_count], headings.ANY_ID + headings.LINE)
    if id_column is None:
        header, body = ["id", *header], [[str(number), *row] for number, row in enumerate(body, 1)]
    else:
        header, *body = ([row[id_column], *row[:id_column], *row[id_column + 1 :]] for row in (header, *body))
    return [row[trait_count:] for row in map_rows], build_table(table.name, table.description, header, body)


def read_phenotypes(table: Table) -> pd.DataFrame | None:
    """Return the line IDs and the trait columns as text, or None if no column holds numbers."""
    map_rows, individuals = _split_table(table)
    header = individuals.header[: -len(map_rows[0])]
    columns = [index for index, heading in enumerate(header) if heading.casefold() not in _CROSS_KEYS]
    rows = [row for cells in individuals.iter_blocks() for row in decode_cells(cells[:, columns]).tolist()]
    has_numbers = any(is_number(cell) for row in rows for cell in row[1:])
    return pd.DataFrame(rows, columns=[header[index] for index in columns]) if has_numbers else None


def _create_translator(texts: set[str]) -> Callable[[str], str]:
    """Return a function that rewrites codes such as `CC`, `CB` and `BB` as A, H and B, and drops `not CC`."""
    codes = {text.upper() for text in texts if not text.casefold().startswith("not ")}
    letters = sorted({letter for code in codes for letter in code})
    has_parent_letters = len(letters) == 2 and set(map(len, codes)) == {2} and not set(letters) <= set("ACGT")

    def translate_call(text: str) -> str:
        if text.casefold().startswith("not "):
            return ""
        is_code = has_parent_letters and len(text) == 2 and set(text.upper()) <= set(letters)
        return "AHB"[text.upper().count(letters[1])] if is_code else text

    return translate_call


def read(table: Table, request: ReadRequest) -> Calls:
    map_rows, individuals = _split_table(table)
    metadata_count = len(individuals.header) - len(map_rows[0])
    layout = Layout("R/qtl's CSV", 0, range(metadata_count), "columns")
    if not any(map(is_number, texts := set(layout.sample_calls(individuals)))):
        layout = replace(layout, coding=LETTER_CODING, translate_call=_create_translator(texts))
    marker_metadata = pd.DataFrame(dict(zip(("chromosome", "cM"), map_rows, strict=False)), dtype=object)
    marker_metadata.index = individuals.header[metadata_count:]
    calls = read_layout(individuals, layout, request)
    marker_metadata = marker_metadata[~marker_metadata.index.isin(request.options.not_markers)]
    marker_map = parse_map_columns(calls.markers.index, marker_metadata, table.name, request.options, table.separator)
    if not marker_map.description:
        return calls
    markers = calls.markers.assign(**{name: column.to_numpy() for name, column in marker_map.markers.items()})
    notes = [*calls.notes, marker_map.with_source("From the genotype file").create_note()]
    return replace(calls, markers=markers, map_unit=marker_map.unit, notes=notes)
