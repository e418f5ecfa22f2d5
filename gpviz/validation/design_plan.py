"""Planning a design study: the test set, the training-set sizes and a splitter for each method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.names import NameSelection, resolve_names
from gpviz.errors import InputError, Unavailable
from gpviz.messages import Note, Option
from gpviz.sampling.base import create_sampler
from gpviz.sampling.pool import LineSelection, Pool, build_line_mask
from gpviz.sampling.registry import TARGETED_BEST, get_method_labels
from gpviz.sampling.sizes import Sizes, resolve_sizes
from gpviz.validation.design_splitter import CommonTestSet, TrainingSetSplitter
from gpviz.validation.design_study_result import NOTE_TOPIC

_DEFAULT_TEST_FRACTION = 0.2
_MIN_SET_SIZE = 3  # of a training set and of a test set


def build_custom_masks(data: Dataset, sets: Mapping[str, Sequence[str]]) -> dict[str, BoolArray]:
    """Return a line mask for each of the user's named training `sets`."""
    for name in sets:
        if str(name).casefold() in get_method_labels():
            raise InputError("reserved_set_name", t"'{name}' is the name of a method. Give your own set another name.")
    return {str(name): build_line_mask(data, line_ids, f"lines of the set '{name}'") for name, line_ids in sets.items()}


def iter_constraint_notes(pool: Pool, targets: LineSelection, environment: str | None) -> Iterator[Note]:
    """Yield a statement of each restriction on the tested and the training lines. `targets` is the user's argument."""
    if environment is not None:
        yield Note("single_environment", NOTE_TOPIC, t"The line values are those of {environment}.")
    if (count := int(pool.target_mask.sum())) < len(pool.target_mask):
        name = t" of {targets}" if isinstance(targets, str) else t""
        yield Note("restricted_targets", NOTE_TOPIC, t"Only the {count:count target line}{name} can be test lines.")
    if count := int(pool.include_mask.sum()):
        yield Note("included_lines", NOTE_TOPIC, t"Every sampled set contains the {count:count included line}.")
    if count := int(pool.exclude_mask.sum()):
        yield Note("excluded_lines", NOTE_TOPIC, t"No sampled set contains the {count:count excluded line}.")


def iter_omission_notes(is_phenotyped: BoolArray, pool: Pool, custom_masks: Mapping[str, BoolArray]) -> Iterator[Note]:
    """Yield a warning for the included lines, and for each custom set, if some of their lines lack a phenotype."""
    if count := int(np.count_nonzero(pool.include_mask & ~is_phenotyped)):
        template = t"{count:,} of the lines to include lack a phenotype and were left out."
        yield Note("included_lines_unphenotyped", NOTE_TOPIC, template, is_warning=True)
    for name, mask in custom_masks.items():
        if count := int(np.count_nonzero(mask & ~is_phenotyped)):
            template = t"{count:,} of the lines of '{name}' lack a phenotype and were left out."
            yield Note("set_lines_unphenotyped", NOTE_TOPIC, template, is_warning=True)


def restrict_pool(pool: Pool, is_phenotyped: BoolArray, traits: Sequence[str]) -> Pool:
    """Return `pool` restricted to the phenotyped lines. Raise `too_few_phenotyped_lines` if too few remain."""
    pool = replace(
        pool,
        include_mask=pool.include_mask & is_phenotyped,
        exclude_mask=pool.exclude_mask | ~is_phenotyped,
        target_mask=pool.target_mask & is_phenotyped,
    )
    line_count, target_count = int(is_phenotyped.sum()), int(pool.target_mask.sum())
    if min(pool.max_size, target_count) < _MIN_SET_SIZE or line_count < 2 * _MIN_SET_SIZE:
        raise Unavailable(
            "too_few_phenotyped_lines",
            t"{line_count:,} lines have a value for {traits:items}, of which {pool.max_size:,} can be trained on and "
            t"{target_count:,} tested. A comparison needs three of each. Add phenotypes, or select fewer traits.",
        )
    return pool


