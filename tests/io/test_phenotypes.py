"""Phenotype and group tables in many layouts, joined to the genotypes by ID."""

import csv

import numpy as np
import pytest

import gpviz
from gpviz.io.load import add_batch, load_phenotypes
from gpviz.messages import Option
from tests.io.files import (
    Panel,
    create_upload,
    create_workbook,
    format_delimited,
    get_records,
    get_warning_fields,
    load_unfiltered,
    raises_with_options,
)
from tests.support import raises_code

PANEL = Panel()
ROWS = [
    ["line", "yield", "height"],
    *([line, f"{1000.5 + 250 * i}", f"{60 + i}"] for i, line in enumerate(PANEL.line_ids)),
]
ROWS[3][1] = ""
CSV_TEXT = format_delimited(ROWS)


def load_with_phenotypes(phenotypes, **options):
    return load_unfiltered(PANEL.frame, phenotypes=phenotypes, **options)


def parse_trait_values(*cells, separator=",", **options):
    rows = [["line", "y"], *([f"L{i:02}", cell] for i, cell in enumerate(cells))]
    actual = load_phenotypes(create_upload(format_delimited(rows, separator)), **options).values["y"]
    return [None if np.isnan(value) else value for value in actual]


TYPED_ROWS = [ROWS[0], *([line, float(y) if y else None, int(height)] for line, y, height in ROWS[1:])]
EQUIVALENT_FILES = {
    "tabs": format_delimited(ROWS, "\t"),
    "aligned with spaces": "".join(f"{line:>12} {y or 'NA':>9} {height:>7}\n" for line, y, height in ROWS),
    "decimal commas": format_delimited(ROWS, ";").replace(".", ","),
    "quoted decimal commas": format_delimited(ROWS, quoting=csv.QUOTE_ALL).replace(".", ","),
    "thousands": format_delimited([ROWS[0], *([line, y and f"{float(y):,}", height] for line, y, height in ROWS[1:])]),
    "byte-order mark": "\ufeff" + CSV_TEXT,
    "CR": CSV_TEXT.replace("\n", "\r"),
    "no last line end": CSV_TEXT.rstrip(),
    "title": "Trial 12, harvested late\n\n# exported, by hand, twice\n" + CSV_TEXT,
    "padded title": "Yield trial,,\nSite:,Ames,\n,,\n" + CSV_TEXT,
    "empty rows": CSV_TEXT.replace("\n", "\n,,\n\n"),
    "empty columns": format_delimited([["", *row, "", ""] for row in ROWS]),
    "spaces after commas": CSV_TEXT.replace(",", ", "),
    "units and totals": format_delimited([ROWS[0], ["", "kg/ha", "cm"], *ROWS[1:], ["Mean", "2500", "66"]]),
    "header twice": format_delimited([*ROWS[:5], ROWS[0], *ROWS[5:]]),
    "rows reversed": format_delimited([ROWS[0], *ROWS[:0:-1]]),
    "ID last": format_delimited([[*row[1:], row[0]] for row in ROWS]),
    "R row numbers": format_delimited([["", *ROWS[0]], *([i + 1, *row] for i, row in enumerate(ROWS[1:]))]),
    "R row names": format_delimited([ROWS[0][1:], *ROWS[1:]], "\t"),
    "plot numbers and remarks": format_delimited(
        [[*row, *(["Plot no.", "note"] if i == 0 else [i, 'a 5" pot,\nwet'])] for i, row in enumerate(ROWS)]
    ),
    "old TASSEL": format_delimited(
        [["<Trait>", *ROWS[0][1:], ""], *([line, y or -999, height] for line, y, height in ROWS[1:])], "\t"
    ),
    "TASSEL 5": "<Phenotype>\ntaxa\tdata\tdata\tcovariate\n"
    + format_delimited([[*row, i or "Q1"] for i, row in enumerate(ROWS)], "\t"),
    "workbook": create_workbook(Notes=[["About this trial"]], Data=[["Yield trial"], [], *TYPED_ROWS]),
    **{f"missing as {code}": CSV_TEXT.replace(",,", f",{code},") for code in ("NA", "n/a", ".", "-", "#N/A", "NaN")},
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_formatting_variants_give_equal_records(variant):
    table = get_records(load_with_phenotypes(variant)).set_index("line")
    assert list(table.columns) == ["yield", "height"]
    assert sorted(table.index) == sorted(PANEL.line_ids)
    np.testing.assert_array_equal(table.loc[PANEL.line_ids], [[y or np.nan, height] for _, y, height in TYPED_ROWS[1:]])


def test_row_and_plot_numbers_are_not_used_as_ids():
    panel = Panel(line_ids=["1", "2", "3", "4"])
    text = ",plot,accession,y\n1,1,4,0.4\n2,2,3,0.3\n3,3,1,0.1\n4,4,77,7.7\n"
    assert gpviz.line_values(load_unfiltered(panel.frame, phenotypes=text)).dropna().to_dict() == {
        "1": 0.1,
        "3": 0.3,
        "4": 0.4,
    }
    with raises_code("no_matching_ids", table_count=2, id_column="name"):
        load_unfiltered(panel.frame, phenotypes=",name,y\n1,x,0.4\n2,z,0.3\n")
    with raises_with_options("ambiguous_id_column", Option("id_column", "gid")):
        load_unfiltered(panel.frame, phenotypes="entry,gid,y\n1,4,0.4\n2,3,0.3\n3,1,0.1\n4,2,0.2\n")


def test_near_matches_are_reported_and_joined_only_if_loose():
    text = "id,y\nUG14X000,1\nug14x001,2\n"
    near_matches = {"UG14X000": "UG14_X000", "ug14x001": "UG14_X001"}
    with raises_with_options(
        "no_matching_ids", Option("match_ids", "loose"), table_count=2, genotype_count=13, near_matches=near_matches
    ):
        load_with_phenotypes(text)
    with raises_with_options(
        "near_matching_ids", Option("match_ids", "loose"), Option("match_ids", "exact"), near_matches=near_matches
    ):
        load_with_phenotypes(text + "007,3\n")
    exact_data = load_with_phenotypes(text + "007,3\n", match_ids="exact")
    assert exact_data.phenotyped.sum() == 1
    assert exact_data.receipt.find_notes("near_matches_kept_separate")[0].fields["near_matches"] == near_matches
    assert gpviz.line_values(load_with_phenotypes(text, match_ids="loose")).dropna().to_dict() == {
        "UG14_X000": 1,
        "UG14_X001": 2,
    }


def test_loose_match_with_two_candidates_is_not_joined():
    assert (
        load_with_phenotypes("id,y\n07,1\nA-1,2\n", match_ids="loose").phenotyped.sum() == 1
    )  # both 7 and 007 are genotyped


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        ((4.5, -999, 3), -999),
        ((4.5, -9, 3), -9),
        ((-3.5, -999, 2, 6), -999),
        ((-0.5, -9, 0.5), -9),
        ((1, 3, 2, 5, 9999), 9999),
        ((*np.arange(20) / 4 + 1, 777, 777, 777), 777),
    ],
)
def test_possible_missing_code_is_a_question(cells, code):
    with raises_with_options("ambiguous_missing_value", Option("missing_values", f"y={code}"), value=code):
        parse_trait_values(*cells)
    assert parse_trait_values(*cells, missing_values=code) == [None if cell == code else cell for cell in cells]
    assert parse_trait_values(*cells, missing_values="y=none") == list(cells)


