"""The browsers that have signed in. A session lasts until it is signed out of, or the server stops."""

import hashlib
import secrets
from threading import Lock

MAX_SESSIONS = 10_000


class Sessions:
    """The sessions of one server. Only digests are held, so the time that a look-up takes reveals no cookie."""

    def __init__(self) -> None:
        self._digests: dict[bytes, None] = {}
        self._lock = Lock()

    def begin(self) -> str:
        """Return the cookie of a new session. Where there are too many, the oldest one ends."""
        cookie = secrets.token_urlsafe()
        with self._lock:
            if len(self._digests) >= MAX_SESSIONS:
                del self._digests[next(iter(self._digests))]
            self._digests[_digest(cookie)] = None
        return cookie

    def end(self, cookie: str) -> None:
        with self._lock:
            self._digests.pop(_digest(cookie), None)

    def __contains__(self, cookie: str) -> bool:
        return _digest(cookie) in self._digests


def _digest(cookie: str) -> bytes:
    return hashlib.sha256(cookie.encode(errors="replace")).digest()
