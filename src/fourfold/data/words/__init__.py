"""The word lists by which column names and values are understood. Each is a TOML file beside this one."""

import re
import tomllib
import unicodedata
from functools import cache
from importlib.resources import files

_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[^\W\d_]+|\d+")


@cache
def word_list(file: str, name: str) -> frozenset[str]:
    """Return one list of a file, whose entries are separated by commas or line ends."""
    entries = re.split(r"[,\n]", _read(file)[name])
    return frozenset(entry.strip() for entry in entries if entry.strip())


@cache
def _read(file: str) -> dict[str, str]:
    return tomllib.loads(files(__name__).joinpath(f"{file}.toml").read_text(encoding="utf-8"))


def split_words(name: str) -> list[str]:
    """Return the words of a name such as isHired or two_year_recid, in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", re.sub("['’]", "", name))
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return _WORD.findall(_CAMEL_CASE.sub(" ", unaccented).casefold())


def mentions(name: str, words: frozenset[str]) -> bool:
    """Return whether any word of the name is among these."""
    return not words.isdisjoint(split_words(name))
