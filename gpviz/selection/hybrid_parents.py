"""The tables of `predict` for the records of hybrids, whose genotyped lines are the parents."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray
from gpviz.core.dataset import Dataset
from gpviz.hybrids.prediction import HybridPrediction, concatenate_predictions, predict_hybrids
from gpviz.kernels.additive import compute_compact_kinship
from gpviz.selection.distance import find_nearest_training_lines
from gpviz.selection.targets import EnvironmentRequest, Target


def _predict_target(data: Dataset, target: Target, options: dict[str, Any]) -> HybridPrediction:
    data, environment = target.select_phenotypes(data)
    result = predict_hybrids(data, traits=target.trait, environment=environment, **options)
    names = "table", "parents", "fits"
    return replace(result, **{name: getattr(result, name).assign(environment=target.label) for name in names})


def build_parent_tables(
    data: Dataset, request: EnvironmentRequest, is_candidate: BoolArray, traits: list[str], **options: Any
) -> dict[str, Any]:
    """Return the fields of a `Prediction` in which a parent's GEBV is the mean of all hybrids plus its GCA.

    `table` has the hybrids with a parent in `is_candidate`. `options` are passed to `predict_hybrids`.
    """
    targets = [target for trait in traits for target in request.list_targets(trait, data.environments(trait))]
    hybrids = concatenate_predictions([_predict_target(data, target, options) for target in targets])
    kinship, parent_tables, fit_rows = compute_compact_kinship(data.genotypes), [], []
    hybrid_fits = hybrids.fits.set_index(["trait", "environment"])
    for (trait, environment), parents in hybrids.parents.groupby(["trait", "environment"], sort=False):
        fit, is_tested = hybrid_fits.loc[trait, environment], (parents["tested_hybrids"] > 0).to_numpy()
        nearest_indices, distances, far_threshold = find_nearest_training_lines(kinship, np.flatnonzero(is_tested))
        values = fit["mean"] + parents["gca"]
        parent_tables.append(
            parents.assign(
                prediction=values,
                genotypic_value=values,
                genotypic_reliability=parents["reliability"],
                candidate=is_candidate,
                far=~is_tested & (distances > far_threshold),
                distance=distances,
                nearest=data.line_ids[nearest_indices],
            )
        )
        statistics = {
            "training_lines": int(is_tested.sum()),
            "sd": parents["observed"].std(),
            "far_beyond": far_threshold,
        }
        fit_rows.append({"trait": trait, "environment": environment, **statistics, **fit})
    everyone, table = pd.concat(parent_tables, ignore_index=True), hybrids.table
    has_candidate = table[["parent1", "parent2"]].isin(list(data.line_ids[is_candidate])).any(axis=1)
    return {
        "table": table[has_candidate].reset_index(drop=True),
        "everyone": everyone,
        "ungenotyped": everyone.head(0),
        "fits": pd.DataFrame(fit_rows).set_index("trait"),
        "hybrids": hybrids,
    }
