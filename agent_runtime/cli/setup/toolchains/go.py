"""Go modules, and go.work."""

import re
from collections.abc import Iterator

from agent_runtime.cli.setup.toolchains.recipe import Recipe, globs
from agent_runtime.cli.setup.toolchains.source import Source, join, upwards

# Each file is read by a git process of its own.
_MOST_FILES = 300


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


def uses(source: Source, folder: str) -> Iterator[str]:
    yield from _replacements(source, folder, "go.mod").values()
    work = source.nearest(folder, "go.work")
    if not work or folder not in _used(source, work):
        return
    modules = _replacements(source, work, "go.work")
    for member in _used(source, work):
        modules |= {words[0]: member for words in _directives(source, member, "go.mod", "module")}
    required = {words[0] for words in _directives(source, folder, "go.mod", "require")}
    # Under a go.work, a module may import its neighbours without requiring any of them.
    for path in required & modules.keys() or _imports(source, folder):
        yield from [modules[each] for each in upwards(path) if each in modules][:1]


def _used(source: Source, root: str) -> set[str]:
    return {join(root, words[0]) for words in _directives(source, root, "go.work", "use")}


def _replacements(source: Source, folder: str, file: str) -> dict[str, str]:
    """The folder of each module that is replaced by one."""
    lines = _directives(source, folder, file, "replace")
    return {words[0]: join(folder, words[-1]) for words in lines if words[-1].startswith(".")}


def _imports(source: Source, folder: str) -> set[str]:
    files = [name for name in source.below(folder) if name.endswith(".go")][:_MOST_FILES]
    return {words[-1] for name in files for words in _directives(source, folder, name, "import")}


def _directives(source: Source, folder: str, file: str, keyword: str) -> list[list[str]]:
    """The words of each line that the keyword starts, alone or for a block in parentheses."""
    text = re.sub(r"//.*", "", source.text(folder, file))
    directives = re.findall(rf"(?m)^[ \t]*{keyword}\b\s*(?:\(([^)]*)\)|(.+))", text)
    lines = (line for block, single in directives for line in (block or single).splitlines())
    words = (re.findall(r'"[^"]*"|`[^`]*`|\S+', line) for line in lines)
    return [[word.strip('"`') for word in each] for each in words if each]
