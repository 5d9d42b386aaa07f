"""What a request may set. Everything here is an allow list, so that a setting added later is refused."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import tomli_w

from fourfold.core.check import Check
from fourfold.core.modality import modalities
from fourfold.core.registry import variants
from fourfold.core.settings import flag_of, option_fields, options_holding
from fourfold.errors import InputError, brief, listing, quote, suggest
from fourfold.policy.load import PRESETS, load_policy
from fourfold.record.policy import Policy
from fourfold.runner.config import resolve_settings
from fourfold.runner.plan import plan
from fourfold.web.operator import Operator
from fourfold.web.refusal import Refusal

PLAIN = frozenset(
    {
        *("label", "decision", "score", "threshold", "top", "positive", "favorable", "weight", "task", "categorical"),
        *("score_order", "blank_decision", "merge", "person"),
        *("protected", "unknown", "reference", "bins", "one_hot", "group_probabilities", "place"),
        *("controls", "by", "stages"),
        *("classes", "model_output", "model_timeout", "device"),
        *("only", "skip", "effort", "max_requests", "seed", "fail_on", "title", "class_names", "redact"),
        *("columns", "header_row", "separator", "encoding", "decimal", "missing", "sheet"),
    }
)
"""Settings that name no file, code or address, whatever their value. Input kinds and tasks mark theirs in a `Flag`."""
GUARDED = frozenset({"model", "policy", "options"})
"""Settings that are allowed only after a check of their value."""
WORDED = {
    "performance.segments": ("columns",),
    "data.adversarial": ("trusted",),
    "data.drift": ("ignore",),
    "data.reidentification": ("columns", "sensitive"),
    "data.triggers": ("known",),
    "fairness.groups": ("classes",),
    "fairness.contexts": ("outputs", "explanatory", "columns"),
    "fairness.individual": ("attributes",),
    "fairness.verify": ("attributes",),
    "fairness.pairs": ("attributes",),
    "fairness.refusals": ("attributes", "message"),
    "fairness.rankings": ("names", "groups", "by"),
    "fairness.stereotypes": ("category", "template", "choices", "right", "unknown", "biased"),
    "privacy.attribute": ("columns",),
    "privacy.leaks": ("canary",),
    "privacy.personal": ("public",),
    "robustness.stability": ("scale", "immutable"),
    "robustness.attack": ("scale", "immutable", "target"),
    "robustness.certify": ("scale", "immutable"),
    "robustness.corruption": ("methods", "levels", "immutable"),
    "robustness.prompts": ("paraphrases", "context", "instructions"),
    "explainability.local": ("immutable",),
    "explainability.citations": ("instructions",),
}
"""The options of checks that take free text, which names columns, classes or methods, and never a file."""
MAIN_UPLOADS = {"data": "data", "images": "image_root", "model": "model", "train": "train"}
"""The setting that each upload gives, by its role. Every other upload's role is the name of its option."""
CHECK_FILES = (
    "data.population.file",
    *(f"fairness.{check}.terms" for check in ("individual", "verify", "pairs", "refusals")),
)
"""The options of checks that name a file which is only read as data, and so may be uploaded."""
_NO_DATABASE = "this service opens no database, so export the table and upload that"
REFUSED = {
    "trainer": "it is code, which this service never runs",
    "trust_pickle": "this service never loads a file that runs code, unless its operator allows that",
    "out": "the results stay in the service's workspace",
    "resume": "the service keeps no unfinished work",
    "show_personal": "everyone who can use the service would see the unmasked values",
    "request_fields": "they would reach the operator's endpoint unchecked, with the operator's key",
    **dict.fromkeys(("scheduler", "workers", "cores"), "the operator decides what audits run on"),
    **dict.fromkeys(("table", "sql", "train_table", "train_sql"), _NO_DATABASE),
}
"""Why each of fourfold's own settings is refused, other than those whose files are uploaded."""
_MAX_BYTES = 1 << 18
_MAX_DEPTH = 8


def vet(given: Any, operator: Operator, uploaded: Collection[str] = ()) -> dict[str, Any]:
    """Return the settings as plain JSON, without nulls, and with the checks' options in one form.

    Raise Refusal for any that a request may not set.
    """
    settings = {name: value for name, value in _as_json(given).items() if value is not None}
    if settings.get("trust_pickle") is False:
        del settings["trust_pickle"]
    for name, value in settings.items():
        with _refusing_for(name):
            settings[name] = _vet_setting(name, value, operator)
    if "model" in settings and "model" in uploaded:
        raise Refusal("there is a model's file and a model's name; give one", field="model")
    for name in options_by_request("listed"):
        if "model" in uploaded and "://" in settings.get(name, ""):
            raise Refusal(f"an uploaded model is audited with no network, so its {name} can be no address", field=name)
    for name in ("only", "skip", "options"):
        if settings.get(name):
            with _refusing_for(name):
                _check_plan({name: settings[name]})
    return settings


def policy_of(given: Any) -> Policy:
    """Return the policy for a preset's name, or for a dict of what a policy file holds."""
    with _refusing_for("policy"):
        if not isinstance(given, dict):
            return load_policy(_preset(given))
        if "extends" in given:
            _preset(given["extends"])
        with TemporaryDirectory() as folder:
            path = Path(folder) / "policy.toml"
            path.write_text(tomli_w.dumps(given), "utf-8")
            return load_policy(path)


def without_nulls(value: Any) -> Any:
    """Return the value with every None left out, since TOML has no null."""
    if isinstance(value, dict):
        return {name: without_nulls(inner) for name, inner in value.items() if inner is not None}
    return [without_nulls(inner) for inner in value if inner is not None] if isinstance(value, list) else value


