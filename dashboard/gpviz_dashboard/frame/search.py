"""The search box that finds a line or marker, which every figure then rings and labels."""

from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import param
from panel.custom import JSComponent

from gpviz.core.dataset import Dataset
from gpviz_dashboard.frame import text
from gpviz_dashboard.store import Store

FOUND_PARAMETERS = ["found_lines", "found_markers"]

_MAX_SUGGESTIONS = 12
_MAX_FOUND_NAMES = 12  # of each kind; more labels would hide the plot


def list_found_names(store: Store) -> list[str]:
    """Return the names of the lines and markers that the search box has found."""
    return list(dict.fromkeys([*store.found_lines, *store.found_markers]))


def _get_names(data: Dataset) -> dict[str, pd.Index]:
    """Return the names in `data` that each of `FOUND_PARAMETERS` can hold."""
    return dict(zip(FOUND_PARAMETERS, (pd.Index(data.line_ids), data.genotypes.markers.index), strict=True))


def match_names(data: Dataset, query: str) -> list[str]:
    """Return the first lines and markers of `data` that contain `query` in any case, an exact match first."""
    matches = []
    for names in _get_names(data).values():
        matches += sorted(names[names.str.contains(query, case=False, regex=False)], key=len)[:_MAX_SUGGESTIONS]
    matches += [query] if any(query in names for names in _get_names(data).values()) else []
    return sorted(dict.fromkeys(matches), key=lambda name: (name != query, len(name)))[:_MAX_SUGGESTIONS]


class SearchBox(JSComponent):
    """An input that adds a name to `store.found_lines` or `store.found_markers`, and a chip that removes each."""

    found = param.List(item_type=str, doc="The names that have been found.")

    _esm = Path(__file__).with_name("search.js").read_text(encoding="utf-8")
    _stylesheets: ClassVar[list[str]] = text.STYLESHEETS

    def __init__(self, store: Store, **params: Any) -> None:
        super().__init__(found=list_found_names(store), **{"margin": 0, "align": "center", **params})
        self._store = store
        store.param.watch(lambda *_: setattr(self, "found", list_found_names(store)), FOUND_PARAMETERS)

    def _handle_msg(self, message: Any) -> None:
        action, entered_text = message["action"], str(message["text"])
        if action == "remove":
            self._store.param.update(
                {key: [name for name in getattr(self._store, key) if name != entered_text] for key in FOUND_PARAMETERS}
            )
            return
        query = entered_text.strip()
        names = match_names(self._store.data, query) if query else []
        reply = {"names": names, "message": "" if names or not query else "No line or marker matches."}
        if action == "find" and names:
            if len(names) == 1 or names[0].lower() == query.lower():
                self._add_name(names[0])
                reply |= {"names": [], "found_text": entered_text}
            else:
                reply["message"] = "Several names match. Choose one."
        self._send_msg(reply)

    def _add_name(self, name: str) -> None:
        for key, names in _get_names(self._store.data).items():
            if name in names and name not in (found_names := getattr(self._store, key)):
                setattr(self._store, key, [*found_names, name][-_MAX_FOUND_NAMES:])
