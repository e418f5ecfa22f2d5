"""Cross-validation of prediction procedures."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.validation.comparison import (
    DEFAULT_PROCEDURE,
    Contrasts,
    Procedure,
    build_default_contrasts,
    build_two_step_contrasts,
)
from gpviz.validation.cv_plan import CrossValidationPlan, FoldLabel, plan_cross_validation
from gpviz.validation.cv_result import CrossValidation
from gpviz.validation.cv_tables import build_fold_table, build_prediction_table, build_procedure_table
from gpviz.validation.engine import Study, estimate_serial_seconds
from gpviz.validation.parents import validate_hybrids
from gpviz.validation.tasks import FitTask, Scores

_MAX_PREVIEW_SECONDS = 2.0


@record_provenance
def cv(
    data: Dataset,
    *,
    traits: str | Sequence[str] | None = None,
    models: str | Sequence[str] = "gblup",
    transforms: str | Sequence[str] = "base",
    folds: int = 5,
    repeats: int = 10,
    split: str = "random",
    schemes: str | Sequence[str] = "within",
    population: str | None = None,
    environment: str | None = None,
    secondary_traits: str | Sequence[str] | None = None,
    two_step: bool = False,
    degrees_of_freedom: str = "folds",
    kinship: str = "vanraden",
    shrinkage: float | None = None,
    n_groups: int | None = None,
    settings: Mapping[str, Any] | None = None,
    response: str | None = None,
    group_effect: str | None = None,
    seed: int = 0,
) -> CrossValidation:
    """Estimate the predictive ability of prediction procedures by cross-validation, and test their differences.

    A procedure is a learning scheme, a transform and a model. All procedures share their folds, and each is tested
    against Base – GBLUP. Every fit is cached, so adding a model or repeats computes only the new fits, and an
    interrupted study resumes.

    Parameters
    ----------
    data : Dataset
        Genotypes and phenotypes.
    traits : str or sequence of str, optional
        The traits to validate, each separately. By default the first trait.
    models : str or sequence of str, default "gblup"
        Registered model names. "ld-paper" stands for that paper's nine models, "kernel" for its six kernel models,
        and "all" for every registered model.
    transforms : str or sequence of str, default "base"
        Marker transforms: "base", "pca", "cor", "ld" or "all".
    folds : int, default 5
        The number of random folds, at least 2. Each fold needs three lines.
    repeats : int, default 10
        The number of times that the lines are divided into new random folds.
    split : str, default "random"
        "random" for repeated random folds, "forward" to predict each year's new lines from all earlier years, or
        "groups" to leave out one group at a time. "parents" scores hybrids with two, one and no tested parents, and is
        what "random" means for the records of hybrids. "random" holds out whole lines (CV1). "cv2" holds out line x
        environment cells, and compares MT-GBLUP with each model in each environment alone and on the main effect.
    schemes : str or sequence of str, default "within"
        The records that join the training set: "within", "across-populations", "across-environments", "across-both",
        or "all" for each scheme that the data supports.
    population : str, optional
        The group to test on. By default all lines, or the largest group if a scheme trains across populations.
    environment : str, optional
        The environment to test on. By default the line values over all environments, or the first environment if a
        scheme trains across environments.
    secondary_traits : str or sequence of str, optional
        Traits that will be measured on the candidates. MT-GBLUP, which is added to `models`, keeps them for the test
        lines. Its ability excludes the covariance that comes from shared plot error.
    two_step : bool, default False
        Screen all procedures on one repeat, then repeat only the best one and test its transform and its model.
    degrees_of_freedom : str, default "folds"
        "folds" tests differences on `folds` - 1 degrees of freedom, which holds the significance level. "paper" uses
        the LD paper's `folds` x `repeats` - 1, which gives over twice the nominal rate of false positives.
    kinship : str, default "vanraden"
        The kinship matrix, which sets the scaling of the markers: "vanraden" or "astle-balding".
    shrinkage : float, optional
        The shrinkage of the Cor transform, from 0 (the default) to 1 (equal to Base).
    n_groups : int, optional
        Infer this many groups from the markers instead of using the groups of `data`.
    settings : mapping, optional
        Model settings, such as `{"tuning": "gcv", "sweeps": "paper"}`. Each model takes those that it has.
    response : str, optional
        The line values: "blue" for weighted BLUEs, or "blup" as in the LD paper. By default that of `data`.
    group_effect : str, optional
        The meaning of differences between groups that the markers do not explain: "genetic", "environment" or "none".
        By default that of `data`.
    seed : int, default 0
        The seed of the folds and of the stochastic models.

    Returns
    -------
    CrossValidation
        The predictive ability in every fold, with means, tests and out-of-fold predictions.

    Raises
    ------
    InputError
        `unknown_name` or `empty_selection` for a trait, model, transform, scheme, group or environment;
        `invalid_integer` or `too_many_folds` for `folds`, `repeats` or `seed`; `population_with_group_split`,
        `scheme_with_forward_split`, `unsupported_cv2`, `unsupported_secondary_traits`, `secondary_trait_is_target` and
        `unsupported_two_step` for incompatible arguments; `insufficient_memory` if the results would not fit.
    Unavailable
        `no_phenotypes`, `too_few_phenotyped_lines`, `too_few_groups`, `too_few_environments`, `no_environments`,
        `too_few_years` or `no_new_lines` if `data` cannot support the requested validation; `group_effect_required`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=100, n_markers=300)
    >>> result = gpviz.cv(data, models=["gblup", "rkhs"], repeats=2)
    >>> result.means["procedure"].tolist()
    ['Base – GBLUP', 'Base – RKHS']
    >>> len(result.table)
    20
    """
    if split.casefold() == "parents" or (split.casefold() == "random" and data.has_hybrid_records):
        return validate_hybrids(**locals())
    return _run_plan(plan_cross_validation(**locals()), is_preview=False).build_result()


def preview_cv(data: Dataset, **options: Any) -> tuple[CrossValidation, float]:
    """Return the cached part of `cv(data, **options)`, and the estimated seconds for the remaining fits.

    The fits of the default procedure are computed if they take less than `_MAX_PREVIEW_SECONDS`.
    """
    call = inspect.signature(cv).bind(data, **options)
    call.apply_defaults()
    plan = plan_cross_validation(**call.arguments)
    study = _run_plan(plan, is_preview=True)
    result, seconds = study.build_result(), study.estimate_remaining_seconds()
    if plan.two_step and not result.selected_procedures:  # assume that a procedure of average cost is selected
        seconds *= 1 + (plan.repeats - 1) / len(plan.procedure_labels)
    return result, seconds


def _build_baseline_contrasts(plan: CrossValidationPlan, table: pd.DataFrame) -> dict[str, Contrasts]:
    """Test each procedure against the better GBLUP baseline of each trait, which is the conservative choice."""
    procedures = list(plan.procedure_labels)
    baselines = [procedure for procedure in procedures if procedure.model == DEFAULT_PROCEDURE.model]
    contrasts = {}
    for trait in plan.traits:
        abilities = table[table["trait"] == trait].groupby("procedure")["ability"].mean().fillna(-1)
        control = baselines[np.argmax([abilities.get(plan.procedure_labels[baseline], -1) for baseline in baselines])]
        contrasts[trait] = build_default_contrasts(procedures, control)
    return contrasts


def _run_plan(plan: CrossValidationPlan, *, is_preview: bool) -> Study[FoldLabel, CrossValidation]:
    """Run `plan` and return the study of its last step. An incomplete screening is the last step of a preview."""

    def run_step(
        tasks: Sequence[FitTask[FoldLabel]],
        contrasts: Mapping[str, Contrasts],
        selected_procedures: Mapping[str, Procedure],
        known_scores: Scores[FoldLabel] | None = None,
    ) -> Study[FoldLabel, CrossValidation]:
        def build_result(scores: Scores[FoldLabel]) -> CrossValidation:
            table = build_fold_table(plan, scores)
            return CrossValidation(
                table=table,
                predictions=build_prediction_table(plan, scores),
                traits=plan.traits,
                procedures=build_procedure_table(plan),
                contrasts=_build_baseline_contrasts(plan, table) if plan.split == "cv2" else contrasts,
                folds=plan.folds,
                degrees_of_freedom=plan.degrees_of_freedom,
                split=plan.split,
                population=plan.population,
                environment=plan.environment,
                selected_procedures={trait: plan.procedure_labels[best] for trait, best in selected_procedures.items()},
                secondary_traits=plan.secondary_traits,
                pending_count=len(tasks) - len(scores),
            )

        study = Study(tasks, build_result, "Cross-validating", known_scores=known_scores)
        study.publish_result()
        # The default procedure runs first if it is quick, so that it does not wait for the other transforms.
        default_tasks = [task for task in tasks if task.label.procedure == DEFAULT_PROCEDURE]
        if estimate_serial_seconds(default_tasks) < _MAX_PREVIEW_SECONDS:
            study.run(default_tasks, distribute=False)
        if not is_preview:
            study.run()
        return study

    procedures = list(plan.procedure_labels)
    if not plan.two_step:
        tested_traits = plan.traits if plan.split == "random" else ()
        return run_step(plan.tasks, dict.fromkeys(tested_traits, build_default_contrasts(procedures)), {})

    screening = run_step([task for task in plan.tasks if task.label.repeat == 1], {}, {})
    screening_result = screening.build_result()
    if screening_result.pending_count:
        return screening
    procedures_by_label = {label: procedure for procedure, label in plan.procedure_labels.items()}
    selected = {trait: procedures_by_label[screening_result.best(trait)] for trait in plan.traits}
    contrasts = {trait: build_two_step_contrasts(best, procedures) for trait, best in selected.items()}
    repeated = {
        trait: {best, *(contrast.control for contrast in contrasts[trait].values())} for trait, best in selected.items()
    }
    tasks = [
        task for task in plan.tasks if task.label.repeat == 1 or task.label.procedure in repeated[task.label.trait]
    ]
    return run_step(tasks, contrasts, selected, screening.scores)
