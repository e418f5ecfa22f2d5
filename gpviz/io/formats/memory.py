"""In-memory genotypes: a DataFrame or a NumPy array."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.genotypes import MISSING_CALL
from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.coding.codings import check_coding
from gpviz.io.coding.not_markers import check_marker_scales, validate_not_markers
from gpviz.io.coding.numbers import NumberCollector
from gpviz.io.coding.orientation import detect_marker_axis
from gpviz.io.formats import matrix
from gpviz.io.maps.marker_map import is_map_heading
from gpviz.io.questions import mark_applied
from gpviz.io.tables.headings import is_id_heading
from gpviz.io.tables.table import open_table
from gpviz.io.tables.text import format_cell, normalize_text

_SOURCE_NAME = "genotypes"


def read(source: pd.DataFrame | np.ndarray, request: ReadRequest) -> Calls:
    """Read `source` with lines in rows, unless its labels, the other tables or `markers_in` indicate otherwise."""
    options, shape = request.options, source.shape
    if source.ndim != 2 or 0 in shape:
        raise InputError(
            "invalid_genotype_shape",
            t"The genotypes have shape {shape}. Pass one row per line and one column per marker.",
        )
    limits.check_shape(_SOURCE_NAME, *sorted(shape))
    request = replace(request, default_marker_axis="columns")
    frame = _label_array(source, request) if isinstance(source, np.ndarray) else source
    header = [normalize_text(format_cell(label)) for label in frame.columns]
    has_metadata = is_id_heading(header[0]) or any(map(is_map_heading, header[:4]))
    if has_metadata or frame.index.nlevels > 1 or any(dtype.kind not in "iufb" for dtype in set(frame.dtypes)):
        if isinstance(frame.index, pd.RangeIndex) and not has_metadata and not frame.iloc[:, 0].is_unique:
            frame = frame.set_axis(frame.index.astype(str))
        return matrix.read(open_table(frame, role=_SOURCE_NAME), request)
    row_labels = [normalize_text(format_cell(label)) for label in frame.index]
    validate_not_markers(options.not_markers, [*row_labels, *header], _SOURCE_NAME)
    if excluded_labels := [label for label in (*row_labels, *header) if label in options.not_markers]:
        frame = frame.iloc[~np.isin(row_labels, excluded_labels), ~np.isin(header, excluded_labels)]
        row_labels, header = (
            [label for label in axis if label not in excluded_labels] for axis in (row_labels, header)
        )
    if isinstance(source, np.ndarray) and source.dtype.kind == "i" and source.min() == MISSING_CALL < 1 < source.max():
        options = replace(options, missing_calls=(*options.missing_calls, "-1"))  # An integer array cannot hold NaN.
    collector = NumberCollector(_SOURCE_NAME, options)
    has_numpy_dtypes = all(isinstance(dtype, np.dtype) for dtype in set(frame.dtypes))
    values = frame.to_numpy() if has_numpy_dtypes else frame.to_numpy(dtype=np.float32, na_value=np.nan)
    collector.add_array(
        values.astype(np.float32) if values.dtype.kind in "bO" or values.dtype == np.float16 else values
    )
    dosages, coding, notes = collector.build_dosages(row_labels, header)
    corner = str(frame.index.name or "")
    marker_axis, evidence = detect_marker_axis(dosages, row_labels, header, corner, request, _SOURCE_NAME)
    dosages, line_ids, marker_names = (
        (dosages.T, header, row_labels) if marker_axis == "rows" else (dosages, row_labels, header)
    )
    mark_applied("ploidy", "missing_calls", "not_markers", "markers_in", "coding")
    if not check_marker_scales(dosages.T, marker_names, coding.ploidy, options):
        check_coding(dosages.T, coding, options, _SOURCE_NAME)
    return Calls(
        description=t"from Python, with markers in {marker_axis} ({evidence}); {coding.description}",
        dosages=dosages,
        line_ids=line_ids,
        markers=pd.DataFrame(index=pd.Index(marker_names, dtype=object)),
        ploidy=coding.ploidy,
        numeric_coding=coding.description,
        notes=[*notes, *matrix.create_exclusion_notes(excluded_labels)],
    )


def label_rows_by_index(table: Any, genotypes: np.ndarray, column_name: str) -> Any:
    """Use row indices as the line IDs of an unlabelled `table` of phenotypes or groups, to match `genotypes`."""
    if isinstance(table, np.ndarray | list):
        table = pd.Series(table, name=column_name) if np.ndim(table) == 1 else pd.DataFrame(table).add_prefix("trait")
    if not isinstance(table, pd.Series | pd.DataFrame) or not isinstance(table.index, pd.RangeIndex):
        return table
    if any(is_id_heading(str(heading)) for heading in getattr(table, "columns", ())):
        return table
    if (row_count := len(table)) not in (shape := genotypes.shape):
        raise InputError(
            "row_count_mismatch",
            t"The genotypes have shape {shape}, but there are {row_count:,} {column_name} rows. Pass one per line.",
        )
    return table.rename_axis("line")


def _label_array(array: np.ndarray, request: ReadRequest) -> pd.DataFrame:
    """Name the lines 0, 1, 2, ..., and the markers after `request.known_markers` if their count matches."""
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float32), np.nan)
    has_marker_rows = request.options.markers_in == "rows"
    n_lines, n_markers = array.shape[::-1] if has_marker_rows else array.shape
    has_known_names = len(request.known_markers) == n_markers
    marker_names = list(request.known_markers) if has_known_names else [f"m{j}" for j in range(n_markers)]
    line_ids = [str(i) for i in range(n_lines)]
    return pd.DataFrame(array, *((marker_names, line_ids) if has_marker_rows else (line_ids, marker_names)), copy=False)
