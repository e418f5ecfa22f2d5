"""File role assignment, previews and lists of IDs."""

import pytest

import gpviz
from gpviz.io.file_roles import assign_file_roles
from gpviz.io.id_lists import read_ids
from gpviz.io.preview import preview_file
from tests.io.files import FORMATS, Panel, create_upload, format_delimited, load_unfiltered
from tests.support import raises_code

PANEL = Panel()
PHENOTYPE_UPLOAD = create_upload(
    "Trial 1\n" + format_delimited([["id", "y"], *([line, i / 4] for i, line in enumerate(PANEL.line_ids))]), "a.csv"
)
GROUP_UPLOAD = create_upload(
    format_delimited([["id", "kind"], *([line, "xy"[i % 2]] for i, line in enumerate(PANEL.line_ids))]), "b.csv"
)


@pytest.mark.parametrize("write_format", FORMATS.values(), ids=FORMATS)
def test_roles_are_assigned_by_content_and_files_are_previewed(write_format):
    arguments = assign_file_roles(
        [GROUP_UPLOAD, PHENOTYPE_UPLOAD, *write_format(PANEL)[::-1], create_upload("PLINK v1.9\n", "x.log")]
    )
    assert (arguments["phenotypes"], arguments["groups"]) == (PHENOTYPE_UPLOAD, GROUP_UPLOAD)
    PANEL.assert_matches(load_unfiltered(**arguments))
    for role, source in arguments.items():
        assert len(preview_file(source, role).rows) == 6


def test_two_files_with_one_role_raise():
    with raises_code("duplicate_file_role", file_names=["a.csv", "c.csv"], role="phenotypes"):
        assign_file_roles([PHENOTYPE_UPLOAD, create_upload(PHENOTYPE_UPLOAD.content, "c.csv")])


def test_preview_reports_separator_and_header():
    preview = preview_file(PHENOTYPE_UPLOAD)
    assert preview.summary == "Text separated by commas; 2 columns; 1 row above the header skipped."
    assert (preview.columns, preview.rows.iloc[0].tolist()) == (["id", "y"], ["007", "0.0"])


@pytest.mark.parametrize(
    "text",
    [
        "007\nNA\nCave In Rock\n",
        "line\r\n007\r\n\r\nNA \r\nCave In Rock\r\n007",
        "rank,ID\n1,007\n2,NA\n3,Cave In Rock\n",
    ],
)
def test_id_list_formats(text):
    assert read_ids(create_upload(text)) == ["007", "NA", "Cave In Rock"]


def test_ids_with_spaces_are_not_split():
    assert read_ids(create_upload("Line 1\nLine 2\n")) == ["Line 1", "Line 2"]


def test_provenance_code_refers_to_uploads_by_name():
    data = gpviz.load(PANEL.to_bed(), phenotypes=PHENOTYPE_UPLOAD)
    assert data.code.endswith("data = gpviz.load(['x.bed', 'x.bim', 'x.fam'], phenotypes='a.csv')")
