"""Every format from the command line and the library, with hostile text and damaged records."""

import json
import random
import re
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from planted import decisions, lender, people

import fourfold
from fourfold.core.registry import variants
from fourfold.report.formats import FORMATS, FormatName, topics
from fourfold.report.formats.frameworks import Framework

HOSTILE = "<script>x</script> | *b* _i_ [l](u) `c` &amp; @team\x0b\n# h"
OTHERS = [name for name in FORMATS if name != "html"]


def on_file(table, **options):
    return fourfold.audit(table, **{"decision": "approved", "protected": "sex", "only": "fairness.groups"} | options)


@pytest.fixture(scope="module")
def failed():
    table = decisions(600)
    table["approved"] *= table["sex"] == "male"
    return on_file(table.replace({"sex": {"female": HOSTILE}}), title=HOSTILE)


@pytest.fixture(scope="module")
def modelled():
    only = ["performance", "fairness.groups", "robustness.corruption"]
    return fourfold.audit(people(200), model=lender, label="repaid", protected="sex", only=only, redact=True)


@pytest.mark.parametrize("name", OTHERS)
def test_the_command_and_the_library_agree(cli, modelled, name):
    Path("audit.json").write_text(json.dumps(modelled.to_dict()))
    assert cli("report", "audit.json", "--format", name).status == 0
    (written,) = set(Path().iterdir()) - {Path("audit.json")}
    assert written.read_text("utf-8") == modelled.report(name) == cli("report", ".", "--format", name, "--out", "-").out
    assert "complian" not in written.read_text("utf-8").lower()


def test_judging_again_changes_the_gate_and_leaves_the_record(cli, failed):
    Path("audit.json").write_text(stored := json.dumps(failed.to_dict()))
    Path("lax.toml").write_text(
        '[[rules]]\ncheck = "fairness.groups"\nmetrics = ["selection_rate"]\nband = [-1, 2]\ngate = true'
    )
    asked = ["report", "audit.json", "--fail-on", "fail", "--audience", "summary"]
    assert [cli(*asked).status, cli(*asked, "--policy", "lax.toml").status] == [1, 0]
    assert Path("summary.html").read_text("utf-8") == failed.judge("lax.toml").report(audience="summary")
    for flags, message in [
        (["--format", "junit", "--out", "audit.json"], ".xml file"),
        (["--format", "pdf"], "ll144"),
        (["--format", "nist", "--audience", "summary"], "page of its own"),
        (["--policy", "hirin"], "hiring"),
    ]:
        ran = cli("report", "audit.json", *flags)
        assert ran.status == 2 and message in ran.err
    assert Path("audit.json").read_text() == stored
    with pytest.raises(fourfold.InputError, match='did you mean "junit"'):
        failed.report("junt")


@pytest.mark.parametrize("name", [name for name in OTHERS if name != "junit"])
def test_users_text_stays_text(failed, name, tmp_path):
    drawn = MarkdownIt().enable("table").render(failed.report(name, out=tmp_path / "page.md"))
    assert "&lt;script&gt;x&lt;/script&gt; | *b* _i_ [l](u) `c` &amp;amp; @\u2060team # h" in drawn
    assert not re.search("<script|<a |<em>[bi]<|<code>c<|@team", drawn)
    if name != "markdown":
        assert "<script" not in failed.report(name, out=tmp_path / "page.html")


def outcomes(audit):
    root = ElementTree.fromstring(audit.report("junit"))
    parsed = [case for suite in JUnitXml.fromstring(audit.report("junit").encode()) for case in suite]
    read_as = ["system-out" if case.is_passed else type(case.result[0]).__name__.lower() for case in parsed]
    assert read_as == [case[0].tag for case in root.iter("testcase")]
    assert all(case.is_passed or case.result[0].message for case in parsed)
    for suite in [root, *root]:
        counts = [len(list(suite.iter(tag))) for tag in ("testcase", "failure", "error")]
        assert [int(suite.get(name)) for name in ("tests", "failures", "errors")] == counts
    cases = {(case.get("classname"), case.get("name")): case[0].tag for case in root.iter("testcase")}
    assert len(cases) == int(root.get("tests"))
    return list(cases.values())


