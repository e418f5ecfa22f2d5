"""Index selection over several traits, with culling limits and a cap on the lines from each family."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray
from gpviz.core.dataset import UNGROUPED, Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import InputError, resolve_name, validate_integer
from gpviz.kernels.additive import compute_compact_kinship
from gpviz.kernels.storage import Kernel
from gpviz.messages import Message, Option, format_items, pluralize
from gpviz.selection.environment_criteria import (
    CriterionValues,
    find_criterion,
    list_criterion_traits,
    list_environment_criteria,
    predict_criterion,
)
from gpviz.selection.prediction import Prediction, predict
from gpviz.selection.targets import ALL_ENVIRONMENTS
from gpviz.structure.groups import get_group_labels
from gpviz.validation.ability import compute_ability

SHORTLISTED, NOT_SELECTED, CULLED, FAMILY_FULL = "shortlisted", "passed over", "culled", "family full"


class SelectionGoal(NamedTuple):
    """What a shortlist is for, with the name and the `Prediction` columns of the values that it ranks."""

    label: str
    value_name: str
    value_column: str
    reliability_column: str


GOALS = {
    "parents": SelectionGoal("Choosing parents", "GEBV", "prediction", "reliability"),
    "advance": SelectionGoal("Advancing lines", "genotypic value", "genotypic_value", "genotypic_reliability"),
}
_RESERVED_COLUMNS = ("rank", "line", "family", "index", "reliability", "far", "status")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shortlist(Result):
    """The lines selected by an index of their genomic estimated breeding values (GEBVs) or genotypic values.

    Attributes
    ----------
    table : DataFrame
        One row for each shortlisted line, best first. After `index` comes one column for each trait, under the
        trait's name, with the GEBVs or genotypic values that `goal` specifies.

        - `rank`: the line's rank by `index` among all lines ranked.
        - `line`: the line's ID.
        - `family`: the line's group.
        - `index`: the selection index.
        - `reliability`: the mean reliability over the index's traits, weighted by their importance in the index.
        - `far`: whether the line is far from the training set of any trait.
    ranking : DataFrame
        The columns of `table` for all lines ranked, and their `status`: "shortlisted", "passed over", "culled" or
        "family full".
    gains : DataFrame
        One row for each `trait`: its `weight`, its limits `at_least` and `at_most`, the mean value of the `candidates`
        and of the `shortlist`, their difference `gain`, that difference in standard deviations of the training values
        (`gain_sd`), and the shortlist's mean minus the training mean (`over_training`).
    relatedness : float
        The mean kinship between two different shortlisted lines, or NaN if there is only one.
    pool_relatedness : float
        The mean kinship between two different lines among all those ranked.
    size : int
        The requested number of lines. Culling limits and the family cap may leave fewer.
    family_cap : int or None
        The maximum number of lines from one family.
    prediction : Prediction
        The predictions that the index is based on.
    goal : str
        "parents" if lines are ranked by GEBV, or "advance" if by genotypic value.
    value_name : str
        "GEBV" or "genotypic value".
    selection_objective : str
        The direction of selection, such as "higher Yield and lower Height".

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=80, n_markers=200, candidates=20)
    >>> gpviz.shortlist(data, weights={"trait1": -1}).selection_objective
    'lower trait1'
    """

    ranking: pd.DataFrame
    gains: pd.DataFrame
    relatedness: float
    pool_relatedness: float
    size: int
    family_cap: int | None
    prediction: Prediction
    goal: str

    @property
    def value_name(self) -> str:
        """The name of the ranked values: "GEBV" or "genotypic value"."""
        return GOALS[self.goal].value_name

    @staticmethod
    def get_trait_column(trait: str) -> str:
        """Return the name of the column that holds `trait` in `table` and `ranking`."""
        return f"{trait} (trait)" if trait in _RESERVED_COLUMNS else trait

    def compute_correlation(self, first_trait: str, second_trait: str) -> float:
        """Compute the correlation of two traits' values over all lines ranked. Return NaN if it is undefined."""
        first_column, second_column = map(self.get_trait_column, (first_trait, second_trait))
        return compute_ability(self.ranking[first_column], self.ranking[second_column])

    @property
    def selection_objective(self) -> str:
        """The direction of selection, such as "higher Yield and lower Height"."""
        index_traits = self.gains[self.gains["weight"] != 0]
        phrases = [f"{'higher' if row.weight > 0 else 'lower'} {row.trait}" for row in index_traits.itertuples()]
        return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))

    def describe_selection(self) -> str:
        """Return a sentence with the number of shortlisted lines and the selection objective."""
        count, objective = len(self.table), self.selection_objective
        if (environments := self.prediction.environments) != [ALL_ENVIRONMENTS]:
            objective += f" in {format_items(environments)}"
        return (
            f"{count:,} of {len(self.ranking):,} lines {pluralize(count, 'is', 'are')} shortlisted for {objective}, "
            f"by {self.value_name} ({GOALS[self.goal].label.lower()})."
        )

    def describe_gain(self) -> str:
        """Return a sentence with the expected gain in each trait."""
        gains = ", ".join(f"{row.trait} {row.gain:+,.{_count_decimals(row.gain)}f}" for row in self.gains.itertuples())
        return f"The expected gain over the mean of the {len(self.ranking):,} lines is {gains}."

    def describe_relatedness(self) -> str:
        """Return a sentence that compares `relatedness` with `pool_relatedness`."""
        if np.isnan(self.relatedness):
            return "One line is shortlisted." if len(self.table) < 2 else "Under two shortlisted lines have genotypes."
        family_count = self.table["family"].nunique()
        has_families = family_count > 1 and UNGROUPED not in self.table["family"].array
        family_text = f" come from {family_count:,} families and" if has_families else ""
        return (
            f"The shortlisted lines{family_text} have a mean kinship of {self.relatedness:z.2f}, "
            f"compared with {self.pool_relatedness:z.2f} among all lines ranked."
        )

    def list_warnings(self) -> list[Message]:
        """Return the warnings about the shortlist, followed by those of `prediction`."""
        warnings = []
        if len(self.table) < (size := self.size):
            template = t"The culling limits and the family cap leave fewer than the {size:,} lines requested."
            warnings.append(Message("fewer_lines_than_requested", template))
        if self.family_cap and (line_count := int((self.table["family"] == UNGROUPED).sum())) > self.family_cap:
            template = t"{line_count:,} shortlisted lines have no family, so the cap does not apply to them."
            warnings.append(Message("ungrouped_lines_not_capped", template))
        if line_count := int(self.table["far"].sum()):
            template = t"{line_count:count shortlisted line lies/shortlisted lines lie} far from the training set."
            warnings.append(Message("lines_far_from_training_set", template))
        return [*warnings, *self.prediction.list_warnings()]

    def summary(self) -> str:
        """Return the number of lines selected, their expected gain and their relatedness, with any warnings."""
        sentences = [self.describe_selection(), self.describe_gain(), self.describe_relatedness()]
        return " ".join([*sentences, *map(str, self.list_warnings())])


