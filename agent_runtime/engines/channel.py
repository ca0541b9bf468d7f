"""Exchanges JSON lines with an engine process, and ignores its other output."""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from pydantic_core import from_json

from agent_runtime.core.sentences import joined, say
from agent_runtime.engines.excerpt import shorten
from agent_runtime.engines.process import Process
from agent_runtime.engines.protocol import EngineCrashed

Json = dict[str, Any]
T = TypeVar("T")

LINE_LIMIT = 8 * 2**20
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
"""The errors raised by reading a message that lacks its expected fields or types."""

_CHUNK = 256 * 1024
_ANSWER_SECONDS = 60


class Cut(dict[str, Any]):
    """A message truncated at `LINE_LIMIT`. No permission may be granted from it."""


async def messages(stream: asyncio.StreamReader) -> AsyncIterator[Json]:
    """Skips each line that is not a JSON object."""
    line = bytearray()
    while chunk := await stream.read(_CHUNK):
        for index, part in enumerate(chunk.split(b"\n")):
            if index:
                if (message := _parse(line)) is not None:
                    yield message
                line = bytearray()
            line += part[: LINE_LIMIT - len(line)]


def _parse(line: bytearray) -> Json | None:
    text = line.decode(errors="replace")
    cut = len(line) == LINE_LIMIT
    try:
        value = from_json(text, allow_partial="trailing-strings") if cut else json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict):
        return None
    return Cut(value) if cut else value


class Channel:
    def __init__(self, name: str, process: Process, receive: Callable[[Json], None]) -> None:
        self._name = name
        self.process = process
        self._numbers = itertools.count(1)
        self._answers: dict[str, asyncio.Future[Json]] = {}
        self._reading = asyncio.create_task(self._read(receive))

    @property
    def alive(self) -> bool:
        return self.process.alive and not self._reading.done()

    def send(self, message: Json) -> None:
        self.process.write_line(json.dumps(message, ensure_ascii=False))

    async def request(self, with_id: Callable[[str], Json]) -> Json:
        """Sends `with_id(a new id)`, and waits until `settle` is called with that id."""
        request_id = str(next(self._numbers))
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._answers[request_id] = answer
        try:
            self.send(with_id(request_id))
            async with asyncio.timeout(_ANSWER_SECONDS):  # 3.11's `wait_for` can lose a cancel.
                return await self.until(answer)
        except TimeoutError:
            raise EngineCrashed(say("engine_error.silent", engine=self._name)) from None
        finally:
            del self._answers[request_id]

    def settle(self, request_id: str, answer: Json) -> None:
        if (waiting := self._answers.get(request_id)) and not waiting.done():
            waiting.set_result(answer)

    async def until(self, outcome: asyncio.Future[T]) -> T:
        """Waits for `outcome`. Raises `EngineCrashed` if the process ends first."""
        either: list[asyncio.Future[Any]] = [outcome, self._reading]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if outcome.done():
            return outcome.result()
        await self.close()
        tail = shorten(self.process.output.strip(), 1000)
        code = await self.process.wait()
        crashed = say("engine_error.crashed", engine=self._name, status=code)
        raise EngineCrashed(joined(crashed, tail))

    async def close(self) -> None:
        await self.process.kill()
        await asyncio.shield(self._reading)

    async def _read(self, receive: Callable[[Json], None]) -> None:
        assert self.process.stdout
        async for message in messages(self.process.stdout):
            try:
                receive(message)
            except MALFORMED:
                continue
