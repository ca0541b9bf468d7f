"""Whatever an engine prints, its reader goes on, and grants nothing that the host did not."""

import asyncio
import json
from types import SimpleNamespace

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from agent_runtime.engines.channel import Channel, messages
from agent_runtime.engines.claude_turn import ClaudeTurn
from agent_runtime.engines.codex_turn import CodexTurn
from agent_runtime.engines.protocol import Activity, Permission, ToolResult
from tests.fuzz.damage import JSON, damaged

_EDIT = {"type": "fileChange", "id": "e", "status": "completed"}
_EDIT["changes"] = [{"path": "/a", "kind": {"move_path": "/b"}}]
_COMMAND = {"type": "commandExecution", "command": "ls", "status": "completed", "exitCode": 0}
_COUNTS = {"inputTokens": 3, "cachedInputTokens": 1, "outputTokens": 2, "totalTokens": 5}
CODEX = [
    {"method": method, "params": params} | ({"id": 1} if "request" in method else {})
    for method, params in [
        ("turn/started", {"turn": {"id": "t"}}),
        ("item/started", {"item": _EDIT}),
        ("item/started", {"item": _COMMAND}),
        ("item/completed", {"item": _EDIT}),
        ("item/completed", {"item": _COMMAND | {"aggregatedOutput": "a"}}),
        ("item/completed", {"item": {"type": "agentMessage", "text": "Hello."}}),
        ("item/commandExecution/requestApproval", {"command": "ls", "cwd": "/"}),
        ("item/fileChange/requestApproval", {"itemId": "e"}),
        ("thread/tokenUsage/updated", {"tokenUsage": {"last": _COUNTS, "modelContextWindow": 9}}),
        ("turn/completed", {"turn": {"error": {"message": "No.", "codexErrorInfo": "other"}}}),
    ]
]
CLAUDE = [
    {"type": "system", "subtype": "init"},
    {"type": "assistant", "message": {"content": [{"type": "text", "text": "Hello."}]}},
    {"type": "user", "message": {"content": [{"tool_use_id": "u", "content": "a"}]}},
    {"type": "stream_event", "event": {"type": "message_start", "message": {"usage": {}}}},
    {"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 2}}},
    {"type": "stream_event", "event": {"type": "message_stop"}},
    {"type": "result", "is_error": True, "errors": ["No."], "api_error_status": 429},
]
seeded = settings(max_examples=60, deadline=None, database=None)


class RefusingHost:
    def __init__(self):
        self.seen = []
        self.observe = self.seen.append

    async def permit(self, action):
        return Permission(False)

    async def call_tool(self, name, arguments):
        return ToolResult("No.", ok=False)


def printing(*chunks):
    stream = asyncio.StreamReader()
    for chunk in chunks:
        stream.feed_data(chunk)
    stream.feed_eof()
    return stream


async def play(turn, said):
    async def nothing():
        pass

    lines = (json.dumps(message).encode() + b"\n" for message in said)
    process = SimpleNamespace(stdout=printing(*lines), kill=nothing)
    await Channel("Engine", process, turn.receive).close()
    await asyncio.sleep(0)
    await turn.close()


@seed(5)
@seeded
@given(
    st.lists(st.dictionaries(st.text(), JSON, max_size=2) | st.binary(), max_size=6),
    st.integers(1, 64),
)
def test_noise_and_the_size_of_reads_never_cost_a_message(printed, size):
    def line(each):
        text = each if isinstance(each, dict) else None
        return b"!" + each.replace(b"\n", b"") if text is None else json.dumps(text).encode()

    async def read():
        stream = printing(b"".join(line(each) + b"\n" for each in printed))
        trickle = SimpleNamespace(read=lambda _: stream.read(size))
        return [message async for message in messages(trickle)]

    assert asyncio.run(read()) == [each for each in printed if isinstance(each, dict)]


@seed(5)
@seeded
@given(st.lists(st.sampled_from(CODEX).flatmap(damaged), max_size=8))
def test_no_damaged_message_of_codex_stops_the_reader_or_wins_an_approval(said):
    host, answers = RefusingHost(), []

    async def call(method, params):
        return {}

    async def run():
        server = SimpleNamespace(call=call, reject=lambda request, why: None)
        server.answer = lambda request, result: answers.append(result)
        await play(CodexTurn(host, str, server, "thread"), [*said, CODEX[5]])

    asyncio.run(run())
    assert Activity("message", "Hello.") in host.seen
    assert {"decision": "accept"} not in answers


@seed(5)
@seeded
@given(st.lists(st.sampled_from(CLAUDE).flatmap(damaged), max_size=8))
def test_no_damaged_message_of_claude_stops_the_reader(said):
    host = RefusingHost()

    async def run():
        await play(ClaudeTurn(host, str, "thread", "/"), [*said, CLAUDE[1]])

    asyncio.run(run())
    assert host.seen[-1] == Activity("message", "Hello.")
