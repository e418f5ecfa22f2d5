"""Comparisons of the simulator with population-genetic theory."""

import numpy as np
import pytest

import gpviz
from gpviz.simulation.config import Epoch
from gpviz.simulation.meiosis import Meiosis, pack_alleles, unpack_alleles
from gpviz.simulation.population import PopulationSimulator, to_genetic_fraction


def create_simulator(morgans, chromosome_starts, seed=0):
    rng = np.random.default_rng(seed)
    return PopulationSimulator(Meiosis(np.asarray(morgans, dtype=float), np.asarray(chromosome_starts), rng), rng)


def compute_haldane_fraction(morgans):
    return (1 - np.exp(-2 * morgans)) / 2


@pytest.mark.parametrize("n_loci", [1, 63, 64, 65, 200])
def test_packing_round_trips(n_loci):
    alleles = np.random.default_rng(0).random((3, 2, n_loci)) < 0.5
    assert (unpack_alleles(pack_alleles(alleles), n_loci) == alleles).all()


@pytest.mark.parametrize("scaling_factor", [1, 3])
def test_recombination_follows_haldane_and_chromosomes_assort_independently(scaling_factor):
    morgans = np.linspace(0, 2, 300)
    hybrid = pack_alleles(np.array([[[False] * 300, [True] * 300]]))
    offspring = create_simulator(morgans, [0, 150]).meiosis.simulate_offspring(
        hybrid, np.zeros((20_000, 2), dtype=int), scaling_factor
    )
    gametes = unpack_alleles(offspring, 300).reshape(-1, 300)
    recombination_fraction = (gametes != gametes[:, [0]]).mean(axis=0)
    assert gametes.mean(axis=0) == pytest.approx(0.5, abs=0.012)
    assert recombination_fraction[:150] == pytest.approx(
        compute_haldane_fraction(scaling_factor * morgans[:150]), abs=0.012
    )
    assert recombination_fraction[150:] == pytest.approx(0.5, abs=0.012)
    # Loci 63 and 64 are in different 64-bit words.
    assert (gametes[:, 63] != gametes[:, 64]).mean() == pytest.approx(
        compute_haldane_fraction(scaling_factor * morgans[1]), rel=0.2
    )


def test_crossovers_are_rare_near_the_middle_of_a_chromosome():
    genetic_fraction = to_genetic_fraction(np.linspace(0, 1, 1001))
    rate = np.diff(genetic_fraction) * 1000
    assert genetic_fraction[[0, -1]] == pytest.approx([0, 1])
    assert rate[[0, 500]] == pytest.approx([2.8, 0.1], abs=0.01)


@pytest.mark.parametrize(("size", "generations", "replicate_count"), [(10, 10, 300), (50, 30, 12)])
def test_drift_reduces_heterozygosity_by_one_over_2n(size, generations, replicate_count):
    retained_fractions = []
    for seed in range(replicate_count):
        simulator = create_simulator(np.zeros(100), np.arange(100), seed)
        founders = simulator.simulate_founders(size)
        populations = founders, simulator.simulate_drift(founders, Epoch(size, generations))
        initial_frequency, final_frequency = (unpack_alleles(plants, 100).mean(axis=(0, 1)) for plants in populations)
        retained_fractions.append(
            (final_frequency * (1 - final_frequency)).mean() / (initial_frequency * (1 - initial_frequency)).mean()
        )
    assert np.mean(retained_fractions) == pytest.approx((1 - 1 / (2 * size)) ** generations, rel=0.03)


def compute_expected_ld(size, c, generations):
    """Return E[D²] / E[p(1-p)q(1-q)] from linkage equilibrium, by the recursion of Hill and Robertson (1968)."""
    u = 1 / (2 * size)
    drift = (1 - u) * np.array(
        [
            [1 - u, u * (1 - u), 2 * u**2],
            [0, (1 - 2 * u) ** 2, 4 * u * (1 - 2 * u)],
            [u, u * (1 - u), u**2 + (1 - u) ** 2],
        ]
    )
    transition = drift @ np.diag([1, 1 - c, (1 - c) ** 2])
    moments = np.linalg.matrix_power(transition, generations) @ drift @ [1, 0, 0]
    return moments[2] / moments[0]


def test_ld_matches_hill_and_robertson():
    size, generations, spacing, lags = 40, 30, 0.002, np.array([1, 5, 25, 100])
    squared_covariances, variance_products = np.zeros((2, len(lags)))
    for seed in range(30):
        simulator = create_simulator(spacing * np.arange(2500), [0], seed)
        haplotypes = unpack_alleles(
            simulator.simulate_drift(simulator.simulate_founders(size), Epoch(size, generations)), 2500
        ).reshape(-1, 2500)
        centred = haplotypes - haplotypes.mean(axis=0)
        variance = centred.var(axis=0)
        squared_covariances += [((centred[:, lag:] * centred[:, :-lag]).mean(axis=0) ** 2).mean() for lag in lags]
        variance_products += [(variance[lag:] * variance[:-lag]).mean() for lag in lags]
    expected = [compute_expected_ld(size, compute_haldane_fraction(spacing * lag), generations) for lag in lags]
    assert squared_covariances / variance_products == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("fst", [0.1, 0.3])
def test_subpopulations_reach_the_requested_fst(fst):
    estimates = []
    for seed in range(4):
        data = gpviz.simulate(n_lines=600, n_markers=1000, n_chromosomes=20, subpopulations=4, fst=fst, seed=seed)
        p = np.array(
            [
                data.genotypes.take_subset(lines=(data.groups == name).to_numpy()).allele_frequency
                for name in set(data.groups)
            ]
        )
        between_heterozygosity = np.mean([p[i] * (1 - p[j]) for i in range(4) for j in range(4) if i != j])
        estimates.append(1 - (p * (1 - p)).mean() / between_heterozygosity)
    assert np.mean(estimates) == pytest.approx(fst, abs=0.02)


@pytest.mark.parametrize("selfing", [0, 1, 3, 8])
def test_each_selfing_halves_heterozygosity(selfing):
    genotypes = gpviz.simulate(n_lines=400, n_chromosomes=20, selfing=selfing).genotypes
    expected = (2 * genotypes.allele_frequency * (1 - genotypes.allele_frequency)).mean()
    assert (genotypes.read_calls() == 1).mean() / expected == pytest.approx(0.5**selfing, rel=0.1)


def test_half_sibs_have_a_relationship_of_one_quarter():
    genotypes = gpviz.simulate(n_chromosomes=20, population_size=500, generations=0, families=20).genotypes
    centred = genotypes.block()
    relationship = centred @ centred.T / (2 * genotypes.allele_frequency * (1 - genotypes.allele_frequency)).sum()
    family = np.arange(200) % 20
    is_same_family = family[:, None] == family
    assert relationship[is_same_family & ~np.eye(200, dtype=bool)].mean() - relationship[
        ~is_same_family
    ].mean() == pytest.approx(0.25, abs=0.02)


def test_chromosome_batches_share_one_pedigree():
    genotypes = gpviz.simulate(
        n_lines=60, n_markers=64_000, n_chromosomes=40, population_size=8, generations=0
    ).genotypes
    first_block, last_block = (genotypes.block(np.arange(start, start + 8000)) for start in (0, 56_000))
    pairs = np.triu_indices(60, 1)
    assert np.corrcoef((first_block @ first_block.T)[pairs], (last_block @ last_block.T)[pairs])[0, 1] > 0.7
