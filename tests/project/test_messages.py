"""Typed errors and notes."""

import pickle

import pytest

from gpviz.errors import InputError, Unavailable, resolve_name, validate_integer
from gpviz.messages import Message, Note, Option
from tests.support import raises_code


def format_flag(option):
    return f"--{option.name} {option.value}"


def test_fields_are_the_plain_names_and_the_keywords():
    line_ids, path = ("a", "b"), "lines.csv"
    location = t"in {path}"
    message = Message("duplicate_ids", t"{len(line_ids)} IDs repeat {location}: {line_ids:items}.", row=3)
    assert message.fields == {"path": "lines.csv", "line_ids": ["a", "b"], "row": 3}
    assert str(message) == "2 IDs repeat in lines.csv: 'a', 'b'."


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (t"{1:count line} and {2400:count line}", "1 line and 2,400 lines"),
        (t"{2:count line is/lines are}", "2 lines are"),
        (t"{range(4):items 2}", "'0', '1' and 2 more"),
        (t"{[t'A.', t'B.']:join}", "A. B."),
        (t"{0.256:.0%} {'x'!r}", "26% 'x'"),
    ],
)
def test_format_specifications(template, expected):
    assert Message("example", template).format_text() == expected


def test_each_interface_spells_options_also_in_nested_errors():
    cause = InputError("ambiguous_unit", t"Give {Option('unit', 'cM')}.")
    error = InputError("unreadable_map", t"The map was not read. {cause}")
    assert str(error) == "The map was not read. Give `unit='cM'`."
    assert error.format_text(format_flag) == "The map was not read. Give --unit cM."
    assert error.options == [Option("unit", "cM")]


def test_user_text_is_not_interpreted():
    trait = "{x:items} `unit='cM'` (--unit cM)"
    assert Message("example", t"{trait}").format_text(format_flag) == trait


def test_errors_and_notes_survive_pickling():
    folds = 1
    error = pickle.loads(pickle.dumps(Unavailable("example", t"{Option('folds')} is {folds}.")))
    assert (type(error), error.code, error.fields) == (Unavailable, "example", {"folds": 1})
    assert error.format_text(format_flag) == "--folds None is 1."
    note = Note("example", "Topic", t"{folds} fold", is_warning=True)
    assert pickle.loads(pickle.dumps(note)) == note


@pytest.mark.parametrize("value", [1, 2.5, "3", None])
def test_validate_integer_names_the_parameter(value):
    with raises_code("invalid_integer", parameter="folds", minimum=2, value=value):
        validate_integer("folds", value, 2)


def test_resolve_name_ignores_case_and_suggests():
    assert resolve_name(" GBLUP", ["gblup", "rkhs"], "model") == "gblup"
    with raises_code("unknown_name", kind="model", suggestions=["gblup"]):
        resolve_name("gblp", ["gblup", "rkhs"], "model")
