import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fourfold.models.trees.forms import set_bits, single_at_most, single_below

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(st.floats(-1e38, 1e38))
def test_a_threshold_with_the_cast_folded_in_is_the_last_value_that_goes_left(threshold):
    last = single_at_most(threshold)
    assert float(np.float32(last)) <= threshold < float(np.float32(np.nextafter(last, np.inf)))


@seeded
@given(st.floats(-(2.0**120), 2.0**120, width=32))
def test_and_so_for_a_strict_comparison(threshold):
    last = single_below(threshold)
    assert float(np.float32(last)) < threshold <= float(np.float32(np.nextafter(last, np.inf)))


def test_a_split_that_only_parts_missing_values_from_the_rest_stays_infinite():
    assert single_at_most(np.inf) == np.inf


def test_bit_sets_run_on_over_words():
    assert set_bits([5, 2**31]) == [0, 2, 63]
