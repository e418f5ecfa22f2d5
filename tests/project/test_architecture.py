"""Rules for the source that import-linter and ruff do not check."""

import ast
import graphlib
import re
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[2]
PACKAGE_DIRECTORIES = [ROOT / "gpviz", ROOT / "dashboard" / "gpviz_dashboard", ROOT / "data" / "gpviz_data"]
MESSAGE_CONSTRUCTORS = {"InputError", "Unavailable", "Message", "Note", "DropReason", "add_note"}


def iter_message_calls():
    for path in (path for directory in PACKAGE_DIRECTORIES for path in directory.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in MESSAGE_CONSTRUCTORS:
                yield f"{path.relative_to(ROOT)}:{node.lineno}", node


def test_no_import_cycle_between_files():
    graph = grimp.build_graph(*(directory.name for directory in PACKAGE_DIRECTORIES), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)  # or raises CycleError


def test_messages_have_a_code_and_are_not_preformatted():
    invalid = [
        location
        for location, call in iter_message_calls()
        if any(isinstance(argument, ast.JoinedStr) for argument in call.args)
        or (isinstance(code := call.args[0], ast.Constant) and not re.fullmatch(r"[a-z][a-z0-9_]+", code.value))
    ]
    assert invalid == []
