"""Tables with rows about lines, such as phenotypes and groups, and their join to the genotyped lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from gpviz.errors import InputError, resolve_name
from gpviz.io.id_matching import IdMatch, find_id_variants, match_identifiers
from gpviz.io.phenotypes.id_column import (
    count_id_matches,
    find_hybrid_names,
    find_hybrid_parents,
    list_label_columns,
    select_id_column,
)
from gpviz.io.questions import mark_applied
from gpviz.io.read_options import ReadOptions, is_no_column
from gpviz.io.tables import headings
from gpviz.io.tables.headings import normalize_heading
from gpviz.io.tables.table import Table
from gpviz.io.tables.values import is_missing, is_number
from gpviz.messages import Note, Option

_SUMMARY_ROW_KEYS = headings.expand_names(
    "total totals grandtotal sum mean grandmean trialmean average avg min max sd se cv lsd"
)
_FILLER_LABEL = re.compile(r"(fill(er)?|border|guard|buffer)s?(plots?|rows?)?[0-9]*")
_MAX_BLANK_ID_FRACTION = 0.3


@dataclass(frozen=True, eq=False)
class TextRecords:
    """Rows of text, each with a line ID. IDs that were joined to the genotypes have the genotypes' spelling."""

    table: Table
    cells: pd.DataFrame  # The columns other than the IDs that have a heading. The headings are unique.
    line_ids: pd.Series
    id_column: str
    id_match: IdMatch | None  # None if there are no genotypes. For hybrids, it describes the parents.
    parent_columns: list[str]  # Two headings in `cells`, or none.
    is_hybrid: bool  # Whether the parents are genotyped instead of the lines.
    notes: list[Note]

    def resolve_column(self, name: str) -> str:
        """Return the heading in `cells` that `name` refers to."""
        return _resolve_column(name, list(self.cells.columns), self.table.name)

    def resolve_columns(self, option_value: str) -> list[str]:
        """Return the headings that `option_value` names: one heading, several joined by `+`, or none."""
        if option_value in self.cells:
            return [option_value]
        names = [] if is_no_column(option_value) else option_value.split("+")
        return [self.resolve_column(name.strip()) for name in names]


def _resolve_column(name: str, header: Sequence[str], file_name: str) -> str:
    matches = [heading for heading in header if normalize_heading(heading) == normalize_heading(str(name))]
    if len(matches) == 1 and name not in header:
        return matches[0]
    try:
        return resolve_name(name, filter(None, header), "column")
    except InputError as error:
        raise InputError(error.code, t"In '{file_name}': {error}", **error.fields) from None


