"""`gpviz markers`: a table of per-marker statistics."""

import argparse

import gpviz
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.options import add_figure_options, add_shared_options, collect_keywords
from gpviz.cli.output import print_message, write_figure, write_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ld-weights", action="store_true", help="add each marker's weight in the LD transform")
    parser.add_argument("--adjust", action="store_true", help="adjust the degree of tagging for sample size")
    add_shared_options(parser, "population", "n_groups", "jobs", "out")
    add_figure_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    result = gpviz.markers(load_data(args), **collect_keywords(args, "ld_weights", "adjust", "population", "n_groups"))
    print_message(result.summary())
    write_table(result.table, args)
    write_figure(result, args)
