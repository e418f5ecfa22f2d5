"""Tables with two columns for each marker, one for each allele, as GenAlEx and STRUCTURE use."""

import re
from dataclasses import replace

from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.formats.matrix import read_layout
from gpviz.io.formats.matrix_layout import LETTER_CODING, Layout, find_label_column
from gpviz.io.maps.marker_map import has_map_columns
from gpviz.io.tables.table import Table
from gpviz.io.tables.values import is_missing

_ALLELE_SUFFIX = re.compile(r"[._ -]?(allele|a)[._ -]?[12]$|[._ -][12ab]$|(?<=[0-9])[ab]$", re.IGNORECASE)
_ALLELE = re.compile(r"[A-Za-z+]|[0-9]+|-9")
_MAX_METADATA_COLUMNS = 12
_MAX_SAMPLED_COLUMNS = 200


def _get_pair_name(first: str, second: str) -> str:
    """Return the name that two headings share, as in `m, m`, `m, m.1`, `m_1, m_2` or `m` and a blank, or else ""."""
    second_stem = _ALLELE_SUFFIX.sub("", second)
    if second in ("", first) or second_stem == first:
        return first
    return second_stem if second_stem == _ALLELE_SUFFIX.sub("", first) else ""


def _find_first_pair(table: Table) -> int | None:
    """Return the index from which all headings are paired and all cells are single alleles, or None."""
    header, rows = table.header, table.sample_rows
    start = len(header)
    while start > 2 and _get_pair_name(*header[start - 2 : start]):
        start -= 2
    if len(header) - start < 4 or start > _MAX_METADATA_COLUMNS:
        return None
    end = start + _MAX_SAMPLED_COLUMNS
    pairs = {pair for row in rows for pair in zip(row[start:end:2], row[start + 1 : end : 2], strict=True)}
    symbols = {cell for pair in pairs for cell in pair if not is_missing(cell)}
    # Among alleles 1 and 2, 0 is a missing call and has no partner. Among dosages, it has.
    are_dosages = {"0", "1", "2"} <= symbols and any(pair.count("0") == 1 for pair in pairs)
    has_second_alleles = any(not is_missing(second) for _, second in pairs)
    return start if has_second_alleles and not are_dosages and all(map(_ALLELE.fullmatch, symbols)) else None


def recognises(table: Table) -> bool:
    return _find_first_pair(table) is not None


def normalize_allele_pair(text: str) -> str:
    """Convert two alleles that a space separates to a call, which is empty if either is missing."""
    alleles = text.split(" ")
    return "" if any(is_missing(allele) or allele == "-9" for allele in alleles) else "/".join(alleles)


def read(table: Table, request: ReadRequest) -> Calls:
    header, start = table.header, _find_first_pair(table)
    assert start is not None
    names = [_get_pair_name(*header[index : index + 2]) for index in range(start, len(header), 2)]
    has_marker_rows = has_map_columns(header[:start])  # Then each line has two columns.
    candidates = {index: [row[index] for row in table.sample_rows] for index in range(start)}
    label = find_label_column(candidates, header, has_marker_rows) or 0
    missing_codes = request.options.missing_call_codes

    def translate_call(text: str) -> str:
        return normalize_allele_pair(text) if missing_codes.isdisjoint(text.casefold().split()) else ""

    layout = Layout("a table with one column per allele", label, range(start), "rows" if has_marker_rows else None)
    layout = replace(layout, coding=LETTER_CODING, translate_call=translate_call, columns_per_call=2)
    table = table.with_header([*header[:start], *(name for name in names for _ in range(2))], table.data_start)
    return read_layout(table, layout, replace(request, default_marker_axis="columns"))
