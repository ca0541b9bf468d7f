"""Parses shell text with tree-sitter, and repairs what its grammar reads differently from bash."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
MOST_CHARACTERS = 500_000
_SECONDS = 3
_STEPS = 20_000
_MOST_ROUNDS = 8

# The grammar fails on much that may follow `<<END` on its line, so each body is lifted out and
# leaves a plain redirect from this name behind.
HEREDOC = "/dev/heredoc/"
HERESTRING = "/dev/herestring/"
_OPENER = re.compile(rb"""<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])+)""")
_QUOTING = re.compile(rb"""\\(.)|\$?'([^']*)'|\$?"([^"]*)\"""")
_ANSI_C = re.compile(rb"\$'(?:\\.|[^'\\])*+'", re.S)
_MID_WORD = re.compile(rb"(?:\\[ \t]|[^\s;&|()](?:\\\n)+)\Z")
_LINE = re.compile(rb"""(?:[ \t]#[^\n]*|'[^']*'|"(?:\\.|[^"\\])*+"|\\.|[^\n])*+\n?""", re.S)
_SIMPLE = re.compile(r"(declaration_|unset_)?command|file_redirect|redirected_statement")
_HERESTRING = re.compile(rb"<<<(?:[ \t]|\\\n)*")
# To bash, `[` is a command like any other, which these signs end or redirect.
_BUSY_TEST = re.compile(rb"""\[\s(?:\\.|'[^']*'|"[^"]*"|[^|&<>;\n])*+[|&<>;\n]""", re.S)
_KEYWORD = re.compile(
    rb"(?:time(?:[ \t]+-p)?|coproc(?:[ \t]+\w+)?|!)[ \t]+(?=[({]|(?:!|if|for|while|until|case)\s)"
)


class TooComplex(Exception):
    pass


def bounded(parts: Iterable[str]) -> list[str]:
    """Raises TooComplex if the parts are too long together. Expansion can multiply text."""
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        size += len(part)
        if size > 2 * MOST_CHARACTERS:
            raise TooComplex
    return kept


class Budget:
    """Bounds all the work that one command may cause."""

    def __init__(self) -> None:
        self._steps = _STEPS
        self._deadline = time.thread_time() + _SECONDS

    @property
    def is_spent(self) -> bool:
        return self._steps < 0 or time.thread_time() > self._deadline

    def spend(self, characters: int = 0) -> None:
        self._steps -= 1 + characters // 1000
        if self.is_spent:
            raise TooComplex


@dataclass(frozen=True)
class Heredoc:
    body: str
    expands: bool


def _encoded(text: str) -> bytes:
    """The grammar's C scanner can crash the process on a high code point, so it gets only ASCII."""
    return re.sub(r"[^\0-~]", lambda match: f"\x7f{ord(match[0]):06x}", text).encode()


def decoded(data: bytes) -> str:
    return re.sub(r"\x7f([0-9a-f]{6})", lambda match: chr(int(match[1], 16)), data.decode())


def source(node: Node) -> str:
    return decoded(node.text or b"")


def descendants(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(node.children))


def parse(script: str, heredocs: list[Heredoc], budget: Budget) -> Node:
    """Lifted here-documents are added to `heredocs`."""
    data = _encoded(script) + b"\n"
    rounds = 0
    while True:
        root = _tree(data, budget)
        repaired = _lift_heredoc(root, data, heredocs)
        # Repairing invalid text might never end, and its syntax error is reported anyway.
        if repaired is None and not (root.has_error and rounds > _MOST_ROUNDS):
            repaired, rounds = _mend(root, data), rounds + 1
        if repaired is None:
            # Nodes read their text from the source, which a chunked parse does not keep.
            return Parser(_BASH).parse(data).root_node
        data = repaired


def _tree(data: bytes, budget: Budget) -> Node:
    # Error recovery can take quadratic time. Ending the input early is the way to stop it.
    def read(offset: int, _: object) -> bytes:
        return b"" if budget.is_spent else data[offset : offset + 512]

    root = Parser(_BASH).parse(read).root_node
    budget.spend()
    return root


def _lift_heredoc(root: Node, data: bytes, heredocs: list[Heredoc]) -> bytes | None:
    for node in descendants(root):
        is_opener = node.type in ("<<", "<<-") and getattr(node.parent, "type", "") in (
            "heredoc_redirect",
            "ERROR",
        )
        if not is_opener or not (opener := _OPENER.match(data, node.start_byte)):
            continue
        line = _LINE.match(data, opener.end())
        start = line.end() if line else len(data)
        name = _QUOTING.sub(rb"\1\2\3", opener[2])
        # Where the body expands, a line continuation may even split the closing word.
        glue = rb"(?:\\\n)*" if name == opener[2] else b""
        word = glue + b"".join(re.escape(bytes([byte])) + glue for byte in name)
        tabs = rb"\t*" if opener[1] else b""
        closer = re.compile(b"^" + tabs + word + b"\n", re.M).search(data, start)
        stop, resume = closer.span() if closer else (len(data), len(data))
        body = re.sub(rb"(?m)^\t+", b"", data[start:stop]) if opener[1] else data[start:stop]
        heredocs.append(Heredoc(decoded(body), expands=name == opener[2]))
        redirect = f"<{HEREDOC}{len(heredocs) - 1} ".encode()
        return data[: opener.start()] + redirect + data[opener.end() : start] + data[resume:]
    return None


def _mend(root: Node, data: bytes) -> bytes | None:
    edits = {edit for node in descendants(root) for edit in _edits(node, data)}
    mended = bytearray(data)
    for start, end, text in sorted(edits, reverse=True):
        mended[start:end] = text
    return bytes(mended) if edits else None


def _edits(node: Node, data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Edits (start, end, text) that replace what the grammar misreads with equivalent syntax."""
    start = node.start_byte
    if node.type in ("<<<", "<<") and (found := _HERESTRING.match(data, start)):
        yield start, found.end(), f"<{HERESTRING}".encode()
    elif node.type in ("command_name", "negated_command") and (
        found := _KEYWORD.match(data, start)
    ):
        yield start, found.end(), b""
    elif node.type == "{" and re.match(rb"\{[^\s}]*,", data[start : start + 256]):
        yield start, start, b"''"
    elif node.type == "test_command" and _BUSY_TEST.match(data, start, node.end_byte):
        yield start, start + 1, b"test "
    elif node.type == "comment" and _MID_WORD.search(data, max(0, start - 64), start):
        yield start, start, b"\\"
    elif node.type == "ansi_c_string" and (found := _ANSI_C.match(data, start)):
        if found.end() != node.end_byte:
            yield start, found.end(), found[0].replace(b"\\\\", b"\\x5c")
    elif _SIMPLE.fullmatch(node.type):
        # It splits a word at a line continuation, and can run a command past the end of its line.
        for left, right in pairwise(part for part in node.children if part.type != "comment"):
            gap = data[left.end_byte : right.start_byte]
            joined = gap.replace(b"\\\n", b"")
            if gap and not joined:
                yield left.end_byte, right.start_byte, b""
            elif b"#" in gap or b"\n" in joined or data.startswith(b"\n", right.start_byte):
                yield left.end_byte, left.end_byte, b";"
