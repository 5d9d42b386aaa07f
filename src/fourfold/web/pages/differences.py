"""What tells audits apart: their policy, their cut-off, and whichever of their files and settings differ."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fourfold.core.registry import variants
from fourfold.core.settings import option_fields
from fourfold.record.audit import Record
from fourfold.report.words import capital
from fourfold.web.workspace import State

Traits = dict[str, str]
"""Facts about one audit in words, by their labels."""
_POLICY = "Policy"
_ALWAYS_SHOWN = (_POLICY, "Threshold", "Top")
_LABELS = {
    "label": "True outcome",
    "protected": "Protected columns",
    "reference": "Reference groups",
    "by": "Strata",
    "only": "Measured",
    "skip": "Left out",
    "redact": "Single rows left out",
    "train": "Training data",
}
_UNSET = "not set"
_MAX_LENGTH = 80
_MAX_IN_NAME = 2
_DIGEST_LENGTH = 8


def in_history(states: Sequence[State]) -> dict[str, list[str]]:
    """Return, by each audit's id, its policy and cut-off and all that it does not share with its namesakes."""
    namesakes = defaultdict(list)
    for state in states:
        namesakes[state.title].append(state)
    phrases = {}
    for alike in namesakes.values():
        all_traits = [_traits(state) for state in alike]
        differing = _differing(all_traits)
        for state, traits in zip(alike, all_traits, strict=True):
            shown = [label for label in traits if label in _ALWAYS_SHOWN or label in differing]
            phrases[state.id] = [_phrase(label, traits[label]) for label in shown]
    return phrases


def side_by_side(states: Sequence[State], records: Sequence[Record]) -> dict[str, list[str]]:
    """Return each audit's value, by label, for the policy, the cut-off and all else that differs."""
    all_traits = [_traits(state) | _contents(state, record) for state, record in zip(states, records, strict=True)]
    always = [label for label in _ALWAYS_SHOWN if any(label in traits for traits in all_traits)]
    labels = dict.fromkeys([*always, *_differing(all_traits)])
    return {label: [traits.get(label, _UNSET) for traits in all_traits] for label in labels}


def distinct_names(records: Sequence[Record], table: Mapping[str, list[str]]) -> list[str]:
    """Return a name for each audit: its title and, where another has the same, the first things that differ."""
    titles = [record.title.removeprefix("Audit of ") for record in records]
    names = []
    for index, title in enumerate(titles):
        namesakes = [other for other in range(len(titles)) if titles[other] == title]
        telling = [
            _phrase(label, values[index])
            for label, values in table.items()
            if any(values[other] != values[index] for other in namesakes)
        ]
        names.append(f"{title} ({', '.join(telling[:_MAX_IN_NAME])})" if telling else title)
    if len(set(names)) < len(names):
        return [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return names


def _differing(all_traits: Sequence[Traits]) -> list[str]:
    labels = dict.fromkeys(label for traits in all_traits for label in traits)
    return [label for label in labels if len({traits.get(label) for traits in all_traits}) > 1]


def _traits(state: State) -> Traits:
    """Return what was submitted, leaving out each setting that has its default."""
    settings: dict[str, Any] = dict(state.settings)
    policy = settings.pop("policy", "default")
    options = settings.pop("options", {})
    settings.pop("title", None)
    traits = {_POLICY: str(policy)}
    if isinstance(policy, dict):
        traits[_POLICY] = str(policy.get("name") or policy.get("extends") or "custom")
        changes = {name: value for name, value in policy.items() if name not in ("name", "extends")}
        traits |= {f"Policy's {name}": _policy_part(value) for name, value in changes.items() if value}
    titles = {check.id: check.title for check in reversed(variants())}
    for name in settings.keys() & {"only", "skip"}:
        chosen = settings[name]
        settings[name] = [titles.get(each, each) for each in chosen] if isinstance(chosen, list) else chosen
    fields = option_fields()
    for name in sorted(settings, key=lambda name: capital(name) not in _ALWAYS_SHOWN):
        if name not in fields or settings[name] != fields[name].default:
            traits[_label(name)] = _in_words(settings[name])
    for check, of_check in options.items():
        title = titles.get(check, check)
        traits |= {
            f"{capital(name.replace('_', ' '))} under “{title}”": _in_words(value) for name, value in of_check.items()
        }
    return traits | {_label(role): f"{upload.name}, {upload.size:,} bytes" for role, upload in state.uploads.items()}


def _contents(state: State, record: Record) -> Traits:
    """Return the files by their fingerprints, which differ even where a name and a size are the same."""
    tables = {"data": record.data, "train": record.train}
    contents = {
        _label(role): _with_digest(f"{table.reading.name}, {table.rows:,} rows", table.reading.sha256)
        for role, table in tables.items()
        if table
    }
    if record.model and "model" not in state.settings:
        contents[_label("model")] = _with_digest(record.model.name, record.model.sha256)
    return contents | {"Version of fourfold": record.versions.get("fourfold", _UNSET)}


def _with_digest(description: str, sha256: str | None) -> str:
    return f"{description}, fingerprint {sha256[:_DIGEST_LENGTH]}" if sha256 else description


def _policy_part(value: Any) -> str:
    """Return a part of a policy in words. Of its rules, only the bands are short enough to show."""
    if isinstance(value, list) and all(isinstance(rule, dict) and "band" in rule for rule in value):
        return _in_words({_in_words(rule.get("metrics", "any")): rule["band"] for rule in value})
    return _in_words(value)


def _label(name: str) -> str:
    return _LABELS.get(name) or capital(name.replace("_", " "))


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name} = {_in_words(inner)}" for name, inner in value.items())
    if isinstance(value, list):
        return ", ".join(map(_in_words, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _phrase(label: str, value: str) -> str:
    shortened = value if len(value) <= _MAX_LENGTH else f"{value[: _MAX_LENGTH - 1]}…"
    if label == _POLICY:
        return f"{shortened} policy"
    separator = " " if label in _ALWAYS_SHOWN else ": "
    return f"{label[0].lower()}{label[1:]}{separator}{shortened}"
