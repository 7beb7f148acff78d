"""The ways in which a caller of the library can give a config."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from reconciler.config.reading import load_config, parse_config
from reconciler.config.settings import Config

GivenConfig: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Config
"""A file's path, what such a file would hold, or a config that is already read."""


def config_from(given: GivenConfig) -> Config:
    if isinstance(given, Config):
        return given
    return parse_config(dict(given)) if isinstance(given, Mapping) else load_config(Path(given))
