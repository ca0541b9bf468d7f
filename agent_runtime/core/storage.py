"""Where the runtime keeps files. Nothing else builds a path under the data directory."""

import hashlib
import os
import shutil
import stat
import tempfile
from pathlib import Path


class Storage:
    def __init__(self, data_dir: Path) -> None:
        self.bot_token = data_dir / "bot.token"
        self.root = data_dir / "runtime"
        self.lock = self.root / "lock"
        self.link_key = self.root / "link.key"
        self.blobs = self.root / "blobs"
        self.checkouts = self.root / "checkouts"
        self.conversations = self.root / "conversations"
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
        """Stores bytes for good, under their hash."""
        sha256 = hashlib.sha256(content).hexdigest()
        if not self.blob(sha256).exists():
            write_whole(self.blob(sha256), content)
        return sha256


def write_whole(path: Path, content: bytes) -> None:
    """After a crash the file is complete or absent. Only its owner can read it."""
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".part-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(handle)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_DIRECTORY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def remove_tree(folder: Path) -> None:
    """Removes a folder that an agent has had, even where it took permissions away."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(stat.S_IRWXU)
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)
