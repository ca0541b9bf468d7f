"""An OpenAI-compatible transcription service on loopback. It hears what a test tells it to."""

import email
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "spoken-" + "0123456789abcdef"
ENV = {"SPEECH_KEY": KEY}
_EXTENSIONS = ("flac", "mp3", "mp4", "mpeg", "mpga", "m4a", "ogg", "wav", "webm")


class Transcriber(ThreadingHTTPServer):
    """Gives `answer`: a transcript, a status with a body, or None to hang."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.got, self.over = "", [], threading.Event()

    def settings(self, **changes):
        url = f"http://127.0.0.1:{self.server_port}/v1"
        return {"base_url": url, "model": "whisper", "api_key_env": "SPEECH_KEY", **changes}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + body).get_payload()
        form = {part.get_param("name", header="content-disposition"): part for part in parts}
        self.server.got.append({name: part.get_payload(decode=True) for name, part in form.items()})
        answer = self.refusal(form) or self.server.answer
        if answer is None:
            self.server.over.wait()
            return
        status, content = (200, {"text": answer}) if isinstance(answer, str) else answer
        with suppress(OSError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(
                (content if isinstance(content, str) else json.dumps(content)).encode()
            )

    def refusal(self, form):
        if self.path != "/v1/audio/transcriptions":
            return 404, {"detail": "Not Found"}
        if (given := self.headers["Authorization"]) != f"Bearer {KEY}":
            return 401, {"error": {"message": f"Incorrect API key provided: {given}"}}
        if "model" not in form or form["file"].get_filename().split(".")[-1] not in _EXTENSIONS:
            return 400, {"error": {"message": "Invalid model or file format."}}
        return None

    def log_message(self, *_):
        pass


@contextmanager
def transcribing():
    with Transcriber() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()
