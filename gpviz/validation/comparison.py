"""Means of the per-fold abilities for each procedure, and their tests against a control."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpviz.validation.ability import compute_fisher_mean, to_fisher_z
from gpviz.validation.dunnett import compute_corrected_se, compute_corrected_t, compute_dunnett_p

SIGNIFICANCE_LEVEL = 0.05
"""The adjusted p-value under which a difference is significant."""

DEGREES_OF_FREEDOM_LABELS = {"folds": "Folds − 1", "paper": "As in the LD paper (liberal)"}

_IDENTICAL_Z_TOLERANCE = 1e-4  # the rounding error of single-precision features and of the REML search
_MEASURES = ("ability", "ability_within", "baseline", "accuracy")
_DIAGNOSTIC_COLUMNS = ("auc", "se", "folds", "undefined", "at_boundary", "unconverged", "r_hat", "ess")
_TEST_COLUMNS = ("against", "difference", "t", "p", "identical_to")


class Procedure(NamedTuple):
    """The registered names of a learning scheme, a transform and a model."""

    scheme: str
    transform: str
    model: str


DEFAULT_PROCEDURE = Procedure("within", "base", "gblup")


class Contrast(NamedTuple):
    """The control that a procedure is tested against, and all procedures that its p-value is adjusted for."""

    control: Procedure
    alternatives: tuple[Procedure, ...]


type Contrasts = Mapping[Procedure, Contrast]


def build_default_contrasts(procedures: list[Procedure], control: Procedure = DEFAULT_PROCEDURE) -> Contrasts:
    """Contrast each of `procedures` with `control`, or with the first one if that is absent."""
    control = control if control in procedures else procedures[0]
    alternatives = tuple(procedure for procedure in procedures if procedure != control)
    return dict.fromkeys(alternatives, Contrast(control, alternatives))


def build_two_step_contrasts(selected: Procedure, procedures: list[Procedure]) -> Contrasts:
    """Contrast the transform of `selected` with Base under GBLUP, then its model with GBLUP under that transform."""
    model_control = selected._replace(model=DEFAULT_PROCEDURE.model)
    transform_control = model_control._replace(transform=DEFAULT_PROCEDURE.transform)
    contrasts = {}
    if model_control != transform_control:
        transforms = tuple(procedure for procedure in procedures if procedure.model == model_control.model)
        contrasts[model_control] = Contrast(transform_control, transforms)
    if selected != model_control:
        models = tuple(procedure for procedure in procedures if procedure.transform == selected.transform)
        contrasts[selected] = Contrast(model_control, models)
    return contrasts


def _find_representatives(z_by_procedure: Mapping[Procedure, pd.Series]) -> dict[Procedure, Procedure]:
    """Map each procedure to the first one that has the same ability in every shared fold, which may be itself.

    `z_by_procedure` has Fisher's z, indexed by split. PCA and Base are identical in this sense under GBLUP.
    """
    procedures = sorted(z_by_procedure, key=lambda procedure: procedure != DEFAULT_PROCEDURE)
    z = pd.concat([z_by_procedure[procedure] for procedure in procedures], axis=1).to_numpy()
    has_undefined = np.array([z_by_procedure[procedure].hasnans for procedure in procedures])
    representatives = {}
    for index, procedure in enumerate(procedures):
        distances = np.abs(z[:, : index + 1] - z[:, [index]])
        shared_counts = np.isfinite(distances).sum(axis=0)
        is_identical = (shared_counts > 1) & (np.fmax.reduce(distances) < _IDENTICAL_Z_TOLERANCE)
        is_identical &= has_undefined[: index + 1] == has_undefined[index]
        representatives[procedure] = procedures[is_identical.argmax()] if is_identical.any() else procedure
    return representatives


def summarize_folds(
    table: pd.DataFrame, contrasts: Mapping[str, Contrasts], folds: int, degrees_of_freedom: str = "folds"
) -> pd.DataFrame:
    """Reduce the per-fold `table` to one row for each trait and procedure.

    `contrasts` is keyed by trait. A test uses only the folds in which both procedures have an ability.
    """
    table = table.reindex(columns=table.columns.union(["auc", "boundary", "r_hat", "ess", "converged"], sort=False))
    summaries = []
    for trait, trait_table in table.groupby("trait", sort=False):
        folds_by_procedure = {
            Procedure(*names): rows for names, rows in trait_table.groupby(list(Procedure._fields), sort=False)
        }
        labels = {procedure: rows["procedure"].iloc[0] for procedure, rows in folds_by_procedure.items()}
        z = {
            procedure: pd.Series(to_fisher_z(rows["ability"]), (rows["repeat"] - 1) * folds + rows["fold"])
            for procedure, rows in folds_by_procedure.items()
        }
        representatives = _find_representatives(z)
        for procedure, rows in folds_by_procedure.items():
            summary = {"trait": trait, "procedure": labels[procedure], **procedure._asdict()}
            summary |= _summarize_procedure(rows, folds)
            if representatives[procedure] != procedure:
                summary["identical_to"] = labels[representatives[procedure]]
            contrast = contrasts.get(trait, {}).get(procedure)
            if contrast and contrast.control in z:
                # Identical procedures share one statistic, so they count as one comparison.
                distinct = {representatives.get(other, other) for other in contrast.alternatives}
                comparison_count = max(len(distinct - {representatives[contrast.control]}), 1)
                pair = [z[representatives[member]] for member in (procedure, contrast.control)]
                summary["against"] = labels[contrast.control]
                summary |= _test_difference(pair, folds, degrees_of_freedom, comparison_count)
            summaries.append(summary)
    columns = ["trait", "procedure", *Procedure._fields, *_MEASURES, *_DIAGNOSTIC_COLUMNS, *_TEST_COLUMNS]
    return pd.DataFrame(summaries, columns=columns)


def _summarize_procedure(rows: pd.DataFrame, folds: int) -> dict[str, float]:
    """Return the means and diagnostic counts of the per-fold `rows` of one trait and procedure."""
    means = {name: compute_fisher_mean(rows[name]) for name in _MEASURES}
    z = to_fisher_z(rows["ability"].dropna())
    return means | {
        "auc": rows["auc"].mean(),
        "se": compute_corrected_se(z, folds) * (1 - means["ability"] ** 2),
        "folds": len(rows),
        "undefined": len(rows) - len(z),
        "at_boundary": rows["boundary"].count(),
        "unconverged": rows["converged"].eq(False).sum(),
        "r_hat": rows["r_hat"].astype(float).max(),
        "ess": rows["ess"].astype(float).min(),
    }


def _test_difference(
    pair: Sequence[pd.Series], folds: int, degrees_of_freedom: str, comparison_count: int
) -> dict[str, float]:
    """Test the first of `pair` against the second. Each has Fisher's z, indexed by split."""
    z, control_z = pd.concat(pair, axis=1).dropna().to_numpy().T
    t = compute_corrected_t(z - control_z, folds)
    return {
        "difference": compute_fisher_mean(np.tanh(z)) - compute_fisher_mean(np.tanh(control_z)),
        "t": t,
        "p": compute_dunnett_p(t, count_degrees_of_freedom(len(z), folds, degrees_of_freedom), comparison_count),
    }


def count_degrees_of_freedom(pair_count: int, folds: int, rule: str = "folds") -> int:
    """Return the degrees of freedom of `pair_count` paired differences. `rule` is "folds" or "paper".

    Repeats divide the same lines again, so they add no independent information about other lines.
    """
    return (pair_count if rule == "paper" else min(pair_count, folds)) - 1


def select_shared_folds(table: pd.DataFrame, folds: int) -> pd.DataFrame:
    """Return the rows of an incomplete per-fold `table` for the splits that all procedures of a trait have finished.

    A procedure is left out until it has `folds` rows, unless no procedure has that many.
    """
    fit_counts = table.groupby(["trait", "procedure"])["fold"].transform("size")
    table = table[fit_counts >= fit_counts.groupby(table["trait"]).transform("max").clip(upper=folds)]
    procedure_counts = table.groupby("trait")["procedure"].transform("nunique")
    return table[table.groupby(["trait", "repeat", "fold"])["procedure"].transform("size") == procedure_counts]
