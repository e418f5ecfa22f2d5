"""The receipt: a log of what was read, how it was interpreted, and which lines and markers were dropped."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from string.templatelib import Template
from typing import Any

from gpviz.messages import Message, Note, OptionFormatter, format_keyword


class DropReason(Message):
    """The reason for dropping lines or markers. Its text is a short phrase, such as "over 50% missing"."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DropReason) and (self.code, str(self)) == (other.code, str(other))

    def __hash__(self) -> int:
        return hash((self.code, str(self)))


MONOMORPHIC = DropReason("monomorphic", t"constant")


@dataclass(frozen=True)
class Receipt:
    """Counts and notes about a dataset. For both lines and markers, the count read equals kept plus dropped."""

    lines_read: int
    markers_read: int
    dropped_markers: Mapping[DropReason, int] = field(default_factory=dict)  # Marker counts.
    dropped_lines: Mapping[DropReason, tuple[str, ...]] = field(default_factory=dict)  # Line IDs.
    notes: tuple[Note, ...] = ()

    @property
    def markers_kept(self) -> int:
        return self.markers_read - sum(self.dropped_markers.values())

    @property
    def lines_kept(self) -> int:
        return self.lines_read - sum(map(len, self.dropped_lines.values()))

    def add_note(
        self, code: str, topic: str, template: Template | str, /, *, is_warning: bool = False, **fields: Any
    ) -> Receipt:
        """Return a copy with a new `Note` appended."""
        return self.add_notes([Note(code, topic, template, is_warning=is_warning, **fields)])

    def add_notes(self, notes: Iterable[Note]) -> Receipt:
        """Return a copy with `notes` appended."""
        return replace(self, notes=(*self.notes, *notes))

    def record_dropped_markers(self, reason: DropReason, count: int) -> Receipt:
        """Return a copy with `count` more markers dropped for `reason`."""
        total = self.dropped_markers.get(reason, 0) + int(count)
        return replace(self, dropped_markers={**self.dropped_markers, reason: total}) if count else self

    def record_dropped_lines(self, reason: DropReason, line_ids: Iterable[str]) -> Receipt:
        """Return a copy with `line_ids` dropped for `reason`."""
        dropped_ids = (*self.dropped_lines.get(reason, ()), *line_ids)
        return replace(self, dropped_lines={**self.dropped_lines, reason: dropped_ids}) if dropped_ids else self

    def find_notes(self, code: str) -> list[Note]:
        """Return the notes with this `code`, in order."""
        return [note for note in self.notes if note.code == code]

    def count_dropped_markers(self) -> dict[str, int]:
        """Return the number of dropped markers by reason code."""
        counts: Counter[str] = Counter()
        for reason, count in self.dropped_markers.items():
            counts[reason.code] += count
        return dict(counts)

    def list_dropped_lines(self) -> dict[str, tuple[str, ...]]:
        """Return the IDs of the dropped lines by reason code."""
        ids_by_code: dict[str, tuple[str, ...]] = {}
        for reason, line_ids in self.dropped_lines.items():
            ids_by_code[reason.code] = ids_by_code.get(reason.code, ()) + line_ids
        return ids_by_code

    def list_entries(self) -> list[Note]:
        """Return the line counts and the marker counts as notes, followed by `notes`."""
        line_drops = [t"{len(ids):,} dropped: {reason} ({ids:items 3})" for reason, ids in self.dropped_lines.items()]
        marker_drops = [t"{count:,} dropped: {reason}" for reason, count in self.dropped_markers.items()]
        return [
            _create_count_note("line_counts", "Lines", self.lines_read, self.lines_kept, line_drops),
            _create_count_note("marker_counts", "Markers", self.markers_read, self.markers_kept, marker_drops),
            *self.notes,
        ]

    def format_text(self, format_option: OptionFormatter = format_keyword) -> str:
        """Return one line of text per entry, with each option spelled by `format_option`."""
        return "\n".join(note.format_line(format_option) for note in self.list_entries())

    def __str__(self) -> str:
        return self.format_text()


def _create_count_note(code: str, topic: str, read_count: int, kept_count: int, drops: list[Template]) -> Note:
    clauses = [t"{read_count:,} read, {kept_count:,} kept", *drops]
    return Note(code, topic, t"{clauses:join ; }.", read_count=read_count, kept_count=kept_count)
