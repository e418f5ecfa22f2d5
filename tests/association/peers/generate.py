"""Simulate a panel, and store the outputs of rrBLUP, gaston and qvalue for it.

Run from the repository root: python -m tests.association.peers.generate RSCRIPT RSCRIPT_WITH_QVALUE
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support import simulate_panel

OUTPUT_DIRECTORY = Path(__file__).parent
MODELS_SCRIPT = """
panel <- as.matrix(read.csv("panel.csv", row.names = 1))
y <- panel[, 1]; M <- panel[, -1]; X <- scale(M, scale = FALSE); q <- ncol(M)
chromosome <- rep(1:3, each = q / 3)
scan <- function(tested, related) {
  geno <- data.frame(marker = colnames(M), chromosome, position = 1:q, t(M - 1))[tested, ]
  K <- tcrossprod(X[, related]) / q
  pheno <- data.frame(line = rownames(M), y)
  rrBLUP::GWAS(pheno, geno, K = K, min.MAF = 0.05, plot = FALSE)$y
}
loco <- unlist(lapply(1:3, function(index) scan(chromosome == index, chromosome != index)))
write.csv(data.frame(marker = colnames(M), emmax = scan(1:q, 1:q), loco), "rrblup.csv", row.names = FALSE)

observed <- !is.na(y)
kernels <- lapply(1:3, function(index) tcrossprod(X[observed, chromosome == index]) / q)
fit <- gaston::lmm.aireml(y[observed], K = kernels, eps = 1e-8, verbose = FALSE)
write.csv(data.frame(variance = c(fit$tau, fit$sigma2)), "gaston.csv", row.names = FALSE)
"""
Q_VALUES_SCRIPT = """
p <- read.csv("qvalue.csv")$p
write.csv(data.frame(p, q = qvalue::qvalue(p)$qvalues), "qvalue.csv", row.names = FALSE)
"""

rscript, rscript_with_qvalue = sys.argv[1:]
data = simulate_panel(100, 150, chromosomes=3, groups=2, h2=0.7, seed=5)
panel = data.genotypes.to_frame().astype(int)
y = data.phenotypes.values["y"].round(4).to_numpy() + 0.5 * panel["m20"]
panel.insert(0, "y", y.where(np.arange(100) % 10 > 0))
panel.to_csv(OUTPUT_DIRECTORY / "panel.csv", float_format="%.4f")
subprocess.run([rscript, "-e", MODELS_SCRIPT], cwd=OUTPUT_DIRECTORY, check=True)

rng = np.random.default_rng(5)
p_values = np.r_[rng.random(200), rng.beta(0.2, 4, 100)]
pd.DataFrame({"p": [*p_values, *p_values[:5]]}).to_csv(OUTPUT_DIRECTORY / "qvalue.csv", index=False)
subprocess.run([rscript_with_qvalue, "-e", Q_VALUES_SCRIPT], cwd=OUTPUT_DIRECTORY, check=True)
