"""Runs git with a git directory, a config and an environment that are the runtime's own."""

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.sentences import say
from agent_runtime.core.storage import write_atomically

NO_USER_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
}
IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Simdeong"), ("EMAIL", "simdeong@localhost"))
}
CONFIG = """\
[core]
    bare = true
    hooksPath = /dev/null
    fsmonitor = false
    quotePath = false
    safecrlf = false
    protectNTFS = false
    bigFileThreshold = 32m
    fsync = objects,reference
    fsyncMethod = batch
[gc]
    autoDetach = false
[http]
    lowSpeedLimit = 1
    lowSpeedTime = 120
[lfs]
    storage = lfs
[maintenance]
    autoDetach = false
"""
# Outranks every .gitattributes: a file is its bytes, and no driver decides what a diff shows.
PLAIN_ATTRIBUTES = "* -text -crlf -ident -filter !eol !working-tree-encoding !diff !merge\n"
# Git names no cause when it cannot fill a ref's lock or a checkout's file that it has just made.
_NO_SPACE = re.compile(
    r"^(fatal|error): (.*(: No space left on device|: Disk quota exceeded|\. Out of diskspace)"
    r"|.*: couldn't write '.*\.lock'|unable to write file [^:]*)$",
    re.MULTILINE,
)


class GitError(SimdeongError):
    code = "git"


class DiskFull(GitError):
    status, code = 503, "disk"


@dataclass(frozen=True)
class Output:
    status: int
    stdout: bytes
    stderr: str


@dataclass(frozen=True)
class Git:
    folder: Path
    """The git directory."""
    variables: Mapping[str, str] = field(default_factory=NO_USER_CONFIG.copy, repr=False)
    timeout: float = 600

    def using(self, **variables: str | Path) -> Self:
        added = {name: str(value) for name, value in variables.items()}
        return replace(self, variables={**self.variables, **added})

    def configured(self, settings: Mapping[str, str]) -> Self:
        return replace(self, variables=with_settings(self.variables, settings))

    async def settings(self, blob: str) -> dict[str, str]:
        """Parses a config file in a commit, without includes. Empty if absent or malformed."""
        output = await self.attempt("config", "--no-includes", "-z", "--list", "--blob", blob)
        rows = [] if output.status else os.fsdecode(output.stdout).split("\0")[:-1]
        return {key: value for key, _, value in (row.partition("\n") for row in rows)}

    async def contains(self, tip: str, commit: str) -> bool:
        return not (await self.attempt("merge-base", "--is-ancestor", commit, tip)).status

    async def merge_base(self, one: str, other: str) -> str | None:
        return (await self.attempt("merge-base", one, other)).stdout.decode().strip() or None

    async def text(self, *arguments: str, stdin: bytes | IO[bytes] = b"") -> str:
        return os.fsdecode(await self.run(*arguments, stdin=stdin)).strip()

    async def run(
        self, *arguments: str, stdin: bytes | IO[bytes] = b"", limit: int | None = None
    ) -> bytes:
        """Returns stdout, up to `limit` bytes. Raises `GitError` if the command fails."""
        output = await self.attempt(*arguments, stdin=stdin, limit=limit)
        if output.status:
            raise GitError(say("git_error.failed", command=arguments[0], output=output.stderr))
        return output.stdout

    async def attempt(
        self, *arguments: str, stdin: bytes | IO[bytes] = b"", limit: int | None = None
    ) -> Output:
        """Returns a failure too, but raises `DiskFull`, lest a caller take that for git's "no"."""
        output = await self._output(arguments, stdin, limit)
        if output.status and (found := _NO_SPACE.search(output.stderr)):
            raise DiskFull(say("git_error.disk_full", command=arguments[0], output=found[0]))
        return output

    async def _output(
        self, arguments: tuple[str, ...], stdin: bytes | IO[bytes], limit: int | None
    ) -> Output:
        process = await self._start(arguments, stdin)
        try:
            async with asyncio.timeout(self.timeout):
                if limit is not None and process.stdout:
                    try:
                        return Output(0, await process.stdout.readexactly(limit), "")
                    except asyncio.IncompleteReadError as shorter:
                        stdout, (_, stderr) = shorter.partial, await process.communicate()
                else:
                    data = stdin if stdin and isinstance(stdin, bytes) else None
                    stdout, stderr = await process.communicate(data)
                return Output(await process.wait(), stdout, _plain(stderr))
        except TimeoutError:
            raise GitError(
                say("git_error.timed_out", command=arguments[0], seconds=self.timeout)
            ) from None
        finally:
            if process.returncode is None:
                # On SIGTERM git removes its lock files.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                await process.communicate()

    async def _start(
        self, arguments: tuple[str, ...], stdin: bytes | IO[bytes]
    ) -> asyncio.subprocess.Process:
        pipe = asyncio.subprocess.PIPE
        source = pipe if stdin and isinstance(stdin, bytes) else stdin
        basics = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
        try:
            return await asyncio.create_subprocess_exec(
                "git",
                *arguments,
                stdin=source or asyncio.subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                cwd=self.variables.get("GIT_WORK_TREE", self.folder),
                env={**basics, **self.variables, "GIT_DIR": str(self.folder)},
                start_new_session=True,
            )
        except FileNotFoundError as error:
            if error.filename == "git":
                raise GitError(say("git_error.not_installed")) from None
            raise GitError(say("git_error.path_missing", path=str(error.filename))) from None


def create(folder: Path, config: str, files: Mapping[str, str]) -> None:
    """Writes a git directory, or completes one that a crash left unfinished."""
    for name in ("refs/heads", "objects/info", "objects/pack", "info"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    contents = {"config": config, "info/attributes": PLAIN_ATTRIBUTES, **files}
    for name, text in {"HEAD": "ref: refs/heads/main\n", **contents}.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, os.fsencode(text), durable=False)


def with_settings(variables: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Adds git config to an environment, where other users cannot read it as they can argv."""
    found, count = dict(variables), int(variables.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings.items(), count):
        found |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return found | {"GIT_CONFIG_COUNT": str(count + len(settings))}


def quoted(name: str | bytes) -> bytes:
    """Quotes a name or pattern, which may hold any byte, in the way that git reads it."""
    return b'"%b"' % re.sub(rb'["\\\n]', lambda m: b"\\%03o" % m[0][0], os.fsencode(name))


def without_credentials(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def _plain(stderr: bytes) -> str:
    lines = (line.strip() for line in stderr[-4000:].decode(errors="replace").splitlines())
    return without_credentials("\n".join(x for x in lines if x and not x.startswith("hint:")))
