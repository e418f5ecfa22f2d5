"""Learning schemes, which decide whether other populations and other environments join the training set."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.records import Records
from gpviz.core.registry import Registry, RegistryEntry
from gpviz.errors import Unavailable, resolve_name
from gpviz.messages import Option
from gpviz.prepare.cells import stack_records
from gpviz.prepare.stage_one import estimate_lines
from gpviz.structure.group_effect import resolve_group_term


class TrainingScope(NamedTuple):
    """The records that a scheme adds to those of the target population in the target environment."""

    has_other_populations: bool
    has_other_environments: bool


SCHEMES = Registry(
    "scheme",
    RegistryEntry("within", "Within", TrainingScope(False, False), "The target population and environment only"),
    RegistryEntry(
        "across-populations", "Across populations", TrainingScope(True, False), "Also trains on other populations"
    ),
    RegistryEntry(
        "across-environments", "Across environments", TrainingScope(False, True), "Also trains on other environments"
    ),
    RegistryEntry(
        "across-both", "Across both", TrainingScope(True, True), "Also trains on other populations and environments"
    ),
)


def get_training_scope(scheme: str) -> TrainingScope:
    """Return the scope of the registered `scheme`."""
    return SCHEMES[scheme].load()


def list_supported_schemes(n_groups: int, n_environments: int) -> list[str]:
    """Return the names of the schemes that data with `n_groups` groups and `n_environments` environments supports."""
    return [
        name
        for name in SCHEMES.names
        if (n_groups > 1 or not get_training_scope(name).has_other_populations)
        and (n_environments > 1 or not get_training_scope(name).has_other_environments)
    ]


def resolve_targets(
    schemes: Sequence[str],
    group_labels: pd.Series,
    environments: Sequence[str],
    population: str | None,
    environment: str | None,
) -> tuple[str | None, str | None]:
    """Return the population and the environment to test on. `group_labels` covers the phenotyped lines.

    If one of `schemes` needs a target that is None, it defaults to the largest group or the first environment.
    """
    scopes = [get_training_scope(scheme) for scheme in schemes]
    if any(scope.has_other_populations for scope in scopes):
        if group_labels.nunique() < 2:
            raise Unavailable(
                "too_few_groups",
                t"Learning across populations needs phenotyped lines in two or more groups. "
                t"Add a column of groups, or set the number of groups to infer.",
            )
        population = group_labels.value_counts(sort=False).idxmax() if population is None else population
    if any(scope.has_other_environments for scope in scopes):
        if len(environments) < 2:
            raise Unavailable(
                "too_few_environments",
                t"Learning across environments needs records of the trait in two or more environments. "
                t"Load phenotypes with an environment column.",
            )
        environment = environments[0] if environment is None else environment
    if environment is not None and not environments:
        raise Unavailable(
            "no_environments",
            t"{Option('environment')} is '{environment}', but the phenotypes have no environments. "
            t"Load them with an environment column, or choose no environment.",
        )
    return (
        None if population is None else resolve_name(population, group_labels.cat.categories, "group"),
        None if environment is None else resolve_name(environment, environments, "environment"),
    )


def build_records(
    data: Dataset, trait: str, environment: str | None, source: Dataset, *, add_other_environments: bool = False
) -> Records:
    """Build the stage-2 records of `environment`, optionally followed by those of each other environment.

    Stage 1 uses the phenotypes of `data`. The records are those of the lines of `source`, a subset of its lines.
    """
    parts = [estimate_lines(data, trait, environments=environment).build_records(source.line_ids)]
    for other_environment in data.environments(trait) if add_other_environments else ():
        if other_environment != environment:
            with suppress(Unavailable):  # the trait is constant in that environment
                parts.append(estimate_lines(data, trait, environments=other_environment).build_records(source.line_ids))
    records = stack_records([part for part in parts if len(part)]) if len(parts) > 1 else parts[0]
    return replace(records, group_term=resolve_group_term(source, records))
