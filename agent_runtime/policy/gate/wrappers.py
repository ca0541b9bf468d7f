"""Programs that run other programs, and what they would run."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from agent_runtime.policy.gate.calls import Call, Options, names, read_options, resolve, table
from agent_runtime.policy.gate.programs import spawned
from agent_runtime.policy.gate.syntax import bounded
from agent_runtime.policy.gate.words import MANY, UNKNOWN, unescape


@dataclass(frozen=True)
class Script:
    """Shell text that a program hands to a shell. `name` is $0, `arguments` the rest."""

    text: str
    arguments: tuple[str, ...] = ()
    name: str = ""


Inner = Iterator[Call | Script]

_SHELLS = names("sh bash rbash dash ash zsh ksh mksh fish csh tcsh source .")
_UV = (
    "-p -w --python --with --with-editable --with-requirements --extra --group --package "
    "--project --directory --env-file --from --index --only-group --no-group --cache-dir "
    "--color --index-url --default-index --extra-index-url --config-file"
)
_CONTAINER = (
    "-e -u -w -v -p -f -m --env --user --workdir --volume --publish --name --network --env-file "
    "--platform --mount --entrypoint --file --memory"
)
_KUBECTL = "-n -c --namespace --container --context --kubeconfig"

_NODE = "-p -w -c -C -F --package --workspace --call --prefix --filter --dir"

# Each wrapper's options that take a value, and how many operands stand before the command.
_PREFIXES = table(
    {
        "builtin, busybox, toybox, command, coproc, nohup, setsid, unbuffer, chronic": ("", 0),
        "noglob, fakeroot, valgrind, caffeinate, eatmydata, cross-env": ("", 0),
        "poetry run, pipenv run, pdm run, hatch run, rye run, pipx run, pixi run": ("--spec", 0),
        "npx, bunx, pnpx, npm exec, npm x, pnpm exec, pnpm dlx, yarn exec, yarn dlx": (_NODE, 0),
        "bundle exec, pyenv exec, asdf exec": ("", 0),
        "uv run, uvx, uv tool run": (_UV, 0),
        "conda run, mamba run, micromamba run": ("-n -p --name --prefix", 0),
        "docker exec, docker run, podman exec, podman run": (_CONTAINER, 1),
        "docker compose exec, docker compose run, docker-compose exec": (_CONTAINER, 1),
        "kubectl exec": (_KUBECTL, 1),
        "aws-vault exec": ("-d --duration --region", 1),
        "direnv exec": ("", 1),
        "env": ("-u -C -S -a --unset --chdir --split-string --argv0", 0),
        "sudo": ("-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir", 0),
        "doas": ("-u -C", 0),
        "exec": ("-a", 0),
        "time": ("-f -o --format --output", 0),
        "nice": ("-n --adjustment", 0),
        "ionice": ("-c -n --class --classdata", 0),
        "stdbuf": ("-i -o -e --input --output --error", 0),
        "strace": ("-e -o -p -s -u -E -P", 0),
        "ltrace": ("-e -o -p -s -u", 0),
        "xvfb-run": ("-n -s -f -e --server-args --server-num", 0),
        "unshare": ("-R -w -S -G --root --wd", 0),
        "nsenter": ("-t -S -G --target", 0),
        "systemd-run": ("-u -p -E --unit --property", 0),
        "runuser": ("-u -g -c --user --group --command", 0),
        "sshpass": ("-p -f -d", 0),
        "timeout": ("-s -k --signal --kill-after", 1),
        "flock": ("-w -E --timeout --conflict-exit-code", 1),
        "chroot": ("--userspec --groups", 1),
        "taskset": ("", 1),
        "chrt": ("", 1),
    }
)
_PREFIX_PROGRAMS = {name.split()[0]: options for name, (options, _) in _PREFIXES.items()}
_SSH = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w"
_XARGS = "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"


def inner(call: Call) -> Inner:
    program, args = call.program, call.args
    if program in _SHELLS:
        yield from _shell(call)
    elif program in _PREFIX_PROGRAMS:
        yield from _prefixed(call)
    elif program == "eval":
        yield Script(" ".join(args[1:] if args[:1] == ("--",) else args))
    elif program == "trap":
        yield from map(Script, read_options(args, leading=True).operands[:1])
    elif program == "watch":
        yield Script(" ".join(read_options(args, "-n --interval", leading=True).operands))
    elif program in ("su", "script", "sg"):
        scripts = read_options(args, "-c -s --command --shell").values("-c --command")
        yield from map(Script, scripts or [call.stdin or ""])
    elif program in ("at", "batch"):
        yield Script(call.stdin or "")
    elif program == "ssh":
        after_host = read_options(args, _SSH, leading=True).operands[1:]
        remote = read_options(after_host, _SSH, leading=True).operands
        yield Script(" ".join(remote) or call.stdin or "")
        for setting in read_options(args, _SSH, leading=True).values("-o"):
            yield from map(Script, re.findall(r"(?is)^\w+command[ =](.*)", setting))
    elif program == "xargs":
        yield from _xargs(call)
    elif program == "parallel":
        words = read_options(args, "-j -n -N -S --jobs", leading=True).operands
        template = " ".join(takewhile(lambda word: not word.startswith(":::"), words))
        listed = " ".join(words[words.index(":::") + 1 :]) if ":::" in words else call.stdin
        yield Script(f"{template} {listed or UNKNOWN}".replace(UNKNOWN, "$ITEM"))
    elif program == "find":
        yield from _find(call)
    elif program == "hash" and "-p" in args:
        yield Script(UNKNOWN)
    else:
        yield from map(Script, spawned(call))


def _shell(call: Call) -> Inner:
    args = [_shell_option(word) for word in call.args]
    options = read_options(args, "-o -O --rcfile --init-file", leading=True)
    operands = call.args[len(args) - len(options.operands) :]
    if options.has("--version --help") or (options.has("-n") and "+n" not in call.args):
        return
    if options.has("-c --command"):
        yield Script(operands[0] if operands else "", operands[2:], "".join(operands[1:2]))
    elif not operands or options.has("-s") or operands[0] in ("-", "/dev/stdin"):
        yield Script(call.stdin or "", operands)
    elif operands[0].startswith(("/dev/fd/", "/proc/")):
        yield Script(UNKNOWN)
    else:
        yield replace(call, argv=operands if "/" in operands[0] else _here(operands))


def _shell_option(word: str) -> str:
    """A shell reads `+x` as an option too, and takes the value of `-o` from the next word."""
    if not re.fullmatch(r"[-+][A-Za-z]+", word):
        return word
    return "-" + "".join(sorted(word[1:], key=lambda letter: letter in "oO"))


def _here(argv: tuple[str, ...]) -> tuple[str, ...]:
    return (f"./{argv[0]}", *argv[1:])


def _prefixed(call: Call) -> Inner:
    name, rest = call.program, call.args
    given: list[tuple[str, str]] = []
    while name not in _PREFIXES:
        options = read_options(rest, _PREFIX_PROGRAMS[call.program], leading=True)
        if not options.operands or name.count(" ") == 2:
            return
        name, rest = f"{name} {options.operands[0]}", options.operands[1:]
        given += options.given
    valued, skipped = _PREFIXES[name]
    options = read_options(rest, valued, leading=True)
    options = replace(options, given=(*given, *options.given))
    argv = options.operands[skipped:]
    if name == "kubectl exec":
        argv = read_options(argv, valued, leading=True).operands
    if name == "command" and options.has("-v -V"):
        return
    if any(MANY in word for word in rest[: len(rest) - len(argv)] if "=" not in word):
        yield Script(UNKNOWN)
    if name == "env" and (split := options.values("-S --split-string")):
        yield Script(f"env {split[0]} {shlex.join(argv)}")
        return
    if name == "flock" and argv[:1] in (("-c",), ("--command",)):
        yield Script(" ".join(argv[1:2]))
        return
    if name.startswith(("np", "runuser")):
        yield from map(Script, options.values("-c --call --command"))
    if name == "sudo" and not argv and options.has("-s -i --shell --login"):
        yield Script(call.stdin or "")
    while argv and (argv[0] in ("-", "--") or re.match(r"[^=/]+=", argv[0])):
        argv = argv[1:]
    cwd = call.cwd
    for folder in options.values("-C -D --chdir --directory"):
        cwd = resolve(folder, cwd)
    if argv:
        yield Call((*options.values("--entrypoint"), *argv), cwd, call.stdin)


def _xargs(call: Call) -> Inner:
    options = read_options(call.args, _XARGS, leading=True)
    if not (argv := options.operands):
        return
    fed = UNKNOWN if call.stdin is None or options.has("-a --arg-file") else call.stdin
    if slots := options.values("-I -i --replace"):
        for line in fed.splitlines():
            yield Call(_filled(argv, slots[0] or "{}", line), call.cwd)
    else:
        yield Call((*argv, *_items(re.sub(f"(?<!/){UNKNOWN}", MANY, fed), options)), call.cwd)


def _filled(argv: Sequence[str], slot: str, item: str) -> tuple[str, ...]:
    bounded(item for word in argv for _ in range(word.count(slot)))
    return tuple(word.replace(slot, item) for word in argv)


def _items(fed: str, options: Options) -> list[str]:
    if options.has("-0 -d --null --delimiter"):
        delimiter = unescape("".join(options.values("-d --delimiter"))) or "\n"
        return fed.rstrip("\n").split(delimiter)
    try:
        return shlex.split(fed)
    except ValueError:
        return [*fed.split(), MANY]


def find_roots(call: Call) -> list[str]:
    args = [word for word in call.args if word not in ("-H", "-L", "-P")]
    return list(takewhile(lambda word: not word.startswith(("-", "(", "!")), args)) or ["."]


def _find(call: Call) -> Inner:
    rest = iter(call.args)
    for word in rest:
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            argv: list[str] = []
            for part in rest:
                if part == ";" or (part == "+" and argv[-1:] == ["{}"]):
                    break
                argv.append(part)
            for root in find_roots(call) if argv else ():
                yield Call(_filled(argv, "{}", f"{root}/{UNKNOWN}"), call.cwd)
