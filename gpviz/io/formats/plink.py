"""PLINK 1 formats: the binary fileset (bed, bim, fam), the text fileset (ped, map) and the additive recoding (raw)."""

import re
from collections.abc import Collection
from dataclasses import replace
from string.templatelib import Template

import numpy as np
import pandas as pd

from gpviz.core.genotypes import MISSING_CALL
from gpviz.core.receipt import DropReason
from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.calls import GENOTYPES_TOPIC, Calls, ReadRequest, require_diploid
from gpviz.io.coding import alleles
from gpviz.io.formats.matrix import factorize_allele_pairs, read_layout
from gpviz.io.formats.matrix_layout import Layout
from gpviz.io.maps.marker_map import BIM_COLUMNS, MarkerMap, parse_map_columns
from gpviz.io.questions import mark_applied
from gpviz.io.read_options import ReadOptions
from gpviz.io.sources import InputFile
from gpviz.io.tables.headings import normalize_heading
from gpviz.io.tables.table import Table, decode_cells, open_delimited
from gpviz.messages import Note
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_progress

BED_MAGIC = b"\x6c\x1b"

_BED_HEADER_BYTES = 3
_FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
_TRAW_KEYS = ["chr", "snp", "cm", "pos", "counted", "alt"]
_DOSAGE_BY_BIT_PAIR = np.array([2, MISSING_CALL, 1, 0], dtype=np.int8)  # Copies of the first allele in the .bim.
# Each byte of a .bed file expands to four int8 dosages, packed into one uint32.
_DOSAGES_BY_BYTE = _DOSAGE_BY_BIT_PAIR[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3].view(np.uint32).ravel()
_RAW_HEADING = re.compile(r"(.+)_([^_(]+)(?:\(/(.+)\))?")
_BLOCK_BYTES = 2**18
_NEGATIVE_POSITION = DropReason("negative_position", t"excluded by a negative position")


