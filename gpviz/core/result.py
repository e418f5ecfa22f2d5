"""The base class of analysis results."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from importlib import import_module
from types import ModuleType
from typing import Any

import pandas as pd

from gpviz.core.provenance import Provenance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The output of an analysis: a table, a summary, figures, and the calls that produced them.

    Subclasses add fields and implement `summary`. Their figures are listed in `gpviz.plots.registry`.

    Attributes
    ----------
    table : pandas.DataFrame
        The main table. Each subclass documents its columns.
    data_label : str
        The name of the dataset, marked if it is simulated.
    history : Provenance
        The calls that produced the dataset and this result. `history.to_json()` serializes them.
    settings : mapping
        The arguments of the analysis, including defaults and the seed.
    code : str
        Python source that reproduces the result.
    figures : list of str
        The names that `plot` accepts, with the main figure first.

    Examples
    --------
    >>> result = gpviz.inspect(gpviz.example("wheat"))
    >>> print(result.code)
    import gpviz
    <BLANKLINE>
    data = gpviz.example('wheat')
    result = gpviz.inspect(data)
    """

    table: pd.DataFrame
    data_label: str = ""
    history: Provenance = field(default_factory=Provenance)

    def summary(self) -> str:
        """Return a short plain-text statement of the main finding."""
        raise NotImplementedError

    @property
    def settings(self) -> Mapping[str, Any]:
        """The arguments of the analysis, including defaults and the seed."""
        return self.history[-1].settings if self.history else {}

    @property
    def code(self) -> str:
        """Python source that reproduces the result."""
        return self.history.render_script("result")

    def plot(self, figure: str | None = None, **options: Any) -> Any:
        """Return the named `figure`, or the main figure if it is None, as a HoloViews object.

        Every figure accepts `highlight`, the names of the lines and markers to ring and label.
        """
        return _import_figure_registry().plot_result(self, figure, **options)

    def save_figure(
        self, path: str | os.PathLike[str], name: str | None = None, *, width: str = "page", **options: Any
    ) -> None:
        """Write a figure for print: on white, with its title, subset and key. No browser is needed.

        Parameters
        ----------
        path : str or path-like
            The output file. Its extension selects the format: `.svg` or `.pdf` with editable text, or 300 dpi `.png`.
        name : str, optional
            One of `figures`. The default is the main figure.
        width : {"page", "column"}, default "page"
            The printed width: 175 mm or 85 mm.
        **options
            The drawing options of `plot`, such as `trait`, or `highlight` with the lines and markers to label.

        Raises
        ------
        InputError
            `unsupported_figure_format` for another extension; `unknown_name` for an unknown `name` or `width`;
            `figure_is_table` if `name` is a table.
        """
        figure = _import_figure_registry().find_figure(self, name)
        import_module("gpviz.plots.export.document").save_figure(self, figure, path, width, **options)

    @property
    def figures(self) -> list[str]:
        """The names that `plot` accepts."""
        return list(_import_figure_registry().get_figures(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__} of {self.data_label}\n{self.summary()}\n{self.table.to_string(max_rows=10)}"

    def _repr_html_(self) -> str:
        markup = f"<br><small>{escape(self.data_label)}</small>{self._render_table_html()}"
        return render_notebook_html(self.summary(), markup)

    def _render_table_html(self) -> str:
        return self.table.to_html(max_rows=10, max_cols=12)


def render_notebook_html(summary: str, markup: str) -> str:
    """Return `summary` in bold above `markup`, with MathJax disabled so that a `$` in a name is displayed as text."""
    return f'<div class="tex2jax_ignore"><b>{escape(summary)}</b>{markup}</div>'


def _import_figure_registry() -> ModuleType:
    """Import the figure registry at call time, because `gpviz.plots` depends on this module and loads HoloViews."""
    return import_module("gpviz.plots.registry")
