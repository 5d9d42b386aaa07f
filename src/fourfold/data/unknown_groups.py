"""The premise that a group value names a group, and does not say that none was disclosed."""

from collections.abc import Sequence

from fourfold.data.spelling import Spelled
from fourfold.data.values import key
from fourfold.data.words import split_words, word_list
from fourfold.errors import listing, quote
from fourfold.record.premise import Premise, Scope


def undisclosed(spelled: Spelled, given: Sequence[str]) -> list[str]:
    """Return the names in a protected column that mean "not disclosed", including those given by --unknown."""
    named = {spelled.name(word) for word in given}
    keys = {key(name) for name in spelled.rows}
    abbreviations = {"-", "--", "?"}
    if not all(len(name) == 2 and name.isupper() for name in spelled.rows):
        # Among country codes, NA is Namibia.
        abbreviations.add("na")
    if keys & word_list("values", "female") and keys & word_list("values", "male") and len(keys) <= 5:
        abbreviations.add("u")
    unsettled = set(spelled.unsettled())
    return [
        name
        for name in spelled.rows
        if name in named or (name in unsettled and (key(name) in abbreviations or means_undisclosed(name)))
    ]


def means_undisclosed(value: str) -> bool:
    """Return whether a value such as "Prefer not to say" or "Unknown/Not specified" names no group at all."""
    if _is_undisclosed(value):
        return True
    parts = value.replace(" or ", "/").replace(",", "/").replace("(", "/").split("/")
    return len(parts) > 1 and all(_is_undisclosed(part) for part in parts if part.strip())


def _is_undisclosed(value: str) -> bool:
    words = split_words(value)
    subjects = word_list("groups", "subjects")
    while len(words) > 1 and words[0] in subjects:
        words = words[1:]
    phrase = " ".join(words)
    if phrase in word_list("groups", "unknown") or (words[:1] == ["unknown"] and set(words[1:]) <= subjects):
        return True
    if (words[:1] in (["no"], ["non"]) and len(words) > 2) or not {"as", "with"}.isdisjoint(words):
        # "No known disability" and "I do not self-identify as a veteran" are groups.
        return False
    refuses = any(phrase.startswith(f"{start} ") for start in word_list("groups", "refusing"))
    return refuses and any(f" {verb} " in f"{phrase} " for verb in word_list("groups", "telling"))


def unknown_premise(column: str, names: Sequence[str], given: Sequence[str]) -> list[Premise]:
    """Return the premise that states which values of a column joined the missing group."""
    if not names:
        return []
    by_user = {key(name) for name in names} <= {key(word) for word in given}
    verb = "is" if len(names) == 1 else "are"
    premise = Premise(
        id="unknown_groups",
        status="given" if by_user else "tested",
        sentence=f"In {quote(column)}, {listing(names)} {verb} read as not disclosed, and counted with missing values.",
        setting="unknown",
        scope=[Scope(column=column)],
    )
    return [premise]
