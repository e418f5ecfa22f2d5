"""The result of a design study."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from gpviz.core.genotypes import Genotypes
from gpviz.core.result import Result
from gpviz.errors import Unavailable
from gpviz.messages import Note
from gpviz.runtime.fingerprint import compute_fingerprint
from gpviz.sampling.registry import get_method_label
from gpviz.validation.design_tables import (
    DesignLabel,
    compare_with_random,
    count_qtl_detections,
    get_model_label,
    pivot_by_method,
    summarize_realizations,
)
from gpviz.validation.scoring import Score, Scorer

SIGNIFICANCE_LEVEL = 0.05
"""The adjusted p-value under which a method differs from random sampling. Realizations are independent, so the test
needs no correction for overlap."""

NOTE_TOPIC = "Training sets"
_MEAN_KEYS = ["scoring", "trait", "method", "size", "model"]
_COLUMNS = ["trait", "method", "size", "model", "realization", "ability", "within_groups", "baseline", "scoring"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DesignStudy(Result):
    """The predictive ability of training sets, by sampling method, size and model.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each fit.

        - `trait`: the trait
        - `method`, `size`: the sampling method, or the name of your own set, and the number of training lines
        - `model`: the registered name of the model
        - `realization`: the draw, counted from 1
        - `ability`: the correlation of predicted with observed values over the test lines
        - `within_groups`: the same after centering within groups
        - `baseline`: the ability of predicting each line by its group's training mean
        - `scoring`: "common" or "leftover"
        - `undefined`: the reason why the fit has no ability
        - `environment`: the environment of the line values, if one was chosen
    means : pandas.DataFrame
        The three correlations averaged over realizations on Fisher's z scale. For `ability` it adds the standard error
        `se`, the 10th and 90th percentiles `low` and `high`, and the counts `realizations` and `undefined`.
    group_means : pandas.DataFrame
        The same for the ability inside each `group`. A realization with under five test lines there is undefined.
    savings : pandas.DataFrame
        Each method's ability over all traits, its `gain` over random sampling with the standard error `gain_se` and
        Dunnett's adjusted `p`, and `random_lines`, the size of a random set with the same ability.
    qtl : pandas.DataFrame
        For each QTL, by scoring, trait, method and size: its `marker`, `chromosome` and `position`, and the number
        (`detected`) and `share` of the `realizations` that found it. Needs the QTL or QGBLUP model.
    notes : tuple of Note
        The constraints (environment, targets, included and excluded lines), and warnings about undefined fits,
        pending fits and lines without phenotypes, each with a `code` and `fields`.
    planned_count : int
        The number of rows of `table` once the study is complete.
    test_size : int
        The number of lines in the common test set; 0 if there is none.
    environment : str or None
        The environment of the line values; None means all.
    is_provisional : bool
        Whether fits are pending, because the study is running or was cancelled.
    groups : pandas.Series
        The group of each line.
    fingerprint : str
        The key of the result in the figure cache.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=100, n_markers=300)
    >>> study = gpviz.compare_designs(data, methods=["u", "r"], sizes=30, realizations=3)
    >>> study.by_method(30).columns.tolist()
    ['U', 'R', 'SE']
    """

    planned_count: int
    test_size: int
    environment: str | None
    groups: pd.Series
    _input_notes: tuple[Note, ...]
    _scores: Mapping[DesignLabel, Score]
    _scorers: Mapping[str, Scorer]  # by trait, with the records that each score's `test_rows` index
    _genotypes: Genotypes

    @classmethod
    def from_scores(cls, scores: Mapping[DesignLabel, Score], **fields: Any) -> Self:
        """Create the result with a `table` row for each of `scores`, and the other `fields` as given."""
        table = pd.DataFrame(list(scores), columns=list(DesignLabel._fields))
        for name in ("ability", "within_groups", "baseline"):
            table[name] = [getattr(score, name) for score in scores.values()]
        table = table[_COLUMNS].assign(undefined=[score.undefined_reason for score in scores.values()])
        if fields["environment"] is not None:
            table["environment"] = fields["environment"]
        return cls(table=table, _scores=scores, **fields)

    @property
    def is_provisional(self) -> bool:
        """Whether fits are pending, because the study is running or was cancelled."""
        return len(self._scores) < self.planned_count

    @cached_property
    def fingerprint(self) -> str:
        """The cache key of the result. It hashes `table` in place of the scores, which would be slow to hash."""
        note_texts = [note.text for note in self._input_notes]
        scorer_keys = [scorer.cache_key for scorer in self._scorers.values()]
        return compute_fingerprint(
            self.table, self.planned_count, note_texts, self.groups, scorer_keys, self._genotypes
        )

    @cached_property
    def means(self) -> pd.DataFrame:
        """The mean abilities for each scoring, trait, method, size and model."""
        other_measures = {
            name: summarize_realizations(self.table, _MEAN_KEYS, name)[name] for name in ("within_groups", "baseline")
        }
        return summarize_realizations(self.table, _MEAN_KEYS).assign(**other_measures)

    @cached_property
    def group_means(self) -> pd.DataFrame:
        """The mean ability inside each group."""
        group_names = self.groups.cat.categories
        table = self.table.loc[self.table.index.repeat(len(group_names)), [*_MEAN_KEYS, "realization"]]
        table["group"] = pd.Categorical(np.tile(group_names, len(self.table)), group_names)
        table["ability"] = np.concatenate([score.group_abilities for score in self._scores.values()])
        return summarize_realizations(table, [*_MEAN_KEYS, "group"])

    @cached_property
    def savings(self) -> pd.DataFrame:
        """The gain of each method over random sampling, averaged over all traits."""
        savings = compare_with_random(self.table)
        return savings.assign(p=np.nan) if self.is_provisional else savings

    @cached_property
    def qtl(self) -> pd.DataFrame:
        """The detection rate of each QTL. Peaks within 2 Mb or 20 cM of the most frequent one count as one QTL."""
        peaks_by_scan = {
            label._replace(model=""): score.fit.diagnostics["qtl"]  # the QTL and QGBLUP models share their scan
            for label, score in self._scores.items()
            if "qtl" in score.fit.diagnostics
        }
        if not peaks_by_scan:
            raise Unavailable("no_qtl_model", t"No model of this study scans for QTL. Add the QTL or the QGBLUP model.")
        return count_qtl_detections(peaks_by_scan, self._genotypes)

    @property
    def notes(self) -> tuple[Note, ...]:
        """The constraints, and the warnings about undefined fits, omitted lines and pending fits."""
        notes, fit_count, planned_count = list(self._input_notes), len(self.table), self.planned_count
        if reason_counts := self.table["undefined"].value_counts().to_dict():
            count = sum(reason_counts.values())
            details = "; ".join(f"{reason_count:,}: {reason}" for reason, reason_count in reason_counts.items())
            template = t"{count:,} of {fit_count:,} fits have no predictive ability ({details})."
            notes.insert(0, Note("undefined_fits", NOTE_TOPIC, template, is_warning=True, reason_counts=reason_counts))
        if self.is_provisional:
            done_count = len(self._scores)
            notes.append(
                Note("study_incomplete", NOTE_TOPIC, t"Provisional: {done_count:,} of {planned_count:,} fits are done.")
            )
        return tuple(notes)

    def select_measure(self, trait: str | None = None, measure: str = "ability") -> Self:
        """Return a view for `savings` and `verdict` with the column `measure` as the ability, for `trait` if given."""
        if trait is None and measure == "ability":
            return self
        rows = self.table if trait is None else self.table[self.table["trait"] == trait]
        return replace(self, table=rows.assign(ability=rows[measure]))

    def by_method(self, size: int) -> pd.DataFrame:
        """Return the means at `size` as text, with a column for each method. † counts the undefined realizations."""
        return pivot_by_method(self.means[self.means["size"] == size], ["scoring", "trait", "model"])

    def predictions(self, realization: int = 1) -> pd.DataFrame:
        """Return the `observed` and `predicted` value of each test `line` in every fit of `realization`."""
        line_ids, groups, scorers = self._genotypes.line_ids, self.groups.array, self._scorers
        frames = [
            pd.DataFrame(
                {
                    **label._asdict(),
                    "line": line_ids[scorers[label.trait].records.line[score.test_rows]],
                    "group": groups[scorers[label.trait].records.line[score.test_rows]],
                    "observed": scorers[label.trait].observed_values[score.test_rows],
                    "predicted": score.fit.prediction,
                }
            )
            for label, score in self._scores.items()
            if label.realization == realization
        ]
        if not frames:
            raise Unavailable(
                "unknown_realization", t"The study has no realization {realization}. They are numbered from 1."
            )
        return pd.concat(frames, ignore_index=True)

    def summary(self) -> str:
        """Return the verdict for the model with the most defined fits, followed by the notes."""
        defined_counts = self.table.groupby("model", sort=False)["ability"].count()
        return self.append_notes(self.verdict(model=defined_counts.idxmax()))

    def append_notes(self, text: str) -> str:
        """Return `text` followed by the text of each of `notes`."""
        return " ".join([text, *(note.text for note in self.notes)])

    def verdict(self, scoring: str | None = None, model: str | None = None, size: int | None = None) -> str:
        """Return the text of `describe_leader(scoring, model, size)`."""
        return self.describe_leader(scoring, model, size).text

    def describe_leader(self, scoring: str | None = None, model: str | None = None, size: int | None = None) -> Note:
        """Return a note on which method leads over all traits, and whether it beats random sampling.

        An argument that is None takes the first value in the study.
        """
        rows = filter_rows(self.savings.dropna(subset="ability"), scoring=scoring, model=model, size=size)
        if rows.empty:
            return Note("no_defined_ability", NOTE_TOPIC, t"No predictive ability is defined.", is_warning=True)
        leader = rows.loc[rows["ability"].idxmax()]
        size, ability, random_size = leader["size"], leader["ability"], leader["random_lines"]
        test_set = "common test sets" if leader["scoring"] == "common" else "each set's own leftovers"
        trait_count = self.table["trait"].nunique()
        trait_remark = t" (mean of {trait_count} traits)" if trait_count > 1 else t""
        finding = (
            t"With {size:,} lines and {get_model_label(leader['model'])}, scored on {test_set}, "
            t"{get_method_label(leader['method'])} {'leads with' if len(rows) > 1 else 'reaches'} "
            t"a predictive ability of {ability:.2f}{trait_remark}"
        )
        comparison = t", against {ability - leader['gain']:.2f} for random sets"
        if leader["method"] == "r" or np.isnan(leader["gain"]) or self.is_provisional:
            code, template = "leading_method", t"{finding}."
        elif not leader["p"] < SIGNIFICANCE_LEVEL:
            code, template = "no_clear_gain", t"{finding}{comparison}. The gain is not significant."
        else:
            saving = t"" if np.isnan(random_size) else t" That equals about {random_size:,.0f} random lines."
            code, template = "significant_gain", t"{finding}{comparison}.{saving}"
        return Note(code, NOTE_TOPIC, template, method=leader["method"])


def filter_rows(table: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """Return the rows of `table` with these column `values`. None selects the first value that remains in a column."""
    for column, value in values.items():
        table = table[table[column] == (next(iter(table[column]), None) if value is None else value)]
    return table
