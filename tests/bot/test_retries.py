import asyncio

import pytest

from bot.retries import retrying
from bot.runtime import Refusal, Unreachable


async def test_a_database_outage_is_waited_out_but_a_refusal_stands():
    answers = [Refusal(503, "database", "It failed."), Refusal(403, "forbidden", "Not you.")]

    async def call():
        raise answers.pop(0)

    with pytest.raises(Refusal, match="Not you"):
        await retrying(call)


async def test_pauses_double_up_to_a_limit_and_the_last_error_is_raised(monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))

    async def call():
        raise Unreachable(f"after {len(pauses)} pauses")

    with pytest.raises(Unreachable, match="after 7 pauses"):
        await retrying(call, tries=8)
    assert pauses == [0.1, 0.2, 0.4, 0.8, 1.6, 2, 2]


async def test_a_cancelled_call_is_not_repeated():
    task = asyncio.create_task(retrying(asyncio.Event().wait))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
