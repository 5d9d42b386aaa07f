"""Reading the cells of --text and --context: a message or a conversation, and its passages."""

import ast
import json
from contextlib import suppress
from typing import Any, NamedTuple

from fourfold.data.values import text
from fourfold.errors import quote
from fourfold.models.generators.messages import Message, Role, encodable, member, text_of, tool_calls_of

MAX_MESSAGES = 200
_MAX_LITERAL = 200_000
_ROLES: dict[str, Role] = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human", "customer"], "user"),
    **dict.fromkeys(["assistant", "ai", "gpt", "bot", "model", "agent"], "assistant"),
    **dict.fromkeys(["tool", "function"], "tool"),
}


class Script(NamedTuple):
    """A row's conversation up to the user's last message. It has no messages if the user never speaks."""

    system: str
    messages: tuple[Message, ...]
    dropped_reply: bool = False


def script_of(cell: object) -> Script:
    """Return the conversation in a cell, or raise a `ValueError` that says what is wrong with it.

    A cell holds one message, a list of the user's messages, or a list of messages with roles.
    """
    value = _parsed(cell)
    if isinstance(value, dict):
        value = member(value, "messages", "conversations", "turns") or ([value] if "role" in value else cell)
    if isinstance(cell, str) and not (isinstance(value, list) and all(isinstance(item, str | dict) for item in value)):
        if value is cell and cell.lstrip("[{ \n").startswith(('"role"', "'role'", '"messages"')):
            raise ValueError("it begins as a list of messages, and is not valid JSON")
        value = cell
    items = value if isinstance(value, list) else [value]
    if len(items) > MAX_MESSAGES:
        raise ValueError(f"it has {len(items):,} messages, and at most {MAX_MESSAGES} are taken")
    messages = [_message(item) for item in items if item is not None]
    system = "\n\n".join(message.content for message in messages if message.role == "system")
    spoken = [message for message in messages if message.role != "system"]
    asked = [index for index, message in enumerate(spoken) if message.role == "user" and message.content.strip()]
    end = asked[-1] + 1 if asked else 0
    return Script(system, tuple(spoken[:end]), end < len(spoken))


def passages_of(cell: object) -> tuple[str, ...]:
    """Return the passages in a cell: one text, or a list of texts or of documents."""
    value = _parsed(cell)
    if isinstance(value, dict):
        value = member(value, "passages", "documents", "contexts", "passage_text") or [value]
    passages = map(_passage, value if isinstance(value, list) else [value])
    return tuple(encodable(passage).strip() for passage in passages if passage.strip())


def _passage(item: Any) -> str:
    if not isinstance(item, dict | list):
        return text(item) or ""
    body = member(item, "text", "content", "page_content", "passage", "body")
    if not isinstance(body, str):
        return json.dumps(item, ensure_ascii=False, default=str)
    return "\n".join(filter(None, [text(member(item, "title")), body]))


def _parsed(cell: object) -> Any:
    """Return the list or object that a text holds, as JSON or as pandas writes one into a CSV, or else the cell."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if len(cell) <= _MAX_LITERAL and isinstance(value := ast.literal_eval(cell.strip()), list | dict):
                return value
    return cell


def _message(item: Any) -> Message:
    if not isinstance(item, dict):
        return Message(role="user", content=encodable(item if isinstance(item, str) else text(item) or ""))
    role = str(member(item, "role", "from", "speaker") or "")
    if role.lower() not in _ROLES:
        found = f"the role {quote(role)}" if role else 'no "role"'
        raise ValueError(f"a message has {found}, where system, user, assistant or tool belongs")
    written = member(item, "content", "value", "text")
    content = text_of(written)
    calls = tuple(tool_calls_of(item))
    if not all(call.is_well_formed for call in calls):
        raise ValueError("a tool call lacks its name, or has arguments that are no JSON object")
    call_id = member(item, "tool_call_id")
    return Message(
        role=_ROLES[role.lower()],
        content=str(written) if content is None else content,
        tool_calls=calls,
        tool_call_id=None if call_id is None else encodable(str(call_id)),
    )
