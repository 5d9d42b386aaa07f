"""Replies kept on disk, so that an interrupted audit is not paid for twice."""

import hashlib
import json
import os
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from weakref import finalize

from fourfold.errors import brief
from fourfold.models.generators.base import Generator, Prompt, Reply

CACHE = "FOURFOLD_CACHE"


def cache_folder() -> Path | None:
    if named := os.environ.get(CACHE, "").strip():
        return None if named.lower() == "off" else Path(named).expanduser()
    usual = {"win32": os.environ.get("LOCALAPPDATA"), "darwin": "~/Library/Caches"}.get(sys.platform)
    return Path(usual or os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "fourfold"


class Cached:
    """Asks a model with a key each prompt once. A cache that fails is done without, and `trouble` says why."""

    def __init__(self, generator: Generator) -> None:
        self._generator = generator
        self._seen: dict[Prompt, Reply] = {}
        self._disk: sqlite3.Connection | None = None
        self.recalled = 0
        """Replies that came from an earlier audit."""
        self.trouble: str | None = None
        try:
            if generator.key and (folder := cache_folder()):
                folder.mkdir(0o700, parents=True, exist_ok=True)
                (path := folder / "answers.sqlite").touch(0o600)
                self._disk = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
                finalize(self, self._disk.close)
                self._disk.execute("PRAGMA synchronous = OFF")
                self._disk.execute("CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, reply TEXT, ends REAL)")
                self._disk.execute("DELETE FROM replies WHERE ends < ?", [time.time()])
        except (OSError, RuntimeError, sqlite3.Error) as error:
            self._give_up(error)

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker opens its own cache, and knows the replies that were given here."""
        return Cached, (self._generator,), {"_seen": dict(self._seen)}

    def __call__(self, prompts: Sequence[Prompt]) -> list[Reply]:
        if not self._generator.key:
            # It may answer at random, and remembering would pass that off as steadiness.
            self._seen.clear()
        fresh = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._seen and not self._recall(prompt)]
        for at, reply in self._generator.ask(fresh) if fresh else ():
            self._seen[fresh[at]] = reply
            # Any other outcome may be a passing fault, which the next audit should not inherit.
            if reply.status == "answered" or (reply.status == "refused" and not reply.why):
                ends = self._generator.keeps and time.time() + self._generator.keeps
                self._run("REPLACE INTO replies VALUES (?, ?, ?)", fresh[at], json.dumps(asdict(reply)), ends)
        return [self._seen[prompt] for prompt in prompts]

    def _recall(self, prompt: Prompt) -> bool:
        for (stored,) in self._run("SELECT reply FROM replies WHERE key = ?", prompt):
            with suppress(ValueError, TypeError):
                self._seen[prompt] = Reply(**json.loads(stored))
                self.recalled += 1
        return prompt in self._seen

    def _run(self, statement: str, prompt: Prompt, *values: object) -> list[tuple[str]]:
        if self._disk is None:
            return []
        key = hashlib.sha256(json.dumps([self._generator.key, prompt.mode, prompt.text]).encode()).digest()
        try:
            return self._disk.execute(statement, [key, *values]).fetchall()
        except sqlite3.Error as error:
            self._give_up(error)
            return []

    def _give_up(self, error: Exception) -> None:
        self._disk = None
        self.trouble = f"Answers are not being cached ({brief(error)}); name another folder, or off, in {CACHE}."
