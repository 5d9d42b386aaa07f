"""Masking the personal data that an audit would otherwise quote, in all that its record holds.

A check may quote a text in pieces, or with a typo that an attack put there, and neither passes a validator. So the
spans of a passage are masked as one text, and beside a whole value the words that are parts of it are masked too.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar

from pydantic import BaseModel

from fourfold.personal import PersonalType, find, mask, placeholder
from fourfold.record.audit import CheckRun, Counterexample, Measurements
from fourfold.record.base import Scalar
from fourfold.record.evidence import Change, ChartBar, Evidence, Passage, Table, Utterance

T = TypeVar("T")
Spanned = TypeVar("Spanned", Passage, Utterance)
_KEPT_FIELDS = frozenset(
    {"image", "sha256", "decisions", "settings", "options", "versions", "metrics", "outcomes", "basis", "alternatives"}
)
"""The fields that hold encoded bytes, numbers or the user's own settings, and no text of a row."""
_SHARED_CHARACTERS = 5
_MIN_PART = 3
_MIN_NUMBER = 10**6
_WORD = re.compile(r"\[\w+\]|[^\W_](?:[^\s\[\]]*[^\W_])?")
_PART = re.compile(r"[^\W_]+")


class _Masker:
    """A function that masks texts. It knows the parts of the values that it was shown."""

    def __init__(self) -> None:
        self._parts: dict[str, PersonalType] = {}
        self._grams: dict[str, PersonalType] = {}

    def learn(self, text: str, column: str = "") -> None:
        for match in find(text, column):
            parts = _PART.findall(text[match.start : match.end].lower())
            self._parts |= dict.fromkeys((part for part in parts if len(part) >= _MIN_PART), match.type)
            self._grams |= dict.fromkeys(_grams("".join(parts)), match.type)

    def stretches(self, text: str, column: str = "") -> list[tuple[int, int, PersonalType]]:
        """Return where the text holds a value, or a word that is part of a known one."""
        whole = [(match.start, match.end, match.type) for match in find(text, column)]
        if not self._grams:
            return whole
        pieces = []
        for word in _WORD.finditer(text):
            if word[0].startswith("[") or any(start < word.end() and word.start() < end for start, end, _ in whole):
                continue
            letters = "".join(_PART.findall(word[0].lower()))
            types = [self._parts.get(letters), *map(self._grams.get, _grams(letters))]
            if personal_type := next(filter(None, types), None):
                pieces.append((word.start(), word.end(), personal_type))
        return sorted(whole + pieces)

    def text(self, text: str, column: str = "") -> str:
        for start, end, personal_type in reversed(self.stretches(text, column)):
            text = f"{text[:start]}{placeholder(personal_type)}{text[end:]}"
        return text

    def cell(self, value: Scalar, column: str) -> Scalar:
        """Return a cell masked. A long whole number may be a card that a file's reader parsed."""
        written = _written(value)
        masked = self.text(written, column)
        return value if masked == written else masked

    def passage(self, passage: Spanned) -> Spanned:
        """Return the passage with each value's placeholder in the span where it began, and its other spans emptied."""
        texts: list[str] = [span.text for span in passage.spans]
        starts = [0, *accumulate(map(len, texts))]
        for start, end, personal_type in reversed(self.stretches("".join(texts))):
            first = bisect_right(starts, start) - 1
            for index in range(first, bisect_right(starts, end - 1)):
                kept_before = (
                    texts[index][: start - starts[index]] + placeholder(personal_type) if index == first else ""
                )
                texts[index] = kept_before + texts[index][end - starts[index] :]
        spans = [span.model_copy(update={"text": text}) for span, text in zip(passage.spans, texts, strict=True)]
        return passage.model_copy(update={"spans": spans})


def mask_personal(measurements: Measurements) -> Measurements:
    """Return the measurements with personal data replaced by its type, wherever they quote it."""
    checks = [_mask_run(run) for run in measurements.checks]
    # Thousands of findings repeat the same few names.
    return _mapped(measurements.model_copy(update={"checks": checks}), cache(_Masker().text))


def _mask_run(run: CheckRun) -> CheckRun:
    """Return a check's run with its rows masked. What is left to mask is in whole sentences."""
    of_run = _Masker()
    maskers = [_Masker() for _ in run.evidence]
    for masker, evidence in zip(maskers, run.evidence, strict=True):
        for text, column in _quoted(evidence):
            masker.learn(text, column)
            of_run.learn(text, column)
    evidence_list = [_mask_evidence(item, masker, of_run) for item, masker in zip(run.evidence, maskers, strict=True)]
    counterexamples = [_mask_counterexample(example) for example in run.counterexamples]
    return run.model_copy(update={"evidence": evidence_list, "counterexamples": counterexamples})


