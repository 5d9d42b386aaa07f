"""A task from another package is audited, reported, compared, replayed and offered on the web with no edit to src/."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import ROOT, check, one

import fourfold
from fourfold.core.settings import Settings
from fourfold.report.formats import FORMATS
from fourfold.web.operator import Operator
from fourfold.web.pages.columns import ask_columns
from fourfold.web.pages.form import Form
from fourfold.web.pages.preview import Preview
from fourfold.web.pages.summarize import summarize_upload
from fourfold.web.refusal import Refusal
from fourfold.web.vetting import vet

TOY = Path(__file__).with_name("toy")
RNG = np.random.default_rng(0)
COUNTS = RNG.integers(1, 6, 400)
IS_NIGHT = np.arange(400) % 2 == 1
SHIFTS = np.where(IS_NIGHT, "night", "day")
NOTES = [f"{shift} round {row}: " + "sheep " * COUNTS[row] for row, shift in enumerate(SHIFTS)]
TEXTS = pd.DataFrame({"note": NOTES, "sheep": COUNTS, "shift": SHIFTS})
IMAGES = np.zeros((400, 6, 6, 3), np.float32)
IMAGES[:, 0] = (np.arange(6) < COUNTS[:, None])[..., None]


def counter(texts):
    return [text.lower().count("sheep") for text in texts]


def sleepy_counter(texts):
    """It misses one at night, and cannot read capitals."""
    return [text.count("sheep") - text.startswith("night") for text in texts]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def lay_out(reference="fourfold_counting_shouted:TASK"):
        (info := tmp_path / "site" / "fourfold_counting-0.1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: fourfold-counting\nVersion: 0.1\n")
        (info / "entry_points.txt").write_text(f"[fourfold.tasks]\ncounting = {reference}\n")
        monkeypatch.syspath_prepend(TOY)
        monkeypatch.syspath_prepend(info.parent)
        return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}

    return lay_out


def audit(model, **options):
    roles = {"task": "counting", "text": "note", "label": "sheep", "protected": "shift", "effort": "quick"}
    return fourfold.audit(TEXTS, model=model, **roles | options)


def test_the_manual_shows_the_task_as_it_is():
    page = (ROOT / "docs/architecture.md").read_text()
    for name in ("fourfold_counting.py", "fourfold_counting_reader.py", "counting.toml"):
        assert (TOY / name).read_text() in page


def test_its_quality_alone_gives_performance_fairness_and_corruptions(install):
    install("fourfold_counting:TASK")
    faulty, sound = audit(sleepy_counter), audit(counter)
    assert one(faulty, "quality", check="performance.overall")["value"] == 0.75
    [gap] = faulty.findings.filter(metric="quality_difference").to_dicts()
    assert (gap["value"], gap["verdict"], faulty.verdict) == (-0.5, "fail", "fail")
    assert set(sound.findings.filter(check="fairness.groups")["verdict"]) == {"pass", "info"}
    assert check(sound, "robustness.corruption")["status"] == "done"
    assert "Add examples of the group" in faulty.report()


@pytest.mark.parametrize(
    ("data", "model"),
    [
        (pd.DataFrame({"legs": 4.0 * COUNTS + RNG.random(400), "sheep": COUNTS}), lambda rows: rows["legs"] // 4),
        ({"image": IMAGES, "sheep": COUNTS}, lambda images: (images[..., 0] > 0.5).sum(axis=(1, 2))),
    ],
    ids=["table", "image"],
)
def test_it_takes_every_kind_of_input(install, data, model):
    install()
    record = fourfold.audit(data, model=model, task="counting", label="sheep", effort="quick").to_dict()
    assert one(record, "quality", check="performance.overall")["value"] == 1
    assert check(record, "robustness.corruption")["status"] == "done"
    assert "robustness.shouting" not in [run["id"] for run in record["checks"]]


def test_it_is_compared_replayed_and_drawn(install, tmp_path, monkeypatch):
    install()
    sound, faulty = audit(counter), audit(sleepy_counter, out=tmp_path / "out")
    assert fourfold.compare(sound, faulty).regressed
    assert not fourfold.compare(sound, sound).regressed
    assert fourfold.replay(faulty, sleepy_counter).counts["holds"] == 5
    assert fourfold.replay(faulty, counter).counts["holds"] == 0

    monkeypatch.undo()
    saved = fourfold.load(tmp_path / "out")
    for name in set(FORMATS) - {"ll144", "adverse-impact"}:
        assert saved.report(name)
    assert "In capitals" in saved.report()
    with pytest.raises(fourfold.InputError, match="needs a plug-in"):
        fourfold.replay(saved, counter)


def test_its_options_reach_the_command_line_and_are_refused_elsewhere(install):
    helped = subprocess.run([sys.executable, "-m", "fourfold", "audit", "--help"], env=install(), capture_output=True)
    assert b"--suffix" in helped.stdout and b"counting" in helped.stdout
    assert audit(counter, suffix="!", only="performance").to_dict()["settings"]["suffix"] == "!"
    with pytest.raises(fourfold.InputError, match="--suffix is for counters, and this is an audit of tables"):
        fourfold.audit(TEXTS, decision="sheep", suffix="!")


def test_the_web_form_offers_it_and_the_allow_list_stays_closed(install, tmp_path):
    install()
    TEXTS.to_csv(tmp_path / "rows.csv", index=False)
    glance = Preview.model_validate(summarize_upload(Settings(data=str(tmp_path / "rows.csv"))))
    form = Form({"kind": ["counting-text"], "text": ["note"], "label": ["sheep"], "suffix": ["!"]})
    settings, _ = ask_columns(form, glance, has_model=True)
    assert not form.faults
    assert {"task": "counting", "text": "note", "label": "sheep", "suffix": "!"}.items() <= settings.items()
    assert vet(settings, Operator()) == settings
    with pytest.raises(Refusal, match="a request cannot set notebook"):
        vet({"notebook": "/etc/passwd"}, Operator())


def test_a_broken_task_is_named_without_a_traceback(install):
    command = [sys.executable, "-m", "fourfold", "audit", "rows.csv"]
    ran = subprocess.run(command, env=install("fourfold_counting:Path"), capture_output=True, text=True)
    assert ran.returncode == 2 and "Traceback" not in ran.stderr
    assert "not a fourfold.Task" in ran.stderr and "uninstall fourfold-counting" in ran.stderr
