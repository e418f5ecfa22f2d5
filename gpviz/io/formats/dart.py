"""DArT reports: one-row and two-row SNP calls, SilicoDArT scores, and DArTag doses and read counts.

Rows of plate information precede the header. They hold `*` above the columns that describe the markers.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray
from gpviz.errors import InputError
from gpviz.io.calls import Calls, ReadRequest, downcast_dosages, require_diploid
from gpviz.io.coding.codings import NumericCoding
from gpviz.io.coding.numbers import NumberCollector
from gpviz.io.formats import matrix
from gpviz.io.formats.matrix_layout import NO_TEMPLATE_CONTROL, Layout
from gpviz.io.questions import Choice, Question, ask_question, mark_applied
from gpviz.io.tables.headings import find_heading, normalize_heading
from gpviz.io.tables.table import Table
from gpviz.messages import Note
from gpviz.prepare.read_counts import expected_dosages

_ID_KEYS = ("alleleid", "markerid", "markername", "cloneid")
_STATISTIC_KEY = re.compile(
    r"callrate|oneratio.*|freq(hom|het).*|(avg)?pic(ref|snp)?|(ratio)?avgcount.*|repavg|reproducibility|qpmr|.*readdepth"
    r"|(allele|trimmed)sequence.*|snpposition"
)
_POSITION_PREFIXES = ("chrompossnp", "chrompos")  # In order of preference. The name of the genome follows.
_ALLELE_SUFFIX = re.compile(r"\|(ref|alt|other)(match)?(_[0-9]+)?$", re.IGNORECASE)
_SUBSTITUTION = re.compile(r"([ACGT])>([ACGT])$", re.IGNORECASE)
_TARGET_ID_ROW = 7  # A report with this many plate rows has the sample names in the last, and DArT's IDs in the header.
_MAX_METADATA_COLUMNS = 100
_MIN_DEPTH = 30  # For the ratio of reads in a call to be evidence of the ploidy.
# Bounds on the variance of the allele ratio among heterozygotes of one marker, beyond that of read sampling.
_MAX_DIPLOID_VARIANCE, _MIN_POLYPLOID_VARIANCE = 0.005, 0.01
_MIN_PERIODICITY = 0.2  # 1 if all ratios are exact multiples, and at most 0 for a ploidy that is too low.


def _find_header_row(table: Table) -> int | None:
    for index, row in enumerate(table.top_rows[:20]):
        keys = [normalize_heading(cell) for cell in row[:_MAX_METADATA_COLUMNS]]
        has_plate_rows = index > 0 and table.top_rows[index - 1][0] == "*" != row[0]
        has_statistics = any(map(_STATISTIC_KEY.fullmatch, keys))
        has_id = not set(keys).isdisjoint(_ID_KEYS)
        has_dart_heading = not {"alleleid", "cloneid", "avgcountref", "alleletype"}.isdisjoint(keys)
        if (has_plate_rows and (has_id or has_statistics)) or (has_id and has_statistics and has_dart_heading):
            return index
    return None


def recognises(table: Table) -> bool:
    return _find_header_row(table) is not None


def _apply_header(table: Table) -> tuple[Table, int]:
    """Return `table` with the sample names and standard map headings, and the number of its metadata columns."""
    header_row = _find_header_row(table) or 0
    header = table.with_header_row(header_row).header
    keys = [normalize_heading(heading) for heading in header[:_MAX_METADATA_COLUMNS]]
    plate_rows = [row for row in table.top_rows[:header_row] if row[0] == "*"]
    if plate_rows:
        column_count = next((index for index, cell in enumerate(plate_rows[0]) if cell not in ("*", "")), len(header))
    else:
        is_metadata = [_STATISTIC_KEY.fullmatch(key) or key.startswith("chrom") or key == "snp" for key in keys]
        column_count = max(index for index, is_match in enumerate(is_metadata, 1) if is_match)
    sample_ids = header[column_count:]
    if len(plate_rows) >= _TARGET_ID_ROW and all(sample_id.isdigit() for sample_id in sample_ids if sample_id):
        names = plate_rows[-1][column_count:]
        sample_ids = [name or sample_id for name, sample_id in zip(names, sample_ids, strict=False)]
    keys = [key or "unnamed" for key in keys[:column_count]]
    position_columns = [
        index for prefix in _POSITION_PREFIXES for index, key in enumerate(keys) if key.startswith(prefix)
    ]
    chromosome_columns = [
        index for index, key in enumerate(keys) if key.startswith("chrom") and index not in position_columns
    ]
    if position_columns and chromosome_columns:
        keys[chromosome_columns[0]], keys[position_columns[0]] = "chromosome", "bp"
    return table.with_header([*keys, *sample_ids], header_row + 1), column_count


def read(table: Table, request: ReadRequest) -> Calls:
    """Determine the kind of report from its marker columns, and read it."""
    table, column_count = _apply_header(table)
    keys = table.header[:column_count]
    layout = Layout("a DArT report", find_heading(keys, _ID_KEYS) or 0, range(column_count), "rows")
    collector = NumberCollector(table.name, request.options)
    mark_applied("missing_calls", "ploidy")
    metadata, _ = matrix.collect_calls(table, layout, collector, [])
    metadata = metadata.loc[:, ~metadata.columns.duplicated()]
    names = metadata[keys[layout.label]]
    line_ids = [table.header[index] for index in layout.list_call_columns(table)]
    notes: list[Note] = []
    allele_rows = _find_allele_rows(metadata, names, table.name)
    if allele_rows is not None:
        marker_codes, is_reference, is_alternate, names = allele_rows
        numbers = collector.build_numbers()
        reference, alternate = (_sum_rows(numbers, marker_codes, mask) for mask in (is_reference, is_alternate))
        first_rows = pd.Series(np.flatnonzero(is_alternate)).groupby(marker_codes[is_alternate]).first()
        metadata, names = metadata.iloc[first_rows], names.iloc[first_rows]
        if (numbers > 1).any():
            ploidy = _resolve_ploidy(reference, alternate, request, table.name)
            groups = request.get_line_groups(line_ids)
            dosages = expected_dosages(
                reference.T, alternate.T, ploidy=ploidy, populations=groups, estimates_bias=True
            ).T
            coding = NumericCoding("expected dosages of the alternate allele from read counts", ploidy, ())
        else:
            require_diploid(table.name, request.options)
            with np.errstate(invalid="ignore"):  # A sample that has neither allele is missing.
                dosages = downcast_dosages(2 * alternate / (reference + alternate))
            coding = NumericCoding("two rows per SNP, counting the SNP allele", 2, ())
        counted_allele, other_allele = "ALT", "REF"
    else:
        if "markerid" in keys and "snp" not in keys:
            coding_name, description, counted_allele, other_allele = (
                "dosage",
                "DArTag doses of the reference allele",
                "REF",
                "ALT",
            )
        elif {"snp", "oneratiosnp", "freqhets", "alleletype"}.isdisjoint(keys) and not _SUBSTITUTION.search(
            names.iloc[0]
        ):
            coding_name, description, counted_allele, other_allele = (
                "proportion",
                "SilicoDArT, counting presence",
                "+",
                "-",
            )
        else:
            require_diploid(table.name, request.options)
            coding_name, description = (
                "het-last",
                "one row per SNP, where 2 is the heterozygote, counting the SNP allele",
            )
            counted_allele, other_allele = "ALT", "REF"
        if request.options.coding == coding_name:
            mark_applied("coding")
        dosages, coding, notes = collector.build_dosages(coding_name=coding_name)
        coding = replace(coding, description=description)

    marker_metadata = metadata.filter(["chromosome", "bp"]).assign(counted=counted_allele, other=other_allele)
    codes, labels = pd.factorize(metadata.get("snp", names).str[-3:])
    if len(labels) and all(matches := [_SUBSTITUTION.search(label) for label in labels]):
        bases = np.array([match.groups() for match in matches if match], dtype=object)[codes]
        marker_metadata = marker_metadata.assign(other=bases[:, 0], counted=bases[:, 1])
    is_sample = np.array(line_ids, dtype=object) != NO_TEMPLATE_CONTROL
    if not is_sample.all():
        dosages, line_ids = dosages[:, is_sample], [line_id for line_id in line_ids if line_id != NO_TEMPLATE_CONTROL]
    source = replace(table, description=f"{layout.format}, {table.description}")
    calls = matrix.build_calls(source, dosages, coding, line_ids, names.tolist(), marker_metadata, request)
    return replace(calls, notes=[*notes, *calls.notes])


def _find_allele_rows(
    metadata: pd.DataFrame, names: pd.Series, file_name: str
) -> tuple[np.ndarray, BoolArray, BoolArray, pd.Series] | None:
    """For a report with a row per allele, return each row's marker code, the masks of its two alleles, and its name."""
    if _ALLELE_SUFFIX.search(names.iloc[0]):  # Haplotypes that match an allele are pooled with it; others are unused.
        kinds = names.str.extract(_ALLELE_SUFFIX)[0].str.casefold()
        keys = names = names.str.replace(_ALLELE_SUFFIX, "", regex=True)
    elif "alleletype" in metadata and names.duplicated().any():
        keys, kinds = names, metadata["alleletype"].str.casefold().replace("snp", "alt")
    else:
        has_snp = (metadata["snp"] != "") if "snp" in metadata else ~names.str.contains("--", regex=False)
        if has_snp.all() or not has_snp.any():
            return None
        # The rows of a SNP share its clone and its substitution, as in `77|F|0--9:A>G` and `77|F|0-9:A>G-9:A>G`.
        keys = pd.Series([(name.partition("|")[0], name.rpartition("-")[2] * (">" in name)) for name in names])
        keys = pd.Series(list(zip(keys, keys.groupby([keys, has_snp.to_numpy()], sort=False).cumcount(), strict=True)))
        kinds = pd.Series(np.where(has_snp, "alt", "ref"))
    codes, markers = pd.factorize(keys)
    is_reference, is_alternate = ((kinds == kind).to_numpy(dtype=bool) for kind in ("ref", "alt"))
    is_complete = np.all(
        [np.bincount(codes[mask], minlength=len(markers)) for mask in (is_reference, is_alternate)], axis=0
    )
    if not is_complete.all():
        marker_names = names[~is_complete[codes]].unique()
        raise InputError(
            "unpaired_allele_rows",
            t"'{file_name}' has two rows per marker, but only one allele of {marker_names:items 3}. "
            t"Use the report as DArT sent it, or remove both rows of a marker.",
        )
    return codes, is_reference, is_alternate, names


