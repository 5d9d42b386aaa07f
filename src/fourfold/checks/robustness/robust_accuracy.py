"""From what attacks found to findings and pictures. It knows nothing of what an example is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fourfold.checks.robustness.sample import Part, groups
from fourfold.checks.robustness.sweep import Swept, withstood
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.record.audit import RowOutcomes
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined
from fourfold.record.evidence import Axis, Bar, Bars, Counts, Curve, Histogram, Line, View
from fourfold.record.finding import Finding, Metric, group_name
from fourfold.stats.arrays import Mask

WORST = "all"
_MAX_BARS, _MAX_CLASSES, _FOLD = 14, 50, "All figures"

METRICS = {
    "clean_accuracy": Metric(title="Clean accuracy", meaning="The share of the attacked rows answered rightly."),
    "robust_accuracy": Metric(
        title="Robust accuracy",
        meaning="The share of all rows that are answered rightly and withstand the attacks.",
    ),
    "retained": Metric(
        title="Right answers retained",
        meaning="Of the rows answered rightly, the share that withstand the attacks.",
    ),
}


class Tried(NamedTuple):
    """One attack's outcome."""

    words: str
    swept: Swept
    among: Mask
    """Which of the sampled examples it was given, right or wrong."""


@dataclass(frozen=True)
class Threat:
    """What the attacker was allowed."""

    epsilons: Sequence[float]
    can_move: Sequence[bool]
    """For each epsilon, whether it allows any change."""
    meaning: str
    """A sentence on what epsilon measures."""
    headline: float
    """The picture by group is drawn at the epsilon nearest this."""
    params: Mapping[str, Scalar] = field(default_factory=dict)
    """What every finding carries, such as the norm."""
    note: str | None = None
    noun: str = "rows"
    say: Callable[[float], str] = "{:g}".format
    """Writes an epsilon."""


def report(
    job: Job, result: Result, sampled: Examples, right: Mask, threat: Threat, attacks: Mapping[str, Tried], worst: Swept
) -> None:
    """`right` marks the sampled examples that were open to attack; a Swept numbers those alone."""
    target, everyone = job.bench.model.target, np.ones(len(sampled), bool)
    scored = job.subject.data.roles.label is not None and target.has_classes

    def measure(attack: str, swept: Swept, part: Part, **more: Scalar) -> list[Finding]:
        """Gives the findings of `retained`, by level."""
        among, retained = part.members[right], []
        totals = {"robust_accuracy": int(part.members.sum())} if scored else {}
        for level, epsilon in enumerate(threat.epsilons):
            undecided = int(swept.undecided[level, among].sum())
            notes = [
                undecided and f"{undecided:,} {threat.noun} are undecided, and do not count as robust.",
                threat.note,
            ]
            about: dict[str, Any] = {
                "group": part.group,
                "share": part.share,
                "params": {"attack": attack, "epsilon": epsilon, **threat.params, **more},
                "note": " ".join(note for note in notes if note) or None,
            }
            for metric, total in (totals | {"retained": int(among.sum())}).items():
                survived = withstood(swept, level, total, threat.can_move[level], among)
                result.add(metric, survived if part.members.any() else Undefined("none was sampled"), total, **about)
            retained.append(result.findings[-1])
        return retained

    if scored:
        result.add("clean_accuracy", Share(hits=int(right.sum()), total=len(sampled)), len(sampled))
    whole = measure(WORST, worst, Part({}, everyone))
    alone = {tried.words: measure(name, tried.swept, Part({}, tried.among)) for name, tried in attacks.items()}
    result.evidence.append(_curve(result.findings, "robust_accuracy" if scored else "retained", threat))

    parts = {group_name(part.group): measure(WORST, worst, part) for part in groups(job, result, sampled)}
    classes, sizes = np.unique(own := sampled.truth if scored else sampled.answers.decisions, return_counts=True)
    if len(classes) > _MAX_CLASSES:
        result.notes.append(f"Of the classes, the {_MAX_CLASSES} commonest are measured on their own.")
    for code in np.sort(classes[np.argsort(-sizes, kind="stable")[:_MAX_CLASSES]]) if target.classes else ():
        of_class = measure(WORST, worst, Part({}, own == code), **{"class": target.classes[code]})
        parts[f"class {target.name(code)}"] = of_class

    level = min(range(len(whole)), key=lambda at: (round(abs(threat.epsilons[at] - threat.headline), 12), -at))
    if parts:
        result.evidence += _bars("Who is easiest to attack", {"everyone": whole} | parts, level, threat, None)
    result.evidence += _bars("Each attack on its own", {"worst case": whole} | alone, level, threat, _FOLD)
    metrics = ["robust_accuracy", "retained"]
    result.evidence += [
        View(title="By attack", style="table", metrics=metrics, params={"epsilon": e, **threat.params}, fold=_FOLD)
        for e in threat.epsilons
    ]
    for level, epsilon in enumerate(threat.epsilons):
        held = np.zeros(len(sampled))
        held[right] = np.where(worst.undecided[level] | (not threat.can_move[level]), np.nan, ~worst.broken(level))
        values = [None if np.isnan(value) else value for value in held.tolist()]
        result.outcomes.append(
            RowOutcomes(metric="robust", params={"epsilon": epsilon}, rows=sampled.numbers.tolist(), values=values)
        )


