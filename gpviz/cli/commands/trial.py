"""`gpviz trial`: line BLUEs, BLUPs and reliabilities from plot records, with or without genotypes."""

import argparse
from typing import Any

import gpviz
from gpviz.cli.data_options import LOAD_KEYWORDS, add_data_options, load_data
from gpviz.cli.options import add_figure_options, add_shared_options, add_traits_option, collect_keywords
from gpviz.cli.output import print_message, write_figure, write_table
from gpviz.errors import InputError
from gpviz.io.read_options import OPTION_SPECS
from gpviz.messages import Option
lazy from gpviz.io.load import load_phenotypes_with_notes
lazy from gpviz.prepare.trials import Trial, fit_trials

_TABLE_ATTRIBUTES = {"lines": "table", "summary": "overview", "variances": "components", "records": "records"}
_GENOTYPE_KEYWORDS = {"map", "groups", "pedigree", "group_column", "ploidy"} | {
    spec.name for spec in OPTION_SPECS.values() if spec.subject in ("genotypes", "map")
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "GENOTYPES is optional for this command; --phenotypes is sufficient."
    add_data_options(parser)
    add_traits_option(parser, "all")
    parser.add_argument("--spatial", action="store_true", help="add an AR1 x AR1 spatial term over rows and columns")
    parser.add_argument("--by-environment", action="store_true", help="fit each environment separately")
    parser.add_argument("--by-group", action="store_true", help="fit each supplied group separately")
    parser.add_argument("--table", choices=_TABLE_ATTRIBUTES, default="lines", help="table to write (default: lines)")
    add_shared_options(parser, "environment", "jobs", "out")
    add_figure_options(parser)


def run(args: argparse.Namespace) -> None:
    keywords = collect_keywords(args, "traits", "environment", "by_environment", "spatial")
    if args.phenotypes is not None and args.genotypes is None and args.example is None:
        result = _fit_without_genotypes(args, keywords)
    else:
        result = gpviz.trial(load_data(args), by_group=args.by_group, **keywords)
    print_message(result.summary())
    write_table(getattr(result, _TABLE_ATTRIBUTES[args.table]), args)
    write_figure(result, args)


def _fit_without_genotypes(args: argparse.Namespace, trial_keywords: dict[str, Any]) -> Trial:
    load_keywords = collect_keywords(args, *LOAD_KEYWORDS)
    if unsupported := sorted(_GENOTYPE_KEYWORDS & set(load_keywords)) + (["by_group"] if args.by_group else []):
        raise InputError(
            "option_needs_genotypes",
            t"{Option(unsupported[0])} needs genotypes. Specify a genotype file, or omit the option.",
            parameter=unsupported[0],
        )
    phenotypes, notes = load_phenotypes_with_notes(load_keywords.pop("phenotypes"), **load_keywords)
    for note in notes:
        print_message(note.format_line(args.format_option))
    return fit_trials(phenotypes, **trial_keywords, **collect_keywords(args, "response"))
