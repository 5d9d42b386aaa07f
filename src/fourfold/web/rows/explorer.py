"""The server's side of the explorer. It reads what a worker stored, and has a worker do whatever needs the files."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import lru_cache
from threading import Lock
from typing import Any

from fourfold.web.refusal import Refusal
from fourfold.web.rows.stored import OpenedRow, StoredRows, WhatIf, read_rows
from fourfold.web.workspace import State, Workspace

_MAX_REMEMBERED = 32
Revisit = Callable[[State, str, dict[str, Any]], Any]
"""A function that calls MODULE:NAME with these arguments in a worker, on a finished audit's files."""


class RowExplorer:
    """The rows of a workspace's audits. What is read from kept files stays in memory alone, and goes with them."""

    def __init__(self, workspace: Workspace, revisit: Revisit) -> None:
        self._workspace = workspace
        self._revisit = revisit
        self._read_rows = lru_cache(8)(read_rows)
        self._opened = OrderedDict[tuple[str, int], OpenedRow]()
        self._lock = Lock()

    def stored(self, state: State) -> StoredRows:
        return self._read_rows(self._workspace.folder(state.id))

    def open(self, state: State, number: int) -> OpenedRow | None:
        """Return a listed row with all that can be shown of it, or None if that would take files which are gone."""
        stored = self.stored(state)
        if not has_files(state) or (number in stored.opened and not stored.is_unexplained):
            return stored.opened.get(number)
        if remembered := self._opened.get((state.id, number)):
            return remembered
        opened = OpenedRow.model_validate(self._revisit(state, "fourfold.web.rows.tasks:open_row", {"number": number}))
        with self._lock:
            # The files may have been erased in the meantime.
            if state.demo or self._workspace.uploads(state.id).exists():
                self._opened[state.id, number] = opened
            if len(self._opened) > _MAX_REMEMBERED:
                self._opened.popitem(last=False)
        return opened

    def what_if(self, state: State, number: int, edits: Mapping[int, str]) -> WhatIf:
        """Return the model's answer to a row with these of its inputs changed. Nothing of it is kept."""
        if not has_files(state):
            raise Refusal("this audit's files are erased, so its model cannot be asked; audit again and keep them", 409)
        arguments = {"number": number, "edits": list(edits.items())}
        return WhatIf.model_validate(self._revisit(state, "fourfold.web.rows.tasks:what_if", arguments))

    def forget(self) -> None:
        """Drop all that is held in memory, once an audit or its files have been erased."""
        with self._lock:
            self._opened.clear()
            self._read_rows.cache_clear()


def has_files(state: State) -> bool:
    """Return whether the audit's data and model can be had again. A demo makes its own."""
    return state.kept or state.demo is not None
