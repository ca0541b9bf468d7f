"""Where the runtime keeps files. Nothing else builds a path under the data directory."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_runtime.core.errors import Conflict


class Storage:
    def __init__(self, data_dir: Path) -> None:
        self.bot_token = data_dir / "bot.token"
        self.root = data_dir / "runtime"
        self.lock = self.root / "lock"
        self.address = self.root / "scratch" / "address"
        """The URL at which the running runtime listens."""
        self.link_key = self.root / "link.key"
        self.blobs = self.root / "blobs"
        self.checkouts = self.root / "checkouts"
        self.conversations = self.root / "conversations"
        self.environments = self.root / "environments"
        self.repositories = self.root / "repositories"
        self.scratch = self.root / "scratch"
        self.transcripts = self.root / "transcripts"
        self.write_agents = self.root / "write-agents"

    def create(self) -> None:
        self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.mkdir(mode=0o700, exist_ok=True)
        for folder in (self.blobs, self.scratch, self.transcripts):
            folder.mkdir(exist_ok=True)

    def transcript(self, run_id: str) -> Path:
        return self.transcripts / f"{run_id}.ndjson"

    def folder(self, conversation_id: str, name: str) -> Path:
        """A folder that belongs to one conversation, such as an engine's home."""
        path = self.conversations / conversation_id / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def blob(self, sha256: str) -> Path:
        return self.blobs / sha256

    def put(self, content: bytes) -> str:
        """Stores bytes durably as a blob, and returns their hash."""
        sha256 = hashlib.sha256(content).hexdigest()
        if not self.blob(sha256).exists():
            write_atomically(self.blob(sha256), content)
        return sha256


@contextmanager
def locked(storage: Storage, by: str = "A runtime") -> Iterator[None]:
    """Locks the data directory against a second process. The kernel frees the lock on a crash."""
    storage.create()
    with storage.lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            folder = storage.root.parent
            raise Conflict(f"{by} is already running on {folder}. Stop it first.") from None
        yield


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replaces a file atomically. The new file is readable only by its owner.

    If `durable`, the write also survives a power cut, at the price of waiting for the disk.
    """
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".part-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(handle)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    if durable:
        folder = os.open(path.parent, os.O_DIRECTORY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def remove_tree(path: Path) -> None:
    """Removes whatever an agent has left at the path, and follows no link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        # It may have taken permissions away, or nested folders deeper than shutil can follow.
        subprocess.run(["chmod", "-R", "u+rwX", "--", path], capture_output=True, check=False)
        removal = subprocess.run(["rm", "-rf", "--", path], capture_output=True, check=False)
        if removal.returncode:
            raise OSError(removal.stderr[-300:].decode(errors="replace").strip()) from None
