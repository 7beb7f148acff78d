"""A small HTTP server on loopback, on which stand-ins for REST APIs are built."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class PageServer(ThreadingHTTPServer):
    """A context manager. A subclass gives `page(path)`: a status, and bytes or what is to be sent as JSON."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.logins = []
        """The Authorization header of each request."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    """Any method but GET is answered 501."""

    def do_GET(self):
        self.server.logins.append(self.headers["Authorization"])
        status, page = self.server.page(self.path.partition("?")[0])
        body = page if isinstance(page, bytes) else json.dumps(page).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
