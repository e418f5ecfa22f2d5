from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.core.genotypes import Genotypes
from gpviz.core.receipt import Receipt
from gpviz.messages import Option
from gpviz.prepare.align import add_candidates
from tests.support import raises_code

COMPLEMENT = str.maketrans("ACGT", "TGCA")
ALLELE_COLUMNS = ["counted_allele", "other_allele"]


class SourcePanel(NamedTuple):
    data: gpviz.Dataset
    calls: pd.DataFrame
    markers: pd.DataFrame


@pytest.fixture(scope="module")
def panel():
    """160 related inbred lines. Every fifth marker is palindromic (A/T)."""
    data = gpviz.simulate(n_lines=160, n_markers=600, n_chromosomes=3, population_size=20, selfing=8, missing=0.02)
    alleles = np.resize([["A", "G"], ["C", "T"], ["C", "A"], ["T", "G"], ["A", "T"]], (data.n_markers, 2))
    markers = data.markers.assign(counted_allele=alleles[:, 0], other_allele=alleles[:, 1])
    return SourcePanel(data, data.genotypes.to_frame(), markers)


def split_panel(
    panel, *, swap_rate=0.0, flip_rate=0.0, overlap=1.0, is_named=True, batch_rows=slice(120, None), edit_markers=None
):
    """Return the first 120 lines, and a batch whose markers are shuffled, swapped, strand-flipped and subsampled."""
    markers = panel.markers if is_named else panel.markers.drop(columns=ALLELE_COLUMNS)

    def create_dataset(calls, markers):
        genotypes = Genotypes.from_array(calls.to_numpy(), calls.index, markers)
        return replace(panel.data, genotypes=genotypes, receipt=Receipt(*calls.shape))

    rng = np.random.default_rng(0)
    is_swapped, is_flipped, is_shared = rng.random((3, len(markers))) < [[swap_rate], [flip_rate], [overlap]]
    batch_calls, batch_markers = panel.calls.iloc[batch_rows].copy(), markers.drop(columns=["chromosome", "position"])
    batch_calls.loc[:, is_swapped] = 2 - batch_calls.loc[:, is_swapped]
    if is_named:
        batch_markers.loc[is_swapped, ALLELE_COLUMNS] = batch_markers.loc[is_swapped, ALLELE_COLUMNS[::-1]].to_numpy()
        batch_markers.loc[is_flipped] = batch_markers.loc[is_flipped].map(lambda allele: allele.translate(COMPLEMENT))
    order = rng.permutation(np.flatnonzero(is_shared))
    if edit_markers is not None:
        batch_markers = edit_markers(batch_markers)
    batch_markers = batch_markers.assign(chromosome="1", position=rng.random(len(batch_markers)))
    batch = create_dataset(batch_calls.iloc[:, order], batch_markers.iloc[order])
    return create_dataset(panel.calls.iloc[:120], markers), batch


def count_incorrect_markers(data, panel):
    actual = data.genotypes.to_frame()
    return (actual.fillna(-1) != panel.calls.loc[actual.index, actual.columns].fillna(-1)).any().sum()


def randomize_genotypes(data):
    calls = np.random.default_rng(0).choice([0, 2], (data.n_lines, data.n_markers))
    return replace(data, genotypes=Genotypes.from_array(calls, data.line_ids, data.markers))


@pytest.mark.parametrize(
    "options", [{}, {"swap_rate": 0.25, "overlap": 0.8}, {"swap_rate": 0.25, "flip_rate": 1.0}, {"is_named": False}]
)
def test_reordered_missing_swapped_and_flipped_markers_are_recovered_exactly(panel, options):
    reference, batch = split_panel(panel, **options)
    data = add_candidates(reference, batch)
    assert (data.n_lines, data.n_markers, count_incorrect_markers(data, panel)) == (160, batch.n_markers, 0)
    assert (data.receipt.lines_kept, data.receipt.markers_kept) == (160, data.n_markers)
    (note,) = data.receipt.find_notes("batch_added")
    assert (note.fields["aligned_count"], note.fields["marker_count"]) == (batch.n_markers, reference.n_markers)


