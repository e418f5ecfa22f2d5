"""Classification of the columns of a genotype table as IDs, map, other metadata or calls."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string.templatelib import Template

from gpviz.errors import InputError
from gpviz.io.coding.alleles import parse_call
from gpviz.io.coding.codings import ALLELE_PAIR_DOSAGES
from gpviz.io.maps.marker_map import has_map_columns, is_map_heading
from gpviz.io.tables import headings
from gpviz.io.tables.sniffing import is_row_numbering
from gpviz.io.tables.table import Table, create_no_rows_error
from gpviz.io.tables.values import is_missing, is_number, parse_numbers

NO_TEMPLATE_CONTROL = "NTC"
"""The sample name of a control well without DNA."""

GENERIC_LAYOUT_FORMAT = "a table"
LETTER_CODING = "letters"

_ID_KEYS = frozenset(headings.MARKER + headings.ID + ("subjectid",))
_METADATA_KEYS = frozenset(
    headings.expand_names("maf freq frequency allelefreq allelefrequency pic heterozygosity hwe missing missingrate")
    + headings.expand_names("qual callrate fid pat mat sex phenotype")
    + headings.expand_names("plate well masterplate masterwell", "id")
).union(headings.GROUP, headings.REMARK)
_TEXT_METADATA_KEYS = frozenset(  # Above a column of numbers, these headings are line IDs.
    headings.expand_names("alleles allele allele1 allele2 allelea alleleb major minor strand filter info format")
    + headings.expand_names("assembly center protlsid assaylsid panel panellsid qccode")
).union(headings.COUNTED_ALLELE, headings.OTHER_ALLELE)
_EDGE_COLUMNS = 60  # The number of columns at each end of a table that may hold metadata.
_MAX_SAMPLED_COLUMNS = 300
_CARDINALITY_THRESHOLD = 8  # Calls have fewer unique values than this, and IDs have more.


@dataclass(frozen=True)
class Layout:
    """The roles of the columns of a genotype table."""

    format: str  # The name of the format, for the receipt.
    label: int  # The index of the column that names the rows.
    about: Sequence[int]  # The indices of all metadata columns, including `label`. The other columns hold calls.
    markers_in: str | None = None  # "rows" or "columns", if the format or the headings determine it.
    coding: str | None = None  # The coding of numeric calls, or `LETTER_CODING`, if the format determines it.
    translate_call: Callable[[str], str] | None = None  # Rewrites the text of a call in a standard form.
    columns_per_call: int = 1  # 2 if each allele has a column.

    def list_call_columns(self, table: Table) -> list[int]:
        metadata_columns = set(self.about)
        return [index for index, heading in enumerate(table.header) if heading and index not in metadata_columns]

    def sample_calls(self, table: Table) -> list[str]:
        """Return the non-missing calls in the first rows and columns of `table`."""
        columns = self.list_call_columns(table)[:_MAX_SAMPLED_COLUMNS]
        cells = [row[index] for row in _list_call_rows(table) for index in columns]
        missing_cells = set(filter(is_missing, set(cells)))
        return [cell for cell in cells if cell not in missing_cells]


def create_format_error(code: str, file_name: str, reason: Template) -> InputError:
    """Create an error that gives the `reason` why a file is not readable as genotypes, and lists the formats."""
    return InputError(
        code,
        t"'{file_name}' is not a genotype file that gpviz reads. {reason} Supply a VCF, HapMap, PLINK (bed, ped or "
        t"raw), Flapjack, KASP, DArT, Illumina, Axiom or R/qtl file, or a table of numbers or letters with line IDs "
        t"and marker names.",
    )


def detect_layout(table: Table) -> Layout:
    """Classify the columns of `table` by their headings and first cells."""
    header, rows = table.header, _list_call_rows(table)
    if not rows:
        raise create_no_rows_error(table.name)
    edge_indices = sorted({*range(len(header))[:_EDGE_COLUMNS], *range(len(header))[-_EDGE_COLUMNS:]})
    columns = {index: [row[index] for row in rows] for index in edge_indices}
    is_numeric = is_mostly_numeric(
        [cell for index in edge_indices[len(edge_indices) // 2 :] for cell in columns[index]]
    )
    metadata_columns = [
        index for index in edge_indices if _is_metadata_column(header[index], columns[index], is_numeric)
    ]
    unique_count = len(set(columns[0]))
    has_few_values = len(rows) >= _CARDINALITY_THRESHOLD and unique_count < min(_CARDINALITY_THRESHOLD, len(rows) / 2)
    starts_with_calls = (has_few_values or (metadata_columns and unique_count < len(rows))) and _are_calls(columns[0])
    if 0 not in metadata_columns and not starts_with_calls:
        metadata_columns.insert(0, 0)
    metadata_header = [header[index] for index in metadata_columns]
    marker_axis = None
    if has_map_columns(metadata_header) or headings.find_heading(metadata_header, ["alleles"]) is not None:
        marker_axis = "rows"
    elif list_map_row_labels(table) or header[0].casefold() == "<marker>":  # TASSEL's numeric genotypes.
        marker_axis = "columns"
    candidates = {index: columns[index] for index in metadata_columns if _can_hold_ids(header[index])}
    label_column = find_label_column(candidates, header, marker_axis == "rows")
    layout = Layout(GENERIC_LAYOUT_FORMAT, label_column or 0, metadata_columns, marker_axis)
    _validate_layout(table, layout, list(columns.values()))
    if label_column is None:
        raise InputError(
            "no_id_column",
            t"'{table.name}' has no column of IDs. Put the name of each line or marker first in its row.",
            file_name=table.name,
        )
    return layout


def _validate_layout(table: Table, layout: Layout, edge_columns: list[list[str]]) -> None:
    """Raise `InputError` unless the call columns of `layout` hold one genotype call per cell, under a header."""
    file_name, header = table.name, table.header
    call_header = [header[index] for index in layout.list_call_columns(table)]
    call_counts = Counter(layout.sample_calls(table))
    valid_count = sum(count for cell, count in call_counts.items() if is_call(cell))
    if (not call_counts and len(call_header) <= _MAX_SAMPLED_COLUMNS) or valid_count < 0.6 * call_counts.total():
        invalid_calls = Counter(cell for column in edge_columns[1:] for cell in column if not is_call(cell))
        if len(header) > _CARDINALITY_THRESHOLD > len(invalid_calls) > 0:
            reason = t"Calls such as {invalid_calls:items 3} must be rewritten as letters (AG) or numbers (0, 1, 2)."
            raise create_format_error("invalid_calls", file_name, reason)
        raise create_format_error("not_genotypes", file_name, t"Its first row is {header:items 4}.")
    metadata_header = [header[index] for index in layout.about]
    id_columns = [headings.find_heading(metadata_header, keys) for keys in (headings.MARKER, headings.LINE)]
    if len(call_header) < _CARDINALITY_THRESHOLD and None not in id_columns:
        reason = t"It has one row per call, but no column headed 'call'."
        raise create_format_error("long_table_without_calls", file_name, reason)
    if len(set(call_header)) < _CARDINALITY_THRESHOLD < len(call_header) and _are_calls(call_header):
        raise InputError("no_header", t"'{file_name}' has no header. Add a first row that names each marker or line.")


def _can_hold_ids(heading: str) -> bool:
    return not is_map_heading(heading) and headings.normalize_heading(heading) not in _TEXT_METADATA_KEYS


def find_label_column(candidates: dict[int, list[str]], header: Sequence[str], has_marker_rows: bool) -> int | None:
    """Return the index of the ID column: by heading, or else the first with unique cells that are not row numbers."""
    non_empty = [index for index, cells in candidates.items() if any(cells)]
    keys = headings.MARKER if has_marker_rows else ("iid", "subjectid", *headings.LINE, *headings.MARKER)
    if (match := headings.find_heading([header[index] for index in non_empty], keys + headings.ANY_ID)) is not None:
        return non_empty[match]
    unique = [index for index in non_empty if len(set(candidates[index])) == len(candidates[index])]
    preferred = [index for index in unique if header[index] or not is_row_numbering(candidates[index])]
    map_columns = [index for index, heading in enumerate(header[:_EDGE_COLUMNS]) if is_map_heading(heading)]
    return next(iter(preferred or unique or (map_columns if has_marker_rows else non_empty)), None)


def is_call(text: str) -> bool:
    """Return True if `text` could be a letter call, a numeric call or a missing call."""
    numbers = parse_numbers([text.replace(",", ".")])
    return parse_call(text) is not None or any(abs(number) < 10 or number in ALLELE_PAIR_DOSAGES for number in numbers)


def _are_calls(cells: Sequence[str]) -> bool:
    return all(map(is_call, set(cells)))


def is_mostly_numeric(cells: Sequence[str]) -> bool:
    """Return True if at least half of the calls are numbers, ignoring `0` and `00`, which may mean a missing call."""
    counts = {
        cell: count for cell, count in Counter(cells).items() if cell not in ("0", "00") and parse_call(cell) != ()
    }
    return 2 * sum(count for cell, count in counts.items() if is_number(cell)) >= sum(counts.values())


def _is_metadata_column(heading: str, cells: Sequence[str], is_numeric_table: bool) -> bool:
    key = headings.normalize_heading(heading)
    if not heading or is_map_heading(heading) or key in _ID_KEYS or key in _METADATA_KEYS:
        return True
    if key in _TEXT_METADATA_KEYS and not (is_numeric_table and any(map(is_number, cells))):
        return True
    unique_cells = set(cells)
    if not is_numeric_table:
        numbers = set(filter(is_number, unique_cells))
        if len(numbers) > 1 and not any(map(parse_call, unique_cells - numbers)):
            return True  # A numeric score in a table of letters.
    non_calls = {
        cell for cell in unique_cells if not is_call(cell) or (is_numeric_table and cell.isalpha() and parse_call(cell))
    }
    is_missing_code = len(non_calls) == 1 and is_number(min(non_calls))  # For example, -99 in a line with few calls.
    non_call_count = sum(cell in non_calls for cell in cells)
    return not is_missing_code and (2 * non_call_count > len(cells) or 0 < non_call_count == sum(map(bool, cells)))


def list_map_row_labels(table: Table) -> list[str]:
    """Return the labels of the chromosome and position rows directly below the header, if there are any."""
    rows = table.top_rows[table.data_start : table.data_start + 3]
    labels = [row[0] for row in rows]
    row_count = next((index for index, label in enumerate(labels) if not is_map_heading(label)), len(labels))
    return labels[:row_count] if has_map_columns(labels[:row_count]) else []


def _list_call_rows(table: Table) -> list[list[str]]:
    return table.sample_rows[len(list_map_row_labels(table)) :]
