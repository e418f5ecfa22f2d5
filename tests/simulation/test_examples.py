"""The simulated examples match the papers' dimensions and have detectable structure and QTL."""

import pytest

import gpviz
from gpviz.examples import EXAMPLES
from tests.support import raises_code


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("flint", [50, 30, 55, 30, 94]),
        ("dent", [17, 45, 13, 38, 40, 123]),
        ("wheat", [17, 19, 41, 21, 51]),
        ("rice", [220, 130]),
    ],
)
def test_inbred_panels_have_the_group_sizes_of_the_paper(name, sizes):
    data = gpviz.example(name)
    assert data.groups.value_counts(sort=False).tolist() == sizes
    assert (data.genotypes.read_calls() == 1).mean() < 0.01
    assert data.label.endswith("(simulated)")
    assert data.code.endswith(f"data = gpviz.example({name!r})")


def test_first_principal_component_separates_the_rice_groups():
    assert gpviz.pca(gpviz.example("rice")).get_variance_share(1) == pytest.approx(0.39, abs=0.06)


@pytest.fixture(scope="module")
def default_example():
    return gpviz.example()


def test_default_has_two_populations_two_environments_and_candidates(default_example):
    assert default_example.groups[default_example.phenotyped].value_counts().to_dict() == {
        "Diverse": 137,
        "Narrow": 110,
    }
    assert (len(default_example.traits), len(default_example.environments()), (~default_example.phenotyped).sum()) == (
        3,
        2,
        43,
    )
    assert (default_example.phenotypes.values > 0).all(axis=None)
    assert gpviz.pca(default_example).suggested_groups == 2


def test_ld_decays_more_slowly_in_the_narrow_population(default_example):
    decay = gpviz.ld_decay(default_example)
    half_decay = decay.select_chromosome(decay.table).set_index("group")["half_decay"]
    assert half_decay["Narrow"] > 2 * half_decay["Diverse"]


def test_first_trait_has_a_gwas_peak_at_a_true_qtl_and_is_predictable(default_example):
    peak = gpviz.gwas(default_example).table.nsmallest(1, "p").iloc[0]
    assert peak["p"] < 1e-9
    assert peak["marker"] in default_example.truth.qtl.query("trait == 'Plant height'")["marker"].to_numpy()
    assert gpviz.cv(default_example, repeats=1).table["ability_within"].mean() > 0.5


def test_an_unknown_example_is_rejected_with_suggestions():
    with raises_code("unknown_name", suggestions=["wheat"], choices=EXAMPLES.names):
        gpviz.example("weat")