def test_palindromic_markers_are_oriented_by_relatives_if_strands_are_mixed(panel):
    reference, batch = split_panel(panel, swap_rate=0.25, flip_rate=0.5)
    data = add_candidates(reference, batch)
    assert count_incorrect_markers(data, panel) == 0
    dropped_markers = reference.markers.drop(data.markers.index)
    assert len(dropped_markers) == data.receipt.count_dropped_markers().get("ambiguous", 0) < 40
    assert data.receipt.find_notes("batch_added")[0].fields["outcome_counts"]["oriented_by_relatives"] > 0


def test_palindromic_markers_are_dropped_if_the_batch_is_unrelated(panel):
    reference, batch = split_panel(panel, flip_rate=0.5)
    data = add_candidates(reference, randomize_genotypes(batch))
    assert data.receipt.count_dropped_markers() == {"ambiguous": reference.n_markers // 5}


@pytest.mark.parametrize("swap_rate", [0.25, 1.0])
def test_swaps_are_detected_without_allele_names(panel, swap_rate):
    reference, batch = split_panel(panel, swap_rate=swap_rate, is_named=False)
    with raises_code("allele_coding_mismatch") as exc_info:
        add_candidates(reference, batch)
    assert Option("alleles", "inferred") in exc_info.value.options
    data = add_candidates(reference, batch, alleles="inferred")
    assert count_incorrect_markers(data, panel) <= 0.01 * data.n_markers
    assert count_incorrect_markers(add_candidates(reference, batch, alleles="same"), panel) > 100


def test_mismatched_alleles_are_dropped_and_an_unknown_allele_is_accepted(panel):
    def edit_markers(markers):
        markers.iloc[0] = ["A", "C"]
        markers.iloc[1] = [markers.iloc[1, 0], None]
        return markers

    data = add_candidates(*split_panel(panel, edit_markers=edit_markers))
    assert data.receipt.count_dropped_markers() == {"allele_mismatch": 1}
    assert count_incorrect_markers(data, panel) == 0


def test_lines_in_both_batches_are_compared_and_deduplicated(panel):
    data = add_candidates(*split_panel(panel, swap_rate=0.25, batch_rows=slice(117, None)))
    assert (data.n_lines, len(data.receipt.list_dropped_lines()["duplicate_in_batch"])) == (160, 3)
    assert data.receipt.find_notes("duplicate_concordance")[0].fields["mean_concordance"] == 1


def test_relatives_reveal_incorrect_allele_names(panel):
    def swap_allele_names(markers):
        return markers.assign(counted_allele=markers["other_allele"], other_allele=markers["counted_allele"])

    reference, batch = split_panel(panel, batch_rows=slice(117, None), edit_markers=swap_allele_names)
    with raises_code("allele_coding_mismatch"):
        add_candidates(reference, batch)
    assert add_candidates(reference, batch, alleles="same").n_lines == 160
    assert count_incorrect_markers(add_candidates(reference, batch, alleles="inferred"), panel) <= 6


def test_mislabelled_lines_in_both_batches_are_rejected(panel):
    reference, batch = split_panel(panel, batch_rows=slice(117, None))
    calls = batch.genotypes.to_frame()
    calls.iloc[:3] = calls.iloc[-3:].to_numpy()
    with raises_code("discordant_duplicates"):
        add_candidates(
            reference, replace(batch, genotypes=Genotypes.from_array(calls.to_numpy(), calls.index, batch.markers))
        )


def test_numbered_alleles_are_checked_against_relatives(panel):
    def number_by_frequency(data):  # As `plink --recode 12` does.
        calls = data.genotypes.to_frame()
        calls = np.where(calls.mean() < 1, 2 - calls, calls)
        markers = data.markers.assign(counted_allele="2", other_allele="1")
        return replace(data, genotypes=Genotypes.from_array(calls, data.line_ids, markers))

    reference, batch = map(number_by_frequency, split_panel(panel))
    with raises_code("allele_coding_mismatch"):
        add_candidates(reference, batch)
    actual = add_candidates(reference, batch, alleles="inferred").genotypes.to_frame()
    assert (actual.corrwith(panel.calls[actual.columns]).abs().dropna() > 0.999).mean() > 0.98


@pytest.mark.parametrize(
    ("options", "drop_code"),
    [
        ({"overlap": 0.3}, "absent_from_batch"),
        ({"edit_markers": lambda markers: markers.rename(index=lambda name: f"x{name}")}, "absent_from_batch"),
        ({"edit_markers": lambda markers: markers.assign(counted_allele="I", other_allele="D")}, "allele_mismatch"),
    ],
)
def test_a_batch_with_too_few_usable_markers_is_rejected(panel, options, drop_code):
    reference, batch = split_panel(panel, **options)
    with raises_code("insufficient_overlap") as exc_info:
        add_candidates(reference, batch, min_overlap=0.5 if "overlap" in options else 0)
    usable_count = batch.n_markers if "overlap" in options else 0
    assert exc_info.value.fields["drop_counts"] == {drop_code: reference.n_markers - usable_count}


def test_a_batch_without_new_lines_is_rejected(panel):
    with raises_code("no_new_lines"):
        add_candidates(*split_panel(panel, batch_rows=slice(0, 9)))


def test_fractional_dosages_can_be_appended_to_hard_calls(panel):
    reference, batch = split_panel(panel)
    dosages = 0.05 + 0.95 * batch.genotypes.to_frame()
    batch = replace(batch, genotypes=Genotypes.from_array(dosages.to_numpy(), dosages.index, batch.markers))
    actual = add_candidates(reference, batch).genotypes.to_frame()
    pd.testing.assert_frame_equal(actual, pd.concat([reference.genotypes.to_frame(), dosages]), check_index_type=False)


def test_alleles_are_not_inferred_for_unrelated_lines(panel):
    reference, batch = split_panel(panel, is_named=False)
    with raises_code("allele_inference_unreliable"):
        add_candidates(reference, randomize_genotypes(batch), alleles="inferred")


def test_a_swap_is_not_treated_as_a_strand_flip_if_only_counted_alleles_are_named(panel):
    markers = panel.markers
    reference, batch = split_panel(panel._replace(markers=markers.assign(other_allele=None)))  # As in PLINK's .raw.
    palindromic = markers.index[(markers["counted_allele"] == "A") & (markers["other_allele"] == "T")]
    calls, batch_markers = batch.genotypes.to_frame(), batch.markers
    calls[palindromic], batch_markers.loc[palindromic, "counted_allele"] = 2 - calls[palindromic], "T"
    batch = replace(batch, genotypes=Genotypes.from_array(calls.to_numpy(), calls.index, batch_markers))
    assert count_incorrect_markers(add_candidates(reference, batch), panel) == 0


def test_inference_is_neither_offered_nor_accepted_for_a_single_family(panel):
    reference, batch = split_panel(panel, is_named=False)
    rng, parents = np.random.default_rng(0), panel.calls.iloc[:2].fillna(0).to_numpy()
    origins = np.repeat(rng.integers(0, 2, (batch.n_lines, 12)), 60, axis=1)[:, : reference.n_markers]
    calls = np.where(origins, parents[0], parents[1])
    calls[:, ::4] = 2 - calls[:, ::4]
    batch = replace(batch, genotypes=Genotypes.from_array(calls, batch.line_ids, reference.markers))
    with raises_code("allele_coding_mismatch") as exc_info:
        add_candidates(reference, batch)
    assert Option("alleles", "inferred") not in exc_info.value.options
    with raises_code("allele_inference_unreliable"):
        add_candidates(reference, batch, alleles="inferred")
