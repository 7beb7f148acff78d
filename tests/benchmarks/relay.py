"""A relay on loopback that counts bytes, and can stand in for a slow network."""

import contextlib
import socket
import threading
import time
from queue import SimpleQueue


class Relay(contextlib.ExitStack):
    """All that it relays shares one line. `delay_s` is added to each round trip."""

    def __init__(self, bits_per_second=None, delay_s=0.0):
        super().__init__()
        self.bytes = 0
        """In both directions."""
        self._rate, self._delay_s = bits_per_second, delay_s
        self._lock, self._busy_until = threading.Lock(), [0.0, 0.0]

    def url(self, database):
        listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        _start(self._accept, listener, (database.host, database.port))
        return database.url.replace(f":{database.port}/", f":{listener.getsockname()[1]}/")

    def _accept(self, listener, server):
        while True:
            ends = listener.accept()[0], socket.create_connection(server)
            for direction, (sender, receiver) in enumerate((ends, ends[::-1])):
                receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                on_the_way = SimpleQueue()
                _start(self._receive, sender, on_the_way, direction)
                _start(self._deliver, receiver, on_the_way)

    def _receive(self, sender, on_the_way, direction):
        try:
            while data := sender.recv(16_384):
                with self._lock:
                    self.bytes += len(data)
                    seconds = 8 * len(data) / self._rate if self._rate else 0
                    sent_at = self._busy_until[direction] = max(self._busy_until[direction], time.monotonic()) + seconds
                on_the_way.put((sent_at + self._delay_s / 2, data))
                # Without a limit on what is under way, one large result would keep all others waiting.
                time.sleep(max(0, sent_at - time.monotonic() - self._delay_s))
        finally:
            on_the_way.put(None)

    def _deliver(self, receiver, on_the_way):
        for arrives_at, data in iter(on_the_way.get, None):
            time.sleep(max(0, arrives_at - time.monotonic()))
            receiver.sendall(data)
        receiver.shutdown(socket.SHUT_WR)


def _start(work, *arguments):
    def run():
        with contextlib.suppress(OSError):  # One end has gone.
            work(*arguments)

    threading.Thread(target=run, daemon=True).start()
