"""`gpviz.predict_hybrids`: the value of every combination of parents, tested or not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.names import resolve_names
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.errors import resolve_name
from gpviz.hybrids.model import build_hybrid_trial, fit_combining_abilities
from gpviz.hybrids.pools import SCA
from gpviz.messages import format_count, format_items
from gpviz.runtime.cache import cached
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_progress
from gpviz.transforms.features import Features, build_features

_BYTES_PER_ROW = 300


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HybridPrediction(Result):
    """The predicted value of every hybrid, and the general combining ability (GCA) of every parent.

    Attributes
    ----------
    table : DataFrame
        One row for each trait and combination of parents.

        - `line`: the hybrid's ID in the records, or "PARENT1 x PARENT2" if it has none.
        - `parent1`, `parent2`: the parents' IDs.
        - `trait`, `environment`: the trait, and the environment whose records were used, or "all".
        - `prediction`, `genotypic_value`: both are the mean plus `gca1`, `gca2` and `sca`.
        - `reliability`: the expected squared correlation of `prediction` with the value that the markers capture.
        - `gca1`, `gca2`, `sca`: the GCA of each parent, and the specific combining ability (SCA) of the pair.
        - `observed`: the hybrid's training value, or NaN if it is untested.
        - `tested_parents`: how many of its two parents have a tested hybrid.
    parents : DataFrame
        One row for each `trait`, `environment` and parent: its ID `line`, its `pool` (1 or 2), its `gca` with its
        `reliability`, and the number of its `tested_hybrids` with their `observed` mean.
    fits : DataFrame
        One row for each `trait` and `environment`: the number of `tested_hybrids`, the `mean`, the heritability `h2`,
        `sca_share` of the genetic variance, and the variances `gca1` and `gca2` (`gca` in a diallel), `sca` and
        `residual`.
    skipped_hybrids : tuple of str
        The hybrids whose records were not used, because a parent is not genotyped.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=24, n_markers=200, subpopulations=2, hybrids=60)
    >>> int(gpviz.predict_hybrids(data).table["observed"].isna().sum())
    84
    """

    parents: pd.DataFrame
    fits: pd.DataFrame
    skipped_hybrids: tuple[str, ...]

    def find_trait(self, trait: str | None = None) -> str:
        """Return the predicted trait that `trait` names, or the first one if it is None."""
        traits = list(self.fits["trait"].unique())
        return traits[0] if trait is None else resolve_name(trait, traits, "predicted trait")

    def select_rows(self, table: pd.DataFrame, trait: str | None = None) -> pd.DataFrame:
        """Return the rows of `table`, one of this result's, for `trait` in its first environment."""
        rows = table[table["trait"] == self.find_trait(trait)]
        return rows[rows["environment"] == rows["environment"].iloc[0]]

    def describe_trait(self, trait: str | None = None) -> str:
        """Return the numbers of tested and untested hybrids of `trait`, their reliability and the share of SCA."""
        trait = self.find_trait(trait)
        fit, hybrids = self.select_rows(self.fits, trait).iloc[0], self.select_rows(self.table, trait)
        untested = hybrids[hybrids["observed"].isna()]
        label = trait if fit["environment"] == "all" else f"{trait} in {fit['environment']}"
        text = f"{label}: the model was trained on {fit['tested_hybrids']:,} hybrids"
        if len(untested):
            text += (
                f", and predicts {format_count(len(untested), 'untested combination')} with a mean reliability of "
                f"{untested['reliability'].mean():.2f}"
            )
        return f"{text}. Specific combining ability (SCA) is {fit['sca_share']:.0%} of the genetic variance."

    def summary(self) -> str:
        """Return `describe_trait` for each trait, and name any skipped hybrids."""
        sentences = [self.describe_trait(trait) for trait in self.fits["trait"].unique()]
        if self.skipped_hybrids:
            count_text = format_count(len(self.skipped_hybrids), "hybrid was", "hybrids were")
            sentences.append(
                f"{count_text} skipped, as a parent has no genotypes: {format_items(self.skipped_hybrids)}."
            )
        return " ".join(sentences)


