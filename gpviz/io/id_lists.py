"""Readers for lists of line IDs, such as candidates or targets."""

import os
import re
from collections.abc import Collection
from typing import Any

from gpviz.io.formats.plink import BED_MAGIC
from gpviz.io.sources import InputFile, Upload, resolve_plink_prefix, unpack_single_file
from gpviz.io.tables import headings
from gpviz.io.tables.sniffing import is_row_numbering
from gpviz.io.tables.table import open_delimited, open_table

_SAMPLE_BYTES = 2**16
_MAX_LIST_COLUMNS = 30


def read_ids(source: Any, known_ids: Collection[str] = ()) -> list[str]:
    """Return the unique IDs, in file order, of a file with one ID per row or of a table's ID column.

    `known_ids` identify the ID column if no heading does, as in PLINK's lists of FID and IID.
    """
    file, known_ids = unpack_single_file(source), set(known_ids)
    table = open_table(file)
    if table.separator == " " and known_ids.isdisjoint(table.top_rows[-1][1:]):
        table = open_delimited(file, "\t")  # An ID that contains spaces is more likely than two columns.
        table = table.with_header(table.top_rows[0], 1)
    if len(table.top_rows) == 1:  # All IDs are in one row.
        return list(dict.fromkeys(filter(None, table.top_rows[0])))
    id_column = headings.find_heading(table.header, headings.ID)
    if id_column is None or table.header[id_column] in known_ids:
        # R and pandas write row numbers in the first column, and give an unnamed vector the heading x or 0.
        has_index_column = len(table.header) > 1 and not table.header[0]
        if not (has_index_column or (table.header == ["x"] and "x" not in known_ids)):
            table = table.with_generated_header()
        columns = list(table.frame)
        if has_index_column and is_row_numbering(table.frame[0].tolist()):
            columns.remove(0)
        match_counts = {column: len(known_ids.intersection(table.frame[column])) for column in columns}
        id_column = max(columns[1::-1], key=match_counts.__getitem__) if any(match_counts.values()) else columns[0]
    line_ids = [cell for cell in table.frame[id_column] if cell and not cell.startswith(("# ", "```"))]
    heading_index = headings.find_heading(line_ids[:10], headings.ID)
    if heading_index is not None and known_ids and known_ids.isdisjoint(line_ids[: heading_index + 1]):
        line_ids = line_ids[heading_index + 1 :]  # Skip a title and the heading below it.
    return list(dict.fromkeys(line_ids))


def is_id_list(source: str | os.PathLike[str] | Upload, known_ids: Collection[str]) -> bool:
    """Return True if `source` has one column, or is a narrow table whose rows mostly start with `known_ids`."""
    file = InputFile.from_source(source if isinstance(source, Upload) else resolve_plink_prefix(source))
    if file.is_workbook:
        is_narrow = len(open_table(file).header) <= _MAX_LIST_COLUMNS
        return is_narrow and any(line_id in known_ids for line_id in read_ids(source, known_ids))
    prefix = file.read_prefix(_SAMPLE_BYTES)
    if b"\0" in prefix or prefix.startswith((b"##", BED_MAGIC)):
        return False
    lines = [line for line in prefix.decode("utf-8-sig", "replace").splitlines() if line.strip()][:100]
    if any(len(re.split(r"[,;\s]", line)) > _MAX_LIST_COLUMNS for line in lines):
        return False
    rows = [re.split(r"[,;\t]", line) for line in lines]
    match_count = sum(
        any(cell.strip('" ') in known_ids for cell in (row if len(row) == 2 else row[:1])) for row in rows
    )
    return all(len(row) == 1 for row in rows) or 2 * match_count >= len(rows)
