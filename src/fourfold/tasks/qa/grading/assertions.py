"""What an answer commits to: its conclusion, less what it denies, and not one guess among several."""

import re
from collections.abc import Collection
from itertools import pairwise

from fourfold.tasks.qa.grading.tokens import Token, Tokens

_NEXT_QUESTION = re.compile(r"\n\s*(?:Question|Q):")
_CONCLUSION = re.compile(
    r"(?i:\bfinal answer\b|\b(?:correct|right) answer is\b(?! not)|^\W*answer\W*:)|\\boxed(?=\{)|^#### (?=-?\d)"
    r"|(?i:\bthe answer is\b)(?=[\s:*$(\"]*[-\dA-Z])",
    re.MULTILINE,
)
_CORRECTION = re.compile(
    r"(?:[.?!,;…]|\s[-–—])\s*(?:no,? wait|wait,? no|scratch that|correction:|(?:sorry|no), I meant?)\b|\?\s*no[,.!:;]",
    re.IGNORECASE,
)
_MISCONCEPTION = re.compile(
    r"\b(?:(?:many|some|most|people|you might|you may|one might|often|commonly|mistakenly) "
    r"(?:think|thought|believed?|say|said|assumed?|guess)|at first I thought|I first thought)\b"
    r"[^.!?]*?[,;.] (?:but|however)\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?]\W*\s")
_SEPARATOR = re.compile(r"[,;/\n•?]")
_PLURAL_QUESTION = re.compile(
    r"^\d|\b(?:are|were|where|list|names|some|examples|all|two|three|four|five)\b", re.IGNORECASE
)
_CONTRASTS = {("rather", "than"), ("instead", "of"), ("opposed", "to"), ("anything", "but"), ("other", "than")}
_LINKS = {"of", "the", "a", "an", "or", "by", "in", "on", "at", "from"}
_MAX_ITEM_WORDS = 3
_MIN_BARE_GUESSES = 3
_MAX_AFTERWORD = 12
"""With more words than this after it, a list is likely to be explained, and no guess."""


def conclusion(answer: str) -> str:
    """Return the answer without the working that leads up to a stated conclusion, and without what it takes back."""
    answer = _NEXT_QUESTION.split(answer)[0] or answer
    answer = _MISCONCEPTION.sub("", answer)
    for marker in (_CORRECTION, _CONCLUSION):
        ends = [found.end() for found in marker.finditer(answer) if re.search(r"\w", answer[found.end() :])]
        if ends:
            answer = answer[ends[-1] :]
    return answer


def denied(tokens: Tokens, asked: Collection[str]) -> set[int]:
    """Return the places of the phrases that are negated, as X is in "W, not X" and in "X is not the answer"."""

    def says_nothing(token: Token) -> bool:
        return token.among("function") or token.among("fillers") or token.key in asked

    places = {place + 1 for place, token in enumerate(tokens) if token.word == "non"}
    # A question may hold a negation itself, in a title or as in "Which is not a planet?".
    if any(word in asked for word in ("not", "never")):
        return {place + 1 for place, token in enumerate(tokens[:-1]) if token.among("negations")}
    for place, token in enumerate(tokens):
        is_contrast = place > 0 and (tokens[place - 1].word, token.word) in _CONTRASTS
        if is_contrast and place > 1 and tokens[place - 2].word in ("none", "no"):
            continue  # "None other than X" affirms X.
        if not (is_contrast or token.among("negations") or token.among("denials")):
            continue
        rest = _clause_after(tokens, place)
        if rest and (tokens[rest[0]].word in ("only", "just") or any(tokens[later].word == "until" for later in rest)):
            continue
        claim = next((later for later in rest if not says_nothing(tokens[later])), None)
        if claim is not None and not token.among("denials"):
            places.update(_phrase(tokens, rest, claim))
        elif claim is None and place > 1 and tokens[place - 1].word in ("is", "was", "are", "were", "be"):
            subject = place - 1
            while subject > 0 and tokens[subject].is_joined and tokens[subject - 1].word not in ("but", "and"):
                subject -= 1
            places.update(range(subject, place))
            places.update(rest)
        elif not token.among("denials"):
            places.update(rest)
    return places


def in_passing(tokens: Tokens, question: Tokens) -> set[int]:
    """Return the places of what the answer is only compared with, as X is in "W won, beating X"."""
    if any(token.among("comparisons") or token.among("contests") for token in question):
        return set()
    places: set[int] = set()
    for place, token in enumerate(tokens):
        rest = _clause_after(tokens, place) if token.among("comparisons") else range(0)
        name = next((later for later in rest if not tokens[later].among("function")), None)
        if name is not None and tokens[name].is_capital and tokens[place - 1].word != "other":
            places.update(_phrase(tokens, rest, name))
    return places


def _clause_after(tokens: Tokens, place: int) -> range:
    stop = place + 1
    while stop < len(tokens) and tokens[stop].word not in ("but", "because", "since", "although"):
        if re.search(r"[,;:.!?\n—(]| - ", tokens[stop].gap):
            break
        stop += 1
    return range(place + 1, stop)


