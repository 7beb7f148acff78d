"""Reads the config again while the daemon runs. A bad one changes nothing."""

import logging
import threading
from collections.abc import Callable, Collection
from typing import Final

from reconciler.config import Config
from reconciler.core.errors import ConfigError, ReconcilerError
from reconciler.stream.kafka import check_settings

log = logging.getLogger(__name__)

NEED_A_RESTART: Final = ("state_dir", "listen", "api_token", "history", "mail", "cluster")


class Reloader:
    """Any thread may call `reload`."""

    def __init__(
        self,
        config: Config,
        load: Callable[[], Config] | None,
        apply: Callable[[Config], None],
        fixed: Collection[str] = NEED_A_RESTART,
    ) -> None:
        self._config, self._load, self._apply, self._fixed = config, load, apply, fixed
        self._lock = threading.Lock()

    def reload(self) -> None:
        """Raises ReconcilerError, and logs it too."""
        with self._lock:
            try:
                config = self._checked()
                self._apply(config)
            except ReconcilerError as error:
                log.error("the config was not reloaded, and the former one stays in force: %s", error)
                raise
            self._config = config
            log.info("the config was reloaded")

    def _checked(self) -> Config:
        if self._load is None:
            raise ConfigError("this daemon was not started from a config file, so there is none to read again")
        config = self._load()
        if changed := [name for name in self._fixed if getattr(config, name) != getattr(self._config, name)]:
            raise ConfigError(f"{', '.join(changed)}: cannot change while the daemon runs; restart it, or undo that")
        check_kafka(config)
        return config


def check_kafka(config: Config) -> None:
    if any(pipeline.streams for pipeline in config.pipelines.values()):
        check_settings(config.kafka)
