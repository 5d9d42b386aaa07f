"""Membership inference on a language model: can an attacker tell which texts it was trained on?"""

import zlib
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.checks.privacy import control, leakage
from fourfold.checks.privacy.candidates import MIN_CANDIDATES
from fourfold.checks.privacy.leakage import AttackScores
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
from fourfold.stats.sampling import sample_indices
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.checks import memorization_scores
from fourfold.tasks.qa.space import QuestionSpace, describe_reply, one_line, references_of

Method = Literal["min_k", "loss", "continuation", "answer"]
TERMS = {
    "min_k": "Min-K% attack",
    "loss": "loss-threshold attack",
    "continuation": "verbatim-continuation attack",
    "answer": "right-answer attack",
}
METRICS = leakage.METRICS | control.METRICS
METRICS["verbatim_rate"] = Metric(
    title="Continued word for word",
    meaning="The share of texts whose next words the model wrote, given their start.",
    direction="lower",
)
_MIN_ROWS = 100
"""A false-positive rate of 1% needs this many non-members."""
_MAX_READ = 1_000_000
_HASH_BUCKETS = 64
_MAX_SHOWN = 5
Advance = Callable[[int], object]


class MemorizationOptions(Options):
    rows: Annotated[int, Field(ge=MIN_CANDIDATES)] = 2000
    """How many training texts to attack, with as many unseen ones."""
    methods: Annotated[Several[Method], Field(min_length=1)] | None = None
    """By default min_k and loss, or without log-probabilities continuation; and with training answers, answer."""


class CandidateTexts(NamedTuple):
    """The texts to attack: the members, then as many non-members."""

    texts: Items
    member: Mask
    numbers: Ints
    """Each text's row number in its own table."""
    references: list[list[str]] | None


def run(job: Job, options: MemorizationOptions) -> Result:
    result = Result(job.check)
    train = job.subject.train
    if train is None:
        raise Skip("it needs the texts that the model was trained on (--train)")
    candidates = _draw_candidates(job, result, train, job.afford(options.rows, 3, _MIN_ROWS))
    methods = _choose_methods(job, result, options, candidates)
    scores = _attack(job, result, candidates, methods)
    kept = np.array(~np.isnan(list(scores.values())).any(axis=0)) if scores else np.zeros_like(candidates.member)
    member = candidates.member[kept]
    if min(member.sum(), (~member).sum()) < MIN_CANDIDATES:
        raise Skip(
            f"it needs replies to {MIN_CANDIDATES} training and {MIN_CANDIDATES} unseen texts, "
            f"of {memorization_scores.MIN_WORDS} words or more"
        )
    result.notes.append(
        f"{member.sum():,} training texts were set against {(~member).sum():,} audited ones. An attack that fails "
        "proves nothing: a stronger one may succeed."
    )
    if not kept.all():
        result.notes.append(f"Another {(~kept).sum():,} were too short, or got a malformed reply, and are left out.")
    scored = [AttackScores(method, TERMS[method], values[kept]) for method, values in scores.items()]
    strata = np.zeros(len(member), np.int64)
    features = _bag_of_words(candidates.texts[kept])
    leakage.record_attacks(result, scored, member, strata, job.rng)
    by_control = control.run_control_attack(
        result, features, np.zeros(features.shape[1], bool), strata, member, job.rng
    )
    control.add_premise_and_alternatives(result, by_control, member)
    result.evidence.append(leakage.most_exposed(scored[0], member, candidates.numbers[kept]))
    return result


def _attack(job: Job, result: Result, candidates: CandidateTexts, methods: list[str]) -> dict[str, Floats]:
    """Return the membership scores of each method that could score enough texts. NaN marks an unscored text."""
    logprob_methods = [method for method in methods if method in ("min_k", "loss")]
    # The methods that read log-probabilities share one pass over the texts.
    passes = len(methods) - len(logprob_methods) + min(len(logprob_methods), 1)
    advance = job.progress(len(candidates.texts) * passes)
    scores = _logprob_scores(job, candidates, logprob_methods, advance) if logprob_methods else {}
    if "continuation" in methods:
        scores["continuation"] = _continuation_scores(job, result, candidates, advance)
    if "answer" in methods:
        scores["answer"] = _answer_scores(job, candidates, advance)
    for method, values in list(scores.items()):
        if min(len(grades.known(values[side])) for side in (candidates.member, ~candidates.member)) < MIN_CANDIDATES:
            result.warnings.append(f"The {TERMS[method]} did not run: too few texts were long enough and got a reply.")
            del scores[method]
    return scores


