"""Errors and notes show each option as a flag of the running command."""

import pytest

from gpviz.cli.flags import to_flag
from gpviz.cli.main import COMMANDS, main, parse_arguments
from gpviz.io.read_options import OPTION_SPECS
from gpviz.messages import Option


@pytest.mark.parametrize(
    ("command_line", "option", "expected"),
    [
        ("cv", Option("folds"), "--folds"),
        ("cv", Option("traits"), "--trait"),
        ("cv", Option("models", ["gblup", "rf"]), "--model gblup --model rf"),
        ("cv", Option("transform", "cor"), "--transform cor"),
        ("cv", Option("two_step", True), "--two-step"),
        ("cv", Option("two_step", False), "no --two-step"),
        ("cv", Option("env_column", "trial site"), "--env-column 'trial site'"),
        ("cv", Option("genotypes"), "GENOTYPES"),
        ("cv --set trees=0", Option("trees"), "--set trees"),
        ("cv --set trees=0", Option("trees", 5), "--set trees=5"),
        ("predict", Option("models"), "--model"),
        ("gwas", Option("trait"), "--trait"),
        ("gwas", Option("folds"), "`folds`"),
        ("compare-designs", Option("sets"), "--own-set"),
        ("shortlist", Option("weights", {"Plant height": -1}), "--weight 'Plant height' -1"),
        ("shortlist", Option("standardise", False), "--per-unit"),
        ("serve", Option("origins"), "--allow-origin"),
    ],
)
def test_option_is_formatted_as_a_flag(command_line, option, expected):
    assert parse_arguments(command_line.split()).format_option(option) == expected


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_a_flag_for_every_read_option(command):
    args = parse_arguments([command, *{"design": ["--size", "5"], "save": ["--out", "a.gpviz"]}.get(command, [])])
    assert [args.format_option(Option(name)) for name in OPTION_SPECS] == [
        to_flag(spec.flag or spec.name) for spec in OPTION_SPECS.values()
    ]


def test_a_library_error_is_printed_with_the_flag(capsys):
    assert main(["inspect", "--example", "wheat", "--min-maf", "5"]) == 2
    assert "--min-maf" in capsys.readouterr().err