def read_text_records(
    table: Table, topic: str, genotyped_ids: Sequence[str] | None, options: ReadOptions
) -> TextRecords:
    """Find the ID and parent columns of `table`, and match its IDs to `genotyped_ids` unless that is None."""
    mark_applied("id_column", "match_ids")
    if options.id_column is None and _is_headerless(table, genotyped_ids):
        table = table.with_generated_header()
    table = table if table.is_header_declared else _merge_header_rows(table)
    header, notes = headings.make_headings_unique(table.header), []
    if duplicate_headings := [heading for heading, count in Counter(table.header).items() if heading and count > 1]:
        text = t"Columns that share a heading were numbered: {duplicate_headings:items}."
        notes.append(Note("duplicate_headings", topic, text, is_warning=True))
    id_indices, parent_indices, is_hybrid = _find_id_columns(table, header, genotyped_ids or (), options)
    frame, file_name, known_ids = table.frame.set_axis(header, axis=1), table.name, set(genotyped_ids or ())
    id_column, line_ids = "+".join(header[index] or "(no heading)" for index in id_indices), table.frame[id_indices[0]]
    if len(id_indices) == 2:
        line_ids = line_ids + (" x " if is_hybrid else "_") + table.frame[id_indices[1]]
    line_ids, labels = line_ids.rename(id_column), [label for label in line_ids.unique() if label not in known_ids]
    if skipped_labels := list(filter(_is_non_line_label, labels)):
        _check_blank_ids(frame, line_ids, file_name)
        row_count = int(line_ids.isin(skipped_labels).sum())
        text = t"{row_count:count row that names no line was/rows that name no line were} skipped"
        notes.append(Note("rows_skipped", topic, text + t" ({skipped_labels:items 3})."))
    if filler_labels := [label for label in labels if _FILLER_LABEL.fullmatch(normalize_heading(label))]:
        plot_count = int(line_ids.isin(filler_labels).sum())
        text = t"{plot_count:count filler or border plot was/filler or border plots were} left out"
        notes.append(Note("filler_plots", topic, text + t" ({filler_labels:items 3})."))
    if skipped_labels or filler_labels:
        is_kept = ~line_ids.isin(skipped_labels + filler_labels)
        frame, line_ids = frame[is_kept].reset_index(drop=True), line_ids[is_kept].reset_index(drop=True)
    if frame.empty:
        raise InputError(
            "empty_id_column", t"Column '{id_column}' of '{file_name}' holds no IDs. Set {Option('id_column')}."
        )
    id_match, parent_columns = None, [header[index] for index in parent_indices]
    if genotyped_ids is None:
        renames, variant_notes = find_id_variants(line_ids, topic, options.match_ids)
        notes += variant_notes
    else:
        id_match = match_identifiers(
            filter(None, pd.unique(frame[parent_columns].to_numpy().ravel())) if is_hybrid else line_ids.unique(),
            genotyped_ids,
            match_ids=options.match_ids,
            location=t"column '{id_column}' of '{file_name}'",
            remedy=t", or name the right column with {Option('id_column')}",
            allow_variants=True,
        )
        renames = id_match.renames
    if renames:
        line_ids = line_ids.map(lambda line_id: renames.get(line_id, line_id)).astype(object)
        for column in parent_columns:
            frame[column] = frame[column].map(lambda line_id: renames.get(line_id, line_id)).astype(object)
    if column_numbers := [
        index + 1
        for index in range(max(id_indices) + 1, len(header))
        if not header[index] and frame.iloc[:, index].map(is_number).mean() > 0.5
    ]:
        text = t"Numeric columns without a heading were skipped: {column_numbers:items}."
        notes.append(Note("unnamed_columns", topic, text, is_warning=True))
    is_data_column = [
        bool(heading) and (index != id_indices[-1] or index in parent_indices) for index, heading in enumerate(header)
    ]
    cells = frame.loc[:, is_data_column]
    return TextRecords(table, cells, line_ids, id_column, id_match, parent_columns, is_hybrid, notes)


def _find_id_columns(
    table: Table, header: list[str], genotyped_ids: Sequence[str], options: ReadOptions
) -> tuple[list[int], list[int], bool]:
    """Return the one or two columns that form the IDs, the parent columns, and whether the records are hybrids."""
    reserved_keys, known_ids = set(map(normalize_heading, options.list_named_columns())), set(genotyped_ids)
    id_index = options.id_column and header.index(_resolve_column(options.id_column, header, table.name))
    columns = [j for j, heading in enumerate(header) if not heading or normalize_heading(heading) not in reserved_keys]
    names = options.parent_columns or headings.find_parent_headings([header[j] for j in columns if j != id_index])
    parents = [header.index(_resolve_column(name, header, table.name)) for name in names] if len(names) == 2 else []
    if not names and id_index is None and known_ids:
        parents = find_hybrid_parents(table, columns, known_ids)
    columns = [j for j in columns if j not in parents] if id_index is None else [int(id_index)]
    if id_index is None and (pair := _find_plink_id_columns(table, known_ids)):
        return pair, parents, False
    if known_ids and (match_counts := count_id_matches(table, columns, genotyped_ids)):
        return [select_id_column(table, match_counts, known_ids)], parents, False
    label_columns = list_label_columns(table, columns)
    if parents and (count_id_matches(table, parents, genotyped_ids) or _has_any_id(table, parents, known_ids)):
        name_index = find_hybrid_names(table, label_columns, parents) if id_index is None else int(id_index)
        return parents if name_index is None else [name_index], parents, True
    if parents and not known_ids and id_index is None and not any(headings.is_id_heading(header[j]) for j in columns):
        return parents, parents, True
    return (label_columns or columns or [0])[:1], parents, False


