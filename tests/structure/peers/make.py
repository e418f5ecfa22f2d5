"""Simulate a panel, and store the outputs of hierfstat and of EIGENSOFT's twstats for it.

Run from the repository root: python -m tests.structure.peers.make RSCRIPT TWTABLE
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.support import simulate_panel

PEER_DIRECTORY = Path(__file__).parent
FST_SCRIPT = """
x <- as.matrix(read.csv("panel.csv", row.names = 1))
frame <- data.frame(group = x[, 1], matrix(c(11, 12, 22)[x[, -1] + 1], nrow(x)))
sets <- list(1:3, c(1, 2), c(1, 3), c(2, 3))
fst <- sapply(sets, function(set) hierfstat::wc(frame[frame$group %in% set, ])$FST)
write.csv(data.frame(groups = sapply(sets, paste, collapse = "-"), fst), "hierfstat.csv", row.names = FALSE)
"""

rscript_path, tracy_widom_table_path = sys.argv[1:]
data = simulate_panel(60, 150, groups=3, missing=0.05, seed=11)
line_ids = [line_id for i, line_id in enumerate(data.line_ids) if i % 3 or i < 24]  # makes the group sizes unequal
panel = data.genotypes.to_frame().loc[line_ids].astype("Int64")
panel.insert(0, "group", data.groups.cat.codes + 1)
panel.to_csv(PEER_DIRECTORY / "panel.csv")
subprocess.run([rscript_path, "-e", FST_SCRIPT], cwd=PEER_DIRECTORY, check=True)

allele_fractions = panel.drop(columns="group").astype(float) / 2
G = allele_fractions.fillna(allele_fractions.mean()).to_numpy()
ibs = (G @ G.T + (1 - G) @ (1 - G).T) / G.shape[1]
centring_matrix = np.eye(len(ibs)) - 1 / len(ibs)
with tempfile.TemporaryDirectory() as temporary_directory:
    input_path, output_path = Path(temporary_directory, "eigenvalues"), PEER_DIRECTORY / "twstats.txt"
    np.savetxt(input_path, np.linalg.eigvalsh(centring_matrix @ ibs @ centring_matrix)[:0:-1])
    subprocess.run(["twstats", "-t", tracy_widom_table_path, "-i", input_path, "-o", output_path], check=True)
