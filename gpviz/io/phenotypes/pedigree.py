"""The reader for pedigrees: tables of each line and its two parents."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from gpviz.errors import InputError
from gpviz.io.phenotypes.records import read_text_records
from gpviz.io.read_options import ReadOptions
from gpviz.io.tables import headings
from gpviz.io.tables.table import open_table
from gpviz.io.tables.values import is_missing
from gpviz.messages import Note

PEDIGREE_TOPIC = "Pedigree"
PARENT_ROLES = ["parent1", "parent2"]


def parse_parents(cells: pd.Series, known_ids: Sequence[str] = ()) -> pd.Series:
    """Return the parent IDs in `cells`, with None for an unknown parent. `0` and `NA` are IDs only in `known_ids`."""
    unknown_labels = {label for label in cells.unique() if label in ("0", "unknown") or is_missing(label)}
    return cells.astype(object).where(~cells.isin(unknown_labels.difference(known_ids)), None)


def index_pedigree(table: pd.DataFrame) -> pd.DataFrame:
    """Return the distinct rows of `table` (line, parent1, parent2) that have a parent, indexed by line."""
    rows = table[["line", *PARENT_ROLES]].dropna(subset=PARENT_ROLES, how="all").drop_duplicates()
    return rows.astype(object).set_index("line").sort_index()


def read_pedigree(source: Any, genotyped_ids: Sequence[str], match_ids: str | None) -> tuple[pd.DataFrame, list[Note]]:
    """Read the parents from the columns with parent headings, or else from the two that follow the line IDs."""
    table = open_table(source, role="pedigree")
    if not set(genotyped_ids).isdisjoint(table.header[:3]) or table.header[1:3] in (["0", "0"], ["NA", "NA"]):
        table = table.with_generated_header()
    file_name, header = table.name, [heading for heading in table.header if heading]
    parent_columns = headings.find_parent_headings(header) or (header[-2:] if len(table.header) == 3 else [])
    if not parent_columns or len(table.header) < 3:
        raise InputError(
            "invalid_pedigree",
            t"'{file_name}' is not recognised as a pedigree: its first row is {table.header:items 6}. "
            t"A pedigree has the columns line, parent1 and parent2.",
        )
    options = ReadOptions(parent_columns=tuple(parent_columns), match_ids=match_ids)
    records = read_text_records(table, PEDIGREE_TOPIC, genotyped_ids, options)
    parents = {
        role: parse_parents(records.cells[column], genotyped_ids)
        for role, column in zip(PARENT_ROLES, records.parent_columns, strict=True)
    }
    pedigree = index_pedigree(pd.DataFrame({"line": records.line_ids, **parents}))
    if (line_ids := pedigree.index[pedigree.index.duplicated()].unique()).size:
        raise InputError(
            "conflicting_parents", t"'{file_name}' gives different parents for {line_ids:items}. Keep one row for each."
        )
    line_count, genotyped_count = len(pedigree), int(pedigree.index.isin(genotyped_ids).sum())
    text = t"'{file_name}': the parents of {line_count:count line}, of which {genotyped_count:,} are genotyped."
    return pedigree, [Note("pedigree_read", PEDIGREE_TOPIC, text), *records.notes]
