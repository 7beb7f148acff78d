"""Notices the rows that change data capture loses. The names below are the library; docs/library.md describes it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reconciler.client import Client as Client
    from reconciler.core.errors import ConfigError as ConfigError
    from reconciler.core.errors import DatabaseError as DatabaseError
    from reconciler.core.errors import ReconcilerError as ReconcilerError
    from reconciler.diff.model import Report as Report
    from reconciler.diff.run import run_diff as run_diff
    from reconciler.runtime.run_sweep import SweepResult as SweepResult
    from reconciler.runtime.run_sweep import run_sweep as run_sweep
    from reconciler.verify.model import Evidence as Evidence
    from reconciler.verify.run import run_verify as run_verify

_MODULES = {
    "Client": "client",
    "ConfigError": "core.errors",
    "DatabaseError": "core.errors",
    "Evidence": "verify.model",
    "ReconcilerError": "core.errors",
    "Report": "diff.model",
    "SweepResult": "runtime.run_sweep",
    "run_diff": "diff.run",
    "run_sweep": "runtime.run_sweep",
    "run_verify": "verify.run",
}
__all__ = list(_MODULES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Every command imports this package, so each name is imported only when it is used."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import logging

        # Without a handler, Python would print our warnings in a program that has not set up logging.
        for logger in map(logging.getLogger, ("reconciler", "connectors")):
            if not logger.handlers:
                logger.addHandler(logging.NullHandler())
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
