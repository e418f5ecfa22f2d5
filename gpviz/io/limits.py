"""Input size limits. Each is well above real use, and is checked before memory is allocated."""

from string.templatelib import Template

from gpviz.errors import InputError
from gpviz.runtime.memory import get_available_memory, require_memory

MAX_UPLOAD_BYTES = 2 * 10**9
MAX_UNPACKED_BYTES = 200 * 10**9
MAX_COMPRESSION_RATIO = 500  # Applies above MAX_ROW_BYTES. Real genotypes compress 10 to 100 times.
MAX_ROW_BYTES = 200 * 10**6
MAX_TABLE_BYTES = 500 * 10**6  # Applies to phenotypes, groups, maps and workbooks, which are held in memory.
MAX_LINES = 200_000
MAX_MARKERS = 20_000_000

BYTES_PER_TEXT_CELL = 100  # Memory for a cell that is held as a Python string.
BYTES_PER_MARKER = 5 * BYTES_PER_TEXT_CELL  # Memory for a marker's name, chromosome, position and alleles.
_ROW_ESTIMATE_TOLERANCE = 2  # The factor by which a row count extrapolated from the file's start may be too high.


def check_byte_limit(code: str, byte_count: int, max_bytes: int, subject: Template, remedy: str) -> None:
    """Raise `InputError` with `code` if `byte_count`, the size of `subject`, exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise InputError(
            code, t"{subject} is larger than the limit of {max_bytes / 1e6:,.0f} MB. {remedy}", max_bytes=max_bytes
        )


def check_upload_size(byte_count: int, file_name: str | None = None) -> None:
    """Raise `upload_too_large` if `byte_count` exceeds `MAX_UPLOAD_BYTES`."""
    subject = t"The upload '{file_name}'" if file_name else t"The upload"
    remedy = "Compress it with gzip, or pass its path on the command line."
    check_byte_limit("upload_too_large", byte_count, MAX_UPLOAD_BYTES, subject, remedy)


def check_unpacked_size(unpacked_bytes: int, stored_bytes: int, max_bytes: int, file_name: str, remedy: str) -> None:
    """Raise `content_too_large` if `unpacked_bytes` exceeds `max_bytes` or the maximum compression ratio."""
    max_bytes = min(max_bytes, max(MAX_COMPRESSION_RATIO * stored_bytes, MAX_ROW_BYTES))
    check_byte_limit("content_too_large", unpacked_bytes, max_bytes, t"The content of '{file_name}'", remedy)


def check_estimated_shape(file_name: str, estimated_row_count: int, column_count: int) -> None:
    """Raise `InputError` if a table of calls clearly exceeds the limits or the memory, before it is read."""
    check_shape(file_name, *sorted((estimated_row_count // _ROW_ESTIMATE_TOLERANCE, column_count)))
    required_bytes = estimated_row_count * (2 * column_count + BYTES_PER_MARKER)
    if required_bytes > _ROW_ESTIMATE_TOLERANCE * get_available_memory():
        require_memory(required_bytes, f"Reading '{file_name}'")


def check_shape(file_name: str, n_lines: int, n_markers: int) -> None:
    """Raise `too_many_lines` or `too_many_markers` if `n_lines` or `n_markers` exceeds its limit."""
    for code, count, max_count, noun in (
        ("too_many_lines", n_lines, MAX_LINES, "lines"),
        ("too_many_markers", n_markers, MAX_MARKERS, "markers"),
    ):
        if count > max_count:
            raise InputError(
                code, t"'{file_name}' has more than {max_count:,} {noun}, which is the limit. Load a subset of it."
            )
