"""Parsing of cell text as a label, a missing value or a number."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.io.questions import Choice, Question, ask_question

_MISSING_VALUE = re.compile(
    r"|n[./]?[ad]\.?|-?nan|<na>|null|\\n|none|nil|missing|no data|not available|[.]+|[-–—]+|[?*]|-?inf"
    r"|#(n/?a|nv|value!|div/0!|num!|ref!|null!|name\?)"
)
_NUMBER_PUNCTUATION_TO_ASCII = str.maketrans({"−": "-", "–": "-", **dict.fromkeys("\xa0\u202f\u2009'’", " ")})
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_PLAIN_LINES = re.compile(r"(?:(?:-?[0-9]++(?:\.[0-9]++)?)?\n)*+")
_POINT_DECIMALS = re.compile(r"\.(?:[0-9]{1,2}|[0-9]{4,})\n")  # Unlike 1.234, these cannot be thousands.
_GROUPED_NUMBER = {
    decimal_mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}([{thousands_mark} ][0-9]{{3}})+([{decimal_mark}][0-9]*)?")
    for decimal_mark, thousands_mark in ((".", ","), (",", "."))
}
_NUMBER_WITH_UNIT = re.compile(r"(.*[0-9])\s*(%|°[CF]?|[kmµ]?g|[cm]?m|(?:kg|t|Mg|q|dt)/ha|bu/ac?|days?|cM|[Mk]?bp?)")
_DECIMAL_MARKS = {"point": ".", "comma": ","}


def is_missing(text: str, extra_codes: Collection[str] = ()) -> bool:
    """Return True if `text` is a standard missing-value code or one of the case-folded `extra_codes`.

    Do not apply this to IDs: `NA` is a valid ID.
    """
    folded = text.casefold()
    return folded in extra_codes or (not folded[-1:].isdigit() and _MISSING_VALUE.fullmatch(folded) is not None)


def _parse_number(text: str, decimal_mark: str) -> float | None:
    thousands_mark = "," if decimal_mark == "." else "."
    if _GROUPED_NUMBER[decimal_mark].fullmatch(text):
        text = text.replace(thousands_mark, "").replace(" ", "")
    if thousands_mark in text or not _PLAIN_NUMBER.fullmatch(text := text.replace(decimal_mark, ".")):
        return None
    return float(text)


def _convert_full_width(text: str) -> str:
    """Replace the full-width characters in `text` with their ASCII equivalents."""
    return text if text.isascii() else text.translate(_FULL_WIDTH_TO_ASCII)


def strip_decimal_zero(label: str) -> str:
    """Convert `3.0` to `3`. Integer columns with missing values are often exported as floats."""
    return label[:-2] if label.endswith(".0") and label[:-2].isdigit() else label


def normalize_labels(labels: pd.Series) -> pd.Series:
    """Replace variants such as `north` and `North.` with the most frequent one, if they have three or more letters."""
    counts = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    canonical_by_key: dict[str, str] = {}
    replacements = {}
    for label in counts.index:
        key = _convert_full_width(label).casefold().removesuffix(".") if sum(map(str.isalpha, label)) > 2 else label
        replacements[label] = canonical_by_key.setdefault(key, strip_decimal_zero(label))
    return labels.map(replacements).astype(object)


def _parse_with_both_marks(text: str) -> tuple[float | None, float | None]:
    """Return the value of `text` with a decimal point and with a decimal comma, each None if invalid."""
    text = _convert_full_width(text).translate(_NUMBER_PUNCTUATION_TO_ASCII)
    return _parse_number(text, "."), _parse_number(text, ",")


def is_number(text: str) -> bool:
    return _parse_with_both_marks(text) != (None, None)


def parse_numbers(texts: Iterable[str]) -> set[float]:
    """Return the values of those `texts` that are numbers with a decimal point."""
    return {number for text in texts if (number := _parse_with_both_marks(text)[0]) is not None}


class NumberParser:
    """A parser for the numeric columns of one table.

    The decimal mark of an ambiguous number such as `1,234` is taken from the other numbers in its column, then from
    `decimal`, and then from the rest of the table.
    """

    def __init__(self, frame: pd.DataFrame, file_name: str, *, decimal: str | None = None, separator: str = "") -> None:
        self._frame, self._file_name = frame, file_name
        self._is_semicolon_separated = separator == ";"
        self._decimal_mark = _DECIMAL_MARKS.get(decimal or "")

    def parse_column(self, column: pd.Series) -> FloatArray:
        """Return `column` as floats, with NaN for cells that are not numbers."""
        codes, uniques = pd.factorize(column)
        texts = _strip_unit(uniques.tolist())
        concatenated = "".join(texts)
        if concatenated.isascii() and concatenated.isdigit():
            with suppress(ValueError):  # The fast path for integers, such as marker positions.
                return _mask_infinite(np.array(texts, dtype=float))[codes]
        lines = "\n".join([*texts, ""])
        is_plain = _PLAIN_LINES.fullmatch(lines) and lines.count("\n") == len(texts)
        if is_plain and ("." not in lines or _POINT_DECIMALS.search(lines)):  # The fast path for a decimal point.
            return _mask_infinite(np.array([text or "nan" for text in texts], dtype=float))[codes]
        point_values, comma_values = _parse_all_with_both_marks(texts)
        ambiguous_indices = np.flatnonzero(np.abs(point_values - comma_values) > 0)
        decimal_mark = _find_majority_mark(point_values, comma_values) or self._decimal_mark
        if ambiguous_indices.size and not decimal_mark:
            decimal_mark = self._infer_decimal_mark(str(column.name), texts, texts[ambiguous_indices[0]])
        preferred, fallback = (point_values, comma_values) if decimal_mark == "." else (comma_values, point_values)
        return np.where(np.isnan(preferred), fallback, preferred)[codes]

    def _infer_decimal_mark(self, column: str, texts: list[str], ambiguous_text: str) -> str:
        has_integers = any(text.lstrip("+-").isdigit() for text in texts)
        if "." in ambiguous_text and not has_integers and not self._is_semicolon_separated:
            return "."
        sample = pd.unique(self._frame.head(2000).to_numpy().ravel()).tolist()
        if decimal_mark := _find_majority_mark(*_parse_all_with_both_marks(sample)):
            return decimal_mark
        if "." in ambiguous_text and not (self._is_semicolon_separated and has_integers):
            return "."
        if "," in ambiguous_text and self._is_semicolon_separated and not has_integers:
            return ","
        file_name = self._file_name
        evidence = t"In column '{column}' of '{file_name}', '{ambiguous_text}' could have a decimal mark or a "
        evidence += t"thousands separator."
        choices = [Choice("point", "1,234.5"), Choice("comma", "1.234,5")]
        ask_question(Question("decimal", choices, evidence, code="ambiguous_decimal_mark"))
        return "."


def _mask_infinite(numbers: FloatArray) -> FloatArray:
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _parse_all_with_both_marks(texts: list[str]) -> tuple[FloatArray, FloatArray]:
    values = np.array([_parse_with_both_marks(text) for text in texts], dtype=float)
    point_values, comma_values = _mask_infinite(values).reshape(-1, 2).T
    return point_values, comma_values


def _find_majority_mark(point_values: FloatArray, comma_values: FloatArray) -> str | None:
    """Return the decimal mark that most unambiguous numbers use, or None for a tie."""
    point_excess = np.count_nonzero(np.isnan(comma_values)) - np.count_nonzero(np.isnan(point_values))
    return None if point_excess == 0 else "." if point_excess > 0 else ","


def _strip_unit(texts: list[str]) -> list[str]:
    """Remove a unit such as `%` or `cm` if every non-missing text has the same one."""
    non_missing = (text for text in texts if not is_missing(text))
    if not (first_match := _NUMBER_WITH_UNIT.fullmatch(next(non_missing, ""))):
        return texts
    unit = first_match[2]
    if all((match := _NUMBER_WITH_UNIT.fullmatch(text)) and match[2] == unit for text in non_missing):
        return [text.removesuffix(unit).rstrip() for text in texts]
    return texts
