"""Project files: zip archives of one JSON document and raw arrays. `docs/projects.md` specifies the format."""

import json
import os
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from gpviz.core.dataset import Dataset
from gpviz.core.project import Project
from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.project_arrays import read_member, require_type
from gpviz.io.project_schema import PROJECT
from gpviz.io.sources import PROJECT_SUFFIX, InputFile, Upload
from gpviz.metadata import VERSION
from gpviz.runtime.files import open_atomic
from gpviz.runtime.memory import require_memory

FORMAT_VERSION = 1
"""Increment it with every addition to the schema, so that an older release asks for an upgrade."""

MALFORMED_CONTENT_ERRORS = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
"""The exceptions that a codec or a step raises for a JSON node of the wrong structure."""

_FORMAT_NAME = "gpviz-project"
_DOCUMENT_MEMBER = "project.json"
_MEMORY_PER_JSON_BYTE = 30
_MEMORY_PER_ARRAY_BYTE = 2
_TOO_LARGE_REMEDY = "Save a project of fewer lines or markers."


def is_project_path(path: str | os.PathLike[str]) -> bool:
    """Return True if `path` has the extension of a project file."""
    return Path(path).suffix.lower() == PROJECT_SUFFIX


def _convert_numpy_scalar(value: np.generic) -> Any:
    return value.item()


def write_project(project: Project, stream: IO[bytes]) -> None:
    """Write `project` to the binary `stream`."""
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        header = {"format": _FORMAT_NAME, "format_version": FORMAT_VERSION, "gpviz_version": VERSION}
        document = header | {"project": PROJECT.write(project, archive)}
        archive.writestr(_DOCUMENT_MEMBER, json.dumps(document, allow_nan=False, default=_convert_numpy_scalar))


def save_project(project: Project | Dataset, path: str | os.PathLike[str]) -> Path:
    """Save a project, or a dataset, as one file that needs no other file to open.

    An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    project : Project or Dataset
        What to save. A dataset is saved as a project without steps.
    path : str or path
        The file to write. Its name must end in `.gpviz`.

    Returns
    -------
    pathlib.Path
        The path of the file.

    Raises
    ------
    InputError
        `not_a_project` if `project` has another type; `invalid_project_name` if `path` does not end in `.gpviz`;
        `cannot_write_project` if the file cannot be written.

    Examples
    --------
    >>> gpviz.save_project(gpviz.example("wheat"), "wheat.gpviz").name
    'wheat.gpviz'
    """
    if not isinstance(project, Project | Dataset):
        type_name = type(project).__name__
        raise InputError("not_a_project", t"`project` must be a Project or a Dataset, got {type_name}.")
    if not is_project_path(path):
        raise InputError("invalid_project_name", t"The name of a project file must end in .gpviz, got '{path}'.")
    target_path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    try:
        with open_atomic(target_path) as stream:
            write_project(project if isinstance(project, Project) else Project(project), stream)
    except OSError as error:
        reason = error.strerror
        raise InputError("cannot_write_project", t"Cannot write '{path}': {reason}.") from error
    return target_path


def load_project(path: str | os.PathLike[str] | Upload) -> Project:
    """Open a project file, and run its steps.

    The file holds only JSON and numeric arrays, so opening it executes no code from it.

    Parameters
    ----------
    path : str or path
        A file from `save_project`, `gpviz save` or the dashboard's Save button.

    Returns
    -------
    Project
        The project. Pass its `data` to an analysis.

    Raises
    ------
    InputError
        `file_not_found` or `empty_file`; `not_a_project_file` for another kind of file; `damaged_project` if it is
        truncated or altered; `newer_project_version` if a later release wrote it; `content_too_large` or
        `insufficient_memory` if it exceeds the limits on input files.

    Examples
    --------
    >>> path = gpviz.save_project(gpviz.example("wheat"), "wheat.gpviz")
    >>> gpviz.load_project(path).data.n_lines
    149
    """
    file = InputFile.from_source(path)
    file_name = file.name
    if not file.is_zip:
        raise _create_format_error(file_name)
    try:
        with file.open_archive() as archive:
            attributes = PROJECT.read(_read_document(file, archive)["project"], archive)
        return Project(**attributes)
    except MALFORMED_CONTENT_ERRORS as error:
        if isinstance(error, InputError) and error.code != "corrupt_archive":
            raise
        raise InputError(
            "damaged_project",
            t"The project file '{file_name}' is damaged or incomplete. Copy or download it again, or use a backup.",
        ) from error


def _create_format_error(file_name: str) -> InputError:
    return InputError(
        "not_a_project_file", t"'{file_name}' is not a gpviz project. Choose a .gpviz file that gpviz has saved."
    )


def _read_document(file: InputFile, archive: zipfile.ZipFile) -> dict[str, Any]:
    """Check the size of `archive`, and return its JSON document if this release reads that format version."""
    file_name = file.name
    if _DOCUMENT_MEMBER not in archive.namelist():
        raise _create_format_error(file_name)
    member, total_bytes = archive.getinfo(_DOCUMENT_MEMBER), sum(info.file_size for info in archive.filelist)
    for byte_count, max_bytes in ((total_bytes, limits.MAX_UNPACKED_BYTES), (member.file_size, limits.MAX_TABLE_BYTES)):
        limits.check_unpacked_size(byte_count, file.stored_bytes, max_bytes, file_name, _TOO_LARGE_REMEDY)
    required_bytes = _MEMORY_PER_ARRAY_BYTE * total_bytes + _MEMORY_PER_JSON_BYTE * member.file_size
    require_memory(required_bytes, f"Opening '{file_name}'")
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in archive.filelist):
        raise ValueError("a member is neither stored nor deflated")
    document = json.loads(read_member(member, archive))
    if document.get("format") != _FORMAT_NAME:
        raise _create_format_error(file_name)
    if (format_version := require_type(document["format_version"], int)) > FORMAT_VERSION:
        raise InputError(
            "newer_project_version",
            t"'{file_name}' has project format {format_version}, but gpviz {VERSION} reads formats up to "
            t"{FORMAT_VERSION}. Upgrade gpviz to open it.",
        )
    return document
