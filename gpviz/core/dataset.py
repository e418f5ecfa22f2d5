"""The immutable `Dataset`: genotypes, phenotypes, groups and the receipt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray
from gpviz.core.genotypes import Genotypes
from gpviz.core.labels import sort_naturally
from gpviz.core.phenotypes import GROUP_EFFECTS, RESPONSES, Phenotypes
from gpviz.core.provenance import Provenance, record_provenance
from gpviz.core.receipt import MONOMORPHIC, DropReason, Receipt
from gpviz.core.result import render_notebook_html
from gpviz.errors import InputError, Unavailable, resolve_name
from gpviz.messages import Note, OptionFormatter, format_count, format_keyword
from gpviz.runtime.fingerprint import compute_fingerprint

UNGROUPED = "ungrouped"
"""The group label of a line that is absent from the user's groups."""

_OUTSIDE_SUBSET = DropReason("outside_subset", t"outside the subset")


@dataclass(frozen=True, eq=False)
class SimulationTruth:
    """The true genetic values and QTL of a simulated dataset."""

    values: pd.DataFrame  # Indexed by line ID, with one column per trait.
    qtl: pd.DataFrame  # Columns: trait, marker, chromosome, position, effect.
    gxe: pd.DataFrame | None = None  # The same rows as `values`, with one column per (trait, environment).

    def get_values(self, trait: str, environment: str | None = None) -> pd.Series:
        """Return the genetic values of `trait` in `environment`, GxE included, or over all environments if None."""
        if self.gxe is None or environment is None or (trait, environment) not in self.gxe:
            return self.values[trait]
        return (self.values[trait] + self.gxe[trait, environment]).rename(trait)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """An immutable panel of lines with their genotypes and, optionally, phenotypes and groups.

    Create one with `gpviz.load`, `gpviz.example` or `gpviz.simulate`. Filtering returns a new dataset that shares the
    stored genotype calls. Lines are in the natural order of their IDs and markers are in map order, whatever their
    order in the files.

    Attributes
    ----------
    genotypes : Genotypes
        The allele dosages. `genotypes.to_frame()` returns them as a lines × markers table.
    receipt : Receipt
        What was read, how it was interpreted, and which lines and markers were dropped.
    phenotypes : Phenotypes or None
        The raw records: `phenotypes.layout` (line, environment, block and so on) and `phenotypes.values`.
    user_groups : pandas.Series or None
        The group labels as supplied, indexed by line ID. Lines may be absent.
    pedigree : pandas.DataFrame or None
        `parent1` and `parent2`, indexed by line ID. An unknown parent is None. Lines need not be genotyped.
    response : str
        The line values that models are trained on: "blue" (weighted by their error variances) or "blup".
    is_response_stated : bool
        Whether `response` was chosen explicitly, in which case a preset does not change it.
    group_effect : str or None
        The cause of differences between groups: "genetic", "environment" or "none". None means not stated.
    truth : SimulationTruth or None
        For simulated data, the true genetic values (`truth.values`) and the QTL (`truth.qtl`).
    imputation_reliability : pandas.Series or None
        After imputation, the expected fraction of each line's marker variance that its dosages explain, by line ID.
    name : str
        The name of the dataset.
    is_simulated : bool
        Whether the data is simulated.
    label : str
        `name`, followed by "(simulated)" for simulated data.
    history : Provenance
        The calls that produced the dataset. `history.to_json()` serializes them.
    code : str
        Python source that reproduces the dataset.
    line_ids : pandas.Index
        The ID of each line.
    lines : pandas.DataFrame
        `phenotyped` and, if groups were supplied, `group`, indexed by line ID.
    markers : pandas.DataFrame
        `chromosome`, `position`, `counted_allele` and `other_allele`, indexed by marker name. If the files gave
        positions in both bp and cM, a further column `cM` or `bp` holds those that `position` does not.
    n_lines : int
        The number of lines.
    n_markers : int
        The number of markers.
    ploidy : int
        The number of allele copies at each locus.
    traits : list of str
        The trait names.
    phenotyped : numpy.ndarray
        For each line, whether it has a value for at least one trait.
    has_hybrid_records : bool
        Whether the phenotypes are those of hybrids, of which only the parents are genotyped.
    groups : pandas.Series or None
        The group of every line, as a categorical. A line without a group is "ungrouped".
    fingerprint : str
        A hash of the genotypes, phenotypes, groups, pedigree, true values, `response` and `group_effect`.

    Examples
    --------
    >>> data = gpviz.example("wheat")
    >>> data.n_lines, data.traits
    (149, ['Heading date', 'Grain yield'])
    """

    genotypes: Genotypes
    receipt: Receipt
    phenotypes: Phenotypes | None = None
    user_groups: pd.Series | None = None
    pedigree: pd.DataFrame | None = None
    response: str = RESPONSES[0]
    is_response_stated: bool = False
    group_effect: str | None = None
    truth: SimulationTruth | None = None
    imputation_reliability: pd.Series | None = None
    name: str = "Your data"
    is_simulated: bool = False
    history: Provenance = field(default_factory=Provenance)

    @property
    def line_ids(self) -> pd.Index:
        return self.genotypes.line_ids

    @property
    def markers(self) -> pd.DataFrame:
        """The chromosome, position and alleles of each marker, indexed by marker name."""
        return self.genotypes.markers.copy()

    @property
    def n_lines(self) -> int:
        return self.genotypes.n_lines

    @property
    def n_markers(self) -> int:
        return self.genotypes.n_markers

    @property
    def ploidy(self) -> int:
        return self.genotypes.ploidy

    @property
    def label(self) -> str:
        """The display name, with a suffix if the data is simulated."""
        return f"{self.name} (simulated)" if self.is_simulated else self.name

    @property
    def traits(self) -> list[str]:
        return self.phenotypes.traits if self.phenotypes else []

    def environments(self, trait: str | None = None) -> list[str]:
        """Return the environments in which `trait` was recorded, or all environments if it is None."""
        return self.phenotypes.environments(trait and self.find_trait(trait)) if self.phenotypes else []

    def find_trait(self, name: str | None = None) -> str:
        """Return the trait that matches `name`, ignoring case, or the first trait if `name` is None."""
        if not self.traits:
            raise Unavailable(
                "no_phenotypes",
                t"This analysis needs phenotypes. Add a table with a column of line IDs and one column per trait.",
            )
        if name is None:
            return self.traits[0]
        try:
            return resolve_name(name, self.traits, "trait")
        except InputError as error:
            if (note := self._find_exclusion_note(str(name))) is None:
                raise
            raise InputError(error.code, t"{error} {note}", **error.fields) from None

    def _find_exclusion_note(self, column: str) -> Note | None:
        """Return the last note that lists `column` in its `excluded_columns` field, ignoring case."""
        for note in reversed(self.receipt.notes):
            if column.casefold() in [str(name).casefold() for name in note.fields.get("excluded_columns", ())]:
                return note
        return None

    @property
    def phenotyped(self) -> BoolArray:
        """A mask of the lines that have a value for at least one trait."""
        if self.phenotypes is None:
            return np.zeros(self.n_lines, dtype=bool)
        return self.line_ids.isin(self.phenotypes.layout["line"][self.phenotypes.values.notna().any(axis=1)])

    @property
    def has_hybrid_records(self) -> bool:
        """Whether the phenotypes are those of hybrids, of which only the parents are genotyped."""
        return self.phenotypes is not None and "parent2" in self.phenotypes.layout and not self.phenotyped.any()

    def require_line_records(self) -> None:
        """Raise `hybrid_records` if the phenotypes are those of hybrids."""
        if self.has_hybrid_records:
            raise Unavailable(
                "hybrid_records",
                t"This analysis needs phenotypes of the genotyped lines, but the records are those of their hybrids. "
                t"Hybrids are predicted and validated on the Selection page, under Hybrids, or by predict and cv.",
            )

    @property
    def groups(self) -> pd.Series | None:
        """The user-supplied group of each line, as a categorical in natural order; None without groups."""
        if self.user_groups is None:
            return None
        labels = self.user_groups.dropna().astype(str).astype(object).reindex(self.line_ids).fillna(UNGROUPED)
        categories = sorted(sort_naturally(labels.unique()), key=lambda label: label == UNGROUPED)
        return labels.astype(pd.CategoricalDtype(categories)).rename("group")

    @property
    def lines(self) -> pd.DataFrame:
        """The `phenotyped` flag and, if groups were supplied, the `group` of each line, indexed by line ID."""
        table = pd.DataFrame({"phenotyped": self.phenotyped}, index=self.line_ids)
        return table if self.user_groups is None else table.assign(group=self.groups)

    def get_imputation_reliabilities(self) -> FloatArray:
        """Return `imputation_reliability` for each line, which is 1 for a line that was not imputed."""
        if self.imputation_reliability is None:
            return np.ones(self.n_lines)
        return self.imputation_reliability.reindex(self.line_ids, fill_value=1.0).to_numpy()

    @cached_property
    def fingerprint(self) -> str:
        settings = (self.response, self.group_effect, self.pedigree, self.imputation_reliability)
        return compute_fingerprint(self.genotypes, self.phenotypes, self.user_groups, self.truth, settings)

    def override_settings(self, response: str | None = None, group_effect: str | None = None) -> Dataset:
        """Return the dataset with the given `response` and `group_effect`. None keeps the current setting."""
        settings: dict[str, Any] = {}
        if response is not None:
            settings |= {"response": resolve_name(response, RESPONSES, "response"), "is_response_stated": True}
        if group_effect is not None:
            settings["group_effect"] = resolve_name(group_effect, GROUP_EFFECTS, "group effect")
        is_unchanged = all(getattr(self, name) == value for name, value in settings.items())
        return self if is_unchanged else replace(self, **settings)

    @property
    def code(self) -> str:
        """Python source that reproduces the dataset."""
        return self.history.render_script("data")

    def select_markers(self, mask: BoolArray, reason: DropReason) -> Dataset:
        """Return a dataset with the markers in `mask`, and count the others on the receipt under `reason`."""
        receipt = self.receipt.record_dropped_markers(reason, int(np.count_nonzero(~mask)))
        return replace(self, genotypes=self.genotypes.take_subset(markers=mask), receipt=receipt)

    def select_lines(self, mask: BoolArray, reason: DropReason) -> Dataset:
        """Return a dataset with the lines in `mask`, and list the others on the receipt under `reason`."""
        receipt = self.receipt.record_dropped_lines(reason, self.line_ids[~mask])
        return replace(self, genotypes=self.genotypes.take_subset(lines=mask), receipt=receipt)

    def summary(self) -> str:
        """Return one sentence with the numbers of lines, markers and traits."""
        counts = f"{self.n_lines:,} lines × {self.n_markers:,} markers"
        tested = f"{self.phenotyped.sum():,} lines"
        if self.phenotypes is not None and self.has_hybrid_records:
            tested = format_count(self.phenotypes.layout["line"].nunique(), "hybrid")
        traits = f"{format_count(len(self.traits), 'trait')} on {tested}"
        return f"{self.label}: {counts}, {traits if self.traits else 'no phenotypes'}."

    def format_text(self, format_option: OptionFormatter = format_keyword) -> str:
        """Return the summary and the receipt, with each option spelled by `format_option`."""
        return f"{self.summary()}\n{self.receipt.format_text(format_option)}"

    def __repr__(self) -> str:
        return self.format_text()

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{'⚠ ' if note.is_warning else ''}{escape(note.topic)}</th>"
            f'<td style="text-align:left">{escape(note.text)}</td></tr>'
            for note in self.receipt.list_entries()
        )
        return render_notebook_html(self.summary(), f"<table>{rows}</table>")


@record_provenance
def subset(data: Dataset, lines: Sequence[str]) -> Dataset:
    """Keep the given lines, and drop the markers that are monomorphic among them.

    Parameters
    ----------
    data : Dataset
        The dataset to subset.
    lines : sequence of str
        The IDs of the lines to keep, in any order.

    Returns
    -------
    Dataset
        A dataset that shares its genotype storage with `data`. Its receipt lists what was dropped.

    Raises
    ------
    InputError
        `unknown_line_ids` if an ID is not in `data`; `too_few_lines` if `lines` names fewer than two lines.

    Examples
    --------
    >>> data = gpviz.example("wheat")
    >>> gpviz.subset(data, data.line_ids[data.groups == "c"]).n_lines
    41
    """
    mask = np.zeros(data.n_lines, dtype=bool)
    mask[data.genotypes.locate_lines(lines)] = True
    if (line_count := int(mask.sum())) < 2:
        raise InputError("too_few_lines", t"A subset needs at least 2 lines, got {line_count}.")
    data = data.select_lines(mask, _OUTSIDE_SUBSET)
    return data.select_markers(data.genotypes.stats.sum_squares > 0, MONOMORPHIC)
