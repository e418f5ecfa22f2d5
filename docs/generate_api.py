"""Generate `docs/api.md` from the docstrings of the public API: `python -m docs.generate_api`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_type_hints

import gpviz
from gpviz.core.arguments import SourceExpression

API_PATH = Path(__file__).with_name("api.md")

INTRODUCTION = """\
# API reference

<!-- Generated from the docstrings by `python -m docs.generate_api`. Edit those, not this file. -->

Data flows one way: files → `Dataset` → function → `Result` → figure. An analysis takes the dataset first and its
settings as keywords. Names of traits, models, transforms and methods ignore case. The examples assume `import gpviz`.

```python
import gpviz

data = gpviz.example("wheat")
result = gpviz.ld_decay(data, by_group=False)
print(result.summary())
print(result.code)
```
"""

CHAPTERS = {
    "Types": "Dataset Result InputError Unavailable AmbiguousInput Question Choice ReadPlan",
    "Data": (
        "load inspect_files example simulate apply_filters impute_genotypes "
        "subset add_batch inspect trial line_values "
        "check_samples exclude_samples remove_field_trend"
    ),
    "Projects": "Project save_project load_project",
    "Linkage": "ld_decay tagging allele_frequencies concordance markers transform_effect",
    "Structure": "pca groups ancestry diversity kinship ibd",
    "Training sets": "design reliability_curve training_distances compare_designs allocate_lines",
    "Accuracy": "cv register_model",
    "Trait architecture": "gwas estimate_marker_effects heritability_by_tagging genomic_correlations analyze_gxe",
    "Selection": "predict predict_hybrids shortlist report",
    "Crosses": "predict_crosses plan_matings",
    "Dashboard, output and resources": "serve page write_csv workers configure_cache",
}
"""The public names under each heading, in the order of the dashboard's pages."""

_ENTRY_SECTIONS = ("Parameters", "Attributes", "Returns", "Yields", "Raises")


def parse_docstring(documented: Any) -> dict[str, str]:
    """Split the NumPy-style docstring of `documented` into sections by heading. The summary has the key ""."""
    summary, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(documented.__doc__ or ""), flags=re.M)
    return {"": summary.strip(), **dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))}


def parse_entries(section: str) -> list[tuple[str, str, str]]:
    """Return the name, type and description of each entry of a section such as Parameters."""
    entries = re.findall(r"^(\S.*)\n?((?:(?: .*)?\n)*(?: .*)?)", section, flags=re.M)
    return [
        (*map(str.strip, heading.partition(" : ")[::2]), textwrap.dedent(description).strip())  # type: ignore[misc]
        for heading, description in entries
    ]


def find_result_class(function: Any) -> type | None:
    """Return the subclass of `Result` that `function` returns, if any."""
    returned = get_type_hints(function).get("return") if inspect.isfunction(function) else None
    return returned if isinstance(returned, type) and issubclass(returned, gpviz.Result) else None


def _format_default(default: Any) -> Any:
    """Replace a `default` that is a function by its name, since its `repr` contains a memory address."""
    return SourceExpression(default.__name__) if inspect.isfunction(default) else default


def _strip_annotations(function: Any, first_index: int = 0) -> inspect.Signature:
    """Return the signature of `function` without annotations, from the parameter at `first_index` onwards."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_format_default(parameter.default))
        for parameter in signature.parameters.values()
    ]
    return signature.replace(parameters=parameters[first_index:], return_annotation=signature.empty)


def format_signature(function: Any) -> str:
    """Return the call signature of `function`, without annotations."""
    text = f"gpviz.{function.__name__}{_strip_annotations(function)}"
    return textwrap.fill(text, 110, subsequent_indent="    ", break_on_hyphens=False)


def _format_entry(name: str, type_name: str, description: str) -> str:
    """Return one entry as a Markdown list item."""
    heading = f"- `{name}` ({type_name})" if type_name else f"- `{name}`"
    return f"{heading}: {textwrap.indent(description, '  ').lstrip()}" if description else heading


def _iter_blocks(documented: Any, heading_level: int) -> Iterator[str]:
    """Yield the Markdown blocks that describe one function or class."""
    yield f"{'#' * heading_level} {documented.__name__}"
    if inspect.isfunction(documented):
        yield f"```text\n{format_signature(documented)}\n```"
    for title, text in parse_docstring(documented).items():
        if title:
            yield f"**{title}**"
        if title in _ENTRY_SECTIONS:
            yield "\n".join(_format_entry(*entry) for entry in parse_entries(text))
        elif title == "Examples":
            for paragraph in text.split("\n\n"):
                yield f"```pycon\n{paragraph}\n```" if ">>>" in paragraph else paragraph
        else:
            yield text


def _list_public_methods(cls: type) -> list[str]:
    """Return a Markdown list item for each public method that `cls` defines and documents."""
    return [
        f"- `{name}{_strip_annotations(member, first_index=1)}`: "
        + " ".join(parse_docstring(member)[""].split("\n\n")[0].split())
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and not name.startswith("_") and member.__doc__
    ]


def generate_reference() -> str:
    """Return the text of `docs/api.md`."""
    links = {title: ", ".join(f"[`{n}`](#{n.lower()})" for n in names.split()) for title, names in CHAPTERS.items()}
    index = "| Topic | Names |\n|---|---|\n" + "\n".join(f"| {title} | {row} |" for title, row in links.items())
    blocks, described_classes = [INTRODUCTION.strip(), index], set()
    for title, names in CHAPTERS.items():
        blocks.append(f"## {title}")
        for name in names.split():
            public = getattr(gpviz, name)
            for documented, heading_level in ((public, 3), (find_result_class(public), 4)):
                if documented is None or documented in described_classes:
                    continue
                described_classes.add(documented)
                blocks += _iter_blocks(documented, heading_level)
                if inspect.isclass(documented) and (methods := _list_public_methods(documented)):
                    blocks += ["**Methods**", "\n".join(methods)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    API_PATH.write_text(generate_reference(), encoding="utf-8")
