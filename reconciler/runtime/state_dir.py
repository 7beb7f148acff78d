"""One daemon at a time has a state directory."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reconciler.core.errors import ConfigError


@contextmanager
def own_state_dir(path: Path) -> Iterator[None]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = (path / "daemon.lock").open("a")
    except OSError as error:
        raise ConfigError(f"state_dir {path} cannot be written: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(
                f"state_dir {path} is in use by another daemon; stop it, or set another state_dir"
            ) from None
        yield
