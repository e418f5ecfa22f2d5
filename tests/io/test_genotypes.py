"""Coding, orientation and marker maps of genotype tables."""

import numpy as np
import pytest

import gpviz
from gpviz.io.load import load_batch
from gpviz.messages import Option
from tests.io.files import (
    Panel,
    create_upload,
    format_delimited,
    get_dosages,
    get_warning_fields,
    load_unfiltered,
    raises_with_options,
)
from tests.support import raises_code

HAPMAP_HEADER = "rs#\talleles\tchrom\tpos\tstrand\tassembly#\tcenter\tprotLSID\tassayLSID\tpanel\tQCcode\ta\tb\tc\td\n"


def format_hapmap(*rows):
    lines = [[f"m{j}", row.split()[0], 1, 1000 + j, "+", *["NA"] * 6, *row.split()[1:]] for j, row in enumerate(rows)]
    return HAPMAP_HEADER + format_delimited(lines, "\t")


def format_table_with_value(value, count=1, panel=None, **format_options):
    panel = panel or Panel(30, 40)
    cells = panel.format_numbers(**format_options)
    for j in range(count):
        cells[j % 30][j // 30] = value
    return format_delimited(panel.to_line_rows(cells))


def test_n_in_hapmap_is_missing_and_never_heterozygous():
    data = load_unfiltered(format_hapmap("A/G AA NN AG GG", "A/G AA AN -- GG", "C/T C N Y T"))
    assert get_dosages(data, "m0") == get_dosages(data, "m2") == [0, None, 1, 2]
    assert get_dosages(data, "m1") == [0, None, None, 2]


def test_dash_is_an_allele_only_at_indels():
    data = load_unfiltered(
        format_hapmap("+/- + - 0 N", "A/- AA -- A- NN", "A/G A - R G", "I/D II DD ID NN", "-/T T - 0 N")
    )
    assert get_dosages(data, "m0") == [0, 2, 1, None]
    assert get_dosages(data, "m1") == get_dosages(data, "m3") == get_dosages(data, "m4") == [2, 0, 1, None]
    assert get_dosages(data, "m2") == [0, None, 1, 2]


def test_dropped_markers_and_lines_are_counted_by_reason():
    text = format_hapmap("A/G AA AG GG NN", "A/C AA CC TT NN", "A/G AA AA AA NN", "A/G NN NN NN NN", "A/C AA CC AC NN")
    receipt = gpviz.load(create_upload(text)).receipt
    assert receipt.count_dropped_markers() == {"multiallelic": 1, "marker_missing_rate": 1, "monomorphic": 1}
    assert receipt.list_dropped_lines() == {"no_calls": ("d",)}
    assert (receipt.markers_read, receipt.markers_kept) == (5, 2)


@pytest.mark.parametrize(
    "calls",
    [
        "A H B -",
        "AA AB BB NC",
        "0/0 0/1 1/1 ./.",
        "1/1 2/1 2/2 0/0",
        "a:a g:a g:g ?",
        "AA AG GG 00",
        "A/A AT/A AT/AT NA",
    ],
)
def test_letter_call_formats(calls):
    rows = [["line", "snp1", "snp2"], *([f"L{i}", call, call] for i, call in enumerate(calls.split()))]
    assert get_dosages(load_unfiltered(format_delimited(rows)), "snp1") == [0, 1, 2, None]


def test_unknown_letters_are_reported_and_can_be_declared_missing():
    text = "line,snp1,snp2\nL1,AA,CC\nL2,AG,ZZ\nL3,GG,TT\n"
    with raises_with_options("invalid_calls", Option("missing_calls", "ZZ"), invalid_calls=["ZZ"]):
        load_unfiltered(text)
    assert get_dosages(load_unfiltered(text, missing_calls="zz"), "snp2") == [0, None, 2]
    with raises_code("mixed_call_lengths"):
        load_unfiltered(text.replace("ZZ", "CCT"))


@pytest.mark.parametrize("code", ["9", "-9", "-999", "99"])
def test_conventional_missing_code_is_a_question(code):
    with raises_with_options("values_outside_coding", Option("missing_calls", code), value=int(code)):
        load_unfiltered(format_table_with_value(code))
    data = load_unfiltered(format_table_with_value(code), missing_calls=code)
    assert data.ploidy == 2
    assert np.isnan(data.genotypes.to_frame().loc["007", "snp1"])


@pytest.mark.parametrize(
    ("code", "count"), [("3", 1), ("3", 100), ("4", 1), ("5", 100), ("-1", 0), ("12", 1), ("2.9", 1)]
)
def test_out_of_range_values_raise_and_do_not_set_ploidy(code, count):
    text = (
        format_table_with_value(code, count)
        if count
        else format_table_with_value(code := "2", format_dosage=lambda dosage: str(dosage - 1))
    )
    with raises_with_options("values_outside_coding", Option("missing_calls", str(round(float(code))))):
        load_unfiltered(text)
    assert load_unfiltered(text, missing_calls=code).ploidy == 2


def test_minus_one_among_dosages_is_a_question():
    panel = Panel()
    text = format_delimited(panel.to_line_rows(panel.format_numbers(missing="-1")))
    with raises_with_options("values_outside_coding", Option("missing_calls", "-1")):
        load_unfiltered(text)
    panel.assert_matches(load_unfiltered(text, missing_calls=-1), has_map=False)


def test_numeric_codings():
    def read_dosages(values, **options):
        rows = [["line", "snp1", "snp2"], *([f"L{i}", value, value] for i, value in enumerate(values.split()))]
        return get_dosages(load_unfiltered(format_delimited(rows, ";"), **options), "snp1")

    assert read_dosages("0 1 1") == [0, 2, 2]
    assert read_dosages("0 1 1", coding="dosage") == [0, 1, 1]
    assert (
        read_dosages("0 0.5 1")
        == read_dosages("-1 0 1")
        == read_dosages("0.0 1.0 2.0")
        == read_dosages("0E+00 1E+00 2E+00")
        == [0, 1, 2]
    )
    assert read_dosages("0 0,25 1,75") == read_dosages("-1 -0.75 0.75") == [0, 0.25, 1.75]
    assert read_dosages("-1.1 0.5 1.02") == [0, 1.5, 2]
    assert (
        read_dosages("-1 -0.5 1", ploidy=4)
        == read_dosages("0 0.25 1", ploidy=4)
        == read_dosages("-2 -1 2", ploidy=4)
        == [0, 1, 4]
    )
    assert read_dosages("0 1 3", ploidy=3) == [0, 1, 3]


def test_repeated_id_is_reported_with_concordance():
    text = "line,snp1,snp2,snp3,snp4,snp5\nA,0,1,2,2,NA\nB,1,1,0,0,0\nA,0,1,2,0,1\nC,2,0,1,1,2\n"
    with raises_with_options(
        "repeated_line_ids",
        Option("repeated_lines", "merge"),
        repeats=[{"line_id": "A", "sample_count": 2, "marker_count": 4, "concordance": 0.75}],
    ):
        load_unfiltered(text)
    merged = load_unfiltered(text, repeated_lines="merge")
    np.testing.assert_array_equal(merged.genotypes.to_frame().loc["A"], [0, 1, 2, np.nan, 1])
    assert (merged.receipt.lines_read, merged.receipt.lines_kept) == (4, 3)
    assert get_dosages(load_unfiltered(text, repeated_lines="first"), "snp4") == [2, 0, 1]
    assert list(load_unfiltered(text, repeated_lines="drop").line_ids) == ["B", "C"]


def test_duplicate_marker_names_get_suffixes():
    data = load_unfiltered("marker,chr,bp,a,b\nx,1,2000,0,2\nx,1,3000,2,0\nx,1,3000,1,0\n")
    assert list(data.markers.index) == ["x_1_2000", "x_1_3000", "x_1_3000#2"]
    assert get_warning_fields(data, "duplicate_marker_names")["marker_names"] == ["x"]


def format_anonymous_table(n_lines=10, n_markers=10):
    values = np.random.default_rng(0).integers(0, 3, (n_lines, n_markers))
    return format_delimited(
        [["", *(f"p{j}x" for j in range(n_markers))], *([f"r{i}y", *row] for i, row in enumerate(values))]
    )


def test_ambiguous_orientation_raises_unless_resolved():
    text = format_anonymous_table()
    with raises_with_options("ambiguous_orientation", Option("markers_in", "rows")):
        load_unfiltered(text)
    assert "r0y" in load_unfiltered(text, markers_in="columns").line_ids
    assert "p0x" in load_unfiltered(text, phenotypes="id,y\np0x,1.5\np1x,2.5\np2x,3\n").line_ids
    assert "p0x" in load_unfiltered(text, map="marker,chr,bp\nr0y,1,1\nr1y,1,2\n").line_ids
    reference_data = load_unfiltered(text, markers_in="rows")
    assert "p0z" in load_batch(create_upload(text.replace("x", "z")), reference=reference_data).line_ids


@pytest.mark.parametrize(("n_lines", "n_markers"), [(200, 60), (60, 200), (100, 100)])
def test_orientation_is_inferred_from_allele_frequencies(n_lines, n_markers):
    rng = np.random.default_rng(0)
    values = rng.binomial(2, rng.uniform(0.05, 0.95, n_markers), (n_lines, n_markers))
    rows = [["", *(f"p{j}x" for j in range(n_markers))], *([f"r{i}y", *row] for i, row in enumerate(values))]
    assert (
        load_unfiltered(format_delimited(rows)).n_lines
        == load_unfiltered(format_delimited(zip(*rows, strict=True))).n_lines
        == n_lines
    )


def test_metadata_columns_and_summary_rows_are_skipped():
    panel = Panel()
    header, *rows = panel.to_line_rows()
    numbered_rows = [["", *header[:1], "family", *header[1:], "remark"]]
    numbered_rows += [[i + 1, row[0], f"F{i % 2}", *row[1:], "resown" * (i == 3)] for i, row in enumerate(rows)]
    data = load_unfiltered(format_delimited([*numbered_rows, ["", "Total", "", *[17] * 24, ""]]), group_column="family")
    panel.assert_matches(data, has_map=False)
    assert data.groups.value_counts().to_dict() == {"F0": 7, "F1": 6}
    panel.assert_matches(
        load_unfiltered(format_delimited([header, *([i + 1, *row] for i, row in enumerate(rows))], "\t")), has_map=False
    )
    panel.assert_matches(load_unfiltered(format_delimited([header[1:], *rows], " ")), has_map=False)
    panel.assert_matches(load_unfiltered(format_delimited([row[::-1] for row in panel.to_marker_rows()])))
    panel.assert_matches(
        load_unfiltered(format_delimited(zip(*panel.to_marker_rows(), strict=True)))
    )  # the map in the first rows


def test_chromosomes_sort_naturally_and_unplaced_markers_are_kept():
    labels = ["26", "Un", "scaffold_10", "1A", "Chr02K", "scaffold_9", "2", "0", "1A", "1A"]
    positions = [5000, 5000, 1, 9000, 7, 1, 40, 77, 3000, "NA"]
    panel = Panel(n_markers=11)
    data = load_unfiltered(
        panel.frame,
        map=format_delimited([["SNP", "Chr", "bp"], *zip(panel.marker_names, labels, positions, strict=False)]),
    )
    assert list(data.genotypes.chromosomes) == ["1A", "2", "26", "Chr02K", "scaffold_9", "scaffold_10"]
    assert list(data.markers.index[:2]) == ["snp9", "snp4"]
    assert list(data.markers.index[data.genotypes.unplaced_indices]) == ["snp2", "snp8", "snp10", "snp11"]


@pytest.mark.parametrize(
    ("text", "options", "unit", "positions"),
    [
        ("m,chr,cM\nsnp1,1,0\nsnp2,1,12.5\n", {}, "cM", [0, 12.5]),
        ("m;chr;cM\nsnp1;1;0\nsnp2;1;12,5\n", {}, "cM", [0, 12.5]),
        ("m,chr,pos\nsnp1,1,1\nsnp2,1,12.5\n", {"map_unit": "mb"}, "bp", [1e6, 12.5e6]),
        ("m,chr,Position (Mb)\nsnp1,1,1\nsnp2,1,12.5\n", {}, "bp", [1e6, 12.5e6]),
        ('m,chr,pos\nsnp1,1,"1,500"\nsnp2,1,"2,100,000"\n', {}, "bp", [1500, 2.1e6]),
        ("m,chr,cM,bp\nsnp1,1,0.5,100\nsnp2,1,2,900\n", {}, "bp", [100, 900]),
        ("m,chr,cM,bp\nsnp1,1,0.5,100\nsnp2,1,2,900\n", {"map_unit": "cM"}, "cM", [0.5, 2]),
        ("1 snp1 0.5 0\n1 snp2 2 0\n", {}, "cM", [0.5, 2]),
        ("snp1\t1\t1e+06\nsnp2\t1\t2e+06\n", {}, "bp", [1e6, 2e6]),
    ],
)
def test_map_units(text, options, unit, positions):
    data = load_unfiltered(Panel(n_markers=2).frame, map=text, **options)
    assert (data.genotypes.map_unit, data.markers["position"].tolist()) == (unit, positions)


def test_map_with_near_matching_names_raises_unless_loose():
    text = "marker,chr,bp\nSNP.1,1,1000\nSNP.2,1,2000\n"
    with raises_with_options(
        "no_matching_ids", Option("match_ids", "loose"), near_matches={"SNP.1": "snp1", "SNP.2": "snp2"}
    ):
        load_unfiltered(Panel(n_markers=2).frame, map=text)
    assert load_unfiltered(Panel(n_markers=2).frame, map=text, match_ids="loose").markers["position"].tolist() == [
        1000,
        2000,
    ]


def test_missing_map_disables_only_map_analyses():
    panel = Panel(20, 30)
    panel.dosages[5] = panel.dosages[6]  # identical lines
    data = gpviz.load(panel.frame, phenotypes=panel.frame.sum(axis=1).rename("y"))
    with raises_code("no_marker_map", gpviz.Unavailable):
        gpviz.ld_decay(data)
    assert gpviz.predict(data).table["prediction"].notna().sum() == 20


def test_tassel_rqtl_and_unnamed_marker_tables():
    tassel = load_unfiltered("<Numeric>\n<Marker>\tx\ty\tz\nB73\t1.0\t0.5\t0.0\nMo17\t0.0\tNA\t1.0\n")
    assert get_dosages(tassel, "x") == [2, 0]
    qtl = load_unfiltered("y,id,D1,D2\n,,1,X\n,,0,10.5\n1.2,a,A,H\n3.1,b,B,-\n2.2,c,H,A\n")
    assert (get_dosages(qtl, "D1"), qtl.genotypes.map_unit, list(qtl.genotypes.chromosomes)) == (
        [0, 2, 1],
        "cM",
        ["1", "X"],
    )
    unnamed = load_unfiltered("CHROM,BP,REF,ALT,Major,A-1\n1,1000,A,G,0,1\n1,2000,C,T,2,1\n")
    assert (list(unnamed.markers.index), list(unnamed.line_ids)) == (["1_1000", "1_2000"], ["A-1", "Major"])
    assert unnamed.markers["counted_allele"].tolist() == ["G", "T"]
