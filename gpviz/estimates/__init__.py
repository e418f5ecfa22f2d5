"""Runtime estimates for the public functions, from the data's dimensions alone."""

lazy from gpviz.estimates.functions import estimate_runtime

__all__ = ["estimate_runtime"]
