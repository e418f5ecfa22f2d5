"""The figures of population structure and trait architecture, on degenerate and large panels."""

import numpy as np
import pytest

import gpviz
from tests.plots.support import assert_has_renderers, collect_unavailable_analyses
from tests.support import build_dataset, raises_code, simulate_panel

ANALYSES = {
    "pca": gpviz.pca,
    "ancestry": gpviz.ancestry,
    "diversity": gpviz.diversity,
    "kinship": gpviz.kinship,
    "ibd": gpviz.ibd,
    "gwas": gpviz.gwas,
    "heritability": gpviz.heritability_by_tagging,
    "correlations": gpviz.genomic_correlations,
}
NO_FST = {"diversity/fst": "fst_undefined"}
EXPECTED_ERROR_CODES = {
    "markup in names": {},
    "three lines": NO_FST | dict.fromkeys(["gwas", "heritability", "correlations"], "too_few_phenotyped_lines"),
    "no map": {"heritability": "no_marker_map"},
    "one short chromosome": NO_FST,
    "clones and a line without calls": {},
    "one-line groups": NO_FST | {"diversity/diversity": "singleton_groups"},
    "fractional tetraploid": {"ibd": "requires_diploid"},
}


def build_degenerate_panel(panel_name):
    data = simulate_panel(40, 30 if panel_name == "one short chromosome" else 120, groups=2)
    dosages, traits = data.genotypes.to_frame().to_numpy(copy=True), data.phenotypes.values.to_dict("list")
    options = {"chromosomes": 3}
    match panel_name:
        case "no map":
            options["chromosomes"] = 0
        case "one short chromosome":
            options |= {"chromosomes": 1, "groups": "a" * 40}
        case "three lines":
            dosages, traits = dosages[:3], {trait: values[:3] for trait, values in traits.items()}
        case "clones and a line without calls":
            dosages[1:20], dosages[20] = dosages[0], np.nan
        case "one-line groups":
            options["groups"] = range(40)
        case "fractional tetraploid":
            dosages, options["ploidy"] = dosages * 1.7, 4
        case "markup in names":
            options["groups"] = ["<b>@{x}</b>", "{a}'\""] * 19 + [None] * 2
            traits = dict(zip(["<i>@{y}</i>", "{0} $x"], traits.values(), strict=True))
    return build_dataset(dosages, traits=traits, **options)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("panel_name", EXPECTED_ERROR_CODES)
def test_only_expected_figures_are_unavailable(panel_name):
    check_plot = assert_has_renderers if panel_name in ("markup in names", "three lines") else None
    error_codes = collect_unavailable_analyses(build_degenerate_panel(panel_name), ANALYSES, check_plot)
    assert error_codes == EXPECTED_ERROR_CODES[panel_name]


def test_pca_figure_rejects_uncomputed_component():
    with raises_code("component_out_of_range", component_count=3, y=4):
        gpviz.pca(simulate_panel(), components=3).plot(y=4)


def test_kinship_heatmap_averages_adjacent_lines():
    result = gpviz.kinship(simulate_panel(800, 40))
    cells = result.plot().data
    assert cells.shape == (400, 400)
    assert cells[-1, 1] == pytest.approx(result.values[np.ix_(result.order[:2], result.order[2:4])].mean(), abs=1e-6)


def test_manhattan_thinning_keeps_most_significant_markers():
    result = gpviz.gwas(simulate_panel(30, 20_000))
    points = result.plot().get(0).data
    assert len(points) < 12_000
    assert set(result.table.nsmallest(100, "p")["marker"]) <= set(points["marker"])
