"""Downloads a run's files from the runtime, within Discord's upload limits."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import quote

from bot.card import MAX_FILE_BYTES, MAX_FILES, MAX_UPLOAD_BYTES, Upload
from bot.cards.result import Outputs
from bot.models import Artifact, Link, ShownFile
from bot.runtime import Refusal, Runtime


async def patch_of(runtime: Runtime, run_id: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """Empty if the run changed nothing, or if its patch has more than `limit` bytes."""
    return await _download_if_kept(runtime, f"/v1/runs/{run_id}/diff", limit) or b""


def patch_file(patch: bytes) -> list[Upload]:
    return [Upload("change.diff", patch)] if 0 < len(patch) <= MAX_FILE_BYTES else []


async def outputs_of(
    runtime: Runtime,
    run_id: str,
    artifacts: Sequence[Artifact | ShownFile],
    room: int = MAX_UPLOAD_BYTES,
) -> Outputs:
    files: list[Upload] = []
    links = {}
    for artifact in artifacts:
        path, size = artifact.path, artifact.size
        # One attachment is reserved for the patch, or for an answer that is too long.
        if size <= min(room, MAX_FILE_BYTES) and len(files) < MAX_FILES - 1:
            route = f"/v1/runs/{run_id}/artifacts/{quote(path)}"
            data = await _download_if_kept(runtime, route, MAX_FILE_BYTES)
            if data is not None:
                files.append(Upload(PurePosixPath(path).name, data))
                room -= len(data)
        else:
            link = await runtime.get(Link, f"/v1/runs/{run_id}/artifact-link", path=path)
            links[path] = link.url
    return Outputs(files, links)


async def _download_if_kept(runtime: Runtime, route: str, limit: int) -> bytes | None:
    """Returns None if retention has removed the file, so that its message is still sent."""
    try:
        return await runtime.download_within(limit, route)
    except Refusal as refusal:
        if refusal.status not in (404, 410):
            raise
        return None
