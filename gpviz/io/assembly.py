"""Conversion of `Calls` to a `Dataset` with unique line IDs and marker names."""

from collections import Counter
from string.templatelib import Template

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import MISSING_CALL, Genotypes
from gpviz.core.receipt import DropReason, Receipt
from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.calls import GENOTYPES_TOPIC, Calls, to_float_dosages
from gpviz.io.maps.marker_map import MAP_TOPIC
from gpviz.io.questions import Choice, Question, ask_question, mark_applied
from gpviz.messages import Note, Option

_REPEATED_ID = DropReason("repeated_id", t"repeated ID")
_REPEATED_LINE_OUTCOMES = {
    "merge": "merged, and calls that disagree are missing",
    "first": "reduced to their first sample",
    "drop": "dropped",
}
_DOSAGE_TOLERANCE = 0.5  # Dosages that differ by less than this are concordant.
_MAX_LISTED_REPEATS = 8


def assemble_dataset(calls: Calls, dataset_name: str, source_label: str, repeated_lines: str | None) -> Dataset:
    """Build a dataset whose receipt accounts for every line and marker in `calls`."""
    limits.check_shape(source_label, *calls.dosages.shape)
    ploidy = calls.ploidy
    format_note = Note("genotype_format", GENOTYPES_TOPIC, t"{source_label}: {calls.description}. Ploidy {ploidy}.")
    receipt = Receipt(*calls.dosages.shape).add_notes([format_note, *calls.notes])
    dosages, line_ids, receipt = _deduplicate_lines(calls, receipt, source_label, repeated_lines)
    markers, notes = _make_marker_names_unique(calls.markers)
    phase = calls.phase
    if phase is not None and len(line_ids) < len(phase):  # A repeated line has the phase of its first sample.
        sample_ids = pd.Index(calls.line_ids)
        phase = phase[~sample_ids.duplicated() & sample_ids.isin(line_ids)]
    genotypes = Genotypes.from_array(dosages, line_ids, markers, ploidy=ploidy, map_unit=calls.map_unit, phase=phase)
    if not genotypes.chromosomes:
        text = t"No marker has a position. Prediction works, but analyses that need a map are unavailable."
        notes.append(Note("no_map", MAP_TOPIC, text))
    elif marker_count := len(genotypes.unplaced_indices):
        text = t"{marker_count:count marker is/markers are} unplaced: excluded from LD, but used for prediction."
        notes.append(Note("unplaced_markers", MAP_TOPIC, text))
    data = Dataset(genotypes=genotypes, receipt=receipt.add_notes(notes), name=dataset_name)
    for reason, mask in calls.drop_masks.items():
        if mask.any():
            data = data.select_markers(~data.genotypes.markers.index.isin(markers.index[mask]), reason)
    if not data.n_markers:
        causes = [t"{count:,} {reason}" for reason, count in data.receipt.dropped_markers.items()]
        raise InputError(
            "no_usable_markers",
            t"No marker of {source_label} can be used: {causes:join ; }. Only markers with two alleles are read; "
            t"for a table, check {Option('markers_in')}.",
        )
    return data


def _deduplicate_lines(
    calls: Calls, receipt: Receipt, source_label: str, repeated_lines: str | None
) -> tuple[np.ndarray, list[str], Receipt]:
    """Apply the `repeated_lines` rule. Return the dosages, the unique line IDs and the updated receipt."""
    line_ids = pd.Index(calls.line_ids, dtype=object)
    mark_applied("repeated_lines")
    if "" in line_ids:
        raise InputError("missing_line_id", t"A sample in {source_label} has no ID. Name it or remove it.")
    if not line_ids.has_duplicates:
        return calls.dosages, list(line_ids), receipt
    repeated_ids = line_ids[line_ids.duplicated()].unique()
    summaries = [
        _summarize_samples(line_id, calls.dosages[line_ids == line_id])
        for line_id in repeated_ids[:_MAX_LISTED_REPEATS]
    ]
    clauses = [_describe_samples(**summary) for summary in summaries]
    if (unlisted_count := len(repeated_ids) - _MAX_LISTED_REPEATS) > 0:
        clauses.append(t"and {unlisted_count:,} more")
    if repeated_lines is None:
        choices = [Choice(rule, f"they are {outcome}") for rule, outcome in _REPEATED_LINE_OUTCOMES.items()]
        evidence = t"Some IDs appear more than once in {source_label}: {clauses:join ; }. "
        evidence += t"Rename samples that are different lines."
        ask_question(Question("repeated_lines", choices, evidence, code="repeated_line_ids", repeats=summaries))
        repeated_lines = "first"
    is_kept = ~line_ids.duplicated(keep=False if repeated_lines == "drop" else "first")
    dosages, kept_ids = calls.dosages[is_kept], line_ids[is_kept]
    if repeated_lines == "merge":
        for line_id in repeated_ids:
            dosages[kept_ids.get_loc(line_id)] = _compute_consensus(calls.dosages[line_ids == line_id])
    receipt = receipt.record_dropped_lines(_REPEATED_ID, line_ids[~is_kept]).add_note(
        "repeated_lines_resolved",
        GENOTYPES_TOPIC,
        t"Repeated IDs were {_REPEATED_LINE_OUTCOMES[repeated_lines]}: {clauses:join ; }.",
        repeats=summaries,
    )
    return dosages, list(kept_ids), receipt


