"""The parental pools of a hybrid trial, and the covariances of combining abilities that their kinships imply."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.errors import InputError, Unavailable
from gpviz.messages import Option

SCA = "sca"
PARENT_COLUMNS = ["parent1", "parent2"]
_FIXED_ARGUMENTS = {
    **dict.fromkeys(["population", "n_groups", "settings", "group_effect", "secondary_traits"]),
    **dict.fromkeys(["model", "models"], "gblup"),
    "schemes": "within",
    "two_step": False,
}


def require_default_arguments(arguments: Mapping[str, Any]) -> None:
    """Raise `unsupported_for_hybrids` if `arguments` of `predict` or `cv` set something that hybrids do not support."""
    for name, default in _FIXED_ARGUMENTS.items():
        if arguments.get(name) and arguments[name] not in (default, [default], (default,)):
            raise InputError(
                "unsupported_for_hybrids",
                t"{Option(name)} does not apply to hybrids, which are predicted by GBLUP of their parents' combining "
                t"abilities. Leave it at its default.",
                parameter=name,
            )


def list_hybrid_parents(data: Dataset) -> pd.DataFrame:
    """Return the line indices `parent1` and `parent2` of each hybrid in the records, by ID; -1 if not genotyped."""
    data.find_trait()  # raises if there are no phenotypes
    if data.phenotypes is None or not data.has_hybrid_records:
        raise Unavailable(
            "no_hybrid_records",
            t"This analysis needs the phenotypes of hybrids and the genotypes of their parents. "
            t"Load a table that names both parents of each hybrid, with {Option('parent_columns')}.",
        )
    parents = data.phenotypes.layout.groupby("line", sort=False, observed=True)[PARENT_COLUMNS].first()
    return pd.DataFrame({name: data.line_ids.get_indexer(parents[name]) for name in PARENT_COLUMNS}, parents.index)


@dataclass(frozen=True, eq=False)
class ParentPools:
    """Two disjoint pools whose lines are crossed with each other (a factorial), or one pool (a diallel).

    A `pairs` argument has one row for each hybrid, with the line indices of its first and second parent.
    """

    members: tuple[IntArray, ...]  # the line indices of each pool
    kernel: FloatArray  # lines x lines: centered and scaled within each pool, and 0 between pools

    @classmethod
    def from_pairs(cls, kinship: FloatArray, pairs: IntArray) -> ParentPools:
        """Infer the pools from the tested `pairs`. A line without hybrids joins the pool with the nearest centroid."""
        is_first, is_second = (np.isin(np.arange(len(kinship)), parents) for parents in pairs.T)
        members: tuple[IntArray, ...] = (np.arange(len(kinship)),)
        if not (is_first & is_second).any():
            first_distance, second_distance = (
                kinship[np.ix_(mask, mask)].mean() - 2 * kinship[:, mask].mean(axis=1) for mask in (is_first, is_second)
            )
            is_first |= ~is_second & (first_distance <= second_distance)
            members = np.flatnonzero(is_first), np.flatnonzero(~is_first)
        kernel = np.zeros(kinship.shape)
        for indices in members:
            block = kinship[np.ix_(indices, indices)].astype(float)
            block -= block.mean(axis=0)
            block -= block.mean(axis=1, keepdims=True)
            if (scale := block.diagonal().mean()) > 1e-9:  # a single tester has no variance
                kernel[np.ix_(indices, indices)] = block / scale
        return cls(members, kernel)

    @property
    def is_diallel(self) -> bool:
        """Whether both parents come from one pool."""
        return len(self.members) == 1

    @property
    def gca_names(self) -> tuple[str, ...]:
        """The name of the GCA variance component of each pool."""
        return ("gca",) if self.is_diallel else ("gca1", "gca2")

    def list_combinations(self) -> IntArray:
        """Return every possible pair. A diallel has neither selfs nor reciprocals."""
        if self.is_diallel:
            return np.column_stack(np.triu_indices(len(self.kernel), 1))
        first, second = self.members
        return np.column_stack([np.repeat(first, len(second)), np.tile(second, len(first))])

    def encode_pairs(self, pairs: IntArray) -> IntArray:
        """Return one integer for each of `pairs`, which is equal for reciprocal crosses."""
        return pairs.min(axis=1) * len(self.kernel) + pairs.max(axis=1)

    def compute_covariances(self, rows: IntArray, columns: IntArray) -> dict[str, FloatArray]:
        """Compute each component's covariance between the pairs `rows` and `columns`, for a variance of 1.

        The last axis of both arrays holds the two parents, and the other axes are broadcast against each other.
        """
        first, second = (self.kernel[rows[..., side], columns[..., side]] for side in (0, 1))
        if not self.is_diallel:
            return {"gca1": first, "gca2": second, SCA: first * second}
        forward, backward = (self.kernel[rows[..., side], columns[..., 1 - side]] for side in (0, 1))
        return {"gca": first + second + forward + backward, SCA: first * second + forward * backward}
