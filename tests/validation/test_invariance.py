"""Results are invariant to the order of lines and markers, the counted allele and the trait's units."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from tests.support import simulate_panel

PANEL = simulate_panel(48, 60, groups=2, missing=0.03, h2=0.8, seed=3)
DETERMINISTIC_MODELS = ["gblup", "gblup-wg", "gblup-sg", "rkhs", "qgblup"]
KNOWN_GENES = {"genes": ["m7"]}


def load_panel(change=None):
    """Load `PANEL` after applying `change`. Return the dataset, the trait's scale and each marker's effect sign."""
    rng = np.random.default_rng(1)
    dosages, values = PANEL.genotypes.to_frame(), gpviz.line_values(PANEL, "y").mask(lambda y: np.arange(48) >= 42)
    scale, signs = 1.0, pd.Series(1, dosages.columns)
    if change == "lines":
        dosages, values = dosages.iloc[rng.permutation(48)], values.iloc[rng.permutation(48)]
    elif change == "markers":
        dosages = dosages.iloc[:, rng.permutation(60)]
    elif change == "alleles":
        signs[rng.random(60) < 0.5] = -1
        dosages = 1 + signs * (dosages - 1)
    elif change in ("small units", "large units"):
        scale = -1e-6 if change == "small units" else 1e6
    marker_map = PANEL.genotypes.markers.loc[dosages.columns, ["chromosome", "position"]].rename_axis("marker")
    records = pd.DataFrame({"y": scale * (values + 100), "group": PANEL.groups}).loc[values.index].rename_axis("line")
    data = gpviz.load(
        dosages, map=marker_map.reset_index(), phenotypes=records.reset_index(), group_column="group", map_unit="bp"
    )
    return data, scale, signs


@pytest.fixture(scope="module")
def original():
    return load_panel()[0]


@pytest.fixture(scope="module", params=["lines", "markers", "alleles", "small units", "large units"])
def variant(request):
    return load_panel(request.param)


def test_cross_validation_is_invariant(original, variant):
    def compute_abilities(data):
        options = {"folds": 3, "repeats": 1}
        by_model = gpviz.cv(data, models=DETERMINISTIC_MODELS, settings=KNOWN_GENES, **options)
        by_transform = gpviz.cv(data, transforms=["pca", "cor"], kinship="astle-balding", **options)
        return pd.concat([by_model.table, by_transform.table])[["ability", "ability_within", "baseline"]].to_numpy()

    assert compute_abilities(variant[0]) == pytest.approx(compute_abilities(original), abs=1e-4)


@pytest.mark.parametrize("method", ["emmax", "loco"])
def test_scan_is_invariant(original, variant, method):
    data, scale, signs = variant
    scan, expected_scan = (gpviz.gwas(dataset, method=method, level=0.5) for dataset in (data, original))
    actual, expected = scan.table.set_index("marker").sort_index(), expected_scan.table.set_index("marker").sort_index()
    assert actual[["p", "q", "maf"]].to_numpy() == pytest.approx(expected[["p", "q", "maf"]].to_numpy(), rel=1e-4)
    assert list(actual["effect"] * signs[actual.index] / scale) == pytest.approx(list(expected["effect"]), abs=1e-5)
    assert list(scan.loci["marker"]) == list(expected_scan.loci["marker"]) != []


@pytest.mark.parametrize("model", ["gblup", "rkhs"])
def test_prediction_is_invariant(original, variant, model):
    data, scale, _ = variant
    actual, expected = (
        gpviz.predict(dataset, model=model).table.set_index("line").sort_index() for dataset in (data, original)
    )
    assert list(actual["prediction"] / scale) == pytest.approx(list(expected["prediction"]), abs=1e-4)
    assert list(actual["reliability"]) == pytest.approx(list(expected["reliability"]), abs=1e-4)


@pytest.mark.parametrize("method", ["best", "cd", "u", "su", "s", "r"])
def test_design_is_invariant(original, variant, method):
    """The random methods draw line indices, so reordering the lines changes their sets."""
    data, options = variant[0], {"method": method, "targets": "G2", "include": ["L1"], "exclude": ["L2"]}
    actual, expected = (set(gpviz.design(dataset, 12, **options).lines) for dataset in (data, original))
    if method == "best" or data.line_ids.equals(original.line_ids):
        assert actual == expected
    assert len(actual) == 12 and "L1" in actual and "L2" not in actual


@pytest.mark.parametrize("transform", ["base", "cor"])
@pytest.mark.parametrize("model", ["bayesa", "bayesb", "rf"])
def test_stochastic_model_is_invariant_for_fixed_seed(original, variant, model, transform):
    data, scale, _ = variant
    options = {"model": model, "transform": transform, "settings": {"trees": 30} if model == "rf" else {"sweeps": 60}}
    actual, expected = (gpviz.predict(dataset, **options).table["prediction"] for dataset in (data, original))
    assert list(actual / scale) == pytest.approx(list(expected), abs=1e-3)


LD_TABLE_BUILDERS = {
    "decay": lambda data: [(result := gpviz.ld_decay(data, n_pairs=300)).table, result.curves],
    "tagging": lambda data: [(result := gpviz.tagging(data)).table, result.statistics, result.curves],
    "concordance": lambda data: [(result := gpviz.concordance(data, n_pairs=300)).table, result.pairs],
    "frequencies": lambda data: [gpviz.allele_frequencies(data).table],
    "weights": lambda data: [gpviz.markers(data, ld_weights=True).table],
    "effect": lambda data: [gpviz.transform_effect(data).table],
}


@pytest.mark.parametrize("name", LD_TABLE_BUILDERS)
def test_linkage_is_invariant(original, variant, name):
    for actual, expected in zip(LD_TABLE_BUILDERS[name](variant[0]), LD_TABLE_BUILDERS[name](original), strict=True):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-5, atol=1e-7)
