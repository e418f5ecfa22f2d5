"""The settings and sections of the Selection page."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import panel_material_ui as pmui
import param

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.errors import Unavailable
from gpviz.estimates import estimate_runtime
from gpviz.io.id_lists import read_ids
from gpviz.io.sources import Upload
from gpviz.models.registry import MODELS
from gpviz.selection.candidates import resolve_candidates
from gpviz.selection.environment_criteria import EnvironmentCriterion, list_environment_criteria
from gpviz.selection.prediction import Prediction
from gpviz.selection.shortlist import GOALS, Shortlist, get_default_size
from gpviz.selection.targets import resolve_prediction_model
from gpviz.transforms.registry import TRANSFORMS
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.activity import Activity
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control, create_control_row, set_options
from gpviz_dashboard.frame.drop_zone import DropZone
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.frame.task import Task
from gpviz_dashboard.pages.menus import (
    ALL,
    GROUP_EFFECT_OPTIONS,
    GROUP_PREFIX,
    GroupNameWatcher,
    create_group_options,
    has_unmarked_groups,
    set_environment_options,
)
from gpviz_dashboard.pages.selection.criteria import CriteriaEditor, TraitValues
from gpviz_dashboard.pages.selection.hybrids import build_hybrid_section
from gpviz_dashboard.pages.selection.report_button import ReportButton
from gpviz_dashboard.store import SET_PREFIX

_AUTOMATIC_MODEL = "auto"  # MT-GBLUP for chosen environments or secondary traits, and otherwise GBLUP
_DETERMINISTIC_MODEL_PREFIXES = ("gblup", "rkhs", "qtl", "qgblup", "mt-gblup", _AUTOMATIC_MODEL)
_CANDIDATE_SET_NAME = "My candidates"
_MAX_ENVIRONMENT_CRITERIA = 500  # With more, the menus offer instability but no single environments.
_MIN_UNPHENOTYPED_CANDIDATES = 5  # With fewer unphenotyped lines, the default is to select among all lines.


class _FitKey(NamedTuple):
    """The settings that identify one model fit. None stands for the default of `gpviz.predict`."""

    trait: str
    model: str | None
    transform: str | None
    environment: str | None
    target_environments: tuple[str, ...] | None
    by_environment: bool | None
    secondary_traits: tuple[str, ...] | None
    group_effect: str | None
    seed: int | None


def _get_fit_keys(settings: dict[str, Any]) -> set[_FitKey]:
    """Return the fits that `gpviz.predict` or `gpviz.shortlist` needs for `settings`."""
    values = map(settings.get, _FitKey._fields[1:])
    model_settings: list[Any] = [tuple(value) if isinstance(value, list) else value for value in values]
    return {_FitKey(trait, *model_settings) for trait in settings.get("weights") or settings["traits"]}


def _has_environments(data: Dataset | None) -> bool:
    return data is not None and len(data.environments()) > 1


def _is_yield_trait(trait: str) -> bool:
    """Return True if `trait` is named as a yield, the only trait whose desired direction can be assumed."""
    return "yield" in trait.casefold()


class SelectionPage(Page):
    """The page that ranks candidates by a selection index over their genomic estimated breeding values."""

    question = "Which candidates do I keep?"

    weights = TraitValues(
        {}, label="Weight", doc="Each trait's index weight: negative if lower is better, 1 if absent."
    )
    at_least = TraitValues({}, label="At least", doc="Lower culling limits.")
    at_most = TraitValues({}, label="At most", doc="Upper culling limits.")
    traits = param.ListSelector([], label="Traits in the index")
    among = param.Selector(label="Candidates")
    goal = param.Selector(
        default="parents",
        objects={f"{goal.label} ({goal.value_name})": name for name, goal in GOALS.items()},
        label="Goal",
        doc="The genotypic value adds what a tested line's own records show beyond its markers.",
    )
    size = param.Integer(5, bounds=(1, 1_000_000), label="Lines to keep")
    family_cap = param.Integer(0, bounds=(0, 1_000_000), label="Family cap", doc="0 means no cap.")
    x = param.Selector(label="Horizontal axis")
    y = param.Selector(label="Vertical axis")
    trait = param.Selector(label="Trait")
    model = param.Selector(label="Model")
    transform = param.Selector(label="Transform")
    environment = param.Selector(label="Environment")
    target_environments = param.ListSelector(
        [], label="Target environments", doc="Lines are ranked by their mean over these. None means all."
    )
    by_environment = param.Boolean(False, label="Every line in every environment")
    secondary_traits = param.ListSelector(
        [], label="Secondary traits", doc="Traits that are measured on the candidates, and help to predict the others."
    )
    group_effect = param.Selector(objects=GROUP_EFFECT_OPTIONS, label="Group differences")
    seed = param.Integer(0, bounds=(0, 2**31), label="Seed")

    def __init__(self, *args: Any, **settings: Any) -> None:
        self._panel_count = -1  # The value of `Store.panel_count` for which the defaults were set.
        self._completed_fits: set[_FitKey] = set()
        self._criteria: dict[str, EnvironmentCriterion] = {}
        super().__init__(*args, **settings)

    @property
    def parameters_by_option(self) -> dict[str, str]:
        return {"candidates": "among", "traits": "trait" if self.section == "Predictions" else "traits"}

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {
            "Shortlist": self._build_shortlist_section,
            "Trade-offs": self._build_trade_off_section,
            "Predictions": self._build_prediction_section,
            "Hybrids": partial(build_hybrid_section, self),
        }

    def adapt_to_data(self, data: Dataset) -> None:
        traits = sorted(data.traits, key=_is_yield_trait, reverse=True)
        criteria = list_environment_criteria(data)
        if len(criteria) > _MAX_ENVIRONMENT_CRITERIA:
            criteria = {name: criterion for name, criterion in criteria.items() if criterion.environment is None}
        self._criteria = criteria
        set_options(self.param.trait, data.traits, *traits[:1])
        for name, default in (("x", traits[:1]), ("y", [*traits, *criteria][1:2])):
            set_options(self.param[name], [*data.traits, *criteria], *default)
        set_options(self.param.traits, [*data.traits, *criteria], list(filter(_is_yield_trait, traits[:1])))
        set_options(self.param.model, {"Automatic": _AUTOMATIC_MODEL} | MODELS.names_by_label)
        set_options(self.param.transform, TRANSFORMS.names_by_label)
        self._update_environment_options()
        if not has_unmarked_groups(data):
            self.group_effect = None
        self._completed_fits = set()
        self._group_watcher.refresh()

    @param.depends("trait", "traits", "section", watch=True)
    def _update_environment_options(self) -> None:
        if self.data is not None:
            names = [self.trait] if self.section == "Predictions" else self.traits
            traits = [self._criteria[name].trait if name in self._criteria else name for name in names]
            with param.parameterized.batch_call_watchers(self):
                set_environment_options(self.param.environment, self.data, traits)
                environments = [name for name in self.param.environment.objects if name != ALL]
                set_options(self.param.target_environments, environments, [])
                set_options(self.param.secondary_traits, [name for name in self.data.traits if name not in traits], [])

    @cached_property
    def _group_watcher(self) -> GroupNameWatcher:
        return GroupNameWatcher(self.store, self._update_candidate_options)

    def _update_candidate_options(self, group_names: Sequence[str]) -> None:
        """Set the choices of `among` to the non-empty sets of lines, and keep the current one if it is among them."""
        unphenotyped_count, line_count = int((~self.data.phenotyped).sum()), self.data.n_lines
        options = {f"Unphenotyped lines ({unphenotyped_count:,})": "unphenotyped"} if unphenotyped_count else {}
        options[f"All lines ({line_count:,})"] = "all"
        options |= {f"{label} ({len(ids):,})": value for value, (label, ids) in self.store.line_sets.items()}
        default = "unphenotyped" if unphenotyped_count >= _MIN_UNPHENOTYPED_CANDIDATES else "all"
        set_options(self.param.among, options | create_group_options(group_names), default)
        if self._panel_count != self.store.panel_count:
            self._panel_count = self.store.panel_count
            self.param.update(
                among=default, size=get_default_size(line_count if default == "all" else unphenotyped_count)
            )
        self.sync_view()

    def _list_candidates(self) -> list[str] | None:
        """Return the IDs of the set, batch or group that `among` names, or None for any other choice."""
        if self.among in self.store.line_sets:
            return self.store.line_sets[self.among].line_ids
        return self._group_watcher.list_members(self.among) if self.among.startswith(GROUP_PREFIX) else None

    @param.depends("weights", watch=True)
    def _select_weighted_traits(self) -> None:
        if traits := [trait for trait in self.weights if trait in self.param.traits.objects]:
            self.traits = traits

    @param.depends("traits", watch=True)
    def _set_instability_weights(self) -> None:
        """Give a newly chosen instability the weight -1, since the default of 1 would select unstable lines."""
        names = [name for name in self.traits if name in self._criteria and self._criteria[name].environment is None]
        if not self.weights.keys() >= set(names):
            self.param.update(
                weights={name: self.weights.get(name, -1 if name in names else 1) for name in self.traits}
            )

    @param.depends("traits", watch=True)
    def _update_trade_off_axes(self) -> None:
        """Set `x` and `y` to the first two traits of the index. With one trait, `y` keeps another trait if it can."""
        if self.traits:
            first_trait, *other_traits = dict.fromkeys([*self.traits, self.y, self.x])
            self.param.update(x=first_trait, y=other_traits[0] if other_traits else first_trait)

    def _get_prediction_settings(self) -> dict[str, Any]:
        """Return the non-default arguments of `gpviz.predict`, except for `traits`."""
        self.data.find_trait()  # Raises `Unavailable` if there are no phenotypes.
        settings = {
            "model": None if self.model == _AUTOMATIC_MODEL else self.model,
            "transform": None if self.transform == "base" else self.transform,
            "environment": self.environment,
            "target_environments": None if self.environment else list(self.target_environments),
            "secondary_traits": list(self.secondary_traits),
            "group_effect": self.group_effect,
            "seed": self.seed,
            "candidates": self._list_candidates(),
        }
        return {name: value for name, value in settings.items() if value}

    def _get_trait_settings(self) -> dict[str, Any]:
        """Return the arguments of `gpviz.predict` for the Predictions section."""
        settings = {"traits": [self.trait], **self._get_prediction_settings()}
        return settings | {"by_environment": True} if self.by_environment and _has_environments(self.data) else settings

    def _get_shortlist_settings(self, *plotted_traits: str) -> dict[str, Any]:
        """Return the arguments of `gpviz.shortlist`. Any of `plotted_traits` outside the index gets the weight 0."""
        prediction_settings = self._get_prediction_settings()
        if secondary_traits := [
            name for name in prediction_settings.pop("secondary_traits", ()) if name not in plotted_traits
        ]:
            prediction_settings["secondary_traits"] = secondary_traits
        if not self.traits:
            raise Unavailable(
                "no_index_traits",
                t"Choose the traits for the selection index, and for each one whether higher or lower is better.",
            )
        limits = {
            name: {trait: limit for trait, limit in getattr(self, name).items() if trait in self.traits} or None
            for name in ("at_least", "at_most")
        }
        return {
            "weights": dict.fromkeys(plotted_traits, 0) | {trait: self.weights.get(trait, 1) for trait in self.traits},
            "size": self.size,
            **limits,
            "family_cap": self.family_cap or None,
            "n_groups": self.store.n_groups,
            "among": "all" if self.among == "all" else "candidates",
            **({"goal": self.goal} if self.goal != "parents" else {}),
            **prediction_settings,
        }

    def _create_prediction_task(self, function: Callable[..., Any], get_settings: Callable[[], dict[str, Any]]) -> Task:
        """Create a task whose runtime estimate counts only new fits, since new weights or limits refit nothing."""

        def compute_result(data: Dataset, **settings: Any) -> Any:
            completed_fits = self._completed_fits  # `adapt_to_data` may replace the set while `function` runs.
            result = function(data, **settings)
            prediction = getattr(result, "prediction", result)
            _ = prediction.lines, prediction.disagreements  # Computes them here instead of on the render thread.
            completed_fits |= _get_fit_keys(settings)
            return result

        def estimate_seconds() -> float:
            settings = get_settings()
            new_traits = [key.trait for key in _get_fit_keys(settings) - self._completed_fits]
            if not new_traits:
                return 0.0
            return estimate_runtime(
                gpviz.predict,
                self.data,
                traits=new_traits,
                model=resolve_prediction_model(
                    self.data,
                    settings.get("model"),
                    has_environments=bool(settings.keys() & {"environment", "target_environments", "by_environment"}),
                    has_secondary=settings.get("model") is None and "secondary_traits" in settings,
                ),
                transform=self.transform,
                reuses_kernel=any(key.transform == settings.get("transform") for key in self._completed_fits),
            )

        return self._group_watcher.watch_task(self.task(compute_result, get_settings, estimate=estimate_seconds))

    def _create_index_controls(self) -> list[Any]:
        return [
            control(self.param.traits),
            CriteriaEditor(self),
            control(self.param.among),
            control(self.param.goal, visible=self.param.among.rx() != "unphenotyped"),
            create_control_row(self.param.size, self.param.family_cap),
            text.create_hint("The family cap limits the lines kept from each group. 0 means no limit."),
        ]

    def _create_model_controls(self) -> list[Any]:
        data, model = self.store.param.data.rx(), self.param.model.rx()
        has_environments = data.rx.pipe(_has_environments)
        has_several_traits = data.rx.pipe(lambda dataset: dataset is not None and len(dataset.traits) > 1)
        is_stochastic = model.rx.pipe(lambda name: not str(name).startswith(_DETERMINISTIC_MODEL_PREFIXES))
        return [
            create_control_row(self.param.model, self.param.transform),
            control(self.param.environment, visible=has_environments),
            control(
                self.param.target_environments, visible=has_environments.rx.and_(self.param.environment.rx().rx.not_())
            ),
            control(self.param.secondary_traits, visible=has_several_traits),
            control(self.param.group_effect, visible=data.rx.pipe(has_unmarked_groups)),
            control(self.param.seed, visible=is_stochastic),
        ]

    def _build_shortlist_section(self) -> Section:
        task = self._create_prediction_task(gpviz.shortlist, self._get_shortlist_settings)
        report_button = ReportButton(self.store, self._get_shortlist_settings, self.format_option)
        report_parameters = [
            name for name in self.param if name not in ("section", "x", "y", "trait", "by_environment")
        ]
        self.param.watch(report_button.discard_report, report_parameters)
        self.store.param.watch(report_button.discard_report, ["data", "n_groups", "line_sets"])
        figure_names = "index-ranking", "shortlist", "expected-gain", "shortlist-pca"
        cards = [FigureCard(task, Shortlist, name) for name in figure_names]
        return Section([*self._create_index_controls(), *self._create_model_controls(), report_button], cards)

    def _build_trade_off_section(self) -> Section:
        task = self._create_prediction_task(gpviz.shortlist, lambda: self._get_shortlist_settings(self.x, self.y))
        cards = [
            FigureCard(task, Shortlist, "trade-off", lambda: {"x": self.x, "y": self.y}, wide=True),
            FigureCard(task, Shortlist, "all-ranked", wide=True),
        ]
        return Section([*self.create_controls("x", "y"), *self._create_index_controls()], cards)

    def _build_prediction_section(self) -> Section:
        task = self._create_prediction_task(gpviz.predict, self._get_trait_settings)
        controls = [
            control(self.param.trait),
            *self._create_model_controls(),
            control(self.param.by_environment, visible=self.store.param.data.rx().rx.pipe(_has_environments)),
            text.create_hint("A GEBV is a genomic estimated breeding value."),
            *self._create_candidate_controls(),
        ]
        cards = [
            FigureCard(task, Prediction, "predictions"),
            FigureCard(task, Prediction, "candidates-pca"),
            FigureCard(task, Prediction, "prediction-table", wide=True),
        ]
        return Section(controls, cards)

    def _create_candidate_controls(self) -> list[Any]:
        read_activity = self.store.add_disposable(Activity(self.store.ui, self.format_option))
        self.store.param.watch(lambda _: read_activity.reset(), "data")

        def handle_upload(uploads: list[Upload]) -> None:
            read_activity.start_job(partial(_read_candidate_ids, self.data, uploads), self._set_candidates)

        selection_button = pmui.Button(
            label="Use the selected lines",
            variant="outlined",
            size="small",
            disabled=self.store.param.selected.rx.len() == 0,
            on_click=lambda _: self._set_candidates(self.store.selected),
            sizing_mode="stretch_width",
            margin=0,
        )
        return [
            text.create_heading("My candidates"),
            DropZone("Lists of line IDs", handle_upload),
            read_activity.create_status_bar(),
            selection_button,
            control(self.param.among),
            text.create_hint("To predict newly genotyped lines, add them on the Data page, under Your files."),
        ]

    def _set_candidates(self, line_ids: Iterable[str]) -> None:
        self.store.save_line_set(_CANDIDATE_SET_NAME, line_ids := list(line_ids))
        self.param.update(among=SET_PREFIX + _CANDIDATE_SET_NAME, size=min(self.size, len(line_ids)))


def _read_candidate_ids(data: Dataset, uploads: list[Upload]) -> list[str]:
    """Return the IDs of the lines of `data` that `uploads` list. Raise `InputError` for an unknown ID."""
    listed_ids = [line_id for upload in uploads for line_id in read_ids(upload, data.line_ids)]
    return list(data.line_ids[resolve_candidates(data, listed_ids)[1]])
