"""Long-format tables, with one row per call: a line, a marker and a genotype, as in KASP results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.calls import BlockBuffer, Calls, ReadRequest
from gpviz.io.coding.alleles import parse_call
from gpviz.io.coding.codings import check_coding
from gpviz.io.coding.not_markers import validate_not_markers
from gpviz.io.coding.numbers import NumberCollector
from gpviz.io.formats import matrix
from gpviz.io.formats.matrix_layout import LETTER_CODING, NO_TEMPLATE_CONTROL, Layout
from gpviz.io.formats.paired import normalize_allele_pair
from gpviz.io.maps.marker_map import has_map_columns, is_map_heading
from gpviz.io.questions import mark_applied
from gpviz.io.tables import headings
from gpviz.io.tables.table import Table, decode_cells
from gpviz.io.tables.text import clean_cell
from gpviz.runtime.memory import require_memory

_CALL_KEYS = headings.expand_names("call genotypecall snpcall gt result dosage genotype geno value")
_LINE_KEYS = ("subjectid", *headings.ID, "facilitysamplename")
_MARKER_KEYS = (*headings.MARKER, *headings.expand_names("assay", "id", "name"), "facilitymarkername")
_STRAND_SUFFIXES = ("plus", "forward", "top", "design", "ab", "")  # Of Illumina's allele columns, by preference.
_MAX_COLUMNS = 60
_BYTES_PER_ROW, _BYTES_PER_CELL = 80, 12  # Memory use while the rows are pivoted.


@dataclass(frozen=True)
class _Columns:
    """The indices of the columns of a long table."""

    line: int
    marker: int
    call: list[int]  # One column of calls, or two of alleles.


def _find_columns(table: Table) -> _Columns | None:
    """Return the line, marker and call columns, or None. `genotype` may head the line or the call."""
    if len(unassigned := list(table.header)) > _MAX_COLUMNS:
        return None
    keys = [headings.normalize_heading(heading) for heading in unassigned]
    pairs = [[f"allele{number}{suffix}" for number in "12"] for suffix in _STRAND_SUFFIXES]
    call_choices = [[keys.index(key) for key in pair] for pair in pairs if set(pair) <= set(keys)]
    if (index := headings.find_heading(unassigned, _CALL_KEYS)) is not None:
        call_choices.insert(len(call_choices) if keys[index] in _LINE_KEYS else 0, [index])
    if not call_choices:
        return None
    filled = [call for call in call_choices if any(row[call[0]] not in ("", "-") for row in table.sample_rows)]
    call_columns, column_indices = (filled or call_choices)[0], []
    unassigned[call_columns[0]] = ""
    for role_keys in (_MARKER_KEYS, _LINE_KEYS):
        # Illumina's column `SNP` holds the alleles, so a longer heading is preferred.
        if (
            index := headings.find_heading(unassigned, ["snpname"] * (role_keys is _MARKER_KEYS) + [*role_keys])
        ) is None:
            return None
        unassigned[index] = ""
        column_indices.append(index)
    return _Columns(column_indices[1], column_indices[0], call_columns)


def has_columns(table: Table) -> bool:
    return _find_columns(table) is not None


def recognises(table: Table) -> bool:
    """Return True if `table` has line, marker and call headings, and a line or marker repeats."""
    if (columns := _find_columns(table)) is None:
        return False
    rows = table.sample_rows
    return any(len({row[index] for row in rows}) < len(rows) for index in (columns.line, columns.marker))


def read(table: Table, request: ReadRequest, format_name: str = "one row per call") -> Calls:
    """Pivot `table` to markers x samples, and convert its calls to dosages."""
    columns, file_name, options = _find_columns(table), table.name, request.options
    assert columns is not None
    records, (line_ids, marker_names, call_texts), marker_metadata = _read_records(table, columns)
    lines, markers, calls = records.T
    is_called = np.array(
        [parse_call(text) != () and text.casefold() not in options.missing_call_codes for text in call_texts]
    )
    is_called &= ~np.isin(call_texts, ["-", "--"])
    is_unnamed = (line_ids == "")[lines] | (marker_names == "")[markers]
    if (is_unnamed & is_called[calls]).any():
        raise InputError(
            "call_without_id", t"A row of '{file_name}' has a call but no line or no marker. Name it or remove it."
        )
    mark_applied("not_markers")
    validate_not_markers(options.not_markers, {*marker_names, *line_ids}, file_name)
    excluded_labels = [NO_TEMPLATE_CONTROL, *options.not_markers]
    is_excluded = (
        pd.Index(line_ids).isin(excluded_labels)[lines] | pd.Index(marker_names).isin(excluded_labels)[markers]
    )
    is_kept = ~(is_unnamed | is_excluded | (call_texts == NO_TEMPLATE_CONTROL)[calls])
    lines, markers, calls = (records if is_kept.all() else records[is_kept]).T
    if not is_called[calls].any():
        raise matrix.create_no_calls_error(file_name)

    replicates = _number_replicates(lines.astype(np.int64) * len(marker_names) + markers, is_called[calls])
    if replicates is not None:
        lines, markers, calls = (
            column[replicates >= 0] for column in (replicates * len(line_ids) + lines, markers, calls)
        )
    (sample_keys, column_indices), (marker_indices, row_indices) = _rank_codes(lines), _rank_codes(markers)
    limits.check_shape(file_name, len(sample_keys), len(marker_indices))
    require_memory(_BYTES_PER_CELL * len(sample_keys) * len(marker_indices), f"Reading '{file_name}'")
    used_calls, calls = _rank_codes(calls)
    texts = [*call_texts[used_calls], ""]
    codes = np.full((len(marker_indices), len(sample_keys)), len(used_calls), dtype=np.int32)
    codes[row_indices, column_indices] = calls

    layout = Layout(format_name, 0, [], coding=LETTER_CODING if len(columns.call) == 2 else None)
    collector = matrix.create_collector(
        table, layout, options, [texts[code] for code in calls[:: len(calls) // 5000 + 1]]
    )
    collector.add_factorized(codes, texts)
    if isinstance(collector, NumberCollector):
        values, coding, notes = collector.build_dosages()
        check_coding(values, coding, options, file_name)
    else:
        values, coding, notes = collector.buffer.concatenate_blocks(), None, []
    allele_columns = f", alleles from '{table.header[columns.call[0]]}'" if len(columns.call) == 2 else ""
    result = matrix.build_calls(
        replace(table, description=f"{format_name}, {table.description}{allele_columns}"),
        values,
        coding or collector,
        line_ids[sample_keys % len(line_ids)].tolist(),
        marker_names[marker_indices].tolist(),
        marker_metadata.iloc[marker_indices] if marker_metadata.size else pd.DataFrame(),
        request,
    )
    return replace(result, notes=[*notes, *result.notes])


def _rank_codes(codes: IntArray) -> tuple[IntArray, IntArray]:
    """Return the sorted unique values of the small integers `codes`, and the index of each code among them."""
    is_used = np.bincount(codes) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[codes]


def _number_replicates(cell_keys: IntArray, is_called: np.ndarray) -> IntArray | None:
    """Number the records of each cell from 0, or return None if no cell has two.

    A second successful call creates a second sample of the line. A repeat of a failed assay does not, and gets -1.
    """
    sorted_keys = np.sort(cell_keys)
    if (sorted_keys[1:] != sorted_keys[:-1]).all():
        return None
    order = np.argsort(~is_called, kind="stable")
    replicates = np.empty(len(order), dtype=np.int64)
    replicates[order] = pd.Series(order).groupby(cell_keys[order]).cumcount()
    return np.where(is_called | (replicates == 0), replicates, -1)


def _read_records(table: Table, columns: _Columns) -> tuple[IntArray, Sequence[np.ndarray], pd.DataFrame]:
    """Return each row's line, marker and call as indices, the unique texts that they index, and the markers' map."""
    buffer, header = BlockBuffer(table.name, is_call_matrix=False), table.header
    require_memory(_BYTES_PER_ROW * table.estimate_row_count(), f"Reading '{table.name}'")
    map_columns = [index for index, heading in enumerate(header) if is_map_heading(heading) and has_map_columns(header)]
    vocabularies: list[dict[str, int]] = [{}, {}, {}]
    map_blocks = []
    index_caches: list[dict[str, int]] = [{}, {}, {}]  # By uncleaned text.
    for cells in table.iter_blocks():
        block, known_count = np.empty((len(cells), 3), dtype=np.int32), len(vocabularies[1])
        fields = [cells[:, columns.line].factorize(), cells[:, columns.marker].factorize()]
        if len(columns.call) == 2:
            codes, texts = matrix.factorize_allele_pairs(cells[:, columns.call])
            fields.append((codes.ravel(), list(map(normalize_allele_pair, texts))))
        else:
            fields.append(cells[:, columns.call[0]].factorize())
        for field_index, (codes, texts) in enumerate(fields):
            vocabulary, cache = vocabularies[field_index], index_caches[field_index]
            for text in [text for text in texts if text not in cache]:
                cache[text] = vocabulary.setdefault(clean_cell(text), len(vocabulary))
            block[:, field_index] = np.array(list(map(cache.__getitem__, texts))).take(codes)
        limits.check_shape(table.name, len(vocabularies[0]), len(vocabularies[1]))
        if map_columns and len(vocabularies[1]) > known_count:
            marker_indices, first_rows = np.unique(block[:, 1], return_index=True)
            map_blocks.append(decode_cells(cells[first_rows[marker_indices >= known_count]][:, map_columns]))
        is_repeated_header = block[:, 0] == vocabularies[0].get(header[columns.line], -1)
        buffer.append_block(block[~is_repeated_header])
    if not buffer.blocks:
        raise matrix.create_no_calls_error(table.name)
    marker_map = pd.DataFrame(
        np.concatenate(map_blocks) if map_blocks else None, columns=[header[i] for i in map_columns], dtype=object
    )
    return (
        buffer.concatenate_blocks(),
        [np.array(list(vocabulary), dtype=object) for vocabulary in vocabularies],
        marker_map,
    )
