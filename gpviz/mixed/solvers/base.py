"""The interface that every solver implements, and what the single-kernel solvers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NoReturn

import numpy as np

from gpviz.core.arrays import IntArray
from gpviz.errors import InputError
from gpviz.kernels.storage import Kernel, scale_kernel, subset_kernel
from gpviz.mixed.design import WeightedDesign, project_out
from gpviz.mixed.errors import UnsupportedModelError
from gpviz.mixed.model import RESIDUAL, Capability, MixedModel, RandomTerm
from gpviz.mixed.result import MixedModelFit, ParameterEstimates
from gpviz.mixed.spectrum import Spectrum, decompose_kernel
from gpviz.mixed.variance_component import VarianceComponent

MIN_VARIANCE = 1e-100
"""A lower bound on profiled variances, which keeps P finite if the fixed effects fit `y` exactly."""


@dataclass(frozen=True, eq=False)
class SolverHints:
    """Earlier results that a solver may reuse. They are not part of the model, so a solver may also ignore them."""

    spectrum: Spectrum | None = None
    start: ParameterEstimates | None = None

    def get_spectrum(self, kernel: Kernel, level_index: IntArray, design: WeightedDesign) -> Spectrum:
        """Return `spectrum` after checking that it belongs to `design`, or else decompose `kernel`."""
        if self.spectrum is None:
            return decompose_kernel(kernel, level_index, design)
        if not _is_same_design(self.spectrum.design, design):
            raise InputError(
                "spectrum_mismatch", t"`spectrum` was computed for other records, fixed effects or weights."
            )
        return self.spectrum


def _is_same_design(first: WeightedDesign, second: WeightedDesign) -> bool:
    if first.basis.shape != second.basis.shape or np.abs(project_out(first.basis, second.basis)).max() > 1e-8:
        return False
    ones = np.ones(len(first.basis))
    return np.array_equal(first.scale_records(ones), second.scale_records(ones))


class Solver(ABC):
    """A REML algorithm. It receives only models whose `required_capabilities` are among its `capabilities`."""

    name: ClassVar[str]
    capabilities: ClassVar[frozenset[Capability]]

    def supports_model(self, model: MixedModel) -> bool:
        """Return True if this solver declares every capability that `model` requires."""
        return model.required_capabilities <= self.capabilities

    def fit(self, model: MixedModel, hints: SolverHints) -> MixedModelFit:
        """Fit `model`, or raise `UnsupportedModelError`."""
        self._require_support(model)
        return self._fit_model(model, hints)

    @abstractmethod
    def _fit_model(self, model: MixedModel, hints: SolverHints) -> MixedModelFit:
        """Fit a supported `model`."""

    def _require_support(self, model: MixedModel) -> None:
        if not self.supports_model(model):
            self._decline_model(sorted(model.required_capabilities - self.capabilities))

    def _decline_model(self, reasons: Iterable[str]) -> NoReturn:
        solver, reasons = self.name, list(map(str, reasons))
        raise UnsupportedModelError(
            "unsupported_model", t"The solver '{solver}' does not support a model with {reasons:items 20}."
        )


def get_kernel(term: RandomTerm) -> Kernel:
    """Return the kernel of `term`, which the caller's capabilities guarantee to exist."""
    assert term.kernel is not None
    return term.kernel


def build_record_kernel(model: MixedModel) -> Kernel:
    """Build the scaled records x records kernel of the only term of `model`, whose levels are distinct."""
    term = model.terms[0]
    return scale_kernel(subset_kernel(get_kernel(term), model.get_level_index(term)), model.design.row_scales)


def create_components(model: MixedModel, variance: float, ratio: float, scale: float) -> dict[str, VarianceComponent]:
    """Create the components of a single-kernel `model` from vg, lambda and the scale of the kernel."""
    term, variance = model.terms[0], max(variance, MIN_VARIANCE)
    return {
        term.name: VarianceComponent(np.array([[variance]]), term.kernel, variance * scale),
        RESIDUAL: VarianceComponent(np.array([[variance * ratio]]), None, variance * ratio),
    }
