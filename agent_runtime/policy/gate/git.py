"""Git commands that force, discard or run other commands."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from agent_runtime.core.config.gate import DefaultRule
from agent_runtime.policy.gate.calls import Call, Options, is_among, read_options, resolve, table
from agent_runtime.policy.gate.words import MANY, UNKNOWN, is_known, may_be_option
from agent_runtime.policy.gate.wrappers import Inner, Script

_GLOBAL = "-C -c --git-dir --work-tree --namespace --config-env --attr-source"
_RUNS = re.compile(
    r"core\.(pager|editor|sshcommand|fsmonitor|askpass)|sequence\.editor|diff\.external|pager\..*"
    r"|credential\.helper|.*\.(textconv|clean|smudge|driver|cmd)"
)
# Branches have dots too (v1.2, release/2.x), but seldom end as files do.
_LOOKS_LIKE_PATH = re.compile(r"^\.|^:|[*?]|/$|\.(?!x$)[A-Za-z]\w{0,9}$|(^|/)(Make|Docker)file$")
_DISCARDING_OPTIONS = {
    "reset": "--hard --merge",
    "switch": "-f -C --force-create --discard-changes",
    "checkout": "-f -p -2 -3 --force --ours --theirs --patch --pathspec-from-file",
    "checkout-index": "-f --force",
    "read-tree": "--reset",
    "rm": "-f --force",
    "update-ref": "-d",
}
_VALUED = (
    "--pathspec-from-file --source --conflict --orphan --exclude* --message --push-option --repo "
    "--receive-pack --exec --format --sort --prefix --index-output --expire*"
)
_VALUED_LETTERS = table(
    {
        "checkout, worktree": "-b -B",
        "switch": "-c -C",
        "restore": "-s",
        "clean": "-e",
        "branch": "-u",
        "stash, update-ref": "-m",
        "push": "-o",
    }
)
_NEGATABLE = (
    "-n --dry-run",
    "--cached",
    "-S --staged",
    "-W --worktree",
    "-f --force",
    "-p --patch",
)
# These read their own arguments, and are sure to print help only if asked within so many words.
_HELP_WITHIN = {"filter-branch": 1, "filter-repo": 1, "submodule": 1, "reflog": 2}


def split(call: Call) -> tuple[Call, Options]:
    """The subcommand, as a call in the folder that `-C` chose, and git's own options."""
    if call.program != "git":
        return replace(call, argv=(call.program.removeprefix("git-"), *call.args)), Options((), ())
    options = read_options(call.args, _GLOBAL, leading=True)
    cwd = call.cwd
    for folder in options.values("-C"):
        cwd = resolve(folder, cwd)
    return Call(options.operands or ("help",), cwd), options


def _settings(call: Call) -> Iterator[tuple[str, str]]:
    sub, options = split(call)
    for setting in options.values("-c"):
        key, _, value = setting.partition("=")
        yield key.lower(), value
    for setting in options.values("--config-env"):
        yield setting.partition("=")[0].lower(), UNKNOWN
    if sub.program == "config":
        operands = read_options(sub.args, "-f --file", leading=True).operands
        operands = operands[1:] if operands[:1] == ("set",) else operands
        if len(operands) > 1:
            yield operands[0].lower(), operands[1]


def inner(call: Call) -> Inner:
    """Defining an alias counts as running it: its later use would look harmless."""
    if call.program != "git":
        return
    sub, _ = split(call)
    settings = dict(_settings(call))
    for key, value in settings.items():
        if key.startswith("alias."):
            passed = shlex.join(sub.args) if key == f"alias.{sub.program.lower()}" else ""
            if sub.program == "config" and not value.startswith("!"):
                yield Script(f"alias {shlex.quote(f'git {key[6:]}=git {value}')}")
            others = [f"-c {shlex.quote(f'{k}={v}')}" for k, v in settings.items() if k != key]
            text = value[1:] if value.startswith("!") else " ".join(["git", *others, value])
            yield Script(f"{text} {passed}")
        elif _RUNS.fullmatch(key):
            yield Script(value.removeprefix("!"))
    match sub.argv:
        case ("rebase" | "difftool", *args):
            runs = "-x --exec --extcmd"
            yield from map(Script, read_options(args, runs).values(runs))
        case ("bisect", "run", *argv) if argv:
            yield replace(sub, argv=tuple(argv))
        case ("submodule", *args) if "foreach" in args:
            rest = read_options(args[args.index("foreach") + 1 :], leading=True).operands
            yield Script(" ".join(rest))


