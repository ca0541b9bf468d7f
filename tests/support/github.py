"""A stand-in for GitHub's pull requests, on the loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

PULL = "https://github.example/acme/payments/pull/7"


class _Pulls(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, [])

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.refusing:
            self._answer(403, {"message": "Resource not accessible by personal access token"})
        else:
            self.server.opened.append(asked)
            self._answer(201, {"html_url": PULL})

    def _answer(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


@contextmanager
def github():
    """Its `settings` are a project's `github`, and `opened` has the pull requests that it took."""
    with HTTPServer(("127.0.0.1", 0), _Pulls) as server:
        api_url = f"http://127.0.0.1:{server.server_port}"
        server.settings = {"repository": "acme/payments", "api_url": api_url}
        server.refusing, server.opened = False, []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
