"""How well each value predicts a retested potato clone's next year, from all earlier years of `potato_met`.

Run with `python -m benchmarks.studies.retested [TRAIT]`.
"""

import sys
from dataclasses import replace

import pandas as pd

import gpviz
from benchmarks.studies.lines_saved import PANELS
from gpviz.prepare.stage_one import require_phenotypes

_MIN_CLONE_COUNT = 10


def compare_predictors(data: gpviz.Dataset, trait: str) -> pd.DataFrame:
    """Return, for each year, the number of retested `clones` and each predictor's correlation with their BLUEs."""
    phenotypes = require_phenotypes(data)
    years = phenotypes.layout["environment"].astype(str).str.extract(r"(\d{4})")[0].astype(int).to_numpy()
    rows = {}
    for year in sorted(set(years))[1:]:
        earlier, current = (
            replace(data, phenotypes=phenotypes.select_rows(mask)) for mask in (years < year, years == year)
        )
        table = gpviz.predict(earlier, traits=trait).everyone.set_index("line")
        table = table[["observed", "prediction", "genotypic_value"]].assign(
            blup=gpviz.line_values(earlier, trait, response="blup"), target=gpviz.line_values(current, trait)
        )
        if len(table := table.dropna()) >= _MIN_CLONE_COUNT:
            rows[year] = {"clones": len(table), **table.corr()["target"].drop("target")}
    return pd.DataFrame.from_dict(rows, orient="index")


def main(trait: str = "Yield.Mg.ha") -> None:
    table = compare_predictors(PANELS["potato_met"].load("potato_met"), trait)
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
