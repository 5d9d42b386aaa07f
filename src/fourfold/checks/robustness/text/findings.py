"""From each text's outcome under each attack to findings and evidence."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from fourfold.checks.robustness.robust_accuracy import WORST
from fourfold.checks.robustness.sample import Part, groups
from fourfold.checks.robustness.shares import cautious_share
from fourfold.checks.robustness.text.text import Changes
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.inputs.text.words import marked, match_case, split
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample, RowOutcomes
from fourfold.record.base import Scalar
from fourfold.record.basis import Measured, Share, Undefined, sample_mean
from fourfold.record.evidence import Bar, Bars, Passage, Passages, Table, View
from fourfold.record.finding import Finding, Metric, group_name

Status = Literal["succeeded", "failed", "skipped", "undecided"]
STATUSES: dict[Status, str] = {
    "succeeded": "The share of all the texts whose right answer the attack turned.",
    "failed": "The share of all the texts that withstood the whole attack.",
    "skipped": "The share of all the texts that the model had wrong already.",
    "undecided": "The share of all the texts where the queries ran out, or no word could be changed.",
}
METRICS = {status: Metric(title=status.capitalize(), meaning=meaning) for status, meaning in STATUSES.items()} | {
    "clean_accuracy": Metric(title="Clean accuracy", meaning="The share of the sampled texts answered rightly."),
    "robust_accuracy": Metric(
        title="Accuracy under attack",
        meaning="The share of all the texts that are answered rightly and withstand the attacks.",
    ),
    "retained": Metric(
        title="Right answers retained",
        meaning="Of the texts answered rightly, the share that withstand the attacks.",
        sentence="Of the texts that the model answers rightly, $rate ($count) withstood attack by changed words.",
    ),
    "success_rate": Metric(title="Success rate", meaning="Of the texts answered rightly, the share turned."),
    "words_changed": Metric(title="Words changed", meaning="The mean share of a text's words that a success changed."),
    "queries": Metric(title="Queries", meaning="The mean number for a text that was attacked.", unit="number"),
}
_MAX_PARTS, _MAX_BARS, _SHOWN, _MORE_SHOWN, _FOLD = 50, 14, 4, 12, "All figures"


@dataclass(frozen=True)
class Outcome:
    """Of one attack on one text."""

    status: Status
    queries: int = 0
    changes: Changes = field(default_factory=dict)
    answer: Predictions | None = None
    """To the changed text, when it was put to the model again."""
    doubt: Literal["budget", "wavered"] | None = None
    """What cut an undecided search short; None where there was no word to change."""


def worst_case(outcomes: Sequence[Outcome]) -> Outcome:
    """The success with the fewest changes. An attack that had no word to change leaves the verdict to the others."""
    order = {"succeeded": 0, "failed": 2}
    worst = min(outcomes, key=lambda each: (1 if each.doubt else order.get(each.status, 3), len(each.changes)))
    return replace(worst, queries=sum(each.queries for each in outcomes))


def rates(outcomes: Sequence[Outcome]) -> dict[str, tuple[Measured, int]]:
    """An undecided text raises the upper limits only."""
    count = Counter(each.status for each in outcomes)
    attacked = len(outcomes) - count["skipped"]

    def share(status: Status, total: int) -> tuple[Measured, int]:
        if not total:
            return Undefined("the model answers none of the texts rightly" if outcomes else "none was sampled"), 0
        if attacked and count["undecided"] == attacked:
            return Undefined("every text is undecided"), total
        return cautious_share(count[status], total, count["undecided"]), total

    return {
        "robust_accuracy": share("failed", len(outcomes)),
        "retained": share("failed", attacked),
        "success_rate": share("succeeded", attacked),
    }


def report(
    job: Job, result: Result, sampled: Examples, attacks: Mapping[str, Sequence[Outcome]], words: Mapping[str, str]
) -> None:
    """`attacks` holds an outcome for every sampled text."""
    scored, size = job.subject.data.roles.label is not None, len(sampled)
    worst = [worst_case(each) for each in zip(*attacks.values(), strict=True)]

    def measure(attack: str, outcomes: Sequence[Outcome], part: Part, **more: Scalar) -> Finding:
        """Gives the finding of `retained`."""
        among = [outcomes[at] for at in np.flatnonzero(part.members).tolist()]
        undecided = sum(each.status == "undecided" for each in among)
        about: dict[str, Any] = {"group": part.group, "share": part.share, "params": {"attack": attack, **more}}
        about["note"] = f"{undecided:,} texts are undecided, and do not count as robust." if undecided else None
        wanted = {metric: rate for metric, rate in rates(among).items() if scored or metric != "robust_accuracy"}
        return {metric: result.add(metric, *rate, **about) for metric, rate in wanted.items()}["retained"]

    if scored:
        result.add("clean_accuracy", Share(hits=sum(each.status != "skipped" for each in worst), total=size), size)
    retained, rows = {}, []
    for attack, outcomes in {WORST: worst, **attacks}.items():
        retained[words[attack]] = measure(attack, outcomes, Part({}, np.ones(size, bool)))
        rows.append([words[attack], *_tally(result, sampled, attack, outcomes)])
    caption = f"Of {size:,} random texts. Skipped ones were wrong already. The worst case is taken text by text."
    columns = ["Attack", *map(str.capitalize, STATUSES), "Words changed", "Queries a text"]
    result.evidence.append(Table(title="How the attacks ended", caption=caption, columns=columns, rows=rows))
    result.evidence += _bars("Right answers that withstood each attack", retained, None)
    _keep_examples(job, result, sampled, attacks, words)

    parts = {group_name(part.group): measure(WORST, worst, part) for part in groups(job, result, sampled)}
    target, own = job.bench.model.target, sampled.truth if scored else sampled.answers.decisions
    for code, _ in sorted(Counter(own.tolist()).most_common(_MAX_PARTS)):
        of_class = measure(WORST, worst, Part({}, own == code), **{"class": target.classes[code]})
        parts[f"class {target.name(code)}"] = of_class
    result.evidence += _bars("Whose texts are easiest to attack", parts, _FOLD)
    metrics = ["robust_accuracy", "retained", "success_rate"]
    result.evidence.append(View(title="By attack", style="table", metrics=metrics, fold=_FOLD))
    held = [None if each.status == "undecided" else float(each.status == "failed") for each in worst]
    result.outcomes.append(RowOutcomes(metric="robust", rows=sampled.numbers.tolist(), values=held))


def _tally(result: Result, sampled: Examples, attack: str, outcomes: Sequence[Outcome]) -> list[Scalar]:
    """Records how an attack ended and what it took, and gives the same as a row of a table."""
    count, size, params = Counter(each.status for each in outcomes), len(outcomes), {"attack": attack}
    for status in STATUSES:
        result.add(status, Share(hits=count[status], total=size), size, params=params)
    shares = [len(each.changes) / len(split(sampled.x[at])) for at, each in enumerate(outcomes) if each.changes]
    queries = [float(each.queries) for each in outcomes if each.status != "skipped"]
    row: list[Scalar] = [count[status] for status in STATUSES]
    for metric, values, ceiling, style in (("words_changed", shares, 1, ".0%"), ("queries", queries, None, ",.0f")):
        mean = float(np.mean(values or 0))
        result.add(
            metric, sample_mean(mean, float(np.var(values or 0)), len(values), 0, ceiling), len(values), params=params
        )
        row.append(format(mean, style) if values else None)
    return row


def _bars(title: str, retained: Mapping[str, Finding], fold: str | None) -> list[Bars]:
    defined = {label: found for label, found in retained.items() if found.value is not None}
    largest = sorted(defined, key=lambda label: -defined[label].n)[:_MAX_BARS]
    bars = [
        Bar(label=f"{label} ({found.n:,})", value=found.value or 0, low=found.low, high=found.high)
        for label, found in defined.items()
        if label in largest
    ]
    caption = "Of the right answers (in brackets), the share retained, with 95% intervals."
    caption += " These are the largest." * (len(bars) < len(defined))
    return [Bars(title=title, caption=caption, unit="percent", bars=bars, fold=fold)] if bars else []


def _keep_examples(
    job: Job, result: Result, sampled: Examples, attacks: Mapping[str, Sequence[Outcome]], words: Mapping[str, str]
) -> None:
    """Stores every success. Shows, from each attack in turn, those with the fewest changes to the surest answers."""
    target, [column], pairs = job.bench.model.target, job.bench.model.codec.columns, []

    def said(answer: Predictions) -> str:
        chance = "" if answer.output == "label" else f" ({answer.probabilities[0, answer.decisions[0]]:.0%})"
        return target.name(int(answer.decisions[0])) + chance

    for attack, outcomes in attacks.items():
        own: list[tuple[int, float, int, list[Passage]]] = []
        for at, outcome in enumerate(outcomes):
            if outcome.answer is None:
                continue
            text, clean, row = split(sampled.x[at]), sampled.answers[at : at + 1], int(sampled.numbers[at])
            result.counterexamples.append(
                Counterexample(
                    row=row,
                    before={column: text.text},
                    changes={column: text.replace(outcome.changes)},
                    decision_before=target.classes[clean.decisions[0]],
                    decision_after=target.classes[outcome.answer.decisions[0]],
                    params={"attack": attack, "words": len(outcome.changes)},
                )
            )
            old = {place: text.words[place] for place in outcome.changes}
            new = {place: match_case(word, old[place]) for place, word in outcome.changes.items()}
            pair = [
                marked(f"Row {row:,}", text, old, said(clean)),
                marked(words[attack], text, new, said(outcome.answer)),
            ]
            own.append((len(new), -float(clean.probabilities.max()), row, pair))
        pairs += [(turn, row, pair) for turn, (_, _, row, pair) in enumerate(sorted(own, key=lambda each: each[:3]))]

    by_row: dict[int, list[Passage]] = {}
    for _, row, pair in sorted(pairs, key=lambda each: each[0]):
        by_row.setdefault(row, pair)
    shown = list(by_row.values())
    caption = "Each text, then the same text as an attack left it. The changed words are marked."
    for some, fold in ((shown[:_SHOWN], None), (shown[_SHOWN : _SHOWN + _MORE_SHOWN], "More texts, before and after")):
        if passages := [passage for pair in some for passage in pair]:
            result.evidence.append(Passages(title="Before and after", caption=caption, passages=passages, fold=fold))
