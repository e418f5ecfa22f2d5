"""Conversion of numeric genotypes to dosages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.core.genotypes import MISSING_CALL
from gpviz.errors import InputError
from gpviz.io.calls import GENOTYPES_TOPIC, BlockBuffer
from gpviz.io.coding.alleles import describe_remedy, parse_call
from gpviz.io.coding.codings import NumericCoding, detect_coding
from gpviz.io.coding.not_markers import ask_about_markers
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.read_options import MAX_PLOIDY, ReadOptions
from gpviz.io.tables.cells import Cells
from gpviz.io.tables.text import clean_cell
from gpviz.io.tables.values import is_missing, parse_numbers
from gpviz.messages import Note
from gpviz.runtime.progress import check_cancelled

_MISSING_INT8 = -128  # Marks a missing value in an int8 block that has not been recoded, where -1 may be a call.
_BLOCK_CELLS = 2**20
_MAX_QUESTIONS = 4


class NumberCollector:
    """An accumulator that stores a file's numbers as int8 or float32 until their coding is known."""

    def __init__(self, file_name: str, options: ReadOptions) -> None:
        self._file_name, self._options = file_name, options
        self._buffer = BlockBuffer(file_name)
        self._declared_missing_values = list(parse_numbers(options.missing_call_codes))
        self._value_counts: Counter[int] = Counter()  # Keyed by the rounded value.
        self._fraction_extremes: list[float] = []  # The minimum and maximum non-integer value of each block.

    def add_cells(self, cells: Cells) -> None:
        self.add_factorized(*cells.factorize())

    def add_factorized(self, codes: IntArray, texts: Sequence[str]) -> None:
        """Add a block of calls that is given as `codes`, indices into `texts`."""
        values = np.array(pd.to_numeric(np.array(texts, dtype=object), errors="coerce"), dtype=float)
        for index in np.flatnonzero(~np.isfinite(values)).tolist():
            values[index] = self._parse_nonstandard_cell(clean_cell(texts[index]))
        counts = np.bincount(codes.ravel(), minlength=len(values))
        self._buffer.append_block(self._register_values(values, counts).take(codes))

    def add_array(self, numbers: np.ndarray) -> None:
        block_rows = max(_BLOCK_CELLS // numbers.shape[1], 1)
        for start in range(0, len(numbers), block_rows):
            check_cancelled()
            block = numbers[start : start + block_rows]
            codes, values = pd.factorize(block.ravel(), use_na_sentinel=False, size_hint=64)
            stored_values = self._register_values(values.astype(float), np.bincount(codes))
            self._buffer.append_block(stored_values.take(codes).reshape(block.shape))

    def _parse_nonstandard_cell(self, text: str) -> float:
        """Parse a cell that `pandas.to_numeric` rejects, such as a missing code or a decimal comma."""
        if is_missing(text, self._options.missing_call_codes):
            return np.nan
        if numbers := parse_numbers([text.replace(",", ".")]):
            return numbers.pop()
        if parse_call(text) == ():
            return np.nan
        file_name, cell = self._file_name, text[:40]
        remedy = describe_remedy(cell, can_be_missing=parse_call(text) is None)
        raise InputError("non_numeric_call", t"'{file_name}' has '{cell}' among its numbers. {remedy}")

    def _register_values(self, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Add a block's unique `values` and their `counts` to the totals. Return `values` in the storage dtype."""
        is_declared_missing = np.isin(values, self._declared_missing_values)
        values = np.where(is_declared_missing | np.isinf(values), np.nan, values.clip(-1e9, 1e9))
        is_called = ~np.isnan(values)
        rounded_values, inverse = np.unique(np.rint(values[is_called]).astype(np.int64), return_inverse=True)
        rounded_counts = np.bincount(inverse, counts[is_called]).astype(int)
        self._value_counts.update(dict(zip(rounded_values.tolist(), rounded_counts.tolist(), strict=True)))
        if (fractions := values[values % 1 > 0]).size:
            self._fraction_extremes += [fractions.min(), fractions.max()]
        if fractions.size or np.abs(rounded_values).max(initial=0) >= -_MISSING_INT8:
            return values.astype(np.float32)
        return np.nan_to_num(values, nan=_MISSING_INT8).astype(np.int8)

    def build_dosages(
        self, *labels: Sequence[str], coding_name: str | None = None
    ) -> tuple[np.ndarray, NumericCoding, list[Note]]:
        """Detect the coding and return the dosages in the file's orientation, the coding, and notes.

        `labels` are the names of the rows and of the columns, if any of them could be something other than calls.
        `coding_name` is the coding that the format specifies, if any.
        """
        value_counts = +self._value_counts
        if not value_counts:
            file_name = self._file_name
            raise InputError(
                "all_calls_missing", t"Every call in '{file_name}' is missing. Check that this is the right file."
            )
        options = replace(self._options, coding=coding_name or self._options.coding)
        coding = detect_coding(value_counts, self._fraction_extremes, options, self._file_name)
        if invalid_values := sorted(value for value in value_counts if value not in coding.valid_values):
            self._ask_about_values(invalid_values, coding, labels)
        notes = []
        extreme_dosages = (np.array(self._fraction_extremes) + coding.shift) * coding.scale
        if extreme_dosages.size and (extreme_dosages.min() < -1e-3 or extreme_dosages.max() > coding.ploidy + 1e-3):
            text = t"Imputed dosages just outside 0 to {coding.ploidy} were clipped to that range."
            notes.append(Note("dosages_clipped", GENOTYPES_TOPIC, text))
        is_integer = not self._fraction_extremes and coding.scale % 1 == 0 and coding.shift * coding.scale % 1 == 0

        def recode_values(values: np.ndarray) -> np.ndarray:
            dosages = ((values + coding.shift) * coding.scale).clip(0, coding.ploidy)
            for value, dosage in (coding.dosage_by_value or {}).items():
                dosages[values == value] = dosage
            if invalid_values:
                dosages[np.isin(np.rint(values), invalid_values)] = np.nan
            return np.nan_to_num(dosages, nan=MISSING_CALL).astype(np.int8) if is_integer else dosages

        int8_values = np.arange(256, dtype=np.uint8).view(np.int8).astype(np.float32)
        lookup_table = recode_values(np.where(int8_values == _MISSING_INT8, np.nan, int8_values))

        def recode_block(block: np.ndarray) -> np.ndarray:
            return lookup_table.take(block.view(np.uint8)) if block.dtype == np.int8 else recode_values(block)

        return self._buffer.concatenate_blocks(recode_block, lookup_table.dtype), coding, notes

    def build_numbers(self) -> np.ndarray:
        """Return the numbers as they were written, as float32 with NaN for missing, without detecting a coding."""

        def convert_block(block: np.ndarray) -> np.ndarray:
            return np.where(block == _MISSING_INT8, np.float32("nan"), block) if block.dtype == np.int8 else block

        return self._buffer.concatenate_blocks(convert_block, np.float32)

    def _ask_about_values(self, values: list[int], coding: NumericCoding, labels: Sequence[Sequence[str]]) -> None:
        """Ask what the `values` outside `coding` mean. If only a few rows or columns have them, those are not calls."""
        file_name, counts = self._file_name, self._value_counts
        is_invalid = np.concatenate([np.isin(np.rint(block), values) for block in self._buffer.blocks])
        for axis, names in enumerate(labels):
            fractions = is_invalid.mean(axis=1 - axis)
            indices = np.flatnonzero(fractions)
            if len(values) > 1 and len(indices) <= len(names) / 10 and fractions[indices].min() > 0.1:
                evidence = t"holds values such as {values:items 3}, and the others hold {coding.description}"
                suspects = [names[index] for index in indices.tolist()]
                return ask_about_markers(suspects, evidence, "marker_on_another_scale", can_be_markers=False)
        if len(values) > _MAX_QUESTIONS or (len(values) > 1 and is_invalid.mean() > 0.5):
            raise InputError(
                "values_outside_coding",
                t"'{file_name}' seems to hold {coding.description}, but also {values:items}. Correct the file.",
            )
        for value in values:
            choices = [Choice(str(value), "it is the code for a missing call")]
            if {value, -1, 2} == {-1, 2} <= counts.keys():
                choices.append(Choice(str(1 - value), f"{1 - value} is that code, and {value} is a homozygote"))
            if 2 < value <= MAX_PLOIDY and value - 1 in counts and not self._options.ploidy and min(counts) >= 0:
                choices.append(Choice(values[-1] + values[-1] % 2, "it is a dosage", "ploidy"))
            evidence = t"'{file_name}' seems to hold {coding.description}, but also {value} "
            evidence += t"({counts[value]:,} of {counts.total():,} calls)."
            ask_question(Question("missing_calls", choices, evidence, code="values_outside_coding"))
        return None
