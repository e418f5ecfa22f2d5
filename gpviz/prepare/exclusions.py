"""`gpviz.exclude_samples`: removal of lines and plot values, with a record on the receipt."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gpviz.core.dataset import Dataset
from gpviz.core.names import NameSelection, to_name_list
from gpviz.core.provenance import record_provenance
from gpviz.core.receipt import MONOMORPHIC, DropReason
from gpviz.errors import InputError
from gpviz.messages import Option
from gpviz.prepare.filters import update_imputation_note
from gpviz.prepare.sample_checks import CHECK_LABELS, check_samples


@record_provenance
def exclude_samples(
    data: Dataset,
    *,
    lines: NameSelection = None,
    plots: int | str | Iterable[int | str] | None = None,
    checks: NameSelection = None,
    reason: str | None = None,
) -> Dataset:
    """Exclude lines and plot values, such as those that `check_samples` flags.

    An excluded line loses its genotypes and is not trained on or predicted. Its plots still help to estimate the
    effects of blocks and environments.

    Parameters
    ----------
    data : Dataset
        The dataset to exclude them from.
    lines : str or list of str, optional
        The IDs of lines.
    plots : int, str or list, optional
        Plot numbers, as `check_samples` reports them. `12` excludes every trait of a plot, and `"yield=12"` one trait.
    checks : str or list of str, optional
        Checks of `check_samples` whose flagged lines or plots are all excluded, or "all" for every check.
    reason : str, optional
        Why `lines` are excluded, for the receipt.

    Returns
    -------
    Dataset
        The remaining data, without markers that became monomorphic. Its receipt lists what was excluded.

    Raises
    ------
    InputError
        `unknown_line_ids`, `unknown_plot` or `unknown_name` for a line, plot, trait or check that does not exist;
        `too_few_lines_left` if fewer than two lines remain.

    Examples
    --------
    >>> data = gpviz.example("wheat")
    >>> gpviz.exclude_samples(data, lines=list(data.line_ids[:2])).n_lines
    147
    """
    line_ids = data.line_ids[data.genotypes.locate_lines(to_name_list(lines), "excluded lines")]
    user_reason = DropReason("excluded", t"excluded, {reason}" if reason else t"excluded by the user")
    plot_names = [] if plots is None else [plots] if isinstance(plots, int | str) else list(plots)
    cells = [cell for name in plot_names for cell in _parse_plot(data, str(name))]
    if to_name_list(checks):
        for arguments in list_exclusions(data, checks):
            data = replace(exclude_samples(data, **arguments), history=data.history)
    data = _exclude_values(data, cells)
    if (is_kept := ~data.line_ids.isin(line_ids)).all():
        return data
    if (kept_count := int(is_kept.sum())) < 2:
        raise InputError("too_few_lines_left", t"Only {kept_count:count line} would be left. Exclude fewer lines.")
    data = data.select_lines(is_kept, user_reason)
    return update_imputation_note(data.select_markers(data.genotypes.stats.sum_squares > 0, MONOMORPHIC))


def list_exclusions(data: Dataset, checks: NameSelection) -> list[dict[str, Any]]:
    """Return, for each of `checks` that flags anything in `data`, the keywords of `exclude_samples` that remove it."""
    table = check_samples(data, checks=None if "all" in to_name_list(checks) else checks).table
    table = table[(table["check"] == "plot") | ~table["line"].duplicated()]  # A line counts under its first flag.
    return [
        {"plots": [f"{row.trait}={row.plot}" for row in flags.itertuples()]}
        if check == "plot"
        else {"lines": flags["line"].tolist(), "reason": CHECK_LABELS[check]}
        for check, flags in table.groupby("check", sort=False)
    ]


def _parse_plot(data: Dataset, name: str) -> list[tuple[int, str]]:
    """Return the row index and each trait that `name`, such as `12` or `yield=12`, refers to."""
    trait, _, number = name.rpartition("=")
    record_count = 0 if data.phenotypes is None else len(data.phenotypes.layout)
    if not number.strip().isdecimal() or not 1 <= int(number) <= record_count:
        raise InputError(
            "unknown_plot",
            t"There is no plot '{name}' among the {record_count:count phenotype record}. In {Option('plots')}, give "
            t"the number that the sample checks report, such as 12 or yield=12.",
        )
    return [(int(number) - 1, column) for column in ([data.find_trait(trait)] if trait else data.traits)]


def _exclude_values(data: Dataset, cells: list[tuple[int, str]]) -> Dataset:
    """Set the `cells`, each a row index and a trait, to missing. Rows remain, so plot numbers do not change."""
    if data.phenotypes is None or not cells:
        return data
    values, line_ids, plots = data.phenotypes.values.copy(), data.phenotypes.layout["line"], []
    for row, trait in cells:
        if not np.isnan(value := values.iat[row, column := values.columns.get_loc(trait)]):
            plots.append(f"plot {row + 1} of {line_ids.iat[row]}: {trait} = {value:g}")
            values.iat[row, column] = np.nan
    value_count = len(plots)
    receipt = data.receipt.add_note(
        "excluded_plots", "Sample checks", t"{value_count:count plot value} excluded: {plots:items 8}."
    )
    return replace(data, phenotypes=replace(data.phenotypes, values=values), receipt=receipt) if plots else data