def plan_common_test_set(
    pool: Pool, custom_masks: Mapping[str, BoolArray], test_size: int | None, seed: int
) -> CommonTestSet:
    """Return the common test set, drawn from the targets that are neither included nor in a custom set."""
    eligible_lines = np.flatnonzero(pool.target_mask & ~np.any([pool.include_mask, *custom_masks.values()], axis=0))
    if (eligible_count := len(eligible_lines)) < _MIN_SET_SIZE:
        raise InputError(
            "too_few_test_lines",
            t"Only {eligible_count} phenotyped targets are outside the included lines and your own sets, which is too "
            t"few for a common test set. Name more targets, or fewer lines to train on.",
        )
    if test_size is None:
        test_size = _get_default_test_size(pool, eligible_lines)
    elif not _MIN_SET_SIZE <= test_size <= eligible_count:
        raise InputError(
            "invalid_test_size", t"{Option('test_size')} must be from 3 to {eligible_count:,}, got {test_size:,}."
        )
    return CommonTestSet(eligible_lines, int(test_size), seed)


def _count_usable_lines(pool: Pool) -> int:
    """Count the lines that can be trained on or tested."""
    return int(np.sum(pool.target_mask | ~pool.exclude_mask))


def _get_default_test_size(pool: Pool, eligible_lines: IntArray) -> int:
    # Half of the targets remain available for training, unless they are excluded from it anyway.
    max_size = max(len(eligible_lines) // 2, int(np.sum(pool.exclude_mask[eligible_lines])))
    return max(_MIN_SET_SIZE, min(round(_DEFAULT_TEST_FRACTION * _count_usable_lines(pool)), max_size))


def resolve_training_sizes(
    sizes: Sizes, pool: Pool, test_set: CommonTestSet | None, custom_masks: Mapping[str, BoolArray]
) -> list[int]:
    """Return `sizes` and those of the custom sets in ascending order, after checking that each can be scored."""
    test_size = test_set.size if test_set else 0
    held_out_count = min(test_size, int(np.sum(~pool.exclude_mask[test_set.eligible_lines]))) if test_set else 0
    max_size = min(pool.max_size - held_out_count, _count_usable_lines(pool) - _MIN_SET_SIZE)
    all_sizes = {int(mask.sum()) for mask in custom_masks.values()}
    if sizes is not None or not custom_masks:
        all_sizes.update(resolve_sizes(sizes, max(_MIN_SET_SIZE, len(pool.forced_indices)), max_size))
    for size in sorted(all_sizes):
        if not _MIN_SET_SIZE <= size <= max_size:
            limit = t"{test_size:,} are held out as the test set" if test_set else t"three must be left to test on"
            remedy = t"Give sizes from 3 to {max_size:,}" if max_size >= _MIN_SET_SIZE else t"Add phenotyped lines"
            alternative = t", or a smaller test set" if held_out_count and size > max_size else t""
            raise InputError(
                "training_size_out_of_range",
                t"A training set of {size:,} lines cannot be scored: {pool.max_size:,} phenotyped lines are available, "
                t"and {limit}. {remedy}{alternative}.",
                test_size=test_size,
            )
        pool.validate_size(size)
    return sorted(all_sizes)


def create_splitters(
    pool: Pool,
    test_set: CommonTestSet | None,
    *,
    scorings: Sequence[str],
    methods: NameSelection,
    sizes: Sequence[int],
    custom_masks: Mapping[str, BoolArray],
    sampler_settings: Mapping[str, Any],
    realizations: int,
) -> dict[str, dict[tuple[str, int], TrainingSetSplitter]]:
    """Create the splitters, keyed by scoring and then by method and size."""
    method_names = resolve_names(methods, get_method_labels(), "method")
    if test_set is None and methods is not None and TARGETED_BEST in method_names:
        raise InputError(
            "targeted_without_test_set",
            t"The method '{TARGETED_BEST}' needs a common test set. Use {Option('score_on', 'common')}, or the method "
            t"'best'.",
        )
    sources: dict[tuple[str, int], Any] = {
        (name, size): create_sampler("best" if name == TARGETED_BEST else name, size, sampler_settings)
        for name in method_names
        for size in sizes
    }
    sources |= {(name, int(mask.sum())): mask for name, mask in custom_masks.items()}
    return {
        scoring: {
            (name, size): TrainingSetSplitter(
                pool=pool,
                source=source,
                common_test_set=test_set if scoring == "common" else None,
                is_targeted=name == TARGETED_BEST,
                realizations=realizations,
            )
            for (name, size), source in sources.items()
            if scoring == "common" or name != TARGETED_BEST
        }
        for scoring in scorings
    }
