"""Quality filters for lines and markers, which record a reason for everything that they drop."""

from dataclasses import replace

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.receipt import MONOMORPHIC, DropReason
from gpviz.errors import InputError
from gpviz.imputation.impute import impute_genotypes
from gpviz.messages import Option
from gpviz.prepare.presets import FILTER_PRESETS, RESPONSE_BY_PRESET, FilterRules
from gpviz.prepare.quality import compute_hwe_p_values, compute_line_quality
from gpviz.structure.ibs import compute_distance_matrix

_MIN_LINE_COUNT = 2
_NO_CALLS = DropReason("no_calls", t"no calls")


@record_provenance
def apply_filters(
    data: Dataset,
    *,
    preset: str | None = None,
    min_maf: float | None = None,
    max_missing: float | None = None,
    min_hwe_p: float | None = None,
    drop_singletons: bool | None = None,
    drop_unplaced: bool | None = None,
    max_line_missing: float | None = None,
    max_heterozygosity: float | None = None,
    min_distance: float | None = None,
    impute: bool | None = None,
) -> Dataset:
    """Drop low-quality lines and then low-quality markers.

    By default, this drops lines with over 80% missing calls, monomorphic markers, and markers with over 50% missing.
    A threshold that is None takes its value from `preset`.

    Parameters
    ----------
    data : Dataset
        The dataset to filter.
    preset : str, default None
        A set of thresholds: "ld-paper" for outbred populations, or "coverage-paper" for inbred panels.
        "ld-paper" also sets `response` to "blup", unless a response was stated.
    min_maf : float, default None
        The minimum minor allele frequency (MAF) of a marker, from 0 to 0.5.
    max_missing : float, default None
        The maximum fraction of missing calls at a marker.
    min_hwe_p : float, default None
        Drop a marker whose Hardy-Weinberg p-value is at most this in any of the supplied groups.
    drop_singletons : bool, default None
        Drop a marker whose MAF or variance is at most that of a single allele copy.
    drop_unplaced : bool, default None
        Drop markers without a map position.
    max_line_missing : float, default None
        The maximum fraction of missing calls in a line, among the markers that have calls in most lines.
    max_heterozygosity : float, default None
        The maximum fraction of heterozygous calls in a line.
    min_distance : float, default None
        Of lines at a smaller genetic distance, keep only one. For inbreds, the distance is the fraction of unequal
        calls.
    impute : bool, default None
        Apply `impute_genotypes` after the filters. "coverage-paper" does so.

    Returns
    -------
    Dataset
        The filtered dataset. Its receipt lists each dropped line and marker under the first filter that it failed.

    Raises
    ------
    InputError
        `invalid_fraction` if a threshold is out of range; `unknown_name` for an unknown `preset`; `too_few_lines` if
        `data` has one line; `too_few_lines_left` if fewer than two lines pass; `no_markers_left` if no marker passes.

    Examples
    --------
    >>> data = gpviz.apply_filters(gpviz.example("wheat", filtered=False), min_maf=0.05)
    >>> bool(data.genotypes.maf.min() >= 0.05)
    True
    """
    thresholds = {
        "min_maf": min_maf,
        "max_missing": max_missing,
        "min_hwe_p": min_hwe_p,
        "drop_singletons": drop_singletons,
        "drop_unplaced": drop_unplaced,
        "max_line_missing": max_line_missing,
        "max_heterozygosity": max_heterozygosity,
        "min_distance": min_distance,
        "impute": impute,
    }
    overrides = {parameter: value for parameter, value in thresholds.items() if value is not None}
    for parameter, value in overrides.items():
        validate_fraction(parameter, value, 0.5 if parameter == "min_maf" else 1)
    rules = replace(FILTER_PRESETS[preset or "default"].load(), **overrides)
    if (response := RESPONSE_BY_PRESET.get(FILTER_PRESETS[preset or "default"].name)) and not data.is_response_stated:
        data = replace(data, response=response)
    data = _filter_markers(_filter_lines(data, rules), rules)
    return impute_genotypes(data) if rules.impute else update_imputation_note(data)


