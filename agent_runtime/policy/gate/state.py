"""Each value that a shell's variables and working directory might have at one point."""

import re
from dataclasses import dataclass, replace
from itertools import islice, product

from agent_runtime.core.view import WORKSPACE
from agent_runtime.policy.gate.calls import Call, read_options, resolve
from agent_runtime.policy.gate.syntax import bounded
from agent_runtime.policy.gate.words import MANY, UNKNOWN

_MOST_CHOICES = 256
_READERS = ("read", "mapfile", "readarray", "getopts")

Value = tuple[str, ...]  # One word, or the words of an array.


@dataclass(frozen=True)
class State:
    cwds: tuple[str, ...]
    variables: dict[str, tuple[Value, ...]]

    @classmethod
    def at(cls, cwd: str) -> "State":
        usual = {
            "HOME": "~",
            "TMPDIR": "/tmp",
            "VIRTUAL_ENV": f"{WORKSPACE}/.venv",
            "0": "./script",
        }
        return cls((cwd,), {name: ((value,),) for name, value in usual.items()})

    def joined(self, other: "State") -> "State":
        """The state after a branch: every value that either side may have left."""
        if other == self:
            return self
        unset = (("",),)
        variables = {
            name: tuple(
                dict.fromkeys(self.variables.get(name, unset) + other.variables.get(name, unset))
            )
            for name in self.variables | other.variables
        }
        return State(tuple(dict.fromkeys(self.cwds + other.cwds)), variables)

    def choices(self, text: str) -> list[dict[str, Value]]:
        """Each combination of values for the variables that `text` uses."""
        if "IFS" in self.variables:
            return [{}]  # With a custom IFS, word splitting is unknown, and so is every value.
        known = {"PWD": tuple((cwd,) for cwd in self.cwds), **self.variables}
        used = [n for n in dict.fromkeys(re.findall(r"\$\{?(\w+|[@*])", text)) if n in known]
        combined = islice(product(*(known[name] for name in used)), _MOST_CHOICES + 1)
        choices = [dict(zip(used, values, strict=True)) for values in combined]
        return choices if len(choices) <= _MOST_CHOICES else [*choices, {}]

    def with_variable(self, name: str, values: tuple[Value, ...]) -> "State":
        bounded(word for value in values for word in value)
        return replace(self, variables={**self.variables, name: values})

    def forgetting(self, text: str | None = None) -> "State":
        """Each variable that `text` mentions, or any at all, may now hold anything."""
        named = self.variables.keys() if text is None else {*re.findall(r"\w+", text)}
        lost = dict.fromkeys(self.variables.keys() & named, ((UNKNOWN,),))
        return replace(self, variables=self.variables | lost)

    def with_arguments(self, arguments: Value) -> "State":
        state = self.with_variable("@", (arguments,)).with_variable("*", (arguments,))
        for number in range(1, 10):
            unsure = any(MANY in word for word in arguments[:number])
            value = (UNKNOWN,) if unsure else arguments[number - 1 : number]
            state = state.with_variable(str(number), (value,))
        return state

    def after(self, call: Call) -> "State":
        """The state after a call, which changes for builtins such as `cd`, `set` and `read`."""
        program = call.program
        if program in ("cd", "pushd", "popd"):
            return self._moved(call)
        if program == "shift":
            return self.with_arguments((MANY,))
        if program == "set" and (arguments := read_options(call.args, "-o").operands):
            return self.with_arguments(arguments)
        if program in ("env", "sudo", "export", "declare", "local", "unset", "let"):
            return self.forgetting(" ".join(word.partition("=")[0] for word in call.args))
        if program == "printf" and call.args[:1] and call.args[0].startswith("-v"):
            return self.forgetting(" ".join(call.args[:2]).removeprefix("-v"))
        if program in _READERS:
            fed = call.stdin or ""
            return self._filled(
                call, fed.splitlines() if fed.endswith(f"/{UNKNOWN}") else [UNKNOWN]
            )
        return self

    def _filled(self, call: Call, lines: list[str]) -> "State":
        state = self
        for name in read_options(call.args).operands:
            values = tuple((line,) for line in lines)
            state = state.with_variable(name, values)
        return state

    def _moved(self, call: Call) -> "State":
        folder, *_ = (*read_options(call.args).operands, "~")
        if call.program == "popd" or folder == "-":
            cwds = tuple("".join(value) for value in self.variables.get("OLDPWD", ((UNKNOWN,),)))
        else:
            cwds = (resolve(folder, call.cwd),)
        return replace(self.with_variable("OLDPWD", ((call.cwd,),)), cwds=cwds)
