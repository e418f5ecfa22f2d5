"""Detection of the design columns of a phenotype table: environment, year, block, row and column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.errors import InputError
from gpviz.io.phenotypes.pedigree import PARENT_ROLES, parse_parents
from gpviz.io.phenotypes.records import TextRecords
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.read_options import ReadOptions
from gpviz.io.tables import headings
from gpviz.io.tables.values import is_missing, normalize_labels
from gpviz.messages import Option

OPTION_BY_ROLE = {
    "environment": "env_column",
    "year": "year_column",
    "block": "block_column",
    "subblock": "subblock_column",
    "row": "row_column",
    "column": "col_column",
}

# One column from each group of headings is used, provided that it subdivides the records further.
_HEADING_GROUPS_BY_ROLE = {
    "environment": (headings.ENVIRONMENT, headings.LOCATION, headings.TRIAL, headings.TREATMENT),
    "year": (headings.YEAR,),
    "block": (headings.REPLICATE, headings.BLOCK),
    "row": (headings.ROW,),
    "column": (headings.COLUMN,),
}
_MIN_ENTRY_CODES = 8
_MIN_DISCONNECTED_LINES = 5
_MIN_RECORDS_PER_LEVEL = 3


@dataclass(frozen=True, eq=False)
class TrialLayout:
    """The design factors of each record, and the file's columns that they were read from."""

    frame: pd.DataFrame  # In the format of `Phenotypes.layout`.
    columns_by_role: dict[str, list[str]]
    _codes_by_roles: dict[tuple[str, ...], IntArray] = field(default_factory=dict)

    @property
    def source_columns(self) -> list[str]:
        return list(chain.from_iterable(self.columns_by_role.values()))

    def encode_roles(self, *roles: str) -> IntArray:
        """Number the combinations of those `roles` that the layout has, and return the number of each record."""
        key = tuple(role for role in roles if role in self.frame)
        if key not in self._codes_by_roles:
            columns = [self.frame[key[0]]] if len(key) == 1 else map(self.encode_roles, key)
            self._codes_by_roles[key] = encode_levels(*columns) if key else np.zeros(len(self.frame), dtype=np.intp)
        return self._codes_by_roles[key]


def encode_levels(*columns: pd.Series | np.ndarray) -> IntArray:
    """Number the distinct rows of `columns` from 0. A missing value is a level like any other."""
    codes = pd.factorize(columns[0], use_na_sentinel=False)[0]
    for column in columns[1:]:
        codes = pd.factorize(codes * len(codes) + pd.factorize(column, use_na_sentinel=False)[0])[0]
    return codes


def get_declared_columns(options: ReadOptions) -> dict[str, str]:
    """Return the layout options that are set, by role."""
    return {role: value for role, name in OPTION_BY_ROLE.items() if (value := getattr(options, name)) is not None}


def detect_trial_layout(
    records: TextRecords, options: ReadOptions, factor_columns: Sequence[str], has_value: BoolArray
) -> TrialLayout:
    """Build the layout from `options`, the headings, and the `factor_columns` that the file declares.

    Only the records in the mask `has_value`, which have a trait value, need an environment.
    """
    declared_columns = get_declared_columns(options)
    columns_by_role = _assign_roles(records, declared_columns, factor_columns)
    frame = pd.DataFrame({"line": records.line_ids})
    for role, columns in columns_by_role.items():
        if role in ("row", "column"):
            frame[role] = _parse_coordinates(records, columns[0], is_declared=role in declared_columns)
        else:
            frame[role] = _combine_labels(records.cells[columns])
    if "environment" in frame and (is_blank := frame["environment"].isna() & has_value).any():
        file_name, columns = records.table.name, columns_by_role["environment"]
        record_count, line_id = int(is_blank.sum()), records.line_ids[is_blank].iloc[0]
        raise InputError(
            "missing_environment",
            t"In '{file_name}', {record_count:count record has/records have} nothing under {columns:items}, the first "
            t"for '{line_id}'. Give every record its environment, including below merged cells, or set "
            t"{Option('env_column')}.",
        )
    for role, column in zip(PARENT_ROLES, records.parent_columns, strict=False):
        frame[role], columns_by_role[role] = parse_parents(records.cells[column]), [column]
    layout = TrialLayout(frame, columns_by_role)
    if "environment" in frame:
        _check_environments(records, layout, is_declared=options.env_column is not None)
    return layout


