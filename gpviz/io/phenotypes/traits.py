"""Selection and parsing of the trait columns of a phenotype table."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray
from gpviz.io.phenotypes.missing_codes import assign_codes_to_columns
from gpviz.io.phenotypes.records import TextRecords
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.read_options import ReadOptions
from gpviz.io.tables.values import is_missing, parse_numbers
from gpviz.messages import Note, Option

PHENOTYPES_TOPIC = "Phenotypes"

_MIN_SAMPLE_SIZE = 10
_OUTLIER_GAP_RATIO = 4  # The gap that isolates an outlier, in multiples of the range of the other values.
_MAX_LISTED = 5


def read_traits(
    records: TextRecords, columns: Sequence[str], declared_columns: Collection[str], options: ReadOptions
) -> pd.DataFrame:
    """Parse those `columns` that hold mostly numbers or are among `declared_columns`."""
    codes_by_column, traits = assign_codes_to_columns(options.missing_value_codes, records), {}
    for column in columns:
        values, is_text = _parse_cells(records, column, options, codes_by_column[column])
        if column in declared_columns or is_text.sum() <= np.isfinite(values).sum():
            _check_text_cells(records, column, is_text)
            traits[column] = np.where(np.isin(values, list(parse_numbers(codes_by_column[column]))), np.nan, values)
    return pd.DataFrame(traits, index=records.cells.index)


def parse_numeric_column(records: TextRecords, column: str, options: ReadOptions) -> FloatArray:
    """Parse `column`, which must hold numbers, like a trait."""
    return read_traits(records, [column], [column], options)[column].to_numpy()


def _parse_cells(
    records: TextRecords, column: str, options: ReadOptions, missing_codes: Collection[str]
) -> tuple[FloatArray, BoolArray]:
    """Return `column` as floats, and a mask of the cells that are neither numbers nor missing."""
    codes, texts = pd.factorize(records.cells[column])
    present_texts = pd.Series(
        ["" if is_missing(text, missing_codes) else text for text in texts.tolist()], dtype=object, name=column
    )
    values = records.table.create_number_parser(options.decimal).parse_column(present_texts)
    return values[codes], (np.isnan(values) & (present_texts != "").to_numpy())[codes]


def _check_text_cells(records: TextRecords, column: str, is_text: BoolArray) -> None:
    """Ask about the cells of a numeric `column` in the mask `is_text`. One with a digit may hold a value."""
    if not is_text.any():
        return
    file_name, invalid_cells = records.table.name, records.cells[column][is_text].unique().tolist()
    line_id = records.line_ids[is_text].iloc[0]
    evidence = t"Column '{column}' of '{file_name}' has text among its numbers: {invalid_cells:items}, first for line "
    evidence += t"'{line_id}'. Correct the file if that is a typing error."
    choices = [Choice(column, "to leave the column out", "ignored_columns")]
    if len(invalid_cells) <= _MAX_LISTED and not any(map(str.isdigit, "".join(invalid_cells))):
        choices.insert(
            0, Choice(invalid_cells[0] if len(invalid_cells) == 1 else tuple(invalid_cells), "it means missing")
        )
    ask_question(Question("missing_values", choices, evidence, code="non_numeric_trait_value"))


def create_outlier_notes(records: TextRecords, values: pd.DataFrame) -> list[Note]:
    """Return a warning about the values that are far from all others of their trait, if there are any."""
    rows = {column: row for column in values if (row := _find_outlier(values[column].to_numpy())) is not None}
    outliers = [(column, records.line_ids[row], float(values[column][row])) for column, row in rows.items()]
    clauses = [t"{value:g} in '{column}' (line '{line_id}')" for column, line_id, value in outliers[:_MAX_LISTED]]
    text = t"Kept, although far from all other values: {clauses:join ; }. Correct any typing error, "
    text += t"and declare any code for a missing value with {Option('missing_values')}."
    return [Note("outlying_values", PHENOTYPES_TOPIC, text, is_warning=True, outliers=outliers)] if outliers else []


def _find_outlier(values: FloatArray) -> int | None:
    """Return the index of an extreme value that is isolated by a large gap, or of a lone negative value."""
    levels = np.unique(values[np.isfinite(values)])
    if levels.size < _MIN_SAMPLE_SIZE:
        return None
    is_min_isolated = levels[1] - levels[0] > _OUTLIER_GAP_RATIO * (levels[-1] - levels[1])
    if is_min_isolated or 0 < -levels[0] < levels[1] / _OUTLIER_GAP_RATIO:
        return int(np.nanargmin(values))
    is_max_isolated = levels[-1] - levels[-2] > _OUTLIER_GAP_RATIO * (levels[-2] - levels[0])
    return int(np.nanargmax(values)) if is_max_isolated else None
