import io

import pandas as pd

import gpviz
from gpviz.cli.main import main


def test_gwas_command_writes_table_and_loci(capsys, tmp_path):
    main(["gwas", "--example", "wheat", "--method", "LOCO", "--loci", str(tmp_path / "loci.csv")])
    captured, result = capsys.readouterr(), gpviz.gwas(gpviz.example("wheat"), method="loco")
    columns = ["marker", "position", "p"]
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(captured.out))[columns], result.table[columns], check_dtype=False
    )
    assert captured.out.startswith("marker,chromosome,position,")
    assert list(pd.read_csv(tmp_path / "loci.csv")["marker"]) == list(result.loci["marker"])
    assert result.summary() in captured.err
