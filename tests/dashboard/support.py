"""Helpers that inspect pages and their figure cards without a browser."""

import re


def get_header_html(card):
    """Return the HTML of the card's title with its sentence or status."""
    return card.__panel__()[0].object


def is_figure_visible(card):
    return card.__panel__()[1].visible


def has_complete_figure(card):
    return is_figure_visible(card) and card.task.state == "done"


def contains_nan(text):
    return re.search(r"\bnan\b", text, re.IGNORECASE) is not None


def iter_cards(page):
    """Open each section of `page`, and yield its figure cards once all automatic tasks have finished."""
    page.open()
    for name in list(page.param.section.objects):
        page.section = name
        page.wait()
        yield from page.figures


def run_figure_code(code):
    """Execute a card's Show Python `code` except for its final `plot` call. Return the result and the plot options."""
    *statements, plot_call = code.split("\n")
    exec("\n".join(statements), namespace := {})
    return namespace["result"], eval(plot_call.replace("result.plot", "(lambda name, **options: options)"))
