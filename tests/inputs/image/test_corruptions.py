from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import fourfold
from fourfold.inputs.image.corruptions import blur, darken, image_corruptions, pixelate, reduce_contrast
from fourfold.inputs.image.space import ImageSpace, picture
from fourfold.stats.arrays import as_objects


def test_contrast_then_darkness_give_the_published_values():
    image = np.array([[[0] * 3, [200] * 3]], np.float32) / 255
    assert reduce_contrast(image, 0.5)[0, :, 0] * 255 == pytest.approx([50, 150], abs=1e-3)
    both = next(c for c in ImageSpace((1, 2)).corruptions() if c.name == "contrast_darkness")
    assert both.apply(image[None], 0.5, None)[0][0, :, 0] * 255 == pytest.approx([25, 75], abs=1e-3)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(reduce_contrast, ImageEnhance.Contrast), (darken, ImageEnhance.Brightness)]
)
def test_they_agree_with_pillow_on_colours(swatches, ours, theirs):
    image = swatches[0][1]
    assert ours(image / 255, 0.3) * 255 == pytest.approx(np.array(theirs(Image.fromarray(image)).enhance(0.3)), abs=1.5)


def test_blur_has_its_radius_and_pixelation_its_blocks():
    line = np.zeros((5, 41, 3), np.float32)
    line[:, 20] = 1
    assert np.average((np.arange(41) - 20) ** 2, weights=blur(line, 3)[2, :, 0]) == pytest.approx(9, rel=0.1)
    image = np.random.default_rng(0).random((8, 12, 3))
    means = image.reshape(2, 4, 3, 4, 3).mean(axis=(1, 3))
    assert pixelate(image, 4) == pytest.approx(means.repeat(4, axis=0).repeat(4, axis=1), abs=0.01)


@pytest.mark.parametrize("corruption", image_corruptions(lambda item: item, 64), ids=lambda c: c.name)
def test_each_keeps_sizes_and_range_and_grows_from_nothing(corruption):
    images = as_objects(np.random.default_rng(0).random((*s, 3), np.float32) for s in [(64, 48), (1, 1), (3, 70)])
    harm = []
    for level in corruption.levels:
        changed = corruption.apply(images, level, np.random.default_rng(1))
        for before, after in zip(images, changed, strict=True):
            assert after.shape == before.shape and after.dtype == np.float32 and 0 <= after.min() <= after.max() <= 1
        harm.append(np.abs(changed[0] - images[0]).mean())
    assert harm[0] == 0 < harm[corruption.levels.index(corruption.mild)] < harm[-1]


def test_a_model_that_reads_brightness_tips_where_it_must_and_its_twin_does_not(swatches, colour):
    images, labels = swatches

    def brittle(block):
        # The bright channel's mean is about 0.78, so it falls under 0.55 between factors of 0.8 and 0.6.
        return np.where(block.mean(axis=(1, 2)).max(axis=1) > 0.55, colour(block).argmax(axis=1), 0)

    def tipping_point(model):
        options = {"robustness.corruption": {"methods": "darkness"}}
        audit = fourfold.audit(images, label=labels, model=model, only="robustness.corruption", options=options)
        return audit.findings.filter(metric="tipping_point")["value"][0]

    assert (tipping_point(brittle), tipping_point(colour)) == (0.6, 0)


def test_a_sketch_is_equal_only_for_copies(swatches):
    images = swatches[0][[0, 0, 0]] / np.float32(255)
    images[2, 0, :2] = images[2, 0, 1::-1]
    table, _ = ImageSpace((8, 12)).sketch(images)
    assert (table[0] == table[1]).all() and (table[0] != table[2]).any()


def test_a_tiny_picture_is_enlarged_exactly_and_a_large_one_shrunk(swatches):
    def opened(image):
        return np.array(Image.open(BytesIO(b64decode(picture(image, "").image.partition(",")[2]))))

    assert (opened(swatches[0][0] / 255) == swatches[0][0].repeat(16, axis=0).repeat(16, axis=1)).all()
    assert opened(np.zeros((1000, 500, 3))).shape == (192, 96, 3)
