import pickle
from dataclasses import replace

import numpy as np

from gpviz.core.receipt import MONOMORPHIC, DropReason, Receipt
from gpviz.errors import Unavailable
from gpviz.messages import Option
from gpviz.runtime.fingerprint import compute_fingerprint
from tests.support import build_dataset, raises_code


def create_missing_reason(percent):
    return DropReason("missing_rate", t"over {percent}% missing")


def build_receipt():
    return (
        Receipt(5, 100)
        .record_dropped_markers(create_missing_reason(50), 2)
        .record_dropped_markers(create_missing_reason(50), 1)
        .record_dropped_markers(create_missing_reason(5), 4)
        .record_dropped_markers(MONOMORPHIC, 0)
        .record_dropped_lines(create_missing_reason(10), ["a", "b"])
        .add_note("assumed_ploidy", "Genotypes", t"Assumed {Option('ploidy', 2)}.", is_warning=True)
    )


def test_drops_accumulate_by_reason_and_are_queried_by_code():
    receipt = build_receipt()
    assert receipt.dropped_markers == {create_missing_reason(50): 3, create_missing_reason(5): 4}
    assert receipt.count_dropped_markers() == {"missing_rate": 7}
    assert receipt.list_dropped_lines() == {"missing_rate": ("a", "b")}
    assert (receipt.lines_kept, receipt.markers_kept) == (3, 93)


def test_text_lists_counts_before_notes_and_uses_the_option_formatter():
    assert build_receipt().format_text(lambda option: f"<{option.name}>").splitlines() == [
        "Lines: 5 read, 3 kept; 2 dropped: over 10% missing ('a', 'b').",
        "Markers: 100 read, 93 kept; 3 dropped: over 50% missing; 4 dropped: over 5% missing.",
        "Check! Genotypes: Assumed <ploidy>.",
    ]


def test_receipt_can_be_pickled_and_fingerprinted():
    receipt = build_receipt()
    restored = pickle.loads(pickle.dumps(receipt))
    assert restored == receipt
    assert compute_fingerprint(restored) == compute_fingerprint(receipt) != compute_fingerprint(Receipt(5, 100))


def test_find_trait_attaches_the_last_note_that_excludes_the_column():
    data = build_dataset(np.eye(3), traits={"Yield": [1, 2, 3]})
    receipt = (
        data.receipt.add_note("unused_columns", "Phenotypes", t"Unused.", excluded_columns=["Height"])
        .add_note("empty_trait_columns", "Phenotypes", t"Empty.", excluded_columns=["Height"])
        .add_note("unrelated", "Phenotypes", t"This mentions 'Height' and 'Weight' only in its text.")
    )
    data = replace(data, receipt=receipt)
    assert data.find_trait("yield") == data.find_trait() == "Yield"
    with raises_code("unknown_name", name="height", note=receipt.notes[1]):
        data.find_trait("height")
    with raises_code("unknown_name", note=None):
        data.find_trait("Weight")
    with raises_code("no_phenotypes", Unavailable):
        build_dataset(np.eye(3)).find_trait()
