"""Uniform coverage of the genetic space (Jansen and van Hintum 2007), over the panel or within groups."""

from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import IntArray
from gpviz.sampling.base import Sampler
from gpviz.sampling.pool import Pool
from gpviz.structure.ibs import compute_distance_matrix
lazy from gpviz.sampling.uniform_kernel import select_covering_set


@dataclass(frozen=True)
class Uniform(Sampler):
    """Uniform (U): selection in random order, skipping each line within a given radius of a selected line.

    The radius is found by bisection, and surplus lines are dropped from the end.
    """

    def _pick(self, pool: Pool, rng: np.random.Generator) -> IntArray:
        order, n_forced = pool.shuffled(rng), len(pool.forced_indices)
        group_codes = pool.group_codes if self.is_stratified else np.zeros_like(pool.group_codes)
        # The first line of each group is moved to the front, so that it is never dropped as surplus.
        has_priority = np.arange(len(order)) < n_forced
        has_priority[np.unique(group_codes[order], return_index=True)[1]] = True
        order = order[np.argsort(~has_priority, kind="stable")]
        return select_covering_set(compute_distance_matrix(pool.genotypes), group_codes, order, n_forced, self.size)


@dataclass(frozen=True)
class StratifiedUniform(Uniform):
    """Stratified uniform (SU): `Uniform` with the radius applied only within groups, so each group is represented."""

    is_stratified = True
