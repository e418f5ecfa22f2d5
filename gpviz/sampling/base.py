"""The `Sampler` base class, and construction and caching of samplers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.receipt import Receipt
from gpviz.errors import validate_integer
from gpviz.runtime.cache import cached
from gpviz.sampling.pool import LineSelection, Pool
from gpviz.sampling.registry import SAMPLERS


@dataclass(frozen=True)
class Sampler:
    """A method that selects `size` lines, and a scikit-learn splitter: `cross_val_score(model, X, y, cv=Uniform(50))`.

    A subclass implements `_pick` and declares its settings as dataclass fields. `n_splits`, `targets`, `include` and
    `exclude` are used only by `split`; the other methods take the constraints from a `Pool`.
    """

    size: int
    n_splits: int = 1
    seed: int = 0
    targets: LineSelection = None
    include: LineSelection = None
    exclude: LineSelection = None

    is_stratified: ClassVar[bool] = False  # whether the method uses `Pool.group_codes`
    uses_targets: ClassVar[bool] = False  # whether the method uses `Pool.target_mask`
    is_deterministic: ClassVar[bool] = False  # whether every seed gives the same set

    def _pick(self, pool: Pool, rng: np.random.Generator) -> IntArray:
        """Implement `pick_lines` for a `size` that requires some, but not all, of `pool.free_indices`."""
        raise NotImplementedError

    def precompute_matrices(self, pool: Pool) -> object:
        """Compute, cache and return any expensive matrices that all sizes and seeds share for `pool`."""
        return None

    def pick_lines(self, pool: Pool, realization: int = 0) -> IntArray:
        """Return the indices of exactly `size` lines of `pool` in order of selection, with the forced lines first."""
        pool.validate_size(self.size)
        rng = create_rng(self.seed, realization)
        if self.size in (len(pool.forced_indices), pool.max_size):
            return pool.shuffled(rng)[: self.size]
        return self._pick(pool, rng)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield `n_splits` pairs of row indices: a training set, and the targets that are not in it.

        `X` is a `Dataset`, or a lines x markers array of dosages with NaN for missing calls. For an array, the line
        IDs are the row indices.
        """
        data = X if isinstance(X, Dataset) else _build_dataset(np.array(X, dtype=np.float32))
        if groups is not None:
            data = replace(data, user_groups=pd.Series(np.asarray(groups), index=data.line_ids))
        pool = Pool.from_dataset(
            data, targets=self.targets, include=self.include, exclude=self.exclude, with_groups=self.is_stratified
        )
        for realization in range(self.n_splits):
            train_indices = self.pick_lines(pool, realization)
            yield np.sort(train_indices), np.setdiff1d(np.flatnonzero(pool.target_mask), train_indices)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `n_splits`. The arguments are accepted for scikit-learn's splitter protocol, and ignored."""
        return self.n_splits


def create_sampler(method: str, size: int, settings: Mapping[str, Any] | None = None) -> Sampler:
    """Instantiate the sampler registered as `method`, ignoring `settings` that are None or are not its fields."""
    sampler_class = SAMPLERS[method].load()
    field_names = {field.name for field in fields(sampler_class)}
    arguments = {name: value for name, value in (settings or {}).items() if name in field_names and value is not None}
    return sampler_class(size, **arguments)


def pick_lines_cached(sampler: Sampler, pool: Pool, realization: int = 0) -> IntArray:
    """Return `sampler.pick_lines(pool, realization)`, cached on only the inputs that `sampler` uses."""
    if not sampler.is_stratified:
        pool = replace(pool, group_codes=np.zeros_like(pool.group_codes))
    return _pick_lines(sampler, pool, 0 if sampler.is_deterministic else realization)


@cached
def _pick_lines(sampler: Sampler, pool: Pool, realization: int) -> IntArray:
    return sampler.pick_lines(pool, realization)


def create_rng(seed: int, *keys: int) -> np.random.Generator:
    """Create an independent generator for `seed` and `keys`, so that results do not depend on the order of tasks."""
    return np.random.default_rng(np.random.SeedSequence(validate_integer("seed", seed, 0), spawn_key=keys))


def _build_dataset(dosages: np.ndarray) -> Dataset:
    """Wrap lines x markers `dosages` in a `Dataset`. A -1/0/1 coding is shifted to 0/1/2 in place."""
    n_lines, n_markers = dosages.shape
    dosages -= min(np.nanmin(dosages), 0)
    ploidy = max(2, int(np.ceil(np.nanmax(dosages))))
    genotypes = Genotypes.from_array(dosages, pd.RangeIndex(n_lines), pd.RangeIndex(n_markers), ploidy=ploidy)
    return Dataset(genotypes=genotypes, receipt=Receipt(n_lines, n_markers))
