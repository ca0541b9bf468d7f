"""Translates Claude Code's messages and requests during a turn into `TurnHandler` calls."""

import asyncio
import json
import posixpath
import re
import uuid
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from agent_runtime.core.markdown import unfenced
from agent_runtime.core.sentences import say
from agent_runtime.engines.channel import Cut, Json
from agent_runtime.engines.claude_settings import SERVER
from agent_runtime.engines.images import encode_image
from agent_runtime.engines.protocol import (
    Accepted,
    Activity,
    Alive,
    Prompt,
    Question,
    Reply,
    Spent,
    TurnHandler,
)
from agent_runtime.engines.turn import (
    UNREADABLE,
    Turn,
    limit_error,
    model_error,
    overflow_error,
    refusal,
)
from agent_runtime.engines.turn_container import TurnContainer
from agent_runtime.policy.actions import Command, Edit

_OURS = f"mcp__{SERVER}__"
_STRUCTURED = "StructuredOutput"
_HARMLESS = ("Read", _STRUCTURED)
_OVERFLOWS = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker")
_LOGIN_TRIES = 3

GO_ON = "The model's provider was busy for a moment. Go on with the request above."


class Connection(Protocol):
    def send(self, message: Json) -> None: ...

    async def call(self, subtype: str, fields: Json) -> Json: ...


