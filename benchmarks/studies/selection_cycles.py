"""Truncation on GEBV against the mating plan, over 10 simulated cycles and 20 seeds.

Run with `python -m benchmarks.studies.selection_cycles`.
"""

from itertools import product

from gpviz.lessons.cycles import MATING_PLAN, TRUNCATION, simulate_selection_cycles


def main() -> None:
    for pace, cross_count in product(("matched", "even"), (5, 10)):
        table = simulate_selection_cycles(cycles=10, n_crosses=cross_count, pace=pace, replicates=20).table
        for cycle, measure in product((5, 10), ("gain", "diversity")):
            values = table[table["cycle"] == cycle].pivot(index="replicate", columns="strategy", values=measure)
            margins = values[MATING_PLAN] - values[TRUNCATION]
            print(
                f"{pace} pace, {cross_count} crosses, {measure} in cycle {cycle}: "
                f"plan {values[MATING_PLAN].mean():.3f}, "
                f"truncation {values[TRUNCATION].mean():.3f}, margin {margins.mean():+.3f} (SE {margins.sem():.3f}), "
                f"plan ahead in {(margins > 0).sum()} of {len(margins)} seeds",
                flush=True,
            )


if __name__ == "__main__":
    main()
