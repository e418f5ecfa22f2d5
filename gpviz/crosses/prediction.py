"""The mean, standard deviation and usefulness of every cross among candidate parents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.names import to_name_list
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.crosses.criterion import compute_selection_intensity, resolve_weights, validate_progeny_counts
from gpviz.crosses.effects import compute_effect_matrix, predict_linear
from gpviz.crosses.genetic_map import PROGENY_TYPES, UNPLACED, needs_recombination_rate, validate_recombination_rate
from gpviz.crosses.parents import compute_coancestry, list_pairs, locate_parents, select_best_parents
from gpviz.crosses.segregation import (
    Segregation,
    compute_gebv_grams,
    compute_uncertainty_gram,
    find_missing_requirement,
    is_outbred,
)
from gpviz.crosses.variance import extract_cross_values
from gpviz.errors import InputError, resolve_name, validate_integer
from gpviz.messages import Message, format_count
from gpviz.selection.prediction import Prediction

DEFAULT_PARENT_COUNT = 50


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossPrediction(Result):
    """The predicted progeny of every cross, in the units of the trait or of the selection index.

    Attributes
    ----------
    table : DataFrame
        One row for each cross, the most useful first. With an index or `correlated_traits`, each trait T adds the
        columns `T mean`, the progeny's mean GEBV, and `T response`, the change in it from selecting within the cross.

        - `parent1`: the first parent, from `parents` if there are two pools.
        - `parent2`: the second parent.
        - `mean`: the mean GEBV of the progeny, which is that of the two parents.
        - `sd`: the standard deviation of the progeny's GEBVs, or NaN if the data does not determine it.
        - `usefulness`: the expected mean of the selected progeny, `mean` + `intensity` × `sd`; `mean` if `sd` is NaN.
        - `true_sd`: the expected standard deviation of the progeny's true genetic values, as far as markers carry them.
        - `coancestry`: the parents' coancestry, which is 1 for identical inbreds and 0 for an average pair.
    parents : DataFrame
        Each candidate parent's `line` and its GEBV or index, `value`, best first.
    coancestry : ndarray
        The coancestry of each pair of `parents`.
    pair_indices : ndarray
        For each row of `table`, the two rows of `parents`.
    criterion : str
        The trait's name, or "the selection index".
    effects : Series
        Each marker's effect on the criterion.
    progeny : str
        "dh", "ril", "f2" or "f1".
    intensity : float
        The selection intensity within a cross.
    has_variance : bool
        Whether `sd` could be predicted. If not, the first of `warnings` says why.
    warnings : list of Message
        What limits the predictions.
    prediction : Prediction
        The GEBVs of the parents and of all other lines.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=80, n_markers=200, selfing=8)
    >>> len(gpviz.predict_crosses(data, n_parents=10, recombination_rate=2).table)
    45
    """

    parents: pd.DataFrame
    coancestry: FloatArray
    pair_indices: IntArray
    criterion: str
    effects: pd.Series
    progeny: str
    intensity: float
    has_variance: bool
    warnings: list[Message]
    prediction: Prediction

    def locate_cross(self, parent_ids: Sequence[str]) -> int:
        """Return the row of `table` for the two `parent_ids`, in either order, or raise `InputError`."""
        if isinstance(parent_ids, str) or len(parent_ids) != 2:
            raise InputError("invalid_cross", t"A cross must be a pair of line IDs, got {parent_ids!r}.")
        first, second = self.locate_parents(parent_ids)
        is_match = (self.pair_indices == (first, second)).all(axis=1) | (self.pair_indices == (second, first)).all(1)
        if not is_match.any():
            raise InputError(
                "unknown_cross",
                t"'{parent_ids[0]}' × '{parent_ids[1]}' is not a candidate cross. Its parents must be different lines, "
                t"and with two pools, one from each.",
            )
        return int(is_match.argmax())

    def locate_parents(self, parent_ids: Sequence[str]) -> IntArray:
        """Return the rows of `parents` for `parent_ids`, or raise `unknown_line_ids` or `not_a_candidate_parent`."""
        line_ids = self.prediction.data.line_ids[self.prediction.data.genotypes.locate_lines(parent_ids, "parents")]
        indices = pd.Index(self.parents["line"]).get_indexer(line_ids)
        if missing_ids := list(line_ids[indices < 0]):
            raise InputError(
                "not_a_candidate_parent",
                t"The {len(self.parents):,} candidate parents do not include {missing_ids:items}. Add more parents.",
            )
        return indices

    def compute_chromosome_values(self, parent_ids: Sequence[str]) -> pd.DataFrame:
        """Return each `chromosome`'s part of the `value` of each `line` of a cross, relative to the panel's mean."""
        genotypes, effects = self.prediction.data.genotypes, self.effects.to_numpy()
        genotypes.require_map("A breakdown by chromosome")
        line_indices = genotypes.locate_lines(parent_ids, "parents")
        tables = []
        for name, indices in (genotypes.chromosomes | {UNPLACED: genotypes.unplaced_indices}).items():
            if len(indices):
                values = sum(block[line_indices] @ effects[chunk] for chunk, block in genotypes.iter_blocks(indices))
                tables.append(pd.DataFrame({"chromosome": name, "line": list(parent_ids), "value": values}))
        return pd.concat(tables, ignore_index=True)

    def describe_best_cross(self) -> str:
        """Return a sentence with the number of crosses and the best one."""
        best = self.table.iloc[0]
        values = f"a mean of {best['mean']:.4g}"
        if self.has_variance:
            values += f", an SD of {best['sd']:.3g} and a usefulness of {best['usefulness']:.4g}"
        return (
            f"Of {format_count(len(self.table), 'cross', 'crosses')} among {len(self.parents):,} parents, "
            f"{best['parent1']} × {best['parent2']} ranks first for {self.criterion}, with {values}."
        )

    def describe_assumptions(self) -> str:
        """Return a sentence with the selection within each cross and any assumed recombination rate, or ""."""
        if not self.has_variance:
            return ""
        settings = self.settings
        text = (
            f"Usefulness is the expected mean of the best {settings['n_selected']:,} of {settings['n_progeny']:,} "
            f"{PROGENY_TYPES[self.progeny].label}"
        )
        has_rate = needs_recombination_rate(self.prediction.data.genotypes)
        return f"{text}, at {settings['recombination_rate']:g} cM for each Mb." if has_rate else f"{text}."

    def summary(self) -> str:
        """Return the best cross and the assumptions, with any warnings."""
        return " ".join(
            filter(None, [self.describe_best_cross(), self.describe_assumptions(), *map(str, self.warnings)])
        )


@record_provenance
def predict_crosses(
    data: Dataset,
    *,
    trait: str | None = None,
    weights: Mapping[str, float] | None = None,
    standardise: bool = True,
    correlated_traits: str | Sequence[str] | None = None,
    parents: Any = None,
    second_pool: Any = None,
    n_parents: int | None = None,
    progeny: str | None = None,
    n_progeny: int = 100,
    n_selected: int = 10,
    recombination_rate: float | None = None,
    true_sd: bool = True,
    **options: Any,
) -> CrossPrediction:
    """Predict the mean, standard deviation and usefulness of every cross among candidate parents.

    Without a marker map, for an F1 without phase, and for polyploids, crosses are ranked by their mean.

    Parameters
    ----------
    data : Dataset
        The genotypes and phenotypes.
    trait : str, default None
        The trait to increase. It can be omitted if there is only one. To decrease a trait, give it a negative weight.
    weights : mapping of str to float, default None
        Each trait's weight in a selection index, as in `shortlist`, in place of `trait`.
    standardise : bool, default True
        If True, a weight applies to one standard deviation of the trait's training values. If False, to one unit.
    correlated_traits : str or sequence of str, default None
        Further traits whose mean and correlated response to report.
    parents : sequence of str or path, default None
        The candidate parents, or a file of their IDs. By default, the best 50 of `candidates`, or else of all lines.
    second_pool : sequence of str or path, default None
        A second pool of parents. Each cross then has one parent from each pool.
    n_parents : int, default None
        The number of parents to keep from each pool, by GEBV or index. By default, all that are listed.
    progeny : str, default None
        "dh" (doubled haploids), "ril" (recombinant inbred lines) or "f2" from inbred parents, or "f1" from heterozygous
        parents. By default, "dh" if the parents are inbred and otherwise "f1".
    n_progeny : int, default 100
        The number of progeny of each cross.
    n_selected : int, default 10
        The number of them that are selected.
    recombination_rate : float, default None
        The cM for each Mb. It is required if the map has positions only in bp, and is otherwise not used.
    true_sd : bool, default True
        Whether to compute the column `true_sd`, which takes most of the time for many parents. If False, it is NaN.
    **options
        Arguments of `predict`, such as `model`, which must be linear, and `candidates`.

    Returns
    -------
    CrossPrediction

    Raises
    ------
    InputError
        `missing_criterion` or `trait_and_weights`; `unknown_line_ids` or `too_few_parents`; `too_many_selected`;
        `invalid_recombination_rate`; `model_not_linear`; and the errors of `shortlist` for `weights`, and of `predict`.
    Unavailable
        `recombination_rate_required` for a map in bp.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=80, n_markers=200, selfing=8)
    >>> result = gpviz.predict_crosses(data, parents=data.line_ids[:4], progeny="ril", recombination_rate=2)
    >>> list(result.table)
    ['parent1', 'parent2', 'mean', 'sd', 'usefulness', 'true_sd', 'coancestry']
    """
    trait_weights = dict.fromkeys(map(data.find_trait, to_name_list(correlated_traits)), 0.0)
    trait_weights = (index_weights := resolve_weights(data, trait, weights)) | trait_weights | index_weights
    validate_progeny_counts(n_progeny, n_selected)
    validate_recombination_rate(recombination_rate)
    if n_parents is not None:
        validate_integer("n_parents", n_parents, 1)
    progeny = progeny and resolve_name(progeny, PROGENY_TYPES, "type of progeny")
    prediction = predict_linear(data, list(trait_weights), **options)
    genotypes, gebvs, coefficients = prediction.data.genotypes, prediction.pivot_column(), pd.Series(trait_weights)
    if weights is None:
        values = gebvs @ coefficients
    else:
        coefficients /= prediction.fits["sd"] if standardise else 1
        values = (gebvs - prediction.fits["mean"]) @ coefficients

    first_pool, other_pool = _resolve_pools(prediction, values, parents, second_pool, n_parents)
    parent_indices = first_pool if other_pool is None else np.union1d(first_pool, other_pool)
    parent_indices = select_best_parents(values, parent_indices, None)
    first, second = list_pairs(parent_indices, first_pool, other_pool)
    progeny = progeny or ("f1" if is_outbred(genotypes, parent_indices) else "dh")
    effects = compute_effect_matrix(prediction)
    index_effects, intensity = effects @ coefficients, compute_selection_intensity(n_progeny, n_selected)
    reported_traits = list(effects) if weights is not None or len(trait_weights) > 1 else []

    error_variances = np.full(len(first), np.nan)
    if (reason := find_missing_requirement(genotypes, parent_indices, progeny)) is None:
        segregation, is_f1 = Segregation(genotypes, parent_indices, progeny, recombination_rate), progeny == "f1"
        grams = compute_gebv_grams(segregation, np.column_stack([index_effects, effects[reported_traits]]))
        covariances, warnings = extract_cross_values(grams, first, second, is_f1=is_f1), segregation.list_warnings()
        if true_sd:
            gram = compute_uncertainty_gram(segregation, prediction, coefficients)
            error_variances = extract_cross_values(gram, first, second, is_f1=is_f1).clip(0)
    else:
        covariances, warnings = np.full((1 + len(reported_traits), len(first)), np.nan), [reason]

    parent_ids, parent_values = genotypes.line_ids[parent_indices], values.to_numpy()[parent_indices]
    means, sds = (parent_values[first] + parent_values[second]) / 2, np.sqrt(covariances[0].clip(0))
    coancestry = compute_coancestry(genotypes, parent_indices)
    columns = {
        "mean": means,
        "sd": sds,
        "usefulness": means + intensity * np.nan_to_num(sds),
        "true_sd": np.sqrt(sds**2 + error_variances),
        "coancestry": coancestry[first, second],
    }
    for name, covariance in zip(reported_traits, covariances[1:], strict=True):
        parent_gebvs = gebvs[name].to_numpy()[parent_indices]
        columns[f"{name} mean"] = (parent_gebvs[first] + parent_gebvs[second]) / 2
        columns[f"{name} response"] = intensity * covariance / np.where(sds == 0, np.inf, sds)
    order = np.argsort(-columns["usefulness"], kind="stable")
    first, second = first[order], second[order]
    columns = {name: column[order] for name, column in columns.items()}
    return CrossPrediction(
        table=pd.DataFrame({"parent1": parent_ids[first], "parent2": parent_ids[second], **columns}),
        parents=pd.DataFrame({"line": parent_ids, "value": parent_values}),
        coancestry=coancestry,
        pair_indices=np.column_stack([first, second]),
        criterion="the selection index" if weights is not None else next(iter(trait_weights)),
        effects=index_effects,
        progeny=progeny,
        intensity=intensity,
        has_variance=reason is None,
        warnings=[*warnings, *prediction.list_warnings()],
        prediction=prediction,
    )


def _resolve_pools(
    prediction: Prediction, values: pd.Series, parents: Any, second_pool: Any, n_parents: int | None
) -> tuple[IntArray, IntArray | None]:
    """Return the line indices of the first pool and of any second pool, each reduced to its best `n_parents`."""
    genotypes = prediction.data.genotypes
    other_pool = None if second_pool is None else locate_parents(genotypes, second_pool, "parents of the second pool")
    if parents is None:
        pool = np.flatnonzero(genotypes.line_ids.isin(prediction.table["line"]))
        pool = pool if other_pool is None else np.setdiff1d(pool, other_pool)
        first_pool = select_best_parents(values, pool, n_parents or DEFAULT_PARENT_COUNT)
    else:
        first_pool = select_best_parents(values, locate_parents(genotypes, parents, "parents"), n_parents)
    return first_pool, None if other_pool is None else select_best_parents(values, other_pool, n_parents)
