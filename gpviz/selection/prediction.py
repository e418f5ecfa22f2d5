"""Genomic estimated breeding values (GEBVs) and genotypic values for every line, with or without phenotypes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.names import to_name_list
from gpviz.core.provenance import record_provenance
from gpviz.core.records import GroupTerm
from gpviz.core.result import Result
from gpviz.errors import InputError, Unavailable
from gpviz.hybrids.pools import require_default_arguments
from gpviz.hybrids.prediction import HybridPrediction
from gpviz.kernels.additive import compute_compact_kinship
from gpviz.messages import Message, Option, format_count, format_items
from gpviz.models.base import Model
from gpviz.models.multi_trait import MultiTraitGBLUP
from gpviz.models.registry import MODELS, create_models
from gpviz.prepare.cells import build_cell_records, resolve_secondary_traits
from gpviz.prepare.stage_one import estimate_lines, mark_records, require_phenotypes
from gpviz.prepare.trials import line_values
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import track_progress
from gpviz.selection.candidates import mark_recorded_lines, resolve_candidates
from gpviz.selection.cell_fit import TargetFit, describe_disagreement, fit_trait_group
from gpviz.selection.distance import find_nearest_training_lines
from gpviz.selection.hybrid_parents import build_parent_tables
from gpviz.selection.line_fit import estimate_ungenotyped_lines, fit_lines, fit_reference
from gpviz.selection.targets import ALL_ENVIRONMENTS, EnvironmentRequest, Target, resolve_prediction_model
from gpviz.structure.group_effect import resolve_group_term
from gpviz.structure.groups import select_population
from gpviz.structure.pca import compute_pc_scores
from gpviz.transforms.features import Features, build_features

_MAX_DESCRIBED_FITS = 5
_GROUP_ERROR_CODES = ("group_effect_required", "candidates_without_group", "no_user_groups")
_VALUE_COLUMNS = ["prediction", "reliability", "genotypic_value", "genotypic_reliability", "observed"]
_COLUMNS = ["line", "trait", "environment", *_VALUE_COLUMNS, "candidate", "far", "distance", "nearest"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prediction(Result):
    """Genomic estimated breeding values (GEBVs) and genotypic values, with their reliabilities.

    Attributes
    ----------
    table : DataFrame
        One row for each trait, environment and line, followed by `ungenotyped`. If `candidates` was given, only those
        lines are included.

        - `line`: the line's ID.
        - `trait`: the trait's name.
        - `environment`: the predicted environment, the target environments joined by " + ", or "all".
        - `prediction`: the GEBV, on the trait's scale and including the mean.
        - `reliability`: the expected squared correlation of the GEBV with the line's true genetic value, including
          the part that the markers miss. NaN if the model does not define it.
        - `genotypic_value`: the GEBV plus what the line's own records show beyond its markers.
        - `genotypic_reliability`: the reliability of `genotypic_value`.
        - `observed`: the line's training value, or NaN if it has none.
        - `candidate`: whether the line is among `candidates` or, if none were given, has no phenotype.
        - `far`: whether the line has no training value and its `distance` exceeds the trait's `far_beyond`.
        - `distance`: the Euclidean distance to `nearest`, scaled so that an average pair of lines is 1 apart.
        - `nearest`: the ID of the closest other training line.
    everyone : DataFrame
        The columns of `table` for all genotyped lines, even if `candidates` was given.
    ungenotyped : DataFrame
        The columns of `table` for phenotyped lines without genotypes. They have a genotypic value but no GEBV.
    fits : DataFrame
        Indexed by trait, with one row for each `environment`: the number of `training_lines`, the `mean` and `sd` of
        their values, the distance threshold `far_beyond`, the genomic heritability `h2` of those values with its 95%
        interval from `h2_lower` to `h2_upper`, and the model's diagnostics.
    skipped_traits : mapping of str to Unavailable
        The traits that could not be predicted, each with the error that says why.
    data : Dataset
        The dataset, including any second batch of genotypes.
    model : str
        The label of the model.
    secondary_traits : tuple of str
        The traits that were fitted only to help predict the others.
    disagreements : list of Message
        For values over all environments, a message for each of the first five traits whose environments disagree.
    hybrids : HybridPrediction or None
        For the records of hybrids, the result of `predict_hybrids`. `table` then has its rows, of the hybrids with a
        candidate parent. `everyone` has the parents, whose `prediction` is the mean plus their GCA.
    traits : list of str
        The predicted traits.
    environments : list of str
        The predicted environments.
    candidate_table : DataFrame
        The candidates' rows of `everyone`, or all its rows if there are no candidates.
    lines : DataFrame
        One row for each `line`: its scores `PC1` and `PC2`, `candidate`, `far` (for any trait), and its largest
        `distance` to a trait's training set.

    Examples
    --------
    >>> result = gpviz.predict(gpviz.simulate(n_lines=80, n_markers=200, candidates=20))
    >>> len(result.candidate_table)
    20
    """

    everyone: pd.DataFrame
    ungenotyped: pd.DataFrame
    fits: pd.DataFrame
    skipped_traits: Mapping[str, Unavailable]
    data: Dataset
    model: str
    hybrids: HybridPrediction | None = None
    secondary_traits: tuple[str, ...] = ()

    @cached_property
    def disagreements(self) -> list[Message]:
        """For values over all environments, the lowest genetic correlations of traits whose environments disagree."""
        is_overall = self.environments == [ALL_ENVIRONMENTS] and self.hybrids is None
        traits = self.traits[:_MAX_DESCRIBED_FITS] if is_overall else []
        return [message for trait in traits if (message := describe_disagreement(self.data, trait))]

    @property
    def traits(self) -> list[str]:
        """The names of the predicted traits."""
        return list(self.fits.index.unique())

    @property
    def environments(self) -> list[str]:
        """The names of the predicted environments, or ["all"]."""
        return list(self.fits["environment"].unique())

    @property
    def candidate_table(self) -> pd.DataFrame:
        """The candidates' rows of `everyone`, or all its rows if there are no candidates."""
        is_candidate = self.everyone["candidate"]
        return self.everyone[is_candidate | ~is_candidate.any()]

    def pivot_column(self, column: str = "prediction") -> pd.DataFrame:
        """Return `everyone[column]` as a lines x traits table. Over environments, a flag is or-ed, a value averaged."""
        values = self.everyone[column].to_numpy().reshape(len(self.fits), -1)
        table = pd.DataFrame(values.T, index=self.data.line_ids, columns=list(self.fits.index))
        if table.columns.is_unique:
            return table
        return table.T.groupby(level=0, sort=False).agg("any" if values.dtype == bool else "mean").T

    @cached_property
    def lines(self) -> pd.DataFrame:
        """Each line's first two principal component scores, flags and largest distance to a training set."""
        flags = {name: self.pivot_column(name).any(axis=1) for name in ("candidate", "far")}
        max_distances = self.pivot_column("distance").max(axis=1)
        return compute_pc_scores(self.data.genotypes, 2).assign(**flags, distance=max_distances).reset_index()

    def summary(self) -> str:
        """Return the training-set size, the number of lines predicted and their mean reliability, with any warnings."""
        if self.hybrids is not None:
            return self.hybrids.summary()
        rows, sizes = self.candidate_table, self.fits["training_lines"]
        size_text = f"{sizes.min():,}" if sizes.nunique() == 1 else f"{sizes.min():,} to {sizes.max():,}"
        trait_text = self.traits[0] if len(self.traits) == 1 else f"{len(self.traits)} traits"
        if self.environments != [ALL_ENVIRONMENTS]:
            trait_text += f" in {format_items(self.environments)}"
        if self.secondary_traits:
            trait_text += f", with {format_items(self.secondary_traits)} as secondary"
        line_text = format_count(rows["line"].nunique(), "candidate" if rows["candidate"].any() else "line")
        text = (
            f"{self.model} was trained on {size_text} lines for {trait_text}. "
            f"It gives genomic estimated breeding values (GEBVs) for {line_text}"
        )
        if rows["reliability"].notna().any():
            text += f", with a mean reliability of {rows['reliability'].mean():.2f}"
        far_count = rows.loc[rows["far"], "line"].nunique()
        text += f"; {format_count(far_count, 'lies', 'lie')} far from the training set." if far_count else "."
        if line_count := self.ungenotyped["line"].nunique():
            text += (
                f" {format_count(line_count, 'line has', 'lines have')} no genotypes, and so only a genotypic value."
            )
        return " ".join([text, self.describe_heritability(), *map(str, self.list_warnings())])

    def describe_heritability(self) -> str:
        """Return a sentence with the genomic heritability and its 95% interval, or their range if there are many."""
        if len(self.fits) > _MAX_DESCRIBED_FITS:
            return f"Genomic heritability ranges from {self.fits['h2'].min():.2f} to {self.fits['h2'].max():.2f}."
        phrases = [
            f"{row.h2:.2f} for {label}"
            if np.isnan(row.h2_lower)
            else f"{row.h2:.2f} (95% interval {row.h2_lower:.2f} to {row.h2_upper:.2f}) for {label}"
            for label, row in zip(self._label_fits(), self.fits.itertuples(), strict=True)
        ]
        return f"Genomic heritability is {', '.join(phrases)}."

    def _label_fits(self) -> pd.Index:
        """Return each fit's trait, with its environment if there are several."""
        fits = self.fits
        return fits.index if len(self.environments) == 1 else fits.index + " in " + fits["environment"].to_numpy()

    def list_warnings(self) -> list[Message]:
        """Return a message for each skipped trait, and for each kind of problem in the fits' diagnostics."""
        warnings = [
            Message("trait_skipped", t"'{trait}' was skipped. {reason}")
            for trait, reason in self.skipped_traits.items()
        ]
        warnings += self.disagreements
        fits = self.fits.reindex(columns=["solver_converged", "h2_lower", "boundary", "converged", "weights_ignored"])
        fits = fits.set_axis(self._label_fits())
        if traits := list(fits.index[(fits["h2_lower"] <= 0) | (fits["boundary"] == "genetic")]):
            template = (
                t"The markers show no genetic signal for {traits:items}: the interval of the heritability includes 0, "
                t"so the data do not support ranking by GEBV."
            )
            warnings.append(Message("no_genetic_variance", template))
        if traits := list(fits.index[fits["boundary"] == "residual"]):
            template = t"The markers fit {traits:items} exactly, so the reliabilities are upper bounds."
            warnings.append(Message("no_residual_variance", template))
        if traits := list(fits.index[fits["weights_ignored"].eq(True)]):
            template = t"{self.model} cannot use weights, so all values of {traits:items} count equally."
            warnings.append(Message("weights_ignored", template))
        if traits := list(fits.index[fits["converged"].eq(False)]):
            template = t"The Gibbs chains for {traits:items} have not converged. Increase the number of sweeps."
            warnings.append(Message("chains_not_converged", template))
        if traits := list(fits.index[fits["solver_converged"].eq(False)]):
            template = t"The covariances for {traits:items} did not converge, so the predictions are approximate."
            warnings.append(Message("covariances_not_converged", template))
        return warnings


