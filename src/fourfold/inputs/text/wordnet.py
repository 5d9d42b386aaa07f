"""Synonyms from Princeton's WordNet, read from wherever its database files are installed."""

import os
import sys
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fourfold.errors import InputError, brief
from fourfold.inputs.text.lexicon import WordClass

HOW_TO_GET = "run apt install wordnet-base or python -m nltk.downloader wordnet, or name its folder in WNSEARCHDIR"
_FILES: dict[WordClass, str] = {"NOUN": "noun", "VERB": "verb", "ADJ": "adj", "ADV": "adv"}
_ENDINGS: dict[WordClass, str] = {
    "NOUN": "s> ses>s ves>f xes>x zes>z ches>ch shes>sh men>man ies>y",
    "VERB": "s> ies>y es>e es> ed>e ed> ing>e ing>",
    "ADJ": "er> est> er>e est>e",
    "ADV": "",
}
"""The rules of WordNet's own lemmatiser, Morphy."""
_SYSTEM = ("/usr/share", "/usr/local/share", "/usr/lib", "/usr/local/lib")


class _Part(NamedTuple):
    entries: dict[str, str]
    data: bytes
    irregular: dict[str, list[str]]


def _places() -> Iterator[Path]:
    """A folder that the user names is the only one tried."""
    if named := os.environ.get("WNSEARCHDIR"):
        yield Path(named)
        return
    yield Path("/usr/share/wordnet")
    roots = [Path.home(), Path(sys.prefix), Path(sys.prefix, "share"), Path(sys.prefix, "lib"), *map(Path, _SYSTEM)]
    roots += [Path(roaming)] if (roaming := os.environ.get("APPDATA")) else []
    named_data = [Path(folder) for folder in os.environ.get("NLTK_DATA", "").split(os.pathsep) if folder]
    for folder in [*named_data, *(root / "nltk_data" for root in roots)]:
        yield from (folder / "corpora" / "wordnet", folder / "corpora" / "wordnet.zip")


def find() -> "WordNet | None":
    found = (at for at in _places() if os.access(at if at.suffix == ".zip" else at / "data.noun", os.R_OK))
    return _open(place) if (place := next(found, None)) else None


def load() -> "WordNet":
    """Return WordNet for an attack that was planned with it. A cluster's worker may lack what its client has."""
    if found := find():
        return found
    raise InputError(f"WordNet is not installed on every machine of this audit; on each, {HOW_TO_GET}")


class WordNet:
    def __init__(self, place: Path) -> None:
        try:
            folder = zipfile.Path(place, "wordnet/") if place.suffix == ".zip" else place
            self._parts = {kind: _read(folder, name) for kind, name in _FILES.items()}
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"the WordNet in {place} cannot be read ({brief(error)}); install it again") from error

    def senses(self, base: str, kind: WordClass) -> list[int]:
        """Where a lemma's synsets are, the commonest sense first."""
        fields = self._parts[kind].entries.get(base, "").split()
        return [int(offset) for offset in fields[-int(fields[1]) :]] if fields else []

    def members(self, sense: int, kind: WordClass) -> list[str]:
        """A synset's single words. An adjective may carry a mark of position, as in "galore(ip)"."""
        data = self._parts[kind].data
        fields = data[sense : data.index(b"\n", sense)].decode().split()
        return [word.partition("(")[0] for word in fields[4 : 4 + 2 * int(fields[3], 16) : 2] if "_" not in word]

    def synonyms(self, word: str) -> list[str]:
        """In every sense and class of every word that this could be a form of."""
        found = []
        for kind, part in self._parts.items():
            rules = (rule.split(">") for rule in _ENDINGS[kind].split())
            regular = [word.removesuffix(old) + new for old, new in rules if word.endswith(old)]
            for base in [word, *part.irregular.get(word, regular)]:
                found += [member for sense in self.senses(base, kind) for member in self.members(sense, kind)]
        return [other for other in dict.fromkeys(found) if other != word]

    def close_synonyms(self, base: str, kind: WordClass) -> list[str]:
        """Those whose shared sense is the commonest of both words, so that it is likely the one meant."""
        return [
            other
            for sense in self.senses(base, kind)[:1]
            for other in self.members(sense, kind)
            if other != base and sense in self.senses(other, kind)[:1]
        ]


_open = cache(WordNet)


def _read(folder: Path | zipfile.Path, name: str) -> _Part:
    index = (folder / f"index.{name}").read_bytes().decode().splitlines()
    irregular = [line.split() for line in (folder / f"{name}.exc").read_bytes().decode().splitlines()]
    return _Part(
        dict(line.split(" ", 1) for line in index if not line.startswith(" ")),
        (folder / f"data.{name}").read_bytes(),
        {forms[0]: forms[1:] for forms in irregular if forms},
    )