class ClaudeTurn(Turn):
    def __init__(
        self,
        handler: TurnHandler,
        target: Callable[[str], str],
        thread: str,
        cwd: str,
        container: TurnContainer | None = None,
        connection: Connection | None = None,
    ) -> None:
        super().__init__(handler, target, container)
        self._connection = connection
        self._resets_at: int | None = None
        self._out_of_credit = False
        self._unread: set[str] = set()
        """The ids of the prompt and steering messages that Claude Code has not read yet."""
        self.result: Json = {}
        self.context_tokens: int | None = None
        self._thread = thread
        self._cwd = cwd
        self._accepted = False
        self._wants_json = False
        self._last_json: str | None = None
        self._usage: Json = {}
        self._granted: dict[str, Command | Edit] = {}
        self._requests: dict[str, asyncio.Task[None]] = {}

    def send(self, prompt: Prompt) -> None:
        assert self._connection
        images = [
            {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
            for kind, data in map(encode_image, prompt.images)
        ]
        message = {"role": "user", "content": [*images, {"type": "text", "text": prompt.text}]}
        self._unread.add(message_id := str(uuid.uuid4()))
        # As `client_composed`, a `/command` or an `@file` in the text stays text.
        self._connection.send(
            {"type": "user", "uuid": message_id, "message": message, "client_composed": True}
        )

    async def ping(self) -> None:
        assert self._connection
        await self._connection.call("mcp_status", {})

    async def ask_model_again(self) -> None:
        self.send(Prompt(GO_ON))

    def answer(self, request_id: str, answering: Coroutine[Any, Any, None]) -> None:
        self._requests[request_id] = self.serve(answering)

    def receive(self, message: Json) -> None:
        match message["type"]:
            case "control_cancel_request":
                self._requests[message["request_id"]].cancel()
            case "system":
                self._system(message)
            case "stream_event":
                self._stream(message["event"])
            case "assistant" if not message.get("error"):
                for block in message["message"]["content"]:
                    self._content(block)
            case "assistant":
                self._out_of_credit = message["error"] == "billing_error"
            case "rate_limit_event":
                limit = message["rate_limit_info"]
                self._resets_at = int(limit["resetsAt"]) if limit["status"] == "rejected" else None
            case "user" if message.get("isReplay"):
                self._unread.discard(message["uuid"])
            case "user":
                for block in message["message"]["content"]:
                    self._tool_result(block)
            case "result":
                self._ended(message)

    def set_cwd(self, cwd: str) -> None:
        """Notes the shell's folder, which Claude Code keeps from one command to the next."""
        self._cwd = cwd

    async def decide(self, message: Json) -> Json:
        """The answer to `can_use_tool`."""
        if isinstance(message, Cut):
            return _deny(refusal(UNREADABLE))
        request = message["request"]
        tool, arguments = request["tool_name"], request["input"]
        action: Command | Edit
        if tool == "AskUserQuestion":
            return _allow({**arguments, "answers": await self._ask(arguments["questions"])})
        if tool in _HARMLESS or tool.startswith(_OURS):
            return _allow(arguments)
        if tool == "Bash":
            action = Command(arguments["command"], self._cwd)
            self.observe(Activity("command", action.text))
        elif tool in ("Edit", "Write"):
            action = Edit((posixpath.join(self._cwd, arguments["file_path"]),))
        else:
            return _deny(f"Simdeong does not offer {tool}.")
        if not (permission := await self.permit(action)).granted:
            return _deny(refusal(permission))
        self._granted[request["tool_use_id"]] = action
        self.begin_silent_work(request["tool_use_id"])
        return _allow(arguments)

    async def call_tool(self, params: Json) -> Json:
        name, arguments = params["name"], params.get("arguments") or {}
        self.observe(Activity("tool", f"{name} {json.dumps(arguments, ensure_ascii=False)}"))
        result = await self.handler.call_tool(name, arguments)
        return {"content": [{"type": "text", "text": result.text}], "isError": not result.ok}

    async def _ask(self, asked: list[Json]) -> Json:
        questions = [
            Question(one["question"], tuple(option["label"] for option in one.get("options", ())))
            for one in asked
        ]
        answers = zip(questions, await self.handler.ask(questions), strict=True)
        return {question.text: answer for question, answer in answers}

    def _system(self, message: Json) -> None:
        match message["subtype"]:
            case "init" if not self._accepted:
                self._accepted = True
                self._wants_json = _STRUCTURED in message.get("tools", ())
                self.observe(Accepted(self._thread))
            case "api_retry":
                self._retrying(message)
            case "status" if message["status"] == "compacting":
                self.begin_silent_work("compaction")
            case "status":
                self.end_silent_work("compaction")
            case "compact_boundary":
                self.observe(
                    Activity.of("notice", say("transcript.compacted", engine="Claude Code"))
                )

    def _retrying(self, retry: Json) -> None:
        self.end_silent_work("thinking")  # A broken stream's block is never closed.
        status, attempt = retry["error_status"], retry["attempt"]
        if status in (401, 403) and attempt >= _LOGIN_TRIES:
            # Claude Code would go on offering a wrong key for three minutes.
            self.end(model_error(status, retry["error"]))
        else:
            pause = retry["retry_delay_ms"] / 1000
            how = say("progress.retry", attempt=attempt, most=retry["max_retries"], seconds=pause)
            self.retrying(status, how)

    def _stream(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta" if event["delta"]["type"] == "text_delta":
                self.observe(Activity("delta", event["delta"]["text"]))
            case "content_block_delta":
                self.observe(Alive())
            case "content_block_start" if "thinking" in event["content_block"]["type"]:
                self.begin_silent_work("thinking")
            case "content_block_stop":
                self.end_silent_work("thinking")
            case "message_start":
                self._usage = event["message"]["usage"]
            case "message_delta":
                self._usage |= {name: count for name, count in event["usage"].items() if count}
            case "message_stop":
                self.model_answered()
                self.observe(spent := _spent(self._usage))
                self.context_tokens = spent.context_tokens

    def _content(self, block: Json) -> None:
        match block["type"]:
            case "text":
                self.observe(Activity("message", block["text"]))
                if self._wants_json:
                    self._last_json = _json_object(block["text"]) or self._last_json
            case "thinking" if block["thinking"]:
                self.observe(Activity("reasoning", block["thinking"]))
            case "tool_use" if block["name"] == "Read":
                self.observe(Activity("tool", f"read {self.path(block['input']['file_path'])}"))

    def _tool_result(self, block: Json) -> None:
        failed = block.get("is_error", False)
        self.end_silent_work(call := block.get("tool_use_id", ""))
        match self._granted.pop(call, None):
            case Edit(paths) if not failed:
                self.observe(Activity("edit", self.path(paths[0])))
            case Command():
                content = block["content"]
                text = content if isinstance(content, str) else ""
                self.observe(_output(text) if failed else Activity("output", text, 0))

    def _ended(self, result: Json) -> None:
        self.result = result
        if result.get("is_error"):
            self._failed(result)
        elif not self._unread:  # A steering message that came too late gets a result of its own.
            structured = result.get("structured_output")
            # A model that answers in plain JSON is told to call the tool, and may reply in prose.
            text = self._last_json or result.get("result") or ""
            self.end(
                Reply(text if structured is None else json.dumps(structured, ensure_ascii=False))
            )

    def _failed(self, result: Json) -> None:
        status = result.get("api_error_status")
        detail = result.get("result") or "; ".join(result.get("errors", ()))
        if result.get("terminal_reason") in _OVERFLOWS or status == 413:
            self.end(overflow_error())
        elif status == 429 or self._out_of_credit:
            self.end(limit_error(detail, self._resets_at))
        elif status == 529 or result.get("api_error_type") == "overloaded_error":
            self.retry_or_end(status, model_error(status, detail))
        else:
            self.end(model_error(status, detail))


def _json_object(text: str) -> str | None:
    bare = unfenced(text).strip().strip("`").removeprefix("json")
    try:
        return bare if isinstance(json.loads(bare), dict) else None
    except (ValueError, RecursionError):
        return None


def _allow(arguments: Json) -> Json:
    return {"behavior": "allow", "updatedInput": arguments}


def _deny(why: str) -> Json:
    return {"behavior": "deny", "message": why}


def _output(failure: str) -> Activity:
    if exited := re.match(r"Exit code (\d+)\n?", failure):
        return Activity("output", failure[exited.end() :], int(exited[1]))
    return Activity("output", failure)


def _spent(usage: Json) -> Spent:
    fresh, written, cached, output = (
        usage.get(f"{kind}_tokens") or 0
        for kind in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    taken = fresh + written + cached
    return Spent(taken, cached, output, context_tokens=taken + output)
