"""Step 4: the policy, the pillars and their weights, and the sample size."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from fourfold.core.modality import Modality
from fourfold.core.registry import registry
from fourfold.policy.load import PRESETS
from fourfold.record.policy import PILLARS, Pillar
from fourfold.report.page import QUESTIONS
from fourfold.web.pages.form import Form, Option
from fourfold.web.vetting import policy_of

_EFFORTS = [
    Option("quick", "Quick", "Small samples, for a first look. More findings stay inconclusive."),
    Option("standard", "Standard", "Enough to settle most questions."),
    Option("thorough", "Thorough", "Large samples and longer searches. It takes many times as long."),
    Option("exhaustive", "Exhaustive", "The largest samples of images and text. A large network needs a GPU for it."),
]
_MIN_ROWS = 100
_MAX_ROWS = 100_000
_RETENTION = [
    Option("keep", "Keep my files on the server afterwards", "To audit them again without uploading."),
    Option("redact", "Leave single rows out of the results", "No example is then stored or shown."),
]


@cache
def policies() -> list[Option]:

    names = sorted(PRESETS, key=lambda name: (name != "default", name == "classic"))
    return [Option(name, name.capitalize(), policy_of(name).why or "") for name in names]


def ask_plan(form: Form, modality: Modality, has_model: bool, demo: bool) -> tuple[dict[str, Any], bool]:
    """Ask step 4's questions. Return the settings, and whether to keep the uploads."""
    form.section("policy", "What should it be judged by?", "You can change this afterwards without measuring again.")
    policy = form.choose("policy", "Policy", policies(), style="cards")

    limitation = "" if has_model else "With no model, only fairness can be measured."
    form.section("pillars", "What should be measured?", limitation)
    offered = [Option(name, name.capitalize(), QUESTIONS[name]) for name in (PILLARS if has_model else PILLARS[:1])]
    pillars = form.tick("pillars", "Pillars", offered, start=PILLARS, settings=["only", "skip"])
    if not pillars:
        form.refuse("pillars", "Tick at least one pillar.")
    weights = {}
    if has_model:
        hint = "A pillar of weight 2 counts twice in the overall score. Weights never change a verdict."
        form.line("weights", "Weights", hint)
        weights = ask_weights(form, policy_of(policy).weights)
    settings: dict[str, Any] = {
        "policy": {"name": policy, "extends": policy, "weights": weights} if weights else policy
    }
    if skipped := [option.value for option in offered if option.value not in pillars]:
        settings["skip"] = skipped

    form.section("size", "How large a sample?", "Larger samples give narrower intervals, and take longer.")
    settings["effort"] = form.choose("effort", "Effort", _EFFORTS, guess="quick" if demo else "standard", style="cards")
    if has_model:
        form.line("rows")
        hint = "For robustness and explainability. Left empty, the effort decides."
        rows = form.number("rows", "Examples to attack and explain (optional)", hint, settings=["options"])
        if rows is not None and not (rows.is_integer() and _MIN_ROWS <= rows <= _MAX_ROWS):
            form.refuse("rows", f"Write a whole number from {_MIN_ROWS} to {_MAX_ROWS:,}, or leave it empty.")
        elif rows is not None:
            settings["options"] = {check: {"rows": int(rows)} for check in _sampling_checks(modality)}
    if demo:
        return settings, False

    hint = "Your files are erased when the audit ends. Its results stay until you delete them, "
    form.section("care", "What is kept?", hint + "and they quote some rows as examples.")
    retention = form.tick("care", "If you wish", _RETENTION, settings=["redact"])
    form.line("title")
    title = form.write("title", "Title (optional)", "For the report and the history.")
    if title:
        settings["title"] = title
    if "redact" in retention:
        settings["redact"] = True
    return settings, "keep" in retention


def ask_weights(form: Form, policy_weights: Mapping[Pillar, float]) -> dict[Pillar, float]:
    """Ask for the pillars' weights, and return those that differ from the policy's own.

    The fields start empty, or one policy's numbers would be sent back as the user's when another is chosen.
    """
    weights = {}
    for pillar in PILLARS:
        name = f"weight-{pillar}"
        default = policy_weights.get(pillar, 1)
        weight = form.number(
            name, f"Weight of {pillar}", f"Left empty, the policy's: {default:g}.", settings=["weights"]
        )
        if weight is not None and not 0 < weight <= 1000:
            form.refuse(name, "Write a number above 0 and up to 1,000.")
        elif weight is not None and weight != default:
            weights[pillar] = weight
    return weights


def _sampling_checks(modality: Modality) -> list[str]:
    """Return the ids of the checks whose sample size the form's field `rows` sets."""
    costly = ("robustness.", "explainability.")
    checks = registry(modality.name, modality.input_kind.name).items()
    return [name for name, check in checks if name.startswith(costly) and "rows" in check.options.model_fields]
