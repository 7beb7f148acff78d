"""Reads the small text files that users write."""

from pathlib import Path

from reconciler.core.errors import ConfigError


def read_text(path: Path, max_bytes: int, shown_limit: str) -> str:
    """Raises ConfigError, which never quotes the file."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise ConfigError(f"{path}: is larger than {shown_limit}")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: is not UTF-8; save it as UTF-8") from None
