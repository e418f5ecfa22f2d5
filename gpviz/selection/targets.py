"""What `predict` is asked for: a trait in one environment, or its mean over several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from gpviz.core.dataset import Dataset
from gpviz.core.names import NameSelection, to_name_list
from gpviz.errors import InputError, Unavailable
from gpviz.messages import Option
from gpviz.models.multi_trait import MULTI_TRAIT_MODEL
from gpviz.models.registry import MODELS
from gpviz.prepare.stage_one import require_phenotypes, resolve_environments

ALL_ENVIRONMENTS = "all"
"""The `environment` of predictions that are based on the records of all environments."""


class Target(NamedTuple):
    """The mean of `trait` over `environments`, or over all if there are none."""

    trait: str
    environments: tuple[str, ...]

    @property
    def label(self) -> str:
        """The value of the `environment` column."""
        return " + ".join(self.environments) or ALL_ENVIRONMENTS

    def select_phenotypes(self, data: Dataset) -> tuple[Dataset, str | None]:
        """Return a dataset and one of its environments, or None for all, that together select the target's records."""
        if len(self.environments) < 2:
            return data, next(iter(self.environments), None)
        phenotypes = require_phenotypes(data)
        mask = phenotypes.layout["environment"].astype(str).isin(self.environments).to_numpy()
        return replace(data, phenotypes=phenotypes.select_rows(mask)), None


@dataclass(frozen=True)
class EnvironmentRequest:
    """The environments to predict, all if `names` is empty, either separately or as their mean."""

    names: tuple[str, ...]
    is_separate: bool

    @classmethod
    def from_arguments(
        cls, data: Dataset, environment: NameSelection, target_environments: NameSelection, by_environment: bool
    ) -> Self:
        """Validate the arguments of `predict` that have these names."""
        separate_names, target_names = to_name_list(environment), to_name_list(target_environments)
        if separate_names and target_names:
            raise InputError(
                "conflicting_environments",
                t"{Option('environment')} predicts each environment and {Option('target_environments')} predicts "
                t"their mean. Give only one of them.",
            )
        if by_environment and not data.environments():
            raise Unavailable(
                "no_environments",
                t"{Option('by_environment', True)} needs phenotypes with environments. Name their column.",
            )
        names = resolve_environments(require_phenotypes(data), separate_names or target_names)
        return cls(tuple(dict.fromkeys(names)), by_environment or bool(separate_names))

    @property
    def is_overall(self) -> bool:
        """Whether the request is for one value over all environments."""
        return not (self.names or self.is_separate)

    def list_targets(self, trait: str, available_names: Sequence[str]) -> list[Target]:
        """Return the targets of `trait`, which has records in the environments `available_names`."""
        if self.is_separate and (names := self.names or available_names):
            return [Target(trait, (name,)) for name in names]
        return [Target(trait, self.names)]


def resolve_prediction_model(data: Dataset, model: str | None, *, has_environments: bool, has_secondary: bool) -> str:
    """Return the registered name of `model`. None is MT-GBLUP for chosen environments or secondary traits, or GBLUP."""
    if model is None:
        return MULTI_TRAIT_MODEL if has_secondary or (has_environments and len(data.environments()) > 1) else "gblup"
    if has_secondary and MODELS[model].name != MULTI_TRAIT_MODEL:
        raise InputError(
            "unsupported_secondary_traits",
            t"{Option('secondary_traits')} needs {Option('model', MULTI_TRAIT_MODEL)}, got '{model}'.",
        )
    return MODELS[model].name
