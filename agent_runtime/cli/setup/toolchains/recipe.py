"""`Recipe`: how to install and test one package. Also the helpers that toolchains share."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wcmatch import glob

from agent_runtime.cli.setup.toolchains.source import Source, join, relative
from agent_runtime.engines.filesystem import HOME

OWN_TOOLS = f"{HOME}/tools/bin"
"""Where `setup` puts a package manager that the machine lacks."""
REPORT = "simdeong-junit.xml"
"""An unusual name, since files that match `reports` never land."""


@dataclass(frozen=True)
class Recipe:
    root: str
    """Where `setup` runs: the workspace's root, or the package's own folder."""
    program: str
    """What must be on PATH."""
    setup: Sequence[str]
    """Commands. A workspace's members have equal `setup` and `inputs`, and share one install."""
    inputs: Sequence[str]
    check: str | None
    """Runs in the package's folder, with no network."""
    reports: Sequence[str] = ()
    lockfiles: Sequence[str] = ()
    """What adding a dependency rewrites, from `root`."""
    path: Sequence[str] = ()
    """Folders to put at the front of PATH."""
    env: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


def version_notes(source: Source, folder: str, program: str, *version_files: str) -> list[str]:
    """Warns if the version on PATH is not the pinned one. Even a minor release can break tests."""
    pinned_in = source.nearest(folder, *version_files) or folder
    for name in version_files:
        if pinned := re.match(r"\s*v?(\d+(\.\d+)*)", source.text(pinned_in, name)):
            found = source.version_on_path(program)
            if found and not f"{found}.".startswith(f"{pinned[1]}."):
                return [
                    f"{name} asks for {pinned[1]}, and {program} on PATH is {found}. If tests "
                    "fail for that, start Simdeong with the version that your CI uses on PATH."
                ]
    return []


def literal(path: str) -> str:
    """A glob that matches just this path."""
    return glob.escape(path, unix=True) if re.search(r"[*?\[{\\!]|^~/", path) else path


def globs(folder: str, *patterns: str) -> list[str]:
    """Makes patterns relative to the root, and drops those that lead out of the repository."""
    joined = (join(literal(folder), pattern) for pattern in patterns)
    return [each for each in joined if not re.match(r"\.\.?(/|$)|[/!]|~/", each)]


def argument(path: str) -> str:
    """Quoted for the shell, and not to be taken for an option."""
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def run_in(folder: str, start: str, command: str) -> str:
    return command if folder == start else f"cd {argument(relative(folder, start))} && {command}"
