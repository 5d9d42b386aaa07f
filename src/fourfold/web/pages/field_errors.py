"""From one of the library's errors, which speak of flags, to the field that it is about."""

import re
from collections.abc import Mapping

from fourfold.errors import quote
from fourfold.report.words import capital
from fourfold.web.pages.form import Field, Form

_FLAG = re.compile(r"--([a-z][a-z-]*)")
_ASIDE = re.compile(r" \(--[a-z-]+(?:[ ,][^()]*)?\)")
_SUBJECTS = {
    r"decision column": "decision",
    r"label column": "label",
    r"protected column": "protected",
    r"the training data": "train",
    r"\bmodel\b|\bpickle": "model",
    r"\bimages?\b": "images",
}


def blame(message: str, forms: Mapping[str, Form], setting: str | None = None) -> str | None:
    """Puts the message beside the likeliest field, and gives the name of its form."""
    fields = [(step, field) for step, form in forms.items() for field in form.fields]
    own = re.sub(r'"[^"]*"', '""', message)  # a user's value is no clue
    cause = own.partition(";")[0]
    # What went wrong says more than the fix does, but for the model, which nearly every message mentions.
    about = [name for pattern, name in _SUBJECTS.items() if re.search(pattern, cause)]
    vague = [name for name in about if name in ("model", "images")]
    for suspect in [setting, *_flags(cause), *(name for name in about if name not in vague), *_flags(own), *vague]:
        if found := [(step, field) for step, field in fields if suspect in field.settings]:
            step, field = max(found, key=lambda each: _fit(each[1], message))
            field.error = in_words(message, [field for _, field in fields])
            return step
    return None


def _flags(text: str) -> list[str]:
    return [flag.replace("-", "_") for flag in _FLAG.findall(text)]


def _fit(field: Field, message: str) -> tuple[bool, bool]:
    return field.about is not None and quote(field.about) in message, any(field.values)


def without_flags(reason: str) -> str:
    """Why a check did not run, for someone who typed no command."""
    return re.sub(r"by --(skip|only)$", "in the settings", _ASIDE.sub("", reason))


def in_words(message: str, fields: list[Field]) -> str:
    """With each flag called what its field is."""

    def label(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        own = next((field.label for field in fields if field.name.partition("-")[0] == name), None)
        return f"“{(own or capital(flag[1].replace('-', ' '))).removesuffix(' (optional)')}”"

    return capital(_FLAG.sub(label, _ASIDE.sub("", message))).rstrip(".") + "." * (not message.endswith("?"))
