"""The Crosses page: the usefulness of every cross, and the mating plan."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import panel as pn
import panel_material_ui as pmui
import param

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.crosses.genetic_map import PROGENY_TYPES, needs_recombination_rate
from gpviz.crosses.mating import DEFAULT_DIVERSITY, MatingPlan
from gpviz.crosses.prediction import DEFAULT_PARENT_COUNT, CrossPrediction
from gpviz.errors import InputError, Unavailable
from gpviz.messages import Option
from gpviz.transforms.registry import TRANSFORMS
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control, create_control_row, set_options
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.frame.task import Task
from gpviz_dashboard.pages.menus import (
    GROUP_EFFECT_OPTIONS,
    GROUP_PREFIX,
    GroupNameWatcher,
    create_group_options,
    create_line_set_options,
    create_linear_model_options,
    has_unmarked_groups,
    set_environment_options,
)
from gpviz_dashboard.pages.selection.criteria import CriteriaEditor, TraitValues
from gpviz_dashboard.pages.selection.report_button import ReportButton

_ALL_LINES, _UNPHENOTYPED, _NO_POOL = "all", "unphenotyped", "none"
_RULE_NAMES = ("required", "forbidden")


class CrossSet(param.Dict):
    """A parameter that stores crosses as a mapping from one parent to a list of its partners."""

    def _validate(self, value: Any) -> None:
        super()._validate(value)
        if not all(isinstance(ids, list) and all(isinstance(item, str) for item in ids) for ids in value.values()):
            raise ValueError(f"`{self.name}` must map each line ID to a list of line IDs, got {value!r}.")


def _list_crosses(partners: dict[str, list[str]]) -> list[list[str]]:
    return [[first, second] for first, line_ids in partners.items() for second in line_ids]


def _group_crosses(crosses: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    return {line_id: [second for first, second in crosses if first == line_id] for line_id, _ in crosses}


class CrossesPage(Page):
    """The page that ranks crosses by usefulness and chooses a set of them."""

    question = "Which parents do I cross?"

    weights = TraitValues({}, label="Weight", doc="Each trait's weight: negative if lower is better, 1 if absent.")
    traits = param.ListSelector([], label="Traits in the index")
    parents = param.Selector(label="Parents")
    second_pool = param.Selector(label="Second pool")
    n_parents = param.Integer(DEFAULT_PARENT_COUNT, bounds=(1, 2000), label="Best lines in each pool")
    progeny = param.Selector(
        objects={"To suit the parents": None}
        | {f"{name.upper()}: {kind.label}": name for name, kind in PROGENY_TYPES.items()},
        label="Progeny",
    )
    n_progeny = param.Integer(100, bounds=(1, 100_000), label="Family size")
    n_selected = param.Integer(10, bounds=(1, 100_000), label="Selected")
    recombination_rate = param.Number(1.0, bounds=(0.001, 1000), label="Recombination rate (cM/Mb)")
    size = param.Integer(10, bounds=(1, 1000), label="Crosses")
    diversity = param.Number(DEFAULT_DIVERSITY, bounds=(0, 1), step=0.05, label="Emphasis on diversity")
    max_uses = param.Integer(0, bounds=(0, 1000), label="Uses of a parent", doc="The maximum; 0 means no limit.")
    required = CrossSet({}, label="Required crosses")
    forbidden = CrossSet({}, label="Forbidden crosses")
    model = param.Selector(label="Model")
    transform = param.Selector(objects=TRANSFORMS.names_by_label, label="Transform")
    environment = param.Selector(label="Environment")
    group_effect = param.Selector(objects=GROUP_EFFECT_OPTIONS, label="Group differences")

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {"Crosses": self._build_cross_section, "Mating plan": self._build_plan_section}

    def adapt_to_data(self, data: Dataset) -> None:
        yield_traits = [trait for trait in data.traits if "yield" in trait.casefold()]
        set_options(self.param.traits, data.traits, (yield_traits or data.traits)[:1])
        set_options(self.param.model, create_linear_model_options())
        self._update_environment_options()
        if not has_unmarked_groups(data):
            self.group_effect = None
        for name in _RULE_NAMES:
            self._filter_rules(name, lambda cross: all(line_id in data.line_ids for line_id in cross))
        self._group_watcher.refresh()

    @param.depends("traits", watch=True)
    def _update_environment_options(self) -> None:
        if self.data is not None:
            set_environment_options(self.param.environment, self.data, self.traits)

    @cached_property
    def _group_watcher(self) -> GroupNameWatcher:
        return GroupNameWatcher(self.store, self._update_pool_options)

    def _update_pool_options(self, group_names: Sequence[str]) -> None:
        options = {} if self.data.phenotyped.all() else {"Unphenotyped lines": _UNPHENOTYPED}
        options |= create_line_set_options(self.store) | create_group_options(group_names)
        set_options(self.param.parents, {"All lines": _ALL_LINES} | options)
        set_options(self.param.second_pool, {"None": _NO_POOL} | options)
        self.sync_view()

    def _list_pool(self, choice: str) -> list[str] | None:
        """Return the IDs of the lines that the menu option `choice` names, or None for all lines or no pool."""
        if choice in self.store.line_sets:
            return self.store.line_sets[choice].line_ids
        if choice == _UNPHENOTYPED:
            return self.data.line_ids[~self.data.phenotyped].tolist()
        return self._group_watcher.list_members(choice) if choice.startswith(GROUP_PREFIX) else None

    def _get_model_settings(self) -> dict[str, Any]:
        """Return the arguments that `gpviz.report` shares with `gpviz.predict_crosses`."""
        self.data.find_trait()  # Raises `Unavailable` if there are no phenotypes.
        if not self.traits:
            raise Unavailable("no_index_traits", t"Choose at least one trait under {Option('traits')}.")
        settings = {name: getattr(self, name) for name in ("model", "transform", "environment", "group_effect")}
        weights = {trait: self.weights.get(trait, 1) for trait in self.traits}
        return {"weights": weights} | {name: value for name, value in settings.items() if value}

    def _get_cross_settings(self) -> dict[str, Any]:
        settings = self._get_model_settings()
        if list(settings["weights"].values()) == [1]:  # One trait is shown in its own units.
            settings |= {"trait": self.traits[0], "weights": None}
        settings |= {name: getattr(self, name) for name in ("n_parents", "progeny", "n_progeny", "n_selected")}
        if needs_recombination_rate(self.data.genotypes):
            settings["recombination_rate"] = self.recombination_rate
        return settings | {name: self._list_pool(getattr(self, name)) for name in ("parents", "second_pool")}

    def _get_plan_settings(self) -> dict[str, Any]:
        limits = {"size": self.size, "diversity": round(self.diversity, 6), "max_uses": self.max_uses or None}
        rules = {name: _list_crosses(getattr(self, name)) or None for name in _RULE_NAMES}
        return limits | rules | self._get_cross_settings()

    def _get_cross_options(self, task: Task) -> dict[str, Any]:
        """Return the drawing option for the selected cross, or none unless the selected lines are a candidate cross."""
        try:
            task.latest_result.locate_cross(self.selected)
        except InputError:
            return {}
        return {"parents": self.selected}

    def _filter_rules(self, name: str, is_retained: Callable[[list[str]], bool], *added: list[str]) -> None:
        setattr(self, name, _group_crosses([*filter(is_retained, _list_crosses(getattr(self, name))), *added]))

    def set_rule(self, rule: str | None, *_: Any) -> None:
        """Make the cross of the two selected lines "required" or "forbidden", or remove all rules if `rule` is None."""
        with param.parameterized.batch_call_watchers(self):
            for name in _RULE_NAMES:
                added = [self.selected] if name == rule and len(self.selected) == 2 else []
                self._filter_rules(name, lambda cross: rule is not None and set(cross) != set(self.selected), *added)

    def _create_rule_controls(self) -> list[Any]:
        def describe_rules(*rule_sets: dict[str, list[str]]) -> str:
            sentences = [
                f"{name.capitalize()}: {', '.join(map(' × '.join, _list_crosses(rules)))}."
                for name, rules in zip(_RULE_NAMES, rule_sets, strict=True)
                if rules
            ]
            return text.render_hint(" ".join(sentences) or "Click a cross in the scatter plot to require or forbid it.")

        has_no_cross = self.store.param.selected.rx.len() != 2
        options = {"variant": "outlined", "size": "small", "sizing_mode": "stretch_width", "margin": 0, "min_width": 0}
        buttons = [
            pmui.Button(
                label=label,
                on_click=partial(self.set_rule, rule),
                disabled=rule is not None and has_no_cross,
                **options,
            )
            for label, rule in (("Require", "required"), ("Forbid", "forbidden"), ("Clear", None))
        ]
        return [
            pn.Row(*buttons, sizing_mode="stretch_width", margin=0, styles={"gap": "6px"}),
            text.create_html_pane(pn.bind(describe_rules, self.param.required, self.param.forbidden)),
        ]

    def _create_cross_controls(self) -> list[Any]:
        data = self.store.param.data.rx()
        has_map = data.rx.pipe(lambda dataset: dataset is not None and bool(dataset.genotypes.chromosomes))
        needs_rate = data.rx.pipe(lambda dataset: dataset is not None and needs_recombination_rate(dataset.genotypes))
        has_environments = data.rx.pipe(lambda dataset: dataset is not None and len(dataset.environments()) > 1)
        return [
            control(self.param.traits),
            CriteriaEditor(self),
            create_control_row(self.param.parents, self.param.second_pool),
            control(self.param.n_parents),
            control(self.param.progeny, visible=has_map),
            create_control_row(self.param.n_progeny, self.param.n_selected, visible=has_map),
            control(self.param.recombination_rate, visible=needs_rate),
            create_control_row(self.param.model, self.param.transform),
            control(self.param.environment, visible=has_environments),
            control(self.param.group_effect, visible=data.rx.pipe(has_unmarked_groups)),
        ]

    def _build_cross_section(self) -> Section:
        task = self._group_watcher.watch_task(self.task(gpviz.predict_crosses, self._get_cross_settings))
        get_options = partial(self._get_cross_options, task)
        cards = [
            *(FigureCard(task, CrossPrediction, name) for name in ("mean-sd", "cross-matrix")),
            *(FigureCard(task, CrossPrediction, name, get_options) for name in ("progeny", "chromosomes")),
            FigureCard(task, CrossPrediction, "cross-table", wide=True),
        ]
        hint = text.create_hint("Click a cross in either plot to see its progeny below.")
        return Section([*self._create_cross_controls(), hint], cards)

    def _build_plan_section(self) -> Section:
        task = self._group_watcher.watch_task(self.task(gpviz.plan_matings, self._get_plan_settings))
        report_button = ReportButton(
            self.store,
            lambda: self._get_model_settings() | {"mating_plan": self._get_plan_settings()},
            self.format_option,
        )
        self.param.watch(report_button.discard_report, [name for name in self.param if name != "section"])
        self.store.param.watch(report_button.discard_report, ["data", "n_groups", "line_sets"])
        controls = [
            control(self.param.diversity, throttled=False),
            create_control_row(self.param.size, self.param.max_uses),
            text.create_hint(
                "An emphasis of 0 gives the most useful plan, and 1 the most diverse. 0 uses means no limit."
            ),
            *self._create_rule_controls(),
            *self._create_cross_controls(),
            report_button,
        ]
        cards = [
            *(FigureCard(task, MatingPlan, name) for name in ("frontier", "plan-mean-sd")),
            *(FigureCard(task, MatingPlan, name, wide=True) for name in ("mating-plan", "contributions")),
        ]
        return Section(controls, cards)
