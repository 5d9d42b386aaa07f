"""What a case measures with: time, peak memory, fresh processes, and the real data."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("FOURFOLD_DATA", ROOT.parent / "shared" / "data"))
RESNET, DISTILBERT = "microsoft/resnet-50", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

sys.path.append(str(ROOT / "examples"))


class Timing(NamedTuple):
    seconds: list[float]
    """Of each run."""
    memory: float
    """The process's peak during the runs, in MB, with its libraries and data."""
    result: Any = None
    """Of the last run."""

    def per(self, count):
        return self._replace(seconds=[each / count for each in self.seconds])


def timed(work, repeats=5, warm=True):
    """With `warm`, after a first run that pays for imports."""
    if warm:
        work()
    # Linux's way to start this process's peak afresh.
    Path("/proc/self/clear_refs").write_text("5")
    taken = []
    for _ in range(repeats):
        start, result = time.perf_counter(), work()
        taken.append(time.perf_counter() - start)
    return Timing(taken, peak(), result)


def joined(timings):
    """As the runs of one work. Its result is a list of theirs."""
    seconds, memory, results = zip(*timings, strict=True)
    return Timing([each for own in seconds for each in own], max(memory), list(results))


def peak():
    # ru_maxrss would start from the parent's.
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def apart(code, *arguments, python=sys.executable):
    """Runs code in a fresh process, which can import the benchmarks. Gives the `found` that it sets, and peak MB."""
    start = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
    ending = "\nimport harness, json\nprint('\\n' + json.dumps([found, harness.peak()]))"
    command = [python, "-c", start + code + ending, *map(str, arguments)]
    ran = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if ran.returncode:
        raise RuntimeError(f"a fresh process ended with status {ran.returncode}")
    return json.loads(ran.stdout.splitlines()[-1])


def real(*parts):
    if not (path := DATA.joinpath(*parts)).exists():
        raise FileNotFoundError(f"{path} is missing; set FOURFOLD_DATA to the folder that holds {Path(*parts)}")
    return path


def census():
    """UCI Adult's training and test rows."""
    from adult import read

    return tuple(read(real("tabular", "adult"), name) for name in ("adult.data", "adult.test"))


def pretrained(name):
    """A model's folder, downloaded before anything is timed."""
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=["*config.json", "tokenizer*", "vocab.txt", "*.safetensors"]))


def done(audit, check):
    """The check's entry in the record, and its findings. A check that did not run would look fast."""
    record = audit.to_dict()
    [run] = [run for run in record["checks"] if run["id"] == check]
    if run["status"] != "done":
        raise RuntimeError(f"{check}: {run['reason']}")
    return run, [finding for finding in record["findings"] if finding["check"] == check]
