"""Stage-1 records of several environments or traits, stacked as the cells of a lines x strata table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import block_diag

from gpviz.core.dataset import Dataset
from gpviz.core.names import NameSelection, to_name_list
from gpviz.core.records import Records
from gpviz.errors import InputError, Unavailable
from gpviz.messages import Option
from gpviz.prepare.stage_one import estimate_lines
from gpviz.runtime.progress import track_progress
from gpviz.structure.group_effect import resolve_group_term


class Stratum(NamedTuple):
    """A trait in one environment, or over all environments if `environment` is None."""

    trait: str
    environment: str | None


class CellRecords(NamedTuple):
    """Records whose `environment` codes index `strata`."""

    records: Records
    strata: list[Stratum]

    def select_targets(self, trait: str, environments: Sequence[str] = ()) -> Records:
        """Return `records` with the strata of `trait` in `environments`, by default in all, as their targets."""
        available = [stratum.environment for stratum in self.strata if stratum.trait == trait]
        if missing := [name for name in environments if name not in available]:
            raise Unavailable(
                "too_few_environment_records",
                t"Too few genotyped lines have varying values of '{trait}' in {missing:items}. "
                t"Choose other environments.",
            )
        strata = [Stratum(trait, name) for name in environments or available]
        return replace(self.records, targets=np.array([self.strata.index(stratum) for stratum in strata]))


def resolve_secondary_traits(data: Dataset, names: NameSelection, target_traits: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct traits in `names`. Raise `secondary_trait_is_target` if one is among `target_traits`."""
    secondary_traits = tuple(dict.fromkeys(map(data.find_trait, to_name_list(names))))
    if traits := [trait for trait in secondary_traits if trait in target_traits]:
        raise InputError(
            "secondary_trait_is_target",
            t"{Option('secondary_traits')} must differ from {Option('traits')}, got {traits:items} in both.",
        )
    return secondary_traits


def build_cell_records(
    data: Dataset, traits: Sequence[str], source: Dataset | None = None, *, by_environment: bool = True
) -> CellRecords:
    """Fit stage 1 to each of `traits` in each environment, or over all, and stack the records of the lines of `source`.

    `source` is a subset of the lines of `data`, by default all. An environment with constant values or too few lines is
    left out. Raise `trait_not_predictable` if that leaves none for a trait.
    """
    source = data if source is None else source
    parts: dict[Stratum, Records] = {}
    for trait in traits:
        environments: list[str | None] = [*data.environments(trait)] if by_environment else []
        environments = environments or [None]
        reason = "constant training values"
        for environment in track_progress(environments, "Line values by environment"):
            try:
                part = estimate_lines(data, trait, environments=environment).build_records(source.line_ids)
            except Unavailable as error:
                if error.code != "constant_trait" or len(environments) == 1:
                    raise
                continue
            if part.unusable_reason:
                reason = part.unusable_reason
            else:
                parts[Stratum(trait, environment)] = part
        if not any(stratum.trait == trait for stratum in parts):
            raise Unavailable(
                "trait_not_predictable", t"'{trait}' cannot be predicted: {reason}. Add phenotyped lines."
            )
    group_term = None
    if source.groups is not None or source.group_effect is not None:  # avoids a stage 1 over all environments
        group_term = resolve_group_term(source, estimate_lines(data, traits[0]).build_records(source.line_ids))
    records = replace(stack_records(list(parts.values())), group_term=group_term, has_several_traits=len(traits) > 1)
    return CellRecords(records, list(parts))


def stack_records(parts: Sequence[Records]) -> Records:
    """Concatenate `parts`, each with its own `environment` code and its own fixed effects.

    The error variances are kept if all parts have them. Otherwise each part's weights are scaled to a mean of 1.
    """
    design = block_diag(*(part.build_design_matrix()[:, 1:] for part in parts))
    records = Records(
        np.concatenate([part.line for part in parts]),
        np.concatenate([part.y for part in parts]),
        environment=np.repeat(np.arange(len(parts)), [len(part) for part in parts]),
        fixed_design=design if design.size else None,
    )
    error_variances = [part.error_variances for part in parts if part.error_variances is not None]
    if len(error_variances) == len(parts):
        return records.with_error_variances(np.concatenate(error_variances))
    if all(part.weights is None for part in parts):
        return records
    weights = [np.ones(len(part)) if part.weights is None else part.weights / part.weights.mean() for part in parts]
    return replace(records, weights=np.concatenate(weights))
