import asyncio
import json
import random

import pytest

from agent_runtime.core.view import View
from agent_runtime.engines.channel import LINE_LIMIT, Channel, Cut, messages
from agent_runtime.engines.protocol import EngineCrashed
from agent_runtime.engines.sandbox import Sandbox


async def read(data):
    stream = asyncio.StreamReader()
    stream.feed_data(data)
    stream.feed_eof()
    return [message async for message in messages(stream)]


async def test_what_is_no_json_object_is_skipped():
    noise = random.Random(1).randbytes(100_000)
    junk = [b"warning", b"[1]", b'{"open":', b"[" * 100_000, noise, b"x" * (LINE_LIMIT + 1), b""]
    assert await read(b"\n".join([*junk, '{"말": 1}\n'.encode()])) == [{"말": 1}]


async def test_a_huge_message_is_cut_and_marked():
    huge = json.dumps({"id": 7, "text": "x" * 2 * LINE_LIMIT}).encode()
    cut, whole = await read(huge + b'\n{"id": 8}\n')
    assert (type(cut), cut["id"], whole) == (Cut, 7, {"id": 8})
    assert len(cut["text"]) < LINE_LIMIT


async def test_a_misshapen_message_is_passed_over_and_a_crash_gives_the_last_words():
    script = """read; echo '{}'; echo '{"id": "1"}'; read; echo out of memory >&2; exit 9"""
    process = await Sandbox(True).spawn(View((), "/"), ["bash", "-c", script], piped=True)
    channel = Channel("Engine", process, lambda message: channel.settle(message["id"], message))
    assert await channel.request(lambda id_: {"id": id_}) == {"id": "1"}
    with pytest.raises(EngineCrashed, match=r"exit code 9\)\. out of memory"):
        await channel.request(lambda id_: {"id": id_})
