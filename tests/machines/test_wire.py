"""Calls across a link, and what can no longer be reached once a call or the link has ended."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Protocol

import pytest

from agent_runtime.core.errors import SimdeongError, TooLarge
from agent_runtime.core.sentences import say
from agent_runtime.engines.protocol import Alive, EngineEvent, LimitReached, Spent
from agent_runtime.environments.setup import SetupDenied
from agent_runtime.machines.protocol import MachineLost
from agent_runtime.machines.remote import wire
from agent_runtime.machines.remote.wire import ROOT, Wire


class Handler(Protocol):
    def observe(self, event: EngineEvent) -> None: ...

    async def permit(self, command: str) -> bool: ...


class Far(Protocol):
    async def turn(self, handler: Handler) -> str: ...

    async def echo(self, text: str, data: bytes) -> tuple[str, bytes]: ...


class Machine:
    def __init__(self, turn=None):
        self.turn = turn

    async def echo(self, text, data):
        return text, data

    async def not_offered(self):
        raise AssertionError("reached")


class Gate:
    def __init__(self):
        self.events, self.asked = [], []

    def observe(self, event):
        self.events.append(event)

    async def permit(self, named_otherwise):
        self.asked.append(named_otherwise)
        return True


@asynccontextmanager
async def linked(machine, silence=60):
    """Yields the machine as the runtime sees it, the runtime's task, and the line to that."""
    down, up = asyncio.Queue(), asyncio.Queue()
    near = Wire(down.put, up.get, partial(MachineLost, "one"))
    far = Wire(up.put, down.get, partial(MachineLost, "runtime"))
    far.offer(ROOT, machine, Far)
    near.offer(ROOT, Machine(), Far)
    ends = [asyncio.create_task(each.run(lambda: silence)) for each in (near, far)]
    try:
        yield near.proxy(Far), ends[0], up
    finally:
        near.hang_up()
        far.hang_up()
        await asyncio.gather(*ends, return_exceptions=True)


async def test_odd_names_bytes_and_events_that_look_alike_arrive_as_they_were():
    async def turn(handler):
        for event in (Alive(), Spent(), Alive()):
            handler.observe(event)
        return "done"

    sent, gate = ("한글 \udcff\0", bytes(range(256))), Gate()
    async with linked(Machine(turn)) as (far, *_):
        assert await far.echo(*sent) == sent
        await far.turn(gate)

    assert gate.events == [Alive(), Spent(), Alive()]


async def test_a_handler_that_was_kept_past_its_turn_reaches_nothing():
    kept, gate = [], Gate()

    async def turn(handler):
        kept.append(handler)
        return str(await handler.permit("in time"))

    async with linked(Machine(turn)) as (far, *_):
        assert await far.turn(gate) == "True"
        kept[0].observe(Spent(input_tokens=1))
        with pytest.raises(SimdeongError) as refused:
            await kept[0].permit("late")

    assert (refused.value.code, gate.asked, gate.events) == ("fenced", ["in time"], [])


async def test_a_handler_that_raises_ends_the_turn_even_if_the_machine_ignores_that():
    class Broken(Gate):
        async def permit(self, command):
            raise ZeroDivisionError

    async def turn(handler):
        await asyncio.gather(handler.permit("ls"), return_exceptions=True)
        return "I went on."

    async with linked(Machine(turn)) as (far, *_):
        with pytest.raises(ZeroDivisionError):
            await far.turn(Broken())


async def test_a_cancelled_call_returns_only_after_the_other_end_has_cleaned_up():
    begun, cleaned = asyncio.Event(), []

    async def turn(handler):
        begun.set()
        try:
            await asyncio.Future()
        finally:
            cleaned.append(await handler.permit("kill"))

    async with linked(Machine(turn)) as (far, *_):
        call = asyncio.create_task(far.turn(Gate()))
        await begun.wait()
        call.cancel()
        await asyncio.wait([call])

        assert (call.cancelled(), cleaned) == (True, [True])


async def test_silence_ends_the_link_and_the_question_that_was_open():
    ended = []

    class Patient(Gate):
        async def permit(self, command):
            try:
                await asyncio.Future()
            finally:
                ended.append(command)

    async with linked(Machine(lambda handler: handler.permit("push")), 0.5) as (far, near, _):
        with pytest.raises(MachineLost):
            await far.turn(Patient())
        with pytest.raises(TimeoutError):
            await near

    assert ended == ["push"]


@pytest.mark.parametrize(
    "message",
    [
        "{",
        {"method": "not_offered"},
        {"method": "__init__"},
        {"method": "echo", "arguments": {"text": ["", 7], "data": ["", ""]}},
        {"method": "echo", "arguments": {"other": ["", ""]}},
    ],
)
async def test_a_message_outside_the_protocol_ends_the_link(message):
    call = {"type": "call", "id": 1, "to": ROOT}
    async with linked(Machine()) as (far, near, line):
        await line.put(message if isinstance(message, str) else json.dumps(call | message))
        with pytest.raises((KeyError, ValueError)):
            await near
        with pytest.raises(MachineLost):
            await far.echo("", b"")


@pytest.mark.parametrize(
    "error",
    [
        LimitReached(say("engine_error.limit", output="x"), datetime(2030, 1, 1, tzinfo=UTC)),
        SetupDenied(say("run_error.setup.timed_out"), "its output"),
    ],
)
async def test_an_error_keeps_its_kind_and_what_steps_read_from_it(error):
    async def turn(handler):
        raise error

    async with linked(Machine(turn)) as (far, *_):
        with pytest.raises(type(error)) as raised:
            await far.turn(Gate())

    assert vars(raised.value) == vars(error)


async def test_a_call_that_arrives_together_with_its_cancellation_still_cleans_up():
    """A lease's `close` that never began would keep its machine from draining."""
    cleaned = asyncio.Event()

    class Closing(Machine):
        async def echo(self, text, data):
            try:
                await asyncio.Future()
            finally:
                cleaned.set()

    line, answers = asyncio.Queue(), asyncio.Queue()
    far = Wire(answers.put, line.get, partial(MachineLost, "runtime"))
    far.offer(ROOT, Closing(), Far)
    arguments = {"text": ["", ""], "data": ["", ""]}
    for kind in ("call", "cancel"):
        message = {"type": kind, "id": 1, "to": ROOT, "method": "echo", "arguments": arguments}
        line.put_nowait(json.dumps(message))
    running = asyncio.create_task(far.run(lambda: 60))
    await answers.get()
    far.hang_up()
    await running

    assert cleaned.is_set()


async def test_what_is_too_large_for_the_link_fails_its_call_and_no_other(monkeypatch):
    monkeypatch.setattr(wire, "MOST_MESSAGE_BYTES", 1000)

    async def turn(handler):
        return "x" * 1000

    async with linked(Machine(turn)) as (far, *_):
        with pytest.raises(TooLarge):
            await far.turn(Gate())
        with pytest.raises(TooLarge):
            await far.echo("x" * 1000, b"")
        assert await far.echo("small", b"") == ("small", b"")


@pytest.mark.parametrize(
    "spent", [Spent(input_tokens=-1), Spent(output_tokens=2**63), Spent(cost_usd=-1e300)]
)
async def test_a_count_that_could_not_be_stored_or_true_ends_the_link(spent):
    async def turn(handler):
        handler.observe(spent)
        return "done"

    async with linked(Machine(turn)) as (far, *_):
        with pytest.raises(MachineLost):
            await far.turn(gate := Gate())

    assert gate.events == []
