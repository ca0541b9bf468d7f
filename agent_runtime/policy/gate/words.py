"""Turns a shell word into the arguments that a program would get.

What is known only at run time stays in the text as a marker, so `"$HOST/x"` is still known to be
one argument that ends in `/x`.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest

from tree_sitter import Node

from agent_runtime.policy.gate.syntax import TooComplex, bounded, decoded, source

UNKNOWN = "\0"  # Any text, inside one argument.
MANY = "\1"  # Any text, and any number of arguments.
SOME_FILE = f"./{UNKNOWN}"
_BREAK = "\2"
_QUOTED = "\3"
MARKS = UNKNOWN + MANY + _BREAK + _QUOTED

_MOST_WORDS = 4096
_HIDE = str.maketrans("{},", "\ufdd0\ufdd1\ufdd2")
_SHOW = str.maketrans("\ufdd0\ufdd1\ufdd2", "{},", _QUOTED)
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+|[a-zA-Z]\.\.[a-zA-Z](?:\.\.-?\d+)?)\}")
_ESCAPE = re.compile(
    r"\\(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8}|[0-7]{1,3}|c.|.)", re.S | re.A
)
_CONTROLS = dict(zip("abefnrtv\\'\"", "\a\b\x1b\f\n\r\t\v\\'\"", strict=True))
_BACKTICKS = re.compile(r"\\.|`((?:\\.|[^`\\])*+)`", re.S)
_INSIDE = r"""(?:\\.|'[^']*+'|"(?:\\.|[^"\\])*+"|[^()'"\\]%s)*+"""
_NESTED = _INSIDE % rf"|\({_INSIDE}\)" % rf"|\({_INSIDE}\)" % ""
_IN_BODY = re.compile(rf'\\.|\$\({_NESTED}\)|\$\(|`[^`]*+`|"', re.S)
_NAME = re.compile(r"\$(?:(\w+|[@*])|\{(\w+|[@*])(\[[@*]\]|(?::?[?-]|%)[^}]*)?\})")


def is_known(word: str) -> bool:
    return UNKNOWN not in word and MANY not in word


def may_be_option(word: str) -> bool:
    """Whether an argument's unknown part could turn out to be an option."""
    return MANY in word or bool(re.match(f"(-[^=]*)?{UNKNOWN}", word))


def shown(word: str) -> str:
    return word.replace(UNKNOWN, "…").replace(MANY, "…")[:200].encode(errors="replace").decode()


