"""Putting the library's messages, which speak of flags, beside the form's fields and into the form's words."""

import re
from collections.abc import Mapping, Sequence

from fourfold.errors import quote
from fourfold.report.plain_words import without_asides
from fourfold.report.words import capital
from fourfold.web.pages.form import Field, Form

_QUOTED = re.compile(r'"[^"]*"')
_SETTING = re.compile(
    r"(?<![\w-])(?:(?:--set )?(?P<option>[a-z]+\.[a-z_]+\.[a-z_]+)(?:=[A-Z][A-Z,]*\b|(?P<equals>=))?"
    r"|--(?P<flag>[a-z][a-z-]*)(?: [A-Z][A-Z%|,=:]*(?![a-z]))?)(?= (?P<value>[a-z][\w.]*\w)|)"
)
"""A flag or a check's option, with any placeholder such as COL, and a look at the word that follows."""
_TERMINAL = re.compile(r"`fourfold |\bfourfold [a-z]+ |python:|\bterminal\b|command line|\bFOURFOLD_|\bin Python\b")
_INSTALL = re.compile(r"\b(pip|uv) (pip )?install\b")
_VERBS = {r"\b[Ll]eave out (?=“)": "clear ", r"\b[Aa]dd (?=“[^”]*” under )": "choose ", r"\b[Aa]dd (?=“)": "set "}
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
    unquoted = _QUOTED.sub('""', message)  # a user's value is no clue
    cause = unquoted.partition(";")[0]
    # What went wrong says more than the fix does, but for the model, which nearly every message mentions.
    mentioned = [name for pattern, name in _SUBJECTS.items() if re.search(pattern, cause)]
    vague = [name for name in mentioned if name in ("model", "images")]
    specific = [name for name in mentioned if name not in vague]
    for suspect in [setting, *settings_in(cause), *specific, *settings_in(unquoted), *vague]:
        if matches := [(step, field) for step, field in fields if suspect in field.settings]:
            step, field = max(matches, key=lambda match: _relevance(match[1], message))
            every_field = [field for _, field in fields]
            field.error = in_words(message, every_field, field.step)
            point_to(settings_in(unquoted), every_field)
            return step
    return None


def settings_in(text: str) -> list[str]:
    """Return the settings and the checks' options that a text names, as a field's `settings` spell them."""
    return [_name(match) for match in _SETTING.finditer(text)]


def point_to(settings: Sequence[str], fields: Sequence[Field]) -> None:
    """Unfold the fields of these settings."""
    for field in fields:
        field.is_noticeable |= any(name in field.settings for name in settings)


def _name(match: re.Match[str]) -> str:
    return match["option"] or match["flag"].replace("-", "_")


def _relevance(field: Field, message: str) -> tuple[bool, bool]:
    """Return a key that ranks a field higher if the message names its column, and then if it is filled in."""
    return field.about is not None and quote(field.about) in message, any(field.values)


def in_words(message: str, fields: Sequence[Field], step: str = "") -> str:
    """Return the message with its flags as the labels of their fields, and without advice that no field can follow.

    A field that is on another step than `step` is named with its own.
    """
    # A user's value may look like a flag, so a number stands in for each until the end.
    values = _QUOTED.findall(message)
    text = _QUOTED.sub(lambda value: f'"{values.index(value[0])}"', message)
    text = without_asides(text).rstrip(".")
    cause, *fixes = text.split("; ")
    followed = [_followable(fix, fields) for fix in fixes]
    if fixes and not any(followed):
        followed = ["correct the file and upload it again, or change the answers"]
    text = labelled("; ".join([cause, *filter(None, followed)]), fields, step)
    for verb, replacement in _VERBS.items():
        text = re.sub(verb, replacement, text)
    text = capital(re.sub(r'"(\d+)"', lambda number: values[int(number[1])], text))
    return text if text.endswith("?") else f"{text}."


def _followable(fix: str, fields: Sequence[Field]) -> str:
    """Return those alternatives of a piece of advice that can be followed on this site."""
    if _INSTALL.search(fix):
        return "ask whoever runs this server to install that"
    if re.search(r"\bFOURFOLD_\w*TOKEN\b", fix):
        return "ask whoever runs this server to check its key for that model"
    known = {name for field in fields for name in field.settings}
    alternatives = fix.split(", or ")
    return ", or ".join(each for each in alternatives if known >= set(settings_in(each)) and not _TERMINAL.search(each))


def labelled(text: str, fields: Sequence[Field], step: str = "") -> str:
    """Return the text with each flag replaced by the label of its field, and of its choice where it names one."""
    pieces = []
    position = 0
    for match in _SETTING.finditer(text):
        words, takes_value = _label(_name(match), match["value"], fields, step)
        pieces += [text[position : match.start()], words, " as " if match["equals"] else ""]
        position = match.end("value") if takes_value else match.end()
    return "".join([*pieces, text[position:]])


def _label(setting: str, value: str | None, fields: Sequence[Field], step: str) -> tuple[str, bool]:
    """Return what the form calls a setting, and whether that covers the value that follows it."""

    def title(field: Field) -> str:
        where = f" in the step {capital(field.step)}" if step and field.step != step else ""
        return f"“{field.label.removesuffix(' (optional)')}”{where}"

    for field in fields if value else ():
        if f"{setting} {value}" in field.settings:
            return f"“{field.options[0].label}”", True
        choices = (option for option in field.options if option.value.partition("-")[0] == value)
        # The choices of a field that offers None are the user's own columns, which a word may only happen to match.
        if setting in field.settings and (choice := next(choices, None)) and field.options[0].label != "None":
            return f"“{choice.label}” under {title(field)}", True
    own = [field for field in fields if setting in field.settings]
    own.sort(key=lambda field: field.name.partition("-")[0] != setting)
    return (title(own[0]) if own else f"“{capital(setting.replace('_', ' '))}”"), False
