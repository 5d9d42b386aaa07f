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
_SYSTEM_FOLDERS = ("/usr/share", "/usr/local/share", "/usr/lib", "/usr/local/lib")


class _PartOfSpeech(NamedTuple):
    """WordNet's index, synsets and irregular forms for one part of speech."""

    entries: dict[str, str]
    data: bytes
    irregular: dict[str, list[str]]


def _search_paths() -> Iterator[Path]:
    """Yield the folders and archives that may hold WordNet. One that the user names is the only one tried."""
    if named := os.environ.get("WNSEARCHDIR"):
        yield Path(named)
        return
    yield Path("/usr/share/wordnet")
    roots = [
        Path.home(),
        Path(sys.prefix),
        Path(sys.prefix, "share"),
        Path(sys.prefix, "lib"),
        *map(Path, _SYSTEM_FOLDERS),
    ]
    if roaming := os.environ.get("APPDATA"):
        roots.append(Path(roaming))
    named_data = [Path(folder) for folder in os.environ.get("NLTK_DATA", "").split(os.pathsep) if folder]
    for folder in [*named_data, *(root / "nltk_data" for root in roots)]:
        yield from (folder / "corpora" / "wordnet", folder / "corpora" / "wordnet.zip")


def find() -> "WordNet | None":
    """Return the first WordNet that is installed, if any."""
    for path in _search_paths():
        if os.access(path if path.suffix == ".zip" else path / "data.noun", os.R_OK):
            return _open(path)
    return None


def load() -> "WordNet":
    """Return WordNet for an attack that was planned with it. A cluster's worker may lack what its client has."""
    if wordnet := find():
        return wordnet
    raise InputError(f"WordNet is not installed on every machine of this audit; on each, {HOW_TO_GET}")


class WordNet:
    def __init__(self, path: Path) -> None:
        try:
            folder = zipfile.Path(path, "wordnet/") if path.suffix == ".zip" else path
            self._parts = {kind: _read(folder, name) for kind, name in _FILES.items()}
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"the WordNet in {path} cannot be read ({brief(error)}); install it again") from error

    def senses(self, base: str, kind: WordClass) -> list[int]:
        """Return the file offsets of a lemma's synsets, commonest sense first."""
        fields = self._parts[kind].entries.get(base, "").split()
        return [int(offset) for offset in fields[-int(fields[1]) :]] if fields else []

    def members(self, sense: int, kind: WordClass) -> list[str]:
        """Return a synset's single words, without any mark of position such as that in "galore(ip)"."""
        data = self._parts[kind].data
        fields = data[sense : data.index(b"\n", sense)].decode().split()
        return [word.partition("(")[0] for word in fields[4 : 4 + 2 * int(fields[3], 16) : 2] if "_" not in word]

    def synonyms(self, word: str) -> list[str]:
        """Return the synonyms in every sense and part of speech of every lemma that this word could be a form of."""
        candidates = []
        for kind, part in self._parts.items():
            rules = (rule.split(">") for rule in _ENDINGS[kind].split())
            regular = [word.removesuffix(old) + new for old, new in rules if word.endswith(old)]
            for base in [word, *part.irregular.get(word, regular)]:
                candidates += [member for sense in self.senses(base, kind) for member in self.members(sense, kind)]
        return [other for other in dict.fromkeys(candidates) if other != word]

    def close_synonyms(self, base: str, kind: WordClass) -> list[str]:
        """Return the synonyms whose shared sense is the commonest of both words, and so likely the one meant."""
        return [
            other
            for sense in self.senses(base, kind)[:1]
            for other in self.members(sense, kind)
            if other != base and sense in self.senses(other, kind)[:1]
        ]


_open = cache(WordNet)


def _read(folder: Path | zipfile.Path, name: str) -> _PartOfSpeech:
    index = (folder / f"index.{name}").read_bytes().decode().splitlines()
    irregular = [line.split() for line in (folder / f"{name}.exc").read_bytes().decode().splitlines()]
    return _PartOfSpeech(
        dict(line.split(" ", 1) for line in index if not line.startswith(" ")),
        (folder / f"data.{name}").read_bytes(),
        {forms[0]: forms[1:] for forms in irregular if forms},
    )
