"""`gpviz serve`: the dashboard server."""

import argparse

import gpviz
from gpviz.cli.data_options import add_data_options, has_data_options, print_receipt, read_project
from gpviz.cli.options import collect_keywords, make_integer_parser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=make_integer_parser(0, 65535), help="TCP port, or 0 for any free port (default: 5006)"
    )
    parser.add_argument("--address", help="network interface to listen on (default: 127.0.0.1, this machine only)")
    parser.add_argument(
        "--allow-origin",
        dest="origins",
        action="append",
        metavar="HOST",
        help="host name or URL under which browsers reach this server, directly or through a proxy; repeatable",
    )
    parser.add_argument("--no-browser", dest="browser", action="store_false", help="do not open a web browser")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    project = read_project(args) if has_data_options(args) else None
    if project is not None:
        print_receipt(project.data, args)
    gpviz.serve(project, **collect_keywords(args, "port", "address", "origins", "browser"))
