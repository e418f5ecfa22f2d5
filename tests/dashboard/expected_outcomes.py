"""The expected outcome of every figure card on each test panel: a figure, or a specific error code."""

from fnmatch import fnmatchcase
from typing import NamedTuple

FIGURE = "figure"
WAITING = "waiting"  # The task waits for Run, because its estimate exceeds `MAX_TASK_SECONDS` on two cores.
MAX_TASK_SECONDS = 150
FAST_SETTINGS = {"draws": 2, "realizations": 2, "repeats": 1, "grid_models": "kernel"}


class RealPanel(NamedTuple):
    """How to load one directory of `$GPVIZ_TEST_DATA/panels`, and a trait for its selection index."""

    file_pattern: str
    index_trait: str
    group_column: str | None = None


REAL_PANELS = {
    "barley_popvar": RealPanel("*", "Yield"),
    "maize_drops": RealPanel("*", "grain.yield"),
    "maize_mdp": RealPanel("mdp_*", "EarDia"),
    "potato_met": RealPanel("*", "Yield.Mg.ha"),
    "rice44k": RealPanel("[rp]*", "Plant height", "Sub-population"),
    "soynam": RealPanel("*", "yield", "family"),
    "switchgrass_pvdiv": RealPanel("*", "CLMB_BIOMASS"),
    "wheat599": RealPanel("*", "yield_E1"),
}

