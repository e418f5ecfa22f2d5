"""The definition of a figure: its drawing function, texts and underlying table."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import pandas as pd

from gpviz.core.names import to_name_list
from gpviz.core.result import Result
from gpviz.plots.highlight import add_rings, use_highlighted_names
from gpviz.plots.style import apply_style

# The analysis arguments and drawing options that restrict what a figure shows, with their labels.
_SUBSET_LABELS = {
    "trait": "Trait",
    "environment": "Environment",
    "population": "Group",
    "chromosome": "Chromosome",
    "procedure": "Procedure",
}
_ALL_ENVIRONMENTS = "all"  # in a table, the environment of rows that are not restricted to one
_SUBSET_COLUMNS = ("trait", "environment", "procedure")


@dataclass(frozen=True)
class Figure:
    """One view of the results of `result_type`. `draw`, `table` and `sentence` may raise `Unavailable`."""

    result_type: type[Result]
    name: str
    title: str
    method: str  # Markdown for "How this is computed"; never contains user-supplied text
    draw: Callable[..., Any]  # (result, **options) -> HoloViews element, overlay or DataFrame
    table: Callable[..., pd.DataFrame]  # (result, ...) -> the data for the CSV download
    sentence: Callable[..., str]  # (result, ...) -> the caption, as plain text
    is_reusable: bool = False  # True if it shows only simulated data, so a renderer may update an earlier plot in place
    key: str = ""  # Explains the marks that the legend does not, such as reference lines.
    subset: Callable[..., dict[str, Any]] | None = None  # (result, ...) -> further parts of the subset, by label

    def describe_subset(self, result: Result, **options: Any) -> str:
        """Return the trait, environment, group or chromosome to which the figure is restricted, or "" if none."""
        table = self.get_table(result, **options)
        settings = {**result.settings, **{name: value for name, value in options.items() if value is not None}}
        for name in _SUBSET_COLUMNS:  # A default, such as the first trait, appears only in the data.
            if list(table.columns).count(name) == 1 and table[name].nunique() == 1:
                settings[name] = settings.get(name) or str(table[name].dropna().iloc[0])
        if settings.get("environment") == _ALL_ENVIRONMENTS:
            del settings["environment"]
        parts = {label: ", ".join(_list_names(settings.get(name))) or None for name, label in _SUBSET_LABELS.items()}
        if self.subset is not None:
            parts |= self.subset(result, **_filter_options(self.subset, options))
        return " · ".join(f"{label}: {value}" for label, value in parts.items() if value is not None)

    def format_subtitle(self, result: Result, **options: Any) -> str:
        """Return the name of the dataset followed by the subset, for a figure that is shown outside the dashboard."""
        data_label = result.data_label or ("Simulated data" if self.is_reusable else "")
        return " · ".join(filter(None, [data_label, self.describe_subset(result, **options)]))

    def get_table(self, result: Result, **options: Any) -> pd.DataFrame:
        """Return the data that the figure shows for `result` and `options`."""
        return self.table(result, **_filter_options(self.table, options))

    def get_sentence(self, result: Result, **options: Any) -> str:
        """Return the caption for `result` and `options`."""
        return self.sentence(result, **_filter_options(self.sentence, options))

    def plot(self, result: Result, *, highlight: str | Sequence[str] = (), **options: Any) -> Any:
        """Draw `result` in the shared style, and ring the lines and markers in `highlight`. A table is a DataFrame."""
        with use_highlighted_names(names := to_name_list(highlight)):
            element = self.draw(result, **options)
        if isinstance(element, pd.DataFrame):
            return element
        return apply_style(element, partial(add_rings, names)) if names else apply_style(element)


def _list_names(value: Any) -> list[str]:
    """Return the setting `value`, which is one name, a sequence of names or None, as a list of strings."""
    return [str(name) for name in (value if isinstance(value, list | tuple) else [value]) if name is not None]


def _filter_options(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """Return the items of `options` that `function` accepts as keyword arguments."""
    if not inspect.isfunction(function):
        return {}
    signature = inspect.getfullargspec(function)
    names = options.keys() - {"highlight"} if signature.varkw else signature.args
    return {name: value for name, value in options.items() if name in names}


def define_figure(
    result_type: type[Result],
    name: str,
    *,
    title: str,
    method: str,
    table: Callable[..., pd.DataFrame] = attrgetter("table"),
    sentence: Callable[..., str] = methodcaller("summary"),
    is_reusable: bool = False,
    key: str = "",
    subset: Callable[..., dict[str, Any]] | None = None,
) -> Callable[[Callable[..., Any]], Figure]:
    """Return a decorator that converts a drawing function to a `Figure`, to be listed in `gpviz.plots.registry`.

    `table`, `sentence` and `subset` receive the result and the drawing options that they declare, or all of them
    through `**options`.
    """

    def create_figure(draw: Callable[..., Any]) -> Figure:
        return Figure(
            result_type, name, title, inspect.cleandoc(method), draw, table, sentence, is_reusable, key, subset
        )

    return create_figure
