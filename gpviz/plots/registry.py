"""The table of figures by result class, which the dashboard, the report and `Result.plot` all use."""

from collections.abc import Callable, Sequence
from typing import Any

import holoviews as hv
import pandas as pd

from gpviz.core.result import Result
from gpviz.errors import Unavailable, resolve_name
from gpviz.plots.figure import Figure
lazy from gpviz.plots import transforms
lazy from gpviz.plots.association import scan, variances
lazy from gpviz.plots.crosses import crosses, effects, mating
lazy from gpviz.plots.environments import allocation, interaction
lazy from gpviz.plots.lessons import accuracy, cycles, ld, pitfalls, sparse_testing, training, weighting
lazy from gpviz.plots.linkage import concordance, decay, tagging
lazy from gpviz.plots.prepare import overview, sample_checks, trials
lazy from gpviz.plots.sampling import coverage, design
lazy from gpviz.plots.selection import hybrids, predictions, shortlist
lazy from gpviz.plots.structure import diversity, pca, relatedness
lazy from gpviz.plots.validation import cv_plots, cv_tables, design_plots, design_tables

# The first figure of each class is its default. The keys are class names and the values are functions, so that a
# lookup imports only the modules of the requested class.
_FIGURE_TABLE: dict[str, Callable[[], Sequence[Figure]]] = {
    # Data
    "Overview": lambda: (
        overview.draw_allele_frequencies,
        overview.tabulate_receipt,
        overview.draw_marker_density,
        overview.draw_missing_calls,
        overview.draw_line_quality,
    ),
    "SampleChecks": lambda: (
        sample_checks.draw_outliers,
        sample_checks.tabulate_flags,
        sample_checks.draw_duplicates,
        sample_checks.draw_conflicts,
        sample_checks.draw_plot_residuals,
    ),
    "Trial": lambda: (
        trials.draw_line_values,
        trials.draw_variance_components,
        trials.tabulate_trial,
        trials.draw_field_map,
    ),
    # Linkage
    "Decay": lambda: (decay.draw_ld_decay, decay.draw_half_decay, decay.tabulate_ld_extent),
    "Tagging": lambda: (
        tagging.draw_tagging_by_maf,
        tagging.draw_tagging_distribution,
        tagging.draw_genome_tagging,
        tagging.tabulate_tagging_statistics,
    ),
    "Frequencies": lambda: (tagging.draw_maf_by_group,),
    "Concordance": lambda: (
        concordance.draw_ld_concordance,
        concordance.draw_maf_concordance,
        concordance.draw_phase_persistence,
    ),
    "TransformEffect": lambda: (
        transforms.draw_kinship_change,
        transforms.draw_variance_by_tagging,
        transforms.draw_marker_weights,
    ),
    "MarkerTable": lambda: (transforms.draw_marker_tagging,),
    # Structure
    "PCA": lambda: (pca.draw_pca, pca.draw_scree, pca.draw_tracy_widom, pca.tabulate_line_groups),
    "Ancestry": lambda: (pca.draw_ancestry,),
    "Diversity": lambda: (diversity.draw_diversity, diversity.draw_fst, diversity.tabulate_heterozygosity),
    "Kinship": lambda: (relatedness.draw_kinship, relatedness.tabulate_relatives),
    "IBD": lambda: (relatedness.draw_ibd,),
    # Training sets
    "Design": lambda: (design.draw_training_set, design.tabulate_training_set),
    "ReliabilityCurve": lambda: (design.draw_reliability,),
    "TrainingDistances": lambda: (
        coverage.draw_distances,
        coverage.draw_distances_by_size,
        coverage.tabulate_group_shares,
    ),
    "DesignStudy": lambda: (
        design_plots.draw_ability_by_size,
        design_plots.draw_ranking,
        design_plots.draw_observed,
        design_tables.tabulate_methods,
        design_tables.tabulate_groups,
        design_tables.tabulate_qtl_detection,
    ),
    "Allocation": lambda: (
        allocation.draw_allocation,
        allocation.draw_allocation_reliability,
        allocation.tabulate_allocation,
    ),
    # Accuracy
    "CrossValidation": lambda: (
        cv_plots.draw_abilities,
        cv_plots.draw_observed,
        cv_plots.draw_years,
        cv_tables.draw_grid,
        cv_tables.draw_schemes,
        cv_tables.tabulate_comparisons,
    ),
    # Trait architecture
    "Scan": lambda: (scan.draw_manhattan, scan.draw_qq, scan.tabulate_loci),
    "TaggingHeritability": lambda: (variances.draw_heritability_by_tagging,),
    "GenomicCorrelations": lambda: (variances.draw_genomic_correlations,),
    "Interaction": lambda: (
        interaction.draw_environment_correlations,
        interaction.draw_biplot,
        interaction.draw_stability,
        interaction.tabulate_environments,
    ),
    "MarkerEffects": lambda: (effects.draw_marker_effects,),
    # Selection
    "Prediction": lambda: (
        predictions.draw_predictions,
        predictions.draw_candidates_pca,
        predictions.tabulate_predictions,
    ),
    "Shortlist": lambda: (
        shortlist.draw_index_ranking,
        shortlist.tabulate_shortlist,
        shortlist.draw_expected_gain,
        shortlist.draw_shortlist_pca,
        shortlist.draw_trade_off,
        shortlist.tabulate_ranking,
    ),
    "HybridPrediction": lambda: (hybrids.draw_hybrid_matrix, hybrids.draw_parent_gca, hybrids.tabulate_hybrids),
    "HybridValidation": lambda: (hybrids.draw_ability_by_parents,),
    # Crosses
    "CrossPrediction": lambda: crosses.CROSS_FIGURES,
    "MatingPlan": lambda: (
        mating.draw_frontier,
        mating.tabulate_plan,
        mating.tabulate_contributions,
        *crosses.PLAN_CROSS_FIGURES,
    ),
    # Lessons
    "LdOrigin": lambda: (ld.draw_decay, ld.draw_tagging),
    "AccuracyFactors": lambda: (accuracy.draw_learning_curve, accuracy.draw_qtl_models),
    "LdWeighting": lambda: (weighting.draw_qtl_tagging, weighting.draw_transform_scores),
    "UniformCoverage": lambda: (training.draw_coverage,),
    "TrainingSetComparison": lambda: (training.draw_method_scores,),
    "SparseTesting": lambda: (sparse_testing.draw_trial_designs, sparse_testing.draw_trial_scores),
    "MarkerPitfall": lambda: pitfalls.MARKER_FIGURES,
    "StructurePitfall": lambda: pitfalls.STRUCTURE_FIGURES,
    "ScoringPitfall": lambda: pitfalls.SCORING_FIGURES,
    "SelectionCycles": lambda: (cycles.draw_gain, cycles.draw_diversity),
}
_external_figures: list[Figure] = []


