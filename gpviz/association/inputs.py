"""The inputs that the analyses of this package share: line values, and the decomposed kinship."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.names import NameSelection, to_name_list
from gpviz.core.records import Records
from gpviz.errors import InputError, Unavailable, resolve_name
from gpviz.kernels.additive import compute_compact_kinship
from gpviz.mixed.design import sum_by_level
from gpviz.mixed.spectrum import Spectrum, decompose_kernel
from gpviz.mixed.two_stage import build_working_model, fit_two_stage
from gpviz.prepare.stage_one import estimate_lines
from gpviz.prepare.trials import line_values
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import track_progress
from gpviz.structure.group_effect import are_groups_unmarked, resolve_group_term

MIN_LINES = 10


@cached
def decompose_kinship(genotypes: Genotypes, line_indices: IntArray, kinship: str) -> Spectrum:
    """Decompose the kinship of the lines at `line_indices`, once for all their traits."""
    return decompose_kernel(compute_compact_kinship(genotypes, kinship), line_indices)


def require_enough_lines(values: pd.Series, name: str) -> None:
    """Raise `too_few_phenotyped_lines` unless `values`, called `name`, is known for at least `MIN_LINES` lines."""
    if (line_count := int(values.count())) < MIN_LINES:
        raise Unavailable(
            "too_few_phenotyped_lines",
            t"This analysis needs at least {MIN_LINES} lines with a value for '{name}', got {line_count}.",
        )


def build_trait_records(data: Dataset, trait: str | None, environment: str | None, name: str) -> Records:
    """Build the stage-2 records of `trait` in `environment`, which errors call `name`.

    Groups that the markers do not distinguish get a random term unless `data.group_effect` is "none". Nothing is
    predicted here, so it need not be known whether that term is genetic.
    """
    require_enough_lines(line_values(data, trait, environment=environment), name)
    records = estimate_lines(data, trait, environments=environment).build_records(data.line_ids)
    if data.group_effect is None and data.groups is not None and are_groups_unmarked(data.genotypes, data.groups):
        data = data.override_settings(group_effect="environment")
    return replace(records, group_term=resolve_group_term(data, records))


@cached
def adjust_records(genotypes: Genotypes, records: Records, kinship: str) -> Records:
    """Return one record for each line, with its final weight, for a model without a group term or environments.

    The environments, covariates and groups become columns of `fixed_design`. Their GBLUP estimates are subtracted too,
    so that a line's records can be averaged. The mean residual variance is that of a record with weight 1.
    """
    terms = records.environment, records.fixed_design, records.weights, records.group_term
    if all(term is None for term in terms):
        return Records(records.line, records.y)
    fit = fit_two_stage(compute_compact_kinship(genotypes, kinship), records)
    design = (build_working_model(fit.kernel, records).records if fit.group_variance else records).build_design_matrix()
    records = fit.adjust_records(remove_fixed_effects=True)
    line_indices, level_index = np.unique(records.line, return_inverse=True)
    weights = np.bincount(level_index, records.get_weights())
    columns = np.column_stack([records.y, design[:, 1:]]) * records.get_weights()[:, None]
    means = sum_by_level(columns, level_index, len(line_indices)) / weights[:, None]
    return Records(
        line_indices,
        means[:, 0],
        weights=weights * np.mean(1 / weights) if np.ptp(weights) else None,
        fixed_design=means[:, 1:] if design.shape[1] > 1 else None,
    )


def collect_outcomes(
    data: Dataset, traits: NameSelection, environments: NameSelection, kinship: str
) -> tuple[dict[str, Records], tuple[str, ...]]:
    """Return the `adjust_records` of each outcome by name, and the names of the outcomes that have too few values.

    An outcome is a trait, or a trait in one of `environments`. If none is usable, the first error is raised.
    """
    data.find_trait()  # raises if there are no phenotypes
    trait_names = [data.find_trait(name) for name in to_name_list(traits) or data.traits]
    environment_names: list[str | None] = [
        resolve_name(name, data.environments(), "environment") for name in to_name_list(environments)
    ]
    is_trait_implied = len(trait_names) == 1 and len(environment_names) > 1
    outcomes: dict[str, Records] = {}
    errors: list[tuple[str, InputError]] = []
    for trait, environment in track_progress(list(product(trait_names, environment_names or [None])), "Line values"):
        name = trait if environment is None else environment if is_trait_implied else f"{trait}, {environment}"
        try:
            outcomes[name] = adjust_records(
                data.genotypes, build_trait_records(data, trait, environment, name), kinship
            )
        except InputError as error:
            errors.append((name, error))
    if errors and not outcomes:
        raise errors[0][1]
    return outcomes, tuple(name for name, _ in errors)


def describe_skipped(names: Sequence[str], reason: str = "for too few differing records") -> str:
    """Return a sentence, with a leading space, that lists the skipped outcomes; an empty string if there are none."""
    return f" Left out {reason}: {'; '.join(names)}." if names else ""
