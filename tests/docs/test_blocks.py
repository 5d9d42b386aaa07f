"""Every sh, python and toml block of the manual runs, in its page's order. docs/architecture.md gives the rules."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from manual import PAGES, RUN, SHOWN, blocks, inline, simple_commands
from planted import ROOT

import fourfold
from fourfold import api
from fourfold.cli import flags
from fourfold.cli.main import app
from fourfold.core.registry import registry, variants
from fourfold.core.settings import option_fields
from fourfold.runner.config import resolve_settings
from fourfold.runner.modality import modality_of
from fourfold.runner.plan import select

QUICK_STARTS = [
    f"docs/{name}.md"
    for name in (
        "tables",
        "images",
        "segmentation",
        "detection",
        "text",
        "multilabel",
        "ranking",
        "survival",
        "language-models",
        "assistants",
    )
]
"""These start from an empty folder, as a new user does, and run every check."""
SMALL = {"rows": 100, "queries": 1000, "rounds": 2, "comparison_rows": 3, "samples": 300, "steps": 4}
"""Budgets for the checks that ask a model, unless a block sets its own."""
FEW = ("performance.overall", "fairness.groups", "fairness.individual")
"""The checks that run where a block names none, outside the quick starts."""
OUTSIDE = re.compile(r"\b(?!sqlite|duckdb|file)\w+://|\bhf:|^(pip|make|curl|fourfold serve)\b", re.MULTILINE)
SETTINGS = set(option_fields()) - {"data"}
COMMANDS = typer.main.get_command(app)


def census(rows, seed):
    """Men are paid more for the same work, so a model of it fails on fairness."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 70, rows),
            "hours": rng.integers(10, 60, rows),
            "education": rng.integers(8, 17, rows),
            "sex": rng.choice(["Female", "Male"], rows),
            "race": rng.choice(["White", "Black"], rows, p=[0.6, 0.4]),
        }
    )
    merit = (table.hours - 35) / 10 + (table.education - 12) / 3 + 2 * (table.sex == "Male") - 1
    return table.assign(income=np.where(merit + rng.normal(0, 0.5, rows) > 0, ">50K", "<=50K"))


def cheapen(patch, every_check=False):
    """The pages show what a user should type. Here it runs at quick effort, on few examples, and on few checks."""

    def small(check):
        quick = check.options().model_dump() | dict(check.efforts.get("quick", {}))
        return {key: most for key, most in SMALL.items() if "model" in check.needs and (quick.get(key) or 0) > most}

    def cheap(settings):
        modality = modality_of(settings)
        checks = registry(modality.name, modality.input_kind.name)
        options = settings.options | {name: small(checks[name]) | settings.options.get(name, {}) for name in checks}
        few = [name for name in checks if name in FEW or name in settings.options]
        only = settings.only or ([] if every_check else few)
        return settings.model_copy(update={"effort": "quick", "options": options, "only": only})

    for name in ("run", "run_mitigation"):
        real = getattr(api, name)
        patch.setattr(api, name, lambda settings, *more, _real=real, **named: _real(cheap(settings), *more, **named))


@pytest.fixture(scope="session")
def given(tmp_path_factory):
    """The folder and the variables that the other pages take for granted."""
    import skops.io
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    folder, train, test = tmp_path_factory.mktemp("manual"), census(400, 1), census(400, 2)
    columns = make_column_transformer((OneHotEncoder(), ["sex", "race"]), remainder=StandardScaler())
    pipeline = make_pipeline(columns, LogisticRegression()).fit(train.drop(columns="income"), train.income)
    skops.io.dump(pipeline, folder / "model.skops")
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    test.to_parquet(folder / "test.parquet")
    score = pipeline.predict_proba(test)[:, 1]
    past = {"score": score, "approved": (score >= 0.5).astype(int), "repaid": (test.income == ">50K").astype(int)}
    test[["sex", "race", "age"]].assign(**past).to_csv(folder / "decisions.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        cheapen(patch)
        fourfold.audit(
            folder / "test.csv",
            model=folder / "model.skops",
            label="income",
            positive=">50K",
            protected="sex,race",
            out=folder / "fourfold-audit",
        )
    return folder, {"train": train, "test": test, "pipeline": pipeline}


def running(page):
    return [block for block in blocks(page) if block.language in RUN and "not run" not in block.marks]


def shell(line, cli):
    """A plain call of fourfold stays in this process, which saves its imports."""
    words = shlex.split(line, comments=True)
    if words[0] == "fourfold" and simple_commands(line) == [words] and "$" not in line:
        return cli(*words[1:])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    ran = subprocess.run(["bash", "-c", line], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    return ran.returncode, ran.stdout, ran.stderr


def run(page, cli, variables):
    for block in running(page):
        where = f"{page.name}, line {block.line}"
        assert not OUTSIDE.search(block.code), f"{where} reaches outside the test: mark it `not run`, with the reason"
        if "file" in block.marks:
            Path(block.marks["file"]).write_text(block.code, encoding="utf-8")
        elif block.language == "python":
            exec(compile("\n" * block.line + block.code, str(page), "exec"), variables)
        else:
            for line in block.commands:
                status, _, errors = shell(line, cli)
                assert status == int(block.marks.get("exit", 0) if line == block.commands[-1] else 0), (where, errors)
        crashed = [name for name, value in variables.items() if isinstance(value, api.Audit) and value.exit_code == 3]
        assert not crashed, where


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if running(page)])
def test_a_page_runs(name, cli, monkeypatch, request):
    variables = {"__name__": "__main__"}
    if name not in QUICK_STARTS:
        folder, known = request.getfixturevalue("given")
        shutil.copytree(folder, ".", dirs_exist_ok=True)
        variables |= known
    cheapen(monkeypatch, every_check=name in QUICK_STARTS)
    run(PAGES[name], cli, variables)
    if name in QUICK_STARTS:
        assert [path.with_name("report.html").is_file() for path in Path().glob("*/audit.json")] == [True]


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfourfold checks fairnes\n```",
        "<!-- exit: 1 -->\n```sh\nfourfold checks\n```",
        "```sh\necho fine\ntest -f absent.csv\n```",
        "```python\nassert 1 > 2\n```",
        "```sh\necho https://models.example.com\n```",
    ],
)
def test_a_faulty_block_is_noticed(cli, tmp_path, text):
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError):
        run(page, cli, {})


