"""Joins two sandboxes that have no network, by one port. It runs inside each, as a script.

    relay.py offer PORT SOCKET COMMAND...   the command's port can be had at the socket
    relay.py reach PORT SOCKET COMMAND...   the command finds the socket at that port

It ends when the command does, with its exit code. `offer` prints a line once the port answers.
"""

import asyncio
import contextlib
import os
import sys
from asyncio import StreamReader, StreamWriter
from asyncio.subprocess import DEVNULL
from collections.abc import Awaitable, Callable
from functools import partial

Connect = Callable[[], Awaitable[tuple[StreamReader, StreamWriter]]]


async def _pipe(reader: StreamReader, writer: StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()


async def _relay(connect: Connect, reader: StreamReader, writer: StreamWriter) -> None:
    with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
        far_reader, far_writer = await connect()
        await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))


async def _announce(connect: Connect) -> None:
    while True:
        with contextlib.suppress(OSError):
            (await connect())[1].close()
            break
        await asyncio.sleep(0.05)
    print("listening", flush=True)
    os.dup2(2, 1)


async def _main(role: str, port: str, socket: str, *command: str) -> int:
    tasks = []
    if role == "offer":
        inward = partial(asyncio.open_connection, "localhost", int(port))
        await asyncio.start_unix_server(partial(_relay, inward), socket)
        tasks.append(asyncio.create_task(_announce(inward)))
    else:
        outward = partial(asyncio.open_unix_connection, socket)
        await asyncio.start_server(partial(_relay, outward), "127.0.0.1", int(port))
    child = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=sys.stderr)
    return await child.wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(_main(*sys.argv[1:])))
