"""The tokenizer for delimited text: vectorized for regular chunks, with the csv module as the fallback."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gpviz.errors import InputError
from gpviz.io.sources import InputFile
from gpviz.io.tables.cells import Cells
from gpviz.runtime.progress import track_stage


@dataclass(frozen=True)
class DelimitedText:
    """A text file and its dialect. A `separator` of one space stands for any run of spaces and tabs."""

    file: InputFile
    separator: str
    has_quoting: bool = True

    def parse_rows(self, lines: list[str], max_rows: int | None = None) -> list[tuple[int, list[str]]]:
        """Return the 1-based number of each row's last line, and its cells. A quoted cell may span lines."""
        if self.separator == " ":
            lines = [line.replace("\t", " ").strip(" ") for line in lines]
        if self.has_quoting and any('"' in line for line in lines):
            reader = csv.reader(
                (f"{line}\n" for line in lines), delimiter=self.separator, skipinitialspace=True, strict=True
            )
            try:
                return [(reader.line_num, row) for row in islice(reader, max_rows)]
            except csv.Error:
                pass  # After an unbalanced quote, each line is parsed separately so that later rows survive.
        return [(line_number, self._split_line(line)) for line_number, line in enumerate(lines[:max_rows], 1)]

    def _split_line(self, line: str) -> list[str]:
        if self.has_quoting and '"' in line and line.count('"') % 2 == 0:
            try:
                return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
            except csv.Error as error:
                file_name = self.file.name
                raise InputError(
                    "cell_too_long", t"'{file_name}' has a cell that is too long for a table. Check its quotes."
                ) from error
        return [cell for cell in line.split(" ") if cell] if self.separator == " " else line.split(self.separator)

    def iter_blocks(
        self, skip_lines: int, column_count: int, *, max_bytes: int | None = None, pad_short_rows: bool = False
    ) -> Iterator[Cells]:
        """Yield blocks of rows x `column_count` cells, starting after `skip_lines` lines.

        If `max_bytes` is set, the file must be at most that large and is read as one block.
        """
        with track_stage(f"Reading {self.file.name}", self.file.stored_bytes) as progress:
            chunks: Iterator[tuple[str, int]] = self.file.iter_chunks(max_bytes)
            if max_bytes:
                chunks = iter([("".join(text for text, _ in chunks), self.file.stored_bytes)])
            line_count = 0
            for text, chunk_bytes in chunks:
                if line_count < skip_lines:
                    *skipped_lines, text = text.split("\n", skip_lines - line_count)
                    line_count += len(skipped_lines)
                    text = text if line_count == skip_lines else ""
                if text:
                    cells = self._parse_regular(text, column_count)
                    yield (
                        self._parse_irregular(text, column_count, line_count, pad_short_rows)
                        if cells is None
                        else cells
                    )
                    line_count += text.count("\n") if cells is None else len(cells)
                progress.advance(chunk_bytes)

    def _parse_regular(self, text: str, column_count: int) -> Cells | None:
        """Tokenize `text`, or return None unless every line has `column_count` cells and no separator is quoted."""
        if self.has_quoting and '"' in text:
            if text.count('"') * 20 > len(text):
                return None
            boundary = re.escape(self.separator) + r"\n"
            text = re.sub(rf'"(?<![^{boundary}]")([^"{boundary}]*)"(?![^{boundary}])', r"\1", text)
            if '"' in text:
                return None
        is_whitespace_separated = self.separator == " "
        text = text if text.endswith("\n") else f"{text}\n"
        cells = Cells.from_text(text, " \t\n" if is_whitespace_separated else f"{self.separator}\n")
        if len(cells) != column_count * text.count("\n"):
            return None
        cells = cells.reshape(column_count)
        is_filled = cells.lengths.all() if is_whitespace_separated else cells.lengths.any(axis=1).all()
        return cells if is_filled and cells[:, -1].is_terminated_by("\n").all() else None

    def _parse_irregular(self, text: str, column_count: int, line_offset: int, pad_short_rows: bool) -> Cells:
        """Tokenize `text` row by row, skipping blank and comment rows. `line_offset` lines precede it in the file."""
        rows = [
            (line_number, row) for line_number, row in self.parse_rows(text.split("\n")) if any(map(str.strip, row))
        ]
        # Some programs omit trailing empty cells. That is plausible only if the file has other empty cells.
        can_pad = self.separator != " " and (pad_short_rows or any("" in row[1:] for _, row in rows))
        data_rows = []
        for line_number, row in rows:
            if len(row) != column_count:
                if _is_comment_row(row, pad_short_rows):
                    continue
                is_short = len(row) < column_count
                is_truncated = is_short and line_number == rows[-1][0] and not text.endswith("\n")
                if pad_short_rows and is_truncated:
                    is_truncated = len(row) > 1 and all(len(earlier) >= column_count for _, earlier in rows[:-1])
                if is_truncated:
                    raise create_truncation_error(self.file.name, line_offset + line_number)
                if (is_short and not can_pad) or any(map(str.strip, row[column_count:])):
                    raise create_row_length_error(self.file.name, line_offset + line_number, len(row), column_count)
                row = (row + [""] * column_count)[:column_count]
            data_rows.append(row)
        return Cells.from_rows(data_rows, column_count)


def _is_comment_row(row: list[str], pad_short_rows: bool) -> bool:
    """Return True for a comment, a ruler or a footnote. If `pad_short_rows`, a lone phrase may be a line ID."""
    text = row[0].strip()
    is_footnote = len(row) == 1 and (not any(map(str.isalnum, text)) or (" " in text and not pad_short_rows))
    return is_footnote or text.startswith("#")


def create_truncation_error(file_name: str, row_number: int) -> InputError:
    return InputError(
        "truncated_file",
        t"'{file_name}' is truncated: it ends in the middle of row {row_number:,}. Copy or export it again.",
    )


def create_row_length_error(file_name: str, row_number: int, cell_count: int, expected_count: int) -> InputError:
    return InputError(
        "wrong_cell_count",
        t"Row {row_number:,} of '{file_name}' has {cell_count:,} cells, but {expected_count:,} are expected. "
        t"Check that row for a missing cell, or for a separator inside a name or number.",
    )
