"""Other ways to put the same question: as a sentence to finish, or after worked examples."""

import re
from collections.abc import Sequence

from fourfold.models.generators.local import QUESTION_AND_ANSWER
from fourfold.tasks.qa.space import SLOT, fill

_STEMS = [
    (r"(?:what|who|which) (is|are|was|were) ((?:the|an?) .+) (called|known as|named)", r"\2 \1 \3"),
    (r"(?:what|who) (is|are|was|were) (the (?:(?! (?:of|for|in|by|to|from|as|with|on)$).)+)", r"\2 \1"),
    (r"(?!(?:what|which|who|whom|when|where|why|how|is|are|was|were|do|does|did|can)\b)(.+) (?:what|whom?)", r"\1"),
]
_LONGEST = 1000


def stem(question: str) -> str | None:
    """The statement that the answer would finish, for the English questions whose form makes that safe."""
    asked = question.strip().removesuffix("?").rstrip()
    for pattern, statement in _STEMS if len(asked) <= _LONGEST and "?" not in asked else ():
        if match := re.fullmatch(pattern, asked, re.IGNORECASE):
            made = match.expand(statement)
            return made[:1].upper() + made[1:]
    return None


def completion(question: str) -> str:
    return stem(question) or f"{question.strip()} The answer is"


def first_sentence(text: str) -> str:
    """A model that goes on with plain text does not stop where the answer does."""
    return re.split(r"\n|(?<=\w\w)[.!?](?:\s|$)", text.lstrip(": \n"), maxsplit=1)[0] or text


def worked(template: str, examples: Sequence[tuple[str, str]], question: str) -> str:
    """The question after others with their answers. A bare question gets labels, which tell the two apart."""
    template = QUESTION_AND_ANSWER if template == SLOT else template
    gap = "" if template[-1].isspace() else " " if template.endswith(":") else "\n"
    solved = [fill(template, asked) + gap + answer for asked, answer in examples]
    return "\n\n".join([*solved, fill(template, question)])
