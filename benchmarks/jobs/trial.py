"""Line BLUPs from plot records, against lme4."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.harness import Comparison, get_test_data_directory, measure_time, run_r
from gpviz.prepare.trial_model import fit_trial

_TRIALS = {
    "soynam/phenotypes_plots.csv.gz": {"environ": "environment", "strain": "line", "set": "block", "yield": "value"},
    "potato_met/phenotypes.csv": {"env": "environment", "id": "line", "Yield.Mg.ha": "value"},
}
_R_SCRIPT = """
suppressMessages(library(lme4))
d <- read.csv("records.csv", stringsAsFactors = TRUE)
model <- value ~ environment + (1 | line) + (1 | line:environment)
if ("block" %in% names(d)) model <- update(model, . ~ . + (1 | environment:block))
seconds <- system.time(u <- ranef(lmer(model, d, control = lmerControl(calc.derivs = FALSE)), condVar = FALSE)$line)
write.csv(u, "blups.csv")
cat(seconds[["elapsed"]])
"""


def run(directory: Path) -> Iterator[Comparison]:
    for name, columns in _TRIALS.items():
        records = (
            pd.read_csv(get_test_data_directory() / "panels" / name, usecols=list(columns))
            .rename(columns=columns)
            .dropna()
        )
        records.to_csv(directory / "records.csv", index=False)
        peer_seconds = float(run_r(_R_SCRIPT, directory))
        seconds, fit = measure_time(partial(fit_trial, records), repeats=3)
        peer = pd.read_csv(directory / "blups.csv", index_col=0).iloc[:, 0]
        max_difference = (fit.lines["value"] - fit.lines["value"].mean() - peer).abs().max() / peer.std()
        job = f"Trial BLUPs of {name.partition('/')[0]}, {len(records):,} plots"
        yield Comparison(
            job,
            "lme4",
            seconds,
            peer_seconds,
            f"BLUPs within {max_difference:.0e} of their SD",
            bool(max_difference < 0.01),
        )
