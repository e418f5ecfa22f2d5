"""The input and output types of the genotype readers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from string.templatelib import Template
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from gpviz.core.arrays import BoolArray
from gpviz.core.genotypes import MISSING_CALL, MapUnit
from gpviz.core.receipt import DropReason
from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.questions import mark_applied
from gpviz.io.read_options import ReadOptions
from gpviz.messages import Note, Option
from gpviz.runtime.memory import require_memory

GENOTYPES_TOPIC = "Genotypes"


@dataclass(frozen=True)
class ReadRequest:
    """The input of a genotype reader: the user's `options`, and evidence from the other input files."""

    options: ReadOptions
    known_markers: Collection[str] = ()  # Marker names from the map or from the first batch.
    get_known_lines: Callable[[], Collection[str]] = tuple  # Possible line IDs from the phenotypes and groups.
    get_line_groups: Callable[[Sequence[str]], np.ndarray | None] = lambda line_ids: None
    default_marker_axis: str | None = None  # "rows" or "columns", assumed if the names give no evidence.

    def override_options(self, **changes: Any) -> ReadRequest:
        """Return a copy in which `changes` replace fields of `options`."""
        return replace(self, options=replace(self.options, **changes))


@dataclass(frozen=True, eq=False, kw_only=True)
class Calls:
    """The output of a genotype reader, in file order. Line IDs and marker names may contain duplicates."""

    description: Template  # The format and coding, for the receipt.
    dosages: np.ndarray  # Lines x markers: int8 with -1 for missing, or float32 with NaN.
    line_ids: Sequence[str]
    markers: pd.DataFrame  # Indexed by name, with any of MARKER_COLUMNS.
    ploidy: int
    map_unit: MapUnit = "bp"
    phase: np.ndarray | None = None  # Lines x markers, with the values of `Genotypes.read_phase`.
    numeric_coding: str = ""  # The description of the coding, if the calls were numbers in a table.
    drop_masks: dict[DropReason, BoolArray] = field(default_factory=dict)  # The markers to drop, by reason.
    line_metadata: pd.DataFrame | None = None  # Other columns that describe the lines, such as the family.
    notes: Sequence[Note] = ()


class BlockBuffer:
    """An accumulator of row blocks that checks the memory, and if `is_call_matrix` the shape limits, as it grows."""

    def __init__(self, file_name: str, *, is_call_matrix: bool = True) -> None:
        self.blocks: list[np.ndarray] = []
        self._file_name, self._is_call_matrix = file_name, is_call_matrix
        self._row_count = self._byte_count = 0

    def append_block(self, block: np.ndarray) -> None:
        self._row_count += len(block)
        self._byte_count += block.nbytes
        label_bytes = 0
        if self._is_call_matrix:
            limits.check_shape(self._file_name, *sorted((self._row_count, block.shape[1])))
            label_bytes = self._row_count * limits.BYTES_PER_MARKER // 2
        require_memory(self._byte_count + label_bytes, f"Reading '{self._file_name}'")  # For the later sorted copy.
        self.blocks.append(block)

    def _pop_blocks(self) -> Iterator[np.ndarray]:
        """Yield the blocks in order, removing each so that its memory can be freed."""
        self.blocks.reverse()
        while self.blocks:
            yield self.blocks.pop()

    def concatenate_blocks(
        self, convert: Callable[[np.ndarray], np.ndarray] | None = None, dtype: DTypeLike | None = None
    ) -> np.ndarray:
        """Move the blocks into one array, applying `convert` to each. If any block is float, so is the result."""
        dtype = dtype or np.result_type(*{block.dtype for block in self.blocks})
        shape = (self._row_count, self.blocks[0].shape[1])
        result_bytes = shape[0] * shape[1] * np.dtype(dtype).itemsize
        require_memory(2 * result_bytes - self._byte_count, f"Reading '{self._file_name}'")
        matrix, start = np.empty(shape, dtype=dtype), 0
        for block in self._pop_blocks():
            block = convert(block) if convert else block
            matrix[start : start + len(block)] = to_float_dosages(block) if matrix.dtype.kind == "f" else block
            start += len(block)
        return matrix


def require_diploid(file_name: str, options: ReadOptions) -> None:
    """Raise `ploidy_mismatch` if `options` set a ploidy other than 2 for a format that has only diploid calls."""
    mark_applied("ploidy")
    if options.ploidy not in (None, 2):
        raise InputError("ploidy_mismatch", t"The calls in '{file_name}' are diploid. Omit {Option('ploidy')}.")


def join_phase_blocks(blocks: list[np.ndarray | None], row_counts: list[int], sample_count: int) -> np.ndarray | None:
    """Return `Calls.phase` from markers x lines `blocks`, with zeros for those that are None, or None if all are."""
    if all(block is None for block in blocks):
        return None
    filled_blocks = [
        np.zeros((row_count, sample_count), np.int8) if block is None else block
        for block, row_count in zip(blocks, row_counts, strict=True)
    ]
    return np.concatenate(filled_blocks).T


def to_float_dosages(dosages: np.ndarray) -> np.ndarray:
    """Return `dosages` as floats, with NaN for missing calls."""
    return dosages if dosages.dtype.kind == "f" else np.where(dosages == MISSING_CALL, np.float32("nan"), dosages)


def downcast_dosages(dosages: np.ndarray) -> np.ndarray:
    """Convert float `dosages` to int8 if all are integers, and otherwise to float32."""
    if (dosages % 1 > 0).any():
        return dosages.astype(np.float32, copy=False)
    return np.nan_to_num(dosages, nan=MISSING_CALL).astype(np.int8)
