"""What came of a trial, as mitigation.json holds it. The page and the terminal draw only this."""

from typing import Literal

from fourfold.record.audit import Record
from fourfold.record.base import Stored
from fourfold.record.basis import Measured, Undefined
from fourfold.record.finding import Finding, Unit, Verdict
from fourfold.record.premise import Premise
from fourfold.remedies.mitigate.methods import METHODS
from fourfold.remedies.mitigate.objective import Aim, gated, verdict_of
from fourfold.remedies.mitigate.operating import change_in_right
from fourfold.remedies.mitigate.run import Candidate, Trial, overall
from fourfold.report import numbers
from fourfold.report.words import Words
from fourfold.stats.arrays import Mask
from fourfold.stats.intervals import ALPHA

Outcome = Literal["fixed", "unconfirmed", "not_fixed", "not_needed"]
_ENDS = {"pass": "passes", "inconclusive": "is inconclusive", "fail": "fails"}
_RANK: dict[str | None, float] = {"pass": 0, "inconclusive": 1, "fail": 2, None: 1.5}


class Span(Stored):
    value: float
    low: float
    high: float


class Measure(Stored):
    """One gated measure, over all the groups of its column."""

    title: str
    unit: Unit
    verdict: Verdict | None
    """Null where this audit did not measure it."""
    worst: Finding | None


class Recall(Stored):
    """Of the people whose true outcome is one class, the share that are given it."""

    value: float
    change: Span | None
    """Against the model as it came."""


class Entry(Stored):
    name: str
    method: str | None
    title: str
    note: str | None
    objection: str | None
    """Why it could not be chosen, whatever it does to the target."""
    flagged: float | None
    """The share of people who are given the positive class, where there are two classes."""
    recalls: dict[str, Recall]
    """By class, the rarest first."""
    accuracy: Finding
    balanced_accuracy: Finding
    accuracy_change: Span | None
    target_when_choosing: Verdict
    measures: dict[str, Measure]
    worse: list[str]
    """The other measures whose verdict is worse than the original's, or that could no longer be measured."""
    verdict: Verdict
    pillars: dict[str, Verdict | None]
    scores: dict[str, float | None]
    errors: list[str]

    @property
    def newly_failing(self) -> list[str]:
        return [self.measures[name].title for name in self.worse if self.measures[name].verdict == "fail"]


class Summary(Stored):
    format: Literal[1] = 1
    outcome: Outcome
    summary: str
    title: str
    target: str
    chosen: str | None
    model_file: str | None = None
    questions: list[Premise]
    """The premises that are open in the audit of the chosen model, or with none chosen in that of the original."""
    class_names: dict[str, str]
    """What to call each class."""
    positive: str | None
    warnings: list[str]
    original: Entry
    candidates: list[Entry]
    skipped: dict[str, str]
    rows: dict[str, int]
    reporting_rows: list[int]
    """The rows of the data, counted from 1, that the candidates' audits number 1, 2 and so on."""

    @property
    def pick(self) -> Entry | None:
        return next((entry for entry in self.candidates if entry.name == self.chosen), None)

    @property
    def rarest(self) -> str:
        """The class whose recall is shown for every candidate."""
        return next(iter(self.original.recalls))


def _measures(record: Record, titles: dict[Aim, tuple[str, Unit]]) -> dict[str, Measure]:
    found = {aim: aim.findings(record) for aim in titles}
    return {
        str(aim): Measure(
            title=titles[aim][0],
            unit=titles[aim][1],
            verdict=verdict_of(own) if own else None,
            worst=own[0] if own else None,
        )
        for aim, own in found.items()
    }


def _span(measured: Measured) -> Span | None:
    return None if isinstance(measured, Undefined) else Span(**measured.interval(ALPHA)._asdict())


