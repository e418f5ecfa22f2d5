"""Phase survives reading, subsetting and saving."""

import numpy as np
import pytest

import gpviz

HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tc\ta\tb\n"
RECORDS = {30: ["0|1", "1|0", "0/1"], 10: ["1|0", "1|1", ".|1"], 20: ["0|0", "0|1", "1|0"]}
EXPECTED_PHASE = np.array([[0, 0, 1], [-1, 1, 0], [1, 0, -1]])


def load_vcf(directory, keys="GT", suffix=""):
    rows = [
        f"1\t{position}\tm{position}\tA\tC\t.\t.\t.\t{keys}\t" + "\t".join(call + suffix for call in calls) + "\n"
        for position, calls in RECORDS.items()
    ]
    (directory / "calls.vcf").write_text(HEADER + "".join(rows))
    return gpviz.load(directory / "calls.vcf", filtered=False)


@pytest.mark.parametrize(("keys", "suffix"), [("GT", ""), ("GT:DP", ":12")])
def test_vcf_phase_follows_sorting_and_subsets(tmp_path, keys, suffix):
    genotypes = load_vcf(tmp_path, keys, suffix).genotypes
    np.testing.assert_array_equal(genotypes.read_phase(), EXPECTED_PHASE)
    view = genotypes.take_subset(lines=np.array([0, 2]), markers=np.array([1, 2]))
    np.testing.assert_array_equal(view.read_phase(), EXPECTED_PHASE[1:, ::2])


def test_phase_sets_are_not_chromosome_phase(tmp_path):
    genotypes = load_vcf(tmp_path, "GT:PS", ":10").genotypes
    assert not genotypes.has_phase
    assert not genotypes.read_phase().any()


def test_chromosome_files_keep_phase(tmp_path):
    load_vcf(tmp_path)
    (tmp_path / "second.vcf").write_text(HEADER + "2\t5\tn5\tA\tC\t.\t.\t.\tGT\t0/1\t0/0\t1/1\n")
    genotypes = gpviz.load([tmp_path / "second.vcf", tmp_path / "calls.vcf"], filtered=False).genotypes
    np.testing.assert_array_equal(genotypes.read_phase(), [*EXPECTED_PHASE, [0, 0, 0]])


def test_project_keeps_phase(tmp_path):
    gpviz.save_project(gpviz.Project(load_vcf(tmp_path)), tmp_path / "phased.gpviz")
    genotypes = gpviz.load_project(tmp_path / "phased.gpviz").data.genotypes
    np.testing.assert_array_equal(genotypes.read_phase(), EXPECTED_PHASE)
