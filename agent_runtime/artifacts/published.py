"""Delivered files: each run's are kept as blobs, and the newest also in their topic's folder."""

import threading
from collections.abc import Iterable, Sequence

from agent_runtime.core.errors import Conflict
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.storage import Storage
from agent_runtime.runs.results import Artifact, Violation
from write_agents import File, publish

_HITS_A_FILE = 5
# Two runs on one topic must not leave its folder with some files of each.
_publishing = threading.Lock()


def leaks(secrets: Secrets, files: Iterable[File]) -> list[Violation]:
    found = []
    for file in files:
        # Without its NULs, UTF-16 reads as text too.
        hits = secrets.find(file.content.replace(b"\0", b"").decode(errors="replace"))
        places = [f"line {hit.line} ({hit.rule}: {hit.masked})" for hit in hits[:_HITS_A_FILE]]
        if places:
            reason = f"a secret on {', '.join(places)}"
            found.append(Violation(path=file.path, reason=reason, rule="secret"))
    return found


def deliver(storage: Storage, topic: str, files: Sequence[File]) -> list[Artifact]:
    kept = [Artifact(path=f.path, size=f.size, sha256=storage.put(f.content)) for f in files]
    try:
        with _publishing:
            publish(files, storage.write_agents / topic)
    except (IsADirectoryError, NotADirectoryError, FileExistsError):
        raise Conflict(
            f"An earlier run on the topic {topic!r} left a folder where this one has a file, or "
            "a file where it has a folder. Declare other paths, or another topic.",
            code="path_taken",
        ) from None
    return kept


def fetch(storage: Storage, artifacts: Iterable[Artifact]) -> list[File]:
    """Reads the artifacts whose blobs are still stored."""
    return [
        File(each.path, each.size, each.sha256, blob.read_bytes())
        for each in artifacts
        if (blob := storage.blob(each.sha256)).exists()
    ]
