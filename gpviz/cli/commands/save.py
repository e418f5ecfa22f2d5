"""`gpviz save`: one project file that every command and the dashboard open in place of the input files."""

import argparse
from pathlib import Path

import gpviz
from gpviz.cli.batch_options import add_batch_options, add_batches
from gpviz.cli.data_options import add_data_options, print_receipt, read_project
from gpviz.cli.output import OutputPath, print_message
lazy from gpviz.io.id_lists import read_ids


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=OutputPath, required=True, metavar="FILE.gpviz", help="project file to write")
    add_batch_options(parser)
    parser.add_argument(
        "--line-set",
        dest="line_set_paths",
        type=Path,
        action="append",
        metavar="FILE",
        help="file of line IDs, saved as a set with the file's name; repeatable",
    )
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    project = add_batches(read_project(args), args)
    for path in args.line_set_paths or ():
        line_ids = read_ids(path, project.data.line_ids)
        project.data.genotypes.locate_lines(line_ids, f"IDs in '{path.name}'")
        project = project.set_line_set(path.stem, line_ids)
    print_receipt(project.data, args)
    print_message(f"Saved {gpviz.save_project(project, args.out)}.")
