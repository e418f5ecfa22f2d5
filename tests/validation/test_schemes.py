"""The training records and test train_ids of each learning scheme."""

import numpy as np
import pytest

import gpviz
from gpviz.core.records import Records
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.models.gblup import fit_kernel_blup
from gpviz.structure.groups import select_population


@pytest.fixture(scope="module")
def data():
    return gpviz.simulate(n_lines=90, n_markers=200, subpopulations=2, environments=3, blocks=1)


def test_each_scheme_matches_direct_fit_on_its_training_records(data):
    group, environment = data.groups.cat.categories[1], data.environments()[1]
    result = gpviz.cv(data, schemes="all", population=group, environment=environment, repeats=1)
    folds = result.predictions.query("fold == 1").groupby("procedure", observed=True)
    assert len(folds) == 4
    for scheme, (_, rows) in zip(result.procedures["scheme"], folds, strict=True):
        assert set(rows["group"]) == {group}
        np.testing.assert_allclose(rows["observed"], gpviz.line_values(data, environment=environment)[rows["line"]])

        source_data = data if scheme in ("across-populations", "across-both") else select_population(data, group)
        other_environments = [name for name in data.environments() if name != environment]
        environments = (
            [environment, *other_environments] if scheme in ("across-environments", "across-both") else [environment]
        )
        train_ids = source_data.line_ids.difference(rows["line"])
        y = np.concatenate([gpviz.line_values(data, environment=name)[train_ids] for name in environments])
        line_indices = np.tile(source_data.genotypes.locate_lines(train_ids), len(environments))
        fit = fit_kernel_blup(
            compute_kinship_matrix(source_data.genotypes),
            Records(line_indices, y, environment=np.arange(len(y)) // len(train_ids)),
        )
        np.testing.assert_allclose(
            rows["predicted"], fit.prediction[source_data.genotypes.locate_lines(rows["line"])], atol=1e-4
        )


def test_missing_target_defaults_to_largest_group_and_first_environment(data):
    result = gpviz.cv(data, schemes="across-both", repeats=1)
    assert (result.population, result.environment) == (data.groups.value_counts().idxmax(), data.environments()[0])
    assert f"in {result.population} and {result.environment}" in result.summary()


def test_schemes_on_maize_drops(real_data):
    panel_directory = real_data / "panels" / "maize_drops"
    data = gpviz.load(
        panel_directory / "genotypes.csv.gz",
        map=panel_directory / "map.csv",
        phenotypes=panel_directory / "phenotypes.csv",
        env_column="Experiment",
        group_column="geneticGroup",
    )
    result = gpviz.cv(data, traits="grain.yield", schemes="all", repeats=1)
    assert result.table.query("fold == 1")["n_train"].tolist() == [85, 224, 850, 2240]  # in 10 environments
    assert (result.means["ability"] > 0).all() and not result.means["undefined"].any()
