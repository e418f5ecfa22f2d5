"""Accuracy gains on simulated traits, in the settings where theory predicts them.

Run with `python -m benchmarks.studies.theory [POPULATIONS]`.
"""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import gpviz


@dataclass(frozen=True)
class Claim:
    text: str
    model: str = "gblup"
    transform: str = "base"
    trait: dict[str, Any] = field(default_factory=dict)


CLAIMS = {
    "bayesb": Claim("BayesB beats GBLUP with 5 QTL", model="bayesb", trait={"n_qtl": 5}),
    "rkhs": Claim(
        "RKHS beats GBLUP with 80% epistasis, in inbreds from 8 parents",
        model="rkhs",
        trait={"epistasis": 0.8, "population_size": 8, "generations": 4, "selfing": 8},
    ),
    "rkhs-outbred": Claim("The same among outbred lines of many parents", model="rkhs", trait={"epistasis": 0.8}),
    "ld": Claim("LD beats Base with weakly tagged QTL", transform="ld", trait={"qtl_tagging": "weak"}),
    "ld-strong": Claim("LD loses to Base with strongly tagged QTL", transform="ld", trait={"qtl_tagging": "strong"}),
    "pca": Claim("PCA equals Base under GBLUP", transform="pca"),
}


def compute_accuracies(claim: Claim, seed: int, **size: int) -> tuple[float, float]:
    """Return the five-fold accuracy of Base GBLUP and of the claim's procedure in one simulated population."""
    data = gpviz.simulate(**{"n_lines": 200, "n_markers": 1000, **size}, h2=0.7, seed=seed, **claim.trait)
    standard = gpviz.cv(data, repeats=1)
    other = gpviz.cv(data, models=claim.model, transforms=claim.transform, repeats=1)
    return standard.means["accuracy"].item(), other.means["accuracy"].item()


def main(populations: int = 10) -> None:
    print("| Claim | Base – GBLUP | The other | Gain ± SE | Populations with a gain |\n|---|---|---|---|---|")
    for claim in CLAIMS.values():
        standard, other = np.array([compute_accuracies(claim, seed) for seed in range(populations)]).T
        gain = other - standard
        print(
            f"| {claim.text} | {standard.mean():.3f} | {other.mean():.3f} "
            f"| {gain.mean():+.3f} ± {gain.std(ddof=1) / np.sqrt(populations):.3f} "
            f"| {(gain > 1e-6).sum()} of {populations} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
