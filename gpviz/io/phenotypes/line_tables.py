"""The phenotype and group tables of one call to `load`, and their join to the genotyped lines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.errors import InputError
from gpviz.io.calls import Calls
from gpviz.io.phenotypes.groups import GROUPS_TOPIC, find_group_column, infer_group_column, read_groups
from gpviz.io.phenotypes.pedigree import index_pedigree, read_pedigree
from gpviz.io.phenotypes.phenotype_file import COLUMN_OPTIONS, PhenotypeFile
from gpviz.io.phenotypes.records import TextRecords, read_text_records
from gpviz.io.questions import defer_questions, mark_applied, record_column_roles
from gpviz.io.read_options import NO_COLUMN, ReadOptions, is_no_column
from gpviz.io.tables.headings import find_heading, normalize_heading
from gpviz.io.tables.table import Table, open_table
from gpviz.messages import Note, Option


@dataclass(frozen=True, eq=False)
class LineTables:
    """The phenotype and group tables, opened before the genotypes so that their errors are reported early."""

    phenotype_file: PhenotypeFile | None
    group_table: Table | None
    pedigree_source: Any
    options: ReadOptions

    @classmethod
    def from_sources(cls, phenotypes: Any, groups: Any, options: ReadOptions, pedigree: Any = None) -> LineTables:
        """Open `phenotypes` and `groups`. Each source may be None, and one that raises a question counts as None."""
        if phenotypes is None:
            for name in (*COLUMN_OPTIONS, *(["id_column"] if groups is None else [])):
                if getattr(options, name):
                    raise InputError(
                        "option_needs_phenotypes",
                        t"{Option(name)} applies to the phenotypes, but none were supplied. Add them.",
                    )
        mark_applied("group_column")
        phenotype_file = group_table = None
        with defer_questions():
            phenotype_file = None if phenotypes is None else PhenotypeFile.from_source(phenotypes, options.sheet)
        if groups is not None and not is_no_column(options.group_column):
            with defer_questions():
                group_table = open_table(groups, role="groups")
        return cls(phenotype_file, group_table, pedigree, options)

    @property
    def _phenotype_options(self) -> ReadOptions:
        """`options`, without `group_column` if that cannot refer to a column of the phenotypes."""
        applies_to_phenotypes = self.group_table is None and not is_no_column(self.options.group_column)
        return self.options if applies_to_phenotypes else replace(self.options, group_column=None)

    def collect_possible_ids(self) -> set[str]:
        """Return every cell of the tables except decimal numbers, because the ID columns are not yet known."""
        tables = [table for table in (self.phenotype_file and self.phenotype_file.table, self.group_table) if table]
        texts = {text for table in tables for _, column in table.frame.items() for text in column.unique()}
        return {text for text in texts if "." not in text or not text.lstrip("-").replace(".", "", 1).isdigit()}

    def get_line_groups(self, line_ids: Sequence[str]) -> np.ndarray | None:
        """Return the group of each of `line_ids` for the read-count model, or None if no groups were specified."""
        options, records = self._phenotype_options, None
        if self.phenotype_file and options.group_column:
            records = self.phenotype_file.read_records(line_ids, options)
        groups, _ = self._read_groups(line_ids, records, None)
        return None if groups is None else groups.reindex(line_ids).to_numpy()

    def join_to_dataset(self, data: Dataset, calls: Calls) -> Dataset:
        """Return `data`, which was assembled from `calls`, with its phenotypes and groups."""
        line_ids = list(data.line_ids)
        tables, records, phenotypes, pedigree = self, None, None, None
        notes: list[Note] = []
        if self.phenotype_file is not None:
            records = self.phenotype_file.read_records(line_ids, self._phenotype_options)
            if self.group_table is None and self.options.group_column is None:
                group_column = infer_group_column(records, line_ids, self.options.list_named_columns())
                tables = replace(self, options=replace(self.options, group_column=group_column))
        groups, group_notes = tables._read_groups(line_ids, records, calls)
        if self.phenotype_file is not None and records is not None:
            phenotypes, notes = self.phenotype_file.read_phenotypes(
                records, tables._phenotype_options, groups, data.genotypes
            )
            if records.parent_columns:
                pedigree = index_pedigree(phenotypes.layout)
                pedigree = pedigree[~pedigree.index.duplicated(keep=False)]
        if self.pedigree_source is not None:
            pedigree, pedigree_notes = read_pedigree(self.pedigree_source, line_ids, self.options.match_ids)
            group_notes += pedigree_notes
        receipt = data.receipt.add_notes([*notes, *group_notes])
        return replace(data, phenotypes=phenotypes, user_groups=groups, pedigree=pedigree, receipt=receipt)

    def _read_groups(
        self, line_ids: Sequence[str], records: TextRecords | None, calls: Calls | None
    ) -> tuple[pd.Series | None, list[Note]]:
        """Read the groups from the group table, or else from `group_column` of `records` or of the genotype file."""
        if self.group_table is not None:
            return self._read_group_table(self.group_table, line_ids)
        if (column := self.options.group_column) is None or is_no_column(column):
            return None, []
        keys = [normalize_heading(column)]
        is_in_records = records is not None and find_heading(records.cells, keys) is not None
        metadata = None if calls is None or is_in_records else calls.line_metadata
        if calls is not None and metadata is not None and (index := find_heading(metadata, keys)) is not None:
            return read_groups(pd.Series(calls.line_ids), metadata.iloc[:, index], line_ids, "the genotypes")
        if records is None:
            raise InputError(
                "group_column_not_found",
                t"There is no table with the column '{column}'. Add phenotypes or groups that hold it.",
            )
        labels = records.cells[records.resolve_column(column)]
        return read_groups(records.line_ids, labels, line_ids, f"'{records.table.name}'")

    def _read_group_table(self, table: Table, line_ids: Sequence[str]) -> tuple[pd.Series, list[Note]]:
        id_column, group_column = self.options.id_column, self.options.group_column
        if id_column and self.phenotype_file and find_heading(table.header, [normalize_heading(id_column)]) is None:
            id_column = None  # The option applies only to the phenotypes.
        options = ReadOptions(
            id_column=id_column,
            group_column=group_column,
            match_ids=self.options.match_ids,
            parent_columns=(NO_COLUMN,),
        )
        records = read_text_records(table, GROUPS_TOPIC, line_ids, options)
        column = records.resolve_column(group_column) if group_column else find_group_column(records)
        record_column_roles(
            "groups", {records.id_column: "ID", **dict.fromkeys(records.cells, "ignored"), column: "group"}
        )
        groups, notes = read_groups(records.line_ids, records.cells[column], line_ids, f"'{table.name}'")
        match_notes = records.id_match.create_notes(GROUPS_TOPIC, "are in no group") if records.id_match else []
        return groups, [*notes, *records.notes, *(note for note in match_notes if note.is_warning)]
