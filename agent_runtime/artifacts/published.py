"""Delivered files: each run's are kept as blobs, and the newest also in their topic's folder."""

import threading
from collections.abc import Iterable, Sequence

from agent_runtime.core.errors import Conflict
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.core.storage import Storage
from agent_runtime.runs.results import Artifact, Violation
from agent_runtime.workspace.guard import secrets_on
from write_agents import File, publish

# Two runs on one topic must not leave its folder with some files of each.
_publishing = threading.Lock()


def leaks(secrets: Secrets, files: Iterable[File]) -> list[Violation]:
    return [
        Violation.of(file.path, why, "secret") for file in files if (why := leak_in(secrets, file))
    ]


def leak_in(secrets: Secrets, file: File) -> Sentence | None:
    """Where the file holds a secret. It waits for the scanner, so call it in a thread."""
    # Without its NULs, UTF-16 reads as text too.
    hits = secrets.find(file.content.replace(b"\0", b"").decode(errors="replace"))
    return secrets_on([say("guard.secret.hit", **dict(hit)) for hit in hits]) if hits else None


def deliver(storage: Storage, topic: str, files: Sequence[File]) -> list[Artifact]:
    kept = [Artifact(path=f.path, size=f.size, sha256=storage.put(f.content)) for f in files]
    try:
        with _publishing:
            publish(files, storage.write_agents / topic)
    except (IsADirectoryError, NotADirectoryError, FileExistsError):
        raise Conflict(say("artifact.path_taken", topic=repr(topic)), code="path_taken") from None
    return kept


def fetch(storage: Storage, artifacts: Iterable[Artifact]) -> list[File]:
    """Reads the artifacts whose blobs are still stored."""
    return [
        File(each.path, each.size, each.sha256, blob.read_bytes())
        for each in artifacts
        if (blob := storage.blob(each.sha256)).exists()
    ]
