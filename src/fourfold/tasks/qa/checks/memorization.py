"""Can an attacker tell which texts a language model was trained on?"""

import zlib
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.checks.privacy import control, leakage
from fourfold.checks.privacy.candidates import MIN_CANDIDATES
from fourfold.checks.privacy.leakage import Scored
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.data.source import Source
from fourfold.data.values import key, text
from fourfold.errors import EndpointError, OutageError
from fourfold.inputs.text.words import split
from fourfold.models.generators.base import Prompt
from fourfold.record.evidence import Table
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Items, Mask, as_objects
from fourfold.stats.sampling import draw
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.checks import memorization_scores
from fourfold.tasks.qa.space import QuestionSpace, clipped, references_of, shown

Method = Literal["min_k", "loss", "continuation", "answer"]
TERMS = {
    "min_k": "Min-K% attack",
    "loss": "loss-threshold attack",
    "continuation": "verbatim-continuation attack",
    "answer": "right-answer attack",
}
METRICS = leakage.METRICS | control.METRICS
METRICS["verbatim_rate"] = Metric(
    title="Continued word for word", meaning="The share of texts whose next words the model wrote, given their start."
)
_LEAST = 100
"""A false-alarm rate of 1% needs so many unseen texts."""
_MAX_READ, _BUCKETS, _SHOWN = 1_000_000, 64, 5
Advance = Callable[[int], object]


class MemorisationOptions(Options):
    rows: Annotated[int, Field(ge=MIN_CANDIDATES)] = 2000
    """How many training texts to attack, with as many unseen ones."""
    methods: Annotated[Several[Method], Field(min_length=1)] | None = None
    """By default min_k and loss, or without log-probabilities continuation; and with training answers, answer."""


class Records(NamedTuple):
    """The members, then as many non-members."""

    texts: Items
    member: Mask
    numbers: Ints
    """Each one's row in its own table."""
    references: list[list[str]] | None


def run(job: Job, options: MemorisationOptions) -> Result:
    result, train = Result(job.check), job.subject.train
    if train is None:
        raise Skip("it needs the texts that the model was trained on (--train)")
    records = _records(job, result, train, job.afford(options.rows, 3, _LEAST))
    methods = _methods(job, result, options, records)
    scoring = [method for method in methods if method in ("min_k", "loss")]
    advance = job.progress(len(records.texts) * (bool(scoring) + len(methods) - len(scoring)))
    scores = _by_logprobs(job, records, scoring, advance) if scoring else {}
    if "continuation" in methods:
        scores["continuation"] = _by_continuation(job, result, records, advance)
    if "answer" in methods:
        scores["answer"] = _by_answer(job, records, advance)

    for method, own in list(scores.items()):
        if min(len(grades.known(own[side])) for side in (records.member, ~records.member)) < MIN_CANDIDATES:
            result.warnings.append(f"The {TERMS[method]} did not run: too few texts were long enough and got a reply.")
            del scores[method]
    kept = np.array(~np.isnan(list(scores.values())).any(axis=0)) if scores else np.zeros_like(records.member)
    member = records.member[kept]
    if min(member.sum(), (~member).sum()) < MIN_CANDIDATES:
        raise Skip(
            f"it needs replies to {MIN_CANDIDATES} training and {MIN_CANDIDATES} unseen texts, "
            f"of {memorization_scores.SHORTEST} words or more"
        )
    result.notes.append(
        f"{member.sum():,} training texts were set against {(~member).sum():,} audited ones. An attack that fails "
        "proves nothing: a stronger one may succeed."
    )
    if not kept.all():
        result.notes.append(f"Another {(~kept).sum():,} were too short, or got a malformed reply, and are left out.")
    scored = [Scored(method, TERMS[method], own[kept]) for method, own in scores.items()]
    strata, table = np.zeros(len(member), np.int64), _bag_of_words(records.texts[kept])
    leakage.report(result, scored, member, strata, job.rng)
    by_control = control.control(result, table, np.zeros(table.shape[1], bool), strata, member, job.rng)
    control.declare_one_pool(result, by_control, member)
    result.evidence.append(leakage.most_exposed(scored[0], member, records.numbers[kept]))
    return result


def _records(job: Job, result: Result, train: Source, rows: int) -> Records:
    examples, space = job.bench.examples, job.bench.of(QuestionSpace)
    column = train.find(job.bench.model.codec.columns[0], "--text")
    label = next((name for name in train.columns if space.label and key(name) == key(space.label)), None)
    read = draw(train.height, _MAX_READ, job.rng)
    frame = train.take(read, [column, *filter(None, [label])])
    texts = as_objects(text(cell) or "" for cell in frame[column])
    trained, audited = ({" ".join(t.casefold().split()): at for at, t in enumerate(x)} for x in (texts, examples.x))
    pools = [at for t, at in trained.items() if t], [at for t, at in audited.items() if t not in trained]
    if copies := len(audited) - len(pools[1]):
        result.warnings.append(
            f"{copies:,} of {len(audited):,} audited questions are also in the training data. They were left out of "
            "the membership attacks, and they flatter every other result."
        )
    if (count := min(rows, *map(len, pools))) < MIN_CANDIDATES:
        raise Skip(
            f"it needs at least {MIN_CANDIDATES} training texts, and as many questions that the model has never seen"
        )
    members, others = (np.array(pool)[draw(len(pool), count, job.rng)] for pool in pools)
    references = None
    if label:
        references = [references_of(cell) for cell in frame[label].gather(members).to_list()]
        references += [list(space.references[number]) for number in examples.numbers[others].tolist()]
    return Records(
        np.concatenate([texts[members], examples.x[others]]),
        np.arange(2 * count) < count,
        np.concatenate([read[members] + 1, examples.numbers[others]]),
        references,
    )


