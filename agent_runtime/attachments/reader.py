"""Reads each upload in a process of its own.

A parser that hangs, crashes or fills memory then costs only that upload, and the runtime never
holds the parsers' libraries.
"""

import asyncio
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec

from agent_runtime.attachments.formats.reading import Cause, Reading, Unreadable

# The bot waits 60 seconds for an answer, and masking takes some of them.
SECONDS = 40
MEMORY_BYTES = 2**30
_READERS = ThreadPoolExecutor(2, "read-upload")


async def read(name: str, data: bytes) -> Reading:
    """Raises `Unreadable`."""
    return await asyncio.get_running_loop().run_in_executor(_READERS, _in_process, name, data)


def _in_process(name: str, data: bytes) -> Reading:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=msgspec.msgpack.encode((name, data)),
            capture_output=True,
            timeout=SECONDS,
            env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            # A Ctrl-C for the runtime must not make a sound file look damaged.
            start_new_session=True,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Unreadable("too_slow", most=SECONDS) from None
    if done.returncode:
        raise Unreadable("too_much_memory", most=MEMORY_BYTES // 2**20)
    reading, cause = msgspec.msgpack.decode(done.stdout, type=tuple[Reading, Cause | None])
    if cause:
        raise Unreadable(cause)
    return reading


def _main() -> None:
    from agent_runtime.attachments.formats.files import read_file

    # The CPU limit ends a reader whose runtime has died.
    limits = {resource.RLIMIT_AS: MEMORY_BYTES, resource.RLIMIT_CPU: 2 * SECONDS}
    for kind, most in (*limits.items(), (resource.RLIMIT_CORE, 0)):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (most if hard < 0 else min(most, hard), hard))
    name, data = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=tuple[str, bytes])
    out, sys.stdout = sys.stdout.buffer, sys.stderr  # xlrd prints its complaints.
    try:
        out.write(msgspec.msgpack.encode((read_file(name, data), None)))
    except Unreadable as error:
        out.write(msgspec.msgpack.encode((Reading(""), error.cause)))
    out.flush()


if __name__ == "__main__":
    _main()