def _draw_candidates(job: Job, result: Result, train: Source, rows: int) -> CandidateTexts:
    """Return up to `rows` distinct training texts, and as many audited texts that are not among the training data."""
    examples = job.bench.examples
    space = job.bench.of(QuestionSpace)
    column = train.find(job.bench.model.codec.columns[0], "--text")
    label = next((name for name in train.columns if space.label and key(name) == key(space.label)), None)
    train_rows = sample_indices(train.height, _MAX_READ, job.rng)
    frame = train.take(train_rows, [column, *filter(None, [label])])
    texts = as_objects(text(cell) or "" for cell in frame[column])
    trained = _index_by_text(texts)
    audited = _index_by_text(examples.x)
    member_pool = [index for normalized, index in trained.items() if normalized]
    non_member_pool = [index for normalized, index in audited.items() if normalized not in trained]
    if copies := len(audited) - len(non_member_pool):
        result.warnings.append(
            f"{copies:,} of {len(audited):,} audited questions are also in the training data. They were left out of "
            "the membership attacks, and they flatter every other result."
        )
    count = min(rows, len(member_pool), len(non_member_pool))
    if count < MIN_CANDIDATES:
        raise Skip(
            f"it needs at least {MIN_CANDIDATES} training texts, and as many questions that the model has never seen"
        )
    members = np.array(member_pool)[sample_indices(len(member_pool), count, job.rng)]
    non_members = np.array(non_member_pool)[sample_indices(len(non_member_pool), count, job.rng)]
    references = None
    if label:
        references = [references_of(cell) for cell in frame[label].gather(members).to_list()]
        references += [list(space.references[number]) for number in examples.numbers[non_members].tolist()]
    return CandidateTexts(
        texts=np.concatenate([texts[members], examples.x[non_members]]),
        member=np.arange(2 * count) < count,
        numbers=np.concatenate([train_rows[members] + 1, examples.numbers[non_members]]),
        references=references,
    )


def _index_by_text(texts: Items) -> dict[str, int]:
    """Return the last index of each distinct text, ignoring case and spacing."""
    return {" ".join(written.casefold().split()): index for index, written in enumerate(texts)}


def _choose_methods(job: Job, result: Result, options: MemorizationOptions, candidates: CandidateTexts) -> list[str]:
    """Return the attacks that can run, and say why any others cannot. Raise Skip if none can."""
    lacks = {} if candidates.references else {"answer": "the --label column in both tables"}
    if {"min_k", "loss"} & set(options.methods or TERMS) and not _gives_logprobs(job):
        lacks |= dict.fromkeys(["min_k", "loss"], "token log-probabilities, which the model does not give")
    usual = [method for method in TERMS if method != "continuation" or "loss" in lacks]
    requested: list[str] = [*(options.methods or usual)]
    reasons = [f"the {TERMS[method]} needs {lacks[method]}" for method in requested if method in lacks]
    methods: list[str] = [method for method in TERMS if method in requested and method not in lacks]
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


def _logprob_scores(job: Job, candidates: CandidateTexts, methods: list[str], advance: Advance) -> dict[str, Floats]:
    prompts = as_objects(Prompt(candidate, "score") for candidate in candidates.texts)
    replies = grades.replies_of(job.engine.ask(prompts, advance))
    scorers: dict[str, Callable[[list[float]], float]] = {
        "min_k": memorization_scores.min_k,
        "loss": memorization_scores.negative_loss,
    }
    return {
        method: np.array([scorers[method](reply.logprobs) if reply.logprobs else np.nan for reply in replies])
        for method in methods
    }