def unescape(text: str) -> str:
    """Reads the backslash escapes of `$'...'` and printf."""

    def one(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "01234567":
            return chr(int(code, 8) % 256)
        if code[0] == "c":
            return chr(ord(code[-1]) % 32)
        if len(code) > 1:
            return chr(min(int(code[1:], 16), 0x10FFFF))
        return _CONTROLS.get(code, match[0])

    return _ESCAPE.sub(one, text)


def as_string(body: str) -> str:
    """A here-document's body, as a double-quoted string that expands to the same."""

    def one(match: re.Match[str]) -> str:
        if match[0] == "$(":
            raise TooComplex
        return {'"': '\\"', '\\"': '\\\\\\"'}.get(match[0], match[0])

    body = re.sub(r"(\\\\)|\\\n", r"\1", body)
    return f'"{_IN_BODY.sub(one, body)}"'


def backticked(text: str) -> Iterator[str]:
    for match in _BACKTICKS.finditer(text):
        if match[1] is not None:
            yield re.sub(r"\\([`$\\])", r"\1", match[1])


@dataclass(frozen=True)
class Expansion:
    """One possible expansion: each variable has a single value, which is a list for an array."""

    variables: Mapping[str, tuple[str, ...]]
    output_of: Callable[[Node], str]

    def arguments(self, nodes: list[Node]) -> list[str]:
        text = "".join(bounded(self._joined(nodes, quoted=False)))
        words = (word for field in text.split(_BREAK) for word in _braces(field))
        return [word.translate(_SHOW) for word in words if word]

    def text(self, node: Node) -> str:
        """As in an assignment, where nothing is split."""
        return self._part(node, quoted=True).translate(_SHOW).replace(_BREAK, " ")

    def _joined(self, nodes: list[Node], *, quoted: bool) -> Iterator[str]:
        for node, following in zip_longest(nodes, nodes[1:]):
            touches = following is not None and following.start_byte == node.end_byte
            text = self._part(node, quoted=quoted)
            is_translated = touches and following.type == "string" and source(node).endswith("$")
            yield text.removesuffix("$") if is_translated else text
            if following is not None and not touches:
                yield _BREAK

    def _variable(self, text: str) -> str:
        found = _NAME.fullmatch(text)
        name, change = (found[1] or found[2], found[3] or "") if found else ("", "")
        if name not in self.variables:
            return MANY if "@" in text else UNKNOWN
        if name in ("@", "*") or change.startswith("["):
            return _BREAK.join(self.variables[name])
        value = "".join(self.variables[name][:1])
        if change == "%.*" and "." in value:
            return value.rpartition(".")[0]
        if re.fullmatch(r"%[\w./-]+", change):
            return value.removesuffix(change[1:])
        return UNKNOWN if change.startswith("%") or (change and not value) else value

    def _part(self, node: Node, *, quoted: bool) -> str:
        text = source(node)
        match node.type:
            case "raw_string":
                return _QUOTED + text[1:-1].translate(_HIDE)
            case "ansi_c_string":
                return _QUOTED + unescape(text[2:-1]).partition("\0")[0].translate(_HIDE)
            case "string":
                return _QUOTED + "".join(bounded(self._string(node))).translate(_HIDE)
            case "simple_expansion" | "expansion":
                return _field(self._variable(text.strip()), quoted)
            case "command_substitution":
                return _field(self.output_of(node).rstrip("\n"), quoted)
            case "process_substitution":
                return "/dev/fd/63"
            case "arithmetic_expansion" | "brace_expression":
                return "1"
            case "concatenation" | "command_name" | "translated_string" | "variable_assignment":
                parts = node.named_children if node.type == "translated_string" else node.children
                return "".join(bounded(self._joined(parts, quoted=quoted)))
        return re.sub(r"\\\n|\\(.)", lambda m: (m[1] or "").translate(_HIDE), text.lstrip())

    def _string(self, node: Node) -> Iterator[str]:
        # Children leave out line breaks, and can take in the blanks before them.
        data, position = node.text or b"", 1
        for child in node.named_children:
            if child.type != "string_content":
                own = (child.text or b"").lstrip()
                end = child.end_byte - node.start_byte
                yield _plain(data[position : end - len(own)]) + self._part(child, quoted=True)
                position = end
        yield _plain(data[position:-1])


def _plain(data: bytes) -> str:
    return re.sub(r'\\\n|\\([$`"\\])', r"\1", decoded(data))


def _field(value: str, quoted: bool) -> str:
    if quoted:
        return value
    # An unknown file name counts as one argument, or every loop over files would need approval.
    value = re.sub(f"(?<!/){UNKNOWN}", MANY, value)
    return re.sub(r"[ \t\n]+", _BREAK, value).translate(_HIDE)


def _braces(word: str) -> list[str]:
    done: list[str] = []
    waiting = [word]
    while waiting:
        if (len(done) + len(waiting)) * max(1, len(word) // 256) > _MOST_WORDS:
            raise TooComplex
        if not (match := _BRACES.search(text := waiting.pop())):
            done.append(text)
            continue
        choices = match[1].split(",")
        if len(choices) == 1:
            low, high = sorted((ord(match[1][0]), ord(match[1][3])))
            choices = [chr(code) for code in range(low, high + 1)]
        waiting += [text[: match.start()] + c + text[match.end() :] for c in reversed(choices)]
    return done
