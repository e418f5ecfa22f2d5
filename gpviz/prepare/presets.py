"""Named sets of filter thresholds: the defaults, and those of the two papers."""

from dataclasses import dataclass

from gpviz.core.registry import Registry, RegistryEntry


@dataclass(frozen=True)
class FilterRules:
    """The thresholds of `apply_filters`. Every default disables its filter, except those for missing calls."""

    min_maf: float = 0.0
    max_missing: float = 0.5
    min_hwe_p: float = 0.0
    drop_singletons: bool = False
    drop_unplaced: bool = False
    max_line_missing: float = 0.8  # Above this rate, a line's prediction would be close to the mean.
    max_heterozygosity: float = 1.0
    min_distance: float = 0.0
    impute: bool = False


FILTER_PRESETS = Registry(
    "filter preset",
    RegistryEntry(
        "default",
        "Default",
        FilterRules(),
        "Drops monomorphic markers, markers with over 50% missing calls, and lines with over 80%.",
    ),
    RegistryEntry(
        "ld-paper",
        "LD paper",
        # The paper's bound on the missing rate is strict.
        FilterRules(max_missing=0.05 - 1e-12, min_hwe_p=1e-4, drop_singletons=True, drop_unplaced=True),
        "For outbred populations. Keeps mapped markers that have under 5% missing calls, are not singletons, and are "
        "in Hardy-Weinberg equilibrium in every group. Models are trained on BLUPs, as in the paper.",
    ),
    RegistryEntry(
        "coverage-paper",
        "Coverage paper",
        FilterRules(
            min_maf=0.05,
            max_missing=0.05,
            max_line_missing=0.1,
            max_heterozygosity=0.05,
            min_distance=0.01,
            impute=True,
        ),
        "For inbred panels. Keeps markers with a MAF of at least 0.05 and at most 5% missing calls. Drops lines with "
        "a low call rate, heterozygous lines and near-duplicates. Then imputes the missing calls.",
    ),
)

RESPONSE_BY_PRESET = {"ld-paper": "blup"}
"""The `Dataset.response` that a preset selects, unless the user has stated one."""