def in_variable(assignment: str) -> Iterator[str]:
    """What git would run because of a variable such as GIT_SSH_COMMAND."""
    name, _, value = assignment.partition("=")
    if re.fullmatch(r"GIT_(SSH_COMMAND|(SEQUENCE_)?EDITOR|PAGER|EXTERNAL_DIFF)", name):
        yield f"sh -c {value}"
    elif name.startswith(("GIT_CONFIG_KEY", "GIT_CONFIG_PARAM")) and "alias." in value.lower():
        yield UNKNOWN


def rules(call: Call) -> Iterator[DefaultRule]:
    sub, options = split(call)
    hides_options = any(MANY in name + value for name, value in options.given)
    if hides_options or not is_known(sub.argv[0]) or UNKNOWN in options.values("-c"):
        yield "dynamic"
    for key, value in _settings(call):
        if re.fullmatch(r"remote\..*\.mirror", key) or (key.endswith(".push") and "+" in value):
            yield "git-force-push"
    if options.spells("-h --help") or _prints_help(sub):
        return
    if sub.program in ("push", "send-pack"):
        yield from _push(_options(sub))
    elif _discards(sub):
        yield "git-discard"
    elif sub.program in ("reset", "checkout", "switch", "clean"):
        named = sub.args[: sub.args.index("--")] if "--" in sub.args else sub.args
        branch = read_options(named, "-b -B -c").values("-b -B -c")
        if any(may_be_option(word) and word not in branch for word in named):
            yield "dynamic"


def _options(sub: Call) -> Options:
    """The subcommand's options, less those that a later `--no-...` takes back."""
    args = ["--" if word == "--end-of-options" else word for word in sub.args]
    options = read_options(args, f"{_VALUED} {_VALUED_LETTERS.get(sub.program, '')}")
    kept, undone = [], set[str]()
    for name, value in reversed(options.given):
        if name.startswith("--no-"):
            undone.update(same for same in _NEGATABLE if is_among(f"--{name[5:]}", same))
        elif not is_among(name, " ".join(undone)):
            kept.append((name, value))
    return replace(options, given=tuple(reversed(kept)))


def _prints_help(sub: Call) -> bool:
    """An unknown word might be an option that takes `--help` as its value."""
    words = sub.argv[: 1 + _HELP_WITHIN.get(sub.program, len(sub.args))]
    return all(map(is_known, words)) and _options(replace(sub, argv=words)).spells("-h --help")


def _push(options: Options) -> Iterator[DefaultRule]:
    refs = options.operands
    if options.has("-f --force-with-lease --mirror") or any(r.startswith("+") for r in refs):
        yield "git-force-push"
    if options.has("-d --delete --prune") or any(re.match(":.", ref) for ref in refs):
        yield "git-delete-remote"
    if any(map(may_be_option, refs)) or any(may_be_option(name) for name, _ in options.given):
        yield "dynamic"


def _discards(sub: Call) -> bool:
    name, options = sub.program, _options(sub)
    operands = options.operands
    if name == "rm" and options.has("--cached -n --dry-run"):
        return False
    if options.has(_DISCARDING_OPTIONS.get(name, "")):
        return True
    match (name, *operands):
        case ("checkout", *_) if not options.has("-b -B --orphan"):
            names_paths = "--" in sub.args[:-1] or len(operands) > 1
            return names_paths or any(map(_LOOKS_LIKE_PATH.search, operands))
        case ("checkout", _):
            return options.has("-B")
        case ("restore", *_) if operands or options.has("-p --patch --pathspec-from-file"):
            return options.has("-W --worktree") or not options.has("-S --staged")
        case ("clean", *_):
            return not options.has("-n --dry-run")
        case ("branch", *_):
            return options.has("-D -f --force")
        case ("worktree", "remove", *_) | ("submodule", "deinit" | "update", *_):
            return options.has("-f --force")
        case ("gc", *_):
            return bool({"now", "all"} & {*options.values("--prune")})
        case ("stash", "drop" | "clear", *_) | ("reflog", "expire" | "delete" | "drop", *_):
            return True
    return name in ("filter-branch", "filter-repo", "prune")
