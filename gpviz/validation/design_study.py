"""The comparison of training-set sampling methods by the predictive ability of their sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.names import resolve_names, to_name_list
from gpviz.core.provenance import record_provenance
from gpviz.errors import resolve_name, validate_integer
from gpviz.models.base import Model
from gpviz.models.model_sets import resolve_model_names
from gpviz.models.registry import create_models
from gpviz.prepare.trials import line_values
from gpviz.runtime.cache import make_cache_key
from gpviz.runtime.memory import require_memory
from gpviz.sampling.base import create_rng
from gpviz.sampling.pool import LineSelection, Pool
from gpviz.sampling.sizes import Sizes
from gpviz.structure.groups import get_group_labels
from gpviz.transforms.features import Features, build_features
from gpviz.validation import design_plan
from gpviz.validation.design_splitter import TrainingSetSplitter
from gpviz.validation.design_study_result import DesignStudy
from gpviz.validation.design_tables import SCORING_LABELS, DesignLabel
from gpviz.validation.engine import Study
from gpviz.validation.schemes import build_records
from gpviz.validation.scoring import Scorer
from gpviz.validation.tasks import FitTask, Scores, Split


@record_provenance
def compare_designs(
    data: Dataset,
    traits: str | Sequence[str] | None = None,
    *,
    methods: str | Sequence[str] | None = None,
    sizes: Sizes = None,
    models: str | Sequence[str] = "gblup",
    realizations: int = 20,
    score_on: str | Sequence[str] = "common",
    test_size: int | None = None,
    sets: Mapping[str, Sequence[str]] | None = None,
    targets: LineSelection = None,
    include: LineSelection = None,
    exclude: LineSelection = None,
    environment: str | None = None,
    kinship: str = "vanraden",
    settings: Mapping[str, Any] | None = None,
    h2: float | None = None,
    n_groups: int | None = None,
    response: str | None = None,
    group_effect: str | None = None,
    seed: int = 0,
) -> DesignStudy:
    """Draw training sets by each method and size, fit each model to them, and score its predictions.

    Only lines with a value for every one of `traits` take part. Every fit is cached, so an interrupted or enlarged
    study computes only the new fits.

    Parameters
    ----------
    data : Dataset
        Genotypes and phenotypes.
    traits : str or sequence of str, optional
        The traits to predict. They share their training sets. By default the first trait.
    methods : str or sequence of str, optional
        Sampling methods: "u" (uniform), "su" (stratified uniform), "cd" (CDmean), "s" (stratified), "r" (random),
        "best" (optimized) and "best-targeted" (optimized for the genotypes of the common test set). By default all.
    sizes : int or sequence of int, optional
        The numbers of training lines. By default those of 50, 100, 150, 200 and 300 that fit the data, or three evenly
        spaced sizes for a small panel.
    models : str or sequence of str, default "gblup"
        Registered model names, or "ld-paper", "kernel" or "all".
    realizations : int, default 20
        The number of training sets drawn for each method and size.
    score_on : str or sequence of str, default "common"
        "common" holds out a test set in each realization, before any method selects lines. "leftover" tests each set
        on the lines outside it, as the coverage paper does, which favors a method that leaves easy lines. Give both to
        compare them.
    test_size : int, optional
        The number of lines in the common test set. By default a fifth of the lines.
    sets : mapping of str to sequence of str, optional
        Your own training sets, as line IDs by name. Their lines are never in the common test set, and the methods also
        run at their sizes.
    targets : str or sequence of str, optional
        The lines to test on, as IDs or a group name. By default all lines.
    include : str or sequence of str, optional
        Lines that every sampled training set contains, as IDs or a group name.
    exclude : str or sequence of str, optional
        Lines that no sampled training set contains, as IDs or a group name.
    environment : str, optional
        The environment whose line values are used. By default the values over all environments.
    kinship : str, default "vanraden"
        The kinship matrix of the models: "vanraden" or "astle-balding".
    settings : mapping, optional
        Model settings. Each model takes those that it has.
    h2 : float, optional
        The heritability that the "cd" and "best" methods assume. By default each method's own.
    n_groups : int, optional
        Infer this many groups from the markers instead of using the groups of `data`.
    response : str, optional
        The line values: "blue" for weighted BLUEs, or "blup". By default that of `data`.
    group_effect : str, optional
        The meaning of differences between groups that the markers do not explain: "genetic", "environment" or "none".
        By default that of `data`.
    seed : int, default 0
        The seed of the test sets, the samplers and the stochastic models.

    Returns
    -------
    DesignStudy
        The predictive ability of every fit, with means and tests against random sampling.

    Raises
    ------
    InputError
        `unknown_name`, `unknown_line_ids` or `empty_selection` for a name or list; `invalid_integer` for
        `realizations`; `training_size_out_of_range`, `invalid_test_size` or `too_few_test_lines` if the sets do not fit
        the panel; `reserved_set_name` if one of `sets` is named like a method; `targeted_without_test_set` for
        "best-targeted" without a common test set; `insufficient_memory` if the results would not fit.
    Unavailable
        `no_phenotypes`, `too_few_phenotyped_lines` or `group_effect_required`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=100, n_markers=300)
    >>> study = gpviz.compare_designs(data, methods=["u", "r"], sizes=[20, 40], realizations=3)
    >>> study.test_size, len(study.table)
    (20, 12)
    """
    data = data.override_settings(response, group_effect)
    traits = list(dict.fromkeys(data.find_trait(name) for name in to_name_list(traits) or [data.find_trait()]))
    phenotypes = pd.concat([line_values(data, trait, environment=environment) for trait in traits], axis=1)
    if environment is not None:
        environment = resolve_name(environment, data.environments(), "environment")
    scorings = resolve_names(score_on, SCORING_LABELS, "scoring")
    validate_integer("realizations", realizations, 1)
    pool = Pool.from_dataset(
        data, targets=targets, include=include, exclude=exclude, with_groups=True, n_groups=n_groups
    )
    custom_masks = design_plan.build_custom_masks(data, sets or {})

    is_phenotyped = phenotypes.notna().all(axis=1).to_numpy()
    input_notes = (
        *design_plan.iter_constraint_notes(pool, targets, environment),
        *design_plan.iter_omission_notes(is_phenotyped, pool, custom_masks),
    )
    custom_masks = {name: mask & is_phenotyped for name, mask in custom_masks.items()}
    pool = design_plan.restrict_pool(pool, is_phenotyped, traits)

    test_set = design_plan.plan_common_test_set(pool, custom_masks, test_size, seed) if "common" in scorings else None
    splitters = design_plan.create_splitters(
        pool,
        test_set,
        scorings=scorings,
        methods=methods,
        sizes=design_plan.resolve_training_sizes(sizes, pool, test_set, custom_masks),
        custom_masks=custom_masks,
        sampler_settings={"h2": h2, "seed": seed},
        realizations=realizations,
    )
    models_by_name = create_models(resolve_model_names(models), settings)
    features = build_features(data.genotypes, kinship=kinship)
    split_count = sum(map(len, splitters.values())) * realizations
    fit_bytes = 2000 + 12 * (test_set.size if test_set else data.n_lines)
    required_bytes = split_count * (8 * data.n_lines + len(traits) * len(models_by_name) * fit_bytes)
    require_memory(required_bytes, "This comparison", "Use fewer realizations, sizes or traits.")

    line_indices = np.flatnonzero(is_phenotyped)
    scorers = {
        trait: Scorer(build_records(data, trait, environment, data).select_lines(line_indices), pool.group_codes)
        for trait in traits
    }
    fit_seeds = [int(create_rng(seed, index + 1, 1).integers(2**31)) for index in range(realizations)]
    tasks = [
        task
        for scoring in scorings
        for task in _create_tasks(scoring, splitters[scoring], scorers, models_by_name, features, fit_seeds)
    ]
    groups = get_group_labels(data, n_groups=n_groups)

    def build_result(scores: Scores[DesignLabel]) -> DesignStudy:
        return DesignStudy.from_scores(
            {task.label: score for task, score in scores.items()},
            data_label=data.label,
            planned_count=len(tasks),
            test_size=test_set.size if test_set else 0,
            groups=groups,
            _input_notes=input_notes,
            _scorers=scorers,
            environment=environment,
            _genotypes=data.genotypes,
        )

    # Quick fits are persisted too, because repeating one would also repeat its sampling.
    study = Study(tasks, build_result, "Training and scoring", always_persist=True)
    study.run()
    return study.build_result()


def _create_tasks(
    scoring: str,
    splitters: Mapping[tuple[str, int], TrainingSetSplitter],
    scorers: Mapping[str, Scorer],
    models: Mapping[str, Model],
    features: Features,
    fit_seeds: Sequence[int],
) -> Iterator[FitTask[DesignLabel]]:
    """Yield the tasks of one `scoring`. `fit_seeds` has one seed for each realization.

    A task's cache key does not depend on the other methods, sizes or models of the study, nor on `realizations`.
    """
    # Traits whose records have the same lines in the same order share their splits.
    records_by_layout = {scorer.records.line.tobytes(): scorer.records for scorer in scorers.values()}
    splits = {
        (layout, name): [Split(splitter, records, index, seed) for index, seed in enumerate(fit_seeds)]
        for (layout, records), (name, splitter) in product(records_by_layout.items(), splitters.items())
    }
    splitter_keys = {name: make_cache_key(replace(splitter, realizations=0)) for name, splitter in splitters.items()}
    model_keys = {name: make_cache_key(model, features) for name, model in models.items()}
    for trait, (method, size), model_name in product(scorers, splitters, models):
        part_keys = [scorers[trait].cache_key, splitter_keys[method, size], model_keys[model_name]]
        for split in splits[scorers[trait].records.line.tobytes(), (method, size)]:
            yield FitTask(
                label=DesignLabel(scoring, trait, method, size, model_name, split.repeat),
                model=models[model_name],
                features=features,
                transform="base",
                split=split,
                scorer=scorers[trait],
                n_train=size,
                cache_key=None if None in part_keys else make_cache_key(__name__, part_keys, split.index, split.seed),
                batch_key=(scoring, size, split.index),
            )
