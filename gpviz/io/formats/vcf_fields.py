"""Collectors that convert the GT, DS or AD field of a VCF to dosages, one block of records at a time."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.core.genotypes import MISSING_CALL
from gpviz.errors import InputError
from gpviz.io.calls import GENOTYPES_TOPIC, BlockBuffer, ReadRequest, downcast_dosages, to_float_dosages
from gpviz.io.coding.alleles import Call, CodedMarkers, encode_block, infer_ploidy
from gpviz.io.coding.numbers import NumberCollector
from gpviz.io.formats.vcf_records import RecordBlock
from gpviz.io.questions import mark_applied
from gpviz.io.read_options import MAX_PLOIDY
from gpviz.io.tables.cells import Cells
from gpviz.messages import Note, Option
from gpviz.prepare.read_counts import expected_dosages

_AD_PATTERN = re.compile(r"(\.|[0-9]{1,9})(,(\.|[0-9]{1,9}))*")
_MAX_COMPARED_RECORDS = 500
_MAX_REVERSED_FRACTION = 0.05


class FieldCollector(ABC):
    """An accumulator of one FORMAT field over all records of a file."""

    description: str

    def __init__(self, file_name: str, sample_ids: list[str], request: ReadRequest) -> None:
        # For each block: the counted alleles, the other alleles, and the mask of multiallelic records.
        self.allele_blocks: list[tuple[np.ndarray, np.ndarray, BoolArray]] = []
        self._file_name, self._sample_ids, self._request = file_name, sample_ids, request
        self._buffer = BlockBuffer(file_name)

    @abstractmethod
    def add_block(self, block: RecordBlock) -> None: ...

    @abstractmethod
    def build_dosages(self) -> tuple[np.ndarray, int, list[Note]]:
        """Return the dosages (markers x lines), the ploidy, and notes."""

    def _resolve_ploidy(self, block: RecordBlock) -> int | None:
        """Return the `ploidy` option, or else the most frequent length of a GT in `block` if that exceeds 1."""
        if self._request.options.ploidy:
            return self._request.options.ploidy
        ploidy = _find_modal_ploidy(_count_call_lengths(*block.parse_genotypes()))
        return ploidy if ploidy > 1 else None


def _count_call_lengths(codes: IntArray, calls: list[Call]) -> Counter[int]:
    """Count the calls by their number of alleles. Missing calls are included if all others have one length."""
    if len(lengths := {len(call) for call in calls if call}) < 2:
        return Counter(dict.fromkeys(lengths, codes.size))
    counts: Counter[int] = Counter()
    for call, count in zip(calls, np.bincount(codes.ravel()).tolist(), strict=True):
        counts[len(call)] += count * bool(call)
    return +counts


def _find_modal_ploidy(length_counts: Counter[int]) -> int:
    """Return the most frequent call length above 1, preferring the longer. Single alleles may be hemizygous calls."""
    return max(length_counts, key=lambda length: (length > 1, length_counts[length], length), default=1)


class _DosageComparison:
    """A comparison of DS with GT in the first records of a file, to detect DS that is not the dosage of ALT."""

    def __init__(self) -> None:
        self.record_count = self.reversed_count = self._visited_count = 0
        self._max_dosage = self._dosage_error = self._proportion_error = 0.0

    @property
    def is_reversed(self) -> bool:
        return self.reversed_count > _MAX_REVERSED_FRACTION * self.record_count

    @property
    def is_proportion(self) -> bool:
        """True if DS is at most 1 and follows the proportion of an allele in GT rather than its count."""
        return self._max_dosage <= 1 and 3 * self._proportion_error < self._dosage_error

    def add_block(self, block: RecordBlock) -> None:
        if self._visited_count >= _MAX_COMPARED_RECORDS or not block.has_field("GT"):
            return
        self._visited_count += len(block.row_numbers)
        codes, calls = block.parse_genotypes()
        ref_counts = np.array([call.count("0") if call else np.nan for call in calls]).take(codes)
        call_lengths = np.array(list(map(len, calls))).take(codes)
        alt_counts = call_lengths - ref_counts
        dosages = _parse_floats(block.extract_dosages())
        alt_errors, ref_errors = (np.nansum(np.abs(dosages - counts), axis=1) for counts in (alt_counts, ref_counts))
        self.record_count += int(np.count_nonzero(alt_errors + ref_errors))
        self.reversed_count += int(np.count_nonzero(3 * ref_errors < alt_errors))
        self._max_dosage = float(np.nanmax(dosages, initial=self._max_dosage))
        scaled_errors = [np.nansum(np.abs(dosages * call_lengths - counts)) for counts in (alt_counts, ref_counts)]
        self._proportion_error += float(min(scaled_errors))
        self._dosage_error += float(min(alt_errors.sum(), ref_errors.sum()))


def _parse_floats(cells: Cells) -> np.ndarray:
    codes, texts = cells.factorize()
    return np.array(pd.to_numeric(np.array(texts, dtype=object), errors="coerce"), dtype=np.float32).take(codes)


class GenotypeCollector(FieldCollector):
    """The collector for the GT field. Unless GT was requested by name, DS replaces a missing call."""

    description = "calls (GT), counting the ALT allele"

    def __init__(self, file_name: str, sample_ids: list[str], request: ReadRequest) -> None:
        super().__init__(file_name, sample_ids, request)
        self._block_ploidies: list[int] = []
        self._length_counts: Counter[int] = Counter()
        self._comparison = _DosageComparison()
        self._fallback_dosages: dict[int, np.ndarray] = {}  # By block index: the DS of each missing call.
        self._zero_depth_count = 0

    def add_block(self, block: RecordBlock) -> None:
        counted_alleles, other_alleles, _ = block.parse_alleles()
        self.allele_blocks.append((counted_alleles, other_alleles, np.zeros(len(counted_alleles), dtype=bool)))
        if (dosages := _parse_fixed_width_diploid(block)) is not None:
            ploidy = 2
            self._length_counts += Counter({2: dosages.size * bool(dosages.max() >= 0)})
        else:
            codes, calls = block.parse_genotypes()
            self._length_counts += _count_call_lengths(codes, calls)
            ploidy = max(1, *map(len, calls))
            alt_counts = [(len(call) - call.count("0")) * ploidy / len(call) if call else np.nan for call in calls]
            dosages = downcast_dosages(np.array(alt_counts)).take(codes)
            has_later_alt = np.array([not {"0", "1"}.issuperset(call) for call in calls])
            if has_later_alt.any():
                rows = np.flatnonzero(has_later_alt.take(codes).any(axis=1))
                self._recode_later_alts(block, rows, encode_block(codes[rows], calls, ploidy), dosages)
            if block.is_from_gatk:
                self._mask_zero_depth(block, dosages)
            if not self._request.options.vcf_field and block.has_field("DS"):
                self._collect_fallback_dosages(block, dosages)
        self._buffer.append_block(dosages)
        self._block_ploidies.append(ploidy)

    def _collect_fallback_dosages(self, block: RecordBlock, dosages: np.ndarray) -> None:
        if (is_missing := ~(dosages >= 0)).any():
            values = _parse_floats(block.extract_dosages()[is_missing])
            if not np.isnan(values).all():
                self._fallback_dosages[len(self._block_ploidies)] = values
                self._comparison.add_block(block)

    def _apply_fallback_dosages(self, ploidy: int) -> list[Note]:
        if self._comparison.is_proportion:
            text = t"DS is scaled from 0 to 1 although GT has ploidy {ploidy}, so it was not used for missing calls."
            return [Note("scaled_dosages_ignored", GENOTYPES_TOPIC, text, is_warning=True)]
        if self._comparison.is_reversed:
            text = t"DS counts REF where GT counts ALT, so it was not used for the missing calls."
            return [Note("reversed_dosages_ignored", GENOTYPES_TOPIC, text, is_warning=True)]
        blocks, call_count = self._buffer.blocks, 0
        for index, values in self._fallback_dosages.items():
            dosages, is_valid = to_float_dosages(blocks[index]), (values >= 0) & (values <= ploidy)
            dosages[np.isnan(dosages)] = np.where(is_valid, values, np.nan)
            blocks[index], call_count = downcast_dosages(dosages), call_count + int(is_valid.sum())
        text = t"DS was read for {call_count:count call} without GT; prevent this with {Option('vcf_field', 'GT')}."
        return [Note("dosages_for_missing_calls", GENOTYPES_TOPIC, text)] if call_count else []

    def _mask_zero_depth(self, block: RecordBlock, dosages: np.ndarray) -> None:
        """Set 0/0 calls with DP 0 to missing. Some GATK versions write them for samples without reads."""
        if (is_masked := block.find_zero_depth() & (dosages == 0)).any():
            self._zero_depth_count += int(is_masked.sum())
            dosages[is_masked] = np.nan if dosages.dtype.kind == "f" else MISSING_CALL

    def _recode_later_alts(self, block: RecordBlock, rows: IntArray, coded: CodedMarkers, dosages: np.ndarray) -> None:
        """Update the alleles and `dosages` of the `rows` that call a second or later ALT allele."""
        counted_alleles, other_alleles, is_multiallelic = self.allele_blocks[-1]
        is_multiallelic[rows] = coded.is_multiallelic
        records = zip(rows, coded.other_alleles, coded.counted_alleles, coded.dosages, strict=True)
        for row, low_allele, high_allele, row_dosages in records:
            alleles = block.list_alleles(row)
            if (allele_index := int(high_allele or low_allele)) >= len(alleles):
                file_name, row_number = self._file_name, block.row_numbers[row]
                raise InputError(
                    "unlisted_vcf_allele",
                    t"Row {row_number:,} of '{file_name}' calls allele {allele_index}, which its ALT column does not "
                    t"list. Export the file again.",
                )
            counted_alleles[row] = alleles[allele_index]
            if high_allele and low_allele != "0":  # Two ALT alleles are called, and REF is not.
                other_alleles[row] = alleles[int(low_allele)]
                float_dosages = to_float_dosages(row_dosages)
                dosages[row] = float_dosages if dosages.dtype.kind == "f" else downcast_dosages(float_dosages.round())

    def build_dosages(self) -> tuple[np.ndarray, int, list[Note]]:
        file_name, blocks = self._file_name, self._buffer.blocks
        if not self._length_counts and not self._fallback_dosages:
            raise InputError(
                "all_calls_missing",
                t"Every GT in '{file_name}' is missing. If it has DS or AD, set {Option('vcf_field')}.",
            )
        declared_ploidy = self._request.options.ploidy
        length = declared_ploidy if declared_ploidy in self._length_counts else _find_modal_ploidy(self._length_counts)
        ploidy = infer_ploidy([("0",) * (length or 1)], file_name, declared_ploidy)
        if not self._length_counts and not declared_ploidy:
            max_dosage = max(np.nanmax(values) for values in self._fallback_dosages.values())
            ploidy = max(2 * int(np.ceil(min(max_dosage, MAX_PLOIDY) / 2 - 0.01)), 2)
        for index, block_ploidy in enumerate(self._block_ploidies):
            if block_ploidy != ploidy:
                blocks[index] = downcast_dosages(to_float_dosages(blocks[index]) * ploidy / block_ploidy)
        notes = self._apply_fallback_dosages(ploidy)
        if call_count := self._zero_depth_count:
            text = t"{call_count:,} calls of 0/0 without reads (DP 0) were read as missing."
            notes.append(Note("zero_depth_calls", GENOTYPES_TOPIC, text))
        if other_ploidies := sorted(self._length_counts.keys() - {ploidy}):
            text = t"Calls of ploidy {' or '.join(map(str, other_ploidies))} keep their proportion of ALT alleles, "
            text += t"on the scale from 0 to {ploidy}."
            is_mixed = len(self._length_counts) > 1
            notes.append(
                Note("calls_rescaled", GENOTYPES_TOPIC, text, is_warning=is_mixed, other_ploidies=other_ploidies)
            )
        return self._buffer.concatenate_blocks(), ploidy, notes


def _parse_fixed_width_diploid(block: RecordBlock) -> np.ndarray | None:
    """Parse a block whose sample cells all have the form `0/1` as 4-byte words. Return None for any other block."""
    if block.formats != ["GT"] or set(map(len, block.sample_texts)) != {4 * block.n_samples - 1}:
        return None
    words = np.frombuffer("\t".join([*block.sample_texts, ""]).encode("ascii", errors="replace"), dtype="<u4")
    first_allele, separator, second_allele, terminator = ((words >> shift).astype(np.uint8) for shift in (0, 8, 16, 24))
    is_first_called, is_second_called = (allele | 1 == ord("1") for allele in (first_allele, second_allele))
    is_valid = (is_first_called | (first_allele == ord("."))) & (is_second_called | (second_allele == ord(".")))
    if not (is_valid & ((separator == ord("/")) | (separator == ord("|"))) & (terminator == ord("\t"))).all():
        return None
    shifted_dosages = ((first_allele & 1) + (second_allele & 1) + 1) * (is_first_called & is_second_called)
    return (shifted_dosages.view(np.int8) + MISSING_CALL).reshape(-1, block.n_samples)


class DosageCollector(FieldCollector):
    """The collector for the DS field."""

    description = "dosages (DS) of the ALT allele"

    def __init__(self, file_name: str, sample_ids: list[str], request: ReadRequest) -> None:
        super().__init__(file_name, sample_ids, request)
        self._number_collector: NumberCollector | None = None
        self._comparison = _DosageComparison()

    def add_block(self, block: RecordBlock) -> None:
        if self._number_collector is None:
            mark_applied("missing_calls")
            options = replace(self._request.options, coding="dosage", ploidy=self._resolve_ploidy(block))
            self._number_collector = NumberCollector(self._file_name, options)
        self.allele_blocks.append(block.parse_alleles())
        self._number_collector.add_cells(block.extract_dosages())
        self._comparison.add_block(block)

    def build_dosages(self) -> tuple[np.ndarray, int, list[Note]]:
        assert self._number_collector is not None
        if self._comparison.is_proportion:
            raise InputError(
                "dosages_are_proportions",
                t"In '{self._file_name}', DS is scaled from 0 to 1, while GT has several alleles per call. "
                t"Export DS as the number of ALT alleles, or set {Option('vcf_field', 'GT')}.",
            )
        if self._comparison.is_reversed:
            reversed_count, record_count = self._comparison.reversed_count, self._comparison.record_count
            raise InputError(
                "dosages_count_reference",
                t"In '{self._file_name}', DS counts REF while GT counts ALT at {reversed_count:,} of the first "
                t"{record_count:,} records. Export DS as the dosage of ALT, or set {Option('vcf_field', 'GT')}.",
            )
        dosages, coding, notes = self._number_collector.build_dosages()
        return dosages, coding.ploidy, notes


class ReadCountCollector(FieldCollector):
    """The collector for the AD field, which computes expected dosages with the read-count model."""

    description = "expected dosages of the ALT allele from read counts (AD)"
    _ploidy = 0  # Set, with `_line_groups`, from the first block.
    _line_groups: np.ndarray | None = None
    _single_depth_count = 0
    _has_depth_pairs = False

    def add_block(self, block: RecordBlock) -> None:
        if not self._ploidy:
            self._ploidy = self._resolve_ploidy(block) or 2
            self._line_groups = self._request.get_line_groups(self._sample_ids)
        self.allele_blocks.append(block.parse_alleles())
        codes, texts = block.extract_field("AD").factorize()
        alt_indices = block.find_alt_indices()
        depths = np.zeros((alt_indices.max() + 2, len(texts)), dtype=np.int32)
        for index, text in enumerate(texts):
            if text and not _AD_PATTERN.fullmatch(text):
                raise block.create_value_error("AD", text, codes == index)
            counts = [0 if count in (".", "") else int(count) for count in text.split(",")]
            depths[: len(counts), index] = counts[: len(depths)]
        # At a record with an ALT allele, a single count could belong to either allele.
        has_alt = pd.notna(self.allele_blocks[-1][0])
        is_single_depth = np.array(["," not in text for text in texts]).take(codes) & has_alt[:, None]
        self._single_depth_count += int(np.count_nonzero(depths[0].take(codes[is_single_depth])))
        self._has_depth_pairs = self._has_depth_pairs or any("," in text for text in texts)
        ref_depths = (depths[0].take(codes) * ~is_single_depth).T
        alt_depths = (depths.take(codes + alt_indices[:, None] * len(texts)) * has_alt[:, None]).T
        dosages = expected_dosages(ref_depths, alt_depths, ploidy=self._ploidy, populations=self._line_groups)
        self._buffer.append_block(dosages.T)

    def build_dosages(self) -> tuple[np.ndarray, int, list[Note]]:
        if not self._has_depth_pairs:
            file_name = self._file_name
            raise InputError(
                "no_allele_depths", t"The AD field of '{file_name}' has no counts for both REF and ALT. Use GT or DS."
            )
        notes = []
        if self._line_groups is not None:
            notes.append(
                Note("read_model_by_group", GENOTYPES_TOPIC, t"The read-count model was fitted within each group.")
            )
        if value_count := self._single_depth_count:
            text = t"{value_count:,} AD values with one count for two alleles were read as missing."
            notes.append(Note("single_allele_depths", GENOTYPES_TOPIC, text))
        return self._buffer.concatenate_blocks(), self._ploidy, notes


FIELD_COLLECTORS: dict[str, type[FieldCollector]] = {
    "GT": GenotypeCollector,
    "DS": DosageCollector,
    "AD": ReadCountCollector,
}
