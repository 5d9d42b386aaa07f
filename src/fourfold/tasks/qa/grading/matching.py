"""Whether an answer holds enough of a reference's key words, with nothing else in the place of the rest."""

from collections.abc import Collection

from fourfold.tasks.qa.grading.locating import Places, locate
from fourfold.tasks.qa.grading.quantities import date_in, is_year, match_date, match_span
from fourfold.tasks.qa.grading.tokens import Match, Token, Tokens, vocabulary

_MAX_SHORT = 4
"""The most key words of a short reference, in which one word in the place of another makes a different answer."""
_NEARBY = 8
"""Within so many words of a match, another number is taken to stand in the place of the reference's."""
_MAX_TERM = 3
_MAX_PHRASE = 8
_MAX_TERSE = 12
"""The most words of an answer that is taken at its word. A longer one is likely to paraphrase."""
_MAX_STATEMENT = 30
"""Beyond this an answer is an explanation, in which a term with one other word is more often right than wrong."""
_MIN_SHARE = 0.5
_MIN_DISCURSIVE_SHARE = 0.25


def key_words(reference: Tokens, idle: Collection[str]) -> list[int]:
    """Return the places of the words that tell this reference from other answers. `idle` are those of the question."""
    keys = list(range(len(reference)))
    for is_idle in (
        lambda token: token.word in ("a", "an", "the"),
        lambda token: token.kind == "word" and token.among("function"),
        lambda token: token.key in idle,
        lambda token: token.among("optional"),
    ):
        keys = [key for key in keys if not is_idle(reference[key]) or _is_label(reference, key)] or keys
    return keys


def _is_label(reference: Tokens, place: int) -> bool:
    """Return whether it is a letter that names one of a series, as in "vitamin A"."""
    return 0 < place == len(reference) - 1 and len(reference[place].written) == 1 and reference[place].kind == "word"


def match(reference: Tokens, answer: Tokens, idle: Collection[str], denied: Collection[int]) -> Match | None:
    """Return where the answer gives the reference, or enough of it with nothing else in the place of the rest."""
    if date := date_in(reference):
        return match_date(date, answer, idle, denied)
    return _match_words(reference, answer, idle, denied) or match_span(reference, answer, idle, denied)


def _match_words(reference: Tokens, answer: Tokens, idle: Collection[str], denied: Collection[int]) -> Match | None:
    keys = key_words(reference, idle)
    places = locate(reference, answer, denied)
    found = [key for key in keys if key in places]
    if not found:
        return None
    rivalled = {
        key: [_has_rival(reference, key, answer, place, places, idle) for place in places[key]]
        for key in (found if len(keys) <= _MAX_SHORT else ())
    }
    first = places[found[0]][0]
    if len(found) == len(keys):
        return None if len(keys) == 1 and all(rivalled[keys[0]]) else Match(first, True)
    if any(rivals[0] for rivals in rivalled.values()):
        return None
    if _lacks_a_number(
        reference, keys, found, answer[max(first - _NEARBY, 0) : first + _NEARBY], idle
    ) or not _is_enough(reference, keys, places, len(answer)):
        return None
    is_name = any(reference[key].is_capital for key in keys if key)
    if len(answer) <= _MAX_TERSE and not is_name and _replaces_a_word(reference, keys, places, answer, idle):
        return None
    return Match(first, False)


def _replaces_a_word(reference: Tokens, keys: list[int], places: Places, answer: Tokens, idle: Collection[str]) -> bool:
    """Return whether another word stands for the missing one, as in "tin and zinc" for "copper and tin"."""
    missing, *more = [key for key in keys if key not in places]
    if more or reference[missing].kind != "word" or (missing == keys[-1] and reference[missing].among("kinds")):
        return False
    sides = {1 if missing > key else -1 for key in keys if key != missing}
    if any(token.word in ("and", "or") for token in reference):
        sides = {-1, 1}
    nearby = {place + side * step for key in keys for place in places.get(key, ()) for side in sides for step in (1, 2)}
    nearby -= {place for own in places.values() for place in own}
    return any(
        token.kind == "word"
        and token.key not in idle
        and not any(map(token.among, ("function", "fillers", "optional")))
        for place, token in enumerate(answer)
        if place in nearby
    )


def _lacks_a_number(
    reference: Tokens, keys: list[int], found: list[int], answer: Tokens, idle: Collection[str]
) -> bool:
    """A number may be left out of a longer reference, as long as the answer has no other in its place."""
    numbers = [key for key in keys if reference[key].kind in ("number", "footnote")]
    missing = [key for key in numbers if key not in found]
    if not missing or (len(keys) > _MAX_SHORT and len(missing) < len(numbers)):
        return False
    known = {token.key for token in reference}
    has_other = any(token.kind == "number" and token.key not in known and token.key not in idle for token in answer)
    return has_other or (len(found) < 2 and not all(is_year(reference[key]) for key in found))


