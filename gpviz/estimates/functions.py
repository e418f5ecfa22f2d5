"""`estimate_runtime`, and the cost model of each public function.

A cost model takes the dataset and, by name, the function's arguments. It reads only dimensions and labels, so that a
page can call it on every change of a control.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpviz.core.dataset import Dataset
from gpviz.core.names import NameSelection, to_name_list
from gpviz.estimates.genotypes import (
    estimate_product_seconds,
    estimate_sampling_seconds,
    estimate_transform_seconds,
    get_max_feature_count,
)
from gpviz.runtime import costs
from gpviz.runtime.executors import get_worker_count
lazy from gpviz.association.loco import MAX_LOCO_CHROMOSOMES
lazy from gpviz.estimates.models import choose_batch_size, estimate_fit_seconds
lazy from gpviz.models.model_sets import resolve_model_names
lazy from gpviz.models.registry import create_model
lazy from gpviz.sampling.coverage_draws import MIN_REALIZATIONS
lazy from gpviz.sampling.registry import SAMPLERS, get_method_labels
lazy from gpviz.sampling.sizes import Sizes, resolve_sizes
lazy from gpviz.transforms.registry import TRANSFORMS

_TYPICAL_GROUP_COUNT = 4  # assumed when the groups have yet to be inferred
_REALIZATION_SCALE = 400  # realizations x sqrt(lines) at which `training_distances` typically stops
_TYPICAL_PARENT_COUNT = 50
_MAX_SCHEME_COUNT = 4
_MIN_PAIRS_PER_CURVE = 100  # a chromosome with fewer has no decay curve of its own
_DEFAULT_CURVE_SIZE = 300
_HYBRID_FIT_EQUIVALENTS = 6  # single-kernel fits
_SECONDS_PER_ALLOCATION_VALUE = 1e-9
_HERITABILITY_DECOMPOSITIONS = 6  # for each trait and environment


def estimate_runtime(function: Callable[..., Any], data: Dataset, /, **settings: Any) -> float:
    """Estimate the seconds that `function(data, **settings)` takes with an empty cache.

    `function` is identified by its `__name__`; one without a cost model gives 0. For `predict` and `shortlist`, the
    extra setting `reuses_kernel=True` leaves out the time to compute the transform.
    """
    cost_model = _COST_MODELS.get(getattr(function, "__name__", ""))
    if cost_model is None:
        return 0.0
    parameters = inspect.signature(function).parameters.values()
    defaults = {item.name: item.default for item in parameters if item.default is not item.empty}
    return float(cost_model(data, **defaults | settings))


def _count_groups(data: Dataset, n_groups: int | None) -> int:
    return n_groups or (_TYPICAL_GROUP_COUNT if data.user_groups is None else data.user_groups.nunique())


def _estimate_structure(data: Dataset, **_: Any) -> float:
    rank = min(data.n_lines, data.n_markers)
    product_seconds = estimate_product_seconds(data.n_lines, data.n_markers, data.n_lines, pass_count=1)
    return product_seconds + costs.LEADING_EIGENPAIRS.estimate_seconds(rank)


def _estimate_linkage(data: Dataset, **_: Any) -> float:
    markers_per_chromosome = data.n_markers / max(len(data.genotypes.chromosomes), 1)
    return estimate_product_seconds(data.n_lines, data.n_markers, 2 * min(data.n_lines, markers_per_chromosome))


def _estimate_cohorts(data: Dataset, by_group: bool, population: str | None, n_groups: int | None) -> tuple[float, int]:
    """Return the seconds to infer the groups, if they are needed and not given, and the number of groups."""
    if not by_group and population is None:
        return 0.0, 1
    is_inferred = n_groups is not None or data.user_groups is None
    return _estimate_structure(data) if is_inferred else 0.0, max(_count_groups(data, n_groups), 1)


def _estimate_ld_decay(
    data: Dataset, *, by_group: bool, population: str | None, n_groups: int | None, n_pairs: int, **_: Any
) -> float:
    seconds, group_count = _estimate_cohorts(data, by_group, population, n_groups)
    chromosome_count = len(data.genotypes.chromosomes)
    curve_count = chromosome_count if chromosome_count * _MIN_PAIRS_PER_CURVE <= n_pairs else 0
    read_count = data.n_lines * (data.n_markers + 2 * n_pairs) / group_count
    group_seconds = costs.GENOTYPE_PASS.estimate_seconds(read_count) + costs.LD_CURVE_FIT.estimate_seconds(curve_count)
    return seconds + (group_count if population is None else 1) * group_seconds


def _estimate_tagging(
    data: Dataset, *, by_group: bool, population: str | None, n_groups: int | None, **_: Any
) -> float:
    seconds, group_count = _estimate_cohorts(data, by_group, population, n_groups)
    line_count = data.n_lines // group_count
    width = 3 * min(line_count, data.n_markers / max(len(data.genotypes.chromosomes), 1))
    group_seconds = estimate_product_seconds(line_count, data.n_markers, width)
    return seconds + (group_count if population is None else 1) * group_seconds


def _estimate_transform_effect(data: Dataset, *, transform: str, **_: Any) -> float:
    return _estimate_linkage(data) + estimate_transform_seconds(data.genotypes, transform)


def _estimate_trial(
    data: Dataset,
    *,
    traits: NameSelection,
    environment: str | None,
    by_environment: bool,
    by_group: bool,
    spatial: bool,
    **_: Any,
) -> float:
    if data.phenotypes is None:
        return 0.0
    environment_count = max(len(data.environments()), 1)
    record_count = len(data.phenotypes.layout) / (environment_count if environment else 1)
    fit_count = environment_count if by_environment and not environment else 1
    if by_group and data.user_groups is not None:
        fit_count *= max(data.user_groups.nunique(), 1)
    is_joint = environment_count > 1 and not (environment or by_environment)
    spatial_rate = costs.MULTI_ENVIRONMENT_SPATIAL_FIT if is_joint else costs.SPATIAL_TRIAL_FIT
    rate = spatial_rate if spatial else costs.TRIAL_FIT
    return len(to_name_list(traits) or data.traits) * fit_count * rate.estimate_seconds(record_count / fit_count)


def _estimate_association(
    data: Dataset,
    decomposition_count: float,
    product_count: int,
    *,
    population: str | None,
    n_groups: int | None,
    **_: Any,
) -> float:
    """Estimate the seconds of eigendecompositions of the kinship and products with all markers."""
    n_lines = int(data.phenotyped.sum())
    if population and data.groups is not None and n_groups is None:
        n_lines = int((data.groups == population).sum())
    product_seconds = estimate_product_seconds(n_lines, data.n_markers, 2 * n_lines)
    return decomposition_count * costs.EIGENDECOMPOSITION.estimate_seconds(n_lines) + product_count * product_seconds


def _estimate_gwas(data: Dataset, *, method: str, **settings: Any) -> float:
    left_out_count = min(len(data.genotypes.chromosomes), MAX_LOCO_CHROMOSOMES) if method == "loco" else 0
    return _estimate_association(data, 1 + 1.5 * left_out_count, 3, **settings)


def _estimate_heritability(
    data: Dataset, *, traits: NameSelection, environments: NameSelection, **settings: Any
) -> float:
    outcome_count = len(to_name_list(traits) or data.traits) * max(len(to_name_list(environments)), 1)
    return _estimate_association(data, _HERITABILITY_DECOMPOSITIONS * outcome_count, 3, **settings)


def _estimate_correlations(
    data: Dataset, *, traits: NameSelection, environments: NameSelection, **settings: Any
) -> float:
    trait_count = len(to_name_list(traits) or data.traits)
    # A single trait is correlated across its environments.
    environment_names = to_name_list(environments) or (data.environments() if trait_count == 1 else [])
    outcome_count = trait_count * max(len(environment_names), 1)
    if data.phenotypes is None:
        return 0.0
    layout = data.phenotypes.layout[data.phenotypes.layout["line"].isin(data.line_ids)]
    environment_count = max(len(data.environments()), 1) if environment_names else 1
    cell_count = len(layout.drop_duplicates(["line", "environment"] if environment_count > 1 else "line"))
    line_count = cell_count / environment_count  # of one outcome
    if settings["population"]:
        line_count /= _count_groups(data, settings["n_groups"])
    is_replicated = cell_count < len(layout)
    # Unweighted pairs with the same lines share one eigendecomposition; any other pair is fitted on its records.
    if is_replicated or cell_count < environment_count * layout["line"].nunique():
        pair_seconds = costs.BIVARIATE_DENSE_REML.estimate_seconds(2 * line_count)
    else:
        pair_seconds = costs.BIVARIATE_SPECTRAL_REML.estimate_seconds(line_count)
    outcome_seconds = costs.TWO_STAGE_REML.estimate_seconds(line_count) if is_replicated else 0
    pair_count = outcome_count * (outcome_count - 1) // 2
    return _estimate_association(data, 1, 1, **settings) + outcome_count * outcome_seconds + pair_count * pair_seconds


def _estimate_design(data: Dataset, *, size: int, method: str, **_: Any) -> float:
    return estimate_sampling_seconds(data.genotypes, [method], [size], 1)


def _estimate_reliability_curve(data: Dataset, *, max_size: int | None, **_: Any) -> float:
    return _estimate_design(data, size=max_size or _DEFAULT_CURVE_SIZE, method="best")


def _list_sizes(sizes: Sizes, line_count: int) -> list[int]:
    """Return the training-set sizes. An empty list stays empty, so that the function itself reports it."""
    return list(sizes) if isinstance(sizes, Sequence) else resolve_sizes(sizes, 1, line_count)


def _estimate_training_distances(
    data: Dataset, *, methods: NameSelection, sizes: Sizes, realizations: int | None, **_: Any
) -> float:
    if realizations is None:  # the mean distance of a larger panel varies less between sets
        realizations = max(round(_REALIZATION_SCALE / data.n_lines**0.5), MIN_REALIZATIONS)
    method_names = SAMPLERS.names if methods is None else to_name_list(methods)
    return estimate_sampling_seconds(data.genotypes, method_names, _list_sizes(sizes, data.n_lines), realizations)


def _estimate_design_study(
    data: Dataset,
    *,
    traits: NameSelection,
    methods: NameSelection,
    sizes: Sizes,
    models: NameSelection,
    realizations: int,
    score_on: NameSelection,
    sets: Mapping[str, Sequence[str]] | None,
    **_: Any,
) -> float:
    method_names = list(get_method_labels()) if methods is None else to_name_list(methods)
    set_sizes = [len(line_ids) for line_ids in (sets or {}).values()]
    if sizes is not None or not sets:
        set_sizes += _list_sizes(sizes, int(data.phenotyped.sum()))
    draw_count = realizations * len(to_name_list(score_on))
    batch_size = max(len(to_name_list(traits)), 1) * len(method_names)
    seconds_per_draw = sum(
        estimate_fit_seconds(model, size, data.n_markers, batch_size)
        + batch_size * costs.FIT_SCORING.estimate_seconds()
        for model in map(create_model, resolve_model_names(models))
        for size in set_sizes
    )
    seconds = estimate_sampling_seconds(data.genotypes, method_names, set_sizes, draw_count, pool_count=realizations)
    return seconds + draw_count * seconds_per_draw / get_worker_count()


def _estimate_cv(
    data: Dataset,
    *,
    traits: NameSelection,
    models: NameSelection,
    transforms: NameSelection,
    folds: int,
    repeats: int,
    split: str,
    schemes: NameSelection,
    n_groups: int | None,
    settings: Mapping[str, Any] | None,
    **_: Any,
) -> float:
    transform_names = TRANSFORMS.names if transforms == "all" else to_name_list(transforms)
    if split == "parents":
        return folds * repeats * _estimate_hybrid_fit(data, traits=traits, fraction=(1 - 1 / max(folds, 2)) ** 3)
    n_train = int(data.phenotyped.sum()) * (folds - 1) // max(folds, 1)
    split_count = max(_count_groups(data, n_groups) if split == "groups" else folds * repeats, 1)
    fit_seconds = 0.0
    for model in (create_model(name, settings) for name in resolve_model_names(models)):
        for transform in transform_names:
            n_features = get_max_feature_count(data.genotypes, transform)
            batch_size = min(choose_batch_size(model, n_train, n_features, split_count), split_count)
            fit_seconds += estimate_fit_seconds(model, n_train, n_features, batch_size) * split_count / batch_size
    scheme_count = _MAX_SCHEME_COUNT if schemes == "all" else len(to_name_list(schemes))
    fit_seconds *= scheme_count * max(len(to_name_list(traits)), 1) / get_worker_count()
    return fit_seconds + sum(estimate_transform_seconds(data.genotypes, name) for name in transform_names)


def _estimate_prediction(
    data: Dataset,
    *,
    traits: NameSelection = None,
    weights: Mapping[str, float] | None = None,
    model: str | None = None,
    transform: str = "base",
    settings: Mapping[str, Any] | None = None,
    reuses_kernel: bool = False,
    **_: Any,
) -> float:
    trait_count = len(weights or to_name_list(traits) or data.traits)
    n_features = get_max_feature_count(data.genotypes, transform)
    estimator = create_model(model or "gblup", settings)
    seconds = trait_count * estimate_fit_seconds(estimator, int(data.phenotyped.sum()), n_features)
    return seconds if reuses_kernel else seconds + estimate_transform_seconds(data.genotypes, transform)


def _estimate_crosses(
    data: Dataset,
    *,
    weights: Mapping[str, float] | None = None,
    correlated_traits: NameSelection = None,
    n_parents: int | None = None,
    **settings: Any,
) -> float:
    index_traits = list(weights or [settings.get("trait") or ""])
    traits = list({*index_traits, *to_name_list(correlated_traits)})
    line_count, parent_count = int(data.phenotyped.sum()), min(n_parents or _TYPICAL_PARENT_COUNT, data.n_lines)
    product_seconds = estimate_product_seconds(line_count + parent_count, data.n_markers, 2 * line_count + parent_count)
    return 2 * _estimate_prediction(data, traits=traits, **settings) + len(index_traits) * product_seconds


def _estimate_hybrid_fit(data: Dataset, *, traits: NameSelection = None, fraction: float = 1, **_: Any) -> float:
    """Estimate the seconds to fit combining abilities to `fraction` of the hybrids, for each of `traits`."""
    count = int(fraction * data.phenotypes.layout["line"].nunique()) if data.phenotypes else 0
    return (
        len(to_name_list(traits) or data.traits) * _HYBRID_FIT_EQUIVALENTS * costs.estimate_reml_seconds(count, count)
    )


def _estimate_gxe(data: Dataset, *, trait: str | None = None, **_: Any) -> float:
    if len(data.environments()) < 2:
        return 0.0
    return _estimate_prediction(data, traits=trait or data.traits[0], model="mt-gblup")


def _estimate_allocation(
    data: Dataset,
    *,
    n_plots: int | Mapping[str, int] | None,
    environments: int | Sequence[str] | None,
    trait: str | None,
    **_: Any,
) -> float:
    if isinstance(n_plots, Mapping):
        environment_count, plot_count = len(n_plots), sum(n_plots.values())
    else:
        environment_count = environments if isinstance(environments, int) else len(environments or data.environments())
        plot_count = n_plots * environment_count if n_plots else data.n_lines
    values_read = plot_count * data.n_lines * (1.5 * plot_count * environment_count + data.n_lines)
    seconds = _SECONDS_PER_ALLOCATION_VALUE * values_read + _estimate_structure(data)
    return seconds + (_estimate_gxe(data, trait=trait) if trait else 0)


_COST_MODELS: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("pca", "ancestry", "diversity", "kinship", "ibd"), _estimate_structure),
    **dict.fromkeys(("allele_frequencies", "concordance"), _estimate_linkage),
    **dict.fromkeys(("predict", "shortlist", "estimate_marker_effects"), _estimate_prediction),
    **dict.fromkeys(("predict_crosses", "plan_matings"), _estimate_crosses),
    "ld_decay": _estimate_ld_decay,
    "tagging": _estimate_tagging,
    "transform_effect": _estimate_transform_effect,
    "trial": _estimate_trial,
    "gwas": _estimate_gwas,
    "heritability_by_tagging": _estimate_heritability,
    "genomic_correlations": _estimate_correlations,
    "design": _estimate_design,
    "reliability_curve": _estimate_reliability_curve,
    "training_distances": _estimate_training_distances,
    "compare_designs": _estimate_design_study,
    "cv": _estimate_cv,
    "predict_hybrids": _estimate_hybrid_fit,
    "analyze_gxe": _estimate_gxe,
    "allocate_lines": _estimate_allocation,
}
