"""HTML fragments that the dashboard and the report share. Every text argument is escaped."""

from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd
from markdown_it import MarkdownIt

from gpviz.reporting.headings import COLUMN_HEADINGS

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_MAX_TABLE_ROWS = 500


def render_notice(text: str, severity: str = "info") -> str:
    """Render `text` as a message box, or return "" if it is empty. `severity` is "info", "warning" or "error"."""
    role = "alert" if severity == "error" else "status"
    return f'<div class="notice {severity}" role="{role}">{escape(text)}</div>' if text else ""


def render_subset(text: str) -> str:
    """Render the `text` that names the subset of a figure, or return "" if it is empty."""
    return f'<div class="subset">{escape(text)}</div>' if text else ""


def render_markdown(text: str) -> str:
    """Render the Markdown in `text`, escaping any raw HTML."""
    return _MARKDOWN.render(text)


def render_details(title: str, markup: str) -> str:
    """Render a collapsed section with `title`. `markup` is trusted HTML, and is not escaped."""
    return f"<details><summary>{escape(title)}</summary>{markup}</details>"


def format_number(value: float) -> str:
    """Format `value` for a table: without decimals if integral or at least 1,000, else to 3 or 4 significant digits."""
    if abs(value) >= 1000 or value % 1 == 0:
        return f"{value:z,.0f}"
    return f"{value:.1f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")


def format_cell(value: Any) -> str:
    """Format `value` for a table, with a dash if it is missing."""
    if pd.isna(value):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format_number(value) if isinstance(value, float) else str(value)


def get_heading(column: Any) -> str:
    """Return the heading for `column`. Any name that gpviz does not define, such as a trait's, is unchanged."""
    return COLUMN_HEADINGS.get(column, str(column))


def move_index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with its index as leading columns if the index is named."""
    return frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame


def render_table(frame: pd.DataFrame) -> str:
    """Render the first `_MAX_TABLE_ROWS` rows of `frame`, including its index if that is named.

    If `frame` has a `line` column, each row gets that value as its `data-line` attribute.
    """
    table = move_index_to_columns(frame).head(_MAX_TABLE_ROWS)
    class_attributes = [" class=number" if dtype.kind in "iuf" else "" for dtype in table.dtypes]

    def render_cells(tag: str, values: Iterable[Any], attributes: str = "") -> str:
        return "".join(
            f"<{tag}{class_attribute}{attributes}>{escape(format_cell(value))}</{tag}>"
            for value, class_attribute in zip(values, class_attributes, strict=True)
        )

    line_attributes = [f' data-line="{escape(str(line_id))}" tabindex=0' for line_id in table.get("line", [])]
    rows = zip(line_attributes or [""] * len(table), table.itertuples(index=False), strict=True)
    body = "".join(f"<tr{attributes}>{render_cells('td', values)}</tr>" for attributes, values in rows)
    header = render_cells("th", map(get_heading, table.columns), " tabindex=0")
    markup = f'<div class="table"><table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table></div>'
    if len(frame) > _MAX_TABLE_ROWS:
        markup += f'<p class="hint">The first {_MAX_TABLE_ROWS} of {len(frame):,} rows are shown. The CSV has all.</p>'
    return markup
