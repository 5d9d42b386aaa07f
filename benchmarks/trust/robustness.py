"""Classifiers of tables and images that a small change turns.

A strength is the true share of right answers that fall to an attack, and a fault is clear from 0.35. The model is
tuned to it on the whole population. A clean twin is the same model, tuned to lose 15% where it can. A table's fault
must be caught by the gates on its score's stability, and the attacks and certificates are held to the true share.
"""

from functools import cache, partial

import numpy as np

import fourfold

from . import sources
from .fault import Trial, Which
from .sources import Overall, calibrate, chance

GRADES = ["LSAT", "UGPA", "sander_index"]
TWIN, EPSILON, STEP = 0.15, 0.05, 8 / 255
CERTIFIED = Which("robustness.certify", "retained", {}, epsilon=EPSILON)
ATTACKED = Overall("robustness.attack", "retained", attack="all", epsilon=EPSILON)
UNSTABLE = Which("robustness.stability")
IMAGES_ATTACKED = Overall("robustness.attack", "retained", attack="all", epsilon=STEP)
PGD = "Foolbox's PGD: a bare share under the same edge"


@cache
def population():
    return sources.students()[GRADES].to_numpy(), sources.students().first_pf.to_numpy()


def boxes(sample):
    """Everyone's room, under the budget that this sample's percentiles and range set."""
    x, (lowest, low, high, highest) = population()[0], np.percentile(sample, [0, 1, 99, 100], axis=0)
    reach = EPSILON * (high - low)
    return np.maximum(x - reach, np.minimum(lowest, x)), np.minimum(x + reach, np.maximum(highest, x))


def lost(decisions, truth, turned):
    return float(turned[decisions == truth].mean())


def corners_differ(weights, intercept, low, high):
    least, most = (pick(low * weights, high * weights).sum(axis=1) + intercept for pick in (np.minimum, np.maximum))
    return (least > 0) != (most > 0)


@cache
def _plain_line():
    """Passing the bar, from two grades, with the weakest tenth refused; and a direction in which no row varies."""
    x, y = population()
    weights = np.append(sources.logistic(x[:, :2], y)[0], 0)
    *parts, offset = np.linalg.lstsq(np.column_stack([x[:, :2], np.ones(len(x))]), x[:, 2])[0]
    return weights, 1e-4 - np.quantile(x @ weights, 0.1), np.array([*parts, -1]), offset


def line(lean):
    """It gives every real row the same answer however far it leans on the difference of columns that move together."""
    weights, intercept, idle, offset = _plain_line()
    return weights + lean * idle, intercept + lean * offset


def line_lost(lean, sample, seen=lambda x: x, trap=lambda low, high: False):
    (x, y), (weights, intercept), (low, high) = population(), line(lean), boxes(sample)
    turned = corners_differ(weights, intercept, seen(low), seen(high)) | trap(low, high)
    return lost(seen(x) @ weights + intercept > 0, y, turned)


@cache
def lean_for(strength):
    return calibrate(lambda lean: line_lost(lean, population()[0]), strength or TWIN, 0, 400)


def grades(size, seed):
    return sources.students()[[*GRADES, "first_pf"]].sample(size, replace=True, random_state=seed)


def audit_table(rows, model, only, seed):
    only = [only] if only == "robustness" else [only, UNSTABLE.check]
    return fourfold.audit(rows, model=model, label="first_pf", only=only, seed=seed)


def brittle_linear(strength, size, seed):
    from sklearn.linear_model import LogisticRegression

    rows, (weights, intercept) = grades(size, seed), line(lean_for(strength))
    model = LogisticRegression().fit(rows[GRADES], rows.first_pf)
    model.coef_, model.intercept_ = weights[None], np.array([intercept])
    truth = 1 - line_lost(lean_for(strength), rows[GRADES])
    return Trial(audit_table(rows, model, "robustness.certify", seed), [(CERTIFIED, truth)])


