"""Prediction from the QTL detected in the training set, alone or with a polygenic term."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gpviz.association.loco import GENOME_WIDE_LEVEL, clump_markers, find_significant_markers
from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.core.names import to_name_list
from gpviz.core.records import Records
from gpviz.errors import InputError
from gpviz.kernels.additive import compute_cross_product, compute_kinship_matrix, compute_marker_weights
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed.covariance import FeatureVariances
from gpviz.mixed.errors import ConvergenceError
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel, RandomTerm
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.two_stage import fit_two_stage
from gpviz.models.base import Model
from gpviz.models.coverage import get_feature_coverage
from gpviz.models.feature_source import ArrayFeatures
from gpviz.models.fit import Fit
from gpviz.models.gblup import (
    GBLUP,
    compute_kernel_coefficients,
    fit_kernel_blup,
    get_reml_diagnostics,
    predict_all_lines,
)
from gpviz.models.predictors import LinearPredictor
from gpviz.transforms.features import Features

QTL_WINDOW_HALF_WIDTH = {"cM": 20.0, "bp": 2e6}
"""The distance on each side of a QTL within which markers are excluded from the polygenic term, by map unit."""

_ARRAY_KINSHIP = "vanraden"


@dataclass
class QTL(Model):
    """A model in which each QTL from a leave-one-chromosome-out scan is a random effect with its own variance.

    `genes` names markers that are always included. `level` is the scan's genome-wide significance level. The columns
    of a plain array are treated as unplaced markers named x0, x1, and so on.
    """

    genes: Sequence[str] = ()
    level: float = GENOME_WIDE_LEVEL

    supports_weights = True
    batch_size = 12
    uses_features = False
    is_linear = True
    has_polygenic_term: ClassVar[bool] = False

    def estimate_kernel_bytes(self, n_lines: int, n_train: int, n_features: int) -> float:
        return 16 * n_lines**2 + super().estimate_kernel_bytes(n_lines, n_train, n_features)

    def fit_sets(self, features: Any, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        if isinstance(features, ArrayFeatures):
            genotypes, kinship = _convert_to_genotypes(features.values)[0], _ARRAY_KINSHIP
        else:
            genotypes, kinship = features.genotypes, features.kinship
        mean_sets = [_average_by_line(records) for records in sets]
        detected_qtl = self._detect_qtl(genotypes, kinship, mean_sets)
        for records, means, qtl in zip(sets, mean_sets, detected_qtl, strict=True):
            if reason := means.unusable_reason:
                yield Fit.create_undefined(genotypes.n_lines, reason, qtl=())
            else:
                coverage = get_feature_coverage(features) if reliability else None
                fit = self._fit_set(genotypes, kinship, qtl, records, means, coverage)
                yield fit.add_diagnostics(**_get_qtl_diagnostics(genotypes, qtl))

    def fit_predictor(self, X: FloatArray, records: Records) -> LinearPredictor:
        """Estimate the effect of each column of `X`. With no QTL and no polygenic term, predict the mean of `y`."""
        genotypes, dosage_scale = _convert_to_genotypes(X)
        [qtl] = self._detect_qtl(genotypes, _ARRAY_KINSHIP, [records])
        diagnostics = _get_qtl_diagnostics(genotypes, qtl)
        if not len(qtl):
            if not self.has_polygenic_term:
                return LinearPredictor(np.zeros(X.shape[1]), float(records.y.mean()), diagnostics)
            predictor = GBLUP().fit_predictor(X, records)
            return replace(predictor, diagnostics=predictor.diagnostics | diagnostics)
        reml_fit = self._fit_variances(genotypes, _ARRAY_KINSHIP, qtl, records)
        effect_variances = np.zeros(genotypes.n_markers)
        if self.has_polygenic_term:  # the markers are unplaced, so this term excludes only the QTL themselves
            effect_variances += reml_fit.variances["polygenic"] * compute_marker_weights(genotypes, _ARRAY_KINSHIP)
        effect_variances[qtl] = reml_fit.components["qtl"].variances / _compute_dosage_sds(genotypes, qtl, records) ** 2
        feature_means = X.mean(axis=0)
        effects = dosage_scale**2 * effect_variances * (reml_fit.dual_coefficients @ (X - feature_means))
        intercept = float(reml_fit.fixed_effects[0] - feature_means @ effects)
        return LinearPredictor(effects, intercept, get_reml_diagnostics(reml_fit) | diagnostics)

    def fit_effects(self, features: Features, records: Records) -> FloatArray:
        genotypes, kinship, means = features.genotypes, features.kinship, _average_by_line(records)
        [qtl] = self._detect_qtl(genotypes, kinship, [means])
        variances = compute_marker_weights(genotypes, kinship) * self.has_polygenic_term
        if len(qtl):
            reml_fit = self._fit_variances(genotypes, kinship, qtl, means)
            kernel, variances = reml_fit.build_genetic_kernel(), variances * reml_fit.variances.get("polygenic", 0)
            variances[_find_linked_markers(genotypes, qtl)] = 0
            variances[qtl] = reml_fit.components["qtl"].variances / _compute_dosage_sds(genotypes, qtl, means) ** 2
        else:
            kernel = compute_kinship_matrix(genotypes, kinship)
        coefficients = compute_kernel_coefficients(fit_two_stage(kernel, records))
        return variances * np.concatenate([coefficients @ block for _, block in genotypes.iter_blocks()])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # With as few features as in scikit-learn's benchmark, the scan's kinship absorbs the QTL and none is detected.
        tags.regressor_tags.poor_score = not self.has_polygenic_term
        return tags

    def _detect_qtl(self, genotypes: Genotypes, kinship: str, mean_sets: Sequence[Records]) -> Iterator[IntArray]:
        """Yield the marker indices of `genes` and of the significant peaks for each set of line means.

        Sets with the same lines and weights share one scan. An unusable set gets no indices.
        """
        gene_indices = self._locate_genes(genotypes)
        significant_markers: dict[int, IntArray] = {}
        for index, means in enumerate(mean_sets):
            if means.unusable_reason:
                yield gene_indices[:0]
                continue
            if index not in significant_markers:
                traits = {
                    other_index: other.y
                    for other_index, other in enumerate(mean_sets)
                    if np.array_equal(other.line, means.line)
                    and np.array_equal(other.get_weights(), means.get_weights())
                    and np.ptp(other.y)
                }
                scans = find_significant_markers(
                    genotypes, means.line, list(traits.values()), kinship, self.level, means.weights
                )
                significant_markers.update(zip(traits, scans, strict=True))
            ranked_markers = pd.unique(np.concatenate([gene_indices, significant_markers[index]]))
            yield clump_markers(genotypes, means.line, ranked_markers, len(gene_indices))

    def _locate_genes(self, genotypes: Genotypes) -> IntArray:
        """Return the marker index of each distinct name in `genes`."""
        names = pd.Index(to_name_list(self.genes), dtype=object).unique()
        marker_indices = genotypes.markers.index.get_indexer(names)
        if unknown_names := list(names[marker_indices < 0]):
            raise InputError(
                "unknown_genes",
                t"The genes {unknown_names:items} are not among the polymorphic markers that passed the filters. "
                t"`genes` must list marker names, such as '{genotypes.markers.index[0]}'.",
            )
        return marker_indices

    def _fit_set(
        self,
        genotypes: Genotypes,
        kinship: str,
        qtl: IntArray,
        records: Records,
        means: Records,
        coverage: float | None,
    ) -> Fit:
        """Estimate the relative variances from the line `means`, and predict every line from `records`.

        Reliabilities are computed if the marker `coverage` is given.
        """
        if not len(qtl):
            if not self.has_polygenic_term:
                return Fit.create_undefined(genotypes.n_lines, "no QTL found")
            kernel = compute_kinship_matrix(genotypes, kinship)
            return fit_kernel_blup(kernel, records, reliability=coverage is not None, coverage=coverage or 0)
        try:
            reml_fit = self._fit_variances(genotypes, kinship, qtl, means)
        except ConvergenceError:
            return Fit.create_undefined(genotypes.n_lines, "REML did not converge")
        if not reml_fit.heritability:
            return Fit.create_undefined(genotypes.n_lines, "the QTL explain no variance")
        if coverage is None:
            if records.environment is None and len(means) == len(records):
                return predict_all_lines(reml_fit)
            return fit_kernel_blup(reml_fit.build_genetic_kernel(), records)
        if not self.has_polygenic_term:  # the QTL carry only a part of what the markers carry
            marker_fit = fit_reml(MixedModel.from_kernel(means, compute_kinship_matrix(genotypes, kinship)))
            coverage *= reml_fit.heritability / max(marker_fit.heritability, reml_fit.heritability)
        return fit_kernel_blup(reml_fit.build_genetic_kernel(), records, reliability=True, coverage=coverage)

    def _fit_variances(self, genotypes: Genotypes, kinship: str, qtl: IntArray, means: Records) -> MixedModelFit:
        """Fit one variance for each marker in `qtl`, and one for any polygenic term, to the line `means`."""
        standardized_dosages = genotypes.block(qtl) / _compute_dosage_sds(genotypes, qtl, means)
        terms = [RandomTerm("qtl", LowRankKernel.from_factor(standardized_dosages), covariance=FeatureVariances())]
        if self.has_polygenic_term:
            background_kinship = _compute_kinship_excluding(genotypes, kinship, _find_linked_markers(genotypes, qtl))
            terms.insert(0, RandomTerm("polygenic", background_kinship))
        return fit_reml(MixedModel(means, terms))


@dataclass
class QGBLUP(QTL):
    """The QTL model plus GBLUP on the markers outside the QTL windows. It equals GBLUP if no QTL is detected."""

    has_polygenic_term: ClassVar[bool] = True


def _average_by_line(records: Records) -> Records:
    """Return one record for each line: its weighted mean, with the sum of its weights if `records` has weights."""
    lines, means = records.line_means()
    return Records(
        lines, means, weights=None if records.weights is None else np.bincount(records.line, records.weights)[lines]
    )


def _get_qtl_diagnostics(genotypes: Genotypes, qtl: IntArray) -> dict[str, Any]:
    return {"qtl": tuple(genotypes.markers.index[qtl]), "n_qtl": len(qtl)}


def _compute_dosage_sds(genotypes: Genotypes, qtl: IntArray, means: Records) -> FloatArray:
    """Compute the standard deviation of each marker in `qtl` over the lines of `means`, with a floor of 0.001."""
    return np.maximum(genotypes.block(qtl)[means.line].std(axis=0), 1e-3)


def _find_linked_markers(genotypes: Genotypes, qtl: IntArray) -> IntArray:
    """Return the indices of the markers in `qtl`, and of those within `QTL_WINDOW_HALF_WIDTH` of one."""
    chromosomes, positions = genotypes.markers["chromosome"].array.codes, genotypes.markers["position"].to_numpy()
    half_width = QTL_WINDOW_HALF_WIDTH[genotypes.map_unit]
    is_linked = np.zeros(genotypes.n_markers, dtype=bool)
    is_linked[qtl] = True
    for index in qtl:
        is_linked |= (chromosomes == chromosomes[index]) & (np.abs(positions - positions[index]) <= half_width)
    return np.flatnonzero(is_linked)


def _compute_kinship_excluding(genotypes: Genotypes, kinship: str, marker_indices: IntArray) -> FloatArray:
    """Compute the kinship matrix without the contribution of `marker_indices`, and without rescaling it."""
    weights = compute_marker_weights(genotypes, kinship)
    if 2 * len(marker_indices) < genotypes.n_markers:
        return compute_kinship_matrix(genotypes, kinship) - compute_cross_product(genotypes, weights, marker_indices)
    weights[marker_indices] = 0
    return compute_cross_product(genotypes, weights)


def _convert_to_genotypes(values: FloatArray) -> tuple[Genotypes, float]:
    """Shift the columns of `values` and scale them to dosages from 0 to 2. Return those, and the common scale."""
    shifted = values - values.min(axis=0)
    value_range = shifted.max() or 1
    line_ids, marker_names = [str(i) for i in range(len(values))], [f"x{j}" for j in range(values.shape[1])]
    return Genotypes.from_array(np.round(2 * shifted / value_range, 6), line_ids, marker_names), 2 / value_range
