"""The manual's examples run, and its links resolve."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from gpviz_data import FILES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "python") or find_code_blocks(p, "console")], ids=lambda p: p.stem
)
def test_examples_run(page, tmp_path, monkeypatch, restore_models):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in find_code_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    for block in find_code_blocks(page, "console"):
        for command in re.findall(r"^\$ gpviz (.*)", block.replace("\\\n", " "), flags=re.M):
            assert main(shlex.split(command, comments=True)) == 0, command


def find_shell_commands(page):
    text = "\n".join(find_code_blocks(page, "sh")).replace("\\\n", " ")
    return [" ".join(command.split()) for command in re.findall(r"^(?:uv run )?gpviz (.*)", text, flags=re.M)]


@pytest.fixture(scope="module")
def user_file_directory(tmp_path_factory):
    """A directory with the simulated panel under the manual's example file names."""
    directory = tmp_path_factory.mktemp("user_files")
    copies = {"lines.vcf": "genotypes.vcf", "new.vcf": "candidates.vcf"}
    for name, source in (
        copies | {f"rice.{suffix}": f"genotypes.{suffix}" for suffix in ("bed", "bim", "fam")}
    ).items():
        shutil.copy(FILES / source, directory / name)
    for name in ("lines.vcf.gz", "panel.vcf.gz"):
        (directory / name).write_bytes(gzip.compress((FILES / "genotypes.vcf").read_bytes(), 1))
    plots = pd.read_csv(FILES / "plots.csv").rename(columns={"environment": "site", "block": "rep"})
    plots.to_csv(directory / "plots.csv", index=False)
    plots.to_excel(directory / "plots.xlsx", index=False)
    means = pd.read_csv(FILES / "phenotypes.csv", index_col=0)
    rice_traits = ["Flowering time at Arkansas", "Plant height", "Seed number per panicle"]
    means.assign(third=means.sum(axis=1)).set_axis(rice_traits, axis=1).to_csv(directory / "phenotypes.csv")
    for name, lines in (("candidates", slice(20)), ("checks", slice(20, 23)), ("no-seed", slice(23, 30))):
        (directory / f"{name}.txt").write_text("\n".join(means.index[lines]))
    gpviz.save_project(gpviz.example("wheat"), directory / "wheat.gpviz")
    return directory


@pytest.mark.parametrize("command", sorted({command for page in PAGES for command in find_shell_commands(page)}))
def test_shell_command_runs_on_user_files(command, user_file_directory, monkeypatch, capsys):
    """The server is replaced by a stub, and the coverage paper's study is scaled down to the simulated panel."""
    monkeypatch.chdir(user_file_directory)
    monkeypatch.setattr("gpviz_dashboard.server.run_server", lambda data, *_, **__: print(f"Serving {data}"))
    arguments = shlex.split(
        command.replace("--size 300 --realizations 100", "--size 40 --realizations 2"), comments=True
    )
    if "--out" in arguments:
        Path(arguments[arguments.index("--out") + 1]).unlink(missing_ok=True)
    assert main(arguments) == 0, capsys.readouterr().err
    assert (
        Path(arguments[arguments.index("--out") + 1]).read_bytes() if "--out" in arguments else capsys.readouterr().out
    )


@parametrize_pages
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
