"""`gpviz mating-plan`: the most useful crosses under a limit on coancestry."""

import argparse
from typing import Any

import gpviz
from gpviz.cli.commands.crosses import add_cross_options, collect_cross_keywords
from gpviz.cli.commands.predict import print_batch_receipt
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.options import add_output_option, collect_keywords, parse_fraction
from gpviz.cli.output import print_message, write_additional_tables, write_figure, write_table
from gpviz.errors import InputError
from gpviz.messages import Option


def _parse_use_limit(text: str) -> tuple[str, int]:
    """Parse `N` or `LINE=N`. The line is "" if the limit applies to every parent."""
    line_id, _, count = text.rpartition("=")
    if not count.isdecimal():
        raise argparse.ArgumentTypeError(f"expected N or LINE=N for an integer N, got '{text}'")
    return line_id, int(count)


def _collect_use_limits(args: argparse.Namespace) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for parameter, items in collect_keywords(args, "max_uses", "min_uses").items():
        limits = dict(items)
        if "" in limits and len(limits) > 1:
            raise InputError(
                "mixed_use_limits", t"{Option(parameter)} takes one number for all parents or LINE=N, but not both."
            )
        keywords[parameter] = limits.get("", limits)
    return keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("mating plan")
    group.add_argument("--size", type=int, metavar="N", help="number of crosses (default: 10)")
    group.add_argument(
        "--max-coancestry", type=float, metavar="F", help="limit on group coancestry: the fraction of diversity lost"
    )
    group.add_argument(
        "--diversity",
        type=parse_fraction,
        metavar="D",
        help="the same limit, from 0 for the most useful plan to 1 for the most diverse (default: 0.5)",
    )
    for flag, bound in (("--max-uses", "maximum"), ("--min-uses", "minimum")):
        help_text = f"{bound} number of crosses for every parent, or for one line; repeatable"
        group.add_argument(flag, type=_parse_use_limit, action="append", metavar="[LINE=]N", help=help_text)
    for flag, dest in (("--require", "required"), ("--forbid", "forbidden")):
        help_text = f"the two parents of a {dest} cross; repeatable"
        group.add_argument(flag, dest=dest, nargs=2, action="append", metavar="LINE", help=help_text)
    add_output_option(parser, "--contributions", "each parent's number of crosses")
    add_output_option(parser, "--frontier", "the usefulness and coancestry of the best plans")
    add_cross_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    keywords = collect_keywords(args, "size", "max_coancestry", "diversity", "required", "forbidden")
    keywords |= _collect_use_limits(args) | collect_cross_keywords(args)
    data = load_data(args)
    result = gpviz.plan_matings(data, **keywords)
    print_batch_receipt(data, result.crosses.prediction.data, args)
    write_table(result.table, args)
    write_additional_tables(result, args, "contributions", "frontier")
    write_figure(result, args)
    print_message(result.summary())
