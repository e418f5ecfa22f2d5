"""Text panes. Panel's Markdown, Alert and Typography render raw HTML, so user-supplied text must go through these."""

from html import escape
from pathlib import Path
from typing import Any

import panel as pn

STYLESHEETS = [Path(__file__).with_name("styles.css").read_text(encoding="utf-8")]


def create_html_pane(markup: str = "", **options: Any) -> pn.pane.HTML:
    """Create a pane for `markup`, in which user-supplied text must already be escaped."""
    defaults = {"sizing_mode": "stretch_width", "margin": 0, "stylesheets": STYLESHEETS, "disable_math": True}
    return pn.pane.HTML(markup, **defaults | options)


def render_hint(text: str) -> str:
    """Return the HTML of `text` as a paragraph in small type."""
    return f'<p class="hint">{escape(text)}</p>'


def create_hint(text: str) -> pn.pane.HTML:
    """Create a pane that shows `text` in small type."""
    return create_html_pane(render_hint(text))


def create_heading(text: str) -> pn.pane.HTML:
    """Create a pane that shows `text` as the heading of a group of controls."""
    return create_html_pane(f"<h3>{escape(text)}</h3>")


def format_duration(seconds: float) -> str:
    """Format `seconds` as an approximate duration, such as "about 3 min"."""
    if seconds < 55:
        return f"about {max(1, round(seconds)) if seconds < 10 else 5 * round(seconds / 5)} s"
    return f"about {round(seconds / 60)} min" if seconds < 5400 else f"about {seconds / 3600:.1f} h"
