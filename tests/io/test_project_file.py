"""Projects, their steps and their file format."""

import io
import json
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from gpviz.core.dataset import SimulationTruth
from gpviz.core.genotypes import Genotypes
from gpviz.core.phenotypes import Phenotypes
from gpviz.core.project import Project
from gpviz.core.receipt import Receipt
from gpviz.io import limits, project_file, project_schema
from gpviz.io.batch_step import read_batch_step
from gpviz.io.sources import Upload
from gpviz.messages import Option
from gpviz_data import FILES
from tests.support import raises_code, simulate_panel


@pytest.fixture(scope="module")
def project():
    files = {"phenotypes": FILES / "plots.csv", "groups": FILES / "groups.csv"}
    source = gpviz.load(FILES / "genotypes.vcf", **files, filtered=False)
    project = Project(source, page_settings={"selection": {"weights": {"é": -1.5}}}).set_step("filter", min_maf=0.1)
    project = project.add_step(read_batch_step([FILES / "candidates.vcf"], source))
    return project.set_line_set("Checks <b>", source.line_ids[:3])


def serialize_project(project):
    project_file.write_project(project, stream := io.BytesIO())
    return stream.getvalue()


def parse_project(content):
    return gpviz.load_project(Upload("a.gpviz", content))


@pytest.fixture(scope="module")
def content():
    return serialize_project(Project(simulate_panel()).set_step("filter", min_maf=0.1))


def edit_document(content, path, value):
    """Return the project file `content` with `value` at the dotted `path` of its JSON document."""
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(stream := io.BytesIO(), "w") as target:
        node = document = json.loads(source.read("project.json"))
        *parent_keys, last_key = (int(key) if key.isdecimal() else key for key in path.split("."))
        for key in parent_keys:
            node = node[key]
        node[last_key] = value
        for name in source.namelist():
            target.writestr(name, json.dumps(document) if name == "project.json" else source.read(name))
    return stream.getvalue()


def assert_same_data(actual, expected):
    pd.testing.assert_frame_equal(actual.genotypes.to_frame(), expected.genotypes.to_frame())
    pd.testing.assert_frame_equal(actual.markers, expected.markers)
    pd.testing.assert_frame_equal(actual.lines, expected.lines)
    for field in fields(Phenotypes):
        actual_value, expected_value = (getattr(data.phenotypes, field.name) for data in (actual, expected))
        if isinstance(expected_value, pd.DataFrame):
            pd.testing.assert_frame_equal(actual_value, expected_value)
        else:
            assert actual_value == expected_value
    assert (actual.receipt, actual.code, actual.label) == (expected.receipt, expected.code, expected.label)


@pytest.mark.parametrize(
    ("record_type", "stored_names"),
    [
        (gpviz.Dataset, project_schema.DATASET_CODECS),
        (Phenotypes, project_schema.PHENOTYPES_CODECS),
        (Genotypes, project_schema.GENOTYPES_ATTRIBUTES),
        (Receipt, project_schema.RECEIPT_CODECS),
        (SimulationTruth, project_schema.TRUTH_CODECS),
        (Project, ["source", "_runs", *project_schema.STATE_CODECS]),
    ],
)
def test_every_field_is_in_the_schema(record_type, stored_names):
    """A new field needs a codec in `gpviz/io/project_schema.py`, and a row in `docs/projects.md`."""
    assert {field.name for field in fields(record_type)} == set(stored_names)


def test_a_project_is_the_same_after_save_and_open(project, tmp_path):
    opened = gpviz.load_project(gpviz.save_project(project, tmp_path / "a.gpviz"))
    assert_same_data(opened.data, project.data)
    assert opened.data.fingerprint == project.data.fingerprint
    assert (opened.line_sets, opened.page_settings) == (project.line_sets, project.page_settings)
    assert opened.list_batches() == project.list_batches()


