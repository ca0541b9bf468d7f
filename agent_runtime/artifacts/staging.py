"""The folders that an agent fills with files for people."""

import stat
from collections.abc import Iterable
from pathlib import Path

from agent_runtime.core.storage import remove_tree
from write_agents import File, publish

STAGING = "/srv/out"
"""Where a conversation's writer works, inside the sandbox."""


def reset(folder: Path, files: Iterable[File] = ()) -> None:
    """Replaces the folder's contents. The folder itself stays, as a warm engine has it mounted."""
    folder.chmod(stat.S_IRWXU)
    for entry in folder.iterdir():
        remove_tree(entry)
    publish(files, folder)
