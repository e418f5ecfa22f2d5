"""`Table`: one interface to delimited text, worksheets and DataFrames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.questions import AmbiguousInput, Question, mark_applied
from gpviz.io.sources import InputFile, create_empty_file_error, unpack_single_file
from gpviz.io.tables import sniffing
from gpviz.io.tables.cells import Cells
from gpviz.io.tables.delimited import DelimitedText
from gpviz.io.tables.headings import normalize_heading
from gpviz.io.tables.text import clean_cell, escape_formulas, format_cell, normalize_text
from gpviz.io.tables.values import NumberParser, is_number
from gpviz.io.tables.workbook import check_formulas, read_sheets
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_progress

_MIN_TOP_ROWS, _MAX_TOP_ROWS = 8, 100
_MAX_TOP_CHARACTERS = 300_000
_MAX_METADATA_COLUMNS = 100
_BLOCK_CELLS = 2**18

type TableBody = DelimitedText | list[list[str]]


@dataclass(frozen=True, eq=False)
class Table:
    """A table of which only the first rows have been read. `iter_blocks` streams the data, and `frame` loads it."""

    name: str
    description: str  # The storage format, for messages.
    header: list[str]
    top_rows: list[list[str]]  # The first non-blank rows, cleaned, including any titles and the header.
    data_start: int  # The index in `top_rows` of the first data row.
    _line_numbers: Sequence[int]  # For each of `top_rows`, the 1-based number of its last line in the source.
    _body: TableBody
    is_header_declared: bool = False  # Whether `header_row` was set.

    @property
    def sample_rows(self) -> list[list[str]]:
        """The data rows among `top_rows`, padded or trimmed to the width of the header."""
        return self._resize_rows(self.top_rows[self.data_start :])

    @property
    def separator(self) -> str:
        return self._body.separator if isinstance(self._body, DelimitedText) else ""

    def _resize_rows(self, rows: list[list[str]]) -> list[list[str]]:
        width = len(self.header)
        return [(row + [""] * width)[:width] for row in rows]

    def with_header(self, header: Sequence[str], data_start: int) -> Table:
        """Return a copy with `header`, whose data starts at `top_rows[data_start]`."""
        return replace(self, header=list(header), data_start=data_start)

    def with_header_row(self, row_index: int) -> Table:
        """Return a copy whose header is `top_rows[row_index]`."""
        header = sniffing.align_header(self.top_rows[row_index], self.top_rows[row_index + 1 :], self.separator)
        return self.with_header(header, row_index + 1)

    def with_generated_header(self) -> Table:
        """Return a copy with the headings `column 1`, `column 2`, ..., whose data includes the former header."""
        return self.with_header(
            [f"column {index + 1}" for index in range(len(self.header))], max(self.data_start - 1, 0)
        )

    def estimate_row_count(self, max_bytes: int | None = None) -> int:
        """Estimate the number of rows. Raise `content_too_large` if the file exceeds `max_bytes`."""
        return (
            self._body.file.estimate_row_count(max_bytes) if isinstance(self._body, DelimitedText) else len(self._body)
        )

    def iter_blocks(self, *, is_small: bool = False) -> Iterator[Cells]:
        """Yield the data rows in blocks of uncleaned cells.

        If `is_small`, a text file is limited to `MAX_TABLE_BYTES` and read at once, and its short rows are padded.
        """
        skip_lines, width = self._line_numbers[self.data_start - 1] if self.data_start else 0, len(self.header)
        if isinstance(self._body, DelimitedText):
            max_bytes = limits.MAX_TABLE_BYTES if is_small else None
            yield from self._body.iter_blocks(skip_lines, width, max_bytes=max_bytes, pad_short_rows=is_small)
            return
        block_rows = max(_BLOCK_CELLS // width, 1)
        for start in track_progress(range(skip_lines, len(self._body), block_rows), f"Reading {self.name}"):
            yield Cells.from_rows(self._resize_rows(self._body[start : start + block_rows]), width)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All data as cleaned text, without blank rows and repeated headers. Columns are labelled by index."""
        cell_count = self.estimate_row_count(limits.MAX_TABLE_BYTES) * len(self.header)
        require_memory(cell_count * limits.BYTES_PER_TEXT_CELL, f"Reading '{self.name}'", "Load a subset of it.")
        blocks = [decode_cells(cells) for cells in self.iter_blocks(is_small=True)]
        cells = np.concatenate(blocks) if blocks else np.empty((0, len(self.header)), dtype=object)
        cells = cells[(cells != "").any(axis=1) & (cells != np.array(self.header, dtype=object)).any(axis=1)]
        if not len(cells):
            raise create_no_rows_error(self.name)
        return pd.DataFrame(cells, dtype=object)

    def create_number_parser(self, decimal: str | None = None) -> NumberParser:
        return NumberParser(self.frame, self.name, decimal=decimal, separator=self.separator)


