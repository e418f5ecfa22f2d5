"""The section of the Training sets page that allocates lines to the environments of a sparse trial."""

from collections.abc import Callable, Mapping
from typing import Any

import panel_material_ui as pmui
import param

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.environments.allocation import OBJECTIVES, Allocation
from gpviz.environments.allocation_inputs import DEFAULT_ENVIRONMENT_COUNT, parse_counts
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control, create_control_row, set_options
from gpviz_dashboard.frame.page import Section
from gpviz_dashboard.pages.training.line_set_control import parse_line_ids
from gpviz_dashboard.pages.training.sampling_sections import SamplingSections

_ASSUMED = ""


class AllocationSection(SamplingSections):
    """Adds the Allocate section, which calls `gpviz.allocate_lines`."""

    covariance_trait = param.Selector(label="Genetic covariance")
    environment_count = param.Integer(DEFAULT_ENVIRONMENT_COUNT, bounds=(1, 100), label="Environments")
    correlation = param.Number(0.5, bounds=(0, 1), step=0.05, label="Genetic correlation")
    plot_h2 = param.Number(0.5, bounds=(0.05, 0.95), step=0.05, label="Heritability of a plot")
    n_plots = param.Integer(40, bounds=(2, 100_000), label="Plots per site")
    max_plots = param.Integer(0, bounds=(0, 100), label="Plots per line")
    objective = param.Selector(objects={label: name for name, label in OBJECTIVES.items()}, label="Predict")
    check_lines = param.String(label="Checks")
    budgets = param.String(label="Plots by environment")
    seed_limits = param.String(label="Seed limits")

    def adapt_to_data(self, data: Dataset) -> None:
        super().adapt_to_data(data)
        if self.n_plots > 0.8 * data.n_lines:
            self.n_plots = max(2, data.n_lines // 3)
        traits = [trait for trait in data.traits if len(data.environments(trait)) > 1 and data.phenotyped.any()]
        options = {f"Estimated for {trait}": trait for trait in traits}
        set_options(self.param.covariance_trait, options | {"Assumed": _ASSUMED})

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {**super().sections(), "Allocate": self._build_allocation_section}

    @property
    def parameters_by_option(self) -> Mapping[str, str]:
        if self.section != "Allocate":
            return super().parameters_by_option
        return {"n_plots": "budgets" if self.budgets.strip() else "n_plots", "h2": "plot_h2"}

    def _get_allocation_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"trait": self.covariance_trait}
        environments: list[str] | int = self.environment_count
        if self.covariance_trait == _ASSUMED:
            settings = {"correlation": round(self.correlation, 6), "h2": round(self.plot_h2, 6)}
        else:
            environments = self.data.environments(self.covariance_trait)
        if budgets := parse_counts(self.budgets.splitlines(), "n_plots"):
            settings["n_plots"] = budgets
        else:
            settings |= {"n_plots": self.n_plots, "environments": environments}
        return settings | {
            "check_lines": parse_line_ids(self.check_lines, self.data.line_ids) or None,
            "max_plots": self.max_plots or None,
            "seed_limits": parse_counts(self.seed_limits.splitlines(), "seed_limits") or None,
            "objective": self.objective,
        }

    def _build_allocation_section(self) -> Section:
        task = self.task(gpviz.allocate_lines, self._get_allocation_settings)
        is_assumed = self.param.covariance_trait.rx() == _ASSUMED
        has_no_budgets = self.param.budgets.rx().rx.pipe(lambda value: not value.strip())
        text_area = {"rows": 2, "max_length": 2_000_000}
        controls = [
            control(self.param.covariance_trait),
            control(self.param.environment_count, visible=is_assumed & has_no_budgets),
            control(self.param.correlation, visible=is_assumed),
            control(self.param.plot_h2, visible=is_assumed),
            create_control_row(self.param.n_plots, self.param.max_plots),
            text.create_hint("Plots per line is a maximum, checks aside. 0 means no limit."),
            control(self.param.objective),
            control(self.param.check_lines, placeholder="line, line, …"),
            control(self.param.budgets, pmui.TextAreaInput, placeholder="environment=plots", **text_area),
            control(self.param.seed_limits, pmui.TextAreaInput, placeholder="line=plots", **text_area),
            text.create_hint("Enter one name=number on each row, or paste two columns."),
        ]
        names = "allocation", "allocation-reliability", "allocation-table"
        return Section(controls, [FigureCard(task, Allocation, name) for name in names])
