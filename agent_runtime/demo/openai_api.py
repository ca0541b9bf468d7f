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
    Json,
    Native,
    Planned,
    Request,
    Run,
    Say,
    Tokens,
    Write,
    call_id,
    text_of,
)

# Codex adds its own context as user messages. These are not prompts.
_CONTEXT = re.compile(r"<(environment_context|turn_aborted|skill)>|# AGENTS\.md instructions")
_STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_YIELD_MS = 300_000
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
        if item.get("role") == "user" and not _CONTEXT.match(text := text_of(item["content"])):
            prompts.append(text)
            outputs, calls = [], []
        elif item.get("type", "").endswith("_call_output"):
            outputs.append(text_of(item["output"]))
            calls.append(item["call_id"])
    return Request(
        body, headers, tuple(prompts), tuple(outputs), tuple(_names(tools)), tuple(calls)
    )


def respond(request: Request, plan: Planned, tokens: Tokens) -> Iterator[Json]:
    response = {"id": f"resp_{secrets.token_hex(6)}"}
    yield {"type": "response.created", "response": response}
    for position, output in _unfinished(request) or plan:
        if isinstance(output, Say | Answer):
            yield from _message(output)
        else:
            mark = "_native" if isinstance(output, Native) else ""
            item = {**_call(request, output), "call_id": call_id(position) + mark}
            yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": tokens.input,
        "input_tokens_details": {"cached_tokens": tokens.cached},
        "output_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
    }
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def _names(tools: Sequence[Json]) -> Iterator[str]:
    for tool in tools:
        yield tool.get("name") or tool["type"]
        yield from _names(tool.get("tools", ()))
        if tool.get("name") == "exec":
            yield from re.findall(r"^### `(\w+)`", tool["description"], re.MULTILINE)


def _unfinished(request: Request) -> Planned:
    """Codex returns from a slow command while it still runs, so a `Run` polls until it ends."""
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


def _call(request: Request, output: Run | Write | Call | Ask | Native) -> Json:
    """Most models reach their tools through JavaScript, in the one tool `exec`."""
    via_javascript = "exec" in request.tool_names
    match output:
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
