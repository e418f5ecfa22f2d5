"""The experiment for the lesson on recurrent selection: truncation on GEBV against a mating plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.provenance import record_provenance
from gpviz.core.records import Records
from gpviz.core.result import Result
from gpviz.crosses.criterion import compute_selection_intensity
from gpviz.crosses.genetic_map import PROGENY_TYPES, LinkageGroup, build_linkage_groups
from gpviz.crosses.mating_problem import MatingProblem
from gpviz.crosses.variance import compute_covariance_grams, extract_cross_values
from gpviz.errors import resolve_name, validate_integer
from gpviz.models.gblup import GBLUP
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import track_progress
from gpviz.simulation.meiosis import Meiosis, pack_alleles, unpack_alleles
from gpviz.simulation.simulate import simulate

TRUNCATION, MATING_PLAN = "Truncation", "Mating plan"
LINE_COUNT = 100
_CANDIDATE_COUNT = 50
_TRAINING_CYCLES = 2
_CENTIMORGANS_PER_MEGABASE = 2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SelectionCycles(Result):
    """The true gain and the remaining diversity over cycles of selection in simulated doubled-haploid populations.

    Attributes
    ----------
    table : DataFrame
        One row for each `replicate`, `strategy` and `cycle`. `gain` is the mean true breeding value in genetic standard
        deviations of the founders, and `diversity` is the expected heterozygosity as a fraction of the founders'.
    means : DataFrame
        The mean `gain` and `diversity` of each `strategy` and `cycle`.

    Examples
    --------
    >>> from gpviz.lessons.cycles import simulate_selection_cycles
    >>> len(simulate_selection_cycles(cycles=2, replicates=1).table)
    6
    """

    @property
    def means(self) -> pd.DataFrame:
        return self.table.groupby(["strategy", "cycle"], sort=False)[["gain", "diversity"]].mean().reset_index()

    def get_final_means(self, column: str) -> tuple[float, float]:
        """Return the mean of `column` in the last cycle, under the mating plan and under truncation."""
        values = self.means.groupby("strategy")[column].last()
        return values[MATING_PLAN], values[TRUNCATION]

    def summary(self) -> str:
        plan_gain, truncation_gain = self.get_final_means("gain")
        return (
            f"At the same final limit on coancestry, the mating plan gains {plan_gain:.2f} genetic SD and truncation "
            f"gains {truncation_gain:.2f}. Gain stops when diversity runs out, so how it is spent matters."
        )


@dataclass(frozen=True, eq=False)
class _Program:
    """The genome, trait and resources that both strategies share. Lines are rows of 0 and 1 at every locus."""

    founders: IntArray
    groups: Sequence[LinkageGroup]
    qtl_effects: FloatArray  # 0 at the markers; the model sees only the markers
    error_sd: float
    cross_count: int

    def compute_heterozygosity(self, lines: IntArray) -> float:
        frequencies = lines[:, self.qtl_effects == 0].mean(axis=0)
        return float(2 * frequencies @ (1 - frequencies))

    def estimate_effects(self, lines: IntArray, phenotypes: FloatArray) -> FloatArray:
        markers = lines * (self.qtl_effects == 0).astype(float)
        return GBLUP().fit_predictor(markers, Records.from_values(phenotypes)).effects

    def plan_crosses(self, candidates: IntArray, effects: FloatArray, min_heterozygosity: float) -> IntArray:
        """Return the most useful pairs of `candidates` whose heterozygosity is at least `min_heterozygosity`."""
        first, second = np.triu_indices(count := len(candidates), 1)
        [gram] = compute_covariance_grams(
            lambda indices: candidates.T[indices] / 2, self.groups, effects[:, None], PROGENY_TYPES["dh"]
        )
        family_size, gebvs = LINE_COUNT // self.cross_count, candidates @ effects
        sds = np.sqrt(extract_cross_values(gram, first, second).clip(0))
        usefulness = (gebvs[first] + gebvs[second]) / 2 + compute_selection_intensity(family_size, 2) * sds
        markers, scale = candidates[:, self.qtl_effects == 0].astype(float), self.compute_heterozygosity(self.founders)
        differences = markers @ (1 - markers.T)
        no_uses, pairs = np.zeros(count, dtype=int), np.column_stack([first, second])
        coancestry = 1 - (differences + differences.T) / scale
        problem = MatingProblem(
            usefulness, pairs, coancestry, self.cross_count, no_uses, no_uses, no_uses + self.cross_count
        )
        return pairs[problem.improve_plan(np.argsort(-usefulness)[: self.cross_count], 1 - min_heterozygosity / scale)]

    def simulate_progeny(self, parent_pairs: IntArray, rng: np.random.Generator) -> IntArray:
        """Return `LINE_COUNT` doubled haploids, in equal families, from the crosses x 2 x loci `parent_pairs`."""
        offsets = np.cumsum([0, *(group.morgans[-1] for group in self.groups[:-1])])
        morgans = np.concatenate([offset + group.morgans for offset, group in zip(offsets, self.groups, strict=True)])
        meiosis = Meiosis(morgans, np.array([group.marker_indices[0] for group in self.groups]), rng)
        families = np.arange(LINE_COUNT) % len(parent_pairs)
        gametes = meiosis.simulate_offspring(pack_alleles(parent_pairs == 1), np.column_stack([families, families]))
        return unpack_alleles(gametes[:, 0], len(morgans))

    def iter_cycles(self, heterozygosities: list[float], seed: int) -> Iterator[IntArray]:
        """Yield the lines of each cycle, starting with the founders.

        If `heterozygosities` is empty, parents are chosen by truncation, and their heterozygosity is appended in each
        cycle. Otherwise they are chosen by a mating plan that retains at least those values.
        """
        rng, is_planned = np.random.default_rng(seed), bool(heterozygosities)
        populations, phenotypes = [self.founders], []
        while True:
            yield (lines := populations[-1])
            phenotypes.append(lines @ self.qtl_effects + rng.normal(0, self.error_sd, len(lines)))
            effects = self.estimate_effects(
                *(np.concatenate(item[-_TRAINING_CYCLES:]) for item in (populations, phenotypes))
            )
            candidates = lines[np.argsort(-lines @ effects, kind="stable")[:_CANDIDATE_COUNT]]
            if is_planned:
                pairs = self.plan_crosses(candidates, effects, heterozygosities[len(populations) - 1])
            else:
                pairs = rng.permutation(2 * self.cross_count).reshape(-1, 2)
                heterozygosities.append(self.compute_heterozygosity(candidates[pairs.ravel()]))
            populations.append(self.simulate_progeny(candidates[pairs], rng))


def _create_program(h2: float, cross_count: int, seed: int) -> _Program:
    data = simulate(n_lines=LINE_COUNT, n_markers=600, n_chromosomes=10, n_qtl=100, selfing=12, seed=seed)
    assert data.truth is not None
    founders = (data.genotypes.read_calls().T > 0).astype(np.int8)
    effects = data.truth.qtl.set_index("marker")["effect"].reindex(data.markers.index, fill_value=0).to_numpy()
    groups = build_linkage_groups(data.genotypes, _CENTIMORGANS_PER_MEGABASE)
    return _Program(founders, groups, effects / (founders @ effects).std(), np.sqrt(1 / h2 - 1), cross_count)


@record_provenance
@cached
def simulate_selection_cycles(
    *, cycles: int = 10, n_crosses: int = 10, h2: float = 0.5, pace: str = "matched", replicates: int = 3, seed: int = 0
) -> SelectionCycles:
    """Select 100 doubled haploids for `cycles` cycles, by truncation on GEBV and by a mating plan.

    Truncation pairs the best 2 × `n_crosses` lines at random. The plan chooses `n_crosses` crosses among the best 50
    lines. With `pace="matched"`, its limit is the group coancestry that truncation had in the same cycle. With "even",
    the limit rises in equal steps to that of truncation's last cycle. GBLUP is trained on the last two cycles.
    """
    for parameter, value in (("cycles", cycles), ("n_crosses", n_crosses), ("replicates", replicates)):
        validate_integer(parameter, value, 1)
    is_even = resolve_name(pace, ("matched", "even"), "pace") == "even"
    rows = []
    for replicate in track_progress(range(seed * replicates, (seed + 1) * replicates), "Simulating cycles"):
        program, heterozygosities = _create_program(h2, n_crosses, replicate), list[float]()
        for strategy in (TRUNCATION, MATING_PLAN):
            if is_even and strategy == MATING_PLAN:
                initial_value = program.compute_heterozygosity(program.founders)
                heterozygosities = np.linspace(initial_value, heterozygosities[-1], cycles + 1)[1:].tolist()
            for cycle, lines in zip(range(cycles + 1), program.iter_cycles(heterozygosities, replicate), strict=False):
                gain = (lines.mean(axis=0) - program.founders.mean(axis=0)) @ program.qtl_effects
                diversity = program.compute_heterozygosity(lines) / program.compute_heterozygosity(program.founders)
                rows.append((replicate, strategy, cycle, gain, diversity))
    return SelectionCycles(table=pd.DataFrame(rows, columns=["replicate", "strategy", "cycle", "gain", "diversity"]))
