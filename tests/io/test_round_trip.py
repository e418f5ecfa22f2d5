"""Round trips through every format, with varying chunk size, compression and order."""

import csv
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.io import sources
from gpviz.io.id_lists import read_ids
from gpviz.io.load import load_phenotypes
from gpviz.io.tables.text import unescape_formulas
from gpviz.io.write import write_csv
from tests.io.files import FORMATS, Panel, create_upload, format_delimited, load_unfiltered
from tests.support import raises_code


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("write_format", FORMATS.values(), ids=FORMATS)
def test_every_format_round_trips(write_format, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    panel = Panel(int(rng.integers(3, 30)), int(rng.integers(2, 40)), seed=seed)
    files = write_format(panel)
    if seed:
        monkeypatch.setattr(sources, "_CHUNK_CHARACTERS", int(rng.integers(1, 400)))
    if seed == 2:
        files = [create_upload(gzip.compress(file.content), f"{file.name}.gz") for file in files]
    panel.assert_matches(load_unfiltered(files))


@pytest.mark.parametrize("write_format", FORMATS.values(), ids=FORMATS)
def test_windows_line_endings_and_sibling_files(write_format, tmp_path):
    panel = Panel()
    files = write_format(panel)
    for file in files:
        text = b"\xef\xbb\xbf" + file.content.replace(b"\n", b"\r\n")
        (tmp_path / file.name).write_bytes(file.content if file.name.endswith(".bed") else text)
    map_argument = {"map": tmp_path / "x.map"} if len(files) == 2 and files[0].name == "file.csv" else {}
    panel.assert_matches(load_unfiltered(tmp_path / files[0].name, **map_argument))


@pytest.mark.parametrize("ploidy", [4, 6])
def test_polyploids_round_trip(ploidy):
    panel = Panel(30, ploidy=ploidy)
    for text in (
        panel.to_vcf(),
        panel.to_vcf("GT:DS"),
        format_delimited(panel.to_marker_rows()),
        format_delimited(panel.to_marker_rows(panel.format_letters(str))),
    ):
        panel.assert_matches(load_unfiltered(text))
    panel.assert_matches(load_unfiltered(panel.to_vcf("GT:DS"), vcf_field="DS"))
    panel.assert_matches(load_unfiltered(panel.to_vcf("GT:AD"), vcf_field="AD"), tolerance=0.01)


def test_zip_archive_is_read_as_its_members():
    panel, stream = Panel(), io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in panel.to_bed():
            archive.writestr(f"../folder/{file.name}", file.content)
        archive.writestr("__MACOSX/._x.bed", b"junk")
    panel.assert_matches(load_unfiltered(create_upload(stream.getvalue(), "x.zip")))


def test_plink_prefix_resolves_to_the_set(tmp_path):
    panel = Panel()
    for file in panel.to_bed():
        (tmp_path / file.name).write_bytes(file.content)
    panel.assert_matches(load_unfiltered(tmp_path / "x"))
    assert {path.name for path in sources.list_input_paths(tmp_path / "x")} == {"x.bed", "x.bim", "x.fam"}


def test_row_and_column_order_does_not_affect_the_dataset():
    panel, rng = Panel(), np.random.default_rng(0)
    plots = [[line, site, rng.normal()] for line in panel.line_ids for site in ("N", "S", "S")]

    def load_permuted(shuffle):
        table = np.array(panel.to_marker_rows(), dtype=object)
        table = table[[0, *1 + shuffle(len(table) - 1)]][:, [0, 1, 2, *3 + shuffle(len(panel.line_ids))]]
        rows = [["id", "env", "y"], *(plots[i] for i in shuffle(len(plots)))]
        return load_unfiltered(format_delimited(table), phenotypes=format_delimited(rows))

    assert load_permuted(np.arange).fingerprint == load_permuted(rng.permutation).fingerprint


def test_dataframes_and_arrays():
    panel = Panel()
    panel.assert_matches(
        load_unfiltered(panel.frame, map=pd.DataFrame(panel.to_map_rows()[1:], columns=panel.to_map_rows()[0]))
    )
    panel.assert_matches(load_unfiltered(panel.frame.T), has_map=False)
    panel.assert_matches(load_unfiltered(panel.frame.astype("Int64")), has_map=False)
    panel.assert_matches(load_unfiltered(panel.frame.rename_axis("line").reset_index()), has_map=False)
    panel.assert_matches(
        load_unfiltered(pd.DataFrame(panel.format_letters(lambda call: call), panel.line_ids, panel.marker_names)),
        has_map=False,
    )
    for array in (panel.frame.to_numpy(), panel.dosages, np.ma.masked_less(panel.dosages, 0)):
        original = array.copy()
        np.testing.assert_array_equal(load_unfiltered(array).genotypes.to_frame(), panel.frame)
        np.testing.assert_array_equal(array, original)
    np.testing.assert_array_equal(load_unfiltered(panel.dosages.T, markers_in="rows").genotypes.to_frame(), panel.frame)


def test_in_memory_phenotypes_keep_full_precision():
    panel = Panel()
    y = pd.Series(np.random.default_rng(0).normal(size=13), panel.line_ids, name="y").mask(lambda y: y > 1, 1.234)
    data = load_unfiltered(panel.frame, phenotypes=y, groups=dict.fromkeys(panel.line_ids[:3], "early"))
    assert gpviz.line_values(data).to_dict() == y.to_dict()
    assert data.groups.value_counts().to_dict() == {"early": 3, "ungrouped": 10}
    for unlabelled in (pd.DataFrame({"y": y.to_numpy()}), y.to_numpy()):  # Valid only with an array of genotypes.
        assert gpviz.line_values(load_unfiltered(panel.dosages, phenotypes=unlabelled)).tolist() == y.tolist()
        with raises_code("no_matching_ids" if isinstance(unlabelled, pd.DataFrame) else "array_without_ids"):
            load_unfiltered(panel.frame, phenotypes=unlabelled)


EDGE_CASE_TEXTS = [
    "=1+1",
    "+x",
    "-x",
    "@{x}",
    "'q",
    "''",
    "-5",
    'say "a", b',
    "a;b",
    "<i>",
    "007",
    "NA",
    "two\nrows",
    "#1",
]


def test_exported_formulas_are_escaped_and_round_trip(tmp_path):
    table = pd.DataFrame({"line": EDGE_CASE_TEXTS, "=y": -np.arange(len(EDGE_CASE_TEXTS)) / 3})
    text = gpviz.write_csv(table, tmp_path / "out.csv")
    assert text.startswith("line,'=y\n'=1+1,0.0\n'+x,-0.333")
    assert "\n-5,-2.0\n" in text
    assert read_ids(tmp_path / "out.csv") == EDGE_CASE_TEXTS
    reloaded = load_phenotypes(tmp_path / "out.csv")
    assert dict(zip(reloaded.layout["line"], reloaded.values["=y"], strict=True)) == dict(table.to_numpy().tolist())


def test_exported_genotypes_round_trip():
    panel = Panel(line_ids=EDGE_CASE_TEXTS)
    panel.assert_matches(
        load_unfiltered(gpviz.write_csv(load_unfiltered(panel.frame).genotypes.to_frame())), has_map=False
    )


def test_failed_write_creates_no_file(tmp_path):
    with raises_code("invalid_output_path"):
        gpviz.write_csv(pd.DataFrame({"a": [1]}), tmp_path / "absent" / "out.csv")
    assert not list(tmp_path.iterdir())


def test_formulas_after_semicolons_are_escaped():
    rng = np.random.default_rng(0)
    names = ["a;=2+2", *("".join(rng.choice(list("a;=+@'\"\t\n"), 6)) for _ in range(500))]
    text = write_csv(pd.DataFrame({"rank": 1, "line": names}))
    assert "a;'=2+2" in text
    assert not [cell for row in csv.reader(io.StringIO(text), delimiter=";") for cell in row if cell[:1] in [*"=+@"]]
    assert [unescape_formulas(row[1]) for row in csv.reader(io.StringIO(text))][1:] == names
