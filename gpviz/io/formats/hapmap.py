"""HapMap files: eleven metadata columns per marker, then its calls as two letters or one IUPAC code."""

from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.formats.matrix import read_layout
from gpviz.io.formats.matrix_layout import Layout
from gpviz.io.tables.headings import expand_names, normalize_heading
from gpviz.io.tables.table import Table

_FIXED_COLUMNS = expand_names("rs# alleles chrom bp strand assembly# center protLSID assayLSID panel QCcode")


def recognises(table: Table) -> bool:
    keys = [normalize_heading(heading) for heading in table.header[: len(_FIXED_COLUMNS)]]
    return len(keys) == len(_FIXED_COLUMNS) and (keys[-1] == "qccode" or keys[4:7] == ["strand", "assembly", "center"])


def read(table: Table, request: ReadRequest) -> Calls:
    table = table.with_header([*_FIXED_COLUMNS, *table.header[len(_FIXED_COLUMNS) :]], table.data_start)
    layout = Layout("HapMap", 0, range(len(_FIXED_COLUMNS)), "rows")
    return read_layout(table, layout, request)
