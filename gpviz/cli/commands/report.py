"""`gpviz report`: a self-contained HTML report."""

import argparse
import sys

import gpviz
from gpviz.cli.commands.crosses import PROGENY_KEYWORDS, add_progeny_options
from gpviz.cli.commands.predict import add_prediction_options, collect_prediction_keywords, print_batch_receipt
from gpviz.cli.commands.shortlist import add_index_options, collect_index_keywords
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.options import add_shared_options, add_traits_option, collect_keywords
from gpviz.cli.output import print_message, write_text
from gpviz.errors import InputError
from gpviz.messages import Option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_traits_option(parser, "the weighted traits, or else the first three")
    add_shared_options(parser, "out")
    parser.add_argument("--folds", type=int, metavar="K", help="number of cross-validation folds (default: 5)")
    parser.add_argument(
        "--repeats",
        type=int,
        metavar="R",
        help="number of cross-validation repeats (default: 5, or fewer if they would be slow)",
    )
    add_prediction_options(parser)
    add_index_options(parser)
    group = parser.add_argument_group("mating plan")
    group.add_argument("--crosses", type=int, metavar="N", help="add a mating plan of N crosses for the index")
    add_progeny_options(group)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.out is None and sys.stdout.isatty():
        raise InputError(
            "report_to_terminal",
            t"The report is HTML, which a terminal cannot display. Specify a file: {Option('out', 'report.html')}.",
        )
    keywords = collect_keywords(args, "traits", "folds", "repeats")
    keywords |= collect_index_keywords(args) | collect_prediction_keywords(args)
    if plan_keywords := collect_keywords(args, *PROGENY_KEYWORDS) | (
        {} if args.crosses is None else {"size": args.crosses}
    ):
        keywords["mating_plan"] = plan_keywords
    data = load_data(args)
    result = gpviz.report(data, args.out, **keywords)
    print_batch_receipt(data, result.data, args)
    if args.out is None:
        write_text(result.html(), args)
    print_message(result.summary())
