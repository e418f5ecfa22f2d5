"""CD against the dense exchange algorithm in R, and 500 of 5,180 lines against eigendecompositions of their kinship."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import gpviz
from benchmarks.harness import Comparison, measure_time, run_r
from benchmarks.studies.lines_saved import PANELS, RICE_TRAITS
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.sampling.base import create_sampler
from gpviz.sampling.pool import Pool
from tests.sampling.dense import compute_mean_cd

_VARIANCE_RATIO = 0.15 / 0.85
_RUNS = 3

# Each proposed set is evaluated from scratch, by one solve the size of the training set and no n x n inverse.
_R_EXCHANGE_SCRIPT = """
n <- {n}; size <- {size}; lambda <- {ratio}
A <- matrix(readBin("kinship.bin", "double", n * n), n)
criterion <- function(train) {{
  contrasts <- (diag(n) - 1 / n)[, -train]
  W <- solve(A[train, train] + diag(lambda, size))
  P <- W - tcrossprod(rowSums(W)) / sum(W)
  covariances <- A %*% contrasts
  b <- covariances[train, ]
  mean(colSums(b * (P %*% b)) / colSums(contrasts * covariances))
}}
for (seed in 1:{runs}) {{
  set.seed(seed)
  seconds <- system.time({{
    train <- sample(n, size)
    current <- criterion(train)
    for (swap in 1:800) {{
      trial <- replace(train, sample(size, 1), sample((1:n)[-train], 1))
      value <- criterion(trial)
      if (value > current) {{ train <- trial; current <- value }}
    }}
  }})[["elapsed"]]
  cat(seconds, current, "\\n")
}}
"""


def _time_with_cached_kinship(
    data: gpviz.Dataset, kinship: str, function: partial, repeats: int
) -> tuple[float, np.ndarray]:
    """Return the minimum time and the result of `function`, with only the kinship cached, as the peer has it."""

    def run_once() -> None:
        compute_kinship_matrix(data.genotypes, kinship)
        start = time.perf_counter()
        selected_indices = function()
        runs.append((time.perf_counter() - start, selected_indices))

    runs: list[tuple[float, np.ndarray]] = []
    measure_time(run_once, repeats)
    return min(runs, key=lambda run: run[0])


def _compare_with_r(data: gpviz.Dataset, name: str, size: int, directory: Path) -> Comparison:
    kernel, pool, sampler = (
        compute_kinship_matrix(data.genotypes, "astle-balding"),
        Pool.from_dataset(data),
        create_sampler("cd", size),
    )
    kernel.tofile(directory / "kinship.bin")
    output = run_r(_R_EXCHANGE_SCRIPT.format(n=data.n_lines, size=size, ratio=_VARIANCE_RATIO, runs=_RUNS), directory)
    peer_seconds, peer_criteria = np.array(output.split(), dtype=float).reshape(-1, 2).T
    criterion = np.mean(
        [compute_mean_cd(kernel, sampler.pick_lines(pool, run), _VARIANCE_RATIO) for run in range(_RUNS)]
    )
    seconds, _ = _time_with_cached_kinship(data, "astle-balding", partial(sampler.pick_lines, pool), 5)
    job, agreement = (
        f"CD, {size} of {data.n_lines} {name} lines",
        f"mean CD {criterion:.4f} against {peer_criteria.mean():.4f}",
    )
    return Comparison(
        job,
        "dense exchange in R, 800 swaps",
        seconds,
        float(peer_seconds.min()),
        agreement,
        bool(criterion >= peer_criteria.mean()),
        100,
        300,
    )


def run(directory: Path) -> Iterator[Comparison]:
    rice = PANELS["rice44k"].load("rice44k")
    is_phenotyped = np.all([gpviz.line_values(rice, trait).notna() for trait in RICE_TRAITS], axis=0)
    yield _compare_with_r(gpviz.subset(rice, rice.line_ids[is_phenotyped]), "rice", 150, directory)
    yield _compare_with_r(PANELS["maize_mdp"].load("maize_mdp"), "maize", 100, directory)

    soy = PANELS["soynam"].load("soynam")
    kernel, pool = compute_kinship_matrix(soy.genotypes), Pool.from_dataset(soy)
    decomposition, _ = measure_time(partial(np.linalg.eigh, kernel), 1)
    evaluated_indices = np.arange(
        0, soy.n_lines, 10
    )  # the dense criterion of every line would take longer than the job
    random = compute_mean_cd(kernel, create_sampler("r", 500).pick_lines(pool), _VARIANCE_RATIO, evaluated_indices)
    for method in ("cd", "best"):
        seconds, selected_indices = measure_time(partial(create_sampler(method, 500).pick_lines, pool), 1)
        criterion = compute_mean_cd(kernel, selected_indices, _VARIANCE_RATIO, evaluated_indices)
        job, agreement = (
            f"{method}, 500 of {soy.n_lines:,} soybean lines",
            f"mean CD {criterion:.4f}; random {random:.4f}",
        )
        yield Comparison(
            job, "three eigendecompositions", seconds, 3 * decomposition, agreement, bool(criterion > random), 1
        )
