"""Whole audits from the command line, each in a fresh process, from Python's start to the written report."""

import json
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import DISTILBERT, RESNET, Timing, apart, census, joined, pretrained, real
from release import RELEASE, current_source, release_source
from results import AUDITS, duration, growth, race, row, target

COMMAND = """
sys.path.insert(0, sys.argv[1])
import model_clock
found = model_clock.command(*sys.argv[2:])
assert sys.modules["fourfold"].__file__.startswith(sys.path[0])
"""
FAIRLEARN = """
import pandas as pd
from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate, selection_rate
table = pd.read_csv(sys.argv[1])
metrics = {"selected": selection_rate, "false positives": false_positive_rate, "false negatives": false_negative_rate}
truth, decided, groups = table["two_year_recid"], table["decile_score"] >= 5, table[["race", "sex"]]
print(MetricFrame(metrics=metrics, y_true=truth, y_pred=decided, sensitive_features=groups).by_group)
found = None
"""
CENSUS = ["--label", "income", "--positive", ">50K", "--protected", "sex,race"]
COMPAS = ["--label", "two_year_recid", "--score", "decile_score", "--threshold", "5", "--protected", "race,sex"]
QUICK = ["--effort", "quick"]


class Ran(NamedTuple):
    """What one run of the command did."""

    in_model: float
    in_checks: float
    """The seconds during which any check was running."""
    record: dict

    @property
    def checks(self):
        return [run for run in self.record["checks"] if run["status"] == "done"]

    def overall(self, check, metric, **params):
        """Return a metric's findings for all the rows together."""
        return [
            finding
            for finding in self.record["findings"]
            if (finding["check"], finding["metric"]) == (check, metric)
            and not finding["group"]
            and "class" not in finding["params"]
            and params.items() <= finding["params"].items()
        ]

    def count(self, verdict):
        return sum(finding["verdict"] == verdict for finding in self.record["findings"])


def command(kind, *arguments, source=None):
    """Return the timing of this code's command, or of that in `source`. Its result is a `Ran`."""
    source = source or current_source()
    with TemporaryDirectory() as out:
        start = time.perf_counter()
        clocks, memory = apart(COMMAND, source, kind, *arguments, "--out", out)
        taken = time.perf_counter() - start
        record = json.loads(Path(out, "audit.json").read_text(encoding="utf-8"))
    return Timing([taken], memory, Ran(*clocks, record))


def beside_release(work, kind, *arguments, **limits):
    """Yield the rows of an audit that should be twice as fast as the release's, and return both sides' `Ran`."""
    ours = command(kind, *arguments)
    yield from described(work, ours, **limits)
    theirs = command(kind, *arguments, source=release_source())
    yield from race(work, ours, RELEASE, theirs, faster=2)
    return ours.result, theirs.result


def as_decided(work, ours, theirs):
    """Return the target that speed has left no more gates undecided than the release left."""
    what = f"{work}: inconclusive gates, against {RELEASE}'s"
    return target(what, ours.count("inconclusive"), most=theirs.count("inconclusive"), form="{:,}")


def described(work, timing, most_seconds=None, most_outside=None):
    [taken] = timing.seconds
    inside = timing.result.in_model
    checks = timing.result.checks
    longest = sorted(checks, key=lambda run: -run["seconds"])[:2]
    yield row(
        AUDITS,
        {
            "audit": work,
            "checks": len(checks),
            "time": duration(taken),
            "outside the model": f"{1 - inside / taken:.0%}",
            "start, loading and report": duration(taken - timing.result.in_checks),
            "longest checks": "; ".join(f"`{run['id']}`, {duration(run['seconds'])}" for run in longest),
            "peak MB": f"{timing.memory:,.0f}",
        },
    )
    if most_seconds:
        yield target(f"{work}: time", taken, most=most_seconds, form="{:.0f} s")
    if most_outside:
        yield target(f"{work}: time outside the model", 1 - inside / taken, most=most_outside, form="{:.1%}")


