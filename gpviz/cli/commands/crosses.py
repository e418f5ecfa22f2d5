"""`gpviz crosses`: the mean, standard deviation and usefulness of every cross."""

import argparse
from pathlib import Path
from typing import Any

import gpviz
from gpviz.cli.commands.predict import add_prediction_options, collect_prediction_keywords, print_batch_receipt
from gpviz.cli.commands.shortlist import add_per_unit_option, add_trait_number_option, collect_trait_numbers
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.options import add_figure_options, add_shared_options, collect_keywords
from gpviz.cli.output import print_message, write_figure, write_table

PROGENY_KEYWORDS = ("parents", "second_pool", "n_parents", "progeny", "n_progeny", "n_selected", "recombination_rate")


def add_progeny_options(group: argparse._ArgumentGroup) -> None:
    """Add the options for `PROGENY_KEYWORDS`, which `report` also takes."""
    group.add_argument("--parents", type=Path, metavar="FILE", help="IDs of the parents (default: the best 50 lines)")
    group.add_argument("--second-pool", type=Path, metavar="FILE", help="IDs of a second pool, to cross with the first")
    group.add_argument("--n-parents", type=int, metavar="N", help="use only the best N parents of each pool")
    group.add_argument("--progeny", metavar="dh|ril|f2|f1", help="type of progeny (default: dh, or f1 if outbred)")
    group.add_argument("--n-progeny", type=int, metavar="N", help="number of progeny of each cross (default: 100)")
    group.add_argument("--n-selected", type=int, metavar="N", help="number of them that are selected (default: 10)")
    group.add_argument("--recombination-rate", type=float, metavar="R", help="cM for each Mb; required for a map in bp")


def add_cross_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `gpviz.predict_crosses`, which `mating-plan` also takes."""
    group = parser.add_argument_group("crosses")
    group.add_argument("--trait", metavar="NAME", help="trait to increase; use --weight to decrease one")
    add_trait_number_option(group, "weights")
    add_per_unit_option(group)
    group.add_argument(
        "--correlated-trait",
        dest="correlated_traits",
        action="append",
        metavar="NAME",
        help="also report this trait's mean and correlated response; repeatable",
    )
    add_progeny_options(group)
    group.add_argument(
        "--no-true-sd", dest="true_sd", action="store_false", default=None, help="skip the true genetic SD, for speed"
    )
    add_prediction_options(parser)
    add_shared_options(parser, "out")
    add_figure_options(parser)


def collect_cross_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that the options of `add_cross_options` specify."""
    keywords = collect_keywords(args, "trait", "standardise", "correlated_traits", "true_sd", *PROGENY_KEYWORDS)
    return keywords | collect_trait_numbers(args, "weights") | collect_prediction_keywords(args)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cross_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    keywords, data = collect_cross_keywords(args), load_data(args)
    result = gpviz.predict_crosses(data, **keywords)
    print_batch_receipt(data, result.prediction.data, args)
    write_table(result.table, args)
    write_figure(result, args)
    print_message(result.summary())
