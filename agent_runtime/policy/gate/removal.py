"""Recursive forced removal, under its several names."""

from collections.abc import Iterator

from agent_runtime.core.config.gate import DefaultRule
from agent_runtime.policy.gate.calls import Call, names, read_options
from agent_runtime.policy.gate.words import MANY, may_be_option

_FIND_TESTS = names(
    "-name -iname -path -ipath -wholename -regex -iregex -empty -mtime -mmin -newer -size "
    "-maxdepth -xtype"
)


def rules(call: Call) -> Iterator[DefaultRule]:
    if call.program == "find":
        if "-delete" in call.args and _FIND_TESTS.isdisjoint(call.args):
            yield "rm-recursive-force"
        return
    options = read_options(call.args)
    if options.has("-r -R --recursive") and options.has("-f --force"):
        yield "rm-recursive-force"
        return
    named = call.args[: call.args.index("--")] if "--" in call.args else call.args
    unsure = [word for word in named if may_be_option(word)]
    # One unknown argument alone cannot be both the options and the thing to remove.
    has_target = bool(unsure and {*options.operands} - {unsure[0]})
    if has_target or any(MANY in word for word in unsure) or len(unsure) > 1:
        yield "dynamic"
