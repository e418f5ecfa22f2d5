"""The `training_distances` analysis: distances to the nearest training line, and the representation of groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.dataset import Dataset
from gpviz.core.names import resolve_names
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import InputError, validate_integer
from gpviz.messages import Option
from gpviz.runtime.executors import get_core_count, get_worker_count, map_tasks, workers
from gpviz.runtime.memory import get_available_memory, require_memory
from gpviz.runtime.progress import publish_partial_result, track_progress
from gpviz.sampling.base import Sampler, create_sampler
from gpviz.sampling.coverage_draws import MAX_REALIZATIONS, CoverageDraws, Draw, draw_training_sets
from gpviz.sampling.pool import LineSelection, Pool
from gpviz.sampling.registry import SAMPLERS, get_method_label
from gpviz.sampling.search import SEARCH_BYTES_PER_PAIR
from gpviz.sampling.sizes import Sizes, resolve_sizes
from gpviz.structure.groups import get_group_labels
from gpviz.structure.ibs import compute_distance_matrix, compute_mean_group_distances

type _CellKey = tuple[str, int]  # the method and the size

_BIN_COUNT = 200
_QUANTILES = {"least": 0, "q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95, "most": 1}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainingDistances(Result):
    """The coverage of a panel by training sets, as returned by `training_distances`.

    Attributes
    ----------
    table : pandas.DataFrame
        For each method and size, the distribution of the distance from an unselected target to the nearest selected
        line, pooled over realizations. The statistics are NaN if every target is selected.

        - `method`: the name of the sampling method.
        - `size`: the training-set size.
        - `mean`: the mean distance.
        - `sd`: the standard deviation.
        - `least`: the minimum.
        - `q05`: the 5th percentile.
        - `q25`: the lower quartile.
        - `median`: the median.
        - `q75`: the upper quartile.
        - `q95`: the 95th percentile.
        - `most`: the maximum.
        - `realizations`: the number of sets drawn; 1 for a method that is not random.
        - `mean_se`: the Monte Carlo standard error of `mean`; NaN after a single random set.
    histogram : pandas.DataFrame
        The density of those distances, with columns `method`, `size`, `distance` and `density`.
    shares : pandas.DataFrame
        The representation of each group, with columns `method`, `size`, `group`, `lines` (the group size), `diversity`
        (its mean pairwise distance), `chosen` (the mean number selected), `at_random` (the number expected under random
        sampling), `against_random` (the percentage difference between those two) and `chosen_se` (the Monte Carlo
        standard error of `chosen`).
    is_provisional : bool
        Whether more sets are still being drawn. Only the dashboard shows such a result.

    Examples
    --------
    >>> result = gpviz.training_distances(gpviz.example("wheat"), methods="r", sizes=30, realizations=3)
    >>> round(float(result.shares["chosen"].sum()))
    30
    """

    histogram: pd.DataFrame
    shares: pd.DataFrame
    is_provisional: bool = False

    def resolve_size(self, size: int | None) -> int:
        """Return `size`, or the largest size of this result for None. Raise `unknown_size` if it was not drawn."""
        sizes = self.table["size"].unique().tolist()
        if size is not None and size not in sizes:
            raise InputError("unknown_size", t"No sets of {size} lines were drawn. Choose from {sizes}.")
        return max(sizes) if size is None else size

    def summary(self, size: int | None = None) -> str:
        """Name the methods with the shortest distances at `size`, which defaults to the largest size."""
        size = self.resolve_size(size)
        rows = self.table[self.table["size"] == size].set_index("method").dropna(subset="mean")
        if rows.empty:
            return f"Sets of {size:,} lines contain every target, so there is no distance to measure."
        best_by_mean, best_by_q95 = rows["mean"].idxmin(), rows["q95"].idxmin()
        has_baseline = "r" in rows.index and best_by_mean != "r"
        baseline = f", against {rows['mean']['r']:.3f} for {get_method_label('r')}" if has_baseline else ""
        return (
            f"With {size:,} lines, {get_method_label(best_by_mean)} gives the shortest mean distance to the nearest "
            f"training line: {rows['mean'][best_by_mean]:.3f}{baseline}. With {get_method_label(best_by_q95)}, 95% of "
            f"the unselected lines are within {rows['q95'][best_by_q95]:.3f}.{self._describe_error(rows)}"
        )

    def _describe_error(self, rows: pd.DataFrame) -> str:
        """Return a sentence on the Monte Carlo error of `rows`, with a leading space; empty if there is none."""
        if self.is_provisional:
            return " This is provisional: more sets are being drawn."
        max_error = (rows["mean_se"] / rows["mean"]).max()
        return (
            f" Each mean has a Monte Carlo standard error of at most {100 * max_error:.2g}%." if max_error > 0 else ""
        )


@record_provenance
def training_distances(
    data: Dataset,
    *,
    methods: str | Sequence[str] | None = None,
    sizes: Sizes = None,
    realizations: int | None = None,
    targets: LineSelection = None,
    include: LineSelection = None,
    exclude: LineSelection = None,
    h2: float | None = None,
    kinship: str | None = None,
    n_groups: int | None = None,
    seed: int = 0,
) -> TrainingDistances:
    """Draw many training sets, and measure the distance from each unselected target to the nearest selected line.

    Short distances with a low variance indicate even coverage. The first realization is the set that `design` returns
    for the same arguments.

    Parameters
    ----------
    data : Dataset
        The panel. It needs no phenotypes.
    methods : str or sequence of str, optional
        The sampling methods, named as in `design`. The default is all of them.
    sizes : int or sequence of int, optional
        The training-set sizes. The default is those of 50, 100, 150, 200 and 300 that fit the panel, or three evenly
        spaced sizes if fewer than two fit.
    realizations : int, optional
        The number of sets to draw for each method and size. By default, from 5 to 100 are drawn: sampling stops once
        the standard error is at most 0.5% of the mean distance, and at most one percentage point for each group's
        share of the set.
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
        The random seed.

    Returns
    -------
    TrainingDistances
        The distribution of distances, and the representation of each group.

    Raises
    ------
    InputError
        `invalid_sizes` if `sizes` are not integers; `invalid_integer` if `realizations` is below 1;
        `insufficient_memory` if it is too large; and the errors of `design`.

    Examples
    --------
    >>> result = gpviz.training_distances(gpviz.example("wheat"), methods=["s", "r"], sizes=30, realizations=3)
    >>> result.table["method"].tolist()
    ['s', 'r']
    """
    if realizations is not None:
        validate_integer("realizations", realizations, 1)
    pool = Pool.from_dataset(
        data, targets=targets, include=include, exclude=exclude, with_groups=True, n_groups=n_groups
    )
    sizes = resolve_sizes(sizes, max(len(pool.forced_indices), 1), pool.max_size)
    for size in sizes:
        pool.validate_size(size)
    method_names = resolve_names(methods, SAMPLERS.names, "method")
    settings = {"h2": h2, "kinship": kinship, "seed": seed}
    cells = {
        (method, size): CoverageDraws(create_sampler(method, size, settings))
        for method in method_names
        for size in sizes
    }
    required_bytes = 8 * (len(cells) + 2) * (realizations or MAX_REALIZATIONS) * pool.target_mask.sum().item()
    require_memory(required_bytes, "Measuring these distances", t"Lower {Option('realizations')}.")
    distances = compute_distance_matrix(data.genotypes)
    groups = _describe_groups(pool, get_group_labels(data, n_groups=n_groups).cat.categories, distances)
    build_result = partial(_build_result, groups, float(distances.max()) or 1.0, data.label)

    def run_round(keys: list[_CellKey]) -> None:
        # Tasks are submitted in descending order of size, so that the slowest start first.
        keys = sorted(keys, key=lambda key: -key[1])
        tasks = [(cells[key].sampler, cells[key].plan_next_realizations(realizations)) for key in keys]
        for key, draws in zip(keys, map_tasks(_run_draw_task, pool, tasks, "Drawing training sets"), strict=True):
            cells[key] = cells[key].append_draws(draws)
        if drawn_cells := {key: cell for key, cell in cells.items() if cell.draws}:
            publish_partial_result(partial(build_result, drawn_cells, is_provisional=True))

    # The methods that optimize for the targets need n x n matrices, so the others give the first provisional result.
    run_round([key for key, cell in cells.items() if not cell.sampler.uses_targets])
    # References to the shared matrices are held until the tasks finish, so that no task reloads them from the disk.
    precomputed = [
        cell.sampler.precompute_matrices(pool) for cell in track_progress(cells.values(), "Preparing the methods")
    ]
    # Each search holds its own n x n matrices, and together they may use half of the free memory.
    max_search_count = max(get_available_memory() // (2 * SEARCH_BYTES_PER_PAIR * data.n_lines**2), 1)
    with workers(min(get_worker_count(), get_core_count(), max_search_count)):
        run_round([key for key, cell in cells.items() if not cell.draws])
    while pending_keys := [key for key, cell in cells.items() if cell.plan_next_realizations(realizations)]:
        run_round(pending_keys)
    del precomputed
    return build_result(cells, is_provisional=False)


def _run_draw_task(pool: Pool, task: tuple[Sampler, range]) -> list[Draw]:
    sampler, realizations = task
    return draw_training_sets(sampler, pool, realizations.start, realizations.stop)


def _describe_groups(pool: Pool, group_names: pd.Index, distances: FloatArray) -> pd.DataFrame:
    """Return the `group`, `lines` and `diversity` of each group, with its counts of `forced` and `free` lines."""
    return pd.DataFrame(
        {
            "group": pd.Categorical(group_names, group_names),
            "lines": np.bincount(pool.group_codes),
            "diversity": compute_mean_group_distances(distances, pool.group_codes),
            "forced": np.bincount(pool.group_codes[pool.forced_indices], minlength=len(group_names)),
            "free": np.bincount(pool.group_codes[pool.free_indices], minlength=len(group_names)),
        }
    )


def _build_result(
    groups: pd.DataFrame,
    histogram_limit: float,
    data_label: str,
    cells: dict[_CellKey, CoverageDraws],
    *,
    is_provisional: bool,
) -> TrainingDistances:
    """Summarize `cells`. `groups` is from `_describe_groups`, and `histogram_limit` is the end of the last bin."""
    index = pd.MultiIndex.from_tuples(cells, names=["method", "size"])
    statistics, densities = zip(*(_summarize_distances(cell, histogram_limit) for cell in cells.values()), strict=True)
    table = pd.DataFrame(np.array(statistics), index, ["mean", "sd", *_QUANTILES]).reset_index()
    table["realizations"] = [len(cell.draws) for cell in cells.values()]
    table["mean_se"] = [cell.compute_mean_distance()[1] for cell in cells.values()]

    histogram = index.repeat(_BIN_COUNT).to_frame(index=False)
    histogram["distance"] = np.tile((np.arange(_BIN_COUNT) + 0.5) * histogram_limit / _BIN_COUNT, len(index))
    histogram["density"] = np.concatenate(densities)
    histogram = histogram[histogram["distance"] <= table["most"].max() + 4 * histogram_limit / _BIN_COUNT]

    shares = index.to_frame(index=False).merge(groups, how="cross")
    shares["chosen"] = np.concatenate([cell.group_counts.mean(axis=0) for cell in cells.values()])
    free_fractions = shares.pop("free") / max(groups["free"].sum(), 1)
    shares["at_random"] = shares.pop("forced") + (shares["size"] - groups["forced"].sum()) * free_fractions
    shares["against_random"] = 100 * (shares["chosen"] / shares["at_random"] - 1)
    shares["chosen_se"] = np.concatenate([cell.compute_group_errors() for cell in cells.values()])
    return TrainingDistances(
        table=table, histogram=histogram, shares=shares, is_provisional=is_provisional, data_label=data_label
    )


def _summarize_distances(cell: CoverageDraws, histogram_limit: float) -> tuple[FloatArray, FloatArray]:
    """Return the mean, standard deviation and `_QUANTILES` of the pooled distances, and their density in bins."""
    distances = np.concatenate([draw.distances for draw in cell.draws])
    if not len(distances):
        return np.full(2 + len(_QUANTILES), np.nan), np.zeros(_BIN_COUNT)
    density = np.histogram(distances, _BIN_COUNT, (0, histogram_limit), density=True)[0]
    return np.r_[distances.mean(), distances.std(), np.quantile(distances, list(_QUANTILES.values()))], density
