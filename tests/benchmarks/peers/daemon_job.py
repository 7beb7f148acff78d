"""The real daemon, until it has folded every event and settled every key. Prints its CPU seconds."""

import json
import sys
import threading
import time

from reconciler.config import parse_config
from reconciler.runtime.local import Daemon


def stop_when_done(service, keys, stop):
    while not stop.wait(0.1):
        statuses = service.tables()
        if sum(s.tracked_keys for s in statuses) == keys and all(s.judging and not s.in_flight for s in statuses):
            assert not any(status.diff_count or status.unverified for status in statuses), statuses
            stop.set()


def main(job):
    began, stop = time.process_time(), threading.Event()
    config = {"kafka": job["kafka"], "state_dir": job["directory"], "pipelines": {"shop": job["pipeline"]}}
    with Daemon(parse_config(config)) as daemon:
        threading.Thread(target=stop_when_done, args=(daemon.service, job["events"] // 2, stop), daemon=True).start()
        daemon.run(stop)
    print(time.process_time() - began)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
