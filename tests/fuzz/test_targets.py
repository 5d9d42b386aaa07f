"""Every target of `make fuzz`, on a few seeds."""

from random import Random

import pytest
from fuzzing import audits, coco, files, records, written

SEEDS = {
    files.round_trips: 40,
    files.texts: 60,
    files.workbooks: 20,
    files.parquets: 40,
    written.configs: 8,
    written.options: 15,
    records.policies: 3,
    records.records: 4,
    audits.audits: 6,
    coco.detections: 25,
}


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_an_input_gives_a_result_or_a_short_refusal(target, tmp_path, monkeypatch):
    # A chart's spec is still made; drawing it would be most of the time.
    monkeypatch.setattr("vl_convert.vegalite_to_svg", lambda spec, **options: "<svg/>")
    for seed in range(SEEDS[target]):
        print("seed", seed)
        target(Random(seed), tmp_path)
