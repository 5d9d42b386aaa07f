"""The errors that users see, and the phrases that they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data, model or settings cannot be used. The message names the cause and the fix."""


class ModelError(InputError):
    """The model raised, or answered with something that is not a prediction."""


class EndpointError(ModelError):
    """A server failed, rejected a request, or sent something that is no answer. It says nothing about the model."""

    def __init__(self, message: str, quoted: str = "") -> None:
        super().__init__(message)
        self.quoted = quoted
        """The part of the message that is in the server's words, which may hold a row's values."""


class OutageError(EndpointError):
    """The server is down, busy or unpaid, whatever it is asked. So this is no rejection of particular inputs."""


class ClusterError(InputError):
    """The cluster, or S3, cannot be used as it is. The audit itself is sound, and can be resumed."""


def quote(value: object, width: int = 60) -> str:
    """A user's value, fit for one line of a message."""
    text = _escaped(str(value)[: width + 1])
    return f'"{text}"' if len(text) <= width else f'"{text[: width - 1]}…"'


def listing(values: Iterable[object], most: int = 8) -> str:
    """Users' values, quoted, with the count of those that do not fit."""
    items = list(values)
    shown = ", ".join(quote(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggest(wanted: object, known: Iterable[object]) -> str:
    """The end of a "not found" message: the nearest name, or else the choices."""
    names = {str(name).casefold(): name for name in known}
    if close := get_close_matches(str(wanted).casefold(), names, n=1, cutoff=0.7):
        return f"did you mean {quote(names[close[0]])}?"
    return f"choose from {listing(names.values(), most=16)}" if names else "there is none to choose from"


def brief(error: BaseException, width: int = 240) -> str:
    """Another library's exception, on one line."""
    text = _escaped(" ".join(str(error).split())[: width + 1])
    text = text if len(text) <= width else f"{text[: width - 1]}…"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _escaped(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
