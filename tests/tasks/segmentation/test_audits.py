import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from PIL import Image
from segmenting import PERFORMANCE, audit, bright, find, lit, square, sweep
from sklearn.metrics import jaccard_score

import fourfold
from fourfold import InputError
from fourfold.demos import demo_options
from fourfold.tasks.segmentation.overlap import Legend, overlap
from fourfold.tasks.segmentation.performance import mean_ratio
from fourfold.tasks.segmentation.prompts import derive, parse
from fourfold.tasks.segmentation.segmenters.packed import CompressedMask
from fourfold.tasks.segmentation.space import MaskedScene, MaskSpace


def check(record, name):
    return next(run for run in record["checks"] if run["id"] == name)


def test_squares_offset_by_half_have_a_third():
    record = audit([square()] * 3, images=[lit(square(left=10))] * 3, **PERFORMANCE)
    assert find(record)["value"] == find(record, "pooled_iou")["value"] == pytest.approx(1 / 3)


def test_contrast_then_darkness_changes_only_the_pixels():
    class Grey:
        def read(self):
            return np.array([[[0] * 3, [200] * 3]], np.uint8)

    scene = MaskedScene(Grey(), (1, 2), CompressedMask.of(np.array([[1, 2]])), np.array([[1.0, 0.0]]))
    known = {own.name: own for own in MaskSpace((1, 2), Legend()).corruptions()}
    for name, wanted in (("contrast", [50, 150]), ("contrast_darkness", [25, 75])):
        [after] = known[name].apply([scene], 0.5, np.random.default_rng(0))
        assert after.pixels()[0, :, 0] * 255 == pytest.approx(wanted, abs=0.01)
        assert after.truth is scene.truth
        assert after.prompts is scene.prompts


@pytest.mark.parametrize("seed", range(5))
def test_iou_agrees_with_scikit_learn(seed):
    truth, answer = np.random.default_rng(seed).integers(0, 4, (2, 9, 7))
    truth[0] = 255
    found = overlap(Legend([255]).truth(truth), answer)
    wanted = jaccard_score(truth[1:].ravel(), answer[1:].ravel(), average=None)
    assert found.intersection / found.union == pytest.approx(wanted)
    assert found.iou == pytest.approx(wanted[1:].mean())


def test_intervals_count_images_and_cover():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        either = rng.integers(100, 10_000, (40, 2)) * (rng.random((40, 2)) < 0.7).astype(float)
        _, low, high = mean_ratio(either * rng.beta(3, 2, (40, 1)), either)[0].interval(0.05)
        covered += low <= 0.6 <= high
    assert 0.91 <= covered / 400 <= 0.98


def test_ignored_pixels_and_absent_classes():
    masks = [square()] * 2
    masks = [np.where(square(left=10) > mask, 255, mask).astype(np.uint8) for mask in masks]

    def three(block):
        return np.eye(3)[bright(block).astype(int)]

    record = audit(masks, three, ignore_label=255, **PERFORMANCE)
    assert find(record)["value"] == 1
    assert find(record, **{"class": "2"})["value"] is None
    assert overlap(square(), Legend([2]).prediction(square() + square(12, 20, value=2))).iou == 1
    with pytest.raises(InputError, match="--ignore-label 255"):
        audit(masks, three, **PERFORMANCE)
    with pytest.raises(InputError, match="classes are 0 to 2"):
        audit([square(value=7)] * 2, three, **PERFORMANCE)


def test_instance_numbers_are_one_foreground_but_a_class_never_found_is_not():
    people = square() + square(12, 20, value=2)
    record = audit([people] * 2, **PERFORMANCE)
    assert find(record)["value"] == 1
    assert "every value but 0" in " ".join(record["data"]["reading"]["notes"])
    for masks, options in (([square(), square(value=2)], {}), ([people] * 2, {"classes": "no,cat,dog"})):
        assert find(audit(masks, lambda block: bright(block).astype(int), **options, **PERFORMANCE))["value"] <= 0.5


