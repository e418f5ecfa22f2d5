"""VCF files: features of the specification, and deviations that occur in real files."""

import numpy as np
import pytest

from gpviz.prepare.read_counts import expected_dosages
from tests.io.files import format_vcf, get_dosages, get_warning_fields, load_unfiltered
from tests.support import raises_code


def load_records(*rows, **options):
    """Load a VCF. Each of `rows` holds REF, ALT, FORMAT and four samples."""
    split_rows = (row.split(maxsplit=2) for row in rows)
    return load_unfiltered(
        format_vcf(
            [
                f"1 {j + 1} m{j} {ref} {alt} . . . {sample_cells}"
                for j, (ref, alt, sample_cells) in enumerate(split_rows)
            ],
            "abcd",
        ),
        **options,
    )


@pytest.mark.parametrize(
    "calls", ["GT 0/0 ./. 0/. .|1", "GT 0/0 . 0/. ./1", "GT:DP 0|0:3 .:. 1/.:1 ./.", "GT /0/0 . . ."]
)
def test_missing_and_half_missing_calls_are_missing(calls):
    assert get_dosages(load_records(f"A G {calls}"), "m0") == [0, None, None, None]


def test_indels_and_multiple_alt_alleles():
    data = load_records(
        "A ATT GT 0/0 0|1 1|0 1/1",
        "A C,T GT 0/0 0/1 1/2 2/2",
        "A C,T GT 0/0 0/2 2/2 ./.",
        "a c,t GT 1/1 1/2 2/2 ./.",
        "A . GT 0/0 0/0 0/0 0/0",
        "A G,<NON_REF> GT 1/1 1/1 1/1 1/1",
    )
    assert data.receipt.count_dropped_markers() == {"multiallelic": 1}
    assert get_dosages(data, "m0") == [0, 1, 1, 2]
    assert get_dosages(data, "m2") == get_dosages(data, "m3") == [0, 1, 2, None]
    assert (get_dosages(data, "m4"), get_dosages(data, "m5")) == ([0] * 4, [2] * 4)
    assert data.markers["counted_allele"].dropna().tolist() == ["ATT", "T", "T", "G"]
    assert data.markers["other_allele"].tolist() == ["A", "A", "C", "A", "A"]
    with raises_code("unlisted_vcf_allele", allele_index=2):
        load_records("A G GT 0/0 0/2 0/0 0/0")


def test_mixed_ploidy_preserves_allele_proportions():
    data = load_records("A G GT 0/1 0/1/1/1 1 0/0/1")
    assert (data.ploidy, get_dosages(data, "m0")) == (4, [2, 3, 4, 1.3333])
    assert get_warning_fields(data, "calls_rescaled")["other_ploidies"] == [1, 2, 3]
    assert get_dosages(load_records("A G GT 0 1 . 1"), "m0") == [0, 2, None, 2]
    with raises_code("ploidy_mismatch", allele_count=2, declared_ploidy=6):
        load_records("A G GT 0/0 0/1 1/1 1/1", ploidy=6)


def test_format_may_change_between_records_and_trailing_fields_may_be_dropped():
    rows = "A G GT:DP:DS 0/0:5:0.1 0/1:5 ./. 1/1:.:1.9", "A G GT:DS 0/0:0 0/1:1 0/1:. 1/1:0.5", "A G GT 0/0 0/0 0/1 1/1"
    data = load_records(*rows, vcf_field="ds")
    assert [get_dosages(data, f"m{j}") for j in range(3)] == [[0.1, None, None, 1.9], [0, 1, None, 0.5], [None] * 4]
    with raises_code("vcf_field_missing", requested_fields=["AD"], available_fields=["GT", "DP", "DS"]):
        load_records(*rows, vcf_field="AD")


def test_small_dosages_are_not_read_as_proportions():
    assert get_dosages(load_records("A G DS 0 0.4 1 0"), "m0") == [0, 0.4, 1, 0]


def test_read_counts_use_the_read_model_within_groups():
    ref, alt = np.array([[3, 0, 0, 1], [0, 2, 1, 5]]), np.array([[0, 0, 4, 1], [1, 0, 1, 0]])
    rows = [
        "A G AD " + " ".join(f"{ref_depth},{alt_depth}" for ref_depth, alt_depth in zip(*pair, strict=True))
        for pair in zip(ref, alt, strict=True)
    ]
    np.testing.assert_allclose(load_records(*rows).genotypes.to_frame(), expected_dosages(ref.T, alt.T))
    grouped = load_records(*rows, groups="id,pop\nd,y\nc,y\nb,x\na,x\n").genotypes.to_frame()
    np.testing.assert_allclose(grouped, expected_dosages(ref.T, alt.T, populations=list("xxyy")))
    assert get_dosages(load_records("A G AD 9,0 7 . 0,9"), "m0")[1:3] == [None, None]


def test_unnamed_markers_and_filters():
    calls = "GT 0/0 0/1 1/1"
    rows = [
        f"1 5 . A G . PASS . {calls}",
        f"1 9 . A C . . . {calls}",
        f"1 9 . A T . . . {calls}",
        f"2 5 x A G . q10 . {calls}",
    ]
    data = load_unfiltered(format_vcf(rows, "abc"))
    assert list(data.markers.index) == ["1_5", "1_9_A_C", "1_9_A_T"]
    assert data.receipt.count_dropped_markers() == {"failed_vcf_filter": 1}
    assert load_unfiltered(format_vcf(rows, "abc"), vcf_records="all").n_markers == 4


