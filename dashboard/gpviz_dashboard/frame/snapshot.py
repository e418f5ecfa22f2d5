"""Immutable snapshots of Bokeh figures, and the per-session copies that display them.

A figure is rendered once for all sessions and never attached to a document. Each session displays a `SessionFigure`.
A change of a control sends only the properties that differ, so the browser keeps its canvas and its zoom.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from bokeh.model import Model
from bokeh.models import LegendItem, Range1d, Selection
from bokeh.util.serialization import make_id

_ARRAY_TYPES = np.ndarray | pd.api.extensions.ExtensionArray | pd.Series | pd.Index
_IGNORED_PROPERTIES = {"tags", "syncable", "hold_render"}  # HoloViews sets these for its own use.
_DEFAULT_RANGE = {"start": 0, "end": 1}
_CELLS_PER_MODEL = 100


@dataclasses.dataclass(frozen=True)
class _ModelReference:
    """A reference to a model by its index in the snapshot."""

    index: int


def _map_models(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Return a copy of `value` in which each nested model or model reference is replaced by `convert` of it."""
    if isinstance(value, Model | _ModelReference):
        return convert(value)
    if isinstance(value, dict):
        return {key: _map_models(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map_models(item, convert) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = dataclasses.fields(value)
        return type(value)(**{field.name: _map_models(getattr(value, field.name), convert) for field in fields})
    return value


def _is_equal(left: Any, right: Any) -> bool:
    """Compare two property values recursively. Scalar NaNs, the initial bounds of Bokeh's boxes, are equal."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_is_equal(item, right[key]) for key, item in left.items())
    if isinstance(left, _ARRAY_TYPES) or isinstance(right, _ARRAY_TYPES):
        return np.array_equal(left, right)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_is_equal, left, right, strict=True))
    return bool(left == right or (left != left and right != right))


def _count_legend_rows(item: LegendItem) -> tuple[int, int]:
    """Return the number of leading data rows that `item` needs to draw its samples, and the total number of rows."""
    field = getattr(item.label, "field", None)
    if field is None:
        return 0, 0
    labels = pd.Index(item.renderers[0].data_source.data[field])
    return int(np.flatnonzero(~labels.duplicated()).max(initial=-1)) + 1, len(labels)


class FigureSnapshot:
    """The class and the non-default property values of every model that is reachable from `root`, `root` first."""

    def __init__(self, root: Model) -> None:
        models, model_indices = [root], {root: 0}

        def get_reference(model: Model) -> _ModelReference:
            if model not in model_indices:
                model_indices[model] = len(models)
                models.append(model)
            return _ModelReference(model_indices[model])

        self.values: list[dict[str, Any]] = []
        for model in models:  # Breadth-first: `get_reference` appends to `models` during the loop.
            values = model.properties_with_values(include_defaults=False)
            names = sorted(values.keys() - _IGNORED_PROPERTIES)
            self.values.append({name: _map_models(values[name], get_reference) for name in names})
        self.classes: list[Any] = [type(model) for model in models]
        self._column_names = [set(values.get("data", ())) for values in self.values]
        self._legend_row_counts = [_count_legend_rows(model) for model in models if isinstance(model, LegendItem)]

    @property
    def cell_count(self) -> int:
        """The approximate size, as a number of stored values."""
        columns = (column for values in self.values for column in values.get("data", {}).values())
        data_cell_count = sum(np.size(column[0]) * len(column) for column in columns if len(column))
        return _CELLS_PER_MODEL * len(self.values) + data_cell_count

    @property
    def axis_labels(self) -> list[Any]:
        """The `axis_label` of each model, or None for a model without one."""
        return [values.get("axis_label") for values in self.values]

    def is_compatible_with(self, other: FigureSnapshot) -> bool:
        """Return True if a figure that displays this snapshot can be updated in place to display `other`."""
        if self.classes != other.classes or self._column_names != other._column_names:
            return False
        # The browser repaints a legend before the glyphs have their new data, and fails on a row that they lack.
        row_counts = zip(self._legend_row_counts, other._legend_row_counts, strict=True)
        return all(required_count <= available_count for (_, available_count), (required_count, _) in row_counts)


class SessionFigure:
    """One session's Bokeh models for `snapshot`."""

    def __init__(self, snapshot: FigureSnapshot) -> None:
        self.snapshot = snapshot
        # Models refer to one another, so all are allocated before any property is set, as in Bokeh's deserializer.
        self.models = [model_type.__new__(model_type, id=make_id()) for model_type in snapshot.classes]
        for model in self.models:
            # The theme restyles every model in the browser, but the server needs only the zoom and the selection.
            Model.__init__(model, syncable=isinstance(model, Range1d | Selection))
        for model, values in zip(self.models, snapshot.values, strict=True):
            for name, value in values.items():
                model.lookup(name).set_from_json(model, self._resolve_references(value))

    @property
    def root(self) -> Any:
        return self.models[0]

    def _resolve_references(self, value: Any) -> Any:
        return _map_models(value, lambda reference: self.models[reference.index])

    def apply_snapshot(self, snapshot: FigureSnapshot) -> None:
        """Update the models to a compatible `snapshot`. The user's zoom is kept unless an axis label changes."""
        previous_snapshot, self.snapshot = self.snapshot, snapshot
        has_same_axes = previous_snapshot.axis_labels == snapshot.axis_labels
        for model, old_values, new_values in zip(self.models, previous_snapshot.values, snapshot.values, strict=True):
            changes = {
                name: value for name, value in new_values.items() if not _is_equal(value, old_values.get(name, ...))
            }
            for name in old_values.keys() - new_values.keys():
                changes[name] = model.lookup(name).instance_default(model)
            if _is_zoomed(model, old_values):
                if has_same_axes:
                    changes = {name: value for name, value in changes.items() if name not in _DEFAULT_RANGE}
                else:
                    changes = _DEFAULT_RANGE | new_values
            model.update(**self._resolve_references(changes))


def _is_zoomed(model: Model, snapshot_values: dict[str, Any]) -> bool:
    """Return True if `model` is an axis range whose limits differ from those in `snapshot_values`."""
    return isinstance(model, Range1d) and any(
        getattr(model, name) != snapshot_values.get(name, default) for name, default in _DEFAULT_RANGE.items()
    )
