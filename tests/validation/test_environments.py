"""A repeated `--environment`, and true accuracy in the target environment."""

import io

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main


@pytest.mark.parametrize("command", ["cv --repeats 1", "gwas", "compare-designs --method r --size 20 --realizations 2"])
def test_repeated_environment_gives_each_one_by_name(capsys, command):
    def run_command(*environments):
        flags = [f"--environment={name}" for name in environments]
        assert main([*command.split(), "--example", "two-populations", "--population", "Narrow", *flags]) == 0
        stdout, stderr = capsys.readouterr()
        return pd.read_csv(io.StringIO(stdout)), stderr

    table, summary = run_command("north", "South")
    assert table["environment"].unique().tolist() == ["North", "South"]
    assert "North" in summary and "South" in summary
    pd.testing.assert_frame_equal(table.query("environment == 'North'"), run_command("North")[0])


def test_accuracy_uses_genetic_values_of_target_environment():
    data = gpviz.simulate(n_lines=400, n_markers=100, n_traits=1, environments=3, blocks=2, h2=0.5)
    environment, layout = data.environments()[1], data.phenotypes.layout
    true_values = data.truth.get_values("trait1", environment)
    plot_means = data.phenotypes.values["trait1"][layout["environment"] == environment].groupby(layout["line"]).mean()
    gxe = true_values - data.truth.values["trait1"]
    assert np.polyfit(gxe, (plot_means - data.truth.values["trait1"])[gxe.index], 1)[0] == pytest.approx(1, abs=0.3)

    data = gpviz.simulate(n_lines=60, n_markers=100, n_traits=1, environments=3)
    result = gpviz.cv(data, schemes="all", environment=environment, repeats=1)
    true_values = data.truth.get_values("trait1", environment)
    folds = result.predictions.set_index("line").groupby(["procedure", "fold"], sort=False, observed=True)["predicted"]
    np.testing.assert_allclose(result.table["accuracy"], [predicted.corr(true_values) for _, predicted in folds])