def _count_decimals(value: float) -> int:
    """Return the number of decimals, at most 8, that shows three significant digits of `value`."""
    return min(max(2 - math.floor(math.log10(abs(value) or 1)), 0), 8)


@record_provenance
def shortlist(
    data: Dataset,
    *,
    weights: Mapping[str, float] | None = None,
    size: int | None = None,
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    family_cap: int | None = None,
    n_groups: int | None = None,
    standardise: bool = True,
    among: str = "candidates",
    goal: str = "parents",
    **options: Any,
) -> Shortlist:
    """Rank lines by a selection index of their genomic estimated breeding values (GEBVs) or genotypic values.

    Parameters
    ----------
    data : Dataset
        The genotypes and phenotypes.
    weights : mapping of str to float
        Each trait's weight in the index: positive if higher is better, and negative if lower is better. Required.
        With several environments, a key here or in the limits may also be "TRAIT in ENVIRONMENT" or "TRAIT
        instability", the standard deviation of a line's values over environments.
    size : int, default None
        The number of lines to keep. By default, a tenth of the lines ranked, but at least 5.
    at_least : mapping of str to float, default None
        Lower culling limits on the ranked values, in each trait's units. The traits need not be in `weights`.
    at_most : mapping of str to float, default None
        Upper culling limits, in the same form.
    family_cap : int, default None
        The maximum number of lines to keep from one group. Lines without a group are not capped.
    n_groups : int, default None
        The number of groups to infer from the markers, as families. By default, the groups of `data` are used, and
        groups are inferred only if it has none.
    standardise : bool, default True
        If True, a weight applies to one standard deviation of the trait's training values. If False, to one unit.
    among : str, default "candidates"
        The lines to rank: "all", or "candidates", which are those named in `candidates`, or else the lines without
        phenotypes, or else all lines.
    goal : str, default "parents"
        "parents" ranks by GEBV, which is what the markers show that a line passes on. "advance" ranks by genotypic
        value, which predicts the line's own performance; among all lines, it also ranks those without genotypes. With
        several environments, either is averaged over them.
    **options
        Arguments of `predict`, such as `model` and `candidates`.

    Returns
    -------
    Shortlist

    Raises
    ------
    InputError
        `missing_weights`; `all_weights_zero`; `invalid_trait_mapping` or `invalid_trait_value` for `weights`,
        `at_least` or `at_most`; `unknown_name` for an unknown trait, `among` or `goal`; `invalid_integer` for `size` or
        `family_cap`; `shortlist_too_long`; `all_lines_culled`; and the errors of `predict`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=80, n_markers=200, candidates=20, n_traits=2)
    >>> result = gpviz.shortlist(data, weights={"trait1": 2, "trait2": -1}, size=4)
    >>> result.table["rank"].tolist()
    [1, 2, 3, 4]
    """
    criteria = build_criteria(data, weights, at_least, at_most)
    for parameter, value in (("size", size), ("family_cap", family_cap)):
        if value is not None:
            validate_integer(parameter, value, 1)
    rank_all_lines = resolve_name(among, ("candidates", "all"), "set of lines") == "all"
    goal = resolve_name(goal, GOALS, "goal")
    prediction = predict(data, traits=list_criterion_traits(data, criteria.index), **options)
    line_ids = prediction.data.line_ids
    is_ranked = line_ids.isin(prediction.candidate_table["line"]) | rank_all_lines
    pool = _collect_pool(prediction, GOALS[goal], is_ranked, get_group_labels(prediction.data, n_groups=n_groups))
    known_criteria, columns = (
        list_environment_criteria(data),
        (GOALS[goal].value_column, GOALS[goal].reliability_column),
    )
    if names := [name for name in criteria.index if name in known_criteria]:
        added = {name: predict_criterion(data, known_criteria[name], columns, options) for name in names}
        pool = _add_criteria(pool, added, criteria.index)
    line_count = len(pool.values)
    size = get_default_size(line_count) if size is None else size
    if size > line_count:
        alternative = t"" if is_ranked.all() else t", or select among all lines"
        raise InputError(
            "shortlist_too_long",
            t"{Option('size')} is {size:,}, but there are only {line_count:count candidate}. Reduce it{alternative}.",
        )
    ranking = _rank_lines(pool, criteria, standardise, size, family_cap)
    table = ranking[ranking["status"] == SHORTLISTED].drop(columns="status").reset_index(drop=True)
    is_selected = line_ids.isin(table["line"])
    kinship = compute_compact_kinship(prediction.data.genotypes, options.get("kinship", "vanraden"))
    return Shortlist(
        table=table,
        ranking=ranking,
        gains=_compute_gains(pool, table["line"], criteria),
        relatedness=_compute_mean_kinship(kinship, is_selected),
        pool_relatedness=_compute_mean_kinship(kinship, is_ranked),
        size=int(size),
        family_cap=family_cap,
        prediction=prediction,
        goal=goal,
    )


