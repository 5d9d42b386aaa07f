"""Decides whether an answer holds enough of a reference's key words, with nothing else in the place of the rest.

A `ref_index` is the index of a token in the reference, and an `index` that of a token in the answer. The `ignored` keys
are those of the question's words, and of the words that nearly every reference holds.
"""

from collections.abc import Collection

from fourfold.tasks.qa.grading.locating import Occurrences, locate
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


def key_words(reference: Tokens, ignored: Collection[str]) -> list[int]:
    """Return the indices of the words that tell this reference from other answers.

    Each kind of uninformative word is dropped in turn, unless that would leave none.
    """
    key_indices = list(range(len(reference)))
    for is_uninformative in (
        lambda token: token.word in ("a", "an", "the"),
        lambda token: token.kind == "word" and token.among("function"),
        lambda token: token.key in ignored,
        lambda token: token.among("optional"),
    ):
        remaining = [
            ref_index
            for ref_index in key_indices
            if not is_uninformative(reference[ref_index]) or _is_label(reference, ref_index)
        ]
        key_indices = remaining or key_indices
    return key_indices


def _is_label(reference: Tokens, ref_index: int) -> bool:
    """Return whether the token is a final letter that names one of a series, as in "vitamin A"."""
    if not 0 < ref_index == len(reference) - 1:
        return False
    return len(reference[ref_index].written) == 1 and reference[ref_index].kind == "word"


def match(reference: Tokens, answer: Tokens, ignored: Collection[str], denied: Collection[int]) -> Match | None:
    """Return where the answer gives the reference, or enough of it with nothing else in the place of the rest."""
    if date := date_in(reference):
        return match_date(date, answer, ignored, denied)
    return _match_words(reference, answer, ignored, denied) or match_span(reference, answer, ignored, denied)


def _match_words(reference: Tokens, answer: Tokens, ignored: Collection[str], denied: Collection[int]) -> Match | None:
    key_indices = key_words(reference, ignored)
    occurrences = locate(reference, answer, denied)
    present = [ref_index for ref_index in key_indices if ref_index in occurrences]
    if not present:
        return None

    def conflicts(ref_index: int, index: int) -> bool:
        return _has_conflict(reference, ref_index, answer, index, occurrences, ignored)

    first = occurrences[present[0]][0]
    if len(present) == len(key_indices):
        if len(present) == 1 and all(conflicts(present[0], index) for index in occurrences[present[0]]):
            return None
        return Match(first, True)
    is_short = len(key_indices) <= _MAX_SHORT
    if is_short and any(conflicts(ref_index, occurrences[ref_index][0]) for ref_index in present):
        return None
    nearby = answer[max(first - _NEARBY, 0) : first + _NEARBY]
    if _lacks_a_number(reference, key_indices, present, nearby, ignored):
        return None
    if not _is_enough(reference, key_indices, occurrences, len(answer)):
        return None
    is_name = any(reference[ref_index].is_capital for ref_index in key_indices if ref_index)
    is_terse = len(answer) <= _MAX_TERSE
    if is_terse and not is_name and _replaces_a_word(reference, key_indices, occurrences, answer, ignored):
        return None
    return Match(first, False)


def _replaces_a_word(
    reference: Tokens, key_indices: list[int], occurrences: Occurrences, answer: Tokens, ignored: Collection[str]
) -> bool:
    """Return whether another word stands for the missing one, as in "tin and zinc" for "copper and tin"."""
    missing, *more = [ref_index for ref_index in key_indices if ref_index not in occurrences]
    if more or reference[missing].kind != "word" or (missing == key_indices[-1] and reference[missing].among("kinds")):
        return False
    present = [ref_index for ref_index in key_indices if ref_index != missing]
    sides = {1 if missing > ref_index else -1 for ref_index in present}
    if any(token.word in ("and", "or") for token in reference):
        sides = {-1, 1}
    matched = [index for ref_index in present for index in occurrences[ref_index]]
    nearby = {index + side * step for index in matched for side in sides for step in (1, 2)}
    nearby -= {index for indices in occurrences.values() for index in indices}
    return any(
        token.kind == "word"
        and token.key not in ignored
        and not any(map(token.among, ("function", "fillers", "optional")))
        for index, token in enumerate(answer)
        if index in nearby
    )


def _lacks_a_number(
    reference: Tokens, key_indices: list[int], present: list[int], answer: Tokens, ignored: Collection[str]
) -> bool:
    """Return whether the answer omits a number that it needs.

    A number may be left out of a longer reference, as long as the answer has no other in its place.
    """
    numbers = [ref_index for ref_index in key_indices if reference[ref_index].kind in ("number", "footnote")]
    missing = [ref_index for ref_index in numbers if ref_index not in present]
    if not missing or (len(key_indices) > _MAX_SHORT and len(missing) < len(numbers)):
        return False
    known = {token.key for token in reference}
    has_other = any(token.kind == "number" and token.key not in known and token.key not in ignored for token in answer)
    return has_other or (len(present) < 2 and not all(is_year(reference[ref_index]) for ref_index in present))


