"""An audit told in paragraphs by a language model. A page may show it, and no record stores it."""

from typing import NamedTuple

from fourfold.record.finding import Verdict


class Paragraph(NamedTuple):
    text: str
    verdict: Verdict
    """The record's verdict, which the page shows beside the text."""
    rejected_because: str | None = None
    """What was wrong with the model's text, where the template's stands in for it."""


class Narrative(NamedTuple):
    author: str
    paragraphs: list[Paragraph]
