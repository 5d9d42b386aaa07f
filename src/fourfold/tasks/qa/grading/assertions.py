"""What an answer commits to: its conclusion, less what it denies, mentions in passing or offers as a guess."""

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
_COUNTRIES_IN_ADDRESSES = ("america", "britain", "england", "canada", "australia")
_MAX_ITEM_WORDS = 3
_MIN_BARE_GUESSES = 3
_MAX_AFTERWORD = 12
"""With more words than this after it, a list is likely to be explained, and no guess."""


def conclusion(answer: str) -> str:
    """Return the answer without the working that leads up to a stated conclusion, and without what it takes back."""
    answer = _NEXT_QUESTION.split(answer)[0] or answer
    answer = _MISCONCEPTION.sub("", answer)
    for marker in (_CORRECTION, _CONCLUSION):
        ends = [match.end() for match in marker.finditer(answer) if re.search(r"\w", answer[match.end() :])]
        if ends:
            answer = answer[ends[-1] :]
    return answer


def denied_indices(tokens: Tokens, question_keys: Collection[str]) -> set[int]:
    """Return the indices of the negated phrases, such as X in "W, not X" and in "X is not the answer"."""

    def says_nothing(token: Token) -> bool:
        return token.among("function") or token.among("fillers") or token.key in question_keys

    indices = {index + 1 for index, token in enumerate(tokens) if token.word == "non"}
    # A question may hold a negation itself, in a title or as in "Which is not a planet?".
    if any(word in question_keys for word in ("not", "never")):
        return {index + 1 for index, token in enumerate(tokens[:-1]) if token.among("negations")}
    for index, token in enumerate(tokens):
        is_contrast = index > 0 and (tokens[index - 1].word, token.word) in _CONTRASTS
        if is_contrast and index > 1 and tokens[index - 2].word in ("none", "no"):
            continue  # "None other than X" affirms X.
        if not (is_contrast or token.among("negations") or token.among("denials")):
            continue
        rest = _clause_after(tokens, index)
        if rest and (tokens[rest[0]].word in ("only", "just") or any(tokens[later].word == "until" for later in rest)):
            continue
        claim = next((later for later in rest if not says_nothing(tokens[later])), None)
        if claim is not None and not token.among("denials"):
            indices.update(_phrase(tokens, rest, claim))
        elif claim is None and index > 1 and tokens[index - 1].word in ("is", "was", "are", "were", "be"):
            subject = index - 1
            while subject > 0 and tokens[subject].is_joined and tokens[subject - 1].word not in ("but", "and"):
                subject -= 1
            indices.update(range(subject, index))
            indices.update(rest)
        elif not token.among("denials"):
            indices.update(rest)
    return indices


def mentioned_in_passing(tokens: Tokens, question: Tokens) -> set[int]:
    """Return the indices of what the answer is only compared with, such as X in "W won, beating X"."""
    if any(token.among("comparisons") or token.among("contests") for token in question):
        return set()
    indices: set[int] = set()
    for index, token in enumerate(tokens):
        if not token.among("comparisons"):
            continue
        rest = _clause_after(tokens, index)
        name = next((later for later in rest if not tokens[later].among("function")), None)
        if name is not None and tokens[name].is_capital and tokens[index - 1].word != "other":
            indices.update(_phrase(tokens, rest, name))
    return indices


def _clause_after(tokens: Tokens, index: int) -> range:
    stop = index + 1
    while stop < len(tokens) and tokens[stop].word not in ("but", "because", "since", "although"):
        if re.search(r"[,;:.!?\n—(]| - ", tokens[stop].gap):
            break
        stop += 1
    return range(index + 1, stop)


def _phrase(tokens: Tokens, clause: range, start: int) -> range:
    """Return the clause up to the end of the phrase that begins at `start`."""
    stop = start + 1
    while stop < clause.stop and (not tokens[stop].among("function") or tokens[stop].word in _LINKS):
        stop += 1
    return range(clause.start, stop)