def _is_enough(reference: Tokens, key_indices: list[int], present: Collection[int], answer_length: int) -> bool:
    """Return whether the key words that are present will do, in an answer of this length."""
    missing = [ref_index for ref_index in key_indices if ref_index not in present]
    lacks_qualifier = key_indices[0] in missing and reference[key_indices[0]].among("qualifiers")
    if lacks_qualifier or any(_is_label(reference, ref_index) for ref_index in missing):
        return False
    specific = [ref_index for ref_index in key_indices if _is_specific(reference[ref_index])] or key_indices
    held = [ref_index for ref_index in specific if ref_index in present]
    if all(any(map(reference[ref_index].among, ("first_names", "qualifiers"))) for ref_index in held):
        return len(held) == len(specific) or (bool(held) and held[-1] + 1 in present)
    names = [ref_index for ref_index in specific if reference[ref_index].is_capital]
    if names and names[-1] in held and len(names) <= _MAX_SHORT and (names[-1] > 0 or len(specific) == 2):
        return True  # The last word of a name, such as a surname.
    if held[-1] == len(reference) - 1 and _is_term(reference) and reference[-1].kind == "word":
        return True  # The head of a compound, as "hornbill" is of "red-billed hornbill".
    if held[0] == 0 and len(reference) > 1 and reference[0].is_capital and reference[1].gap == ", ":
        return True  # A town, without its region.
    is_discursive = answer_length > _MAX_TERSE and len(key_indices) <= _MAX_PHRASE
    if len(specific) == 2 and held == specific[:1] and reference[held[0]].kind == "word":
        # "Carbon" is not carbon dioxide, but a long answer may put the second word in its own way.
        return is_discursive or len(names) == 2
    share = _MIN_DISCURSIVE_SHARE if is_discursive and len(names) < len(specific) else _MIN_SHARE
    return len(held) >= share * len(specific)


def _is_specific(token: Token) -> bool:
    """Return False for a kind of thing such as "Ocean", a unit, or an initial."""
    if token.among("kinds") or token.kind == "unit":
        return False
    return len(token.written) > 1 or token.kind == "number"


def _has_conflict(
    reference: Tokens, ref_index: int, answer: Tokens, index: int, occurrences: Occurrences, ignored: Collection[str]
) -> bool:
    """Return whether a neighbour makes it another thing, as in "Jane Smith" for John Smith or "5 miles" for 5 km."""
    if _is_another_place(reference, answer, index, ignored):
        return True
    matched = reference[ref_index]
    for step in (-1, 1):
        if _is_and(reference, ref_index + step) and _is_and(answer, index + step):
            step *= 2
        ref_neighbour = ref_index + step
        neighbour = index + step
        if not (0 <= ref_neighbour < len(reference) and 0 <= neighbour < len(answer)) or ref_neighbour in occurrences:
            continue
        missing = reference[ref_neighbour]
        other = answer[neighbour]
        joined_in_answer = answer[max(index, neighbour)].is_joined or _is_initial(other)
        joined_in_reference = reference[max(ref_index, ref_neighbour)].is_joined or _is_initial(missing)
        is_address = step > 0 and other.gap == missing.gap == ", " and len(answer) <= _MAX_TERSE
        if not (is_address or (joined_in_answer and joined_in_reference)):
            continue
        if _is_label(reference, ref_neighbour) and len(other.written) == 1:
            return True
        if missing.among("contrasts") and other.among("contrasts"):
            return True
        if _is_minor_word(missing) or _is_minor_word(other):
            continue
        if ref_index and matched.is_capital and missing.written.islower():
            continue  # A description of the name, as in "the drama series Gunsmoke".
        if other.key in ignored or other.kind == "footnote" or any(token.key == other.key for token in reference):
            continue
        if missing.kind == "unit" or matched.kind == "number":
            if other.kind == missing.kind == "unit":
                return True
        elif missing.is_capital and matched.is_capital and answer[index].is_capital:
            # A middle name, or a second form of the first, is no conflict where another first name is right.
            has_first_name = step < 0 and any(index - 2 in occurrences.get(earlier, ()) for earlier in range(ref_index))
            given_names = [other]
            if step < 0 and index >= 2 and answer[index - 2].is_capital:
                given_names.append(answer[index - 2])
            if other.is_capital and not has_first_name and not _shares_a_name(given_names, reference):
                return True
        elif len(answer) <= _MAX_STATEMENT and _is_term(reference) and not (missing.among("kinds") and step > 0):
            return True
    return False


def _shares_a_name(names: Tokens, reference: Tokens) -> bool:
    return any(_is_short_for(name.word, token.word) for name in names for token in reference if token.is_capital)


def _is_another_place(reference: Tokens, answer: Tokens, index: int, ignored: Collection[str]) -> bool:
    """Return whether the previous word makes it another place, as "New" does to York."""
    if not index or not answer[index].is_joined:
        return False
    before = answer[index - 1]
    if before.key in ignored or any(token.key == before.key for token in reference):
        return False
    is_new = before.written == "New" and answer[index].is_capital
    return is_new or f"{before.word} {answer[index].word}" in vocabulary()["other_places"]


def _is_and(tokens: Tokens, index: int) -> bool:
    return 0 <= index < len(tokens) and tokens[index].word == "and"


def _is_minor_word(token: Token) -> bool:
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
