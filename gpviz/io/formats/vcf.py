"""VCF 4.x text files: calls (GT), dosages (DS) or read counts (AD), at any ploidy."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from gpviz.core.receipt import DropReason
from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.calls import GENOTYPES_TOPIC, Calls, ReadRequest, join_phase_blocks
from gpviz.io.coding.alleles import MULTIALLELIC
from gpviz.io.formats.vcf_fields import FIELD_COLLECTORS
from gpviz.io.formats.vcf_records import FIXED_COLUMNS, RecordBlock
from gpviz.io.maps.marker_map import parse_map_columns
from gpviz.io.questions import mark_applied
from gpviz.io.sources import InputFile
from gpviz.io.tables.delimited import create_row_length_error, create_truncation_error
from gpviz.io.tables.text import normalize_text
from gpviz.messages import Note, Option
from gpviz.runtime.progress import track_stage

_FIXED_COUNT = len(FIXED_COLUMNS)
_SITE_COLUMNS = [FIXED_COLUMNS.index(name) for name in ("#CHROM", "POS", "ID", "FILTER")]
_HEADER_SEARCH_BYTES = 2**18  # GATK writes its command line before the list of contigs.
_FAILED_FILTER = DropReason("failed_vcf_filter", t"failed the VCF's FILTER")


def recognises(lines: list[str]) -> bool:
    prefixes = (line.lstrip('"')[:16].upper() for line in lines)
    return any(prefix.startswith(("##FILEFORMAT=VCF", "#CHROM\tPOS\tID\tRE")) for prefix in prefixes)


def read(file: InputFile, request: ReadRequest) -> Calls:
    """Stream `file` in chunks, and convert one FORMAT field to dosages of the ALT allele."""
    file_name, options = file.name, request.options
    mark_applied("ploidy", "vcf_field", "vcf_records")
    with track_stage(f"Reading {file_name}", file.stored_bytes) as progress:

        def iter_tracked_chunks() -> Iterator[str]:
            for text, chunk_bytes in file.iter_chunks():
                yield text
                progress.advance(chunk_bytes)

        sample_ids, remainder, line_offset = read_header(file_name, chunks := iter_tracked_chunks())
        limits.check_shape(file_name, len(sample_ids), 0)
        limits.check_estimated_shape(file_name, file.estimate_row_count(), len(sample_ids))
        collector, site_blocks, is_from_gatk = None, [], b"GenotypeGVCFs" in file.read_prefix(_HEADER_SEARCH_BYTES)
        failed_count, phase_blocks = 0, []
        for text in chain([remainder], chunks):
            block = _parse_records(text, file_name, sample_ids, line_offset)
            if not block.row_numbers:
                continue
            line_offset = block.row_numbers[-1]
            if collector is None:
                collector = FIELD_COLLECTORS[_choose_field(block, options.vcf_field)](file_name, sample_ids, request)
            collector.add_block(
                block := replace(block, is_from_gatk=is_from_gatk, ignores_filters=options.vcf_records == "all")
            )
            phase_blocks.append(block.parse_phase())
            site_blocks.append(block.fixed_cells[:, _SITE_COLUMNS])
            failed_count += 0 if block.failed_calls is None else int(block.failed_calls.sum())
    if collector is None:
        raise InputError(
            "vcf_without_records",
            t"'{file_name}' has a header but no markers. It may be truncated: copy or export it again.",
        )

    dosages, ploidy, notes = collector.build_dosages()
    chromosomes, positions, marker_names, filters = np.concatenate(site_blocks).T
    map_frame = pd.DataFrame({"chromosome": chromosomes, "bp": positions}, dtype=object)
    marker_map = parse_map_columns(marker_names, map_frame, file_name, replace(options, decimal="point"))
    counted_alleles, other_alleles, is_multiallelic = map(np.concatenate, zip(*collector.allele_blocks, strict=True))
    is_passed = pd.Series(filters, dtype=object).isin(["PASS", ".", "", "0"]).to_numpy() | (
        options.vcf_records == "all"
    )
    if not is_passed.all():
        failed_filters = pd.unique(filters[~is_passed])
        explanation = t"Records marked {failed_filters:items} in FILTER are dropped; "
        explanation += t"keep them with {Option('vcf_records', 'all')}."
        if not is_passed.any():
            raise InputError("all_records_filtered", t"No record of '{file_name}' passed its filters. {explanation}")
        notes.append(Note("vcf_records_filtered", GENOTYPES_TOPIC, explanation))
    if failed_count:
        text_template = t"{failed_count:count call} that failed a sample filter (FT) were read as missing; "
        text_template += t"keep them with {Option('vcf_records', 'all')}."
        notes.append(Note("vcf_calls_filtered", GENOTYPES_TOPIC, text_template))
    return Calls(
        description=t"VCF, {collector.description}",
        dosages=dosages.T,
        line_ids=sample_ids,
        markers=marker_map.markers.assign(counted_allele=counted_alleles, other_allele=other_alleles),
        ploidy=ploidy,
        phase=join_phase_blocks(phase_blocks, list(map(len, site_blocks)), len(sample_ids)),
        map_unit=marker_map.unit,
        drop_masks={_FAILED_FILTER: ~is_passed, MULTIALLELIC: is_multiallelic},
        notes=notes,
    )


def read_header(file_name: str, chunks: Iterator[str]) -> tuple[list[str], str, int]:
    """Consume the header. Return the sample IDs, the remainder of the last chunk, and the header's line count."""
    line_count = 0
    for text in chunks:
        start = 0
        while start < len(text):
            end = text.find("\n", start) + 1 or len(text)
            line, start, line_count = text[start:end].strip(), end, line_count + 1
            if line.upper().startswith("#CHROM"):
                return _parse_sample_ids(line, file_name), text[end:], line_count
            if line.count("\t") >= _FIXED_COUNT - 2 and not line.lstrip('"').startswith("#"):
                raise _create_missing_header_error(file_name)
    raise _create_missing_header_error(file_name)


