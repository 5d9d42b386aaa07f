"""Explaining one row, by running the audit's own check of local explanations on it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fourfold.checks.explainability.local import CHECK_ID
from fourfold.core.registry import registry
from fourfold.core.settings import Settings
from fourfold.core.subject import Bench, Subject
from fourfold.errors import InputError
from fourfold.record.evidence import Evidence
from fourfold.runner.execute import run_check
from fourfold.runner.modality import modality_of
from fourfold.runner.plan import plan


class Explanation(NamedTuple):
    attributions: list[Evidence]
    counterfactuals: list[Evidence]
    """The smallest changes that were found to give the row another outcome."""
    why_none: str | None = None


def explain(subject: Subject, bench: Bench, settings: Settings, position: int) -> Explanation:
    """Return the explanation of the bench's example at this position."""
    modality = modality_of(settings)
    if CHECK_ID not in registry(modality.name, modality.input_kind.name):
        return Explanation([], [], f"single answers of {modality.title} cannot be explained")
    subject = replace(subject, one_row_each=None)
    options: dict[str, Any] = {**settings.options.get(CHECK_ID, {}), "rows": 1}
    options.pop("explain", None)
    if modality.input_kind.name == "table":
        if bench.model.adapter.prompts:
            return Explanation([], [], "explaining one row would take thousands of requests to the language model")
        # A feature is removed by drawing it from the other rows, so they stay.
        options |= {"explain": [int(bench.examples.numbers[position])], "methods": ["shapley"]}
    else:
        subject = _with_one_example(subject, bench, position)
    update = {"only": [CHECK_ID], "skip": [], "options": settings.options | {CHECK_ID: options}}
    for_row = settings.model_copy(update=update)
    try:
        step = next(step for step in plan(for_row, modality) if step.check.id == CHECK_ID)
        run, _, _ = run_check(step, subject, for_row, lambda total: lambda done: None)
    except InputError as error:
        return Explanation([], [], str(error))
    of_row = [evidence for evidence in run.evidence if evidence.row_level]
    attributions: list[Evidence] = [evidence for evidence in of_row if evidence.kind != "pair"]
    counterfactuals: list[Evidence] = [evidence for evidence in of_row if evidence.kind == "pair"]
    why_none = None if attributions else run.reason or "no input has any weight in its answer"
    return Explanation(attributions, counterfactuals, why_none)


def _with_one_example(subject: Subject, bench: Bench, position: int) -> Subject:
    positions = np.array([position])
    is_aligned = len(bench.examples) == subject.data.source.height
    data = subject.data.subset(positions) if is_aligned else subject.data
    return replace(subject, data=data, bench=replace(bench, examples=bench.examples[positions]))