def create_no_rows_error(file_name: str) -> InputError:
    return InputError("no_data_rows", t"'{file_name}' has no rows below its header. Check that this is the right file.")


def decode_cells(cells: Cells) -> np.ndarray:
    """Convert 2-D `cells` to an object array of cleaned strings."""
    texts = np.empty(cells.starts.shape, dtype=object)
    for column in range(cells.starts.shape[-1]):
        codes, uniques = cells[:, column].factorize()
        texts[:, column] = np.array([clean_cell(text) for text in uniques], dtype=object)[codes]
    return texts


def open_table(source: Any, *, role: str = "table", sheet: str | None = None) -> Table:
    """Open a file, DataFrame, Series or mapping, and detect its separator and header. `role` names in-memory data."""
    if isinstance(source, Mapping):
        source = pd.DataFrame(source) if any(map(pd.api.types.is_list_like, source.values())) else pd.Series(source)
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or role).rename_axis(source.index.name or "line")
    if isinstance(source, pd.DataFrame):
        return _convert_frame(source, role)
    if isinstance(source, np.ndarray | list):
        raise InputError(
            "array_without_ids", t"An array has no IDs to join the {role} by. Pass a DataFrame or Series indexed by ID."
        )
    file = unpack_single_file(source)
    separator, header_row = file.text_format.separator, file.text_format.header_row
    skip_rows = max((header_row or 0) - 1, 0)
    if file.is_zip:
        table = _open_workbook(file, sheet, skip_rows)
        mark_applied(*(["sheet"] if sheet else []))
    else:
        table = open_delimited(file, separator, skip_lines=skip_rows)
        mark_applied(*(["separator"] if separator else []))
    if header_row is None:
        return _detect_header(table)
    mark_applied("header_row")
    table = table.with_header_row(0) if header_row else table.with_generated_header()
    return replace(table, is_header_declared=True)


def open_section(table: Table, title: str) -> Table | None:
    """Return the table that follows the first row whose normalized text is `title`, or None."""
    body = table._body
    lines = _iter_lines(body.file) if isinstance(body, DelimitedText) else map("".join, body)
    start = next((line_number for line_number, line in enumerate(lines, 1) if normalize_heading(line) == title), None)
    if start is None:
        return None
    if isinstance(body, DelimitedText):
        return _detect_header(open_delimited(body.file, skip_lines=start))
    return _detect_header(_create_table(table.name, table.description, enumerate(body[start:], start + 1), body))


