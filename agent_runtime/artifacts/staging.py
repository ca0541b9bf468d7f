"""The folder in which a conversation's writer works."""

import stat
from collections.abc import Iterable
from pathlib import Path

from agent_runtime.core.storage import remove_tree
from write_agents import File, publish

STAGING = "/srv/out"
"""The folder's path inside the sandbox."""


def reset(folder: Path, files: Iterable[File] = ()) -> None:
    """Replaces the folder's contents. The folder itself stays, as a warm engine has it mounted."""
    folder.chmod(stat.S_IRWXU)
    for entry in folder.iterdir():
        remove_tree(entry)
    publish(files, folder)
