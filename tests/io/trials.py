"""Simulated genotypes and trial tables for the tests of column roles and questions."""

import numpy as np
import pandas as pd

_RNG = np.random.default_rng(14)
LINES = [f"L{index:03}" for index in range(60)]
CALLS = pd.DataFrame(_RNG.binomial(2, _RNG.uniform(0.1, 0.9, 40), (60, 40)), LINES).add_prefix("snp")
GENETIC_VALUES = pd.Series(_RNG.normal(20, 2, 60).round(2), LINES)


def create_trial(site_count=2, replicate_count=2):
    """Return plot records of the trait `y`, with `site` and `rep` columns where they vary. Sites differ by 10."""
    levels = {"site": ["North", "South", "West"][:site_count], "rep": range(1, replicate_count + 1), "line": LINES}
    table = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    errors = np.random.default_rng(1).normal(0, 0.7, len(table))
    table["y"] = (table["line"].map(GENETIC_VALUES) + 10 * pd.factorize(table["site"])[0] + errors).round(2)
    return table[["line", *(name for name in ("site", "rep") if len(levels[name]) > 1), "y"]]


def get_line_numbers(table):
    return table["line"].str[1:].astype(int)


def create_ambiguous_files():
    """Return the content of three files, by name, that raise questions on the map unit, a zero and a tester."""
    table = create_trial()
    has_second_tester = get_line_numbers(table) % 2 == 1
    table = table.assign(tester=np.where(has_second_tester, "T2", "T1"), y=table["y"] + 20 + 5 * has_second_tester)
    table.loc[::37, "y"] = 0
    marker_map = pd.DataFrame({"marker": CALLS.columns, "chr": 1, "pos": np.arange(40) * 1.37})
    return {
        "genotypes.csv": CALLS.to_csv().encode(),
        "map.csv": marker_map.round(2).to_csv(index=False).encode(),
        "plots.csv": table.round(2).to_csv(index=False).encode(),
    }