def _assign_roles(
    records: TextRecords, declared_columns: Mapping[str, str], factor_columns: Sequence[str]
) -> dict[str, list[str]]:
    """Return the headings for each role that has any."""
    cells, has_repeats = records.cells, records.line_ids.duplicated().any()
    has_plots = headings.find_heading(cells, ("plot", *headings.REPLICATE, *headings.BLOCK)) is not None
    columns_by_role = {role: records.resolve_columns(value) for role, value in declared_columns.items()}

    def list_unassigned(columns: Sequence[str]) -> list[str]:
        return [column for column in columns if column not in chain.from_iterable(columns_by_role.values())]

    for role, heading_groups in _HEADING_GROUPS_BY_ROLE.items():
        # With one record per line and no plots, a trial or a location may be the line's origin.
        if role not in columns_by_role and (has_repeats or (role == "environment" and has_plots)):
            parent_columns = columns_by_role.get("environment", []) if role == "year" else []
            candidates = cells[list_unassigned(cells.columns) + parent_columns]
            columns_by_role[role] = _select_by_heading(candidates, heading_groups, parent_columns, records.line_ids)
    if declared_columns.keys().isdisjoint(["block", "subblock"]) and len(columns_by_role.get("block", ())) == 2:
        columns_by_role["block"], columns_by_role["subblock"] = ([column] for column in columns_by_role["block"])
    if columns_by_role.get("subblock") and not columns_by_role.get("block"):
        columns_by_role["block"] = columns_by_role.pop("subblock")
    if has_repeats and not columns_by_role["environment"] and "environment" not in declared_columns:
        columns_by_role["environment"] = list_unassigned(factor_columns)
    for role, paired_role in (("row", "column"), ("column", "row")):
        if role not in declared_columns and not columns_by_role.get(paired_role):
            columns_by_role[role] = []  # Without a field column, "row number" is a trait of barley and maize.
    return {role: columns_by_role[role] for role in OPTION_BY_ROLE if columns_by_role.get(role)}


def _check_environments(records: TextRecords, layout: TrialLayout, *, is_declared: bool) -> None:
    """Ask if most environments hold one line, because their effects would absorb the line's value."""
    environments = layout.encode_roles("environment")
    line_counts = pd.Series(layout.encode_roles("line")).groupby(environments).nunique()
    # Without lines in common, a few lines are no better than one for estimating an environment's effect.
    is_disconnected = not is_declared and line_counts.sum() == layout.frame["line"].nunique()
    max_line_count = _MIN_DISCONNECTED_LINES - 1 if is_disconnected else 1
    is_small = line_counts <= max_line_count
    if len(line_counts) < _MIN_ENTRY_CODES or is_small.mean() <= (0.9 if is_declared else 0.5):
        return
    file_name, columns = records.table.name, layout.columns_by_role["environment"]
    level_count, single_count = len(line_counts), int(is_small.sum())
    evidence = t"Of the {level_count:,} environments under {columns:items} in '{file_name}', {single_count:,} hold "
    evidence += t"at most {max_line_count:count line}, whose values cannot be told from the effect of the environment."
    if is_declared:
        raise InputError("single_line_environments", t"{evidence} Name another column with {Option('env_column')}.")
    choices = [Choice(columns[-1], "it is a label", "ignored_columns"), Choice("+".join(columns), "it is right")]
    ask_question(Question("env_column", choices, evidence, code="single_line_environments"))


def _is_entry_code(cells: pd.Series, line_ids: pd.Series) -> bool:
    """Return True if `cells` has many levels, and all but a few hold one line."""
    line_counts = line_ids.groupby(cells).nunique()
    return len(line_counts) >= _MIN_ENTRY_CODES and bool((line_counts == 1).mean() > 0.9)


def _select_by_heading(
    cells: pd.DataFrame, heading_groups: Sequence[Sequence[str]], parent_columns: list[str], line_ids: pd.Series
) -> list[str]:
    """Return a column from each of `heading_groups`, if it subdivides `parent_columns` and the earlier selections."""

    def count_levels(columns: list[str]) -> int:
        return len(cells[columns].drop_duplicates()) if columns else 0

    selected: list[str] = []
    for keys in heading_groups:
        columns = [column for column in cells if headings.normalize_heading(column) in keys]
        if keys not in (headings.BLOCK, headings.ROW, headings.COLUMN):
            columns = [column for column in columns if not _is_entry_code(cells[column], line_ids)]
        if (column_index := headings.find_heading(columns, keys)) is None:
            continue
        column = columns[column_index]
        level_count = count_levels([*parent_columns, *selected, column])
        is_factor = (cells[column] != "").any() and (
            line_ids.duplicated().any() or 1 < level_count <= len(cells) / _MIN_RECORDS_PER_LEVEL
        )
        if is_factor and level_count > count_levels(parent_columns + selected):
            # A trial's name often includes its location, which makes the location column redundant.
            is_sufficient = keys != headings.BLOCK and count_levels([*parent_columns, column]) == level_count
            selected = [column] if is_sufficient else [*selected, column]
    return selected


def _combine_labels(cells: pd.DataFrame) -> pd.Series:
    """Join the columns of `cells` into one label. Only empty cells are missing, because `NA` may name a site."""
    first_labels, *other_labels = (normalize_labels(cells[column]) for column in cells)
    labels = first_labels.str.cat(other_labels, sep=" / ") if other_labels else first_labels
    return labels.astype(object).where((cells != "").any(axis=1), None)


def _parse_coordinates(records: TextRecords, column: str, *, is_declared: bool) -> np.ndarray:
    """Parse field row or column numbers, including labels such as `R07`. If `is_declared`, other text is an error."""
    texts = records.cells[column]
    digits = texts.str.replace(r"^[A-Za-z]+[ _]?(?=[0-9])", "", regex=True)
    numbers = records.table.create_number_parser("point").parse_column(digits)
    if is_declared and (invalid_cells := [text for text in texts[np.isnan(numbers)].unique() if not is_missing(text)]):
        raise InputError(
            "invalid_plot_coordinates",
            t"Column '{column}' must number the plots 1, 2, 3, ..., but holds {invalid_cells:items}. Correct it.",
        )
    return numbers