def summarise(trial: Trial) -> Summary:
    target, titles = str(trial.aim), dict[Aim, tuple[str, Unit]]()
    for record in (each.record for each in [trial.original, *trial.candidates]):
        for finding in sorted(gated(record), key=lambda finding: finding.rule or 0):
            aim, metric = Aim.of(finding), Words(record).metric(finding)
            titles.setdefault(aim, (metric.title + (f" for {aim.column}" if aim.column else ""), metric.unit))
    titles.setdefault(trial.aim, (target, "number"))
    before = _measures(trial.original.record, titles)

    def entry(each: Candidate) -> Entry:
        record, measures = each.record, _measures(each.record, titles)
        was, now = trial.original.decided, each.decided

        def change(among: Mask) -> Span | None:
            return _span(change_in_right(was, now, among)) if each.method else None

        return Entry(
            name=each.name,
            method=each.method,
            title=each.made.title,
            note=each.made.note,
            accuracy=overall(record, "accuracy"),
            balanced_accuracy=overall(record, "balanced_accuracy"),
            accuracy_change=change(was.truth >= 0),
            objection=each.objection,
            flagged=now.flagged_share,
            recalls={
                was.classes[code]: Recall(value=now.recall(code), change=change(was.truth == code))
                for code in was.true_classes
            },
            target_when_choosing=verdict_of(trial.aim.findings(each.choosing)),
            measures=measures,
            worse=[n for n, m in measures.items() if n != target and _RANK[m.verdict] > _RANK[before[n].verdict]],
            verdict=record.verdict,
            pillars={str(name): standing.verdict for name, standing in record.pillars.items()},
            scores=record.scores.model_dump(),
            errors=[run.id for run in record.checks if run.status == "error"],
        )

    original, entries = entry(trial.original), [entry(each) for each in trial.candidates]
    pick = entry(trial.chosen) if trial.chosen else None
    outcome, sentence = _outcome(target, original, entries, pick)
    positive = trial.original.record.outcome.positive
    names = {name: Words(trial.original.record).class_name(name) for name in trial.original.decided.classes}
    if pick:
        sentence = f"{_loss(original, pick, names, positive)} {sentence}"
    warnings = [
        warning for method in dict.fromkeys(e.method for e in entries) if (warning := METHODS[str(method)].warning)
    ]
    warnings += [f"{', '.join(e.errors)} ended in an error for {e.name}." for e in [original, *entries] if e.errors]
    if trial.settings.weight:
        warnings.append(
            "--weight counts in the audits, but the candidates were fitted with every row counting the same."
        )
    model = trial.original.record.model
    return Summary(
        outcome=outcome,
        summary=sentence,
        title=trial.settings.title or f"Mitigation of {model.name if model else 'the model'}",
        target=target,
        chosen=pick.name if pick else None,
        questions=(trial.chosen or trial.original).record.open_premises,
        class_names=names,
        positive=positive,
        warnings=warnings,
        original=original,
        candidates=entries,
        skipped=trial.skipped,
        rows={"fitting": trial.trained_on, "choosing": len(trial.choosing), "reporting": len(trial.reporting)},
        reporting_rows=(trial.reporting + 1).tolist(),
    )


def reading(measure: Measure) -> str:
    if (worst := measure.worst) is None or worst.value is None:
        return "not measured"
    return f"{numbers.value(worst, measure.unit, True)} ({numbers.span(worst.low, worst.high, measure.unit)})"


def cost(change: Span | None) -> str:
    if change is None:
        return ""
    return f"{numbers.number(change.value, 'points')} points ({numbers.span(change.low, change.high, 'points')})"


def _loss(original: Entry, pick: Entry, names: dict[str, str], positive: str | None) -> str:
    """Say what the chosen model costs: the class that it misses most often anew, the rarest, and who is flagged."""
    changes = {name: recall.value - original.recalls[name].value for name, recall in pick.recalls.items()}
    sentences = []
    for name in dict.fromkeys([min(changes, key=changes.__getitem__), next(iter(changes))]):
        was, now = numbers.rate(original.recalls[name].value), numbers.rate(pick.recalls[name].value)
        moves = f"stays at {now}" if was == now else f"{'falls' if changes[name] < 0 else 'rises'} from {was} to {now}"
        by = f": {cost(change)}" if (change := pick.recalls[name].change) and changes[name] < 0 else ""
        sentences.append(f"Of the people whose true outcome is {names[name]}, the share found {moves}{by}.")
    if positive is not None and pick.flagged is not None and original.flagged is not None:
        was, now = numbers.rate(original.flagged), numbers.rate(pick.flagged)
        sentences.append(f"The decision is {names[positive]} for {now} of everyone, against {was} before.")
    if pick.accuracy_change and pick.accuracy_change.value < 0:
        sentences.append(f"Accuracy changes by {cost(pick.accuracy_change)}.")
    if pick.newly_failing:
        sentences.append(f"Now failing: {'; '.join(pick.newly_failing)}.")
    return " ".join(sentences)


def _outcome(target: str, original: Entry, entries: list[Entry], pick: Entry | None) -> tuple[Outcome, str]:
    was = original.measures[target]
    if original.target_when_choosing == "pass":
        both = "both halves" if was.verdict == "pass" else "the half that chooses, though not on the other"
        return "not_needed", f"{was.title} passes as it is on {both}, so no candidate was chosen."
    if not entries:
        return "not_fixed", f"No method could be applied, so nothing was mended. {was.title} stays at {reading(was)}."
    if pick is None:
        return "not_fixed", (
            f"None of the {len(entries)} candidates reached the band on the rows that choose while staying useful and "
            f"flagging about as many people, so none is a fix. {was.title} stays at {reading(was)}."
        )
    now = pick.measures[target]
    ending = {"pass": "and passes", "fail": "but fails, so it is no fix"}.get(
        now.verdict or "", "but is not shown to lie in its band, so it is no proven fix"
    )
    return "fixed" if now.verdict == "pass" else "unconfirmed", (
        f"The remedy: {pick.title[0].lower()}{pick.title[1:]}. {now.title} goes from {reading(was)} to {reading(now)} "
        "on rows that neither fitted nor chose it, "
        f"{ending}. Its whole audit {_ENDS[pick.verdict]}."
    )
