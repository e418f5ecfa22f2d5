"""Atomic file output that never overwrites an input, and the CSV writer."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gpviz.errors import InputError
from gpviz.io.sources import is_input_file
from gpviz.io.tables.text import escape_formulas
from gpviz.runtime.files import open_atomic

_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".tsv", ".gz", ".zip", ".pdf", ".docx", ".png")


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> str:
    """Format a table as CSV that is safe to open in a spreadsheet, and optionally write it to a file.

    Text that starts with `=`, `+`, `-`, `@` or `'` is prefixed with `'`, so that it is not evaluated as a formula.

    Parameters
    ----------
    table : pandas.DataFrame
        The table, such as the `table` of a result. A named index is written as a column.
    path : str or path-like, optional
        The output file. It is written atomically: completely or not at all. It is UTF-8, with a byte order mark if it
        has characters outside ASCII, so that Excel displays them correctly.

    Returns
    -------
    str
        The CSV text.

    Raises
    ------
    InputError
        `output_is_input` if `path` is a file that gpviz has read; `unsupported_output_format` if its extension names
        another format; `invalid_output_path`, `output_read_only` or `write_failed` if it cannot be written.

    Examples
    --------
    >>> import pandas as pd
    >>> print(gpviz.write_csv(pd.DataFrame({"line": ["B73", "=A1"], "yield": [9.5, 8.1]}), "lines.csv"), end="")
    line,yield
    B73,9.5
    '=A1,8.1
    """
    index_names = [name for name in table.index.names if name is not None]
    escaped = table.reset_index(index_names, allow_duplicates=True) if index_names else table.copy(deep=False)
    for column_index, dtype in enumerate(escaped.dtypes):
        if dtype.kind == "O":
            escaped.isetitem(column_index, escaped.iloc[:, column_index].astype(object).map(escape_formulas))
    escaped = escaped.rename(columns=escape_formulas)
    text = escaped.to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # The csv module quotes only the characters of its own line terminator.
        text = escaped.to_csv(index=False, lineterminator="\r\n")
    if path is not None:
        write_file(path, encode_csv(text))
    return text


def encode_csv(text: str) -> bytes:
    """Encode the CSV `text` as UTF-8. Unless it is ASCII, it gets the byte order mark that Excel needs for accents."""
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def validate_output_path(
    path: str | os.PathLike[str], input_paths: Iterable[Path] = (), *, is_figure: bool = False
) -> None:
    """Raise `InputError` if `path` is not writable, is an input file, or is no figure and has an unsupported suffix."""
    target = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    try:
        directory = target.resolve().parent
        if target.is_dir() or not directory.is_dir():
            raise InputError("invalid_output_path", t"Cannot write '{path}': name a file in a directory that exists.")
        if target.is_file() and (is_input_file(target) or any(map(target.samefile, input_paths))):
            raise InputError(
                "output_is_input", t"'{path}' is one of the inputs, and would be overwritten. Choose another name."
            )
        if not is_figure and (suffix := target.suffix).lower() in _UNSUPPORTED_SUFFIXES:
            raise InputError(
                "unsupported_output_format",
                t"This output cannot be a {suffix} file. Use .csv for a table and .html for a report.",
            )
        is_file_writable = not target.exists() or os.access(target, os.W_OK)
        if not (is_file_writable and (_is_stream(target) or os.access(directory, os.W_OK))):
            raise InputError(
                "output_read_only",
                t"Cannot write '{path}': the file or its directory is read-only. Choose another path.",
            )
    except OSError as error:
        raise _create_write_error(path, error) from error


def write_file(path: str | os.PathLike[str], content: bytes, *, is_figure: bool = False) -> None:
    """Validate `path` and write `content` to it atomically."""
    validate_output_path(path, is_figure=is_figure)
    target = Path(os.path.expanduser(path))  # noqa: PTH111
    is_stream = _is_stream(target)
    try:
        with target.open("wb") if is_stream else open_atomic(target) as file:
            file.write(content)
            file.flush()
            if not is_stream:  # Network drives report a full disk only on fsync, and a crash must not lose the content.
                os.fsync(file.fileno())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _create_write_error(path, error) from error


def _is_stream(path: Path) -> bool:
    """Return True if `path` is a pipe or a device, which must be written in place."""
    return path.exists() and not path.is_file()


def _create_write_error(path: str | os.PathLike[str], error: OSError) -> InputError:
    return InputError("write_failed", t"Cannot write '{path}': {error.strerror}. Choose another path.")
