"""The Accuracy page: cross-validation of transforms, models and learning schemes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import panel as pn
import param

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.kernels.additive import KINSHIPS
from gpviz.models.model_sets import resolve_model_names
from gpviz.models.registry import MODELS, has_setting
from gpviz.transforms.registry import TRANSFORMS
from gpviz.validation.comparison import DEGREES_OF_FREEDOM_LABELS
from gpviz.validation.cross_validation import preview_cv
from gpviz.validation.cv_result import CrossValidation
from gpviz.validation.splitters import MIN_TEST_LINES, RANDOM_SPLITS, SPLIT_LABELS
from gpviz.validation.years import list_years
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import control, create_control_row, set_options
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.frame.task import Preview
from gpviz_dashboard.pages.menus import (
    ALL,
    GROUP_EFFECT_OPTIONS,
    GroupNameWatcher,
    create_line_set_options,
    create_name_options,
    has_unmarked_groups,
    set_environment_options,
)

# Above either threshold, the page opens with cheaper settings.
_LARGE_LINE_COUNT = 1000
_LARGE_GENOTYPE_COUNT = 5e7

_MODEL_SETS = {"The LD paper's nine": "ld-paper", "The six kernel models": "kernel", "All, including your own": "all"}
_SECONDARY_TRAIT_SPLITS = ("random", "groups")
_WIDE_FIGURES = ("abilities", "schemes", "observed", "transform-by-model", "comparisons")


class AccuracyPage(Page):
    """The page that runs `gpviz.cv` to compare procedures, transform x model grids and learning schemes."""

    question = "How well can lines be predicted, and by which procedure?"

    trait = param.Selector(label="Trait")
    models = param.ListSelector([], label="Models")
    transforms = param.ListSelector([], label="Transforms")
    secondary_traits = param.ListSelector(
        [], label="Secondary traits", doc="Traits that MT-GBLUP also sees on the test lines."
    )
    split = param.Selector(label="Validation")
    folds = param.Integer(5, bounds=(2, 50), label="Folds")
    repeats = param.Integer(10, bounds=(1, 100), label="Repeats")
    population = param.Selector(label="Population")
    environment = param.Selector(label="Environment")
    kinship = param.Selector(objects=KINSHIPS.names_by_label, label="Kinship")
    shrinkage = param.Number(0, bounds=(0, 1), step=0.1, label="Cor shrinkage")
    tuning = param.Selector(objects={"REML": "reml", "GCV": "gcv"}, label="RKHS bandwidth tuning")
    chains = param.Selector(objects={"Until converged": "auto", "As in the LD paper": "paper"}, label="Gibbs chains")
    degrees_of_freedom = param.Selector(
        objects={label: name for name, label in DEGREES_OF_FREEDOM_LABELS.items()}, label="Degrees of freedom"
    )
    group_effect = param.Selector(objects=GROUP_EFFECT_OPTIONS, label="Group differences")
    seed = param.Integer(0, bounds=(0, 2**31), label="Seed")

    grid_models = param.Selector(objects=_MODEL_SETS, label="Models")
    grid_degrees_of_freedom = param.Selector(
        default="paper",
        objects={label: name for name, label in DEGREES_OF_FREEDOM_LABELS.items()},
        label="Degrees of freedom",
    )
    two_step = param.Boolean(True, label="Two-step selection")

    scheme_model = param.Selector(label="Model")
    target_population = param.Selector(label="Target population")
    target_environment = param.Selector(label="Target environment")

    _has_environments = param.Boolean(False)
    _data_defaults: dict[str, Any] | None = None

    def adapt_to_data(self, data: Dataset) -> None:
        phenotyped_count = int(data.phenotyped.sum())
        is_large = phenotyped_count > _LARGE_LINE_COUNT or data.n_lines * data.n_markers > _LARGE_GENOTYPE_COUNT
        has_map = bool(data.genotypes.chromosomes)
        transforms = {entry.label: entry.name for entry in TRANSFORMS if has_map or entry.name in ("base", "pca")}
        set_options(self.param.trait, data.traits)
        set_options(self.param.models, MODELS.names_by_label, ["gblup"])
        set_options(self.param.transforms, transforms, ["base"])
        set_options(self.param.scheme_model, MODELS.names_by_label)
        if not has_unmarked_groups(data):
            self.group_effect = None
        self._group_watcher.refresh()
        self._update_environment_options()
        defaults = {
            "transforms": ["base", "cor"] if has_map and not is_large else ["base"],
            "folds": max(2, min(5, phenotyped_count // MIN_TEST_LINES)),
            "repeats": 1 if phenotyped_count > _LARGE_LINE_COUNT else 10,
        }
        if defaults != self._data_defaults:  # new data with the same defaults keeps the user's settings
            self._data_defaults = defaults
            self.param.update(defaults)

    @param.depends("trait", watch=True)
    def _update_environment_options(self) -> None:
        phenotypes, environments = self.data.phenotypes, self.data.environments(self.trait)
        largest_environment = None  # the default target, since a small one hides the differences between schemes
        if phenotypes is not None and environments:
            layout = phenotypes.layout[phenotypes.values[self.trait].notna()]
            largest_environment = layout.groupby("environment", observed=True)["line"].nunique()[environments].idxmax()
        with param.parameterized.batch_call_watchers(self):
            self._has_environments = set_environment_options(self.param.environment, self.data, [self.trait])
            target_options = create_name_options(environments) or {"The only one": ALL}
            set_options(self.param.target_environment, target_options, largest_environment)
            has_years = phenotypes is not None and len(list_years(self.data, self.trait)) > 1
            is_supported = {"forward": has_years, "cv2": self._has_environments}
            splits = {label: name for name, label in SPLIT_LABELS.items() if is_supported.get(name, True)}
            set_options(self.param.secondary_traits, [name for name in self.data.traits if name != self.trait], [])
            set_options(self.param.split, splits)

    @cached_property
    def _group_watcher(self) -> GroupNameWatcher:
        return GroupNameWatcher(self.store, self._update_group_options)

    def _update_group_options(self, group_names: Sequence[str]) -> None:
        groups, line_sets = create_name_options(group_names), create_line_set_options(self.store)
        # A target set replaces the groups, so that their effect could not be fitted.
        needs_groups = self.data.group_effect != "none" and (self.data.group_effect or has_unmarked_groups(self.data))
        with param.parameterized.batch_call_watchers(self):
            set_options(self.param.population, {"All lines": ALL} | groups | line_sets)
            targets = groups if needs_groups else groups | line_sets
            set_options(self.param.target_population, {"The largest group": ALL} | targets)

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {
            "Compare": self._build_compare_section,
            "Transform × model": self._build_grid_section,
            "Learning schemes": self._build_schemes_section,
        }

    @property
    def parameters_by_option(self) -> Mapping[str, str]:
        section_parameters = {
            "Transform × model": {"models": "grid_models", "degrees_of_freedom": "grid_degrees_of_freedom"},
            "Learning schemes": {
                "models": "scheme_model",
                "population": "target_population",
                "environment": "target_environment",
            },
        }
        return {"traits": "trait", "sweeps": "chains", **section_parameters.get(self.section, {})}

    def _get_cv_settings(self, models: list[str], transforms: list[str], **overrides: Any) -> dict[str, Any]:
        """Return the keyword arguments of `gpviz.cv` for `models`, `transforms` and the current controls."""
        self.data.require_line_records()
        model_settings = {"tuning": "gcv"} if self.tuning == "gcv" and has_setting(models, "tuning") else {}
        if self.chains == "paper" and has_setting(models, "sweeps"):
            model_settings |= {"sweeps": "paper", "r2": "paper"}
        return {
            "traits": self.data.find_trait(self.trait),
            "models": list(models),
            "transforms": list(transforms),
            "folds": self.folds,
            "repeats": self.repeats,
            "population": self.population or None,
            "environment": self.environment or None,
            "kinship": self.kinship,
            "shrinkage": (round(self.shrinkage, 6) or None) if "cor" in transforms else None,
            "n_groups": self.store.n_groups,
            "settings": model_settings or None,
            "degrees_of_freedom": self.degrees_of_freedom,
            "group_effect": self.group_effect,
            "seed": self.seed,
            **overrides,
        }

    def _create_cards(self, get_settings: Callable[[], dict[str, Any]], *figure_names: str) -> list[FigureCard]:
        """Create a card for each of `figure_names`, all showing one `gpviz.cv` task."""
        task = self._group_watcher.watch_task(self.task(gpviz.cv, get_settings, preview=_compute_preview))
        return [FigureCard(task, CrossValidation, name, wide=name in _WIDE_FIGURES) for name in figure_names]

    def _create_model_controls(self, models: Any) -> list[Any]:
        """Create the model settings' controls. Each is visible if one of `models`, a reactive list, has its setting."""
        return [
            control(self.param.tuning, visible=models.rx.pipe(has_setting, "tuning")),
            control(self.param.chains, visible=models.rx.pipe(has_setting, "sweeps")),
        ]

    def _create_group_effect_control(self) -> Any:
        return control(self.param.group_effect, visible=self.store.param.data.rx().rx.pipe(has_unmarked_groups))

    def _create_fold_controls(self, **options: Any) -> pn.Row:
        return create_control_row(self.param.folds, self.param.repeats, self.param.seed, **options)

    def _build_compare_section(self) -> Section:
        def get_settings() -> dict[str, Any]:
            overrides: dict[str, Any] = {"groups": {"population": None}, "cv2": {"environment": None}}.get(
                self.split, {}
            )
            if self.secondary_traits and self.split in _SECONDARY_TRAIT_SPLITS:
                overrides["secondary_traits"] = list(self.secondary_traits)
            return self._get_cv_settings(self.models, self.transforms, split=self.split, **overrides)

        def get_forward_settings() -> dict[str, Any]:
            return self._get_cv_settings(self.models, self.transforms, split="forward")

        is_random_split = self.param.split.rx().rx.in_(RANDOM_SPLITS)
        has_several_traits = self.store.param.data.rx().rx.pipe(lambda data: data is not None and len(data.traits) > 1)
        controls = [
            *self.create_controls("trait", "models", "transforms", "split"),
            self._create_group_effect_control(),
            self._create_fold_controls(visible=is_random_split),
            control(self.param.degrees_of_freedom, visible=is_random_split),
            control(self.param.population, visible=self.param.split.rx() != "groups"),
            control(
                self.param.environment,
                visible=self.param._has_environments.rx().rx.and_(self.param.split.rx() != "cv2"),
            ),
            control(
                self.param.secondary_traits,
                visible=has_several_traits.rx.and_(self.param.split.rx().rx.in_(_SECONDARY_TRAIT_SPLITS)),
            ),
            control(self.param.kinship),
            *self._create_model_controls(self.param.models.rx()),
            control(self.param.shrinkage, visible=self.param.transforms.rx().rx.pipe(lambda names: "cor" in names)),
        ]
        observed_card, comparisons_card = self._create_cards(get_settings, "observed", "comparisons")
        abilities_card = FigureCard(observed_card.task, CrossValidation, "abilities")  # shares its row with "years"
        years_cards = self._create_cards(get_forward_settings, "years")
        return Section(controls, [abilities_card, *years_cards, observed_card, comparisons_card])

    def _build_grid_section(self) -> Section:
        def get_settings() -> dict[str, Any]:
            models = resolve_model_names(self.grid_models)
            overrides = {"two_step": self.two_step, "degrees_of_freedom": self.grid_degrees_of_freedom}
            return self._get_cv_settings(models, self.param.transforms.objects, **overrides)

        controls = [
            *self.create_controls("trait", "grid_models", "two_step", "grid_degrees_of_freedom"),
            self._create_group_effect_control(),
            self._create_fold_controls(),
            control(self.param.population),
            control(self.param.environment, visible=self.param._has_environments),
            *self.create_controls("kinship", "tuning", "chains", "shrinkage"),
        ]
        cards = self._create_cards(get_settings, "transform-by-model", "abilities", "observed", "comparisons")
        return Section(controls, cards)

    def _build_schemes_section(self) -> Section:
        def get_settings() -> dict[str, Any]:
            targets = {"population": self.target_population or None, "environment": self.target_environment or None}
            if self.target_population in self.store.line_sets:
                targets["group_effect"] = "none"
            return self._get_cv_settings([self.scheme_model], ["base"], schemes="all", **targets)

        controls = [
            *self.create_controls("trait", "target_population"),
            control(self.param.target_environment, visible=self.param._has_environments),
            control(self.param.scheme_model),
            self._create_group_effect_control(),
            self._create_fold_controls(),
            *self.create_controls("degrees_of_freedom", "kinship"),
            *self._create_model_controls(self.param.scheme_model.rx().rx.pipe(lambda name: [name])),
        ]
        return Section(controls, self._create_cards(get_settings, "schemes", "abilities", "comparisons"))


def _compute_preview(data: Dataset, **settings: Any) -> Preview:
    result, seconds = preview_cv(data, **settings)
    return result if len(result.table) else None, seconds, f"the remaining {result.pending_count:,} fits"
