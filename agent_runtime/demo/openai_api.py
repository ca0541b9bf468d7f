"""The scripted model in OpenAI's Responses API, as Codex uses it."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agent_runtime.demo.model_script import (
    Answer,
    Ask,
    Call,
    Fail,
    HttpError,
    Json,
    Native,
    Overflow,
    Planned,
    Refusal,
    Request,
    Run,
    Say,
    Stream,
    Think,
    Throttle,
    Tokens,
    UsageLimit,
    Write,
    call_id,
    text_of,
    thoughts,
)
from agent_runtime.engines.codex_turn import ANSWERS

# Codex adds its own context as user messages. These are not prompts.
_CONTEXT = re.compile(r"<(environment_context|turn_aborted|skill)>|# AGENTS\.md instructions")
_STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_YIELD_MS = 300_000
_ASK_ASYNC = "request_user_input_async"
_UNANSWERED = "_unanswered"
_SLEEP = Native("clock.sleep", {"duration_ms": 60_000})
_WINDOW_FIELDS = ("used-percent", "window-minutes", "reset-at")
_RUN_TO_THE_END = """\
let step = await tools.exec_command(%s), output = step.output;
while (step.session_id) {
  step = await tools.write_stdin({session_id: step.session_id, yield_time_ms: 300000});
  output += step.output;
}
text(`Process exited with code ${step.exit_code}\\nOutput:\\n${output}`);"""


def parse(body: Json, headers: Mapping[str, str]) -> Request:
    prompts: list[str] = []
    outputs: list[str] = []
    calls: list[str] = []
    tools = list(body.get("tools") or ())
    for item in body["input"]:
        tools += item.get("tools", ())
        text = text_of(item["content"]) if item.get("role") == "user" else None
        if text and calls and text.startswith(ANSWERS):
            outputs[-1], calls[-1] = text, calls[-1].removesuffix(_UNANSWERED)
        elif text is not None and not _CONTEXT.match(text):
            prompts.append(text)
            outputs, calls = [], []
        elif item.get("type", "").endswith("_call_output"):
            outputs.append(text_of(item["output"]))
            calls.append(item["call_id"])
    return Request(
        body, headers, tuple(prompts), tuple(outputs), tuple(_names(tools)), tuple(calls)
    )


def respond(request: Request, plan: Planned, tokens: Tokens) -> Stream:
    response = {"id": f"resp_{secrets.token_hex(6)}"}
    yield {"type": "response.created", "response": response}
    for position, output in _unfinished(request) or plan:
        if isinstance(output, Say | Answer):
            yield from _message(output)
        elif isinstance(output, Think):
            yield from _reasoning(output)
        else:
            call = _call(request, output)
            mark = "_native" if isinstance(output, Native) else ""
            if output is _SLEEP or (isinstance(output, Ask) and call["name"] == _ASK_ASYNC):
                mark = _UNANSWERED
            item = {**call, "call_id": call_id(position) + mark}
            yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": tokens.input,
        "input_tokens_details": {"cached_tokens": tokens.cached},
        "output_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
    }
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def refuse(refusal: Refusal) -> HttpError | Stream:
    error: Json
    match refusal:
        case Fail(529, message):  # Anthropic's status. OpenAI says the same in its stream.
            error = {"code": "server_is_overloaded", "message": message}
        case Fail(status, message):
            return HttpError(status, {"type": "api_error", "message": message})
        case UsageLimit(resets_at):
            reset = round(resets_at.timestamp())
            error = {"type": "usage_limit_reached", "plan_type": "pro", "resets_at": reset}
            # The five-hour window is full, and the weekly one is not.
            windows = {"primary": (100, 300, reset), "secondary": (40, 10_080, reset + 86_400)}
            headers = {
                f"x-codex-{window}-{name}": str(value)
                for window, values in windows.items()
                for name, value in zip(_WINDOW_FIELDS, values, strict=True)
            }
            return HttpError(429, error, headers)
        case Throttle(seconds):
            message = f"Rate limit reached on tokens per min. Please try again in {seconds:g}s."
            error = {"code": "rate_limit_exceeded", "message": message}
        case Overflow():
            error = {"code": "context_length_exceeded", "message": "The input is too long."}
    return [{"type": "response.failed", "response": {"id": "resp_failed", "error": error}}]


def _names(tools: Sequence[Json]) -> Iterator[str]:
    for tool in tools:
        yield tool.get("name") or tool["type"]
        yield from _names(tool.get("tools", ()))
        if tool.get("name") == "exec":
            yield from re.findall(r"^### `(\w+)`", tool["description"], re.MULTILINE)


def _unfinished(request: Request) -> Planned:
    """Codex returns from a slow command while it still runs, so a `Run` polls until it ends.

    It returns from an asynchronous question too, so an `Ask` sleeps until it is answered.
    """
    if request.calls and request.calls[-1].endswith(_UNANSWERED):
        return [(request.position - 1, _SLEEP)]
    header = request.tool_outputs[-1].partition("Output:")[0] if request.tool_outputs else ""
    if not (running := _STILL_RUNNING.search(header)) or request.calls[-1].endswith("_native"):
        return []
    wait = {"session_id": int(running[1]), "yield_time_ms": _YIELD_MS}
    return [(request.position - 1, Call("write_stdin", wait))]


def _message(output: Say | Answer) -> Iterator[Json]:
    text = output.text if isinstance(output, Say) else json.dumps(output.value)
    item = {"type": "message", "role": "assistant", "id": f"msg_{secrets.token_hex(6)}"}
    yield {"type": "response.output_item.added", "item": {**item, "content": []}}
    yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": text}
    content = [{"type": "output_text", "text": text}]
    yield {"type": "response.output_item.done", "item": {**item, "content": content}}


def _reasoning(think: Think) -> Stream:
    item = {"type": "reasoning", "id": f"rs_{secrets.token_hex(6)}", "summary": []}
    yield {"type": "response.output_item.added", "item": item}
    delta = {"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": "Hm."}
    yield from thoughts(think, {**delta, "item_id": item["id"]})
    yield {"type": "response.output_item.done", "item": item}


def _call(request: Request, output: Run | Write | Call | Ask | Native) -> Json:
    """Most models reach their tools through JavaScript, in the one tool `exec`."""
    via_javascript = "exec" in request.tool_names
    match output:
        case Ask(question, options) if _ASK_ASYNC in request.tool_names:
            titled = {"title": question, "options": list(options) or None}
            return _function(_ASK_ASYNC, {"questions": [titled]})
        case Native(tool, arguments) if "." in tool:
            namespace, _, name = tool.partition(".")
            return {**_function(name, arguments), "namespace": namespace}
        case Ask(question, options):
            choices = [{"label": option, "description": option} for option in options]
            asked = {"id": "q", "header": "Question", "question": question, "options": choices}
            return _function("request_user_input", {"questions": [asked]})
        case Native("exec", arguments):
            return _javascript(arguments["source"])
        case Write(path, content):
            lines = "".join(f"+{line}\n" for line in content.removesuffix("\n").split("\n"))
            patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
            if via_javascript:
                return _javascript(f"text(await tools.apply_patch({json.dumps(patch)}));")
            return {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
        case Run(command):
            arguments = {"cmd": command, "yield_time_ms": _YIELD_MS}
            if via_javascript:
                return _javascript(_RUN_TO_THE_END % json.dumps(arguments))
            return _function("exec_command", arguments)
    if via_javascript:
        name = re.sub(r"\W", "_", output.tool)
        return _javascript(f"text(await tools.{name}({json.dumps(output.arguments)}));")
    return _function(output.tool, output.arguments)


def _function(name: str, arguments: Mapping[str, Any]) -> Json:
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


def _javascript(source: str) -> Json:
    pragma = f'// @exec: {{"yield_time_ms": {_YIELD_MS}}}\n'
    return {"type": "custom_tool_call", "name": "exec", "input": pragma + source}