def register_figure(figure: Figure) -> Figure:
    """Register a `figure` that is defined outside gpviz, and return it, so that this also works as a decorator."""
    _external_figures.append(figure)
    return figure


def get_figures(result: Result | type[Result]) -> dict[str, Figure]:
    """Return the figures of a result or result class by name, with the default figure first."""
    result_type = result if isinstance(result, type) else type(result)
    figures = (*_FIGURE_TABLE.get(result_type.__name__, tuple)(), *_external_figures)
    return {figure.name: figure for figure in figures if figure.result_type is result_type}


def find_figure(result: Result | type[Result], name: str | None = None) -> Figure:
    """Return the figure called `name`, or the default figure if `name` is None."""
    figures = get_figures(result)
    if not figures:
        raise Unavailable("no_figure", t"This result has no figure. Its data is in `.table`.")
    return next(iter(figures.values())) if name is None else figures[resolve_name(name, figures, "figure")]


def plot_result(result: Result, name: str | None = None, **options: Any) -> Any:
    """Draw a figure of `result` for use outside the dashboard, with a title that names the dataset."""
    if not hv.extension._loaded:
        hv.extension("bokeh", logo=False, inline=True)
    figure = find_figure(result, name)
    element = figure.plot(result, **options)
    if isinstance(element, pd.DataFrame):
        return hv.Table(element)
    subtitle = figure.format_subtitle(result, **options)
    title = f"{figure.title}: {subtitle}" if subtitle else figure.title
    return element.opts(title=title.replace("{", "{{").replace("}", "}}"))
