"""The analyses that a report contains, and the figures that it shows for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpviz.core.dataset import Dataset
from gpviz.core.result import Result
from gpviz.errors import InputError, Unavailable
from gpviz.estimates.models import estimate_fit_seconds
from gpviz.models.registry import create_model
lazy from gpviz.association.scan import gwas
lazy from gpviz.crosses.mating import plan_matings
lazy from gpviz.hybrids.prediction import predict_hybrids
lazy from gpviz.linkage.decay import ld_decay
lazy from gpviz.linkage.tagging import tagging
lazy from gpviz.prepare.overview import inspect
lazy from gpviz.selection.prediction import predict
lazy from gpviz.selection.shortlist import shortlist
lazy from gpviz.structure.pca import pca
lazy from gpviz.validation.cross_validation import cv

DEFAULT_FOLDS = 5
_MAX_REPEATS = 5
_CV_BUDGET_SECONDS = 20
_MAX_LINES_FOR_GWAS = 2000
_HYBRID_OPTIONS = ("environment", "transform", "kinship", "shrinkage")
_GWAS_OPTIONS = ("environment", "population", "kinship")
_CV_OPTIONS = ("secondary_traits", *_GWAS_OPTIONS, "shrinkage", "settings")


@dataclass(frozen=True)
class ReportAnalysis:
    """One analysis of a report. If `compute` raises `recoverable_error`, the report shows its message instead."""

    section: str
    heading: str
    compute: Callable[[], Result]
    figure_names: Sequence[str]
    recoverable_error: type[InputError] = InputError


def plan_genotype_analyses(data: Dataset, n_groups: int | None, seed: int) -> list[ReportAnalysis]:
    """Return the analyses that need no phenotypes."""
    return [
        ReportAnalysis("Data", "", partial(inspect, data), ["allele-frequencies", "missing-calls"]),
        ReportAnalysis("Structure", "", partial(pca, data, n_groups=n_groups), ["pca", "scree"]),
        ReportAnalysis("Linkage", "", partial(ld_decay, data, n_groups=n_groups, seed=seed), ["ld-decay"]),
        ReportAnalysis("Linkage", "", partial(tagging, data, n_groups=n_groups), ["tagging-maf"]),
    ]


def plan_mating_analyses(
    data: Dataset,
    plan_options: Mapping[str, Any] | None,
    index_options: Mapping[str, Any],
    predict_options: Mapping[str, Any],
) -> list[ReportAnalysis]:
    """Return a mating plan for the report's index, unless `plan_options` is None."""
    if plan_options is None:
        return []
    index_names = () if plan_options.get("trait") else ("weights", "standardise")
    index = {name: index_options[name] for name in index_names if name in index_options}
    compute_plan = partial(plan_matings, data, **{**index, **predict_options, **plan_options})
    figure_names = ["mating-plan", "frontier", "plan-mean-sd", "contributions"]
    return [ReportAnalysis("Crosses", "", compute_plan, figure_names, Unavailable)]


def plan_selection_analyses(
    data: Dataset, traits: Sequence[str], index_options: Mapping[str, Any], predict_options: Mapping[str, Any]
) -> list[ReportAnalysis]:
    """Return a shortlist unless `index_options` is empty, followed by the predictions for each of `traits`."""
    analyses = []
    if index_options:
        figure_names = ["shortlist", "index-ranking", "expected-gain", "shortlist-pca", "trade-off"]
        compute_shortlist = partial(shortlist, data, **index_options, **predict_options)
        analyses.append(ReportAnalysis("Shortlist", "", compute_shortlist, figure_names, Unavailable))
    for trait in traits:
        figure_names = ["predictions", "candidates-pca", "prediction-table"]
        predict_trait: Callable[[], Any] = partial(predict, data, traits=trait, **predict_options)
        if data.has_hybrid_records:
            figure_names = ["hybrid-matrix", "parent-gca"]
            options = {name: predict_options[name] for name in _HYBRID_OPTIONS if name in predict_options}
            predict_trait = partial(predict_hybrids, data, traits=trait, **options)
        analyses.append(ReportAnalysis("Predictions", trait, predict_trait, figure_names, Unavailable))
    return analyses


def plan_trait_analyses(
    data: Dataset, traits: Sequence[str], predict_options: Mapping[str, Any], **split_options: Any
) -> list[ReportAnalysis]:
    """Return for each trait a cross-validation of the chosen procedure against Base GBLUP, and an association scan."""
    cv_options = {name: predict_options[name] for name in _CV_OPTIONS if name in predict_options}
    cv_options["models"] = list(dict.fromkeys(["gblup", predict_options["model"]]))
    cv_options["transforms"] = list(dict.fromkeys(["base", predict_options["transform"]]))
    run_cv = partial(cv, data, **cv_options, **split_options, seed=predict_options["seed"])
    # With more than the default number of folds, an InputError is the user's to correct, so it stops the report.
    recoverable_error = InputError if split_options["folds"] <= DEFAULT_FOLDS else Unavailable
    figure_names = ["ability-by-parents"] if data.has_hybrid_records else ["abilities", "observed"]
    analyses = [
        ReportAnalysis("Accuracy", trait, partial(run_cv, traits=trait), figure_names, recoverable_error)
        for trait in traits
    ]
    if data.phenotyped.sum() <= _MAX_LINES_FOR_GWAS and data.genotypes.chromosomes:
        gwas_options = {name: predict_options[name] for name in _GWAS_OPTIONS if name in predict_options}
        run_gwas = partial(gwas, data, **gwas_options)
        analyses += [
            ReportAnalysis("Trait architecture", trait, partial(run_gwas, trait), ["manhattan", "qq"])
            for trait in traits
        ]
    return analyses


def choose_repeat_count(data: Dataset, model: str, settings: Mapping[str, Any] | None, folds: int) -> int:
    """Return the number of repeats, from 1 to `_MAX_REPEATS`, whose estimated runtime fits `_CV_BUDGET_SECONDS`.

    The estimate depends only on the size of `data`, so the count is the same on every machine.
    """
    seconds = estimate_fit_seconds(create_model(model, settings), int(data.phenotyped.sum()), data.n_markers, folds)
    return min(max(int(_CV_BUDGET_SECONDS / seconds), 1), _MAX_REPEATS)
