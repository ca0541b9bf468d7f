"""The socket at which `container_exec.py` asks what to print after an agent's command."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path


class Notices:
    def __init__(self, path: Path, refresh: Callable[[], Awaitable[None]]) -> None:
        """`refresh` is called when a command has ended, and can still add to its notices."""
        self._path, self._refresh = path, refresh
        self._waiting: dict[str, None] = {}
        self._listener: socket.socket | None = None
        self._answering: dict[asyncio.Task[None], socket.socket] = {}

    def add(self, text: str) -> None:
        """Queues text to be printed after the output of the next command to end."""
        self._waiting[text] = None

    def open(self) -> None:
        self._path.unlink(missing_ok=True)
        listener = self._listener = socket.socket(socket.AF_UNIX)
        # A socket's address holds only 107 bytes, which the folder's path can exceed.
        folder = os.open(self._path.parent, os.O_PATH)
        try:
            listener.bind(f"/proc/self/fd/{folder}/{self._path.name}")
        finally:
            os.close(folder)
        listener.listen()
        listener.setblocking(False)
        asyncio.get_running_loop().add_reader(listener, self._accept, listener)

    async def close(self) -> None:
        if listener := self._listener:
            self._listener = None
            asyncio.get_running_loop().remove_reader(listener)
            listener.close()
            self._path.unlink(missing_ok=True)
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            command, _ = listener.accept()
            command.setblocking(False)
            task = asyncio.create_task(self._answer(command))
            self._answering[task] = command
            task.add_done_callback(lambda done: self._answering.pop(done).close())

    async def _answer(self, command: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        with contextlib.suppress(OSError):
            if await loop.sock_recv(command, 1):
                await self._refresh()
                text, self._waiting = "".join(f"{line}\n" for line in self._waiting), {}
                await loop.sock_sendall(command, text.encode(errors="replace"))
