"""The Trait architecture page: association scans, partitioned heritability, genomic correlations and GxE."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import param

import gpviz
from gpviz.association.architecture import GenomicCorrelations, TaggingHeritability
from gpviz.association.scan import SCANS, Scan
from gpviz.core.dataset import Dataset
from gpviz.crosses.effects import MarkerEffects
from gpviz.environments.interaction import Interaction
from gpviz.errors import Unavailable
from gpviz.kernels.additive import KINSHIPS
from gpviz.messages import Option
from gpviz.transforms.registry import TRANSFORMS
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control, set_options
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.pages.menus import (
    ALL,
    GroupNameWatcher,
    create_line_set_options,
    create_linear_model_options,
    create_name_options,
    set_environment_options,
)

_LARGE_PANEL_LINE_COUNT = 1000  # Above this, the default is two traits instead of four.
_SIGNIFICANCE_LEVELS = {"The method's default": 0.0, "0.1%": 0.001, "1%": 0.01, "5%": 0.05, "10%": 0.1, "20%": 0.2}


class ArchitecturePage(Page):
    """The page for the genetic architecture of traits."""

    question = "Where does the genetic variance sit?"

    trait = param.Selector(label="Trait")
    environment = param.Selector(label="Environment")
    method = param.Selector(objects=SCANS.names_by_label, label="GWAS method")
    level = param.Selector(objects=_SIGNIFICANCE_LEVELS, label="Significance level")
    population = param.Selector(label="Population")
    kinship = param.Selector(objects=KINSHIPS.names_by_label, label="Kinship")
    model = param.Selector(label="Model")
    transform = param.Selector(objects=TRANSFORMS.names_by_label, label="Transform")
    traits = param.ListSelector(label="Traits")
    by_environment = param.Boolean(False, label="By environment")
    _has_environments = param.Boolean(False)
    _has_groups = param.Boolean(False)

    @property
    def parameters_by_option(self) -> dict[str, str]:
        return {"environments": "by_environment"}

    def adapt_to_data(self, data: Dataset) -> None:
        default_trait_count = 2 if data.n_lines > _LARGE_PANEL_LINE_COUNT else 4
        set_options(self.param.trait, data.traits)
        set_options(self.param.traits, data.traits, data.traits[:default_trait_count])
        set_options(self.param.model, create_linear_model_options())
        self._update_environment_options()
        self._group_watcher.refresh()
        self._has_environments = len(data.environments()) > 1

    @cached_property
    def _group_watcher(self) -> GroupNameWatcher:
        return GroupNameWatcher(self.store, self._set_group_options)

    def _set_group_options(self, names: Sequence[str]) -> None:
        set_options(
            self.param.population, {"All lines": ALL} | create_name_options(names) | create_line_set_options(self.store)
        )
        self._has_groups = len(names) > 1 or bool(self.store.line_sets)

    @param.depends("trait", watch=True)
    def _update_environment_options(self) -> None:
        set_environment_options(self.param.environment, self.data, [self.trait])

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {
            "Association scan": self._build_scan_section,
            "Marker effects": self._build_effects_section,
            "Heritability and correlations": self._build_heritability_section,
            "GxE": self._build_gxe_section,
        }

    def create_controls(self, *names: str) -> list[Any]:
        """Create the controls for `names`. Those for environments or groups are visible only if there are several."""
        visibility = dict.fromkeys(("environment", "by_environment"), self.param._has_environments)
        visibility["population"] = self.param._has_groups
        return [control(self.param[name], visible=visibility.get(name, True)) for name in names]

    def _get_shared_settings(self) -> dict[str, Any]:
        return {"population": self.population or None, "n_groups": self.store.n_groups, "kinship": self.kinship}

    def _get_scan_settings(self) -> dict[str, Any]:
        return {
            "trait": self.trait,
            "method": self.method,
            "environment": self.environment or None,
            "level": self.level or None,
            **self._get_shared_settings(),
        }

    def _get_heritability_settings(self) -> dict[str, Any]:
        self.data.find_trait()  # Raises `Unavailable` if there are no phenotypes.
        if not self.traits:
            raise Unavailable("no_traits_selected", t"Choose at least one trait under {Option('traits')}.")
        environments = self.data.environments() if self.by_environment else []
        return {"traits": list(self.traits), "environments": environments or None, **self._get_shared_settings()}

    def _build_scan_section(self) -> Section:
        task = self._group_watcher.watch_task(self.task(gpviz.gwas, self._get_scan_settings))
        return Section(
            self.create_controls("trait", "environment", "population", "method", "level", "kinship"),
            [
                FigureCard(task, Scan, "manhattan", wide=True),
                FigureCard(task, Scan, "loci", wide=True),
                FigureCard(task, Scan, "qq"),
            ],
        )

    def _get_effect_settings(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("model", "transform", "kinship")}
        return {"traits": self.trait, "environment": self.environment or None, **settings}

    def _build_effects_section(self) -> Section:
        task = self.task(gpviz.estimate_marker_effects, self._get_effect_settings)
        controls = self.create_controls("trait", "environment", "model", "transform", "kinship")
        return Section(controls, [FigureCard(task, MarkerEffects, wide=True)])

    def _build_heritability_section(self) -> Section:
        heritability_task, correlation_task = (
            self._group_watcher.watch_task(self.task(function, self._get_heritability_settings))
            for function in (gpviz.heritability_by_tagging, gpviz.genomic_correlations)
        )
        return Section(
            [
                *self.create_controls("traits", "by_environment", "population", "kinship"),
                text.create_hint("The GxE section estimates the correlations between all environments in one fit."),
            ],
            [FigureCard(heritability_task, TaggingHeritability), FigureCard(correlation_task, GenomicCorrelations)],
        )

    def _build_gxe_section(self) -> Section:
        task = self.task(gpviz.analyze_gxe, lambda: {"trait": self.trait, **self._get_shared_settings()})
        self._group_watcher.watch_task(task)
        hint = text.create_hint(
            "Genotype × environment interaction (GxE) changes the ranking of lines between environments. The index on "
            "the Selection page can weight each environment, and instability."
        )
        names = "environment-correlations", "gxe-biplot", "stability", "environment-table"
        cards = [FigureCard(task, Interaction, name) for name in names]
        return Section([*self.create_controls("trait", "population", "kinship"), hint], cards)
