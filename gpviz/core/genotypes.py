"""The labelled genotype matrix, stored compactly, immutable, and read in blocks of markers."""

import marshal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.labels import get_natural_sort_key, sort_naturally
from gpviz.errors import InputError, Unavailable
from gpviz.messages import Option
from gpviz.runtime.fingerprint import compute_fingerprint
from gpviz.runtime.progress import check_cancelled
lazy from gpviz.core.call_kernels import center_calls, gather_calls, sum_calls

MISSING_CALL = -1
"""The value of a missing call in an int8 array. Float arrays use NaN."""

MARKER_COLUMNS = ("chromosome", "position", "counted_allele", "other_allele")
SECOND_POSITION_COLUMNS = ("bp", "cM")
"""Optional marker columns: the position in the unit that is not `map_unit`, if the files gave both."""

type Scale = Literal["dosage", "centred", "unit"]
type MapUnit = Literal["bp", "cM"]

_BLOCK_ELEMENTS = 2**20
_MIN_KERNEL_CALLS = 2**25  # From this size, the compiled kernels repay the time to load them.
_MIN_BLOCK_MARKERS = 2048  # With narrower blocks, X @ X.T is limited by memory bandwidth.


@dataclass(frozen=True, eq=False)
class MarkerStats:
    """Per-marker statistics over the lines of a `Genotypes` view."""

    call_count: IntArray  # The number of non-missing calls.
    mean: FloatArray  # The mean dosage; 0 if there are no calls.
    sum_squares: FloatArray  # About the mean; exactly 0 for a monomorphic marker.


