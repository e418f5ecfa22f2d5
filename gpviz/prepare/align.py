"""Alignment of a second batch of genotypes, such as new selection candidates, with a dataset."""

from dataclasses import replace
from enum import Enum
from string.templatelib import Template

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import MISSING_CALL, Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.receipt import DropReason, Receipt
from gpviz.errors import InputError, resolve_name
from gpviz.imputation.impute import impute_genotypes
from gpviz.messages import Note, Option
from gpviz.prepare.duplicates import find_duplicates
from gpviz.prepare.filters import update_imputation_note, validate_fraction
from gpviz.prepare.orientation import (
    MarkerPairs,
    compare_allele_names,
    infer_signs,
    is_coded_by_frequency,
    predict_signs,
)
from gpviz.prepare.presets import FilterRules
from gpviz.prepare.quality import compute_line_quality
from gpviz.runtime.memory import require_memory

ALLELE_RULES = ("same", "inferred")
SECOND_BATCH_TOPIC = "Second batch"
_MIN_TEST_MARKERS, _MAX_TEST_MARKERS = 20, 4000
_MAX_NAMED_SWAP_RATE = 0.05  # Base names are evidence too, so relatives must contradict them more strongly.
_MAX_SIGN_ERROR_RATE = 0.02
_MAX_OPPOSITE_HOMOZYGOTE_RATE = 0.1
_MIN_UNIMPUTED_OVERLAP = 0.5
_MIN_CONCORDANCE = 0.9
_MAX_LINE_MISSING_RATE = FilterRules().max_line_missing


class _Outcome(Enum):
    """The result of aligning one marker. The value is its description on the receipt."""

    UNCHANGED = "unchanged"
    SWAPPED = "with alleles swapped"
    OPPOSITE_STRAND = "from the other strand"
    ORIENTED_BY_RELATIVES = "A/T or C/G, oriented by relatives"
    UNNAMED = "without allele names"
    INFERRED_SWAP = "inferred to be swapped"
    ALLELE_MISMATCH = "with other alleles"
    AMBIGUOUS = "ambiguous"


@record_provenance
def add_candidates(data: Dataset, batch: Dataset, *, alleles: str | None = None, min_overlap: float = 0.0) -> Dataset:
    """Append the lines of `batch` to `data`, matching markers by name and recoding allele swaps and strand flips.

    Only markers that are usable in both are kept, so that models are trained on markers that the candidates have.
    If they are under half of the polymorphic markers in `data`, the batch is imputed up to all markers instead. If
    they are under the fraction `min_overlap`, it is refused.

    The result is checked against the batch's relatives in `data`, whether or not the alleles are named. If they
    contradict it, `alleles` must be "same" to keep the coding, or "inferred" to recode the markers that appear swapped.
    """
    allele_rule = None if alleles is None else resolve_name(alleles, ALLELE_RULES, "allele rule")
    validate_fraction("min_overlap", min_overlap)
    pairs = _match_markers(data.genotypes, batch.genotypes, min_overlap)
    signs, outcomes = _orient_markers(pairs, allele_rule)

    absent_reason = DropReason("absent_from_batch", t"not in the second batch")
    receipt = data.receipt.record_dropped_markers(absent_reason, data.n_markers - len(pairs))
    marker_names, causes, drop_counts = data.genotypes.markers.index[pairs.reference_indices], [], {}
    for outcome in dict.fromkeys(outcomes[signs == 0]):
        dropped_names = marker_names[outcomes == outcome]
        reason = DropReason(outcome.name.lower(), t"{outcome.value} in the second batch")
        receipt = receipt.record_dropped_markers(reason, len(dropped_names))
        causes.append(t"{len(dropped_names):,} {outcome.value} ({dropped_names:items 3})")
        drop_counts[reason.code] = len(dropped_names)
    exclusions = t" Left out: {causes:join ; }." if causes else t""
    is_usable = signs != 0
    pairs, signs = pairs.select_markers(is_usable), signs[is_usable]
    _require_overlap(pairs, min_overlap, t"{exclusions} Export both with the same alleles and strand.", drop_counts)

    shared_count, total_count = _count_polymorphic_markers(pairs)
    if is_low_density := shared_count < _MIN_UNIMPUTED_OVERLAP * total_count:
        receipt = data.receipt  # No marker is dropped.
        exclusions += t" The other markers are imputed."
    is_new, receipt = _select_new_lines(pairs, signs, receipt, trusts_coding=allele_rule == "same")
    outcome_counts = pd.Series(outcomes[is_usable]).value_counts()
    clauses = [t"{count:,} {outcome.value}" for outcome, count in outcome_counts.items()]
    line_count, aligned_count, marker_count = int(is_new.sum()), len(pairs), data.n_markers
    receipt = receipt.add_note(
        "batch_added",
        SECOND_BATCH_TOPIC,
        t"{line_count:count line} added from {batch.label}. {aligned_count:,} of {marker_count:,} markers aligned: "
        t"{clauses:join , }.{exclusions}",
        is_warning=bool(causes),
        outcome_counts={outcome.name.lower(): count for outcome, count in outcome_counts.items()},
    )
    receipt = receipt.add_notes(
        Note("batch_warning", SECOND_BATCH_TOPIC, t"{note}", is_warning=True)
        for note in batch.receipt.notes
        if note.is_warning
    )
    groups = data.user_groups
    if batch.user_groups is not None:
        groups = batch.user_groups if groups is None else groups.combine_first(batch.user_groups)
    genotypes = _concatenate_lines(replace(pairs, batch=pairs.batch.take_subset(lines=is_new)), signs)
    merged = replace(data, genotypes=genotypes, receipt=receipt, user_groups=groups)
    merged = replace(merged, receipt=receipt.add_notes(_check_copies(merged, data.line_ids)))
    if is_low_density:
        return impute_genotypes(replace(merged, genotypes=_restore_markers(genotypes, data.genotypes)))
    return update_imputation_note(merged)


