from gpviz.core.names import resolve_names, to_name_list
from gpviz.messages import format_count
from tests.support import raises_code


def test_a_string_is_treated_as_one_name():
    assert [to_name_list(selection) for selection in ("ab", ("a", "b"), None)] == [["ab"], ["a", "b"], []]


def test_names_are_resolved_and_deduplicated():
    assert resolve_names(["B", "a", "b"], "abc", "trait") == ["b", "a"]
    assert resolve_names(None, "abc", "trait") == ["a", "b", "c"]
    with raises_code("empty_selection", kind="trait"):
        resolve_names([], "abc", "trait")


def test_format_count_pluralizes_the_noun():
    assert [format_count(count, "line") for count in (0, 1, 2400)] == ["0 lines", "1 line", "2,400 lines"]
    assert format_count(2, "locus is", "loci are") == "2 loci are"
