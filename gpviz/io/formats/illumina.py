"""Illumina GenomeStudio final reports, with one row per call or as a matrix of markers x samples."""

from gpviz.errors import InputError
from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.formats import long
from gpviz.io.formats.matrix import read_layout
from gpviz.io.formats.matrix_layout import LETTER_CODING, Layout
from gpviz.io.tables.headings import normalize_heading
from gpviz.io.tables.table import Table, open_section

_FORMAT_NAME = "an Illumina final report"


def recognises(table: Table) -> bool:
    return any(row[0].casefold() == "[header]" for row in table.top_rows[:10])


def open_data_section(table: Table) -> Table:
    if (section := open_section(table, "data")) is None:
        raise InputError(
            "report_without_calls", t"'{table.name}' has no [Data] section. Export a final report from GenomeStudio."
        )
    return section.with_header_row(0)


def read(table: Table, request: ReadRequest) -> Calls:
    """Read the [Data] section `table`."""
    if long.has_columns(table):
        header = ["bp" if normalize_heading(heading) == "position" else heading for heading in table.header]
        return long.read(table.with_header(header, table.data_start), request, _FORMAT_NAME)
    if "sampleid" in map(normalize_heading, table.header):
        raise InputError(
            "report_without_calls",
            t"'{table.name}' has no allele columns. Export it with SNP Name, Sample ID, Allele1 and Allele2.",
        )
    # In the matrix layout, a call may be followed by its score, as in `AG|0.93`.
    layout = Layout(_FORMAT_NAME, 0, [0], "rows", LETTER_CODING, lambda text: text.partition("|")[0])
    return read_layout(table, layout, request)
