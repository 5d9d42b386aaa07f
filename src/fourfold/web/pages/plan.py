"""Step 4: the policy, what to measure and on how large a sample, and what is kept."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from fourfold.core.check import Check
from fourfold.core.modality import Modality
from fourfold.core.options import FormField
from fourfold.core.registry import registry
from fourfold.policy.load import PRESETS
from fourfold.record.policy import PILLARS, Pillar
from fourfold.record.sections import DATA_SECTION
from fourfold.report.page import QUESTIONS
from fourfold.web.pages.check_options import ask_checks
from fourfold.web.pages.form import Form, Option
from fourfold.web.pages.option_fields import ask_value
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
_SCAN = Option(
    "on",
    "Scan the data in depth",
    "Search every row for copies, personal data, wrong labels and planted triggers. Otherwise only a sample is.",
)
_REQUESTS_FIELD = FormField(
    "Most requests (optional)", "A cap on the cost of an endpoint or a language model. Samples shrink to fit."
)
_SEED_FIELD = FormField("Seed", "A whole number. The same seed gives the same findings.")


@cache
def policies() -> list[Option]:
    names = sorted(PRESETS, key=lambda name: (name != "default", name == "classic"))
    return [Option(name, name.capitalize(), policy_of(name).why or "") for name in names]


def ask_plan(form: Form, modality: Modality, has_model: bool, demo: bool) -> tuple[dict[str, Any], bool]:
    """Ask step 4's questions. Return the settings, and whether to keep the uploads."""
    checks = registry(modality.name, modality.input_kind.name).values()
    checks_here = [check for check in checks if has_model or "model" not in check.needs]
    form.section("policy", "What should it be judged by?", "You can change this afterwards without measuring again.")
    policy = form.choose("policy", "Policy", policies(), style="cards")
    settings = _ask_pillars(form, has_model)

    form.section("size", "How large a sample?", "Larger samples give narrower intervals, and take longer.")
    settings["effort"] = form.choose("effort", "Effort", _EFFORTS, guess="quick" if demo else "standard", style="cards")
    options: dict[str, dict[str, Any]] = {}
    weights = {}
    if has_model:
        form.line("rows")
        options = _ask_rows(form, checks_here)
        settings["max_requests"] = ask_value(form, "max_requests", _REQUESTS_FIELD)
        hint = "A pillar of weight 2 counts twice in the overall score. Weights never change a verdict."
        form.section("weights", "Weights", hint)
        weights = ask_weights(form, policy_of(policy).weights)
    settings["policy"] = {"name": policy, "extends": policy, "weights": weights} if weights else policy

    retention = []
    if not demo:
        hint = "Your files are erased when the audit ends. Its results stay until you delete them, "
        form.section("care", "What is kept?", hint + "and they quote some rows as examples.")
        retention = form.tick("care", "If you wish", _RETENTION, settings=["redact"])
        settings["redact"] = "redact" in retention
        form.line("title")
        settings["title"] = form.write("title", "Title (optional)", "For the report and the history.")

    skipped, own_options = ask_checks(form, checks_here, takes_files=not demo)
    settings["skip"] += skipped
    settings["options"] = {
        check: options.get(check, {}) | own_options.get(check, {}) for check in options | own_options
    }
    form.line("seed")
    settings["seed"] = ask_value(form, "seed", _SEED_FIELD)
    return {name: value for name, value in settings.items() if value}, "keep" in retention


def _ask_pillars(form: Form, has_model: bool) -> dict[str, Any]:
    """Ask what to measure, and return the settings `only` and `skip`."""
    limitation = "" if has_model else "With no model, only fairness and the data can be measured."
    form.section("pillars", "What should be measured?", limitation)
    offered = [Option(name, name.capitalize(), QUESTIONS[name]) for name in (PILLARS if has_model else PILLARS[:1])]
    # The ticks of an audit with no model say nothing of the pillars that a model brings.
    name = "pillars" if has_model else "pillars-alone"
    pillars = form.tick(name, "Pillars", offered, start=PILLARS, settings=["only", "skip"])
    is_scanned = bool(form.tick("scan", "The data", [_SCAN], settings=[f"only {DATA_SECTION}"]))
    if not pillars and not is_scanned:
        form.refuse(name, "Tick at least one pillar, or the scan of the data.")
    if is_scanned:
        return {"only": [DATA_SECTION, "performance", *pillars] if pillars else [DATA_SECTION], "skip": []}
    return {"skip": [option.value for option in offered if option.value not in pillars]}


def _ask_rows(form: Form, checks: list[Check[Any]]) -> dict[str, dict[str, Any]]:
    """Ask for one sample size for all the costly checks, and return it as their options."""
    hint = "For robustness and explainability. Left empty, the effort decides."
    rows = form.number("rows", "Examples to attack and explain (optional)", hint, settings=["options"])
    if rows is None:
        return {}
    if not (rows.is_integer() and _MIN_ROWS <= rows <= _MAX_ROWS):
        form.refuse("rows", f"Write a whole number from {_MIN_ROWS} to {_MAX_ROWS:,}, or leave it empty.")
    costly = [check for check in checks if check.id.startswith(("robustness.", "explainability."))]
    return {check.id: {"rows": int(rows)} for check in costly if "rows" in check.options.model_fields}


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
