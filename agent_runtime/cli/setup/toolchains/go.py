"""Go modules, and go.work."""

import re

from agent_runtime.cli.setup.toolchains.recipe import Recipe, globs
from agent_runtime.cli.setup.toolchains.source import Source, join


def recipe(source: Source, folder: str) -> Recipe:
    work = source.nearest(folder, "go.work")
    root = work if work and folder in _used(source, work) else folder
    vendored = source.has(root, "vendor/modules.txt")
    return Recipe(
        root=root,
        program="go",
        # Go makes its cache read-only by default, which hinders whoever must delete it.
        setup=[] if vendored else ["go mod download -modcacherw"],
        inputs=["**/go.mod", "**/go.sum", *globs(root, "go.work", "go.work.sum")],
        check="GOPROXY=off go test ./...",
        lockfiles=["go.work.sum"],
        # Go refuses to work in a module that the go.work above it leaves out.
        env={"GOWORK": "off"} if work and folder not in _used(source, work) else {},
    )


def _used(source: Source, root: str) -> set[str]:
    text = re.sub(r"//.*", "", source.text(root, "go.work"))
    directives = re.findall(r"(?m)^\s*use\s*(?:\(([^)]*)\)|(.+))", text)
    lines = (line for block, single in directives for line in (block or single).splitlines())
    return {join(root, line.strip().strip('"`')) for line in lines if line.strip()}
