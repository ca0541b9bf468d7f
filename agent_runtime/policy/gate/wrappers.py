"""Programs that run other programs, and what they would run."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product, takewhile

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
    "-p -w -i -f -P -C -c -b --python* --with* --*extra --*group --*package --project --directory "
    "--env-file --from --*index --*-url --*-strategy --*constraints --overrides --find-links "
    "--cache-dir --color --config-* --resolution --prerelease --exclude-newer --link-mode "
    "--keyring-provider --allow-insecure-host --torch-backend --no-index="
)
_PYTHON = (
    "-C -P -e -i -k -p --directory --project --pyproject --config --env --environment --venv "
    "--skip --manifest-path --spec --python --index-url --pip-args"
)
_CONTAINER = (
    "-a -c -e -f -h -H -l -m -p -u -v -w --* --rm= --rmi= --detach= --interactive= --tty= --init= "
    "--privileged= --read-only*= --publish-all= --quiet*= --no-*= --sig-proxy= --*-disable= "
    "--disable-*= --use-*= --debug= --tls= --tls*verify= --build= --service-ports= --dry-run= "
    "--remove-orphans= --compatibility= --all-resources= --replace= --rootfs= --env-host= "
    "--http-proxy= --passwd= --unsetenv-all= --remote= --help="
)
_KUBECTL = (
    "-c -f -n -s -v --* --stdin= --tty= --quiet= --insecure-*= --disable-*= --match-*= --warn*="
)
_NODE = "-p --package --prefix --registry --cache --loglevel --userconfig --cwd --allow-scripts"
_SU = "-c -g -G -s -u -w --*command --group --supp-group --shell --user --whitelist-environment"

# Each wrapper's options that take a value, and how many operands stand before the command.
_PREFIXES = table(
    {
        "builtin, busybox, toybox, command, coproc, nohup, setsid, unbuffer, chronic": ("", 0),
        "noglob, valgrind, eatmydata, cross-env, pyenv exec, asdf exec": ("", 0),
        "poetry run, pipenv run, pdm run, hatch run, rye run, pipx run, pixi run": (_PYTHON, 0),
        "npx, bunx, npm exec, npm x": (f"{_NODE} -c -w -C --call --workspace", 0),
        "pnpx, pnpm exec, pnpm dlx": (f"{_NODE} -C -F --dir --filter* --re*er --*-concurrency", 0),
        "yarn exec, yarn dlx": (_NODE, 0),
        "bundle exec": ("--gemfile", 0),
        "uv run, uvx, uv tool run": (_UV, 0),
        "conda run, mamba run, micromamba run": (
            "-a -e -n -p -r --name --*prefix --cwd --attach --env --label",
            0,
        ),
        "docker exec, docker run, docker container exec, docker container run": (_CONTAINER, 1),
        "docker compose exec, docker compose run, podman exec, podman run": (_CONTAINER, 1),
        "docker-compose exec, docker-compose run": (_CONTAINER, 1),
        "kubectl exec": (_KUBECTL, 1),
        "aws-vault exec": ("-d -t --duration --region --mfa-token --backend --prompt", 1),
        "direnv exec, taskset": ("", 1),
        "env": ("-u -C -P -S -a --unset --chdir --split-string --argv0", 0),
        "sudo": (
            "-a -c -u -g -h -p -C -D -R -T -U -r -t --*user --group --host --prompt --chdir "
            "--chroot --close-from --role --type --command-timeout",
            0,
        ),
        "doas": ("-a -u -C", 0),
        "exec": ("-a", 0),
        "time": ("-f -o --format --output", 0),
        "nice": ("-n --adjustment", 0),
        "ionice": ("-c -n --class --classdata", 0),
        "stdbuf": ("-i -o -e --input --output --error", 0),
        "caffeinate": ("-t -w", 0),
        "fakeroot": ("-b -i -l -s --lib --faked --fd-base", 0),
        "strace": (
            "-a -b -e -o -p -s -u -E -I -O -P -S -U -X --env --attach --user --detach-on --trace* "
            "--interruptible --signal --status --columns --abbrev --verbose --raw --read --write "
            "--kvm --output --string-limit --const-print-style --summary-[cs]* --fault --inject "
            "--decode-pids --argv0 --syscall-limit --summary=",
            0,
        ),
        "ltrace": (
            "-a -e -l -n -o -p -s -u -w -x -A -D -F --align --debug --library --indent --output "
            "--where --config",
            0,
        ),
        "xvfb-run": ("-e -f -n -p -s -w --server-* --*-file --xauth-protocol --wait", 0),
        "unshare": (
            "-R -w -S -G --root --wd --set* --map-user* --map-group* --propagation --monotonic "
            "--boottime",
            0,
        ),
        "nsenter": ("-t -S -G -W -m= -u= -i= -n= -p= -U= -C= -T= -r= -w= --target --set?id", 0),
        "systemd-run": (
            "-u -p -E -H -M --unit --*property --description --slice --service-type --uid --gid "
            "--nice --working-directory --setenv --on-* --host --machine --on-*-change=",
            0,
        ),
        "runuser": (_SU, 0),
        "sshpass": ("-p -f -d -P", 0),
        "timeout": ("-s -k --signal --kill-after", 1),
        "flock": ("-w -E --wait --timeout --conflict-exit-code", 1),
        "chroot": ("--userspec --groups", 1),
        "chrt": ("-T -P -D --sched-*", 1),
    }
)
_PREFIX_PROGRAMS = {name.split()[0]: options for name, (options, _) in _PREFIXES.items()}
_CHDIR = "--chdir --directory --cwd --wd --working-directory"
_CHDIR_LETTERS = table({"env, poetry, pnpm": "-C", "sudo": "-D", "unshare": "-w"})
_SSH = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w"
_XARGS = (
    "-a -d -E -I -J -L -n -P -R -S -s -e= -i= -l= --arg-file --delimiter --max-args --max-procs "
    "--max-chars --process-slot-var"
)
_PARALLEL = (
    "-a -C -d -D -e -E -i -I -j -J -l -L -n -N -P -s -S --jobs --max* --*file --*replace "
    "--*timeout --*delay --*program --sql* --ssh* --semaphore?* --block* --halt* --rec[se][tn]* "
    "--mem* --*tag*string --t*dir --work*dir --wd --joblog --jl --res --result* --retries --return "
    "--delimiter --eof --env --filter --group*by --header --limit --load --nice --parens --rpl "
    "--process* --rsync* --shard --bin --id --st --bt --bf --tf --slf --trc --trim --template "
    "--tmpl --[ac]*sep --term* --total* --er --bnr --bner --dnr --group= --transfer= --semaphore="
)


def inner(call: Call) -> Inner:
    program, args = call.program, call.args
    if program == "eval":
        yield Script(" ".join(args[1:] if args[:1] == ("--",) else args))
    elif scripts := list(spawned(call)):
        yield from map(Script, scripts)
    elif args[:1] in (("--help",), ("--version",)):
        return
    elif program in _SHELLS:
        yield from _shell(call)
    elif program in ("su", "script", "sg") or (
        program == "runuser" and not read_options(args).has("-u --user")
    ):
        options = read_options(args, "-c --command" if program == "script" else _SU)
        scripts = options.values("-c --command --session-command")
        unnamed = args[1:2] if program == "sg" and not options.given else ()
        yield from map(Script, scripts or unnamed or [call.stdin or ""])
    elif program in _PREFIX_PROGRAMS:
        yield from _prefixed(call)
    elif program == "trap":
        yield from map(Script, read_options(args, leading=True).operands[:1])
    elif program == "watch":
        options = read_options(args, "-n -q -d= --interval --equexit", leading=True)
        yield Script((shlex.join if options.has("-x --exec") else " ".join)(options.operands))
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
    elif program in ("parallel", "env_parallel"):
        yield from _parallel(call)
    elif program == "find":
        yield from _find(call)
    elif program == "hash" and "-p" in args:
        yield Script(UNKNOWN)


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
        after_pod = options.operands if options.has("-f --filename") else argv
        argv = read_options(after_pod, valued, leading=True).operands
    if options.spells("--help") or (name == "command" and options.has("-v -V")):
        return
    if any(MANY in word for word in rest[: len(rest) - len(argv)] if "=" not in word):
        yield Script(UNKNOWN)
    if name == "env" and (split := options.values("-S --split-string")):
        yield Script(f"env {split[0]} {shlex.join(argv)}")
        return
    if name == "flock" and argv[:1] in (("-c",), ("--command",)):
        yield Script(" ".join(argv[1:2]))
        return
    if name.startswith("np"):
        yield from map(Script, options.values("-c --call"))
    if name.startswith("pnp") and options.has("-c --shell-mode"):
        yield Script(" ".join(argv))
    if name == "yarn exec":
        yield from map(Script, argv[:1])
    if name == "sudo" and not argv and options.has("-s -i --shell --login"):
        yield Script(call.stdin or "")
    while argv and (argv[0] in ("-", "--") or re.match(r"[^=/]+=", argv[0])):
        argv = argv[1:]
    cwd = call.cwd
    for folder in options.values(f"{_CHDIR} {_CHDIR_LETTERS.get(call.program, '')}"):
        cwd = resolve(folder, cwd)
    if argv:
        yield Call((*options.values("--entrypoint"), *argv), cwd, call.stdin)


def _xargs(call: Call) -> Inner:
    options = read_options(call.args, _XARGS, leading=True)
    if not (argv := options.operands):
        return
    fed = UNKNOWN if call.stdin is None or options.has("-a --arg-file") else call.stdin
    if slots := options.values("-I -i -J --replace"):
        for line in fed.splitlines():
            yield Call(_filled(argv, slots[-1] or "{}", line), call.cwd)
    else:
        yield Call((*argv, *_items(re.sub(f"(?<!/){UNKNOWN}", MANY, fed), options)), call.cwd)


def _parallel(call: Call) -> Inner:
    """Each job is a line for a shell. Its items are quoted, unless they are the command."""
    options = read_options(call.args, _PARALLEL, leading=True)
    colons = "".join(options.values("--arg-sep")[-1:]) or ":::"
    words = list(takewhile(lambda word: not word.startswith(colons), options.operands))
    template = shlex.join(words) if options.has("-q --quote") else " ".join(words)
    if options.spells("-h --help"):
        return
    if options.has("--pipe --spreadstdin"):
        yield Script(template)
        return
    sources: list[list[str]] = [[UNKNOWN] for _ in options.values("-a --arg-file")]
    for word in options.operands[len(words) :]:
        if word.startswith(colons):
            sources.append([])
            from_files = word.startswith("::::")
        else:
            sources[-1].append(UNKNOWN if from_files else word)
    sources = sources or [(call.stdin or UNKNOWN).splitlines()]
    own = [re.escape(slot) for slot in options.values("-I -i --replace") if slot]
    slots = re.compile("|".join([*own, r"\{(\d*)[./]*\}"]))
    is_command = not words or slots.match(template)
    template += "" if slots.search(template) else " {}"
    together = [[*chain(*sources)]] if options.has("-X -m -n -N -L --xargs --max-args") else []
    rows = chain(together, product(*(each or [""] for each in sources)))
    jobs = ([item if is_command else _quoted(item) for item in row] for row in rows)
    yield from map(Script, bounded(_job(template, slots, items) for items in jobs))


def _job(template: str, slots: re.Pattern[str], items: list[str]) -> str:
    bounded(f"{item} " for _ in slots.finditer(template) for item in items)
    return slots.sub(lambda n: " ".join(items[int(n[1]) - 1 :][:1] if n[1] else items), template)


def _quoted(item: str) -> str:
    text = shlex.quote(item).replace(f"/{UNKNOWN}", "/'\"$ITEM\"'")
    return re.sub(f"[{UNKNOWN}{MANY}]", "'$ITEM'", text)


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
