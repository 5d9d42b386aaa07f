"""Audits planted faults and their clean twins, and prints how often the verdict is wrong."""

import argparse
import os
import sys

# Before NumPy loads: one thread a process, so that CPU seconds are work and not waiting.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1", "FOURFOLD_CACHE": "off"}

from . import studies, tables, trials
from .fault import DATA

PAGES = [trials.HERE.parents[1] / "docs" / name for name in ("trust.md", "trust-tables.md")]


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trust", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PILLAR|FAULT|STUDY", help="by default, all")
    parser.add_argument("--repeats", type=int, help="trials for each strength and size, in place of each fault's own")
    parser.add_argument("--times", type=float, default=1, help="multiplies each fault's own repeats")
    parser.add_argument("--again", action="store_true", help="forget the kept trials of these faults first")
    parser.add_argument("--jobs", type=int, default=2, help="processes (2)")
    parser.add_argument("--detail", action="store_true", help="also print every strength, size and metric")
    parser.add_argument("--write", action="store_true", help="put the tables into docs/trust.md and trust-tables.md")
    asked = parser.parse_args()
    known = [*trials.declared(), *studies.declared()]
    if strangers := set(asked.names) - {*trials.PILLARS, *known}:
        parser.error(f"{', '.join(sorted(strangers))}: name a pillar, or one of {', '.join(known)}")
    if min(asked.jobs, asked.times, 1 if asked.repeats is None else asked.repeats) <= 0:
        parser.error("--jobs, --times and --repeats must be above 0")
    if asked.write and asked.names:
        parser.error("--write is for all the faults; name none")
    if not DATA.is_dir():
        parser.error(f"the data sets are not in {DATA}; set FOURFOLD_DATA to their folder (see docs/trust.md)")
    return asked


def main():
    asked = arguments()
    faults = [f for f in trials.declared().values() if not asked.names or {f.name, f.pillar} & set(asked.names)]
    plans = {fault.name: trials.planned(fault, asked.repeats, asked.times) for fault in faults}
    for name in plans if asked.again else ():
        trials.forget(name)
    broken = trials.run(plans, asked.jobs)

    kept = {name: trials.kept(name) for name in plans}
    found = [(f, [kept[f.name][trial] for trial in plans[f.name]]) for f in faults if f.name not in broken]
    detail = [tables.cells(found)] if asked.detail else []
    parts = [tables.faults(found), tables.peers(found), tables.metrics(found, not asked.detail), tables.costs(found)]
    if found:
        print(*detail, *parts, tables.targets(found), tables.crashes(found), sep="\n\n")
    wanted = [study for study in studies.declared().values() if not asked.names or study.name in asked.names]
    studied = [(study, studies.figures(study, asked.again)) for study in wanted]
    print(f"\n{tables.studies(studied)}")
    if stale := sum(line["code"] != trials.code() for _, lines in found for line in lines):
        print(f"\n{stale:,} of these trials were kept from before the code changed; --again runs them anew.")
    if broken:
        sys.exit(f"These faults broke, and are in no table: {', '.join(sorted(broken))}.")
    for page in PAGES if asked.write else ():
        page.write_text(tables.fill(page.read_text(encoding="utf-8"), found, studied), encoding="utf-8")


if __name__ == "__main__":
    main()
