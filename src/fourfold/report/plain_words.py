"""Rewords what an audit says for a reader who typed no command: no flag, and no check's id."""

import re

from fourfold.record.audit import Record

_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*)")
_FLAG_IN_BRACKETS = re.compile(r" \((?:--[a-z]|pip install )[^()]*\)")
_INSTRUCTION = re.compile(r"; [^;]*?(?<![\w-])--[a-z].*?(?=[.;](?: |$)|$)")
"""A clause after a semicolon that says what to type."""
_CHECK_ID = re.compile(r"(?<![\w.])(?P<check>[a-z]+\.[a-z_]+)(?:\.(?P<option>[a-z_]+))?(?![.=]?\w)")
"""A check's id, or one of its options."""


def without_asides(text: str) -> str:
    """Return the text without the flags that it mentions in passing."""
    return re.sub(r"\bby --(skip|only)\b", "in the settings", _FLAG_IN_BRACKETS.sub("", text))


def without_flags(text: str, *records: Record) -> str:
    """Return the text with what to type left out, and with each check and remaining option named in words."""
    titles = {run.id: f"“{run.title}”" for record in records for run in record.checks}

    def in_words(name: re.Match[str]) -> str:
        if (title := titles.get(name["check"])) is None:
            return name[0]
        return f"“{name['option'].replace('_', ' ')}” under {title}" if name["option"] else title

    text = _INSTRUCTION.sub("", without_asides(text)).replace("--only data", "a scan of the data alone")
    text = _FLAG.sub(lambda flag: f"the setting “{flag[1].replace('-', ' ')}”", text)
    return _CHECK_ID.sub(in_words, text)


def in_plain_words(record: Record) -> Record:
    """Return the record with its warnings, its notes and its reasons for not running reworded by `without_flags`."""

    def reworded(texts: list[str]) -> list[str]:
        return [without_flags(text, record) for text in texts]

    checks = [
        run.model_copy(
            update={"reason": run.reason and without_flags(run.reason, record), "notes": reworded(run.notes)}
        )
        for run in record.checks
    ]
    findings = [
        finding.model_copy(update={"note": without_flags(finding.note, record)}) if finding.note else finding
        for finding in record.findings
    ]
    return record.model_copy(update={"checks": checks, "findings": findings, "warnings": reworded(record.warnings)})