def _check_copies(merged: Dataset, first_ids: pd.Index) -> list[Note]:
    """Return a warning if any new line of `merged` is a near-duplicate of one of `first_ids`."""
    try:
        table, max_distance = find_duplicates(merged)
    except InputError as error:  # The distances of very many lines do not fit in memory.
        return [Note("copies_not_checked", SECOND_BATCH_TOPIC, t"Duplicates were not searched for. {error}")]
    is_copy = ~table.index.isin(first_ids) & table["nearest"].isin(first_ids) & (table["distance"] <= max_distance)
    matches = table["original"].where(table["original"].isin(first_ids), table["nearest"].where(is_copy))
    copies = [f"{line_id} ≈ {match}" for line_id, match in matches.drop(first_ids).dropna().items()]
    text = t"These new lines are near-duplicates of lines in the first batch: {copies:items 8}."
    return [Note("copies_in_batch", SECOND_BATCH_TOPIC, text, is_warning=True)] if copies else []


def _match_markers(reference: Genotypes, batch: Genotypes, min_overlap: float) -> MarkerPairs:
    """Check that `batch` is compatible with `reference`, and pair the markers that it has calls for by name."""
    if reference.ploidy != batch.ploidy:
        raise InputError(
            "ploidy_mismatch",
            t"The second batch has ploidy {batch.ploidy}, but the first has ploidy {reference.ploidy}. "
            t"Load both with the same ploidy.",
        )
    if batch.line_ids.isin(reference.line_ids).all():
        raise InputError(
            "no_new_lines",
            t"Every line of the second batch is already in the data ({batch.line_ids:items 3}). "
            t"Provide a file of new lines, or rename them.",
        )
    batch_indices = batch.markers.index.get_indexer(reference.markers.index)
    reference_indices = np.flatnonzero((batch_indices >= 0) & (batch.stats.call_count[batch_indices] > 0))
    pairs = MarkerPairs(reference, reference_indices, batch, batch_indices[reference_indices])
    remedy = (
        t" The first batch has marker names such as {reference.markers.index[:2]:items}, and the second has "
        t"{batch.markers.index[:2]:items}. Use the same names in both."
    )
    _require_overlap(pairs, min_overlap, remedy, {"absent_from_batch": reference.n_markers - len(pairs)})
    return pairs


def _count_polymorphic_markers(pairs: MarkerPairs) -> tuple[int, int]:
    """Return the number of polymorphic reference markers in `pairs`, and in the whole reference."""
    is_polymorphic = pairs.reference.stats.sum_squares > 0
    return int(is_polymorphic[pairs.reference_indices].sum()), int(is_polymorphic.sum())


