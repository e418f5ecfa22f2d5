"""The predicted mean and variance of each family of `maize_eunam`, with that family left out of training.

A family's genetic variance is the mean covariance of its lines' values between different sites, which needs no markers.
Run with `python -m benchmarks.studies.unseen_families [TRAIT...]`.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import gpviz
from benchmarks.harness import get_test_data_directory
from gpviz.prepare.stage_one import require_phenotypes


def predict_families(data: gpviz.Dataset, trait: str) -> pd.DataFrame:
    """Return each family's predicted `mean`, `sd` and `true_sd`, with what its progeny show."""
    assert data.pedigree is not None
    phenotypes, line_values, rows = require_phenotypes(data), gpviz.line_values(data, trait), []
    site_values = pd.DataFrame(
        {site: gpviz.line_values(data, trait, environment=site) for site in data.environments(trait)}
    )
    for parents, family in data.pedigree.groupby(["parent1", "parent2"]):
        training = replace(
            data, phenotypes=phenotypes.select_rows(~phenotypes.layout["line"].isin(family.index).to_numpy())
        )
        result = gpviz.predict_crosses(training, trait=trait, parents=parents, progeny="dh")
        covariances = site_values.loc[family.index].cov().to_numpy()
        observed = {
            "observed_mean": line_values[family.index].mean(),
            "gebv_variance": result.prediction.pivot_column()[trait][family.index].var(),
            "genetic_variance": np.nanmean(covariances[np.triu_indices_from(covariances, 1)]),
        }
        rows.append(result.table.iloc[0].to_dict() | observed)
    return pd.DataFrame(rows)


def main(*traits: str) -> None:
    directory = get_test_data_directory() / "panels" / "maize_eunam"
    files = {name: directory / f"{name}.csv" for name in ("phenotypes", "map", "pedigree")}
    data = gpviz.load(directory / "genotypes.csv.gz", **files, env_column="site")
    print("trait, SD² / GEBV variance, SD² / genetic, true SD² / genetic, r of mean, r of SD², r of true SD²")
    for trait in traits or ("DMY", "DMC", "PH"):
        table = predict_families(data, trait)
        variances, true_variances, genetic = table["sd"] ** 2, table["true_sd"] ** 2, table["genetic_variance"]
        ratios = variances.sum() / table["gebv_variance"].sum(), variances.sum() / genetic.sum()
        correlations = table["mean"].corr(table["observed_mean"]), variances.corr(genetic), true_variances.corr(genetic)
        values = (*ratios, true_variances.sum() / genetic.sum(), *correlations)
        print(trait, *(f"{value:.2f}" for value in values), sep=", ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
