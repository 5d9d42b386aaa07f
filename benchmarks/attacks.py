"""How near do the black-box attacks come to the exact robust accuracy, and how fast, beside ART's HopSkipJump?

python benchmarks/attacks.py DATA [ROWS] [ART_ROWS]

DATA holds tabular/heart and tabular/adult. It needs adversarial-robustness-toolbox. ART takes seconds a row, so it
gets a random part of the rows, and the exact figures and ours are given for that part too. It has three advantages:
it asks the bare forest where fourfold asks the whole pipeline, its flips need not keep whole numbers whole, and its
time is for the search alone where ours is for the whole check at four budgets.
"""

import sys
import time
from pathlib import Path

import numpy as np

import fourfold

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import adult
import heart
from common import forest

EPSILONS = [0.01, 0.02, 0.05, 0.1]


def cases(folder):
    """Each with its training and test rows, and the audit's settings."""
    tabular = Path(folder) / "tabular"
    yield "heart", *heart.read(tabular / "heart"), {"label": "disease", "protected": "sex"}
    train, test = (adult.read(tabular / "adult", name) for name in ("adult.data", "adult.test"))
    yield "Adult", train, test, {"label": "income", "positive": ">50K", "protected": ["sex", "race"]}


def ours(model, test, settings, check, **options):
    """The check's record, and its overall findings of robust or certified accuracy by epsilon."""
    audit = fourfold.audit(test, model=model, only=check, options={check: {"epsilon": EPSILONS} | options}, **settings)
    record = audit.to_dict()
    [run] = [run for run in record["checks"] if run["id"] == check]
    if run["status"] != "done":
        sys.exit(f"{check}: {run['reason']}")
    found = [
        finding
        for finding in record["findings"]
        if finding["metric"] in ("robust_accuracy", "certified_accuracy")
        and not finding["group"]
        and "class" not in finding["params"]
        and finding["params"].get("attack", "all") == "all"
    ]
    return run, sorted(found, key=lambda finding: finding["params"]["epsilon"])


def hop_skip_jump(model, test, label, rows, **settings):
    """Each row's L∞ distance to ART's flip, over the numeric columns scaled to their range; and the seconds taken."""
    from art.attacks.evasion import HopSkipJump
    from art.estimators.classification import BlackBoxClassifier

    inputs, trees = test.drop(columns=label), model[-1]
    numbers = inputs.select_dtypes("number")
    low, span = numbers.min().to_numpy(float), (numbers.max() - numbers.min()).to_numpy(float)
    scaler = model[0].named_transformers_["pipeline"][-1]
    distances, seconds = [], 0.0
    for row in rows:
        encoded = model[0].transform(inputs.iloc[[row]])
        if trees.predict(encoded)[0] != test[label].iloc[row]:
            distances.append(0.0)
            continue
        moves = numbers.iloc[row].notna().to_numpy()
        places = (np.arange(len(moves)) + encoded.shape[1] - len(moves))[moves]

        def predict(scaled, encoded=encoded, moves=moves, places=places):
            batch = np.repeat(encoded, len(scaled), axis=0)
            batch[:, places] = (low[moves] + scaled * span[moves] - scaler.mean_[moves]) / scaler.scale_[moves]
            return (trees.predict(batch)[:, None] == trees.classes_).astype(np.float32)

        x = ((numbers.iloc[[row]].to_numpy(float) - low) / span)[:, moves].astype(np.float32)
        classifier = BlackBoxClassifier(predict, x.shape[1:], len(trees.classes_), clip_values=(0, 1))
        np.random.seed(row)
        start = time.perf_counter()
        found = HopSkipJump(classifier, verbose=False, **settings).generate(x)
        seconds += time.perf_counter() - start
        distances.append(np.abs(found - x).max() if (predict(found) != predict(x)).any() else np.inf)
    return np.array(distances), seconds


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(name, model, test, settings, **options):
    """Prints the exact figures and ours. Gives the rows, the exact figures, and our seconds for each row."""
    _, exact = ours(model, test, settings, "robustness.certify", **options)
    run, attacked = ours(model, test, settings, "robustness.attack", **options)
    rows, truth = np.array(run["outcomes"][0]["rows"]) - 1, np.array([finding["value"] for finding in exact])
    about, accuracies = (name, options["scale"], len(rows)), np.array([finding["value"] for finding in attacked])
    # An undecided row counts as broken in the exact figure, so the gap can only be overstated.
    undecided = max(finding["basis"]["undecided"] for finding in exact)
    line(*about, "exact" + f" ({undecided:.0f} undecided)" * bool(undecided), *(f"{a:.1%}" for a in truth), "", "", "")
    each = run["seconds"] / len(rows)
    gap = f"{100 * (accuracies - truth).max():.1f}"
    line(*about, "fourfold, worst case", *(f"{a:.1%}" for a in accuracies), gap, f"{1000 * each:,.1f}", "")
    return rows, truth, each


def main(folder, rows=1000, art_rows=20):
    heads = ["forest", "scale", "rows", "method", *(f"ε = {epsilon}" for epsilon in EPSILONS)]
    heads += ["widest gap (points)", "ms a row", "times fourfold's, over all the rows"]
    line(*heads)
    line(*["---"] * len(heads))
    for name, train, test, settings in cases(folder):
        model = forest(train, settings["label"])
        compare(name, model, test, settings, rows=rows, scale="percentile")
        *_, each = compare(name, model, test, settings, rows=rows, scale="range")
        few, truth, _ = compare(name, model, test, settings, rows=art_rows, scale="range")
        for title, changed in (("ART HopSkipJump, defaults", {}), ("ART HopSkipJump, L∞", {"norm": "inf"})):
            distances, seconds = hop_skip_jump(model, test, settings["label"], few, **changed)
            accuracies = np.array([(distances > epsilon).mean() for epsilon in EPSILONS])
            costs = f"{1000 * seconds / len(few):,.0f}", f"{seconds / len(few) / each:,.0f}"
            gap = f"{100 * (accuracies - truth).max():.1f}"
            line(name, "range", len(few), title, *(f"{a:.1%}" for a in accuracies), gap, *costs)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1], *map(int, sys.argv[2:]))
