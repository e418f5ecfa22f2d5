"""Detection of whether a table has its markers in rows or in columns."""

import re
from collections.abc import Collection, Sequence
from string.templatelib import Template

import numpy as np

from gpviz.errors import InputError
from gpviz.io.calls import ReadRequest, to_float_dosages
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.tables import headings
from gpviz.messages import Option

# A name that says "SNP" or "marker", an rs number, or a chromosome with a position in bp.
_MARKER_NAME = re.compile(r"snp|marker|^(m|rs)[0-9]+$|^[a-z]*[0-9]+[a-z]?[_:][0-9]{6,}", re.IGNORECASE)
_SAMPLE_SIZE = 1000
# Markers differ in allele frequency by this fraction of the variance, and by this multiple of what lines do.
_MIN_MARKER_VARIANCE, _MIN_VARIANCE_RATIO = 0.1, 5


def detect_marker_axis(
    values: np.ndarray, rows: Sequence[str], columns: Sequence[str], corner: str, request: ReadRequest, file_name: str
) -> tuple[str, Template]:
    """Return "rows" or "columns", and the evidence, or ask. `values` are dosages or call indices."""
    if list(rows) == list(columns) and not all(map(str.isdigit, rows)):
        raise InputError(
            "kinship_matrix_as_genotypes",
            t"'{file_name}' has the same names on its rows and columns, like a kinship matrix. Supply the calls.",
        )
    if request.options.markers_in:
        return request.options.markers_in, t"as specified"
    if axis := _select_axis(*_match_names(request.known_markers, rows, columns)):
        return axis, t"as the marker names show"
    if axis := _select_axis(*_match_names(request.get_known_lines(), columns, rows)):
        return axis, t"as the line IDs show"
    if axis := _select_axis(_are_marker_names(rows), _are_marker_names(columns)):
        return axis, t"as the marker names show"
    corner_key = headings.normalize_heading(corner)
    heading_axis = _select_axis(corner_key in headings.MARKER, corner_key in headings.LINE)
    if request.default_marker_axis:
        return heading_axis or request.default_marker_axis, t"by default; otherwise set {Option('markers_in')}"
    sample = to_float_dosages(values[:: len(rows) // _SAMPLE_SIZE + 1, :: len(columns) // _SAMPLE_SIZE + 1])
    first, second = _compute_row_variance_fraction(sample), _compute_row_variance_fraction(sample.T)
    if max(first, second) > max(_MIN_MARKER_VARIANCE, _MIN_VARIANCE_RATIO * min(first, second)):
        frequency_axis = "rows" if first > second else "columns"
        return frequency_axis, t"as the allele frequencies show"
    if heading_axis:
        return heading_axis, t"as the heading '{corner}' shows; otherwise set {Option('markers_in')}"
    choices = [Choice("rows", f"'{rows[0]}' is a marker"), Choice("columns", f"'{columns[0]}' is a marker")]
    evidence = t"'{file_name}' could have its markers in rows ({rows:items 3}) or in columns ({columns:items 3})."
    ask_question(Question("markers_in", choices, evidence, code="ambiguous_orientation"))
    return "rows" if len(rows) > len(columns) else "columns", t"provisionally"


def _select_axis(has_marker_rows: bool, has_marker_columns: bool) -> str | None:
    return None if has_marker_rows == has_marker_columns else "rows" if has_marker_rows else "columns"


def _match_names(known_names: Collection[str], *axes: Sequence[str]) -> list[bool]:
    """Return for each of `axes` whether it shares names with `known_names`.

    Small integers occur in any table, so they count only if they cover most of the axis.
    """
    known_names, results = set(known_names), []
    for names in axes:
        shared_names = known_names.intersection(names)
        text_count = sum(not name.isdigit() or len(name) > 3 for name in shared_names)
        results.append(10 * text_count > min(len(names), len(known_names)) or 2 * len(shared_names) > len(names))
    return results


def _are_marker_names(names: Sequence[str]) -> bool:
    sample = names[:: len(names) // 100 + 1]
    return 2 * sum(bool(_MARKER_NAME.search(name)) for name in sample) > len(sample)


def _compute_row_variance_fraction(values: np.ndarray) -> float:
    """Return the between-row fraction of the variance in excess of chance, plus a floor for sampling error."""
    is_called = ~np.isnan(values)
    deviations = np.where(is_called, values - np.nansum(values, dtype=float) / max(is_called.sum(), 1), 0)
    if not (total := float(np.square(deviations).sum())):
        return 1.0
    fraction = float((deviations.sum(axis=1) ** 2 / np.maximum(is_called.sum(axis=1), 1)).sum()) / total
    return max(fraction - 1 / values.shape[1], 0) + 0.01 + 4 * (max(values.shape) ** 0.5) / values.size
