"""The expected reliability of a multi-environment trial: in closed form, and updated one plot at a time.

A cell is a line in an environment. The cells' genetic values have covariance K ⊗ G, and each environment has an
unknown mean. A plot observes one cell with an independent error.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import solve_triangular

from gpviz.core.arrays import BoolArray, FloatArray
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import check_cancelled

_INTERCEPT_VARIANCE_RATIO = 1e4  # to the phenotypic variance, which makes the prior of an environment's mean diffuse


@dataclass(frozen=True, eq=False)
class TrialModel:
    """The known covariances of a planned trial. A design is a lines x environments mask of its plots."""

    kernel: FloatArray  # K
    covariance: FloatArray  # G
    error_variances: FloatArray  # of one plot in each environment
    targets: FloatArray  # environments x targets: the linear combinations of a line's cells that are to be predicted

    @cached_property
    def intercept_variances(self) -> FloatArray:
        """The prior variance of each environment's mean."""
        return _INTERCEPT_VARIANCE_RATIO * (self.covariance.diagonal() + self.error_variances)

    @cached_property
    def target_precisions(self) -> FloatArray:
        """The reciprocal of the prior variance of each target of each line; 0 if that variance is 0."""
        variances = np.outer(self.kernel.diagonal(), (self.targets * (self.covariance @ self.targets)).sum(axis=0))
        return 1 / np.where(variances > 1e-12 * variances.max(), variances, np.inf)

    def build_plot_covariance(self, design: BoolArray) -> FloatArray:
        """Build the covariance matrix of the plots of `design`, in the order of `design.nonzero()`."""
        lines, environments = design.nonzero()
        matrix = self.kernel[np.ix_(lines, lines)] * self.covariance[np.ix_(environments, environments)]
        matrix += np.diag(self.intercept_variances)[np.ix_(environments, environments)]
        matrix.flat[:: len(lines) + 1] += self.error_variances[environments]
        return matrix

    def compute_reliabilities(self, design: BoolArray) -> FloatArray:
        """Compute the expected reliability of each target of each line under `design`."""
        lines, environments = design.nonzero()
        factor, columns = np.linalg.cholesky(self.build_plot_covariance(design)), []
        for scales in (self.covariance @ self.targets)[environments].T:
            check_cancelled()
            whitened = solve_triangular(factor, self.kernel[lines] * scales[:, None], lower=True, check_finite=False)
            columns.append(np.square(whitened).sum(axis=0))
        return np.column_stack(columns) * self.target_precisions

    def predict_cells(self, design: BoolArray, values: FloatArray) -> FloatArray:
        """Return the BLUP of every cell from those of the lines x environments `values` that are in `design`."""
        dual_coefficients = np.zeros(design.shape)
        centered = values - np.where(design, values, 0).sum(axis=0) / np.maximum(design.sum(axis=0), 1)
        dual_coefficients[design] = np.linalg.solve(self.build_plot_covariance(design), centered[design])
        return self.kernel @ dual_coefficients @ self.covariance


class PosteriorState(NamedTuple):
    """All that an update changes, apart from the rows that it appends. The arrays are never modified in place."""

    design: BoolArray
    update_count: int
    reliability: float  # the mean over lines and targets
    variances: FloatArray  # the predictive variance of a new plot in each cell
    squared_covariances: FloatArray  # of each cell with all targets, weighted to the scale of `reliability`


class TrialPosterior:
    """The posterior covariance, stored as the prior minus one signed rank-1 update for each added or removed plot.

    An update costs O(cells x updates), and no cells x cells matrix is formed. Restoring `state` undoes updates.
    """

    def __init__(self, model: TrialModel, max_updates: int) -> None:
        K, G = model.kernel, model.covariance
        require_memory(8 * max_updates * (len(K) + 1) * len(G), f"An allocation of {len(K):,} lines")
        self.model, self.max_updates = model, max_updates
        self._weights = model.target_precisions / model.target_precisions.size
        self._updates = np.empty((max_updates, len(K) + 1, len(G)))  # the last row is for the environments' means
        self._coefficients = np.empty(max_updates)
        self.state = PosteriorState(
            design=np.zeros((len(K), len(G)), dtype=bool),
            update_count=0,
            reliability=0.0,
            variances=np.outer(K.diagonal(), G.diagonal()) + model.intercept_variances + model.error_variances,
            squared_covariances=K**2 @ self._weights @ np.square(G @ model.targets).T,
        )

    def compute_gains(self) -> FloatArray:
        """Compute the increase in `state.reliability` from a new plot in each cell."""
        return self.state.squared_covariances / self.state.variances

    def toggle_plot(self, line: int, environment: int) -> None:
        """Add the plot of `line` in `environment`, or remove it if the design has it."""
        model, state, cell = self.model, self.state, (line, environment)
        updates, coefficients = self._updates[: state.update_count], self._coefficients[: state.update_count]
        # Removing a plot is equivalent to adding one with the negative of its error variance.
        coefficient = 1 / (state.variances[cell] - 2 * state.design[cell] * model.error_variances[environment])
        column = -np.tensordot(coefficients * (updates[:, line, environment] + updates[:, -1, environment]), updates, 1)
        column[:-1] += np.outer(model.kernel[line], model.covariance[environment])
        column[-1, environment] += model.intercept_variances[environment]
        plot_covariances = column[:-1] + column[-1]
        weighted = (column[:-1] @ model.targets * self._weights) @ model.targets.T
        gain = coefficient * np.vdot(weighted, column[:-1])
        projections = updates.reshape(len(updates), column.size)[:, : weighted.size] @ weighted.ravel()
        correction = np.tensordot(coefficients * projections, updates, 1)
        products = model.kernel @ weighted @ model.covariance - correction[:-1] - correction[-1]
        self._updates[state.update_count], self._coefficients[state.update_count] = column, coefficient
        design = state.design.copy()
        design[cell] ^= True
        self.state = PosteriorState(
            design,
            state.update_count + 1,
            state.reliability + gain,
            state.variances - coefficient * plot_covariances**2,
            state.squared_covariances + coefficient * plot_covariances * (gain * plot_covariances - 2 * products),
        )
