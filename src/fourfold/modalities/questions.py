"""Questions as a modality. An example is the bare question, and the user's template is put round it on its way in."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fourfold.data.values import text
from fourfold.modalities.corruption import Corruption
from fourfold.modalities.likeness import Likeness
from fourfold.modalities.text.space import TextSpace
from fourfold.models.generators.base import Prompt, Reply
from fourfold.stats.arrays import Floats, Ints, Items

SLOT = "{question}"
_BATCH_WIDTH = 31_250
"""Makes the engine's batches 64 prompts, so that progress shows."""


def fill(template: str, question: str) -> str:
    """Not str.format: a template may hold other braces, as JSON does."""
    return template.replace(SLOT, question)


def references_of(cell: object) -> list[str]:
    """One answer, a list of them, a JSON list, or SQuAD's {"text": [...]}."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(cell)
            cell = parsed if isinstance(parsed, list) or "text" in parsed else cell
    cell = cell.get("text", cell) if isinstance(cell, dict) else cell
    parts = (
        [part.get("text", part) if isinstance(part, dict) else part for part in cell]
        if isinstance(cell, list)
        else [cell]
    )
    return [written for part in parts if (written := (text(part) or "").strip())]


@dataclass
class QuestionCodec:
    columns: list[str]
    template: str
    width: int = _BATCH_WIDTH

    def decode(self, x: Items) -> list[Prompt]:
        return [item if isinstance(item, Prompt) else Prompt(fill(self.template, item)) for item in x]

    def describe(self, batch: list[Prompt]) -> str:
        return "it was given a list of prompts, and must answer each with a string"


class QuestionSpace(TextSpace):
    def __init__(
        self,
        questions: Items,
        template: str,
        references: Mapping[int, Sequence[str]],
        likeness: Likeness,
        label: str | None,
    ) -> None:
        """`references` go by row number. Without a `label` column, they are the model's own clean answers."""
        super().__init__(questions)
        self.template, self.references, self.likeness, self.label = template, references, likeness, label

    def corruptions(self, immutable: Collection[str] = ()) -> list[Corruption]:
        return [corruption for corruption in super().corruptions() if corruption.name in ("typos", "misspellings")]

    def quality(self, questions: Items, numbers: Ints, replies: Items) -> Floats:
        """Each reply's likeness to the nearest reference of its row."""
        return self.compare(questions, replies, [self.references.get(number, ()) for number in numbers.tolist()])

    def compare(self, questions: Items, replies: Items, references: Sequence[Sequence[str]]) -> Floats:
        """NaN where there is no answer or no reference: that is neither right nor wrong."""
        pairs = [(at, one) for at, own in enumerate(references) if replies[at].status == "answered" for one in own]
        places, best = np.array([at for at, _ in pairs], np.int64), np.full(len(replies), np.nan)
        answers = [reply.text for reply in replies[places]]
        np.fmax.at(best, places, self.likeness(questions[places].tolist(), answers, [one for _, one in pairs]))
        return best


def clipped(written: str, width: int = 160) -> str:
    """On one line, for the report."""
    line = " ".join(written.split())
    return line if len(line) <= width else f"{line[:width]}…"


def shown(reply: Reply) -> str:
    return clipped(reply.text) if reply.status == "answered" else f"({reply.status})"