def get_default_size(line_count: int) -> int:
    """Return a tenth of `line_count`, but at least 5 and at most `line_count`."""
    return min(max(round(line_count / 10), 5), line_count)


def build_criteria(
    data: Dataset,
    weights: Mapping[str, float] | None,
    at_least: Mapping[str, float] | None,
    at_most: Mapping[str, float] | None,
) -> pd.DataFrame:
    """Validate the arguments, and return the columns `weight`, `at_least` and `at_most`, indexed by trait."""
    if weights is None:
        raise InputError(
            "missing_weights",
            t"{Option('weights')} is required. Give each trait, such as '{data.find_trait()}', a positive weight if "
            t"higher is better, or a negative weight if lower is better.",
        )
    columns = {
        "weight": _resolve_trait_values(data, weights, "weights"),
        "at_least": _resolve_trait_values(data, at_least or {}, "at_least"),
        "at_most": _resolve_trait_values(data, at_most or {}, "at_most"),
    }
    if not any(columns["weight"].values()):
        raise InputError("all_weights_zero", t"{Option('weights')} must give at least one trait a non-zero weight.")
    traits = list(dict.fromkeys(trait for values in columns.values() for trait in values))
    return pd.DataFrame(columns, dtype=float).reindex(traits).fillna({"weight": 0}).rename_axis("trait")


