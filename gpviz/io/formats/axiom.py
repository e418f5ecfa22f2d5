"""Axiom Analysis Suite exports and APT call files: one row per probe set, with A/B, numeric or base calls."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.formats.matrix import read_layout
from gpviz.io.formats.matrix_layout import LETTER_CODING, Layout
from gpviz.io.tables.headings import expand_names, normalize_heading
from gpviz.io.tables.table import Table

_ID_KEY = "probesetid"
_CEL_HEADING = re.compile(
    r"(.+\.(?:CEL|chp))(?:_call_code|[ _](?:forward[ _]strand[ _])?base[ _]calls?)?", re.IGNORECASE
)
# The annotation and statistics columns that an export may add after the samples.
_ANNOTATION_KEYS = expand_names(
    "affysnpid chrid chromosome start stop position physicalposition strand dbsnprsid flank allelea alleleb refallele "
    "altallele custid cr fld homfld hetso homro nclus naa nab nbb nnc hemizygous conversiontype bestprobeset "
    "bestandrecommended homhet minorallelefrequency hwpvalue callmodified probecount allelecount extendedrsid"
)
_STANDARD_HEADINGS = {"chrid": "chromosome", "chromosome": "chromosome", "allelea": "other", "alleleb": "counted"}
_STANDARD_HEADINGS |= dict.fromkeys(("start", "position", "physicalposition"), "bp")
_B_DOSAGES = {"AA": "0", "AB": "1", "BA": "1", "BB": "2"}
_NO_CALL = re.compile(r"nocall(_1)?|otv(_1)?|zerocn|-[1-4]", re.IGNORECASE)  # OTV is an off-target variant.


def count_preamble_lines(lines: Sequence[str]) -> int:
    """Return the number of comment lines before an Axiom header, or 0. APT writes hundreds."""
    index = next((index for index, line in enumerate(lines) if line and not line.lstrip('"').startswith("#")), 0)
    return index if index and normalize_heading(lines[index][:20]).startswith(_ID_KEY) else 0


def recognises(table: Table) -> bool:
    return normalize_heading(table.header[0]) == _ID_KEY and len(table.header) > 1


def read(table: Table, request: ReadRequest) -> Calls:
    """Read the calls as copies of allele B, or as bases."""
    header, keys = list(table.header), [normalize_heading(heading) for heading in table.header]
    sample_ids = {index: match[1] for index, heading in enumerate(header) if (match := _CEL_HEADING.fullmatch(heading))}
    if not sample_ids:
        start = next((index for index in range(1, len(keys)) if keys[index] not in _ANNOTATION_KEYS), len(keys))
        end = next((index for index in range(start, len(keys)) if keys[index] in _ANNOTATION_KEYS), len(keys))
        sample_ids = {index: header[index].removesuffix("_call_code") for index in range(start, end)}
    header = [sample_ids.get(index, _STANDARD_HEADINGS.get(key, "annotation")) for index, key in enumerate(keys)]
    table = table.with_header(["marker", *header[1:]], table.data_start)
    layout = Layout("an Axiom export", 0, [index for index in range(len(header)) if index not in sample_ids], "rows")
    has_bases = any(re.fullmatch(r"[ACGT/-]*[CGT/][ACGT/-]*", text.upper()) for text in set(layout.sample_calls(table)))

    def translate_call(text: str) -> str:
        return "" if _NO_CALL.fullmatch(text) else text if has_bases else _B_DOSAGES.get(text.upper(), text)

    layout = replace(layout, coding=LETTER_CODING if has_bases else "dosage", translate_call=translate_call)
    calls = read_layout(table, layout, request)
    if has_bases or "counted_allele" in calls.markers:
        return calls
    return replace(calls, markers=calls.markers.assign(counted_allele="B", other_allele="A"))
