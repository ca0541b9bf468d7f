"""Which files a commit's `.gitattributes` call generated."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from agent_runtime.workspace.git import Git

_SAYS = {"set": True, "true": True, "unset": False, "false": False}


async def declared(git: Git, commit: str, paths: Iterable[str]) -> dict[str, bool]:
    """`linguist-generated` for each path that has it. The paths need not be in the commit."""
    names = os.fsencode("".join(f"{path}\0" for path in paths))
    if not names:
        return {}
    # Before git 2.40, `check-attr` reads a commit only through an index.
    with tempfile.TemporaryDirectory() as folder:
        indexed = git.using(GIT_INDEX_FILE=Path(folder, "index"))
        await indexed.run("read-tree", commit)
        asked = ("check-attr", "--cached", "-z", "--stdin", "linguist-generated")
        fields = os.fsdecode(await indexed.run(*asked, stdin=names)).split("\0")
    values = zip(fields[:-1:3], fields[2::3], strict=True)
    return {path: _SAYS[value] for path, value in values if value in _SAYS}
