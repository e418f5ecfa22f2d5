"""The predictive ability that is lost if the candidates have only every 20th marker, with and without imputation.

A random 30% of the lines are the candidates. Run with `python -m benchmarks.studies.low_density [PANEL ...]`.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import gpviz
from benchmarks.harness import get_test_data_directory
from benchmarks.jobs.imputation import hide_calls, load_panel, sample_hidden_calls
from benchmarks.studies.lines_saved import PANELS
from gpviz.core.genotypes import Genotypes
from gpviz.core.records import Records
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.models.gblup import fit_kernel_blup

_MAX_TRAITS = 3


def compute_predictive_ability(genotypes: Genotypes, values: list[pd.Series], is_candidate: np.ndarray) -> float:
    """Return the correlation of the candidates' GEBV with their `values`, averaged over the traits."""
    kinship, correlations = compute_kinship_matrix(genotypes), []
    for trait_values in values:
        fit = fit_kernel_blup(kinship, Records.from_values(trait_values.mask(is_candidate)))
        correlations.append(trait_values.where(is_candidate).corr(pd.Series(fit.prediction, trait_values.index)))
    return float(np.mean(correlations))


def compare_panels(name: str) -> dict[str, object]:
    """Return the predictive ability with all markers, and with each treatment of the low-density panel."""
    panel = PANELS.get(name)
    phenotypes = get_test_data_directory() / "panels" / name / "phenotypes.csv"
    data = load_panel(name, phenotypes=phenotypes, **(panel.options if panel else {}))
    traits = (panel and panel.traits) or data.traits[:_MAX_TRAITS]
    values = [gpviz.line_values(data, trait) for trait in traits]
    is_hidden = sample_hidden_calls(data.genotypes, "low-density")
    hidden = hide_calls(data.genotypes, is_hidden)
    treatments = {
        "all markers": data.genotypes,
        "imputed": gpviz.impute_genotypes(replace(data, genotypes=hidden)).genotypes,
        "shared markers": data.genotypes.take_subset(markers=~is_hidden.any(axis=0)),
        "marker means": hidden,
    }
    return {"traits": traits} | {
        label: round(compute_predictive_ability(genotypes, values, is_hidden.any(axis=1)), 3)
        for label, genotypes in treatments.items()
    }


if __name__ == "__main__":
    for panel_name in sys.argv[1:] or ("maize_eunam", "maize_drops", "rice44k"):
        print(panel_name, compare_panels(panel_name), flush=True)