def _require_overlap(pairs: MarkerPairs, min_overlap: float, remedy: Template, drop_counts: dict[str, int]) -> None:
    """Raise `insufficient_overlap` if `pairs` cover less than `min_overlap` of the polymorphic reference markers."""
    shared_count, total_count = _count_polymorphic_markers(pairs)
    if not shared_count:
        raise InputError(
            "insufficient_overlap",
            t"The second batch has no usable marker in common with the {total_count:,} polymorphic markers of the "
            t"first, so it cannot be imputed or predicted.{remedy}",
            drop_counts=drop_counts,
            shared_count=0,
        )
    if shared_count < min_overlap * total_count:
        raise InputError(
            "insufficient_overlap",
            t"The second batch shares too few markers: {shared_count:,} of the {total_count:,} polymorphic markers "
            t"({shared_count / max(total_count, 1):.0%}) are usable, but {Option('min_overlap')} requires "
            t"{min_overlap:.0%}.{remedy}",
            drop_counts=drop_counts,
        )


def _orient_markers(pairs: MarkerPairs, allele_rule: str | None) -> tuple[IntArray, np.ndarray]:
    """Return each pair's sign (1 keeps the dosages, -1 swaps them, 0 drops the marker) and its `_Outcome`."""
    comparison = compare_allele_names(pairs)
    same_strand_signs = comparison.same_strand_signs
    # If only one allele is named, A against T can be a swap as well as a strand flip.
    opposite_strand_signs = np.where(comparison.has_both_alleles, comparison.opposite_strand_signs, 0)
    # Palindromic (A/T and C/G) markers match on both strands. They follow the other markers if those all agree.
    is_palindromic = (same_strand_signs != 0) & (opposite_strand_signs != 0)
    is_same_strand = (same_strand_signs != 0) & ~is_palindromic
    is_opposite_strand = (opposite_strand_signs != 0) & ~is_palindromic
    is_flipped = is_opposite_strand | (is_palindromic & is_opposite_strand.any())
    signs = np.where(is_flipped, opposite_strand_signs, same_strand_signs)
    outcomes = np.full(len(pairs), _Outcome.UNCHANGED, dtype=object)
    outcomes[signs < 0] = _Outcome.SWAPPED
    outcomes[is_flipped] = _Outcome.OPPOSITE_STRAND
    outcomes[signs == 0] = _Outcome.ALLELE_MISMATCH
    outcomes[(signs == 0) & ~comparison.has_both_alleles] = _Outcome.AMBIGUOUS

    if is_same_strand.any() and is_opposite_strand.any() and is_palindromic.any():
        signs[is_palindromic] = 0
        predicted_signs = predict_signs(pairs, signs)
        sign_products = (predicted_signs * signs)[predicted_signs * signs != 0]
        if len(sign_products) >= _MIN_TEST_MARKERS and (sign_products < 0).mean() <= _MAX_SIGN_ERROR_RATE:
            signs[is_palindromic] = predicted_signs[is_palindromic]
        outcomes[is_palindromic] = _Outcome.AMBIGUOUS
        outcomes[is_palindromic & (signs != 0)] = _Outcome.ORIENTED_BY_RELATIVES
    is_unnamed = ~comparison.is_named
    signs[is_unnamed], outcomes[is_unnamed] = 1, _Outcome.UNNAMED
    if allele_rule == "same":
        return signs, outcomes
    is_arbitrary = is_unnamed | comparison.is_numbered
    # Each class of markers can be wrong without the others, and would be hidden in a rate over all markers.
    classes = [is_arbitrary, is_palindromic & ~is_arbitrary, ~is_palindromic & ~is_arbitrary]
    classes = [mask & (signs != 0) for mask in classes]
    is_suspect, evidence = _find_suspect_markers(pairs, signs, classes)
    is_suspect |= classes[0] & (allele_rule == "inferred")
    if not is_suspect.any():
        return signs, outcomes
    inferred_signs = infer_signs(pairs, signs, is_suspect)
    if allele_rule is None or inferred_signs is None:
        raise _create_coding_error(evidence, allele_rule, can_infer=inferred_signs is not None)
    outcomes[is_suspect & (inferred_signs == 0)] = _Outcome.AMBIGUOUS
    outcomes[inferred_signs * signs < 0] = _Outcome.INFERRED_SWAP
    return inferred_signs, outcomes


def _create_coding_error(evidence: Template, allele_rule: str | None, *, can_infer: bool) -> InputError:
    """Return the error for a batch whose coding is in doubt. It offers inference only if that would succeed."""
    if can_infer:
        text = t"Use {Option('alleles', 'inferred')} to orient the markers by relatives, or export"
    else:
        text = (
            t"The new lines are too few, too alike or too distantly related to orient the markers by relatives. Export"
        )
    text += t" both batches in one file, or with their bases as allele names (in PLINK, `--make-bed` or `--recode vcf` "
    text += t"from the original files)."
    if allele_rule:
        return InputError("allele_inference_unreliable", text)
    text += t" Only if you know that both were coded together, use {Option('alleles', 'same')}."
    return InputError("allele_coding_mismatch", t"{evidence} {text}")


