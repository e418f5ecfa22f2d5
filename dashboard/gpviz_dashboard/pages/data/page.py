"""The settings and sections of the Data page."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import panel_material_ui as pmui
import param

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.core.project import Step, get_recorded_filters
from gpviz.examples import EXAMPLES
from gpviz.messages import Option
from gpviz.prepare.overview import Overview
from gpviz.prepare.sample_checks import SampleChecks
from gpviz.prepare.trials import Trial
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard, create_card_layout
from gpviz_dashboard.frame.controls import control, set_options
from gpviz_dashboard.frame.option_labels import format_parameter_option
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.pages.data.filters import FILTER_PARAMETERS, FilterSettings
from gpviz_dashboard.pages.data.loader import DataLoader
from gpviz_dashboard.pages.data.steps import create_step_list
from gpviz_dashboard.pages.menus import set_environment_options
lazy from gpviz_dashboard.pages.data.batch import BatchForm, format_allele_option
lazy from gpviz_dashboard.pages.data.exclusions import ExclusionForm
lazy from gpviz_dashboard.pages.data.files import FileForm
lazy from gpviz_dashboard.simulate_form import SimulateForm

_FILES_SECTION = "Your files"
_USER_DATA = "other"  # The value of the Example menu while the dataset is not a built-in example.


class DataPage(Page, FilterSettings):
    """The page that loads, filters and describes the session's dataset."""

    question = "What did I load, and what was dropped?"
    derived_parameters = FILTER_PARAMETERS

    trait = param.Selector(label="Trait")
    environment = param.Selector(label="Environment")
    spatial = param.Boolean(label="Spatial trend (AR1 × AR1)")
    by_group = param.Boolean(label="Summarize by group")
    _example = param.Selector(label="Example")
    _has_field_positions = param.Boolean()
    _has_groups = param.Boolean()
    _has_replicates = param.Boolean()

    @property
    def parameters_by_option(self) -> dict[str, str]:
        return {"traits": "trait"}

    def format_option(self, option: Option) -> str:
        if option.name == "alleles":
            return format_allele_option(option)
        if self.section == "Simulator" and option.name in SimulateForm.param:
            return format_parameter_option(SimulateForm, option, {})
        return super().format_option(option)

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {
            "Overview": self._build_overview_section,
            _FILES_SECTION: self._build_files_section,
            "Filters": self._build_filters_section,
            "Sample checks": self._build_checks_section,
            "Field trial": self._build_trial_section,
            "Simulator": self._build_simulator_section,
        }

    @cached_property
    def loader(self) -> DataLoader:
        """The runner of all operations that replace the dataset."""
        return DataLoader(self.store, self.format_option)

    @property
    def _loaded_example(self) -> str:
        """The value of the Example menu for the store's dataset."""
        return self.store.example or _USER_DATA

    def adapt_to_data(self, data: Dataset) -> None:
        self.set_filter_options(get_recorded_filters(data))
        user_data_option = {} if self.store.example else {"(your own data)": _USER_DATA}
        with param.parameterized.batch_call_watchers(self):
            set_options(self.param._example, user_data_option | EXAMPLES.names_by_label)
            self._example = self._loaded_example
        set_options(self.param.trait, data.traits)
        self._update_environment_options()
        self._has_field_positions = data.phenotypes is not None and {"row", "column"} <= set(data.phenotypes.layout)
        self._has_replicates = data.phenotypes is not None and not data.phenotypes.layout["line"].is_unique
        self._has_groups = data.user_groups is not None
        self.param.update(spatial=False, by_group=self.by_group and self._has_groups)

    @param.depends("trait", watch=True)
    def _update_environment_options(self) -> None:
        if self.data is not None:
            set_environment_options(self.param.environment, self.data, [self.trait])

    def apply_filters(self) -> None:
        options = self.get_filter_options()
        self.loader.change_project("filters", lambda project: project.set_step("filter", **options))

    def _create_example_controls(self) -> list[Any]:
        """Create the Example menu, the description of its value, and its status bar."""
        description_pane, activity = text.create_html_pane(), self.loader.get_activity("example")

        def update_description(*_: Any) -> None:
            description = "" if self._example == _USER_DATA else EXAMPLES[self._example].description
            description_pane.object = text.render_hint(description)

        def load_example(*_: Any) -> None:
            if self._example != self._loaded_example:
                load_unfiltered = partial(gpviz.example, self._example, filtered=False)
                self.loader.replace_data("example", load_unfiltered, example=self._example)
            elif activity.state == "running":
                activity.reset()

        def revert_menu(_: Any) -> None:
            if activity.state in ("failed", "waiting"):  # The load failed or was cancelled.
                self._example = self._loaded_example

        update_description()
        self.param.watch(update_description, "_example")
        self.param.watch(load_example, "_example")
        activity.param.watch(revert_menu, "state")
        return [control(self.param._example), description_pane, activity.create_status_bar()]

    def _create_overview_cards(self, *figure_names: str) -> list[FigureCard]:
        task = self.task(gpviz.inspect)
        return [FigureCard(task, Overview, name) for name in figure_names]

    def _build_overview_section(self) -> Section:
        upload_button = pmui.Button(
            label="Load your own files",
            icon="upload",
            on_click=lambda _: setattr(self, "section", _FILES_SECTION),
            sizing_mode="stretch_width",
            margin=(2, 0),
        )
        hint = text.create_hint(
            "gpviz reads genotypes as VCF, HapMap, PLINK or a table, and phenotypes as text or Excel."
        )
        if self.data is not None and not self.data.genotypes.chromosomes:
            cards = self._create_overview_cards("allele-frequencies", "receipt", "marker-density")
        else:
            cards = self._create_overview_cards("marker-density", "receipt")
        return Section([*self._create_example_controls(), upload_button, hint, create_step_list(self.loader)], cards)

    def _build_filters_section(self) -> Section:
        return Section(
            [self.loader.create_status_bar("filters"), *self.create_filter_controls()],
            self._create_overview_cards("receipt", "allele-frequencies", "missing-calls", "line-quality"),
        )

    def _build_checks_section(self) -> Section:
        task = self.task(gpviz.check_samples)
        self.exclusion_form = ExclusionForm(self.loader, task)
        cards = [
            FigureCard(task, SampleChecks, f"sample-{name}")
            for name in ("flags", "outliers", "duplicates", "parentage")
        ]
        cards.append(FigureCard(task, SampleChecks, "plot-residuals", lambda: {"trait": self.trait}))
        trait_menu = control(self.param.trait, label="Trait of the residual plot", visible=self.param._has_replicates)
        return Section([*self.exclusion_form.create_controls(), trait_menu], cards)

    def _build_files_section(self) -> Section:
        self.file_form, self.batch_form = FileForm(self.loader), BatchForm(self.loader)
        views = [*self.batch_form.create_status_views(), *self.file_form.create_status_views()]
        controls = [
            *self.file_form.create_controls(),
            *self.batch_form.create_controls(),
            create_step_list(self.loader),
        ]
        return Section(controls, [create_card_layout(*views, wide=True)])

    def _build_simulator_section(self) -> Section:
        def open_overview(event: param.parameterized.Event) -> None:
            if event.new == "done":
                self.section = "Overview"

        activity = self.loader.get_activity("simulate")
        activity.param.watch(open_overview, "state")
        hint = (
            "Simulate a panel with known true genetic values, through recombination and genetic drift. "
            "The simulated data replaces the data on every page."
        )
        form = SimulateForm(self.store, partial(self.loader.replace_data, "simulate"))
        return Section([text.create_hint(hint), activity.create_status_bar()], [create_card_layout(form, wide=True)])

    def _build_trial_section(self) -> Section:
        def get_trait_settings() -> dict[str, Any]:
            trait = self.data.find_trait(self.trait)
            return {"traits": trait, "environment": self.environment or None, "spatial": self.spatial}

        def get_summary_settings() -> dict[str, Any]:
            return {"environment": self.environment or None, "by_environment": True, "by_group": self.by_group}

        trait_task, summary_task = (
            self.task(gpviz.trial, get_trait_settings),
            self.task(gpviz.trial, get_summary_settings),
        )
        detrend_button = pmui.Button(
            label="Remove the trend on all pages",
            variant="outlined",
            size="small",
            margin=0,
            visible=self.param.spatial.rx(),
            on_click=self._remove_field_trend,
        )
        controls = [
            *self.create_controls("trait", "environment"),
            control(self.param.by_group, visible=self.param._has_groups),
            control(self.param.spatial, visible=self.param._has_field_positions),
            detrend_button,
            self.loader.create_status_bar("trend"),
            text.create_hint(
                "A mixed model turns the plot records into one value for each line. "
                "The models on all other pages are trained on these values."
            ),
        ]
        cards = [
            FigureCard(trait_task, Trial, "line-values"),
            FigureCard(trait_task, Trial, "variance-components"),
            FigureCard(summary_task, Trial, "trial-table", wide=True),
            FigureCard(trait_task, Trial, "field-map", wide=True),
        ]
        return Section(controls, cards)

    def _remove_field_trend(self, *_: Any) -> None:
        step = Step("field-trend", {"traits": self.trait})
        self.loader.change_project("trend", lambda project: project.add_step(step))
