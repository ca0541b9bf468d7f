"""Commands spelled out inside a one-off program, as in `python -c 'os.system("...")'`."""

import re
import shlex
from collections.abc import Iterator

from agent_runtime.policy.gate.calls import Call
from agent_runtime.policy.gate.words import is_known

_INTERPRETER = re.compile(r"python[\d.]*|node|perl|ruby|php|[gm]?awk")
_STRING = r"""(?:"[^"\\\n]*+"|'[^'\\\n]*+')"""
_SPAWN = re.compile(
    r"(?:\bos\.(?:system|popen)|\bsubprocess\.\w+|\bexecSync|(?<![\w.])system)\(\s*+"
    rf"(?:({_STRING})|\[((?:\s*+{_STRING}\s*+,?)++))"
)


def spawned(call: Call) -> Iterator[str]:
    if not _INTERPRETER.fullmatch(call.program):
        return
    if call.args[:2] == ("-m", "awscli"):
        yield shlex.join(("aws", *call.args[2:]))
    for line, listed in _SPAWN.findall("\n".join((*call.args, call.stdin or ""))):
        script = line[1:-1] or shlex.join(word[1:-1] for word in re.findall(_STRING, listed))
        # An unbalanced quote means that the program builds the rest of the command at run time.
        if is_known(script) and not (line and (script.count("'") % 2 or script.count('"') % 2)):
            yield script
