"""`--redact`: what stands in a report for keys and values."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b

from reconciler.compare.explanations import HIDDEN
from reconciler.core import keys
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.keys import Key


class Redaction:
    """One that is not `on` hides nothing."""

    def __init__(self, on: bool) -> None:
        self.on = on
        # It is never shown, so nobody can test a guess, such as an e-mail address, against a key's token.
        self._salt = secrets.token_bytes(16)

    def key(self, key: Key) -> list[str | None]:
        """A key has one token in all the outputs of one run, and another in the next run."""
        if not self.on:
            return keys.decode(key)
        return ["#" + blake2b(key, key=self._salt, digest_size=6).hexdigest()]

    def value(self, text: str | None) -> str | None:
        return HIDDEN if self.on and text is not None else text

    @contextmanager
    def errors(self, what: str) -> Iterator[None]:
        """A database's message can quote a row's value, or a query's text."""
        try:
            yield
        except DatabaseError as error:
            if not self.on:
                raise
            kind = MissingTableError if isinstance(error, MissingTableError) else DatabaseError
            raise kind(f"{what} cannot be read; run without --redact to see the database's message") from None
