"""Hands the process's signals to the event loop, and loses none."""

import asyncio
import signal
from collections.abc import Callable


def on_signal(number: int, callback: Callable[[], None]) -> None:
    """Like `loop.add_signal_handler`, which drops a signal if the loop's wake-up socket is full.

    Each thread that finishes writes to that socket, so a few hundred fill it while the loop is
    busy. Here the socket only wakes the loop, and Python's own handler queues the callback.
    """
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(number, lambda: None)
    signal.set_wakeup_fd(signal.set_wakeup_fd(-1), warn_on_full_buffer=False)
    signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))
    signal.siginterrupt(number, False)
