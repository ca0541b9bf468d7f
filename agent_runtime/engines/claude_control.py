"""The control protocol of one Claude Code process, as its Agent SDK speaks it."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_runtime.core.sentences import say
from agent_runtime.engines.channel import Channel, Cut, Json
from agent_runtime.engines.claude_settings import SERVER
from agent_runtime.engines.claude_turn import ClaudeTurn
from agent_runtime.engines.process import Process
from agent_runtime.engines.protocol import EngineError, ToolSpec

# Claude Code asks only about what it thinks unsafe, unless a hook says `ask`.
_HOOKS = {"PreToolUse": [{"hookCallbackIds": ["gate"], "onFailure": "block"}]}
_ASK = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}}


class Control(Channel):
    def __init__(self, process: Process, tools: Sequence[ToolSpec]) -> None:
        super().__init__("Claude Code", process, self._route)
        self.turn: ClaudeTurn | None = None
        self._tools = tools

    async def initialize(self, instructions: str, schema: Mapping[str, Any] | None) -> None:
        options = {"hooks": _HOOKS, "sdkMcpServers": [SERVER], "appendSystemPrompt": instructions}
        await self.call("initialize", options | ({"jsonSchema": dict(schema)} if schema else {}))

    async def call(self, subtype: str, fields: Json) -> Json:
        request = {"subtype": subtype, **fields}
        answer = await self.request(
            lambda id_: {"type": "control_request", "request_id": id_, "request": request}
        )
        if answer["subtype"] != "success":
            raise EngineError(
                say(
                    "engine_error.refused",
                    engine="Claude Code",
                    request=subtype,
                    output=str(answer.get("error")),
                )
            )
        return answer.get("response") or {}

    def _route(self, message: Json) -> None:
        if isinstance(message, Cut) and "num_turns" in message:
            message["type"] = "result"  # Only a result puts `type` after its text, which was cut.
        if message["type"] == "control_response":
            self.settle(message["response"]["request_id"], message["response"])
        elif message["type"] == "control_request":
            self._requested(message)
        elif self.turn:
            self.turn.receive(message)

    def _requested(self, message: Json) -> None:
        request = message["request"]
        subtype = request["subtype"]
        turn = self.turn if self.turn and not self.turn.outcome.done() else None
        if turn and subtype == "can_use_tool":
            turn.answer(message["request_id"], self._decide(turn, message))
        elif turn and subtype == "hook_callback":
            turn.set_cwd(request["input"]["cwd"])
            self._respond(message, _ASK)
        elif subtype != "mcp_message" or isinstance(message, Cut):
            self._reject(message)
        elif request["message"].get("method") != "tools/call":
            self._respond_mcp(message, self._describe(request["message"]))
        elif turn:
            turn.answer(message["request_id"], self._call_tool(turn, message))
        else:
            self._reject(message)

    async def _decide(self, turn: ClaudeTurn, message: Json) -> None:
        self._respond(message, await turn.decide(message))

    async def _call_tool(self, turn: ClaudeTurn, message: Json) -> None:
        self._respond_mcp(message, await turn.call_tool(message["request"]["message"]["params"]))

    def _describe(self, rpc: Json) -> Json:
        if rpc.get("method") == "initialize":
            return {
                "protocolVersion": rpc["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": SERVER, "version": "1"},
            }
        if rpc.get("method") == "tools/list":
            return {"tools": [tool.as_json() for tool in self._tools]}
        return {}

    def _respond_mcp(self, message: Json, result: Json) -> None:
        rpc = {"jsonrpc": "2.0", "id": message["request"]["message"].get("id", 0), "result": result}
        self._respond(message, {"mcp_response": rpc})

    def _respond(self, message: Json, response: Json) -> None:
        self._conclude(message, {"subtype": "success", "response": response})

    def _reject(self, message: Json) -> None:
        self._conclude(message, {"subtype": "error", "error": "Simdeong cannot take this request."})

    def _conclude(self, message: Json, outcome: Json) -> None:
        response = {**outcome, "request_id": message["request_id"]}
        self.send({"type": "control_response", "response": response})
