"""Genotype files that a reader could take at face value, but whose result shows another reading."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.messages import Option
from tests.io.files import FORMATS, Panel, create_upload, format_delimited, load_unfiltered, raises_with_options
from tests.support import raises_code


def simulate_calls(design, n_lines=80, n_markers=120):
    rng = np.random.default_rng(0)
    frequencies = rng.uniform(0.05, 0.95, n_markers)
    shape, parents = (n_lines, n_markers), rng.binomial(2, frequencies, (8, n_markers))
    first_parents = parents[np.arange(n_lines) % 4] if design == "families" else parents[0]
    second_parents = parents[np.arange(n_lines) % 4 + 4] if design == "families" else parents[1]
    calls = {
        "random mating": rng.binomial(2, frequencies, shape),
        "F2": rng.binomial(2, 0.5, shape),
        "inbred": np.where(rng.random(shape) < 0.04, 1, 2 * rng.binomial(1, frequencies, shape)),
    }.get(design, rng.binomial(1, first_parents / 2, shape) + rng.binomial(1, second_parents / 2, shape))
    return pd.DataFrame(calls, [f"L{i}" for i in range(n_lines)], [f"snp{j}" for j in range(n_markers)])


@pytest.mark.parametrize("design", ["random mating", "F2", "inbred", "families", "one family"])
def test_heterozygote_last_is_a_question_and_dosages_are_not(design):
    calls = simulate_calls(design)
    expected, text = load_unfiltered(calls.to_csv()).genotypes.to_frame(), calls.replace({1: 2, 2: 1}).to_csv()
    with raises_with_options("implausible_genotype_frequencies", Option("coding", "het-last")):
        load_unfiltered(text)
    assert load_unfiltered(text, coding="het-last").genotypes.to_frame().equals(expected)


@pytest.mark.parametrize(("name", "scale"), [("snp7b", 1), ("snp7b", -3), ("Score2", 0)])
def test_marker_with_the_values_or_name_of_a_trait_is_a_question(name, scale):
    calls, rng = simulate_calls("families"), np.random.default_rng(1)
    calls.insert(60, name, rng.integers(0, 3, 80))
    traits = (scale * calls[name] + 9 if scale else pd.Series(rng.normal(size=80), calls.index)).rename("Score2")
    with raises_with_options("marker_equals_trait", Option("not_markers", name), trait="Score2"):
        load_unfiltered(calls.to_csv(), phenotypes=traits)
    assert load_unfiltered(calls.to_csv(), phenotypes=traits, not_markers=name).n_markers == 120
    assert load_unfiltered(calls.to_csv(), phenotypes=traits, not_markers="none").n_markers == 121


@pytest.mark.parametrize("separator", [" / ", " : ", "-", "_", " "])
def test_alleles_may_be_separated_by_spaces_or_punctuation(separator):
    panel = Panel()
    cells = panel.format_letters(lambda call: separator.join(dict.fromkeys(call or "")))
    panel.assert_matches(load_unfiltered(format_delimited(panel.to_line_rows(cells))), has_map=False)


@pytest.mark.parametrize("codes", [("AA", "A&G", "GG"), ("A", "both", "G"), (0, "H", 2), ("AA", "AGG", "GG")])
def test_a_possible_heterozygote_is_never_proposed_as_a_missing_code(codes):
    with pytest.raises(gpviz.InputError) as exc_info:
        load_unfiltered(simulate_calls("inbred").replace(dict(enumerate(codes))).to_csv())
    assert "missing_calls" not in [option.name for option in exc_info.value.options]


@pytest.mark.parametrize(
    ("format_name", "options"),
    [
        ("vcf", {"coding": "het-last"}),
        ("vcf", {"missing_calls": 9}),
        ("bed", {"markers_in": "rows"}),
        ("hapmap", {"coding": "dosage"}),
        ("tall numbers", {"vcf_field": "DS"}),
    ],
)
def test_option_for_another_format_is_refused(format_name, options):
    with raises_code("inapplicable_option", option=next(iter(options))):
        load_unfiltered(FORMATS[format_name](Panel()), **options)


def test_failed_samples_are_dropped_but_a_sparse_panel_is_not():
    calls = simulate_calls("families").astype(float)
    calls.iloc[:2, 4:] = np.nan
    assert gpviz.load(calls).receipt.list_dropped_lines() == {"line_missing_rate": ("L0", "L1")}
    calls.iloc[3:, 12:] = np.nan
    assert gpviz.load(calls).n_lines == 80


def test_vcf_field_applies_to_a_second_batch():
    panel = Panel(30, 40)
    first, second = (Panel(30, 40, line_ids=[f"{prefix}{i}" for i in range(30)]) for prefix in "ab")
    data = load_unfiltered(first.to_vcf("GT:DS"), vcf_field="DS")
    batch = create_upload(second.to_vcf("GT:DS").replace(":1\t", ":1.25\t"), "x.vcf")
    actual = gpviz.add_batch(data, batch).genotypes.to_frame().loc[second.line_ids[:-1], panel.marker_names]
    np.testing.assert_array_equal(actual, second.frame.replace(1, 1.25)[:-1])


def test_markers_keep_both_kinds_of_position(tmp_path):
    panel = Panel(n_markers=2)
    data = load_unfiltered(panel.frame, map="marker,chr,cM,bp\nsnp1,1,0.5,100\nsnp2,1,2,900\n")
    assert data.markers[["position", "cM"]].to_numpy().tolist() == [[100, 0.5], [900, 2]]
    gpviz.save_project(gpviz.Project(data), tmp_path / "x.gpviz")
    assert gpviz.load_project(tmp_path / "x.gpviz").data.markers["cM"].tolist() == [0.5, 2]
    data = load_unfiltered(panel.to_vcf(), map="marker,chr,cM\nsnp1,1,0.5\nsnp2,1,2\n")
    assert (data.markers["position"].tolist(), data.markers["bp"].tolist()) == ([0.5, 2], panel.positions)


def test_marker_that_equals_a_trait_is_found_despite_missing_calls():
    calls = simulate_calls("families")
    trait = pd.Series(np.random.default_rng(1).integers(0, 3, 80), calls.index, name="Lager")
    calls.insert(60, "snp7b", trait.where(np.arange(80) >= 4))
    with raises_with_options("marker_equals_trait", Option("not_markers", "snp7b")):
        load_unfiltered(calls.to_csv(), phenotypes=trait)


def test_unit_of_small_integer_positions_is_a_question_on_a_partial_genome():
    calls = simulate_calls("families")
    marker_map = pd.DataFrame({"marker": calls.columns, "chr": 1, "pos": 2500 * np.arange(1, 121)})
    with raises_code("ambiguous_map_unit", units=["bp", "kb"]):
        load_unfiltered(calls, map=marker_map)


def test_constant_markers_load_only_without_filters():
    calls = pd.DataFrame({"snp1": [np.nan, 1], "snp2": [2, 2], "snp3": [0, 0]}, ["L0", "L1"])
    with raises_code("no_markers_left") as exc_info:
        gpviz.load(calls)
    assert "filtered=False" in str(exc_info.value)
    assert gpviz.load(calls, filtered=False).n_markers == 3
