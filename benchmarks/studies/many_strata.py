"""CPU time, peak memory and accuracy of `predict` with mt-gblup on 300 simulated environments or 200 traits."""

import argparse
import resource
import time

import numpy as np
import pandas as pd

import gpviz

_SIZES = {"environments": (1000, 300, 0.1), "traits": (500, 200, 0.9)}  # lines, strata and the share of observed cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strata", choices=_SIZES)
    kind = parser.parse_args().strata
    (line_count, stratum_count, share), rng = _SIZES[kind], np.random.default_rng(0)
    gpviz.configure_cache(disk_bytes=0)
    genotypes = gpviz.simulate(n_lines=line_count, n_markers=1000).genotypes.to_frame()
    features = (genotypes - genotypes.mean()) / np.sqrt(genotypes.var().sum())
    loadings = rng.normal([0.6, 0, 0], 0.3, (stratum_count, 3))
    effects = rng.normal(size=(features.shape[1], 3)) @ loadings.T + rng.normal(
        0, 0.3, (features.shape[1], stratum_count)
    )
    truth = pd.DataFrame(features.to_numpy() @ effects, genotypes.index.rename("line")).add_prefix("S")
    table = (truth + rng.normal(0, 0.8, truth.shape)).where(rng.random(truth.shape) < share)
    if kind == "environments":
        table = table.rename_axis(columns="environment").stack().dropna().rename("yield").to_frame()
    data, start = gpviz.load(genotypes, phenotypes=table.reset_index()), time.process_time()
    result = gpviz.predict(data, model="mt-gblup", by_environment=kind == "environments")
    seconds, peak_bytes = time.process_time() - start, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    predictions = result.table.pivot(index="line", columns=kind.removesuffix("s"), values="prediction")
    print(
        f"{stratum_count} {kind}: {seconds:.0f} s, {peak_bytes / 1e9:.2f} GB, rank {result.fits['rank'].iloc[0]}, "
        f"squared accuracy {(predictions.corrwith(truth) ** 2).mean():.2f}, "
        f"reliability {result.table['reliability'].mean():.2f}"
    )


if __name__ == "__main__":
    main()
