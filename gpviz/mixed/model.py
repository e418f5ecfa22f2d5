"""The specification of a linear mixed model: y = Xb + sum(Z_k u_k) + e."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Self

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.errors import InputError
from gpviz.kernels.storage import Kernel, LowRankKernel
from gpviz.mixed.covariance import (
    AR1Covariance,
    Covariance,
    FactorAnalytic,
    FeatureVariances,
    KnownVariance,
    ScalarCovariance,
    StratumCovariance,
)
from gpviz.mixed.design import WeightedDesign

RESIDUAL = "residual"
"""The name of the residual among a fit's variance components."""

_SCALAR_COVARIANCE = ScalarCovariance()


class Capability(StrEnum):
    """A property of a model that a solver must declare before it receives that model."""

    WEIGHTS = auto()
    COVARIATES = auto()
    ENVIRONMENTS = auto()
    MULTIPLE_TERMS = auto()
    DENSE_KERNEL = auto()
    LOW_RANK_KERNEL = auto()
    IDENTITY_KERNEL = auto()
    REPEATED_LEVELS = auto()
    UNASSIGNED_RECORDS = auto()
    STRATUM_COVARIANCE = auto()
    FEATURE_VARIANCES = auto()
    AR1_COVARIANCE = auto()
    FACTOR_ANALYTIC = auto()
    KNOWN_RESIDUAL = auto()
    STRUCTURED_RESIDUAL = auto()


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Random effects with covariance G ⊗ K.

    Attributes
    ----------
    name : str
        The key of the term in a fit.
    kernel : ndarray, LowRankKernel or None
        K, levels x levels. It may include levels without records, which a fit then predicts. None is the identity.
    level_index : ndarray of int or None
        The level of each record, or -1 for no effect. None means `records.line`.
    covariance : Covariance
        The structure of G.
    stratum_index : ndarray of int or None
        The row of G for each record. Required if G has several rows.
    """

    name: str
    kernel: Kernel | None = None
    level_index: IntArray | None = None
    covariance: Covariance = _SCALAR_COVARIANCE
    stratum_index: IntArray | None = None


@dataclass(frozen=True, eq=False)
class Residual:
    """The errors. That of a record with weight w in stratum s has variance G[s, s] / w.

    Attributes
    ----------
    covariance : StratumCovariance
        The structure of G. With `KnownVariance`, the weights are the reciprocals of known error variances.
    stratum_index : ndarray of int or None
        The row of G for each record. Required if G has several rows.
    level_index : ndarray of int or None
        The unit, such as a plot, within which errors of different strata covary. None means independent errors.
    """

    covariance: StratumCovariance = _SCALAR_COVARIANCE
    stratum_index: IntArray | None = None
    level_index: IntArray | None = None


_SCALAR_RESIDUAL = Residual()


@dataclass(frozen=True, eq=False)
class MixedModel:
    """The response, weights and fixed effects in `records`, with random `terms` and a `residual`."""

    records: Records
    terms: Sequence[RandomTerm]
    residual: Residual = _SCALAR_RESIDUAL

    def __post_init__(self) -> None:
        names = [term.name for term in self.terms]
        if not names or len({RESIDUAL, *names}) <= len(names):
            raise InputError(
                "invalid_term_names",
                t"`terms` must be one or more terms with distinct names other than '{RESIDUAL}', got {names}.",
            )
        weights = self.records.weights
        if weights is not None and not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("invalid_weights", t"`records.weights` must be finite and positive.")
        for term in self.terms:
            _validate_strata(term.name, term)
            _validate_kernel(term)
        _validate_strata(RESIDUAL, self.residual)

    @classmethod
    def from_kernel(cls, records: Records, kernel: Kernel) -> Self:
        """Create the GBLUP model: one term, "genetic", whose levels are the lines of `kernel`."""
        return cls(records, [RandomTerm("genetic", kernel)])

    @cached_property
    def design(self) -> WeightedDesign:
        """The fixed effects and weights of `records`."""
        return WeightedDesign.from_records(self.records)

    def get_term(self, name: str | None = None) -> RandomTerm:
        """Return the term called `name`, or the first term."""
        return self.terms[0] if name is None else {term.name: term for term in self.terms}[name]

    def get_level_index(self, term: RandomTerm) -> IntArray:
        """Return the level of `term` for each record."""
        return self.records.line if term.level_index is None else term.level_index

    def get_stratum_index(self, term: RandomTerm | Residual) -> IntArray:
        """Return the stratum of `term` for each record."""
        return np.zeros(len(self.records), dtype=np.intp) if term.stratum_index is None else term.stratum_index

    def count_levels(self, term: RandomTerm) -> int:
        """Return the number of levels of `term`, including those without records."""
        if isinstance(term.covariance, AR1Covariance):
            return term.covariance.n_levels
        return int(self.get_level_index(term).max()) + 1 if term.kernel is None else len(term.kernel)

    @cached_property
    def required_capabilities(self) -> frozenset[Capability]:
        """The capabilities that a solver needs to fit this model."""
        records, residual = self.records, self.residual
        is_known = isinstance(residual.covariance, KnownVariance)
        is_scalar = is_known or isinstance(residual.covariance, ScalarCovariance)
        conditions = {
            Capability.WEIGHTS: records.weights is not None,
            Capability.COVARIATES: records.fixed_design is not None,
            Capability.ENVIRONMENTS: records.environment is not None,
            Capability.MULTIPLE_TERMS: len(self.terms) > 1,
            Capability.KNOWN_RESIDUAL: is_known,
            Capability.STRUCTURED_RESIDUAL: not is_scalar or residual.level_index is not None,
        }
        capabilities = {capability for capability, is_required in conditions.items() if is_required}
        return frozenset(capabilities.union(*map(self._list_term_capabilities, self.terms)))

    def _list_term_capabilities(self, term: RandomTerm) -> list[Capability]:
        if term.kernel is None:
            capabilities = [Capability.IDENTITY_KERNEL]
        else:
            is_low_rank = isinstance(term.kernel, LowRankKernel)
            capabilities = [Capability.LOW_RANK_KERNEL if is_low_rank else Capability.DENSE_KERNEL]
        record_counts = np.bincount(self.get_level_index(term) + 1, minlength=2)
        if record_counts[0]:
            capabilities.append(Capability.UNASSIGNED_RECORDS)
        if record_counts[1:].max() > 1:
            capabilities.append(Capability.REPEATED_LEVELS)
        if isinstance(term.covariance, FeatureVariances):
            capabilities.append(Capability.FEATURE_VARIANCES)
        elif isinstance(term.covariance, AR1Covariance):
            capabilities.append(Capability.AR1_COVARIANCE)
        elif isinstance(term.covariance, FactorAnalytic):
            capabilities.append(Capability.FACTOR_ANALYTIC)
        elif not isinstance(term.covariance, ScalarCovariance):
            capabilities.append(Capability.STRATUM_COVARIANCE)
        return capabilities


def create_field_term(name: str, field_index: IntArray, rows: FloatArray, columns: FloatArray) -> RandomTerm:
    """Create an AR1 x AR1 term from each record's field and integer position. A NaN position gives no effect."""
    level_index, grids, n_levels = np.full(len(field_index), -1), [], 0
    has_position = np.isfinite(rows + columns)
    for field_code in np.unique(field_index[has_position]):
        is_in_field = has_position & (field_index == field_code)
        row_positions, row_index = np.unique(rows[is_in_field].astype(int), return_inverse=True)
        column_positions, column_index = np.unique(columns[is_in_field].astype(int), return_inverse=True)
        level_index[is_in_field] = n_levels + row_index * len(column_positions) + column_index
        n_levels += len(row_positions) * len(column_positions)
        grids.append((row_positions, column_positions))
    return RandomTerm(name, level_index=level_index, covariance=AR1Covariance(tuple(grids)))


def _validate_strata(name: str, term: RandomTerm | Residual) -> None:
    n_strata, stratum_index = term.covariance.n_strata, term.stratum_index
    if n_strata > 1 if stratum_index is None else not 0 <= stratum_index.min() <= stratum_index.max() < n_strata:
        raise InputError(
            "invalid_strata",
            t"The covariance of '{name}' has {n_strata:count stratum/strata}, "
            t"so `stratum_index` must give each record a value from 0 to {n_strata - 1}.",
        )


def _validate_kernel(term: RandomTerm) -> None:
    name = term.name
    if isinstance(term.covariance, FeatureVariances) and not isinstance(term.kernel, LowRankKernel):
        raise InputError("invalid_kernel", t"The term '{name}' has `FeatureVariances`, which needs a `LowRankKernel`.")
    if isinstance(term.covariance, AR1Covariance) and term.kernel is not None:
        raise InputError("invalid_kernel", t"The term '{name}' has an `AR1Covariance`, so `kernel` must be None.")
