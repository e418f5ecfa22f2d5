"""Typed messages, which carry a code and fields and are formatted only on display.

A message is written as a template string. Each interpolation that is a plain name becomes a field. An `Option` is
spelled by the interface that displays the message, and a nested template or message is formatted in place.

Besides Python's own format specifications, a template may use these:

| Specification | Gives |
|---|---|
| `{line_ids:items}`, `{line_ids:items 12}` | `'a', 'b' and 3 more`, with at most 5 or the stated number of items |
| `{line_count:count line}` | `1 line` or `2,400 lines` |
| `{line_count:count line is/lines are}` | the same, with an explicit plural |
| `{sentences:join}`, `{options:join , }` | templates or options, separated by a space or the stated text |
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Any

MAX_LISTED_ITEMS = 5


@dataclass(frozen=True)
class Option:
    """A reference to a parameter of a public function, and optionally to a value for it."""

    name: str
    value: object = None


type OptionFormatter = Callable[[Option], str]


def format_keyword(option: Option) -> str:
    """Spell `option` as a Python keyword argument."""
    return f"`{option.name}`" if option.value is None else f"`{option.name}={option.value!r}`"


def format_items(items: Iterable[object], max_count: int = MAX_LISTED_ITEMS) -> str:
    """Quote the first `max_count` items and count the rest: `'a', 'b' and 3 more`."""
    texts = [str(item) for item in items]
    listed = ", ".join(f"'{text}'" for text in texts[:max_count])
    return listed if len(texts) <= max_count else f"{listed} and {len(texts) - max_count:,} more"


def pluralize(count: int, singular: str, plural: str | None = None) -> str:
    """Return `singular` if `count` is 1, and otherwise `plural`, which defaults to `singular` with an s."""
    return singular if count == 1 else plural or f"{singular}s"


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Format `count` with its noun: `1 line`, `2,400 lines`."""
    return f"{count:,} {pluralize(count, singular, plural)}"


@dataclass(frozen=True)
class _Sequence:
    """Parts of a message that are formatted in order and joined by `separator`."""

    parts: tuple[_Part, ...]
    separator: str = ""


type _Part = str | Option | _Sequence


def _compile_value(value: Any, specification: str = "") -> _Part:
    """Format all of `value` but its options, so that the result is immutable and can be pickled and compared."""
    keyword, _, argument = specification.partition(" ")
    match keyword, value:
        case "items", _:
            return format_items(value, int(argument or MAX_LISTED_ITEMS))
        case "count", _:
            return format_count(value, *argument.split("/"))
        case "join", _:
            return _Sequence(tuple(map(_compile_value, value)), argument or " ")
        case _, Option():
            return value
        case _, Message():
            return value._content
        case _, Template():
            return _Sequence(
                tuple(
                    part
                    if isinstance(part, str)
                    else _compile_value(convert(part.value, part.conversion), part.format_spec)
                    for part in value
                )
            )
    return format(value, specification)


def _format_part(part: _Part, format_option: OptionFormatter) -> str:
    """Return the text of `part`, with each option spelled by `format_option`."""
    if isinstance(part, _Sequence):
        return part.separator.join(_format_part(child, format_option) for child in part.parts)
    return format_option(part) if isinstance(part, Option) else part


def _iter_leaves(part: _Part) -> Iterator[str | Option]:
    """Yield the texts, separators and options of `part`, in order."""
    if isinstance(part, _Sequence):
        for index, child in enumerate(part.parts):
            if index and part.separator:
                yield part.separator
            yield from _iter_leaves(child)
    else:
        yield part


def _collect_fields(template: Template | str) -> dict[str, Any]:
    """Return the interpolations of `template` and its nested templates that are plain names, by name."""
    fields: dict[str, Any] = {}
    for interpolation in template.interpolations if isinstance(template, Template) else ():
        name, value = interpolation.expression, interpolation.value
        if isinstance(value, Template):
            fields |= _collect_fields(value)
        elif name.isidentifier() and not interpolation.format_spec.startswith("join"):
            fields[name] = list(value) if interpolation.format_spec.startswith("items") else value
    return fields


class Message:
    """A statement for the user, which programs identify by `code` and `fields` and never by its text.

    Attributes
    ----------
    code : str
        A stable identifier in snake case, such as `too_many_folds`.
    fields : mapping
        The values that the message is about, by name.
    options : list of Option
        The parameters that the message refers to.
    """

    def __init__(self, code: str, template: Template | str, /, **fields: Any) -> None:
        """Take the fields from the plain names in `template`, and add the keyword arguments to them."""
        self.code = code
        self.fields: Mapping[str, Any] = _collect_fields(template) | fields
        self._content = _compile_value(template)

    @property
    def options(self) -> list[Option]:
        return [part for part in self.list_parts() if isinstance(part, Option)]

    def list_parts(self) -> list[str | Option]:
        """Return the formatted texts and the options that form the message, in order."""
        return list(_iter_leaves(self._content))

    def format_text(self, format_option: OptionFormatter = format_keyword) -> str:
        """Return the text of the message, with each option spelled by `format_option`."""
        return _format_part(self._content, format_option)

    def __str__(self) -> str:
        return self.format_text()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.code!r}, {self.format_text()!r})"


class Note(Message):
    """One fact about a dataset or result, under a `topic`. If `is_warning`, the user should check it."""

    def __init__(
        self,
        code: str,
        topic: str,
        template: Template | str,
        /,
        *,
        is_warning: bool = False,
        **fields: Any,
    ) -> None:
        super().__init__(code, template, **fields)
        self.topic = topic
        self.is_warning = is_warning

    @property
    def text(self) -> str:
        """The text of the note, with options spelled as Python keywords."""
        return self.format_text()

    def format_line(self, format_option: OptionFormatter = format_keyword) -> str:
        """Return the note as one line of a receipt: its warning mark, topic and text."""
        return f"{'Check! ' if self.is_warning else ''}{self.topic}: {self.format_text(format_option)}"

    def __str__(self) -> str:
        return self.format_line()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Note) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[str, str, bool, str]:
        return self.code, self.topic, self.is_warning, self.text