def _resolve_trait_values(data: Dataset, values: Mapping[str, float], parameter: str) -> dict[str, float]:
    """Validate `values`, the argument for `parameter`, and key it by the trait names as `data` spells them."""
    if not isinstance(values, Mapping):
        raise InputError(
            "invalid_trait_mapping",
            t"{Option(parameter)} must map traits to numbers, as in {{{data.find_trait()!r}: 1}}.",
            parameter=parameter,
        )
    for trait, value in values.items():
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise InputError(
                "invalid_trait_value",
                t"{Option(parameter)} must give a finite number for '{trait}', got {value!r}.",
                parameter=parameter,
            )
    return {find_criterion(data, trait): float(value) for trait, value in values.items()}


class _Pool(NamedTuple):
    """The lines to rank. `values` and `reliabilities` are lines x traits; `training` has each trait's mean and sd."""

    values: pd.DataFrame
    reliabilities: pd.DataFrame
    families: pd.Series
    is_far: pd.Series
    training: pd.DataFrame


def _collect_pool(prediction: Prediction, goal: SelectionGoal, is_ranked: BoolArray, families: pd.Series) -> _Pool:
    """Collect the lines in `is_ranked`. If that is all, add the ungenotyped lines that have every value of `goal`."""
    columns = goal.value_column, goal.reliability_column
    tables, families = [prediction.pivot_column(column)[is_ranked] for column in columns], families[is_ranked]
    rows = prediction.ungenotyped.dropna(subset=goal.value_column)
    rows = rows[rows.groupby("line")["trait"].transform("size") == len(prediction.fits)]
    if is_ranked.all() and len(rows):
        means = rows.groupby(["line", "trait"])[list(columns)].mean().unstack()
        tables = [pd.concat([table, means[column]]) for table, column in zip(tables, columns, strict=True)]
        user_groups = prediction.data.user_groups
        known_families = families.astype(object)
        if user_groups is not None and families.equals(prediction.data.groups):
            known_families = user_groups.dropna().astype(str)
        families = known_families.reindex(tables[0].index).fillna(UNGROUPED)
    values, reliabilities = (table.rename_axis(index="line", columns=None) for table in tables)
    is_far = prediction.pivot_column("far").any(axis=1).reindex(values.index, fill_value=False)
    training = prediction.fits[["mean", "sd"]].groupby(level=0, sort=False).mean()
    return _Pool(values, reliabilities, families, is_far, training)


