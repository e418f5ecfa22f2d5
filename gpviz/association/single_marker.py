"""Mixed-model tests of one marker at a time, with the variances fixed at those of the null model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from gpviz.association.scan_design import ScanDesign
from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.storage import Kernel
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel
from gpviz.mixed.spectrum import Spectrum
from gpviz.runtime.progress import track_stage

MIN_MAF = 0.05
_MIN_RESIDUAL_SHARE = 1e-6  # of a marker's sum of squares; under it, the marker is aliased with the fixed effects


@dataclass(frozen=True, eq=False)
class MarkerTests:
    """The estimates of a scan, traits x markers, with NaN for a marker that was not tested."""

    effects: FloatArray  # of one more copy of the counted allele
    standard_errors: FloatArray
    df: int  # of the t statistics

    @classmethod
    def create_empty(cls, n_traits: int, n_markers: int, df: int) -> Self:
        """Create estimates that are all NaN."""
        return cls(np.full((n_traits, n_markers), np.nan), np.full((n_traits, n_markers), np.nan), df)

    def compute_p_values(self, marker_indices: IntArray | slice = slice(None)) -> FloatArray:
        """Compute the two-sided p-values at `marker_indices`, from a t distribution."""
        t_statistics = np.abs(self.effects[:, marker_indices] / self.standard_errors[:, marker_indices])
        return np.maximum(2 * stdtr(self.df, -t_statistics), 1e-300)


def find_testable_markers(genotypes: Genotypes) -> BoolArray:
    """Return the mask of the markers that vary in `genotypes` and have a MAF above `MIN_MAF`."""
    return (genotypes.maf > MIN_MAF) & (genotypes.stats.sum_squares > 0)


class _NullFit(NamedTuple):
    """The model without a marker for one standardized trait, in the coordinates where P is diagonal."""

    projector_diagonal: FloatArray
    py: FloatArray
    ypy: float
    trait_sd: float


def _fit_null_model(kernel: Kernel, spectrum: Spectrum, design: ScanDesign, y: FloatArray) -> _NullFit:
    trait_sd = y.std()
    y = (y - y.mean()) / trait_sd
    fit = fit_reml(MixedModel.from_kernel(replace(design.records, y=y), kernel), spectrum=spectrum)
    diagonal, rotated = 1 / (spectrum.coordinate_values + fit.variance_ratio), spectrum.rotate_columns(y)
    return _NullFit(
        diagonal.astype(np.float32), (diagonal * rotated).astype(np.float32), diagonal @ rotated**2, trait_sd
    )


def run_marker_tests(
    tests: MarkerTests,
    genotypes: Genotypes,
    design: ScanDesign,
    marker_indices: IntArray,
    responses: Sequence[FloatArray],
    kernel: Kernel,
    spectrum: Spectrum,
) -> None:
    """Fill `tests` at `marker_indices`. `responses`, `kernel` and its `spectrum` refer to `design`.

    With a = (x'Py)² / x'Px, F = a / ((y'Py - a) / df). Each marker is rotated once for all responses. A marker that
    is aliased with the fixed effects is not tested.
    """
    null_fits = [_fit_null_model(kernel, spectrum, design, y) for y in responses]
    spectrum, df = spectrum.to_float32(), tests.df
    chunk_size = min(2048, 2**35 // (spectrum.vectors.size + 1) + 128)
    with track_stage("Testing markers", len(marker_indices)) as progress:
        for chunk in genotypes.iter_index_chunks(marker_indices, chunk_size=chunk_size):
            block = design.take_record_rows(genotypes.block(chunk, dtype=np.float32))
            rotated = spectrum.rotate_columns(block)
            squares = rotated * rotated
            if not design.is_plain:
                squares[:, squares.sum(axis=0) < _MIN_RESIDUAL_SHARE * np.square(block).sum(axis=0)] = np.nan
            for trait_index, (projector_diagonal, py, ypy, trait_sd) in enumerate(null_fits):
                xpy, xpx = (py @ rotated).astype(float), (projector_diagonal @ squares).astype(float)
                residual_sums = np.maximum(ypy - xpy**2 / xpx, 1e-7 * ypy)
                tests.effects[trait_index, chunk] = trait_sd * xpy / xpx
                tests.standard_errors[trait_index, chunk] = trait_sd * np.sqrt(residual_sums / df / xpx)
            progress.advance(len(chunk))
