"""The Hybrids section of the Selection page."""

from typing import Any

import gpviz
from gpviz.hybrids.pools import list_hybrid_parents
from gpviz.hybrids.prediction import HybridPrediction
from gpviz.validation.parents import HybridValidation
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.page import Page, Section

_VALIDATION_REPEATS = 2


def build_hybrid_section(page: Page) -> Section:
    """Build the section for the parameters `trait` and `transform` of `page`."""

    def get_settings(transform_keyword: str) -> dict[str, Any]:
        list_hybrid_parents(page.data)  # Raises `Unavailable` if the records are not those of hybrids.
        return {"traits": page.trait, transform_keyword: page.transform}

    prediction_task = page.task(gpviz.predict_hybrids, lambda: get_settings("transform"))
    validation_task = page.task(
        gpviz.cv, lambda: get_settings("transforms") | {"split": "parents", "repeats": _VALIDATION_REPEATS}
    )
    hint = text.create_hint(
        "A hybrid's value is the mean, plus the general combining ability (GCA) of each parent, plus the specific "
        "combining ability (SCA) of the pair. Only the parents need genotypes."
    )
    cards = [
        FigureCard(prediction_task, HybridPrediction, "hybrid-matrix", wide=True),
        FigureCard(prediction_task, HybridPrediction, "parent-gca"),
        FigureCard(validation_task, HybridValidation),
        FigureCard(prediction_task, HybridPrediction, "hybrid-table", wide=True),
    ]
    return Section([*page.create_controls("trait", "transform"), hint], cards)