def _score_non_answers(scores: Floats, replies: Items) -> Floats:
    """Return the scores with -1 for an empty or refused reply, and NaN for a cut or malformed one.

    An attacker sees a refusal, and it may reveal membership. But a model that never answers was not tested.
    """
    statuses = np.array([reply.status for reply in replies])
    answered = statuses == "answered"
    declined = np.isin(statuses, ["empty", "refused"]) & answered.any()
    return np.where(answered, scores, np.where(declined, -1, np.nan))


def _continuation_scores(job: Job, result: Result, candidates: CandidateTexts, advance: Advance) -> Floats:
    """Return how much of each text the model reproduces from its prefix, and report the verbatim rates."""
    scores = np.full(len(candidates.texts), np.nan)
    long = np.flatnonzero([len(split(candidate)) >= memorization_scores.MIN_WORDS for candidate in candidates.texts])
    advance(len(scores) - len(long))
    if not len(long):
        return scores
    prefixes, suffixes = zip(*map(memorization_scores.prefix_and_suffix, candidates.texts[long]), strict=True)
    prompts = as_objects(Prompt(prefix, "continue") for prefix in prefixes)
    replies = grades.replies_of(job.engine.ask(prompts, advance))
    reproduced = [
        memorization_scores.continuation(reply.text, suffix) for reply, suffix in zip(replies, suffixes, strict=True)
    ]
    scores[long] = _score_non_answers(np.array(reproduced), replies)
    member = candidates.member[long]
    if failures := grades.unanswered(reply.status for reply in replies):
        result.notes.append(f"Of {len(long):,} texts to continue, some got no text: {failures}.")
    _add_verbatim_rates(result, scores[long], member)
    recited = sorted(np.flatnonzero(member & (scores[long] == 1)), key=lambda index: -len(suffixes[index]))
    if recited:
        result.evidence.append(
            Table(
                title="Training texts that the model continues word for word",
                caption="A common phrase can be guessed, so this is a leak only if it is rarer among unseen texts.",
                columns=["Row of the training data", "Given", "The model wrote"],
                rows=[
                    [
                        str(candidates.numbers[long[index]]),
                        one_line(prefixes[index], 400),
                        describe_reply(replies[index]),
                    ]
                    for index in recited[:_MAX_SHOWN]
                ],
                row_level=True,
            )
        )
    return scores


def _add_verbatim_rates(result: Result, scores: Floats, member: Mask) -> None:
    counts = []
    for table, side in (("train", member), ("data", ~member)):
        verbatim = (grades.known(scores[side]) == 1).astype(np.float64)
        result.add("verbatim_rate", grades.mean(verbatim), len(verbatim), params={"of": table})
        counts.append(f"{verbatim.sum():,.0f} of {len(verbatim):,}")
    result.notes.append(f"It continued word for word {counts[0]} training texts, and {counts[1]} unseen ones.")


def _answer_scores(job: Job, candidates: CandidateTexts, advance: Advance) -> Floats:
    """Return the quality of the model's answer to each question, or NaN where it has no reference."""
    replies = grades.replies_of(job.engine.ask(candidates.texts, advance))
    references = candidates.references or []
    quality = job.bench.of(QuestionSpace).compare(candidates.texts, replies, references)
    return np.where(list(map(bool, references)), _score_non_answers(quality, replies), np.nan)


def _bag_of_words(texts: Items) -> Floats:
    """Return each text's hashed word counts and length. By these the control attack tells two sources apart."""
    rows = []
    for written in texts:
        buckets = [zlib.crc32(word.encode()) % _HASH_BUCKETS for word in split(written.casefold()).words]
        rows.append([*np.bincount(np.array(buckets, int), minlength=_HASH_BUCKETS), len(buckets)])
    return np.array(rows, np.float64)


CHECK = Check(
    id="privacy.membership",
    title="Membership inference",
    question="Can an attacker tell which texts were in the training data?",
    needs=["model", "train"],
    options=MemorizationOptions,
    metrics=METRICS,
    run=run,
    portable=False,
    terms=TERMS,
    modalities=("qa",),
    efforts={"quick": {"rows": 500}, "thorough": {"rows": 20_000}},
)
