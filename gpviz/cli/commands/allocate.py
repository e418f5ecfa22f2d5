"""`gpviz allocate`: allocation of lines to the environments of a sparse trial."""

import argparse
from pathlib import Path

lazy import pandas as pd

import gpviz
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.options import (
    add_figure_options,
    add_kinship_option,
    add_shared_options,
    collect_keywords,
    make_integer_parser,
    parse_fraction,
)
from gpviz.cli.output import print_message, write_figure, write_table
lazy from gpviz.environments.allocation_inputs import parse_counts
lazy from gpviz.io.tables.table import open_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plots",
        dest="n_plots",
        action="append",
        metavar="[NAME=]N",
        help="plots in every environment, or repeatably in the named one (default: one for each line, in total)",
    )
    parser.add_argument(
        "--environments",
        type=make_integer_parser(1),
        metavar="N",
        help="number of new environments (default: those of the covariance or of the phenotypes, or else 4)",
    )
    parser.add_argument(
        "--check",
        dest="check_lines",
        action="append",
        metavar="LINE",
        help="line to grow in every environment; repeatable",
    )
    parser.add_argument(
        "--max-plots", type=make_integer_parser(1), metavar="N", help="most plots of a line, checks aside"
    )
    parser.add_argument("--seed-limits", type=Path, metavar="FILE", help="table of line IDs and their most plots")
    parser.add_argument(
        "--objective", metavar="environments|mean", help="predict each environment (default), or the mean over them"
    )
    parser.add_argument("--trait", metavar="NAME", help="trait whose covariance is estimated (default: the first)")
    parser.add_argument(
        "--covariance", type=Path, metavar="FILE", help="genetic covariance matrix, with names on both axes"
    )
    parser.add_argument(
        "--correlation", type=parse_fraction, metavar="R", help="genetic correlation of all environments"
    )
    add_kinship_option(parser)
    add_shared_options(parser, "h2", "seed", "jobs", "out")
    add_figure_options(parser)
    add_data_options(parser)


def _read_covariance(path: Path) -> pd.DataFrame:
    table = open_table(path)
    return table.frame.iloc[:, 1:].set_axis(list(table.frame.iloc[:, 0])).set_axis(table.header[1:], axis=1)


def _read_seed_limits(path: Path) -> dict[str, int]:
    table = open_table(path)
    # A table without a header starts with a count.
    rows = [table.header] if table.header[-1].isdecimal() else []
    return parse_counts(["=".join(row) for row in (*rows, *table.frame.to_numpy())], "seed_limits")


def run(args: argparse.Namespace) -> None:
    keywords = collect_keywords(
        args, "environments", "check_lines", "max_plots", "objective", "trait", "correlation", "h2", "kinship", "seed"
    )
    if args.n_plots is not None:
        is_uniform = len(args.n_plots) == 1 and args.n_plots[0].isdecimal()
        keywords["n_plots"] = int(args.n_plots[0]) if is_uniform else parse_counts(args.n_plots, "n_plots")
    if args.covariance is not None:
        keywords["covariance"] = _read_covariance(args.covariance)
    if args.seed_limits is not None:
        keywords["seed_limits"] = _read_seed_limits(args.seed_limits)
    result = gpviz.allocate_lines(load_data(args), **keywords)
    write_table(result.table, args)
    write_figure(result, args)
    print_message(result.summary())
