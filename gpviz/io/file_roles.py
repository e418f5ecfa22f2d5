"""Classification of input files as genotypes, map, phenotypes, groups or pedigree."""

from collections.abc import Sequence
from typing import Any

from gpviz.errors import InputError
from gpviz.io.formats import tassel
from gpviz.io.formats.matrix_layout import detect_layout
from gpviz.io.genotypes import GENERIC_TABLE_FORMAT, PLINK_SUFFIXES, detect_genotype_source
from gpviz.io.maps.marker_map import has_map_columns
from gpviz.io.read_options import FILE_ROLES
from gpviz.io.sources import InputFile, Source, unpack_sources
from gpviz.io.tables import headings
from gpviz.io.tables.table import Table, open_table
from gpviz.io.tables.values import is_number

_IGNORED_SUFFIXES = (".log", ".nosex", ".tbi", ".csi", ".md", ".pdf")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_FILE_NAME_HINTS = {
    "phenotypes": ("pheno", "trait"),
    "groups": ("group", "pop", "cluster"),
    "genotypes": ("geno", "snp", "dosage"),
}
_MAX_MAP_COLUMNS = 11
_MIN_CALL_COLUMNS = 12


def assign_file_roles(sources: Sequence[Source]) -> dict[str, Any]:
    """Return the arguments of `load` for `sources`, classified by content and then by name. Archives are extracted."""
    files_by_role: dict[str, list[InputFile]] = {role: [] for role in FILE_ROLES}
    for file in unpack_sources(sources):
        is_document = file.name.lower().startswith(("readme", "license")) or file.read_prefix(5) == b"%PDF-"
        if file.suffix not in _IGNORED_SUFFIXES and not is_document:
            files_by_role[_classify_file(file)].append(file)
    if any(file.suffix == ".ped" for file in files_by_role["genotypes"]):
        files_by_role["genotypes"] += [file for file in files_by_role["map"] if file.suffix == ".map"]
        files_by_role["map"] = [file for file in files_by_role["map"] if file.suffix != ".map"]
    if len(files_by_role["phenotypes"]) == 2 and not files_by_role["groups"]:
        group_files = list(filter(_has_group_column, files_by_role["phenotypes"]))
        if len(group_files) == 1 and _get_role_hint(group_files[0]) != "phenotypes":
            files_by_role["groups"] = group_files
            files_by_role["phenotypes"].remove(group_files[0])
    arguments: dict[str, Any] = {}
    for role, files in files_by_role.items():
        suffixes, file_names = {file.suffix for file in files}, [file.name for file in files]
        is_plink_set = not suffixes.isdisjoint(PLINK_SUFFIXES) and suffixes <= {*PLINK_SUFFIXES, ".map"}
        is_split_panel = role == "genotypes" and len(suffixes) == 1  # One file for each chromosome.
        if len(files) > 1 and not (is_plink_set or is_split_panel):
            raise InputError(
                "duplicate_file_role", t"Each of {file_names:items} seems to hold the {role}. Keep one of them."
            )
        if files:
            arguments[role] = [file.origin for file in files] if len(files) > 1 else files[0].origin
    return arguments


def _has_group_column(file: InputFile) -> bool:
    return headings.find_heading(open_table(file).header, headings.GROUP) is not None


def _get_role_hint(file: InputFile) -> str | None:
    """Return the role that the name of `file` suggests, or None."""
    file_name = file.name.lower()
    return next((role for role, hints in _FILE_NAME_HINTS.items() if any(hint in file_name for hint in hints)), None)


def _classify_file(file: InputFile) -> str:
    if file.suffix in PLINK_SUFFIXES:
        return "genotypes"
    if file.suffix == ".map":
        return "map"
    if file.is_zip and _get_role_hint(file) == "phenotypes":
        return "phenotypes"
    try:
        detected = detect_genotype_source(file)
    except InputError as error:
        if error.code == "not_utf8" and file.suffix in _TEXT_SUFFIXES:  # Loading it asks for the encoding.
            return _get_role_hint(file) or ("map" if "map" in file.name.lower() else "phenotypes")
        if file.is_zip:  # A workbook with several worksheets.
            return "phenotypes"
        raise
    if detected.format_name != GENERIC_TABLE_FORMAT or detected.table is None:
        return "genotypes"
    return _classify_table(detected.table, _get_role_hint(file), "map" in file.name.lower())


def _classify_table(table: Table, role_hint: str | None, is_named_map: bool) -> str:
    if tassel.parse_header(table)[1]:
        return "phenotypes"
    if len(table.header) == 3 and headings.find_parent_headings(table.header[1:]):
        return "pedigree"
    column_count, has_map = len(table.header), has_map_columns(table.header)
    try:
        layout = detect_layout(table)
        cells, call_column_count = layout.sample_calls(table), len(layout.list_call_columns(table))
        has_few_values = len(set(cells)) < 0.05 * len(cells) + 6
    except InputError:
        has_few_values, call_column_count = False, 0
    if has_map and column_count <= _MAX_MAP_COLUMNS and (is_named_map or call_column_count < 3 or not has_few_values):
        return "map"
    if has_map or (role_hint == "genotypes" and (call_column_count or column_count > _MIN_CALL_COLUMNS)):
        return "genotypes"
    if role_hint != "phenotypes" and call_column_count >= (_MIN_CALL_COLUMNS if has_few_values else 200):
        return "genotypes"
    if role_hint in ("phenotypes", "groups"):
        return role_hint
    if is_named_map and column_count in (3, 4):
        return "map"
    has_trait_column = any(
        not headings.is_metadata_heading(heading) and any(is_number(row[index]) for row in table.sample_rows)
        for index, heading in enumerate(table.header[1:], 1)
    )
    return "phenotypes" if has_trait_column else "groups"
