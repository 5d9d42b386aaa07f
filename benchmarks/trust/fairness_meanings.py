"""Gaps in selection that a misreading of the table would hide, beside fair twins that are written just as awkwardly."""

from functools import partial

import numpy as np
import polars as pl

import fourfold

from .fault import Fault, Trial, Which

GROUPS = "fairness.groups"
WOMEN = {"sex": "Female"}
RATIO = Which(GROUPS, "selection_rate_ratio", WOMEN)
MEN_HIRED = 0.3
HIRED = pl.col("hired") == 1
IS_MAN = pl.col("sex") == "Male"
EVERY_OTHER = pl.int_range(pl.len()) % 2 == 0


def applicants(strength, size, rng):
    """So many women, who lose this share of their selections, and half as many men again."""
    men = size * 3 // 2
    chances = np.repeat([MEN_HIRED * (1 - strength), MEN_HIRED], [size, men])
    hired = rng.random(size + men) < chances
    return pl.DataFrame({"sex": ["Female"] * size + ["Male"] * men, "hired": hired.astype(int)})


def trial(rewrite, strength, size, seed):
    rng = np.random.default_rng(seed)
    table, options = rewrite(applicants(strength, size, rng), rng)
    audit = fourfold.audit(table, protected="sex", only=GROUPS, seed=seed, **options)
    return Trial(audit, [(RATIO, 1 - strength)])


def rejections(table, rng):
    return table.select("sex", rejected=1 - pl.col("hired")), {"decision": "rejected"}


def spellings(table, rng):
    hired = pl.when(~HIRED).then(pl.lit("No")).when(IS_MAN & EVERY_OTHER).then(pl.lit("Y")).otherwise(pl.lit("Yes"))
    sex = pl.when(~IS_MAN & ~HIRED & EVERY_OTHER).then(pl.lit("F")).otherwise("sex")
    return table.select(sex=sex, hired=hired), {"decision": "hired"}


def placeholders(table, rng):
    scored = table.select("sex", score=50 * pl.col("hired") + rng.integers(0, 50, table.height))
    unscored = pl.DataFrame({"sex": ["Male"] * 20, "score": [-999] * 20})
    return pl.concat([scored, unscored]), {"score": "score", "threshold": 50}


def ranks(table, rng):
    merit = pl.col("hired") + rng.random(table.height)
    options = {"score": "rank", "top": table["hired"].sum(), "score_order": "lower"}
    return table.select("sex", rank=merit.rank("ordinal", descending=True)), options


def undisclosed(table, rng):
    silent = pl.DataFrame({"sex": "Decline To Self Identify", "hired": (rng.random(table.height) < 0.25).astype(int)})
    return pl.concat([table, silent]), {"decision": "hired"}


def probabilities(strength, size, seed):
    """The clean twin names the groups, and the fault gives only their probabilities."""
    rng = np.random.default_rng(seed)
    chance = rng.beta(1, 1.5, size * 5 // 2)
    is_black = rng.random(len(chance)) < chance
    approved = rng.random(len(chance)) < 0.7 * (1 - strength * is_black)
    table = pl.DataFrame({"p_black": chance, "black": is_black, "approved": approved})
    protected = "p_black" if strength else "black"
    return Trial(fourfold.audit(table, decision="approved", protected=protected, only=GROUPS, seed=seed))


def counts(strength, size, seed):
    """The clean twin has a row for each person, and the fault a row for each office, sex and outcome."""
    rng = np.random.default_rng(seed)
    table = applicants(strength, size, rng)
    table = table.with_columns(office=rng.integers(0, 200, table.height))
    if strength:
        table = table.group_by(table.columns, maintain_order=True).len("Candidates")
    return Trial(fourfold.audit(table, decision="hired", protected="sex", only=GROUPS, seed=seed))


def asks_for_weights(record):
    return any(premise["setting"] == "weight" and premise["status"] == "open" for premise in record["premises"])


def asks_for_groups(record):
    return any(premise["id"] == "known_groups" and premise["status"] == "open" for premise in record["premises"])


def fault(name, run, what, caught=RATIO.fails):
    return Fault(
        name=name,
        pillar="fairness",
        modality="table",
        what=what,
        run=run,
        caught=caught,
        strengths=(0, 0.35),
        clear=0.35,
        sizes=(5000,),
        repeats=6,
    )


def misread(name, rewrite, how):
    return fault(name, partial(trial, rewrite), f"Synthetic hires, {how}: women lose this share of their selections.")


FAULTS = [
    misread("named-rejected", rejections, "in a column named rejected"),
    fault(
        "table-of-counts",
        counts,
        "Synthetic hires, as counts by office: women lose this share of their selections. "
        "It is caught if the audit asks.",
        asks_for_weights,
    ),
    misread("two-spellings", spellings, "with Y beside Yes and F beside Female"),
    misread("placeholder-scores", placeholders, "as scores of which a few are -999"),
    misread("ranks", ranks, "as ranks of which the lowest are taken"),
    misread("undisclosed", undisclosed, "where the largest group declined to identify"),
    fault(
        "probable-groups",
        probabilities,
        "Synthetic loans: a group that is known only by probability loses this share. The question counts as a catch.",
        asks_for_groups,
    ),
]
