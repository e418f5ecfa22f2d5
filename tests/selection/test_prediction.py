from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.core.phenotypes import Phenotypes
from gpviz.errors import Unavailable
from gpviz.io.sources import Upload
from gpviz.mixed.marker_coverage import estimate_marker_coverage
from gpviz.models.registry import MODELS
from gpviz.transforms.registry import TRANSFORMS
from tests.support import build_dataset, raises_code, simulate_panel


def mask_phenotypes(data, is_masked):
    """Return `data` without the phenotypes of the lines in `is_masked`."""
    return replace(data, phenotypes=Phenotypes.from_lines(data.phenotypes.values.set_axis(data.line_ids)[~is_masked]))


DATA = mask_phenotypes(simulate_panel(80, 200, groups=2), np.arange(80) >= 60)


def test_gblup_matches_the_dense_formula_on_the_trait_scale():
    result = gpviz.predict(DATA, traits="Y")
    x = DATA.genotypes.block()
    k, y, h2 = x @ x.T, result.table["observed"].to_numpy()[:60], result.fits["h2"]["y"]
    scale = (np.trace(k[:60, :60]) - k[:60, :60].sum() / 60) / 59
    inverse = np.linalg.inv(k[:60, :60] + scale * (1 - h2) / h2 * np.eye(60))
    mean = inverse.sum(axis=0) @ y / inverse.sum()
    projector = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
    np.testing.assert_allclose(result.table["prediction"], mean + k[:, :60] @ projector @ y)
    model_reliability = np.diag(k[:, :60] @ projector @ k[:60]) / np.diag(k)
    coverage = estimate_marker_coverage(DATA.genotypes)
    nonmarker_variance = np.median(result.table.eval("genotypic_value - prediction")[:60] / (projector @ y))
    assert 0 < nonmarker_variance < scale * min(1 / coverage - 1, (1 - h2) / h2) * 1.2
    pev, expected_squares = (1 - model_reliability) * np.diag(k), model_reliability * np.diag(k)
    unit_variance = y @ projector @ y / 59
    squares = expected_squares * np.var(k[:, :60] @ projector @ y) / unit_variance / expected_squares.mean()
    expected = squares / (squares + pev + nonmarker_variance)
    np.testing.assert_allclose(result.table["reliability"][60:], expected[60:])
    assert result.table["candidate"].tolist() == [False] * 60 + [True] * 20


def test_reliability_matches_the_squared_accuracy_of_candidates():
    results = []
    for seed in range(6):
        data = gpviz.simulate(n_lines=200, candidates=100, n_markers=600, n_qtl=200, h2=0.6, seed=seed)
        rows = gpviz.predict(data, traits="trait1").table.query("candidate").set_index("line")
        results.append([rows["prediction"].corr(data.truth.values["trait1"]) ** 2, rows["reliability"].mean()])
    realised, reported = np.mean(results, axis=0)
    assert realised == pytest.approx(reported, abs=0.08)


@pytest.mark.parametrize(
    ("model", "transform"),
    [*((name, "base") for name in MODELS.names if name != "qtl"), *(("bayesb", name) for name in TRANSFORMS.names)],
)
def test_every_model_and_transform_predicts_every_line(model, transform):
    result = gpviz.predict(DATA, traits="y", model=model, transform=transform, shrinkage=0.5)
    table = result.table
    assert table["prediction"].between(6, 14).all() and table["prediction"].corr(table["observed"]) > 0.6
    if model in {"gblup", "gblup-d", "mt-gblup", "rkhs", "qgblup"}:
        assert table["reliability"].between(0, 1).all()
    else:
        assert table["reliability"].isna().all()
    assert len(result.plot().data) == 80


def test_unpredictable_traits_are_skipped_or_raise():
    rng = np.random.default_rng(1)
    data = build_dataset(rng.binomial(2, 0.5, (30, 40)), traits={"flat": np.ones(30), "y": rng.normal(size=30)})
    result = gpviz.predict(data)
    assert result.traits == ["y"] and result.skipped_traits["flat"].code == "constant_trait"
    [warning] = [warning for warning in result.list_warnings() if warning.code == "trait_skipped"]
    assert warning.fields["trait"] == "flat" and str(warning) in result.summary()
    with raises_code("constant_trait", Unavailable):
        gpviz.predict(data, traits=["y", "flat"])
    with raises_code("trait_not_predictable", Unavailable, trait="y", reason="no QTL found"):
        gpviz.predict(data, traits="y", model="qtl")
    with raises_code("no_phenotypes", Unavailable):
        gpviz.predict(replace(data, phenotypes=None))
    unconverged = gpviz.predict(data, model="bayesa", settings={"sweeps": 10})
    warning = unconverged.list_warnings()[-1]
    assert warning.code == "chains_not_converged" and str(warning) in unconverged.summary()


