"""The form in the Simulator section of the Data page."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
import panel_material_ui as pmui
import param

from gpviz.core.dataset import Dataset
from gpviz.simulation.simulate import PARAMETER_BOUNDS, simulate
from gpviz_dashboard.frame import links, text
from gpviz_dashboard.frame.controls import control
from gpviz_dashboard.store import Store

_DEFAULTS = {name: parameter.default for name, parameter in inspect.signature(simulate).parameters.items()}
_SETTINGS_KEY = "simulator"
_FIELDSETS = {
    "Panel": ("n_lines", "n_markers", "n_chromosomes", "candidates", "missing"),
    "Population history": ("population_size", "generations", "subpopulations", "fst", "selfing", "families"),
    "Traits": ("n_traits", "h2", "n_qtl", "qtl_tagging", "epistasis", "dominance", "genetic_correlation"),
    "Field trial": ("environments", "environment_correlation", "environments_per_line", "blocks", "hybrids", "seed"),
}


def _create_parameter(name: str, label: str, maximum: int | None = None) -> param.Number:
    """Declare the parameter `name` of `simulate`. `maximum` lowers its upper bound to protect a shared server."""
    lower_bound, upper_bound = PARAMETER_BOUNDS[name]
    parameter_type, step = (param.Integer, 1) if isinstance(lower_bound, int) else (param.Number, 0.05)
    return parameter_type(default=_DEFAULTS[name], bounds=(lower_bound, maximum or upper_bound), step=step, label=label)


class SimulateForm(pn.viewable.Viewer):
    """Inputs for the parameters of `simulate`. The button passes `on_submit` a function that runs the simulation."""

    n_lines = _create_parameter("n_lines", "Lines", 10_000)
    n_markers = _create_parameter("n_markers", "Markers", 100_000)
    n_chromosomes = _create_parameter("n_chromosomes", "Chromosomes", 50)
    candidates = _create_parameter("candidates", "Untested lines")
    missing = _create_parameter("missing", "Missing rate")
    population_size = _create_parameter("population_size", "Population size", 2000)
    generations = _create_parameter("generations", "Generations", 1000)
    subpopulations = _create_parameter("subpopulations", "Subpopulations", 12)
    fst = _create_parameter("fst", "Fst")
    selfing = _create_parameter("selfing", "Selfing generations")
    families = _create_parameter("families", "Half-sib families")
    n_traits = _create_parameter("n_traits", "Traits", 20)
    h2 = _create_parameter("h2", "Heritability")
    n_qtl = _create_parameter("n_qtl", "QTL")
    qtl_tagging = param.Selector(
        objects={"Anywhere": "any", "Weak LD": "weak", "Strong LD": "strong"}, label="QTL region"
    )
    epistasis = _create_parameter("epistasis", "Epistatic share")
    genetic_correlation = _create_parameter("genetic_correlation", "Genetic correlation")
    environments = _create_parameter("environments", "Environments", 20)
    environment_correlation = _create_parameter("environment_correlation", "Site correlation")
    environments_per_line = _create_parameter("environments_per_line", "Sites per line", 20)
    hybrids = _create_parameter("hybrids", "Tested hybrids", 3000)
    dominance = _create_parameter("dominance", "Dominance share")
    blocks = _create_parameter("blocks", "Blocks", 6)
    seed = _create_parameter("seed", "Seed", 10**9)

    def __init__(self, store: Store, on_submit: Callable[[Callable[[], Dataset]], Any]) -> None:
        super().__init__()
        self._on_submit = on_submit
        defaults = links.collect_settings(self)

        def restore_settings(*_: Any) -> None:
            links.apply_settings(self, defaults | dict(store.project.page_settings.get(_SETTINGS_KEY, {})), ())

        restore_settings()
        store.param.watch(restore_settings, "restore_count")
        self.param.watch(lambda *_: store.record_settings(_SETTINGS_KEY, links.collect_settings(self)), list(defaults))

    def submit(self, *_: Any) -> None:
        """Call `on_submit` with `simulate` bound to the current parameter values."""
        self._on_submit(partial(simulate, **{name: getattr(self, name) for name in _DEFAULTS}))

    def _create_input(self, name: str) -> pn.viewable.Viewable:
        parameter = self.param[name]
        widget_type = {param.Integer: pmui.IntInput, param.Number: pmui.FloatInput}.get(type(parameter))
        return control(parameter, widget_type, styles={"flex": "0 0 140px"})

    def __panel__(self) -> pn.Column:
        rows = []
        for title, names in _FIELDSETS.items():
            styles = {"flex-wrap": "wrap", "gap": "4px 8px"}
            inputs = pn.Row(*map(self._create_input, names), sizing_mode="stretch_width", margin=0, styles=styles)
            rows += [text.create_heading(title), inputs]
        hint = text.create_hint(
            "A smaller population or more generations give more linkage disequilibrium (LD). Eight generations of "
            "selfing give inbred lines. Heritability is on a line-mean basis, over all of a line's plots. "
            "Sites per line makes the trial sparse. With tested hybrids, the lines are their parents."
        )
        button = pmui.Button(label="Simulate", on_click=self.submit, margin=(8, 0))
        return pn.Column(*rows, hint, button, sizing_mode="stretch_width", margin=0, styles={"gap": "4px"})