def validate_fraction(parameter: str, value: float, maximum: float = 1) -> None:
    """Raise `invalid_fraction` unless `value`, the argument for `parameter`, is between 0 and `maximum`."""
    if not 0 <= value <= maximum:
        raise InputError(
            "invalid_fraction",
            t"{Option(parameter)} must be a fraction between 0 and {maximum}, such as 0.05 for 5%, got {value:g}.",
            parameter=parameter,
        )


def update_imputation_note(data: Dataset) -> Dataset:
    """Replace the receipt's `mean_imputation` note with one for the current missing rate, if that is above 0."""
    receipt = replace(data.receipt, notes=tuple(note for note in data.receipt.notes if note.code != "mean_imputation"))
    if missing_percent := 100 * data.genotypes.missing_rate.mean():
        receipt = receipt.add_note(
            "mean_imputation",
            "Missing calls",
            t"{missing_percent:.2g}% of calls are missing. Each is imputed with its marker's mean dosage.",
        )
    return replace(data, receipt=receipt)


def _create_threshold_reason(code: str, threshold: float, quantity: str) -> DropReason:
    return DropReason(code, t"over {100 * threshold:g}% {quantity}", threshold=threshold)


def _filter_lines(data: Dataset, rules: FilterRules) -> Dataset:
    if data.n_lines < _MIN_LINE_COUNT:
        line_ids = data.line_ids
        raise InputError(
            "too_few_lines", t"The genotypes contain only the line {line_ids:items}. Provide at least 2 lines."
        )
    quality = compute_line_quality(data.genotypes)
    pass_masks = {_NO_CALLS: quality["missing"] < 1}
    # Markers that failed in most lines say nothing about a sample, and would fail every line of a sparse panel.
    if quality["missing"].max() > 0 and (is_usable := data.genotypes.missing_rate <= 0.5).any() and not is_usable.all():
        quality = compute_line_quality(data.genotypes.take_subset(markers=is_usable))
    for code, column, threshold in (
        ("line_missing_rate", "missing", rules.max_line_missing),
        ("line_heterozygosity", "heterozygous", rules.max_heterozygosity),
    ):
        pass_masks[_create_threshold_reason(code, threshold, column)] = quality[column] <= threshold
    for reason, pass_mask in pass_masks.items():
        data = _select_lines(data, pass_mask[data.line_ids].to_numpy(), reason)
    if rules.min_distance:
        data = _drop_near_duplicates(data, rules.min_distance, quality["missing"][data.line_ids].to_numpy())
    return data


def _select_lines(data: Dataset, mask: BoolArray, reason: DropReason) -> Dataset:
    """Return `data` with the lines in `mask`, or raise `too_few_lines_left`."""
    if mask.all():
        return data
    if mask.sum() < _MIN_LINE_COUNT:
        dropped_count = int(np.count_nonzero(~mask))
        remedy = t"Check how the genotypes are coded." if reason == _NO_CALLS else t"Relax that filter."
        raise InputError(
            "too_few_lines_left",
            t"Too few lines are left: {dropped_count:,} of {len(mask):,} would be dropped as '{reason}'. {remedy}",
        )
    return data.select_lines(mask, reason)


def _drop_near_duplicates(data: Dataset, min_distance: float, missing_rate: FloatArray) -> Dataset:
    """Keep one of the lines within `min_distance`, preferring a phenotyped line and then the lowest `missing_rate`."""
    distances = compute_distance_matrix(data.genotypes.select_polymorphic())
    keep_mask, pairs = np.ones(data.n_lines, dtype=bool), []
    for i in np.lexsort((missing_rate, ~data.phenotyped)):
        if keep_mask[i]:
            duplicate_indices = [j for j in np.flatnonzero(keep_mask & (distances[i] < min_distance)) if j != i]
            pairs += [f"{data.line_ids[j]} ≈ {data.line_ids[i]}" for j in duplicate_indices]
            keep_mask[duplicate_indices] = False
    if not pairs:
        return data
    data = _select_lines(data, keep_mask, DropReason("near_duplicate", t"near-duplicate"))
    template = t"Of each pair at a distance under {min_distance:g}, the second line was kept: {pairs:items 8}."
    return replace(data, receipt=data.receipt.add_note("near_duplicates", "Near-duplicates", template))


