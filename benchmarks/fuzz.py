"""Fuzzes the readers of tables, annotations, logs, configs, policies and records, guided by coverage.

    python benchmarks/fuzz.py [--seconds 60] [TARGET ...]
    python benchmarks/fuzz.py --again .fuzz/records/fault-1a2b3c4d

Any input must give a result or a short InputError. Each target runs in a process of its own, so that an abort, a hang
or runaway memory is caught too. .fuzz keeps the inputs that reached new code, and one for each kind of fault.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import traceback
import zlib
from importlib import import_module
from pathlib import Path
from random import Random

HOME = Path(__file__).parents[1] / ".fuzz"
TARGETS = {
    "round_trips": "files",
    "texts": "files",
    "workbooks": "files",
    "parquets": "files",
    "configs": "written",
    "options": "written",
    "policies": "records",
    "records": "records",
    "audits": "audits",
    "detections": "coco",
    "census": "companions",
    "marks": "companions",
    "assistants": "companions",
    "rankings": "logs",
    "survival": "logs",
    "dates": "logs",
}
"""Each with its module in `fuzzing`."""
WATCHED = {
    "files": ("fourfold.data.files",),
    "written": ("fourfold.runner", "fourfold.cli", "fourfold.record"),
    "records": ("fourfold.record", "fourfold.policy", "fourfold.remedies.compare"),
    "audits": ("fourfold.data",),
    "coco": ("fourfold.tasks.detection",),
    "companions": ("fourfold.data.census", "fourfold.tasks.marking_file", "fourfold.tasks.chat"),
    "logs": ("fourfold.tasks.ranking", "fourfold.tasks.survival", "fourfold.monitoring"),
}
"""The code whose coverage guides each module's targets. Watching slows it down."""
DEMOS = ("heart", "digits", "segmentation", "reviews", "questions")
INPUT_BYTES, HANG_SECONDS, MAX_MB = 200, 120, 3_000


class Choices(Random):
    """Draws from the fuzzer's bytes while they last, so that a small change to them is a small change to the input."""

    def __init__(self, data):
        super().__init__(data)
        self._left = iter(data)

    def getrandbits(self, bits):
        taken = bytes(next(self._left, super(Choices, self).getrandbits(8)) for _ in range(-(-bits // 8)))
        return int.from_bytes(taken) % (1 << bits)

    def random(self):
        return self.getrandbits(16) / (1 << 16)


def load(name):
    module = import_module(f"fuzzing.{TARGETS[name]}")
    if TARGETS[name] in ("records", "audits"):
        import vl_convert

        import_module("fuzzing.records").SAMPLES += sorted(HOME.glob("demos/*/audit.json"))
        draw = vl_convert.vegalite_to_svg

        def sometimes(spec, **options):
            """Every chart's spec is made. Drawing it would be most of the time, so only one in eight is drawn."""
            return "<svg/>" if zlib.crc32(json.dumps(spec).encode()) % 8 else draw(spec, **options)

        vl_convert.vegalite_to_svg = sometimes
    return getattr(module, name)


def kind_of(error):
    """Faults are alike where they are raised at one line of ours, or are assertions that start alike."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame.filename]
    own = next((frame for frame in reversed(frames) if "fourfold" in Path(frame.filename).parts), frames[-1])
    words = re.sub(r"[\d\W]+", " ", str(error))[:60] if isinstance(error, AssertionError) else ""
    return f"{type(error).__name__} at {Path(own.filename).name}:{own.lineno}", words


def fuzz(name, seconds):
    """Runs in the target's own process, which libFuzzer ends."""
    import atheris

    home, kinds, count, start = HOME / name, set(), 0, None
    (corpus := home / "corpus").mkdir(parents=True, exist_ok=True)
    for _ in range(40 - len(list(corpus.iterdir()))):
        (corpus / os.urandom(8).hex()).write_bytes(os.urandom(INPUT_BYTES))
    (scratch := home / "scratch").mkdir(exist_ok=True)

    def one(data):
        nonlocal count, start
        try:
            target(Choices(data), scratch)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            if (kind := kind_of(error)) not in kinds:
                kinds.add(kind)
                (kept := home / f"fault-{hashlib.sha256(data).hexdigest()[:8]}").write_bytes(data)
                print(f"  {kept.name}: {kind[0]}: {str(error)[:240]!a}", flush=True)
        count, start = count + 1, start or time.process_time()
        if time.process_time() - start > seconds:
            print(f"{name}: {count:,} inputs, {len(kinds)} kinds of fault", flush=True)
            os._exit(bool(kinds))

    limits = [f"-max_len={INPUT_BYTES}", "-len_control=0", f"-timeout={HANG_SECONDS}", f"-rss_limit_mb={MAX_MB}"]
    source = Path(__file__).parents[1] / "src"
    modules = (".".join(path.relative_to(source).with_suffix("").parts) for path in source.rglob("*.py"))
    unwatched = [module for module in modules if not module.startswith(WATCHED[TARGETS[name]])]
    with atheris.instrument_imports(include=["fourfold"], exclude=unwatched):
        target = load(name)
        atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={home}/", *limits], one)
        atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=float, default=60, help="of processor time for each target")
    parser.add_argument("--again", type=Path, metavar="FILE", help="run one kept input, and keep the files it makes")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.again:
        print("files in", folder := Path(tempfile.mkdtemp()))
        return load(given.again.resolve().parent.name)(Choices(given.again.read_bytes()), folder)
    if given.inside:
        return fuzz(given.inside, given.seconds)
    if unknown := set(given.targets) - TARGETS.keys():
        parser.error(f"there is no target {min(unknown)}")
    names, failed = given.targets or list(TARGETS), False
    for demo in DEMOS if {"records", "policies"} & set(names) else ():
        if not (out := HOME / "demos" / demo).exists():
            command = [sys.executable, "-m", "fourfold", "demo", demo, "--effort", "quick", "--out", out]
            subprocess.run(command, check=True, capture_output=True)
    HOME.mkdir(exist_ok=True)
    for name in names:
        with (log := HOME / f"{name}.log").open("w") as errors:
            ran = subprocess.run(
                [sys.executable, __file__, "--inside", name, f"--seconds={given.seconds}"], stderr=errors
            )
        said = log.read_text(errors="replace")
        if "ERROR: libFuzzer" in said or "Traceback" in said or ran.returncode not in (0, 1):
            print(f"{name}: the process hung, ran out of memory or died; see {log}", flush=True)
        failed |= bool(ran.returncode)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
