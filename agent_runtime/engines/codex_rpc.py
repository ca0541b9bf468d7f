"""JSON-RPC with `codex app-server`."""

from collections.abc import Callable

from agent_runtime.core.sentences import say
from agent_runtime.engines.channel import Channel, Json
from agent_runtime.engines.excerpt import shorten
from agent_runtime.engines.process import Process
from agent_runtime.engines.protocol import EngineError

ARGUMENTS = ("app-server", "--strict-config", "--listen", "stdio://")

_UNWANTED = (
    "item/commandExecution/outputDelta",
    "item/fileChange/outputDelta",
    "item/fileChange/patchUpdated",
    "item/reasoning/textDelta",
    "thread/status/changed",
    "turn/diff/updated",
)


class Rejected(EngineError):
    """Codex answered a call with an error."""


class AppServer(Channel):
    def __init__(self, process: Process, receive: Callable[[Json], None]) -> None:
        """`receive` gets Codex's own requests and notifications."""
        super().__init__("Codex", process, self._route)
        self._receive = receive

    async def initialize(self) -> None:
        client = {"name": "simdeong", "version": "1"}
        options = {"experimentalApi": True, "optOutNotificationMethods": _UNWANTED}
        await self.call("initialize", {"clientInfo": client, "capabilities": options})
        self.send({"method": "initialized"})

    async def call(self, method: str, params: Json) -> Json:
        answer = await self.request(lambda id_: {"id": id_, "method": method, "params": params})
        if error := answer.get("error"):
            raise Rejected(
                say(
                    "engine_error.refused",
                    engine="Codex",
                    request=method,
                    output=shorten(error["message"], 1000),
                )
            )
        return answer.get("result") or {}

    def answer(self, request: Json, result: Json) -> None:
        self.send({"id": request["id"], "result": result})

    def reject(self, request: Json, why: str) -> None:
        self.send({"id": request["id"], "error": {"code": -32000, "message": why}})

    def _route(self, message: Json) -> None:
        if "method" in message:
            self._receive(message)
        else:
            self.settle(message["id"], message)
