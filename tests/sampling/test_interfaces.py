"""Tests of the training-set commands, figures and page, without a browser."""

import io

import holoviews as hv
import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from gpviz.errors import Unavailable
from gpviz.plots.registry import get_figures
from gpviz_dashboard.pages.training import TrainingPage
from tests.support import build_dataset, raises_code, simulate_panel

WHEAT_ARGUMENTS = ["--example", "wheat"]


def write_id_file(path, line_ids):
    path.write_text("\n".join(line_ids))
    return str(path)


def test_design_command_matches_function(tmp_path, capsys):
    data = gpviz.example("wheat")
    constraints = {
        "targets": list(data.line_ids[:30]),
        "include": list(data.line_ids[40:43]),
        "exclude": list(data.line_ids[:10]),
    }
    flags = [f"--{name}={write_id_file(tmp_path / name, line_ids)}" for name, line_ids in constraints.items()]
    main(["design", *WHEAT_ARGUMENTS, "--size", "20", *flags, "--curve", str(tmp_path / "curve.csv")])
    captured, expected = capsys.readouterr(), gpviz.design(data, 20, **constraints)
    assert pd.read_csv(io.StringIO(captured.out))["line"].tolist() == expected.lines
    assert "30 targets" in expected.summary()
    assert expected.summary() in captured.err
    assert pd.read_csv(tmp_path / "curve.csv")["best"].is_monotonic_increasing


def test_compare_designs_command_matches_function(tmp_path, capsys):
    data = gpviz.example("wheat")
    set_path = write_id_file(tmp_path / "custom.txt", data.line_ids[:30])
    flags = ["--method=U", "--method=r", "--size=30", "--realizations=2", "--score-on=common", "--score-on=leftover"]
    main(["compare-designs", *WHEAT_ARGUMENTS, *flags, "--own-set", set_path, "--means", str(tmp_path / "means.csv")])
    actual = pd.read_csv(io.StringIO(capsys.readouterr().out))
    options = {"realizations": 2, "score_on": ["common", "leftover"], "sets": {set_path: data.line_ids[:30]}}
    expected = gpviz.compare_designs(data, methods=["u", "r"], **options).table
    assert list(actual)[:6] == ["trait", "method", "size", "model", "realization", "ability"]
    assert actual["ability"].tolist() == pytest.approx(expected["ability"].tolist(), abs=1e-5)
    assert len(pd.read_csv(tmp_path / "means.csv")) == 6


def build_panel_with_markup_names():
    panel = simulate_panel(50, 60)
    traits = {"<b>@{x}$$": panel.phenotypes.values["y"].to_numpy()}
    return build_dataset(panel.genotypes.to_frame().to_numpy(), traits=traits, groups=["<i>{0}", "Chosen"] * 25)


@pytest.mark.parametrize(
    ("data", "unavailable_figures"),
    [
        (build_panel_with_markup_names(), {"qtl-detection"}),
        (simulate_panel(8, 30, chromosomes=0), {"qtl-detection", "group-shares", "ability-in-groups"}),
    ],
    ids=["markup-names", "eight-lines"],
)
def test_all_supported_figures_render(data, unavailable_figures):
    results = [
        gpviz.design(data, 4, targets=data.line_ids[:3], exclude=data.line_ids[-1:]),
        gpviz.reliability_curve(data),
        gpviz.training_distances(data, realizations=2),
        gpviz.compare_designs(data, realizations=2, score_on=["common", "leftover"], sets={"SE": data.line_ids[:4]}),
    ]
    assert unavailable_figures <= {name for result in results for name in result.figures}
    for result in results:
        for name, figure in get_figures(result).items():
            if name in unavailable_figures:
                with pytest.raises(Unavailable):
                    figure.plot(result)
                continue
            plot, sentence = figure.plot(result), figure.get_sentence(result)
            assert len(plot if isinstance(plot, pd.DataFrame) else hv.render(plot).renderers)
            assert len(figure.get_table(result))
            assert sentence.endswith(".") and "nan" not in sentence


def test_generated_code_reproduces_study():
    study = gpviz.compare_designs(gpviz.example("wheat"), methods="s", sizes=30, realizations=2, seed=4)
    namespace = {}
    exec(study.code, namespace)
    pd.testing.assert_frame_equal(namespace["result"].table, study.table)


def test_page_accepts_groups_selections_and_id_lists():
    data = simulate_panel(groups=2)
    page = TrainingPage(
        data, size=10, targets="group:G2", include="list", include_ids="L1, L2\nL3", exclude="selection"
    )
    page.store.select_lines(["L4", "L6"])
    expected = gpviz.design(data, 10, targets="G2", include=["L1", "L2", "L3"], exclude=["L4", "L6"])
    assert page.result.lines == expected.lines
    page.include_ids = "L4"
    with raises_code("include_exclude_conflict", conflicting_ids=["L4"]):
        page.result  # noqa: B018


def test_page_accepts_inferred_group_as_targets():
    data = build_dataset(simulate_panel(groups=2).genotypes.to_frame().to_numpy())
    page = TrainingPage(data)
    assert len(page.result.lines) == page.size
    page.targets = "group:Group 2"
    assert page.result.panel["target"].sum() == 30


def test_page_scores_sets_in_selected_environment():
    data = gpviz.simulate(n_lines=60, n_markers=200, environments=2)
    environment, options = data.environments()[1], {"methods": ["r"], "sizes": [20], "realizations": 2}
    page = TrainingPage(data, section="Compare methods", environment=environment, **options)
    expected = gpviz.compare_designs(data, environment=environment, **options).table
    pd.testing.assert_frame_equal(page.result.table, expected)
    assert not page.result.table.equals(gpviz.compare_designs(data, **options).table)