def test_lines_of_another_population_are_flagged_as_far():
    data = gpviz.simulate(n_lines=200, n_markers=1000, subpopulations=2, fst=0.3, seed=0)
    is_other_population = (data.groups == data.groups.iloc[-1]).to_numpy()
    is_masked = is_other_population | (np.arange(200) % 4 == 0)
    result = gpviz.predict(mask_phenotypes(data, is_masked), traits="trait1")
    is_far = result.table["far"].to_numpy()
    assert (
        is_far[is_other_population].mean() > 0.95
        and is_far[is_masked & ~is_other_population].mean() < 0.1
        and not is_far[~is_masked].any()
    )
    assert f"{is_far.sum()} lie far" in result.summary()


def test_distance_is_to_the_nearest_other_training_line():
    x = DATA.genotypes.block()
    squared_distances = np.square(x[:, None] - x).sum(axis=2)
    distances = np.sqrt(squared_distances / squared_distances.mean())[:, :60] + np.diag(np.full(80, np.inf))[:, :60]
    table = gpviz.predict(DATA, traits="y").table
    np.testing.assert_allclose(table["distance"], distances.min(axis=1), atol=1e-6)
    np.testing.assert_allclose(
        distances[np.arange(80), DATA.genotypes.locate_lines(table["nearest"])], distances.min(axis=1)
    )


@pytest.mark.parametrize("content", ["L70\nL3\n", "\ufeffline\r\nL3\r\n\r\nL70", "line,group\nL3,a\nL70,b\n"])
def test_id_list_restricts_the_table(content, tmp_path):
    (path := tmp_path / "ids.txt").write_bytes(content.encode())
    expected = gpviz.predict(DATA, traits="y").pivot_column().loc[["L3", "L70"], "y"]
    for candidates in (path, str(path), [Upload("ids.txt", content.encode())], ["L70", "L3"], expected.index):
        table = gpviz.predict(DATA, traits="y", candidates=candidates).table
        assert dict(zip(table["line"], table["prediction"], strict=True)) == expected.to_dict()


@pytest.mark.parametrize(
    ("candidates", "code", "fields"),
    [
        (["L1", "Z9"], "unknown_line_ids", {"unknown_ids": ["Z9"]}),
        (Upload("ids.txt", b"Z8\nZ9\n"), "unknown_line_ids", {"unknown_ids": ["Z8", "Z9"]}),
        ([], "no_candidates", {}),
        ("absent.vcf", "file_not_found", {}),
        (7, "invalid_candidates", {"candidates": 7}),
    ],
)
def test_invalid_candidates_raise_input_error(candidates, code, fields):
    with raises_code(code, **fields):
        gpviz.predict(DATA, candidates=candidates)


def build_vcf(dosages, swapped_markers):
    """Return the lines x markers `dosages` as a VCF upload, with REF and ALT exchanged for `swapped_markers`."""
    rows = [
        "##fileformat=VCFv4.2",
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *dosages.index]),
    ]
    for marker in dosages:
        alleles, counts = ("G\tA", 2 - dosages[marker]) if marker in swapped_markers else ("A\tG", dosages[marker])
        calls = "\t".join(("0/0", "0/1", "1/1")[int(count)] for count in counts)
        rows.append(f"1\t{marker[1:]}\t{marker}\t{alleles}\t.\t.\t.\tGT\t{calls}")
    return Upload("batch.vcf", "\n".join([*rows, ""]).encode())


def test_second_batch_with_swapped_alleles_matches_a_joint_dataset():
    dosages = DATA.genotypes.to_frame()
    traits = pd.concat([DATA.phenotypes.layout, DATA.phenotypes.values], axis=1)
    first_batch = gpviz.load(build_vcf(dosages[:60], []), phenotypes=traits)
    second_batch = build_vcf(dosages.iloc[59:, ::-1], dosages.columns[::4])
    result = gpviz.predict(first_batch, traits="y", candidates=second_batch)
    expected = gpviz.predict(DATA, traits="y").table[59:]
    assert result.table["line"].tolist() == expected["line"].tolist()
    np.testing.assert_allclose(result.table["prediction"], expected["prediction"], rtol=1e-6)
    assert "50 with alleles swapped" in str(result.data.receipt)
    with raises_code("insufficient_overlap"):
        gpviz.predict(first_batch, candidates=build_vcf(dosages.iloc[60:, :40], []), min_overlap=0.5)
