"""`inspect_files`, the error that holds all questions, and the options for text files."""

import pickle
import shlex

import pytest

import gpviz
from gpviz.cli.main import main
from gpviz.io.read_plan import merge_choices
from gpviz.messages import Option
from tests.io.files import create_upload, create_workbook, load_unfiltered, raises_with_options
from tests.io.trials import CALLS, LINES, create_ambiguous_files, create_trial
from tests.support import raises_code

CODES = ["ambiguous_map_unit", "ambiguous_missing_value", "unused_column_with_effect"]
MEANS = create_trial(1, 1).rename(columns={"y": "Höhe"})


@pytest.fixture
def paths(tmp_path):
    for name, content in create_ambiguous_files().items():
        (tmp_path / name).write_bytes(content)
    return sorted(tmp_path.iterdir())


def test_plan_holds_the_roles_and_all_questions(paths):
    plan = gpviz.inspect_files(*paths)
    assert list(plan.files) == ["genotypes", "map", "phenotypes"]
    assert ([question.code for question in plan.questions], plan.data) == (CODES, None)
    expected = {"line": "ID", "site": "environment", "rep": "block", "y": "trait", "tester": "ignored"}
    assert plan.get_column_roles() == expected
    settled = plan.apply_choices(*(question.choices[0] for question in plan.questions))
    assert (settled.questions, settled.get_column_roles()["tester"]) == ((), "environment")
    assert settled.load(filtered=False).fingerprint == settled.data.fingerprint


def test_every_choice_closes_its_question(paths):
    plan = gpviz.inspect_files(*paths)
    for question in plan.questions:
        for choice in question.choices:
            remaining_codes = [other.code for other in plan.apply_choices(choice).questions]
            assert remaining_codes == [code for code in CODES if code != question.code], choice


def test_load_raises_one_error_that_survives_pickling(paths):
    with pytest.raises(gpviz.AmbiguousInput) as exc_info:
        gpviz.load(paths[0], map=paths[1], phenotypes=paths[2])
    error = pickle.loads(pickle.dumps(exc_info.value))
    assert (error.code, [question.code for question in error.questions]) == (CODES[0], CODES)


def test_command_line_prints_the_flags_that_answer_the_questions(paths, capsys):
    arguments = ["inspect", str(paths[0]), "--map", str(paths[1]), "--phenotypes", str(paths[2])]
    flags = ["--map-unit cM", "--missing-values y=0", "--factor tester"]
    assert main(arguments) != 0
    output = capsys.readouterr().err
    assert [flag for flag in flags if flag not in output] == []
    assert main(arguments + shlex.split(" ".join(flags))) == 0


def test_choices_accumulate():
    choices = [gpviz.Choice(f"site+{name}", option="env_column") for name in "ab"]
    choices.append(gpviz.Choice("y=0", option="missing_values"))
    assert merge_choices({"missing_values": -9}, choices) == {"env_column": "site+a+b", "missing_values": ["-9", "y=0"]}


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_other_encoding_is_a_question_and_goes_to_the_decoder(encoding):
    content, genotypes = MEANS.to_csv(index=False).encode(encoding), CALLS.to_csv()
    with raises_with_options("not_utf8", Option("encoding", f"phenotypes={encoding}")):
        load_unfiltered(genotypes, phenotypes=content)
    assert load_unfiltered(genotypes, phenotypes=content, encoding=f"phenotypes={encoding}").traits == ["Höhe"]
    assert load_unfiltered(genotypes.encode(encoding), phenotypes=content, encoding=encoding).traits == ["Höhe"]


def test_separator_and_header_row_override_detection():
    text = "line;old;older\n\n" + MEANS.rename(columns={"Höhe": "2024"}).to_csv(index=False, sep=";")
    assert load_unfiltered(CALLS, phenotypes=text, header_row=3, separator="semicolon").traits == ["2024"]
    workbook = create_workbook(Data=[["line", "old"], [], ["line", "y"], *MEANS.to_numpy().tolist()])
    assert load_unfiltered(CALLS, phenotypes=workbook, header_row=3).traits == ["y"]
    headerless = load_unfiltered(CALLS, phenotypes=MEANS.to_csv(index=False, header=False), header_row=0)
    assert headerless.phenotyped.all()
    assert load_unfiltered("a,b\n" + CALLS.to_csv(sep="|"), header_row=2, separator="|").n_markers == 40


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"encoding": "rot13"}, "unknown_encoding"),
        ({"encoding": "map=utf-16"}, "unknown_name"),
        ({"header_row": -1}, "invalid_header_row"),
        ({"header_row": 900}, "no_data_rows"),
        ({"sheet": "Data"}, "inapplicable_option"),
        ({"map_unit": "cM"}, "inapplicable_option"),
        ({"parent_columns": ["line"]}, "invalid_column_pair"),
        ({"covariates": "Höhe", "extra_traits": "Höhe"}, "conflicting_roles"),
    ],
)
def test_invalid_and_inapplicable_options_are_refused(options, code):
    with raises_code(code):
        load_unfiltered(CALLS, phenotypes=create_upload(MEANS.to_csv(index=False)), **options)


def test_uncalculated_formulas_are_refused():
    rows = [["line", "y"], *([line, "=2*3" if index % 2 else 5.5] for index, line in enumerate(LINES))]
    with raises_code("uncalculated_formulas", cell_count=30):
        load_unfiltered(CALLS, phenotypes=create_workbook(Data=rows))


def test_analysis_settings_reach_the_dataset():
    data = gpviz.load(CALLS, group_effect="Genetic", preset="ld-paper", filtered=False)
    assert (data.response, data.group_effect) == ("blup", "genetic")
