"""Content hashes of data, settings and source code, used as cache keys."""

import dataclasses
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from gpviz.messages import Message

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_VERSIONED_PACKAGES = ("gpviz", "sklearn")  # `compute_code_fingerprint` covers the behaviour of their classes.


class FingerprintError(TypeError):
    """A value's behaviour cannot be captured in a hash, as for an instance of a class defined in a notebook."""


def compute_fingerprint(*values: Any) -> str:
    """Return a 128-bit hash of every byte of `values`. An object can supply its own as a `fingerprint` attribute."""
    digest = xxhash.xxh3_128()
    _update_digest(digest, values)
    return digest.hexdigest()


def _update_digest(digest: Any, value: Any) -> None:
    value_type = type(value)
    digest.update(f"<{value_type.__qualname__}>".encode())
    if value is None or isinstance(value, str | bytes | int | float | range | np.generic):
        digest.update(repr(value).encode("utf-8", "backslashreplace"))
    elif isinstance(value, pd.DataFrame):
        _update_digest(digest, (value.index, value.columns, [column.array for _, column in value.items()]))
    elif isinstance(value, pd.Series):
        _update_digest(digest, (value.name, value.index, value.array))
    elif isinstance(value, pd.Categorical):
        _update_digest(digest, (value.categories, value.codes))
    elif isinstance(value, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
        array = np.asarray(value)
        digest.update(f"{array.dtype}{array.shape}".encode())
        if array.dtype == object:
            _update_digest(digest, repr(array.tolist()))
        else:
            digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    elif isinstance(value, tuple | list):
        for item in value:
            _update_digest(digest, item)
    elif isinstance(value, set | frozenset):
        _update_digest(digest, sorted(map(compute_fingerprint, value)))
    elif isinstance(value, Mapping):
        _update_digest(digest, list(value.items()))
    elif isinstance(value, Message):
        _update_digest(digest, (value.code, str(value)))
    elif value_type.__module__.partition(".")[0] not in _VERSIONED_PACKAGES:
        raise FingerprintError(f"{value_type.__qualname__} is not defined in a versioned package")
    elif hasattr(value_type, "fingerprint"):
        _update_digest(digest, value.fingerprint)
    elif hasattr(value_type, "get_params"):
        _update_digest(digest, (value_type.__module__, value.get_params(deep=False)))
    elif dataclasses.is_dataclass(value):
        _update_digest(digest, [getattr(value, field.name) for field in dataclasses.fields(value)])
    else:
        raise FingerprintError(f"{value_type.__qualname__} has no fingerprint, parameters or dataclass fields")
    digest.update(b"</>")


def compute_source_fingerprint(package_directory: Path = _PACKAGE_DIRECTORY) -> str:
    """Return a hash of the source files in `package_directory` that does not depend on the platform's line endings."""
    sources = (path.read_bytes().replace(b"\r\n", b"\n") for path in package_directory.rglob("*.py"))
    return compute_fingerprint(sorted(map(xxhash.xxh3_128_hexdigest, sources)))


def compute_code_fingerprint(package_directory: Path = _PACKAGE_DIRECTORY) -> str:
    """Return a hash of the source files in `package_directory` and of the numerical libraries' versions."""
    library_versions = np.__version__, pd.__version__, *map(version, ("scipy", "scikit-learn"))
    return compute_fingerprint(compute_source_fingerprint(package_directory), *library_versions)
