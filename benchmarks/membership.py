"""Membership inference on a forest trained on UCI Adult, against the Adversarial Robustness Toolbox (ART).

Each of ART's black-box attackers is told the membership of half of the rows and scored on the other half; its shadow
attack is given the training recipe, as fourfold is.
"""

import warnings
from itertools import product

import numpy as np
import torch
from art.attacks.inference.membership_inference import (
    MembershipInferenceBlackBox,
    MembershipInferenceBlackBoxRuleBased,
    ShadowModels,
)
from art.estimators.classification.scikitlearn import ScikitlearnRandomForestClassifier
from harness import census, done
from results import row, target
from sklearn.metrics import roc_auc_score, roc_curve

import fourfold

FPRS = {"tpr_at_1pct_fpr": 0.01, "tpr_at_0.1pct_fpr": 0.001}


class Forest(ScikitlearnRandomForestClassifier):
    """ART has no loss for a forest, and half of its attackers need one."""

    def compute_loss(self, x, y, **kwargs):
        chances = self.predict(x)
        truth = y.argmax(axis=1) if y.ndim == 2 and y.shape[1] > 1 else y.ravel().astype(int)
        return -np.log(chances[np.arange(len(x)), truth].clip(1e-12))


def ours(model, train, test):
    audit = fourfold.audit(test, model=model, train=train, label="income", positive=">50K", only="privacy.membership")
    found = {}
    for finding in done(audit, "privacy.membership")[1]:
        if not finding["group"] and list(finding["params"]) == ["attack"]:
            found.setdefault(finding["params"]["attack"], {})[finding["metric"]] = finding["value"]
    return found


def measure(members, others):
    scores, member = np.ravel(np.concatenate([members, others])), np.repeat([1, 0], [len(members), len(others)])
    fpr, tpr, _ = roc_curve(member, scores, drop_intermediate=False)
    return {"auc": roc_auc_score(member, scores)} | {name: tpr[fpr <= most].max() for name, most in FPRS.items()}


def art(model, train, test):
    """Yields each attack's name and results."""
    victim, rng = Forest(model[-1]), np.random.default_rng(0)
    each = min(len(test) // 2, len(train) // 2)
    sides = []
    for table in (train, test):
        rows = table.iloc[rng.permutation(len(table))[: 2 * each]]
        sides.append((model[:-1].transform(rows.drop(columns="income")), (rows["income"] == ">50K").to_numpy(int)))
    known = [part[:each] for side in sides for part in side]
    asked = [(x[each:], y[each:]) for x, y in sides]

    def attack_with(attack):
        return measure(*(attack.infer(x, y, probabilities=True) for x, y in asked))

    yield "rule-based", measure(*(MembershipInferenceBlackBoxRuleBased(victim).infer(x, y) for x, y in asked))
    for attacker, signal in product(("nn", "rf", "gb", "lr"), ("prediction", "loss")):
        attack = MembershipInferenceBlackBox(victim, input_type=signal, attack_model_type=attacker)
        attack.fit(*known)
        yield f"black-box {attacker}, on the {signal}", attack_with(attack)

    shadows = ShadowModels(victim, num_shadow_models=3, random_state=0)
    x, y = np.concatenate(known[::2]), np.concatenate(known[1::2])
    (x_in, y_in, said_in), (x_out, y_out, said_out) = shadows.generate_shadow_dataset(x, np.eye(2)[y])
    attack = MembershipInferenceBlackBox(victim, attack_model_type="rf")
    attack.fit(x_in, y_in, x_out, y_out, said_in, said_out)
    yield "shadow models", attack_with(attack)


def run(smoke):
    from common import forest

    warnings.simplefilter("ignore")
    # ART's attackers draw from the global generators.
    np.random.seed(0)
    torch.manual_seed(0)
    train, test = (rows[: 400 if smoke else None] for rows in census())
    model, best = forest(train, "income"), {}
    for tool, attacks in (("fourfold", ours(model, train, test).items()), ("ART", art(model, train, test))):
        for attack, found in attacks:
            best[tool] = max(best.get(tool, 0), found["tpr_at_1pct_fpr"] or 0)
            rates = {
                f"TPR at {100 * fpr:g}% FPR": "too few rows" if found[name] is None else f"{found[name]:.1%}"
                for name, fpr in FPRS.items()
            }
            cells = {"tool": tool, "attack": attack, "AUC": f"{found['auc']:.3f}"}
            yield row("Membership attacks on the Adult forest", cells | rates)
    yield target("Members exposed at 1% FPR: times ART's best", best["fourfold"] / best["ART"], least=5)
