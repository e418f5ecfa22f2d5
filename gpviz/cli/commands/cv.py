"""`gpviz cv`: cross-validation of models and marker transforms."""

import argparse
from functools import partial

import gpviz
from gpviz.cli.data_options import add_data_options, load_data
from gpviz.cli.environments import add_environments_option, run_by_environment, write_combined_tables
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
from gpviz.transforms.registry import TRANSFORMS
from gpviz.validation.schemes import SCHEMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_traits_option(parser, "the first")
    model_summary = "prediction model; all, ld-paper (that paper's nine), kernel (its six fast ones), or one of"
    for name, registry, summary, default_text in (
        ("model", MODELS, model_summary, "gblup"),
        ("transform", TRANSFORMS, "marker transform; all, or one of", "base"),
        ("scheme", SCHEMES, "which groups and environments to train on; all, or one of", "within"),
    ):
        add_registry_option(parser, f"--{name}", registry, summary, default_text, dest=f"{name}s", action="append")
    parser.add_argument("--folds", type=int, metavar="K", help="number of folds (default: 5)")
    parser.add_argument("--repeats", type=int, metavar="R", help="number of cross-validation repeats (default: 10)")
    parser.add_argument(
        "--split",
        metavar="random|cv2|forward|groups|parents",
        help="random folds of lines (CV1, default), of line x environment cells (CV2), each year's new lines from the "
        "earlier years, leave one group out, or hybrids by their number of tested parents",
    )
    parser.add_argument(
        "--two-step", action="store_true", help="screen on one repeat, then test only the best transform and model"
    )
    parser.add_argument(
        "--degrees-of-freedom",
        metavar="folds|paper",
        help="of the tests: folds - 1 (default), or the LD paper's liberal folds x repeats - 1",
    )
    parser.add_argument(
        "--secondary-trait",
        dest="secondary_traits",
        action="append",
        metavar="NAME",
        help="a trait that is also measured on the test lines, for MT-GBLUP; repeatable",
    )
    add_kinship_option(parser)
    add_environments_option(parser)
    add_shared_options(parser, "set", "shrinkage", "population", "n_groups", "seed", "jobs", "scheduler", "out")
    add_figure_options(parser)
    add_output_option(parser, "--means", "each procedure's mean predictive ability and significance test")
    add_output_option(parser, "--predictions", "every test-set prediction")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    keywords = collect_keywords(
        args,
        *("traits", "models", "transforms", "schemes", "folds", "repeats", "split", "two_step"),
        *("degrees_of_freedom", "secondary_traits"),
        *("kinship", "shrinkage", "population", "n_groups", "seed"),
    )
    results = run_by_environment(
        args, partial(gpviz.cv, load_data(args), settings=dict(args.settings) or None, **keywords)
    )
    write_combined_tables(results, args, "means", "predictions")
    write_figure(results[0], args)
    for result in results:
        print_message(result)
