"""The Data page's file form without a browser: column roles, and removing and replacing files."""

import pytest

from gpviz.io.sources import Upload
from gpviz_dashboard.pages.data import DataPage
from tests.io.trials import CALLS, create_ambiguous_files, create_trial
from tests.support import simulate_panel


@pytest.fixture
def page():
    page = DataPage(simulate_panel(), section="Your files")
    page.open()
    return page


def create_uploads(**tables):
    return [Upload(f"{name}.csv", table.to_csv(index=name == "genotypes").encode()) for name, table in tables.items()]


def list_file_names(page):
    return [file.upload.name for file in page.file_form.files]


def get_error_code(page):
    error = page.loader.get_activity("files").error
    return error and error.code


def test_questions_are_answered_together_and_the_data_is_kept_until_then(page):
    previous_data, form = page.data, page.file_form
    form.add_uploads([Upload(name, content) for name, content in create_ambiguous_files().items()])
    assert (len(form.questions), page.data is previous_data) == (3, True)
    form.apply_choices([question.choices[0] for question in form.questions])
    assert (form.questions, page.data.n_lines) == ((), len(CALLS))


def test_a_column_can_be_moved_through_the_roles(page):
    table = create_trial().assign(stand=lambda table: table["y"].abs() ** 0.5 + 1)
    page.file_form.add_uploads(create_uploads(genotypes=CALLS, phenotypes=table))
    page.file_form.set_column_role("stand", "covariate")
    assert (page.data.traits, list(page.data.phenotypes.covariates)) == (["y"], ["stand"])
    page.file_form.set_column_role("stand", "weight")
    assert (page.data.phenotypes.covariates, list(page.data.phenotypes.weights)) == (None, ["y"])
    page.file_form.set_column_role("stand", "trait")
    page.file_form.set_column_role("rep", "environment")
    assert (page.data.traits, len(page.data.environments())) == (["y", "stand"], 4)


def test_a_file_can_be_removed(page):
    page.file_form.add_uploads(create_uploads(genotypes=CALLS, phenotypes=create_trial()))
    page.file_form.remove_file(page.file_form.files[1])
    assert (list_file_names(page), page.data.traits) == (["genotypes.csv"], [])


def test_a_new_panel_replaces_the_old_one_but_new_calls_keep_the_phenotypes(page):
    page.file_form.add_uploads(create_uploads(genotypes=CALLS, phenotypes=create_trial()))
    page.file_form.add_uploads(create_uploads(genotypes=CALLS.iloc[:50]))
    assert (page.data.n_lines, page.data.traits) == (50, ["y"])
    page.file_form.add_uploads(create_uploads(genotypes=CALLS.rename(index="other{}".format)))
    assert (list_file_names(page), page.data.n_lines, get_error_code(page)) == (["genotypes.csv"], len(CALLS), None)


def test_a_corrected_copy_replaces_a_refused_file(page):
    page.file_form.add_uploads([Upload("broken.vcf", b"\0\1\2")])
    assert get_error_code(page) == "unrecognized_files"
    page.file_form.add_uploads(create_uploads(genotypes=CALLS))
    assert (list_file_names(page), get_error_code(page)) == (["genotypes.csv"], None)


@pytest.mark.parametrize(
    ("name", "code"),
    [("paper.pdf", "unusable_upload"), ("phenotypes.csv", "unusable_upload"), ("old.gpviz", "project_as_data")],
)
def test_a_pdf_or_project_is_refused_and_changes_nothing(page, name, code):
    page.file_form.add_uploads(create_uploads(genotypes=CALLS, phenotypes=create_trial()))
    previous_data = page.data
    page.file_form.add_uploads([Upload(name, b"%PDF-1.7\n\xe2\xe3")])
    assert (get_error_code(page), len(page.file_form.files)) == (code, 2)
    assert page.data is previous_data
