"""The `design` analysis: selection of one training set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.messages import format_count
from gpviz.sampling.base import create_sampler, pick_lines_cached
from gpviz.sampling.pool import LineSelection, Pool
from gpviz.sampling.registry import SAMPLERS
from gpviz.structure.groups import get_group_labels
from gpviz.structure.pca import compute_pc_scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Design(Result):
    """A training set, as returned by `design`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each selected line, in order of selection.

        - `line`: the line ID.
        - `pick`: the position in the order of selection, from 1.
        - `included`: whether `include` required the line.
        - `target`: whether the line is one of the `targets`.
    method : str
        The name of the sampling method.
    lines : list of str
        The IDs of the selected lines.
    panel : pandas.DataFrame
        One row for every line of the dataset, with columns `line`, `group`, `PC1`, `PC2`, `chosen`, `pick`,
        `included`, `excluded` and `target`.

    Examples
    --------
    >>> result = gpviz.design(gpviz.example("wheat"), 20)
    >>> int(result.panel["chosen"].sum())
    20
    """

    method: str
    _data: Dataset
    _pool: Pool
    _n_groups: int | None

    @property
    def lines(self) -> list[str]:
        """The IDs of the selected lines."""
        return self.table["line"].tolist()

    @cached_property
    def panel(self) -> pd.DataFrame:
        """Every line of the dataset, with its group, PC scores, order of selection and constraints."""
        pick_order, pool = self.table.set_index("line")["pick"].reindex(self._data.line_ids), self._pool
        table = compute_pc_scores(self._data.genotypes, 2)
        table.insert(0, "group", get_group_labels(self._data, n_groups=self._n_groups))
        masks = {"included": pool.include_mask, "excluded": pool.exclude_mask, "target": pool.target_mask}
        return table.assign(chosen=pick_order.notna(), pick=pick_order.astype("Int64"), **masks).reset_index()

    def summary(self) -> str:
        entry, pool = SAMPLERS[self.method], self._pool
        text = f"The {entry.label} method selected {len(self.table):,} of {pool.max_size:,} available lines"
        if pool.include_mask.any():
            text += f", including {format_count(len(pool.forced_indices), 'required line')}"
        if pool.target_mask.all():
            return f"{text}."
        n_targets, uses_targets = pool.target_mask.sum(), entry.load().uses_targets
        predicate = "was optimized for" if uses_targets else "does not use targets, so it ignored"
        text += (
            f". It {predicate} the {format_count(n_targets, 'target')}, of which "
            f"{format_count(self.table['target'].sum(), 'was', 'were')} selected."
        )
        if uses_targets and 2 * (self.table["target"] & ~self.table["included"]).sum() > n_targets:
            text += " Exclude the targets if they cannot be phenotyped."
        return text


@record_provenance
def design(
    data: Dataset,
    size: int,
    *,
    method: str = "best",
    targets: LineSelection = None,
    include: LineSelection = None,
    exclude: LineSelection = None,
    h2: float | None = None,
    kinship: str | None = None,
    n_groups: int | None = None,
    seed: int = 0,
) -> Design:
    """Select a training set of `size` lines to phenotype, using only their genotypes.

    Parameters
    ----------
    data : Dataset
        The panel. It needs no phenotypes.
    size : int
        The number of lines to select, counting those in `include`.
    method : {"best", "cd", "u", "su", "s", "r"}, default "best"
        The sampling method: Optimized (Best), CDmean (CD), Uniform (U), Stratified uniform (SU), Stratified (S) or
        Random (R).
    targets : str or sequence of str, optional
        The lines to predict, as line IDs or a group name. The default is all lines. Targets can be selected for
        training unless they are excluded.
    include : str or sequence of str, optional
        Lines that must be in the training set, as line IDs or a group name.
    exclude : str or sequence of str, optional
        Lines that must not be in the training set, as line IDs or a group name.
    h2 : float, optional
        The assumed heritability, from 0.001 to 0.999. The default is 0.7 for "best" and 0.85 for "cd". The other
        methods ignore it.
    kinship : {"vanraden", "astle-balding"}, optional
        The genomic relationship matrix. The default is "vanraden" for "best" and "astle-balding" for "cd". The other
        methods ignore it.
    n_groups : int, optional
        Infer this many groups from the genotypes. By default, the groups of `data` are used, or inferred if it has
        none.
    seed : int, default 0
        The random seed. "best" does not depend on it.

    Returns
    -------
    Design
        The selected lines.

    Raises
    ------
    InputError
        `invalid_integer`, `training_size_too_large` or `too_many_included_lines` if no set of `size` lines exists;
        `unknown_name` for an unknown method, kinship or group; `unknown_line_ids`, `include_exclude_conflict` or
        `empty_targets` for invalid lists of lines; `invalid_heritability` if `h2` is out of range.
    Unavailable
        `no_polymorphic_markers` if the method needs a kinship and no marker varies.

    Examples
    --------
    >>> data = gpviz.example("wheat")
    >>> candidates = data.line_ids[:30]
    >>> result = gpviz.design(data, 20, targets=candidates, exclude=candidates)
    >>> len(result.lines)
    20
    """
    sampler = create_sampler(method, size, {"h2": h2, "kinship": kinship, "seed": seed, "is_single_draw": True})
    pool = Pool.from_dataset(
        data, targets=targets, include=include, exclude=exclude, with_groups=sampler.is_stratified, n_groups=n_groups
    )
    line_indices = pick_lines_cached(sampler, pool)
    table = pd.DataFrame(
        {
            "line": data.line_ids[line_indices],
            "pick": np.arange(1, size + 1),
            "included": pool.include_mask[line_indices],
            "target": pool.target_mask[line_indices],
        }
    )
    return Design(table=table, method=SAMPLERS[method].name, _data=data, _pool=pool, _n_groups=n_groups)
