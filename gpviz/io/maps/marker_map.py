"""Readers for marker maps, in a separate file or in the columns of a genotype table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.genotypes import MapUnit
from gpviz.errors import InputError
from gpviz.io.calls import Calls
from gpviz.io.id_matching import match_identifiers
from gpviz.io.maps.units import BASES_PER_UNIT, MAX_CHROMOSOME_CM, infer_unit, validate_max_position
from gpviz.io.questions import mark_applied
from gpviz.io.read_options import ReadOptions
from gpviz.io.tables import headings
from gpviz.io.tables.table import Table, open_table
from gpviz.io.tables.values import NumberParser, is_missing, is_number, strip_decimal_zero
from gpviz.messages import Note

MAP_TOPIC = "Map"
BIM_COLUMNS = ["chromosome", "marker", "cM", "bp", "counted_allele", "other_allele"]

# In order of preference. The empty key is for headings that specify no unit.
_POSITION_KEYS_BY_UNIT = {
    "bp": headings.POSITION_BP,
    "": headings.POSITION,
    "kb": headings.POSITION_KB,
    "Mb": headings.POSITION_MB,
    "cM": headings.POSITION_CM,
}
_POSITION_KEYS = sum(_POSITION_KEYS_BY_UNIT.values(), ())
_UNPLACED_LABEL = re.compile(
    r"(chromosome|chrom|chr|.*ch|lg)?[ _.-]?(0+|u|un|unk|unkn|unknown|unmapped|unplaced|unanchored|unassigned|-9|-1)"
    r"|chrun[_.].*",
    re.IGNORECASE,
)
_UNIT_ALIASES = {"bp": "bp", "kb": "kb", "kbp": "kb", "mb": "Mb", "mbp": "Mb", "cm": "cM"}


@dataclass(frozen=True, eq=False)
class MarkerMap:
    """Chromosomes, positions and alleles by marker name."""

    markers: pd.DataFrame  # The chromosome of an unplaced marker is None.
    unit: MapUnit
    description: str = ""  # The source and the unit, for the receipt. Empty if there are no positions.

    def create_note(self) -> Note:
        return Note("map_format", MAP_TOPIC, t"{self.description}.", unit=self.unit)

    def with_source(self, source_description: str) -> MarkerMap:
        """Return a copy whose `description` starts with `source_description`."""
        return replace(self, description=f"{source_description}; {self.description}")


def read_map(source: Any, options: ReadOptions) -> MarkerMap:
    """Read a table of marker, chromosome and position, with or without a header."""
    table = assign_map_headings(open_table(source, role="map"))
    header, frame = table.header, table.frame
    name_column = headings.find_heading(header, headings.MARKER + headings.ANY_ID)
    if name_column is None:
        name_column = next(
            (index for index, heading in enumerate(header) if heading and not is_map_heading(heading)), 0
        )
        name_column = 0 if frame[name_column].duplicated().any() else name_column
    marker_names = frame[name_column].tolist()
    if headings.normalize_heading("".join(table.top_rows[0])) == "fjfilemap" and "position" in header:
        positions = pd.to_numeric(frame[header.index("position")], errors="coerce")
        if positions.max() < MAX_CHROMOSOME_CM:  # Flapjack's positions are in cM or bp.
            header = ["cM" if heading == "position" else heading for heading in header]
    marker_map = parse_map_columns(marker_names, frame.set_axis(header, axis=1), table.name, options, table.separator)
    return marker_map.with_source(f"'{table.name}', {table.description}")


def assign_map_headings(table: Table) -> Table:
    """Return `table` with chromosome and position headings: its own, or those of a conventional column order."""
    if has_map_columns(table.header):
        return table
    header = [_simplify_position_heading(heading) for heading in table.header]
    if has_map_columns(header):
        return table.with_header(header, table.data_start)
    is_headerless = any(map(is_number, table.header[1:]))
    data_table = table.with_generated_header() if is_headerless else table
    columns = list(zip(*(row for row in data_table.sample_rows if row[-1]), strict=True))
    is_numeric = [all(is_number(cell) or is_missing(cell) for cell in column) for column in columns]
    if len(columns) in (4, 6) and is_numeric[2] and is_numeric[3] and is_headerless:
        return data_table.with_header(BIM_COLUMNS[: len(columns)], data_table.data_start)
    if len(columns) == 3 and is_numeric[2]:
        unique_counts = [len(set(column)) for column in columns]
        if unique_counts[1] > unique_counts[0] and not is_numeric[1]:
            header = ["chromosome", "marker", "position"]
        elif is_numeric[1] and unique_counts[1] > 2 * unique_counts[2]:
            header = ["marker", "position", "chromosome"]
        else:
            header = ["marker", "chromosome", header[2] if is_map_heading(header[2]) else "position"]
        return data_table.with_header(header, data_table.data_start)
    file_name = table.name
    raise InputError(
        "invalid_map",
        t"'{file_name}' is not recognised as a map: its first row is {table.header:items 6}. "
        t"A map has the columns marker, chromosome and position.",
    )


def _simplify_position_heading(heading: str) -> str:
    """Return `position <unit>` if `heading` contains exactly one unit, and otherwise `heading`."""
    units = [_UNIT_ALIASES[word] for word in headings.split_words(heading.casefold()) if word in _UNIT_ALIASES]
    return f"position {units[0]}" if len(units) == 1 else heading


def has_map_columns(header: Sequence[str]) -> bool:
    """Return True if `header` has both a chromosome and a position heading."""
    return all(headings.find_heading(header, keys) is not None for keys in (headings.CHROMOSOME, _POSITION_KEYS))


def is_map_heading(heading: str) -> bool:
    return headings.normalize_heading(heading) in headings.CHROMOSOME + _POSITION_KEYS


def parse_map_columns(
    marker_names: Sequence[str], frame: pd.DataFrame, file_name: str, options: ReadOptions, separator: str = ""
) -> MarkerMap:
    """Parse the chromosome, position and allele columns of `frame`, which holds text and has one row per marker."""
    header = list(frame.columns)
    markers = pd.DataFrame(index=pd.Index(marker_names, dtype=object))
    # In PLINK's .traw format, which has a COUNTED column, ALT is the other allele.
    is_traw = headings.find_heading(header, ["counted"]) is not None
    other_keys = (*headings.OTHER_ALLELE, "alt") if is_traw else headings.OTHER_ALLELE
    for label, keys in (("counted_allele", headings.COUNTED_ALLELE), ("other_allele", other_keys)):
        if (column_index := headings.find_heading(header, keys)) is not None:
            markers[label] = _parse_labels(frame.iloc[:, column_index], lambda allele: allele in ("", "0", ".", "NA"))
    if not has_map_columns(header):
        return MarkerMap(markers, "bp")
    mark_applied("map_unit", "decimal")
    chromosomes = _parse_labels(frame.iloc[:, headings.find_heading(header, headings.CHROMOSOME)], _is_unplaced)
    parser = NumberParser(frame, file_name, decimal=options.decimal, separator=separator)
    positions, file_unit = _parse_positions(frame, parser, file_name, options.map_unit)
    unit, evidence = options.map_unit or file_unit, ""
    if not unit:
        unit, evidence = infer_unit(chromosomes, positions, marker_names, file_name)
    validate_max_position(np.nanmax(positions, initial=0), unit, file_name)
    if unit in BASES_PER_UNIT:
        positions = np.round(positions * BASES_PER_UNIT[unit])
    is_placed = np.isfinite(positions) if unit == "cM" else positions > 0  # PLINK and VCF use 0 bp for unknown.
    chromosomes[~is_placed] = None
    second_unit = "bp" if unit == "cM" else "cM"
    column_index = headings.find_heading(header, _POSITION_KEYS_BY_UNIT[second_unit])
    if column_index is not None and file_unit != second_unit and (texts := frame.iloc[:, column_index]).nunique() > 1:
        markers[second_unit] = parser.parse_column(texts)  # PLINK fills an unused column with 0.
    return MarkerMap(
        markers.assign(chromosome=chromosomes, position=positions),
        "cM" if unit == "cM" else "bp",
        f"positions in {unit}, inferred from {evidence}" if evidence else f"positions in {unit}",
    )


def _is_unplaced(text: str) -> bool:
    return is_missing(text) or _UNPLACED_LABEL.fullmatch(text) is not None


def _parse_labels(column: pd.Series, is_null: Callable[[str], bool]) -> np.ndarray:
    codes, labels = pd.factorize(column)
    return np.array([None if is_null(label) else strip_decimal_zero(label) for label in labels], dtype=object)[codes]


def _parse_positions(
    frame: pd.DataFrame, parser: NumberParser, file_name: str, preferred_unit: str | None
) -> tuple[np.ndarray, str]:
    """Return the preferred position column that has a positive value, and its unit, which is empty if unspecified."""
    for unit in sorted(_POSITION_KEYS_BY_UNIT, key=lambda unit: unit != preferred_unit):
        if (column_index := headings.find_heading(frame.columns, _POSITION_KEYS_BY_UNIT[unit])) is None:
            continue
        texts = frame.iloc[:, column_index]
        positions = parser.parse_column(texts)
        if invalid_cells := [text for text in texts[np.isnan(positions)].unique() if not _is_unplaced(text)]:
            raise InputError(
                "invalid_positions",
                t"The positions in '{file_name}' include {invalid_cells:items}. "
                t"Each must be a number, or empty if it is unknown.",
            )
        if (positions > 0).any():
            unit_suffix = texts.iloc[np.nanargmax(positions)].lstrip("0123456789., ").casefold()
            return positions, unit or _UNIT_ALIASES.get(unit_suffix, "")
    return np.full(len(frame), np.nan), "bp"


def apply_map(calls: Calls, marker_map: MarkerMap, match_ids: str | None = None) -> Calls:
    """Join `marker_map` to `calls` by marker name, replacing any positions from the genotype file."""
    mark_applied("match_ids")
    map_table = marker_map.markers[marker_map.markers.index != ""]
    if map_table.index.has_duplicates:
        map_table = map_table[~map_table[["chromosome", "position"]].reset_index().duplicated().to_numpy()]
    conflicting_names = map_table.index[map_table.index.duplicated()].unique()
    map_table = map_table.drop(index=conflicting_names)
    marker_names, map_names = calls.markers.index, map_table.index.append(conflicting_names)
    id_match = match_identifiers(
        map_names, marker_names, match_ids=match_ids, id_kind="marker names", location=t"the map"
    )
    aligned = (map_table.rename(index=id_match.renames) if id_match.renames else map_table).reindex(marker_names)
    columns = [column for column in aligned if column in ("chromosome", "position") or column not in calls.markers]
    markers = calls.markers.assign(**{column: aligned[column].to_numpy() for column in columns})
    markers = markers.drop(columns=marker_map.unit, errors="ignore")
    if calls.map_unit != marker_map.unit and "position" in calls.markers and calls.map_unit not in markers:
        markers[calls.map_unit] = calls.markers["position"].where(calls.markers["chromosome"].notna()).to_numpy()
        markers = markers if markers[calls.map_unit].notna().any() else markers.drop(columns=calls.map_unit)
    notes = [*calls.notes, marker_map.create_note(), *id_match.create_notes(MAP_TOPIC, "are unplaced")]
    if len(conflicting_names):
        text = t"Markers with two different positions are unplaced: {conflicting_names:items}."
        notes.append(Note("conflicting_positions", MAP_TOPIC, text, is_warning=True))
    return replace(calls, markers=markers, map_unit=marker_map.unit, notes=notes)
