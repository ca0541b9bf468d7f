import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Countdown:
    """A timer that calls `alarm` after `seconds`, not counting the time that it is paused."""

    def __init__(self, seconds: float, alarm: Callable[[], object]) -> None:
        self._seconds = self._left = seconds
        self._alarm = alarm
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._on = False
        self._pauses = 0

    def restart(self) -> None:
        self._stop_timer()
        self._left = self._seconds
        self._start_timer()

    @contextmanager
    def running(self) -> Iterator[None]:
        self._on = True
        self.restart()
        try:
            yield
        finally:
            self._on = False
            self._stop_timer()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self._stop_timer()
        try:
            yield
        finally:
            self._pauses -= 1
            self._start_timer()

    def _start_timer(self) -> None:
        if self._on and not self._pauses:
            self._timer = self._loop.call_later(self._left, self._alarm)

    def _stop_timer(self) -> None:
        if self._timer:
            self._left = self._timer.when() - self._loop.time()
            self._timer.cancel()
            self._timer = None
