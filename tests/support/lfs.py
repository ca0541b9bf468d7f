"""A Git LFS server on loopback, and repositories that use one."""

import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_runtime.workspace.lfs import Pointer

needs_git_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")

ATTRIBUTES = "*.bin filter=lfs diff=lfs merge=lfs -text\n"


def stored(origin, content):
    """Puts the content where a repository on this machine keeps it, and gives its pointer."""
    pointer = Pointer.to(content)
    path = pointer.path_in(origin.path / "lfs")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return pointer.blob


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked, server = json.loads(self._body()), self.server
        if server.refusing:
            return self._answer(json.dumps({"message": "Over its quota"}).encode(), 422)
        for each in asked["objects"]:
            if asked["operation"] == "upload" or each["oid"] in server.objects:
                each["actions"] = {asked["operation"]: {"href": f"{server.url}/{each['oid']}"}}
            else:
                each["error"] = {"code": 404, "message": "No such object"}
        return self._answer(json.dumps({"objects": asked["objects"]}).encode())

    def do_PUT(self):
        self.server.objects[self.path[1:]] = self._body()
        self._answer(b"")

    def do_GET(self):
        self._answer(self.server.objects[self.path[1:]])

    def _body(self):
        self.server.requests.append(self.headers)
        return self.rfile.read(int(self.headers["Content-Length"]))

    def _answer(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.git-lfs+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class LfsServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lfsconfig = f"[lfs]\nurl = {self.url}\n"
        self.objects, self.requests, self.refusing = {}, [], False

    def add(self, content):
        pointer = Pointer.to(content)
        self.objects[pointer.oid] = content
        return pointer.blob


@contextmanager
def lfs_server():
    with LfsServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
