"""A program written against a release keeps working in every later one."""

from released.surface import listed, surface


def test_nothing_that_was_released_is_gone():
    assert sorted(listed() - surface()) == []


def test_nothing_becomes_public_by_accident():
    assert sorted(surface() - listed()) == [], "if these are meant for users, run python tests/released/surface.py"