@pytest.mark.check_error
def test_junit_passes_only_what_passed(failed, monkeypatch):
    assert outcomes(failed).count("failure") == 2 and "system-out" not in outcomes(failed)
    assert set(outcomes(on_file(decisions(40)))) == {"skipped"}
    assert outcomes(on_file(decisions(8000))).count("system-out") == 2
    monkeypatch.setattr("fourfold.checks.fairness.groups.groupings", lambda *given: 1 / 0)
    assert set(outcomes(on_file(decisions(40)))) == {"skipped", "error"}


def test_a_pull_request_gets_a_screenful(failed):
    text = failed.report("markdown")
    assert text.startswith("### fourfold: fail") and "which is not a pass" in text and len(text.splitlines()) < 40


def test_provisions_show_evidence_and_its_lack(failed, modelled):
    def extent(audit, provision):
        return re.search(
            rf">{re.escape(provision)}</th><td>.*?</td><td>(.*?)</td><td>(.*?)<", audit.report("nist")
        ).groups()

    assert extent(failed, "MEASURE 2.10") == extent(failed, "MEASURE 2.3") == ("None", "–")
    assert extent(failed, "MEASURE 2.11") == ("In part", "1 failed") and extent(modelled, "MEASURE 2.3")[0] == "In part"
    page = modelled.report("eu-ai-act")
    assert all(text in page for text in ("Poisoning", "Annex IV 8", "Signature", "privacy.membership was skipped"))

    def policy_hash(audit):
        return re.search(r"<dt>Policy</dt>.*?([0-9a-f]{64})", audit.report("eu-ai-act"))[1]

    assert policy_hash(modelled) == policy_hash(failed) != policy_hash(failed.judge("hiring"))


def test_the_data_files_name_what_exists():
    assert get_args(FormatName) == tuple(FORMATS)
    for topic in topics.topics().values():
        assert set(topic.metrics) <= {name for check in variants() if check.id == topic.check for name in check.metrics}
    for name in ("eu-ai-act", "nist"):
        named = {
            topic for one in Framework.model_validate(topics.read_provisions(name)).provisions for topic in one.evidence
        }
        assert named <= {*topics.topics(), *topics.FACTS}


@pytest.mark.parametrize("name", ["ll144", "adverse-impact"])
def test_a_format_that_cannot_be_filled_says_what_to_run(name):
    with pytest.raises(fourfold.InputError, match=r"needs a protected column.*run `fourfold audit .* --policy hiring`"):
        on_file(decisions(40), protected=[]).report(name)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda record: record.update(format=99, novelty=1), "upgrade"),
        (lambda record: record["pillars"].pop("privacy"), "privacy score is incomplete"),
        (lambda record: record["findings"][0].update(rule=999), "rule that the policy lacks"),
        (lambda record: record["findings"][0].update(value=0.123), "does not follow from its basis"),
        (lambda record: record["findings"][0].update(basis={"kind": "os.system"}), "damaged at findings.0.basis"),
    ],
)
def test_a_damaged_record_is_refused(cli, failed, damage, message):
    damage(record := failed.to_dict())
    Path("audit.json").write_text(json.dumps(record))
    ran = cli("report", "audit.json", "--format", "junit")
    assert ran.status == 2 and message in ran.err and not Path("junit.xml").exists()


def test_a_record_is_never_run(cli, failed):
    record = failed.to_dict() | {"title": "{{ 6 + 7 }}"}
    record["settings"] |= {"model": "python:trap:model", "policy": "trap.py"}
    Path("trap.py").write_text("open('sprung', 'w')")
    Path("audit.json").write_text(json.dumps(record))
    assert all("{{ 6 + 7 }}" in fourfold.load(".").judge("hiring").report(name) for name in OTHERS)
    Path("audit.json").write_bytes(b"cbuiltins\nopen\n(Vsprung\nVw\ntR.")
    assert "not JSON" in cli("report", "audit.json").err and not Path("sprung").exists()


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_random_damage_is_refused_or_drawn(failed, tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(60):
        holder, key = rng.choice(list(places(record := failed.to_dict())))
        holder[key] = rng.choice([None, 0, -1, "", [], {}])
        (tmp_path / "audit.json").write_text(json.dumps(record))
        try:
            assert all(map(fourfold.load(tmp_path).report, OTHERS))
        except fourfold.InputError:
            refused += 1
    assert 20 < refused < 60
