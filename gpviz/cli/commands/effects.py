"""`gpviz effects`: the effect of each marker's counted allele."""

import argparse

import gpviz
from gpviz.cli.commands.predict import add_prediction_options, collect_prediction_keywords
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.options import add_figure_options, add_shared_options, add_traits_option
from gpviz.cli.output import print_message, write_figure, write_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_traits_option(parser, "all")
    add_prediction_options(parser)
    add_shared_options(parser, "out")
    add_figure_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    result = gpviz.estimate_marker_effects(load_data(args), traits=args.traits, **collect_prediction_keywords(args))
    write_table(result.table, args)
    write_figure(result, args)
    print_message(result.summary())
