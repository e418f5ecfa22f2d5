"""Conversion and normalization of cell text, including the escaping of spreadsheet formulas."""

import re
import unicodedata
from typing import Any

_PADDING = " \t\n\r\xa0\u200b\u202f\u3000\ufeff"
# In locales with a decimal comma, spreadsheets also start a cell after a semicolon, even inside quotes.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA_START = r"""(?="*[=+\-@'\t\r])"""
_UNESCAPED_FORMULA = re.compile(_CELL_START + _FORMULA_START)
_ESCAPED_FORMULA = re.compile(f"{_CELL_START}'{_FORMULA_START}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def format_cell(value: Any) -> str:
    """Return text that parses back to `value`, or an empty string for None."""
    if value is None:
        return ""
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(float(value))
        # A fourth decimal prevents 1.234 from being parsed as a number with a thousands separator.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    return str(value).replace("\0", "")


def normalize_text(text: str) -> str:
    """Strip padding from `text`, apply Unicode NFC and replace non-breaking spaces."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")).strip(_PADDING)


def clean_cell(text: str) -> str:
    """Normalize `text` and remove spreadsheet escapes: a leading `'` or a surrounding `="..."`."""
    text = normalize_text(text)
    if text[:1] not in "'=":
        return text
    return text[2:-1] if len(text) > 3 and text.startswith('="') and text.endswith('"') else unescape_formulas(text)


def escape_formulas(value: Any) -> Any:
    """Insert `'` before each part of a string `value` that a spreadsheet would evaluate. Other types are unchanged."""
    return _UNESCAPED_FORMULA.sub("'", value) if isinstance(value, str) and not _NUMBER.fullmatch(value) else value


def unescape_formulas(text: str) -> str:
    """Invert `escape_formulas`."""
    return _ESCAPED_FORMULA.sub("", text) if "'" in text else text
