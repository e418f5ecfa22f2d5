"""Tables of numeric or letter calls, with markers in rows or columns and optionally an embedded map."""

import re
from collections.abc import Sequence
from dataclasses import replace
from string.templatelib import Template

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.calls import GENOTYPES_TOPIC, Calls, ReadRequest
from gpviz.io.coding import alleles
from gpviz.io.coding.codings import NumericCoding, check_coding
from gpviz.io.coding.not_markers import check_marker_scales, validate_not_markers
from gpviz.io.coding.numbers import NumberCollector
from gpviz.io.coding.orientation import detect_marker_axis
from gpviz.io.formats.matrix_layout import (
    GENERIC_LAYOUT_FORMAT,
    LETTER_CODING,
    NO_TEMPLATE_CONTROL,
    Layout,
    detect_layout,
    is_call,
    is_mostly_numeric,
    list_map_row_labels,
)
from gpviz.io.maps.marker_map import is_map_heading, parse_map_columns
from gpviz.io.questions import mark_applied
from gpviz.io.read_options import ReadOptions
from gpviz.io.tables import headings
from gpviz.io.tables.cells import Cells
from gpviz.io.tables.table import Table, decode_cells
from gpviz.io.tables.text import clean_cell
from gpviz.io.tables.values import is_missing
from gpviz.messages import Note

_SUMMARY_ROW_LABELS = [
    variant for label in ("total", "sum", "mean", "average", "maf") for variant in (label, label.title(), label.upper())
]

type Collector = NumberCollector | alleles.LetterCollector


def read(table: Table, request: ReadRequest) -> Calls:
    mark_applied("markers_in")
    return read_layout(table, detect_layout(table), request)


def read_layout(table: Table, layout: Layout, request: ReadRequest) -> Calls:
    """Read the calls that `layout` locates in `table`, determine their orientation, and convert them to dosages."""
    file_name, header = table.name, table.header
    is_generic = layout.format == GENERIC_LAYOUT_FORMAT
    mark_applied("not_markers")
    excluded_labels = [NO_TEMPLATE_CONTROL, *request.options.not_markers]
    excluded_columns = [index for index, heading in enumerate(header) if heading in excluded_labels]
    layout = replace(layout, about=sorted({*layout.about, *excluded_columns}))
    call_columns = layout.list_call_columns(table)[:: layout.columns_per_call]
    map_row_labels = list_map_row_labels(table)
    collector = create_collector(table, layout, request.options, layout.sample_calls(table))
    body = table.with_header(header, table.data_start + len(map_row_labels))
    row_metadata, excluded_rows = collect_calls(body, layout, collector, [*_SUMMARY_ROW_LABELS, *excluded_labels])
    validate_not_markers(request.options.not_markers, [*excluded_rows, *row_metadata.columns], file_name)
    row_labels = row_metadata.iloc[:, layout.about.index(layout.label)].tolist()
    column_labels, corner = [header[index] for index in call_columns], header[layout.label]
    if isinstance(collector, NumberCollector):
        values, coding, notes = collector.build_dosages(*([row_labels, column_labels] if is_generic else []))
    else:
        values, coding, notes = collector.buffer.concatenate_blocks(), None, []

    if layout.markers_in and (not is_generic or request.options.markers_in in (None, layout.markers_in)):
        marker_axis, orientation = layout.markers_in, t"{layout.markers_in}"
    else:
        mark_applied("markers_in")
        marker_axis, evidence = detect_marker_axis(values, row_labels, column_labels, corner, request, file_name)
        orientation = t"{marker_axis} ({evidence})"
    if marker_axis == "rows":
        line_ids, marker_metadata = column_labels, row_metadata
        marker_names = [""] * len(row_labels) if is_map_heading(corner) else row_labels  # Named by locus later.
    else:
        values, line_ids, marker_names = values.T, row_labels, column_labels
        map_rows = zip(map_row_labels, table.sample_rows, strict=False)
        marker_metadata = pd.DataFrame({label: [row[i] for i in call_columns] for label, row in map_rows}, dtype=object)
    source = replace(table, description=f"{layout.format}, {table.description}")
    calls = build_calls(
        source, values, coding or collector, line_ids, marker_names, marker_metadata, request, orientation
    )
    has_outliers = is_generic and coding and check_marker_scales(values, marker_names, coding.ploidy, request.options)
    if coding and not layout.coding and not has_outliers:
        check_coding(values, coding, request.options, file_name)

    unread_labels = [
        header[index] for index in (layout.about if is_generic else excluded_columns) if index != layout.label
    ]
    notes += create_exclusion_notes(
        [label for label in unread_labels if label and not is_map_heading(label)] + excluded_rows
    )
    return replace(calls, line_metadata=None if marker_axis == "rows" else row_metadata, notes=[*notes, *calls.notes])


