"""The reader for xlsx workbooks, which converts their cells to text."""

import io
import re
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

lazy import openpyxl

from gpviz.errors import InputError, resolve_name
from gpviz.io import limits
from gpviz.io.sources import InputFile
from gpviz.io.tables.text import format_cell
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_progress

_MAX_CELLS = 50_000_000
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >/]")
_ZERO_PADDED_FORMAT = re.compile("0{2,}")


def read_sheets(file: InputFile, sheet: str | None = None, skip_rows: int = 0) -> dict[str, list[list[str]]]:
    """Return the rows of the worksheet `sheet`, or of every visible, non-empty worksheet, by title.

    The first `skip_rows` rows of each are left out.
    """
    file_name, remedy = file.name, "Save the worksheet as CSV."
    with file.open_archive() as archive:
        unpacked_bytes = sum(entry.file_size for entry in archive.infolist())
    limits.check_unpacked_size(unpacked_bytes, file.stored_bytes, limits.MAX_TABLE_BYTES, file_name, remedy)
    require_memory(2 * unpacked_bytes, f"Reading '{file_name}'", remedy)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Unsupported styles and extensions.
            workbook = _load_workbook(file, data_only=True)
            visible_titles = [
                worksheet.title for worksheet in workbook.worksheets if worksheet.sheet_state == "visible"
            ]
            titles = visible_titles if sheet is None else [resolve_name(sheet, workbook.sheetnames, "worksheet")]
            sheets = {title: _read_rows(workbook[title], file_name, skip_rows) for title in titles}
    except InputError:
        raise
    except Exception as error:  # openpyxl propagates any exception of its zip and XML parsers.
        raise InputError(
            "corrupt_workbook", t"'{file_name}' is not a readable workbook. Save it again as .xlsx or CSV."
        ) from error
    return {title: rows for title, rows in sheets.items() if rows}


def _load_workbook(file: InputFile, *, data_only: bool) -> Any:
    content = file.origin.read_bytes() if isinstance(file.origin, Path) else file.origin.content
    return openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)


def check_formulas(file: InputFile, title: str) -> None:
    """Raise `uncalculated_formulas` if the worksheet `title` has formulas whose results were never stored."""
    with file.open_archive() as archive:
        names = [name for name in archive.namelist() if "worksheets/" in name]
        if not title or not any(_FORMULA_TAG.search(archive.read(name)) for name in names):
            return
        awaits_calculation = any(
            b'fullCalcOnLoad="1"' in archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml")
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        worksheets = [_load_workbook(file, data_only=data_only)[title] for data_only in (False, True)]
        for worksheet in worksheets:
            worksheet.reset_dimensions()
        cell_pairs = zip(*(chain.from_iterable(worksheet.iter_rows()) for worksheet in worksheets), strict=True)
        results = {formula.coordinate: result for formula, result in cell_pairs if formula.data_type == "f"}
    # A formula that gives empty text has the type "str". Some libraries store 0 as every result.
    has_placeholders = awaits_calculation and all(result.value == 0 for result in results.values())
    if cells := [
        name
        for name, result in results.items()
        if has_placeholders or (result.value is None and result.data_type == "n")
    ]:
        file_name, cell_count = file.name, len(cells)
        raise InputError(
            "uncalculated_formulas",
            t"'{file_name}' has {cell_count:count formula} without a stored result ({cells:items 3}). "
            t"Open it in a spreadsheet program, recalculate it and save it.",
        )


def _read_rows(worksheet: Any, file_name: str, skip_rows: int) -> list[list[str]]:
    worksheet.reset_dimensions()  # The declared dimensions are often wrong.
    rows, width = [], 0
    for cells in track_progress(worksheet.iter_rows(min_row=skip_rows + 1), f"Reading {file_name}"):
        row = [_format_worksheet_cell(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append(row)
            width = max(width, len(row))
        if len(rows) * width > _MAX_CELLS:
            raise InputError(
                "too_many_cells",
                t"'{file_name}' has more than {_MAX_CELLS:,} cells, which is the limit. Save it as CSV.",
            )
    return [row + [""] * (width - len(row)) for row in rows]


def _format_worksheet_cell(cell: Any) -> str:
    if isinstance(cell.value, int) and _ZERO_PADDED_FORMAT.fullmatch(cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))  # For example, 7 displayed as 007.
    return format_cell(cell.value)
