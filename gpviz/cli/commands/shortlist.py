"""`gpviz shortlist`: selection of candidates by an index of GEBVs or genotypic values."""

import argparse
from typing import Any

import gpviz
from gpviz.cli.commands.predict import add_prediction_options, collect_prediction_keywords, print_batch_receipt
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.options import add_figure_options, add_output_option, add_shared_options, collect_keywords
from gpviz.cli.output import print_message, write_additional_tables, write_figure, write_table
from gpviz.errors import InputError
from gpviz.messages import Option

_PER_TRAIT_OPTIONS = {
    "weights": ("--weight", "index weight of a trait, per standard deviation; negative if lower values are better"),
    "at_least": ("--at-least", "cull lines whose value for the trait is below this limit"),
    "at_most": ("--at-most", "cull lines whose value for the trait is above this limit"),
}


def add_index_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of the selection index, which `report` also takes."""
    add_shared_options(parser, "n_groups")
    group = parser.add_argument_group("selection")
    for dest in _PER_TRAIT_OPTIONS:
        add_trait_number_option(group, dest)
    group.add_argument("--size", type=int, metavar="N", help="number of lines to select (default: a tenth, at least 5)")
    group.add_argument("--family-cap", type=int, metavar="N", help="maximum number of lines to select from one group")
    group.add_argument(
        "--among",
        metavar="candidates|all",
        help="lines to select among (default: those of --candidates, or else the lines without phenotypes)",
    )
    group.add_argument(
        "--goal",
        metavar="parents|advance",
        help="choose parents, by GEBV, or advance lines, by genotypic value (default: parents)",
    )
    add_per_unit_option(group)


def add_trait_number_option(group: argparse._ArgumentGroup, dest: str) -> None:
    """Add the repeatable option `dest` of `_PER_TRAIT_OPTIONS`, which takes a trait and a number."""
    flag, summary = _PER_TRAIT_OPTIONS[dest]
    group.add_argument(
        flag, dest=dest, nargs=2, action="append", metavar=("TRAIT", "NUMBER"), help=f"{summary}; repeatable"
    )


def add_per_unit_option(group: argparse._ArgumentGroup) -> None:
    """Add `--per-unit`, which sets `standardise` to False."""
    group.add_argument(
        "--per-unit",
        dest="standardise",
        action="store_false",
        default=None,
        help="interpret weights per unit of the trait instead of per standard deviation",
    )


def collect_index_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that the options of `add_index_options` specify."""
    keywords = collect_keywords(args, "size", "family_cap", "n_groups", "among", "goal", "standardise")
    return keywords | collect_trait_numbers(args, *_PER_TRAIT_OPTIONS)


def collect_trait_numbers(args: argparse.Namespace, *parameters: str) -> dict[str, Any]:
    """Return a mapping of traits to numbers for each of the options `parameters` that was given."""
    keywords: dict[str, Any] = {}
    for parameter in parameters:
        for trait, value in getattr(args, parameter) or []:
            try:
                keywords.setdefault(parameter, {})[trait] = float(value)
            except ValueError:
                raise InputError(
                    "invalid_trait_number",
                    t"{Option(parameter)} takes a trait and then a number, got '{trait}' and '{value}'.",
                ) from None
    return keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_prediction_options(parser, repeatable_environment=True)
    add_shared_options(parser, "out")
    add_figure_options(parser)
    add_output_option(parser, "--ranking", "the rank and status of every line")
    add_index_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    if not args.weights:
        positive_example, negative_example = Option("weights", {"Yield": 1}), Option("weights", {"Height": -1})
        raise InputError(
            "no_weights",
            t"Specify the traits to select for, as in {positive_example}, or {negative_example} if lower is better.",
        )
    keywords = collect_index_keywords(args) | collect_prediction_keywords(args)
    data = load_data(args)
    result = gpviz.shortlist(data, **keywords)
    print_batch_receipt(data, result.prediction.data, args)
    write_table(result.table, args)
    write_additional_tables(result, args, "ranking")
    write_figure(result, args)
    print_message(result.summary())