def _create_missing_header_error(file_name: str) -> InputError:
    return InputError(
        "vcf_without_header",
        t"'{file_name}' has no #CHROM line that names its samples. It may be truncated: copy or export it again.",
    )


def _parse_sample_ids(header_line: str, file_name: str) -> list[str]:
    if "\t" not in header_line and len(header_line.split()) > _FIXED_COUNT:
        raise InputError(
            "vcf_without_tabs",
            t"The columns of '{file_name}' are not separated by tabs, as VCF requires. Export it again.",
        )
    if not (sample_ids := [normalize_text(cell) for cell in header_line.split("\t")[_FIXED_COUNT:]]):
        raise InputError(
            "vcf_without_samples", t"'{file_name}' lists markers but no samples. Export it with its genotypes."
        )
    return sample_ids


def _parse_records(text: str, file_name: str, sample_ids: list[str], line_offset: int) -> RecordBlock:
    """Split the rows of `text` into fixed columns and sample text. `line_offset` lines precede it in the file."""
    rows, row_numbers = [], []
    for row_number, line in enumerate(text.split("\n"), line_offset + 1):
        if line[:1] == "#":
            if line.startswith("#CHROM") and line.split()[_FIXED_COUNT:] != " ".join(sample_ids).split():
                raise InputError(
                    "vcf_second_header",
                    t"'{file_name}' has a second header with other samples in row {row_number:,}. "
                    t"Use `bcftools merge`.",
                )
        elif stripped_line := line.rstrip():
            if line[-1] == "\t":  # Empty last samples are kept, and tabs beyond them are not.
                tab_count = min(line.count("\t"), _FIXED_COUNT + len(sample_ids) - 1)
                stripped_line += "\t" * (tab_count - stripped_line.count("\t"))
            rows.append(row := stripped_line.split("\t", _FIXED_COUNT))
            row_numbers.append(row_number)
            if len(row) <= _FIXED_COUNT:
                if not text.endswith("\n") and text.rstrip().endswith(stripped_line):
                    raise create_truncation_error(file_name, row_number)
                raise create_row_length_error(file_name, row_number, len(row), _FIXED_COUNT + len(sample_ids))
    if rows and not text.endswith("\n") and _is_truncated(rows[-1][_FIXED_COUNT].split("\t"), len(sample_ids)):
        raise create_truncation_error(file_name, row_numbers[-1])
    cells = np.array(rows, dtype=object).reshape(-1, _FIXED_COUNT + 1)
    return RecordBlock(
        file_name, len(sample_ids), cells[:, :_FIXED_COUNT], cells[:, _FIXED_COUNT].tolist(), row_numbers
    )


def _is_truncated(sample_cells: list[str], n_samples: int) -> bool:
    """Return True if a final row without a line ending lacks samples, or ends inside its last sample."""
    *others, last = sample_cells
    # Trailing fields may be omitted from any sample, so only a call with too few alleles is evidence.
    lacks_alleles = last.isdigit() and bool(others) and not any(cell.partition(":")[0].isdigit() for cell in others)
    lacks_alleles = lacks_alleles and any("/" in cell or "|" in cell for cell in others)
    return len(sample_cells) < n_samples or lacks_alleles or last.endswith(("/", "|", ":", ","))


def _choose_field(block: RecordBlock, vcf_field: str | None) -> str:
    """Return `vcf_field`, or if it is None the first supported FORMAT field, provided that `block` has it."""
    available_fields = list(dict.fromkeys(key for format_string in block.formats for key in format_string.split(":")))
    requested_fields = [vcf_field] if vcf_field else list(FIELD_COLLECTORS)
    if field := next((field for field in requested_fields if field in available_fields), None):
        return field
    raise InputError(
        "vcf_field_missing",
        t"'{block.file_name}' has no {' or '.join(requested_fields)} field, only {available_fields:items 10}. "
        t"Export it with GT, DS or AD, and choose among those that it has with {Option('vcf_field')}.",
        file_name=block.file_name,
        requested_fields=requested_fields,
    )
