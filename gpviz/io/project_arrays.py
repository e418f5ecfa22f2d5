"""The encoding of arrays and tables in a project file. `docs/projects.md` specifies it."""

import math
import zipfile
from typing import Any

import numpy as np
import pandas as pd

_ARRAY_TYPES = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64")


def require_type[T](value: Any, expected_type: type[T]) -> T:
    """Return `value`, or raise `TypeError` unless it is an instance of `expected_type`."""
    if not isinstance(value, expected_type):
        raise TypeError(f"expected {expected_type.__name__}, got {type(value).__name__}")
    return value


def write_array(array: np.ndarray, archive: zipfile.ZipFile) -> dict[str, Any]:
    """Add the little-endian, row-major bytes of `array` to `archive`, and return a reference to them."""
    member = f"arrays/{len(archive.filelist)}"
    with archive.open(member, "w", force_zip64=True) as stream:
        stream.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data)
    return {"member": member, "dtype": array.dtype.name, "shape": list(array.shape)}


def read_array(node: dict[str, Any], archive: zipfile.ZipFile) -> np.ndarray:
    """Return the read-only array that `node` refers to. Each member can be read once, which bounds the memory."""
    if node["dtype"] not in _ARRAY_TYPES:
        raise ValueError(f"unknown array type {node['dtype']!r}")
    dtype, member = np.dtype(node["dtype"]).newbyteorder("<"), archive.NameToInfo.pop(node["member"])
    if math.prod(require_type(length, int) for length in node["shape"]) * dtype.itemsize != member.file_size:
        raise ValueError(f"the size of {member.filename} does not match its shape")
    return np.frombuffer(read_member(member, archive), node["dtype"] if np.little_endian else dtype).reshape(
        node["shape"]
    )


def read_member(member: zipfile.ZipInfo, archive: zipfile.ZipFile) -> bytes:
    """Return the content of `member`, decompressing no more than its declared size."""
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _write_vector(vector: pd.Series | pd.Index, archive: zipfile.ZipFile) -> dict[str, Any]:
    node = {"name": vector.name}
    if isinstance(vector.dtype, pd.CategoricalDtype):
        return node | {
            "type": "category",
            "categories": _write_vector(vector.dtype.categories, archive),
            "ordered": bool(vector.dtype.ordered),
            "codes": write_array(vector.array.codes, archive),
        }
    if pd.api.types.is_numeric_dtype(vector.dtype):
        is_nullable = not isinstance(vector.dtype, np.dtype)
        values = vector.to_numpy(float, na_value=np.nan) if is_nullable else vector.to_numpy()
        return node | {"type": "number", "values": write_array(values, archive)}
    items = vector.to_numpy(object, copy=True)
    items[pd.isna(items)] = None
    return node | {"type": "text" if isinstance(vector.dtype, pd.StringDtype) else "scalar", "values": items.tolist()}


def _read_vector(node: dict[str, Any], archive: zipfile.ZipFile) -> pd.Index:
    name = tuple(node["name"]) if isinstance(node["name"], list) else node["name"]  # A list has one label per level.
    match node["type"]:
        case "category":
            codes, categories = read_array(node["codes"], archive), _read_vector(node["categories"], archive)
            return pd.Index(pd.Categorical.from_codes(codes, categories, node["ordered"]), name=name)
        case "number":
            return pd.Index(read_array(node["values"], archive), name=name)
        case "text" | "scalar" if not {list, dict} & set(map(type, require_type(node["values"], list))):
            return pd.Index(node["values"], dtype="str" if node["type"] == "text" else object, name=name)
    raise ValueError(f"the vector {name!r} has an unknown type or nested values")


def write_table(table: pd.DataFrame, archive: zipfile.ZipFile) -> dict[str, Any]:
    """Return the JSON object for `table`, whose numeric columns are added to `archive`."""
    columns = [_write_vector(column, archive) for _, column in table.items()]
    has_row_numbers = (
        columns and isinstance(table.index, pd.RangeIndex) and table.index.equals(pd.RangeIndex(len(table)))
    )
    return {"index": None if has_row_numbers else _write_vector(table.index, archive), "columns": columns}


def read_table(node: dict[str, Any], archive: zipfile.ZipFile) -> pd.DataFrame:
    """Return the table that `write_table` encoded as `node`."""
    columns = [_read_vector(column, archive) for column in node["columns"]]
    index = pd.RangeIndex(len(columns[0])) if node["index"] is None else _read_vector(node["index"], archive)
    series = {column.name: pd.Series(column, dtype=column.dtype) for column in columns}
    if any(len(column) != len(index) for column in columns):
        raise ValueError("the columns of a table differ in length")
    return pd.DataFrame(series, index=pd.RangeIndex(len(index))).set_axis(index)
