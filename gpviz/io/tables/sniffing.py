"""Detection of a table's separator and header row from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence

from gpviz.io.tables import headings
from gpviz.io.tables.values import is_missing, is_number

SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}

_QUOTED_CELL = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?=[0-9])")
_MAX_SAMPLED_COLUMNS = 60

type Rows = Sequence[Sequence[str]]


def detect_separator(lines: Sequence[str]) -> str:
    """Return the character that splits the most `lines` into equally many cells. A space stands for whitespace."""
    lines = [_QUOTED_CELL.sub("q", line) for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    scores = {}
    for separator in "\t;,|":
        counts = [count for line in lines if (count := line.count(separator))]
        if counts and 2 * len(counts) >= len(lines):
            scores[separator] = len(counts) + Counter(counts).most_common(1)[0][1]
    if "\t" in scores:
        return "\t"
    has_spaces = bool(lines) and all(" " in line.strip() for line in lines)
    if not scores:
        return " " if 2 * sum(" " in line.strip() for line in lines) > len(lines) else ","
    separator = max(scores, key=scores.__getitem__)
    if separator == "," and not any("," in _DECIMAL_COMMA.sub("", line[:2000].rstrip(",")) for line in lines):
        return ";" if ";" in scores else " " if has_spaces else ","
    if separator == "|" and has_spaces and "|" not in lines[0]:  # The bars belong to phased calls.
        return " "
    return separator


def find_header_index(rows: Rows) -> int:
    """Return the index of the header among cleaned, non-blank `rows`. Titles and comments may precede it."""
    width = compute_modal_width(rows)
    sampled_rows = [row[:_MAX_SAMPLED_COLUMNS] for row in rows]
    filled_counts = [sum(map(bool, row)) for row in sampled_rows]
    # The row of an untested line has only its ID.
    body = [row for row, count in zip(sampled_rows, filled_counts, strict=True) if count > 1]
    body = body if len(body) > 2 else sampled_rows
    body = body[len(body) // 2 :]
    median_count = sorted(sum(map(bool, row)) for row in body)[len(body) // 2]
    numeric_columns = _find_numeric_columns(body)
    header_index = None
    for index, (row, filled_count) in enumerate(zip(sampled_rows, filled_counts, strict=True)):
        is_comment = row[0].startswith("#") and (len(rows[index]) != width or row[0] == "#")
        has_only_second_cell = median_count == 2 and len(row) > 1 and not row[0] and row[1] and filled_count == 1
        is_mostly_filled = filled_count >= min(2, median_count) and 2 * filled_count > median_count
        if is_comment or not (has_only_second_cell or is_mostly_filled):
            continue
        cells = [row[column] for column in numeric_columns if column < len(row)]
        text_count = sum(not is_missing(cell) and not is_number(cell) for cell in cells)
        if header_index is not None and 2 * text_count <= len(numeric_columns):
            break
        if (
            header_index is None
            or filled_count > filled_counts[header_index]
            or (_has_id_heading(row) and not _has_id_heading(sampled_rows[header_index]))
        ):
            header_index = index
        if numeric_columns and not text_count and filled_count >= median_count - 1 and len(rows[index]) >= width:
            break
    return header_index or 0


def _has_id_heading(row: Sequence[str]) -> bool:
    return headings.find_heading(row, headings.ID + headings.MARKER) is not None


def compute_modal_width(rows: Rows) -> int:
    """Return the most frequent number of cells among the `rows` that are neither comments nor single cells."""
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1 and not row[0].startswith("#"))
    return widths.most_common(1)[0][0] if widths else max(map(len, rows), default=1)


def _find_numeric_columns(rows: Rows) -> list[int]:
    number_counts = Counter(column for row in rows for column, cell in enumerate(row) if is_number(cell))
    return [column for column, count in number_counts.items() if 2 * count > len(rows)]


def align_header(header: Sequence[str], rows: Rows, separator: str) -> list[str]:
    """Pad or trim `header` to the width of `rows`. R omits the heading of its row-name column."""
    header = list(header)
    width = compute_modal_width(rows) if rows else len(header)
    while len(header) > width and not header[-1]:
        header.pop()
    full_rows = [row for row in rows if len(row) == width]
    if width == len(header) + 1 and any(row[-1] for row in full_rows):
        # In a comma-separated file, the extra cell may instead be the decimals of a number such as `1,5`.
        if separator != "," or not headings.is_id_heading(header[0]) or is_row_numbering([row[0] for row in full_rows]):
            return ["", *header]
    elif not any(cell for row in full_rows for cell in row[len(header) :]):
        return header + [""] * (width - len(header))
    return header


def is_row_numbering(column: Sequence[str]) -> bool:
    """Return True if `column` holds consecutive integers from 0 or 1, as pandas and R write them."""
    return any(all(cell == str(number) for number, cell in enumerate(column, start)) for start in (0, 1))
