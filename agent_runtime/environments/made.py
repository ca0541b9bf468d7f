"""Finds out what a `setup` added to a checkout."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from agent_runtime.core.threads import to_thread_uncancelled
from agent_runtime.workspace import files
from agent_runtime.workspace.checkout import Checkout
from agent_runtime.workspace.trees import printable

_FEW = 10


async def listing(checkout: Checkout) -> set[str]:
    """Lists the paths before `setup` runs. An earlier setup's are left out, to count as new."""
    earlier = set(checkout.state.set_aside)
    return (
        await to_thread_uncancelled(set, _paths(checkout.path, lambda name: name not in earlier))
        - earlier
    )


async def since(before: Collection[str], checkout: Checkout) -> dict[str, bool]:
    """The outermost new paths, each with whether git would list it as untracked."""
    root, git = checkout.path, checkout.git
    found = await to_thread_uncancelled(list, _paths(root, before.__contains__))
    new = sorted(name for name in found if name not in before and printable(name) == name)
    others = ("--others", "--exclude-standard", "--directory", "--no-empty-directory")
    shown = _names(await git.run("ls-files", "-z", *others))
    asked = os.fsencode("".join(f"./{name}\0" for name in new))
    ignored = _names((await git.attempt("check-ignore", "-z", "--stdin", stdin=asked)).stdout)
    made: dict[str, bool] = {}
    for name in new:
        # A folder that only holds ignored files, as `.husky` and `.yarn` do, can still be edited.
        is_open = name not in shown and f"./{name}" not in ignored and files.is_folder(root / name)
        inside = [each.name for each in (root / name).iterdir()] if is_open else []
        if 0 < len(inside) <= _FEW and ".gitignore" not in inside:
            made |= {f"{name}/{each}": False for each in inside if printable(each) == each}
        else:
            made[name] = name in shown
    return made


def _names(output: bytes) -> set[str]:
    return {name.rstrip("/") for name in os.fsdecode(output).split("\0")}


def _paths(root: Path, enters: Callable[[str], bool]) -> Iterator[str]:
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                if entry.name != ".git":
                    yield (name := prefix + entry.name)
                    if entry.is_dir(follow_symlinks=False) and enters(name):
                        waiting.append(f"{name}/")
