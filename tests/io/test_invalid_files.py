"""Invalid input raises an error that identifies the file and the cause."""

import gzip
import io
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import gpviz
from gpviz.errors import Cancelled
from gpviz.io import limits, sources
from gpviz.runtime import memory
from gpviz.runtime.progress import ProgressMonitor, Stage, use_monitor
from tests.io.files import FORMATS, Panel, create_upload, format_delimited, load_unfiltered
from tests.support import raises_code

PANEL = Panel()
TABLE = format_delimited(PANEL.to_line_rows())


@pytest.mark.parametrize("role", ["genotypes", "map", "phenotypes", "groups"])
@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "empty_file"),
        (b"\n \n,,\n", "empty_file"),
        (np.random.default_rng(0).bytes(500), "not_utf8"),
        (TABLE.encode("latin-1"), "not_utf8"),
        (TABLE.encode("utf-16"), "not_utf8"),
        (gzip.compress(TABLE.encode())[:-30], "corrupt_gzip"),
        (b"PK\x03\x04 and no more", "corrupt_archive"),
    ],
    ids=["empty", "blank", "binary", "latin-1", "utf-16", "truncated gzip", "truncated zip"],
)
def test_unreadable_files_raise(role, content, code):
    with raises_code(code, file_name="bad.txt"):
        load_unfiltered(**{"genotypes": PANEL.frame, role: create_upload(content, "bad.txt")})


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "bed"])
def test_file_truncated_within_a_row_raises(name):
    main_file, *other_files = FORMATS[name](PANEL)
    with raises_code("truncated_file"):
        load_unfiltered([create_upload(main_file.content[:-15], main_file.name), *other_files])


@pytest.mark.parametrize("removed_count", [2, 3])
def test_vcf_truncated_within_the_last_call_raises(removed_count):
    with raises_code("truncated_file"):
        load_unfiltered(PANEL.to_vcf()[:-removed_count])


def test_bgzip_truncated_at_a_block_boundary_raises():
    def compress_block(data):
        packed = zlib.compress(data, wbits=-15)
        header = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(packed) + 25)
        return header + packed + struct.pack("<II", zlib.crc32(data), len(data))

    PANEL.assert_matches(load_unfiltered(compress_block(PANEL.to_vcf().encode()) + compress_block(b"")))
    with raises_code("corrupt_gzip"):
        load_unfiltered(compress_block(PANEL.to_vcf().encode()))


@pytest.mark.parametrize(
    ("content", "code", "fields"),
    [
        ("id,yield,height\na,4210.5,88\nb,3890.1,92\n", "not_genotypes", {"header": ["id", "yield", "height"]}),
        (gzip.compress(b"BCF\2\2\0\0"), "unsupported_format", {"format_name": "BCF"}),
        ("Dear colleague\nThe files are attached.\nBest wishes\n", "not_genotypes", {}),
        (format_delimited(row[1:] for row in PANEL.to_line_rows()), "no_id_column", {}),
        (format_delimited(PANEL.to_line_rows()[1:]), "no_header", {}),
        (format_delimited(PANEL.to_line_rows()[:1]), "no_data_rows", {}),
        (PANEL.to_vcf().split("1A")[0], "vcf_without_records", {}),
        ("sample,marker,reading\na,snp1,AG\na,snp2,CC\n", "long_table_without_calls", {}),
    ],
    ids=[
        "phenotypes",
        "BCF",
        "prose",
        "no IDs",
        "no header",
        "only a header",
        "only a VCF header",
        "long",
    ],
)
def test_files_without_genotypes_raise(content, code, fields):
    with raises_code(code, **fields):
        load_unfiltered(content)


@pytest.mark.parametrize(
    ("options", "code", "fields"),
    [
        ({"map": "absent.csv"}, "file_not_found", {"path": Path("absent.csv")}),
        ({"map": "id,yield\na,1\n"}, "invalid_map", {}),
        ({"phenotypes": "id,colour\n007,red\n"}, "no_trait_columns", {}),
        ({"phenotypes": np.ones(13)}, "array_without_ids", {}),
        ({"env_column": "site"}, "option_needs_phenotypes", {}),
        ({"group_column": "pop"}, "group_column_not_found", {"column": "pop"}),
        ({"ploidy": 2.5}, "invalid_ploidy", {"ploidy": 2.5}),
        ({"coding": "012"}, "unknown_name", {"choices": ["dosage", "centred", "proportion", "het-last"]}),
    ],
)
def test_invalid_arguments_raise(options, code, fields):
    with raises_code(code, **fields):
        load_unfiltered(TABLE, **options)


def test_upload_name_is_not_used_as_a_path(tmp_path):
    bed, *other_files = PANEL.to_bed()
    for file in other_files:
        (tmp_path / file.name).write_bytes(file.content)
    with raises_code("incomplete_plink_set"):
        load_unfiltered(create_upload(bed.content, str(tmp_path / "x.bed")))


@pytest.mark.parametrize("name", ["bed", "ped", "vcf", "hapmap", "wide centred", "long numbers"])
@pytest.mark.parametrize(
    ("limit_name", "limit_value", "code", "fields"),
    [
        ("MAX_LINES", 12, "too_many_lines", {"max_count": 12}),
        ("MAX_MARKERS", 23, "too_many_markers", {"max_count": 23}),
        ("MAX_UPLOAD_BYTES", 50, "upload_too_large", {"max_bytes": 50}),
        ("MAX_UNPACKED_BYTES", 50, "content_too_large", {"max_bytes": 50}),
    ],
)
def test_size_limits_are_enforced(name, limit_name, limit_value, code, fields, monkeypatch):
    monkeypatch.setattr(limits, limit_name, limit_value)
    with raises_code(code, **fields):
        load_unfiltered(FORMATS[name](PANEL))


def test_excessive_decompressed_size_raises(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 10**6)
    with raises_code("content_too_large"):
        load_unfiltered(gzip.compress(b"id,snp1\n" + b"a,0\n" * 10**6))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.csv", "0" * 10**5)
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 10**4)
    with raises_code("content_too_large"):
        load_unfiltered(packed.getvalue())


@pytest.mark.parametrize("name", ["bed", "vcf", "tall numbers"])
def test_insufficient_memory_raises(name, monkeypatch):
    monkeypatch.setattr(memory, "_MIN_CHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "get_available_memory", lambda: 100)
    with raises_code("insufficient_memory"):
        load_unfiltered(FORMATS[name](PANEL))


@pytest.mark.parametrize("name", ["vcf", "hapmap", "ped"])
def test_reading_reports_progress_and_can_be_cancelled(name, monkeypatch):
    files, progress_fractions, advance = FORMATS[name](Panel(100, 400)), [], Stage.advance

    def cancel_after_half(stage, amount=1):
        advance(stage, amount)
        if stage.label == f"Reading {files[0].name}":
            progress_fractions.append(stage.completed / stage.total)
            if progress_fractions[-1] > 0.5:
                monitor.cancel_event.set()

    monkeypatch.setattr(sources, "_CHUNK_CHARACTERS", 10_000)
    monkeypatch.setattr(Stage, "advance", cancel_after_half)
    with use_monitor(monitor := ProgressMonitor()), pytest.raises(Cancelled):
        gpviz.load(files)
    assert len(progress_fractions) > 2
    assert progress_fractions == sorted(progress_fractions)
    assert progress_fractions[-1] < 0.8
