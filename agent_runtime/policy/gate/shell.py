"""Follows a script as a shell would, and lists all that it might run and write.

Every branch counts as taken. A variable, or the working directory, keeps each value that it might
have, and a command is listed once for each.
"""

import re
import shlex
from dataclasses import dataclass, field, replace
from itertools import product

from tree_sitter import Node

from agent_runtime.core.config.gate import DefaultRule
from agent_runtime.policy.gate import git, wrappers
from agent_runtime.policy.gate.calls import Call, resolve
from agent_runtime.policy.gate.outputs import output
from agent_runtime.policy.gate.state import State, Value
from agent_runtime.policy.gate.syntax import (
    HEREDOC,
    HERESTRING,
    MOST_CHARACTERS,
    Budget,
    Heredoc,
    TooComplex,
    parse,
    source,
)
from agent_runtime.policy.gate.words import (
    MANY,
    MARKS,
    UNKNOWN,
    Expansion,
    as_string,
    backticked,
    is_known,
)
from agent_runtime.policy.gate.writes import writes

_MOST_DEPTH = 120
_REDIRECTS = ("file_redirect", "herestring_redirect")
_LOOPS = ("for_statement", "while_statement", "c_style_for_statement")


@dataclass
class Trace:
    calls: list[Call] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    doubts: list[DefaultRule] = field(default_factory=list)


def trace(script: str, cwd: str) -> Trace:
    shell = _Shell(cwd)
    if len(script) > MOST_CHARACTERS or any(mark in script for mark in MARKS):
        shell.trace.doubts.append("unparsed")
    try:
        shell.run(re.sub(f"[{MARKS}]", "", script[:MOST_CHARACTERS]), None)
        shell.run_uncalled()
    except (TooComplex, RecursionError):
        shell.trace.doubts.append("unparsed")
    return shell.trace


