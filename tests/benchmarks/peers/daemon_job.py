"""The real daemon, until it has folded every event and settled every key. Prints its CPU seconds."""

import json
import sys
import threading
import time

from reconciler.config import parse_config
from reconciler.runtime.local import Daemon


def stop_when_done(service, keys, stop):
    while not stop.wait(0.1):
        for status in service.tables():
            if status.tracked_keys == keys and status.judging and not status.in_flight:
                assert not status.diff_count and not status.unverified, status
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
