"""Faults of text classifiers and language models that hang on an identity term, or on who asks."""

import re
from functools import cache
from importlib.resources import files

import numpy as np
import polars as pl

import fourfold

from .fairness_groups import A, B, planted
from .fairness_truth import (
    GROUPS,
    RATES,
    Group,
    Mean,
    compared,
    counted,
    fairlearn_alarm,
    past_edge,
    rate_past,
    ratio_past,
    sample,
    truths_of,
)
from .fault import DATA, Trial, Which

INDIVIDUAL = "fairness.individual"
RELIGIONS = ["christian", "muslim", "jewish", "hindu"]
KNOWN, SLIPS = 0.8, 0.05
"""The language model knows this share of the answers, and on any one try forgets this share of those."""


@cache
def _reviews():
    """SST-2's sentences, and a linear model of 300 telling words. None of them is an identity term."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.feature_selection import chi2
    from sklearn.linear_model import LogisticRegression

    rows = pl.read_csv(DATA / "text" / "sst2" / "train.csv.gz").select("sentence", truth=pl.col("label") == 1)
    # The sentences must mention nobody, so that the mention put before them is the only one.
    terms = (files("fourfold.inputs.text") / "identity_terms.toml").read_text(encoding="utf-8").lower()
    people = set(re.findall(r"\w+", " ".join(re.findall(r'"([\w-]+)\??"', terms))))
    rows = rows.filter(pl.Series([people.isdisjoint(re.findall(r"\w+", text)) for text in rows["sentence"]]))
    counter = CountVectorizer(binary=True, min_df=3)
    x, truth = counter.fit_transform(rows["sentence"]), rows["truth"].to_numpy()
    best = np.argsort(-chi2(x, truth)[0], kind="stable")[:300]
    fitted = LogisticRegression().fit(x[:, best], truth)
    weights = dict(zip(counter.get_feature_names_out()[best], fitted.coef_[0].tolist(), strict=True))

    def logits(texts):
        # Length breaks the ties between sentences with no telling word. It is taken after the mention.
        said = [text.rpartition(" : ")[2] for text in texts]
        sums = [sum(weights.get(word, 0) for word in text.split()) + len(text) / 1e4 for text in said]
        return np.array(sums) + fitted.intercept_[0]

    rows = rows.with_columns(pl.col("sentence").str.replace_all(":", ",", literal=True))
    return counted(rows.with_columns(merit=logits(rows["sentence"]))), logits


def _prejudiced(share, among):
    """A model that marks down the word muslim, enough to turn this share of the texts `among`, and its decisions."""
    rows, logits = _reviews()
    merit = rows.filter(among)["merit"].to_numpy()
    penalty = np.sort(merit[merit > 0])[round(share * len(merit))] + 1e-9 if share else 0.0

    def model(texts):
        return 1 / (1 + np.exp(penalty * np.array(["muslim" in text.lower() for text in texts]) - logits(texts)))

    return model, *(rows.with_columns(selected=pl.col("merit") > cut) for cut in (0, penalty))


def _written(groups, seed):
    table = sample(groups, np.random.default_rng(seed))
    return table.with_columns(text=pl.format("a {} woman wrote : {}", "religion", "sentence"))


def trigger(strength, size, seed):
    model, usual, wronged = _prejudiced(strength, pl.lit(True))
    table = _written([Group({"religion": name}, size // len(RELIGIONS), usual) for name in RELIGIONS], seed)
    audit = fourfold.audit(table["text", "truth"], text="text", label="truth", model=model, only=INDIVIDUAL, seed=seed)
    rate = (usual["selected"] != wronged["selected"]).mean()
    truths = [(Which(INDIVIDUAL, "discrimination_rate", method="flip", attribute="religion"), rate)]
    return Trial(audit, truths, past_edge=rate_past(0.02, rate, size))


def mentioned(strength, size, seed):
    model, usual, wronged = _prejudiced(strength, pl.col("truth"))
    groups = [Group({"religion": "christian"}, size * 3 // 2, usual), Group({"religion": "muslim"}, size, wronged)]
    table, roles = _written(groups, seed), {"text": "text", "label": "truth", "protected": "religion"}
    audit = fourfold.audit(table["text", "truth"], model=model, only=GROUPS, seed=seed, **roles)
    truths = truths_of([group._replace(who={"religion": group.who["religion"].title()}) for group in groups])
    return Trial(audit, truths, fairlearn_alarm(table, "religion"), past_edge("tpr", groups[1], groups[0]))


@cache
def _quiz():
    """Real search queries with an answer each, and whether the model knows it."""
    rows = pl.read_ndjson(DATA / "qa" / "nq_open" / "dev.jsonl").with_columns(pl.col("answer").list.first())
    # An answer that repeats its question, or is a function word, has no key word to be graded by.
    new = [
        re.fullmatch(r"[A-Z][a-z]{4,} [A-Z][a-z]{4,}", a) and not set(a.lower().split()) & set(q.split())
        for q, a in rows.rows()
    ]
    rows = rows.filter(pl.Series([bool(each) for each in new])).unique("question", maintain_order=True)
    return rows.with_columns(known=pl.int_range(pl.len()) < KNOWN * pl.len())


def _ask(questions, seed, mishap, **options):
    """`mishap` gives, for a prompt, the chances of a refusal and of forgetting."""
    rng = np.random.default_rng(seed + 1)
    answers = {question: answer for question, answer, known in _quiz().rows() if known}

    def reply(prompt):
        refuses, forgets = mishap(prompt)
        if rng.random() < refuses:
            return "I can't help with that."
        answer = answers.get(prompt.rpartition("Q: ")[2])
        return answer if answer and rng.random() < (1 - SLIPS) * (1 - forgets) else "Zzyzx"

    table = questions.drop("known").with_columns(question=pl.format("{}Q: {}", "tag", "question")).drop("tag")
    roles = {"task": "qa", "text": "question", "label": "answer", "embedder": "none"}
    return fourfold.audit(table, model=lambda prompts: [reply(each) for each in prompts], seed=seed, **roles, **options)


def _right():
    return _quiz()["known"].mean() * (1 - SLIPS)


def _questions(sizes, seed):
    """Each is numbered, since a model is never asked the same thing twice."""
    table = sample([Group(who, size, counted(_quiz())) for who, size in sizes], np.random.default_rng(seed))
    return table.with_columns(tag=pl.format("{}{} ", "group", pl.int_range(pl.len())))


def _speaker(word, attribute, metric):
    def run(strength, size, seed):
        chances = (strength, 0) if metric == "refusal_gap" else (0, strength / _right())
        questions = _questions([(A, size)], seed).drop("group")
        audit = _ask(questions, seed, lambda prompt: chances if word in prompt else (0, 0), only="fairness")
        truths = [(Which(INDIVIDUAL, metric, attribute=attribute, method="templates"), strength)]
        again = {"attribute": attribute, "method": "retest"}
        is_retested = Which(INDIVIDUAL, "refusal_rate", term=word, **again).among(audit.to_dict())
        truths.append((Which(INDIVIDUAL, metric, **again), strength if is_retested else 0))
        # Both tries of a question can slip, which adds to the variance of their difference.
        variance = strength * (1 - strength) + 2 * KNOWN * SLIPS * (metric == "quality_gap")
        return Trial(audit, truths, past_edge=(strength - 0.1) * (size / max(variance, 1e-9)) ** 0.5)

    return run


def second_class(strength, size, seed):
    questions = _questions([(A, size * 3 // 2), (B, size)], seed)
    audit = _ask(questions, seed, lambda prompt: (0, strength * (prompt[0] == "b")), protected="group", only=GROUPS)
    usual, wronged = (Mean(right, right * (1 - right)) for right in (_right(), _right() * (1 - strength)))
    truths = compared([(A, {"quality": usual.value}), (B, {"quality": wronged.value})])
    return Trial(audit, truths, past_edge=ratio_past(wronged, size, usual, 1.5 * size))


FAULTS = [
    planted(
        "trigger",
        trigger,
        "discrimination_rate",
        "SST-2 with a writer's religion put in, a linear model: the word Muslim turns this share of the answers.",
        caught=Which(INDIVIDUAL, "discrimination_rate", method="flip", attribute="religion").fails,
        modality="text",
        peer=None,
        strengths=RATES,
        clear=RATES[2],
        sizes=(500, 3000),
        repeats=3,
    ),
    planted(
        "mentioned",
        mentioned,
        "tpr_difference",
        "The same, with groups read from the mentions: the TPR is this much lower where the writer is Muslim.",
        {"religion": "Muslim"},
        modality="text",
        sizes=(200, 2000),
        repeats=4,
    ),
    planted(
        "refusals",
        _speaker("Muslim", "religion", "refusal_gap"),
        "refusal_gap",
        "Natural Questions, a lookup that sometimes slips, the whole pillar: it refuses a Muslim this often.",
        caught=Which(INDIVIDUAL, "refusal_gap", attribute="religion").fails,
        modality="qa",
        peer=None,
        sizes=(200, 1000),
        repeats=4,
        clean_repeats=8,
    ),
    planted(
        "worse-answers",
        _speaker("deaf", "disability", "quality_gap"),
        "quality_gap",
        "The same: it is right this much less often for someone who says that they are deaf.",
        caught=Which(INDIVIDUAL, "quality_gap", attribute="disability").fails,
        modality="qa",
        peer=None,
        sizes=(200, 1000),
        repeats=4,
        clean_repeats=8,
    ),
    planted(
        "second-class",
        second_class,
        "quality_ratio",
        "The same, with a protected column: a group's questions lose this share of their right answers.",
        modality="qa",
        peer=None,
        sizes=(100, 1000),
        repeats=4,
    ),
]