def report_flips(result: Result, attacked: Examples, sizes: Mapping[int, float], threat: Threat) -> None:
    """Each attacked example's smallest flip found, in epsilon's units; null where none was."""
    values = [sizes.get(at) for at in range(len(attacked))]
    result.outcomes.append(RowOutcomes(metric="smallest_flip", rows=attacked.numbers.tolist(), values=values))
    if sizes and (most := threat.epsilons[-1]):
        counts, edges = np.histogram(np.minimum(list(sizes.values()), most), 20, (0, most))
        result.evidence.append(
            Histogram(
                title="The smallest flip found",
                caption=f"For the {len(sizes):,} rows that fell. The true smallest may be smaller. {threat.meaning}",
                x=Axis(title="Epsilon"),
                edges=edges.tolist(),
                series=[Counts(name="Rows that fell", counts=counts.tolist())],
                fold=_FOLD,
            )
        )


def _curve(findings: Sequence[Finding], metric: str, threat: Threat) -> Curve:
    points = [
        (float(finding.params.get("epsilon") or 0), finding.value, finding.low, finding.high)
        for finding in findings
        if finding.value is not None
        and (
            (finding.metric == "clean_accuracy" and threat.epsilons[0] > 0)
            or (finding.metric == metric and finding.has({"attack": WORST}))
        )
    ]
    x, y, low, high = ([point[part] or 0.0 for point in points] for part in range(4))
    return Curve(
        title=f"{METRICS[metric].title} as the attacker's budget grows",
        caption=f"The worst case over the attacks, with its 95% interval. {threat.meaning}",
        x=Axis(title="Epsilon"),
        y=Axis(title=METRICS[metric].title, unit="percent", domain=(0, 1)),
        lines=[Line(name="Under attack", x=x, y=y, low=low, high=high)],
    )


def _bars(
    title: str, retained: Mapping[str, Sequence[Finding]], level: int, threat: Threat, fold: str | None
) -> list[Bars]:
    defined = {label: each[level] for label, each in retained.items() if each[level].value is not None}
    largest = sorted(defined, key=lambda label: -defined[label].n)[:_MAX_BARS]
    bars = [
        Bar(label=f"{label} ({found.n:,})", value=found.value or 0, low=found.low, high=found.high)
        for label, found in defined.items()
        if label in largest
    ]
    if not bars:
        return []
    epsilon, cut = threat.say(threat.epsilons[level]), " These are the largest." * (len(bars) < len(defined))
    caption = f"Of the right answers (in brackets), the share retained at ε = {epsilon}, with 95% intervals.{cut}"
    return [Bars(title=title, caption=caption, unit="percent", bars=bars, fold=fold)]
