"""The allele substitution effects behind the predictions of a linear model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.records import Records
from gpviz.core.result import Result
from gpviz.errors import InputError
from gpviz.messages import Option
from gpviz.models.base import fit_marker_effects
from gpviz.models.registry import MODELS, create_model
from gpviz.prepare.stage_one import estimate_lines
from gpviz.runtime.cache import cached
from gpviz.selection.prediction import Prediction, predict
from gpviz.selection.targets import ALL_ENVIRONMENTS
from gpviz.structure.group_effect import resolve_group_term
from gpviz.transforms.features import build_features

_fit_cached_effects = cached(fit_marker_effects)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarkerEffects(Result):
    """The additive effect of each marker, from a model that fits all markers together.

    A line's GEBV is `intercepts[trait]` plus the sum over markers of dosage × effect, where a missing call has the
    marker's mean dosage. With `group_effect="genetic"`, the GEBV also includes the effect of the line's group.

    Attributes
    ----------
    table : DataFrame
        One row for each trait and marker.

        - `marker`: the marker's name.
        - `trait`: the trait's name.
        - `allele`: the counted allele, or missing if the genotype file names no alleles.
        - `effect`: the change in GEBV for each copy of the counted allele, in the trait's units.
        - `other_allele`: the allele that it replaces.
        - `frequency`: the frequency of the counted allele.
        - `chromosome`: the marker's chromosome.
        - `position`: its map position.
    intercepts : Series
        The GEBV of a line without any counted allele, indexed by trait.
    prediction : Prediction
        The GEBVs of the same fits.

    Examples
    --------
    >>> result = gpviz.estimate_marker_effects(gpviz.simulate(n_lines=80, n_markers=200))
    >>> list(result.table)[:4]
    ['marker', 'trait', 'allele', 'effect']
    """

    intercepts: pd.Series
    prediction: Prediction

    def describe_trait(self, trait: str) -> str:
        """Return a sentence that names the marker with the largest effect on `trait`."""
        rows = self.table[self.table["trait"] == trait]
        row = rows.loc[rows["effect"].abs().idxmax()]
        allele = "the counted allele" if pd.isna(row["allele"]) else f"allele {row['allele']}"
        return (
            f"Under {self.prediction.model}, {row['marker']} has the largest effect on {trait}: "
            f"{row['effect']:+.3g} for each copy of {allele}."
        )

    def summary(self) -> str:
        """Return the largest effect on each trait, with any warnings."""
        return " ".join([*map(self.describe_trait, self.prediction.traits), *map(str, self.prediction.list_warnings())])


def build_training_records(prediction: Prediction, trait: str) -> Records:
    """Return the records on which `prediction` was trained for `trait`."""
    data, [environment] = prediction.data, prediction.environments
    environments = (
        None if environment == ALL_ENVIRONMENTS else prediction.settings["target_environments"] or environment
    )
    estimates = estimate_lines(data, trait, environments=environments)
    records = estimates.build_records(data.line_ids, prediction.settings["seed"])
    return replace(records, group_term=resolve_group_term(data, records))


def list_linear_models() -> list[str]:
    """Return the names of the models that have marker effects."""
    return [name for name in MODELS.names if create_model(name).is_linear]


def predict_linear(data: Dataset, traits: str | Sequence[str] | None, **options: Any) -> Prediction:
    """Call `predict`, or raise `InputError` unless it would give each trait one set of marker effects."""
    if not create_model(name := options.pop("model", None) or "gblup").is_linear:
        model, linear_models = MODELS[name].label, list_linear_models()
        raise InputError(
            "model_not_linear",
            t"{model} is not linear in the dosages, so it has no marker effects. "
            t"Set {Option('model')} to one of {linear_models:items 12}.",
        )
    prediction = predict(data, traits=traits, model=name, **options)
    if len(environments := prediction.environments) > 1:
        raise InputError(
            "several_environments",
            t"Marker effects refer to one {Option('environment')} or to all together, got {environments:items}.",
        )
    return prediction


def compute_effect_matrix(prediction: Prediction) -> pd.DataFrame:
    """Compute the markers x traits effects of the result of `predict_linear`. A monomorphic marker has effect 0."""
    genotypes, settings = prediction.data.genotypes, prediction.settings
    model = create_model(settings["model"], settings["settings"])
    features = build_features(
        genotypes, settings["transform"], kinship=settings["kinship"], shrinkage=settings["shrinkage"]
    )
    effects = np.zeros((genotypes.n_markers, len(prediction.traits)))
    for index, trait in enumerate(prediction.traits):
        records = build_training_records(prediction, trait)
        effects[genotypes.stats.sum_squares > 0, index] = _fit_cached_effects(model, features, records)
    return pd.DataFrame(effects, index=genotypes.markers.index, columns=prediction.traits)


@record_provenance
def estimate_marker_effects(
    data: Dataset, *, traits: str | Sequence[str] | None = None, **options: Any
) -> MarkerEffects:
    """Estimate the effect of each marker's counted allele, under a linear model and any transform.

    Markers in LD share the effect of a QTL, so a single effect is neither a test nor the effect of a gene.

    Parameters
    ----------
    data : Dataset
        The genotypes and phenotypes.
    traits : str or sequence of str, default None
        The traits. By default, all traits that can be predicted.
    **options
        Arguments of `predict`, such as `model`, `transform` and `environment`.

    Returns
    -------
    MarkerEffects

    Raises
    ------
    InputError
        `model_not_linear` for RKHS, random forests and registered regressors; `several_environments`; and the errors
        of `predict`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=80, n_markers=200)
    >>> result = gpviz.estimate_marker_effects(data, transform="ld")
    >>> gebv = data.genotypes.to_frame() @ result.table.set_index("marker")["effect"] + result.intercepts["trait1"]
    >>> bool(abs(gebv.to_numpy() - result.prediction.everyone["prediction"]).max() < 1e-6)
    True
    """
    prediction = predict_linear(data, traits, **options)
    genotypes, effects = prediction.data.genotypes, compute_effect_matrix(prediction)
    markers = genotypes.markers.reset_index().rename(columns={"counted_allele": "allele"})
    markers["frequency"] = genotypes.allele_frequency
    table = pd.concat([markers.assign(trait=trait, effect=effects[trait].to_numpy()) for trait in effects])
    columns = ["marker", "trait", "allele", "effect", "other_allele", "frequency", "chromosome", "position"]
    return MarkerEffects(
        table=table[columns].reset_index(drop=True),
        intercepts=prediction.pivot_column().mean() - genotypes.stats.mean @ effects,
        prediction=prediction,
    )