def create_collector(table: Table, layout: Layout, options: ReadOptions, sample_calls: Sequence[str]) -> Collector:
    """Create the collector for the coding of `layout`, or for the kind of call in `sample_calls`."""
    mark_applied("ploidy", "missing_calls")
    if layout.coding == LETTER_CODING or not (layout.coding or is_mostly_numeric(sample_calls)):
        return alleles.LetterCollector(table.name)
    if not layout.coding or layout.coding == options.coding:
        mark_applied("coding")
    return NumberCollector(table.name, replace(options, coding=layout.coding or options.coding))


def build_calls(
    table: Table,
    values: np.ndarray,
    coding: NumericCoding | Collector,
    line_ids: Sequence[str],
    marker_names: Sequence[str],
    marker_metadata: pd.DataFrame,
    request: ReadRequest,
    orientation: Template | None = None,
) -> Calls:
    """Build calls from `values` (markers x lines): dosages with their `coding`, or indices into a letter collector."""
    marker_map = parse_map_columns(marker_names, marker_metadata, table.name, request.options, table.separator)
    markers, drop_masks = marker_map.markers, {}
    if isinstance(coding, alleles.LetterCollector):
        texts = list(coding.text_indices)
        coded, ploidy, description = _encode_letters(values, texts, marker_metadata, table.name, request.options)
        values, markers = coded.dosages, coded.assign_alleles(markers)
        drop_masks[alleles.MULTIALLELIC] = coded.is_multiallelic
    else:
        assert isinstance(coding, NumericCoding)
        ploidy, description = coding.ploidy, t"{coding.description}"
    placement = t", with markers in {orientation}" if orientation else t""
    return Calls(
        description=t"{table.description}{placement}; {description}",
        dosages=values.T,
        line_ids=line_ids,
        markers=markers,
        ploidy=ploidy,
        map_unit=marker_map.unit,
        numeric_coding=coding.description if isinstance(coding, NumericCoding) else "",
        drop_masks=drop_masks,
        notes=[marker_map.with_source("From the genotype file").create_note()] if marker_map.description else [],
    )


def factorize_allele_pairs(cells: Cells) -> tuple[IntArray, list[str]]:
    """Factorize `cells`, whose columns are pairs of alleles, into calls such as `A G`."""
    codes, texts = cells.factorize()
    pair_codes, pairs = pd.factorize((codes[:, ::2] * len(texts) + codes[:, 1::2]).ravel(), size_hint=64)
    texts = [clean_cell(text) or "." for text in texts]
    pair_texts = [f"{texts[pair // len(texts)]} {texts[pair % len(texts)]}" for pair in pairs]
    return pair_codes.reshape(len(codes), -1), pair_texts


def create_exclusion_notes(labels: list[str]) -> list[Note]:
    """Return a note that lists the rows and columns, by `labels`, that were not read as calls, if there are any."""
    labels = list(dict.fromkeys(labels))
    return [Note("not_read_as_calls", GENOTYPES_TOPIC, t"Not read as calls: {labels:items 12}.")] if labels else []


def create_no_calls_error(file_name: str) -> InputError:
    return InputError("no_calls", t"'{file_name}' holds no calls. Check that this is the right file.")


