"""KASP reports, long-format tables, and calls written as numbered alleles."""

import pytest

from tests.io.files import Panel, create_workbook, format_delimited, get_dosages, load_unfiltered
from tests.support import raises_code

PANEL = Panel()


@pytest.mark.parametrize(
    "rows", [PANEL.to_kasp_grid(), PANEL.to_kasp_results(assay_count=300)], ids=["grid", "results"]
)
def test_reports_saved_by_a_spreadsheet(rows):
    width = max(map(len, rows))
    PANEL.assert_matches(
        load_unfiltered(format_delimited([row + [""] * (width - len(row)) for row in rows], ";")), has_map=False
    )
    PANEL.assert_matches(load_unfiltered(create_workbook(Report=rows)), has_map=False)


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("A:A G:A G:G ?", [0, 1, 2, None]),
        ("A:A Dupe Over Short Bad Unused Missing Uncallable G:G", [0, *[None] * 7, 2]),
        ("-:- ATT:- ATT:ATT ?", [0, 1, 2, None]),
        ("-:- T:T -:- ?", [0, 2, 0, None]),
        ("-:- T:T C:C C:T", [None, 2, 0, 1]),
        ("X:X Y:X Y:Y ?", [0, 1, 2, None]),
    ],
)
def test_kasp_call_formats(calls, expected):
    rows = [["DNA \\ Assay", "a"], *([f"L{i}", call] for i, call in enumerate(calls.split()))]
    assert get_dosages(load_unfiltered(format_delimited(rows)), "a") == expected


def test_repeated_failed_assay_fills_the_call_and_second_call_is_a_second_sample():
    text = "sample,snp,call\na,x,?\nb,x,G:G\na,y,C:C\nb,y,C:T\na,x,A:A\nc,y,T:T\n"
    assert (get_dosages(load_unfiltered(text), "x"), get_dosages(load_unfiltered(text), "y")) == (
        [0, 2, None],
        [0, 1, 2],
    )
    with raises_code(
        "repeated_line_ids", repeats=[{"line_id": "b", "sample_count": 2, "marker_count": 2, "concordance": 0.5}]
    ):
        load_unfiltered(text_with_repeats := text + "b,x,A:G\nb,y,T:C\n")
    merged = load_unfiltered(text_with_repeats, repeated_lines="merge")
    assert (get_dosages(merged, "x"), get_dosages(merged, "y")) == ([0, None, None], [0, 1, 2])


def test_call_without_line_id_raises():
    with raises_code("call_without_id"):
        load_unfiltered("SubjectID,SNPID,Call\na,x,A:A\n,x,G:G\n")


@pytest.mark.parametrize("missing", ["0", "00", "NA"])
def test_numbered_alleles(missing):
    text = format_delimited(
        PANEL.to_line_rows(PANEL.format_numbers(lambda dosage: ["11", "12", "22"][dosage], missing))
    )
    PANEL.assert_matches(load_unfiltered(text.replace(",12,", ",21,", 9)), has_map=False)


def test_numbered_alleles_in_a_dataframe():
    PANEL.assert_matches(load_unfiltered(PANEL.frame.replace({0: 11, 1: 12, 2: 22})), has_map=False)
