"""A whole audit of each registered task in Chromium, on tiny data, with models that are uploaded or listed."""

import io
import json
import re

import numpy as np
import onnx
import pandas as pd
import pytest
import skops.io
from browsing import Site, attach, field, finished, fits, one_warm_worker, press, settled, unfold
from chatting import chat_server
from PIL import Image
from planted import every, one, people
from playwright.sync_api import expect
from segmenting import lit, square
from serving import zipped
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from fourfold.core.modality import tasks

ROWS = np.arange(60)
SEXES = np.where(ROWS % 2, "male", "female")
SUMS = pd.DataFrame({"question": [f"What is {row} plus 1 in all?" for row in ROWS], "answer": ROWS + 1})
FEATURES = people(60)[["income", "debt"]]


def reply(prompt):
    if "CORRECT or INCORRECT" in prompt:
        return "INCORRECT" if "Vorquil" in prompt else "CORRECT"
    if number := re.search(r"(\d+) plus 1", prompt):
        return str(int(number[1]) + 1)
    return "good" if "fine" in prompt else "bad"


@pytest.fixture(scope="module")
def endpoint():
    with chat_server(reply) as server:
        yield server


@pytest.fixture(scope="module")
def site(tmp_path_factory, endpoint):
    with one_warm_worker(), Site(tmp_path_factory.mktemp("workspace"), models=(endpoint.url,)) as running:
        yield running


def upload(page, data, name="rows.csv", listed=None, model=None, images=None):
    press(page, "Use your own files")
    attach(page, "Data", name, data)
    if listed:
        field(page, "Or a model that this server offers").select_option(listed.url)
    if model is not None:
        is_graph = isinstance(model, bytes)
        attach(page, "Model (optional)", *(("m.onnx", model) if is_graph else ("m.skops", skops.io.dumps(model))))
    if images:
        attach(page, "Images (optional)", "images.zip", zipped(images))
    press(page, "Upload and preview")
    press(page, "Next")


def is_guessed(page, kind):
    expect(page.get_by_role("radio", name=re.compile(f"^{kind}"))).to_be_checked()


def choose(page, kind):
    page.get_by_role("radio", name=re.compile(f"^{kind}")).check()
    settled(page)


def send(page, label, name, content):
    """Choose a file among other questions, which is sent at once."""
    with page.expect_navigation():
        attach(page, label, name, content)
    expect(page.locator(".held", has_text=name)).to_be_visible()


def audit(page, pillar="Fairness"):
    """Measure performance and one pillar, and return the record."""
    settled(page)
    fits(page)
    press(page, "Next")
    for box in page.get_by_role("group", name="Pillars").locator("label").all():
        box.get_by_role("checkbox").set_checked(box.inner_text().startswith(pillar))
    page.get_by_role("radio", name="Quick").check()
    press(page, "Start the audit")
    return finished(page)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def classification(page, endpoint):
    texts = [f"{word} kettle, order {row}" for row, word in zip(ROWS, ["fine", "awful"] * 30, strict=True)]
    upload(page, pd.DataFrame({"review": texts, "label": ["good", "bad"] * 30}), listed=endpoint)
    is_guessed(page, "A text To be")
    field(page, "Positive value").select_option("good")
    field(page, "Prompt").fill("Rate this:\n{text}")
    record = audit(page, "Privacy")
    assert one(record, "accuracy", check="performance.overall")["value"] == 1
    assert any(body and "Rate this:\nfine kettle" in body["messages"][-1]["content"] for body in endpoint.bodies)
    return record


def regression(page, endpoint):
    price = 2.5 * FEATURES["income"]
    upload(page, FEATURES.assign(sex=SEXES, target=price), model=LinearRegression().fit(FEATURES, price))
    record = audit(page, "Privacy")
    assert one(record, "mae", check="performance.overall")["value"] == pytest.approx(0, abs=1e-4)
    return record


def multilabel(page, endpoint):
    tags = (FEATURES.median() < FEATURES).astype(int).set_axis(["rich", "owing"], axis=1)
    upload(page, FEATURES.join(tags), model=OneVsRestClassifier(LogisticRegression()).fit(FEATURES, tags))
    choose(page, "A row of a table: Several labels")
    field(page, "True labels").fill("rich, owing")
    record = audit(page)
    assert one(record, "micro_f1")["value"] > 0.95
    return record