def _compute_dosage_range(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dosages = to_float_dosages(samples)
    return np.fmin.reduce(dosages), np.fmax.reduce(dosages)


def _summarize_samples(line_id: str, samples: np.ndarray) -> dict:
    """Compute the concordance of `samples` (samples x markers) over the markers that are called at least twice."""
    is_compared = np.count_nonzero(~np.isnan(to_float_dosages(samples)), axis=0) > 1
    minimum, maximum = _compute_dosage_range(samples[:, is_compared])
    return {
        "line_id": line_id,
        "sample_count": len(samples),
        "marker_count": int(is_compared.sum()),
        "concordance": float(np.mean(maximum - minimum < _DOSAGE_TOLERANCE)) if is_compared.any() else None,
    }


def _describe_samples(line_id: str, sample_count: int, marker_count: int, concordance: float | None) -> Template:
    if concordance is None:
        return t"'{line_id}' ({sample_count} times, no marker called twice)"
    return t"'{line_id}' ({sample_count} times, concordance {concordance:.1%} over {marker_count:,} markers)"


def _compute_consensus(samples: np.ndarray) -> np.ndarray:
    """Return the midrange dosage of `samples` at each marker, or missing where they are discordant."""
    minimum, maximum = _compute_dosage_range(samples)
    missing = np.nan if samples.dtype.kind == "f" else MISSING_CALL
    return np.where(maximum - minimum < _DOSAGE_TOLERANCE, (minimum + maximum) / 2, missing)


def _make_marker_names_unique(markers: pd.DataFrame) -> tuple[pd.DataFrame, list[Note]]:
    """Name unnamed markers by locus. Suffix duplicate names with the locus and alleles, and then with a number."""
    names = markers.index.to_numpy(dtype=object, copy=True)
    attributes = markers.reindex(columns=["chromosome", "position", "other_allele", "counted_allele"])

    def join_attributes(row_indices: np.ndarray, attribute_count: int) -> list[str]:
        return [
            "_".join(f"{item:.12g}" if isinstance(item, float) else item for item in row if item == item and item)
            for row in attributes.iloc[row_indices, :attribute_count].itertuples(index=False)
        ]

    def find_duplicates() -> np.ndarray:
        return np.flatnonzero(pd.Index(names, dtype=object).duplicated(keep=False))

    is_unnamed = markers.index.isin([".", ""])
    names[is_unnamed] = [locus or "marker" for locus in join_attributes(np.flatnonzero(is_unnamed), 2)]
    duplicate_rows = find_duplicates()
    if not is_unnamed.any() and not duplicate_rows.size:
        return markers, []
    marker_names = pd.unique(names[duplicate_rows][~is_unnamed[duplicate_rows]])
    for row, suffix in zip(duplicate_rows, join_attributes(duplicate_rows, 4), strict=True):
        names[row] = suffix if is_unnamed[row] and suffix else f"{names[row]}_{suffix}".removesuffix("_")
    while (duplicate_rows := find_duplicates()).size:
        occurrences: Counter[str] = Counter()
        for row in duplicate_rows:
            occurrences[name := names[row]] += 1
            names[row] = name if occurrences[name] == 1 else f"{name}#{occurrences[name]}"
    notes = []
    if marker_count := int(is_unnamed.sum()):
        text = t"{marker_count:count unnamed marker is/unnamed markers are} named by chromosome and position."
        notes.append(Note("unnamed_markers", GENOTYPES_TOPIC, text))
    if len(marker_names):
        text = t"Markers that share a name are all kept, with a suffix: {marker_names:items}."
        notes.append(Note("duplicate_marker_names", GENOTYPES_TOPIC, text, is_warning=True))
    return markers.set_axis(pd.Index(names, dtype=object)), notes