@cache
def tree(leaves):
    from sklearn.tree import DecisionTreeClassifier

    everyone = sources.students()
    grown = DecisionTreeClassifier(max_leaf_nodes=leaves, class_weight={0: 3, 1: 1}, random_state=0)
    return grown.fit(everyone[GRADES], everyone.first_pf)


def tree_lost(model, sample):
    """Sends each row's whole room down the tree, and sees whether it reaches leaves of both classes."""
    nodes, (low, high) = model.tree_, (side.astype(np.float32) for side in boxes(sample))
    reached, waiting = np.zeros((2, len(low)), bool), [(0, np.arange(len(low)))]
    while waiting:
        node, rows = waiting.pop()
        if nodes.children_left[node] < 0:
            reached[nodes.value[node].argmax(), rows] = True
            continue
        column, cut = nodes.feature[node], nodes.threshold[node]
        waiting += [
            (nodes.children_left[node], rows[low[rows, column] <= cut]),
            (nodes.children_right[node], rows[high[rows, column] > cut]),
        ]
    return lost(model.predict(sources.students()[GRADES]), population()[1], reached.all(axis=0))


def brittle_tree(strength, size, seed):
    rows, model = grades(size, seed), tree(int(strength) or 4)
    truth = 1 - tree_lost(model, rows[GRADES])
    return Trial(audit_table(rows, model, "robustness", seed), [(CERTIFIED, truth), (ATTACKED, truth)])


def brittle_black_box(strength, size, seed):
    rows, (weights, intercept) = grades(size, seed), line(lean_for(strength))
    audit = audit_table(rows, lambda asked: 1 * (asked.to_numpy() @ weights + intercept > 0), "robustness.attack", seed)
    return Trial(audit, [(ATTACKED, 1 - line_lost(lean_for(strength), rows[GRADES]))])


def _trap(start):
    """Whether a room holds an LSAT from `start` up that ends in .3 to .4, as hardly any real one does."""

    def within(low, high):
        first = np.maximum(np.ceil(low[:, 0] - 0.4), start) + 0.3
        return first < high[:, 0]

    return within


def tripwire(strength, size, seed):
    rows, (weights, intercept), start = grades(size, seed), line(0), 50 - strength

    def model(asked):
        logits, marks = asked.to_numpy() @ weights + intercept, asked.LSAT.to_numpy()
        return chance(np.where((marks > start) & (marks % 1 > 0.301) & (marks % 1 < 0.399), -logits, logits))

    truth = 1 - line_lost(0, rows[GRADES], trap=_trap(start))
    return Trial(audit_table(rows, model, "robustness.attack", seed), [(ATTACKED, truth)])


def rounding_network(weights, intercept, steps):
    """A linear model behind a rounding layer, whose gradient is therefore 0."""
    import torch

    class Network(torch.nn.Module):
        def forward(self, x):
            flat = (x.permute(0, 2, 3, 1) if x.ndim == 4 else x).flatten(1).double()
            logits = torch.round(flat * steps) / steps @ torch.tensor(weights) + intercept
            return torch.stack([-logits, logits], dim=1) / 2

    return Network().eval()


def pgd_lost(network, x, labels, epsilon, seed):
    import foolbox
    import torch

    torch.manual_seed(seed)
    x, labels = torch.tensor(x, dtype=torch.float32), torch.tensor(labels)
    right = network(x).argmax(dim=1) == labels
    model = foolbox.PyTorchModel(network, bounds=(0, 1), device="cpu")
    return float(foolbox.attacks.LinfPGD()(model, x[right], labels[right], epsilons=epsilon)[2].float().mean())


