"""Scatter plots of lines, coloured by their role in a prediction or a selection."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.plots.style import ACCENT_COLOR, HIGHLIGHT_COLOR, LASSO_OPTIONS, NEUTRAL_COLOR, PALETTE
from gpviz.selection.shortlist import CULLED, FAMILY_FULL, NOT_SELECTED, SHORTLISTED

SHORTLIST_COLOR = PALETTE[2]
TRAINING_ROLE = "Training line"
UNRANKED_ROLE = "Not ranked"
OTHER_ROLE = "Other line"
CANDIDATE_ROLE = "Candidate"
DISTANT_ROLE = "Far from training"
_ROLE_COLORS = {  # in drawing order
    TRAINING_ROLE: NEUTRAL_COLOR,
    UNRANKED_ROLE: NEUTRAL_COLOR,
    OTHER_ROLE: PALETTE[6],
    CULLED.capitalize(): PALETTE[3],
    NOT_SELECTED.capitalize(): PALETTE[5],
    CANDIDATE_ROLE: ACCENT_COLOR,
    FAMILY_FULL.capitalize(): PALETTE[1],
    DISTANT_ROLE: HIGHLIGHT_COLOR,
    SHORTLISTED.capitalize(): SHORTLIST_COLOR,
}


def draw_lines_by_role(
    table: pd.DataFrame,
    x: str,
    y: str,
    roles: np.ndarray | pd.Series,
    axis_labels: tuple[str, str],
    **tooltip_labels: str,
) -> hv.Points:
    """Draw each row of `table` as a point coloured by `roles`. `tooltip_labels` maps numeric columns to labels."""
    lines = table[["line", *tooltip_labels]].assign(x=table[x], y=table[y], role=roles)
    lines = lines.iloc[np.argsort(pd.Index(_ROLE_COLORS).get_indexer(lines["role"]), kind="stable")]
    is_background = lines["role"].isin([TRAINING_ROLE, UNRANKED_ROLE, OTHER_ROLE])
    is_faded = is_background & (not is_background.all())
    is_shortlisted = lines["role"] == SHORTLISTED.capitalize()
    default_size = 7 if len(lines) < 1000 else 4
    lines = lines.assign(
        size=np.select([is_faded, is_shortlisted], [default_size - 2, 9], default_size),
        alpha=np.where(is_faded, 0.4, 0.85),
    )
    value_tooltips = [(label, f"@{column}{{0,0.[000]}}") for column, label in tooltip_labels.items()]
    return hv.Points(lines, ["x", "y"], ["line", "role", "size", "alpha", *tooltip_labels]).opts(
        xlabel=axis_labels[0],
        ylabel=axis_labels[1],
        color="role",
        cmap=_ROLE_COLORS,
        size="size",
        fill_alpha="alpha",
        line_alpha=0,
        nonselection_fill_alpha=0.15,
        padding=0.06,
        **LASSO_OPTIONS,
        hover_tooltips=[("Line", "@line"), ("Status", "@role"), *value_tooltips],
    )