def _add_criteria(pool: _Pool, added: Mapping[str, CriterionValues], names: pd.Index) -> _Pool:
    """Return `pool` with the columns `names`, which include `added`. Lines without genotypes lack those, and leave."""
    values = pool.values.assign(**{name: item.values for name, item in added.items()})[list(names)].dropna()
    reliabilities = pool.reliabilities.assign(**{name: item.reliabilities for name, item in added.items()})
    training = pd.concat([pool.training, pd.DataFrame([item.scale for item in added.values()], list(added))])
    lines = values.index
    return _Pool(values, reliabilities.loc[lines], pool.families[lines], pool.is_far[lines], training.loc[names])


def _rank_lines(
    pool: _Pool, criteria: pd.DataFrame, standardise: bool, size: int, family_cap: int | None
) -> pd.DataFrame:
    """Build `Shortlist.ranking`."""
    values, fits = pool.values, pool.training
    coefficients = criteria["weight"] / (fits["sd"] if standardise else 1)
    importance = (coefficients * fits["sd"]).abs()[coefficients != 0]
    table = values.rename(columns=Shortlist.get_trait_column)
    table.insert(0, "family", pool.families)
    table.insert(1, "index", (values - fits["mean"]) @ coefficients)
    table["reliability"] = pool.reliabilities[importance.index] @ importance / importance.sum()
    table["far"] = pool.is_far
    is_culled = (values.lt(criteria["at_least"]) | values.gt(criteria["at_most"])).any(axis=1)
    if is_culled.all():
        traits = list(criteria.dropna(subset=["at_least", "at_most"], how="all").index)
        ranges = [f"{values[trait].min():.4g} to {values[trait].max():.4g} for '{trait}'" for trait in traits]
        raise InputError(
            "all_lines_culled",
            t"No candidate is within the culling limits. Loosen them: the values range from {ranges:join ; }.",
            traits=traits,
        )
    table = table.sort_values("index", ascending=False, kind="stable")
    is_culled = is_culled[table.index]
    # Greedy selection maximizes the total index under the cap, which is a partition matroid constraint.
    family_rank = (~is_culled).groupby(table["family"], observed=True).cumsum()
    is_capped = ~is_culled & (family_rank > (family_cap or size)) & (table["family"] != UNGROUPED)
    n_eligible_above = (~is_culled & ~is_capped).cumsum().shift(fill_value=0)
    table["status"] = np.select(
        [is_culled, n_eligible_above >= size, is_capped], [CULLED, NOT_SELECTED, FAMILY_FULL], SHORTLISTED
    )
    table = table.reset_index()
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    return table


def _compute_gains(pool: _Pool, selected_ids: pd.Series, criteria: pd.DataFrame) -> pd.DataFrame:
    """Build `Shortlist.gains`."""
    ranked_means, selected_means, fits = pool.values.mean(), pool.values.loc[selected_ids].mean(), pool.training
    gain = selected_means - ranked_means
    return criteria.assign(
        candidates=ranked_means,
        shortlist=selected_means,
        gain=gain,
        gain_sd=gain / fits["sd"],
        over_training=selected_means - fits["mean"],
    ).reset_index()


def _compute_mean_kinship(kinship: Kernel, line_mask: BoolArray) -> float:
    """Compute the mean off-diagonal `kinship` among the lines in `line_mask`, or NaN for fewer than two lines."""
    count, indicator = line_mask.sum(), line_mask.astype(float)
    off_diagonal_sum = indicator @ (kinship @ indicator) - kinship.diagonal() @ indicator
    return float(off_diagonal_sum / (count * (count - 1))) if count > 1 else np.nan
