"""Simulate test inputs, and store the outputs of PLINK 1.9 and mgcv for them.

Run from the repository root: python -m tests.linkage.peers.make
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed

from tests.support import simulate_panel

PEER_DIRECTORY = Path(__file__).parent

MGCV_SCRIPT = """
library(mgcv)
points <- read.csv("spline_points.csv")
grid <- data.frame(x = seq(min(points$x), max(points$x), length.out = 25))
fit_curve <- function(name, family) {
  fit <- gam(points[[name]] ~ s(x, bs = "cr"), family = family, data = points)
  link <- predict(fit, grid, se.fit = TRUE)
  invert_link <- function(z) family$linkinv(link$fit + z * link$se.fit)
  data.frame(family = name, x = grid$x, fitted = invert_link(0),
             lower = invert_link(qnorm(0.025)), upper = invert_link(qnorm(0.975)),
             edf = sum(fit$edf), adjusted_r2 = summary(fit)$r.sq)
}
curves <- rbind(fit_curve("normal", gaussian()), fit_curve("gamma", Gamma("log")))
write.csv(format(curves, digits = 7, trim = TRUE), "mgcv.csv", row.names = FALSE, quote = FALSE)
"""


def write_plink_reference():
    dosages = simulate_panel(50, 30, chromosomes=1, missing=0.08, seed=1).genotypes.to_frame()
    dosages.astype("Int8").to_csv(PEER_DIRECTORY / "dosages.csv", index=False)
    with tempfile.TemporaryDirectory() as temporary_directory:
        marker_map = {"sid": list(dosages), "chromosome": ["1"] * 30, "bp_position": range(1, 31)}
        to_bed(Path(temporary_directory, "in.bed"), dosages.to_numpy(copy=True), properties=marker_map)
        # With `dprime`, --r reports for every pair the haplotype-based r that --ld reports for one pair.
        options = "--bfile in --keep-allele-order --r dprime --ld-window 100 --ld-window-r2 0"
        subprocess.run(["plink1.9", *options.split()], cwd=temporary_directory, check=True, capture_output=True)
        pairs = pd.read_csv(Path(temporary_directory, "plink.ld"), sep=r"\s+")
    pairs[["SNP_A", "SNP_B", "R"]].to_csv(PEER_DIRECTORY / "plink.csv", index=False)


def write_mgcv_reference():
    rng = np.random.default_rng(2)
    x = 10 * rng.beta(2, 1.3, 800).round(3)
    gamma_mean = 0.02 + 0.5 / (1 + np.exp(x - 5))
    points = pd.DataFrame({"x": x, "normal": np.sin(x / 1.5) + rng.normal(0, 0.5, 800)})
    points["gamma"] = gamma_mean * rng.chisquare(1, 800) + 1e-6
    points.to_csv(PEER_DIRECTORY / "spline_points.csv", index=False, float_format="%.4g")
    rscript_path = os.environ.get("GPVIZ_RSCRIPT", "Rscript")
    subprocess.run([rscript_path, "-"], input=MGCV_SCRIPT, text=True, cwd=PEER_DIRECTORY, check=True)


if __name__ == "__main__":
    write_plink_reference()
    write_mgcv_reference()
