"""Translates Codex's notifications and requests during a turn into `TurnHandler` calls."""

import asyncio
import json
import shlex
from collections.abc import Callable, Sequence

from agent_runtime.core.sentences import say
from agent_runtime.engines import codex_errors
from agent_runtime.engines.channel import MALFORMED, Cut, Json
from agent_runtime.engines.codex_input import CodexInput
from agent_runtime.engines.codex_rpc import AppServer, Rejected
from agent_runtime.engines.protocol import (
    Accepted,
    Activity,
    EngineError,
    Question,
    Reply,
    Spent,
    TurnHandler,
)
from agent_runtime.engines.turn import (
    UNREADABLE,
    Turn,
    refusal,
)
from agent_runtime.engines.turn_container import TurnContainer
from agent_runtime.policy.actions import Action, Command, Edit

ANSWERS = "Answers to your questions:"
"""The first line of the message that answers `request_user_input_async`."""

_WHOLE_REPLY = "Your next final message replaces any earlier one, so make it complete."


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
        cwd: str = "/",
        options: Json | None = None,
    ) -> None:
        """`options` are the parameters of `turn/start`, other than the input."""
        super().__init__(handler, target, container)
        self.input = CodexInput(server, thread, cwd, options or {})
        self.compacted = False
        self._server = server
        self._thread = thread
        self._edits: dict[str, Edit] = {}
        self._last_message = ""
        self._prompted = asyncio.Event()
        self.outcome.add_done_callback(self._release_senders)
        self._finished = False
        self._unsent = 0
        """How many answers and steering messages the model is still owed."""
        self._resets_at: int | None = None

    async def start(self, text: str, images: Sequence[str]) -> None:
        await self.input.send(text, images)
        self.observe(Accepted(self._thread))
        self._prompted.set()

    async def steer(self, text: str) -> bool:
        if self.outcome.done():
            return False
        self._unsent += 1
        try:
            await self._prompted.wait()
            if self.outcome.done():
                return False
            await self.input.send(text)
        except EngineError:
            return False
        finally:
            self._sent()
        return True

    async def ping(self) -> None:
        await self._server.call("thread/loaded/list", {})

    async def ask_model_again(self) -> None:
        await self.input.send("")

    def receive(self, message: Json) -> None:
        if "id" in message:
            self.serve(self._answer(message))
            return
        params = message["params"]
        match message["method"]:
            case "turn/started":
                self._finished = False
                self.input.turn_started(params["turn"]["id"])
            case "item/agentMessage/delta":
                self.observe(Activity("delta", params["delta"]))
            case "item/started" if not isinstance(message, Cut):
                self._started(params["item"])
            case "item/completed":
                self._completed(params["item"])
            case "thread/tokenUsage/updated":
                self._spent(params["tokenUsage"])
            case "error" if params["willRetry"]:
                self._retrying(params["error"])
            case "account/rateLimits/updated":
                self._resets_at = codex_errors.reset_time(params["rateLimits"])
            case "turn/completed":
                self._ended(params["turn"])

    def _started(self, item: Json) -> None:
        match item["type"]:
            case "commandExecution":
                self.observe(Activity("command", _unwrapped(item["command"])))
                self.begin_silent_work(item["id"])
            case "reasoning" | "contextCompaction":
                self.begin_silent_work(item["type"])
            case "sleep":
                self.observe(
                    Activity.of("wait", say("progress.pausing", seconds=item["durationMs"] / 1000))
                )
                self.begin_silent_work(item["id"])
            case "fileChange":
                # The request for approval that follows names no path.
                self._edits[item["id"]] = Edit(_paths(item))
            case "dynamicToolCall":
                arguments = json.dumps(item["arguments"], ensure_ascii=False)
                self.observe(Activity("tool", f"{item['tool']} {arguments}"))

    def _completed(self, item: Json) -> None:
        self.end_silent_work(item.get("id", ""))
        self.end_silent_work(item["type"])
        match item["type"]:
            case "agentMessage" if item.get("questions"):
                asked = [
                    Question(one["title"], tuple(one.get("options") or ()))
                    for one in item["questions"]
                ]
                self._unsent += 1
                self.serve(self._ask_without_blocking(asked))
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
                self.observe(Activity.of("notice", say("transcript.compacted", engine="Codex")))

    def _spent(self, usage: Json) -> None:
        last = usage["last"]
        self.model_answered()
        self.observe(
            Spent(
                input_tokens=last["inputTokens"],
                cached_tokens=last["cachedInputTokens"],
                output_tokens=last["outputTokens"],
                context_tokens=last["totalTokens"],
                context_window=usage["modelContextWindow"],
            )
        )

    def _retrying(self, error: Json) -> None:
        self.end_silent_work("reasoning")  # A broken stream's item is never completed.
        self.retrying(codex_errors.http_status(error), codex_errors.describe_retry(error))

    def _ended(self, turn: Json) -> None:
        self.input.turn_ended()
        self.end_silent_work("reasoning")
        if error := turn.get("error"):
            self._failed(error)
        elif turn.get("status", "completed") != "completed":
            self.end(EngineError(say("engine_error.turn_ended", status=turn["status"])))
        else:
            self._finished = True
            self._end_if_finished()

    def _failed(self, error: Json) -> None:
        failure = codex_errors.engine_error(error, self._resets_at)
        if codex_errors.is_passing(error):
            self.retry_or_end(codex_errors.http_status(error), failure)
        else:
            self.end(failure)

    def _end_if_finished(self) -> None:
        if self._finished and self.input.idle.is_set() and not self._unsent:
            self.end(Reply(self._last_message))

    def _release_senders(self, _: object) -> None:
        """A steering message must not wait for a turn that will never start."""
        self._prompted.set()
        self.input.turn_ended()

    def _sent(self) -> None:
        self._unsent -= 1
        self._end_if_finished()

    async def _ask_without_blocking(self, questions: Sequence[Question]) -> None:
        """The model goes on meanwhile, or sleeps. It takes the answers as a user's message."""
        answers = zip(questions, await self.handler.ask(questions), strict=True)
        exchanges = (f"Q: {one.text}\nA: {said}" for one, said in answers)
        text = "\n\n".join((ANSWERS, *exchanges, _WHOLE_REPLY))
        try:
            await self.input.send(text)
        except Rejected:
            await self.input.idle.wait()
            await self.input.send(text)
        self._sent()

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
            self.observe(Activity.of("notice", error.message))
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
