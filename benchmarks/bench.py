"""The speed benchmark: each case in a process of its own, beside its peer, with its targets.

    python benchmarks/bench.py [CASE ...] [--smoke]
    python benchmarks/bench.py --figures

It needs Linux, a quiet machine, and the real data in $FOURFOLD_DATA or ../shared/data. Results are kept in .bench/ as
they come. The exit status is 1 if a case failed; a missed target is a result, and is shown as one.
"""

import argparse
import json
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from os import environ
from pathlib import Path
from typing import NamedTuple

import figures
from harness import ROOT
from peers import BESIDE, install, peer_python


class Case(NamedTuple):
    code: str
    """MODULE.FUNCTION: it takes `smoke`, and yields the rows of results.py."""
    about: str
    peers: tuple[str, ...] = ()
    timed: bool = True
    """A case that times nothing may run beside another."""


DEFAULT = {
    "audit-compas": Case("audits.compas", "a whole audit of COMPAS beside a fairlearn script"),
    "audit-table": Case("audits.table", "a whole audit of the Adult forest beside release 0.1.0"),
    "audit-image": Case("audits.image", "a quick audit of ResNet-50 beside release 0.1.0"),
    "audit-text": Case("audits.text", "a quick audit of DistilBERT beside release 0.1.0"),
    "audit-wide": Case("audits.wide", "whole audits of 300 and 3,000 columns"),
    "growth": Case("audits.tenfold", "whole audits of ten times the rows, images and texts"),
    "groups": Case("groups.run", "group fairness beside fairlearn, Aequitas and a count", (BESIDE, "aequitas")),
    "controls": Case("controls.run", "ten million rows with controls, beside the same without"),
    "contexts": Case("contexts.run", "hidden subgroups beside a count"),
    "attacks": Case("attacks.run", "attacks on forests beside the exact answer and ART", (BESIDE,)),
    "lime": Case("explanations.run", "LIME beside the lime package", (BESIDE,)),
    "image-attacks": Case("image_attacks.run", "PGD-40 beside Foolbox", (BESIDE,)),
    "image-explanations": Case("image_explanations.run", "the four metrics beside Quantus", (BESIDE,)),
    "text-attacks": Case("text_attacks.run", "DeepWordBug and PWWS beside TextAttack", ("textattack",)),
    "membership": Case("membership.run", "membership attacks beside ART's", (BESIDE,), timed=False),
    "contexts-found": Case("contexts.found", "the share of planted subgroups found", timed=False),
    "discrimination": Case("discrimination.run", "ADF beside random search", timed=False),
    "flips": Case("flips.memory", "FlipTest's memory on 100,000 rows", timed=False),
}
BY_NAME = {
    "demo": Case("audits.demo", "fourfold demo"),
    "logs": Case("logs.run", "a log of 200M rows on Dask"),
    "databases": Case("databases.run", "the client's memory on 10M rows in PostgreSQL", timed=False),
    "monitor-log": Case("monitoring.large_log", "three years of a log of 100M rows, beside one audit of it"),
    "monitor-peers": Case(
        "monitoring.beside_peers", "drift alarms beside Evidently's and NannyML's", ("evidently", "nannyml"), False
    ),
    "scans-labels": Case("scans.labels", "label suspects beside cleanlab's", ("cleanlab",), timed=False),
    "scans-images": Case("scans.images", "near copies of images beside cleanvision", ("cleanlab",), timed=False),
    "scans-personal": Case("scans.personal", "personal data beside Presidio", ("presidio",)),
    "scans-scale": Case("scans.scale", "the scans of a million texts and of 100,000 images"),
    "scans-overhead": Case("scans.overhead", "the time that the scans add to an ordinary audit"),
    "detection": Case("detection.run", "mAP with its intervals, beside pycocotools without any"),
    "gpu-attack": Case("gpu.attack", "on a GPU, PGD-40 on 512 images beside Foolbox"),
    "gpu-audit": Case("gpu.audit", "on a GPU, the device's busy share of an image audit, and its verdicts"),
    "workers": Case("workers.run", "two workers beside one"),
    "flips-maps": Case("flips.maps", "FlipTest's matchings beside POT's", (BESIDE,)),
    "flips-coverage": Case("flips.coverage", "how often FlipTest's intervals hold", timed=False),
    "contexts-power": Case("contexts.power", "subgroups of other sizes and gaps, and fair rules", timed=False),
    "comparisons": Case("comparisons.run", "false regressions in comparisons", timed=False),
    "mitigation": Case("mitigation.run", "mitigation on unseen rows, beside fairlearn", (BESIDE,), timed=False),
}
CASES = DEFAULT | BY_NAME
ONE_THREAD = {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


def measure(code, smoke, path):
    """In the case's own process. Each row is written at once, so that a failure loses none."""
    module, function = code.split(".")
    try:
        for row in getattr(import_module(module), function)(smoke):
            keep(path, row)
    except Exception as error:
        traceback.print_exc()
        keep(path, {"error": f"{type(error).__name__}: {error}"})


def keep(path, entry):
    with Path(path).open("a", encoding="utf-8") as file:
        print(json.dumps(entry), file=file)


def run(name, case, smoke, folder):
    path, log = folder / f"{name}.jsonl", folder / f"{name}.log"
    path.write_text("")
    try:
        for peer in case.peers:
            install(peer)
    except (OSError, subprocess.CalledProcessError) as error:
        keep(path, {"error": f"cannot install its peers: {error}"})
        return
    code = f"import bench; bench.measure({case.code!r}, {smoke}, {str(path)!r})"
    env = environ | {"PYTHONPATH": str(Path(__file__).parent)} | ({} if case.timed else ONE_THREAD)
    start = time.perf_counter()
    with log.open("w") as file:
        command = [peer_python(BESIDE) if BESIDE in case.peers else sys.executable, "-c", code]
        status = subprocess.run(command, env=env, stdout=file, stderr=file, check=False).returncode
    keep(path, {"error": f"its process ended with status {status}"} if status else {"machine": figures.machine()})
    problem = figures.read(path).problem
    said = f"failed: {problem}; see {log}" if problem else "done"
    print(f"{name}, {time.perf_counter() - start:.0f} s: {said}", file=sys.stderr, flush=True)


def run_all(cases, smoke, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, case in cases.items():
        if case.timed:
            run(name, case, smoke, folder)
    # One with peers at a time, since two must not install the same environment together.
    untimed = {name: case for name, case in cases.items() if not case.timed}
    lanes = [[name for name in untimed if bool(untimed[name].peers) == peers] for peers in (True, False)]
    with ThreadPoolExecutor(len(lanes)) as pool:
        list(pool.map(lambda lane: [run(name, untimed[name], smoke, folder) for name in lane], lanes))
    return {name: figures.read(folder / f"{name}.jsonl") for name in cases}


def main():
    listing = "\n".join(
        f"{title}:\n" + "".join(f"  {name:20}{case.about}\n" for name, case in cases.items())
        for title, cases in (("cases", DEFAULT), ("only by name", BY_NAME))
    )
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, to see that the cases run; kept apart")
    parser.add_argument("--figures", action="store_true", help="run nothing, and rewrite docs/figures.md's tables")
    given, folder = parser.parse_args(), ROOT / ".bench"
    if unknown := [name for name in given.cases if name not in CASES]:
        parser.error(f"no case {unknown[0]}; choose from {', '.join(CASES)}")
    if given.figures:
        if given.cases or given.smoke:
            parser.error("--figures takes every full-size result that is kept; give it alone")
        kept = {name: figures.read(path) for name in CASES if (path := folder / f"{name}.jsonl").exists()}
        if missing := [name for name in DEFAULT if name not in kept]:
            parser.error(f"the page would lose figures; first run: bench.py {' '.join(missing)}")
        return figures.rewrite(ROOT / "docs" / "figures.md", kept)
    cases = {name: CASES[name] for name in given.cases} or DEFAULT
    results = run_all(cases, given.smoke, folder / "smoke" if given.smoke else folder)
    print("At the smoke size, figures and targets mean nothing.\n\n" * given.smoke + figures.markdown(results))
    return int(any(result.problem for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
