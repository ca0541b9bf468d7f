"""A webhook receiver on loopback."""

import base64
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import eventually

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


class Receiver(ThreadingHTTPServer):
    """Answers 204, or what `answers` holds for a path: a status and headers, or None to hang."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.got, self.over = {}, defaultdict(list), threading.Event()

    def about(self, path, record, times=1):
        """The headers and bodies that name this record, once there are so many."""

        def look():
            found = [each for each in self.got[path] if record["id"].encode() in each[1]]
            return len(found) >= times and found

        return eventually(look)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = self.server.answers.get(self.path, (204, {}))
        self.server.got[self.path].append((dict(self.headers), body))
        if answer is None:
            self.server.over.wait()
            return
        with suppress(OSError):
            self.send_response(answer[0])
            for name, value in answer[1].items():
                self.send_header(name, value)
            self.end_headers()
            if "Content-Length" in answer[1]:
                self.server.over.wait()

    def log_message(self, *_):
        pass