def _compute_marker_pass_masks(data: Dataset, rules: FilterRules) -> dict[DropReason, BoolArray]:
    """Return the mask of markers that pass each active filter, in order of application."""
    genotypes, min_maf = data.genotypes, rules.min_maf
    missing_reason = _create_threshold_reason("marker_missing_rate", rules.max_missing, "missing")
    pass_masks = {
        missing_reason: genotypes.missing_rate <= rules.max_missing,
        MONOMORPHIC: genotypes.stats.sum_squares > 0,
        DropReason("low_maf", t"MAF under {min_maf:g}"): genotypes.maf >= min_maf,
    }
    if rules.drop_singletons:
        pass_masks[DropReason("singleton", t"singleton")] = _is_above_singleton_limits(genotypes)
    if rules.min_hwe_p:
        pass_masks[DropReason("hwe_deviation", t"out of Hardy-Weinberg")] = _is_in_equilibrium(data, rules.min_hwe_p)
    if rules.drop_unplaced:
        pass_masks[DropReason("unplaced", t"no position")] = genotypes.markers["chromosome"].notna().to_numpy()
    return pass_masks


def _filter_markers(data: Dataset, rules: FilterRules) -> Dataset:
    keep_mask, receipt, drop_counts = np.ones(data.n_markers, dtype=bool), data.receipt, {}
    for reason, pass_mask in _compute_marker_pass_masks(data, rules).items():
        if count := int(np.count_nonzero(keep_mask & ~pass_mask)):
            drop_counts[reason] = count
            receipt = receipt.record_dropped_markers(reason, count)
        keep_mask &= pass_mask
    if not keep_mask.any():
        causes = [t"{count:,} {reason}" for reason, count in drop_counts.items()]
        if list(drop_counts) == [MONOMORPHIC]:
            remedy = t"No marker differs between the lines that have a call. Check that this is the right file. "
            remedy += t"In Python, `gpviz.load` keeps constant markers with `filtered=False`."
        else:
            remedy = t"Relax a filter."
        raise InputError(
            "no_markers_left",
            t"None of the {data.n_markers:,} markers is left: {causes:join ; }. {remedy}",
            drop_counts={reason.code: count for reason, count in drop_counts.items()},
        )
    return replace(data, genotypes=data.genotypes.take_subset(markers=keep_mask), receipt=receipt)


def _is_above_singleton_limits(genotypes: Genotypes) -> BoolArray:
    """Return the mask of markers whose MAF and variance both exceed those of a single allele copy."""
    singleton_maf = 1 / (genotypes.ploidy * genotypes.n_lines)
    variance = genotypes.stats.sum_squares / np.maximum(genotypes.stats.call_count - 1, 1)
    return (genotypes.maf > singleton_maf) & (variance > genotypes.ploidy * singleton_maf * (1 - singleton_maf))


def _is_in_equilibrium(data: Dataset, min_p_value: float) -> BoolArray:
    """Return the mask of markers whose Hardy-Weinberg p-value exceeds `min_p_value` in every group."""
    groups = data.groups
    group_codes = np.zeros(data.n_lines) if groups is None else groups.cat.codes.to_numpy()
    pass_mask = np.ones(data.n_markers, dtype=bool)
    for code in np.unique(group_codes):
        pass_mask &= compute_hwe_p_values(data.genotypes.take_subset(lines=group_codes == code)) > min_p_value
    return pass_mask
