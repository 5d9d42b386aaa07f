"""A plain document of paragraphs, lists and tables, which is written as HTML or as Markdown.

Everything in it is text, and is escaped on the way out.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fourfold.record.finding import Verdict
from fourfold.report.figures import templates

_SIGNS = {"pass": "✓", "fail": "✕", "inconclusive": "?"}
_MARKUP = re.compile(r"[\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?:(?<=^\d)|(?<=^\d\d))[.)](?= )")


@dataclass(frozen=True)
class Marked:
    """Text with a verdict before it, or small print after it."""

    text: str = ""
    verdict: Verdict | None = None
    small: str = ""


class Step(str):
    """Advice, in which backticks mark what to type."""


Text = str | Marked


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Text]]
    title: str = ""
    numeric: bool = False
    """All columns but the first are set to the right."""
    note: str = ""


@dataclass(frozen=True)
class Items:
    items: Sequence[Text]
    title: str = ""


@dataclass(frozen=True)
class Facts:
    """Names with their values. None is a blank for a person to fill in."""

    facts: Sequence[tuple[str, Text | None]]


Block = Text | Table | Items | Facts


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: Sequence[Section]
    notice: str = ""
    """What the document is not. It comes first."""
    level: int = 1
    """Of its title in Markdown."""

    def html(self) -> str:
        kinds = {kind.__name__: kind for kind in (Table, Items, Facts)}
        return templates().get_template("document.html").render(document=self, is_a=isinstance, **kinds)

    def markdown(self) -> str:
        parts = [f"{'#' * self.level} {_escape(self.title)}", _escape(self.subtitle)]
        parts.append(self.notice and f"> {_escape(self.notice)}")
        for section in self.sections:
            parts.append(section.heading and f"{'#' * (self.level + 1)} {_escape(section.heading)}")
            parts += [part for block in section.blocks for part in _block(block)]
        return "\n\n".join(filter(None, parts)) + "\n"


def _escape(text: str) -> str:
    return _inert(_line(text))


def _line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _inert(line: str) -> str:
    # The word joiner keeps a group called @someone from notifying that person.
    return _MARKUP.sub(r"\\\g<0>", line).replace("@", "@\u2060")


def _text(text: Text) -> str:
    if isinstance(text, Step) and text.count("`") % 2 == 0 and "``" not in text:
        parts = _line(text).split("`")
        return "`".join(part if place % 2 else _inert(part) for place, part in enumerate(parts))
    if isinstance(text, str):
        return _escape(text)
    mark = text.verdict and f"**{_SIGNS[text.verdict]} {text.verdict.capitalize()}**"
    return " ".join(filter(None, [mark, _escape(text.text), text.small and f"({_escape(text.small)})"]))


def _block(block: Block) -> Iterator[str]:
    if isinstance(block, Table | Items) and block.title:
        yield f"**{_escape(block.title)}**"
    if isinstance(block, Table):
        rule = ["---", *["---:" if block.numeric else "---"] * (len(block.columns) - 1)]
        head, *rows = ([_text(cell) for cell in row] for row in [block.columns, *block.rows])
        yield "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])
        yield _escape(block.note)
    elif isinstance(block, Items):
        yield "\n".join(f"- {_text(item)}" for item in block.items)
    elif isinstance(block, Facts):
        yield "\n".join(
            f"- **{_escape(name)}:** {'*to be filled in*' if value is None else _text(value)}"
            for name, value in block.facts
        )
    else:
        yield _text(block)
