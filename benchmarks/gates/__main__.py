"""Audit four kinds of model on each real table, and write what the gates said into docs/gates.md."""

import argparse
import hashlib
import re
import tempfile
from collections import Counter
from pathlib import Path

import fourfold

from .audits import PILLARS, results
from .models import MODELS
from .tables import TABLES

PAGE = Path(__file__).parents[2] / "docs" / "gates.md"
METRICS = {"robustness": ("score_shift", "backtracking"), "explainability": ("reason_stability", "reason_coverage")}
WORDS = {"pass": "pass", "fail": "**fail**", "inconclusive": "inconclusive"}


def code_version():
    """Return a hash of the package and of this benchmark, so that results of other code are never reused."""
    folders = (Path(fourfold.__file__).parent, Path(__file__).parent)
    files = [file for folder in folders for file in sorted(folder.rglob("*")) if file.suffix in (".py", ".toml")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def name(table):
    return f"{table} (held out)" if TABLES[table].held_out else table


def verdict(standing):
    """Return the gates' own verdict, marked where an open premise keeps the audit from giving it."""
    return WORDS[standing["own"]] + ("†" if standing["awaits"] else "")


def counts(by_table):
    """Return a table of how often each kind of model passes, is inconclusive and fails."""
    rows = []
    for held_out in (False, True):
        tables = [models for table, models in by_table.items() if TABLES[table].held_out == held_out]
        for kind in MODELS if tables else ():
            row = [f"{len(tables)} {'held out' if held_out else 'used in design'}", kind]
            for pillar in PILLARS:
                for cut_off in ("half", "prevalence"):
                    tally = Counter(models[kind]["audits"][cut_off][pillar]["own"] for models in tables)
                    row.append(f"{tally['pass']} / {tally['inconclusive']} / {tally['fail']}")
            rows.append(row)
    columns = [f"{pillar} at {cut_off}" for pillar in PILLARS for cut_off in ("0.5", "the prevalence")]
    return markdown(["tables", "model", *columns], rows)


def details(by_table, quality):
    """Return a table with a line for each model: its quality, and each pillar's verdicts and gated values."""
    rows = []
    for table, models in by_table.items():
        for kind, result in models.items():
            audits = list(result["audits"].values())
            row = [name(table) if kind == "linear" else "", kind, f"{result['quality']:.2f}"]
            for pillar in PILLARS:
                row.append(", ".join(verdict(audit[pillar]) for audit in audits))
                values = (audits[-1]["values"].get(metric) for metric in METRICS[pillar])
                row += ["–" if value is None else f"{value:,.0%}" for value in values]
            rows.append(row)
    columns = [column for pillar in PILLARS for column in (pillar, *(f"`{metric}`" for metric in METRICS[pillar]))]
    return markdown(["table", "model", quality, *columns], rows)


def cut_off_effect(by_table):
    """Return a table of the linear model's certified `retained` and its score shift at each cut-off."""
    rows = []
    for table, models in by_table.items():
        linear = models["linear"]
        values = [audit["values"].get(m) for m in ("retained", "score_shift") for audit in linear["audits"].values()]
        rows.append([table, f"{linear['prevalence']:.2f}", *("–" if v is None else f"{v:.0%}" for v in values)])
    columns = ["`retained` at 0.5", "at the prevalence", "`score_shift` at 0.5", "at the prevalence"]
    return markdown(["table", "prevalence", *columns], rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gates", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"Print the results of these alone, of {', '.join(TABLES)}.")
    parser.add_argument("--cache", type=Path, help="A folder for finished audits. By default, one for this code.")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"there is no table {', '.join(sorted(unknown))}")
    cache = arguments.cache or Path(tempfile.gettempdir()) / f"fourfold-gates-{code_version()}"
    classifiers = results(arguments.tables or TABLES, False, cache)
    regressors = results(arguments.tables or TABLES, True, cache)
    parts = {
        "counts": counts(classifiers),
        "classifiers": details(classifiers, "AUC"),
        "regressors": details(regressors, "R²"),
        "cut-off": cut_off_effect(classifiers),
    }
    print(*parts.values(), sep="\n\n")
    if not arguments.tables:
        page = PAGE.read_text()
        for part, text in parts.items():
            page = re.sub(f"(?s)(<!-- table: {part} -->\n).*?(<!-- end -->)", rf"\g<1>\n{text}\n\n\g<2>", page)
        PAGE.write_text(page)


if __name__ == "__main__":
    main()
