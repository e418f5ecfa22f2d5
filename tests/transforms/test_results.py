import io

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from gpviz.transforms.features import build_features
from tests.support import simulate_panel


def test_ld_effect_matches_its_weights_and_kernel():
    data = gpviz.simulate(n_lines=60, n_markers=400, n_chromosomes=2)
    effect, weights = gpviz.transform_effect(data), gpviz.markers(data, ld_weights=True).table["ld_weight"]
    mean_weight = np.average(weights, weights=data.genotypes.stats.sum_squares)
    np.testing.assert_allclose(effect.table["weight"], weights / mean_weight)
    rows, columns = (data.genotypes.locate_lines(effect.kinships[side]) for side in ("line", "other_line"))
    assert sorted(zip(rows, columns, strict=True)) == list(zip(*np.triu_indices(60, 1), strict=True))
    np.testing.assert_allclose(
        effect.kinships["transformed"], build_features(data.genotypes, "ld").kernel()[rows, columns]
    )
    share_ratio = effect.tagging_quintiles["transformed"] / effect.tagging_quintiles["base"]
    assert share_ratio.iloc[0] > 1 > share_ratio.iloc[-1]


@pytest.mark.parametrize("options", [{"transform": "pca"}, {"transform": "cor", "shrinkage": 1}])
def test_pca_and_full_shrinkage_leave_the_kinship_unchanged(options):
    effect = gpviz.transform_effect(simulate_panel(), **options)
    np.testing.assert_allclose(effect.table["weight"], 1)
    assert "leaves the kinship unchanged" in effect.summary()


def test_markers_without_a_map_have_maf_but_no_tagging():
    result = gpviz.markers(simulate_panel(chromosomes=0))
    assert result.table["maf"].notna().all() and result.table["tagging"].isna().all()
    assert "needs a map" in result.summary()


def test_markers_command_matches_the_function(tmp_path, capsys):
    panel = simulate_panel(30, 40).genotypes
    files = {name: tmp_path / f"{name}.csv" for name in ("genotypes", "map")}
    panel.to_frame().astype(int).to_csv(files["genotypes"])
    panel.markers[["chromosome", "position"]].to_csv(files["map"])
    main(["markers", str(files["genotypes"]), "--map", str(files["map"]), "--map-unit", "bp", "--ld-weights"])
    captured = capsys.readouterr()
    table = pd.read_csv(io.StringIO(captured.out))
    result = gpviz.markers(gpviz.load(files["genotypes"], map=files["map"], map_unit="bp"), ld_weights=True)
    assert list(table) == ["marker", "chromosome", "position", "maf", "tagging", "ld_weight"]
    np.testing.assert_allclose(table.iloc[:, 2:], result.table.iloc[:, 2:], rtol=1e-6)
    assert result.summary() in captured.err
