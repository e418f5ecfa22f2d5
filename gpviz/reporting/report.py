"""The report: one HTML file with the receipt, results and settings of an analysis."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.names import to_name_list
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import InputError, validate_integer
from gpviz.io.write import validate_output_path, write_file
from gpviz.messages import Option, format_count
from gpviz.models.registry import MODELS
from gpviz.prepare.cells import resolve_secondary_traits
from gpviz.reporting.contents import (
    DEFAULT_FOLDS,
    ReportAnalysis,
    choose_repeat_count,
    plan_genotype_analyses,
    plan_mating_analyses,
    plan_selection_analyses,
    plan_trait_analyses,
)
from gpviz.runtime.progress import track_progress
from gpviz.selection.prediction import Prediction
from gpviz.selection.targets import resolve_prediction_model
from gpviz.transforms.registry import TRANSFORMS
lazy from gpviz.reporting.document import render_document
lazy from gpviz.selection.environment_criteria import list_criterion_traits

_DEFAULT_TRAIT_COUNT = 3
_INDEX_OPTIONS = ("size", "at_least", "at_most", "family_cap", "standardise", "among", "goal")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Result):
    """The analyses of a report. `html()` returns the document, and `save(path)` writes it.

    Attributes
    ----------
    table : DataFrame
        One row for each analysis.

        - `section`: the section of the report, such as "Accuracy".
        - `heading`: the trait, or "" if the analysis is not for one trait.
        - `verdict`: the summary of the result, or the reason why the analysis was skipped.
    data : Dataset
        The analysed data, including a second batch of candidates if one was given.
    analyses : sequence of ReportAnalysis
        The definition of each row of `table`, with the names of its figures.
    results : sequence of Result or None
        The result for each row of `table`, or None if the analysis was skipped.
    main_settings : mapping of str to str
        The traits, environment, selection index, procedure, cross-validation and seed, as the report lists them.

    Examples
    --------
    >>> result = gpviz.report(gpviz.simulate(n_lines=60, n_markers=200), repeats=1)
    >>> result.table["section"].unique().tolist()
    ['Predictions', 'Accuracy', 'Trait architecture', 'Data', 'Structure', 'Linkage']
    """

    data: Dataset
    analyses: Sequence[ReportAnalysis]
    results: Sequence[Result | None]
    main_settings: Mapping[str, str]

    def summary(self) -> str:
        is_computed = pd.Series([result is not None for result in self.results])
        sections_text = ", ".join(self.table["section"][is_computed].unique())
        skipped_rows = self.table[~is_computed].drop_duplicates(["section", "verdict"]).itertuples()
        text = f"The report contains {is_computed.sum()} analyses: {sections_text}."
        return " ".join([text, *(f"Skipped in {row.section}: {row.verdict}" for row in skipped_rows)])

    def html(self) -> str:
        """Return the HTML document. It contains all its scripts and styles, so it opens offline."""
        return render_document(self.data, self.analyses, self.results, list(self.table["verdict"]), self.main_settings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the HTML document to `path` atomically."""
        write_file(path, self.html().encode())