def test_codes_among_similar_values_are_values():
    assert parse_trait_values(-3.5, -9, 2, 6) == [-3.5, -9, 2, 6]
    assert parse_trait_values(-1200.5, -999, 800, 1500) == [-1200.5, -999, 800, 1500]
    assert parse_trait_values(850, 999, 1100, 920, 700)[1] == 999
    assert parse_trait_values(0, 2, "dead", missing_values=[0, "Dead"]) == [None, 2, None]


def test_text_in_a_numeric_column_raises():
    with raises_with_options(
        "non_numeric_trait_value", Option("ignored_columns", "y"), invalid_cells=["12.3*"], line_id="L01"
    ):
        parse_trait_values(1, "12.3*", 3)


def test_number_formats():
    assert parse_trait_values("−1.5", "1 200", "2e3", "１２") == [-1.5, 1200, 2000, 12]
    assert parse_trait_values("12%", "7.5%", "NA") == [12, 7.5, None]
    assert parse_trait_values("1.234,5", "2.000", separator=";") == [1234.5, 2000]
    assert parse_trait_values("1,234", "0,5", separator="\t") == [1.234, 0.5]
    with raises_with_options("ambiguous_decimal_mark", Option("decimal", "point"), ambiguous_text="1,234"):
        parse_trait_values("1,234", "950")
    assert parse_trait_values("1,234", "950", decimal="point") == [1234, 950]
    with raises_code("wrong_cell_count", cell_count=3, expected_count=2):
        load_with_phenotypes("id,y\n007,1,5\n7,2,5\n")


