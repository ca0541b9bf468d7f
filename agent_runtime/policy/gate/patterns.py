"""A project's command patterns. Those that restrict match widely, and those that allow narrowly."""

import shlex
from fnmatch import fnmatchcase
from posixpath import basename

from agent_runtime.policy.gate.calls import Call
from agent_runtime.policy.gate.words import MANY, UNKNOWN, is_known


def matches(pattern: str, call: Call) -> bool | None:
    """Whether the pattern's words appear in order; None when an unknown argument could be one."""
    program, *wanted = shlex.split(pattern)
    if not fnmatchcase(call.program, basename(program)):
        return False
    args = [part for word in call.args for part in _option_and_value(word)]
    wanted = [part for word in wanted for part in _option_and_value(word) if part != "*"]
    rest = iter(args)
    if all(any(_is(word, want) for word in rest) for want in wanted):
        return True
    rest = iter(args)
    if any(MANY in word for word in args) or all(
        any(_is(word, want) or fnmatchcase(want, word.replace(UNKNOWN, "*")) for word in rest)
        for want in wanted
    ):
        return None if not all(map(is_known, args)) else False
    return False


def matches_exactly(pattern: str, call: Call) -> bool:
    """Word for word. A last `*` stands for any further arguments."""
    wanted, argv = shlex.split(pattern), list(call.argv)
    if wanted[-1] == "*":
        wanted, argv = wanted[:-1], argv[: len(wanted) - 1]
    return len(argv) == len(wanted) and all(
        word == want or (is_known(word) and ".." not in word and fnmatchcase(word, want))
        for word, want in zip(argv, wanted, strict=True)
    )


def _option_and_value(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _is(word: str, want: str) -> bool:
    return fnmatchcase(word.removeprefix("./"), want.removeprefix("./"))
