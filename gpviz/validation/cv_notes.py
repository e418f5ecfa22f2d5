"""The typed notes that make up the verdict of a cross-validation.

Every function takes the rows of one trait. `best` is the leading procedure's row of `CrossValidation.means`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gpviz.messages import Note
from gpviz.validation.ability import compute_fisher_mean, compute_within_group_ability
from gpviz.validation.comparison import SIGNIFICANCE_LEVEL

_MIN_UNBIASED_FOLD_SIZE = 10  # lines; smaller folds inflate the mean correlation


def format_p_value(p: float) -> str:
    """Format `p` for a sentence, such as `p = 0.03` or `p < 0.001`."""
    if p < 0.001:
        return "p < 0.001"
    return f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def _format_ability(best: Any) -> str:
    text = f"a predictive ability of {best.ability:.2f}"
    return text if np.isnan(best.accuracy) else f"{text} (true accuracy {best.accuracy:.2f})"


def drop_identical_procedures(means: pd.DataFrame) -> pd.DataFrame:
    """Return `means` without the procedures that repeat another of its rows, unless they are the control of a test."""
    return means[~means["identical_to"].isin(means["procedure"]) | means["procedure"].isin(means["against"])]


def describe_progress(topic: str, means: pd.DataFrame, done_count: int, planned_count: int) -> Note:
    """Return the note that replaces the verdict of a provisional result."""
    shared = t""
    if len(means) > 1:
        shared = t" The procedures are compared on the {int(means['folds'].min()):count fold} that they share."
    template = t"provisional, with no verdict: {done_count:,} of {planned_count:,} fits are done.{shared}"
    return Note("study_incomplete", topic, template)


def iter_binary_trait_notes(topic: str, best: Any) -> Iterator[Note]:
    """Yield the AUC of `best` if the trait has only the values 0 and 1."""
    if not np.isnan(auc := best.auc):
        yield Note(
            "binary_trait",
            topic,
            t"This is a 0/1 trait; the area under the ROC curve (AUC) is {auc:.2f} (chance: 0.5).",
        )


def iter_fixed_split_notes(
    topic: str, means: pd.DataFrame, best: Any, best_folds: pd.DataFrame, split: str
) -> Iterator[Note]:
    """Yield the finding of a `split` by "groups" or "forward" by year. `best_folds` has the per-fold rows of `best`."""
    if split == "forward":
        code, column, target = "forward_years", "year", "in each year's new lines, trained on the earlier years"
    else:
        code, column, target = "left_out_groups", "group", "in groups left out of training"
    procedure, ranked = best.procedure, best_folds.dropna(subset="ability").sort_values("ability")
    extremes = ranked.iloc[[0, -1]]
    lowest, highest = (f"{row.ability:.2f} in {row[column]} ({row.n_test:,} lines)" for _, row in extremes.iterrows())
    ability_range = t", from {lowest} to {highest}" if len(ranked) > 1 else t""
    fields = dict(zip([f"worst_{column}", f"best_{column}"], extremes[column], strict=True))
    yield Note(code, topic, t"{procedure} reaches {_format_ability(best)} {target}{ability_range}.", **fields)
    if len(means) > 1:
        yield Note(
            "differences_untested", topic, t"Differences are not tested, because {column}s are not random folds."
        )


def iter_ranking_notes(topic: str, means: pd.DataFrame, best: Any, *, is_two_step: bool) -> Iterator[Note]:
    """Yield the finding of a validation on random folds. `means` has the compared procedures."""
    distinct_means = drop_identical_procedures(means)
    yield from _iter_test_notes(topic, distinct_means, best, is_two_step=is_two_step)
    duplicates = means.drop(distinct_means.index)
    if pairs := [f"{row.procedure} equals {row.identical_to}" for row in duplicates.itertuples()]:
        yield Note("identical_procedures", topic, t"In every fold, {pairs:join ; }.")


def _iter_test_notes(topic: str, means: pd.DataFrame, best: Any, *, is_two_step: bool) -> Iterator[Note]:
    if len(means) == 1:
        procedure, screening = best.procedure, t", and came first in the screening" if is_two_step else t""
        yield Note("single_procedure", topic, t"{procedure} reaches {_format_ability(best)}{screening}.")
        return
    control = means[means["against"].isna()].iloc[0]
    gains = means[
        (means["p"] < SIGNIFICANCE_LEVEL) & (means["difference"] > 0) & (means["undefined"] <= best.undefined)
    ]
    # In a two-step selection, a model's gain may only recover what its transform lost.
    gains = gains[(gains["against"] == control.procedure) | (gains["ability"] > control.ability)]
    if len(gains):
        yield from _iter_gain_notes(topic, means, gains, control)
    elif pd.isna(best.against):
        yield _describe_leading_control(topic, means, best)
    else:
        yield _describe_insignificant_lead(topic, means, best)


def _get_ability(means: pd.DataFrame, procedure: str) -> float:
    return means.set_index("procedure")["ability"][procedure]


def _iter_gain_notes(topic: str, means: pd.DataFrame, gains: pd.DataFrame, control: Any) -> Iterator[Note]:
    winner = gains.loc[gains["ability"].idxmax()]
    procedure, against = winner.procedure, winner.against
    yield Note(
        "significant_gain",
        topic,
        t"{procedure} beats {against}, with a predictive ability of {winner.ability:.3f} against "
        t"{_get_ability(means, against):.3f} (adjusted {format_p_value(winner.p)}).",
    )
    if gain_count := len(gains) - 1:
        yield Note("other_gains", topic, t"{gain_count:count other gain is/other gains are} significant too.")
    if against not in (control.procedure, *gains["procedure"]):
        yield Note(
            "not_tested_against_control",
            topic,
            t"It was not tested against {control.procedure} ({control.ability:.3f}).",
            control=control.procedure,
        )


def _describe_leading_control(topic: str, means: pd.DataFrame, best: Any) -> Note:
    procedure = best.procedure
    loss_count = int(((means["p"] < SIGNIFICANCE_LEVEL) & (means["difference"] < 0)).sum())
    if loss_count == len(means) - 1:
        return Note(
            "control_is_best",
            topic,
            t"{procedure} is best, with {_format_ability(best)}: each alternative is significantly worse.",
        )
    losses = t", and {loss_count:count does/do} significantly worse" if loss_count else t""
    has_higher_partial_mean = bool((means["ability"] > best.ability + 1e-6).any())
    qualifier = t" with as many folds defined" if has_higher_partial_mean else t""
    return Note(
        "no_clear_winner",
        topic,
        t"no clear winner. {procedure} reaches {_format_ability(best)}; no alternative{qualifier} does better{losses}.",
        has_higher_partial_mean=has_higher_partial_mean,
    )


def _describe_insignificant_lead(topic: str, means: pd.DataFrame, best: Any) -> Note:
    procedure, against = best.procedure, best.against
    outcome = t"could not be tested" if np.isnan(best.p) else t"is not significant (adjusted {format_p_value(best.p)})"
    return Note(
        "no_clear_winner",
        topic,
        t"no clear winner. {procedure} has the highest predictive ability, {best.ability:.3f}, but its lead over "
        t"{against} ({_get_ability(means, against):.3f}) {outcome}.",
    )


def iter_precision_notes(topic: str, best: Any, best_folds: pd.DataFrame, predictions: pd.DataFrame) -> Iterator[Note]:
    """Yield warnings if the ability of `best` on random folds is near zero or is inflated by small folds."""
    if best.ability < 2 * best.se:
        yield Note("ability_near_zero", topic, t"The best ability is not clearly above zero.", is_warning=True)
    if (min_fold_size := int(best_folds["n_test"].min())) < _MIN_UNBIASED_FOLD_SIZE:
        is_best = (predictions["trait"] == best.trait) & (predictions["procedure"] == best.procedure)
        repeats = predictions[is_best].dropna(subset="predicted").groupby("repeat")
        pooled_ability = compute_fisher_mean(
            [compute_within_group_ability(rows.observed, rows.predicted, rows.fold) for _, rows in repeats]
        )
        yield Note(
            "small_folds",
            topic,
            t"Folds as small as {min_fold_size} lines exaggerate a mean correlation; "
            t"taken together they give {pooled_ability:.2f}.",
            is_warning=True,
        )


def iter_structure_notes(topic: str, best: Any) -> Iterator[Note]:
    """Yield the within-group ability and the group-mean baseline of `best`, if both are defined."""
    ability_within, baseline = best.ability_within, best.baseline
    if not (np.isnan(baseline) or np.isnan(ability_within)):
        yield Note(
            "group_structure",
            topic,
            t"Within groups the ability is {ability_within:.2f}; group means alone give {baseline:.2f}.",
        )


def iter_diagnostic_notes(topic: str, means: pd.DataFrame, folds: pd.DataFrame) -> Iterator[Note]:
    """Yield warnings about undefined folds and doubtful fits among `folds`, the rows of `CrossValidation.table`."""
    fit_count = len(folds)
    if count := int(means["undefined"].sum()):
        reasons = folds["undefined"].dropna().unique().tolist()
        template = t"{count:,} of {fit_count:,} folds are undefined ({'; '.join(reasons)})."
        yield Note("undefined_folds", topic, template, is_warning=True, reasons=reasons)
    if "boundary" in folds and (count := int((folds["boundary"] == "genetic").sum())):
        template = t"{count:,} of {fit_count:,} fits found no genetic variance."
        yield Note("no_genetic_variance", topic, template, is_warning=True)
    if "weights_ignored" in folds and (procedures := folds["procedure"][folds["weights_ignored"].eq(True)]).size:
        procedures = procedures.unique().tolist()
        yield Note("weights_ignored", topic, t"{procedures:items} cannot weight the lines by their precision.")
    if count := int(means["unconverged"].sum()):
        fit_count = int(folds["r_hat"].count())
        template = t"The Gibbs sampler had not converged in {count:,} of {fit_count:,} fits. Add sweeps."
        yield Note("unconverged_chains", topic, template, is_warning=True)
