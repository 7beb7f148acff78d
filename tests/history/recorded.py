"""A recorder on a clock that the test sets, and a few tables for it to watch."""

from reconciler.config import Config
from reconciler.core.versions import from_text
from reconciler.history.store import open_history
from reconciler.runtime.recorder import Recorder
from reconciler.status.types import TableStatus, Vitals


def clean(table, **fields):
    return TableStatus(**{"table": table, "judging": True, "tracked_keys": 1000, "diff_percent": 0.0} | fields)


def diverged(table, missing, **fields):
    counts = {"missing": missing, "diff_count": missing, "diff_percent": missing / 10}
    return clean(table, **counts | {"by_cause": {"not_loaded": missing}, "sample_keys": [["7"], ["9"]]} | fields)


def settings(directory, **more):
    pipeline = {"source": f"sqlite:///{directory}/source.db", "warehouse": f"sqlite:///{directory}/warehouse.db"}
    return {"state_dir": str(directory), "pipelines": {"shop": pipeline}} | more


class Watched:
    """Stands for the daemon, of which a recorder only reads snapshots."""

    def __init__(self, directory, *statuses, **more):
        self.config = Config.model_validate(settings(directory, **more))
        self.statuses = list(statuses)
        self.pipelines = {}
        self.leads = True
        self.now = 0
        self.restart()

    def tables(self):
        return self.statuses

    def vitals(self):
        return Vitals(healthy=True, ready=True, pipelines=self.pipelines)

    def restart(self):
        self.recorder = Recorder(self, self.config, lambda: self.leads, lambda: self.now)

    def at(self, moment):
        """Does all that is due at a moment."""
        self.now = from_text(moment)
        self.recorder.record()
        self.recorder.mail()
        self.recorder.forward()

    def stored(self, kind):
        return [entry for entry in open_history(self.config).oldest() if entry.kind == kind]
