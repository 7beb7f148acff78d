"""Logs, plain or JSON, that never hold a password."""

import json
import logging
import re
import sys
import threading
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from reconciler.core.versions import SECOND, iso

# Control characters, line separators, marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_secrets: list[str] = []
_hiding = threading.Lock()


def hide(secrets: Iterable[str]) -> None:
    """From now on `scrub` removes these, also as a URL, JSON or a repr would spell them."""
    spellings = set()
    for secret in filter(None, secrets):
        spellings |= {secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    with _hiding:
        # Longest first, as one secret may hold another.
        _secrets[:] = sorted(spellings.union(_secrets), key=len, reverse=True)


def scrub(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "***")
    return text


def printable(text: str) -> str:
    """Escapes what a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, message = iso(int(record.created * SECOND)), scrub(record.getMessage())
        trace = scrub(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._as_json:
            fields = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return json.dumps(fields | ({"traceback": trace} if trace else {}))
        # Only a record's first line starts at the margin, so no text can pose as another record.
        line = f"{time} {record.levelname:<7} {record.name}: {printable(message)}"
        return "\n    ".join([line, *map(printable, trace.splitlines())])


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except (TypeError, ValueError):
            # logging's own report of a malformed call would print its arguments unscrubbed.
            line = self.format(logging.makeLogRecord(record.__dict__ | {"args": None}))
        try:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()
        except OSError:
            pass  # A closed or full log must not stop the daemon.


def configure(secrets: Iterable[str] = (), *, as_json: bool = False, level: str = "info") -> None:
    """Sends records, warnings and threads' uncaught exceptions to standard error."""
    hide(secrets)
    handler = _Handler()
    handler.setFormatter(_Formatter(as_json))
    ours = logging.getLevelNamesMapping()[level.upper()]
    # Below warnings, libraries log each request and each connection.
    logging.basicConfig(handlers=[handler], level=max(ours, logging.WARNING), force=True)
    for package in ("reconciler", "connectors"):
        logging.getLogger(package).setLevel(ours)
    logging.captureWarnings(True)
    threading.excepthook = _log_uncaught


def _log_uncaught(failure: threading.ExceptHookArgs) -> None:
    name = failure.thread.name if failure.thread else "unknown"
    logging.getLogger(__name__).error("thread %s failed", name, exc_info=failure.exc_value)
