"""`gpviz impute`: a table of dosages without missing calls."""

import argparse

import gpviz
from gpviz.cli.batch_options import add_batch_options, add_batches
from gpviz.cli.data_options import add_data_options, print_receipt, read_project
from gpviz.cli.options import add_shared_options, collect_keywords
from gpviz.cli.output import write_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_batch_options(parser)
    add_shared_options(parser, "seed", "out")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    data = add_batches(read_project(args), args).data
    if data.genotypes.missing_rate.any() or not data.receipt.find_notes("imputation"):
        data = gpviz.impute_genotypes(data, **collect_keywords(args, "seed"))
    print_receipt(data, args)
    write_table(data.genotypes.to_frame(), args)
