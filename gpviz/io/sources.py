"""Input sources: paths and uploads that are uncompressed, gzipped or in a zip archive."""

import codecs
import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any

from gpviz.errors import InputError
from gpviz.io import limits
from gpviz.io.questions import AmbiguousInput, Choice, Question, mark_applied
from gpviz.io.read_options import ReadOptions
from gpviz.io.text_format import TextFormat
from gpviz.runtime.memory import require_memory

PROJECT_SUFFIX = ".gpviz"
_GZIP_MAGIC = b"\x1f\x8b"
_BGZIP_EXTRA_FIELD = b"BC\x02\x00"
_BGZIP_EOF_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_CHUNK_CHARACTERS = 2**19  # Small enough that the arrays built from one chunk fit in the CPU cache.
_SAMPLE_CHARACTERS = 2**21
_TOO_LARGE_REMEDY = "Check that this is the right file, or load a subset of it."
_PLINK_SETS = ((".bed", ".bim", ".fam"), (".ped", ".map"))
_COMMON_ENCODINGS = {
    "utf-8": "",
    "windows-1252": "Excel's CSV in Western Europe and the Americas",
    "utf-16": "Excel's Unicode Text",
}
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_OPENED_FILE_SIGNATURES: set[tuple[int, ...]] = set()  # One for each input file that this process has opened.


@dataclass(frozen=True)
class Upload:
    """A file held in memory. `name` is only a label, and is never used as a path."""

    name: str
    content: bytes = field(repr=False)

    def as_argument(self) -> str:
        """Return the value that represents this upload in the provenance."""
        return self.name


Source = str | os.PathLike[str] | Upload


