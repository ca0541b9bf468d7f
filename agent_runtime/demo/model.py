"""A model that follows a script, served on loopback to the real engines.

with ScriptedModel() as model:
    model.on("fix the fee", Run("cat fee.py"), Write("fee.py", "FEE = 2\\n"), Say("Fixed."))
"""

import contextlib
import json
import select
import socket
import threading
from collections.abc import Iterable, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agent_runtime.demo import anthropic_api, openai_api
from agent_runtime.demo.model_script import (
    Answer,
    Ask,
    Call,
    Fail,
    Hang,
    Hold,
    Native,
    Planned,
    Request,
    Run,
    Say,
    Step,
    Tokens,
    Write,
)

__all__ = [
    "DEFAULT_ANSWER",
    "LAST_WORD",
    "Answer",
    "Ask",
    "Call",
    "Fail",
    "Hang",
    "Hold",
    "Native",
    "Request",
    "Run",
    "Say",
    "ScriptedModel",
    "Step",
    "Tokens",
    "Write",
]

DEFAULT_ANSWER = "I am a scripted model, and have no script for that."
LAST_WORD = "Done."
"""The model's message when a script runs out."""

_APIS = {"/v1/responses": openai_api, "/v1/messages": anthropic_api}
_POLL_SECONDS = 0.02


class ScriptedModel:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.tokens = Tokens()
        """The usage that a response reports, where its script does not say."""
        self._scripts: list[tuple[str, Sequence[Step]]] = []

    def __enter__(self) -> Self:
        self._server = _Server(self)
        threading.Thread(
            target=self._server.serve_forever, args=[_POLL_SECONDS], daemon=True
        ).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self) -> str:
        """The `base_url` for Codex."""
        return f"{self.claude_url}/v1"

    @property
    def claude_url(self) -> str:
        """The `base_url` for Claude Code."""
        return f"http://127.0.0.1:{self._server.server_port}"

    def on(self, marker: str, *steps: Step) -> None:
        """Plays the steps for each prompt that contains the marker. The latest such script wins.

        A step may be a function of the request, which returns the step to play.
        """
        self._scripts.append((marker, steps))

    def asked(self, marker: str) -> list[Request]:
        """The requests so far whose latest prompt contains the marker."""
        return [request for request in self.requests if marker in request.prompt]

    def script(self, request: Request) -> Sequence[Step]:
        matches = (steps for marker, steps in self._scripts[::-1] if marker in request.prompt)
        return next(matches, [Say(DEFAULT_ANSWER)])


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.closing = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # Engines get killed in mid-request.
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        # On 426, Codex gives up WebSockets at once.
        self._refuse(Fail(426 if self.headers["Upgrade"] else 404, f"Nothing is at {self.path}."))

    def do_POST(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        path = self.path.partition("?")[0]
        if path == "/v1/messages/count_tokens":
            return self._send(200, "application/json", json.dumps({"input_tokens": 1}))
        if (api := _APIS.get(path)) is None:
            return self.do_GET()
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = api.parse(json.loads(data), headers)
        self.server.model.requests.append(request)
        played = self._play(request)
        if isinstance(played, Fail):
            return self._refuse(played)
        return self._stream(api.respond(request, *played))

    def _play(self, request: Request) -> tuple[Planned, Tokens] | Fail:
        """Plays the script for one response: messages, up to and including the first call."""
        model = self.server.model
        script, start = model.script(request), request.position
        earlier = (step for step in reversed(script[:start]) if isinstance(step, Tokens))
        tokens = next(earlier, model.tokens)
        outputs: Planned = []
        for position, planned in enumerate(script[start:], start):
            try:
                step = planned(request) if callable(planned) else planned
            except Exception as error:
                return Fail(400, f"Step {position} of the script raised {error!r}")
            match step:
                case Fail():
                    return step
                case Hang():
                    self._wait(threading.Event())
                case Hold(event):
                    self._wait(event)
                case Tokens():
                    tokens = step
                case _:
                    outputs.append((position, step))
                    if not isinstance(step, Say):
                        break
        return outputs or [(len(script), Say(LAST_WORD))], tokens

    def _wait(self, event: threading.Event) -> None:
        while not event.wait(_POLL_SECONDS):
            if self.server.closing.is_set() or self._hung_up():
                raise ConnectionAbortedError

    def _hung_up(self) -> bool:
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        return bool(poller.poll(0)) and not self.connection.recv(1, socket.MSG_PEEK)

    def _stream(self, events: Iterable[Mapping[str, Any]]) -> None:
        lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self._send(200, "text/event-stream", "".join(lines))

    def _refuse(self, failure: Fail) -> None:
        error = {"type": "error", "error": {"type": "api_error", "message": failure.message}}
        self._send(failure.status, "application/json", json.dumps(error))

    def _send(self, status: int, kind: str, text: str) -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
