"""Table 6 of Bustos-Korts et al. (2016) on the rice panel, compared with the published values.

Run with `python -m benchmarks.studies.table6 [table] [duplicates] [common]`. It prints the tables of
docs/coverage-paper.md.
"""

import sys

import pandas as pd

import gpviz
from benchmarks.studies.lines_saved import PANELS, RICE_TRAITS
from gpviz.cli.output import show_progress
from gpviz.validation.design_study_result import DesignStudy
from gpviz.validation.design_tables import get_model_label

METHODS, MODELS = ["u", "su", "cd", "s", "r"], ["qtl", "gblup", "qgblup", "rkhs"]
PUBLISHED = pd.DataFrame(
    [
        [0.309, 0.320, 0.303, 0.271, 0.267],
        [0.778, 0.779, 0.751, 0.676, 0.657],
        [0.766, 0.770, 0.728, 0.673, 0.653],
        [0.815, 0.816, 0.787, 0.699, 0.677],
        [0.379, 0.379, 0.301, 0.361, 0.366],
        [0.759, 0.756, 0.805, 0.804, 0.800],
        [0.740, 0.738, 0.801, 0.806, 0.801],
        [0.785, 0.779, 0.806, 0.790, 0.788],
        [0.231, 0.223, 0.275, 0.191, 0.191],
        [0.556, 0.554, 0.638, 0.580, 0.571],
        [0.479, 0.467, 0.582, 0.515, 0.519],
        [0.603, 0.599, 0.671, 0.589, 0.579],
    ],
    pd.MultiIndex.from_product([RICE_TRAITS, MODELS]),
    METHODS,
)
_LEFTOVER_COUNT = 49  # of the 349 lines with all three traits


def _load_rice(**filters: float) -> gpviz.Dataset:
    return gpviz.apply_filters(
        PANELS["rice44k"].load("rice44k", filtered=False), min_maf=0.05, max_missing=0.05, **filters
    )


def _run_study(data: gpviz.Dataset, **options: object) -> DesignStudy:
    paper = {"methods": METHODS, "sizes": 300, "realizations": 100, "score_on": "leftover", "kinship": "astle-balding"}
    return gpviz.compare_designs(data, RICE_TRAITS, **{**paper, **options})


def _print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_table_6() -> None:
    study = _run_study(_load_rice(), models=MODELS)
    _print_row("Trait", "Model", *map(str.upper, METHODS), "Undefined")
    _print_row(*["---"] * 8)
    for (trait, model), published in PUBLISHED.iterrows():
        actual = study.means.query("trait == @trait and model == @model").set_index("method")
        pairs = (f"{actual['ability'][method]:.2f} ({published[method]:.2f})" for method in METHODS)
        _print_row(trait, get_model_label(model), *pairs, actual["undefined"].sum())
    print(f"\nGroups: {study.groups.value_counts().to_dict()}. The QTL found most often:")
    detection_counts = study.qtl.groupby(["trait", "chromosome", "position"], observed=True)["detected"].sum()
    print(detection_counts.sort_values(ascending=False).groupby("trait").head(4).sort_index().to_string())


def _format_abilities(study: DesignStudy, methods: list[str]) -> list[str]:
    return [" / ".join(f"{r:.2f}" for r in study.means.loc[study.means["method"] == m, "ability"]) for m in methods]


def print_duplicate_effect() -> None:
    """Print GBLUP's ability after removing near-duplicates, with the same number of test lines."""
    _print_row("Closest pair allowed", "Lines", "U", "CD", "R")
    _print_row(*["---"] * 5)
    for distance in (0, 0.005, 0.01, 0.02):
        data = _load_rice(min_distance=distance)
        lines = len(pd.concat([gpviz.line_values(data, trait) for trait in RICE_TRAITS], axis=1).dropna())
        _print_row(
            distance,
            lines,
            *_format_abilities(
                _run_study(data, methods=["u", "cd", "r"], sizes=lines - _LEFTOVER_COUNT), ["u", "cd", "r"]
            ),
        )


def print_scoring_effect() -> None:
    """Print GBLUP's ability under both scorings, at a size that leaves room for a test set."""
    _print_row("Scored on", *map(str.upper, METHODS))
    _print_row(*["---"] * 6)
    for scoring in ("leftover", "common"):
        _print_row(scoring, *_format_abilities(_run_study(_load_rice(), sizes=200, score_on=scoring), METHODS))


def main(*parts: str) -> None:
    gpviz.configure_cache(disk_bytes=0)
    printers = {"table": print_table_6, "duplicates": print_duplicate_effect, "common": print_scoring_effect}
    for name, print_part in printers.items():
        if not parts or name in parts:
            with show_progress():
                print_part()
            print()


if __name__ == "__main__":
    main(*sys.argv[1:])
