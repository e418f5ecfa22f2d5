"""Optimized against balanced random allocations, replayed on the complete tables of `wheat599` and `maize_drops`.

Run with `python -m benchmarks.studies.allocation [REPLICATES]`. In each replicate, a random 40% of the lines is an
earlier trial, from which the covariances are estimated. The other lines are allocated, and predicted from the allocated
cells with those covariances.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import gpviz
from benchmarks.harness import get_test_data_directory
from gpviz.core.arrays import BoolArray, FloatArray
from gpviz.environments.allocation import build_trial_model
from gpviz.environments.allocation_inputs import build_limits, resolve_variances
from gpviz.environments.allocation_search import optimize_design
from gpviz.environments.trial_posterior import TrialModel
from gpviz.prepare.stage_one import require_phenotypes
from gpviz.transforms.features import build_features

_PLOTS_PER_LINE = {"wheat599": (0.5, 1, 2), "maize_drops": (1, 2, 3)}
_EARLIER_FRACTION = 0.4
_RANDOM_DESIGN_COUNT = 5


def load_trial(name: str) -> tuple[gpviz.Dataset, pd.DataFrame]:
    """Return the panel `name` with its yield records, and their lines x environments table."""
    directory = get_test_data_directory() / "panels" / name
    records = pd.read_csv(directory / "phenotypes.csv", dtype={"id": str, "Variety_ID": str})
    if name == "wheat599":
        table = records.set_index("id").filter(like="yield")
    else:
        table = records.pivot(index="Variety_ID", columns="Experiment", values="grain.yield")
    records = table.rename_axis(index="line", columns="environment").stack().rename("yield").reset_index()
    data = gpviz.load(directory / "genotypes.csv.gz", phenotypes=records)
    return data, table.loc[data.line_ids]


def score_design(model: TrialModel, design: BoolArray, values: FloatArray) -> dict[str, float]:
    """Return the mean ability in the hidden cells of each environment, and the mean expected reliability."""
    columns = zip(model.predict_cells(design, values).T, values.T, ~design.T, strict=True)
    abilities = [np.corrcoef(predicted[mask], observed[mask])[0, 1] for predicted, observed, mask in columns]
    return {"ability": float(np.mean(abilities)), "reliability": float(model.compute_reliabilities(design).mean())}


def replay_trial(name: str, replicate_count: int) -> Iterator[dict[str, object]]:
    """Yield the scores of each design at each budget and replicate."""
    data, table = load_trial(name)
    names, phenotypes, features = list(table), require_phenotypes(data), build_features(data.genotypes)
    for replicate in range(replicate_count):
        rng = np.random.default_rng(replicate)
        is_earlier = rng.permutation(data.n_lines) < _EARLIER_FRACTION * data.n_lines
        earlier_rows = phenotypes.layout["line"].isin(data.line_ids[is_earlier]).to_numpy()
        earlier = replace(data, phenotypes=phenotypes.select_rows(earlier_rows))
        variances = resolve_variances(earlier, names, features, trait=None, covariance=None, correlation=None, h2=None)
        model = build_trial_model(features, variances, "environments")
        model = replace(model, kernel=model.kernel[np.ix_(~is_earlier, ~is_earlier)])
        new, values = gpviz.subset(data, list(data.line_ids[~is_earlier])), table.to_numpy()[~is_earlier]
        for plots_per_line in _PLOTS_PER_LINE[name]:
            budgets = pd.Series(round(plots_per_line * new.n_lines / len(names)), names)
            limits = build_limits(new, budgets, None, None, None)
            key = {"panel": name, "plots": int(budgets.sum()), "replicate": replicate}
            yield {**key, "design": "optimized", **score_design(model, optimize_design(model, limits, rng), values)}
            for _ in range(_RANDOM_DESIGN_COUNT):
                yield {**key, "design": "random", **score_design(model, limits.sample_balanced_design(rng), values)}


def main(replicate_count: int = 10) -> None:
    for name in _PLOTS_PER_LINE:
        scores = pd.DataFrame(replay_trial(name, replicate_count))
        scores = scores.pivot_table(["ability", "reliability"], ["plots", "replicate"], "design")
        for measure in ("ability", "reliability"):
            table = scores[measure].groupby("plots").mean()
            differences = scores[measure, "optimized"] - scores[measure, "random"]
            table["se_of_difference"] = differences.groupby("plots").sem()
            # The random design's score is linear in log(plots), to a good approximation.
            slope = np.polyfit(np.log(table.index), table["random"], 1)[0]
            table["extra_random_plots"] = np.expm1((table["optimized"] - table["random"]) / slope)
            print(f"{name}: {measure}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
