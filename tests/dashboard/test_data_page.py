"""The Data page without a browser: filters, uploads and examples."""

import gc
import weakref

import numpy as np
import pytest

import gpviz
from gpviz.io import limits
from gpviz.io.read_options import OPTION_LABELS, OPTION_SPECS
from gpviz.io.sources import Upload
from gpviz.messages import Option
from gpviz_dashboard.frame.drop_zone import DropZone
from gpviz_dashboard.pages.data import DataPage
from gpviz_dashboard.pages.data.read_controls import create_option_control, list_applicable_options
from gpviz_dashboard.pages.data.uploads import UploadedFile
from gpviz_data import FILES
from tests.support import simulate_panel


def read_uploads(*file_names):
    return [Upload(name, (FILES / name).read_bytes()) for name in file_names]


@pytest.fixture
def page():
    page = DataPage(simulate_panel(missing=0.02), section="Your files")
    page.open()
    return page


def test_filters_apply_to_the_unfiltered_data_and_a_failure_keeps_the_current_data(page):
    page.min_maf = 0.3
    assert (page.preset, page.data.n_markers) == ("custom", (page.store.project.source.genotypes.maf >= 0.3).sum())
    page.preset = "default"
    assert (page.min_maf, page.data.n_markers) == (0, 200)
    previous_data, page.preset = page.data, "coverage-paper"
    assert page.data is previous_data
    assert page.loader.get_activity("filters").error.code == "too_few_lines_left"
    page.preset = "ld-paper"
    assert (page.preset, page.max_missing) == ("ld-paper", 0.05)
    assert "preset='ld-paper'" in page.data.code


def test_the_controls_show_the_filters_already_applied_to_the_data():
    page = DataPage(gpviz.apply_filters(simulate_panel(), preset="ld-paper", min_maf=0.2))
    assert (page.preset, page.min_maf, page.drop_singletons) == ("custom", 0.2, True)


def test_files_can_be_uploaded_one_at_a_time(page):
    previous_data, form = page.data, page.file_form
    form.add_uploads(read_uploads("phenotypes.csv"))
    assert page.loader.get_activity("files").error.code == "no_genotype_upload"
    form.add_uploads(read_uploads("genotypes.bed"))
    assert page.data is previous_data
    form.add_uploads(read_uploads("genotypes.fam", "genotypes.bim"))
    assert page.data.traits and page.trait == page.data.traits[0]
    form.add_uploads(read_uploads("genotypes.vcf", "plots.csv"))
    assert [file.upload.name for file in form.files] == ["genotypes.vcf", "plots.csv"]
    assert page.data.environments()


def test_a_read_option_reloads_the_data_and_is_unset_with_its_file(page):
    form = page.file_form
    form.add_uploads(read_uploads("genotypes.vcf", "phenotypes.csv", "groups.csv"))
    first_trait = page.data.traits[0]
    form.set_option("trait_columns", [first_trait])
    assert page.data.traits == [first_trait]
    form.set_role(1, "unused")
    assert (page.data.traits, form.read_options) == ([], {})
    assert page.data.groups is not None


def test_every_read_option_has_a_control_beside_some_file():
    file_names = {"calls.csv": "genotypes", "calls.vcf.gz": "genotypes", "trial.xlsx": "phenotypes"}
    files = [UploadedFile(Upload(name, b""), role) for name, role in file_names.items()]
    specs = {spec.name: spec for file in files for spec in list_applicable_options(file.role, [file])}
    assert specs.keys() == OPTION_SPECS.keys()
    labels = {name: create_option_control(spec, None, ["a"], print).label for name, spec in specs.items()}
    assert labels == OPTION_LABELS


@pytest.mark.parametrize(
    ("section", "option", "expected"),
    [
        ("Your files", Option("id_column"), f"“{OPTION_LABELS['id_column']}”"),
        ("Your files", Option("alleles", "same"), "'Same in both' under “Alleles”"),
        ("Filters", Option("min_maf"), "“Minimum MAF”"),
        ("Simulator", Option("h2"), "“Heritability”"),
    ],
)
def test_options_are_formatted_as_the_labels_of_the_data_page(page, section, option, expected):
    page.section = section
    assert page.format_option(option) == expected


@pytest.mark.parametrize("content", [b"", b"\x00\x01\xff" * 50, b"just a note\n"])
def test_an_invalid_file_leaves_the_data_unchanged(page, content):
    previous_data, activity = page.data, page.loader.get_activity("files")
    page.file_form.add_uploads([Upload("<b>../x.vcf", content)])
    assert page.data is previous_data
    assert activity.state == "failed"
    assert "has not changed" in activity.render_status()
    assert "<b>" not in activity.render_status()


def test_show_python_reproduces_an_upload_with_a_second_batch(page, monkeypatch):
    page.file_form.add_uploads(read_uploads("genotypes.vcf", "phenotypes.csv"))
    page.min_maf, initial_line_count = 0.1, page.data.n_lines
    page.batch_form.add_uploads(read_uploads("candidates.vcf"))
    assert page.data.n_lines > initial_line_count
    assert page.min_maf == 0.1
    monkeypatch.chdir(FILES)
    exec(page.data.code, namespace := {})
    assert namespace["data"].fingerprint == page.data.fingerprint


def test_a_failed_download_reverts_the_example_menu(page, monkeypatch):
    page.section = "Overview"
    page._example = "wheat"
    assert page.store.example == "wheat"

    def raise_download_error(*_, **__):
        raise gpviz.InputError("download_failed", t"The host is unreachable.")

    monkeypatch.setattr(gpviz, "example", raise_download_error)
    page._example = "rice44k"
    assert (page._example, page.store.example) == ("wheat", "wheat")
    assert page.loader.get_activity("example").error.code == "download_failed"


def test_closing_the_store_releases_the_uploads(page):
    page.file_form.add_uploads(uploads := read_uploads("genotypes.vcf"))
    upload_ref = weakref.ref(uploads.pop())
    page.store.close()
    gc.collect()
    assert upload_ref() is None


def test_the_server_enforces_the_upload_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 10)
    uploads, replies = [], []
    drop_zone = DropZone("Files", uploads.extend)
    monkeypatch.setattr(drop_zone, "_send_msg", replies.append)
    chunk = {"step": "chunk", "index": 0, "name": "a", "data": np.bytes_(b"1234")}
    for chunk_count in (3, 2):
        for message in ({"step": "start", "total": 1}, *[chunk] * chunk_count, {"step": "finish"}):
            drop_zone._handle_msg(message)
    assert [reply["code"] for reply in replies if reply["error"]] == ["upload_too_large"]
    assert uploads == [Upload("a", b"12341234")]
