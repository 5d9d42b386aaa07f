"""From the results that are kept to Markdown tables, for the terminal and for docs/figures.md."""

import json
import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

from results import COMMON, TARGETS

START, END = "<!-- The tables below are written by `make figures`. -->", "<!-- End of the tables. -->"


class Result(NamedTuple):
    rows: list[dict]
    machine: str | None
    problem: str | None


def machine():
    about = Path("/proc/cpuinfo").read_text()
    model, bf16 = re.search(r"model name\s*: (.*)", about), " with bf16" * ("bf16" in about)
    cores, python = len(os.sched_getaffinity(0)), platform.python_version()
    return f"{cores} cores of {model[1] if model else platform.machine()}{bf16}, Python {python}"


def read(path):
    entries = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    where, error = (next((entry[key] for entry in entries if key in entry), None) for key in ("machine", "error"))
    problem = " ".join(error.split()) if error else None if where else "it was stopped before its end"
    return Result([entry for entry in entries if "table" in entry], where, problem)


def table(rows):
    heads = list(dict.fromkeys(head for row in rows for head in row))
    cells = [heads, *([row.get(head, "") for head in heads] for row in rows)]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in own) + " |" for own in cells]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def markdown(results):
    tables, owners = {title: [] for title in COMMON}, {}
    for name, result in results.items():
        for row in result.rows:
            case = {"case": f"`{name}`"} if row["table"] in COMMON else {}
            tables.setdefault(row["table"], []).append(case | row["cells"])
            owners[row["table"]] = "" if case else f"Case `{name}`.\n\n"
    machines = sorted({result.machine for result in results.values() if result.machine})
    met = [row["met"] == "yes" for row in tables[TARGETS]]
    lead = [f"Measured on {'; '.join(machines)}."] * bool(machines)
    lead += [f"{sum(met)} of {len(met)} targets are met."] * bool(met)
    parts = [" ".join(lead)] * bool(lead)
    parts += [
        f"**Case `{name}` failed**, so some of its targets are unchecked: {result.problem}"
        for name, result in results.items()
        if result.problem
    ]
    return "\n\n".join(
        parts + [f"## {title}\n\n{owners[title]}{table(rows)}" for title, rows in tables.items() if rows]
    )


def rewrite(page, results):
    before, rest = page.read_text(encoding="utf-8").split(START)
    page.write_text(f"{before}{START}\n\n{markdown(results)}\n\n{END}{rest.split(END)[1]}", encoding="utf-8")