def _is_enough(reference: Tokens, keys: list[int], found: Collection[int], length: int) -> bool:
    """Return whether these key words will do, in an answer of this length."""
    missing = [key for key in keys if key not in found]
    if any(_is_label(reference, key) or (key == keys[0] and reference[key].among("qualifiers")) for key in missing):
        return False
    specific = [key for key in keys if not reference[key].among("kinds") and reference[key].kind != "unit"]
    specific = [key for key in specific if len(reference[key].written) > 1 or reference[key].kind == "number"] or keys
    held = [key for key in specific if key in found]
    if not held or all(reference[key].among("first_names") or reference[key].among("qualifiers") for key in held):
        return len(held) == len(specific) or (bool(held) and held[-1] + 1 in found)
    names = [key for key in specific if reference[key].is_capital]
    if names and names[-1] in held and len(names) <= _MAX_SHORT and (names[-1] > 0 or len(specific) == 2):
        return True
    if held[-1] == len(reference) - 1 and _is_term(reference) and reference[-1].kind == "word":
        return True  # The head of a compound, as "hornbill" is of "red-billed hornbill".
    if held[0] == 0 and len(reference) > 1 and reference[0].is_capital and reference[1].gap == ", ":
        return True  # A town, without its region.
    is_discursive = length > _MAX_TERSE and len(keys) <= _MAX_PHRASE
    if len(specific) == 2 and held == specific[:1] and reference[held[0]].kind == "word":
        # "Carbon" is not carbon dioxide, but a long answer may put the second word in its own way.
        return is_discursive or len(names) == 2
    share = _MIN_DISCURSIVE_SHARE if is_discursive and len(names) < len(specific) else _MIN_SHARE
    return len(held) >= share * len(specific)


def _has_rival(reference: Tokens, key: int, answer: Tokens, place: int, places: Places, idle: Collection[str]) -> bool:
    """Return whether a neighbour makes it another thing, as in "Jane Smith" for John Smith or "5 miles" for 5 km."""
    if _is_another_place(reference, answer, place, idle):
        return True
    for step in (-1, 1):
        if _is_and(reference, key + step) and _is_and(answer, place + step):
            step *= 2
        if not (0 <= key + step < len(reference) and 0 <= place + step < len(answer)) or key + step in places:
            continue
        missing = reference[key + step]
        other = answer[place + step]
        is_joined = answer[max(place, place + step)].is_joined or _is_initial(other)
        is_address = step > 0 and other.gap == missing.gap == ", " and len(answer) <= _MAX_TERSE
        is_joined = is_joined and (reference[max(key, key + step)].is_joined or _is_initial(missing))
        if not (is_address or is_joined):
            continue
        if _is_label(reference, key + step) and len(other.written) == 1:
            return True
        if missing.among("contrasts") and other.among("contrasts"):
            return True
        if any(_is_idle(token) for token in (missing, other)):
            continue
        if key and reference[key].is_capital and missing.written.islower():
            continue  # A description of the name, as in "the drama series Gunsmoke".
        if other.key in idle or other.kind == "footnote" or any(token.key == other.key for token in reference):
            continue
        if missing.kind == "unit" or reference[key].kind == "number":
            if other.kind == missing.kind == "unit":
                return True
        elif missing.is_capital and reference[key].is_capital and answer[place].is_capital:
            # A middle name or a second form of the first is no rival where another first name is right.
            has_first_name = step < 0 and any(place - 2 in places.get(earlier, ()) for earlier in range(key))
            given = [
                other,
                *(token for token in answer[max(place - 2, 0) : place - 1] if step < 0 and token.is_capital),
            ]
            is_same_name = any(
                _is_short_for(one.word, own.word) for one in given for own in reference if own.is_capital
            )
            if other.is_capital and not has_first_name and not is_same_name:
                return True
        elif len(answer) <= _MAX_STATEMENT and _is_term(reference) and not (missing.among("kinds") and step > 0):
            return True
    return False


def _is_another_place(reference: Tokens, answer: Tokens, place: int, idle: Collection[str]) -> bool:
    if not place or not answer[place].is_joined:
        return False
    before = answer[place - 1]
    if before.key in idle or any(token.key == before.key for token in reference):
        return False
    is_new = before.written == "New" and answer[place].is_capital
    return is_new or f"{before.word} {answer[place].word}" in vocabulary()["other_places"]


def _is_and(tokens: Tokens, place: int) -> bool:
    return 0 <= place < len(tokens) and tokens[place].word == "and"


def _is_idle(token: Token) -> bool:
    return (token.among("function") and token.written != "S") or token.among("optional")


def _is_initial(token: Token) -> bool:
    return len(token.written) == 1 and token.is_capital


def _is_term(reference: Tokens) -> bool:
    """Return whether the reference is a compound such as "red blood cells", and not a description."""
    words = [token for token in reference if token.word not in ("a", "an", "the")]
    return len(words) <= _MAX_TERM and not any(token.among("function") and token.word != "and" for token in words)


def _is_short_for(name: str, other: str) -> bool:
    """Return whether two first names may be one person's, as Johnny and John, or Bill and William."""
    short, full = sorted((name, other), key=len)
    nicknames = vocabulary()["nicknames"]
    if short in nicknames.get(full, "").split() or full in nicknames.get(short, "").split():
        return True
    return full.startswith(short.removesuffix("ie").rstrip("ye") or short) or (len(short) == 2 and short[0] == full[0])
