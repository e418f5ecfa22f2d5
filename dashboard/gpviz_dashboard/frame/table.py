"""A Tabulator table with search and sorting, whose rows display and edit the line selection."""

import base64
import json
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import param
from panel.custom import JSComponent

from gpviz.reporting.markup import format_cell, get_heading, move_index_to_columns
from gpviz_dashboard import compat
from gpviz_dashboard.frame import text
from gpviz_dashboard.store import Store


def _list_sort_keys(column: pd.Series) -> list[float | None] | None:
    """Return the number by which each row sorts, with None if it is missing. Return None if `column` sorts as text."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        values = column.cat.codes.where(column.notna())
    else:
        values = column.infer_objects()
    if values.dtype.kind not in "iuf":
        return None
    return [None if value != value else value for value in np.nan_to_num(values.astype(float), nan=np.nan).tolist()]


def serialize_table(frame: pd.DataFrame) -> str:
    """Return the JSON that `LinkedTable` displays: each column's heading, texts and sort keys, and the rows' IDs."""
    table = move_index_to_columns(frame)
    columns = []
    for name, column in table.items():
        keys, texts = _list_sort_keys(column), list(map(format_cell, column.tolist()))
        columns.append({"heading": get_heading(name), "texts": texts, "keys": keys, "is_numeric": keys is not None})
    ids = {f"{name}s": list(map(str, table[name])) for name in ("line", "marker") if name in table}
    return json.dumps({"columns": columns, "row_count": len(table), **ids}, separators=(",", ":"))


@cache
def _list_library_urls(is_served: bool) -> list[str]:
    """Return the URLs of Tabulator's script and style sheet. A notebook has no server, so it gets data URLs."""
    files = compat.find_tabulator_files()
    if is_served:
        return list(files)
    return [f"data:text/plain;base64,{base64.b64encode(path.read_bytes()).decode()}" for path in files.values()]


class LinkedTable(JSComponent):
    """A table of every row. With a `line` column, its rows are linked to `store.selected`."""

    content = param.String(doc="The JSON from `serialize_table`.")
    selected = param.List(item_type=str, doc="The IDs of the selected lines.")
    found = param.List(item_type=str, doc="The names of the lines and markers to outline.")
    library_urls = param.List(item_type=str)

    _esm = Path(__file__).with_name("table.js").read_text(encoding="utf-8")
    _stylesheets: ClassVar[list[str]] = [
        *text.STYLESHEETS,
        Path(__file__).with_name("table.css").read_text(encoding="utf-8"),
    ]

    def __init__(self, store: Store, **params: Any) -> None:
        library_urls = _list_library_urls(store.ui.is_served)
        super().__init__(
            selected=store.selected, library_urls=library_urls, sizing_mode="stretch_width", margin=0, **params
        )
        store.param.watch(lambda event: setattr(self, "selected", event.new), "selected")
        self.param.watch(lambda event: store.select_lines(event.new), "selected")
