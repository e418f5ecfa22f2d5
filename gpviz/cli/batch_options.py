"""The options that add further batches of genotypes to a project."""

import argparse
from pathlib import Path

from gpviz.cli.options import collect_keywords
lazy from gpviz.core.project import Project
lazy from gpviz.io.batch_step import read_batch_step


def add_batch_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--batch",
        dest="batches",
        type=Path,
        action="append",
        metavar="FILE",
        help="genotype file of further lines, such as a low-density panel; repeatable",
    )
    parser.add_argument(
        "--alleles",
        type=str.lower,
        choices=("same", "inferred"),
        help="for a batch without allele names: assume the same coding, or infer the swapped markers",
    )


def add_batches(project: Project, args: argparse.Namespace) -> Project:
    """Return `project` with a step for each `--batch`."""
    for path in args.batches or ():
        project = project.add_step(read_batch_step([path], project.source, **collect_keywords(args, "alleles")))
    return project