@cached
def _find_nearest_lines(genotypes: Genotypes, training_indices: IntArray) -> tuple[IntArray, FloatArray, float]:
    return find_nearest_training_lines(compute_compact_kinship(genotypes), training_indices)


@record_provenance
def predict(
    data: Dataset,
    *,
    traits: str | Sequence[str] | None = None,
    model: str | None = None,
    transform: str = "base",
    candidates: Any = None,
    alleles: str | None = None,
    min_overlap: float = 0.0,
    environment: str | Sequence[str] | None = None,
    target_environments: str | Sequence[str] | None = None,
    by_environment: bool = False,
    secondary_traits: str | Sequence[str] | None = None,
    response: str | None = None,
    group_effect: str | None = None,
    population: str | None = None,
    kinship: str = "vanraden",
    shrinkage: float | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Prediction:
    """Train a model on the phenotyped lines, and predict every line's GEBV and genotypic value.

    Models are fitted to the lines' BLUEs from the field trial, weighted by their precision. The
    genomic estimated breeding value (GEBV) is what the markers predict. The genotypic value adds what a tested
    line's own records show beyond its markers.

    Parameters
    ----------
    data : Dataset
        The genotypes and phenotypes.
    traits : str or sequence of str, default None
        The traits to predict. By default, all traits, skipping any that cannot be predicted.
    model : str, default None
        The name of a built-in model, such as "rkhs" or "bayesb", or of one added with `register_model`. By default,
        "mt-gblup" if environments or secondary traits are asked for, and otherwise "gblup". Without chosen
        environments, "mt-gblup" fits all of `traits` together, or one trait in all of its environments.
    transform : str, default "base"
        The marker transform: "base", "pca", "cor" or "ld".
    candidates : sequence of str, path, DataFrame or Dataset, default None
        The lines to report: a list of IDs, a file of IDs, or a second batch of genotypes, which is aligned with `data`
        by marker name and allele. By default, all lines are reported, and those without phenotypes are the candidates.
    alleles : str, default None
        How to align a second batch when the files do not name their alleles, as in `add_batch`.
    min_overlap : float, default 0
        The minimum fraction of the markers in `data` that a second batch must share. Under half, it is imputed.
    environment : str or sequence of str, default None
        The environments to predict, each in its own rows. "mt-gblup" borrows from all other environments, and any
        other model uses only that environment's records. By default, lines are predicted over all environments.
    target_environments : str or sequence of str, default None
        The environments whose mean is predicted, in one row for each line. By default, all.
    by_environment : bool, default False
        Whether to predict every line in every environment, or in each of `target_environments`.
    secondary_traits : str or sequence of str, default None
        Traits that help to predict `traits`, usually because they are also measured on the candidates.
    response : str, default None
        The line values to train on: "blue", or "blup" for the LD paper's route. By default, that of `data`.
    group_effect : str, default None
        Whether differences between the groups of `data` are "genetic" or due to the "environment", or "none" to
        ignore the groups. By default, that of `data`.
    population : str, default None
        The one group of lines to analyze. By default, all lines.
    kinship : str, default "vanraden"
        The marker scaling: "vanraden" or "astle-balding".
    shrinkage : float, default None
        For `transform="cor"` only: the shrinkage of the marker correlations, from 0 to 1.
    settings : mapping, default None
        Parameters of the model, such as `{"tuning": "gcv"}` for RKHS.
    seed : int, default 0
        The seed for models that use random numbers.

    Returns
    -------
    Prediction

    Raises
    ------
    InputError
        `unknown_name` for an unknown trait, model, transform, kinship, environment or population; `no_traits`;
        `unknown_model_settings`; `no_candidates`, `invalid_candidates` or `unknown_line_ids` for `candidates`;
        `conflicting_environments`; `secondary_trait_is_target`; `unsupported_secondary_traits`.
    Unavailable
        `no_phenotypes`; `no_marker_map` if the transform needs a map; `trait_not_predictable` if the model gives no
        prediction for a trait in `traits`; `group_effect_required` if groups differ in phenotype but not in markers;
        `candidates_without_group` if the group effect is genetic and a candidate has no group; `no_environments`;
        `too_few_environment_records` if a chosen environment cannot be fitted.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=80, n_markers=200, candidates=20)
    >>> result = gpviz.predict(data, candidates=data.line_ids[-5:])
    >>> result.table[["line", "prediction", "reliability"]].shape
    (5, 3)
    """
    data.find_trait()  # raises if there are no phenotypes
    requested_traits = data.traits if traits is None else to_name_list(traits)
    trait_names = list(dict.fromkeys(data.find_trait(name) for name in requested_traits))
    secondary_names = resolve_secondary_traits(data, secondary_traits, () if traits is None else trait_names)
    if not (trait_names := [name for name in trait_names if name not in secondary_names]):
        raise InputError("no_traits", t"{Option('traits')} is empty. Name at least one trait.")
    request = EnvironmentRequest.from_arguments(data, environment, target_environments, by_environment)
    if data.has_hybrid_records:
        require_default_arguments(locals())
    model = resolve_prediction_model(
        data, model, has_environments=not request.is_overall, has_secondary=bool(secondary_names)
    )
    estimator = create_models([model], settings)[model]
    data = select_population(data.override_settings(response, group_effect), population)
    data, is_candidate = resolve_candidates(data, candidates, alleles=alleles, min_overlap=min_overlap)
    if candidates is None and secondary_names:
        is_candidate = ~mark_recorded_lines(data, trait_names)
    if data.has_hybrid_records:
        options = {"transform": transform, "kinship": kinship, "shrinkage": shrinkage}
        tables = build_parent_tables(data, request, is_candidate, trait_names, **options)
        return Prediction(**tables, skipped_traits={}, data=data, model="GBLUP of combining abilities")
    features = build_features(data.genotypes, transform, kinship=kinship, shrinkage=shrinkage)
    skipped_traits: dict[str, Unavailable] = {}

    @contextmanager
    def skip_on_error(trait: str) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            is_last_trait = len(skipped_traits) == len(trait_names) - 1
            if traits is not None or is_last_trait or error.code in _GROUP_ERROR_CODES:
                raise
            skipped_traits[trait] = error.with_traceback(None)

    joint_fits: dict[Target, TargetFit] = {}
    if isinstance(estimator, MultiTraitGBLUP) and request.is_overall:
        for trait in trait_names:
            with skip_on_error(trait):
                build_cell_records(data, [trait], by_environment=False)  # raises if the trait is unusable
        usable_traits = [trait for trait in trait_names if trait not in skipped_traits]
        joint_fits = fit_trait_group(data, usable_traits, secondary_names, request, estimator, features)
    outcomes: list[_TraitOutcome] = []
    for trait in track_progress([trait for trait in trait_names if trait not in skipped_traits], "Predicting"):
        with skip_on_error(trait):
            target_fits = {target: fit for target, fit in joint_fits.items() if target.trait == trait}
            if isinstance(estimator, MultiTraitGBLUP) and not request.is_overall:
                target_fits = fit_trait_group(data, [trait], secondary_names, request, estimator, features)
            target_fits = target_fits or {
                target: _fit_own_records(data, target, estimator, features, seed)
                for target in request.list_targets(trait, data.environments(trait))
            }
            outcomes += [_build_outcome(data, *pair, features, is_candidate) for pair in target_fits.items()]
    everyone = pd.concat([outcome.genotyped for outcome in outcomes], ignore_index=True)[_COLUMNS]
    ungenotyped = pd.concat([outcome.ungenotyped for outcome in outcomes], ignore_index=True)
    ungenotyped = ungenotyped.reindex(columns=_COLUMNS).astype(everyone.dtypes)
    table = pd.concat([everyone, ungenotyped]) if candidates is None else everyone[everyone["candidate"]]
    return Prediction(
        table=table.reset_index(drop=True),
        everyone=everyone,
        ungenotyped=ungenotyped,
        fits=pd.DataFrame([outcome.fit for outcome in outcomes]).set_index("trait"),
        skipped_traits=skipped_traits,
        data=data,
        model=MODELS[model].label,
        secondary_traits=secondary_names,
    )


class _TraitOutcome(NamedTuple):
    """The rows of `Prediction.everyone`, `ungenotyped` and `fits` for one trait and environment."""

    genotyped: pd.DataFrame
    ungenotyped: pd.DataFrame
    fit: dict[str, Any]


def _fit_own_records(data: Dataset, target: Target, model: Model, features: Features, seed: int) -> TargetFit:
    """Fit `model` to the line values of `target`, with no records from outside it."""
    trait, (data, environment) = target.trait, target.select_phenotypes(data)
    values = line_values(data, trait, environment=environment)
    records = estimate_lines(data, trait, environments=environment).build_records(data.line_ids, seed)
    records = replace(records, group_term=resolve_group_term(data, records))
    fit = fit_lines(model, features, records)
    if reason := fit.undefined_reason:
        remedy = t"Add phenotyped lines." if records.unusable_reason else t"Choose another model, such as GBLUP."
        raise Unavailable("trait_not_predictable", t"'{trait}' cannot be predicted: {reason}. {remedy}")
    return TargetFit(fit, values.to_numpy(), records)


def _estimate_ungenotyped(data: Dataset, target: Target, target_fit: TargetFit, features: Features) -> pd.DataFrame:
    """Return the values of the lines that have records of `target` but no genotypes."""
    data, environment = target.select_phenotypes(data)
    excluded_ids = [*data.line_ids, *data.receipt.list_dropped_lines().get("outside_subset", ())]
    phenotypes, records = require_phenotypes(data), target_fit.records
    recorded_ids = phenotypes.layout["line"][mark_records(phenotypes, target.trait, target.environments)]
    if (line_ids := pd.Index(recorded_ids).difference(excluded_ids)).empty:
        return pd.DataFrame()
    estimates = estimate_lines(data, target.trait, environments=environment)
    if records.targets is not None:
        records = replace(estimates.build_records(data.line_ids), group_term=records.group_term)
    return estimate_ungenotyped_lines(estimates, line_ids, fit_reference(features, records))


def _build_outcome(
    data: Dataset, target: Target, target_fit: TargetFit, features: Features, is_candidate: BoolArray
) -> _TraitOutcome:
    fit, values, training_indices = target_fit.fit, pd.Series(target_fit.observed), np.unique(target_fit.records.line)
    _require_candidate_groups(data, target_fit.records.group_term, is_candidate)
    nearest_indices, distances, far_threshold = _find_nearest_lines(data.genotypes, training_indices)
    key = {"trait": target.trait, "environment": target.label}
    dosage_reliability = data.get_imputation_reliabilities()  # The model takes imputed dosages as exact.
    genotypic_scale = np.where(values.isna(), dosage_reliability, 1)
    genotyped = pd.DataFrame(
        {
            "line": data.line_ids,
            **key,
            "prediction": fit.prediction,
            "reliability": np.nan if fit.reliability is None else fit.reliability * dosage_reliability,
            "genotypic_value": fit.genotypic_value,
            "genotypic_reliability": np.nan
            if fit.genotypic_reliability is None
            else fit.genotypic_reliability * genotypic_scale,
            "observed": values.to_numpy(),
            "candidate": is_candidate,
            "far": ~np.isin(np.arange(data.n_lines), training_indices) & (distances > far_threshold),
            "distance": distances,
            "nearest": data.line_ids[nearest_indices],
        }
    )
    ungenotyped = _estimate_ungenotyped(data, target, target_fit, features)
    statistics = {"training_lines": len(training_indices), "mean": values.mean(), "sd": values.std()}
    return _TraitOutcome(
        genotyped,
        ungenotyped.assign(**key, candidate=False, far=False),
        key | statistics | {"far_beyond": far_threshold} | fit.diagnostics,
    )


def _require_candidate_groups(data: Dataset, term: GroupTerm | None, is_candidate: BoolArray) -> None:
    """Raise `candidates_without_group` if the group effect is genetic and a candidate has no group."""
    if term is None or not term.is_genetic:
        return
    if line_ids := list(data.line_ids[is_candidate & (term.codes < 0)]):
        line_count = len(line_ids)
        raise Unavailable(
            "candidates_without_group",
            t"With {Option('group_effect', 'genetic')}, a GEBV includes the effect of the line's group, but "
            t"{line_count:count candidate has/candidates have} no group ({line_ids:items 3}). Add their groups, or use "
            t"{Option('group_effect', 'environment')} to predict differences within groups only.",
        )
