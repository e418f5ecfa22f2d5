"""`gpviz predict`: genomic estimated breeding values (GEBVs)."""

import argparse
from pathlib import Path
from typing import Any

import gpviz
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.options import (
    add_figure_options,
    add_kinship_option,
    add_registry_option,
    add_shared_options,
    add_traits_option,
    collect_keywords,
    parse_fraction,
)
from gpviz.cli.output import print_message, write_figure, write_table
from gpviz.models.registry import MODELS
from gpviz.transforms.registry import TRANSFORMS
lazy from gpviz.core.dataset import Dataset


def add_prediction_options(parser: argparse.ArgumentParser, *, repeatable_environment: bool = False) -> None:
    """Add the options of `gpviz.predict`, which `shortlist` and `report` also take."""
    add_registry_option(
        parser, "--model", MODELS, "prediction model", "gblup, or mt-gblup for chosen environments or secondary traits"
    )
    add_registry_option(parser, "--transform", TRANSFORMS, "marker transform", "base")
    parser.add_argument(
        "--candidates",
        type=Path,
        metavar="FILE",
        help="selection candidates: a second genotype file, or a file with one line ID per row",
    )
    parser.add_argument(
        "--alleles",
        type=str.lower,
        choices=("same", "inferred"),
        help="for a second genotype file without allele names: assume the same coding, or infer the swapped markers",
    )
    parser.add_argument(
        "--min-overlap",
        type=parse_fraction,
        metavar="P",
        help="minimum fraction of the markers that a second genotype file must have (default: 0)",
    )
    add_kinship_option(parser)
    add_shared_options(parser, "set", "shrinkage", "population", "seed", "jobs")
    for flag, help_text in (
        ("--target-environment", "predict the mean over these environments"),
        ("--secondary-trait", "a trait that helps to predict the others"),
    ):
        dest = f"{flag.removeprefix('--').replace('-', '_')}s"
        parser.add_argument(flag, dest=dest, action="append", metavar="NAME", help=f"{help_text}; repeatable")
    if repeatable_environment:
        parser.add_argument(
            "--environment",
            action="append",
            metavar="NAME",
            help="predict this environment; repeatable",
        )
    else:
        add_shared_options(parser, "environment")


def collect_prediction_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that the options of `add_prediction_options` specify."""
    keywords = collect_keywords(
        args,
        *("model", "transform", "candidates", "alleles", "min_overlap"),
        *("kinship", "shrinkage", "population", "environment", "seed"),
        *("target_environments", "secondary_traits"),
    )
    return keywords | {"settings": dict(args.settings)} if args.settings else keywords


def print_batch_receipt(original: Dataset, extended: Dataset, args: argparse.Namespace) -> None:
    """Print the receipt of `extended` if a second batch added lines to `original`."""
    if not extended.line_ids.isin(original.line_ids).all():
        print_message(f"With the candidates: {extended.format_text(args.format_option)}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_traits_option(parser, "all")
    add_prediction_options(parser, repeatable_environment=True)
    parser.add_argument("--by-environment", action="store_true", help="predict every line in every environment")
    add_shared_options(parser, "out")
    add_figure_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    data = load_data(args)
    result = gpviz.predict(
        data, traits=args.traits, by_environment=args.by_environment, **collect_prediction_keywords(args)
    )
    print_batch_receipt(data, result.data, args)
    write_table(result.table, args)
    write_figure(result.hybrids or result, args)
    print_message(result.summary())
