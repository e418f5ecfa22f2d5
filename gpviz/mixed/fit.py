"""The entry point for REML: `fit_reml`, its batch form, and the choice of a solver."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, get_args

import numpy as np

from gpviz.errors import resolve_name
from gpviz.kernels.storage import LowRankKernel
from gpviz.mixed.errors import ConvergenceError, UnsupportedModelError
from gpviz.mixed.model import Capability, MixedModel
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.solvers.average_information import AverageInformationSolver
from gpviz.mixed.solvers.base import Solver, SolverHints
from gpviz.mixed.solvers.cholesky import CholeskySolver
from gpviz.mixed.solvers.factor_analytic import FactorAnalyticSolver
from gpviz.mixed.solvers.monte_carlo import MonteCarloSolver
from gpviz.mixed.solvers.shared import SharedSolver, group_compatible_models
from gpviz.mixed.solvers.shared_cholesky import fit_shared_cholesky
from gpviz.mixed.solvers.sparse import SparseSolver
from gpviz.mixed.solvers.spectral import SpectralSolver
from gpviz.mixed.solvers.tridiagonal import TridiagonalSolver
from gpviz.mixed.spectrum import Spectrum
from gpviz.runtime.costs import estimate_reml_seconds, estimate_shared_cholesky_seconds, estimate_shared_reml_seconds
from gpviz.runtime.progress import check_cancelled

type Purpose = Literal["prediction", "reliability", "likelihood", "gcv", "projection"]

_PURPOSES: dict[str, Purpose] = {purpose: purpose for purpose in get_args(Purpose.__value__)}

CHOLESKY_THRESHOLD = 800
"""The number of records above which Cholesky factorizations are faster than an eigendecomposition."""

_CHOLESKY_LIKELIHOOD_THRESHOLD = 1500  # the same, against a tridiagonalization

MAX_EXACT_RECORDS, MAX_EXACT_STRATA = 1500, 60
"""The largest factor-analytic model that is fitted by exact REML rather than by Monte Carlo REML."""

_FACTOR_ANALYTIC, _MONTE_CARLO = FactorAnalyticSolver(), MonteCarloSolver()
_SPECTRAL, _CHOLESKY, _TRIDIAGONAL = SpectralSolver(), CholeskySolver(), TridiagonalSolver()
_SHARED, _SPARSE, _AVERAGE_INFORMATION = SharedSolver(), SparseSolver(), AverageInformationSolver()

SOLVERS: dict[str, Solver] = {
    solver.name: solver
    for solver in (
        _SPECTRAL,
        _CHOLESKY,
        _TRIDIAGONAL,
        _SHARED,
        _SPARSE,
        _AVERAGE_INFORMATION,
        _FACTOR_ANALYTIC,
        _MONTE_CARLO,
    )
}


def fit_reml(
    model: MixedModel,
    *,
    solver: str = "auto",
    purpose: Purpose = "prediction",
    spectrum: Spectrum | None = None,
    start: MixedModelFit | None = None,
    allow_unconverged: bool = False,
) -> MixedModelFit:
    """Estimate the variance components of `model` by restricted maximum likelihood.

    Parameters
    ----------
    model : MixedModel
        The records, random terms and residual.
    solver : str, default "auto"
        A key of `SOLVERS`, or "auto" for the fastest solver that supports `model`.
    purpose : str, default "prediction"
        What the caller will read from the fit: "prediction", "reliability" (or PEV), "likelihood", "gcv" or
        "projection" (`whiten_columns`). It affects only the automatic choice of a solver; every fit offers them all.
    spectrum : Spectrum, optional
        The `decompose_kernel` of the first term for these records, so that several traits can share it.
    start : MixedModelFit, optional
        A fit with the same covariance structures, from whose `parameters` the average-information solver starts.
    allow_unconverged : bool, default False
        Whether to return the last iterate, with `converged` False, in place of raising `ConvergenceError`.

    Returns
    -------
    MixedModelFit

    Raises
    ------
    UnsupportedModelError
        `unsupported_model`, if the named solver declines `model`, or if all solvers do.
    ConvergenceError
        `reml_not_converged`, if the iterations stop before the maximum.
    InputError
        `too_few_records`, if the fixed effects leave too few degrees of freedom.
    """
    check_cancelled()
    purpose = _PURPOSES[resolve_name(purpose, _PURPOSES, "purpose")]
    hints = SolverHints(spectrum, None if start is None else start.parameters)
    if solver == "auto":
        fit = _fit_automatically(model, purpose, hints)
    else:
        fit = SOLVERS[resolve_name(solver, SOLVERS, "solver")].fit(model, hints)
    if not (fit.converged or allow_unconverged):
        raise ConvergenceError(
            "reml_not_converged",
            t"REML did not converge: the data cannot separate the variance components. Add lines.",
            solver=fit.solver,
        )
    return fit


def fit_reml_batch(
    models: Sequence[MixedModel], *, solver: str = "auto", purpose: Purpose = "prediction"
) -> Iterator[MixedModelFit]:
    """Yield `fit_reml` of each of `models`, in order.

    Models with the same kernel object, such as cross-validation folds, share one decomposition if that is faster.
    """
    shared_fits: dict[int, MixedModelFit] = {}
    is_automatic = solver == "auto" and purpose == "prediction"
    if solver == _SHARED.name or (is_automatic and all(map(_SHARED.supports_model, models))):
        for indices in group_compatible_models(models):
            group = [models[index] for index in indices]
            group_fits = _fit_group_automatically(group) if is_automatic else _fit_from_shared_spectrum(group)
            shared_fits.update({indices[position]: fit for position, fit in group_fits.items()})
    for index, model in enumerate(models):
        yield shared_fits.pop(index) if index in shared_fits else fit_reml(model, solver=solver, purpose=purpose)


def _fit_automatically(model: MixedModel, purpose: Purpose, hints: SolverHints) -> MixedModelFit:
    for solver in _rank_solvers(model, purpose, hints):
        if solver.supports_model(model):
            with suppress(UnsupportedModelError):  # a fast solver may still decline on numerical grounds
                return solver.fit(model, hints)
    return _AVERAGE_INFORMATION.fit(model, hints)


def _rank_solvers(model: MixedModel, purpose: Purpose, hints: SolverHints) -> list[Solver]:
    """List the specialized solvers that are worth trying, fastest first."""
    n_records = len(model.records)
    if Capability.FACTOR_ANALYTIC in model.required_capabilities:
        is_small = n_records <= MAX_EXACT_RECORDS and model.terms[0].covariance.n_strata <= MAX_EXACT_STRATA
        return [_FACTOR_ANALYTIC if is_small or purpose == "likelihood" else _MONTE_CARLO]
    solvers: list[Solver] = [_SPECTRAL, _SPARSE]
    if hints.spectrum is not None or purpose == "projection":
        return solvers
    if purpose in ("prediction", "reliability"):
        return [_CHOLESKY, *solvers] if n_records > CHOLESKY_THRESHOLD else solvers
    if purpose == "likelihood" and n_records > _CHOLESKY_LIKELIHOOD_THRESHOLD:
        return [_CHOLESKY, _TRIDIAGONAL, *solvers]
    return [_TRIDIAGONAL, *solvers]


def _fit_from_shared_spectrum(models: Sequence[MixedModel]) -> dict[int, MixedModelFit]:
    """Return the fits of the shared solver by index, or no fit if it declines."""
    with suppress(UnsupportedModelError):
        return dict(enumerate(_SHARED.fit_batch(models)))
    return {}


def _fit_group_automatically(models: Sequence[MixedModel]) -> dict[int, MixedModelFit]:
    """Return, by index, the fits of those compatible `models` for which sharing work is estimated to be faster."""
    if len(models) <= 2:
        return {}
    n_levels = len(np.unique(np.concatenate([model.get_level_index(model.terms[0]) for model in models])))
    kernel, sizes = models[0].terms[0].kernel, [len(model.records) for model in models]
    rank = kernel.rank if isinstance(kernel, LowRankKernel) else n_levels
    separate_seconds = sum(estimate_reml_seconds(size, rank, use_cholesky=size > CHOLESKY_THRESHOLD) for size in sizes)
    spectrum_seconds = estimate_shared_reml_seconds(n_levels, sizes)
    is_cholesky_fastest = estimate_shared_cholesky_seconds(n_levels, sizes) < min(separate_seconds, spectrum_seconds)
    if min(sizes) > CHOLESKY_THRESHOLD and is_cholesky_fastest and (fits := fit_shared_cholesky(models)):
        return fits
    return _fit_from_shared_spectrum(models) if spectrum_seconds < separate_seconds else {}