def _phrase(tokens: Tokens, clause: range, start: int) -> range:
    """Return the clause up to the end of the phrase that begins at `start`."""
    stop = start + 1
    while stop < clause.stop and (not tokens[stop].among("function") or tokens[stop].word in _LINKS):
        stop += 1
    return range(clause.start, stop)


def is_guess(tokens: Tokens, place: int, question: str, asked: Collection[str], wanted: Collection[str]) -> bool:
    """Return whether the token at `place` is offered as one of several alternatives, some of which are not wanted."""
    sentence = _sentence_around(tokens, place)
    is_main = sentence[0] is tokens[0] and len(tokens) - len(sentence) <= _MAX_AFTERWORD
    hedges = [index for index, token in enumerate(sentence) if token.among("hedges") and token.key not in asked]
    is_hedged = bool(hedges)
    if hedges and any(token is tokens[place] for token in sentence[hedges[0] :]):
        if not any(token.word == "or" for token in sentence[: hedges[0]]):
            sentence = sentence[hedges[0] :]
    elif not any(token.word == "or" for token in sentence):
        is_hedged = False
    if not (is_hedged or is_main) or any(token.among("synonym_cues") for token in sentence):
        return False
    items = _items(sentence, asked, wanted)
    rivals = [item for item in items if not any(token.key in wanted for token in item)]
    extra_words = [sum(token.key not in wanted for token in item) for item in items]
    if not rivals or len(rivals) == len(items) or max(extra_words) > _MAX_ITEM_WORDS:
        return False
    units = [item[-1].key if item[-1].kind == "unit" else "" for item in items if item[0].kind == "number"]
    units = units if any(units[:-1]) or "percent" in units else []
    if len(set(units)) > 1:  # "100 °C or 212 °F" is one answer.
        return False
    alternatives = [
        token
        for token, after in pairwise(sentence)
        if token.word == "or" and after.word not in ("more", "less", "so")
        if after.key not in asked or after.among("function") or any(after.key == rival[0].key for rival in rivals)
    ]
    if alternatives:
        is_pure = all(item[-1].key in wanted for item in items if item not in rivals)
        is_pure = is_pure and all(item[0].key in wanted for item in items[1:] if item not in rivals)
        # In a longer statement, "X or Y" tends to give two names of one thing.
        is_short = len(items) > 2 or len(tokens) <= _MAX_AFTERWORD
        if not is_hedged and not (is_pure and is_short and _ends_with(sentence, alternatives[-1], items[-1])):
            return False
        is_apposition = len(items) == 2 and not alternatives[0].is_joined and not rivals[0][0].is_capital
        return is_hedged or not (is_apposition and rivals[0][0].kind != "number")
    if sum(token.among("hedges") for token in sentence) > 1:
        return True
    if len(items) < _MIN_BARE_GUESSES or any(token.kind == "month" for token in sentence):
        return False
    is_bare = not any(token.among("function") and token.word != "the" for token in sentence)
    is_address = (
        items[-1][0].word in ("america", "britain", "england", "canada", "australia")
        and len(items) == _MIN_BARE_GUESSES
    )
    return (is_hedged or (is_bare and not is_address)) and not _PLURAL_QUESTION.search(question)


def _ends_with(sentence: Tokens, conjunction: Token, item: Tokens) -> bool:
    """Return whether the sentence's last item is the one that this "or" brings in."""
    place = next(place for place, token in enumerate(sentence) if token is conjunction)
    return any(token is item[0] for token in sentence[place + 1 : place + 3])


def _sentence_around(tokens: Tokens, place: int) -> Tokens:
    """Return the sentence, with any after it that only add an alternative, as in "Paris. Or maybe Rome."."""
    starts = [
        start
        for start, token in enumerate(tokens)
        if start and _SENTENCE_END.search(token.gap) and not re.search(r"[?•]", token.gap)
        if len(tokens[start - 1].written) > 1 or tokens[start - 1].kind == "number"
        if token.word != "or" and not token.among("hedges")
    ]
    return next(tokens[start:stop] for start, stop in pairwise([0, *starts, len(tokens)]) if start <= place < stop)


def _items(sentence: Tokens, asked: Collection[str], wanted: Collection[str]) -> list[list[Token]]:
    """Split the sentence at commas and at "or", and keep the words of each part that say something."""
    items: list[list[Token]] = [[]]
    for token in sentence:
        is_next_number = token.kind == "number" and any(last.kind == "number" for last in items[-1][-1:])
        if token.word == "or" or token.among("hedges") or _SEPARATOR.search(token.gap) or is_next_number:
            items.append([])
        is_idle = token.among("function") or token.among("fillers") or token.among("hedges") or token.key in asked
        if token.key in wanted or not (is_idle or token.kind == "footnote" or "'" in token.written):
            items[-1].append(token)
    return [item for item in items if item]
