import asyncio
import signal

import pytest

from agent_runtime.core.interrupts import on_signal


@pytest.mark.parametrize("finished_threads", [0, 10_000])
async def test_a_signal_arrives_once_however_busy_the_loop_is(finished_threads):
    loop, heard = asyncio.get_running_loop(), asyncio.Queue()
    numbers = signal.SIGUSR1, signal.SIGUSR2
    for number in numbers:
        on_signal(number, lambda number=number: heard.put_nowait(number))
    try:
        for _ in range(finished_threads):
            loop.call_soon_threadsafe(lambda: None)
        for number in numbers:
            signal.raise_signal(number)
            assert await asyncio.wait_for(heard.get(), 10) == number
    finally:
        for number in numbers:
            loop.remove_signal_handler(number)
