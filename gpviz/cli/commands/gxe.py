"""`gpviz gxe`: genetic correlations between environments, and each line's performance and stability."""

import argparse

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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trait", metavar="NAME", help="trait to analyse (default: the first)")
    add_kinship_option(parser)
    add_shared_options(parser, "population", "n_groups", "jobs", "out")
    add_figure_options(parser)
    add_output_option(parser, "--correlations", "the genetic correlation matrix, which allocate --covariance reads")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    result = gpviz.analyze_gxe(load_data(args), **collect_keywords(args, "trait", "kinship", "population", "n_groups"))
    write_table(result.table, args)
    if args.correlations is not None:
        gpviz.write_csv(result.correlations.reset_index(), args.correlations)
    write_figure(result, args)
    print_message(result.summary())
