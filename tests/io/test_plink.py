"""PLINK files, checked against the format specification and against bed-reader."""

import numpy as np
import pytest
from bed_reader import to_bed

from tests.io.files import Panel, create_upload, get_dosages, load_unfiltered
from tests.support import raises_code

BIM = create_upload("1 s1 0 100 G A\n1 s2 0 200 1 2\n0 s3 0 0 A 0\n", "x.bim")
BED = create_upload(bytes.fromhex("6c1b01 dc0f e70f 6b01"), "x.bed")


def create_fam(*id_pairs):
    return create_upload("".join(f"{id_pair} 0 0 0 -9\n" for id_pair in id_pairs), "x.fam")


def test_bed_stores_two_bits_per_call_starting_at_the_low_bits():
    data = load_unfiltered([BED, BIM, create_fam(*(f"0 {i}" for i in range(6)))])
    assert get_dosages(data, "s1") == [2, 0, None, 0, 0, 0]
    assert get_dosages(data, "s2") == [0, None, 1, 0, 0, 0]
    assert data.markers["counted_allele"].tolist() == ["G", "1", "A"]
    assert list(data.genotypes.unplaced_indices) == [2]


@pytest.mark.parametrize("n_lines", [8, 9, 10, 11])
def test_agrees_with_bed_reader(n_lines, tmp_path):
    panel = Panel(n_lines, 120)
    properties = {"iid": panel.line_ids, "sid": panel.marker_names, "allele_1": ["x"] * 120}
    to_bed(tmp_path / "x.bed", panel.frame.to_numpy(copy=True), properties=properties)
    panel.assert_matches(load_unfiltered(tmp_path / "x.bed"), has_map=False)


def test_lines_are_named_by_family_only_if_individual_ids_repeat():
    def load_line_ids(*id_pairs):
        return list(load_unfiltered([BED, BIM, create_fam(*id_pairs)]).line_ids)

    assert load_line_ids("a 1", "a 2", "a 3", "b 1", "b 2", "b 3") == ["a_1", "a_2", "a_3", "b_1", "b_2", "b_3"]
    assert load_line_ids(*(f"{name} 1" for name in "abcdef")) == list("abcdef")
    with raises_code(
        "repeated_line_ids", repeats=[{"line_id": "5", "sample_count": 2, "marker_count": 2, "concordance": 1.0}]
    ):
        load_line_ids("a 1", "b 2", "c 3", "d 4", "e 5", "f 5")


@pytest.mark.parametrize("count_offset", [-5, -1, 1, 5])
def test_fam_length_mismatch_is_detected_within_one_byte(count_offset):
    bed, bim, _ = Panel(14, 120).to_bed()
    with raises_code("bed_size_mismatch", n_lines=14 + count_offset):
        load_unfiltered([bed, bim, Panel(14 + count_offset).to_bed()[2]])


def test_incomplete_and_mismatched_sets_raise():
    panel = Panel()
    bed, bim, fam_file = panel.to_bed()
    for files, code, fields in [
        ([bed, fam_file], "incomplete_plink_set", {"file_name": "x.bim"}),
        ([create_upload(bed.content[:-3], "x.bed"), bim, fam_file], "bed_size_mismatch", {}),
        ([create_upload("chr1\t10\t20\n", "x.bed"), bim, fam_file], "invalid_bed_magic", {}),
        ([create_upload(b"\x6c\x1b\x00" + bed.content[3:], "x.bed"), bim, fam_file], "individual_major_bed", {}),
        (
            [panel.to_ped()[0], Panel(n_markers=5).to_ped()[1]],
            "ped_size_mismatch",
            {"n_markers": 5, "expected_count": 16},
        ),
    ]:
        with raises_code(code, **fields):
            load_unfiltered(files)


def test_ped_variants():
    map_file = create_upload("1 s1 100\n1 s2 200\n", "x.map")
    for calls in (["1 1\tAT AT", "1 2\tA AT", "2 2\t0 0"], ["AA TT", "AG CT", "GG 00"]):
        data = load_unfiltered(
            [create_upload("".join(f"f L{i} 0 0 0 -9 {row}\n" for i, row in enumerate(calls)), "x.ped"), map_file]
        )
        np.testing.assert_array_equal(data.genotypes.to_frame(), [[0, 2], [1, 1], [2, np.nan]])


def test_raw_with_dominance_columns_and_both_alleles():
    data = load_unfiltered("FID IID PAT MAT SEX PHENOTYPE s_1_G(/A) s_1_HET\nf a 0 0 0 -9 1 1\nf b 0 0 0 -9 0 0\n")
    assert get_dosages(data, "s_1") == [1, 0]
    assert data.markers[["counted_allele", "other_allele"]].to_numpy().tolist() == [["G", "A"]]


@pytest.mark.parametrize("unicode_space", ["\u2028", "\x0b"])
def test_only_spaces_and_tabs_separate_columns(unicode_space):
    for separator in (" ", "  "):
        fam_file = create_fam(*(f"0{separator}a{unicode_space}{i}" for i in range(6)))
        assert load_unfiltered([BED, BIM, fam_file]).line_ids[0] == f"a{unicode_space}0"


@pytest.mark.parametrize("missing", ["9", "N", ".", "2"])
def test_zero_is_an_allele_after_recode_01(missing):
    rows = ["0 0 1 1", "0 1 0 0", f"1 1 {missing} {missing}"]
    ped = create_upload("".join(f"f L{i} 0 0 0 -9 {row}\n" for i, row in enumerate(rows)), "x.ped")
    data = load_unfiltered([ped, create_upload("1 s1 0 100\n1 s2 0 200\n", "x.map")])
    np.testing.assert_array_equal(data.genotypes.to_frame(), [[0, 2], [1, 0], [2, np.nan]])


def test_markers_with_negative_positions_are_excluded():
    bim = create_upload(BIM.content.replace(b" 200 ", b" -200 "), "x.bim")
    data = load_unfiltered([BED, bim, create_fam(*(f"0 {i}" for i in range(6)))])
    assert (list(data.markers.index), data.receipt.count_dropped_markers()) == (["s1", "s3"], {"negative_position": 1})


def test_traw_holds_dosages_of_the_counted_allele():
    data = load_unfiltered("CHR\tSNP\t(C)M\tPOS\tCOUNTED\tALT\tf_a\tf_b\n1\ts1\t0\t1500000\tG\tA\t0\t1\n")
    assert (get_dosages(data, "s1"), data.markers.iloc[0].tolist()) == ([0, 1], ["1", 1500000, "G", "A"])
