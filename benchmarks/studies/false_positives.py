"""The false positive rate and the power of the corrected Dunnett test among four procedures.

Each procedure is GBLUP on its own quarter of the markers. In the null cases the quarters are alike in everything, QTL
effects included, so only the sample of lines can favour one. In the power cases the control lacks some of its markers.

Run with `python -m benchmarks.studies.false_positives [PANELS]`.
"""

import sys

import numpy as np
import pandas as pd

from gpviz.models.base import ArrayFeatures, Records
from gpviz.models.gblup import fit_kernel_blup_batch
from gpviz.validation.ability import compute_ability, to_fisher_z
from gpviz.validation.comparison import SIGNIFICANCE_LEVEL, count_degrees_of_freedom
from gpviz.validation.dunnett import compute_corrected_t, compute_dunnett_p
from gpviz.validation.splitters import RepeatedFolds

LINES, QUARTER, FOLDS, REPEATS = 120, 40, 5, 10
# The trait's heritability, and the chance that a call is the same in all quarters, as through LD.
CASES = {
    "Noise; unrelated predictors": (0, 0),
    "Heritability 0.8; unrelated predictors": (0.8, 0),
    "Heritability 0.5; similar predictors": (0.5, 0.9),
}
# The number of markers that the control keeps, at a heritability of 0.8 and a similarity of 0.9.
POWER_CASES = (30, 20, 10)


def compare_procedures(
    h2: float, similarity: float, seed: int, control_marker_count: int = QUARTER
) -> dict[str, float]:
    """Return the minimum adjusted p-value of three comparisons in one panel, by test, and the mean gain in ability."""
    rng = np.random.default_rng(seed)
    independent_calls, shared_calls = rng.binomial(2, 0.3, (4, LINES, QUARTER)), rng.binomial(2, 0.3, (LINES, QUARTER))
    quarters = np.where(rng.random(independent_calls.shape) < similarity, shared_calls, independent_calls).astype(float)
    genetic = quarters.sum(axis=0) @ rng.normal(size=QUARTER)
    y = genetic / genetic.std() * np.sqrt(h2) + rng.normal(size=LINES) * np.sqrt(1 - h2)
    splits = list(RepeatedFolds(FOLDS, REPEATS, seed).split(y))
    sets = [Records(train, y[train]) for train, _ in splits]
    z = []
    for markers in [quarters[0, :, :control_marker_count], *quarters[1:]]:
        fits = fit_kernel_blup_batch(ArrayFeatures(markers - markers.mean(axis=0)).kernel(), sets)
        z.append(
            to_fisher_z(
                [compute_ability(y[test], fit.prediction[test]) for fit, (_, test) in zip(fits, splits, strict=True)]
            )
        )
    t = max(abs(compute_corrected_t(other - z[0], FOLDS)) for other in z[1:])
    default_df, paper_df = (count_degrees_of_freedom(len(splits), FOLDS, rule) for rule in ("folds", "paper"))
    return {
        "default": compute_dunnett_p(t, default_df, 3),
        "paper": compute_dunnett_p(t, paper_df, 3),
        "uncorrected": compute_dunnett_p(t * np.sqrt(1 + len(splits) / (FOLDS - 1)), paper_df, 3),
        "gain": np.tanh(np.mean(z[1:])) - np.tanh(np.mean(z[0])),
    }


def format_rates(results: pd.DataFrame) -> str:
    """Format the rate of significant panels under each test, with its standard error, as table cells."""
    rates = (results[["default", "paper", "uncorrected"]] < SIGNIFICANCE_LEVEL).mean()
    return " | ".join(f"{rate:.1%} ± {np.sqrt(rate * (1 - rate) / len(results)):.1%}" for rate in rates)


def main(panels: int = 250) -> None:
    print("| Trait and procedures | Default | The LD paper's test | No correction |\n|---|---|---|---|")
    for name, case in CASES.items():
        results = pd.DataFrame([compare_procedures(*case, seed) for seed in range(panels)])
        print(f"| {name} | {format_rates(results)} |", flush=True)
    for marker_count in POWER_CASES:
        results = pd.DataFrame([compare_procedures(0.8, 0.9, seed, marker_count) for seed in range(panels)])
        print(f"| The control is worse by {results['gain'].mean():.2f} | {format_rates(results)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