def parse(words):
    """All that can be told of a command without running it."""
    match words:
        case ["fourfold", name, *rest] if not name.startswith("-"):
            given = COMMANDS.commands[name].make_context(name, rest).params
            if name in ("audit", "mitigate", "demo"):
                keywords = flags.read({key: given[key] for key in given if key in SETTINGS})
                validate(resolve_settings(keywords | {"data": "any"}, None))
        case ["make", target, *_]:
            assert re.search(rf"(?m)^{target}:", (ROOT / "Makefile").read_text()), words
        case ["pip", "install", *wanted]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert set(re.findall(r"\w+", "".join(re.findall(r"\.\[.*?\]", "".join(wanted))))) <= set(extras), words
        case ["python", script, *_] if script.startswith(("benchmarks/", "examples/")):
            assert (ROOT / script).is_file()


def validate(settings):
    options = defaultdict(set)
    for check in variants():
        options[check.id] |= set(check.options.model_fields)
    select([*settings.only, *settings.skip], options, "--only")
    assert all(set(own) <= options[name] for name, own in settings.options.items()), settings.options


@pytest.mark.parametrize("name", PAGES)
def test_what_is_not_run_is_marked_and_parses(name):
    for block in blocks(PAGES[name]):
        where = f"{name}, line {block.line}"
        assert block.language in RUN + SHOWN, f"{where} needs one of the languages {RUN + SHOWN}"
        if block.language == "toml":
            tomllib.loads(block.code)
            users = [each for each in running(PAGES[name]) if block.marks.get("file", "\0") in each.code]
            assert users or "not run" in block.marks, f"{where} needs a `file` mark, and a block that uses the file"
        elif block.language == "python":
            calls = [node for node in ast.walk(ast.parse(block.code)) if isinstance(node, ast.Call)]
            named = {key.arg for call in calls if ast.unparse(call.func) == "fourfold.audit" for key in call.keywords}
            assert named <= {*SETTINGS, "data", "config", None}, where
        elif block.language == "sh" and "not run" in block.marks:
            for words in (words for line in block.commands for words in simple_commands(line)):
                parse(words)


@pytest.mark.parametrize("name", PAGES)
def test_flags_and_commands_in_the_prose_exist(name):
    known = {flag for each in [COMMANDS, *COMMANDS.commands.values()] for param in each.params for flag in param.opts}
    for script in ROOT.glob("benchmarks/**/*.py") if name.startswith(("docs/trust", "docs/figures")) else []:
        known |= set(re.findall(r'add_argument\(\s*"(--[a-z-]+)"', script.read_text(encoding="utf-8")))
    for code in (token.content for token in inline(PAGES[name]) if token.type == "code_inline"):
        if code.startswith(("--", "fourfold ")):
            assert set(re.findall(r"(?<!\S)--[a-z-]+", code)) <= known | {"--help"}, code
        if found := re.match(r"fourfold (\w+)", code):
            assert found[1] in COMMANDS.commands, code
        elif code.startswith(("make ", "pip install ", "python ")):
            parse(shlex.split(code))
        elif re.match(r"--set [a-z]", code):
            parse(["fourfold", "audit", *shlex.split(code)])
