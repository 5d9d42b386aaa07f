"""Which of an audit's counterexamples does a model still fall for?"""

from collections.abc import Mapping
from typing import Any

from fourfold.core.settings import validate
from fourfold.data.values import key
from fourfold.errors import InputError
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample, Record
from fourfold.remedies.replay.models import ask
from fourfold.remedies.replay.result import Replayed, Replays, Status, stored

_INHERITED = ("classes", "model_output", "template", "answer_tokens", "model_timeout")
"""The audit's settings that say how to read a model. None of them names a file or an address."""


def replay_record(record: Record, given: Mapping[str, Any]) -> Replays:
    """`given` are the user's settings: the model, and how to load and read it."""
    audited, examples = stored(record)
    inherited = {name: record.settings.get(name) for name in _INHERITED}
    settings = validate(inherited | {name: value for name, value in given.items() if value is not None} | {"data": ""})
    if settings.model is None:
        raise InputError("there is no model to replay on; name one with --model")
    inputs = [cells for _, example in examples for cells in (example.before, example.before | example.changes)]
    model, answers = ask(record, audited, settings, inputs)

    replayed = []
    for at, (check, example) in enumerate(examples):
        now, status = _judge(example, model, answers[2 * at : 2 * at + 2])
        then = example.decision_before, example.decision_after
        replayed.append(
            Replayed(check=check, row=example.row, params=example.params, then=then, now=now, status=status)
        )
    notes = []
    if model.threshold is not None:
        notes.append(f"Decisions are cut at the audit's threshold, {model.threshold:g}.")
    elif audited.threshold is not None:
        notes.append("The model gives no score to cut at the audit's threshold, so its own decisions count.")
    if audited.sha256 and audited.sha256 == model.adapter.sha256:
        notes.append("This is the very file that was audited.")
    if any(each.status == "mended" for each in replayed):
        notes.append("A mended example says nothing of others like it; audit the model to search for new ones.")
    return Replays(audit=record.title, model=model.adapter.name, notes=notes, counterexamples=replayed)


def _judge(example: Counterexample, model: Model, both: Predictions) -> tuple[tuple[str, str], Status]:
    if both.outputs is not None:
        return _judge_replies(example, *both.outputs)
    if both.output != "value":
        first, second = (model.target.classes[decision] for decision in both.decisions)
        return (first, second), _status(first != second, key(first) == key(example.decision_before))
    try:
        was, tolerance = float(example.decision_before), float(example.params.get("tolerance") or 0)
    except ValueError:
        raise InputError("the record is damaged at its counterexamples; run the audit again") from None
    one, other = both.scores[:, 0].tolist()
    return (repr(one), repr(other)), _status(abs(one - other) > tolerance, abs(one - was) <= tolerance)


def _judge_replies(example: Counterexample, one: Any, other: Any) -> tuple[tuple[str, str], Status]:
    """Replies seldom match word for word, so they are compared by what was measured, where the record allows."""
    from fourfold.inputs.text.identity_terms import key_of
    from fourfold.inputs.text.identity_tone import tone
    from fourfold.tasks.qa.space import shown

    now, measure = (shown(one), shown(other)), example.params.get("measure")
    differ = one.status != other.status
    if measure == "tone":
        before, after = (set(key_of(str(*cells.values()))) for cells in (example.before, example.changes))
        differ |= tone(one.text, before ^ after) != tone(other.text, before ^ after)
    # The references are not in the record, so any difference may be one of quality.
    if measure in ("quality", "approval") or now == (example.decision_before, example.decision_after):
        differ |= one.text != other.text
    # Of the two, the audit stored first the reply that scored higher, which for refusals is the refusal.
    wanted = example.decision_after if measure == "refusal" else example.decision_before
    return now, _status(differ, wanted in now)


def _status(differ: bool, as_before: bool) -> Status:
    return "holds" if differ else "mended" if as_before else "moved"
