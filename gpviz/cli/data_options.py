"""The options with which every command specifies, reads and filters its data."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import gpviz
from gpviz.cli.flags import to_flag
from gpviz.cli.options import collect_keywords
from gpviz.cli.output import print_message
from gpviz.errors import InputError
from gpviz.io.read_options import OPTION_SPECS, OptionSpec
from gpviz.messages import Option
lazy from gpviz.core.dataset import Dataset
lazy from gpviz.core.project import Project, Step
lazy from gpviz.io.project_file import is_project_path
lazy from gpviz.prepare.exclusions import list_exclusions

_FILE_HELP = {
    "map": "table of marker, chromosome and position, if the genotype file has no positions",
    "phenotypes": "table of trait values, with one row per line or per plot",
    "groups": "table of line IDs and their groups",
    "pedigree": "table of line IDs and their two parents",
}
_FILTER_KEYWORDS = ("preset", "min_maf", "max_missing")
LOAD_KEYWORDS = (*_FILE_HELP, *OPTION_SPECS)


class _StoreFiles(argparse.Action):
    """Store None for no file, a path for one, and a list for several."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, (values[0] if len(values) == 1 else values) if values else None)


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """Add the input files, one flag per field of `ReadOptions`, and the marker filters."""
    data_group = parser.add_argument_group("input data")
    data_group.add_argument(
        "genotypes",
        nargs="*",
        action=_StoreFiles,
        type=Path,
        metavar="GENOTYPES",
        help="genotype file (VCF, HapMap, PLINK, DArT, a table and others), one file per chromosome, or a project",
    )
    data_group.add_argument(
        "--example", metavar="NAME", help="built-in example to use instead, such as two-populations"
    )
    for name, help_text in _FILE_HELP.items():
        data_group.add_argument(to_flag(name), type=Path, metavar="FILE", help=help_text)

    filter_group = parser.add_argument_group("marker filters")
    filter_group.add_argument(
        "--min-maf", type=float, metavar="P", help="minimum minor allele frequency (default: drop monomorphic markers)"
    )
    filter_group.add_argument(
        "--max-missing", type=float, metavar="P", help="maximum fraction of missing calls per marker (default: 0.5)"
    )
    filter_group.add_argument(
        "--preset", type=str.lower, metavar="NAME", help="filter preset: ld-paper, coverage-paper"
    )

    exclusion_group = parser.add_argument_group("exclusions, after the sample checks of gpviz inspect; repeatable")
    exclusion_group.add_argument(
        "--exclude-line", dest="exclude_lines", action="append", metavar="ID", help="a line to exclude"
    )
    exclusion_group.add_argument(
        "--exclude-plot", dest="plots", action="append", metavar="[TRAIT=]N", help="the number of a plot to exclude"
    )
    exclusion_group.add_argument(
        "--exclude-flagged",
        dest="checks",
        action="append",
        metavar="CHECK",
        help="exclude all that a check flags: call-rate, heterozygosity, duplicate, pedigree, plot, or all",
    )

    format_group = parser.add_argument_group("reading options, for files that can be interpreted in more than one way")
    for spec in OPTION_SPECS.values():
        group = data_group if spec.kind in ("column", "columns", "pair", "integer") else format_group
        group.add_argument(to_flag(spec.flag or spec.name), dest=spec.name, **_build_argument_keywords(spec))


def _build_argument_keywords(spec: OptionSpec) -> dict[str, Any]:
    """Translate `spec` to keywords of `add_argument`. `ReadOptions` validates the values."""
    keywords: dict[str, Any] = {"help": spec.help.replace("%", "%%"), "metavar": "|".join(spec.choices) or "TEXT"}
    match spec.kind:
        case "column":
            keywords["metavar"] = "NAME"
        case "integer":
            keywords |= {"type": int, "metavar": "N"}
        case "pair":
            keywords |= {"nargs": 2, "metavar": ("A", "B")}
        case "list" | "columns":
            keywords |= {"action": "append", "help": f"{keywords['help']}; repeatable"}
    return keywords


def has_data_options(args: argparse.Namespace) -> bool:
    """Return True if any option of `add_data_options` was given."""
    return bool(
        collect_keywords(
            args, "genotypes", "example", *LOAD_KEYWORDS, *_FILTER_KEYWORDS, "exclude_lines", "plots", "checks"
        )
    )


def read_project(args: argparse.Namespace) -> Project:
    """Return the project that `args` specify, with their filters and exclusions."""
    project = _open_project(args)
    if args.exclude_lines or args.plots:
        project = project.add_step(Step("exclude", {"lines": args.exclude_lines, "plots": args.plots}))
    for arguments in list_exclusions(project.data, args.checks) if args.checks else ():
        project = project.add_step(Step("exclude", arguments))
    return project


def _open_project(args: argparse.Namespace) -> Project:
    """Open the project that `args` specify, or create one from their files or example, and apply their filters."""
    keywords, filters = collect_keywords(args, *LOAD_KEYWORDS), collect_keywords(args, *_FILTER_KEYWORDS)
    if args.example is None and args.genotypes is None:
        raise InputError(
            "no_input",
            t"Specify a genotype file, or try gpviz on simulated data with {Option('example', 'two-populations')}.",
        )
    if args.preset == "ld-paper":
        keywords.setdefault("response", "blup")
    if args.example is None and (isinstance(args.genotypes, list) or not is_project_path(args.genotypes)):
        return gpviz.Project(gpviz.load(args.genotypes, filtered=False, **keywords)).set_step("filter", **filters)
    settings = {name: keywords.pop(name, None) for name in ("response", "group_effect")}
    if args.example is None:
        if keywords:
            raise InputError(
                "project_with_files",
                t"A project contains its data as it was read, so {Option(next(iter(keywords)))} does not apply. "
                t"Omit it, or save a new project from the original files.",
            )
        return _override_project(gpviz.load_project(args.genotypes), settings, filters)
    if args.genotypes is not None or keywords:
        conflict = "a genotype file" if args.genotypes else Option(next(iter(keywords)))
        raise InputError(
            "example_with_files",
            t"{Option('example')} provides its own data and cannot be combined with {conflict}. Omit one of them.",
        )
    source = gpviz.example(args.example, filtered=False).override_settings(**settings)
    return gpviz.Project(source).set_step("filter", **filters)


def _override_project(project: Project, settings: dict[str, Any], filters: dict[str, Any]) -> Project:
    """Apply `settings` to the source of `project`, and merge `filters` into its own. A preset replaces them all."""
    project = replace(project, source=project.source.override_settings(**settings))
    if not filters:
        return project
    saved_steps = [] if "preset" in filters else project.find_steps("filter")
    return project.set_step("filter", **{**(saved_steps[-1].arguments if saved_steps else {}), **filters})


def print_receipt(data: Dataset, args: argparse.Namespace) -> None:
    """Print the summary and the receipt of `data`."""
    print_message(data.format_text(args.format_option))


def load_data(args: argparse.Namespace) -> Dataset:
    """Load and filter the data that `args` specify, and print the receipt."""
    data = read_project(args).data
    print_receipt(data, args)
    return data
