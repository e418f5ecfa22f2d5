"""Text cells stored as offsets into one buffer, which avoids creating a Python object per cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, IntArray

_WORD_BYTES = 8
_MAX_WORDS_PER_CELL = 4  # Longer cells are factorized as Python strings.
_MASKS_BY_LENGTH = np.array([2 ** (8 * length) - 1 for length in range(_WORD_BYTES + 1)], dtype=np.uint64)


@dataclass(frozen=True)
class Cells:
    """An array of strings. Indexing returns a `Cells` view of the same buffer."""

    buffer: bytes  # UTF-8, padded so that `_MAX_WORDS_PER_CELL` words can be read from the start of any cell.
    starts: IntArray
    lengths: IntArray

    @classmethod
    def from_text(cls, text: str, terminators: str) -> Cells:
        """Split `text` into a 1-D array of cells, each of which ends in one of the ASCII `terminators`."""
        buffer = text.encode(errors="replace")
        characters = np.frombuffer(buffer, dtype=np.uint8)
        is_terminator = characters == ord(terminators[0])
        for terminator in terminators[1:]:
            is_terminator |= characters == ord(terminator)
        ends = np.flatnonzero(is_terminator)
        starts = np.zeros_like(ends)
        np.add(ends[:-1], 1, out=starts[1:])
        lengths = np.subtract(ends, starts, out=ends)
        return cls(buffer + bytes(_WORD_BYTES * _MAX_WORDS_PER_CELL), starts, lengths)

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[str]], column_count: int) -> Cells:
        return cls.from_text("".join(["\0".join(row) + "\0" for row in rows]), "\0").reshape(column_count)

    def reshape(self, column_count: int) -> Cells:
        return Cells(self.buffer, self.starts.reshape(-1, column_count), self.lengths.reshape(-1, column_count))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Any) -> Cells:
        return Cells(self.buffer, self.starts[index], self.lengths[index])

    def is_terminated_by(self, terminator: str) -> BoolArray:
        """Return a mask of the cells that are followed by `terminator`."""
        return np.frombuffer(self.buffer, dtype=np.uint8)[self.starts + self.lengths] == ord(terminator)

    def to_strings(self) -> list[str]:
        """Decode all cells, in row-major order."""
        spans = zip(self.starts.ravel().tolist(), (self.starts + self.lengths).ravel().tolist(), strict=True)
        buffer = self.buffer
        return [buffer[start:end].decode() for start, end in spans]

    def factorize(self) -> tuple[IntArray, list[str]]:
        """Return each cell's index into the unique strings, and those strings, like `pandas.factorize`."""
        max_length = int(self.lengths.max(initial=0))
        if max_length > _WORD_BYTES * _MAX_WORDS_PER_CELL:
            codes, uniques = pd.factorize(np.array(self.to_strings(), dtype=object))
            return codes.reshape(self.starts.shape), uniques.tolist()
        # Cells are compared as 64-bit words, read from the buffer at any byte offset.
        words = np.ndarray(len(self.buffer) - _WORD_BYTES + 1, dtype="<u8", buffer=self.buffer, strides=(1,))
        first_words = words[self.starts]
        first_words &= _MASKS_BY_LENGTH.take(self.lengths, mode="clip")
        codes, uniques = pd.factorize(first_words.ravel(), size_hint=64)
        if max_length <= _WORD_BYTES:
            texts = [text.decode() for text in uniques.astype("<u8").view("S8").tolist()]
            return codes.reshape(self.starts.shape), texts
        for offset in range(_WORD_BYTES, max_length, _WORD_BYTES):
            next_words = words[self.starts + offset] & _MASKS_BY_LENGTH.take(self.lengths - offset, mode="clip")
            word_codes, unique_words = pd.factorize(next_words.ravel(), size_hint=64)
            codes, uniques = pd.factorize(codes * len(unique_words) + word_codes, size_hint=64)
        representatives = np.empty(len(uniques), dtype=np.intp)
        representatives[codes] = np.arange(len(codes))
        return codes.reshape(self.starts.shape), self[np.unravel_index(representatives, self.starts.shape)].to_strings()