def _quoted(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Yield the users' texts that a piece of evidence shows, each with the name of its column if it has one."""
    if evidence.kind == "passages":
        yield from (("".join(span.text for span in passage.spans), "") for passage in evidence.passages)
    elif evidence.kind == "pair":
        yield from ((side, field.name) for field in evidence.fields for side in (field.before, field.after))
    elif evidence.kind == "table" and evidence.row_level and not evidence.exported:
        yield from (
            (_written(cell), name) for row in evidence.rows for name, cell in zip(evidence.columns, row, strict=False)
        )


def _mask_evidence(evidence: Evidence, own: _Masker, of_run: _Masker) -> Evidence:
    """Return the evidence masked. Words that a check ranks may come from a text that it shows elsewhere."""

    def change(field: Change) -> Change:
        before, after = (own.text(side, field.name) for side in (field.before, field.after))
        return field.model_copy(update={"before": before, "after": after})

    def bar(shown: ChartBar) -> ChartBar:
        return shown if " " in shown.label else shown.model_copy(update={"label": of_run.text(shown.label)})

    def cells(table: Table, row: list[Scalar]) -> list[Scalar]:
        names = [*table.columns, *[""] * len(row)]
        return [own.cell(cell, name) if table.row_level else cell for name, cell in zip(names, row, strict=False)]

    if evidence.kind == "passages":
        return evidence.model_copy(update={"passages": [own.passage(passage) for passage in evidence.passages]})
    if evidence.kind == "transcripts":
        dialogues = [
            dialogue.model_copy(update={"utterances": [_Masker().passage(said) for said in dialogue.utterances]})
            for dialogue in evidence.dialogues
        ]
        return evidence.model_copy(update={"dialogues": dialogues})
    if evidence.kind == "pair":
        return evidence.model_copy(update={"fields": [change(field) for field in evidence.fields]})
    if evidence.kind == "bars":
        return evidence.model_copy(update={"bars": [bar(shown) for shown in evidence.bars]})
    if evidence.kind == "table":
        return evidence.model_copy(update={"rows": [cells(evidence, row) for row in evidence.rows]})
    return evidence


def _mask_probe(example: Counterexample) -> Counterexample | None:
    """Return a probe that a check built as JSON, masked text by text, or None for any other counterexample.

    Its outcome rests on what the check planted, and not on the personal data beside that, so it can still be replayed.
    """
    if not example.constructed or _mapped(example.params, mask) != example.params:
        return None
    masked: dict[str, dict[str, Scalar]] = {"before": {}, "changes": {}}
    for side, cells in masked.items():
        for column, cell in getattr(example, side).items():
            try:
                parsed = json.loads(str(cell))
            except ValueError:
                return None
            if not isinstance(parsed, dict):
                return None
            cells[column] = json.dumps(_mapped(parsed, mask), ensure_ascii=False, separators=(",", ":"))
    return example.model_copy(update=masked)


def _mask_counterexample(example: Counterexample) -> Counterexample:
    if probe := _mask_probe(example):
        return probe
    masked: dict[str, dict[str, Scalar]] = {"before": {}, "changes": {}}
    for column in example.before | example.changes:
        sides = {side: cells[column] for side in masked if column in (cells := getattr(example, side))}
        if not any(map(_written, sides.values())):
            for side, value in sides.items():
                masked[side][column] = value
            continue
        masker = _Masker()
        for value in sides.values():
            masker.learn(_written(value), column)
        for side, value in sides.items():
            masked[side][column] = masker.cell(value, column)
    if masked["before"] == example.before and masked["changes"] == example.changes:
        return example
    return example.model_copy(update={**masked, "masked": True})


def _written(value: Scalar) -> str:
    """Return a cell as text, or nothing for one that cannot hold personal data."""
    if isinstance(value, str):
        return "" if _is_encoded(value) else value
    return str(int(value)) if value is not None and value >= _MIN_NUMBER and value % 1 == 0 else ""


def _is_encoded(text: str) -> bool:
    return text.startswith("data:") and ";base64," in text[:60]


def _grams(letters: str) -> list[str]:
    return [letters[start : start + _SHARED_CHARACTERS] for start in range(len(letters) - _SHARED_CHARACTERS + 1)]


def _mapped(value: T, change: Callable[[str], str]) -> T:
    """Return a stored value with every text in it changed. What holds nothing to change is not copied."""
    changed: Any = value
    if isinstance(value, str):
        changed = value if _is_encoded(value) else change(value)
    elif isinstance(value, list | tuple) and not all(isinstance(item, int | float) for item in value):
        changed = type(value)(_mapped(item, change) for item in value)
    elif isinstance(value, dict) and value:
        changed = {name: _mapped(item, change) for name, item in value.items()}
    elif isinstance(value, BaseModel):
        fields = vars(value)
        texts = (name for name, item in fields.items() if item and not isinstance(item, int | float))
        mapped = {name: _mapped(fields[name], change) for name in texts if name not in _KEPT_FIELDS}
        update = {name: item for name, item in mapped.items() if item != fields[name]}
        changed = value.model_copy(update=update) if update else value
    result: T = changed
    return result
