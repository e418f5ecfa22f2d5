"""The JSON encoding of recorded function arguments.

None, booleans, finite numbers, strings, lists and string-keyed mappings are stored as themselves. Any other value is
stored as a placeholder, which is an object with a `$type` key:

| `$type` | Other keys | Stands for |
|---|---|---|
| `float` | `value`: "nan", "inf" or "-inf" | a non-finite number |
| `mapping` | `items`: key-value pairs | a mapping whose keys are not all strings, or include `$type` |
| `variable` | `name`, `class` | a value that is not stored, such as a DataFrame or an estimator |
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

type JsonValue = bool | int | float | str | list[JsonValue] | dict[str, JsonValue] | None

_TYPE_KEY = "$type"


@dataclass(frozen=True)
class SourceExpression:
    """A Python expression whose `repr` is its source text."""

    text: str

    def __repr__(self) -> str:
        return self.text


def encode_argument(value: Any, parameter: str) -> JsonValue:
    """Encode `value`, the argument for `parameter`. An object can supply a substitute through `as_argument()`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {_TYPE_KEY: "float", "value": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "as_argument"):
        return encode_argument(value.as_argument(), parameter)
    if isinstance(value, Mapping):
        if _TYPE_KEY not in value and all(isinstance(key, str) for key in value):
            return {str(key): encode_argument(item, parameter) for key, item in value.items()}
        return {_TYPE_KEY: "mapping", "items": encode_argument(list(value.items()), parameter)}
    is_text_vector = isinstance(value, np.ndarray | pd.Series) and value.ndim == 1 and value.dtype.kind in "OU"
    if is_text_vector or isinstance(value, list | tuple | range | set | frozenset | pd.Index):
        return [encode_argument(item, parameter) for item in value]
    return {_TYPE_KEY: "variable", "name": parameter, "class": type(value).__qualname__}


def decode_argument(encoded: JsonValue) -> Any:
    """Decode `encoded` to a value whose `repr` is Python source, with all text in string literals.

    Raise `ValueError` if it contains a malformed placeholder.
    """
    match encoded:
        case list():
            return [decode_argument(item) for item in encoded]
        case {"$type": "float", "value": "nan" | "inf" | "-inf" as text}:
            return SourceExpression(f"float('{text}')")
        case {"$type": "variable", "name": str(name), "class": str()} if name.isidentifier():
            return SourceExpression(name)
        case {"$type": "mapping", "items": list(items)}:
            return dict(map(_decode_mapping_item, items))
        case {"$type": _}:
            raise ValueError(f"malformed placeholder: {encoded!r}")
        case dict():
            return {key: decode_argument(item) for key, item in encoded.items()}
    return encoded


def _decode_mapping_item(encoded: JsonValue) -> tuple[Any, Any]:
    match decode_argument(encoded):
        case [key, value]:
            return _to_hashable(key), value
    raise ValueError(f"a mapping item must be a key-value pair, got {encoded!r}")


def _to_hashable(key: Any) -> Any:
    """Restore the tuples in a decoded mapping `key`, which JSON stores as lists."""
    if isinstance(key, dict):
        raise ValueError(f"a mapping key must be hashable, got {key!r}")
    return tuple(map(_to_hashable, key)) if isinstance(key, list) else key
