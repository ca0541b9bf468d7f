"""An error that people can meet in Discord or on a page is a `Sentence`, and so has Korean."""

import ast
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import pytest

import agent_runtime
from agent_runtime.core.sentences import catalog

SOURCE = Path(agent_runtime.__file__).parent

# Where errors may be in English alone, by who meets them. An entry is `file` or `file:function`.
ENGLISH = {
    "someone at the command line": (
        *("cli/*", "demo/demo_site.py", "tokens/store.py", "workspace/external_checkout.py"),
        *("api/server.py", "core/drivers.py", "core/migrate.py", "core/mysql_url.py"),
        "core/storage.py:locked",
    ),
    "whoever runs a machine, in its output": (
        *("api/machine_link.py", "machines/remote/daemon.py", "machines/pool.py:joined"),
        "machines/remote/connection.py:_joined",
    ),
    "whoever edits the config file": (
        *("core/config/load.py", "core/secrets.py:adopt", "execution/reloading.py:read_again"),
        "machines/temporal/client.py:_read",
    ),
    "an admin, in the log or beside a stuck delivery": (
        *("features/notion/*", "features/webhooks/*", "workflows/warming.py"),
        *("machines/local.py:_refuse_to_build", "machines/pool.py:visit"),
    ),
    "an agent that calls a tool": (
        *("workflows/evaluation/verify.py", "workflows/hosts.py", "workflows/lead.py"),
        *("workflows/landing/describing.py", "workflows/skills.py", "workflows/planning/tool.py"),
        "workflows/landing/updating.py:_update_branch",
        "workflows/scope_changes.py:_propose_handoff",
        "workflows/scope_changes.py:_request_scope",
    ),
    "a program, with a request that the bot never sends": (
        *("http/access.py", "deliveries/store.py", "api/throttle.py:waiting"),
        *("http/bodies.py:_check_json", "http/bodies.py:_parse", "api/runs.py:get_receipt"),
        *("api/problems.py:invalid", "api/problems.py:plain"),
    ),
    "nobody, since it repeats the sentence of an earlier error": (
        *("workspace/downloads.py:_unless_just_failed", "machines/remote/faults.py:error"),
    ),
    "nobody, since the page words the error's code itself": ("web/*", "execution/links.py"),
}


@cache
def modules():
    paths = sorted(SOURCE.rglob("*.py"))
    return {str(path.relative_to(SOURCE)): ast.parse(path.read_text()) for path in paths}


@cache
def definitions():
    kinds = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
    return [n for tree in modules().values() for n in ast.walk(tree) if isinstance(n, kinds)]


def name_of(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


@cache
def error_classes():
    """`SimdeongError` and all that derive from it."""
    found, classes = {}, [each for each in definitions() if isinstance(each, ast.ClassDef)]
    wider = {each.name: each for each in classes if each.name == "SimdeongError"}
    while wider:
        found |= wider
        wider = {each.name: each for each in classes if wider.keys() & map(name_of, each.bases)}
    return found


@cache
def makers():
    """The functions that return a `Sentence`. mypy holds them to it."""
    return {n.name for n in definitions() if name_of(getattr(n, "returns", None)) == "Sentence"}


def is_sentence(node, scopes):
    match node:
        case ast.Call(func):
            passes_on = name_of(func) in ("masked", "next")
            return is_sentence(node.args[0], scopes) if passes_on else name_of(func) in makers()
        case ast.Attribute(attr="message" | "sentence" | "summary" | "words"):
            return True  # It is passed on, and was checked where it was made.
        case ast.IfExp(_, one, other):
            return is_sentence(one, scopes) and is_sentence(other, scopes)
        case ast.BoolOp(_, values):
            return any(is_sentence(each, scopes) for each in values)
        case ast.Name(name):
            sources = next(filter(None, (list(bound(name, each)) for each in scopes[::-1])), [])
            return bool(sources) and all(is_sentence(each, scopes) for each in sources)
        case ast.arg(annotation=ast.expr() as annotation):
            return ast.unparse(annotation) in ("Sentence", "Iterator[Sentence]")
    return False


def bound(name, scope):
    for node in ast.walk(scope):
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.NamedExpr(ast.Name(target), value):
                yield from [value] if target == name else ()
            case ast.arg(arg) if arg == name:
                yield node


def message_of(call, scopes):
    """The argument that becomes an error's message. None for any other call."""
    name, errors = name_of(call.func), error_classes()
    if name == "problem":
        return call.args[2]
    if name == "__init__" and name_of_class(scopes) in errors.keys() - {"SimdeongError"}:
        return call.args[0]
    if name in errors and not any(getattr(n, "name", "") == "__init__" for n in errors[name].body):
        return call.args[0]
    return call.args[0] if name == "SimdeongError" else None


def name_of_class(scopes):
    return next((each.name for each in scopes if isinstance(each, ast.ClassDef)), None)


def in_english(node, scopes=()):
    """Each error below `node` whose message is no sentence: its function's name, and its line."""
    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        scopes = (*scopes, node)
    message = isinstance(node, ast.Call) and message_of(node, scopes)
    if message and not is_sentence(message, scopes):
        yield getattr(scopes[-1], "name", ""), node.lineno
    for child in ast.iter_child_nodes(node):
        yield from in_english(child, scopes)


def test_an_error_is_in_english_alone_only_where_nobody_in_discord_meets_it():
    allowed, used, bare = [entry for group in ENGLISH.values() for entry in group], set(), []
    for path, tree in modules().items():
        for function, line in in_english(tree):
            covering = {e for e in allowed if fnmatch(path, e) or e == f"{path}:{function}"}
            used |= covering
            bare += [] if covering else [f"{path}:{function}, line {line}"]

    assert not bare, "Raise these with `say(...)`:\n" + "\n".join(bare)
    assert set(allowed) - used == set()


def test_a_wrong_id_has_no_sentence_but_the_one_that_outsiders_get():
    """Otherwise its code or its Korean would tell an outsider which ids exist."""
    shared = {each.en for code, each in catalog().items() if code.startswith("refusal.no_such.")}
    assert len([each for each in catalog().values() if each.en in shared]) == len(shared) > 5


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ('raise Conflict("No.")', True),
        ('raise errors.NotFound(f"No {name}.", code="gone")', True),
        ("raise Invalid(str(error))", True),
        ("raise Invalid(runtime.masked(str(error)))", True),
        ('why = "No."; raise GitError(why)', True),
        ('raise Invalid(say("a") if name else "No.")', True),
        ("raise Invalid(name)", True),
        ('return problem(503, "disk", "Full.")', True),
        ('raise Conflict(say("a"))', False),
        ('why = joined(say("a"), name); raise GitError(why)', False),
        ("raise Invalid(error.message)", False),
        ("raise Invalid(said)", False),
        ('raise ValueError("For programmers.")', False),
    ],
)
def test_the_check_tells_english_from_a_sentence(body, found):
    tree = ast.parse(f"def refuse(name: str, said: Sentence):\n    {body}")
    assert list(in_english(tree)) == ([("refuse", 2)] if found else [])
