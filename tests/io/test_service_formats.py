"""DArT, Illumina, Axiom, R/qtl, Breedbase, paired-column and per-chromosome files."""

import copy
from functools import partial

import numpy as np
import pytest

from gpviz.io.file_roles import assign_file_roles
from gpviz.messages import Option
from tests.io import service_files as writers
from tests.io.files import FORMATS, Panel, create_upload, get_dosages, load_unfiltered, raises_with_options
from tests.support import raises_code

PANEL = Panel()
WRITERS_WITH_MAP = {
    "dart one row": partial(writers.to_dart_snp, row_count=1),
    "dart two rows": partial(writers.to_dart_snp, row_count=2),
    "dartag doses": writers.to_dartag_doses,
    "illumina": writers.to_illumina,
    "illumina csv": partial(writers.to_illumina, separator=","),
    "axiom": writers.to_axiom,
    "axiom numbers": partial(writers.to_axiom, codes=(0, 1, 2, -1)),
    "axiom bases": partial(writers.to_axiom, codes=None),
}
WRITERS_WITHOUT_MAP = {
    "illumina matrix": partial(writers.to_illumina, is_matrix=True),
    "breedbase": writers.to_breedbase,
    "paired": writers.to_paired_columns,
    "paired by R": partial(writers.to_paired_columns, suffixes=("", ".1")),
    "paired by GenAlEx": partial(writers.to_paired_columns, suffixes=("", None), is_numbered=True),
    "paired numbers": partial(writers.to_paired_columns, is_numbered=True),
}


@pytest.mark.parametrize("name", [*WRITERS_WITH_MAP, *WRITERS_WITHOUT_MAP])
def test_format_gives_the_simulated_dosages(name):
    upload = (WRITERS_WITH_MAP | WRITERS_WITHOUT_MAP)[name](PANEL)
    PANEL.assert_matches(load_unfiltered(upload), has_map=name in WRITERS_WITH_MAP)
    assert list(assign_file_roles([upload])) == ["genotypes"]


def test_silicodart_scores_are_two_homozygotes():
    actual = load_unfiltered(writers.to_silicodart(PANEL)).genotypes.to_frame()
    np.testing.assert_array_equal(actual.loc[PANEL.line_ids, PANEL.marker_names], PANEL.frame // 2 * 2)


@pytest.mark.parametrize("ploidy", [2, 4, 6])
def test_dartag_counts_show_the_ploidy_and_pool_matching_haplotypes(ploidy):
    panel = Panel(40, 30, ploidy=ploidy)
    panel.assert_matches(load_unfiltered(writers.to_dartag_counts(panel)), has_map=False, tolerance=0.01)
    with raises_with_options("ambiguous_ploidy", Option("ploidy", 4)):
        load_unfiltered(writers.to_dartag_counts(panel, depth=2))


def test_dart_rows_are_paired_by_name_and_a_lost_row_is_rejected():
    lines = writers.to_dart_snp(PANEL, 2).content.decode().splitlines(keepends=True)
    PANEL.assert_matches(load_unfiltered("".join(lines[6:7] + sorted(lines[7:]))))
    with raises_code("unpaired_allele_rows"):
        load_unfiltered("".join(lines[:-1]))


def test_axiom_sample_columns_are_found_by_their_cel_names():
    assert "007.CEL" in load_unfiltered(writers.to_axiom(PANEL, suffix=".CEL_call_code")).line_ids


@pytest.mark.parametrize("codes", ["AHB", ["BB", "BS", "SS"], [1, 2, 3]])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_rqtl_file_holds_the_map_and_the_traits(codes, is_rotated):
    data = load_unfiltered(writers.to_rqtl(PANEL, codes, is_rotated=is_rotated))
    np.testing.assert_array_equal(data.genotypes.to_frame().loc[PANEL.line_ids, PANEL.marker_names], PANEL.frame)
    assert (data.genotypes.map_unit, data.traits, data.phenotyped.sum()) == ("cM", ["height"], 13)
    assert data.markers.loc["snp1", "position"] == PANEL.positions[0] / 100


def write_chromosome_files(format_name, panel=PANEL):
    """Write each chromosome with the lines in another order."""
    uploads = []
    for index in range(3):
        part = copy.copy(panel)
        for name in ("marker_names", "chromosomes", "positions", "alleles"):
            setattr(part, name, getattr(panel, name)[index::3])
        part.line_ids, part.dosages = (
            np.roll(panel.line_ids, index).tolist(),
            np.roll(panel.dosages[:, index::3], index, 0),
        )
        uploads += [create_upload(file.content, f"chr{index + 1}.{file.name}") for file in FORMATS[format_name](part)]
    return uploads


@pytest.mark.parametrize("format_name", ["vcf", "bed", "ped", "hapmap", "tall numbers"])
def test_files_of_single_chromosomes_are_combined(format_name):
    PANEL.assert_matches(load_unfiltered(write_chromosome_files(format_name)))


def test_files_with_other_lines_or_the_same_markers_are_not_combined():
    first, other = write_chromosome_files("vcf"), write_chromosome_files("vcf", Panel(12))
    with raises_code("different_lines_in_files"):
        load_unfiltered([first[0], other[1]])
    with raises_code("multiple_genotype_files"):
        load_unfiltered([first[0], other[0]])


def test_numbers_in_a_flapjack_file_are_alleles():
    header = "# fjFile = GENOTYPE\n\tm1\tm2\n"
    data = load_unfiltered(f"{header}a\t1\t150\nb\t1/2\t154\nc\t2\t-\n")
    assert (get_dosages(data, "m1"), get_dosages(data, "m2")) == ([0, 1, 2], [0, 2, None])
    assert get_dosages(load_unfiltered(f"{header}a\t1\t2\nb\t2\t1\n"), "m1") == [0, 2]
    with raises_with_options("alleles_or_dosages", Option("coding", "dosage")):
        load_unfiltered(text := f"{header}a\t0\t2\nb\t1\t1\n")
    assert get_dosages(load_unfiltered(text, coding="dosage"), "m1") == [0, 1]
