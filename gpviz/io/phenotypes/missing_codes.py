"""Declared missing-value codes, and the detection of numbers that may be undeclared ones."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.io.phenotypes.records import TextRecords
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.read_options import NO_COLUMN
from gpviz.io.tables.values import is_number

_COMMON_CODES = (-99999, -9999, -999.99, -999.9, -999, -99.9, -99, -9, 99999, 9999, 999, 99)
_MIN_LEVELS = 5
_MIN_REPEATS = 3
_MAX_ZERO_GAP_SD = 3  # The gap between a measured 0 and the other values, in standard deviations of those values.
_MAX_INTERVAL_DAYS = 30  # An interval in days, such as from anthesis to silking, can be -1.


def assign_codes_to_columns(codes: Collection[str], records: TextRecords) -> dict[str, set[str]]:
    """Return the declared missing-value `codes` by column. A code of the form `Height=99` applies to one column."""
    codes_by_column: dict[str, set[str]] = {column: set() for column in records.cells}
    for code in codes:
        name, _, value = (part.strip() for part in code.rpartition("="))
        if name and (is_number(value) or value == NO_COLUMN or name in map(str.casefold, codes_by_column)):
            codes_by_column[records.resolve_column(name)].add(value)
        else:
            for column_codes in codes_by_column.values():
                column_codes.add(code)
    return codes_by_column


def check_missing_codes(
    records: TextRecords, values: pd.DataFrame, environments: IntArray, declared_codes: Collection[str]
) -> pd.DataFrame:
    """Ask about each number in `values` that may mean missing, and return `values` without those numbers."""
    codes_by_column, values = assign_codes_to_columns(declared_codes, records), values.copy()
    columns_by_code: dict[float, list[str]] = {}
    for column in values:
        if NO_COLUMN not in codes_by_column[column]:
            for code in _find_possible_codes(values[column].to_numpy(), environments):
                columns_by_code.setdefault(code, []).append(column)
    for value, columns in columns_by_code.items():
        is_code, file_name = values[columns] == value, records.table.name
        line_ids, value_count = pd.unique(records.line_ids[is_code.any(axis=1)]), int(is_code.sum().sum())
        # The Data page splits codes at commas, and headings are matched without them.
        names = [column.replace(",", "") for column in columns]
        missing, measured = ([f"{name}={code}" for name in names] for code in (f"{value:g}", NO_COLUMN))
        if len(columns) > 1 and int((values == value).any().sum()) == len(columns):
            missing = [f"{value:g}"]
        choices = [
            Choice(codes[0] if len(codes) == 1 else tuple(codes), meaning)
            for codes, meaning in ((missing, "it means missing"), (measured, "it was measured"))
        ]
        evidence = t"In {columns:items} of '{file_name}', {value:g} is far from the other values "
        evidence += t"({value_count:count time}, for {line_ids:items 3})."
        ask_question(Question("missing_values", choices, evidence, code="ambiguous_missing_value"))
        values[columns] = values[columns].mask(is_code)
    return values


def _find_possible_codes(values: FloatArray, environments: IntArray) -> list[float]:
    """Return the common codes and repeated extremes that lie outside the other `values`, and an unlikely 0 or -1."""
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_candidate = np.isin(levels, _COMMON_CODES)
    if levels.size > 2 * _MIN_LEVELS:
        is_candidate[[0, -1]] |= (counts[[0, -1]] >= _MIN_REPEATS) & ~np.isin(levels[[0, -1]], (0, -1))
    others, codes = levels[~is_candidate], []
    for code in levels[is_candidate].tolist():
        if code < 0 and code in _COMMON_CODES and not (others < 0).any():
            codes.append(code)
        elif others.size > 1:  # High values are often skewed, and 99 is also a valid percentage.
            gap = others[0] - code if code < others[0] else (code - others[-1]) / 3
            if gap > np.ptp(others) or (code <= -999 and code in _COMMON_CODES and gap > 0):
                codes.append(code)
    positive = levels[~np.isin(levels, [*codes, 0, -1])]
    if positive.size < _MIN_LEVELS or positive[0] < 0:
        return codes
    if -1 in levels and not (0 in levels and not (positive % 1).any() and positive[-1] <= _MAX_INTERVAL_DAYS):
        codes.append(-1.0)
    if 0 in levels and _has_isolated_zeros(values, np.isin(values, positive), environments):
        codes.append(0.0)
    return codes


def _has_isolated_zeros(values: FloatArray, is_positive: np.ndarray, environments: IntArray) -> bool:
    """Return True if at least a quarter of the zeros are far below the other values of their environment."""
    spread = pd.Series(values[is_positive]).groupby(environments[is_positive]).agg(["min", "std", "nunique"])
    is_distant = (spread["min"] > _MAX_ZERO_GAP_SD * spread["std"]) & (spread["nunique"] >= _MIN_LEVELS)
    return bool(np.isin(environments[values == 0], spread.index[is_distant]).mean() >= 0.25)