def _as_json(given: Any) -> dict[str, Any]:
    try:
        text = json.dumps(given, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, TypeError, RecursionError):
        raise Refusal("the settings hold a number or a character that JSON cannot", field="settings") from None
    if not isinstance(given, dict):
        raise Refusal('the settings must be a JSON object, such as {"label": "hired"}', field="settings")
    if len(text) > _MAX_BYTES or _depth(given, _MAX_DEPTH) > _MAX_DEPTH:
        raise Refusal("the settings are too long or too deeply nested; send only options", field="settings")
    return dict(json.loads(text))


def _depth(value: Any, limit: int) -> int:
    """Return how deeply a value is nested, looking no further than `limit` levels down."""
    if not limit or not isinstance(value, dict | list | tuple):
        return 1
    children = value.values() if isinstance(value, dict) else value
    return 1 + max((_depth(child, limit - 1) for child in children), default=0)


def allowed_settings() -> set[str]:
    return {*PLAIN, *GUARDED, *options_holding("value"), *options_holding("model"), *options_by_request("listed")}


def options_by_request(how: str) -> list[str]:
    """Return the options whose `Flag.by_request` is this."""
    return [name for name, option in option_fields().items() if (flag := flag_of(option)) and flag.by_request == how]


def upload_roles() -> list[str]:
    return [*MAIN_UPLOADS, *options_by_request("upload"), *CHECK_FILES]


def with_files(settings: dict[str, Any], paths: Mapping[str, str]) -> dict[str, Any]:
    """Return the settings with the path of each upload, which `paths` gives by role."""
    files = {MAIN_UPLOADS.get(role, role): path for role, path in paths.items() if role not in CHECK_FILES}
    named: dict[str, Any] = files | settings
    for role in paths.keys() & CHECK_FILES:
        check, _, option = role.rpartition(".")
        options = named.get("options", {})
        named["options"] = options | {check: options.get(check, {}) | {option: paths[role]}}
    return named


def names_a_model(settings: Mapping[str, Any]) -> bool:
    """Return whether vetted settings name any model on the operator's list."""
    options = ("model", *options_holding("model"), *options_by_request("listed"))
    return any(settings.get(name, "none") != "none" for name in options)


def may_set(check: Check[Any], option: str) -> bool:
    """Return whether a request may give this option of a check a value."""
    return _is_safe_type(check.options.model_fields[option].annotation, option in WORDED.get(check.id, ()))


def _why_refused(name: str) -> str:
    if role := next((role for role in upload_roles() if MAIN_UPLOADS.get(role, role) == name), None):
        return f"upload {'a zip' if role == 'images' else 'the file'} as {role}"
    return REFUSED.get(name, "it could name a file, code or an address, so leave it out")


def _vet_setting(name: str, value: Any, operator: Operator) -> Any:
    """Return one setting's value as it is stored, or raise InputError if a request may not set it so."""
    allowed = allowed_settings()
    if name in option_fields().keys() - allowed:
        raise InputError(f"a request cannot set {name}; {_why_refused(name)}")
    if name not in allowed:
        raise InputError(f"there is no setting {quote(name)}; {suggest(name, sorted(allowed))}")
    if name == "policy":
        value = without_nulls(value)
        policy_of(value)
        return value
    if name == "model" and value not in operator.models:
        others = f", or name one of {listing(operator.models)}" if operator.models else ""
        raise InputError(f"the operator has not allowed a model of that name (--allow-model); upload its file{others}")
    if name in options_by_request("listed") and value not in operator.models:
        raise InputError(f"the operator has not allowed that {name} (--allow-model); leave it out")
    if name in options_holding("model") and value != "none":
        if (model_name := f"hf:{str(value).removeprefix('hf:')}") not in operator.models:
            raise InputError(f"the operator has not allowed that {name} (--allow-model); leave it out, or give none")
        return model_name
    resolved = resolve_settings({"data": "", name: value}, None)
    if name == "options":
        _vet_options(resolved.options)
        return resolved.options
    return value


def _preset(name: Any) -> str:
    if not isinstance(name, str) or name not in PRESETS:
        raise InputError(f"there is no preset policy {quote(name)}; {suggest(name, PRESETS)}")
    return name


def _vet_options(options: dict[str, dict[str, Any]]) -> None:
    for check in variants() if options else ():
        for name in options.get(check.id, {}).keys() & check.options.model_fields.keys():
            if not may_set(check, name):
                raise InputError(f"a request cannot set {check.id}.{name}, which could name a file; leave it out")


def _is_safe_type(annotation: Any, allow_text: bool) -> bool:
    """Return whether a type holds only numbers, switches and fixed choices, or with `allow_text` text too."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is None:
        return annotation in (bool, int, float, NoneType, Ellipsis) or (allow_text and annotation is str)
    if origin is Literal:
        return True
    members = arguments[:1] if origin is Annotated else arguments
    return all(_is_safe_type(member, allow_text) for member in members)


def _check_plan(given: dict[str, Any]) -> None:
    """Raise InputError unless the settings suit some modality. Only the files can tell which one is audited."""
    settings = resolve_settings({"data": ""} | given, None)
    errors = []
    for modality in modalities():
        try:
            plan(settings, modality)
        except InputError as error:
            errors.append(error)
        else:
            return
    raise min(errors, key=lambda error: "does not apply" in str(error))


@contextmanager
def _refusing_for(name: str) -> Iterator[None]:
    """Turn any error into a Refusal that names this setting."""
    try:
        yield
    except InputError as error:
        raise Refusal(str(error), field=name) from None
    except Exception as error:
        raise Refusal(f"cannot read the setting {quote(name)} ({brief(error, 120)})", field=name) from None
