"""The log of how a table was read: what was detected, what was assumed, and which lines were left out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from fourfold.record.reading import LeftOut, Reading

MAX_LISTED = 5
"""How many lines are listed by number for each reason to leave lines out."""
BLANK = "blank"


def joined(items: Sequence[str], total: int = 0) -> str:
    """Return a list in words, such as "1, 2 and 7" or, of a larger total, "1, 2 and 40 more"."""
    words = [*items, f"{total - len(items):,} more"] if total > len(items) else list(items)
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def counted(count: int, noun: str) -> str:
    """Return the count with its noun, in the plural where needed."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass
class ReadingLog:
    """A `Reading` in the making. Nothing written here may quote a data cell, since a redacted report still shows it."""

    part: str | None = None
    """The name of the file being read, where there are several."""
    unit: str = "line"
    """What the format calls a row in messages: a line, a row or an item."""
    facts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """The number of lines left out, by reason."""
    locations: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Where the first few of those lines are, by reason."""

    def fact(self, key: str, value: str) -> None:
        """Record something that was detected, such as the separator. The parts of a table may differ in it."""
        if value not in self.facts[key]:
            self.facts[key].append(value)

    def note(self, sentence: str) -> None:
        """Record a sentence for the user, once."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def leave_out(self, reason: str, lines: Sequence[int], count: int | None = None) -> None:
        """Record lines that are not rows. Given a count, the first few lines are enough."""
        if lines:
            self.counts[reason] += count or len(lines)
            listed = lines[: MAX_LISTED - len(self.locations[reason])]
            self.locations[reason] += [f"{line} of {self.part}" if self.part else str(line) for line in listed]

    def merge(self, other: "ReadingLog") -> None:
        """Add the log of the table's next part."""
        self.unit = other.unit
        self.counts.update(other.counts)
        for key, values in other.facts.items():
            for value in values:
                self.fact(key, value)
        for sentence in other.notes:
            self.note(sentence)
        for reason, locations in other.locations.items():
            self.locations[reason] = [*self.locations[reason], *locations][:MAX_LISTED]

    def reading(self, name: str, sha256: str) -> Reading:
        """Return the log as the record stores it."""
        left_out = [
            LeftOut(
                reason=reason,
                count=count,
                where=f"{self.unit}{'s' if count > 1 else ''} {joined(self.locations[reason], count)}",
            )
            for reason, count in self.counts.items()
        ]
        how = {key: joined(values[:MAX_LISTED], len(values)) for key, values in self.facts.items()}
        return Reading(name=name, sha256=sha256, how=how, notes=self.notes, left_out=left_out)
