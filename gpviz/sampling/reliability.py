"""The `reliability_curve` analysis: expected reliability as a function of training-set size."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import InputError
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.messages import Option, format_count
from gpviz.mixed.marker_coverage import estimate_marker_coverage
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import track_progress
from gpviz.sampling.base import pick_lines_cached
from gpviz.sampling.best import Best
from gpviz.sampling.pool import LineSelection, Pool
from gpviz.sampling.posterior import (
    compute_variance_ratio,
    compute_whitening_matrix,
    invert_variances,
    iter_target_contrasts,
)
from gpviz.sampling.random import Random

LARGEST_DEFAULT_SIZE = 600
_RANDOM_ORDER_COUNT = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReliabilityCurve(Result):
    """Expected reliability by training-set size, as returned by `reliability_curve`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each training-set size.

        - `size`: the number of lines in the training set.
        - `best`: the mean reliability of the targets with the optimized design.
        - `random`: the mean reliability of the targets with random sets, averaged over ten random orders.
    h2 : float
        The heritability that the curve assumes.

    Examples
    --------
    >>> result = gpviz.reliability_curve(gpviz.example("wheat"), max_size=40)
    >>> result.table["best"].is_monotonic_increasing
    True
    """

    h2: float

    def summary(self, size: int | None = None, more: int = 50) -> str:
        """Describe the reliability at `size`, and the gain from `more` additional lines.

        `size` defaults to the lower quartile of the curve's sizes.
        """
        curve = self.table.set_index("size")
        min_size, max_size = curve.index[0], curve.index[-1]
        size = int(np.clip(min_size + (max_size - min_size) // 4 if size is None else size, min_size, max_size))
        reliability, added_count = curve["best"][size], min(more, max_size - size)
        equivalent_sizes = curve.index[curve["random"] >= reliability - 1e-9]
        equivalent_size = f"{equivalent_sizes[0]:,}" if len(equivalent_sizes) else f"over {max_size:,}"
        text = (
            f"At h² = {self.h2:g}, an optimized set of {format_count(size, 'line')} gives an expected reliability of "
            f"{reliability:.2f}; a random set needs {equivalent_size} to match it."
        )
        if added_count:
            text += f" Adding {format_count(added_count, 'line')} raises it to {curve['best'][size + added_count]:.2f}."
        return text


@record_provenance
def reliability_curve(
    data: Dataset,
    *,
    h2: float = 0.5,
    max_size: int | None = None,
    targets: LineSelection = None,
    include: LineSelection = None,
    exclude: LineSelection = None,
    kinship: str = "vanraden",
    n_groups: int | None = None,
    seed: int = 0,
) -> ReliabilityCurve:
    """Compute the expected reliability of the targets' genotypic values under GBLUP at every training-set size.

    The sets are nested, so the curve shows the gain from adding lines to a set. The marker coverage gives the share
    of the genetic variance that the markers carry. For an untested line, the genotypic value is the GEBV.

    Parameters
    ----------
    data : Dataset
        The panel. It needs no phenotypes.
    h2 : float, default 0.5
        The heritability of a line's mean phenotype, from 0.001 to 0.999.
    max_size : int, optional
        The largest training-set size. The default is 600 more than the number of included lines. It is limited to the
        number of available lines.
    targets : str or sequence of str, optional
        The lines to predict, as line IDs or a group name. The default is all lines. Targets can be selected for
        training unless they are excluded.
    include : str or sequence of str, optional
        Lines that must be in the training set, as line IDs or a group name.
    exclude : str or sequence of str, optional
        Lines that must not be in the training set, as line IDs or a group name.
    kinship : {"vanraden", "astle-balding"}, default "vanraden"
        The genomic relationship matrix.
    n_groups : int, optional
        Infer this many groups from the genotypes. By default, the groups of `data` are used, or inferred if it has
        none.
    seed : int, default 0
        The random seed for the random sets.

    Returns
    -------
    ReliabilityCurve
        The expected reliability at each size, for optimized and for random sets.

    Raises
    ------
    InputError
        `invalid_max_size` if `max_size` is below 1 or the number of included lines; `invalid_heritability` if `h2` is
        out of range; `unknown_name` for an unknown kinship or group; `unknown_line_ids`, `include_exclude_conflict` or
        `empty_targets` for invalid lists of lines.
    Unavailable
        `no_polymorphic_markers` if no marker varies.

    Examples
    --------
    >>> result = gpviz.reliability_curve(gpviz.example("wheat"), h2=0.4, max_size=40)
    >>> len(result.table)
    40
    """
    pool = Pool.from_dataset(data, targets=targets, include=include, exclude=exclude, n_groups=n_groups)
    variance_ratio, min_size = compute_variance_ratio(h2), max(len(pool.forced_indices), 1)
    if max_size is None:
        max_size = len(pool.forced_indices) + LARGEST_DEFAULT_SIZE
    elif max_size < min_size:
        raise InputError("invalid_max_size", t"{Option('max_size')} must be at least {min_size:,}, got {max_size:,}.")
    max_size = max(min(pool.max_size, max_size), 1)
    orders = [pick_lines_cached(Best(max_size, kinship=kinship, sweeps=0), pool)]
    orders += [Random(max_size, seed=seed).pick_lines(pool, realization) for realization in range(_RANDOM_ORDER_COUNT)]
    curves = [
        _compute_nested_reliabilities(order, pool, kinship, variance_ratio)
        for order in track_progress(orders, "Expected reliability")
    ]
    table = pd.DataFrame({"size": np.arange(1, max_size + 1), "best": curves[0], "random": np.mean(curves[1:], axis=0)})
    return ReliabilityCurve(table=table.iloc[min_size - 1 :].reset_index(drop=True), h2=h2)


def _build_genotypic_kernel(genotypes: Genotypes, kinship: str) -> FloatArray:
    """Build the centered covariance of the genotypic values: the kinship, plus what the markers do not cover."""
    kinship_matrix, coverage = compute_kinship_matrix(genotypes, kinship), estimate_marker_coverage(genotypes)
    nonmarker_variance = (1 - coverage) * kinship_matrix.trace() / (genotypes.n_lines - 1)
    kernel = coverage * kinship_matrix
    kernel -= nonmarker_variance / len(kernel)
    kernel.flat[:: len(kernel) + 1] += nonmarker_variance
    return kernel


@cached
def _compute_nested_reliabilities(order: IntArray, pool: Pool, kinship: str, variance_ratio: float) -> FloatArray:
    """Compute the mean reliability of the targets of `pool` for the training set `order[:k]`, for every k from 1."""
    kernel = _build_genotypic_kernel(pool.genotypes, kinship)
    whitening = compute_whitening_matrix(kernel, order, variance_ratio * kernel.diagonal().mean())
    increments, n_scored = np.zeros(len(order)), 0
    for covariances, variances in iter_target_contrasts(kernel, pool.target_mask):
        weights = invert_variances(variances, kernel)
        increments[1:] += weights @ np.square(covariances[:, order] @ whitening.T)
        n_scored += int(np.count_nonzero(weights))
    return np.cumsum(increments) / max(n_scored, 1)
