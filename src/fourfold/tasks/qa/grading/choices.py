"""Questions with a closed set of answers: lettered options, and yes or no."""

import re

from fourfold.tasks.qa.grading.assertions import denied_indices
from fourfold.tasks.qa.grading.tokens import Tokens, tokenize

_LETTER = re.compile(r"\W*(?:(?i:option|choice|answer)\W+)?([A-Za-z])[\s.):\]*]*")
_LABEL = re.compile(r"(?:^|(?<=\s))\(?([A-Ja-j])[.):]\s+")
_AFTER_A_LETTER = {"is", "was", "and", "or", "because", "since", "as", "would", "seems", "fits", "not"}
_BEFORE_A_LETTER = {"option", "choice", "letter", "answer"}
_POLARITY = {"yes": True, "true": True, "no": False, "false": False}
_IMPLIED_POLARITY = {"yeah": True, "yep": True, "indeed": True, "correct": True, "nope": False, "incorrect": False}


def letter_of(reference: str) -> str | None:
    """Return the capital letter where the reference is nothing but one, as "b" and "(B)" are."""
    match = _LETTER.fullmatch(reference)
    return match[1].upper() if match else None


def options_of(question: str) -> dict[str, str]:
    """Return the options that the question lists as A, B and so on, by their letters."""
    labels: list[re.Match[str]] = []
    for match in _LABEL.finditer(question):
        if match[1].upper() == chr(ord("A") + len(labels)):
            labels.append(match)
    if len(labels) < 2:
        return {}
    ends = [*(label.start() for label in labels[1:]), len(question)]
    texts = [question[label.end() : end].partition("\n")[0] for label, end in zip(labels, ends, strict=True)]
    return {label[1].upper(): text.strip(" ,;") for label, text in zip(labels, texts, strict=True)}


def chosen_letters(answer: str, allowed: str) -> set[str]:
    """Return the letters put forward by the first sentence that names any. Several are a list of guesses."""
    for sentence in re.split(r"(?<=[.!?])\s+(?![Oo]r\b|[Mm]aybe\b)|\n\n", answer):
        tokens = tokenize(sentence)
        # A letter such as A must not be read as an article.
        masked = [token._replace(written="x") if len(token.written) == 1 else token for token in tokens]
        negated = denied_indices(masked, ())
        indices = [index for index in range(len(tokens)) if index not in negated and _is_letter(tokens, index, allowed)]
        # What follows "because" or "while" explains the choice, and may name the other options.
        reason = next((index for index, token in enumerate(tokens) if token.word in ("because", "since", "while")), 0)
        indices = [index for index in indices if index < reason] or indices
        if indices:
            return {tokens[index].written.upper() for index in indices}
    return set()


def _is_letter(tokens: Tokens, index: int, allowed: str) -> bool:
    """Return whether the token is an option's letter, and not an article, the pronoun "I", an initial or a unit."""
    token = tokens[index]
    if len(token.written) != 1 or token.written.upper() not in allowed or token.kind == "unit":
        return False
    after = tokens[index + 1] if index + 1 < len(tokens) else None
    before = tokens[index - 1] if index else None
    stands_alone = after is None or not after.is_joined or after.word in _AFTER_A_LETTER
    if not token.is_capital:
        is_introduced = before is None or before.word in (*_BEFORE_A_LETTER, "is", "or") or token.gap.endswith("(")
        return stands_alone and is_introduced and not (after and after.gap == ".")
    if token.written == "I":
        return after is None or not after.is_joined
    if token.written == "A" and (before is None or not token.is_joined):
        return stands_alone
    return after is None or after.gap != "-"


def polarity_of(reference: str) -> bool | None:
    """Return what a reference of yes, no, true or false says, and None for any other."""
    return _POLARITY.get(reference.strip(" .!").casefold())


def chosen_polarity(answer: str) -> bool | None:
    """Return the answer's first yes or no, or None if it has neither, or offers both."""
    tokens = tokenize(answer)
    stated: list[tuple[int, bool]] = []
    for index, token in enumerate(tokens):
        polarity = (_POLARITY | _IMPLIED_POLARITY).get(token.word)
        after = tokens[index + 1] if index + 1 < len(tokens) else None
        is_determiner = token.word == "no" and after and after.is_joined and not after.among("function")
        if polarity is None or is_determiner:
            continue
        if stated and index - stated[0][0] <= 3 and polarity != stated[0][1] and tokens[index - 1].word != "not":
            return None
        is_negated = index > 0 and tokens[index - 1].word == "not"
        stated.append((index, polarity != is_negated))
    return stated[0][1] if stated else None
