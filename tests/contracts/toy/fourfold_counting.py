"""Counting: a model says how many of something an example holds, and a near miss earns part of the credit."""

from pathlib import Path

from fourfold import Card, Task

TASK = Task(
    name="counting",
    title="counters",
    outcome="quality",
    reader="fourfold_counting_reader:CountReader",
    policy=Path(__file__).with_name("counting.toml"),
    card=Card("Things to count", "For a counter"),
)
