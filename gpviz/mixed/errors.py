"""The errors that `fit_reml` raises."""

from gpviz.errors import Unavailable


class UnsupportedModelError(Unavailable):
    """The requested solver declines the model. `fields["reasons"]` lists the causes."""


class ConvergenceError(Unavailable):
    """The solver stopped before the likelihood reached its maximum."""
