"""Every option of the library is on a form of the web app, or is kept from it for a stated reason."""

import numpy as np
import pytest
from planted import decisions

from fourfold.core.modality import modalities, tasks
from fourfold.core.registry import variants
from fourfold.core.settings import Settings, option_fields
from fourfold.web import vetting
from fourfold.web.pages.columns import ask_columns
from fourfold.web.pages.field_errors import in_words, labelled
from fourfold.web.pages.form import Form
from fourfold.web.pages.option_fields import NOT_ASKED
from fourfold.web.pages.plan import ask_plan
from fourfold.web.pages.preview import Preview
from fourfold.web.pages.row_kinds import row_kinds
from fourfold.web.pages.summarize import summarize_upload
from fourfold.web.pages.uploads import ask_files, ask_reading

LISTED = ["hf:own/model"]
# These only point to a choice that would bring the setting's own field.
SIGNPOSTS = ("kind", "source", "cut_by")
PATHS = [
    {},
    {"source": ["score"]},
    {"source": ["score"], "cut_by": ["top"]},
    {"source": ["stages"]},
    {"protected-0": ["income"], "decision": ["gaps"]},
]


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """The fields of the whole wizard, for each kind of row and each way through the questions."""
    path = tmp_path_factory.mktemp("forms") / "rows.csv"
    table = decisions(60).assign(gaps=np.resize([0, 1, None], 60), code=np.arange(60) % 4, flag=np.arange(60) % 2)
    table.to_csv(path, index=False)
    preview = Preview.model_validate(summarize_upload(Settings(data=str(path))))
    drawn = []
    for has_model in (True, False):
        for kind in row_kinds(has_model):
            for answers in PATHS if kind == "table" else PATHS[:1]:
                ask_files(form := Form({"kind": [kind], **answers}), LISTED, trust_pickle=False)
                ask_reading(form)
                _, modality = ask_columns(form, preview, has_model, LISTED)
                ask_plan(form, modality, has_model, demo=False)
                drawn.append(form.fields)
    return drawn


def asked(forms):
    return {name for fields in forms for field in fields if field.name not in SIGNPOSTS for name in field.settings}


def test_every_setting_is_asked_for_or_has_a_reason_why_not(forms):
    reasons = vetting.REFUSED | NOT_ASKED
    assert option_fields().keys() - asked(forms) - {"task"} == reasons.keys()
    assert not vetting.REFUSED.keys() & {*vetting.allowed_settings(), *vetting.upload_roles()}
    assert NOT_ASKED.keys() <= vetting.allowed_settings()


def test_every_option_of_every_check_is_asked_for(forms):
    assert {f"{check.id}.{name}" for check in variants() for name in check.options.model_fields} <= asked(forms)


def test_every_task_is_offered():
    offered = row_kinds(has_model=True).values()
    assert sorted(offered, key=modalities().index) == modalities()
    assert all(task.card or task.is_inferred for task in tasks().values())


def test_no_two_fields_share_a_name_and_none_speaks_of_a_flag(forms):
    for fields in forms:
        assert len({field.name for field in fields}) == len(fields)
        assert [field.name for field in fields if "--" in field.label + labelled(field.hint, fields)] == []


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("it has no groups; add --protected COL", "It has no groups; set “Protected column 1”."),
        ("it is unsure; add --policy hiring", "It is unsure; choose “Hiring” under “Policy”."),
        ('"--x; y" is odd (--label); leave out --label', '"--x; y" is odd; clear “True outcome”.'),
        ("it is slow; add --workers N, or lower --effort", "It is slow; lower “Effort”."),
        ("it is huge; add --sql", "It is huge; correct the file and upload it again, or change the answers."),
        ("it needs torch; pip install torch", "It needs torch; ask whoever runs this server to install that."),
        (
            "it is unsure; add --set performance.overall.scores=percent",
            "It is unsure; set “Performance: scores” as percent.",
        ),
    ],
)
def test_a_message_names_fields_and_drops_what_needs_a_terminal(forms, message, reworded):
    assert in_words(message, forms[0]) == reworded
