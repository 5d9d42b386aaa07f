"""Where an answer holds a reference's key words, and whether a part of them will do."""

from collections.abc import Collection

from fourfold.modalities.grading.quantities import date_in, is_same_number, is_year, match_date, match_span
from fourfold.modalities.grading.tokens import Match, Token, Tokens, vocabulary, word_set

_MAX_SHORT = 4
"""The most key words of a short reference, in which one word in the place of another makes a different answer."""
_NEARBY = 8
"""Within so many words of a match, another number is taken to stand in the place of the reference's."""
_MAX_SEARCHED = 20
"""In a longer reference, near spellings are not looked for: that takes its length times the answer's."""
_MAX_TERM = 3
_MAX_PHRASE = 8
_MAX_TERSE = 12
"""The most words of an answer that is taken at its word. A longer one is likely to paraphrase."""
_MAX_STATEMENT = 30
"""Beyond this an answer is an explanation, in which a term with one other word is more often right than wrong."""
_MIN_SHARE = 0.5
_MIN_DISCURSIVE_SHARE = 0.25
_MIN_ROOT = 4
_MIN_RESPELLED = 6
Places = dict[int, list[int]]
"""For each of the reference's tokens that the answer holds, its places there."""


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


def locate(reference: Tokens, answer: Tokens, denied: Collection[int] = ()) -> Places:
    """Find each of the reference's tokens in the answer, however the two are spaced or abbreviated."""
    if len(reference) > _MAX_SEARCHED:
        return _locate_exactly(reference, answer, denied)
    places: Places = {}
    for place, token in enumerate(answer):
        if place in denied:
            continue
        pair = token.word + answer[place + 1].word if place + 1 < len(answer) and answer[place + 1].is_joined else None
        for key, wanted in enumerate(reference):
            if _is_same(wanted, token) or (wanted.kind == "word" and pair and _is_written_as(wanted.word, pair)):
                places.setdefault(key, []).append(place)
            elif key and token.kind == "word" and _is_written_as(token.word, reference[key - 1].word + wanted.word):
                places.setdefault(key - 1, []).append(place)
                places.setdefault(key, []).append(place)
    return _locate_acronym(reference, answer, denied) or places


def _locate_exactly(reference: Tokens, answer: Tokens, denied: Collection[int]) -> Places:
    by_key: dict[str, list[int]] = {}
    for place, token in enumerate(answer):
        if place not in denied:
            by_key.setdefault(token.key, []).append(place)
    return {key: by_key[token.key] for key, token in enumerate(reference) if token.key in by_key}


def _is_written_as(word: str, joined: str) -> bool:
    return word.removesuffix("s") == joined.removesuffix("s")


def _is_same(wanted: Token, token: Token) -> bool:
    if wanted.written == "A" and token.written == "a":
        return False
    if wanted.key == token.key:
        return token.kind != "footnote" or wanted.kind == "footnote"
    if "number" in (wanted.kind, token.kind):
        return wanted.kind == token.kind and is_same_number(wanted, token)
    if wanted.word == token.word:
        return True
    if wanted.kind != "word" or token.kind != "word":
        return False
    if _has_run_on(wanted, token):
        return True
    if len(wanted.word) < _MIN_ROOT or not token.word.isalpha():
        return False
    if wanted.word[0] != token.word[0]:
        return False
    is_name = wanted.is_capital and token.is_capital
    return _is_derived(wanted.word, token.word) or (is_name and _is_respelled(wanted.word, token.word))


def _has_run_on(wanted: Token, token: Token) -> bool:
    """Return whether the word has run into a neighbour or a footnote, as words do when their markup is removed."""
    before, found, after = token.word.partition(wanted.word)
    if not found or not wanted.word.isalpha() or len(found) < (3 if wanted.is_capital else 4):
        return False
    if after.isdigit():
        return not before and wanted.written.isupper()
    is_verb = len(after) > 4 and after.endswith(("ed", "ly"))
    return (not before or before in word_set("run_on")) and (
        not after or after in word_set("run_on") | {"in"} or is_verb
    )


def _shared_start(word: str, other: str) -> int:
    pairs = list(zip(word, other, strict=False))
    return next((place for place, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _is_derived(word: str, other: str) -> bool:
    """Return whether the two have one root, as Canada and Canadian do, and Niger and Nigeria do not."""
    endings = word_set("endings") | {""}
    shared = _shared_start(word, other)
    for root in range(_MIN_ROOT, shared + 1):
        rests = {word[root:].removesuffix("s"), other[root:].removesuffix("s")}
        if rests <= endings and rests not in ({"", "ia"}, {"", "a"}, {"", "e"}):
            return True
    return False


def _is_respelled(name: str, other: str) -> bool:
    """Return whether two long names differ by one letter, which Austria and Australia do not."""
    if min(len(name), len(other)) < _MIN_RESPELLED:
        return False
    start = _shared_start(name, other)
    if len(name) == len(other):
        return start < len(name) - 3 and name[start + 1 :] == other[start + 1 :]
    short, long = sorted((name, other), key=len)
    return short[start:] == long[start + 1 :]


def _locate_acronym(reference: Tokens, answer: Tokens, denied: Collection[int]) -> Places:
    names = [token for token in reference if not token.among("function")]
    if len(names) > 2 and all(token.is_capital for token in names):
        initials = "".join(token.written[0] for token in names)
        places = [place for place, token in enumerate(answer) if token.written == initials and place not in denied]
        return dict.fromkeys(range(len(reference)), places) if places else {}
    if len(names) == 1 and len(names[0].written) > 2 and names[0].written.isupper():
        places = [place for place, token in enumerate(answer) if not token.among("function") and place not in denied]
        start = "".join(answer[place].written[0] for place in places).find(names[0].written)
        return {key: [places[start]] for key in range(len(reference))} if start >= 0 else {}
    return {}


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
    return len(held) >= (_MIN_DISCURSIVE_SHARE if is_discursive and len(names) < len(specific) else _MIN_SHARE) * len(
        specific
    )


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
        if not (is_address or (is_joined and reference[max(key, key + step)].is_joined)):
            continue
        if _is_label(reference, key + step) and len(other.written) == 1:
            return True
        if missing.among("contrasts") and other.among("contrasts"):
            return True
        if any(token.among("function") or token.among("optional") for token in (missing, other)):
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
            is_same_name = any(_is_short_for(other.word, token.word) for token in reference if token.is_capital)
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
