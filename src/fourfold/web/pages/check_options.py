"""Step 4's folded list of single checks, each of which can be left out or given options of its own."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from fourfold.core.check import Check
from fourfold.record.toml_input import describe_validation_error
from fourfold.report.words import capital
from fourfold.web.pages.form import Form, Option
from fourfold.web.pages.option_fields import choices_of
from fourfold.web.vetting import CHECK_FILES, may_set

_BETWEEN_PAIRS = re.compile(r"[,;]\s*(?=[^,;=]+=)")


def ask_checks(form: Form, checks: Iterable[Check[Any]], takes_files: bool) -> tuple[list[str], dict[str, Any]]:
    """Return the checks to leave out, and the options that were given by check."""
    form.section("checks", "Single checks", "For specialists. An empty field keeps what the effort chooses.", True)
    skipped = []
    options = {}
    for check in checks:
        form.line(check.id, check.title, check.question, folded=True)
        if not check.switch:
            skipped += form.tick(
                f"skip-{check.id}", check.title, [Option(check.id, "Leave this check out")], settings=[check.id]
            )
        given: dict[str, Any] = {}
        for name, option in check.options.model_fields.items():
            label = f"{check.title}: {name.replace('_', ' ')}"
            hint = " ".join((option.description or "").split())
            if f"{check.id}.{name}" in CHECK_FILES and takes_files:
                form.upload(f"{check.id}.{name}", label, hint)
            elif may_set(check, name):
                given |= _ask_option(form, check, name, label, hint)
        if given:
            options[check.id] = given
    return skipped, options


def _ask_option(form: Form, check: Check[Any], name: str, label: str, hint: str) -> dict[str, Any]:
    """Return the option with its value as JSON, or nothing if it was left empty or is wrong."""
    field_name = f"{check.id}.{name}"
    annotation = check.options.model_fields[name].annotation
    typed: Any
    if choices := ["yes", "no"] if annotation is bool else choices_of(annotation):
        typed = form.choose(field_name, label, [Option("", "The usual"), *(Option(c, c) for c in choices)], hint)
    else:
        typed = form.write(field_name, label, hint)
    if not typed:
        return {}
    if "dict[" in str(annotation) and "=" in typed:
        pairs = (pair.partition("=") for pair in _BETWEEN_PAIRS.split(typed))
        typed = {left.strip(): right.strip() for left, _, right in pairs}
    try:
        return dict(check.options.model_validate({name: typed}).model_dump(mode="json", include={name}))
    except ValidationError as error:
        # A rule about several options together is the audit's to apply.
        if not error.errors()[0]["loc"]:
            return {name: typed}
        form.refuse(field_name, f"{capital(describe_validation_error(error, check.options, lambda _: 'this'))}.")
        return {}