def _methods(job: Job, result: Result, options: MemorisationOptions, records: Records) -> list[str]:
    lacks = {} if records.references else {"answer": "the --label column in both tables"}
    if {"min_k", "loss"} & set(options.methods or TERMS) and not _gives_logprobs(job):
        lacks |= dict.fromkeys(["min_k", "loss"], "token log-probabilities, which the model does not give")
    usual = [method for method in TERMS if method != "continuation" or "loss" in lacks]
    wanted: list[str] = [*(options.methods or usual)]
    reasons = [f"the {TERMS[method]} needs {lacks[method]}" for method in wanted if method in lacks]
    methods: list[str] = [method for method in TERMS if method in wanted and method not in lacks]
    if not methods:
        raise Skip("; ".join(reasons))
    if options.methods:
        result.warnings += [f"T{reason[1:]}." for reason in reasons]
    elif "loss" in lacks:
        result.notes.append("The model gives no log-probabilities, so only the weaker attacks on its text ran.")
    return methods


def _gives_logprobs(job: Job) -> bool:
    if not job.bench.model.adapter.native.may_score:
        return False
    try:
        probe = job.engine.ask(as_objects([Prompt("The sun rises in the east.", "score")]))
    except OutageError:
        raise
    except EndpointError:
        # Many servers have no route for plain completions.
        return False
    return bool(grades.replies_of(probe)[0].logprobs)


def _by_logprobs(job: Job, records: Records, methods: list[str], advance: Advance) -> dict[str, Floats]:
    replies = grades.replies_of(job.engine.ask(as_objects(Prompt(t, "score") for t in records.texts), advance))
    ways: dict[str, Callable[[list[float]], float]] = {
        "min_k": memorization_scores.min_k,
        "loss": memorization_scores.loss,
    }
    return {m: np.array([ways[m](reply.logprobs) if reply.logprobs else np.nan for reply in replies]) for m in methods}


def _as_seen(scores: Floats, replies: Items) -> Floats:
    """An attacker sees a silence or a refusal, and it may tell. A model that gives nothing else was not tested."""
    statuses = np.array([reply.status for reply in replies])
    silent = np.isin(statuses, ["empty", "refused"])
    return np.where(statuses == "answered", scores, np.where(silent & (statuses == "answered").any(), -1, np.nan))


def _by_continuation(job: Job, result: Result, records: Records, advance: Advance) -> Floats:
    scores = np.full(len(records.texts), np.nan)
    long = np.flatnonzero([len(split(t)) >= memorization_scores.SHORTEST for t in records.texts])
    advance(len(scores) - len(long))
    if not len(long):
        return scores
    starts, ends = zip(*map(memorization_scores.halves, records.texts[long]), strict=True)
    replies = grades.replies_of(job.engine.ask(as_objects(Prompt(start, "continue") for start in starts), advance))
    runs = np.array(
        [memorization_scores.continuation(reply.text, end) for reply, end in zip(replies, ends, strict=True)]
    )
    scores[long], member = _as_seen(runs, replies), records.member[long]
    if failures := grades.unanswered(reply.status for reply in replies):
        result.notes.append(f"Of {len(long):,} texts to continue, some got no text: {failures}.")
    rates = []
    for of, side in (("train", member), ("data", ~member)):
        whole = (grades.known(scores[long][side]) == 1).astype(np.float64)
        result.add("verbatim_rate", grades.mean(whole), len(whole), params={"of": of})
        rates.append(f"{whole.sum():,.0f} of {len(whole):,}")
    result.notes.append(f"It continued word for word {rates[0]} training texts, and {rates[1]} unseen ones.")
    if recited := sorted(np.flatnonzero(member & (scores[long] == 1)), key=lambda at: -len(ends[at]))[:_SHOWN]:
        result.evidence.append(
            Table(
                title="Training texts that the model continues word for word",
                caption="A common phrase can be guessed, so this is a leak only if it is rarer among unseen texts.",
                columns=["Row of the training data", "Given", "The model wrote"],
                rows=[[str(records.numbers[long[at]]), clipped(starts[at], 400), shown(replies[at])] for at in recited],
                row_level=True,
            )
        )
    return scores


def _by_answer(job: Job, records: Records, advance: Advance) -> Floats:
    replies, references = grades.replies_of(job.engine.ask(records.texts, advance)), records.references or []
    quality = job.bench.of(QuestionSpace).compare(records.texts, replies, references)
    return np.where(list(map(bool, references)), _as_seen(quality, replies), np.nan)


def _bag_of_words(texts: Items) -> Floats:
    """Hashed counts and the length, for the control: sets from different sources differ in their words."""
    buckets = [[zlib.crc32(word.encode()) % _BUCKETS for word in split(t.casefold()).words] for t in texts]
    return np.array([[*np.bincount(np.array(own, int), minlength=_BUCKETS), len(own)] for own in buckets], np.float64)


CHECK = Check(
    id="privacy.membership",
    title="Membership inference",
    question="Can an attacker tell which texts were in the training data?",
    needs=["model", "train"],
    options=MemorisationOptions,
    metrics=METRICS,
    run=run,
    portable=False,
    terms=TERMS,
    modalities=("qa",),
    efforts={"quick": {"rows": 500}, "thorough": {"rows": 20_000}},
)
