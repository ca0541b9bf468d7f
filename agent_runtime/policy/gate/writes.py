"""The files that a command writes, and whether one is a production path."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import basename
from unicodedata import normalize

from agent_runtime.core.view import WORKSPACE
from agent_runtime.policy.gate import git
from agent_runtime.policy.gate.calls import Call, read_options, resolve, table
from agent_runtime.policy.gate.words import MANY, UNKNOWN
from agent_runtime.policy.gate.wrappers import find_roots

# Programs that change each of their operands, with their options that take a value.
_CHANGE_ALL = table(
    {
        "rm, rmdir, unlink, tee, sponge, chmod, chown, chgrp, chattr": "",
        "vi, vim, nvim, nano, ed, ex, emacs, mkfifo, dos2unix, rimraf": "",
        "touch": "-d -r -t --date --reference",
        "mkdir": "-m --mode",
        "truncate": "-s -r --size --reference",
        "shred": "-n -s",
        "setfacl": "-m -x",
    }
)
_COPIERS = {
    **dict.fromkeys(("cp", "mv", "ln"), "-t -S --target-directory --suffix"),
    "install": "-t -m -o -g --target-directory --mode --owner --group",
    "rsync": "-e -f --rsh --exclude --include --filter",
    "scp": "-i -P -o -F -J",
}
_OUTPUT_OPTIONS = {
    "curl": "-o --output --output-dir",
    "wget": "-O -P --output-document --directory-prefix",
    "sort": "-o --output",
    "unzip": "-d",
}


@dataclass(frozen=True)
class Write:
    path: str
    deep: bool = False  # It reaches everything below the path too.


def writes(call: Call) -> Iterator[Write]:
    if call.program == "git":
        call = git.split(call)[0]
        if call.program not in ("rm", "mv", "restore", "checkout", "apply", "pull", "reset"):
            return
        names = read_options(call.args).operands if call.program != "pull" else ()
        yield from (Write(resolve(name, call.cwd)) for name in names or ["."])
        return
    for name, deep in _targets(call):
        yield Write(resolve(name, call.cwd), deep)


def _targets(call: Call) -> Iterator[tuple[str, bool]]:
    program, args = call.program, call.args
    if program in _CHANGE_ALL:
        options = read_options(args, _CHANGE_ALL[program])
        deep = options.has("-R --recursive") or (program == "rm" and options.has("-r"))
        skipped = program in ("chown", "chgrp") or (program == "chmod" and not options.has("-x -w"))
        yield from ((name, deep) for name in options.operands[skipped:])
    elif program in _COPIERS:
        yield from _copied(call)
    elif program == "find" and "-delete" in args:
        yield from ((root, root not in (".", "./")) for root in find_roots(call))
    else:
        yield from ((name, False) for name in _edited(call))


def _copied(call: Call) -> Iterator[tuple[str, bool]]:
    options = read_options(call.args, _COPIERS[call.program])
    sources = list(options.operands)
    folders = options.values("-t --target-directory") if call.program != "rsync" else []
    if not folders and not sources:
        return
    target = re.sub(r"^[\w.@-]+:", "", (folders[-1] if folders else sources.pop()))
    yield target, call.program == "rsync" and options.has("--delete")
    for name in sources:
        yield f"{target}/{basename(name.rstrip('/'))}", target not in (".", "./")
        if call.program == "mv" or (call.program == "install" and options.has("-d")):
            yield name, True


def _edited(call: Call) -> Iterator[str]:
    program, args = call.program, call.args
    if program in _OUTPUT_OPTIONS:
        options = read_options(args, _OUTPUT_OPTIONS[program])
        named = options.values(_OUTPUT_OPTIONS[program])
        saves_here = {"wget": True, "curl": options.has("-O"), "unzip": not options.has("-l -p -t")}
        yield from (name for name in named or ["."] * saves_here.get(program, 0) if name != "-")
    elif program in ("sed", "perl", "ruby", "yq"):
        scripts = "-e -f --expression --file" if program == "sed" else "-e -E -M -I"
        options = read_options(args, scripts)
        if options.has("-i --in-place --inplace"):
            yield from options.operands[0 if options.has(scripts) else 1 :]
    elif program in ("awk", "gawk") and "inplace" in args:
        yield from read_options(args, "-i -v -F").operands[1:]
    elif program == "dd":
        yield from (word[3:] for word in args if word.startswith("of="))
    elif program in ("gzip", "gunzip", "xz", "bzip2"):
        options = read_options(args)
        yield from () if options.has("-c -l -t --stdout") else options.operands
    elif program == "zip":
        yield from read_options(args).operands[:1]
    elif program == "patch":
        options = read_options(args, "-p -i -d -o --input --directory --output")
        yield from [*options.values("-d -o --directory --output"), *options.operands[:1]] or ["."]
    elif program == "tar" and args:
        options = read_options(
            ["-" + args[0].removeprefix("-"), *args[1:]], "-f -C --file --directory"
        )
        if options.has("-x --extract") and not options.has("-O"):
            yield from options.values("-C --directory") or ["."]
        elif options.has("-c -r -u --create --append"):
            yield from (name for name in options.values("-f --file") if name != "-")
    elif program in ("apply_patch", "applypatch"):
        patch = "\n".join([*args, call.stdin or ""])
        yield from re.findall(r"(?m)^\*\*\* (?:\w+ File|Move to): (.*\S)", patch)


def reaches(write: Write, pattern: str) -> bool | None:
    """Whether the write is at or below `pattern`; None if that is known only at run time."""
    wanted = _parts(resolve(pattern, WORKSPACE))
    path = write.path.replace(MANY, UNKNOWN)
    if UNKNOWN not in path:
        return _matches(_parts(path), wanted, write.deep)
    if path.startswith(UNKNOWN):
        return None
    folder = _parts(path.partition(UNKNOWN)[0].rpartition("/")[0])
    if _matches(folder, wanted, deep=False):
        return True
    start = path.partition(UNKNOWN)[0]
    # Writing an unknown file in the checkout is routine, and the diff shows which it was.
    if start.startswith(f"{WORKSPACE}/"):
        return False
    return None if _matches(_parts(start + "*"), wanted, deep=True) else False


def _parts(path: str) -> list[str]:
    return normalize("NFC", path).rstrip("/").split("/")


def _matches(path: list[str], wanted: list[str], deep: bool) -> bool:
    """Either side may hold wildcards: `/etc/pro*/x` reaches `/etc/prod`."""
    if not wanted or wanted == ["**"]:
        return True
    if not path:
        return deep and wanted[0] != "**"
    if wanted[0] == "**":
        return any(_matches(path[i:], wanted[1:], False) for i in range(len(path)))
    same = fnmatchcase(path[0], wanted[0]) or fnmatchcase(wanted[0], path[0])
    return same and _matches(path[1:], wanted[1:], deep)
