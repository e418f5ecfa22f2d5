"""Planning a cross-validation: validating the arguments of `cv` and creating its tasks, before any model is fitted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.names import NameSelection, resolve_names, to_name_list
from gpviz.core.records import Records
from gpviz.core.registry import Registry
from gpviz.errors import InputError, Unavailable, resolve_name
from gpviz.estimates.genotypes import get_max_feature_count
from gpviz.estimates.models import choose_batch_size
from gpviz.messages import Option
from gpviz.models.base import Model
from gpviz.models.cell_baselines import MainEffect, SeparateEnvironments
from gpviz.models.model_sets import resolve_model_names
from gpviz.models.multi_trait import MULTI_TRAIT_MODEL
from gpviz.models.registry import MODELS, create_models
from gpviz.prepare.cells import build_cell_records, resolve_secondary_traits
from gpviz.prepare.stage_one import estimate_lines
from gpviz.prepare.trials import line_values
from gpviz.runtime.cache import make_cache_key
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled, track_progress
from gpviz.structure.groups import get_group_labels, select_population
from gpviz.transforms.features import Features, build_features
from gpviz.transforms.registry import TRANSFORMS
from gpviz.validation.cells import CellFoldSplitter, CellScorer, CellTrainingSplitter
from gpviz.validation.comparison import DEFAULT_PROCEDURE, DEGREES_OF_FREEDOM_LABELS, Procedure
from gpviz.validation.schemes import (
    SCHEMES,
    build_records,
    get_training_scope,
    list_supported_schemes,
    resolve_targets,
)
from gpviz.validation.scoring import Scorer, count_classes, get_true_values
from gpviz.validation.splitters import (
    RANDOM_SPLITS,
    SPLIT_LABELS,
    ForwardSplitter,
    GroupSplitter,
    RandomFoldSplitter,
    RepeatedFolds,
    Splitter,
)
from gpviz.validation.tasks import FitTask, Split
from gpviz.validation.years import iter_forward_steps

_CELL_BASELINES = {  # by learning scheme
    "within": (SeparateEnvironments, "each environment alone"),
    "across-environments": (MainEffect, "main effect"),
}


class FoldLabel(NamedTuple):
    """The identity of one fit of a cross-validation. `repeat` and `fold` count from 1."""

    trait: str
    procedure: Procedure
    repeat: int
    fold: int
    year: str | None = None  # the predicted year of a forward validation


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossValidationPlan:
    """The validated arguments of `cv`, with a task for every trait, procedure and fold."""

    traits: tuple[str, ...]
    procedure_labels: dict[Procedure, str]
    tasks: list[FitTask[FoldLabel]]
    group_dtype: pd.CategoricalDtype  # decodes each task's `scorer.group_codes`
    folds: int
    repeats: int
    split: str
    two_step: bool
    degrees_of_freedom: str
    population: str | None
    environment: str | None
    secondary_traits: tuple[str, ...]


def plan_cross_validation(
    data: Dataset,
    *,
    traits: NameSelection,
    models: NameSelection,
    transforms: NameSelection,
    folds: int,
    repeats: int,
    split: str,
    schemes: NameSelection,
    population: str | None,
    environment: str | None,
    secondary_traits: NameSelection,
    two_step: bool,
    degrees_of_freedom: str,
    kinship: str,
    shrinkage: float | None,
    n_groups: int | None,
    settings: Mapping[str, Any] | None,
    response: str | None,
    group_effect: str | None,
    seed: int,
) -> CrossValidationPlan:
    """Validate the arguments, which are those of `gpviz.cv`, and create the tasks."""
    data = data.override_settings(response, group_effect)
    traits = _resolve_traits(data, traits)
    models, transforms = resolve_model_names(models), _resolve_entry_names(transforms, TRANSFORMS, TRANSFORMS.names)
    if two_step:
        models = list(dict.fromkeys([DEFAULT_PROCEDURE.model, *models]))
        transforms = list(dict.fromkeys([DEFAULT_PROCEDURE.transform, *transforms]))
    split, repeated_folds = resolve_name(split, SPLIT_LABELS, "split"), RepeatedFolds(folds, repeats, seed)
    secondary_traits = resolve_secondary_traits(data, secondary_traits, traits)
    if secondary_traits or split == "cv2":
        models = list(dict.fromkeys([DEFAULT_PROCEDURE.model, *models, MULTI_TRAIT_MODEL]))
    models_by_name = create_models(models, settings)

    group_labels = get_group_labels(data, n_groups=n_groups)
    phenotyped_groups = group_labels[data.phenotyped]
    first_environments, *other_environments = map(data.environments, traits)
    environments = [name for name in first_environments if all(name in names for names in other_environments)]
    supported_schemes = list_supported_schemes(phenotyped_groups.nunique(), len(environments))
    if split == "forward":
        supported_schemes = list_supported_schemes(phenotyped_groups.nunique(), 1)
    schemes = _resolve_entry_names(schemes, SCHEMES, supported_schemes)
    population, environment = resolve_targets(schemes, phenotyped_groups, environments, population, environment)
    _validate_combination(split, schemes, population, two_step=two_step)
    _validate_cell_options(split, schemes, environment, secondary_traits)
    target_data = select_population(data, population, n_groups=n_groups)

    procedure_labels = _label_procedures(schemes, transforms, models_by_name)
    if split == "cv2":
        procedure_labels = _label_cell_procedures(procedure_labels)
    if split in RANDOM_SPLITS:
        fold_count = min(folds, data.n_lines)  # the splitter refuses more folds than lines
        repeat_bytes = len(procedure_labels) * (4000 * fold_count + 100 * target_data.n_lines)
        repeat_bytes += 16 * fold_count * data.n_lines
        remedy = "Use fewer repeats, traits or procedures."
        require_memory(len(traits) * repeats * repeat_bytes, "This cross-validation", remedy)

    @cache
    def get_features(has_other_populations: bool, transform: str) -> Features:
        source = data if has_other_populations else target_data
        return build_features(source.genotypes, transform, kinship=kinship, shrinkage=shrinkage)

    tasks: list[FitTask[FoldLabel]] = []
    for trait in traits:
        test_ids = line_values(data, trait, environment=environment)[target_data.line_ids].dropna().index
        test_ids = _sort_line_ids(test_ids)
        splits_by_key: dict[tuple[str, bool], list[_PlannedSplit]] = {}
        for procedure in procedure_labels:
            scope, model = get_training_scope(procedure.scheme), models_by_name[procedure.model]
            source = data if scope.has_other_populations else target_data
            uses_cells = procedure.model == MULTI_TRAIT_MODEL
            target = _Target(trait, environment, source, group_labels[source.line_ids].array.codes, test_ids)
            key = (split, True) if split == "cv2" else (procedure.scheme, uses_cells)
            if key not in splits_by_key:
                if split == "cv2":
                    splits = _plan_cell_splits(data, target, repeated_folds)
                elif split == "forward":
                    splits = _plan_forward_splits(data, target, seed, uses_cells=uses_cells)
                else:
                    records = build_records(
                        data, trait, environment, source, add_other_environments=scope.has_other_environments
                    )
                    cells = target.build_cells(data, secondary_traits) if uses_cells else None
                    splits = _plan_line_splits(data, target, split, repeated_folds, records, cells)
                splits_by_key[key] = list(splits)
            if split == "cv2" and not uses_cells:
                model = _CELL_BASELINES[procedure.scheme][0](model)
            features = get_features(scope.has_other_populations, procedure.transform)
            tasks += _create_tasks(trait, procedure, model, features, splits_by_key[key])
    return CrossValidationPlan(
        traits=traits,
        procedure_labels=procedure_labels,
        tasks=tasks,
        group_dtype=group_labels.dtype,
        folds=folds,
        repeats=repeats,
        split=split,
        two_step=two_step,
        degrees_of_freedom=resolve_name(degrees_of_freedom, DEGREES_OF_FREEDOM_LABELS, "degrees of freedom"),
        population=population,
        environment=environment,
        secondary_traits=secondary_traits,
    )


def _sort_line_ids(line_ids: pd.Index) -> pd.Index:
    """Sort `line_ids`, which makes the folds independent of the order of lines in the files."""
    return pd.Index(sorted(line_ids, key=lambda line_id: (len(line_id), line_id)))


def _resolve_traits(data: Dataset, traits: NameSelection) -> tuple[str, ...]:
    names = [data.find_trait()] if traits is None else [data.find_trait(name) for name in to_name_list(traits)]
    return tuple(resolve_names(names, data.traits, "trait"))


def _resolve_entry_names(selection: NameSelection, registry: Registry, all_names: Sequence[str]) -> list[str]:
    """Return the distinct names of `registry` in `selection`, with "all" expanded to `all_names`."""
    names = resolve_names(to_name_list(selection), [*registry.names, "all"], registry.kind)
    return list(dict.fromkeys(member for name in names for member in (all_names if name == "all" else [name])))


def _validate_combination(split: str, schemes: Sequence[str], population: str | None, *, two_step: bool) -> None:
    if split == "groups" and population is not None:
        raise InputError(
            "population_with_group_split",
            t"{Option('split', 'groups')} tests on every group, so it cannot be combined with {Option('population')}.",
        )
    if split == "forward" and any(get_training_scope(scheme).has_other_environments for scheme in schemes):
        raise InputError(
            "scheme_with_forward_split",
            t"{Option('split', 'forward')} trains on earlier years, so {Option('schemes')} cannot add environments.",
        )
    if two_step and (split != "random" or len(schemes) > 1):
        raise InputError(
            "unsupported_two_step",
            t"{Option('two_step')} needs random folds and a single learning scheme. Choose the scheme first.",
        )


def _validate_cell_options(
    split: str, schemes: Sequence[str], environment: str | None, secondary_traits: Sequence[str]
) -> None:
    if split == "cv2" and (environment is not None or schemes != [DEFAULT_PROCEDURE.scheme]):
        raise InputError(
            "unsupported_cv2",
            t"{Option('split', 'cv2')} trains and tests in all environments, so it cannot be combined with "
            t"{Option('environment')} or {Option('schemes')}.",
        )
    if secondary_traits and split in ("cv2", "forward"):
        raise InputError(
            "unsupported_secondary_traits",
            t"{Option('secondary_traits')} needs random folds or groups, got {Option('split', split)}.",
        )


def _label_cell_procedures(labels: Mapping[Procedure, str]) -> dict[Procedure, str]:
    """Return `labels` with each single-environment procedure replaced by its two baselines."""
    cell_labels = {}
    for procedure, label in labels.items():
        if procedure.model == MULTI_TRAIT_MODEL:
            cell_labels[procedure._replace(scheme="across-environments")] = label
        else:
            for scheme, (_, suffix) in _CELL_BASELINES.items():
                cell_labels[procedure._replace(scheme=scheme)] = f"{label}, {suffix}"
    return cell_labels


def _label_procedures(
    schemes: Sequence[str], transforms: Sequence[str], models: Mapping[str, Model]
) -> dict[Procedure, str]:
    """Return the display label of every combination. A model that ignores the transform runs only under Base."""
    procedures = dict.fromkeys(
        Procedure(scheme, transform if model.uses_features else DEFAULT_PROCEDURE.transform, model_name)
        for scheme in schemes
        for transform in transforms
        for model_name, model in models.items()
    )

    def format_label(procedure: Procedure) -> str:
        label = f"{TRANSFORMS[procedure.transform].label} – {MODELS[procedure.model].label}"
        if schemes == [DEFAULT_PROCEDURE.scheme]:
            return label
        scheme_label = SCHEMES[procedure.scheme].label.lower()
        return f"Learning {scheme_label}" if len(procedures) == len(schemes) > 1 else f"{label}, {scheme_label}"

    return {procedure: format_label(procedure) for procedure in procedures}


class _TrainingCells(NamedTuple):
    """The records of MT-GBLUP, and a mask of those of secondary traits."""

    records: Records
    is_secondary: BoolArray


class _Target(NamedTuple):
    """The trait, environment and lines that one learning scheme is tested on."""

    trait: str
    environment: str | None
    source: Dataset  # the lines of the features
    group_codes: IntArray  # one for each line of `source`
    test_ids: pd.Index

    def build_cells(self, data: Dataset, secondary_traits: Sequence[str] = ()) -> _TrainingCells:
        """Build the training records of MT-GBLUP from the phenotypes of `data`, with the strata that `predict` uses."""
        by_environment = self.environment is not None or not secondary_traits
        cells = build_cell_records(data, [self.trait, *secondary_traits], self.source, by_environment=by_environment)
        records = cells.select_targets(self.trait, to_name_list(self.environment))
        is_secondary = np.array([stratum.trait != self.trait for stratum in cells.strata])
        return _TrainingCells(records, is_secondary[records.index_environments()])

    def create_scorer(self, data: Dataset, records: Records, training_records: Records | None = None) -> Scorer:
        """Create the scorer of `records`, which come from the phenotypes of `data`."""
        arguments = data, self.trait, self.environment, self.source.line_ids
        return Scorer(
            records, self.group_codes, get_true_values(*arguments), count_classes(*arguments), training_records
        )


class _PlannedSplit(NamedTuple):
    """A split with the properties that the tasks of all procedures share."""

    split: Split
    scorer: Scorer
    line_count: int  # distinct training lines
    cache_key: str | None  # of the training records, the seed and the test lines
    year: str | None = None


def _plan_split(splitter: Splitter, scorer: Scorer, index: int, seed: int) -> _PlannedSplit:
    check_cancelled()
    fit_seed = int(np.random.SeedSequence([seed, *splitter.get_repeat_and_fold(index)]).generate_state(1)[0])
    split = Split(splitter, scorer.records, index, fit_seed)
    train_rows, test_rows = split.rows
    training_set = scorer.select_training_set(train_rows, fit_seed)
    line_count = np.count_nonzero(np.bincount(training_set.line))
    return _PlannedSplit(split, scorer, int(line_count), make_cache_key(training_set, scorer.records.line[test_rows]))


def _plan_splits(splitter: Splitter, scorer: Scorer, seed: int) -> Iterator[_PlannedSplit]:
    return (_plan_split(splitter, scorer, index, seed) for index in range(splitter.get_n_splits()))


def _plan_line_splits(
    data: Dataset, target: _Target, split: str, folds: RepeatedFolds, records: Records, cells: _TrainingCells | None
) -> Iterator[_PlannedSplit]:
    """Plan splits that hold out lines and score them on `records`. If `cells` are given, they are trained on."""
    test_lines = target.source.line_ids.get_indexer(target.test_ids)
    splitter: Splitter = (
        GroupSplitter(test_lines, target.group_codes[test_lines])
        if split == "groups"
        else RandomFoldSplitter(test_lines, folds)
    )
    if cells is None:
        return _plan_splits(splitter, target.create_scorer(data, records), folds.seed)
    splitter = CellTrainingSplitter(splitter, cells.records.line, cells.is_secondary)
    return _plan_splits(splitter, target.create_scorer(data, records, cells.records), folds.seed)


def _plan_cell_splits(data: Dataset, target: _Target, folds: RepeatedFolds) -> Iterator[_PlannedSplit]:
    """Plan the splits of CV2. Stage 1 is fitted in each environment, so a hidden cell affects no other environment."""
    trait, line_ids = target.trait, target.source.line_ids
    cells = build_cell_records(data, [trait], target.source)
    if len(cells.strata) < 2:
        raise Unavailable(
            "too_few_environments",
            t"{Option('split', 'cv2')} needs records of '{trait}' in two or more environments. "
            t"Load phenotypes with an environment column.",
        )
    records, names = cells.select_targets(trait), tuple(str(stratum.environment) for stratum in cells.strata)
    columns = [column for name in names if (column := get_true_values(data, trait, name, line_ids)) is not None]
    scorer = CellScorer(
        records, target.group_codes, np.column_stack(columns) if columns else None, environment_names=names
    )
    splitter = CellFoldSplitter.from_records(records, _sort_line_ids(line_ids).get_indexer(line_ids), folds)
    return _plan_splits(splitter, scorer, folds.seed)


def _plan_forward_splits(data: Dataset, target: _Target, seed: int, *, uses_cells: bool) -> Iterator[_PlannedSplit]:
    """Yield one split for each year. Stage 1 is fitted separately to the earlier years and to that year."""
    trait, environment, source = target.trait, target.environment, target.source
    steps = list(iter_forward_steps(data, trait, environment, source.line_ids))
    for fold, step in enumerate(track_progress(steps, "Line values by year"), 1):
        if uses_cells:
            training_records = target.build_cells(step.training_data).records
        else:
            training_records = build_records(step.training_data, trait, environment, source)
        records = estimate_lines(step.test_data, trait, environments=environment).build_records(source.line_ids)
        test_lines = source.line_ids.get_indexer(target.test_ids[target.test_ids.isin(step.new_line_ids)])
        if len(test_lines := test_lines[np.isin(test_lines, records.line)]):
            splitter = ForwardSplitter(test_lines, len(training_records), fold)
            scorer = target.create_scorer(step.test_data, records, training_records)
            yield _plan_split(splitter, scorer, 0, seed)._replace(year=step.year)


def _create_tasks(
    trait: str,
    procedure: Procedure,
    model: Model,
    features: Features,
    planned_splits: Sequence[_PlannedSplit],
) -> Iterator[FitTask[FoldLabel]]:
    procedure_key = make_cache_key("cross-validation", model, features)
    n_features = get_max_feature_count(features.genotypes, procedure.transform)
    for split, scorer, line_count, split_key, year in planned_splits:
        row_count, is_stacked = len(split.rows[0]), scorer.records.environment is not None
        yield FitTask(
            label=FoldLabel(trait, procedure, *split.splitter.get_repeat_and_fold(split.index), year),
            model=model,
            features=features,
            transform=procedure.transform,
            split=split,
            scorer=scorer,
            n_train=line_count,
            cache_key=procedure_key and make_cache_key(procedure_key, split_key),
            batch_key=(trait, procedure),
            max_batch_size=choose_batch_size(model, row_count, n_features, len(planned_splits), is_stacked=is_stacked),
        )
