"""Behaviour that all commands share."""

import os
import shutil
import subprocess
import sys

import pytest

import gpviz
from gpviz.cli.main import COMMANDS, main, parse_arguments, run_command
from gpviz_data import FILES
from tests.support import raises_code


@pytest.fixture
def panel_directory(tmp_path, monkeypatch):
    """A copy of the example files, as the working directory."""
    directory = shutil.copytree(FILES, tmp_path / "panel")
    monkeypatch.chdir(directory)
    return directory


def list_imported_modules(statement):
    script = f"import sys\ntry:\n    {statement}\nexcept SystemExit:\n    pass\nprint(*sys.modules, file=sys.stderr)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(process.stderr.split())


def test_help_imports_no_numerical_library():
    assert not list_imported_modules("from gpviz.cli.main import main; main(['--help'])") & {"numpy", "pandas"}


def test_computation_imports_no_plotting_library():
    modules = list_imported_modules("import gpviz; gpviz.cv(gpviz.example('wheat'), repeats=1)")
    assert not modules & {"panel", "holoviews", "bokeh"}


@pytest.mark.parametrize("command", COMMANDS)
def test_command_has_help_and_reports_a_missing_file(command, capsys, tmp_path):
    with pytest.raises(SystemExit) as exc_info:
        main([command, "--help"])
    assert exc_info.value.code == 0
    assert "--phenotypes" in capsys.readouterr().out
    required_arguments = {
        "design": ["--size", "5"],
        "report": ["--out", str(tmp_path / "report.html")],
        "save": ["--out", str(tmp_path / "a.gpviz")],
        "shortlist": ["--weight", "Yield", "1"],
    }
    assert main([command, "absent.vcf", *required_arguments.get(command, [])]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert "absent.vcf" in output.err


@pytest.mark.parametrize("output_path", ["genotypes.bed", "genotypes.fam", "phenotypes.csv", "missing/out.csv", "."])
def test_output_never_overwrites_an_input(output_path, panel_directory, capsys):
    assert main(["markers", "genotypes.bed", "--phenotypes", "phenotypes.csv", "--out", output_path]) == 2
    assert output_path in capsys.readouterr().err
    assert all(path.read_bytes() == (FILES / path.name).read_bytes() for path in panel_directory.iterdir())


@pytest.mark.parametrize(
    ("command_line", "code"),
    [
        ("markers genotypes --out genotypes.bim", "output_is_input"),
        ("cv genotypes.bed --out a.csv --means a.csv", "duplicate_output"),
        ("markers genotypes.bed --out markers.xlsx", "unsupported_output_format"),
        ("cv genotypes.bed --shrinkage 0.5", "unused_shrinkage"),
        ("gwas genotypes.bed --trait a --trait b", "multiple_traits"),
        ("shortlist genotypes.bed", "no_weights"),
        ("shortlist genotypes.bed --weight 1 Yield", "invalid_trait_number"),
        ("markers", "no_input"),
        ("markers --example wheat --map map.csv", "example_with_files"),
        ("trial --phenotypes plots.csv --by-group", "option_needs_genotypes"),
    ],
)
def test_invalid_option_combinations_are_rejected(command_line, code, panel_directory):
    with raises_code(code):
        run_command(parse_arguments(command_line.split()))
    assert main(command_line.split()) == 2


@pytest.mark.parametrize(
    ("command_line", "flag"),
    [
        ("cv genotypes.bed --shrinkage 5", "--shrinkage"),
        ("design genotypes.bed --size 5 --method u --h2 2", "--h2"),
        ("serve --port 99999", "--port"),
    ],
)
def test_out_of_range_values_are_rejected_by_the_parser(command_line, flag, capsys):
    with pytest.raises(SystemExit) as exc_info:
        main(command_line.split())
    assert exc_info.value.code == 2
    assert flag in capsys.readouterr().err.splitlines()[-1]


def test_write_csv_never_overwrites_a_loaded_file(panel_directory):
    data = gpviz.load(panel_directory / "genotypes.bed")
    with raises_code("output_is_input"):
        gpviz.write_csv(data.lines, panel_directory / "genotypes.fam")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert main(["inspect", str(FILES / "genotypes.bed"), "--out", str(pipe)]) == 0
        assert '"ploidy": 2' in reader.read()


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_FSIZE")
def test_existing_output_survives_a_full_disk_and_keeps_its_permissions(tmp_path):
    resource = pytest.importorskip("resource")
    (output_path := tmp_path / "out.json").write_text("old")
    output_path.chmod(0o600)
    arguments = ["inspect", str(FILES / "genotypes.bed"), "--out", str(output_path)]
    _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    process = subprocess.run(
        [sys.executable, "-m", "gpviz", *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, hard_limit)),
    )
    assert (process.returncode, output_path.read_text(), list(tmp_path.iterdir())) == (2, "old", [output_path])
    assert str(output_path) in process.stderr
    assert main(arguments) == 0
    assert ('"ploidy": 2' in output_path.read_text(), output_path.stat().st_mode & 0o777) == (True, 0o600)


def test_a_panel_of_one_line_is_rejected(tmp_path):
    (path := tmp_path / "one.csv").write_text("line,snp1,snp2,snp3\nB73,0,1,2\n")
    with raises_code("too_few_lines", line_ids=["B73"]):
        run_command(parse_arguments(["markers", str(path)]))


def test_additional_tables_are_written_after_a_broken_pipe(tmp_path, monkeypatch):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as broken_pipe:
        monkeypatch.setattr(sys, "stdout", broken_pipe)
        assert main(["cv", "--example", "wheat", "--repeats", "1", "--means", str(tmp_path / "means.csv")]) == 0
    assert "GBLUP" in (tmp_path / "means.csv").read_text().upper()
