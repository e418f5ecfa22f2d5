"""The figures of a cross-validation and of a design study."""

import holoviews as hv
import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.plots.registry import get_figures
from gpviz.validation.cross_validation import preview_cv
from tests.support import build_dataset, simulate_panel

DATA = simulate_panel(60, 80, groups=2, h2=0.8)


def collect_unavailable(result):
    """Render every figure of `result`, and return the error code of each one that is unavailable, by name."""
    codes = {}
    for name, figure in get_figures(result).items():
        try:
            plot = figure.plot(result)
        except gpviz.Unavailable as error:
            codes[name] = error.code
            continue
        assert len(plot) if isinstance(plot, pd.DataFrame) else hv.render(plot).renderers
        assert figure.get_sentence(result).endswith(".")
        assert len(figure.get_table(result))
    return codes


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"split": "groups"}, {"schemes": "single_scheme"}),
        ({"models": "kernel", "transforms": ["base", "cor"], "two_step": True}, {"schemes": "single_scheme"}),
        ({"schemes": "all"}, {}),
    ],
)
def test_cv_figures_render(options, expected):
    result = gpviz.cv(DATA, repeats=2, **options)
    assert set(result.figures) == {"abilities", "observed", "transform-by-model", "schemes", "comparisons", "years"}
    assert collect_unavailable(result) == expected | {"years": "not_forward_validation"}


def test_cv_figures_without_defined_ability(empty_cache):
    expected = {"abilities": "no_defined_ability", "observed": "no_defined_ability", "schemes": "single_scheme"}
    expected["years"] = "not_forward_validation"
    assert collect_unavailable(preview_cv(DATA, models="rkhs")[0]) == expected | {"comparisons": "no_defined_ability"}
    rare_trait = build_dataset(DATA.genotypes.to_frame().to_numpy(), traits={"y": (np.arange(60) == 0) * 1.0})
    assert collect_unavailable(gpviz.cv(rare_trait, repeats=1)) == expected


def test_box_spans_interquartile_range():
    result = gpviz.cv(DATA, n_groups=1)
    box = result.plot().Rectangles.I.data.iloc[0]
    assert [box.x0, box.x1] == pytest.approx(result.table["ability"].quantile([0.25, 0.75]).tolist())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"score_on": ["common", "leftover"]}, {"qtl-detection": "no_qtl_model"}),
        ({"n_groups": 1}, {"qtl-detection": "no_qtl_model", "ability-in-groups": "single_group"}),
        ({"models": "qgblup", "settings": {"level": 0.9}}, {}),
    ],
)
def test_design_study_figures_render(options, expected):
    study = gpviz.compare_designs(DATA, methods=["u", "r"], sizes=[30, 40], realizations=2, **options)
    assert collect_unavailable(study) == expected