@dataclass(frozen=True)
class InputFile:
    """A source that exists and is not empty. It can be read any number of times."""

    name: str
    origin: Path | Upload
    stored_bytes: int
    text_format: TextFormat = field(default_factory=TextFormat)

    @classmethod
    def from_source(cls, source: Any) -> InputFile:
        """Validate a path or an `Upload` and wrap it."""
        if isinstance(source, InputFile):
            return source
        if isinstance(source, Upload):
            file = cls(source.name, source, len(source.content))
            limits.check_upload_size(file.stored_bytes, file.name)
        elif isinstance(source, str | os.PathLike):
            path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
            if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
                raise InputError(
                    "file_not_found", t"There is no file '{path}'. Check the path; directories and pipes are not read."
                )
            file = cls(path.name, path, path.stat().st_size)
            _OPENED_FILE_SIGNATURES.add(_get_file_signature(path))
        else:
            type_name = type(source).__name__
            raise InputError("unsupported_source_type", t"Expected a file path or a pandas DataFrame, got {type_name}.")
        if not file.stored_bytes:
            raise create_empty_file_error(file.name)
        return file

    @property
    def suffix(self) -> str:
        """The extension in lower case, without `.gz`."""
        return _get_suffix(self.name)

    @property
    def stem(self) -> str:
        name = self.name[:-3] if self.name.lower().endswith(".gz") else self.name
        return name[: len(name) - len(self.suffix)].removesuffix(".hmp")

    @property
    def dataset_name(self) -> str:
        """The stem, or the name of the parent directory if the stem is generic, such as "genotypes"."""
        is_generic = self.stem.lower() in ("genotypes", "genotype", "geno")
        return (is_generic and isinstance(self.origin, Path) and self.origin.resolve().parent.name) or self.stem

    @property
    def is_zip(self) -> bool:
        return self.read_prefix(4) == b"PK\x03\x04"

    @property
    def is_workbook(self) -> bool:
        if not self.is_zip:
            return False
        with self.open_archive() as archive:
            return "[Content_Types].xml" in archive.namelist()

    def find_sibling_path(self, suffix: str) -> Path | None:
        """Return the existing path with the same directory and stem and with `suffix`. Uploads have no siblings."""
        if isinstance(self.origin, Path):
            for variant in (suffix, suffix.upper(), f"{suffix}.gz"):
                if (path := self.origin.with_name(self.stem + variant)).is_file():
                    return path
        return None

    def find_sibling(self, suffix: str) -> InputFile | None:
        """Return the file at `find_sibling_path(suffix)`, or None."""
        path, text_format = self.find_sibling_path(suffix), replace(self.text_format, separator=None, header_row=None)
        return replace(InputFile.from_source(path), text_format=text_format) if path else None

    @contextmanager
    def _open_raw(self) -> Iterator[IO[bytes]]:
        file_name = self.name
        try:
            with self.origin.open("rb") if isinstance(self.origin, Path) else io.BytesIO(self.origin.content) as raw:
                yield raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(
                "corrupt_gzip", t"'{file_name}' is a truncated or corrupt gzip file. Copy or download it again."
            ) from error
        except OSError as error:
            raise InputError(
                "unreadable_file", t"Cannot read '{file_name}': {error.strerror}. Check its permissions."
            ) from error

    @contextmanager
    def open_streams(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yield the decompressed stream and the raw stream, whose position measures progress."""
        with self._open_raw() as raw:
            prefix = raw.read(16)
            if prefix.startswith(_GZIP_MAGIC) and prefix[12:] == _BGZIP_EXTRA_FIELD:
                raw.seek(max(self.stored_bytes - len(_BGZIP_EOF_BLOCK), 0))
                if raw.read() != _BGZIP_EOF_BLOCK:  # A bgzip file truncated at a block boundary is valid gzip.
                    raise EOFError
            raw.seek(0)
            decompressed: Any = gzip.GzipFile(fileobj=raw) if prefix.startswith(_GZIP_MAGIC) else raw
            yield decompressed, raw

    @contextmanager
    def open_archive(self) -> Iterator[zipfile.ZipFile]:
        """Open the file as a zip archive, converting zip errors to `corrupt_archive`."""
        with self._open_raw() as raw:
            try:
                with zipfile.ZipFile(raw) as archive:
                    yield archive
            except InputError:
                raise
            except _ZIP_ERRORS as error:
                raise InputError(
                    "corrupt_archive",
                    t"'{self.name}' is a truncated, corrupt or encrypted archive or workbook. Save or copy it again.",
                    file_name=self.name,
                ) from error

    def read_prefix(self, byte_count: int) -> bytes:
        """Return the first `byte_count` decompressed bytes."""
        with self.open_streams() as (stream, _):
            return stream.read(byte_count)

    def iter_chunks(self, max_bytes: int | None = None) -> Generator[tuple[str, int]]:
        """Yield chunks of complete lines, each with the number of stored bytes consumed. Line endings are `\\n`."""
        max_bytes = max_bytes or limits.MAX_UNPACKED_BYTES
        limits.check_unpacked_size(self.stored_bytes, self.stored_bytes, max_bytes, self.name, _TOO_LARGE_REMEDY)
        with self.open_streams() as (stream, raw):
            mark_applied("encoding")
            encoding = self.text_format.encoding
            text_stream = io.TextIOWrapper(stream, encoding="utf-8-sig" if encoding == "utf-8" else encoding)
            character_count = raw_offset = 0
            try:
                while chunk := text_stream.read(_CHUNK_CHARACTERS):
                    chunk = self._extend_to_line_end(chunk, text_stream)
                    character_count += len(chunk)
                    limits.check_unpacked_size(character_count, raw.tell(), max_bytes, self.name, _TOO_LARGE_REMEDY)
                    yield chunk, raw.tell() - raw_offset
                    raw_offset = raw.tell()
            except UnicodeError as error:
                raise self._create_encoding_error() from error

    def _extend_to_line_end(self, chunk: str, text_stream: IO[str]) -> str:
        chunks, character_count = [], 0
        subject = t"One row of '{self.name}'"
        while chunk:
            if "\0" in chunk:
                raise self._create_encoding_error()
            chunks.append(chunk)
            character_count += len(chunk)
            limits.check_byte_limit("row_too_long", character_count, limits.MAX_ROW_BYTES, subject, _TOO_LARGE_REMEDY)
            chunk = "" if chunk.endswith("\n") else text_stream.readline(_CHUNK_CHARACTERS)
        return "".join(chunks)

    def estimate_row_count(self, max_bytes: int | None = None) -> int:
        """Extrapolate the number of non-comment rows from the start of the file."""
        row_count = character_count = consumed_bytes = 0
        for text, chunk_bytes in self.iter_chunks(max_bytes):
            row_count += text.count("\n") - text.count("\n#")
            character_count += len(text)
            consumed_bytes += chunk_bytes
            if character_count > _SAMPLE_CHARACTERS:
                break
        return row_count * self.stored_bytes // max(consumed_bytes, 1)

    def _create_encoding_error(self) -> InputError:
        file_name, role, encoding = self.name, self.text_format.role, self.text_format.encoding
        evidence = t"'{file_name}' is not {encoding.upper()} text: it is text in another encoding, or a binary file."
        if not role:
            return InputError("not_utf8", t"{evidence} Save it as UTF-8 (in Excel: 'CSV UTF-8', or an .xlsx workbook).")
        choices = [
            Choice(f"{role}={name}", meaning)
            for name, meaning in _COMMON_ENCODINGS.items()
            if codecs.lookup(name).name != encoding
        ]
        return AmbiguousInput([Question("encoding", choices, evidence, code="not_utf8")])


def create_empty_file_error(file_name: str) -> InputError:
    return InputError("empty_file", t"'{file_name}' is empty. Export or copy it again.")


def _get_suffix(file_name: str) -> str:
    return PurePosixPath(file_name.lower().removesuffix(".gz")).suffix


def is_same_plink_set(first_name: str, second_name: str) -> bool:
    """Return True if the two file names have different suffixes of one PLINK set, such as .bed and .fam."""
    suffixes = {_get_suffix(first_name), _get_suffix(second_name)}
    return len(suffixes) == 2 and any(suffixes.issubset(plink_set) for plink_set in _PLINK_SETS)


def _extract_members(file: InputFile) -> list[Upload]:
    """Extract the non-empty, non-hidden members of the zip archive `file` into memory, without their directories."""
    file_name, remedy = file.name, "Extract it first."
    with file.open_archive() as archive:
        entries = [(PurePosixPath(entry.filename).name, entry) for entry in archive.infolist() if entry.file_size]
        total_bytes = sum(entry.file_size for _, entry in entries)
        limits.check_unpacked_size(total_bytes, file.stored_bytes, limits.MAX_UPLOAD_BYTES, file_name, remedy)
        require_memory(total_bytes, f"Extracting '{file_name}'", remedy)
        if "mimetype" in archive.namelist():
            raise InputError(
                "opendocument_unsupported",
                t"'{file_name}' is an OpenDocument file, which is not supported. Save it as .xlsx or CSV.",
            )
        return [Upload(name, archive.read(entry)) for name, entry in entries if not name.startswith(".")]


def unpack_sources(sources: Sequence[Source | InputFile]) -> list[InputFile]:
    """Return `sources` as files, with each zip archive other than a workbook replaced by its members."""
    files: list[InputFile] = []
    for file in [InputFile.from_source(source) for source in sources]:
        if file.suffix == PROJECT_SUFFIX:
            raise InputError(
                "project_as_input",
                t"'{file.name}' is a project. Use Open project in the dashboard, or `gpviz.load_project`.",
            )
        members = _extract_members(file) if file.is_zip and not file.is_workbook else [file]
        files += [replace(InputFile.from_source(member), text_format=file.text_format) for member in members]
    return files


def apply_text_formats(options: ReadOptions, **sources: Any) -> list[Any]:
    """Return `sources`, which are keyed by role, with the text format that `options` give each. None stays None."""
    roles = [role for role, source in sources.items() if source is not None]
    return [
        _apply_text_format(source, TextFormat.from_options(options, role, roles)) for role, source in sources.items()
    ]


def _apply_text_format(source: Any, text_format: TextFormat) -> Any:
    if isinstance(source, list | tuple) and text_format.role == "genotypes":
        return [_apply_text_format(item, text_format) for item in source]
    if isinstance(source, str | os.PathLike) and text_format.role == "genotypes":
        source = resolve_plink_prefix(source)
    is_file = isinstance(source, str | os.PathLike | Upload | InputFile)
    return replace(InputFile.from_source(source), text_format=text_format) if is_file else source


def unpack_single_file(source: Source | InputFile) -> InputFile:
    """Return the file at `source`, or its only member if it is a zip archive."""
    files = unpack_sources([source])
    if len(files) != 1:
        file_name, member_names = InputFile.from_source(source).name, [file.name for file in files]
        contents = t"{member_names:items}" if files else t"no files"
        raise InputError(
            "archive_not_single_file", t"'{file_name}' contains {contents}. Extract it and supply a single file."
        )
    return files[0]


def _get_file_signature(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def is_input_file(path: Path) -> bool:
    """Return True if this process has read the file at `path`, under any name, and it has not changed since."""
    return _get_file_signature(path) in _OPENED_FILE_SIGNATURES


def list_input_paths(source: str | os.PathLike[str]) -> list[Path]:
    """Return the path of `source` and the sibling files that loading it may read, which no output may overwrite."""
    path = resolve_plink_prefix(source)
    siblings = map(InputFile(path.name, path, 0).find_sibling_path, chain(*_PLINK_SETS))
    return [path, *filter(None, siblings)] if os.path.isfile(path) else []  # noqa: PTH113


def resolve_plink_prefix(path: str | os.PathLike[str]) -> Path:
    """Return `path` if it is a file, and otherwise the .bed or .ped file that has `path` as its prefix, if any."""
    candidates = (f"{os.fspath(path)}{suffix}" for suffix in ("", ".bed", ".ped"))
    return Path(next(filter(os.path.isfile, candidates), path))
