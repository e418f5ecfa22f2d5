"""The Training sets page, and its sections that score training sets against phenotypes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
import param

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.errors import Unavailable
from gpviz.kernels.additive import KINSHIPS
from gpviz.models.registry import MODELS, has_setting
from gpviz.sampling.design import Design
from gpviz.sampling.registry import TARGETED_BEST, get_method_labels
from gpviz.structure.pca import PCA
from gpviz.validation.design_study_result import DesignStudy
from gpviz.validation.design_tables import SCORING_LABELS
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control, create_control_row, set_options
from gpviz_dashboard.frame.page import Section
from gpviz_dashboard.frame.task import Task
from gpviz_dashboard.pages.menus import ALL, create_name_options, set_environment_options
from gpviz_dashboard.pages.training.allocation_section import AllocationSection
from gpviz_dashboard.pages.training.sampling_sections import LARGE_LINE_COUNT, set_size_options

_CUSTOM_SET_NAME = "Your set"
_MIN_CUSTOM_SET_SIZE = 5
_BOTH_SCORINGS = "both"

_OPTION_NAMES_BY_FIGURE = {
    "ability-by-size": ("trait", "model", "size", "measure"),
    "method-ranking": ("trait", "model", "size", "measure"),
    "method-by-model": ("size", "measure"),
    "design-observed": ("trait", "model", "size", "method", "measure"),
    "qtl-detection": ("trait", "size"),
    "ability-in-groups": ("trait", "size"),
}
_WIDE_FIGURES = ("method-by-model", "ability-in-groups")


class TrainingPage(AllocationSection):
    """The page that selects training sets and compares sampling methods with `gpviz.compare_designs`."""

    traits = param.ListSelector([], label="Traits")
    environment = param.Selector(label="Environment")
    methods = param.ListSelector([], label="Methods")
    sizes = param.ListSelector([], label="Sizes")
    models = param.ListSelector([], label="Models")
    score_on = param.Selector(
        objects={**{label: name for name, label in SCORING_LABELS.items()}, "Both, side by side": _BOTH_SCORINGS},
        label="Score on",
    )
    kinship = param.Selector(objects=KINSHIPS.names_by_label, label="Kinship for the models")
    genes = param.String(label="Known genes")
    realizations = param.Integer(10, bounds=(1, 1000), label="Realizations")
    shown_trait = param.Selector(label="Show for")
    shown_model = param.Selector(label="Predicted by")
    shown_size = param.Selector(label="Compare at size")
    shown_method = param.Selector(label="Scatter plot of")
    measure = param.Selector(
        objects={"Pooled": "ability", "Within groups": "within_groups"}, label="Predictive ability"
    )
    _has_environments = param.Boolean(False)

    def adapt_to_data(self, data: Dataset) -> None:
        super().adapt_to_data(data)
        if data.n_lines > LARGE_LINE_COUNT:
            self.realizations = min(self.realizations, 3)
        set_size_options(self.param.sizes, 3, int(0.8 * data.phenotyped.sum()), 3)
        method_options = {label: name for name, label in get_method_labels().items()}
        set_options(self.param.methods, method_options, ["u", "cd", "r", "best", TARGETED_BEST])
        set_options(self.param.traits, data.traits, data.traits[:1])
        set_options(self.param.models, MODELS.names_by_label, ["gblup"])
        self._update_dependent_options()

    @param.depends("traits", "models", "sizes", "methods", "score_on", watch=True)
    def _update_dependent_options(self) -> None:
        """Limit the environments to those of the traits, and the figure options to what the study computes."""
        self._has_environments = set_environment_options(self.param.environment, self.data, self.traits)
        traits = create_name_options(self.traits)
        models = {label: name for label, name in MODELS.names_by_label.items() if name in self.models}
        set_options(self.param.shown_trait, {"Mean of the traits": ALL, **traits} if len(traits) > 1 else traits)
        set_options(self.param.shown_model, models)
        set_options(self.param.shown_size, sorted(self.sizes))
        set_options(self.param.shown_method, {get_method_labels()[name]: name for name in self._list_methods()}, "best")

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {
            **super().sections(),
            "Compare methods": self._build_compare_section,
            "Draw your own": self._build_custom_set_section,
        }

    def _list_methods(self) -> list[str]:
        """Return the selected methods in registry order, without the targeted one if there is no common test set."""
        methods = [name for name in get_method_labels() if name in self.methods]
        return [name for name in methods if name != TARGETED_BEST or self.score_on != "leftover"]

    def _create_study_task(self, get_overrides: Callable[[], dict[str, Any]]) -> Task:
        """Create a `gpviz.compare_designs` task. `get_overrides` returns the settings specific to the section."""

        def get_settings() -> dict[str, Any]:
            genes = [name.strip() for name in self.genes.split(",") if name.strip()]
            return {
                "traits": list(self.traits) or [self.data.find_trait()],
                "methods": self._list_methods(),
                "models": list(self.models),
                "realizations": self.realizations,
                "score_on": list(SCORING_LABELS) if self.score_on == _BOTH_SCORINGS else self.score_on,
                "environment": self.environment or None,
                "kinship": self.kinship,
                "settings": {"genes": genes} if genes and has_setting(self.models, "genes") else None,
                **self._get_sampling_settings(),
                **get_overrides(),
            }

        return self.task(gpviz.compare_designs, get_settings)

    def _create_study_controls(self, *names: str) -> list[Any]:
        """Create the trait and environment controls, followed by those of the parameters `names`."""
        environment_control = control(self.param.environment, visible=self.param._has_environments)
        return [control(self.param.traits), environment_control, *self.create_controls(*names)]

    def _get_figure_options(self, figure_name: str) -> dict[str, Any]:
        return {
            name: self.measure if name == "measure" else getattr(self, f"shown_{name}") or None
            for name in _OPTION_NAMES_BY_FIGURE[figure_name]
        }

    def _build_compare_section(self) -> Section:
        task = self._group_watcher.watch_task(self._create_study_task(lambda: {"sizes": sorted(self.sizes)}))
        has_genes_setting = self.param.models.rx().rx.pipe(has_setting, "genes")
        controls = [
            *self._create_study_controls("methods", "sizes", "models", "score_on"),
            control(self.param.genes, placeholder="marker, marker, …", visible=has_genes_setting),
            create_control_row(self.param.realizations, self.param.seed),
            control(self.param.kinship),
            text.create_heading("Constraints, shared with Choose"),
            *self._create_line_set_widgets(),
        ]
        cards = [
            FigureCard(task, DesignStudy, name, partial(self._get_figure_options, name), wide=name in _WIDE_FIGURES)
            for name in _OPTION_NAMES_BY_FIGURE
        ]
        return Section(controls, [self._create_view_bar(), *cards])

    def _create_view_bar(self) -> pn.Row:
        """Create the menus that choose what the cards show of the study. A menu with one choice is hidden."""
        options = {"sizing_mode": None, "width": 176, "margin": 0}
        menus = {
            name: control(self.param[f"shown_{name}"], visible=self.param[f"{name}s"].rx.len() > 1, **options)
            for name in ("size", "trait", "model", "method")
        }
        size_menu, *other_menus = menus.values()
        styles = {"flex": "1 1 100%", "flex-wrap": "wrap", "gap": "8px", "padding-top": "4px"}
        return pn.Row(size_menu, control(self.param.measure, **options), *other_menus, margin=0, styles=styles)

    def _build_custom_set_section(self) -> Section:
        def get_study_overrides() -> dict[str, Any]:
            no_constraints = dict.fromkeys(self._line_set_controls)
            if len(self.selected) < _MIN_CUSTOM_SET_SIZE:
                return no_constraints | {"sizes": sorted(self.sizes)[:1]}
            return no_constraints | {"sets": {_CUSTOM_SET_NAME: self.selected}}

        def get_design_settings() -> dict[str, Any]:
            if len(self.selected) < _MIN_CUSTOM_SET_SIZE:
                raise Unavailable(
                    "too_few_selected_lines", t"Draw around five or more lines on the PCA to enter your own set."
                )
            return {"size": len(self.selected), "include": self.selected, "n_groups": self.store.n_groups}

        controls = [
            text.create_hint(
                "Draw around lines on the PCA, holding Shift to add more. Each method then selects as many lines as "
                "you did, and all sets are scored on test lines from outside yours."
            ),
            *self._create_study_controls("methods", "models", "score_on"),
            create_control_row(self.param.realizations, self.param.seed),
        ]
        cards = [
            FigureCard(self.task(gpviz.pca, lambda: {"n_groups": self.store.n_groups}), PCA, "pca"),
            FigureCard(self._create_study_task(get_study_overrides), DesignStudy, "method-ranking"),
            FigureCard(self.task(gpviz.design, get_design_settings), Design, "chosen-lines", wide=True),
        ]
        return Section(controls, cards)
