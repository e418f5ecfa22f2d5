"""Published panels and sample files, loaded without reading options."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.io.file_roles import assign_file_roles
from gpviz.io.load import load_phenotypes
from gpviz.io.maps.units import infer_unit
from tests.support import raises_code

# By directory: lines, markers, ploidy, chromosomes, phenotyped lines, traits, environments.
EXPECTED_DIMENSIONS = {
    "barley_popvar": (245, 742, 2, 7, 166, 4, 0),
    "maize_drops": (246, 41_722, 2, 10, 246, 8, 10),
    "potato_met": (336, 5271, 4, 0, 336, 1, 43),
    "soynam": (5180, 4312, 2, 20, 5143, 7, 19),
    "switchgrass_pvdiv": (630, 3600, 2, 18, 630, 12, 0),
    "wheat599": (599, 1279, 2, 0, 599, 4, 0),
    "maize_mdp/mdp_*": (281, 3093, 2, 10, 279, 3, 0),
    "rice44k/[rp]*": (374, 36_901, 2, 12, 374, 36, 0),
}


@pytest.mark.parametrize("panel", EXPECTED_DIMENSIONS)
def test_panel_dimensions(real_data, panel):
    files = sorted(real_data.glob(f"panels/{panel}" + ("" if "/" in panel else "/*")))
    data = gpviz.load(**assign_file_roles(files), filtered=False)
    shape = (data.n_lines, data.receipt.markers_read, data.ploidy, len(data.genotypes.chromosomes))
    assert (*shape, data.phenotyped.sum(), len(data.traits), len(data.environments())) == EXPECTED_DIMENSIONS[panel]
    assert data.phenotypes.values.min().min() > -100


@pytest.mark.parametrize(
    ("path", "shape", "ploidy"),
    [
        ("panels/barley_popvar/genotypes.csv", (245, 742), 2),
        ("panels/wheat599/genotypes.csv.gz", (599, 1279), 2),
        ("panels/potato_met/genotypes.csv", (336, 5271), 4),
        ("panels/maize_mdp/gapit_mdp_numeric.txt", (281, 3093), 2),
        ("panels/rice44k/Rice44k.zip", (374, 36_901), 2),
        ("formats/flapjack_barley.dat", (250, 1565), 2),
        ("formats/letters_tetraploid_potato.csv", (221, 500), 4),
        ("formats/vcf_GT_AD_PL_maize_gbs.vcf", (189, 290), 2),
        ("formats/vcf_tetraploid_GT_AD_DS_potato.vcf", (85, 442), 4),
    ],
)
def test_genotype_file_dimensions(real_data, path, shape, ploidy):
    data = gpviz.load(real_data / path, filtered=False)
    assert ((data.n_lines, data.n_markers), data.ploidy) == (shape, ploidy)


@pytest.mark.parametrize(
    "names",
    [
        [f"plink_rice500.{suffix}" for suffix in ("bed", "ped", "raw", "vcf")],
        ["hapmap_twoletter_maize.hmp.txt", "hapmap_iupac_maize.hmp.txt", "numeric_m101_markers_in_rows_maize.csv"],
    ],
)
def test_equivalent_files_give_equal_genotypes(real_data, names):
    first, *others = (gpviz.load(real_data / "formats" / name, filtered=False) for name in names)
    for other in others:
        # The numeric file is monomorphic at seven markers whose calls are not the alleles that the HapMap file lists.
        expected = first.genotypes.to_frame().filter(other.genotypes.select_polymorphic().markers.index)
        assert expected.shape[1] >= first.genotypes.select_polymorphic().n_markers - (
            7 if "numeric" in other.name else 0
        )
        actual = other.genotypes.to_frame()[expected.columns]
        assert actual.isna().equals(expected.isna())
        assert (((actual == expected) | actual.isna()).all() | ((actual == 2 - expected) | actual.isna()).all()).all()
        map_columns = ["chromosome", "position"]
        assert other.markers.loc[expected.columns, map_columns].equals(first.markers.loc[expected.columns, map_columns])


def test_numeric_table_agrees_with_pandas(real_data):
    path = real_data / "panels/barley_popvar/genotypes.csv"
    actual = gpviz.load(path, filtered=False).genotypes.to_frame()
    np.testing.assert_array_equal(actual, pd.read_csv(path, index_col=0).loc[actual.index, actual.columns] + 1)


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("vcf_tetraploid_GT_AD_DS_potato.vcf", "DS"),
        ("vcf_tetraploid_GT_AD_DS_potato.vcf", "AD"),
        ("vcf_GT_AD_PL_maize_gbs.vcf", "AD"),
    ],
)
def test_fields_of_one_vcf_agree(real_data, name, field):
    path = real_data / "formats" / name
    frames = [gpviz.load(path, vcf_field=key, filtered=False).genotypes.to_frame().stack() for key in ("GT", field)]
    assert frames[0].corr(frames[1]) > 0.9


@pytest.mark.parametrize(
    ("path", "layout", "environments", "traits"),
    [
        ("panels/field_trials/besag.met.tsv", "block subblock row column", 6, 1),
        ("panels/field_trials/belamkar.augmented.tsv", "block subblock row column", 8, 1),
        ("formats/pheno_plots_potato.csv", "block", 5, 4),
        ("formats/tassel_phenotype_mdp.txt", "", 2, 3),
    ],
)
def test_trials_without_genotypes(real_data, path, layout, environments, traits):
    actual = load_phenotypes(real_data / path)
    assert list(actual.layout) == ["line", "environment", *layout.split()]
    assert (len(actual.environments()), len(actual.traits)) == (environments, traits)


def test_both_rice_phenotype_files_hold_the_same_traits(real_data):
    directory = real_data / "panels/rice44k"
    names = "phenotypes.csv", "RiceDiversity_44K_Phenotypes_34traits_PLINK.txt"
    first, second = (gpviz.load(directory / "rice.bed", phenotypes=directory / name, filtered=False) for name in names)
    assert first.phenotypes.layout.equals(second.phenotypes.layout)
    np.testing.assert_allclose(first.phenotypes.values, second.phenotypes.values)


def test_every_genotype_sample_loads(real_data):
    paths = [path for path in (real_data / "formats").iterdir() if "pheno" not in path.name and path.suffix != ".map"]
    assert all(gpviz.load(path, filtered=False).n_markers for path in paths)


def test_dartag_counts_agree_with_the_reported_doses(real_data):
    counts, doses = (gpviz.load(real_data / f"formats/dartag_{name}_potato.csv") for name in ("counts", "dose"))
    assert (counts.ploidy, doses.ploidy, doses.line_ids[0]) == (4, 4, "W19012-3")
    assert counts.genotypes.to_frame().stack().corr(doses.genotypes.to_frame().stack()) < -0.95  # Doses count REF.


@pytest.mark.parametrize("digits", [1, 2, 3])
@pytest.mark.parametrize("path", ["maize_mdp/gapit_mdp_SNP_information.txt", "maize_drops/map.csv"])
def test_physical_map_in_rounded_megabases_is_not_read_as_centimorgans(real_data, path, digits):
    table = pd.read_csv(real_data / "panels" / path, sep="\t" if path.endswith("txt") else ",")
    with raises_code("ambiguous_map_unit", units=["Mb", "cM"]):
        infer_unit(table["Chromosome"], (table["Position"] / 1e6).round(digits).to_numpy(), ["m"] * len(table), path)


def test_centimorgans_are_inferred_for_linkage_maps(real_data):
    barley_directory = real_data / "panels/barley_popvar"
    for files in (
        {"genotypes": real_data / "formats/flapjack_barley.dat"},
        assign_file_roles(list(barley_directory.iterdir())),
    ):
        assert gpviz.load(**files, filtered=False).genotypes.map_unit == "cM"
