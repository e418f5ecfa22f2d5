"""What segregates in the crosses among a set of parents, and whether the data determines their variance."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.core.records import Records
from gpviz.crosses.effects import build_training_records
from gpviz.crosses.genetic_map import PROGENY_TYPES, UNPLACED, LinkageGroup, build_linkage_groups
from gpviz.crosses.variance import EffectUncertainty, compute_covariance_grams
from gpviz.kernels.additive import compute_compact_kinship, compute_marker_weights
from gpviz.messages import Message, Option
from gpviz.mixed.two_stage import fit_two_stage
from gpviz.runtime.cache import cached
from gpviz.runtime.memory import require_memory
from gpviz.selection.prediction import Prediction

_MAX_INBRED_HETEROZYGOSITY = 0.25  # as a fraction of the expected heterozygosity


def is_outbred(genotypes: Genotypes, line_indices: IntArray) -> bool:
    """Return True if the lines at `line_indices` have over a quarter of the panel's expected heterozygosity."""
    markers = np.arange(0, genotypes.n_markers, 1 + genotypes.n_markers // 2000)
    calls, frequencies = genotypes.read_calls(markers)[:, line_indices], genotypes.allele_frequency[markers]
    is_heterozygous = ((calls > 0.5) & (calls < genotypes.ploidy - 0.5))[~genotypes.is_missing(calls)]
    return bool(is_heterozygous.mean() > _MAX_INBRED_HETEROZYGOSITY * np.mean(2 * frequencies * (1 - frequencies)))


def _list_unphased_parents(genotypes: Genotypes, line_indices: IntArray) -> list[str]:
    """Return the IDs of the lines at `line_indices` in which most heterozygous calls have no phase."""
    parents, margins = genotypes.take_subset(lines=line_indices), np.zeros(len(line_indices))
    for chunk in parents.iter_index_chunks():
        margins += (parents.read_calls(chunk) == 1).sum(axis=0) - 2 * (parents.read_phase(chunk) != 0).sum(axis=0)
    return list(parents.line_ids[margins > 0])


def find_missing_requirement(genotypes: Genotypes, line_indices: IntArray, progeny: str) -> Message | None:
    """Return a message that says why the variance within a cross cannot be predicted, or None if it can."""
    consequence = t"so the SD within a cross cannot be predicted. Crosses are ranked by the mean GEBV of their parents"
    if (ploidy := genotypes.ploidy) != 2:
        return Message("variance_needs_diploids", t"The ploidy is {ploidy}, {consequence}.")
    if not genotypes.chromosomes:
        return Message("variance_needs_map", t"There is no marker map, {consequence}.")
    if progeny == "f1" and (line_ids := _list_unphased_parents(genotypes, line_indices)):
        template = (
            t"The phase of {line_ids:items 2} is unknown, {consequence}. Impute the genotypes, which infers the phase, "
            t"or load a phased VCF."
        )
        return Message("variance_needs_phase", template)
    return None


@dataclass(frozen=True, eq=False)
class Segregation:
    """The diploid parents at `parent_indices` of `genotypes`, and the type of their `progeny`."""

    genotypes: Genotypes
    parent_indices: IntArray
    progeny: str
    recombination_rate: float | None

    def build_groups(self) -> list[LinkageGroup]:
        """Return the linkage groups, or raise `recombination_rate_required`."""
        return build_linkage_groups(self.genotypes, self.recombination_rate)

    def read_block(self, marker_indices: IntArray) -> FloatArray:
        """Return the markers x parents half dosages, or for an F1, half the difference between the haplotypes."""
        genotypes = self.genotypes
        block = genotypes.read_phase(marker_indices) if self.progeny == "f1" else genotypes.block(marker_indices).T
        return block.take(self.parent_indices, axis=1) / 2

    def list_warnings(self) -> list[Message]:
        """Return a message for each approximation in the predicted variances."""
        warnings, last_group = [], self.build_groups()[-1]
        if last_group.name == UNPLACED:
            marker_count = len(last_group.marker_indices)
            template = t"{marker_count:count marker has/markers have} no genetic position, and count as unlinked."
            warnings.append(Message("unplaced_markers_unlinked", template))
        if self.progeny != "f1" and is_outbred(self.genotypes, self.parent_indices):
            template = (
                t"The parents are heterozygous, and the SD leaves out the segregation within each parent. "
                t"{Option('progeny', 'f1')} predicts that part."
            )
            warnings.append(Message("parents_not_inbred", template))
        return warnings


@cached
def compute_gebv_grams(segregation: Segregation, effects: FloatArray) -> FloatArray:
    """Compute the matrices of `compute_covariance_grams` for the markers x traits `effects`."""
    groups, progeny = segregation.build_groups(), PROGENY_TYPES[segregation.progeny]
    return compute_covariance_grams(segregation.read_block, groups, effects, progeny)


def compute_uncertainty_gram(segregation: Segregation, prediction: Prediction, coefficients: pd.Series) -> FloatArray:
    """Compute the matrix of `EffectUncertainty.compute_gram` for the index with `coefficients`, by trait."""
    gram = np.zeros((len(segregation.parent_indices),) * 2)
    for trait, coefficient in coefficients[coefficients != 0].items():
        records = build_training_records(prediction, trait)
        gram += coefficient**2 * _compute_trait_gram(segregation, records, prediction.settings["kinship"])
    return gram


@cached
def _compute_trait_gram(segregation: Segregation, records: Records, kinship: str) -> FloatArray:
    genotypes, record_count = segregation.genotypes, len(records)
    require_memory(40 * record_count**2, f"The uncertainty of marker effects from {record_count:,} records")
    fit = fit_two_stage(compute_compact_kinship(genotypes.select_polymorphic(), kinship), records)
    information = fit.genetic_variance**2 * fit.covariance.apply_projector(np.eye(record_count))
    weights = compute_marker_weights(genotypes, kinship)
    uncertainty = EffectUncertainty(genotypes, weights, fit.genetic_variance, records.line, information.astype("f4"))
    groups, progeny = segregation.build_groups(), PROGENY_TYPES[segregation.progeny]
    return uncertainty.compute_gram(segregation.read_block, groups, progeny)
