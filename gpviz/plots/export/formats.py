"""The file formats and widths of exported figures. This module imports no plotting library."""

import os
from pathlib import Path

from gpviz.errors import InputError

FIGURE_FORMATS = ("svg", "pdf", "png")
WIDTHS_MM = {"column": 85, "page": 175}


def get_figure_format(path: str | os.PathLike[str]) -> str:
    """Return the format that the extension of `path` names, or raise `unsupported_figure_format`."""
    if (file_format := Path(path).suffix.lower().removeprefix(".")) not in FIGURE_FORMATS:
        raise InputError(
            "unsupported_figure_format", t"The name of a figure file must end in .svg, .pdf or .png, got '{path}'."
        )
    return file_format
