"""Criteria of a selection index besides the traits: a trait's value in one environment, and its instability."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.environments.interaction import compute_instability
from gpviz.errors import Unavailable
from gpviz.selection.prediction import predict


class EnvironmentCriterion(NamedTuple):
    """The value of `trait` in `environment`, or its instability over environments if that is None."""

    trait: str
    environment: str | None


class CriterionValues(NamedTuple):
    """Each line's value of a criterion and its reliability, with the `mean` and `sd` that standardize it."""

    values: pd.Series
    reliabilities: pd.Series
    scale: dict[str, float]


def list_environment_criteria(data: Dataset) -> dict[str, EnvironmentCriterion]:
    """Return the criteria of `data` by name: "TRAIT instability" and "TRAIT in ENVIRONMENT", unless a trait has it."""
    environments, traits = data.environments(), data.traits
    criteria = {}
    for trait in traits if len(environments) > 1 else ():
        criteria[f"{trait} instability"] = EnvironmentCriterion(trait, None)
        criteria |= {f"{trait} in {name}": EnvironmentCriterion(trait, name) for name in environments}
    for trait in traits:
        criteria.pop(trait, None)
    return criteria


def find_criterion(data: Dataset, name: str) -> str:
    """Return the trait or the criterion that matches `name`, ignoring case."""
    if name in data.traits:
        return name
    matches = [known for known in list_environment_criteria(data) if known.casefold() == str(name).strip().casefold()]
    return name if name in matches else matches[0] if len(matches) == 1 else data.find_trait(name)


def list_criterion_traits(data: Dataset, names: Iterable[str]) -> list[str]:
    """Return the distinct traits behind `names`, which are traits or criteria."""
    criteria, resolved = list_environment_criteria(data), [find_criterion(data, name) for name in names]
    return list(dict.fromkeys(criteria[name].trait if name in criteria else name for name in resolved))


def predict_criterion(
    data: Dataset, criterion: EnvironmentCriterion, columns: tuple[str, str], options: Mapping[str, Any]
) -> CriterionValues:
    """Predict `criterion`. `columns` names a value and its reliability, and `options` are arguments of `predict`.

    Instability covers the environments that `options` choose, and has their mean reliability.
    """
    if criterion.environment is None:
        request: dict[str, Any] = {"by_environment": True}
    else:
        request = {"environment": criterion.environment, "target_environments": None}
    prediction = predict(data, **{**options, **request, "traits": criterion.trait})
    values, reliabilities = (prediction.everyone.pivot(index="line", columns="environment")[name] for name in columns)
    if criterion.environment is not None:
        scale = prediction.fits[["mean", "sd"]].iloc[0].to_dict()
        return CriterionValues(values.iloc[:, 0], reliabilities.iloc[:, 0], scale)
    if values.shape[1] < 2:
        trait = criterion.trait
        raise Unavailable("too_few_environments", t"The instability of '{trait}' needs two or more environments.")
    instability = compute_instability(values)
    scale = {"mean": instability.mean(), "sd": instability.std() or 1.0}
    return CriterionValues(instability, reliabilities.mean(axis=1), scale)
