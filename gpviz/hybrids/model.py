"""The model y = Xb + GCA1 + GCA2 + SCA + e, whose covariances come from the parents' kinship alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.records import Records
from gpviz.errors import Unavailable
from gpviz.hybrids.pools import SCA, ParentPools, list_hybrid_parents
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel, RandomTerm
from gpviz.mixed.result import MixedModelFit
from gpviz.prepare.stage_one import estimate_lines
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_progress
from gpviz.transforms.features import Features

MIN_HYBRIDS = 6
_PAIRS_PER_CHUNK = 512


@dataclass(frozen=True, eq=False)
class HybridTrial:
    """The hybrids whose parents are both genotyped, and their stage-1 values of one trait."""

    pools: ParentPools
    hybrid_ids: pd.Index
    pairs: IntArray  # hybrids x 2: the line indices of the parents
    records: Records  # `records.line` indexes `hybrid_ids`
    skipped_ids: pd.Index  # the hybrids with a parent that is not genotyped


def build_hybrid_trial(data: Dataset, trait: str, environment: str | None, features: Features) -> HybridTrial:
    """Build the trial of `trait` in `environment`, or over all environments if that is None."""
    parents = list_hybrid_parents(data)
    is_usable = (parents >= 0).all(axis=1).to_numpy()
    hybrid_ids, pairs = parents.index[is_usable], parents.to_numpy()[is_usable]
    records = estimate_lines(data, trait, environments=environment).build_records(hybrid_ids)
    if (hybrid_count := len(np.unique(records.line))) < MIN_HYBRIDS or records.unusable_reason:
        raise Unavailable(
            "too_few_hybrids",
            t"'{trait}' needs varying values for at least {MIN_HYBRIDS} hybrids whose parents are both genotyped, "
            t"got {hybrid_count:count hybrid}. Add records, or the genotypes of the parents.",
        )
    pools = ParentPools.from_pairs(features.kernel(), pairs)
    return HybridTrial(pools, hybrid_ids, pairs, records, parents.index[~is_usable])


@dataclass(frozen=True, eq=False)
class CombiningAbilityFit:
    """The REML fit of general (GCA) and specific (SCA) combining abilities."""

    pools: ParentPools
    record_pairs: IntArray  # records x 2
    reml_fit: MixedModelFit

    @property
    def mean(self) -> float:
        """The expected mean of all combinations."""
        return float(self.reml_fit.fixed_effects[0])

    def _compute_gca_covariance(self) -> tuple[FloatArray, FloatArray]:
        """Compute the covariance of each line's GCA with each record, and the variance of each line's GCA."""
        pools, variances = self.pools, np.empty(len(self.pools.kernel))
        for name, members in zip(pools.gca_names, pools.members, strict=True):
            variances[members] = self.reml_fit.variances[name]
        covariance = pools.kernel[:, self.record_pairs[:, 0]] + pools.kernel[:, self.record_pairs[:, 1]]
        return variances[:, None] * covariance, variances * pools.kernel.diagonal()

    def predict_gca(self) -> FloatArray:
        """Return the BLUP of each line's GCA."""
        return self._compute_gca_covariance()[0] @ self.reml_fit.dual_coefficients

    def compute_gca_reliability(self) -> FloatArray:
        """Compute the reliability of `predict_gca`."""
        return self._compute_reliability(*self._compute_gca_covariance())

    def predict_sca(self, pairs: IntArray) -> FloatArray:
        """Return the BLUP of the SCA of each of `pairs`, from K A K for the parents x parents dual coefficients A."""
        kernel, totals = self.pools.kernel, np.zeros(self.pools.kernel.shape)
        np.add.at(totals, tuple(self.record_pairs.T), self.reml_fit.dual_coefficients)
        effects = kernel @ (totals + totals.T) @ kernel
        return self.reml_fit.variances[SCA] * effects[pairs[:, 0], pairs[:, 1]]

    def compute_hybrid_reliability(self, pairs: IntArray) -> FloatArray:
        """Compute the reliability of the sum of both GCAs and the SCA of each of `pairs`."""
        chunks = np.array_split(pairs, -(-len(pairs) // _PAIRS_PER_CHUNK))
        reliabilities = [
            self._compute_reliability(
                self._sum_components(chunk[:, None], self.record_pairs), self._sum_components(chunk, chunk)
            )
            for chunk in track_progress(chunks, "Reliabilities")
        ]
        return np.concatenate(reliabilities)

    def _sum_components(self, rows: IntArray, columns: IntArray) -> FloatArray:
        variances, covariances = self.reml_fit.variances, self.pools.compute_covariances(rows, columns)
        return sum((variances[name] * covariance for name, covariance in covariances.items()), np.zeros(()))

    def _compute_reliability(self, covariance: FloatArray, prior_variances: FloatArray) -> FloatArray:
        """Compute c'Pc divided by the prior variance for each row c of `covariance`; 0 without prior variance."""
        blup_variances = np.square(self.reml_fit.whiten_columns(covariance.T)).sum(axis=0)
        return (blup_variances / np.where(prior_variances > 0, prior_variances, np.inf)).clip(0, 1)


def fit_combining_abilities(pools: ParentPools, pairs: IntArray, records: Records) -> CombiningAbilityFit:
    """Fit GCA and SCA to `records`, whose `line` indexes `pairs`."""
    record_pairs, record_count = pairs[records.line], len(records)
    require_memory(48 * record_count**2, f"A model of {record_count:,} hybrids")
    covariances = pools.compute_covariances(record_pairs[:, None], record_pairs)
    terms = [RandomTerm(name, kernel, np.arange(record_count)) for name, kernel in covariances.items()]
    return CombiningAbilityFit(pools, record_pairs, fit_reml(MixedModel(records, terms), allow_unconverged=True))
