"""`gpviz compare-designs`: the predictive ability of training sets from several sampling methods."""

import argparse
from functools import partial
from pathlib import Path

import gpviz
from gpviz.cli.commands.design import add_line_set_options, load_population, read_line_sets
from gpviz.cli.data_options import add_data_options
from gpviz.cli.environments import add_environments_option, run_by_environment, write_combined_tables
from gpviz.cli.flags import to_flag
from gpviz.cli.options import (
    add_figure_options,
    add_kinship_option,
    add_output_option,
    add_registry_option,
    add_shared_options,
    add_traits_option,
    collect_keywords,
)
from gpviz.cli.output import print_message, write_figure
from gpviz.models.registry import MODELS
from gpviz.sampling.registry import get_method_labels
lazy from gpviz.io.id_lists import read_ids

_ADDITIONAL_TABLES = {
    "means": "the mean predictive abilities with their standard errors",
    "group_means": "the mean predictive abilities within groups",
    "qtl": "the detection rate of each QTL",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    methods = ", ".join(f"{name} = {label}" for name, label in get_method_labels().items())
    add_traits_option(parser, "the first")
    parser.add_argument(
        "--method",
        dest="methods",
        action="append",
        type=str.lower,
        metavar="NAME",
        help=f"sampling method: {methods}, which is optimized for the test set (default: all); repeatable",
    )
    parser.add_argument(
        "--size", dest="sizes", action="append", type=int, metavar="N", help="training-set size; repeatable"
    )
    add_registry_option(parser, "--model", MODELS, "prediction model", "gblup", dest="models", action="append")
    parser.add_argument(
        "--realizations", type=int, metavar="N", help="number of training sets per method and size (default: 20)"
    )
    parser.add_argument(
        "--score-on",
        action="append",
        type=str.lower,
        metavar="common|leftover",
        help="score on a common test set (default), or on the lines outside each training set; repeatable",
    )
    parser.add_argument(
        "--test-size", type=int, metavar="N", help="size of the common test set (default: a fifth of the lines)"
    )
    parser.add_argument(
        "--own-set",
        dest="sets",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="also score this training set, a file with one line ID per row; repeatable",
    )
    add_line_set_options(parser)
    parser.add_argument(
        "--gene",
        dest="genes",
        action="append",
        metavar="MARKER",
        help="marker that the qtl and qgblup models always include; repeatable",
    )
    add_kinship_option(parser)
    add_environments_option(parser)
    add_shared_options(parser, "set", "h2", "population", "n_groups", "seed", "jobs", "scheduler", "out")
    add_figure_options(parser)
    for name, contents in _ADDITIONAL_TABLES.items():
        add_output_option(parser, to_flag(name), contents)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    data = load_population(args)
    keywords = read_line_sets(args, data) | collect_keywords(
        args,
        *("traits", "methods", "sizes", "models", "realizations", "score_on", "test_size"),
        *("kinship", "h2", "n_groups", "seed"),
    )
    sets = {str(path): read_ids(path, data.line_ids) for path in args.sets}
    settings = {"genes": args.genes, **dict(args.settings)}
    results = run_by_environment(args, partial(gpviz.compare_designs, data, sets=sets, settings=settings, **keywords))
    for result in results:
        location = "" if result.environment is None else f" in {result.environment}"
        for size in result.table["size"].unique():
            print_message(f"\nPredictive ability{location} with {size:,} lines\n{result.by_method(size).to_string()}")
        print_message(result.summary())
    write_combined_tables(results, args, *_ADDITIONAL_TABLES)
    write_figure(results[0], args)
