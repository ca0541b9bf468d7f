"""Recursive removal: by force, under its several names, or of a system or a home."""

import re
from collections.abc import Iterator

from agent_runtime.core.config.gate import DefaultRule
from agent_runtime.policy.gate.calls import Call, names, read_options, resolve
from agent_runtime.policy.gate.words import MANY, is_known, may_be_option

_FIND_TESTS = names(
    "-name -iname -path -ipath -wholename -regex -iregex -empty -mtime -mmin -newer -size "
    "-maxdepth -xtype"
)
# `~/..` resolves to `.`.
_ROOT = re.compile(
    r"~[\w.-]*|[./]*|/(home|Users)(/[^/]+)?|/(root|s?bin|boot|dev|etc|lib(64)?|opt|srv|usr|var)"
)
_EVERYTHING = re.compile(r"\.?(\[.*\])?[*?]+")


def rules(call: Call) -> Iterator[DefaultRule]:
    if call.program == "find":
        if (
            "-delete" in call.args
            and call.args[0] != "--help"
            and _FIND_TESTS.isdisjoint(call.args)
        ):
            yield "rm-recursive-force"
        return
    # After an operand, only GNU's rm reads these as options.
    if read_options(call.args, leading=True).spells("--help --version") and all(
        map(is_known, call.args)
    ):
        return
    options = read_options(call.args)
    if options.has("-r -R --recursive"):
        if forced := options.has("-f --force"):
            yield "rm-recursive-force"
        if any(_is_root(resolve(name, call.cwd)) for name in options.operands if name):
            yield "rm-root"
        if forced:
            return
    named = call.args[: call.args.index("--")] if "--" in call.args else call.args
    unsure = [word for word in named if may_be_option(word)]
    # One unknown argument alone cannot be both the options and the thing to remove.
    has_target = bool(unsure and {*options.operands} - {unsure[0]})
    if has_target or any(MANY in word for word in unsure) or len(unsure) > 1:
        yield "dynamic"


def _is_root(path: str) -> bool:
    """Whether it is the root, a system folder or a home, or all that is in one."""
    parts = path.split("/")
    while parts and _EVERYTHING.fullmatch(parts[-1]):
        parts.pop()
    return bool(_ROOT.fullmatch("/".join(parts)))
