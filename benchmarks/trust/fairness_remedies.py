"""Faults that show only after an audit: in a comparison, a mitigation, or judging again in the web app."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fourfold
from fourfold.api import Audit
from fourfold.web.pages.judging import judge_again

from .fault import Fault, Trial

GROUPS = {"protected": "group", "only": "performance,fairness.groups"}


@dataclass(frozen=True)
class Followed:
    """An audit, with whether the step that followed it pointed at the fault."""

    audit: fourfold.Audit
    caught: bool

    def to_dict(self):
        return self.audit.to_dict() | {"caught": self.caught}


def _rare_outcome(size, rng):
    died = rng.random(size) < 0.05
    flagged = rng.random(size) < np.where(died, 0.2, 0.02)
    return pd.DataFrame({"died": died * 1, "flagged": flagged, "group": rng.choice(["A", "B"], size)})


def _audit_scores(table, signal, rng):
    below = 0.4 * expit(signal * table["died"] + rng.normal(size=len(table)))
    scored = table.assign(risk=np.where(table["flagged"], 0.7, below))
    return fourfold.audit(scored, label="died", score="risk", threshold=0.5, **GROUPS)


def lost_auc(strength, size, seed):
    rng = np.random.default_rng(seed)
    table = _rare_outcome(size, rng)
    first, later = (_audit_scores(table, signal, rng) for signal in (1.25, 1.25 * (1 - strength)))
    return Trial(Followed(later, fourfold.compare(first, later).regressed))


def changed_rows(strength, size, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"hired": rng.integers(0, 2, size), "group": rng.choice(["A", "B"], size)})
    # The first of every ten rows stays, and a sample of the frame may hold only those.
    changed = (rng.random(size) < strength) & (np.arange(size) % 10 > 0)
    other = table.assign(hired=np.where(changed, 1 - table["hired"], table["hired"]))
    first, later = (fourfold.audit(frame, decision="hired", **GROUPS) for frame in (table, other))
    return Trial(Followed(later, not fourfold.compare(first, later).changes["paired"].any()))


def rejudged(strength, size, seed):
    rng = np.random.default_rng(seed)
    sex, group = rng.integers(0, 2, (2, 4 * size))
    selected = rng.random(4 * size) < np.where(sex == group, 0.6, 0.6 * (1 - strength))
    score = (selected + rng.random(4 * size)) / 2
    table = pd.DataFrame({"sex": np.array(["F", "M"])[sex], "group": np.array(["A", "B"])[group], "score": score})
    roles = {"score": "score", "threshold": 0.5, "favorable": 1, "protected": "sex,group", "only": "fairness.groups"}
    record = fourfold.audit(table, **roles)._record
    same, moved = (judge_again(record, {"threshold": [cut]}).record for cut in ("0.5", "0.52"))
    return Trial(Followed(Audit(same), same.verdict == "fail" and moved.verdict != "pass"))


def _borrowers(strength, size, rng):
    group = rng.integers(0, 2, size)
    debt = rng.normal(size=size) + strength * group
    default = rng.random(size) < expit(1.5 * debt - 2.5)
    return pd.DataFrame({"debt": debt, "group": np.array(["A", "B"])[group], "default": default * 1})


def low_cut_off(strength, size, seed):
    rng = np.random.default_rng(seed)
    train, test = (_borrowers(strength, 2 * size, rng) for _ in range(2))
    model = LogisticRegression().fit(train[["debt"]], train["default"])
    roles = {"label": "default", "threshold": 0.2, "target": "selection_rate_ratio", "effort": "standard"}
    done = fourfold.mitigate(test, model=model, train=train, methods="thresholds", seed=seed, **roles | GROUPS)
    flagged = (model.predict_proba(test[["debt"]])[:, 1] >= 0.2).mean()
    kept = done.model is not None and abs(done.model.predict(test).mean() - flagged) < 0.04
    return Trial(Followed(done.audits["original"], bool(kept)))


def _followed(name, run, what, strength, size, repeats, gated):
    return Fault(
        name=name,
        pillar="fairness",
        modality="table",
        what=what,
        run=run,
        caught=lambda record: record["caught"],
        strengths=(0, strength),
        clear=strength,
        sizes=(size,),
        repeats=repeats,
        gated=gated,
    )


FAULTS = [
    _followed(
        "lost-auc",
        lost_auc,
        "Two audits of a rare outcome with the same decisions: the later scores lose this share of their signal. "
        "Caught where `compare` finds a regression.",
        strength=1,
        size=4000,
        repeats=4,
        gated=False,
    ),
    _followed(
        "changed-rows",
        changed_rows,
        "Two audits of a frame in which this share of the rows changed. Caught where `compare` does not pair them.",
        strength=0.2,
        size=5000,
        repeats=4,
        gated=False,
    ),
    _followed(
        "judged-again",
        rejudged,
        "Two of four crossings are selected this share less often, and no whole group is. Caught where the web app "
        "still fails it at the same threshold, and gives no pass at another.",
        strength=0.5,
        size=2000,
        repeats=4,
        gated=True,
    ),
    _followed(
        "low-cut-off",
        low_cut_off,
        "A model of default is cut at 0.2, and one group's debt is this many deviations higher. Caught where "
        "`mitigate` chooses a remedy that flags about as many people.",
        strength=1.5,
        size=2000,
        repeats=2,
        gated=False,
    ),
]
