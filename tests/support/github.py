"""A stand-in for GitHub's pull requests, on the loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

PULL = "https://github.example/acme/payments/pull/1"
"""The first that is opened."""


class _Pulls(BaseHTTPRequestHandler):
    def do_GET(self):
        (head,) = parse_qs(urlsplit(self.path).query)["head"]
        pull = self.server.pulls.get(head.partition(":")[2])
        self._answer(200, [pull] if pull else [])

    def do_POST(self):
        hub, size = self.server, int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) < size:
            return  # The caller was killed.
        branch = (asked := json.loads(body))["head"]
        if hub.refusing:
            self._answer(403, {"message": "Resource not accessible by personal access token"})
        elif branch in hub.pulls:
            self._answer(422, {"message": f"A pull request already exists for {branch}."})
        else:
            hub.opened.append(asked)
            url, head = f"{PULL[:-1]}{len(hub.opened)}", {"sha": hub.origin.head(branch)}
            hub.pulls[branch] = {"html_url": url, "head": head}
            self._answer(201, hub.pulls[branch])

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def _answer(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


@contextmanager
def github():
    """Its `settings` are a project's `github`. Set its `origin` before it takes a pull request.

    `opened` has the requests that it took, and `pulls` its answers, by branch.
    """
    with HTTPServer(("127.0.0.1", 0), _Pulls) as server:
        api_url = f"http://127.0.0.1:{server.server_port}"
        server.settings = {"repository": "acme/payments", "api_url": api_url}
        server.refusing, server.opened, server.pulls = False, [], {}
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