def test_optional_tables_dosages_and_options_in_notes_are_stored():
    simulated = gpviz.simulate(n_lines=40, n_markers=200, n_qtl=10, missing=0.05, environments=2)
    values, line_ids = simulated.phenotypes.values, simulated.line_ids
    markers = simulated.markers.assign(cM=1.5)
    covariates = pd.DataFrame({"age": values.iloc[:, 0] * 2, "site": ["a", None] * (len(values) // 2)})
    data = replace(
        simulated,
        genotypes=Genotypes.from_array(simulated.genotypes.to_frame().to_numpy() * 0.9, line_ids, markers),
        phenotypes=replace(simulated.phenotypes, weights=values.abs(), covariates=covariates, spatial_traits=("y",)),
        pedigree=pd.DataFrame({"parent1": "a", "parent2": None}, index=line_ids, dtype=object),
        receipt=simulated.receipt.add_note("example", "Topic", t"Set {Option('ploidy', 4)}.", count=3),
        group_effect="genetic",
    )
    opened = parse_project(serialize_project(Project(data))).data
    assert_same_data(opened, data)
    pd.testing.assert_frame_equal(opened.truth.gxe, data.truth.gxe)
    pd.testing.assert_frame_equal(opened.pedigree, data.pedigree)
    note = opened.receipt.notes[-1]
    assert (note.options, note.fields, opened.group_effect) == ([Option("ploidy", 4)], {"count": 3}, "genetic")


def test_changing_a_step_replays_the_later_steps_only(project):
    assert [step.operation for step in project.steps] == ["batch", "filter"]
    expected = gpviz.apply_filters(gpviz.add_batch(project.source, FILES / "candidates.vcf"), min_maf=0.3)
    refiltered = project.set_step("filter", min_maf=0.3)
    assert_same_data(refiltered.data, expected)
    assert refiltered.list_datasets()[2] is project.list_datasets()[2]
    assert_same_data(project.remove_step(project.steps[0]).data, gpviz.apply_filters(project.source, min_maf=0.1))


def test_truncation_or_a_changed_byte_never_gives_other_data(content):
    expected = parse_project(content).data.fingerprint
    for offset in range(4, len(content), len(content) // 40):
        with raises_code("damaged_project"):
            parse_project(content[:offset])
        try:
            actual = parse_project(content[:offset] + bytes([content[offset] ^ 85]) + content[offset + 1 :])
        except gpviz.InputError:
            continue
        assert actual.data.fingerprint == expected


@pytest.mark.parametrize(
    ("path", "value", "code"),
    [
        ("format_version", 99, "newer_project_version"),
        ("format", "other", "not_a_project_file"),
        ("project.steps.0.operation", "load", "damaged_project"),
        ("project.steps.0.arguments", {"unknown": 1}, "damaged_project"),
        ("project.steps.0.arguments", {"min_maf": 7}, "invalid_fraction"),
        ("project.line_sets", {"a": [1]}, "damaged_project"),
        ("project.source.genotypes.calls.dtype", "object", "damaged_project"),
        ("project.source.genotypes.calls.shape", [10**9, 10**9], "damaged_project"),
        ("project.source.genotypes.calls.member", "arrays/0", "damaged_project"),
        ("project.source.phenotypes.layout.columns", [], "damaged_project"),
        ("project.source.response", "other", "damaged_project"),
    ],
)
def test_an_invalid_document_is_rejected(content, path, value, code):
    with raises_code(code):
        parse_project(edit_document(content, path, value))


def test_other_files_and_oversized_projects_are_rejected(content, monkeypatch):
    with raises_code("not_a_project_file"):
        parse_project(b"line,snp1\n")
    with raises_code("project_as_input"):
        gpviz.load(Upload("a.gpviz", content))
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    with raises_code("content_too_large"):
        parse_project(content)


def test_a_failed_save_keeps_the_existing_file(project, tmp_path):
    saved_bytes = gpviz.save_project(project, path := tmp_path / "a.gpviz").read_bytes()
    with pytest.raises(AttributeError):
        gpviz.save_project(replace(project, line_sets=None), path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], saved_bytes)
    with raises_code("cannot_write_project"):
        gpviz.save_project(project, tmp_path / "absent" / "a.gpviz")


def test_a_saved_project_predicts_a_new_batch_as_its_files_do(tmp_path, capsys):
    files = [str(FILES / "genotypes.vcf"), "--phenotypes", str(FILES / "phenotypes.csv"), "--min-maf", "0.1"]
    project_path = str(tmp_path / "a.gpviz")
    assert main(["save", *files, "--out", project_path]) == 0
    outputs = []
    for data_arguments in (files, [project_path]):
        assert main(["predict", *data_arguments, "--candidates", str(FILES / "candidates.vcf")]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] != ""
    for data_arguments in (files, [project_path]):
        assert main(["inspect", *data_arguments, "--max-missing", "0.01"]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[2] == outputs[3]
    assert main(["inspect", project_path, *files[1:3]]) == 2


def test_a_file_of_format_1_opens():
    """The file holds simulated data. Never regenerate it: every later release must open these bytes."""
    project = gpviz.load_project(Path(__file__).parent / "projects" / "format-1.gpviz")
    data = project.data
    assert [step.operation for step in project.steps] == ["batch", "exclude", "filter"]
    assert (data.n_lines, data.n_markers, data.genotypes.to_frame().sum().sum()) == (29, 73, 2209)
    assert data.phenotypes.values.sum().sum() == pytest.approx(12046.949857401534)
    assert (project.line_sets, project.page_settings) == (
        {"Checks": ["L001", "L002", "L003"]},
        {"selection": {"size": 4}},
    )
    assert (data.groups.value_counts().iloc[0], len(data.pedigree)) == (15, 2)
    assert gpviz.predict(data).table["prediction"].notna().sum() >= data.n_lines
