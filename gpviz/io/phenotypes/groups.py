"""Readers for the user's groups of lines, from a separate table or from a column of another table."""

from collections.abc import Sequence

import pandas as pd

from gpviz.errors import InputError
from gpviz.io.phenotypes.records import TextRecords
from gpviz.io.questions import Question, ask_question
from gpviz.io.tables import headings
from gpviz.io.tables.headings import normalize_heading
from gpviz.io.tables.values import is_missing, normalize_labels, parse_numbers
from gpviz.messages import Note, Option

GROUPS_TOPIC = "Groups"

_MIN_MEAN_GROUP_SIZE = 5
_CHECK_LABELS = headings.expand_names("check control", "s")


def find_group_column(records: TextRecords) -> str:
    """Return the group column of a groups table: its only column besides the IDs, or the one with a group heading."""
    file_name, columns = records.table.name, list(records.cells.columns)
    if len(columns) > 1 and records.id_column.startswith("column "):  # PLINK's headerless FID, IID, cluster.
        return str(columns[-1])
    if (column_index := 0 if len(columns) == 1 else headings.find_heading(columns, headings.GROUP)) is not None:
        return str(columns[column_index])
    if not columns:
        raise InputError("no_group_column", t"'{file_name}' has no column beside its IDs. Add a column of groups.")
    evidence = t"It is not clear which column of '{file_name}' holds the groups."
    ask_question(Question("group_column", columns, evidence, code="ambiguous_group_column"))
    return str(columns[0])


def infer_group_column(
    records: TextRecords, genotyped_ids: Sequence[str], reserved_columns: Sequence[str]
) -> str | None:
    """Return a phenotype column with a group heading that assigns most lines to one of several large groups."""
    is_genotyped = records.line_ids.isin(genotyped_ids)
    columns_by_key = {normalize_heading(column): column for column in records.cells}
    for name in reserved_columns:
        columns_by_key.pop(normalize_heading(name), None)
    for column in (columns_by_key[key] for key in headings.GROUP if key in columns_by_key):
        labels = normalize_labels(records.cells.loc[is_genotyped, column])
        labels = labels[labels.isin([label for label in labels.unique() if not is_missing(label)])]
        groups_per_line = labels.groupby(records.line_ids).nunique()
        line_count = len(groups_per_line)
        is_partition = 1 < labels.nunique() <= line_count / _MIN_MEAN_GROUP_SIZE and groups_per_line.max() == 1
        covers_most_lines = 2 * line_count >= records.line_ids[is_genotyped].nunique()
        if is_partition and covers_most_lines and _are_genetic_groups(column, list(labels.unique())):
            return str(column)
    return None


def _are_genetic_groups(heading: str, labels: Sequence[str]) -> bool:
    """Return False if the unique `labels` are plant counts, or only separate checks from the other lines."""
    numbers = parse_numbers(labels)
    is_plant_count = (
        normalize_heading(heading) in ("pop", "population") and len(numbers) == len(labels) and min(numbers) > 1
    )
    return not is_plant_count and sum(normalize_heading(label) not in _CHECK_LABELS for label in labels) > 1


def read_groups(
    line_ids: pd.Series, labels: pd.Series, genotyped_ids: Sequence[str], source_label: str
) -> tuple[pd.Series, list[Note]]:
    """Return the group of each line that has one, including lines that only a later batch may genotype."""
    labels, column = normalize_labels(labels), labels.name
    valid_labels = [label for label in labels.unique() if not is_missing(label)]
    pairs = pd.DataFrame({"line": line_ids.to_numpy(), "group": labels.to_numpy()}, dtype=object)
    groups = pairs[pairs["group"].isin(valid_labels)].drop_duplicates().set_index("line")["group"]
    genotyped_groups = groups[groups.index.isin(genotyped_ids)]
    location = t"Column '{column}' of {source_label}"
    if genotyped_groups.empty:
        raise InputError(
            "empty_group_column",
            t"{location} is empty for the genotyped lines. Choose another with {Option('group_column')}.",
        )
    if (conflicting_ids := genotyped_groups.index[genotyped_groups.index.duplicated()].unique()).size:
        line_count, line_id = len(conflicting_ids), conflicting_ids[0]
        group_names = genotyped_groups[line_id]
        raise InputError(
            "conflicting_groups",
            t"{location} puts {line_count:count line} in more than one group, such as '{line_id}' in "
            t"{group_names:items}. Give each line one group; a column of sites belongs in {Option('env_column')}.",
        )
    group_names = genotyped_groups.value_counts().index
    text = t"{location}: {len(group_names):count group} ({group_names:items})"
    if ungrouped_count := len(set(genotyped_ids)) - len(genotyped_groups):
        text += t"; {ungrouped_count:count line is/lines are} in no group"
    return groups[~groups.index.duplicated(keep=False)].sort_index(), [Note("groups_read", GROUPS_TOPIC, text + t".")]
