"""The scripted model in Anthropic's Messages API, as Claude Code uses it."""

import json
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from agent_runtime.demo.model_script import (
    Answer,
    Ask,
    Call,
    Json,
    Native,
    Output,
    Planned,
    Request,
    Run,
    Say,
    Tokens,
    Write,
    call_id,
    text_of,
)

_READ_PREFIX = "look_"
# Claude Code adds its own context as user messages. These are not prompts.
_CONTEXT = ("<system-reminder>", "[Image: ")


def parse(body: Json, headers: Mapping[str, str]) -> Request:
    prompts: list[str] = []
    outputs: list[str] = []
    calls: list[str] = []
    for message in (message for message in body["messages"] if message["role"] == "user"):
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            if "tool_use_id" in block and not block["tool_use_id"].startswith(_READ_PREFIX):
                outputs.append(text_of(block.get("content", "")))
                calls.append(block["tool_use_id"])
            elif "text" in block and not block["text"].startswith(_CONTEXT):
                prompts.append(block["text"])
                outputs, calls = [], []
    names = tuple(tool["name"].removeprefix("mcp__simdeong__") for tool in body.get("tools", ()))
    return Request(body, headers, tuple(prompts), tuple(outputs), names, tuple(calls))


def respond(request: Request, plan: Planned, tokens: Tokens) -> Iterator[Json]:
    usage = {
        "input_tokens": tokens.input - tokens.cached,
        "cache_read_input_tokens": tokens.cached,
        "output_tokens": tokens.output,
    }
    message = {"id": f"msg_{secrets.token_hex(6)}", "type": "message", "role": "assistant"}
    start = {**message, "model": request.model, "content": [], "usage": usage}
    yield {"type": "message_start", "message": start}
    blocks = [block for position, output in plan for block in _blocks(request, position, output)]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if blocks[-1][0]["type"] == "tool_use" else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _blocks(request: Request, position: int, output: Output) -> Iterator[tuple[Json, Json]]:
    call = call_id(position)
    match output:
        case Say(text):
            yield _text(text)
        case Answer(value) if "StructuredOutput" in request.tool_names:
            yield _use(call, "StructuredOutput", value)
        case Answer(value):
            yield _text(json.dumps(value))
        case Run(command):
            yield _use(call, "Bash", {"command": command})
        case Write(path, content):
            # Claude Code replaces only a file that it has read.
            yield _use(_READ_PREFIX + call, "Read", {"file_path": path})
            yield _use(call, "Write", {"file_path": path, "content": content})
        case Call(tool, arguments):
            yield _use(call, f"mcp__simdeong__{tool}", arguments)
        case Native(tool, arguments):
            yield _use(call, tool, arguments)
        case Ask(question, options):
            choices = [{"label": option, "description": option} for option in options]
            asked = {"header": "Question", "question": question, "options": choices}
            yield _use(call, "AskUserQuestion", {"questions": [{**asked, "multiSelect": False}]})


def _text(text: str) -> tuple[Json, Json]:
    return {"type": "text", "text": ""}, {"type": "text_delta", "text": text}


def _use(call: str, name: str, arguments: Any) -> tuple[Json, Json]:
    block = {"type": "tool_use", "id": call, "name": name, "input": {}}
    return block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