class _Shell:
    def __init__(self, cwd: str) -> None:
        self.trace = Trace()
        self._state = State.at(cwd)
        self._budget = Budget()
        self._depth = 0
        self._heredocs: list[Heredoc] = []
        self._functions: dict[str, Node] = {}
        self._uncalled: list[Node] = []
        self._running: set[str] = set()
        self._aliases: dict[str, str] = {}
        self._files: dict[str, str] = {}

    def run(self, script: str, stdin: str | None) -> str:
        # An unknown file name is treated as a glob. Other unknown text could be any code.
        script = script.replace(f"/{UNKNOWN}", "/*")
        if not is_known(script):
            self.trace.doubts.append("dynamic")
        root = parse(re.sub(f"[{MARKS}]", "${UNKNOWN}", script), self._heredocs, self._budget)
        if root.has_error:
            self.trace.doubts.append("unparsed")
        return self._walk(root, stdin)

    def run_uncalled(self) -> None:
        while self._uncalled:
            self._state = self._state.with_arguments((MANY,))
            self._walk(self._uncalled.pop(), None)

    def _walk(self, node: Node, stdin: str | None, redirects: tuple[Node, ...] = ()) -> str:
        """Returns what the node would print."""
        self._budget.spend()
        self._depth += 1
        if self._depth > _MOST_DEPTH:
            raise TooComplex
        printed = self._visit(node, stdin, redirects)
        self._depth -= 1
        return printed

    def _visit(self, node: Node, stdin: str | None, redirects: tuple[Node, ...]) -> str:
        children = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "command":
                return self._command(children, stdin, redirects)
            case "redirected_statement":
                own = tuple(child for child in children if child.type in _REDIRECTS)
                if (body := node.child_by_field_name("body")) is None:
                    return self._command([], stdin, own + redirects)
                return self._walk(body, stdin, own + redirects)
            case "pipeline":
                # The grammar attaches a redirect to the pipeline; it belongs to the last command.
                before = self._state
                for child in children:
                    stdin = self._walk(child, stdin, redirects if child == children[-1] else ())
                self._state = before.joined(self._state)
                return stdin or ""
            case "list":
                return self._list(node, stdin, redirects)
            case "negated_command":
                return self._walk(children[0], stdin, redirects)
        if redirects:
            self._command([], stdin, redirects)
            stdin = self._input(redirects, self._expansions(list(redirects))[0], stdin)
        match node.type:
            case "variable_assignment":
                self._assign(node)
                return ""
            case "function_definition":
                self._functions[source(children[0])] = children[1]
                self._uncalled.append(children[1])
                for child in children[2:]:
                    self._walk(child, stdin)
                return ""
            case "file_redirect":
                return self._command([], stdin, (node,))
            case "subshell" | "command_substitution" | "process_substitution":
                before = self._state
                printed = self._substitute(node, stdin)
                self._state = before
                return printed
            case "declaration_command" | "unset_command":
                named = " ".join(source(c) for c in children if c.type != "variable_assignment")
                self._sequence(node, stdin)
                is_reference = re.search(r"-\w*n", named)
                self._state = self._state.forgetting(None if is_reference else named)
                if is_reference:
                    self.trace.doubts.append("dynamic")
                return ""
            case "word" | "regex" | "extglob_pattern" | "raw_string":
                self._hidden_substitutions(node)
                return UNKNOWN
            case kind if kind in _LOOPS:
                return self._loop(node, stdin)
        return self._sequence(node, stdin)

    def _sequence(self, node: Node, stdin: str | None) -> str:
        printed, first = "", self._state
        branches = node.type in ("if_statement", "case_statement")
        for child in node.named_children:
            before = self._state
            if child.type != "comment":
                printed += self._walk(child, stdin)
            if branches or getattr(child.next_sibling, "type", "") == "&":
                self._state = before.joined(self._state)
        if node.type == "expansion" and (name := re.match(r"\$\{(\w+):?=", source(node))):
            self._state = self._state.with_variable(name[1], ((UNKNOWN,),))
        if branches:
            self._state = first.joined(self._state)
        return UNKNOWN if branches else printed

    def _list(self, node: Node, stdin: str | None, redirects: tuple[Node, ...]) -> str:
        # Lists nest to the left, and a long one must not count as a deep one.
        steps: list[tuple[str, Node]] = []
        while node.type == "list":
            left, sign, *_, right = (child for child in node.children if not child.is_extra)
            steps.append((sign.type, right))
            node = left
        printed, reached = "", self._state
        for operator, step in [("&&", node), *reversed(steps)]:
            if operator == "||":
                self._state = reached
            printed += self._walk(step, stdin, redirects if step == steps[0][1] else ())
            reached = reached.joined(self._state)
        self._state = reached
        return printed

    def _loop(self, node: Node, stdin: str | None) -> str:
        variable = node.child_by_field_name("variable")
        words = node.children_by_field_name("value")
        items = [item for each in self._expansions(words) for item in each.arguments(words)]
        # The second round sees what the first one assigned.
        for _ in range(2):
            if variable:
                values = ((item.replace(MANY, UNKNOWN),) for item in items or [UNKNOWN])
                self._state = self._state.with_variable(
                    source(variable), tuple(dict.fromkeys(values))
                )
            before = self._state
            self._sequence(node, stdin)
            self._state = before.joined(self._state)
            if self._state == before:
                break
        return UNKNOWN

    def _substitute(self, node: Node, stdin: str | None) -> str:
        text = source(node).strip()
        if text.startswith("`"):
            return "".join(self.run(script, stdin) for script in backticked(text))
        return self._sequence(node, UNKNOWN if text.startswith(">(") else stdin)

    def _hidden_substitutions(self, node: Node) -> None:
        """The grammar leaves some substitutions as plain text, as in `${x:-`...`}`."""
        text = source(node)
        if node.type == "raw_string" and getattr(node.parent, "type", "") != "expansion":
            return
        for script in backticked(text):
            self.run(script, None)
        if "$(" in (text := re.sub(r"[<>]\(", "$(", text)):
            self._expand_text(text)

    def _expand_text(self, text: str) -> str:
        """Expands text as the body of a here-document."""
        if "$" not in text and "`" not in text:
            return text
        return self.run(f"printf %s {as_string(text)}", None)

    def _expansions(self, nodes: list[Node], stdin: str | None = None) -> list[Expansion]:
        """Runs the substitutions in `nodes`, and returns each way that their words may expand."""
        printed: dict[int, str] = {}
        waiting = nodes[::-1]
        while waiting:
            node = waiting.pop()
            if node.type in ("command_substitution", "process_substitution", "expansion", "word"):
                if node.type != "word" or b"`" in (node.text or b""):
                    printed[node.id] = self._walk(node, stdin)
            else:
                waiting += reversed(node.named_children)
        choices = self._state.choices(" ".join(map(source, nodes)))
        return [Expansion(choice, lambda n: printed.get(n.id, UNKNOWN)) for choice in choices]

    def _assign(self, node: Node) -> None:
        name, value = source(node.children[0]), node.child_by_field_name("value")
        expansions = self._expansions(node.named_children)
        values: list[Value]
        if node.children[1].type != "=" or "[" in name:
            values = [(MANY,)]
        elif value is None:
            values = [("",)]
        elif value.type == "array":
            values = [tuple(expansion.arguments(value.named_children)) for expansion in expansions]
        else:
            values = [(expansion.text(value),) for expansion in expansions]
        self._state = self._state.with_variable(
            name.partition("[")[0], tuple(dict.fromkeys(values))
        )

    def _command(self, parts: list[Node], stdin: str | None, redirects: tuple[Node, ...]) -> str:
        redirects += tuple(part for part in parts if part.type in _REDIRECTS)
        words = [part for part in parts if part.type not in (*_REDIRECTS, "variable_assignment")]
        for redirect in redirects:
            words += _split_redirect(redirect)[2]
        words.sort(key=lambda word: word.start_byte)
        if parts and parts[0].parent:
            words += [child for child in parts[0].parent.children if not child.is_named]
            words.sort(key=lambda word: word.start_byte)
        expansions = self._expansions([*words, *redirects], stdin)
        before = self._state
        assigned = [part for part in parts if part.type == "variable_assignment"]
        for assignment in assigned:
            self._assign(assignment)
            for script in git.in_variable(source(assignment)):
                self.run(script, None)
        start, ends, printed = self._state, [], set()
        for expansion, cwd in product(expansions, start.cwds):
            self._state = replace(start, cwds=(cwd,))
            argv = tuple(expansion.arguments(words))
            fed = self._input(redirects, expansion, stdin)
            text = self._call(Call(argv, cwd, fed)) if argv else UNKNOWN
            printed.add(self._output(redirects, expansion, cwd, text))
            ends.append(self._state)
        for end in ends:
            self._state = self._state.joined(end)
        if assigned and words:
            self._state = before.joined(self._state)
            if "IFS" not in before.variables:
                self._state.variables.pop("IFS", None)
        return printed.pop() if len(printed) == 1 else UNKNOWN

    def _input(self, redirects: tuple[Node, ...], words: Expansion, fed: str | None) -> str | None:
        for operator, target, _ in map(_split_redirect, redirects):
            name = "".join(map(words.text, target))
            if operator == "<" and name.startswith(HERESTRING):
                fed = name.removeprefix(HERESTRING)
            elif operator == "<" and (number := name.removeprefix(HEREDOC)).isdecimal():
                heredoc = self._heredocs[int(number)] if name != number else None
                fed = heredoc.body if heredoc else UNKNOWN
                if heredoc and heredoc.expands:
                    fed = self._expand_text(fed)
            elif operator == "<":
                fed = "" if name == "/dev/null" else UNKNOWN
        return fed

    def _output(self, redirects: tuple[Node, ...], words: Expansion, cwd: str, text: str) -> str:
        """Records the files that the redirects write. Returns the output that reaches a pipe."""
        piped = text
        for operator, target, _ in map(_split_redirect, redirects):
            for name in words.arguments(target) if ">" in operator else ():
                if not operator.endswith(">&") or not re.fullmatch(r"\d*-?", name):
                    self.trace.written.append(path := resolve(name, cwd))
                    self._files[path] = self._files.get(path, "") + text
                    piped = piped if name == "/dev/null" and operator == "2>" else UNKNOWN
        return piped

    def _call(self, call: Call) -> str:
        self._budget.spend(sum(map(len, call.argv)) + len(call.stdin or ""))
        name = call.argv[0]
        self.trace.calls.append(call)
        if MANY in name or UNKNOWN in call.program or re.search(r"[*?]|\[.+\]", call.program):
            self.trace.doubts.append("dynamic")
        if name in self._functions and name not in self._running:
            self._call_function(call)
        for count in (1, 2):  # A git alias is kept under both its words.
            if alias := self._aliases.pop(key := " ".join(call.argv[:count]), None):
                self.run(f"{alias} {shlex.join(call.argv[count:])}", call.stdin)
                self._aliases[key] = alias
        script = self._files.pop(resolve(name, call.cwd), "") if "/" in name else ""
        if script and not re.match(r"#!(?!.*sh\b)", script):
            self._nested(wrappers.Script(script, call.args), call)
        self._state = self._state.after(call)
        if call.program == "alias":
            self._aliases.update(word.partition("=")[::2] for word in call.args)
        elif call.program in ("curl", "wget"):
            self._files.update((write.path, UNKNOWN) for write in writes(call))
        elif call.program == "tee":
            self._files.update((resolve(word, call.cwd), output(call)) for word in call.args)
        printed = [
            self._call(inner) if isinstance(inner, Call) else self._nested(inner, call)
            for inner in (*wrappers.inner(call), *git.inner(call))
        ]
        if name in self._functions:
            return UNKNOWN
        return printed[0] if len(printed) == 1 and call.program != "find" else output(call)

    def _call_function(self, call: Call) -> None:
        body, before = self._functions[call.argv[0]], self._state
        self._uncalled = [node for node in self._uncalled if node != body]
        self._running.add(call.argv[0])
        self._state = self._state.with_arguments(call.args)
        self._walk(body, call.stdin)
        self._running.discard(call.argv[0])
        self._state = before.joined(self._state)

    def _nested(self, script: wrappers.Script, call: Call) -> str:
        before = self._state
        self._state = replace(before, cwds=(call.cwd,))
        if call.program not in ("eval", "source", "."):
            # A new shell sees a variable only if it was exported.
            self._state = self._state.joined(State.at(call.cwd))
        if script.name:
            self._state = self._state.with_variable("0", ((script.name,),))
        if call.program != "eval":
            self._state = self._state.with_arguments(script.arguments)
        printed = self.run(script.text, None if script.text == call.stdin else call.stdin)
        if call.program not in ("eval", "source", "."):
            self._state = before
        return printed


def _split_redirect(node: Node) -> tuple[str, list[Node], list[Node]]:
    """Its operator, its target, and the command's own arguments that the grammar put after it."""
    operator = next(child.type for child in node.children if not child.is_named)
    descriptor = node.child_by_field_name("descriptor")
    if descriptor and source(descriptor) != "0":
        operator = source(descriptor) + operator
    words = [c for c in node.named_children if c.type not in ("file_descriptor", "comment")]
    count = 0 if operator.endswith("-") else 1
    while 0 < count < len(words) and words[count].start_byte == words[count - 1].end_byte:
        count += 1
    return operator, words[:count], words[count:]
