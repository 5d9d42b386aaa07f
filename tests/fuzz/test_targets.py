"""Every target of `make fuzz`, on a few seeds."""

from random import Random

import pytest
from fuzzing import audits, coco, companions, files, logs, records, written

from fourfold.errors import InputError
from fourfold.tasks.chat.cells import script_of
from fourfold.tasks.chat.setup import read_tools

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
    companions.census: 20,
    companions.marks: 20,
    companions.assistants: 100,
    logs.rankings: 5,
    logs.survival: 5,
    logs.dates: 5,
}


def test_an_endless_number_in_the_tools_and_half_a_character_in_a_chat(tmp_path):
    (tmp_path / "tools.json").write_text("9" * 5000)
    with pytest.raises(InputError, match="too long a number"):
        read_tools(tmp_path / "tools.json")
    script = script_of('[{"role": "tool", "tool_call_id": "\\ud800"}, {"role": "user", "content": "Well?"}]')
    assert script.messages[0].tool_call_id == "?"


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_an_input_gives_a_result_or_a_short_refusal(target, tmp_path, monkeypatch):
    # A chart's spec is still made; drawing it would be most of the time.
    monkeypatch.setattr("vl_convert.vegalite_to_svg", lambda spec, **options: "<svg/>")
    for seed in range(SEEDS[target]):
        print("seed", seed)
        target(Random(seed), tmp_path)