@pytest.mark.parametrize(
    ("rows", "code", "fields"),
    [
        (
            ["A G GT 0/0 0/1 1/1 1/1", "A G GT 0/0 0/1 1/1"],
            "wrong_cell_count",
            {"row_number": 4, "cell_count": 12, "expected_count": 13},
        ),
        (
            ["A G GT 0/0 0/1 1/1 1/1 0/0", "A G GT 0/0 0/1 1/1"],
            "wrong_cell_count",
            {"row_number": 3, "cell_count": 14, "expected_count": 13},
        ),
        (["A G GT 0/0 0/1 1/1 A/G"], "invalid_vcf_value", {"row_number": 3, "key": "GT", "value": "A/G"}),
        (["A G GT ./. ./. ./. ./."], "all_calls_missing", {}),
    ],
)
def test_invalid_rows_are_reported_with_row_number(rows, code, fields):
    with raises_code(code, **fields):
        load_records(*rows)


def test_calls_that_fail_a_sample_filter_are_missing():
    row = "A G GT:FT:DS 0/0:PASS:0 0/1:lowGQ;lowDP:1 1/1:.:2 1/1"
    assert get_dosages(load_records(row), "m0") == [0, None, 2, 2]
    assert get_dosages(load_records(row, vcf_field="DS"), "m0") == [0, None, 2, None]
    assert get_dosages(load_records(row, vcf_records="all"), "m0") == [0, 1, 2, 2]


def test_na_is_a_missing_call():
    assert get_dosages(load_records("A G GT 0/0 NA/NA NA 1/1"), "m0") == [0, None, None, 2]


def test_dosage_replaces_a_missing_call_unless_gt_is_requested():
    row = "A G GT:DS 0/0:0.1 ./.:1.25 ./.:. 1/1:2"
    assert get_dosages(load_records(row), "m0") == [0, 1.25, None, 2]
    assert get_dosages(load_records(row, vcf_field="GT"), "m0") == [0, None, None, 2]
    assert get_dosages(load_records("A G GT:DS ./.:0 ./.:1 ./.:2 ./.:."), "m0") == [0, 1, 2, None]


def test_dosages_of_the_reference_allele_are_not_used():
    row = "A G GT:DS 0/0:2 0/1:1 1/1:0.1 ./.:2"
    with raises_code("dosages_count_reference"):
        load_records(row, vcf_field="DS")
    assert get_dosages(load_records(row), "m0") == [0, 1, 2, None]


@pytest.mark.parametrize("cells", ["0/0:0 0/1:0.48 1/1:0.97 ./.:1", "0/0:1 0/1:0.5 1/1:0 ./.:1"])
def test_dosages_scaled_to_one_are_not_used(cells):
    with raises_code("dosages_are_proportions"):
        load_records(f"A G GT:DS {cells}", vcf_field="DS")
    data = load_records(f"A G GT:DS {cells}")
    assert get_dosages(data, "m0") == [0, 1, 2, None]
    assert data.receipt.find_notes("scaled_dosages_ignored")


def test_dosages_without_alt_homozygotes_are_not_proportions():
    data = load_records("A G GT:DS 0/0:0 0/1:0.75 0/1:1 0/0:0.25", vcf_field="DS")
    assert get_dosages(data, "m0") == [0, 0.75, 1, 0.25]


def test_the_unspecified_allele_has_a_value_in_ad_and_ds_but_is_not_counted():
    rows = [
        "A G,<*> AD:DS 99,0,0:0,0 50,50,0:1,0 0,99,0:2,0 .",
        "A <*>,G AD:DS 99,0,0:0,0 50,0,50:0,1 0,0,99:0,2 .",
        "A <*> AD:DS 99,0:0 90,9:0 99,0:0 .",
    ]
    for field in ("AD", "DS"):
        actual = load_records(*rows, vcf_field=field).genotypes.to_frame().round(2)
        np.testing.assert_array_equal(actual.T, [[0, 1, 2, np.nan], [0, 1, 2, np.nan], [0, 0, 0, np.nan]])


@pytest.mark.parametrize("ending", ["\t\n", "\t\t\t\n", "\t./.", "\t.", "\t"])
def test_last_sample_may_be_empty_or_lack_a_line_ending(ending):
    text = format_vcf(["1 5 m A G . . . GT:DP 0/0:3 1/1:4"], "abc").rstrip("\n") + ending
    assert get_dosages(load_unfiltered(text), "m") == [0, 2, None]


def test_one_tetraploid_call_does_not_change_the_ploidy():
    data = load_records("A G GT 0/0 0/1 1/1 0/0/1/1", "A G GT 0/0 0/1 1/1 0/0")
    assert (data.ploidy, get_dosages(data, "m0")) == (2, [0, 1, 2, 1])
    assert get_warning_fields(data, "calls_rescaled")["other_ploidies"] == [4]
