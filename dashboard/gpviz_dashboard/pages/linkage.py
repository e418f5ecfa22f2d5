"""The Linkage page: LD decay, marker tagging, concordance between groups, and the effect of the transforms."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import param

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.core.result import Result
from gpviz.linkage.concordance import Concordance
from gpviz.linkage.decay import ALL_CHROMOSOMES, Decay
from gpviz.linkage.frequencies import Frequencies
from gpviz.linkage.tagging import Tagging
from gpviz.transforms.effect import TransformEffect
from gpviz.transforms.registry import TRANSFORMS
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control, set_options
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.frame.task import Task
from gpviz_dashboard.pages.menus import GROUP_PREFIX, GroupNameWatcher, create_line_set_options, create_name_options
from gpviz_dashboard.store import LineSet

_EACH_GROUP, _POOLED_GROUPS, _LARGEST_GROUP = "(each)", "(pooled)", "(largest)"
_MAX_MENU_CHROMOSOMES = 200
_GROUPS_HINT = "The groups come with your data, or are inferred on the Structure page."


class LinkagePage(Page):
    """The page for linkage disequilibrium."""

    question = "How far does LD reach, and which markers are redundant?"

    lines = param.Selector(label="Lines")
    chromosome = param.Selector(label="Chromosome")
    min_maf = param.Number(0.05, bounds=(0, 0.4), step=0.01, label="Minimum MAF")
    equal_sizes = param.Boolean(False, label="Equal sample sizes")
    pairs = param.Boolean(False, label="Show marker pairs")
    logarithmic = param.Boolean(True, label="Logarithmic axes")
    adjust = param.Boolean(False, label="Adjust for sample size")
    first = param.Selector(label="First group")
    second = param.Selector(label="Second group")
    population = param.Selector(label="Population")
    transform = param.Selector(label="Left transform")
    other_transform = param.Selector(label="Right transform")
    shrinkage = param.Number(0.0, bounds=(0, 1), step=0.05, label="Shrinkage")

    @property
    def parameters_by_option(self) -> dict[str, str]:
        return {} if self.section == "Transforms" else {"population": "lines"}

    def adapt_to_data(self, data: Dataset) -> None:
        chromosomes = create_name_options(list(data.genotypes.chromosomes)[:_MAX_MENU_CHROMOSOMES])
        set_options(self.param.chromosome, {"Whole genome": ALL_CHROMOSOMES} | chromosomes)
        transforms = {label: name for label, name in TRANSFORMS.names_by_label.items() if name != "base"}
        set_options(self.param.transform, transforms, "ld")
        set_options(self.param.other_transform, transforms, "cor")
        if not chromosomes:  # Default to the section and the transform that need no marker map.
            self.param.update(transform="pca", section="Tagging" if self.section == "Overview" else self.section)
        self._group_watcher.refresh()

    @cached_property
    def _group_watcher(self) -> GroupNameWatcher:
        return GroupNameWatcher(self.store, self._set_group_options)

    def _set_group_options(self, names: Iterable[str]) -> None:
        groups, line_sets = create_name_options(names), create_line_set_options(self.store)
        with param.parameterized.batch_call_watchers(self):
            set_options(
                self.param.lines, {"Each group": _EACH_GROUP, "All lines pooled": _POOLED_GROUPS} | groups | line_sets
            )
            set_options(self.param.population, {"All lines pooled": _POOLED_GROUPS} | groups | line_sets)
            set_options(self.param.first, {"Largest group": _LARGEST_GROUP} | groups | line_sets)
            set_options(self.param.second, {"Largest other group": _LARGEST_GROUP} | groups | line_sets)

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {
            "Overview": self._build_overview_section,
            "Tagging": self._build_tagging_section,
            "Between groups": self._build_concordance_section,
            "Transforms": self._build_transforms_section,
        }

    def _create_grouped_task(self, function: Callable[..., Result], get_settings: Callable[[], dict[str, Any]]) -> Task:
        """Create a task that passes the store's `n_groups` to `function`, and whose result fills the group menus."""
        task = self.task(function, lambda: {"n_groups": self.store.n_groups, **get_settings()})
        return self._group_watcher.watch_task(task)

    def _get_line_settings(self) -> dict[str, Any]:
        """Return the library keywords for the current value of `lines`."""
        return {_EACH_GROUP: {}, _POOLED_GROUPS: {"by_group": False}}.get(self.lines, {"population": self.lines})

    def _create_tagging_task(self) -> Task:
        return self._create_grouped_task(gpviz.tagging, lambda: {**self._get_line_settings(), "adjust": self.adjust})

    def _build_overview_section(self) -> Section:
        def get_decay_settings() -> dict[str, Any]:
            equal_sizes = self.equal_sizes and self.lines == _EACH_GROUP
            return {**self._get_line_settings(), "equal_sizes": equal_sizes, "min_maf": round(self.min_maf, 6)}

        def get_chromosome_option() -> dict[str, Any]:
            return {} if self.chromosome == ALL_CHROMOSOMES else {"chromosome": self.chromosome}

        def get_decay_plot_options() -> dict[str, Any]:
            return {**get_chromosome_option(), "points": "pairs" if self.pairs else "means", "log": self.logarithmic}

        decay_task = self._create_grouped_task(gpviz.ld_decay, get_decay_settings)
        return Section(
            [
                *self.create_controls("lines", "logarithmic"),
                text.create_heading("Linkage disequilibrium (LD)"),
                *self.create_controls("chromosome", "min_maf", "pairs"),
                control(self.param.equal_sizes, visible=self.param.lines.rx() == _EACH_GROUP),
                text.create_heading("Tagging"),
                control(self.param.adjust),
                text.create_hint(f"{_GROUPS_HINT} Pooling them inflates LD, because their allele frequencies differ."),
            ],
            [
                FigureCard(decay_task, Decay, "ld-decay", get_decay_plot_options),
                FigureCard(self._create_tagging_task(), Tagging, "tagging-maf", lambda: {"log": self.logarithmic}),
                FigureCard(decay_task, Decay, "half-decay"),
                FigureCard(decay_task, Decay, "ld-reach", get_chromosome_option),
            ],
        )

    def _build_tagging_section(self) -> Section:
        tagging_task = self._create_tagging_task()
        hint = (
            "A degree of tagging of 1 means that a marker is in LD with no other marker. "
            "A degree of 40 means that its information is present 40 times."
        )
        return Section(
            [*self.create_controls("lines", "adjust"), text.create_hint(hint)],
            [
                FigureCard(tagging_task, Tagging, "tagging-distribution"),
                FigureCard(self._create_grouped_task(gpviz.allele_frequencies, self._get_line_settings), Frequencies),
                FigureCard(tagging_task, Tagging, "tagging-genome", wide=True),
                FigureCard(tagging_task, Tagging, "tagging-statistics", wide=True),
            ],
        )

    def _get_compared_groups(self) -> dict[str, str | LineSet]:
        """Return the keywords `first` and `second`. If one is a named set or a batch, both are given as lines."""
        line_sets = self.store.line_sets
        choices = {name: choice for name in ("first", "second") if (choice := getattr(self, name)) != _LARGEST_GROUP}
        if not line_sets.keys() & choices.values():
            return choices
        sides = {
            name: line_sets.get(choice) or LineSet(choice, self._group_watcher.list_members(GROUP_PREFIX + choice))
            for name, choice in choices.items()
        }
        other_ids = self.data.line_ids.difference(next(iter(sides.values())).line_ids).tolist()
        return {name: sides.get(name, LineSet("All other lines", other_ids)) for name in ("first", "second")}

    def _build_concordance_section(self) -> Section:
        def get_settings() -> dict[str, Any]:
            return {**self._get_compared_groups(), "min_maf": round(self.min_maf, 6)}

        task = self._create_grouped_task(gpviz.concordance, get_settings)
        hint = (
            f"Groups with similar LD and allele frequencies can share a training set. {_GROUPS_HINT} "
            "A set or a batch is compared with all other lines, unless you choose both sides."
        )
        return Section(
            [*self.create_controls("first", "second", "min_maf"), text.create_hint(hint)],
            [
                FigureCard(task, Concordance, "ld-concordance"),
                FigureCard(task, Concordance, "maf-concordance"),
                FigureCard(task, Concordance, "phase-persistence", wide=True),
            ],
        )

    def _create_transform_task(self, parameter: str) -> Task:
        """Create the task for the transform that the menu `parameter` selects."""

        def get_settings() -> dict[str, Any]:
            transform = getattr(self, parameter)
            return {
                "transform": transform,
                "shrinkage": (round(self.shrinkage, 6) or None) if transform == "cor" else None,
                "population": None if self.population == _POOLED_GROUPS else self.population,
            }

        return self._create_grouped_task(gpviz.transform_effect, get_settings)

    def _build_transforms_section(self) -> Section:
        tasks = [self._create_transform_task(parameter) for parameter in ("transform", "other_transform")]
        has_cor = (self.param.transform.rx() == "cor") | (self.param.other_transform.rx() == "cor")
        return Section(
            [
                *self.create_controls("transform", "other_transform", "population"),
                control(self.param.shrinkage, visible=has_cor),
                text.create_hint("For Cor, a shrinkage of 0 gives the published transform, and 1 gives Base."),
                text.create_hint("The Accuracy page tests whether a transform improves predictive ability."),
            ],
            [
                FigureCard(task, TransformEffect, figure)
                for figure in ("kinship-change", "variance-by-tagging", "marker-weights")
                for task in tasks
            ],
        )