# Each table maps a pattern for a card's "page/section/figure" path to its outcome. The first match applies, first in
# the panel's table and then in `_DEFAULT_OUTCOMES`.
_DEFAULT_OUTCOMES = {
    "data/Sample checks/sample-parentage": "check_skipped",
    "data/Sample checks/plot-residuals": "check_skipped",
    "training/Compare methods/qtl-detection": "no_qtl_model",
    "training/Draw your own/chosen-lines": "too_few_selected_lines",
    "accuracy/Compare/years": "too_few_years",
    "architecture/GxE/*": "too_few_environments",
    "selection/Hybrids/*": "no_hybrid_records",
    "*": FIGURE,
}
_SINGLE_GROUP = {
    "linkage/Between groups/*": "too_few_groups",
    "structure/Diversity/fst": "fst_undefined",
    "training/Coverage/group-shares": "single_group",
}
_UNREPLICATED = {
    "data/Field trial/variance-components": "no_replication",
    "data/Field trial/field-map": "no_plot_coordinates",
}
_OUTCOMES_BY_PANEL = {
    "three_lines": {
        "architecture/Marker effects/*": FIGURE,
        "crosses/Crosses/progeny": "variance_needs_phase",
        "crosses/Mating plan/*": "too_many_crosses",
        **_SINGLE_GROUP,
        **_UNREPLICATED,
        "data/Filters/missing-calls": "no_missing_calls",
        "linkage/Overview/ld-decay": "too_few_marker_pairs",
        "linkage/Overview/half-decay": "too_few_marker_pairs",
        "linkage/Overview/ld-reach": "too_few_marker_pairs",
        "training/Compare methods/*": "too_few_phenotyped_lines",
        "training/Draw your own/method-ranking": "too_few_phenotyped_lines",
        "accuracy/Compare/years": "too_few_years",
        "accuracy/*": "too_few_phenotyped_lines",
        "architecture/GxE/*": "too_few_environments",
        "architecture/*": "too_few_phenotyped_lines",
        "selection/Trade-offs/trade-off": "single_trait",
    },
    "no_map_or_phenotypes": {
        "crosses/*": "no_phenotypes",
        **_SINGLE_GROUP,
        "data/Overview/marker-density": "no_marker_map",
        "data/Filters/missing-calls": "no_missing_calls",
        "data/Field trial/*": "no_phenotypes",
        "linkage/Overview/*": "no_marker_map",
        "linkage/Tagging/tagging-distribution": "no_marker_map",
        "linkage/Tagging/tagging-genome": "no_marker_map",
        "linkage/Tagging/tagging-statistics": "no_marker_map",
        "linkage/Transforms/variance-by-tagging": "no_marker_map",
        "linkage/Transforms/marker-weights": "no_marker_map",
        "training/Compare methods/*": "no_phenotypes",
        "training/Draw your own/method-ranking": "no_phenotypes",
        "accuracy/*": "no_phenotypes",
        "architecture/*": "no_phenotypes",
        "selection/*": "no_phenotypes",
    },
    "duplicate_lines": {
        "crosses/Crosses/progeny": "variance_needs_phase",
        **_SINGLE_GROUP,
        **_UNREPLICATED,
        "data/Filters/missing-calls": "no_missing_calls",
        "linkage/Overview/half-decay": "half_decay_not_reached",
        "training/Compare methods/ability-in-groups": "single_group",
        "accuracy/Learning schemes/schemes": "single_scheme",
        "architecture/Heritability and correlations/genomic-correlations": "too_few_outcomes",
        "selection/Trade-offs/trade-off": "single_trait",
    },
    "constant_and_empty_traits": {
        "crosses/*": "constant_trait",
        **_SINGLE_GROUP,
        "data/Filters/missing-calls": "no_missing_calls",
        "data/Field trial/*": "constant_trait",
        "linkage/Overview/half-decay": "half_decay_not_reached",
        "training/Compare methods/*": "constant_trait",
        "training/Draw your own/method-ranking": "constant_trait",
        "accuracy/*": "constant_trait",
        "architecture/*": "constant_trait",
        "selection/Hybrids/*": "no_hybrid_records",
        "selection/*": "constant_trait",
    },
    "tetraploid_singleton_groups": {
        "crosses/Crosses/progeny": "variance_needs_diploids",
        **_UNREPLICATED,
        "data/Filters/missing-calls": "no_missing_calls",
        "linkage/Overview/half-decay": "half_decay_not_reached",
        "linkage/Between groups/*": "too_few_groups",
        "structure/Relatives/ibd": "requires_diploid",
        "architecture/Heritability and correlations/genomic-correlations": "too_few_outcomes",
        "selection/Trade-offs/trade-off": "single_trait",
    },
    "one_group": {
        "crosses/Crosses/progeny": "variance_needs_phase",
        **_SINGLE_GROUP,
        **_UNREPLICATED,
        "data/Filters/missing-calls": "no_missing_calls",
        "training/Compare methods/ability-in-groups": "single_group",
        "accuracy/Learning schemes/schemes": "single_scheme",
    },
    "barley_popvar": {
        **_SINGLE_GROUP,
        **_UNREPLICATED,
        "training/Compare methods/ability-in-groups": "single_group",
        "accuracy/Learning schemes/schemes": "single_scheme",
    },
    "maize_drops": {
        "architecture/GxE/*": FIGURE,
        "data/Sample checks/plot-residuals": FIGURE,
        "data/Filters/missing-calls": "no_missing_calls",
        "data/Field trial/field-map": "no_plot_coordinates",
    },
    "maize_mdp": {
        **_UNREPLICATED,
    },
    "potato_met": {
        "crosses/Crosses/progeny": "variance_needs_diploids",
        "architecture/GxE/*": FIGURE,
        "data/Sample checks/plot-residuals": FIGURE,
        "accuracy/Compare/years": FIGURE,
        **_SINGLE_GROUP,
        "data/Overview/marker-density": "no_marker_map",
        "data/Filters/missing-calls": "no_missing_calls",
        "data/Field trial/field-map": "no_plot_coordinates",
        "linkage/Overview/*": "no_marker_map",
        "linkage/Tagging/tagging-distribution": "no_marker_map",
        "linkage/Tagging/tagging-genome": "no_marker_map",
        "linkage/Tagging/tagging-statistics": "no_marker_map",
        "linkage/Transforms/variance-by-tagging": "no_marker_map",
        "linkage/Transforms/marker-weights": "no_marker_map",
        "structure/Relatives/ibd": "requires_diploid",
        "training/Compare methods/ability-in-groups": "single_group",
        "architecture/Heritability and correlations/heritability-by-tagging": "no_marker_map",
        "selection/Trade-offs/trade-off": "single_trait",
    },
    "rice44k": {
        **_UNREPLICATED,
    },
    "soynam": {
        "architecture/GxE/*": FIGURE,
        "data/Sample checks/plot-residuals": FIGURE,
        "accuracy/Compare/years": FIGURE,
        "data/Field trial/field-map": "no_plot_coordinates",
        "accuracy/Transform × model/*": WAITING,
        "architecture/Heritability and correlations/heritability-by-tagging": WAITING,
    },
    "switchgrass_pvdiv": {
        "crosses/Crosses/progeny": "variance_needs_phase",
        **_UNREPLICATED,
        "data/Filters/missing-calls": "no_missing_calls",
    },
    "wheat599": {
        "crosses/Crosses/progeny": "variance_needs_map",
        "crosses/Crosses/chromosomes": "no_marker_map",
        **_UNREPLICATED,
        "data/Overview/marker-density": "no_marker_map",
        "data/Filters/missing-calls": "no_missing_calls",
        "linkage/Overview/*": "no_marker_map",
        "linkage/Tagging/tagging-distribution": "no_marker_map",
        "linkage/Tagging/tagging-genome": "no_marker_map",
        "linkage/Tagging/tagging-statistics": "no_marker_map",
        "linkage/Between groups/ld-concordance": "no_shared_marker_pairs",
        "linkage/Between groups/phase-persistence": "no_shared_marker_pairs",
        "linkage/Transforms/variance-by-tagging": "no_marker_map",
        "linkage/Transforms/marker-weights": "no_marker_map",
        "architecture/Heritability and correlations/heritability-by-tagging": "no_marker_map",
    },
}


def get_expected_outcome(panel_name, card_path):
    """Return `FIGURE`, `WAITING` or the error code that the card at `card_path` must have for `panel_name`."""
    rules = [*_OUTCOMES_BY_PANEL[panel_name].items(), *_DEFAULT_OUTCOMES.items()]
    return next(outcome for pattern, outcome in rules if fnmatchcase(card_path, pattern))
