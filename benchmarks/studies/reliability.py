"""Reported reliability against squared accuracy, on real genotypes with hidden simulated QTL.

Run with `python -m benchmarks.studies.reliability [PANEL ...]`. It prints the table of docs/methods/selection.md.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import gpviz
from benchmarks.studies.lines_saved import PANELS
from gpviz.core.phenotypes import Phenotypes

MARKER_COUNTS = (20, 100, None)  # None is all
_PANEL_NAMES = ("rice44k", "switchgrass_pvdiv", "maize_mdp", "barley_popvar", "potato_met")
_QTL_COUNT, _HERITABILITY, _TESTED_FRACTION = 100, 0.5, 0.75


def measure_reliability(
    data: gpviz.Dataset, marker_count: int | None, plot_count: int, trait_count: int, seed: int = 0
) -> pd.DataFrame:
    """Return the mean `reported` reliability and the `squared_accuracy` of GBLUP over `trait_count` simulated traits.

    The rows are the GEBVs of candidates, and the GEBVs and genotypic values of tested lines, each of which has
    `plot_count` plots.
    """
    rng, genotypes = np.random.default_rng(seed), data.genotypes.select_polymorphic()
    qtl, markers = np.split(rng.permutation(genotypes.n_markers), [_QTL_COUNT])
    truth = genotypes.block(np.sort(qtl)) @ rng.normal(size=(_QTL_COUNT, trait_count))
    truth = pd.DataFrame(truth / truth.std(axis=0), data.line_ids).add_prefix("trait")
    plots = pd.concat([truth.sample(frac=_TESTED_FRACTION, random_state=seed)] * plot_count)
    phenotypes = Phenotypes.from_lines(plots + rng.normal(0, np.sqrt(1 / _HERITABILITY - 1), plots.shape))
    genotypes = genotypes.take_subset(markers=np.isin(np.arange(genotypes.n_markers), markers[:marker_count]))
    table = gpviz.predict(replace(data, genotypes=genotypes, phenotypes=phenotypes, user_groups=None)).everyone
    table = table.assign(truth=truth.to_numpy().T.ravel())
    results = {}
    for label, rows, value, reliability in (
        ("candidates", table[table["candidate"]], "prediction", "reliability"),
        ("tested", table[~table["candidate"]], "prediction", "reliability"),
        ("tested, genotypic value", table[~table["candidate"]], "genotypic_value", "genotypic_reliability"),
    ):
        accuracies = [trait_rows[value].corr(trait_rows["truth"]) for _, trait_rows in rows.groupby("trait")]
        results[label] = rows[reliability].mean(), np.square(np.nan_to_num(accuracies)).mean()
    return pd.DataFrame.from_dict(results, orient="index", columns=["reported", "squared_accuracy"])


def main(*names: str) -> None:
    print("| Panel | Markers | Plots | Candidates | Tested | Tested, genotypic value |", "|---" * 6 + "|", sep="\n")
    for name in names or _PANEL_NAMES:
        data = PANELS[name].load(name)
        for marker_count in (count for count in MARKER_COUNTS if count is None or 2 * count < data.n_markers):
            for plot_count in (1, 3):
                tables = [measure_reliability(data, marker_count, plot_count, 5, seed) for seed in range(3)]
                table = pd.concat(tables).groupby(level=0, sort=False).mean()
                cells = [f"{row.reported:.2f}, {row.squared_accuracy:.2f}" for row in table.itertuples()]
                print(f"| `{name}` | {marker_count or 'all'} | {plot_count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
