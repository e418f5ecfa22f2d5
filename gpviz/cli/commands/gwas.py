"""`gpviz gwas`: a genome-wide association scan."""

import argparse
from functools import partial

import gpviz
from gpviz.association.scan import SCANS
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.environments import add_environments_option, run_by_environment, write_combined_tables
from gpviz.cli.options import (
    add_figure_options,
    add_kinship_option,
    add_output_option,
    add_registry_option,
    add_shared_options,
    collect_keywords,
)
from gpviz.cli.output import print_message, write_figure
from gpviz.errors import InputError
from gpviz.messages import Option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # The flag appends, so that a repeated --trait is rejected instead of overriding the earlier value.
    parser.add_argument(
        "--trait", dest="traits", action="append", metavar="NAME", help="trait to scan (default: the first)"
    )
    add_registry_option(parser, "--method", SCANS, "scan method (loco = leave one chromosome out)", "emmax")
    parser.add_argument(
        "--level",
        type=float,
        help="false discovery rate for emmax (default: 0.05); genome-wide significance level for loco (default: 0.01)",
    )
    add_output_option(parser, "--loci", "the distinct significant loci, with their R²")
    add_kinship_option(parser)
    add_environments_option(parser)
    add_shared_options(parser, "population", "n_groups", "jobs", "out")
    add_figure_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    traits = args.traits or [None]
    if len(traits) > 1:
        raise InputError(
            "multiple_traits", t"A scan takes one {Option('trait')}, got {traits:items}. Run the command once for each."
        )
    keywords = collect_keywords(args, "method", "level", "population", "n_groups", "kinship")
    results = run_by_environment(args, partial(gpviz.gwas, load_data(args), traits[0], **keywords))
    for result in results:
        print_message(result.summary())
    write_combined_tables(results, args, "loci")
    write_figure(results[0], args)
