"""Cross-validation of hybrids, scored by how many of a test hybrid's parents have a hybrid in the training set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray
from gpviz.core.dataset import Dataset
from gpviz.core.names import resolve_names, to_name_list
from gpviz.errors import Unavailable
from gpviz.hybrids.model import MIN_HYBRIDS, HybridTrial, build_hybrid_trial, fit_combining_abilities
from gpviz.hybrids.pools import require_default_arguments
from gpviz.messages import Note, Option
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import track_progress
from gpviz.transforms.features import build_features
from gpviz.transforms.registry import TRANSFORMS
from gpviz.validation.ability import compute_ability, compute_fisher_mean
from gpviz.validation.cv_result import CrossValidation
from gpviz.validation.splitters import RepeatedFolds

PARENT_LABELS = {2: "Two tested parents", 1: "One tested parent", 0: "No tested parent"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HybridValidation(CrossValidation):
    """The predictive ability for hybrids with two, one and no tested parents.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each `trait`, `transform`, `repeat`, `fold` and number of `tested_parents`, with the `procedure`
        label, the `ability` of GCA + SCA, `ability_gca` of the same fit without its SCA, `n_train` and `n_test`.
    means : pandas.DataFrame
        The two abilities averaged over the `folds` in which they are defined, on Fisher's z scale.
    predictions : pandas.DataFrame
        One row for each test hybrid of each fit: its ID `line`, and its `observed`, `predicted` and `predicted_gca`.
    """

    @cached_property
    def means(self) -> pd.DataFrame:
        """The mean abilities for each trait, transform and number of tested parents."""
        grouped = self.table.groupby(["trait", "transform", "procedure", "tested_parents"], sort=False)
        means = grouped[["ability", "ability_gca"]].agg(compute_fisher_mean)
        return means.assign(folds=grouped["ability"].count(), n_test=grouped["n_test"].mean()).reset_index()

    @property
    def notes(self) -> list[Note]:
        """One statement for each trait."""
        return [Note("ability_by_tested_parents", trait, t"{self.verdict(trait)}") for trait in self.traits]

    def best(self, trait: str | None = None) -> str:
        """Return the procedure with the highest mean ability."""
        means = self.get_trait_means(trait).sort_values("ability", ascending=False)
        return str(means["procedure"].iloc[0])

    def verdict(self, trait: str | None = None) -> str:
        """Return the mean ability of each class of hybrids of `trait`."""
        phrases = [
            f"{'undefined' if np.isnan(row.ability) else format(row.ability, '.2f')} ({row.procedure})"
            for row in self.get_trait_means(trait).itertuples()
        ]
        return f"{self.find_trait(trait)}: the predictive ability for untested hybrids is {', '.join(phrases)}."

    def _build_display_table(self) -> pd.DataFrame:
        return self.means.drop(columns=["transform", "tested_parents"]).round(3)


def select_test_hybrids(trial: HybridTrial, repeated_folds: RepeatedFolds, repeat: int, fold: int) -> BoolArray:
    """Return a mask of the hybrids of one fold of the parents, and of one fold of the other hybrids.

    `repeat` and `fold` count from 1. The parents are divided within each pool, and a single tester is never held out.
    """
    rng, fold_count = np.random.default_rng([repeated_folds.seed, repeat]), repeated_folds.folds
    parent_folds = np.full(len(trial.pools.kernel), -1)
    for members in trial.pools.members:
        if len(parents := np.intersect1d(members, trial.pairs)) > 1:
            parent_folds[parents] = rng.permutation(len(parents)) % fold_count
    # Reciprocal crosses have the same genotype, so they share a fold.
    codes, cross_index = np.unique(trial.pools.encode_pairs(trial.pairs), return_inverse=True)
    hybrid_folds = (rng.permutation(len(codes)) % fold_count)[cross_index]
    return (parent_folds[trial.pairs] == fold - 1).any(axis=1) | (hybrid_folds == fold - 1)


@cached
def _predict_fold(trial: HybridTrial, is_test: BoolArray) -> pd.DataFrame | None:
    """Predict the hybrids in the mask `is_test` from the others. Return None if the others are too few."""
    records = trial.records.select_rows(~is_test[trial.records.line])
    if len(records) < MIN_HYBRIDS or records.unusable_reason:
        return None
    fit = fit_combining_abilities(trial.pools, trial.pairs, records)
    indices, values = trial.records.line_means()
    indices, values = indices[is_test[indices]], values[is_test[indices]]
    pairs = trial.pairs[indices]
    additive_values = fit.mean + fit.predict_gca()[pairs].sum(axis=1)
    columns = {
        "tested_parents": np.isin(pairs, fit.record_pairs).sum(axis=1),
        "line": trial.hybrid_ids[indices],
        "observed": values,
        "predicted": additive_values + fit.predict_sca(pairs),
        "predicted_gca": additive_values,
        "n_train": len(records),
    }
    return pd.DataFrame(columns)


def validate_hybrids(
    data: Dataset,
    *,
    traits: str | Sequence[str] | None,
    transforms: str | Sequence[str],
    folds: int,
    repeats: int,
    environment: str | None,
    kinship: str,
    shrinkage: float | None,
    response: str | None,
    seed: int,
    **other_arguments: Any,
) -> HybridValidation:
    """Run `gpviz.cv` with `split="parents"`. The parameters are those of `cv`."""
    require_default_arguments(other_arguments)
    data, repeated_folds = data.override_settings(response), RepeatedFolds(folds, repeats, seed)
    trait_names = resolve_names([data.find_trait()] if traits is None else traits, data.traits, "trait")
    transform_names = resolve_names(
        None if "all" in to_name_list(transforms) else transforms, TRANSFORMS.names, "transform"
    )
    splits, parts = list(product(range(1, repeats + 1), range(1, folds + 1))), []
    for trait, transform in product(trait_names, transform_names):
        features = build_features(data.genotypes, transform, kinship=kinship, shrinkage=shrinkage)
        trial = build_hybrid_trial(data, trait, environment, features)
        prefix = f"{TRANSFORMS[transform].label} – " if len(transform_names) > 1 else ""
        trait_parts = []
        for repeat, fold in track_progress(splits, "Cross-validating"):
            rows = _predict_fold(trial, select_test_hybrids(trial, repeated_folds, repeat, fold))
            if rows is not None and len(rows):
                procedures = prefix + rows["tested_parents"].map(PARENT_LABELS)
                key = {"trait": trait, "transform": transform, "repeat": repeat, "fold": fold}
                trait_parts.append(rows.assign(**key, procedure=procedures))
        if not trait_parts:
            raise Unavailable(
                "too_few_hybrids",
                t"No fold leaves {MIN_HYBRIDS} hybrids with '{trait}' for training. Increase {Option('folds')}.",
            )
        parts.append(pd.concat(trait_parts).sort_values("tested_parents", ascending=False, kind="stable"))
    predictions = pd.concat(parts, ignore_index=True)
    table = _score_folds(predictions)
    return HybridValidation(
        table=table,
        predictions=predictions.drop(columns="n_train"),
        traits=tuple(trait_names),
        procedures=table[["procedure", "transform", "tested_parents"]].drop_duplicates(ignore_index=True),
        contrasts={},
        folds=folds,
        degrees_of_freedom="folds",
        split="parents",
        population=None,
        environment=environment,
        selected_procedures={},
    )


def _score_folds(predictions: pd.DataFrame) -> pd.DataFrame:
    keys = ["trait", "transform", "procedure", "tested_parents", "repeat", "fold", "n_train"]
    rows = [
        dict(zip(keys, key, strict=True))
        | {
            "ability": compute_ability(fold["observed"].to_numpy(), fold["predicted"].to_numpy()),
            "ability_gca": compute_ability(fold["observed"].to_numpy(), fold["predicted_gca"].to_numpy()),
            "n_test": len(fold),
        }
        for key, fold in predictions.groupby(keys, sort=False)
    ]
    return pd.DataFrame(rows).assign(model="gblup", scheme="within")
