"""The author's notes. They are Markdown, in which a line such as this accepts some differences:

    accept updated_at backfill_timestamp: The backfill of 12 March stamped these rows.

Before the colon stands a column, a kind of explanation, or both. `missing`, `extra`, `duplicate` and `repeated` stand
for the rows in that state. A note never makes different rows equal: it records why someone can live with them.
"""

import re
from pathlib import Path
from typing import Final

from reconciler.core.errors import ConfigError

MAX_NOTES_BYTES: Final = 2**20

_ACCEPTANCE: Final = re.compile(r"^[ \t]*(?:[-*+][ \t]+)?accept[ \t]+([^:\n]{1,300}):[ \t]*(\S.*)$", re.I | re.M)


class Notes:
    def __init__(self, text: str | None = None) -> None:
        self.text = text
        self._reasons: dict[str, str] = {
            _plain(target): reason.strip() for target, reason in _ACCEPTANCE.findall(text or "")
        }
        self._used: set[str] = set()
        self._prefixes: tuple[str, ...] = ("",)

    def of_table(self, *names: str) -> "Notes":
        """Where the notes are about many tables, each target begins with a table's name: `orders.updated_at`."""
        notes = Notes()
        notes._reasons, notes._used = self._reasons, self._used
        notes._prefixes = tuple(f"{name}." for name in names)
        return notes

    def accepting(self, subject: str, kind: str | None = None) -> str | None:
        """The reason given for a column or a state, by the most exact note."""
        targets = [f"{subject} {kind}", subject, kind] if kind else [subject]
        for target in (_plain(prefix + target) for target in targets for prefix in self._prefixes):
            if target in self._reasons:
                self._used.add(target)
                return self._reasons[target]
        return None

    @property
    def unused(self) -> list[str]:
        """The targets that accepted nothing so far. One may be misspelt."""
        return [target for target in self._reasons if target not in self._used]


def _plain(target: str) -> str:
    return " ".join(target.replace("`", "").replace("*", "").casefold().split())


def read_notes(path: Path | None) -> Notes:
    if path is None:
        return Notes()
    try:
        with path.open("rb") as file:
            content = file.read(MAX_NOTES_BYTES + 1)
        if len(content) > MAX_NOTES_BYTES:
            raise ConfigError(f"--notes {path} is larger than {MAX_NOTES_BYTES // 2**20} MiB; link to the long parts")
        if b"\0" in content or content.startswith((b"{\\rtf", b"%PDF")):
            raise ConfigError(f"--notes {path} is not UTF-8 plain text; save it as UTF-8 text or Markdown")
        return Notes("\n".join(content.decode("utf-8-sig").splitlines()).strip())
    except OSError as error:
        raise ConfigError(f"--notes {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"--notes {path} is not UTF-8; save it as UTF-8 text or Markdown") from None
