"""Drawing of a result's figures, with a cache that all sessions share."""

import threading
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd
from cachetools import LRUCache

from gpviz.core.result import Result
from gpviz.plots.figure import Figure
from gpviz.runtime.cache import make_cache_key
from gpviz_dashboard.frame.rendering import render_snapshot
from gpviz_dashboard.frame.snapshot import FigureSnapshot
from gpviz_dashboard.frame.table import serialize_table

_MAX_CACHED_CELLS = 4_000_000
_CHARACTERS_PER_CELL = 8


@dataclass(frozen=True)
class DrawRequest:
    """A result and the options with which to draw it."""

    result: Result
    options: dict[str, Any]


@dataclass(frozen=True)
class Drawing:
    """The sentence and the subset of a figure, with either the snapshot of its plot or the JSON of its table."""

    sentence: str
    subset: str
    snapshot: FigureSnapshot | None = None
    table_json: str = ""

    @property
    def cell_count(self) -> int:
        """The approximate size, as a number of stored values."""
        return len(self.table_json) // _CHARACTERS_PER_CELL + (self.snapshot.cell_count if self.snapshot else 1)


_drawing_cache: LRUCache[str, Drawing] = LRUCache(_MAX_CACHED_CELLS, getsizeof=lambda drawing: drawing.cell_count)
_cache_lock = threading.Lock()
_result_keys: WeakKeyDictionary[Result, str | None] = WeakKeyDictionary()


def compute_result_key(result: Result) -> str | None:
    """Return the memoized digest of `result`, or None if it has none. The first call is slow for a large result."""
    if result not in _result_keys:
        _result_keys[result] = make_cache_key(result)
    return _result_keys[result]


def compute_drawing_key(result: Result, figure: Figure, options: dict[str, Any]) -> str | None:
    """Return the cache key for `figure` of `result` with `options`, or None if the drawing cannot be cached."""
    result_key = compute_result_key(result)
    return result_key and make_cache_key(result_key, figure.name, options)


def get_cached_drawing(key: str | None) -> Drawing | None:
    """Return the drawing that is cached under `key`, or None."""
    with _cache_lock:
        return _drawing_cache.get(key) if key else None


def cache_drawing(key: str | None, drawing: Drawing) -> None:
    """Store `drawing` under `key`, unless `key` is None or the drawing is larger than the whole cache."""
    if key and drawing.cell_count <= _MAX_CACHED_CELLS:
        with _cache_lock:
            _drawing_cache[key] = drawing


def draw_figure(result: Result, figure: Figure, options: dict[str, Any], key: str | None) -> Drawing:
    """Return the drawing of `figure` for `result` and `options`, cached under `key`. Call only on `RENDER_POOL`."""
    if (drawing := get_cached_drawing(key)) is not None:
        return drawing
    plot, sentence = figure.plot(result, **options), figure.get_sentence(result, **options)
    subset = figure.describe_subset(result, **options)
    if isinstance(plot, pd.DataFrame):
        drawing = Drawing(sentence, subset, table_json=serialize_table(plot))
    else:
        drawing = Drawing(sentence, subset, render_snapshot(plot, reuse=figure.is_reusable))
    cache_drawing(key, drawing)
    return drawing
