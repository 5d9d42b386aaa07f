"""The settings of whoever runs the service, which no request can change. This module imports nothing heavy."""

import re
from dataclasses import dataclass, field

from fourfold.errors import InputError, quote

MB = 1 << 20
TOKEN = "FOURFOLD_SERVE_TOKEN"
"""The environment variable that holds the service's token."""
_KEY_IN_PATH = re.compile(r"https?://[^/]+/.*((?=[a-z]*\d)[a-z\d]{16}|\bsk-|[a-f\d]{8}(-[a-f\d]{4}){3})", re.IGNORECASE)
_MIN_TOKEN_LENGTH = 16
_PICKLE_NAME = re.compile(r".*\.(joblib|pkl|pickle|sav)", re.IGNORECASE)


def is_pickle(filename: str) -> bool:
    """Return whether a model's file has the name of one that `Operator.trust_pickle` lets in."""
    return _PICKLE_NAME.fullmatch(filename) is not None


@dataclass(frozen=True)
class Operator:
    """The service's access rules and limits."""

    token: str | None = field(default=None, repr=False)
    hosts: tuple[str, ...] = ()
    """The names that the service answers to, besides localhost."""
    models: tuple[str, ...] = ()
    """The hf: names and http(s) addresses that a request may give as its model."""
    trust_pickle: bool = False
    """Whether an uploaded model may be a joblib or pickle file, which lets whoever has the token run any code."""
    scheduler: str | None = None
    at_once: int = 2
    queue: int = 50
    """How many audits may wait."""
    max_upload: int = 1024
    """The limit in megabytes for all the files of one audit."""
    max_unpacked: int = 4096
    """The limit in megabytes for what each archive unpacks to."""
    max_memory: int = 8192
    """The limit in megabytes for each worker with its child processes."""
    max_minutes: float = 60
    draft_minutes: float = 60
    """How long a draft lies untouched before it is erased."""

    def __post_init__(self) -> None:
        if self.token is not None and not re.fullmatch(rf"[!-~]{{{_MIN_TOKEN_LENGTH},}}", self.token):
            raise InputError(f"the token must be {_MIN_TOKEN_LENGTH} or more ASCII characters, with no space")
        if self.hosts and not self.token:
            raise InputError(f"--allow-host opens the service to other machines; set {TOKEN} to a long random token")
        if self.trust_pickle and not self.token:
            raise InputError(f"--trust-pickle lets every user run code here; set {TOKEN} to a long random token")
        if invalid := next((name for name in self.hosts if not re.fullmatch(r"[\w.-]+", name)), None):
            raise InputError(f"--allow-host cannot be {quote(invalid)}; give a name alone, such as audits.example.com")
        for model in self.models:
            # Every user sees this list.
            if re.match(r"https?://.*[@?]", model) or _KEY_IN_PATH.match(model):
                raise InputError(
                    "an --allow-model address holds a password, a query or a key; put the key in FOURFOLD_TOKEN"
                )
            if not re.fullmatch(r"(hf:\w|https?://)\S+", model):
                raise InputError(f"--allow-model cannot be {quote(model)}; give hf:NAME or an http(s):// address")
