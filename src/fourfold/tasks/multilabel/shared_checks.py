"""The shared checks of privacy, robustness and explainability, for a multi-label model.

That some label of many can be flipped says little, so attacks and explanations are of a few labels, one at a time.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fourfold.core.check import Check
from fourfold.core.job import Job, Result, Skip
from fourfold.core.modality import input_kinds
from fourfold.core.subject import Examples
from fourfold.errors import quote
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import sample_indices
from fourfold.tasks.multilabel.model import given_labels, multi_label
from fourfold.tasks.multilabel.one_label import TRUTH_PARAM, TRUTH_TERMS, label_subject, tag
from fourfold.tasks.multilabel.task import NAME

_DEFAULT_LABELS = 3
_MIN_FOUND = 10
"""By default a label is tried only if the model rightly gives it to so many examples."""
ChooseExamples = Callable[[Job, int], tuple[Ints, str | None]]
"""A function that returns the examples to try for a label, and a note on how they were chosen."""


def _every_example(job: Job, label: int) -> tuple[Ints, None]:
    return np.arange(len(job.bench.examples)), None


def _balanced_examples(job: Job, label: int) -> tuple[Ints, str]:
    """Return as many examples with the label as without. Those without would swamp a rare label's rate."""
    truth = job.bench.examples.targets[:, label]
    sides = [np.flatnonzero(truth == value) for value in (0, 1)]
    size = min(map(len, sides))
    if not size:
        raise Skip("it needs examples that have the label and examples that do not")
    rng = job.shared_rng(f"examples of label {label}")
    rows = np.sort(np.concatenate([side[sample_indices(len(side), size, rng)] for side in sides]))
    return rows, "The examples were drawn from as many that have the label as lack it, so an attack hides or adds it."


def _examples_given_label(job: Job, label: int) -> tuple[Ints, str]:
    """Return the examples that got the label. Deleting words or patches cannot test why a label is absent."""
    rows = np.flatnonzero(given_labels(job.bench.examples.answers)[:, label])
    if not len(rows):
        raise Skip("the model gives the label to no example")
    return rows, "Only examples that the model gave the label were explained."


def _examples_for(check: str, input_kind: str) -> ChooseExamples | None:
    """Return how a shared check's examples are chosen, or None for a check that is not run label by label."""
    choices: Mapping[str, ChooseExamples] = {
        "robustness.stability": _every_example,
        "robustness.attack": _balanced_examples,
        "explainability.local": _every_example if input_kind == "table" else _examples_given_label,
    }
    return choices.get(check)


def _focus(job: Job) -> list[int]:
    """Return the labels that the user named, or else the commonest that the model finds, or a lone example's own."""
    if named := multi_label(job.bench.model).focus:
        return list(named)
    if len(job.bench.examples) == 1:
        if not len(given := np.flatnonzero(given_labels(job.bench.examples.answers)[0])):
            raise Skip("the model gives this example no label")
        return [int(label) for label in given[:_DEFAULT_LABELS]]
    present = job.bench.examples.targets == 1
    true_positives = (present & given_labels(job.bench.examples.answers)).sum(axis=0)
    commonest = [
        int(label) for label in np.argsort(-present.sum(axis=0), kind="stable") if true_positives[label] >= _MIN_FOUND
    ]
    if not commonest:
        raise Skip(f"the model rightly gives no label to {_MIN_FOUND} examples; name labels with --focus-labels")
    return commonest[:_DEFAULT_LABELS]


def _run_for_each_label(shared: Check[Any], choose: ChooseExamples, job: Job, options: Any) -> Result:
    labels = multi_label(job.bench.model).labels
    focus = _focus(job)
    by_label: dict[str, Result] = {}
    skips: dict[str, Skip] = {}
    for index in focus:
        label = labels[index]
        try:
            rows, note = choose(job, index)
            subject = label_subject(job.subject, job.bench, index, rows, len(focus))
            of_label = job.run_on(subject, lambda label_job: shared.run(label_job, options))
        except Skip as skip:
            skips[label] = skip
            continue
        of_label.notes[:0] = filter(None, [note])
        by_label[label] = tag(of_label, label, fold=f"The label “{label}”" if by_label else None)
    premises = [premise for skip in skips.values() for premise in skip.premises]
    if not by_label:
        raise Skip(str(next(iter(skips.values()))), premises)

    result = _merge(job.check, by_label)
    result.premises += premises
    result.warnings += [f"The label {quote(label)} was not tried: {skip}." for label, skip in skips.items()]
    if len(by_label) < len(labels):
        tried = ", ".join(f"“{label}”" for label in by_label)
        result.notes.insert(0, f"Of the {len(labels):,} labels, only these were tried (--focus-labels): {tried}.")
    return result


def _merge(check: str, by_label: Mapping[str, Result]) -> Result:
    def remarks(of: Callable[[Result], list[str]]) -> list[str]:
        """Return once what is said of every label, and the rest with the label that it is about."""
        texts = [
            text if all(text in of(other) for other in by_label.values()) else f"“{label}”: {text}"
            for label, of_label in by_label.items()
            for text in of(of_label)
        ]
        return list(dict.fromkeys(texts))

    result = Result(
        check, notes=remarks(lambda of_label: of_label.notes), warnings=remarks(lambda of_label: of_label.warnings)
    )
    for of_label in by_label.values():
        result.findings += of_label.findings
        result.evidence += of_label.evidence
        result.counterexamples += of_label.counterexamples
        result.outcomes += of_label.outcomes
        result.premises += of_label.premises
        result.sampling += of_label.sampling
    return result


def _run_membership(shared: Check[Any], job: Job, options: Any) -> Result:
    """Attack all the labels at once, by the bench's loss. Members are matched by their number of labels."""
    bench = job.bench
    if multi_label(bench.model).format.kind == "label" and bench.train is not None:
        bench = replace(bench, examples=_without_scores(bench.examples), train=_without_scores(bench.train))
    result = job.run_on(replace(job.subject, bench=bench), lambda own: shared.run(own, options))
    result.notes.append(
        "An example's loss is its binary cross-entropy, summed over the labels. Training and audited rows were "
        "matched by how many labels they have, and those with a blank label were left out."
    )
    return result


def _without_scores(examples: Examples) -> Examples:
    return replace(examples, answers=replace(examples.answers, output="label"))


def checks(shared: Sequence[Check[Any]]) -> list[Check[Any]]:
    """Return the task's variant of each shared check that it reuses, for the kinds of input that the check serves."""
    variants = []
    for check in shared:
        kinds = [kind for kind in input_kinds() if kind in check.modalities]
        variant = replace(check, modalities=(NAME,), inputs=kinds, weighted=False, clustered=False)
        if not kinds:
            continue
        if check.id == "privacy.membership":
            variants.append(replace(variant, needs=["model", "train"], run=partial(_run_membership, check)))
        elif choose := _examples_for(check.id, kinds[0]):
            run = partial(_run_for_each_label, check, choose)
            params = [*check.params, TRUTH_PARAM]
            variants.append(
                replace(variant, needs=["model"], run=run, params=params, terms={**check.terms, **TRUTH_TERMS})
            )
    return variants