def read_bed(bed: InputFile, bim: InputFile, fam: InputFile, request: ReadRequest) -> Calls:
    """Read a binary fileset in variant-major order."""
    file_name = bed.name
    require_diploid(file_name, request.options)
    if (header := bed.read_prefix(_BED_HEADER_BYTES))[:2] != BED_MAGIC:
        raise InputError(
            "invalid_bed_magic",
            t"'{file_name}' is not a PLINK .bed file: it starts with other bytes. Create it with `plink --make-bed`.",
        )
    if header[2:] == b"\0":
        raise InputError(
            "individual_major_bed",
            t"'{file_name}' is in PLINK's old individual-major order. Rewrite it with `plink --make-bed`.",
        )
    # The limits are checked on line counts first, because parsing the files is far more expensive.
    n_lines, n_markers = (sum(text.count("\n") for text, _ in file.iter_chunks()) for file in (fam, bim))
    limits.check_shape(file_name, n_lines, n_markers)
    require_memory(n_markers * limits.BYTES_PER_MARKER, f"Reading '{bim.name}'")
    samples, marker_map = _read_columns(fam, _FAM_COLUMNS), _read_map(bim, BIM_COLUMNS, request.options)
    n_lines, n_markers = len(samples), len(marker_map.markers)
    bytes_per_marker = (n_lines + 3) // 4
    mismatch_error = InputError(
        "bed_size_mismatch",
        t"'{file_name}' does not match the {n_lines:,} lines of '{fam.name}' and the {n_markers:,} markers of "
        t"'{bim.name}'. One of the three is truncated or belongs to another set. Use one complete set.",
    )
    with bed.open_streams() as (stream, raw):
        if stream is raw and bed.stored_bytes != _BED_HEADER_BYTES + n_markers * bytes_per_marker:
            raise mismatch_error
        require_memory(2 * n_lines * n_markers, f"Reading '{file_name}'")
        packed_dosages = np.empty((n_markers, bytes_per_marker), dtype=np.uint32)
        stream.read(_BED_HEADER_BYTES)
        block_rows = max(_BLOCK_BYTES // bytes_per_marker, 1)
        for start in track_progress(range(0, n_markers, block_rows), f"Reading {file_name}"):
            block = packed_dosages[start : start + block_rows]
            if len(block_bytes := np.frombuffer(stream.read(block.size), dtype=np.uint8)) != block.size:
                raise mismatch_error
            _DOSAGES_BY_BYTE.take(block_bytes, out=block.ravel(), mode="clip")
        dosages = packed_dosages.view(np.int8)
        if stream.read(1) or not _has_consistent_padding(dosages, n_lines):
            raise mismatch_error
    description = t"PLINK bed, counting the first allele of the .bim"
    return _build_calls(description, dosages[:, :n_lines].T, samples, marker_map)


def _has_consistent_padding(dosages: np.ndarray, n_lines: int) -> bool:
    """Return True if the padding starts at column `n_lines`. A .fam that is off by up to 3 implies the same size."""
    sample = dosages[:: len(dosages) // 2000 + 1]
    if (sample[:, n_lines:] != sample[0, n_lines:]).any():
        return False
    is_last_line_padding = n_lines % 4 != 1 and len(sample) >= 100 and (sample[:, n_lines - 1] == 2).all()
    return not (is_last_line_padding and sample[:, :n_lines].clip(0).mean() < 1.2)


def read_ped(ped: InputFile, map_file: InputFile, request: ReadRequest) -> Calls:
    """Read a text fileset, with one column per allele or one two-letter column per marker."""
    file_name, options = ped.name, request.options
    require_diploid(file_name, options)
    lacks_cm_column = len(open_delimited(map_file, " ", has_quoting=False).header) == 3
    marker_map = _read_map(map_file, [*BIM_COLUMNS[:2], "bp"] if lacks_cm_column else BIM_COLUMNS[:4], options)
    table, n_markers = open_delimited(ped, " ", has_quoting=False), len(marker_map.markers)
    column_count, calls_start = len(table.header), len(_FAM_COLUMNS)
    expected_count = calls_start + 2 * n_markers
    is_compound = column_count == calls_start + n_markers and all(
        len(cell) == 2 for cell in table.top_rows[0][calls_start:]
    )
    if column_count != expected_count and not is_compound:
        raise InputError(
            "ped_size_mismatch",
            t"'{file_name}' has {column_count:,} columns, but the {n_markers:,} markers of '{map_file.name}' need "
            t"{expected_count:,}. Use the two files that PLINK wrote together.",
        )
    limits.check_estimated_shape(file_name, table.estimate_row_count(), n_markers)
    collector, sample_blocks = alleles.LetterCollector(file_name), []
    for cells in table.iter_blocks():
        sample_blocks.append(decode_cells(cells[:, :calls_start]))
        if is_compound:
            codes, texts = cells[:, calls_start:].factorize()
            collector.add_factorized(codes, [" ".join(text) for text in texts])
        else:
            collector.add_factorized(*factorize_allele_pairs(cells[:, calls_start:]))
    mark_applied("missing_calls")
    missing_alleles = _find_missing_alleles(collector.text_indices) | options.missing_call_codes
    calls = [
        () if missing_alleles.intersection(text.casefold().split()) else tuple(text.split())
        for text in collector.text_indices
    ]
    coded = alleles.encode_markers(collector.buffer.concatenate_blocks().T, calls, 2, file_name)
    marker_map = replace(marker_map, markers=coded.assign_alleles(marker_map.markers))
    samples = pd.DataFrame(np.concatenate(sample_blocks), columns=_FAM_COLUMNS, dtype=object)
    description = t"PLINK ped, counting the allele that is later in the alphabet"
    result = _build_calls(description, coded.dosages.T, samples, marker_map)
    return replace(result, drop_masks={**result.drop_masks, alleles.MULTIALLELIC: coded.is_multiallelic})


def _find_missing_alleles(call_texts: Collection[str]) -> set[str]:
    """Return the codes for a missing allele. After `--recode 01`, 0 is an allele and the user chose the code."""
    standard_codes = {"n", ".", "-9"}
    calls = {frozenset(text.casefold().split()) for text in call_texts}
    symbols = frozenset().union(*calls)
    others = symbols - {"0", "1"}
    is_other_unpaired = len(others) < 2 and all(call == others or call.isdisjoint(others) for call in calls)
    if {"0", "1"} <= symbols and is_other_unpaired and (others != {"2"} or frozenset("01") in calls):
        return standard_codes | others
    return standard_codes | {"0"}


def open_sample_table(file: InputFile) -> Table:
    """Open the first six columns of a .fam or .ped file."""
    return open_delimited(file, " ", has_quoting=False).with_header(_FAM_COLUMNS, 0)


def is_raw_table(table: Table) -> bool:
    return [normalize_heading(heading).upper() for heading in table.header[: len(_FAM_COLUMNS)]] == _FAM_COLUMNS


def is_transposed_raw_table(table: Table) -> bool:
    return [normalize_heading(heading) for heading in table.header[: len(_TRAW_KEYS)]] == _TRAW_KEYS


def read_transposed_raw(table: Table, request: ReadRequest) -> Calls:
    """Read the output of `--recode A-transpose`, whose line IDs have the form FID_IID."""
    header = ["chromosome", "marker", "cM", "bp", *table.header[4:]]
    table = table.with_header(header, table.data_start)
    return read_layout(table, Layout("PLINK traw", 1, range(len(_TRAW_KEYS)), "rows", coding="dosage"), request)


def read_raw(table: Table, request: ReadRequest) -> Calls:
    """Read the output of `--recode A` or `--recode AD`, whose headings include the counted allele."""
    request = request.override_options(ploidy=request.options.ploidy or 2)
    calls = read_layout(table, Layout("PLINK raw", 1, range(len(_FAM_COLUMNS)), "columns", coding="dosage"), request)
    matches = [_RAW_HEADING.fullmatch(heading) for heading in calls.markers.index]
    if all(matches):
        names, counted_alleles, other_alleles = zip(*(match.groups() for match in matches if match), strict=True)
        markers = pd.DataFrame({"counted_allele": counted_alleles, "other_allele": other_alleles}, names, dtype=object)
        is_additive = (markers["counted_allele"] != "HET").to_numpy()  # `--recode AD` adds dominance columns.
        dosages = calls.dosages if is_additive.all() else calls.dosages[:, is_additive]
        calls = replace(calls, markers=markers.where(markers != "0")[is_additive], dosages=dosages)
    assert calls.line_metadata is not None
    samples = calls.line_metadata.set_axis(_FAM_COLUMNS, axis=1)
    line_ids, notes = _choose_line_ids(samples)
    return replace(calls, line_ids=line_ids, line_metadata=samples, notes=[*calls.notes, *notes])


def _build_calls(description: Template, dosages: np.ndarray, samples: pd.DataFrame, marker_map: MarkerMap) -> Calls:
    line_ids, notes = _choose_line_ids(samples)
    return Calls(
        description=description,
        dosages=dosages,
        line_ids=line_ids,
        markers=marker_map.markers.drop(columns="is_excluded"),
        ploidy=2,
        map_unit=marker_map.unit,
        drop_masks={_NEGATIVE_POSITION: marker_map.markers["is_excluded"].to_numpy()},
        line_metadata=samples,
        notes=[*notes, marker_map.create_note()],
    )


def _choose_line_ids(samples: pd.DataFrame) -> tuple[list[str], list[Note]]:
    """Return the IIDs, or if most of them repeat across families, the FIDs or FID_IID."""
    family_ids, individual_ids = samples["FID"], samples["IID"]
    if individual_ids.duplicated(keep=False).mean() <= 0.5 or samples.duplicated(["FID", "IID"]).any():
        return individual_ids.tolist(), []
    line_ids = family_ids if family_ids.is_unique else family_ids + "_" + individual_ids
    id_format = "the family ID" if family_ids.is_unique else "FID_IID"
    text = t"Most individual IDs repeat across families, so lines are named by {id_format}."
    return line_ids.tolist(), [Note("lines_named_by_family", GENOTYPES_TOPIC, text)]


def _read_columns(file: InputFile, header: list[str]) -> pd.DataFrame:
    """Read a headerless, whitespace-separated file that must have the columns in `header`."""
    table = open_delimited(file, " ", has_quoting=False)
    if len(table.header) != len(header):
        table = open_delimited(file, "\t", has_quoting=False)  # Names may contain spaces.
    if len(table.header) != len(header):
        raise InputError(
            "invalid_plink_columns",
            t"'{file.name}' does not have PLINK's {len(header)} columns ({header:join , }). "
            t"Check that it is the right file and that no name contains a space.",
            file_name=file.name,
        )
    blocks = [decode_cells(cells) for cells in table.iter_blocks()]
    return pd.DataFrame(np.concatenate(blocks), columns=header, dtype=object)


def _read_map(file: InputFile, header: list[str], options: ReadOptions) -> MarkerMap:
    frame = _read_columns(file, header)
    marker_map = parse_map_columns(frame["marker"].tolist(), frame, file.name, options).with_source(f"'{file.name}'")
    is_excluded = np.array([text[:1] == "-" for text in frame["bp"].tolist()])
    return replace(marker_map, markers=marker_map.markers.assign(is_excluded=is_excluded))
