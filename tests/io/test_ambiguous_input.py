"""Files that could be misread silently are either read correctly or rejected with a suggested option."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.io.id_lists import read_ids
from gpviz.io.id_matching import normalize_id
from gpviz.io.load import load_batch, load_phenotypes, load_phenotypes_with_notes
from gpviz.messages import Option
from tests.io.files import create_upload, get_dosages, get_warning_fields, load_unfiltered, raises_with_options
from tests.support import raises_code

RNG = np.random.default_rng(0)
LINES, MARKERS = [f"L{i}" for i in range(40)], [f"snp{j}" for j in range(60)]
CALLS = pd.DataFrame(RNG.binomial(2, RNG.uniform(0.1, 0.9, 60), (40, 60)), LINES, MARKERS)
Y = RNG.normal(50, 5, 40).round(2)


def load_with_phenotypes(header, format_row, replicate_count=1, **options):
    rows = [format_row(i, replicate) for replicate in range(replicate_count) for i in range(40)]
    return load_unfiltered(CALLS, phenotypes="\n".join([header, *rows, ""]), **options)


def load_with_map(heading, get_position, calls=CALLS):
    return load_unfiltered(
        calls, map=f"snp,chr,{heading}\n" + "".join(f"{marker},1,{get_position(j)}\n" for j, marker in enumerate(calls))
    )


@pytest.mark.parametrize("outlier", ["-2", "5123"])
def test_outlier_is_reported_with_its_line(outlier):
    data = load_with_phenotypes("line,y", lambda i, _: f"L{i},{outlier if i == 7 else Y[i]}")
    assert get_warning_fields(data, "outlying_values")["outliers"] == [("y", "L7", float(outlier))]


@pytest.mark.parametrize("header", [",A,,B,\nline,y,h,y,h", "line,A,,B,\n,y,h,y,h"])
def test_two_row_header_is_merged(header):
    assert load_with_phenotypes(header, lambda i, _: f"L{i}" + f",{Y[i]}" * 4).traits == ["A y", "A h", "B y", "B h"]


@pytest.mark.parametrize("header", ["line,Trait,BLUE,SE", "line,name,value,unit", "line,Phenotype,Value,sd"])
def test_long_format_traits_are_not_read_as_replicates(header):
    data = load_with_phenotypes(
        header, lambda i, replicate: f"L{i},{'yh'[replicate]},{Y[i] + 100 * replicate},0.{i + 1}", 2
    )
    assert data.phenotypes.values.mean().to_dict() == pytest.approx({"y": Y.mean(), "h": Y.mean() + 100})


def test_title_is_skipped_above_mostly_untested_lines():
    data = load_with_phenotypes("Trial report,,\nline,y,h", lambda i, _: f"L{i}" + f",{Y[i] if i < 9 else ''}" * 2)
    assert data.traits == ["y", "h"]


def test_single_records_with_locations_require_env_column():
    def format_row(i, _):
        return f"L{i},{'AB'[i % 2]},{Y[i] + 101},{Y[i]}"

    with raises_with_options("ambiguous_trial_or_origin", Option("env_column", "location")):
        load_with_phenotypes("line,location,y2,y", format_row)
    assert load_with_phenotypes("line,location,y2,y", format_row, env_column="none").environments() == []
    assert load_with_phenotypes("line,location,plot,y", format_row).environments() == ["A", "B"]


@pytest.mark.parametrize(
    ("heading", "unit", "max_position"),
    [("Physical position (Mb)", "bp", 60.5e6), ("Position (kb)", "bp", 60500), ("Consensus cM", "cM", 60.5)],
)
def test_unit_is_found_anywhere_in_the_heading(heading, unit, max_position):
    data = load_with_map(heading, lambda j: j + 1.5)
    assert (data.genotypes.map_unit, data.markers["position"].max()) == (unit, max_position)


def test_megabases_without_a_unit_are_inferred_from_names_or_rejected():
    calls_with_position_names = CALLS.set_axis([f"S1_{(j + 1) * 1234567}" for j in range(60)], axis=1)
    assert (
        load_with_map("pos", lambda j: f"{(j + 1) * 1.234567:.2f}", calls_with_position_names).genotypes.map_unit
        == "bp"
    )
    with raises_code("ambiguous_map_unit", units=["Mb", "cM"]):
        load_with_map("pos", lambda j: f"{(j + 1) * 1.234567:.6f}")


def test_minus_one_among_zeros_and_ones_is_ambiguous():
    frequencies = RNG.uniform(0.1, 0.9, 60)
    binary = CALLS * 0 + (RNG.random(CALLS.shape) < frequencies)
    with raises_with_options("implausible_genotype_frequencies", Option("missing_calls", "-1")):
        load_unfiltered(binary.mask(RNG.random(CALLS.shape) < 0.04, -1).to_csv())
    centred_calls = CALLS * 0 + 1 - RNG.binomial(2, frequencies / 2, CALLS.shape)
    assert get_dosages(load_unfiltered(centred_calls.to_csv()), "snp0") == get_dosages(
        load_unfiltered(centred_calls + 1), "snp0"
    )


def test_one_based_coding_is_read_and_kinship_matrix_is_rejected():
    assert get_dosages(load_unfiltered((CALLS + 1).to_csv()), "snp0") == get_dosages(load_unfiltered(CALLS), "snp0")
    with raises_code("kinship_matrix_as_genotypes"):
        load_unfiltered(CALLS.T.corr().round(3).to_csv())


@pytest.mark.parametrize(("source", "expected"), [("GenotypeGVCFs", np.nan), ("an imputer", 0)])
def test_gatk_reference_calls_without_reads_are_missing(source, expected):
    text = f"##fileformat=VCFv4.2\n##source={source}\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c\n"
    text += "1 5 m A G . . . GT:AD:DP 0/0:0,0:0 0/0:9,0:9 0/1:4,4:8\n"
    np.testing.assert_array_equal(load_unfiltered(text.replace(" ", "\t")).genotypes.to_frame()["m"], [expected, 0, 1])


@pytest.mark.parametrize("variant", ["0_B73", "B73_B73", "B73.GT", "runs/B73.sorted.bam"])
def test_software_affixes_are_removed_by_id_normalization(variant):
    assert normalize_id(variant) == normalize_id("B73")


@pytest.mark.parametrize(
    "text",
    [
        '"","x"\n"1","7"\n"2","9"\n',
        '"x"\n"1" "7"\n"2" "9"\n',
        '"x"\n"7"\n"9"\n',
        ",0\n0,7\n1,9\n",
        "0 7\n0 9\n",
        "1\t7\n2\t9\n",
        "7,9\n",
        "My picks\n\nline\n7\n9\n",
    ],
)
def test_id_lists_from_r_pandas_and_plink(text):
    assert read_ids(create_upload(text), [str(number) for number in range(1, 10)]) == ["7", "9"]


def test_plink_fid_iid_names_are_near_matches():
    calls, table = CALLS.rename(index=lambda line: f"fam_{line}"), pd.DataFrame({"line": LINES, "y": Y})
    with raises_code("no_matching_ids", near_matches={line: f"fam_{line}" for line in LINES}):
        load_unfiltered(calls, phenotypes=table)
    assert load_unfiltered(calls, phenotypes=table, match_ids="loose").phenotyped.all()


@pytest.mark.parametrize("digits", [0, 1, 2, 6])
def test_rounded_megabases_are_not_read_as_centimorgans(digits):
    calls = pd.DataFrame(np.resize(CALLS, (40, 600)), LINES).add_prefix("snp")
    megabases = np.repeat(np.random.default_rng(1).uniform(0, 200, 400), [1, 2] * 200).round(digits)  # some in pairs
    with raises_with_options("ambiguous_map_unit", Option("map_unit", "Mb"), units=["Mb", "cM"]):
        load_with_map("pos", megabases.__getitem__, calls)


def test_linkage_map_is_inferred_from_gap_distribution():
    calls = pd.DataFrame(np.resize(CALLS, (40, 600)), LINES).add_prefix("snp")
    centimorgans = (3 + np.random.default_rng(1).poisson(0.7, 600).cumsum() * 100 / 186).round(2)
    assert load_with_map("pos", centimorgans.__getitem__, calls).genotypes.map_unit == "cM"


def test_integer_kilobases_are_not_read_as_bases():
    calls = pd.DataFrame(np.resize(CALLS, (40, 120)), LINES).add_prefix("snp")
    table = pd.DataFrame({"marker": calls.columns, "chr": np.arange(120) % 4 + 1, "pos": np.arange(1, 121) * 311})
    with raises_code("ambiguous_map_unit", units=["bp", "kb"]):
        load_unfiltered(calls, map=table)
    assert load_unfiltered(calls, map=table, map_unit="kb").markers["position"].max() == 37_320_000


def insert_trait(name, values, is_last=False, calls=CALLS):
    table = calls.copy()
    table.insert(table.shape[1] if is_last else 0, name, values)
    return table


@pytest.mark.parametrize("convert_table", [pd.DataFrame.to_csv, lambda table: table.T.to_csv(), lambda table: table])
@pytest.mark.parametrize("is_last", [False, True])
def test_trait_among_markers_is_excluded_or_reported(convert_table, is_last):
    expected, score = load_unfiltered(CALLS).genotypes.to_frame(), np.arange(40) % 3
    for name, values in (("y1", Y / 40), ("Disease_2021", np.arange(40) % 5), ("Rust_2021", np.arange(40) % 9)):
        with raises_with_options("marker_on_another_scale", Option("not_markers", name)):
            load_unfiltered(table := convert_table(insert_trait(name, values, is_last)))
        data = load_unfiltered(table, not_markers=name)
        pd.testing.assert_frame_equal(data.genotypes.to_frame(), expected)
        assert data.receipt.find_notes("not_read_as_calls")[0].fields["labels"] == [name]
    table = convert_table(insert_trait("FHB", score, is_last))
    with raises_with_options(
        "ambiguous_trait_or_marker",
        Option("not_markers", "FHB"),
        Option("not_markers", "none"),
        name="FHB",
    ):
        load_unfiltered(table)
    pd.testing.assert_frame_equal(load_unfiltered(table, not_markers="FHB").genotypes.to_frame(), expected)
    assert load_unfiltered(table, not_markers="none").n_markers == 61
    assert load_unfiltered(table, map="marker,chr,bp\nFHB,1,5\nsnp1,1,9\n").n_markers == 61
    with raises_code("unknown_not_markers", unknown_names=["FBH"]):
        load_unfiltered(table, not_markers="FBH")


def test_numeric_score_among_letters_is_excluded():
    letters = CALLS.replace({0: "AA", 1: "AG", 2: "GG"})
    assert (
        list(load_unfiltered(insert_trait("FHB", np.arange(40) % 3, calls=letters).to_csv()).markers.index) == MARKERS
    )


@pytest.mark.parametrize("low_code", [0, 1])
def test_het_last_coding(low_code):
    rng = np.random.default_rng(2)
    calls = (CALLS * 0 + 2 * (rng.random(CALLS.shape) < rng.uniform(0, 1, 60))).mask(rng.random(CALLS.shape) < 0.05, 1)
    text, expected = (calls.replace({1: 2, 2: 1}) + low_code).to_csv(), load_unfiltered(calls).genotypes.to_frame()
    with raises_with_options("implausible_genotype_frequencies", Option("coding", "het-last")):
        load_unfiltered(text)
    assert load_unfiltered(text, coding="het-last").genotypes.to_frame().equals(expected)
    assert load_unfiltered((calls + low_code).to_csv(), coding="dosage").genotypes.to_frame().equals(expected)


def test_one_and_two_with_zero_for_missing():
    rng = np.random.default_rng(2)
    inbred = (CALLS * 0 + 1 + (rng.random(CALLS.shape) < rng.uniform(0.05, 0.95, 60))).mask(
        rng.random(CALLS.shape) < 0.05, 0
    )
    with raises_with_options("implausible_genotype_frequencies", Option("missing_calls", "0")):
        load_unfiltered(inbred)
    actual = load_unfiltered(inbred, missing_calls=0).genotypes.to_frame().loc[LINES, MARKERS]
    np.testing.assert_array_equal(actual, inbred.replace({0: np.nan, 1: 0}))


@pytest.mark.parametrize("code", [-1, 99])
def test_ambiguous_missing_value_is_resolved_per_trait(code):
    header, format_row = "line,y,h", lambda i, _: f"L{i},{code if i == 7 else Y[i] / 10:.3f},{i * 4 - 5}"
    with raises_with_options(
        "ambiguous_missing_value",
        Option("missing_values", f"y={code}"),
        Option("missing_values", "y=none"),
        value=code,
        line_ids=["L7"],
    ):
        load_with_phenotypes(header, format_row)
    for missing_values, expected_counts in ((f"y={code}", [39, 40]), ("y=none", [40, 40])):
        data = load_with_phenotypes(header, format_row, missing_values=missing_values)
        assert data.phenotypes.values.count().tolist() == expected_counts


@pytest.mark.parametrize("heading", ["Year", "Station"])
def test_single_records_with_years_or_stations_require_env_column(heading):
    header, format_row = f"line,{heading},y", lambda i, _: f"L{i},{2020 + i % 2},{Y[i]}"
    with raises_with_options("ambiguous_trial_or_origin", Option("env_column", heading)):
        load_with_phenotypes(header, format_row)
    assert load_with_phenotypes(header, format_row, env_column=heading).environments() == ["2020", "2021"]
    assert load_with_phenotypes(header, format_row, env_column="none").traits == ["y"]


def test_family_column_is_inferred_as_groups():
    def count_groups(get_family, **options):
        data = load_with_phenotypes(
            "line,Family,rep,y", lambda i, rep: f"L{i},{get_family(i, rep)},{rep},{Y[i] + rep}", 2, **options
        )
        return None if data.groups is None else data.groups.value_counts().to_dict()

    assert count_groups(lambda i, _: f"F{i % 2}") == {"F0": 20, "F1": 20}
    assert count_groups(lambda i, _: f"F{i % 2}", group_column="none") is None
    assert count_groups(lambda i, _: f"F{i // 2}") is None
    assert count_groups(lambda i, rep: f"F{(i + rep) % 2}", env_column="none") is None


@pytest.mark.parametrize(
    ("heading", "get_label"),
    [
        ("Population", lambda i: 28000 + 2000 * (i % 3)),
        ("Group", lambda i: "Check" if i < 4 else "Test"),
        ("Family", lambda i: f"F{i % 2}" if i < 12 else ""),
    ],
)
def test_non_genetic_group_columns_are_not_inferred(heading, get_label):
    assert load_with_phenotypes(f"line,{heading},y", lambda i, _: f"L{i},{get_label(i)},{Y[i]}").groups is None


@pytest.mark.parametrize(
    ("code", "get_value"), [(0, lambda i: 60 + i % 20), (0, lambda i: Y[i] / 6), (-1, lambda i: 1 + i % 7 % 5 * 2)]
)
def test_small_missing_codes_are_ambiguous_in_positive_traits(code, get_value):
    def format_row(i, _):
        return f"L{i},{code if i < 3 else get_value(i)}"

    with raises_with_options("ambiguous_missing_value", Option("missing_values", f"y={code}")):
        load_with_phenotypes("line,y", format_row)
    assert load_with_phenotypes("line,y", format_row, missing_values=f"Y = {code}").phenotypes.values["y"].count() == 37


def test_plausible_zero_and_minus_one_are_values():
    data = load_with_phenotypes("line,ASI,lodging", lambda i, _: f"L{i},{i % 13 % 9 - 1},{i % 13 % 8 * 10}")
    assert data.phenotypes.values.min().tolist() == [-1, 0]


def test_all_ambiguous_missing_values_are_reported_in_one_error():
    header, format_row = 'line,"Rust, 1-9",b', lambda i, _: f"L{i}" + f",{99 if i == 7 else 1 + i % 13 % 9}" * 2
    with raises_with_options("ambiguous_missing_value", Option("missing_values", "99"), columns=["Rust, 1-9", "b"]):
        load_with_phenotypes(header, format_row)
    for codes in (["Rust 1-9=99", "b=99"], 99):
        assert load_with_phenotypes(header, format_row, missing_values=codes).phenotypes.values.max().tolist() == [9, 9]
    with raises_code("unknown_name", name="height", kind="column"):
        load_with_phenotypes(header, format_row, missing_values=[99, "Height=0"])


def test_id_variant_in_one_replicate_is_a_near_match():
    header, format_row = "line,rep,y", lambda i, rep: f"{'l' if (i, rep) == (7, 1) else 'L'}{i},{rep},{Y[i] + rep}"
    with raises_code("near_matching_ids", near_matches={"l7": "L7"}):
        load_with_phenotypes(header, format_row, 2)
    assert (
        load_with_phenotypes(header, format_row, 2, match_ids="loose").phenotypes.layout["line"].value_counts()["L7"]
        == 2
    )


def test_punctuation_between_numbers_distinguishes_ids():
    calls = CALLS.rename(index={"L0": "1-11", "L1": "11-1", "L2": "2-12"})
    table = pd.DataFrame({"line": ["X1.11", "X11.1", "21-2", *LINES[3:]], "y": Y})
    actual = gpviz.line_values(load_unfiltered(calls, phenotypes=table, match_ids="loose"))
    np.testing.assert_array_equal(actual.reindex(["1-11", "11-1", "2-12"]), [Y[0], Y[1], np.nan])
    assert load_unfiltered(calls, phenotypes=table[2:]).phenotyped.sum() == 37


@pytest.mark.parametrize("calls", ["A H G", "AA HH BB", "a het g", "X H Y", "XX XY YY"])
def test_h_heterozygote_and_unseparated_dye_calls(calls):
    actual = (
        load_unfiltered(CALLS.replace(dict(enumerate(calls.split()))).to_csv()).genotypes.to_frame().loc[LINES, MARKERS]
    )
    has_both_homozygotes = (CALLS == 0).any() & (CALLS == 2).any()
    np.testing.assert_array_equal(actual.loc[:, has_both_homozygotes], CALLS.loc[:, has_both_homozygotes])
    np.testing.assert_array_equal(actual == 1, CALLS == 1)


def test_unrecognized_calls_are_reported():
    with raises_code("invalid_calls") as exc_info:
        load_unfiltered(CALLS.replace({0: "FAM", 1: "both", 2: "HEX"}).to_csv())
    assert "FAM" in exc_info.value.fields["invalid_calls"]


def test_one_and_two_without_zero_is_ambiguous():
    calls = CALLS.clip(upper=1) + 1
    with raises_with_options("coding_without_zero", Option("missing_calls", "0"), Option("coding", "dosage")):
        load_unfiltered(calls)
    assert get_dosages(load_unfiltered(calls, missing_calls=0), "snp0") == get_dosages(
        load_unfiltered(2 * calls - 2), "snp0"
    )


def test_second_marker_series_is_not_read_as_traits():
    for series in ([f"SCRI{j}" for j in range(12)], ["Rht-B1", "Ppd-D1", "scaffold7_12"]):
        assert load_unfiltered(CALLS.set_axis([*MARKERS[len(series) :], *series], axis=1)).n_markers == 60


def test_not_markers_option_does_not_disable_trait_detection():
    table = insert_trait("FHB", np.arange(40) % 3, calls=insert_trait("Lodging", np.arange(40) % 3, is_last=True))
    with raises_code("ambiguous_trait_or_marker", name="Lodging"):
        load_unfiltered(table, not_markers="FHB")


def test_positions_that_contradict_the_unit_raise():
    with raises_code("ambiguous_map_unit", units=["Mb", "cM"]):
        load_with_map("Physical position", lambda j: j + 1.53)
    with raises_code("position_out_of_range", unit="Mb"):
        load_with_map("Mb", lambda j: (j + 1) * 1_000_000)
    calls = pd.DataFrame(np.resize(CALLS, (40, 120)), LINES).add_prefix("snp")
    table = pd.DataFrame({"marker": calls.columns, "chr": np.arange(120) // 12 + 1, "pos": np.arange(1, 121) * 13})
    with raises_code("ambiguous_map_unit", units=["bp", "kb", "cM"]):
        load_unfiltered(calls, map=table)
    assert (
        load_unfiltered(calls, map=table.assign(chr="scaffold_" + table["chr"].astype(str))).genotypes.map_unit == "bp"
    )


def test_second_batch_inherits_reading_options():
    first_batch = load_unfiltered(CALLS.replace({1: 2, 2: 1}), coding="het-last", repeated_lines="first")
    new_lines = insert_trait("FHB", np.arange(40) % 3).iloc[[*range(10), 1]].rename(index=str.lower)
    for variant in (new_lines.replace({1: 2, 2: 1}), new_lines, new_lines - 1):
        batch = load_batch(create_upload(variant.to_csv()), reference=first_batch)
        np.testing.assert_array_equal(batch.genotypes.to_frame()[MARKERS], CALLS[:10])
    rows = CALLS.T.assign(chr=1, pos=np.arange(60) + 1.53).to_csv(index_label="marker")
    assert load_batch(create_upload(rows), reference=load_unfiltered(CALLS)).n_markers == 60


def test_find_trait_reports_why_an_empty_trait_was_excluded():
    with raises_code("unknown_name") as exc_info:
        load_with_phenotypes("line,y,Protein", lambda i, _: f"L{i},{Y[i]},NA").find_trait("protein")
    note = exc_info.value.fields["note"]
    assert (note.code, note.fields["excluded_columns"]) == ("empty_trait_columns", ["Protein"])


def test_id_variants_without_genotypes_warn_and_join_if_loose():
    table = pd.DataFrame({"line": ["B73", "B73", "b73", "NIL+", "NIL-", "1-11", "11-1"], "y": Y[:7]})
    (note,) = (note for note in load_phenotypes_with_notes(table)[1] if note.code == "near_matching_ids")
    assert (note.is_warning, note.fields["near_matches"]) == (True, {"b73": "B73"})
    assert [load_phenotypes(table, match_ids=rule).layout["line"].nunique() for rule in ("loose", "exact")] == [5, 6]


def test_dominant_codes_are_missing():
    text = "id,m1,m2\na,A,C\nb,H,A\nc,B,D\nd,B,B\n"
    data = load_unfiltered(text, markers_in="columns")
    assert (get_dosages(data, "m1"), get_dosages(data, "m2")) == ([0, 1, 2, 2], [None, 0, None, 2])
