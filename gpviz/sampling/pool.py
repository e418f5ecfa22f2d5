"""The input of a sampler: a panel with its included, excluded and target lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.records import GroupTerm
from gpviz.errors import InputError, resolve_name, validate_integer
from gpviz.messages import Option
from gpviz.structure.group_effect import encode_groups
from gpviz.structure.groups import get_group_labels

type LineSelection = str | Sequence[str] | None
"""Line IDs. A single string is a group name if such a group exists, and otherwise one line ID."""


@dataclass(frozen=True, eq=False)
class Pool:
    """A panel's genotypes with the constraints on a training set. A target may also be included or excluded."""

    genotypes: Genotypes
    include_mask: BoolArray
    exclude_mask: BoolArray
    target_mask: BoolArray
    group_codes: IntArray  # one zero-based code for each line
    group_term: GroupTerm | None = None  # the random effect of the user's groups that the models will fit

    @classmethod
    def from_dataset(
        cls,
        data: Dataset,
        *,
        targets: LineSelection = None,
        include: LineSelection = None,
        exclude: LineSelection = None,
        with_groups: bool = False,
        n_groups: int | None = None,
    ) -> Self:
        """Resolve the selections in `data`. `targets` defaults to all lines. Group codes are 0 unless `with_groups`."""
        include_mask = build_line_mask(data, include, "lines to include", n_groups)
        exclude_mask = build_line_mask(data, exclude, "lines to exclude", n_groups)
        if (conflicting_ids := data.line_ids[include_mask & exclude_mask]).size:
            raise InputError(
                "include_exclude_conflict",
                t"{len(conflicting_ids):count line is/lines are} in both {Option('include')} and {Option('exclude')}: "
                t"{conflicting_ids:items}. Remove each from one of the two lists.",
            )
        if targets is None:
            target_mask = np.ones(data.n_lines, dtype=bool)
        else:
            target_mask = build_line_mask(data, targets, "targets", n_groups)
        if not target_mask.any():
            raise InputError(
                "empty_targets", t"{Option('targets')} is empty. Name some lines, or omit it to target the whole panel."
            )
        group_codes = get_group_labels(data, n_groups=n_groups).cat.codes if with_groups else np.zeros(data.n_lines)
        group_term = None
        if data.groups is not None and data.group_effect in ("genetic", "environment"):
            group_term = GroupTerm(encode_groups(data.groups), is_genetic=data.group_effect == "genetic")
        group_codes = np.asarray(group_codes, dtype=np.int64)
        return cls(data.genotypes, include_mask, exclude_mask, target_mask, group_codes, group_term)

    @property
    def forced_indices(self) -> IntArray:
        """The indices of the lines that every training set must contain."""
        return np.flatnonzero(self.include_mask)

    @property
    def free_indices(self) -> IntArray:
        """The indices of the lines that are neither included nor excluded."""
        return np.flatnonzero(~self.include_mask & ~self.exclude_mask)

    @property
    def max_size(self) -> int:
        """The size of the largest possible training set."""
        return int(np.count_nonzero(~self.exclude_mask))

    def shuffled(self, rng: np.random.Generator) -> IntArray:
        """Return `forced_indices` followed by a random permutation of `free_indices`."""
        return np.concatenate([self.forced_indices, rng.permutation(self.free_indices)])

    def validate_size(self, size: int) -> None:
        """Raise `InputError` unless a training set of `size` lines satisfies the constraints."""
        validate_integer("size", size, 1)
        max_size, line_count, included_count = self.max_size, self.genotypes.n_lines, len(self.forced_indices)
        if size > max_size:
            qualifier = t" that are not excluded (of {line_count:,})" if max_size < line_count else t""
            remedy = t"Give a size of at most {max_size:,}." if max_size else t"Exclude fewer lines."
            raise InputError(
                "training_size_too_large",
                t"The training-set size is {size:,}, but there are only {max_size:count line}{qualifier}. {remedy}",
            )
        if size < included_count:
            raise InputError(
                "too_many_included_lines",
                t"{Option('include')} has {included_count:,} lines, but the training-set size is {size:,}. Included "
                t"lines count toward the size, so increase the size or include fewer lines.",
            )


def build_line_mask(data: Dataset, lines: LineSelection, description: str, n_groups: int | None = None) -> BoolArray:
    """Return a mask of the `lines` in `data`. `description` names the argument in the error for unknown IDs."""
    mask = np.zeros(data.n_lines, dtype=bool)
    if isinstance(lines, str):
        labels = get_group_labels(data, n_groups=n_groups)
        if lines in labels.cat.categories or lines not in data.line_ids:
            return (labels == resolve_name(lines, labels.cat.categories, "group or line")).to_numpy()
        lines = [lines]
    if lines is not None:
        mask[data.genotypes.locate_lines(lines, description)] = True
    return mask
