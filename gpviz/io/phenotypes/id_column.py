"""Detection of the columns that identify a table's records: the line ID, or the two parents of a hybrid."""

import re
from collections.abc import Collection, Sequence
from itertools import combinations

import pandas as pd

from gpviz.io.id_matching import index_by_individual_id, normalize_id
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.tables import headings
from gpviz.io.tables.sniffing import is_row_numbering
from gpviz.io.tables.table import Table

_LETTER_OR_RANGE = re.compile(r"[^\W\d]|\d-")


def list_label_columns(table: Table, columns: Sequence[int]) -> list[int]:
    """Return those `columns` that have an ID heading, in order of preference, and then those that hold text."""
    headed_columns = [j for j in columns if headings.is_id_heading(table.header[j])]
    headed_columns.sort(key=lambda j: _rank_heading(table.header[j]))
    return headed_columns + [j for j in columns if j not in headed_columns and _is_text_column(table.frame[j])]


def count_id_matches(table: Table, columns: Sequence[int], genotyped_ids: Sequence[str]) -> dict[int, int]:
    """Return the number of distinct genotyped IDs in each of `columns` that could be an ID column and has any.

    Near matches count only if no column has an exact match.
    """
    frame, header, label_columns = table.frame, table.header, list_label_columns(table, columns)
    # Row and plot numbers can equal IDs by chance, and joining on them would be joining by row order.
    other_columns = [
        j
        for j in columns
        if j not in label_columns
        and not (
            label_columns
            and (headings.is_metadata_heading(header[j]) if header[j] else is_row_numbering(frame[j].tolist()))
        )
    ]
    individual_ids = list(index_by_individual_id(genotyped_ids))
    for to_key, line_ids in ((str, genotyped_ids), (normalize_id, genotyped_ids), (str, individual_ids)):
        known_keys, match_counts = {to_key(line_id) for line_id in line_ids}, {}
        for j in label_columns + other_columns:
            cells, is_label = frame[j].unique(), j in label_columns or j == 0
            count = sum(to_key(cell) in known_keys for cell in cells) if to_key is str or is_label else 0
            if count and (is_label or 2 * count > min(len(cells), len(known_keys)) > len(frame) / 50):
                match_counts[j] = count
        if match_counts:
            return match_counts
    return {}


def select_id_column(table: Table, match_counts: dict[int, int], genotyped_ids: Collection[str]) -> int:
    """Return the column with the most matches. Ask if another has at least half as many and names other lines."""
    frame, header = table.frame, table.header
    columns = [j for j, count in match_counts.items() if 2 * count >= max(match_counts.values())]
    columns = list_label_columns(table, columns) or columns  # Numbers under another heading match by chance.
    best = max(columns, key=match_counts.__getitem__)
    is_genotyped = {j: frame[j].isin(genotyped_ids) for j in columns}
    if rivals := [j for j in columns if ((frame[j] != frame[best]) & is_genotyped[j] & is_genotyped[best]).any()]:
        file_name, names = table.name, [header[j] for j in sorted([best, *rivals])]
        choices = [Choice(name) for name in names if name]
        if len(choices) == 2:
            choices.append(Choice(tuple(names), "they are the parents of hybrids", "parent_columns"))
        evidence = t"The columns {names:items} in '{file_name}' all hold genotyped IDs, and they disagree."
        ask_question(Question("id_column", choices, evidence, code="ambiguous_id_column"))
    return best


def find_hybrid_parents(table: Table, columns: Sequence[int], genotyped_ids: Collection[str]) -> list[int]:
    """Return two `columns` of genotyped IDs if a third, which holds none, has one name for each of their pairs."""
    frame = table.frame
    genotyped_columns = [j for j in columns if frame[j].head(500).isin(genotyped_ids).mean() > 0.9]
    for pair in combinations(genotyped_columns[:4], 2):
        if frame[list(pair)].drop_duplicates().apply(pd.Series.duplicated).any().all():  # Neither identifies the pair.
            name_column = find_hybrid_names(table, list_label_columns(table, columns), pair)
            if name_column is not None and not frame[name_column].isin(genotyped_ids).any():
                return list(pair)
    return []


def find_hybrid_names(table: Table, columns: Sequence[int], parent_columns: Sequence[int]) -> int | None:
    """Return the first of `columns` that has exactly one value for each pair of parents, or None."""
    frame = table.frame
    pair_count = len(frame[list(parent_columns)].drop_duplicates())
    return next(
        (
            j
            for j in columns
            if j not in parent_columns
            and frame[j].nunique() == pair_count == len(frame[[j, *parent_columns]].drop_duplicates())
        ),
        None,
    )


def _is_text_column(column: pd.Series) -> bool:
    sample = column.head(500)
    if not _LETTER_OR_RANGE.search(" ".join(sample)):
        return False
    is_non_numeric = pd.to_numeric(sample, errors="coerce").isna().mean() > 0.5
    return is_non_numeric and sample.str.contains(_LETTER_OR_RANGE).mean() > 0.5 and column.nunique() > 1


def _rank_heading(heading: str) -> int:
    key = headings.normalize_heading(heading)
    return headings.ID.index(key) if key in headings.ID else len(headings.ID)
