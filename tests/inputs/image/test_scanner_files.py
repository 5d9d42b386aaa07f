"""Images as scanners and older benchmarks save them."""

import numpy as np
import pytest
from PIL import Image

import fourfold


def films(folder, white, suffix="png", dtype=np.uint16):
    for number in range(20):
        (folder / str(number % 2)).mkdir(exist_ok=True)
        pixels = np.full((8, 8), white * (0.2 + 0.7 * (number % 2)), dtype)
        Image.fromarray(pixels).save(folder / str(number % 2) / f"{number}.{suffix}")
    return folder


def audit(data, **options):
    def model(batch):
        return np.eye(2)[(batch.mean(axis=(1, 2, 3)) > 0.5).astype(int)]

    result = fourfold.audit(data, model=model, only="performance.overall", **options)
    accuracy = result.findings.filter(metric="accuracy")["value"][0]
    return accuracy, {premise["id"]: premise["answer"] for premise in result.premises if premise["status"] == "open"}


def test_twelve_bits_in_sixteen_are_asked_about_and_the_answer_mends_them(tmp_path):
    _, asked = audit(films(tmp_path, 4095))
    assert "--image-bits 12" in asked["image_bits"] and "pixels" not in asked
    assert audit(tmp_path, image_bits=12) == (1, {})
    assert "image_bits" not in audit(tmp_path, image_bits=16)[1]


@pytest.mark.parametrize(("white", "suffix", "dtype"), [(65535, "png", np.uint16), (255, "ppm", np.uint8)])
def test_files_that_use_their_bits_raise_no_question(tmp_path, white, suffix, dtype):
    assert audit(films(tmp_path, white, suffix, dtype)) == (1, {})


def test_bits_are_refused_for_arrays():
    with pytest.raises(fourfold.InputError, match="divide the arrays by 4,095"):
        audit(np.zeros((4, 8, 8), np.uint16), label=[0, 1, 0, 1], image_bits=12)
