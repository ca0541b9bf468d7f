"""Where a symbolic link in a tree leads."""

import os
from collections.abc import Mapping

from agent_runtime.workspace import trees
from agent_runtime.workspace.git import Git

_MOST_HOPS = 40


async def targets(git: Git, *commits: str) -> dict[str, str]:
    """Every symlink's target, by path. Where the trees differ, the later one wins."""
    found = [link for c in commits for link in await trees.entries(git, c, mode=trees.LINK)]
    texts = await trees.contents(git, found)
    return {link.path: os.fsdecode(text) for link, text in zip(found, texts, strict=True)}


def follow(link: str, links: Mapping[str, str]) -> list[str] | None:
    """The links passed through, then the final path. None if it leaves the repository or loops."""
    reached: list[str] = []
    hops: list[str] = []
    ahead = link.split("/")[::-1]
    while ahead:
        part = ahead.pop()
        if part == "..":
            if not reached:
                return None
            reached.pop()
        elif (path := "/".join((*reached, part))) in links:
            hops.append(path)
            if links[path].startswith("/") or len(hops) > _MOST_HOPS:
                return None
            ahead += links[path].split("/")[::-1]
        elif part not in ("", "."):
            reached.append(part)
    return [*hops[1:], "/".join(reached)]
