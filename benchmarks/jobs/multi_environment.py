"""mt-gblup on sparse trials, against BGLR's `Multitrait` and bWGR's `PEGS`. The kernel or the features are given."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Comparison
from benchmarks.sparse_trials import METHODS, load_trial

_MAX_ABILITY_LOSS = 0.005


def run(directory: Path) -> Iterator[Comparison]:
    for panel, peer, required_ratio in (("wheat599", "BGLR", 5), ("soynam", "bWGR", 2)):
        trial = load_trial(panel)
        training = trial.hide_cells(0)
        runs = [METHODS[method](trial, training, directory) for method in ("mt-gblup", peer)]
        ability, peer_ability = (trial.score_cells(training, predicted) for _, predicted in runs)
        agreement, agrees = f"ability {ability:.3f} and {peer_ability:.3f}", ability > peer_ability - _MAX_ABILITY_LOSS
        yield Comparison(f"mt-gblup on {panel}", peer, runs[0][0], runs[1][0], agreement, agrees, required_ratio)
