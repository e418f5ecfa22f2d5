"""The search for an allocation: greedy addition of plots, followed by exchanges."""

from collections import deque
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.environments.trial_posterior import TrialModel, TrialPosterior
from gpviz.runtime.progress import track_progress

_MAX_EXCHANGE_OPERATIONS = 5e8  # the number of exchanges tried, times cells, times plots
_MAX_EXCHANGE_PASSES = 4
_MAX_EXCHANGE_UPDATES = 600
_UPDATES_PER_EXCHANGE = 4


@dataclass(frozen=True, eq=False)
class PlotLimits:
    """The constraints on a design. A line has at most one plot in an environment."""

    budgets: IntArray  # the number of plots in each environment, checks included
    max_plots: IntArray  # for each line; for a check, the number of environments
    is_check: BoolArray

    def sample_balanced_design(self, rng: np.random.Generator) -> BoolArray:
        """Sample a design that replicates lines as equally as the feasible limits allow."""
        design = np.repeat(self.is_check[:, None], len(self.budgets), axis=1)
        for environment in np.argsort(-self.budgets, kind="stable"):
            counts = design.sum(axis=1)
            order = np.argsort(counts + rng.random(len(counts)))
            order = order[(counts < self.max_plots)[order]]
            design[order[: self.budgets[environment] - self.is_check.sum()], environment] = True
        for environment in np.repeat(np.arange(len(self.budgets)), self.budgets - design.sum(axis=0)).tolist():
            for cell in self.find_augmenting_path(design, environment):
                design[cell] ^= True
        return design

    def is_feasible(self) -> bool:
        """Return True if a design can fill `budgets`, by the Gale-Ryser condition."""
        demands = np.sort(self.budgets - self.is_check.sum())[::-1].cumsum()
        supplies = np.minimum.outer(self.max_plots[~self.is_check], np.arange(1, len(demands) + 1)).sum(axis=0)
        return bool((demands <= supplies).all())

    def find_augmenting_path(self, design: BoolArray, environment: int) -> list[tuple[int, int]]:
        """Return the cells to toggle so that `environment` gains a plot, and the other environments keep their size."""
        has_seed = design.sum(axis=1) < self.max_plots
        queue: deque[tuple[int, list[tuple[int, int]]]] = deque([(environment, [])])
        visited = {environment}
        while True:  # a path exists if `is_feasible`
            current, path = queue.popleft()
            if (is_available := has_seed & ~design[:, current]).any():
                return [*path, (int(is_available.argmax()), current)]
            for source in set(range(len(self.budgets))) - visited:
                if (is_movable := design[:, source] & ~design[:, current]).any():
                    line = int(is_movable.argmax())
                    visited.add(source)
                    queue.append((source, [*path, (line, current), (line, source)]))


def count_exchange_trials(cell_count: int, plot_count: int) -> int:
    """Return the maximum number of plots for which an exchange is tried."""
    return int(min(_MAX_EXCHANGE_PASSES * plot_count, _MAX_EXCHANGE_OPERATIONS / (cell_count * max(plot_count, 1))))


def optimize_design(model: TrialModel, limits: PlotLimits, rng: np.random.Generator) -> BoolArray:
    """Return a design within the feasible `limits` that maximizes the mean reliability, at least locally."""
    plot_count, environment_count = int(limits.budgets.sum()), len(limits.budgets)
    posterior = TrialPosterior(model, plot_count + _MAX_EXCHANGE_UPDATES)
    for line in np.flatnonzero(limits.is_check).tolist():
        for environment in range(environment_count):
            posterior.toggle_plot(line, environment)
    # All environments fill at the same relative rate, so that none gets only the lines that the others left.
    remaining = limits.budgets - limits.is_check.sum()
    fractions = np.concatenate([(np.arange(count) + 0.5) / count for count in remaining])
    schedule = np.repeat(np.arange(environment_count), remaining)[np.argsort(fractions, kind="stable")]
    blocked_environments = [
        environment
        for environment in track_progress(schedule, "Allocating plots")
        if not _add_best_plot(posterior, limits, environment)
    ]
    if blocked_environments:
        design = posterior.state.design.copy()
        for environment in blocked_environments:
            for cell in limits.find_augmenting_path(design, environment):
                design[cell] ^= True
        changed_cells = np.argwhere(design != posterior.state.design)
        if len(changed_cells) > posterior.max_updates - posterior.state.update_count:
            return design
        for line, environment in changed_cells:
            posterior.toggle_plot(line, environment)
    _run_exchanges(posterior, limits, rng)
    return posterior.state.design


def _add_best_plot(posterior: TrialPosterior, limits: PlotLimits, environment: int) -> bool:
    """Add the available line with the largest gain to `environment`. Return False if no line is available."""
    design = posterior.state.design
    is_available = ~design[:, environment] & (design.sum(axis=1) < limits.max_plots)
    if is_available.any():
        gains = np.where(is_available, posterior.compute_gains()[:, environment], -np.inf)
        posterior.toggle_plot(int(gains.argmax()), environment)
    return bool(is_available.any())


def _run_exchanges(posterior: TrialPosterior, limits: PlotLimits, rng: np.random.Generator) -> None:
    """Try to exchange each plot, until a whole pass gains nothing or the limits on work are reached."""
    design = posterior.state.design
    plot_count, failure_count = int(design[~limits.is_check].sum()), 0
    trial_count = count_exchange_trials(design.size, plot_count)
    plot_indices = list(islice(cycle(rng.permutation(plot_count)), trial_count))
    for plot_index in track_progress(plot_indices, "Exchanging plots"):
        state = posterior.state
        if failure_count == plot_count or state.update_count + _UPDATES_PER_EXCHANGE > posterior.max_updates:
            return
        line, environment = np.argwhere(state.design & ~limits.is_check[:, None])[plot_index]
        failure_count = 0 if _exchange_plot(posterior, limits, line, environment) else failure_count + 1


def _exchange_plot(posterior: TrialPosterior, limits: PlotLimits, line: int, environment: int) -> bool:
    """Give the plot of `line` in `environment` to another line, if that increases the reliability, and return True."""
    initial = posterior.state
    threshold = initial.reliability * (1 + 1e-7)
    posterior.toggle_plot(line, environment)
    vacated = posterior.state
    gains = np.where(initial.design[:, environment], -np.inf, posterior.compute_gains()[:, environment])
    has_seed = initial.design.sum(axis=1) < limits.max_plots
    if vacated.reliability + (available_gains := np.where(has_seed, gains, -np.inf)).max() > threshold:
        posterior.toggle_plot(int(available_gains.argmax()), environment)
        return True
    # A line that is at its limit can move here from another environment, whose plot is then refilled.
    is_source = initial.design & ~initial.design[line] & (~has_seed & np.isfinite(gains))[:, None]
    if is_source.any():
        other_line = int(np.where(is_source.any(axis=1), gains, -np.inf).argmax())
        source = int(np.where(is_source[other_line], posterior.compute_gains()[line], -np.inf).argmax())
        posterior.toggle_plot(other_line, environment)
        posterior.toggle_plot(other_line, source)
        _add_best_plot(posterior, limits, source)
        if posterior.state.reliability > threshold:
            return True
    posterior.state = initial
    return False
