"""`python -m benchmarks.simulated URL`: many machines in one process, with no sandbox and no git.

Each has the real daemon's link and pollers, and a connection of its own to Temporal. Its turns and
checks only wait. Each line of input is the token of one more machine.
"""

import asyncio
import hashlib
import itertools
import re
import struct
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from unittest.mock import patch

from agent_runtime.core.schema import new_id
from agent_runtime.core.view import WORKSPACE
from agent_runtime.engines.protocol import Accepted, Activity, Spent, TurnHandler
from agent_runtime.machines.checks.check_results import CheckResult
from agent_runtime.machines.members import Status
from agent_runtime.machines.protocol import AgentSpec, Message, Opened, Started, Target
from agent_runtime.machines.remote import daemon
from agent_runtime.machines.remote.link import Served
from agent_runtime.machines.remote.wire import Wire
from agent_runtime.policy.actions import Edit
from agent_runtime.workspace.mirror import Branch
from agent_runtime.workspace.transfer import Cargo, Sink, Supplier, Want
from tests.support.repos import MONOREPO

SLOTS, CHECK_SECONDS = 8, 5
_BLOB, _TREE = (b"blob", 3), (b"tree", 2)
"""Git's name for a kind of object, and its number in a pack."""


def prompt(seconds: int) -> str:
    """Asks for a turn of this length."""
    return f"Work for {seconds} seconds, asked at {time.time():f}."


def slot_waits(printed: str) -> list[float]:
    """For each turn that has begun, the seconds from its request to its slot."""
    return [float(each) for each in re.findall(r"(?m)^slot after (\S+) s$", printed)]


class Tree:
    """The git objects of these files."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._packed: dict[bytes, bytes] = {}
        self.oid = self._folder(files).hex()

    def pack_beyond(self, base: "Tree") -> bytes:
        new = [entry for oid, entry in self._packed.items() if oid not in base._packed]
        body = b"".join((b"PACK", struct.pack("!II", 2, len(new)), *new))
        return body + hashlib.sha1(body).digest()

    def _folder(self, files: Mapping[str, str]) -> bytes:
        inside: dict[str, dict[str, str]] = defaultdict(dict)
        for path, content in files.items():
            name, slash, rest = path.partition("/")
            inside[name + slash][rest] = content
        entries = (
            b"40000 %b\0%b" % (name[:-1].encode(), self._folder(held))
            if name.endswith("/")
            else b"100644 %b\0%b" % (name.encode(), self._add(*_BLOB, held[""].encode()))
            for name, held in sorted(inside.items())
        )
        return self._add(*_TREE, b"".join(entries))

    def _add(self, kind: bytes, number: int, content: bytes) -> bytes:
        size = len(content)
        assert size < 2**11, "an entry's header has two bytes here"
        oid = hashlib.sha1(b"%b %d\0%b" % (kind, size, content)).digest()
        header = bytes((0x80 | number << 4 | size & 15, size >> 4))
        self._packed[oid] = header + zlib.compress(content)
        return oid


_BASE, _numbers = Tree(MONOREPO), itertools.count()


class _Discarding:
    async def write(self, data: bytes) -> None:
        """The runtime has made the pack and sent it, which is the cost that counts."""


async def _nothing(*_: object) -> None:
    """Answers a call whose work is all on the machine."""


class Server:
    """The machine's end of one link."""

    def __init__(self, _: object, wire: Wire) -> None:
        self._wire, self._trees = wire, {_BASE.oid}

    configure = evict = aclose = staticmethod(_nothing)

    def grant(self, grant: object) -> None:
        """It starts no engine, so it needs no secret."""

    async def follow(self, project: str, branch: Branch, supplier: Supplier) -> None:
        await supplier.send(Want(kind="history", oid=branch.head), _Discarding())

    def begin(self, lease: str) -> None:
        self._wire.offer(lease, Machine(self._trees, partial(self._wire.withdraw, lease)), Served)


class Machine:
    """One lease. Its turn adds a file, and its check passes."""

    def __init__(self, trees: set[str], withdraw: Callable[[], None]) -> None:
        """`trees` are those that the machine has."""
        self._trees, self._withdraw, self._began = trees, withdraw, time.time()
        self._base, self._tree = "", _BASE

    fill = open_copy = stop_services = close_copy = stop_agent = staticmethod(_nothing)

    async def stock(self, project: str, key: str, cargo: Cargo, supplier: Supplier) -> None:
        if cargo.tree not in self._trees:
            want = Want(kind="tree", oid=cargo.tree, haves=(cargo.base,))
            await supplier.send(want, _Discarding())

    async def open(self, target: Target) -> Opened:
        assert target.tree == _BASE.oid
        self._base = target.base
        return Opened(WORKSPACE, {"inbox": "/in", "outbox": "/out", "staging": "/stage"}, True, "")

    async def install(self, *_: object) -> tuple[str, ...]:
        return ()

    set_up = listed = install

    async def start_agent(self, agent: str, spec: AgentSpec, thread: str | None) -> Started:
        self._thread = thread or new_id("thr")
        return Started(self._thread, "simulated", WORKSPACE)

    async def turn(self, agent: str, message: Message, handler: TurnHandler) -> str:
        ((seconds, asked_at),) = re.findall(r"for (\d+) seconds, asked at (\d+\.\d+)", message.text)
        print(f"slot after {self._began - float(asked_at)} s", flush=True)
        handler.observe(Accepted(self._thread))
        for second in range(int(seconds)):
            handler.observe(Activity("command", f"grep -rn step_{second} ."))
            await asyncio.sleep(1)
            handler.observe(Activity("output", f"app.py:{second}: FEE = 1\n" * 10, 0))
            handler.observe(Spent(1000, 900, 50))
        path = f"wallet-api/fee_{next(_numbers)}.py"
        assert (await handler.permit(Edit((path,)))).granted
        self._tree = Tree(MONOREPO | {path: "FEE = 2\n"})
        self._trees.add(self._tree.oid)
        assert (await handler.call_tool("describe_change", {"title": "Add a fee"})).ok
        return "Changed."

    async def snapshot(self, key: str) -> str:
        return self._tree.oid

    async def cargo(self, key: str) -> Cargo:
        return Cargo(base=self._base, tree=self._tree.oid)

    async def send(self, key: str, want: Want, sink: Sink) -> None:
        await sink.write(self._tree.pack_beyond(_BASE))

    async def check(self, key: str, command: str, listener: object) -> CheckResult:
        await asyncio.sleep(CHECK_SECONDS)
        return CheckResult(command, 0, "1 passed")

    async def close(self) -> None:
        self._withdraw()


class Daemon(daemon.Daemon):
    async def run(self) -> None:
        """It has no data directory to lock or to tidy."""
        await self._dial()


async def _main(url: str) -> None:
    lines, loop = asyncio.StreamReader(), asyncio.get_running_loop()
    await loop.connect_read_pipe(partial(asyncio.StreamReaderProtocol, lines), sys.stdin)
    with patch.object(daemon, "Server", Server):
        async with asyncio.TaskGroup() as machines:
            async for line in lines:
                token = line.decode().strip()
                machines.create_task(Daemon(None, url, token, Status(slots=SLOTS)).run())
            sys.exit()  # The benchmark has gone.


if __name__ == "__main__":
    asyncio.run(_main(sys.argv[1]))
