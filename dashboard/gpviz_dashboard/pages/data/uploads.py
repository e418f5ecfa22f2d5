"""A session's uploaded files: the role of each, its preview, and the dataset that they form."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gpviz.errors import InputError
from gpviz.io.file_roles import assign_file_roles
from gpviz.io.preview import FilePreview, preview_file
from gpviz.io.read_options import FILE_ROLES, ReadOptions
from gpviz.io.read_plan import ReadPlan, inspect_files
from gpviz.io.sources import Upload, apply_text_formats, is_same_plink_set, unpack_sources

UNUSED_ROLE = "unused"
UNUSED_ROLE_LABEL = "Not used"


@dataclass(frozen=True, eq=False)
class UploadedFile:
    """An upload with its `role`: the argument of `gpviz.load` that it is passed as, or `UNUSED_ROLE`."""

    upload: Upload
    role: str
    error: InputError | None = None  # The reason why the role could not be detected.

    def is_replacement_for(self, other: UploadedFile) -> bool:
        """Return True if `other` has the same name, or the same role without belonging to the same PLINK set."""
        if self.upload.name == other.upload.name:
            return True
        return self.role == other.role != UNUSED_ROLE and not is_same_plink_set(self.upload.name, other.upload.name)


def _detect_roles(uploads: list[Upload]) -> list[UploadedFile]:
    """Detect the roles of `uploads` together, or one by one if that fails, so that one bad file affects no other."""
    try:
        sources_by_role = assign_file_roles(uploads)
    except InputError as error:
        if len(uploads) == 1:
            return [UploadedFile(uploads[0], UNUSED_ROLE, error.with_traceback(None))]
        return [file for upload in uploads for file in _detect_roles([upload])]
    roles_by_id = {
        id(upload): role
        for role, source in sources_by_role.items()
        for upload in (source if isinstance(source, list) else [source])
    }
    return [UploadedFile(upload, roles_by_id.get(id(upload), UNUSED_ROLE)) for upload in uploads]


def merge_uploads(files: list[UploadedFile], uploads: list[Upload]) -> list[UploadedFile]:
    """Return `files` with `uploads` added and archives unpacked, without the files that are replaced or were refused.

    Raise `unusable_upload` if `uploads` are only documents or logs.
    """
    if project_names := [upload.name for upload in uploads if upload.name.lower().endswith(".gpviz")]:
        raise InputError("project_as_data", t"{project_names:items} is a saved project. Use Open in the header.")
    unpacked = [source.origin for source in unpack_sources(uploads) if isinstance(source.origin, Upload)]
    new_files = _detect_roles(unpacked)
    if all(file.role == UNUSED_ROLE and file.error is None for file in new_files):
        file_names = [upload.name for upload in uploads]
        raise InputError(
            "unusable_upload",
            t"There are no genotypes, map, phenotypes, groups or pedigree in {file_names:items}. Export the data as "
            t"CSV, Excel or a genotype format.",
        )
    kept_files = [
        file for file in files if file.error is None and not any(new.is_replacement_for(file) for new in new_files)
    ]
    return kept_files + new_files


def _get_source(files: list[UploadedFile], role: str) -> Upload | list[Upload] | None:
    """Return the `role` argument of `gpviz.load`, or None. Only genotypes may consist of several files."""
    uploads = [file.upload for file in files if file.role == role]
    if len(uploads) > 1 and role != "genotypes":
        file_names = [upload.name for upload in uploads]
        raise InputError(
            "duplicate_file_role",
            t"The files {file_names:items} all have the role '{role}'. Set all but one to '{UNUSED_ROLE_LABEL}'.",
        )
    return uploads if len(uploads) > 1 else next(iter(uploads), None)


def preview_files(files: list[UploadedFile], options: dict[str, Any]) -> dict[str, FilePreview]:
    """Return a preview for each role in `files` that can be read with `options`. `plan_files` reports any error."""
    previews = {}
    for role in FILE_ROLES:
        with suppress(InputError):
            sources = dict(zip(FILE_ROLES, _get_sources(files, options), strict=True))
            if sources[role] is not None:
                previews[role] = preview_file(sources[role], role, sheet=options.get("sheet"))
    return previews


def _get_sources(files: list[UploadedFile], options: dict[str, Any]) -> list[Any]:
    return apply_text_formats(ReadOptions.from_dict(options), **{role: _get_source(files, role) for role in FILE_ROLES})


def plan_files(files: list[UploadedFile], options: dict[str, Any]) -> ReadPlan:
    """Read `files` with the read `options`. A file without a detected role is an error, not skipped."""
    if errors := [file.error for file in files if file.error is not None]:
        raise InputError("unrecognized_files", t"{errors:join \n}", errors=errors)
    sources = {role: _get_source(files, role) for role in FILE_ROLES}
    if sources["genotypes"] is None:
        raise InputError(
            "no_genotype_upload", t"None of the files was recognized as genotypes. Add one, or correct a file's role."
        )
    return inspect_files(**sources, **options)
