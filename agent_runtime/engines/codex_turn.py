"""Translates Codex's notifications and requests during a turn into `TurnHandler` calls."""

import asyncio
import json
import shlex
from collections.abc import Callable
from typing import Any

from agent_runtime.engines.channel import MALFORMED, Cut, Json
from agent_runtime.engines.codex_rpc import AppServer, Rejected
from agent_runtime.engines.protocol import (
    Activity,
    EngineError,
    Question,
    Reply,
    Spent,
    TurnHandler,
)
from agent_runtime.engines.turn import UNREADABLE, Turn, model_error, refusal
from agent_runtime.engines.turn_container import TurnContainer
from agent_runtime.policy.actions import Action, Command, Edit

_STATUSES = {
    "unauthorized": 401,
    "modelNotFound": 404,
    "rateLimitExceeded": 429,
    "usageLimitExceeded": 429,
}


def developer_message(thread: str, text: str) -> Json:
    """The parameters of `thread/inject_items`."""
    content = [{"type": "input_text", "text": text}]
    item = {"type": "message", "role": "developer", "content": content}
    return {"threadId": thread, "items": [item]}


class CodexTurn(Turn):
    def __init__(
        self,
        handler: TurnHandler,
        target: Callable[[str], str],
        server: AppServer,
        thread: str,
        container: TurnContainer | None = None,
    ) -> None:
        super().__init__(handler, target, container)
        self.id: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.compacted = False
        self._server = server
        self._thread = thread
        self._edits: dict[str, Edit] = {}
        self._last_message = ""

    def receive(self, message: Json) -> None:
        if "id" in message:
            self.serve(self._answer(message))
            return
        params = message["params"]
        match message["method"]:
            case "turn/started" if not self.id.done():
                self.id.set_result(params["turn"]["id"])
            case "item/agentMessage/delta":
                self.observe(Activity("delta", params["delta"]))
            case "item/started" if not isinstance(message, Cut):
                self._started(params["item"])
            case "item/completed":
                self._completed(params["item"])
            case "thread/tokenUsage/updated":
                self._spent(params["tokenUsage"])
            case "error" if params["willRetry"]:
                self.observe(Activity("notice", params["error"]["message"]))
            case "turn/completed":
                self._ended(params["turn"])

    def _started(self, item: Json) -> None:
        match item["type"]:
            case "commandExecution":
                self.observe(Activity("command", _unwrapped(item["command"])))
            case "fileChange":
                # The request for approval that follows names no path.
                self._edits[item["id"]] = Edit(_paths(item))
            case "dynamicToolCall":
                arguments = json.dumps(item["arguments"], ensure_ascii=False)
                self.observe(Activity("tool", f"{item['tool']} {arguments}"))

    def _completed(self, item: Json) -> None:
        match item["type"]:
            case "agentMessage" if item["text"]:
                self._last_message = item["text"]
                self.observe(Activity("message", item["text"]))
            case "reasoning" if item["summary"]:
                self.observe(Activity("reasoning", "\n".join(item["summary"])))
            case "commandExecution" if item["status"] != "declined":
                output = item["aggregatedOutput"] or ""
                self.observe(Activity("output", output, item.get("exitCode")))
            case "fileChange" if item["status"] == "completed":
                self.observe(Activity("edit", "\n".join(map(self.path, _paths(item)))))
            case "contextCompaction":
                self.compacted = True
                self.observe(Activity("notice", "Codex compacted its context."))

    def _spent(self, usage: Json) -> None:
        last = usage["last"]
        self.observe(
            Spent(
                input_tokens=last["inputTokens"],
                cached_tokens=last["cachedInputTokens"],
                output_tokens=last["outputTokens"],
                context_tokens=last["totalTokens"],
                context_window=usage["modelContextWindow"],
            )
        )

    def _ended(self, turn: Json) -> None:
        if error := turn.get("error"):
            self.end(model_error(_status(error.get("codexErrorInfo")), error["message"]))
        elif turn.get("status", "completed") != "completed":
            self.end(EngineError(f"Codex ended the turn as {turn['status']}."))
        else:
            self.end(Reply(self._last_message))

    async def _answer(self, request: Json) -> None:
        method = request["method"]
        if method in ("item/commandExecution/requestApproval", "item/fileChange/requestApproval"):
            self._server.answer(request, {"decision": await self._decide(request)})
        elif isinstance(request, Cut):
            self._server.reject(request, UNREADABLE.reason)
        elif method == "item/tool/call":
            self._server.answer(request, await self._call_tool(request["params"]))
        elif method == "item/tool/requestUserInput":
            self._server.answer(request, await self._ask(request["params"]["questions"]))
        else:
            self._server.reject(request, f"Simdeong does not offer {method}.")

    async def _decide(self, request: Json) -> str:
        action = self._action(request)
        permission = await self.permit(action) if action else UNREADABLE
        if permission.granted:
            return "accept"
        # A decision has no field for a reason, so the reason is injected as a message.
        try:
            reason = developer_message(self._thread, refusal(permission))
            await self._server.call("thread/inject_items", reason)
        except Rejected as error:
            self.observe(Activity("notice", str(error)))
        return "decline"

    def _action(self, request: Json) -> Action | None:
        if isinstance(request, Cut):
            return None
        try:
            params = request["params"]
            if request["method"] == "item/fileChange/requestApproval":
                return self._edits[params["itemId"]]
            if params["command"] and params["cwd"]:
                return Command(_unwrapped(params["command"]), params["cwd"])
        except MALFORMED:
            pass
        return None

    async def _call_tool(self, params: Json) -> Json:
        arguments = params["arguments"] if isinstance(params["arguments"], dict) else {}
        result = await self.handler.call_tool(params["tool"], arguments)
        return {"success": result.ok, "contentItems": [{"type": "inputText", "text": result.text}]}

    async def _ask(self, asked: list[Json]) -> Json:
        questions = [
            Question(one["question"], tuple(option["label"] for option in one["options"] or ()))
            for one in asked
        ]
        answers = zip(asked, await self.handler.ask(questions), strict=True)
        return {"answers": {one["id"]: {"answers": [answer]} for one, answer in answers}}


def _unwrapped(command: str) -> str:
    """The command as the agent wrote it, without the system's `bash -c` around it."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    match words:
        case ["/bin/bash" | "/usr/bin/bash", "-c", script]:
            return script
    return command


def _paths(item: Json) -> tuple[str, ...]:
    ends = ((change["path"], change["kind"].get("move_path")) for change in item["changes"])
    return tuple(path for pair in ends for path in pair if path)


def _status(info: Any) -> int | None:
    if isinstance(info, dict):
        return next((detail.get("httpStatusCode") for detail in info.values()), None)
    return _STATUSES.get(info)
