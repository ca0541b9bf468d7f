"""A model that follows a script, served on loopback to the real engines.

with ScriptedModel() as model:
    model.on("fix the fee", Run("cat fee.py"), Write("fee.py", "FEE = 2\\n"), Say("Fixed."))
"""

import contextlib
import json
import select
import socket
import threading
from collections.abc import Mapping, Sequence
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
    HttpError,
    Native,
    Overflow,
    Planned,
    Refusal,
    Request,
    Run,
    Say,
    Step,
    Stream,
    Think,
    Throttle,
    Tokens,
    UsageLimit,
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
    "Overflow",
    "Request",
    "Run",
    "Say",
    "ScriptedModel",
    "Step",
    "Think",
    "Throttle",
    "Tokens",
    "UsageLimit",
    "Write",
]

DEFAULT_ANSWER = "I am a scripted model, and have no script for that."
LAST_WORD = "Done."
"""The model's message when a script runs out."""

_APIS = {"/v1/responses": openai_api, "/v1/messages": anthropic_api}
_POLL_SECONDS = 0.02
_NOT_AT_THE_TOP = {"anyOf", "oneOf", "allOf", "enum", "not"}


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
        status = 426 if self.headers["Upgrade"] else 404
        self._refuse(HttpError(status, {"message": f"Nothing is at {self.path}."}))

    def do_POST(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        path = self.path.partition("?")[0]
        if path == "/v1/messages/count_tokens":
            return self._send(200, "application/json", [json.dumps({"input_tokens": 1}).encode()])
        if (api := _APIS.get(path)) is None:
            return self.do_GET()
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = api.parse(json.loads(data), headers)
        self.server.model.requests.append(request)
        played = self._play(request)
        answer = api.respond(request, *played) if isinstance(played, tuple) else api.refuse(played)
        return self._refuse(answer) if isinstance(answer, HttpError) else self._stream(answer)

    def _play(self, request: Request) -> tuple[Planned, Tokens] | Refusal:
        """Plays the script for one response: messages, up to and including the first call."""
        if fault := _faulty_tool(request):
            return Fail(400, fault)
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
                case Fail() | Throttle() | UsageLimit() | Overflow():
                    return step
                case Hang():
                    self._wait(threading.Event())
                case Hold(event):
                    self._wait(event)
                case Tokens():
                    tokens = step
                case _:
                    outputs.append((position, step))
                    if not isinstance(step, Say | Think):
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

    def _stream(self, events: Stream) -> None:
        parts: list[bytes | float] = [b""]
        for event in events:
            if not isinstance(event, dict):
                parts += [event, b""]
            elif isinstance(last := parts[-1], bytes):
                parts[-1] = last + f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
        self._send(200, "text/event-stream", parts)

    def _refuse(self, refusal: HttpError) -> None:
        body = json.dumps({"type": "error", "error": refusal.error}).encode()
        self._send(refusal.status, "application/json", [body], refusal.headers)

    def _send(
        self,
        status: int,
        kind: str,
        parts: Sequence[bytes | float],
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """A number among the parts is a pause."""
        size = sum(len(part) for part in parts if isinstance(part, bytes))
        self.send_response(status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": size,
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in parts:
            if isinstance(part, bytes):
                self.wfile.write(part)
            elif self.server.closing.wait(part):
                raise ConnectionAbortedError


def _faulty_tool(request: Request) -> str | None:
    """Both providers refuse a whole request if one tool's schema is not a plain object."""
    for tool in request.body.get("tools") or ():
        schema = tool.get("parameters") or tool.get("input_schema") or {"type": "object"}
        if schema.get("type") != "object" or schema.keys() & _NOT_AT_THE_TOP:
            return f"Invalid schema for function '{tool['name']}': it must be a plain object."
    return None
