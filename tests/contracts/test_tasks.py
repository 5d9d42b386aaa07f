"""What every registered task and input kind must do. Each is tried on its demos."""

import ast
import inspect
import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from planted import ROOT

import fourfold
from fourfold.core.modality import input_kinds, modalities, option_sets, resolve, tasks
from fourfold.core.reader import InputReader, TaskReader
from fourfold.core.registry import registry
from fourfold.core.settings import Settings, flag_of, option_fields, validate
from fourfold.demos import demo_modality, demo_options, demos
from fourfold.models.engine import Engine
from fourfold.runner.arguments import name_columns
from fourfold.runner.prepare import prepare
from fourfold.web.pages.summarize import summarize_upload

SOURCE = ROOT / "src/fourfold"
trained = cache(demo_options)


@cache
def subject_of(demo):
    options = dict(trained(demo))
    settings = validate(name_columns(options.pop("data"), options | {"effort": "quick", "options": {}}))
    return prepare(settings, lambda title, amount: lambda done: None, predict_train=False).subject


def test_every_task_and_input_kind_has_a_demo():
    assert {demo_modality(name).task.name for name in demos()} == set(tasks())
    assert {demo.input_kind for demo in demos().values()} == set(input_kinds())


def test_declarations_name_readers_of_the_right_kind():
    assert all(issubclass(resolve(kind.reader), InputReader) for kind in input_kinds().values())
    assert all(issubclass(resolve(task.reader), TaskReader) for task in tasks().values())
    assert all(set(task.input_kinds) <= set(input_kinds()) for task in tasks().values())


def test_every_option_has_one_owner_a_flag_and_help():
    # Sets may share an option by inheriting it, and then the class that declares it is its one owner.
    owners = {owner for options in (Settings, *option_sets()) for owner in options.__mro__}
    names = [name for owner in owners for name in inspect.get_annotations(owner) if name in option_fields()]
    assert set(names) == option_fields().keys()
    assert len(names) == len(set(names))
    for options in option_sets():
        assert all(flag_of(field) and field.description for field in options.model_fields.values())


def test_a_replay_inherits_nothing_that_names_a_file_or_an_address():
    for task in tasks().values():
        assert all(flag_of(option_fields()[name]).holds == "value" for name in task.replay_options)


def test_declarations_import_nothing_heavy():
    program = "import sys, fourfold.cli.main; sys.exit(' '.join({'numpy', 'polars', 'pandas'} & set(sys.modules)) or 0)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == ""


@pytest.mark.parametrize("modality", modalities(), ids=lambda modality: f"{modality.name}-{modality.input_kind.name}")
def test_every_modality_has_the_checks_that_serve_all(modality):
    checks = registry(modality.name, modality.input_kind.name)
    assert {"performance.overall", "fairness.groups", "robustness.corruption"} <= checks.keys()


@pytest.mark.parametrize("demo", demos())
def test_a_prediction_depends_on_its_own_example_alone(demo):
    bench = subject_of(demo).bench
    some = bench.examples[np.array([7, 2, 7, 0])]
    again = Engine(bench.model).ask(some.x)
    assert again.scores == pytest.approx(some.answers.scores, abs=1e-4)
    if bench.grader:
        assert bench.grader.grade(some, again) == pytest.approx(bench.grader.grade(some, some.answers), nan_ok=True)


@pytest.mark.parametrize("demo", demos())
def test_corruptions_repeat_with_their_seed_and_leave_the_originals(demo):
    bench = subject_of(demo).bench
    some = bench.examples[np.arange(6)]
    sketch, _ = bench.input_space.sketch(some.x)
    usable = [corruption for corruption in bench.input_space.corruptions() if not corruption.lacks]
    assert usable
    for corruption in (each for each in usable if not each.may_be_refused):
        first, second = (
            Engine(bench.model).ask(corruption.apply(some.x, corruption.levels[-1], np.random.default_rng(0)))
            for _ in range(2)
        )
        assert len(first) == 6 and first.scores == pytest.approx(second.scores)
    assert np.array_equal(bench.input_space.sketch(some.x)[0], sketch, equal_nan=True)


@pytest.mark.parametrize("demo", demos())
def test_an_audit_names_its_task_and_is_stored_and_compared(demo, tmp_path):
    few = {"only": "performance,fairness.groups", "options": {}, "effort": "quick"}
    audit = fourfold.audit(**trained(demo) | few, out=tmp_path)
    record, modality = fourfold.load(tmp_path).to_dict(), demo_modality(demo)
    assert record == audit.to_dict()
    assert (record["modality"], record["input_kind"]) == (modality.name, modality.input_kind.name)
    assert (record["outcome"]["task"], record["outcome"]["kind"]) == (modality.task.name, modality.task.outcome)
    assert not fourfold.compare(audit, tmp_path).regressed


@pytest.mark.parametrize("demo", demos())
def test_a_demo_opens_on_its_data_in_the_web_app(demo):
    preview = summarize_upload(validate(trained(demo) | {"options": {}}))
    assert preview["head"] and preview["train_fault"] is None
    assert bool(preview["pictures"]) == (demos()[demo].input_kind == "image")


@pytest.mark.parametrize("name", tasks())
def test_no_code_outside_its_folder_names_a_task(name):
    """The migration holds format 1's stored names. A comparison's "regression", and Hugging Face's, are other words."""
    # COCO has a field named "segmentation".
    homonyms = {"regression": "|.*compare|.*hugging_face", "segmentation": "|.*coco/tables"}.get(name, "")
    allowed = re.compile(f"tasks/{name}/|record/storage{homonyms}")
    naming = [
        str(path.relative_to(SOURCE))
        for path in SOURCE.rglob("*.py")
        if not allowed.match(path.relative_to(SOURCE).as_posix())
        and any(isinstance(node, ast.Constant) and node.value == name for node in ast.walk(ast.parse(path.read_text())))
    ]
    assert naming == []
