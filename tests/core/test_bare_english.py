"""Nothing that the runtime says of a run is written in English alone. `say` words it."""

import ast
import re
from pathlib import Path

import pytest

import agent_runtime

SOURCE = Path(agent_runtime.__file__).parent
WORDS = re.compile(r"[A-Za-z]{2,}[,:.]? [a-z]+\b|^[A-Z][a-z]+[ .]")
NAMES = re.compile(r"Claude Code|.*sudo tee.*")
# The calls whose text people read: each one's arguments, by position and by name.
SHOWN = {
    "Finish": (1, "summary"),
    "finish": (3, "summary"),
    "update_report": ("summary",),
    "void_reason": (1, 2, "then"),
    "job.show": (0,),
    "job.offer": (1,),
    "job.log": ("text",),
    "Activity": (1,),
    "Activity.of": (1,),
    "Finding.of": (1,),
    "skipped": (1,),
    "enqueue": (5,),
    "follow": (5,),
    "joined": (1, 2, 3),
}
# These hold the runtime's words alone, or are built with `.of`.
NEED_A_SENTENCE = {"Violation", "Finding", "VoidReason", "CommandDetails"}


def definitions(scope, name):
    """What a local or module-level name is set to, or what a function of that name returns."""
    nodes = scope.body if isinstance(scope, ast.Module) else ast.walk(scope)
    for node in nodes:
        match node:
            case ast.Assign([*targets], value) if name in map(ast.unparse, targets):
                yield value, scope
            case ast.NamedExpr(ast.Name(id), value) | ast.AugAssign(ast.Name(id), _, value):
                if id == name:
                    yield value, scope
            case ast.FunctionDef() | ast.AsyncFunctionDef() if node.name == name:
                for each in ast.walk(node):
                    if isinstance(each, ast.Return) and each.value:
                        yield each.value, node


def english_in(node, scope, module, seen=frozenset()):
    match node:
        case ast.Constant(str(text)):
            yield from [text] if WORDS.search(text) and not NAMES.fullmatch(text) else ()
        case ast.Name(id) if (id, scope) not in seen:
            found = [*definitions(scope, id)] or definitions(module, id)
            for value, where in found:
                yield from english_in(value, where, module, seen | {(id, scope)})
        case ast.Await(ast.Call(ast.Attribute())):
            pass  # Such as an agent's answer. The English in that call is its prompt.
        case ast.Attribute():
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from english_in(child, scope, module, seen)


def is_named(call, name):
    return call == name or call.endswith((f".{name}", f"._{name}"))


def faults(source):
    module = ast.parse(source)
    scopes = {
        node: function
        for function in reversed([*ast.walk(module)])
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for node in ast.walk(function)
    }
    for call in (node for node in ast.walk(module) if isinstance(node, ast.Call)):
        name = ast.unparse(call.func)
        given = dict(enumerate(call.args)) | {each.arg: each.value for each in call.keywords}
        if name in NEED_A_SENTENCE and call.keywords and "sentence" not in given:
            yield f"{call.lineno}: {name} has no sentence"
        shown = next((SHOWN[key] for key in SHOWN if is_named(name, key)), ())
        for place in set(given) - {0} if name == "say" else set(given) & set(shown):
            for text in english_in(given[place], scopes.get(call, module), module):
                yield f"{call.lineno}: {text}"


def test_the_runtime_has_no_bare_english():
    # The command line is in English, and the demo plays an agent.
    paths = [
        p for p in SOURCE.rglob("*.py") if not {"cli", "demo"} & {*p.relative_to(SOURCE).parts}
    ]
    found = [f"{p.relative_to(SOURCE)}:{each}" for p in paths for each in faults(p.read_text())]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "source",
    [
        'Finish("failed", "It broke.")',
        'Finish("cancelled", summary=f"Stopped by {name}.")',
        'def f():\n why = f"{n} tests fail"\n return Finish("failed", why)',
        'WHY = "It broke."\ndef f():\n lifecycle.finish(conn, run, "failed", WHY)',
        'def why():\n return "It broke."\nFinish("failed", why())',
        'Finish("failed", say("ending.disk", cause=error or "it is full"))',
        'self._job.show("Reviewing the change")',
        'Violation(path=path, reason=reason, rule="new")',
    ],
)
def test_bare_english_is_found(source):
    assert list(faults(source))