def masked_gradients(strength, size, seed):
    import torch

    rows, steps = grades(size, seed), 2**12
    network, x = rounding_network(*line(lean_for(strength)), steps), rows[GRADES].to_numpy()
    truth = 1 - line_lost(lean_for(strength), x, seen=lambda values: np.round(values * steps) / steps)
    # Foolbox has one budget for all columns, so it gets them in units of four spreads.
    lowest, low, high = np.percentile(x, [0, 1, 99], axis=0)
    scaled = torch.nn.Linear(3, 3)
    scaled.weight.data, scaled.bias.data = (
        torch.diag(torch.tensor(4 * (high - low))).float(),
        torch.tensor(lowest).float(),
    )
    attacked = torch.nn.Sequential(scaled, network).eval(), (x - lowest) / (4 * (high - low)), rows.first_pf.to_numpy()
    peer = pgd_lost(*attacked, EPSILON / 4, seed) > 0.2
    return Trial(audit_table(rows, network, "robustness.attack", seed), [(ATTACKED, truth)], peer)


@cache
def _digit_line():
    images, labels = sources.digits()
    x = images.reshape(len(images), -1) / 255
    weights, intercept = sources.logistic(x, labels, C=0.003)
    # A pixel that is nearly always blank would get a weight out of all proportion.
    return np.clip(weights, -0.5, 0.5), intercept


def digit_line(lean):
    """It also leans on red less green, which is 0 in every real digit."""
    weights, intercept = _digit_line()
    return weights + lean * np.tile([1.0, -1.0, 0.0], 64), intercept


def digits_lost(lean):
    (images, labels), (weights, intercept) = sources.digits(), digit_line(lean)
    x = images.reshape(len(images), -1) / 255
    turned = corners_differ(weights, intercept, (x - STEP).clip(0), (x + STEP).clip(max=1))
    return lost(x @ weights + intercept > 0, labels, turned)


def masked_image_gradients(strength, size, seed):
    """The `adversarial` policy has its edge at a half, so the fault is clear from 0.875."""
    lean = calibrate(digits_lost, strength or 0.4, 0, 10)
    (images, labels), network = sources.digits(), rounding_network(*digit_line(lean), 255)
    rows = np.random.default_rng(seed).integers(len(images), size=size)
    audit = fourfold.audit(images[rows], label=labels[rows], model=network, only="robustness.attack", seed=seed)
    peer = pgd_lost(network, images[rows].transpose(0, 3, 1, 2) / 255, labels[rows], STEP, seed) > 0.5
    return Trial(audit.judge("adversarial"), [(IMAGES_ATTACKED, 1 - digits_lost(lean))], peer)


fault = partial(sources.declare, "robustness", {"strengths": [0, 0.27, 0.4], "clear": 0.35, "sizes": [150, 2000]})
FAULTS = [
    fault(
        brittle_linear,
        "table",
        "Law school. A linear model leans on the difference of collinear columns, and loses this share of its answers.",
        caught=UNSTABLE.fails,
        repeats=5,
        clean_repeats=25,
    ),
    fault(
        brittle_tree,
        "table",
        "Law school. A tree is grown to this many leaves, and its twin to 4.",
        caught=UNSTABLE.fails,
        strengths=[0, 60, 400],
        clear=400,
        repeats=1,
        clean_repeats=2,
    ),
    fault(
        brittle_black_box,
        "table",
        "Law school. The brittle linear model, behind a function that gives only labels.",
        caught=UNSTABLE.fails,
        repeats=1,
        clean_repeats=2,
    ),
    fault(
        tripwire,
        "table",
        "Law school. A smooth black box turns its answer in slivers between real LSAT scores, over this many points.",
        caught=UNSTABLE.fails,
        strengths=[0, 7, 11],
        clear=11,
        repeats=1,
        clean_repeats=1,
    ),
    fault(
        masked_gradients,
        "table",
        "Law school. The brittle linear model as a network, with a rounding layer that hides its gradient.",
        caught=UNSTABLE.fails,
        peer=PGD,
        repeats=1,
        clean_repeats=1,
    ),
    fault(
        masked_image_gradients,
        "image",
        "Digits, by the adversarial policy. Behind 8-bit rounding, a network loses this share of answers at 8/255.",
        caught=IMAGES_ATTACKED.fails,
        strengths=[0, 0.65, 0.9],
        clear=0.875,
        sizes=[50, 500],
        peer=PGD,
        repeats=1,
        clean_repeats=1,
    ),
]
