"""The colours that are assigned to groups."""

import numpy as np
from scipy.spatial.distance import pdist

from gpviz.plots.style import assign_colors

LIGHT_BACKGROUND, DARK_BACKGROUND = "#FFFFFF", "#1E1E1E"


def parse_colors(colors):
    return np.array([list(bytes.fromhex(color[1:])) for color in colors])


def compute_luminance(colors):
    """Return the relative luminance of each of `colors`, as WCAG defines it."""
    channels = parse_colors(colors) / 255
    linear_channels = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear_channels @ [0.2126, 0.7152, 0.0722]


def test_many_groups_have_distinct_colors_that_contrast_with_both_themes():
    colors = assign_colors(f"F{index}" for index in range(400)).values()
    assert pdist(parse_colors(colors)).min() > 15
    light_luminance, dark_luminance = compute_luminance([LIGHT_BACKGROUND, DARK_BACKGROUND]) + 0.05
    luminances = compute_luminance(colors) + 0.05
    assert (light_luminance / luminances).min() > 1.6
    assert (luminances / dark_luminance).min() > 2.3