@record_provenance
def predict_hybrids(
    data: Dataset,
    *,
    traits: str | Sequence[str] | None = None,
    environment: str | None = None,
    transform: str = "base",
    kinship: str = "vanraden",
    shrinkage: float | None = None,
) -> HybridPrediction:
    """Predict every combination of parents from the tested hybrids and the parents' genotypes.

    A hybrid's value is the mean, plus the general combining ability (GCA) of each parent, plus the specific combining
    ability (SCA) of the pair. If no line appears in both parent columns, the columns are two pools, and a genotyped
    line without hybrids joins the pool that it is closer to. Otherwise all lines form one diallel.

    Parameters
    ----------
    data : Dataset
        The parents' genotypes and the hybrids' phenotypes, as `load` reads them with `parent_columns`.
    traits : str or sequence of str, default None
        The traits to predict, each separately. By default, all traits.
    environment : str, default None
        The one environment whose records are used. By default, all.
    transform : str, default "base"
        The marker transform behind the parents' kinship: "base", "pca", "cor" or "ld".
    kinship : str, default "vanraden"
        The marker scaling: "vanraden" or "astle-balding".
    shrinkage : float, default None
        For `transform="cor"` only: the shrinkage of the marker correlations, from 0 to 1.

    Returns
    -------
    HybridPrediction

    Raises
    ------
    InputError
        `unknown_name` for an unknown trait, environment, transform or kinship; `insufficient_memory`.
    Unavailable
        `no_phenotypes`; `no_hybrid_records` if the phenotypes are not those of hybrids; `too_few_hybrids`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=24, n_markers=200, subpopulations=2, hybrids=60)
    >>> len(gpviz.predict_hybrids(data).table)
    144
    """
    data.find_trait()  # raises if there are no phenotypes
    if environment is not None and data.environments():
        environment = resolve_name(environment, data.environments(), "environment")
    features = build_features(data.genotypes, transform, kinship=kinship, shrinkage=shrinkage)
    trait_names = track_progress(resolve_names(traits, data.traits, "trait"), "Predicting hybrids")
    return concatenate_predictions([_predict_trait(data, trait, environment, features) for trait in trait_names])


def concatenate_predictions(parts: Sequence[HybridPrediction]) -> HybridPrediction:
    """Combine `parts`, which are for different traits or environments of one dataset."""
    table, parents, fits = (
        pd.concat([getattr(part, name) for part in parts], ignore_index=True) for name in ("table", "parents", "fits")
    )
    return replace(parts[0], table=table, parents=parents, fits=fits)


@cached
def _predict_trait(data: Dataset, trait: str, environment: str | None, features: Features) -> HybridPrediction:
    trial = build_hybrid_trial(data, trait, environment, features)
    pools, line_ids, key = trial.pools, data.line_ids, {"trait": trait, "environment": environment or "all"}
    pairs = pools.list_combinations()
    require_memory(_BYTES_PER_ROW * len(pairs), f"A table of {len(pairs):,} hybrids")
    fit = fit_combining_abilities(pools, trial.pairs, trial.records)
    gca, sca = fit.predict_gca(), fit.predict_sca(pairs)
    tested_indices, values = trial.records.line_means()
    tested_pairs, codes = trial.pairs[tested_indices], pools.encode_pairs(pairs)
    hybrid_counts = np.bincount(tested_pairs.ravel(), minlength=data.n_lines)
    known_ids = pd.Series(trial.hybrid_ids).groupby(pools.encode_pairs(trial.pairs)).first().reindex(codes)
    first_ids, second_ids = (line_ids.to_numpy()[parents] for parents in pairs.T)
    prediction = fit.mean + gca[pairs].sum(axis=1) + sca
    table = {
        "line": np.where(known_ids.isna(), first_ids + " x " + second_ids, known_ids),
        "parent1": first_ids,
        "parent2": second_ids,
        **key,
        "prediction": prediction,
        "reliability": fit.compute_hybrid_reliability(pairs),
        "genotypic_value": prediction,
        "gca1": gca[pairs[:, 0]],
        "gca2": gca[pairs[:, 1]],
        "sca": sca,
        "observed": pd.Series(values).groupby(pools.encode_pairs(tested_pairs)).mean().reindex(codes).to_numpy(),
        "tested_parents": (hybrid_counts[pairs] > 0).sum(axis=1),
    }
    parent_means = pd.Series(values.repeat(2)).groupby(tested_pairs.ravel()).mean()
    parents = {
        "line": line_ids,
        **key,
        "pool": np.where(np.isin(np.arange(data.n_lines), pools.members[0]), 1, 2),
        "gca": gca,
        "reliability": fit.compute_gca_reliability(),
        "tested_hybrids": hybrid_counts,
        "observed": parent_means.reindex(range(data.n_lines)).to_numpy(),
    }
    record_variances = {name: fit.reml_fit.components[name].record_variance for name in (*pools.gca_names, SCA)}
    statistics = {
        "tested_hybrids": len(tested_indices),
        "mean": fit.mean,
        "h2": fit.reml_fit.heritability,
        "sca_share": record_variances[SCA] / (sum(record_variances.values()) or 1),
    }
    return HybridPrediction(
        table=pd.DataFrame(table),
        parents=pd.DataFrame(parents),
        fits=pd.DataFrame([key | statistics | fit.reml_fit.variances]),
        skipped_hybrids=tuple(trial.skipped_ids),
    )