@dataclass(frozen=True, eq=False)
class _Storage:
    """A markers x lines array of int8 hard calls or float32 dosages, shared by all views of a panel."""

    values: np.ndarray

    @cached_property
    def fingerprint(self) -> str:
        return compute_fingerprint(self.values)


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes:
    """The allele dosages of a set of lines at a set of markers. Create one with `from_array`.

    Lines are in the natural order of their IDs. Markers are in map order, with unplaced markers last. No result
    therefore depends on the order in a file. `take_subset` returns views that share the storage.
    """

    line_ids: pd.Index
    markers: pd.DataFrame  # MARKER_COLUMNS, indexed by name; `chromosome` is NaN for an unplaced marker.
    ploidy: int
    map_unit: MapUnit
    _storage: _Storage
    _marker_rows: IntArray
    _line_columns: IntArray | None = None
    _phase: _Storage | None = None  # The int8 values of `read_phase`, in the layout of `_storage`.

    @classmethod
    def from_array(
        cls,
        dosages: np.ndarray,
        lines: Sequence[str] | pd.Index,
        markers: Sequence[str] | pd.Index | pd.DataFrame,
        *,
        ploidy: int = 2,
        map_unit: MapUnit = "bp",
        phase: np.ndarray | None = None,
    ) -> Genotypes:
        """Copy the lines x markers `dosages`, which range from 0 to `ploidy`. Missing is NaN, or -1 for integers.

        `markers` is a sequence of names, or a frame indexed by name with any of `MARKER_COLUMNS`. A marker without
        a chromosome or a position is unplaced. Copying is fastest from a Fortran-ordered array.
        `phase` has the shape of `dosages` and the values of `read_phase`. It is ignored at calls that are not
        heterozygous.
        """
        line_ids = pd.Index([str(line_id) for line_id in lines], name="line", dtype=object)
        marker_table = _build_marker_table(markers)
        shape, line_count, marker_count = dosages.shape, len(line_ids), len(marker_table)
        if shape != (line_count, marker_count):
            raise InputError(
                "genotype_shape_mismatch",
                t"The genotypes have shape {shape}, but there are {line_count:,} line IDs and {marker_count:,} "
                t"markers. Provide one row per line and one column per marker.",
            )
        _validate_labels(line_ids, "line ID")
        _validate_labels(marker_table.index, "marker name")
        line_order = line_ids.get_indexer(sort_naturally(line_ids))
        marker_order = _compute_map_order(marker_table)
        storage = _Storage(_pack_dosages(dosages.T, marker_order, line_order, ploidy))
        phase_storage = None
        if phase is not None and ploidy == 2:
            phase_storage = _pack_phase(phase.T, marker_order, line_order, storage.values)
        labels = line_ids[line_order], marker_table.iloc[marker_order]
        return cls(*labels, ploidy, map_unit, storage, np.arange(marker_count), _phase=phase_storage)

    @property
    def n_lines(self) -> int:
        return len(self.line_ids)

    @property
    def n_markers(self) -> int:
        return len(self._marker_rows)

    @property
    def has_hard_calls(self) -> bool:
        """Whether every dosage is an integer, in which case the storage is int8."""
        return self._storage.values.dtype == np.int8

    @property
    def has_phase(self) -> bool:
        """Whether phase is stored. Some heterozygous calls may still be unphased."""
        return self._phase is not None

    @property
    def _uses_kernels(self) -> bool:
        return self.has_hard_calls and self._storage.values.size >= _MIN_KERNEL_CALLS

    @cached_property
    def fingerprint(self) -> str:
        # For a million names, marshal is ten times faster than repr. Its version 2 does not depend on interning.
        names = marshal.dumps([self.line_ids.tolist(), self.markers.index.tolist()], 2)
        columns = [self.markers[name].array for name in self.markers]
        labels = (np.frombuffer(names, np.uint8), columns, self.ploidy, self.map_unit)
        storage = (self._storage, self._phase) if self.has_phase else self._storage
        return compute_fingerprint(storage, self._marker_rows, self._line_columns, labels)

    def __repr__(self) -> str:
        return f"Genotypes({self.n_lines:,} lines x {self.n_markers:,} markers, ploidy {self.ploidy})"

    def take_subset(
        self, *, lines: IntArray | BoolArray | None = None, markers: IntArray | BoolArray | None = None
    ) -> Genotypes:
        """Return a view of the `lines` and `markers`, given as indices or masks, in their current order."""
        view = self
        if markers is not None and len(indices := _to_sorted_indices(markers, self.n_markers)) < self.n_markers:
            view = replace(view, markers=self.markers.iloc[indices], _marker_rows=self._marker_rows[indices])
            if stats := vars(self).get("stats"):  # Cached statistics remain valid for a subset of the markers.
                vars(view)["stats"] = MarkerStats(
                    stats.call_count[indices], stats.mean[indices], stats.sum_squares[indices]
                )
        if lines is not None and len(indices := _to_sorted_indices(lines, self.n_lines)) < self.n_lines:
            columns = indices if self._line_columns is None else self._line_columns[indices]
            view = replace(view, line_ids=self.line_ids[indices], _line_columns=columns)
        return view

    def select_polymorphic(self) -> Genotypes:
        """Return a view without the markers that are monomorphic in these lines."""
        return self.take_subset(markers=self.stats.sum_squares > 0)

    def locate_lines(self, line_ids: Sequence[str] | pd.Index, description: str = "line IDs") -> IntArray:
        """Return the indices of `line_ids`, or raise `unknown_line_ids`, which refers to them as `description`."""
        requested_ids = pd.Index([str(line_id) for line_id in line_ids], dtype=object)
        indices = self.line_ids.get_indexer(requested_ids)
        if (unknown_ids := requested_ids[indices < 0]).size:
            raise InputError(
                "unknown_line_ids",
                t"{len(unknown_ids):,} of the {description} are not among the genotyped lines: {unknown_ids:items}. "
                t"Use the IDs of the genotype data, such as {self.line_ids[:2]:items}.",
            )
        return indices

    @cached_property
    def chromosomes(self) -> dict[str, IntArray]:
        """The marker indices of each chromosome, in map order; empty without a map."""
        column = self.markers["chromosome"].array
        edges = np.searchsorted(column.codes[column.codes >= 0], np.arange(len(column.categories) + 1))
        ranges = zip(column.categories, edges[:-1], edges[1:], strict=True)
        return {name: np.arange(start, stop) for name, start, stop in ranges if stop > start}

    @property
    def unplaced_indices(self) -> IntArray:
        """The indices of the markers that have no chromosome."""
        return np.flatnonzero(self.markers["chromosome"].isna())

    def require_map(self, purpose: str) -> None:
        """Raise `no_marker_map` if no marker has a position. `purpose` is the subject of the message."""
        if not self.chromosomes:
            raise Unavailable(
                "no_marker_map",
                t"{purpose} needs marker positions. Add a map with the columns marker, chromosome and position.",
            )

    def read_calls(self, markers: IntArray | slice = slice(None)) -> np.ndarray:
        """Return a markers x lines copy of the stored values: int8 with -1 for missing, or float32 with NaN."""
        if self._uses_kernels and self._line_columns is not None:
            rows = np.ascontiguousarray(self._marker_rows[markers])
            return gather_calls(self._storage.values, rows, self._line_columns)
        values = self._storage.values[self._marker_rows[markers]]
        return values if self._line_columns is None else values.take(self._line_columns, axis=1)

    def read_phase(self, markers: IntArray | slice = slice(None)) -> np.ndarray:
        """Return the first haplotype's allele minus the second's, as a markers x lines int8 array.

        It is 1 or -1 at a phased heterozygous call of a diploid, and 0 at any other call.
        """
        if self._phase is None:
            return np.zeros((len(self._marker_rows[markers]), self.n_lines), np.int8)
        return replace(self, _storage=self._phase).read_calls(markers)

    def is_missing(self, calls: np.ndarray) -> BoolArray:
        """Return the mask of missing values in `calls`, an array from `read_calls`."""
        return calls == MISSING_CALL if self.has_hard_calls else np.isnan(calls)

    def iter_index_chunks(self, markers: IntArray | None = None, chunk_size: int | None = None) -> Iterator[IntArray]:
        """Yield the marker indices `markers` (default: all) in chunks, checking for cancellation before each."""
        indices = np.arange(self.n_markers) if markers is None else markers
        chunk_size = chunk_size or max(_BLOCK_ELEMENTS // max(self.n_lines, 1), _MIN_BLOCK_MARKERS)
        for start in range(0, len(indices), chunk_size):
            check_cancelled()
            yield indices[start : start + chunk_size]

    def block(
        self, markers: IntArray | slice = slice(None), *, scale: Scale = "centred", dtype: DTypeLike = np.float64
    ) -> FloatArray:
        """Return a Fortran-ordered lines x markers array, with missing calls imputed by the marker mean.

        `scale` is "dosage" for raw dosages, "centred" for zero-mean columns, or "unit" for zero-mean columns of unit
        norm. A monomorphic marker is all zeros on the last two scales.
        """
        calls, stats = self.read_calls(markers), self.stats
        # Subtracting the midpoint first makes rounding symmetric, so swapping the alleles changes only the sign.
        midpoint = 0 if scale == "dosage" else self.ploidy / 2
        mean = (stats.mean[markers, None] - midpoint).astype(dtype)
        if self._uses_kernels and scale != "dosage":
            values = np.empty(calls.shape, dtype)
            center_calls(calls, midpoint, mean.ravel(), values)
        else:
            values = calls.astype(dtype)
            has_missing = stats.call_count[markers].min(initial=self.n_lines) < self.n_lines
            if scale != "dosage":
                values -= midpoint
                values -= mean
            if has_missing and self.has_hard_calls and scale != "dosage":
                values *= calls != MISSING_CALL  # Faster than a masked copy.
            elif has_missing:
                np.copyto(values, mean if scale == "dosage" else 0, where=self.is_missing(calls))
        if scale == "unit":
            norm = np.sqrt(stats.sum_squares[markers, None])
            values *= np.divide(1, norm, out=np.zeros_like(norm), where=norm > 0).astype(dtype)
        return values.T

    def iter_blocks(
        self, markers: IntArray | None = None, *, scale: Scale = "centred", dtype: DTypeLike = np.float64
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield `(indices, block)` for chunks of `markers`, without materializing the full matrix."""
        for indices in self.iter_index_chunks(markers):
            yield indices, self.block(indices, scale=scale, dtype=dtype)

    @cached_property
    def stats(self) -> MarkerStats:
        """The call count, mean and sum of squares of each marker."""
        call_count, total, raw_squares = np.zeros((3, self.n_markers))
        # Integer sums are exact in float32 up to 2**24.
        use_float32 = self.has_hard_calls and self.n_lines * self.ploidy**2 < 2**24
        for indices in self.iter_index_chunks():
            calls = self.read_calls(indices)
            if use_float32 and self._uses_kernels:
                call_count[indices], total[indices], raw_squares[indices] = sum_calls(calls)
                continue
            call_count[indices] = self.n_lines
            if not calls.min(initial=0) >= 0:  # The negation also detects NaN.
                missing_mask = self.is_missing(calls)
                call_count[indices] -= missing_mask.view(np.uint8).sum(axis=1, dtype=np.uint32)
                calls = calls + missing_mask if self.has_hard_calls else np.where(missing_mask, 0, calls)
            values: FloatArray = calls.astype(np.float32 if use_float32 else np.float64)
            total[indices] = np.einsum("ij->i", values)
            raw_squares[indices] = np.vecdot(values, values) if use_float32 else np.einsum("ij,ij->i", values, values)
        mean = total / np.maximum(call_count, 1)
        sum_squares = raw_squares - total * mean
        sum_squares = np.where(sum_squares > 1e-11 * raw_squares, sum_squares, 0.0)
        return MarkerStats(call_count.astype(np.int64), mean, sum_squares)

    @property
    def allele_frequency(self) -> FloatArray:
        """The frequency of each marker's counted allele."""
        return self.stats.mean / self.ploidy

    @property
    def maf(self) -> FloatArray:
        """The minor allele frequency of each marker."""
        total_copies = np.maximum(self.stats.call_count, 1) * self.ploidy
        counted_copies = self.stats.mean * self.stats.call_count
        if self.has_hard_calls:  # Rounding makes 5 of 100 copies exactly 0.05 for either allele.
            counted_copies = np.round(counted_copies)
        return np.minimum(counted_copies, total_copies - counted_copies) / total_copies

    @property
    def missing_rate(self) -> FloatArray:
        """The fraction of lines without a call, for each marker."""
        return (self.n_lines - self.stats.call_count) / self.n_lines

    def to_frame(self) -> pd.DataFrame:
        """Return the dosages as a labelled lines x markers frame, with NaN for missing calls."""
        calls = self.read_calls()
        values = np.where(self.is_missing(calls), np.float32("nan"), calls)
        return pd.DataFrame(values.T, index=self.line_ids, columns=self.markers.index)


def _validate_labels(labels: pd.Index, kind: str) -> None:
    if labels.empty:
        raise InputError("empty_genotypes", t"The genotypes contain no {kind}. Check that this is the right file.")
    if labels.has_duplicates:
        duplicates = labels[labels.duplicated()].unique()
        raise InputError(
            "duplicate_labels", t"Each {kind} must be unique. Rename or remove the duplicates of {duplicates:items}."
        )


def _to_sorted_indices(selection: Any, length: int) -> IntArray:
    """Convert the indices or mask `selection` over `length` elements to sorted unique indices."""
    mask = np.zeros(length, dtype=bool)
    if len(selection):
        mask[np.asarray(selection)] = True
    return np.flatnonzero(mask)


def _build_marker_table(markers: Any) -> pd.DataFrame:
    """Normalize `markers` to a frame with `MARKER_COLUMNS`, in the input order."""
    table = markers if isinstance(markers, pd.DataFrame) else pd.DataFrame(index=pd.Index(markers))
    second_positions = {name: table[name].to_numpy(dtype=float) for name in SECOND_POSITION_COLUMNS if name in table}
    table = table.reindex(columns=MARKER_COLUMNS)
    position = table["position"].to_numpy(dtype=float)
    is_placed = table["chromosome"].notna().to_numpy() & np.isfinite(position)
    codes, labels = pd.factorize(table["chromosome"].astype(object).where(is_placed))
    names = [str(label) for label in labels]
    chromosome = pd.Categorical.from_codes(codes, names).reorder_categories(sort_naturally(names), ordered=True)
    alleles = {name: pd.Categorical(table[name]) for name in MARKER_COLUMNS[2:]}
    return pd.DataFrame(
        {"chromosome": chromosome, "position": np.where(is_placed, position, np.nan), **alleles, **second_positions},
        index=pd.Index([str(name) for name in table.index.tolist()], name="marker", dtype=object),
    )


def _compute_map_order(table: pd.DataFrame) -> IntArray:
    """Return the permutation that sorts `table` by chromosome, position and name, with unplaced markers last."""
    codes = table["chromosome"].array.codes.astype(np.int64)
    tied_rows = np.flatnonzero(table.duplicated(["chromosome", "position"], keep=False))
    names = table.index.to_numpy()
    name_rank = np.zeros(len(table), dtype=np.int64)
    name_rank[sorted(tied_rows, key=lambda row: get_natural_sort_key(names[row]))] = np.arange(len(tied_rows))
    return np.lexsort((name_rank, table["position"].fillna(0), np.where(codes < 0, len(table), codes)))


def _pack_phase(source: np.ndarray, marker_order: IntArray, line_order: IntArray, calls: np.ndarray) -> _Storage | None:
    """Reorder the markers x lines `source` to match `calls`. Return None if no heterozygous call is phased."""
    if source.shape != calls.shape:
        raise InputError("phase_shape_mismatch", t"`phase` must have the shape of the dosages, got {source.T.shape}.")
    values = np.sign(source).astype(np.int8, copy=False)[marker_order].take(line_order, axis=1)
    values *= (calls > 0.5) & (calls < 1.5)
    values.flags.writeable = False
    return _Storage(values) if values.any() else None


def _pack_dosages(source: np.ndarray, marker_order: IntArray, line_order: IntArray, ploidy: int) -> np.ndarray:
    """Reorder the markers x lines `source` into a read-only array: int8 if all values are integers, else float32."""
    step = max(_BLOCK_ELEMENTS // source.shape[1], 64)
    starts = range(0, len(source), step)
    has_integer_dtype = source.dtype.kind in "iub"
    is_integral = has_integer_dtype or not any((source[start : start + step] % 1 > 0).any() for start in starts)
    values = np.empty(source.shape, dtype=np.int8 if is_integral else np.float32)
    is_sorted = bool((np.diff(line_order) > 0).all())
    for start in starts:
        check_cancelled()
        chunk = source[marker_order[start : start + step]]
        if (is_invalid := (chunk < (MISSING_CALL if has_integer_dtype else 0)) | (chunk > ploidy)).any():
            invalid_values = np.unique(chunk[is_invalid]).tolist()
            raise InputError(
                "dosage_out_of_range",
                t"Dosages must be between 0 and the ploidy ({ploidy}), got {invalid_values:items}. "
                t"Set {Option('ploidy')}, or mark those calls as missing.",
            )
        if is_integral and not has_integer_dtype:
            chunk = np.nan_to_num(chunk, copy=False, nan=MISSING_CALL)
        values[start : start + step] = chunk if is_sorted else chunk.take(line_order, axis=1)
    values.flags.writeable = False
    return values
