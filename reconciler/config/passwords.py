"""A password that is kept in a file, so that it can be changed while the daemon runs."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from reconciler import logs
from reconciler.config.files import read_text
from reconciler.core.address import Address
from reconciler.core.errors import ConfigError

MAX_PASSWORD_BYTES = 64 * 2**10


@dataclass(unsafe_hash=True)
class PasswordFile:
    path: Path
    _last: str = field(repr=False, compare=False)

    @classmethod
    def open(cls, path: object) -> "PasswordFile":
        """Raises ValueError."""
        if not isinstance(path, str | Path):
            raise ValueError("must be the path of a file")
        return cls(absolute := Path(path).expanduser().absolute(), _read(absolute))

    def read(self) -> str:
        """The last password stands in while the file is being replaced, and on a Spark executor that lacks it."""
        with suppress(ValueError):
            self._last = _read(self.path)
        logs.hide([self._last])
        return self._last


class AddressWithPasswordFile(Address):
    """Reads the file each time that a connector asks for the password."""

    _file: PasswordFile

    def __init__(self, url: str, file: PasswordFile, name: str = "", others: tuple[Address, ...] = ()) -> None:
        vars(self).update(url=url, _file=file, name=name, others=others)

    @property
    def password(self) -> str:
        return self._file.read()


def _read(path: Path) -> str:
    try:
        password = read_text(path, MAX_PASSWORD_BYTES, f"{MAX_PASSWORD_BYTES // 2**10} KiB").rstrip("\r\n")
    except ConfigError as error:
        raise ValueError(str(error)) from None
    if not password or "\n" in password:
        raise ValueError(f"{path} must hold the password, on one line, and nothing else")
    return password
