"""All crosses among 200 barley parents against PopVar, and among 1,000 simulated parents against kinship products.

Times are CPU times, with the model fit included and an empty cache.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gpviz
from benchmarks.harness import Comparison, get_test_data_directory, measure_time, run_r
from gpviz.crosses.genetic_map import PROGENY_TYPES
from gpviz.crosses.segregation import Segregation, compute_gebv_grams

_POPVAR = """
suppressMessages(library(PopVar))
M <- as.matrix(read.csv("calls.csv", row.names = 1, check.names = FALSE))
y <- read.csv("values.csv")
map <- read.csv("map.csv")
predict_all <- function(parents, ...) pop_predict2(M = M, y.in = y, map.in = map, parents = parents, ...)
columns <- c("parent1", "parent2", "pred_mu", "pred_varG")
seconds <- system.time(dh <- predict_all(rownames(M)[1:200], self.gen = 0, DH = TRUE))
write.csv(dh[columns], "dh.csv", row.names = FALSE)
write.csv(predict_all(rownames(M)[1:20], self.gen = Inf)[columns], "ril.csv", row.names = FALSE)
cat("\\n", sum(seconds[1:2]))
"""


def measure_cpu_time(function: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the minimum CPU time of `function` with an empty cache, and its result."""
    durations = []

    def call_function() -> Any:
        start, value = time.process_time(), function()
        durations.append(time.process_time() - start)
        return value

    value = measure_time(call_function, repeats)[1]
    return min(durations), value


def load_barley(directory: Path) -> gpviz.Dataset:
    """Load barley_popvar and write the same inputs for PopVar, which needs every call to be homozygous."""
    source = get_test_data_directory() / "panels" / "barley_popvar"
    calls = pd.read_csv(source / "genotypes.csv", index_col=0)
    calls = calls.mask(calls == 0).fillna((calls.mean() > 0) * 2 - 1).astype(int)
    calls.to_csv(directory / "calls.csv")
    values = pd.read_csv(source / "phenotypes.csv", index_col="Entry")["Yield"].reindex(calls.index)
    values.rename_axis("Entry").to_csv(directory / "values.csv")
    (directory / "map.csv").write_bytes((source / "map.csv").read_bytes())
    return gpviz.load(directory / "calls.csv", phenotypes=directory / "values.csv", map=directory / "map.csv")


def compare_with_popvar(directory: Path) -> Iterator[Comparison]:
    data = load_barley(directory)
    peer_seconds = float(run_r(_POPVAR, directory).split()[-1])
    line_ids, errors = list(pd.read_csv(directory / "calls.csv", index_col=0).index), {}
    for progeny in ("ril", "dh"):
        seconds, result = measure_cpu_time(
            lambda progeny=progeny: gpviz.predict_crosses(data, parents=line_ids[:200], progeny=progeny)
        )
        both_orders = pd.concat(
            [result.table, result.table.rename(columns={"parent1": "parent2", "parent2": "parent1"})]
        )
        table = pd.read_csv(directory / f"{progeny}.csv").merge(both_orders)
        for name, actual, expected in (("mean", "mean", table["pred_mu"]), ("SD", "sd", table["pred_varG"] ** 0.5)):
            errors[f"{progeny} {name}"] = (table[actual] - expected).abs().max() / table["sd"].mean()
    agreement = "largest differences, in mean SDs: " + ", ".join(
        f"{name} {error:.0e}" for name, error in errors.items()
    )
    job = "19,900 crosses among 200 barley parents"
    yield Comparison(job, "PopVar pop_predict2", seconds, peer_seconds, agreement, max(errors.values()) < 0.01, 100)


def compare_with_kinship() -> Iterator[Comparison]:
    data = gpviz.simulate(n_lines=1000, n_markers=10_000, n_chromosomes=10, selfing=8)
    centered = data.genotypes.block()
    product_seconds, _ = measure_cpu_time(lambda: centered @ centered.T)
    effects = np.random.default_rng(0).normal(size=(data.n_markers, 1))
    peer = "five kinship products"
    for progeny in ("dh", "ril"):
        segregation = Segregation(data.genotypes, np.arange(1000), progeny, 2)
        seconds, _ = measure_cpu_time(lambda segregation=segregation: compute_gebv_grams(segregation, effects))
        job = f"GEBV variances of 499,500 crosses x 10,000 markers, {PROGENY_TYPES[progeny].label}"
        yield Comparison(job, peer, seconds, 5 * product_seconds, "", True, 1)
    fit_seconds, _ = measure_cpu_time(lambda: gpviz.predict(data), 2)
    for true_sd in (False, True):
        predict_crosses = partial(gpviz.predict_crosses, data, n_parents=1000, recombination_rate=2, true_sd=true_sd)
        seconds, _ = measure_cpu_time(predict_crosses, 2)
        job = f"`predict_crosses` for the same parents, `true_sd={true_sd}`, less {fit_seconds:.2f} s for `predict`"
        yield Comparison(job, peer, seconds - fit_seconds, 5 * product_seconds, "", True, 1)


def run(directory: Path) -> Iterator[Comparison]:
    yield from compare_with_kinship()
    yield from compare_with_popvar(directory)
