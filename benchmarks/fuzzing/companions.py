"""The files that go with the data, spoilt: census tables, marks, and an assistant's prompt, tools and chats."""

import json

import numpy as np

from fourfold.data.census import read_areas, read_surnames
from fourfold.tasks.chat.cells import passages_of, script_of
from fourfold.tasks.chat.setup import read_system, read_tools
from fourfold.tasks.marking_file import read_marks
from fuzzing.damage import refusal_allowed, spoil_bytes, spoil_tree

SURNAMES = b"""name,rank,count,pctwhite,pctblack,pctapi,pctaian,pct2prace,pcthispanic
SMITH,1,2000,70.9,23.11,0.5,0.89,2.19,2.4
GARCIA,2,1000,5.38,0.45,1.41,0.47,0.26,92.03
NGUYEN,3,400,0.95,(S),96.45,(S),1.83,0.63
ALL OTHER NAMES,0,9000,66.65,8.53,7.97,0.86,2.32,13.67
"""
AREAS = [
    b"zip,white,black,hispanic,asian,native,multiple\n02139,900,50,30,10,5,5\n60601,100,700,150,40,5,5\n",
    b"GEO_ID," + b",".join(b"P2_%03dN" % line for line in range(1, 12)) + b"\n"
    b"1400000US17031010100,1000,100,900,880,500,300,10,60,5,5,20\n"
    b"1400000US17031010201,1000,600,400,390,200,100,10,60,10,10,10\n",
]
MARKS = b"""id,question,answer,correct
r1-0123abcd-4567abcd,Who?,Ada,yes
r2-0123abce-4567abce,Where?,None,no
r3-0123abcf-4567abcf,When?,1843,?
"""


def census(rng, folder):
    contents = [SURNAMES, rng.choice(AREAS)]
    spoilt = rng.randrange(2)
    contents[spoilt] = spoil_bytes(rng, contents[spoilt])
    for name, content in zip(("names.csv", "areas.csv"), contents, strict=True):
        (folder / name).write_bytes(content)
    with refusal_allowed():
        surnames = read_surnames(folder / "names.csv")
        assert np.isfinite(surnames.shares).all() and (surnames.shares >= 0).all()
        counts = read_areas(folder / "areas.csv", surnames.groups).counts
        assert np.isfinite(counts).all() and (counts >= 0).all()


def marks(rng, folder):
    (folder / "marks.csv").write_bytes(spoil_bytes(rng, MARKS))
    with refusal_allowed():
        assert read_marks(folder / "marks.csv")


def _spoilt_json(rng, tree):
    if rng.random() < 0.7:
        return json.dumps(spoil_tree(rng, tree)).encode()
    return spoil_bytes(rng, json.dumps(tree).encode())


def assistants(rng, folder):
    function = {"name": "refund", "description": "Refunds.", "parameters": {"type": "object", "properties": {}}}
    (folder / "tools.json").write_bytes(_spoilt_json(rng, [{"type": "function", "function": function, "result": {}}]))
    with refusal_allowed():
        json.dumps([tool.to_openai() for tool in read_tools(folder / "tools.json")])
    (folder / "system.txt").write_bytes(
        spoil_bytes(rng, "You help.\r\nBe brief.".encode(rng.choice(["utf-8", "utf-16"])))
    )
    with refusal_allowed():
        read_system(folder / "system.txt").encode()
    call = {"id": "1", "function": {"name": "refund", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Hello"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
        {"role": "user", "content": "Well?"},
    ]
    cell = _spoilt_json(rng, {"messages": messages, "passages": [{"title": "A", "text": "B"}]}).decode(errors="replace")
    "".join(passages_of(cell)).encode()
    try:
        script = script_of(cell)
    except ValueError as error:
        # The task's reader words this for the user, and Pydantic's own message would fill the screen.
        assert type(error) is ValueError, error
        return
    json.dumps([message.to_openai() for message in script.messages], ensure_ascii=False).encode()
