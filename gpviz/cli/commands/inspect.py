"""`gpviz inspect`: the receipt, counts and sample checks of a dataset, as JSON."""

import argparse
import json
from dataclasses import replace

import gpviz
from gpviz.cli.data_options import LOAD_KEYWORDS, add_data_options, load_data, print_receipt
from gpviz.cli.options import add_figure_options, add_shared_options, collect_keywords
from gpviz.cli.output import print_message, write_figure, write_text
from gpviz.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_options(parser)
    add_shared_options(parser, "out")
    add_figure_options(parser)


def run(args: argparse.Namespace) -> None:
    try:
        data = load_data(args)
    except InputError as error:
        # Constant markers cannot be analyzed, but the report shows how they were read.
        if (
            error.code != "no_markers_left"
            or list(error.fields["drop_counts"]) != ["monomorphic"]
            or not args.genotypes
        ):
            raise
        data = gpviz.load(args.genotypes, filtered=False, **collect_keywords(args, *LOAD_KEYWORDS))
        data = replace(data, receipt=data.receipt.add_note(error.code, "Markers", t"{error}", is_warning=True))
        print_receipt(data, args)
    result, checks = gpviz.inspect(data), gpviz.check_samples(data)
    print_message(checks.summary())
    text = json.dumps(result.as_dict(args.format_option) | {"sample_checks": checks.as_dict()}, indent=2)
    write_text(f"{text}\n", args)
    write_figure(result, args)
