"""Finding the form field that one of the library's errors is about, although its message speaks of flags."""

import re
from collections.abc import Mapping

from fourfold.errors import quote
from fourfold.report.words import capital
from fourfold.web.pages.form import Field, Form

_FLAG = re.compile(r"--([a-z][a-z-]*)")
_FLAG_IN_BRACKETS = re.compile(r" \(--[a-z-]+(?:[ ,][^()]*)?\)")
_SUBJECTS = {
    r"decision column": "decision",
    r"label column": "label",
    r"protected column": "protected",
    r"the training data": "train",
    r"\bmodel\b|\bpickle": "model",
    r"\bimages?\b": "images",
}
"""The setting that a phrase in a message points to."""


def attach_error(message: str, forms: Mapping[str, Form], setting: str | None = None) -> str | None:
    """Put the message beside the likeliest field, and return the step of its form, or None if no field fits."""
    fields = [(step, field) for step, form in forms.items() for field in form.fields]
    unquoted = re.sub(r'"[^"]*"', '""', message)  # a user's value is no clue
    cause = unquoted.partition(";")[0]
    # What went wrong says more than the fix does, but for the model, which nearly every message mentions.
    mentioned = [name for pattern, name in _SUBJECTS.items() if re.search(pattern, cause)]
    vague = [name for name in mentioned if name in ("model", "images")]
    specific = [name for name in mentioned if name not in vague]
    for suspect in [setting, *_flags(cause), *specific, *_flags(unquoted), *vague]:
        if matches := [(step, field) for step, field in fields if suspect in field.settings]:
            step, field = max(matches, key=lambda match: _relevance(match[1], message))
            field.error = in_words(message, [field for _, field in fields])
            return step
    return None


def _flags(text: str) -> list[str]:
    return [flag.replace("-", "_") for flag in _FLAG.findall(text)]


def _relevance(field: Field, message: str) -> tuple[bool, bool]:
    """Return a key that ranks a field higher if the message names its column, and then if it is filled in."""
    return field.about is not None and quote(field.about) in message, any(field.values)


def without_flags(reason: str) -> str:
    """Return the reason why a check did not run, reworded for someone who typed no command."""
    return re.sub(r"by --(skip|only)$", "in the settings", _FLAG_IN_BRACKETS.sub("", reason))


def in_words(message: str, fields: list[Field]) -> str:
    """Return the message with each flag replaced by the label of its field."""

    def label(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        field_label = next((field.label for field in fields if field.name.partition("-")[0] == name), None)
        text = field_label or capital(flag[1].replace("-", " "))
        return f"“{text.removesuffix(' (optional)')}”"

    reworded = capital(_FLAG.sub(label, _FLAG_IN_BRACKETS.sub("", message))).rstrip(".")
    return reworded if message.endswith("?") else f"{reworded}."