def collect_calls(
    table: Table, layout: Layout, collector: Collector, excluded_labels: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Pass the calls to `collector`. Return the metadata columns, and the labels of the rows that were excluded."""
    file_name, header = table.name, table.header
    metadata_columns, call_columns = list(layout.about), layout.list_call_columns(table)
    _validate_call_headings(table, layout, call_columns)
    limits.check_estimated_shape(file_name, table.estimate_row_count(), len(call_columns) // layout.columns_per_call)
    is_contiguous = call_columns[-1] - call_columns[0] == len(call_columns) - 1
    call_selector = slice(call_columns[0], call_columns[-1] + 1) if is_contiguous else call_columns
    metadata_blocks, excluded_rows = [], []
    for cells in table.iter_blocks():
        metadata, calls = decode_cells(cells[:, metadata_columns]), cells[:, call_selector]
        labels = metadata[:, metadata_columns.index(layout.label)]
        is_kept = ~pd.Index(labels, dtype=object).isin(excluded_labels)
        excluded_rows += labels[~is_kept].tolist()
        for row in np.flatnonzero((labels == "") | (labels == header[layout.label])):  # A blank or repeated header?
            texts = decode_cells(calls[row].reshape(1)).ravel().tolist()
            is_kept[row] = any(map(_is_called, set(texts))) and texts != [header[index] for index in call_columns]
            if is_kept[row] and not labels[row] and layout.markers_in != "rows":
                raise InputError(
                    "call_without_id", t"A row of '{file_name}' has calls but no ID. Name it or remove it."
                )
        if is_kept.any():
            calls = calls if is_kept.all() else calls[is_kept]
            if layout.translate_call is None:
                collector.add_cells(calls)
            else:
                codes, texts = factorize_allele_pairs(calls) if layout.columns_per_call == 2 else calls.factorize()
                collector.add_factorized(codes, [layout.translate_call(clean_cell(text)) for text in texts])
            metadata_blocks.append(metadata[is_kept])
    if not metadata_blocks:
        raise create_no_calls_error(file_name)
    metadata_header = [header[index] for index in metadata_columns]
    return pd.DataFrame(np.concatenate(metadata_blocks), columns=metadata_header, dtype=object), excluded_rows


def _is_called(text: str) -> bool:
    return not is_missing(text) and is_call(text)


def _validate_call_headings(table: Table, layout: Layout, call_columns: list[int]) -> None:
    file_name, rows = table.name, table.top_rows[table.data_start :]
    if not call_columns:
        raise InputError("no_call_columns", t"'{file_name}' has no columns of calls. Export it with its genotypes.")
    for index in range(call_columns[0], len(table.header)):
        is_unnamed = not table.header[index] and index != layout.label
        if is_unnamed and any(_is_called(row[index]) for row in rows if index < len(row)):
            column_number = index + 1
            raise InputError(
                "calls_without_heading",
                t"Column {column_number:,} of '{file_name}' has calls but no heading. Name it or remove it.",
            )


def _encode_letters(
    call_indices: np.ndarray, texts: list[str], marker_metadata: pd.DataFrame, file_name: str, options: ReadOptions
) -> tuple[alleles.CodedMarkers, int, Template]:
    """Convert `call_indices` (markers x lines, into `texts`) to dosages. Also return the ploidy and a description."""
    calls = alleles.parse_calls(texts, file_name, options.missing_call_codes)
    ploidy = alleles.infer_ploidy(calls, file_name, options.ploidy)
    example_by_length = {len(call): text for text, call in zip(texts, calls, strict=True) if call}
    is_longest = np.array([len(call) == ploidy for call in calls])
    # A shorter call is a homozygote, so the longest calls may be rare only if they have two alleles.
    has_stray_calls = ploidy > 2 and 2 in example_by_length and is_longest.take(call_indices).mean() < 0.1
    if has_stray_calls or any(ploidy % length for length in example_by_length):
        raise InputError(
            "mixed_call_lengths",
            t"'{file_name}' mixes calls with different numbers of alleles: {example_by_length.values():items}. "
            t"Correct the wrong ones.",
        )
    example_calls = sorted(text for text, call in zip(texts, calls, strict=True) if call)[:3]
    description = t"letters such as {example_calls:items}, counting the allele that is later in the alphabet"
    indel_codes, inserted_alleles = pd.factorize(_find_inserted_alleles(call_indices, texts, calls, marker_metadata))
    for inserted_allele in inserted_alleles:  # The texts are parsed again for each kind of indel.
        calls += alleles.parse_calls(texts, file_name, options.missing_call_codes, inserted_allele=inserted_allele)
    offsets = (indel_codes + 1) * len(texts) if len(inserted_alleles) else None
    return alleles.encode_markers(call_indices, calls, ploidy, file_name, offsets), ploidy, description


def _find_inserted_alleles(
    call_indices: np.ndarray, texts: list[str], calls: list[alleles.Call], marker_metadata: pd.DataFrame
) -> np.ndarray:
    """Return for each indel the allele that `-` deletes, from the `alleles` column or the calls; otherwise None."""
    inserted_alleles = np.full(len(call_indices), None, dtype=object)
    if (column_index := headings.find_heading(marker_metadata.columns, ["alleles"])) is not None:
        codes, allele_lists = pd.factorize(marker_metadata.iloc[:, column_index])
        matches = [re.search(r"([ACGT+])/-|-/([ACGT+])", text) for text in allele_lists]
        inserted_alleles = np.array([match and (match[1] or match[2]) for match in matches], dtype=object)[codes]
    if plus_indices := [index for index, text in enumerate(texts) if "+" in text]:
        inserted_alleles[np.isin(call_indices, plus_indices).any(axis=1)] = "+"
    if dash_indices := [index for index, text in enumerate(texts) if ":" in text and "-" in text.split(":")]:
        # KASP writes indels as `A:-` and `-:-`. If most such markers have two other alleles, `-` is a missing call.
        rows = np.flatnonzero(np.isin(call_indices, dash_indices).any(axis=1))
        allele_sets = [
            {allele for index in np.unique(row) for allele in calls[index]} for row in call_indices[rows[:200]]
        ]
        if np.mean([len(allele_set) < 2 for allele_set in allele_sets]) > 0.5:
            inserted_alleles[rows] = "+"
    return inserted_alleles
