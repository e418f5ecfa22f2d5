import io

import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main, parse_arguments, run_command
from gpviz_data import FILES
from tests.support import raises_code

PANEL_ARGUMENTS = [str(FILES / "genotypes.vcf"), "--phenotypes", str(FILES / "plots.csv")]


def test_predict_aligns_a_second_batch_and_prints_the_receipt(capsys):
    assert main(["predict", *PANEL_ARGUMENTS, "--candidates", str(FILES / "candidates.vcf"), "--model", "GBLUP"]) == 0
    stdout, stderr = capsys.readouterr()
    table = pd.read_csv(io.StringIO(stdout), dtype={"line": str})
    assert list(table)[:6] == ["line", "trait", "environment", "prediction", "reliability", "genotypic_value"]
    assert set(table["line"]) == set(gpviz.load(FILES / "candidates.vcf").line_ids)
    assert table["reliability"].between(0, 1).all()
    data = gpviz.load(FILES / "genotypes.vcf", phenotypes=FILES / "plots.csv")
    [note] = gpviz.add_batch(data, FILES / "candidates.vcf").receipt.find_notes("batch_added")
    assert note.text in stderr


def test_shortlist_command_matches_the_function(capsys, tmp_path):
    index_flags = ["--weight", "dry matter yield", "2", "--weight", "Plant height", "-1"]
    limit_flags = ["--at-most", "Heading date", "206", "--size", "6", "--family-cap", "3"]
    output_flags = ["--ranking", str(tmp_path / "all.csv")]
    assert main(["shortlist", "--example", "two-populations", *index_flags, *limit_flags, *output_flags]) == 0
    expected = gpviz.shortlist(
        gpviz.example(),
        weights={"Dry matter yield": 2, "Plant height": -1},
        at_most={"Heading date": 206},
        size=6,
        family_cap=3,
    )
    stdout, stderr = capsys.readouterr()
    assert stdout == gpviz.write_csv(expected.table) and expected.summary() in stderr
    assert len(pd.read_csv(tmp_path / "all.csv")) == len(expected.ranking)


@pytest.mark.parametrize(
    ("arguments", "code", "fields"),
    [
        (["predict", "--trait", "colour"], "unknown_name", {"name": "colour"}),
        (["predict", "--model", "bayesa", "--set", "sweeps=2"], "invalid_integer", {"parameter": "sweeps", "value": 2}),
        (
            ["predict", "--model", "rf", "--set", "sweeps=20"],
            "unknown_model_settings",
            {"unknown_settings": ["sweeps"]},
        ),
        (["shortlist", "--weight", "Plant height", "much"], "invalid_trait_number", {}),
        (["report", "--size", "5"], "shortlist_needs_weights", {}),
    ],
)
def test_invalid_input_exits_with_status_2(arguments, code, fields, capsys):
    args = parse_arguments([*arguments, *PANEL_ARGUMENTS])
    with raises_code(code, **fields) as exc_info:
        run_command(args)
    assert main([*arguments, *PANEL_ARGUMENTS]) == 2
    assert exc_info.value.format_text(args.format_option) in capsys.readouterr().err