def is_guess(
    tokens: Tokens, index: int, question: str, question_keys: Collection[str], reference_keys: Collection[str]
) -> bool:
    """Return whether the token at `index` is offered as one of several alternatives, some of which are wrong."""
    sentence = _sentence_around(tokens, index)
    is_main = sentence[0] is tokens[0] and len(tokens) - len(sentence) <= _MAX_AFTERWORD
    sentence, is_hedged = _hedged_part(sentence, tokens[index], question_keys)
    if not (is_hedged or is_main) or any(token.among("synonym_cues") for token in sentence):
        return False
    items = _list_items(sentence, question_keys, reference_keys)
    wrong_items = [item for item in items if not any(token.key in reference_keys for token in item)]
    extra_words = [sum(token.key not in reference_keys for token in item) for item in items]
    if not wrong_items or len(wrong_items) == len(items) or max(extra_words) > _MAX_ITEM_WORDS:
        return False
    if _differ_in_unit(items):
        return False
    wrong_starts = {item[0].key for item in wrong_items}
    conjunctions = [
        token
        for token, after in pairwise(sentence)
        if token.word == "or" and after.word not in ("more", "less", "so")
        if after.key not in question_keys or after.among("function") or after.key in wrong_starts
    ]
    if not conjunctions:
        return _is_list_of_guesses(sentence, items, question, is_hedged)
    if is_hedged:
        return True
    right_items_are_bare = all(item[-1].key in reference_keys for item in items if item not in wrong_items) and all(
        item[0].key in reference_keys for item in items[1:] if item not in wrong_items
    )
    # In a longer statement, "X or Y" tends to give two names of one thing.
    is_short = len(items) > 2 or len(tokens) <= _MAX_AFTERWORD
    if not (right_items_are_bare and is_short and _ends_with(sentence, conjunctions[-1], items[-1])):
        return False
    first_wrong = wrong_items[0][0]
    is_apposition = len(items) == 2 and not conjunctions[0].is_joined and not first_wrong.is_capital
    return not is_apposition or first_wrong.kind == "number"


def _hedged_part(sentence: Tokens, matched: Token, question_keys: Collection[str]) -> tuple[Tokens, bool]:
    """Return the part of the sentence that may list guesses, and whether a word such as "maybe" hedges the match."""
    hedges = [index for index, token in enumerate(sentence) if token.among("hedges") and token.key not in question_keys]
    if not hedges:
        return sentence, False
    before_hedge = sentence[: hedges[0]]
    from_hedge = sentence[hedges[0] :]
    if any(token is matched for token in from_hedge):
        return (sentence if _has_or(before_hedge) else from_hedge), True
    return sentence, _has_or(sentence)


def _has_or(tokens: Tokens) -> bool:
    return any(token.word == "or" for token in tokens)


def _differ_in_unit(items: list[list[Token]]) -> bool:
    """Return whether the items are quantities in different units, as in "100 °C or 212 °F", which is one answer."""
    units = [item[-1].key if item[-1].kind == "unit" else "" for item in items if item[0].kind == "number"]
    # A unit after the last number alone, as in "5 or 6 km", belongs to them all.
    return (any(units[:-1]) or "percent" in units) and len(set(units)) > 1


def _is_list_of_guesses(sentence: Tokens, items: list[list[Token]], question: str, is_hedged: bool) -> bool:
    """Return whether items with no "or" between them are guesses, and not a date, an address or a plural answer."""
    if sum(token.among("hedges") for token in sentence) > 1:
        return True
    if len(items) < _MIN_BARE_GUESSES or any(token.kind == "month" for token in sentence):
        return False
    is_bare = not any(token.among("function") and token.word != "the" for token in sentence)
    is_address = items[-1][0].word in _COUNTRIES_IN_ADDRESSES and len(items) == _MIN_BARE_GUESSES
    return (is_hedged or (is_bare and not is_address)) and not _PLURAL_QUESTION.search(question)


def _ends_with(sentence: Tokens, conjunction: Token, item: Tokens) -> bool:
    """Return whether the sentence's last item is the one that this "or" brings in."""
    index = next(index for index, token in enumerate(sentence) if token is conjunction)
    return any(token is item[0] for token in sentence[index + 1 : index + 3])


def _sentence_around(tokens: Tokens, index: int) -> Tokens:
    """Return the sentence, with any after it that only add an alternative, as in "Paris. Or maybe Rome."."""
    starts = [
        start
        for start, token in enumerate(tokens)
        if start and _SENTENCE_END.search(token.gap) and not re.search(r"[?•]", token.gap)
        if len(tokens[start - 1].written) > 1 or tokens[start - 1].kind == "number"
        if token.word != "or" and not token.among("hedges")
    ]
    return next(tokens[start:stop] for start, stop in pairwise([0, *starts, len(tokens)]) if start <= index < stop)


def _list_items(sentence: Tokens, question_keys: Collection[str], reference_keys: Collection[str]) -> list[list[Token]]:
    """Split the sentence at commas and at "or", and keep the words of each part that say something."""
    items: list[list[Token]] = [[]]
    for token in sentence:
        is_next_number = token.kind == "number" and any(last.kind == "number" for last in items[-1][-1:])
        if token.word == "or" or token.among("hedges") or _SEPARATOR.search(token.gap) or is_next_number:
            items.append([])
        is_filler = any(map(token.among, ("function", "fillers", "hedges"))) or token.key in question_keys
        if token.key in reference_keys or not (is_filler or token.kind == "footnote" or "'" in token.written):
            items[-1].append(token)
    return [item for item in items if item]