def saved_forest(folder, train):
    import skops.io
    from common import forest

    model, rows = Path(folder, "model.skops"), Path(folder, "train.csv")
    skops.io.dump(forest(train, "income"), model, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    train.to_csv(rows, index=False)
    return ["--model", model, "--train", rows]


def compas(smoke):
    """Every check that needs no model. The two sides take turns, and each is timed from Python's start."""
    data = real("tabular", "compas", "compas-scores-two-years.csv")
    less = [*QUICK, "--only", "fairness.groups"] * smoke
    ours = []
    theirs = []
    for _ in range(1 if smoke else 3):
        ours.append(command("none", "audit", data, *COMPAS, *less))
        start = time.perf_counter()
        _, memory = apart(FAIRLEARN, data)
        theirs.append(Timing([time.perf_counter() - start], memory))
    work = "COMPAS decisions, command to report"
    yield from described(work, ours[-1])
    yield from race(work, joined(ours), "a script of three fairlearn metrics", joined(theirs), within=2)


def table(smoke):
    """As examples/adult.py. The attacks are set against the certificates on the rows that both examined."""
    train, test = (rows[: 300 if smoke else None] for rows in census())
    few = ["--set", "robustness.attack.rows=10", "--set", "privacy.membership.methods=rmia"]
    less = [*QUICK, *few, "--only", "privacy.membership,robustness.attack,robustness.certify"] * smoke
    work = "The Adult forest, standard effort"
    with TemporaryDirectory() as folder:
        test.to_csv(data := Path(folder, "test.csv"), index=False)
        arguments = ["audit", data, *saved_forest(folder, train), *CENSUS, *less]
        ours, _ = yield from beside_release(work, "forest", *arguments, most_seconds=60)
    [exposed] = ours.overall("privacy.membership", "tpr_at_1pct_fpr", attack="rmia")
    yield target(f"{work}: members that RMIA exposes at 1% FPR", exposed["value"] or 0, least=0.11, form="{:.1%}")
    yield target(f"{work}: attacks' points above the exact robust accuracy", above_exact(ours), most=2, form="{:.1f}")


def above_exact(ran):
    """Return the most points, at any budget, by which more rows withstood the attacks than are proven robust."""
    robust = {}
    for run in ran.checks:
        for outcomes in run["outcomes"]:
            if run["id"] in ("robustness.attack", "robustness.certify") and outcomes["metric"] == "robust":
                by_row = dict(zip(outcomes["rows"], outcomes["values"], strict=True))
                robust.setdefault(outcomes["params"]["epsilon"], []).append(by_row)
    gaps = [
        np.mean([(attacked[number] or 0) - (proven[number] or 0) for number in attacked.keys() & proven.keys()])
        for attacked, proven in robust.values()
    ]
    return 100 * max(gaps)


def demo(smoke):
    less = [*QUICK, "--only", "performance,fairness.groups"] * smoke
    yield from described("`fourfold demo`", command("forest", "demo", *less), most_seconds=45)


def image(smoke):
    """As examples/imagenet.py."""
    photos = real("image", "imagenet")
    with TemporaryDirectory() as folder:
        pd.read_csv(photos / "labels.csv")[: 4 if smoke else None].to_csv(data := Path(folder, "y.csv"), index=False)
        roles = ["--image", "file", "--image-root", photos / "images_256.zip", "--label", "class_index"]
        less = ["--only", "performance"] * smoke
        arguments = ["audit", data, *roles, "--model", pretrained(RESNET), *QUICK, *less]
        work = "ResNet-50 on 200 photos, quick effort"
        sides = yield from beside_release(work, "network", *arguments, most_seconds=180, most_outside=0.2)
    yield as_decided(work, *sides)


def text(smoke):
    texts = real("text", "sst2")
    with TemporaryDirectory() as folder:
        data, train = Path(folder, "dev.csv"), Path(folder, "train.csv")
        for name, path in (("dev.csv", data), ("train.csv.gz", train)):
            pd.read_csv(texts / name).sample(8 if smoke else 300, random_state=0).to_csv(path, index=False)
        roles = ["--text", "sentence", "--label", "label", "--train", train]
        less = ["--only", "performance"] * smoke
        arguments = ["audit", data, *roles, "--model", pretrained(DISTILBERT), *QUICK, *less]
        work = "DistilBERT on 300 sentences, quick effort"
        sides = yield from beside_release(work, "network", *arguments, most_outside=0.2)
    yield as_decided(work, *sides)


def wide_table(folder, rows, columns):
    """Write training rows, audited rows and a logistic regression that leans on every column, and return the flags."""
    import skops.io
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    inputs = pd.DataFrame(rng.normal(size=(2 * rows, columns)).round(3)).add_prefix("x")
    weights = rng.normal(size=columns) / np.sqrt(1 + np.arange(columns))
    approved = (inputs @ weights + rng.normal(size=2 * rows) > 0).astype(int)
    people = pd.DataFrame({"sex": rng.choice(["female", "male"], 2 * rows), "approved": approved})
    table = pd.concat([inputs, people], axis=1)
    data, train, model = (Path(folder, name) for name in ("test.csv", "train.csv", "model.skops"))
    skops.io.dump(LogisticRegression(max_iter=200).fit(inputs[:rows], approved[:rows]), model)
    table[:rows].to_csv(train, index=False)
    table[rows:].to_csv(data, index=False)
    return [data, "--model", model, "--train", train, "--label", "approved", "--protected", "sex"]


def wide(smoke):
    """Every check at standard effort, on 1,000 audited rows."""
    less = [*QUICK, "--only", "performance.overall"] * smoke
    timings = []
    for columns, most_memory in ((300, 800), (3000, 2000)):
        with TemporaryDirectory() as folder:
            flags = wide_table(folder, *(100, columns // 100) if smoke else (1000, columns))
            timings.append(command("none", "audit", *flags, *less))
        yield target(f"{columns:,} columns: peak memory", timings[-1].memory, most=most_memory, form="{:,.0f} MB")
    small, large = timings
    yield growth("A standard audit of a linear model on 1,000 rows", "300 and 3,000 columns", small, large)
    yield target("Ten times the columns: times as long", large.seconds[0] / small.seconds[0], most=10)
    yield target("Ten times the columns: times the peak memory", large.memory / small.memory, most=10)


def brightness(images):
    """A model of images that costs next to nothing, so that fourfold's own growth shows."""
    return images[:, ::8, ::8].mean(axis=(1, 2, 3))


def shortness(texts):
    return np.array([100 / (100 + len(text)) for text in texts])


def photos_of(folder, count):
    from PIL import Image

    rng = np.random.default_rng(0)
    for at in range(count):
        patches = np.clip(rng.normal(110 + 35 * (at % 2), 60, (14, 14, 3)), 0, 255).astype(np.uint8)
        Image.fromarray(patches).resize((224, 224)).save(Path(folder, f"{at}.jpg"))
    table = pd.DataFrame({"file": [f"{at}.jpg" for at in range(count)], "label": np.arange(count) % 2})
    table.to_csv(path := Path(folder, "photos.csv"), index=False)
    return [path, "--image", "file", "--label", "label", "--model", "python:audits:brightness"]


def texts_of(folder, count):
    table = pd.read_csv(real("text", "sst2", "train.csv.gz")).sample(count, replace=True, random_state=0)
    table["sentence"] += [f" {at}" for at in range(count)]
    table.to_csv(path := Path(folder, "texts.csv"), index=False)
    return [path, "--text", "sentence", "--label", "label", "--model", "python:audits:shortness"]


def tenfold(smoke):
    """Every check at quick effort. Checks sample, so what grows is the reading and the first answers."""
    less = ["--only", "performance"] * smoke
    for what, make, size in (("images", photos_of, 200), ("texts", texts_of, 5000)):
        size, timings = 8 if smoke else size, []
        for count in (size, 10 * size):
            with TemporaryDirectory() as folder:
                timings.append(command("none", "audit", *make(folder, count), *QUICK, *less))
        yield growth(f"A quick audit of a trivial model of {what}", f"{size:,} and {10 * size:,} {what}", *timings)
        if what == "images":
            small, large = timings
            yield target("Ten times the images: times the peak memory", large.memory / small.memory, most=1.1)