@record_provenance
def report(
    data: Dataset,
    out: str | os.PathLike[str] | None = None,
    *,
    traits: str | Sequence[str] | None = None,
    weights: Mapping[str, float] | None = None,
    model: str | None = None,
    transform: str = "base",
    mating_plan: Mapping[str, Any] | None = None,
    folds: int = DEFAULT_FOLDS,
    repeats: int | None = None,
    n_groups: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Report:
    """Analyse `data` from quality control to predictions, and write one self-contained HTML file.

    An analysis that the data cannot support is replaced by a note that says what to add.

    Parameters
    ----------
    data : Dataset
        The genotypes, with phenotypes if there are any.
    out : str or path, optional
        The HTML file to write. By default, nothing is written.
    traits : str or sequence of str, optional
        The traits to predict, cross-validate and scan. The default is the traits in `weights`, or else the first three.
    weights : mapping of str to float, optional
        The selection-index weight of each trait, negative if lower values are better. With `weights`, the report
        starts with a shortlist.
    model : str, default None
        The prediction model, by default that of `predict`. It is cross-validated against GBLUP.
    transform : str, default "base"
        The marker transform. It is cross-validated against Base, the untransformed markers.
    mating_plan : mapping, optional
        Arguments of `plan_matings`, such as `{"size": 10}`, to start the report with a mating plan. It uses the
        report's `weights` and model, unless these arguments give others.
    folds : int, default 5
        The number of cross-validation folds.
    repeats : int, optional
        The number of cross-validation repeats. The default is five, or fewer if five would be slow.
    n_groups : int, optional
        The number of groups to infer from the markers. By default, the groups in `data` are used if it has any.
    seed : int, default 0
        The seed of all random steps.
    **options
        Other arguments of `shortlist` and `predict`, such as `size`, `candidates` or `environment`.

    Returns
    -------
    Report
        The result and summary of each analysis.

    Raises
    ------
    InputError
        `not_an_html_file` if `out` is an existing file of another type; `shortlist_needs_weights` if a shortlist option
        is given without `weights`; `invalid_integer` if `folds` is below 2 or `repeats` is below 1; `unknown_name` for
        an unknown trait, model or transform. Errors in `options` are raised as by `shortlist` and `predict`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=60, n_markers=200)
    >>> result = gpviz.report(data, "report.html", weights={"trait1": 1}, size=5, repeats=1)
    >>> result.table["section"][0]
    'Shortlist'
    """
    if out is not None:
        _validate_report_path(out)
    validate_integer("folds", folds, 2)
    secondary_traits = resolve_secondary_traits(data, options.get("secondary_traits"), ())
    default_traits = [trait for trait in data.traits if trait not in secondary_traits]
    requested_traits = to_name_list(traits) or list_criterion_traits(
        data, weights or default_traits[:_DEFAULT_TRAIT_COUNT]
    )
    trait_names = list(dict.fromkeys(map(data.find_trait, requested_traits)))
    index_options = {name: options.pop(name) for name in _INDEX_OPTIONS if name in options}
    if weights is None and (any(index_options.values()) or index_options.get("size") is not None):
        raise InputError(
            "shortlist_needs_weights",
            t"A shortlist needs a selection index. Set {Option('weights')} for at least one trait, with a negative "
            t"weight if lower values are better.",
        )
    index_options = {} if weights is None else {"weights": weights, **index_options, "n_groups": n_groups}
    has_environments = bool(options.get("environment") or options.get("target_environments"))
    model = resolve_prediction_model(
        data, model, has_environments=has_environments, has_secondary=bool(options.get("secondary_traits"))
    )
    predict_options = {"model": model, "transform": TRANSFORMS[transform].name, **options, "seed": seed}
    if repeats is None:
        repeats = choose_repeat_count(data, model, options.get("settings"), folds)
    validate_integer("repeats", repeats, 1)
    analyses = [
        *plan_mating_analyses(data, mating_plan, index_options, predict_options),
        *plan_selection_analyses(data, trait_names, index_options, predict_options),
        *plan_trait_analyses(data, trait_names, predict_options, folds=folds, repeats=repeats, n_groups=n_groups),
        *plan_genotype_analyses(data, n_groups, seed),
    ]
    results, verdicts = zip(*map(_run_analysis, track_progress(analyses, "Report")), strict=True)
    rows = [(analysis.section, analysis.heading, verdict) for analysis, verdict in zip(analyses, verdicts, strict=True)]
    report_result = Report(
        table=pd.DataFrame(rows, columns=["section", "heading", "verdict"]),
        data=next((result.data for result in results if isinstance(result, Prediction)), data),
        analyses=analyses,
        results=results,
        main_settings={
            "Traits": f"{', '.join(trait_names) or 'none'} ({len(trait_names)} of {len(data.traits)})",
            **_describe_scope(data, options),
            **({"Selection index": _describe_index(index_options)} if index_options else {}),
            "Procedure": f"{TRANSFORMS[transform].label} transform, {MODELS[model].label}",
            "Cross-validation": f"{folds} folds, {format_count(repeats, 'repeat')}",
            "Seed": str(seed),
        },
    )
    if out is not None:
        report_result.save(out)
    return report_result


def _describe_scope(data: Dataset, options: Mapping[str, Any]) -> dict[str, str]:
    """Return the environments and the group from which the report's models learn, by label."""
    all_text = f"all {len(data.environments())}" if len(data.environments()) > 1 else ""
    scope = {
        "Environment": ", ".join(to_name_list(options.get("environment") or options.get("target_environments")))
        or all_text
    }
    return {label: text for label, text in (scope | {"Group": options.get("population") or ""}).items() if text}


def _describe_index(index_options: Mapping[str, Any]) -> str:
    """Return the weights, culling limits and family cap of the selection index as text."""
    scale = "standard deviation" if index_options.get("standardise", True) else "unit"
    weights = ", ".join(f"{trait} {weight:+g}" for trait, weight in index_options["weights"].items())
    limits = [
        f"{trait} {name.replace('_', ' ')} {limit:g}"
        for name in ("at_least", "at_most")
        for trait, limit in (index_options.get(name) or {}).items()
    ]
    if family_cap := index_options.get("family_cap"):
        limits.append(f"at most {format_count(family_cap, 'line')} from each family")
    return "; ".join([f"weights per {scale}: {weights}", *limits])


def _validate_report_path(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` if `path` is not writable, or is an existing file without an HTML extension."""
    validate_output_path(path)
    if Path(path).suffix.lower() not in (".html", ".htm") and Path(path).is_file():
        raise InputError(
            "not_an_html_file",
            t"'{path}' exists and is not an HTML file, so it was not overwritten. Choose another file name.",
        )


def _run_analysis(analysis: ReportAnalysis) -> tuple[Result | None, str]:
    """Return the result of `analysis` and its summary, or None and the message of a recoverable error."""
    try:
        result = analysis.compute()
    except analysis.recoverable_error as error:
        return None, str(error)
    if isinstance(result, Prediction):
        result.lines  # noqa: B018 (computes and caches the PCA now, so that rendering is fast)
    return result, result.summary()
