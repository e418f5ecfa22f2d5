"""The colour of each sampling method, which is the same on every page."""

from collections.abc import Collection

from gpviz.plots.style import NEUTRAL_COLOR, PALETTE, assign_colors
from gpviz.sampling.registry import TARGETED_BEST, get_method_label, get_method_labels


def get_method_colors(methods: Collection[str]) -> dict[str, str]:
    """Return the colours of `methods` by label. The random baseline is grey, and user-defined sets get unused ones."""
    color_map = assign_colors(dict.fromkeys(name for name in [*get_method_labels(), *methods] if name != "r"))
    color_map |= {"r": NEUTRAL_COLOR, TARGETED_BEST: PALETTE[7]}  # PALETTE[5] is too similar to PALETTE[0]
    return {get_method_label(name): color_map[name] for name in methods}
