"""The phenotype columns that adjust the traits: standard errors, weights and covariates."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from gpviz.errors import InputError, resolve_name
from gpviz.io.phenotypes.records import TextRecords
from gpviz.io.phenotypes.traits import parse_numeric_column
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.read_options import ReadOptions
from gpviz.io.tables import headings
from gpviz.io.tables.headings import normalize_heading, split_words
from gpviz.io.tables.values import is_missing, is_number, normalize_labels
from gpviz.messages import Option


def resolve_precision_columns(records: TextRecords, declarations: Sequence[str]) -> list[tuple[str, str]]:
    """Parse the values of `se_column` or `weight_column` to pairs of a trait, which may be empty, and a heading."""
    pairs = []
    for declaration in declarations:
        trait, _, name = ("", "", declaration) if declaration in records.cells else declaration.rpartition("=")
        pivoted_columns = [column for column in records.cells if column.casefold().endswith(f" {name}".casefold())]
        is_heading = headings.find_heading(records.cells, [normalize_heading(name)]) is not None
        columns = pivoted_columns if pivoted_columns and not is_heading else [records.resolve_column(name.strip())]
        pairs += [(trait.strip(), column) for column in columns]
    return pairs


def is_standard_error_heading(heading: str, header: Iterable[str]) -> bool:
    """Return True if `heading` starts or ends with a term such as `SE` or `std.error`.

    `Se` and `grain_se` may be selenium, unless the rest of the heading is another one in `header`.
    """
    words = split_words(heading)
    for count in (1, 2):
        for term, rest in ((words[:count], words[count:]), (words[-count:], words[:-count])):
            if "".join(term) in headings.STANDARD_ERROR:
                return (
                    term != ["se"]
                    or "SE" in heading
                    or heading == "se"
                    or "".join(rest) in map(normalize_heading, header)
                )
    return False


def match_precision_columns(
    pairs: Sequence[tuple[str, str]], traits: Sequence[str], header: Sequence[str], option: str
) -> dict[str, str]:
    """Return the column for each trait. A column without a stated trait belongs to the one that its heading names.

    Failing that, weights apply to all traits, and standard errors to the only trait or to the one that each follows.
    """
    columns_by_trait = {}
    for trait, column in pairs:
        named_traits = [name for name in traits if normalize_heading(name) in normalize_heading(column)]
        previous_column = header[header.index(column) - 1]
        if trait:
            columns_by_trait[resolve_name(trait, traits, "trait")] = column
        elif named_traits and len(normalize_heading(trait := max(named_traits, key=len))) > 1:
            columns_by_trait[trait] = column
        elif len(pairs) == 1 and (len(traits) == 1 or option == "weight_column"):
            columns_by_trait = dict.fromkeys(traits, column)
        elif len(pairs) > 1 and previous_column in traits:
            columns_by_trait[previous_column] = column
        elif all(column != other or not stated for stated, other in pairs):
            choices = [Choice(f"{name}={column}") for name in traits]
            if option == "se_column":
                choices += [Choice(column, "it is a trait", "extra_traits"), Choice(column, "", "ignored_columns")]
            evidence = t"It is not clear which trait the column '{column}' belongs to."
            ask_question(Question(option, choices, evidence, code="ambiguous_precision_column"))
    return columns_by_trait


def read_precisions(
    records: TextRecords, columns_by_trait: Mapping[str, str], values: pd.DataFrame, options: ReadOptions
) -> pd.DataFrame | None:
    """Parse the standard errors or weights of each trait, which must be positive wherever it has a value."""
    table = {}
    for trait, column in columns_by_trait.items():
        numbers, has_value = parse_numeric_column(records, column, options), values[trait].notna().to_numpy()
        if (is_invalid := has_value & ~(numbers > 0)).any():
            file_name, record_count = records.table.name, int(is_invalid.sum())
            line_id = records.line_ids[is_invalid].iloc[0]
            raise InputError(
                "invalid_precision",
                t"Column '{column}' of '{file_name}' must be positive wherever '{trait}' has a value, but is not in "
                t"{record_count:count record}, the first for '{line_id}'. Correct it, or leave it out with "
                t"{Option('ignored_columns', column)}.",
            )
        table[trait] = np.where(has_value, numbers, np.nan)
    return pd.DataFrame(table) if table else None


def read_covariates(
    records: TextRecords, covariates: Sequence[str], factors: Sequence[str], options: ReadOptions
) -> pd.DataFrame | None:
    """Parse the `covariates` that hold mostly numbers as floats, and the others and the `factors` as labels."""
    table = {}
    for column in (*covariates, *factors):
        cells = records.cells[column]
        levels = [level for level in cells.unique() if not is_missing(level)]
        if column not in factors and 2 * sum(map(is_number, levels)) > len(levels):
            table[column] = pd.Series(parse_numeric_column(records, column, options))
        else:  # `none` is a common level of a treatment.
            is_level = cells.isin(levels) | (cells.str.casefold() == "none")
            table[column] = normalize_labels(cells).where(is_level, None)
    return pd.DataFrame(table) if table else None
