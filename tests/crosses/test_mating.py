"""Mating plans against an exhaustive search, and their bound against an independent solver."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import gpviz
from gpviz.cli.main import main


@pytest.fixture(scope="module")
def data():
    return gpviz.simulate(n_lines=60, n_markers=200, selfing=8, population_size=20)


def plan_matings(data, **options):
    return gpviz.plan_matings(data, recombination_rate=2, **options)


def build_incidence(crosses):
    return np.eye(len(crosses.parents))[crosses.pair_indices].sum(axis=1)


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))])
def test_plan_equals_exhaustive_search(data, seed):
    rng, size = np.random.default_rng(seed), 4
    line_ids = list(rng.choice(data.line_ids, 8, replace=False))
    options = {"parents": line_ids[:4], "second_pool": line_ids[4:]} if seed % 3 == 2 else {"parents": line_ids}
    crosses = gpviz.predict_crosses(data, recombination_rate=2, **options)
    table, max_uses = crosses.table, int(rng.integers(2, 5))
    required, forbidden = [int(rng.integers(3, len(table)))] * (seed % 2), [int(rng.integers(3))]
    plans = np.array(list(combinations(np.delete(np.arange(len(table)), forbidden), size)))
    uses = build_incidence(crosses)[plans].sum(axis=1)
    is_allowed = (uses.max(axis=1) <= max_uses) & (np.isin(plans, required).sum(axis=1) == len(required))
    is_allowed &= uses[:, -1] >= (min_uses := int(seed % 4 == 1))
    coancestries = np.einsum("ij,jk,ik->i", uses, crosses.coancestry, uses) / (2 * size) ** 2
    limit = float(np.quantile(coancestries[is_allowed], rng.uniform(0, 0.9) ** 2))
    expected = table["usefulness"].to_numpy()[plans[is_allowed & (coancestries <= limit + 1e-12)]].mean(axis=1).max()
    plan = plan_matings(
        data,
        size=size,
        max_coancestry=limit,
        max_uses=max_uses,
        min_uses={crosses.parents["line"].iloc[-1]: min_uses},
        required=table.iloc[required, [1, 0]].to_numpy().tolist(),
        forbidden=table.iloc[forbidden, :2].to_numpy().tolist(),
        **options,
    )
    assert plan.usefulness == pytest.approx(expected, abs=1e-9)
    assert plan.is_optimal
    assert plan.coancestry <= limit + 1e-9
    assert plan.bound >= expected - 1e-9


def test_bound_equals_continuous_optimum(data):
    plan = plan_matings(data, size=5, n_parents=10, max_uses=3)
    incidence, values = build_incidence(plan.crosses), plan.crosses.table["usefulness"].to_numpy()
    coancestry = incidence @ plan.crosses.coancestry @ incidence.T / 100
    constraints = [
        {"type": "eq", "fun": lambda x: x.sum() - 5},
        {"type": "ineq", "fun": lambda x: np.r_[3 - x @ incidence, plan.max_coancestry - x @ coancestry @ x]},
    ]
    optimum = optimize.minimize(
        lambda x: (values.mean() - values) @ x, np.full(45, 1 / 9), bounds=[(0, 1)] * 45, constraints=constraints
    )
    assert plan.bound == pytest.approx(values @ optimum.x / 5, abs=0.005 * values.std())


def test_diversity_moves_plan_along_frontier(data):
    plans = [plan_matings(data, size=5, n_parents=20, diversity=diversity) for diversity in (0, 0.5, 1)]
    assert plans[0].table.equals(plans[0].crosses.table.head(5))
    assert plans[0].usefulness > plans[1].usefulness > plans[2].usefulness
    assert plans[0].coancestry > plans[1].coancestry > plans[2].coancestry


def test_plan_of_only_required_crosses(data):
    plan = plan_matings(data, size=1, parents=data.line_ids[:3], required=[list(data.line_ids[:2])])
    assert set(plan.contributions["line"]) == set(data.line_ids[:2])
    assert plan.gap == pytest.approx(0)


def test_impossible_limits_are_rejected(data):
    a, b, c, d = parents = list(data.line_ids[:4])
    for options, code in [
        ({"size": 7}, "too_many_crosses"),
        ({"max_coancestry": -0.5}, "coancestry_limit_too_low"),
        ({"max_coancestry": float("nan")}, "invalid_coancestry_limit"),
        ({"max_coancestry": 0.5, "diversity": 0.5}, "two_coancestry_limits"),
        ({"size": 3, "max_uses": 1}, "use_limits_infeasible"),
        ({"min_uses": 2}, "use_limits_infeasible"),
        ({"max_uses": 1, "forbidden": [(a, b), (a, c), (a, d)]}, "use_limits_infeasible"),
        ({"max_uses": 1, "required": [(a, b), (a, c)]}, "conflicting_use_limits"),
        ({"required": [(a, b)], "forbidden": [(b, a)]}, "required_and_forbidden"),
        ({"required": [(a, b), (a, c), (a, d)]}, "too_many_required_crosses"),
        ({"required": [(a, a)]}, "unknown_cross"),
        ({"required": [a, b]}, "invalid_cross"),
        ({"required": [(a, data.line_ids[9])]}, "not_a_candidate_parent"),
        ({"forbidden": [(a, "absent")]}, "unknown_line_ids"),
    ]:
        with pytest.raises(gpviz.InputError) as error:
            plan_matings(data, **{"size": 2, "parents": parents} | options)
        assert error.value.code == code, options


def test_commands_match_functions(data, tmp_path, capsys):
    gpviz.save_project(data, project := tmp_path / "panel.gpviz")
    parents = list(data.line_ids[:8])
    (parent_file := tmp_path / "parents.txt").write_text("\n".join(parents))
    flags = ["--weight", "trait1", "-1", "--parents", parent_file, "--progeny", "ril", "--recombination-rate", "2"]
    options = {"weights": {"trait1": -1}, "parents": parents, "progeny": "ril"}
    plan = plan_matings(data, size=3, max_uses={parents[2]: 0}, required=[parents[:2]], **options)
    plan_flags = ["--size", "3", "--max-uses", f"{parents[2]}=0", "--require", *parents[:2]]
    for arguments, expected in [
        (["effects", project], gpviz.estimate_marker_effects(data).table[["marker", "effect"]]),
        (["crosses", project, *flags], plan.crosses.table),
        (["mating-plan", project, *flags, *plan_flags], plan.table),
    ]:
        assert main(list(map(str, arguments))) == 0
        actual = pd.read_csv(io.StringIO(capsys.readouterr().out))[list(expected)]
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-4)


@pytest.mark.slow
def test_report_contains_plan(data):
    options = {"size": 3, "n_parents": 6, "recombination_rate": 2}
    report = gpviz.report(data, weights={"trait1": -1}, mating_plan=options, repeats=1)
    assert report.results[0].table.equals(gpviz.plan_matings(data, weights={"trait1": -1}, **options).table)
    assert 'data-figure="mating-plan"' in report.html()


@pytest.mark.slow
def test_every_figure_can_be_saved(data, tmp_path):
    plan = plan_matings(data, size=3, n_parents=6)
    for name in ("frontier", "plan-mean-sd", "plan-cross-matrix", "plan-progeny", "plan-chromosomes"):
        plan.save_figure(tmp_path / f"{name}.svg", name)
    gpviz.estimate_marker_effects(data).save_figure(tmp_path / "effects.svg")
    assert len(list(tmp_path.glob("*.svg"))) == 6


def test_use_limit_without_coancestry_limit_equals_exhaustive_search(data):
    plan = plan_matings(data, size=2, n_parents=14, max_uses=1, diversity=0)
    incidence, values = build_incidence(plan.crosses), plan.crosses.table["usefulness"].to_numpy()
    expected = (values[:, None] + values)[incidence @ incidence.T == 0].max() / 2
    assert plan.frontier["usefulness"].iloc[-1] == pytest.approx(expected)
