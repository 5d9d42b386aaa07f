"""The account of a reading, kept while the files are read."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from fourfold.record.reading import LeftOut, Reading

MAX_LISTED = 5
"""How many lines are listed by number for each reason to leave lines out."""
BLANK = "blank"


def joined(items: Sequence[str], total: int = 0) -> str:
    """Such as "1, 2 and 7" or, of a larger total, "1, 2 and 40 more"."""
    words = [*items, f"{total - len(items):,} more"] if total > len(items) else list(items)
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass
class ReadingLog:
    """Nothing written here may quote a data cell, since a redacted report still shows it."""

    part: str | None = None
    """The file being read, where there are several."""
    unit: str = "line"
    facts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    places: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def fact(self, key: str, value: str) -> None:
        if value not in self.facts[key]:
            self.facts[key].append(value)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def leave_out(self, reason: str, lines: Sequence[int], count: int | None = None) -> None:
        """Record lines that are not rows. Given a count, the first few lines are enough."""
        if lines:
            self.counts[reason] += count or len(lines)
            room = MAX_LISTED - len(self.places[reason])
            self.places[reason] += [f"{n} of {self.part}" if self.part else str(n) for n in lines[:room]]

    def reading(self, name: str, sha256: str) -> Reading:
        left_out = [
            LeftOut(
                reason=reason,
                count=count,
                where=f"{self.unit}{'s' if count > 1 else ''} {joined(self.places[reason], count)}",
            )
            for reason, count in self.counts.items()
        ]
        how = {key: joined(values[:MAX_LISTED], len(values)) for key, values in self.facts.items()}
        return Reading(name=name, sha256=sha256, how=how, notes=self.notes, left_out=left_out)
