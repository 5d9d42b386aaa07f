"""Runs the jobs that were written from the manual alone, and prints how many come out right, now and at first.

A job is a function `job_NAME(folder)` in a module here. Its docstring states the right answer, and it asserts that.
MODULE.json keeps what each job gave when it first ran, and an entry there is never changed.
"""

import argparse
import json
import pkgutil
import sys
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
RIGHT = "right"


def outcome(job):
    """Return "right", or what went wrong."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            job(Path(folder))
        except Exception as error:
            return f"{type(error).__name__}: {' '.join(str(error).replace(folder, '.').split())[:300]}"
    return RIGHT


def run(module, names):
    """Run a module's jobs, or those named, and return each one's first outcome and its present one."""
    kept = HERE / f"{module}.json"
    first = json.loads(kept.read_text("utf-8")) if kept.exists() else {}
    outcomes = []
    for name, job in list(vars(import_module(f"{__package__}.{module}")).items()):
        if name.startswith("job_") and (not names or {module, name} & names):
            now = outcome(job)
            outcomes.append((first.setdefault(name, now), now))
            kept.write_text(json.dumps(first, indent=1, ensure_ascii=False) + "\n", "utf-8")
            print(f"{module}.{name}: {now}", flush=True)
    return outcomes


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.unseen", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODULE|JOB", help="by default, all")
    names = set(parser.parse_args().names)
    modules = [module.name for module in pkgutil.iter_modules([str(HERE)]) if module.name != "__main__"]
    found = {module: outcomes for module in modules if (outcomes := run(module, names))}
    if not found:
        parser.error(f"there is no such job; the modules are {', '.join(modules)}")
    found["all"] = [pair for outcomes in found.values() for pair in outcomes]
    print("\n| area | jobs | right on the first run | right now |\n|---|---|---|---|")
    for module, outcomes in found.items():
        at_first, now = (column.count(RIGHT) for column in zip(*outcomes, strict=True))
        print(f"| {module} | {len(outcomes)} | {at_first} | {now} |")
    return int(any(now != RIGHT for _, now in found["all"]))


if __name__ == "__main__":
    sys.exit(main())