def _has_any_id(table: Table, columns: list[int], known_ids: set[str]) -> bool:
    return bool(table.frame[columns].isin(known_ids).any(axis=None))


def _find_plink_id_columns(table: Table, known_ids: set[str]) -> list[int]:
    """Return the FID and IID columns if the lines are named `FID_IID`, and otherwise an empty list."""
    keys = list(map(normalize_heading, table.header))
    for names in (("fid", "iid"), ("column1", "column2")):
        if set(names) <= set(keys):
            families, individuals = (table.frame[keys.index(name)] for name in names)
            if (families + "_" + individuals).isin(known_ids).sum() > individuals.isin(known_ids).sum():
                return [keys.index(name) for name in names]
    return []


def _is_headerless(table: Table, genotyped_ids: Sequence[str] | None) -> bool:
    """Return True if the detected header is a data row, as in PLINK's phenotype files."""
    cells = [cell for cell in table.header if cell]
    if table.is_header_declared or not table.separator or any(normalize_heading(cell) in headings.ID for cell in cells):
        return False
    if genotyped_ids is not None:
        first_cells = table.header[:2]
        return not set(genotyped_ids).isdisjoint([*first_cells, "_".join(first_cells)]) and bool(table.header[0])
    has_measurement = any(is_number(cell) and not cell.isdigit() for cell in cells)
    return has_measurement and is_number(cells[-1]) and not is_missing(cells[0])


def _has_duplicates(header: Sequence[str]) -> bool:
    non_empty = [heading for heading in header if heading]
    return len(set(non_empty)) < len(non_empty)


def _merge_header_rows(table: Table) -> Table:
    """Merge a header that spans two rows, such as sites in merged cells above the traits."""
    header, rows, data_start = table.header, table.sample_rows, table.data_start
    if data_start > 1 and _has_duplicates(header):
        upper_row, lower_row = (table.top_rows[data_start - 2] + [""] * len(header))[: len(header)], header
    elif rows and not rows[0][0] and any(cell and not heading for heading, cell in zip(header, rows[0], strict=True)):
        upper_row, lower_row, data_start = header, rows[0], data_start + 1
    else:
        return table
    prefixes = pd.Series([cell or None for cell in upper_row], dtype=object).ffill().fillna("")
    merged_header = [
        f"{prefix} {lower}".strip() if lower else upper
        for upper, prefix, lower in zip(upper_row, prefixes, lower_row, strict=True)
    ]
    is_valid = sum(map(bool, upper_row)) > 1 and not _has_duplicates(merged_header)
    return table.with_header(merged_header, data_start) if is_valid else table


def _is_non_line_label(label: str) -> bool:
    """Return True if `label` is blank, a comment, or the name of a summary statistic."""
    return not label or label.startswith("# ") or normalize_heading(label) in _SUMMARY_ROW_KEYS


def _check_blank_ids(frame: pd.DataFrame, line_ids: pd.Series, file_name: str) -> None:
    """Raise `blank_line_ids` if many rows have numbers but no ID, as happens below merged cells."""
    is_blank = line_ids == ""
    if is_blank.mean() <= _MAX_BLANK_ID_FRACTION:
        return
    is_blank &= frame.map(is_number).any(axis=1)
    if is_blank.mean() > _MAX_BLANK_ID_FRACTION:
        blank_count, row_count, id_column = int(is_blank.sum()), len(line_ids), line_ids.name
        raise InputError(
            "blank_line_ids",
            t"{blank_count:,} of the {row_count:,} rows of '{file_name}' have values but nothing in column "
            t"'{id_column}'. Write the line's ID in every row, or name another column with {Option('id_column')}.",
        )
