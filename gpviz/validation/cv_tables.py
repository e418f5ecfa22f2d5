"""The tables of a cross-validation, built from its plan and scores."""

from typing import Any

import numpy as np
import pandas as pd

from gpviz.models.registry import MODELS
from gpviz.transforms.registry import TRANSFORMS
from gpviz.validation.cells import CellScorer
from gpviz.validation.cv_plan import CrossValidationPlan, FoldLabel
from gpviz.validation.schemes import SCHEMES
from gpviz.validation.scoring import Score, Scorer
from gpviz.validation.tasks import FitTask, Scores

_FOLD_DTYPES = {
    **dict.fromkeys(["trait", "transform", "model"], object),
    **dict.fromkeys(["repeat", "fold"], int),
    **dict.fromkeys(["ability", "ability_within", "baseline", "accuracy"], float),
    **dict.fromkeys(["scheme", "procedure"], object),
    **dict.fromkeys(["n_train", "n_test"], int),
    "undefined": object,
}
_PREDICTION_COLUMNS = ["trait", "procedure", "repeat", "fold", "line", "group", "observed", "predicted"]


def build_procedure_table(plan: CrossValidationPlan) -> pd.DataFrame:
    """Build one row for each procedure of `plan`, with the names and labels of its scheme, transform and model."""
    table = pd.DataFrame(list(plan.procedure_labels)).assign(procedure=list(plan.procedure_labels.values()))
    for column, registry in (("scheme", SCHEMES), ("transform", TRANSFORMS), ("model", MODELS)):
        table[f"{column}_label"] = [registry[name].label for name in table[column]]
    return table


def build_fold_table(plan: CrossValidationPlan, scores: Scores[FoldLabel]) -> pd.DataFrame:
    """Build one row for each of `scores`, with its correlations followed by the model's scalar diagnostics."""
    table = pd.DataFrame([_build_fold_row(plan, task, score) for task, score in scores.items()])
    extra_columns = table.columns.difference(list(_FOLD_DTYPES), sort=False)
    return table.reindex(columns=[*_FOLD_DTYPES, *extra_columns]).astype(_FOLD_DTYPES)


def _build_fold_row(plan: CrossValidationPlan, task: FitTask[FoldLabel], score: Score) -> dict[str, Any]:
    trait, procedure, repeat, fold, year = task.label
    test_groups = task.scorer.group_codes[task.scorer.records.line[score.test_rows]]
    diagnostics = score.fit.diagnostics
    row = {"trait": trait, **procedure._asdict(), "procedure": plan.procedure_labels[procedure]}
    row |= {name: value for name, value in diagnostics.items() if value is None or np.isscalar(value)}
    row |= {
        "repeat": repeat,
        "fold": fold,
        "ability": score.ability,
        "ability_within": score.within_groups if np.ptp(test_groups) else np.nan,
        "baseline": score.baseline,
        "accuracy": score.accuracy,
        "n_train": len(task.split.rows[0]),
        "n_test": len(score.test_rows),
        "undefined": score.undefined_reason,
    }
    if year is not None:
        row["year"] = year
    if plan.environment is not None:
        row["environment"] = plan.environment
    if task.scorer.class_counts is not None:
        row["auc"] = score.auc
    if plan.split == "groups":
        row["group"] = plan.group_dtype.categories[test_groups[0]]
    if "qtl" in diagnostics:
        row["n_qtl"] = len(diagnostics["qtl"])
    return row


def _get_environment_names(scorer: Scorer, score: Score) -> np.ndarray:
    assert isinstance(scorer, CellScorer)
    return np.array(scorer.environment_names, dtype=object)[scorer.records.index_environments()[score.test_rows]]


def build_prediction_table(plan: CrossValidationPlan, scores: Scores[FoldLabel]) -> pd.DataFrame:
    """Build one row for each test line of each of `scores`."""
    if not scores:
        return pd.DataFrame(columns=_PREDICTION_COLUMNS)
    traits, procedures, repeats, folds, years = zip(*(task.label for task in scores), strict=True)
    test_sizes = [len(score.test_rows) for score in scores.values()]
    id_arrays = {features: features.genotypes.line_ids.to_numpy() for features in {task.features for task in scores}}
    line_ids, group_codes, observed = [], [], []
    for task, score in scores.items():
        test_lines = task.scorer.records.line[score.test_rows]
        line_ids.append(id_arrays[task.features][test_lines])
        group_codes.append(task.scorer.group_codes[test_lines])
        observed.append(task.scorer.observed_values[score.test_rows])

    def repeat_labels(labels: list[str]) -> pd.Categorical:
        return pd.Categorical(labels, list(dict.fromkeys(labels))).repeat(test_sizes)

    columns = (
        repeat_labels(list(traits)),
        repeat_labels([plan.procedure_labels[procedure] for procedure in procedures]),
        np.repeat(repeats, test_sizes),
        np.repeat(folds, test_sizes),
        pd.Series(np.concatenate(line_ids), dtype=object),
        pd.Categorical.from_codes(np.concatenate(group_codes), dtype=plan.group_dtype),
        np.concatenate(observed),
        np.concatenate([score.fit.prediction for score in scores.values()]),
    )
    table = pd.DataFrame(dict(zip(_PREDICTION_COLUMNS, columns, strict=True)))
    if plan.split == "cv2":
        table["environment"] = np.concatenate(
            [_get_environment_names(task.scorer, score) for task, score in scores.items()]
        )
    return table.assign(year=repeat_labels(list(years))) if plan.split == "forward" else table
