"""The scripted model in Anthropic's Messages API, as Claude Code uses it."""

import json
import math
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from agent_runtime.demo.model_script import (
    Answer,
    Ask,
    Call,
    Fail,
    HttpError,
    Json,
    Native,
    Output,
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
from agent_runtime.engines.claude_turn import GO_ON

_READ_PREFIX = "look_"
# Claude Code adds its own context as user messages. These are not prompts.
_CONTEXT = ("<system-reminder>", "[Image: ", GO_ON)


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


def respond(request: Request, plan: Planned, tokens: Tokens) -> Stream:
    usage = {
        "input_tokens": tokens.input - tokens.cached,
        "cache_read_input_tokens": tokens.cached,
        "output_tokens": tokens.output,
    }
    message = {"id": f"msg_{secrets.token_hex(6)}", "type": "message", "role": "assistant"}
    start = {**message, "model": request.model, "content": [], "usage": usage}
    yield {"type": "message_start", "message": start}
    blocks = [block for position, output in plan for block in _blocks(request, position, output)]
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            event = {"type": "content_block_delta", "index": index, "delta": delta}
            yield event if isinstance(delta, dict) else delta
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if blocks[-1][0]["type"] == "tool_use" else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def refuse(refusal: Refusal) -> HttpError:
    limited = {"type": "rate_limit_error", "message": "This would exceed your rate limit."}
    match refusal:
        case Fail(529, message):
            return HttpError(529, {"type": "overloaded_error", "message": message})
        case Fail(status, message):
            return HttpError(status, {"type": "api_error", "message": message})
        case Throttle(seconds):
            return HttpError(429, limited, {"retry-after": str(math.ceil(seconds))})
        case UsageLimit(resets_at):
            reset = str(round(resets_at.timestamp()))
            limit = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
            headers = {f"anthropic-ratelimit-unified-{name}": limit[name] for name in limit}
            return HttpError(429, limited, headers)
        case Overflow():
            message = "prompt is too long: 1000001 tokens > 1000000 maximum"
            return HttpError(400, {"type": "invalid_request_error", "message": message})


def _blocks(request: Request, position: int, output: Output) -> Iterator[tuple[Json, Stream]]:
    call = call_id(position)
    match output:
        case Think():
            deltas = thoughts(output, {"type": "thinking_delta", "thinking": "Hm."})
            signature = {"type": "signature_delta", "signature": "scripted"}
            yield {"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]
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


def _text(text: str) -> tuple[Json, Stream]:
    return {"type": "text", "text": ""}, [{"type": "text_delta", "text": text}]


def _use(call: str, name: str, arguments: Any) -> tuple[Json, Stream]:
    block = {"type": "tool_use", "id": call, "name": name, "input": {}}
    return block, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]
