"""What a program would print, as far as the command line tells."""

import posixpath
import re
from itertools import takewhile

from agent_runtime.core.view import WORKSPACE
from agent_runtime.policy.gate.calls import Call, read_options
from agent_runtime.policy.gate.syntax import bounded
from agent_runtime.policy.gate.words import SOME_FILE, UNKNOWN, is_known, unescape
from agent_runtime.policy.gate.wrappers import find_roots


def output(call: Call) -> str:
    program, args = call.program, call.args
    match (program, *args):
        case ("echo", *_):
            flags = list(takewhile(re.compile("-[neE]+").fullmatch, args))
            text = " ".join(args[len(flags) :])
            # Some shells' echo expands escapes without -e, and a newline starts a new command.
            text = unescape(text) if "e" in "".join(flags) else text.replace("\\n", "\n")
            return text + ("" if "n" in "".join(flags) else "\n")
        case ("printf", template, *values):
            return _printf(unescape(template), values)
        case ("cat",) | ("cat", "-") | ("tee", *_):
            return UNKNOWN if call.stdin is None else call.stdin
        case ("pwd", *_):
            return call.cwd
        case ("mktemp", *_):
            return f"/tmp/{UNKNOWN}"
        case ("which", name) | ("command", "-v", name):
            return f"/usr/bin/{name}"
        case ("dirname", path) if is_known(path):
            return posixpath.dirname(path) or "."
        case ("git", "rev-parse", "--show-toplevel"):
            return WORKSPACE
        case ("git", "rev-parse", "--abbrev-ref" | "--short", _) | ("git", "rev-parse", "HEAD"):
            return "HEAD"
        case ("git", "branch", "--show-current"):
            return "HEAD"
        case ("find", *_) if not any(w.startswith(("-printf", "-exec")) for w in args):
            return "\n".join(f"{root}/{UNKNOWN}" for root in find_roots(call))
        case ("ls", *_) | ("git", "ls-files", *_):
            return SOME_FILE
        case ("grep" | "rg", *_) if read_options(args).has("-l --files"):
            return SOME_FILE
        case ("grep" | "sort" | "head" | "tail" | "uniq", *_) if (call.stdin or "").endswith(
            f"/{UNKNOWN}"
        ):
            return call.stdin or UNKNOWN
    return UNKNOWN


def _printf(template: str, values: list[str]) -> str:
    pieces = template.split("%s")
    if "%" in "".join(pieces) or template.startswith("-"):
        return UNKNOWN
    slots, text = len(pieces) - 1, ""
    if not slots:
        return template
    bounded(template for _ in values[::slots])
    for start in range(0, len(values) or 1, slots):
        row = values[start : start + slots] + [""] * len(pieces)
        text += "".join(piece + value for piece, value in zip(pieces[:-1], row, strict=False))
        text += pieces[-1]
    return text
