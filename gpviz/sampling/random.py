"""Simple and stratified random sampling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.sampling.base import Sampler
from gpviz.sampling.pool import Pool


@dataclass(frozen=True)
class Random(Sampler):
    """Random (R): simple random sampling without replacement."""

    def _pick(self, pool: Pool, rng: np.random.Generator) -> IntArray:
        return pool.shuffled(rng)[: self.size]


@dataclass(frozen=True)
class Stratified(Sampler):
    """Stratified (S): random sampling within groups, with quotas proportional to the logarithm of group size."""

    is_stratified = True

    def _pick(self, pool: Pool, rng: np.random.Generator) -> IntArray:
        order = pool.shuffled(rng)
        group_codes = pd.factorize(pool.group_codes[order])[0]  # recoded in shuffled order, to break ties at random
        group_sizes = np.bincount(group_codes)
        forced_counts = np.bincount(group_codes[: len(pool.forced_indices)], minlength=len(group_sizes))
        quotas = allocate_quotas(group_sizes, self.size, forced_counts)
        return order[pd.Series(group_codes).groupby(group_codes).cumcount().to_numpy() < quotas[group_codes]]


def allocate_quotas(group_sizes: IntArray, sample_size: int, forced_counts: IntArray) -> IntArray:
    """Divide `sample_size` among groups in proportion to log(`group_sizes`), rounding by largest remainder.

    Each quota is between the group's `forced_counts` and its size. Any excess goes to the largest groups that are not
    exhausted. Each group gets at least one line if `sample_size` allows, with priority to the largest.
    """
    descending_order = np.argsort(-group_sizes, kind="stable")
    min_quotas = forced_counts.copy()
    min_quotas[descending_order[forced_counts[descending_order] == 0][: sample_size - forced_counts.sum()]] = 1
    weights = np.log(group_sizes) if group_sizes.max() > 1 else np.ones(len(group_sizes))
    exact_quotas = sample_size * weights / weights.sum()
    quotas = np.floor(exact_quotas).astype(np.int64)
    quotas[np.argsort(quotas - exact_quotas, kind="stable")[: sample_size - quotas.sum()]] += 1
    quotas = np.clip(quotas, min_quotas, group_sizes)
    for _ in range(quotas.sum() - sample_size):
        quotas[np.where(quotas > min_quotas, quotas / np.maximum(exact_quotas, 1e-9), -1).argmax()] -= 1
    for group in descending_order:
        quotas[group] += min(sample_size - quotas.sum(), group_sizes[group] - quotas[group])
    return quotas
