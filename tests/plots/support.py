"""Helpers that draw every figure of a result, and record which ones are unavailable."""

import re

import holoviews as hv
import pandas as pd

from gpviz.errors import Unavailable
from gpviz.plots.registry import get_figures


def assert_figure_draws(result, figure, check_plot=None, **options):
    """Assert that `figure` has a complete caption and a table. If `check_plot` is given, render it and call that."""
    element, sentence = figure.plot(result, **options), figure.get_sentence(result, **options)
    assert sentence.endswith(".") and not re.search(r"\bnan\b", sentence)
    assert isinstance(table := figure.get_table(result, **options), pd.DataFrame) and len(table)
    if check_plot and not isinstance(element, pd.DataFrame):
        check_plot(hv.render(element))


def assert_has_renderers(bokeh_figure):
    assert bokeh_figure.renderers


def collect_unavailable(result, check_plot=None):
    """Check every figure of `result`, and return the error code of each unavailable one by figure name."""
    error_codes = {}
    for name, figure in get_figures(result).items():
        try:
            figure.draw(result)
        except Unavailable as error:
            error_codes[name] = error.code
        else:
            assert_figure_draws(result, figure, check_plot)
    return error_codes


def collect_unavailable_analyses(data, analyses, check_plot=None):
    """Run the named `analyses` on `data`, and return the error code for each unavailable analysis or figure.

    The keys are `analysis` and `analysis/figure` respectively.
    """
    error_codes = {}
    for analysis_name, run_analysis in analyses.items():
        try:
            result = run_analysis(data)
        except Unavailable as error:
            error_codes[analysis_name] = error.code
        else:
            assert "nan" not in result.summary()
            figure_codes = collect_unavailable(result, check_plot)
            error_codes |= {f"{analysis_name}/{name}": code for name, code in figure_codes.items()}
    return error_codes