def _sum_rows(numbers: FloatArray, marker_codes: np.ndarray, mask: BoolArray) -> FloatArray:
    """Return the sum of the rows of `numbers` in `mask` for each marker. Every marker must have such a row."""
    rows = np.flatnonzero(mask)[np.argsort(marker_codes[mask], kind="stable")]
    starts = np.flatnonzero(np.diff(marker_codes[rows], prepend=-1))
    return numbers[rows] if len(starts) == len(rows) else np.add.reduceat(numbers[rows], starts)


def _resolve_ploidy(reference: FloatArray, alternate: FloatArray, request: ReadRequest, file_name: str) -> int:
    """Return the ploidy for read counts, or ask. A diploid has one class of heterozygote, and a polyploid several."""
    if request.options.ploidy:
        return request.options.ploidy
    step = len(reference) // 2000 + 1
    depth = np.nan_to_num(reference[::step] + alternate[::step]).clip(1)
    ratio = np.nan_to_num(alternate[::step]) / depth
    is_deep = depth >= _MIN_DEPTH
    is_heterozygous = is_deep & (np.abs(ratio - 0.5) < 0.4)
    counts = is_heterozygous.sum(axis=1)
    if is_deep.mean() > 0.2 and counts.sum() < 0.1 * is_deep.sum():
        return 2  # Inbred lines.
    if (is_informative := counts >= 8).sum() >= 5:
        ratio = np.where(is_heterozygous, ratio, np.nan)[is_informative]
        sampling_variance = np.nanmean(ratio * (1 - ratio) / depth[is_informative], axis=1)
        variance = np.median(np.nanvar(ratio, axis=1, ddof=1) - sampling_variance)
        if variance < _MAX_DIPLOID_VARIANCE:
            return 2
        if variance > _MIN_POLYPLOID_VARIANCE and (ploidy := _find_ratio_period(ratio[np.isfinite(ratio)])):
            return ploidy
    choices = [Choice(2, "diploid"), Choice(4, "tetraploid"), Choice(6, "hexaploid")]
    evidence = t"The read counts in '{file_name}' do not show the ploidy."
    ask_question(Question("ploidy", choices, evidence, code="ambiguous_ploidy"))
    return 2


def _find_ratio_period(ratios: FloatArray) -> int | None:
    """Return the lowest ploidy P for which the `ratios` of heterozygotes cluster at multiples of 1/P, if any."""
    return next((p for p in (3, 4, 6, 8) if np.cos(2 * np.pi * p * ratios).mean() > _MIN_PERIODICITY), None)
