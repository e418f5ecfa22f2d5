"""BayesA and BayesB at their default length against the LD paper's, on a fifth of each panel held out.

Run with `python -m benchmarks.studies.chain_length [PANEL ...]`.
"""

import sys
from dataclasses import replace

import numpy as np

import gpviz
from benchmarks.harness import get_test_data_directory
from gpviz.models.base import Records
from gpviz.models.registry import create_model
from gpviz.transforms.features import build_features
from gpviz.validation.ability import compute_ability

PANELS = {
    "barley_popvar": ("genotypes.csv", "Yield"),
    "wheat599": ("genotypes.csv.gz", None),
    "switchgrass_pvdiv": ("pvdiv.bed", "KBSM_BIOMASS"),
    "rice44k": ("rice.bed", "Flowering time at Arkansas"),
}


def main(*names: str) -> None:
    print("| Panel | Model | Sweeps kept | R-hat | ESS | Variances' R-hat | r with long | Ability | Long |")
    for name in names or PANELS:
        directory, (genotypes, trait) = get_test_data_directory() / "panels" / name, PANELS[name]
        data = gpviz.load(directory / genotypes, phenotypes=directory / "phenotypes.csv")
        records = Records.from_values(gpviz.line_values(data, trait))
        held_out = np.random.default_rng(0).permutation(len(records)) % 5 == 0
        training, test, features = (
            records.select_rows(~held_out),
            records.select_rows(held_out),
            build_features(data.genotypes),
        )
        for model in ("bayesa", "bayesb"):
            [short] = create_model(model).fit_sets(features, [training])
            [long] = create_model(model, {"sweeps": "paper"}).fit_sets(features, [replace(training, seed=1)])
            default_prediction, long_prediction, diagnostics = (
                short.prediction[test.line],
                long.prediction[test.line],
                short.diagnostics,
            )
            print(
                f"| {name} | {model} | 2 × {diagnostics['sweeps']:,} "
                f"| {diagnostics['r_hat']:.3f} | {diagnostics['ess']:.0f} "
                f"| {diagnostics['r_hat_variances']:.2f} | {compute_ability(default_prediction, long_prediction):.4f} "
                f"| {compute_ability(default_prediction, test.y):.3f} "
                f"| {compute_ability(long_prediction, test.y):.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