def open_delimited(
    file: InputFile, separator: str | None = None, *, has_quoting: bool = True, skip_lines: int = 0
) -> Table:
    """Open delimited text after `skip_lines` lines, treating every row as data."""
    lines = read_top_lines(file, skip_lines)
    non_blank_lines = [line for line in lines if line.strip()]
    if skip_lines and not non_blank_lines:
        raise create_no_rows_error(file.name)
    row_count = sum(np.cumsum([len(line) for line in non_blank_lines[:_MAX_TOP_ROWS]]) < _MAX_TOP_CHARACTERS)
    row_count = max(int(row_count), _MIN_TOP_ROWS)
    body = DelimitedText(file, separator or sniffing.detect_separator(non_blank_lines[:row_count]), has_quoting)
    widths = [line.count(body.separator) for line in non_blank_lines[:row_count]]
    columns_per_marker = 2 if body.separator == " " else 1  # A .ped file has one column per allele.
    limits.check_shape(file.name, 0, (max(widths, default=0) - _MAX_METADATA_COLUMNS) // columns_per_marker)
    require_memory(sum(widths) * limits.BYTES_PER_TEXT_CELL // 4, f"Reading '{file.name}'")
    rows = body.parse_rows(lines, row_count + len(lines) - len(non_blank_lines))
    description = f"text separated by {sniffing.SEPARATOR_NAMES[body.separator]}"
    return _create_table(file.name, description, [(skip_lines + number, row) for number, row in rows], body, row_count)


def _iter_lines(file: InputFile) -> Iterator[str]:
    return (line for text, _ in file.iter_chunks() for line in text.removesuffix("\n").split("\n"))


def read_top_lines(file: InputFile, skip_lines: int = 0) -> list[str]:
    """Return enough lines, after the first `skip_lines`, to detect the format of `file`."""
    lines: list[str] = []
    with closing(file.iter_chunks()) as chunks:
        for text, _ in chunks:
            chunk_lines = text.removesuffix("\n").split("\n")
            lines += chunk_lines[skip_lines:]
            skip_lines = max(skip_lines - len(chunk_lines), 0)
            if sum(map(bool, lines)) >= _MIN_TOP_ROWS or len(lines) > _MAX_TOP_CHARACTERS:
                break
    return lines


def _create_table(
    name: str,
    description: str,
    numbered_rows: Iterable[tuple[int, list[str]]],
    body: TableBody,
    max_top_rows: int = _MAX_TOP_ROWS,
) -> Table:
    """Create a table with an empty header, whose `top_rows` are the first non-blank `numbered_rows`."""
    top_rows, line_numbers = [], []
    for line_number, row in numbered_rows:
        cleaned = {cell: clean_cell(cell) for cell in set(row)}
        if any(cleaned.values()):
            top_rows.append([cleaned[cell] for cell in row])
            line_numbers.append(line_number)
            if len(top_rows) == max_top_rows:
                break
    if not top_rows:
        raise create_empty_file_error(name)
    return Table(name, description, [""] * sniffing.compute_modal_width(top_rows), top_rows, 0, line_numbers, body)


def _detect_header(table: Table) -> Table:
    return table.with_header_row(sniffing.find_header_index(table.top_rows))


def _open_workbook(file: InputFile, sheet: str | None, skip_rows: int) -> Table:
    sheets, file_name = read_sheets(file, sheet, skip_rows), file.name
    if len(sheets) > 1:  # Ignore worksheets that hold only notes.
        numeric_sheets = {title: rows for title, rows in sheets.items() if _is_numeric_table(rows)}
        sheets = numeric_sheets or {title: rows for title, rows in sheets.items() if len(rows[0]) > 1} or sheets
    if len(sheets) > 1:
        evidence = t"'{file_name}' has tables on several worksheets: {sheets:items}."
        if file.text_format.role not in ("", "phenotypes"):
            raise InputError("ambiguous_worksheet", t"{evidence} Save the {file.text_format.role} as a separate file.")
        raise AmbiguousInput([Question("sheet", list(sheets), evidence, code="ambiguous_worksheet")])
    title, rows = next(iter(sheets.items()), ("", []))
    check_formulas(file, title)
    return _create_table(file_name, f"worksheet '{title}'", enumerate(rows, 1), rows)


def _is_numeric_table(rows: list[list[str]]) -> bool:
    return len(rows[0]) > 1 and sum(any(map(is_number, row)) for row in rows[:_MAX_TOP_ROWS]) > 2


def _convert_frame(frame: pd.DataFrame, role: str) -> Table:
    if frame.empty:
        raise InputError("empty_frame", t"The DataFrame of {role} is empty. Pass one with rows and columns.")
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        index_frame = frame.index.to_frame(index=False).set_axis([name or "" for name in frame.index.names], axis=1)
        frame = pd.concat([index_frame, frame.reset_index(drop=True)], axis=1)
    columns = []
    for column_index in range(frame.shape[1]):
        codes, uniques = pd.factorize(frame.iloc[:, column_index])
        texts = [escape_formulas(format_cell(value)) for value in uniques.tolist()]
        columns.append(np.array([*texts, ""], dtype=object)[codes])
    header = [normalize_text(format_cell(name)) for name in frame.columns]
    return build_table(role, "a DataFrame", header, np.column_stack(columns).tolist())


def build_table(name: str, description: str, header: list[str], rows: list[list[str]]) -> Table:
    """Build a table from `header` and in-memory `rows` of text."""
    table = _create_table(name, description, enumerate(rows, 1), rows)
    return replace(
        table, header=header, top_rows=[header, *table.top_rows], data_start=1, _line_numbers=[0, *table._line_numbers]
    )