@pytest.mark.parametrize(
    "model",
    [
        lambda block: bright(block) * 255,
        lambda block: bright(block).astype(float),
        lambda block: block.mean(axis=3),
        lambda block: 9 * block[..., :1] - 4.5,
        lambda block: np.stack([1 - block[..., 0], block[..., 0]], axis=1),
        lambda block: np.stack([1 - block[..., 0], block[..., 0]], axis=3),
        lambda block: np.stack([1 - block[..., 0], block[..., 0]], axis=1)[..., ::2, ::2],
        lambda block: list(bright(block)[:, ::2, ::2]),
    ],
)
def test_every_form_of_answer_at_mixed_sizes(model):
    masks = [square(4, 6), square(8, 2, (40, 20)), square(6, 6)]
    assert find(audit(masks, model, **PERFORMANCE))["value"] >= 0.96
    assert find(audit(masks, model, image_size="64x48", **PERFORMANCE))["value"] >= 0.85


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda block: block.mean(axis=(1, 2)), "returned shape"),
        (lambda block: bright(block).transpose(0, 2, 1), "swap the last two axes"),
        (lambda block: block[..., 0] * np.nan, "NaN"),
        (lambda block: np.zeros((len(block), 5, 5, 5)), "which axis"),
        (lambda block: None, "no numbers"),
        (lambda block: 1 / 0, "--image-size"),
    ],
)
def test_answers_that_are_no_masks(model, words):
    with pytest.raises(InputError, match=words):
        audit([square()] * 2, model)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": None}, "add --model"),
        ({"prompt": "box"}, "--prompt is for"),
        ({"prompt": "boxes"}, "boxes"),
        ({"positive": 1}, "does not apply"),
        ({"classes": "a,b,c"}, "the model has 2"),
        ({"classes": "a,b", "model": lambda block: bright(block) * 2}, "the model has 3"),
    ],
)
def test_options_that_do_not_fit(options, words):
    with pytest.raises(InputError, match=words):
        audit([square()] * 2, **options)


