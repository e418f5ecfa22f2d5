"""`gpviz design`: selection of a training set."""

import argparse
from pathlib import Path
from typing import Any

import gpviz
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.options import (
    add_figure_options,
    add_kinship_option,
    add_output_option,
    add_shared_options,
    collect_keywords,
)
from gpviz.cli.output import print_message, write_figure, write_table
from gpviz.sampling.registry import SAMPLERS
lazy from gpviz.core.dataset import Dataset
lazy from gpviz.io.id_lists import read_ids
lazy from gpviz.structure.groups import select_population

_LINE_SET_HELP = {
    "targets": "lines to be predicted (default: all)",
    "include": "lines that must be in the training set, and count towards its size",
    "exclude": "lines that must not be in the training set",
}


def add_line_set_options(parser: argparse.ArgumentParser) -> None:
    """Add the options for target, included and excluded lines, which `compare-designs` also takes."""
    for name, summary in _LINE_SET_HELP.items():
        group = parser.add_mutually_exclusive_group()
        group.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"{summary}; a file with one line ID per row")
        if name == "targets":
            group.add_argument("--target-group", metavar="GROUP", help="group to be predicted")


def read_line_sets(args: argparse.Namespace, data: Dataset) -> dict[str, Any]:
    """Return the keywords `targets`, `include` and `exclude` that `args` specify, with their files read."""
    line_sets = {name: read_ids(path, data.line_ids) for name, path in collect_keywords(args, *_LINE_SET_HELP).items()}
    return line_sets if args.target_group is None else {"targets": args.target_group, **line_sets}


def load_population(args: argparse.Namespace) -> Dataset:
    """Load the data, and keep only the group `--population` if that is given."""
    return select_population(load_data(args), args.population, n_groups=args.n_groups)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    methods = ", ".join(f"{entry.name} = {entry.label}" for entry in SAMPLERS)
    parser.add_argument("--size", type=int, required=True, metavar="N", help="number of lines to select")
    parser.add_argument(
        "--method", type=str.lower, default="best", metavar="NAME", help=f"sampling method: {methods} (default: best)"
    )
    add_line_set_options(parser)
    add_kinship_option(parser, "vanraden for best, astle-balding for cd")
    add_shared_options(parser, "h2", "population", "n_groups", "seed", "jobs", "out")
    add_figure_options(parser)
    add_output_option(parser, "--curve", "the expected reliability by training-set size")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    data = load_population(args)
    keywords = read_line_sets(args, data) | collect_keywords(args, "h2", "kinship", "n_groups", "seed")
    result = gpviz.design(data, args.size, method=args.method, **keywords)
    write_table(result.table, args)
    write_figure(result, args)
    print_message(result.summary())
    if args.curve is not None:
        curve = gpviz.reliability_curve(data, max_size=2 * args.size + 50, **keywords)
        gpviz.write_csv(curve.table, args.curve)
        print_message(curve.summary(args.size))