def segmentation(page, endpoint):
    make, shape = onnx.helper, ["n", 3, 24, 32]
    ends = [make.make_tensor_value_info(*end) for end in (("x", 1, shape), ("y", 1, ["n", 1, 24, 32]))]
    graph = make.make_graph([make.make_node("ReduceMean", ["x"], ["y"], axes=[1])], "bright", ends[:1], ends[1:])
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8)
    masks = {f"mask{row}.png": square(top=row) for row in range(8)}
    images = {f"photo{row}.png": (255 * lit(mask)).astype(np.uint8) for row, mask in enumerate(masks.values())}
    files = {name: png(pixels) for name, pixels in (images | masks).items()}
    upload(
        page, pd.DataFrame({"photo": list(images), "mask": list(masks)}), model=model.SerializeToString(), images=files
    )
    is_guessed(page, "An image and mask")
    record = audit(page)
    assert one(record, "iou", check="performance.overall")["value"] == 1
    return record


def qa(page, endpoint):
    upload(page, SUMS, listed=endpoint)
    is_guessed(page, "A question")
    unfold(page, "More options")
    field(page, "Judge").select_option(endpoint.url)
    record = audit(page, "Privacy")
    assert [premise["status"] for premise in record["premises"] if premise["id"] == "grader"] == ["open"]

    sheet = pd.read_csv(io.BytesIO(page.request.get(f"/audits/{record['id']}/to-mark.csv").body()))
    page.goto(f"/audits/{record['id']}/overall")
    attach(page, "People's marks", "marks.csv", sheet.assign(**{sheet.columns[-1]: "yes"}))
    attach(page, "Data", "rows.csv", SUMS)
    press(page, "Answer and audit again")
    record = finished(page)
    assert one(record, "grader_agreement")["value"] == 1
    return record


def chat(page, endpoint):
    upload(page, SUMS.rename(columns={"question": "message"}), listed=endpoint)
    is_guessed(page, "A conversation")
    expect(field(page, "Prompt")).to_have_count(0)
    send(page, "System prompt", "system.txt", b"You do the sums of Skerry Ferries.")
    record = audit(page, "Explainability")
    assert one(record, "correct", check="performance.overall")["value"] == 1
    assert any(body and "Skerry Ferries" in body["messages"][0]["content"] for body in endpoint.bodies)
    return record


def ranking(page, endpoint):
    upload(page, pd.DataFrame({"vacancy": ROWS // 4, "rank": ROWS % 4 + 1, "sex": SEXES}))
    is_guessed(page, "Ranked lists")
    field(page, "Places that count").fill("3")
    record = audit(page)
    assert one(record, "selection_rate_ratio", {"sex": "male"})["value"] == pytest.approx(0.5)
    return record


def survival(page, endpoint):
    upload(page, pd.DataFrame({"days": 10 + ROWS, "died": ROWS % 3 > 0, "risk": 0.9 - ROWS / 100, "sex": SEXES}))
    is_guessed(page, "Time to an event")
    field(page, "Horizon").fill("50")
    record = audit(page)
    assert one(record, "concordance", check="performance.overall")["value"] == 1
    return record


def detection(page, endpoint):
    boxes = [{"id": row + 1, "image_id": row, "category_id": 1, "bbox": [5, 5, 40, 40]} for row in range(60)]
    images = [{"id": row, "file_name": f"{row}.png", "width": 64, "height": 64} for row in range(60)]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "person"}]}
    missed = {"bbox": [50, 50, 9, 9]}
    found = [box | {"score": 0.9} | (missed if row % 4 == 0 else {}) for row, box in enumerate(boxes)]
    upload(page, json.dumps(coco).encode(), "coco.json")
    is_guessed(page, "An image and its boxes")
    send(page, "Saved results", "results.json", json.dumps(found).encode())
    send(page, "Table of groups", "wrong.csv", pd.DataFrame({"sex": SEXES}))
    expect(field(page, "Table of groups")).to_have_accessible_description(re.compile("name the one that says"))
    send(page, "Table of groups", "groups.csv", pd.DataFrame({"image_id": ROWS, "sex": SEXES}))
    field(page, "Protected column 1").select_option("sex")
    record = audit(page)
    for sex, recall in (("female", 0.5), ("male", 1)):
        assert {finding["value"] for finding in every(record, "recall", {"sex": sex})} == {recall}
    return record


@pytest.mark.parametrize("task", tasks())
def test_a_task_is_audited_from_the_first_page_to_its_results(page, endpoint, task):
    record = globals()[task](page, endpoint)
    assert record["outcome"]["task"] == task
    assert [run["id"] for run in record["checks"] if run["status"] == "error"] == []
    expect(page.get_by_role("navigation", name="Results")).to_be_visible()
