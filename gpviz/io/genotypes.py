"""Detection of the genotype format, and dispatch to its reader."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpviz.errors import InputError
from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.formats import (
    axiom,
    chromosome_files,
    dart,
    flapjack,
    hapmap,
    illumina,
    kasp,
    long,
    matrix,
    memory,
    paired,
    plink,
    rqtl,
    vcf,
)
from gpviz.io.formats.matrix_layout import create_format_error
from gpviz.io.sources import InputFile, resolve_plink_prefix, unpack_sources
from gpviz.io.tables.table import Table, open_delimited, open_table, read_top_lines

PLINK_SUFFIXES = (".bed", ".bim", ".fam", ".ped")
GENERIC_TABLE_FORMAT = "table"
IN_MEMORY_FORMAT = "Python"
VCF_FORMAT = "VCF"

# Tabular formats: the name, the detector, the reader, and whether a sibling .map file is used.
_TABLE_FORMATS = (
    ("HapMap", hapmap.recognises, hapmap.read, False),
    ("Flapjack", flapjack.recognises, flapjack.read, True),
    ("PLINK raw", plink.is_raw_table, plink.read_raw, True),
    ("PLINK traw", plink.is_transposed_raw_table, plink.read_transposed_raw, False),
    ("DArT report", dart.recognises, dart.read, False),
    ("Axiom export", axiom.recognises, axiom.read, False),
    ("KASP grid", kasp.is_grid, kasp.read_grid, False),
    ("One row per call", long.recognises, long.read, False),
    (rqtl.FORMAT_NAME, rqtl.recognises, rqtl.read, False),
    ("Two columns per marker", paired.recognises, paired.read, False),
)
# Unsupported formats by magic number: the name, and the tool that converts it.
_UNSUPPORTED_FORMATS = {
    b"BCF": ("BCF", "`bcftools view`"),
    plink.BED_MAGIC + b"\x10": ("PLINK 2 pgen", "`plink2 --make-bed`"),
    b"\x89HDF": ("HDF5", None),
    b"COREARRAY": ("GDS", None),
    b"RDX": ("R data", None),
    b"X\n\0": ("R data", None),
    b"\xd0\xcf\x11\xe0": ("Excel 97-2003", None),
}
_CHROMOSOME_SUFFIX = re.compile(r"[._ -]?(chr(om(osome)?)?[._ -]?)?[0-9]+[a-z]?$", re.IGNORECASE)
_UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")


@dataclass(frozen=True, eq=False)
class DetectedSource:
    """A genotype source whose format has been detected, but whose calls have not been read."""

    dataset_name: str
    format_name: str
    read: Callable[[ReadRequest], Calls]
    main_file: InputFile | None = None
    table: Table | None = None
    sample_file: InputFile | None = None  # The .fam or .ped file.
    map_file: InputFile | None = None  # A map that accompanies the genotypes.
    phenotypes: pd.DataFrame | None = None  # Traits that the format stores with the genotypes.

    @property
    def label(self) -> str:
        """The name of the source in messages."""
        return f"'{self.main_file.name}'" if self.main_file else "your table"


def detect_genotype_source(source: Any, map_source: Any = None) -> DetectedSource:
    """Detect the format of a path, an upload, a list of the files of one set, a DataFrame or an array."""
    if isinstance(source, pd.DataFrame | np.ndarray):
        return DetectedSource("Your data", IN_MEMORY_FORMAT, partial(memory.read, source))
    sources = source if isinstance(source, list | tuple) else [source]
    files = unpack_sources(
        [resolve_plink_prefix(item) if isinstance(item, str | os.PathLike) else item for item in sources]
    )
    if not files:
        raise InputError("no_genotype_file", t"No genotype file was supplied. Add one.")
    if plink_files := [file for file in files if file.suffix in PLINK_SUFFIXES]:
        call_files = [file for file in files if file.suffix == ".bed"] or [
            file for file in files if file.suffix == ".ped"
        ]
        if len(call_files) < 2:
            return _detect_plink_set(plink_files[0], files, map_source)
        sets = [[file for file in files if file.stem == call_file.stem] for call_file in call_files]
        return _combine_parts(
            [_detect_plink_set(file, group, None) for file, group in zip(call_files, sets, strict=True)]
        )
    main_files = [file for file in files if file.suffix != ".map"] or files
    if len(map_files := [file for file in files if file not in main_files]) > 1:
        file_names = [file.name for file in map_files]
        raise InputError("multiple_maps", t"Several maps were supplied: {file_names:items}. Combine them into one.")
    parts = [_detect_file_format(file, next(iter(map_files), None)) for file in main_files]
    return _combine_parts(parts) if len(parts) > 1 else parts[0]


def _combine_parts(parts: Sequence[DetectedSource]) -> DetectedSource:
    """Return one source for `parts`, which hold different markers of the same lines."""
    readers = [(part.label, part.read) for part in parts]
    dataset_name = _CHROMOSOME_SUFFIX.sub("", parts[0].dataset_name) or "Your data"
    return replace(parts[0], dataset_name=dataset_name, read=partial(chromosome_files.read, readers))


def _detect_plink_set(plink_file: InputFile, files: Sequence[InputFile], map_source: Any) -> DetectedSource:
    """Collect the set that `plink_file` belongs to from `files` and from its directory."""

    def require_file(suffix: str) -> InputFile:
        matches = [file for file in files if file.suffix == suffix]
        if len(file_names := [file.name for file in matches]) > 1:
            raise InputError(
                "multiple_plink_sets", t"Several {suffix} files were supplied: {file_names:items}. Supply one set."
            )
        if file := matches[0] if matches else plink_file.find_sibling(suffix):
            return file
        file_name = plink_file.stem + suffix
        required_suffixes = ".ped and .map" if suffix == ".map" else ".bed, .bim and .fam"
        raise InputError(
            "incomplete_plink_set",
            t"'{file_name}' is missing. A PLINK set needs its {required_suffixes} files together.",
        )

    suffixes = {file.suffix for file in files}
    if ".ped" in suffixes and ".bed" not in suffixes:
        ped = require_file(".ped")
        uses_map_source = ".map" not in suffixes and not ped.find_sibling(".map") and map_source is not None
        map_file = InputFile.from_source(map_source) if uses_map_source else require_file(".map")
        return DetectedSource(ped.stem, "PLINK ped", partial(plink.read_ped, ped, map_file), ped, sample_file=ped)
    bed, bim, fam = require_file(".bed"), require_file(".bim"), require_file(".fam")
    return DetectedSource(bed.dataset_name, "PLINK bed", partial(plink.read_bed, bed, bim, fam), bed, sample_file=fam)


def _create_unsupported_format_error(file: InputFile, format_name: str, converter: str | None = None) -> InputError:
    conversion = t", which {converter} can convert" if converter else t""
    return create_format_error("unsupported_format", file.name, t"Its format is {format_name}{conversion}.")


def _detect_file_format(file: InputFile, map_file: InputFile | None) -> DetectedSource:
    prefix = file.read_prefix(16)
    for magic, (format_name, converter) in _UNSUPPORTED_FORMATS.items():
        if prefix.startswith(magic):
            raise _create_unsupported_format_error(file, format_name, converter)
    if b"\0" in prefix and not prefix.startswith(_UTF16_BOMS) and not file.is_zip:
        raise _create_unsupported_format_error(file, "binary")
    if file.suffix in (".tped", ".tfam"):
        raise _create_unsupported_format_error(file, "transposed PLINK text", "`plink --make-bed`")
    top_lines = [] if file.is_zip else read_top_lines(file)
    if vcf.recognises(top_lines) or (file.suffix == ".vcf" and not file.is_zip):
        return DetectedSource(file.dataset_name, VCF_FORMAT, partial(vcf.read, file), file, map_file=map_file)
    if comment_count := axiom.count_preamble_lines(top_lines):
        table = open_delimited(file, skip_lines=comment_count).with_header_row(0)
    else:
        table = open_table(file)
    if illumina.recognises(table):
        table = illumina.open_data_section(table)
        return DetectedSource(
            file.dataset_name, "Illumina report", partial(illumina.read, table), file, table, map_file=map_file
        )
    table = kasp.skip_preamble(table)
    detected = DetectedSource(
        file.dataset_name, GENERIC_TABLE_FORMAT, partial(matrix.read, table), file, table, map_file=map_file
    )
    for format_name, recognises, read, uses_sibling_map in _TABLE_FORMATS:
        if recognises(table):
            map_file = map_file or (file.find_sibling(".map") if uses_sibling_map else None)
            phenotypes = rqtl.read_phenotypes(table) if format_name == rqtl.FORMAT_NAME else None
            return replace(
                detected, format_name=format_name, read=partial(read, table), map_file=map_file, phenotypes=phenotypes
            )
    return detected
