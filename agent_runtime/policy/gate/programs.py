"""Commands spelled out inside a one-off program, as in `python -c 'os.system("...")'`."""

import re
import shlex
from collections.abc import Iterator

from agent_runtime.policy.gate.calls import Call, read_options
from agent_runtime.policy.gate.words import MANY, UNKNOWN, unescape

_INTERPRETER = re.compile(r"python[\d.]*|node|perl|ruby|php")
_STRING = r"""(?:"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+')"""
_SPAWN = re.compile(
    r"(?:\bos\.(?:system|popen)|\bsubprocess\.\w+|\bexecSync|(?<![\w.])system)\s*+\(\s*+"
    rf"(?:({_STRING})|\[((?:\s*+{_STRING}\s*+,?)++))"
)
_AWK = re.compile(r"([gmn]|go|original-)?awk(-?[\d.]+)?")
_AWK_OPTIONS = "-e -f -i -l -v -E -F -W --source --file --include --load --assign --field-separator"
# A string, a regular expression or a comment.
_AWK_LITERAL = re.compile(
    r'"((?:\\.|[^"\\\n])*+)"?|(?:^|(?<=[(,~!&|{};?:=]))[ \t]*+/(?:\\.|[^/\\\n])*+/|#.*', re.M
)
# Where awk takes a command, and the shell text that stands for its input.
_AWK_SPAWNS = {
    re.compile(r"\bsystem\s*+\(([^){};]*+)"): "",
    re.compile(r"(?<![^(){};|&=,\n])([^(){};|&=,\n]++)\)?\s*+\|&?\s*+getline"): "",
    re.compile(r"\bprintf?\b[^{};|\n]*+(?:\|&?([^{};|\n]++))?"): 'echo "$TEXT" | ',
}


def spawned(call: Call) -> Iterator[str]:
    scripts = _in_awk(call) if _AWK.fullmatch(call.program) else _in_other(call)
    return (re.sub(f"[{UNKNOWN}{MANY}]", "${VALUE}", script) for script in scripts)


def _in_other(call: Call) -> Iterator[str]:
    if not _INTERPRETER.fullmatch(call.program):
        return
    if call.args[:2] == ("-m", "awscli"):
        yield shlex.join(("aws", *call.args[2:]))
    for line, listed in _SPAWN.findall("\n".join((*call.args, call.stdin or ""))):
        words = [unescape(word[1:-1]) for word in re.findall(_STRING, line or listed)]
        script = words[0] if line else shlex.join(words)
        # An unbalanced quote means that the program builds the rest of the command at run time.
        if not (line and (script.count("'") % 2 or script.count('"') % 2)):
            yield script


def _in_awk(call: Call) -> Iterator[str]:
    """Awk joins what stands side by side. All but its strings is known only at run time."""
    options = read_options(call.args, _AWK_OPTIONS, leading=True)
    unnamed = [call.stdin or ""] if options.has("-f -E --file") else options.operands[:1]
    strings: list[str] = []

    def numbered(literal: re.Match[str]) -> str:
        strings.append(unescape(literal[1] or ""))
        return f'"{len(strings) - 1}"' if literal[1] is not None else " "

    program = "\n".join(options.values("-e --source") or unnamed).replace("\\\n", "")
    code = _AWK_LITERAL.sub(numbered, program)
    for pattern, fed in _AWK_SPAWNS.items():
        for expression in filter(str.strip, pattern.findall(code)):
            parts = re.findall(r'"(\d+)"|[^"\s()][^"]*+', expression)
            yield fed + "".join(strings[int(part)] if part else UNKNOWN for part in parts)
