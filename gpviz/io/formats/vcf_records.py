"""A block of VCF records, and the extraction of one FORMAT field from it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.errors import InputError
from gpviz.io.coding.alleles import Call
from gpviz.io.read_options import MAX_PLOIDY
from gpviz.io.tables.cells import Cells
from gpviz.io.tables.delimited import create_row_length_error

FIXED_COLUMNS = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")

_REF, _ALT, _FORMAT = map(FIXED_COLUMNS.index, ("REF", "ALT", "FORMAT"))
_GT_PATTERN = re.compile(r"[/|]?(\.|[0-9]{1,4})([/|](\.|[0-9]{1,4}))*")  # VCF 4.4 allows a leading separator.
_PHASED_DIPLOID_PATTERN = re.compile(r"\|?([0-9]{1,4})\|([0-9]{1,4})")
_PLACEHOLDER_ALLELES = (".", "<NON_REF>", "<*>", "<X>", "")


@dataclass(frozen=True, eq=False)
class RecordBlock:
    """Consecutive data rows of a VCF."""

    file_name: str
    n_samples: int
    fixed_cells: np.ndarray  # Records x `FIXED_COLUMNS`.
    sample_texts: list[str]  # The unsplit sample columns of each record.
    row_numbers: list[int]  # The 1-based row of each record in the file.
    is_from_gatk: bool = False
    ignores_filters: bool = False

    @cached_property
    def formats(self) -> list[str]:
        """The unique FORMAT strings."""
        return pd.unique(self.fixed_cells[:, _FORMAT]).tolist()

    def has_field(self, key: str) -> bool:
        return any(key in keys.split(":") for keys in self.formats)

    @cached_property
    def failed_calls(self) -> BoolArray | None:
        """A records x samples mask of the calls whose FT names a failed filter, or None if FT does not apply."""
        if self.ignores_filters or not self.has_field("FT"):
            return None
        codes, texts = self._locate_field("FT").factorize()
        return np.array([text.upper() not in ("PASS", ".", "") for text in texts]).take(codes)

    def extract_field(self, key: str) -> Cells:
        """Return the field `key` as records x samples. A cell is empty if the field is omitted or the call failed."""
        cells = self._locate_field(key)
        return cells if self.failed_calls is None else replace(cells, lengths=cells.lengths * ~self.failed_calls)

    def extract_dosages(self) -> Cells:
        """Return the DS of the ALT allele. A cell is empty at a record with several ALT alleles."""
        cells = self.extract_field("DS")
        if any("," in text for text in set(self.fixed_cells[:, _ALT])):  # DS has one value for each ALT entry.
            commas = np.flatnonzero(np.frombuffer(cells.buffer, dtype=np.uint8) == ord(","))
            commas, ends = np.append(commas, len(cells.buffer)), cells.starts + cells.lengths
            item_indices = (self.find_alt_indices() - 1).clip(0)[:, None]
            next_commas = np.searchsorted(commas, cells.starts) + item_indices
            starts = np.where(item_indices > 0, commas.take(next_commas - 1, mode="clip") + 1, cells.starts).clip(
                None, ends
            )
            lengths = np.minimum(commas.take(next_commas, mode="clip"), ends) - starts
            cells = Cells(cells.buffer, starts, lengths * ~self.parse_alleles()[2][:, None])
        return cells

    def find_alt_indices(self) -> IntArray:
        """Return the number of each record's first ALT allele that is not a placeholder, or 0 if it has none."""
        codes, texts = pd.factorize(self.fixed_cells[:, _ALT])
        numbered_alleles = (enumerate(text.split(","), 1) for text in texts)
        indices = [
            next((i for i, allele in pairs if allele not in _PLACEHOLDER_ALLELES), 0) for pairs in numbered_alleles
        ]
        return np.array(indices)[codes]

    def list_alleles(self, row: int) -> list[str]:
        """Return the REF allele and all ALT entries of the record at `row`."""
        return [self.fixed_cells[row, _REF].upper(), *self.fixed_cells[row, _ALT].upper().split(",")]

    @cached_property
    def _tokens(self) -> tuple[Cells, IntArray]:
        """The values of all samples, and the index of each sample's last value."""
        text, n_samples = "\n".join([*self.sample_texts, ""]), self.n_samples
        tokens = Cells.from_text(text, "\t\n:" if ":" in text else "\t\n")
        last_tokens: IntArray = np.flatnonzero(~tokens.is_terminated_by(":"))  # One index per sample.
        if (
            len(last_tokens) != len(self.sample_texts) * n_samples
            or not tokens[last_tokens[n_samples - 1 :: n_samples]].is_terminated_by("\n").all()
        ):
            raise self._create_sample_count_error()
        return tokens, last_tokens

    def _locate_field(self, key: str) -> Cells:
        (tokens, last_tokens), n_samples = self._tokens, self.n_samples
        offsets = {keys: keys.split(":").index(key) if key in keys.split(":") else len(tokens) for keys in self.formats}
        token_indices = np.concatenate([[0], last_tokens[:-1] + 1]).reshape(-1, n_samples)
        if not any(offsets.values()):
            return tokens[token_indices]
        token_indices += np.array([offsets[keys] for keys in self.fixed_cells[:, _FORMAT]])[:, None]
        last_tokens = last_tokens.reshape(-1, n_samples)
        cells = tokens[np.minimum(token_indices, last_tokens)]
        return replace(cells, lengths=np.where(token_indices <= last_tokens, cells.lengths, 0))

    def _create_sample_count_error(self) -> InputError:
        sample_counts = [text.count("\t") + 1 for text in self.sample_texts]
        index = next(index for index, count in enumerate(sample_counts) if count != self.n_samples)
        cell_count, expected_count = len(FIXED_COLUMNS) + sample_counts[index], len(FIXED_COLUMNS) + self.n_samples
        return create_row_length_error(self.file_name, self.row_numbers[index], cell_count, expected_count)

    def find_zero_depth(self) -> BoolArray:
        """Return a records x samples mask of the cells whose DP is 0."""
        codes, texts = self.extract_field("DP").factorize()
        return np.array([text == "0" for text in texts]).take(codes)

    def parse_alleles(self) -> tuple[np.ndarray, np.ndarray, BoolArray]:
        """Return each record's first ALT allele, its REF allele, and whether it has several ALT alleles."""
        codes, alt_texts = pd.factorize(self.fixed_cells[:, _ALT])
        alt_lists = [
            [allele.upper() for allele in text.split(",") if allele not in _PLACEHOLDER_ALLELES] for text in alt_texts
        ]
        first_alts = np.array([alleles[0] if alleles else None for alleles in alt_lists], dtype=object)
        ref_alleles = np.array([allele.upper() for allele in self.fixed_cells[:, _REF]], dtype=object)
        return first_alts[codes], ref_alleles, np.array([len(alleles) > 1 for alleles in alt_lists])[codes]

    def create_value_error(self, key: str, value: str, is_invalid: BoolArray) -> InputError:
        """Create the error for an invalid `value` of the field `key`, at the first record in the mask `is_invalid`."""
        file_name, value = self.file_name, value[:40]
        row_number = self.row_numbers[np.flatnonzero(is_invalid.any(axis=1))[0]]
        return InputError(
            "invalid_vcf_value",
            t"Row {row_number:,} of '{file_name}' has the {key} value '{value}', which VCF does not allow. "
            t"Export the file again.",
        )

    def parse_phase(self) -> np.ndarray | None:
        """Return records x samples values of `Genotypes.read_phase`, or None if no call has chromosome-wide phase.

        Calls in phase sets (PS or PID) are phased only within their set, and count as unphased.
        """
        if not any("|" in text for text in self.sample_texts) or self.has_field("PS") or self.has_field("PID"):
            return None
        if self.formats == ["GT"] and set(map(len, self.sample_texts)) == {4 * self.n_samples - 1}:
            encoded = "\t".join([*self.sample_texts, ""]).encode("ascii", errors="replace")
            cells = np.frombuffer(encoded, np.int8).reshape(-1, self.n_samples, 4)
            if (cells[..., 3] == ord("\t")).all():
                return np.sign(cells[..., 0] - cells[..., 2]) * (cells[..., 1] == ord("|"))
        codes, texts = self.extract_field("GT").factorize()
        matches = map(_PHASED_DIPLOID_PATTERN.fullmatch, texts)
        signs = [np.sign(int(match[1]) - int(match[2])) if match else 0 for match in matches]
        return np.array(signs, np.int8).take(codes)

    def parse_genotypes(self) -> tuple[IntArray, list[Call]]:
        """Return the GT field as records x samples indices into the unique calls, and those calls."""
        codes, texts = self.extract_field("GT").factorize()
        calls: list[Call] = []
        for index, text in enumerate(texts):
            text = text.replace("NA", ".")  # As R and Breedbase write a missing allele.
            alleles = re.findall(r"[^/|]+", text)
            if text and (not _GT_PATTERN.fullmatch(text) or len(alleles) > MAX_PLOIDY):
                raise self.create_value_error("GT", texts[index], codes == index)
            calls.append(() if "." in alleles else tuple(str(int(allele)) for allele in alleles))
        return codes, calls
