"""The rates of primitive operations, from which every runtime estimate is computed.

A cost model counts operations and prices them here. The rates are rough single-core timings. They are constants, not
measurements of the current machine, because they also select solvers and the report's number of repeats.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Rate(NamedTuple):
    """The seconds that one operation takes, as a cubic polynomial in its size."""

    constant: float = 0.0
    linear: float = 0.0
    quadratic: float = 0.0
    cubic: float = 0.0

    def estimate_seconds(self, size: float = 1) -> float:
        """Return the duration in seconds of one operation of `size`."""
        size = float(size)  # the cube of a NumPy integer can overflow
        return self.constant + self.linear * size + self.quadratic * size**2 + self.cubic * size**3


# Passes over arrays. The size is the number of elements read.
GENOTYPE_PASS = Rate(linear=2.5e-9)
FLOAT_PASS = Rate(linear=8e-9)

# Dense linear algebra. The size is the number of multiply-adds, or m·k² for an m x k decomposition.
MATRIX_PRODUCT = Rate(linear=1e-11)
RANK_ONE_UPDATES = Rate(linear=2e-10)
THIN_SVD = Rate(linear=2e-10)
BLOCK_WHITENING = Rate(linear=4e-10)

# Decompositions and REML fits. The size is the order of the matrix.
EIGENDECOMPOSITION = Rate(3e-3, cubic=1.2e-10)
LEADING_EIGENPAIRS = Rate(quadratic=1.2e-7)
LD_WEIGHT_SOLVE = Rate(5e-3, quadratic=4e-8, cubic=6e-12)
SCAFFOLD_WEIGHT_SOLVE = Rate(4e-5, cubic=2e-9)
KERNEL_SCORE = Rate(5e-4, quadratic=1.5e-8, cubic=5e-11)
EIGEN_REML = Rate(4e-4, quadratic=7e-8, cubic=1.3e-10)
BIVARIATE_SPECTRAL_REML = Rate(0.013, quadratic=3e-8)  # two fits; the size is the number of lines
BIVARIATE_DENSE_REML = Rate(0.018, quadratic=2e-7, cubic=1e-10)  # two fits; the size is the number of records
TWO_STAGE_REML = Rate(0.03, quadratic=1e-6, cubic=2e-10)  # with stage 1; the size is the number of lines
CHOLESKY_REML = Rate(0.04, quadratic=3e-8, cubic=2.4e-11)
SHARED_REML_SETUP = Rate(1e-3, quadratic=1.2e-7, cubic=5e-10)
SHARED_REML_SUBSET = Rate(2e-4, quadratic=1.3e-7, cubic=2e-10)  # the size is the number of held-out lines
SHARED_CHOLESKY_SETUP = Rate(0.05, quadratic=1e-7, cubic=9e-11)
SHARED_CHOLESKY_SUBSET = Rate(2e-3, quadratic=1e-7, cubic=4e-11)  # the size is the number of held-out lines
LOCO_DECOMPOSITIONS = Rate(0.03, cubic=5e-9)  # one for each left-out chromosome

# Model fits. The size is the number of training lines x features, unless stated.
KERNEL_COMPILATION = Rate(1.0)  # loading the numba kernels
GIBBS_SWEEP = Rate(2e-5, linear=7e-11)
REGRESSION_TREE = Rate(linear=3e-9)
FEATURE_TEST = Rate(5e-7, linear=8e-9, quadratic=4e-11)  # one feature; the size is the number of training lines
EXTERNAL_FIT = Rate(0.01, linear=1e-7)
FIT_SCORING = Rate(5e-4)

# Field trials and LD curves. The size is the number of plot records, or of chromosomes.
TRIAL_FIT = Rate(0.05, linear=4e-5)
SPATIAL_TRIAL_FIT = Rate(0.1, linear=9e-4)
MULTI_ENVIRONMENT_SPATIAL_FIT = Rate(0.5, linear=4e-3)  # more terms, fitted again under unequal error variances
LD_CURVE_FIT = Rate(0.05, linear=5e-3)

# Training-set samplers.
RANDOM_DRAW = Rate(1e-3)
GREEDY_STEP = Rate(1e-4, quadratic=6e-10)  # the size is the number of lines
DISTANCE_SCAN = Rate(5e-4, linear=1e-8)  # the size is the number of distances read


def estimate_reml_seconds(n_lines: int, rank: float = math.inf, *, use_cholesky: bool = False) -> float:
    """Estimate the seconds of one single-kernel REML fit on `n_lines` lines.

    A kernel whose `rank` is under `n_lines` is first reduced to its `rank` x `rank` Gram matrix.
    """
    order = min(n_lines, rank)
    seconds = (CHOLESKY_REML if use_cholesky else EIGEN_REML).estimate_seconds(order)
    if order < n_lines:
        seconds += 4 * GENOTYPE_PASS.estimate_seconds(n_lines * order)
        seconds += MATRIX_PRODUCT.estimate_seconds(n_lines * order**2)
    return seconds


def estimate_shared_cholesky_seconds(n_lines: int, train_sizes: Iterable[int]) -> float:
    """Estimate the seconds of REML fits on subsets of `n_lines` lines that share a few inverses."""
    return SHARED_CHOLESKY_SETUP.estimate_seconds(n_lines) + sum(
        SHARED_CHOLESKY_SUBSET.estimate_seconds(n_lines - size) + MATRIX_PRODUCT.estimate_seconds(100 * n_lines**2)
        for size in train_sizes
    )


def estimate_shared_reml_seconds(n_lines: int, train_sizes: Iterable[int]) -> float:
    """Estimate the seconds of REML fits on subsets of `n_lines` lines that share one decomposition."""
    held_out_counts = (n_lines - size for size in train_sizes)
    return SHARED_REML_SETUP.estimate_seconds(n_lines) + sum(
        SHARED_REML_SUBSET.estimate_seconds(count) + FLOAT_PASS.estimate_seconds(n_lines * count)
        for count in held_out_counts
    )