def test_mask_files_good_and_bad(tmp_path):
    palette = Image.fromarray(square())
    palette.putpalette([9, 9, 9, 200, 0, 0])
    good = [palette, Image.fromarray(square(value=255)), Image.fromarray(square() > 0)]
    for number, mask in enumerate(good):
        mask.save(tmp_path / f"good{number}.png")
    Image.fromarray(square(shape=(20, 20))).save(tmp_path / "small.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "good1.png").read_bytes()[:50])
    Image.fromarray((lit(square()) * 255).astype(np.uint8)).save(tmp_path / "image.png")

    def run(*masks, **options):
        pl.DataFrame({"image": "image.png", "mask": masks}).write_csv(tmp_path / "rows.csv")
        given = {"image": "image", "mask": "mask", "model": bright}
        return fourfold.audit(tmp_path / "rows.csv", **given, **options, **PERFORMANCE).to_dict()

    for number in range(3):
        record = run(*[f"good{number}.png"] * 3, "small.png", "cut.png", "gone.png")
        assert (find(record)["value"], find(record)["n"]) == (1, 3)
    assert find(run("good0.png", "good1.png", "good2.png"))["value"] == 1
    assert [left["count"] for left in record["data"]["reading"]["left_out"]] == [1, 1, 1]
    assert all(name in record["warnings"][0] for name in ("small.png", "cut.png", "gone.png", "another size"))
    assert "gone.png" not in json.dumps(run("good0.png", "good0.png", "gone.png", redact=True))
    with pytest.raises(InputError, match="2 of 3 images"):
        run("good0.png", "small.png", "small.png")


def test_a_planted_tipping_point_and_its_steady_twin():
    masks = [square(top % 10, top % 20) for top in range(20)] + [square() * 0]
    record = audit(masks, **sweep("darkness"))
    assert find(record, "tipping_point", corruption="darkness")["value"] == 0.4  # 0.9 falls below a half at 0.56
    assert find(record, "quality", corruption="darkness", level=0.6)["n"] == 20
    [gallery] = [own for own in check(record, "robustness.corruption")["evidence"] if own["kind"] == "gallery"]
    assert [own["detail"] for own in gallery["pictures"]] == ["IoU 100%", "IoU 100%", "IoU 0%"]
    assert "0.4" in gallery["pictures"][2]["label"]
    assert "data:image" not in json.dumps(audit(masks[:3], redact=True, **sweep("darkness")))

    def steady(block):
        return block[..., 0] > block.mean(axis=(1, 2, 3))[:, None, None] * 1.01

    twin = audit(masks, steady, **sweep("darkness", levels={"darkness": [0.4, 0.1]}))
    assert find(twin, "tipping_point", corruption="darkness")["value"] is None
    assert twin["verdict"] == "pass"


@pytest.mark.parametrize(("worse", "verdict"), [(5, "fail"), (0, "pass")])
def test_a_group_with_worse_masks(worse, verdict):
    images = [lit(square(left=5 + at % 2 + worse * (at >= 30))) for at in range(50)]
    columns = {"site": ["a"] * 30 + ["b"] * 20}
    record = audit([square()] * 50, images=images, columns=columns, protected="site", skip="robustness")
    assert find(record, "quality_ratio", {"site": "b"})["verdict"] == verdict
    assert find(record, "iou", {"site": "b"})["value"] == pytest.approx(find(record, "quality", {"site": "b"})["value"])


def test_without_truth_the_clean_mask_stands_in():
    images = np.stack([lit(square())] * 3)
    record = fourfold.audit(images, model=bright, task="segmentation", **sweep("darkness")).to_dict()
    assert check(record, "performance.overall")["status"] == "skipped"
    assert [find(record, "quality", corruption="darkness", level=level)["value"] for level in (1, 0.4)] == [1, 0]
    with pytest.raises(InputError, match="finds nothing"):
        fourfold.audit(images * 0, model=bright, task="segmentation")


def test_a_point_lies_inside_a_ring_and_a_box_round_it():
    ring = square()
    ring[8:12, 8:12] = 0
    [(x, y)] = derive(ring, "point", False).astype(int)
    assert ring[y, x]
    assert derive(ring + square(12, 20), "box", False).tolist() == [[5, 5, 15, 15], [20, 12, 30, 22]]
    assert len(derive(square() + square(5, 15, value=2), "point", True)) == 2


def test_prompts_in_a_column():
    assert parse("1,2; 3.5,4", (9, 9)).tolist() == parse([[1, 2], [3.5, 4]], (9, 9)).tolist() == [[1, 2], [3.5, 4]]
    for cell in (None, "1,2,3", "1,20", "5,5,2,2", "x=1,y=2"):
        with pytest.raises(ValueError, match="has a"):
            parse(cell, (9, 9))


def test_a_prompted_function():
    seen = []

    def boxed(block, prompts):
        seen.extend(own.tolist() for own in prompts)
        masks = np.zeros((len(block), len(prompts[0]), 3, *block.shape[1:3]), bool)
        for at, (left, top, right, bottom) in enumerate(prompts[0].astype(int)):
            masks[:, at, 0, top:bottom, left:right] = masks[:, at, 2, top:bottom, left : right + 2] = True
        return masks

    masks = [square() + square(12, 20, value=2)] * 3
    assert find(audit(masks, boxed, prompt="box", **sweep("noise")))["value"] == 1
    assert len(seen) > 20
    assert all(own == [[5, 5, 15, 15], [20, 12, 30, 22]] for own in seen)
    assert find(audit(masks, boxed, prompt="box,union", **PERFORMANCE))["value"] == pytest.approx(10 / 12)
    columns = {"where": ["5,5,15,15", "5,5,15,15", "far"]}
    record = audit(masks, boxed, columns=columns, prompt="where", image_size="64x48", **PERFORMANCE)
    assert (find(record)["value"], find(record)["n"]) == (0.5, 2)
    blind = fourfold.audit([lit(square())], model=boxed, task="segmentation", prompt="box", **sweep("blur")).to_dict()
    assert "middle half" in " ".join(blind["model"]["notes"])


def test_memory_hardly_grows_with_the_images():
    mask = square(shape=(256, 256))
    image, peaks = lit(mask), []
    for count in (12, 12, 72):
        tracemalloc.start()
        audit([mask] * count, images=[image] * count, **PERFORMANCE)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 60 < mask.nbytes / 10


def test_the_demo_is_synthetic_and_tips():
    record = fourfold.audit(**demo_options("segmentation"), **sweep("darkness,noise", rows=30)).to_dict()
    assert "Synthetic" in record["title"]
    assert {run["status"] for run in record["checks"] if not run["id"].startswith("data.")} == {"done"}
    assert find(record, "duplicate_rows")["value"] == 0
    assert find(record, group={"light": "day"})["value"] > 0.9
    assert find(record, "tipping_point", corruption="darkness")["value"] > 0
