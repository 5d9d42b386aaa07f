"""Replies kept on disk: a local model's between audits, and an endpoint's only for --resume."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import diskcache
from platformdirs import user_cache_path

from fourfold.errors import brief
from fourfold.models.generators.base import Generator, Prompt, Reply
from fourfold.version import __version__

CACHE = "FOURFOLD_CACHE"


def cache_folder() -> Path | None:
    """Return where local models' replies are kept on this machine, or None if the user wants none kept."""
    named = os.environ.get(CACHE, "").strip()
    if named.lower() == "off":
        return None
    return (Path(named).expanduser() if named else user_cache_path("fourfold", appauthor=False)) / "replies"


class _JsonDisk(diskcache.Disk):  # type: ignore[misc]
    """Values as JSON in the database. diskcache's own JSONDisk still unpickles a row that is marked as a pickle."""

    def store(self, value: Any, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, diskcache.core.MODE_RAW, None, json.dumps(value)

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> Any:
        return json.loads(value)

    def remove(self, file_path: str) -> None:
        """No value has a file, so a name in the database is not ours to delete."""


class Cached:
    """Asks a model with a key each prompt once. A store that fails is done without, and `trouble` says why."""

    def __init__(self, generator: Generator, keep: bool = False, checkpoint: Path | None = None) -> None:
        """With `keep`, a local model's replies go to the user's cache, and an endpoint's to the folder `checkpoint`."""
        self._generator = generator
        self._keep = keep
        self._folder = (checkpoint if generator.remote else cache_folder()) if keep and generator.key else None
        self._seen: dict[Prompt, Reply] = {}
        self.trouble: str | None = None
        self.recalled = 0
        """How many replies came from the store."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker has its own cache and no checkpoint, and knows the replies that were given here."""
        return Cached, (self._generator, self._keep), {"_seen": dict(self._seen)}

    def __call__(self, prompts: Sequence[Prompt]) -> list[Reply]:
        if not self._generator.key:
            # It may answer at random, and remembering would pass that off as steadiness.
            self._seen.clear()
        unseen = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._seen]
        store = self._guarded(self._open) if unseen else None
        try:
            fresh = [prompt for prompt in unseen if store is None or not self._recall(store, prompt)]
            self.recalled += len(unseen) - len(fresh)
            for index, reply in self._generator.ask(fresh) if fresh else ():
                self._seen[fresh[index]] = reply
                if store is not None:
                    self._guarded(store.set, self._key(fresh[index]), asdict(reply))
        finally:
            if store is not None:
                store.close()
        return [self._seen[prompt] for prompt in prompts]

    def _open(self) -> Any:
        assert self._folder
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return diskcache.Cache(str(self._folder), disk=_JsonDisk, sqlite_synchronous=0)

    def _recall(self, store: Any, prompt: Prompt) -> bool:
        with suppress(ValueError, TypeError):
            self._seen[prompt] = Reply(**self._guarded(store.get, self._key(prompt)))
        return prompt in self._seen

    def _key(self, prompt: Prompt) -> str:
        """A stored reply has been read already, and another version may read it differently."""
        parts = [__version__, self._generator.key, prompt.mode, prompt.text]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def _guarded(self, use: Callable[..., Any], *arguments: Any) -> Any:
        if self._folder is None:
            return None
        try:
            return use(*arguments)
        except (OSError, sqlite3.Error, diskcache.Timeout) as error:
            self._folder = None
            fix = "--resume would ask again" if self._generator.remote else f"name another folder, or off, in {CACHE}"
            self.trouble = f"Answers are not being cached ({brief(error)}); {fix}."
            return None
