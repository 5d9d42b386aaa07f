import pytest

from fourfold.stats.looks import EARLY_SHARE, MAX_LOOKS, Look, plan_looks


@pytest.mark.parametrize("least", [1, 25, 150])
@pytest.mark.parametrize("cap", [1, 2, 49, 50, 333, 10**7])
def test_looks_cover_the_cap_once_and_spend_the_whole_error_rate(cap, least):
    looks = plan_looks(cap, least)
    assert [look.start for look in looks] == [0, *(look.size for look in looks[:-1])]
    assert looks[-1].size == cap and len(looks) <= MAX_LOOKS and all(look.size >= min(least, cap) for look in looks)
    assert sum(look.spent for look in looks) == pytest.approx(1) and looks[-1].spent > 1 - EARLY_SHARE


def test_the_sizes_halve_and_a_small_cap_is_taken_at_once():
    assert plan_looks(600, 150) == [Look(0, 150, 1 / 16), Look(150, 300, 1 / 8), Look(300, 600, 13 / 16)]
    assert plan_looks(299, 150) == [Look(0, 299, 1)]
