"""Whole audits from the command line, each in a fresh process, from Python's start to the written report."""

import json
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import DISTILBERT, RESNET, Timing, apart, census, pretrained, real
from results import AUDITS, duration, growth, row, target

COMMAND = "import model_clock; found = model_clock.command(*sys.argv[1:])"
CENSUS = ["--label", "income", "--positive", ">50K", "--protected", "sex,race"]
QUICK = ["--effort", "quick"]


def command(kind, *arguments):
    """Its timing, whose result is the seconds inside the model and the checks that ran."""
    with TemporaryDirectory() as out:
        start = time.perf_counter()
        inside, memory = apart(COMMAND, kind, *arguments, "--out", out)
        taken, checks = time.perf_counter() - start, json.loads(Path(out, "audit.json").read_text())["checks"]
    return Timing([taken], memory, (inside, [run for run in checks if run["status"] == "done"]))


def described(work, timing, most_seconds=None, most_outside=None):
    [taken], (inside, checks) = timing.seconds, timing.result
    longest = sorted(checks, key=lambda run: -run["seconds"])[:2]
    yield row(
        AUDITS,
        {
            "audit": work,
            "checks": len(checks),
            "time": duration(taken),
            "outside the model": f"{1 - inside / taken:.0%}",
            "start, loading and report": duration(taken - sum(run["seconds"] for run in checks)),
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


def table(smoke):
    """As examples/adult.py."""
    train, test = (rows[: 300 if smoke else None] for rows in census())
    less = [*QUICK, "--only", "performance,fairness.groups"] * smoke
    with TemporaryDirectory() as folder:
        test.to_csv(data := Path(folder, "test.csv"), index=False)
        timing = command("forest", "audit", data, *saved_forest(folder, train), *CENSUS, *less)
    yield from described("The Adult forest, standard effort", timing, most_seconds=60)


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
        timing = command("network", "audit", data, *roles, "--model", pretrained(RESNET), *QUICK, *less)
    yield from described("ResNet-50 on 200 photos, quick effort", timing, most_seconds=180, most_outside=0.2)


def text(smoke):
    texts = real("text", "sst2")
    with TemporaryDirectory() as folder:
        data, train = Path(folder, "dev.csv"), Path(folder, "train.csv")
        for name, path in (("dev.csv", data), ("train.csv.gz", train)):
            pd.read_csv(texts / name).sample(8 if smoke else 300, random_state=0).to_csv(path, index=False)
        roles = ["--text", "sentence", "--label", "label", "--train", train]
        less = ["--only", "performance"] * smoke
        timing = command("network", "audit", data, *roles, "--model", pretrained(DISTILBERT), *QUICK, *less)
    yield from described("DistilBERT on 300 sentences, quick effort", timing, most_outside=0.2)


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