PLOT_ROWS = [
    [line, site, rep, block, 10 * rep + i + (site == "S") / 2]
    for site in "NS"
    for rep in (1, 2)
    for i, line in enumerate(PANEL.line_ids[:6])
    for block in [i // 3]
]


def test_plot_records_keep_their_layout():
    data = load_with_phenotypes(format_delimited([["Genotype", "LOCATION", "Rep", "Block", "y"], *PLOT_ROWS]))
    assert (data.traits, data.environments(), len(get_records(data))) == (["y"], ["N", "S"], 24)
    assert set(get_records(data)[["block", "subblock"]].sum(axis=1)) == {"10", "11", "20", "21"}
    explicit_data = load_with_phenotypes(
        format_delimited([["id", "a", "b", "c", "y"], *PLOT_ROWS]),
        env_column="A",
        block_column="b",
        subblock_column="c",
    )
    assert explicit_data.fingerprint == data.fingerprint


@pytest.mark.parametrize("sites", [{"N": "Ames", "S": "Boone"}, {"N": 1, "S": 2}])
def test_unrecognized_site_column_raises(sites):
    text = format_delimited(
        [["id", "where", "rep", "y"], *([line, sites[site], rep, y] for line, site, rep, _, y in PLOT_ROWS)]
    )
    with raises_with_options("ambiguous_environment", Option("env_column", "where"), Option("env_column", "none")):
        load_with_phenotypes(text)
    assert len(load_with_phenotypes(text, env_column="where").environments()) == 2
    assert load_with_phenotypes(text, env_column="none").environments() == []


def test_repeated_records_without_sites_give_a_warning():
    assert get_warning_fields(load_with_phenotypes("id,y\n007,1.5\n007,2.5\n7,3.1\n"), "assumed_single_site")[
        "line_ids"
    ] == ["007"]


def test_site_names_are_normalized_and_blank_sites_raise():
    text = "id,env,y\n007,North,1\n7,North,2\nNA,north.,3\n007,NA,4\n7,NA,5\n"
    assert load_with_phenotypes(text).environments() == ["NA", "North"]
    with raises_code("missing_environment"):
        load_with_phenotypes(text.replace("7,NA", "7,"))


def test_long_format_equals_wide_format():
    long_rows = [["line", "trait", "value"], *([row[0], ROWS[0][k], row[k]] for k in (1, 2) for row in ROWS[1:])]
    assert load_with_phenotypes(format_delimited(long_rows)).fingerprint == load_with_phenotypes(CSV_TEXT).fingerprint


def test_plink_phenotypes_without_a_header():
    assert gpviz.line_values(load_with_phenotypes("0 007 1.5\n0 7 -9\n0 NA 2.5\n")).dropna().to_dict() == {
        "007": 1.5,
        "NA": 2.5,
    }


def test_trait_column_and_sheet_options():
    assert load_with_phenotypes(CSV_TEXT, trait_columns="HEIGHT").traits == ["height"]
    with raises_code("unknown_name", name="hieght", suggestions=["height"]):
        load_with_phenotypes(CSV_TEXT, trait_columns="hieght")
    workbook_upload = create_workbook(A=TYPED_ROWS, B=[row[:2] for row in TYPED_ROWS])
    with raises_with_options("ambiguous_worksheet", Option("sheet", "B"), sheets=["A", "B"]):
        load_with_phenotypes(workbook_upload)
    assert load_with_phenotypes(workbook_upload, sheet="b").traits == ["yield"]


def test_group_table_formats():
    def load_groups(text, **options):
        return load_unfiltered(PANEL.frame, groups=text, **options).user_groups.to_dict()

    expected = {"007": "1", "NA": "2"}
    assert load_groups("name,kind\nNA,2\n007,1\n7,NA\n") == load_groups("007\t1\nNA\t2\n") == expected
    assert load_groups("lat,Sub-population,id\n5.1,1,007\n5.2,2,NA\n") == load_groups("0 007 1\n0 NA 2\n") == expected
    with raises_with_options("ambiguous_group_column", Option("group_column", "a")):
        load_groups("id,a,b\n007,x,y\n")
    with raises_code("conflicting_groups", line_id="007", group_names=["x", "y"]):
        load_groups("id,group\n007,x\n007,y\n")
    data = load_with_phenotypes("id,kind,y\n007,1,5\nNA,2,6\n", group_column="kind")
    assert (data.traits, data.user_groups.to_dict()) == (["y"], expected)


def test_treatment_column_subdivides_environments():
    text = format_delimited(
        [
            ["id", "loc", "treatment", "y"],
            *([line, site, ["wet", "dry"][rep - 1], y] for line, site, rep, _, y in PLOT_ROWS),
        ]
    )
    assert load_with_phenotypes(text).environments() == ["N / dry", "N / wet", "S / dry", "S / wet"]
    with raises_with_options("ambiguous_environment_factor", Option("env_column", "loc+water")):
        load_with_phenotypes(text.replace("treatment", "water"))


def test_row_number_is_a_trait_without_a_field_column():
    text = "id,rowNumber,colNumber,y\n007,1,1,2.5\n007,2,1,3.5\n7,1,2,4\n"
    assert list(get_records(load_with_phenotypes(text))) == ["line", "row", "column", "y"]
    assert load_with_phenotypes(text.replace("colNumber", "z"), env_column="none").traits == ["rowNumber", "z", "y"]


def test_empty_trait_is_excluded_with_warning():
    data = load_with_phenotypes("id,y,z,notes\n007,NA,1,\n7,,2,\n")
    assert data.traits == ["z"]
    assert get_warning_fields(data, "empty_trait_columns")["excluded_columns"] == ["y"]
    with raises_code("no_trait_columns"):
        load_with_phenotypes("id,y\n007,NA\n7,-999\n", missing_values=-999)


def test_lines_of_a_later_batch_keep_their_groups():
    second_batch = Panel(line_ids=[f"new{i}" for i in range(13)])
    data = add_batch(load_unfiltered(PANEL.frame, groups="id,pop\n007,old\nnew1,young\n"), second_batch.frame)
    assert data.groups[["007", "new1", "new2"]].tolist() == ["old", "young", "ungrouped"]


def test_decimal_option_does_not_override_an_unambiguous_map():
    data = load_with_phenotypes(
        "id;y\n007;1.200\n7;950\n", map="m,chr,cM\nsnp1,1,0.5\nsnp2,1,12.345\n", decimal="comma"
    )
    assert data.markers["position"].dropna().tolist() == [0.5, 12.345]
    assert data.phenotypes.values["y"].tolist() == [1200, 950]