def _find_suspect_markers(pairs: MarkerPairs, signs: IntArray, classes: list[BoolArray]) -> tuple[BoolArray, Template]:
    """Return the mask of markers whose `signs` are in doubt, and the evidence.

    `classes` are masks of markers that are tested together. The first has no meaningful allele names.
    """
    is_arbitrary = classes[0]
    is_suspect, evidence = np.zeros(len(pairs), dtype=bool), t""
    if not signs.any():
        return is_suspect, evidence
    is_tested = np.zeros(len(pairs), dtype=bool)
    for mask in classes:
        is_tested[np.flatnonzero(mask)[:: mask.sum() // _MAX_TEST_MARKERS + 1]] = True
    agreement = np.zeros(len(pairs), dtype=int)
    agreement[is_tested] = predict_signs(pairs.select_markers(is_tested), signs[is_tested]) * signs[is_tested]
    # About twice the highest rate of apparent swaps observed in correctly coded batches of real panels.
    max_swap_rate = 0.01 + 0.08 / np.sqrt(pairs.batch.n_lines)
    for mask in classes:
        determined_count, swapped_count = np.count_nonzero(agreement[mask]), np.count_nonzero(agreement[mask] < 0)
        swap_rate = int(swapped_count) / max(int(determined_count), 1)
        limit = max_swap_rate if mask is is_arbitrary else max(max_swap_rate, _MAX_NAMED_SWAP_RATE)
        if determined_count >= _MIN_TEST_MARKERS and swap_rate > limit:
            evidence = (
                t"Its relatives show that the second batch counts the other allele at {swap_rate:.0%} of the markers."
            )
        elif mask is is_arbitrary and mask.any() and is_coded_by_frequency(pairs.select_markers(mask), signs[mask]):
            evidence = t"Each batch appears to number its alleles by its own frequencies, as `plink --recode 12` does."
        else:
            continue
        is_suspect |= mask if mask is is_arbitrary else classes[1] | classes[2]  # No base name can then be an anchor.
    return is_suspect, evidence


def _recode_calls(genotypes: Genotypes, marker_indices: IntArray, signs: IntArray, dtype: type) -> np.ndarray:
    """Return the markers x lines calls as `dtype`, with the alleles swapped where `signs` is negative."""
    calls = genotypes.read_calls(marker_indices)
    values: np.ndarray = np.where(signs[:, None] < 0, genotypes.ploidy - calls, calls).astype(dtype)
    values[genotypes.is_missing(calls)] = MISSING_CALL if dtype is np.int8 else np.nan
    return values


def _select_new_lines(
    pairs: MarkerPairs, signs: IntArray, receipt: Receipt, *, trusts_coding: bool
) -> tuple[BoolArray, Receipt]:
    """Return the mask of batch lines to append, and `receipt` with the other batch lines recorded as dropped."""
    batch = pairs.batch
    is_duplicate = batch.line_ids.isin(pairs.reference.line_ids)
    missing_rate = compute_line_quality(batch.take_subset(markers=pairs.batch_indices))["missing"].to_numpy()
    is_sparse = ~is_duplicate & (missing_rate > _MAX_LINE_MISSING_RATE)
    if (is_duplicate | is_sparse).all():
        raise InputError(
            "batch_too_sparse",
            t"No new line of the second batch has calls at {1 - _MAX_LINE_MISSING_RATE:.0%} or more of the shared "
            t"markers. Check that file.",
        )
    receipt = replace(receipt, lines_read=receipt.lines_read + batch.n_lines)
    for reason, mask in (
        (DropReason("duplicate_in_batch", t"already in the first batch"), is_duplicate),
        (DropReason("sparse_in_batch", t"too few calls in the second batch"), is_sparse),
    ):
        receipt = receipt.record_dropped_lines(reason, batch.line_ids[mask])
    if is_duplicate.any():
        note = _check_concordance(pairs, signs, batch.line_ids[is_duplicate], trusts_coding=trusts_coding)
        receipt = receipt.add_notes([note])
    return ~is_duplicate & ~is_sparse, receipt


def _check_concordance(pairs: MarkerPairs, signs: IntArray, line_ids: pd.Index, *, trusts_coding: bool) -> Note:
    """Compare the calls of `line_ids`, which are in both batches, and return a note with their concordance."""
    reference, batch = (
        genotypes.take_subset(lines=genotypes.locate_lines(line_ids)) for genotypes in (pairs.reference, pairs.batch)
    )
    reference_calls = _recode_calls(reference, pairs.reference_indices, np.abs(signs), np.float32)
    differences = np.abs(reference_calls - _recode_calls(batch, pairs.batch_indices, signs, np.float32))
    compared_counts = np.isfinite(differences).sum(axis=0)
    concordance = (differences < 0.5).sum(axis=0) / np.maximum(compared_counts, 1)
    # A difference of one copy can be a genotyping error, but the opposite homozygote indicates a coding error.
    opposite_rates = (differences > reference.ploidy - 0.5).sum(axis=0) / np.maximum(compared_counts, 1)
    opposite_rates = opposite_rates[compared_counts >= _MIN_TEST_MARKERS]
    opposite_rate = np.median(opposite_rates) if opposite_rates.size else 0
    if opposite_rate > _MAX_OPPOSITE_HOMOZYGOTE_RATE and not trusts_coding:
        raise InputError(
            "discordant_duplicates",
            t"Lines that are in both batches ({line_ids:items 3}) are opposite homozygotes at {opposite_rate:.0%} of "
            t"the markers, so the batches count different alleles or those samples are mislabelled. Export both with "
            t"the same coding or, if only those samples are wrong, use {Option('alleles', 'same')}.",
        )
    mean_concordance, min_concordance = concordance.mean(), concordance.min()
    return Note(
        "duplicate_concordance",
        SECOND_BATCH_TOPIC,
        t"Lines in both batches keep their first genotypes. On average {mean_concordance:.1%} of their calls agree; "
        t"the lowest concordance is {min_concordance:.1%} ('{line_ids[concordance.argmin()]}').",
        is_warning=bool(min_concordance < _MIN_CONCORDANCE),
    )


def _concatenate_lines(pairs: MarkerPairs, signs: IntArray) -> Genotypes:
    """Return the lines of both batches at the paired markers, counting the reference's alleles."""
    reference, batch = pairs.reference, pairs.batch
    dtype = np.int8 if reference.has_hard_calls and batch.has_hard_calls else np.float32
    shape = len(pairs), reference.n_lines + batch.n_lines
    require_memory(2 * shape[0] * shape[1] * np.dtype(dtype).itemsize, "Joining the two batches")
    values = np.empty(shape, dtype)
    reference_values, batch_values = np.hsplit(values, [reference.n_lines])
    for rows in reference.iter_index_chunks(np.arange(len(pairs))):
        reference_values[rows] = _recode_calls(reference, pairs.reference_indices[rows], np.abs(signs[rows]), dtype)
        batch_values[rows] = _recode_calls(batch, pairs.batch_indices[rows], signs[rows], dtype)
    line_ids, markers = reference.line_ids.append(batch.line_ids), reference.markers.iloc[pairs.reference_indices]
    phase = None
    if reference.has_phase or batch.has_phase:
        batch_phase = batch.read_phase(pairs.batch_indices) * signs[:, None].astype(np.int8)
        phase = np.hstack([reference.read_phase(pairs.reference_indices), batch_phase]).T
    return Genotypes.from_array(
        values.T, line_ids, markers, ploidy=reference.ploidy, map_unit=reference.map_unit, phase=phase
    )


def _restore_markers(merged: Genotypes, reference: Genotypes) -> Genotypes:
    """Return `merged` with every marker of `reference`. At the added markers, only the reference's lines have calls."""
    shape = reference.n_markers, merged.n_lines
    require_memory(12 * shape[0] * shape[1], "Joining the two batches")
    values, phase = np.full(shape, np.nan, np.float32), np.zeros(shape, np.int8)
    rows, columns = reference.markers.index.get_indexer(merged.markers.index), merged.locate_lines(reference.line_ids)
    values[:, columns], phase[:, columns] = reference.to_frame().to_numpy().T, reference.read_phase()
    values[rows], phase[rows] = merged.to_frame().to_numpy().T, merged.read_phase()
    return Genotypes.from_array(
        values.T, merged.line_ids, reference.markers, ploidy=merged.ploidy, map_unit=merged.map_unit, phase=phase.T
    )
