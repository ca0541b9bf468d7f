"""A script that runs a command, unprivileged, in the namespaces of a running sandbox.

    container_exec.py PID:[FILE] CWD COMMAND...  from the runtime, with our environment
    container_exec.py FOLDER CWD COMMAND...      from an engine; FOLDER has `entry` and `notices`

FILE is the `cgroup.procs` of the sandbox's cgroup. `entry` holds the pid and then the environment,
separated by NULs. What the runtime answers at the socket `notices` is printed after the command.
This starts before every command, so it imports little.
"""

# pathlib, socket and contextlib would double the time that it takes to start.
# ruff: noqa: PTH116, PTH123, SIM105
import _socket
import ctypes
import fcntl
import os
import resource
import signal
import sys

PROGRAMS = "/srv/container"
"""The folder in a sandbox with the programs that create and enter a container."""
COMMAND_OOM_SCORE = 500
"""When memory runs out, commands are killed before their engine, and before the runtime."""

# Outermost owner first: a container can share its host name with the sandbox around it.
_NAMESPACES = ("uts", "ipc", "net", "pid", "mnt")
_GET_OWNER = 0xB701
_SET_PARENT_DEATH_SIGNAL, _SET_DUMPABLE, _DROP_CAPABILITY, _SET_NO_NEW_PRIVILEGES = 1, 4, 24, 38
_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_NOT_STARTED, _ANSWER_SECONDS = 125, 10

_libc = ctypes.CDLL(None, use_errno=True)


def _join(pid: int) -> None:
    """Joining a namespace takes privileges in the user namespace that owns it."""
    theirs = {
        kind: os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in (*_NAMESPACES, "user")
    }
    ours = {kind: os.stat(f"/proc/self/ns/{kind}").st_ino for kind in theirs}
    others = [kind for kind in theirs if os.fstat(theirs[kind]).st_ino != ours[kind]]
    if not {"user", "mnt", "pid"}.issubset(others):
        raise OSError("the process is in no sandbox of its own")
    steps: list[int] = []
    for kind in others[:-1]:
        steps += (fcntl.ioctl(theirs[kind], _GET_OWNER), theirs[kind])
    joined = set(ours.values())
    for step in (*steps, theirs["user"]):
        if (number := os.fstat(step).st_ino) not in joined and _libc.setns(step, 0):
            raise OSError(os.strerror(ctypes.get_errno()))
        joined.add(number)
        os.close(step)


def _exec_unprivileged(argv: list[str], environment: dict[bytes, bytes]) -> None:
    os.setsid()
    _libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
    if _libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0):
        raise OSError("privileges could not be given up")
    for capability in range(64):
        _libc.prctl(_DROP_CAPABILITY, capability, 0, 0, 0)
    for number in (signal.SIGPIPE, signal.SIGXFSZ, *_PASSED_ON):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # Only a read-only program may replace this one: a script could name /proc/self/exe as its
    # interpreter, and so get hold of the host's Python binary.
    os.execve("/usr/bin/env", ["env", "--", *argv], environment)


def _wait_for(child: int) -> int:
    while True:
        number = signal.sigwait({signal.SIGCHLD, *_PASSED_ON})
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if number != signal.SIGCHLD:
            # Until the child has called setsid, it is in our process group.
            (os.killpg if os.getpgid(child) == child else os.kill)(child, number)


def _write(path: str, number: int) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(b"%d" % number)


def _print_notices(runtime: _socket.socket) -> None:
    try:
        runtime.settimeout(_ANSWER_SECONDS)
        runtime.send(b"?", _socket.MSG_NOSIGNAL)
        if text := b"".join(iter(lambda: runtime.recv(2**16), b"")):
            os.write(2, b"\n" + text)
    except OSError:
        pass  # The turn is over.


def main(where: str, cwd: str, argv: list[str]) -> int:
    environment, runtime = dict(os.environb), None
    if where.startswith("/"):
        with open(f"{where}/entry", "rb") as entry:
            first, *pairs = entry.read().split(b"\0")
        pid, environment = int(first), dict(pair.partition(b"=")[::2] for pair in pairs)
        runtime = _socket.socket(_socket.AF_UNIX)
        runtime.connect(f"{where}/notices")
    else:
        number, _, cgroup = where.partition(":")
        pid = int(number)
        if cgroup:
            _write(cgroup, os.getpid())
    most_processes = resource.prlimit(pid, resource.RLIMIT_NPROC)
    if argv[0] != f"{PROGRAMS}/bwrap":  # That is a container itself, which outlives its commands.
        try:
            _write("/proc/self/oom_score_adj", COMMAND_OOM_SCORE)
        except PermissionError:
            pass  # It is higher already.
    _join(pid)
    resource.setrlimit(resource.RLIMIT_NPROC, most_processes)
    _libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)
    os.chdir(cwd)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *_PASSED_ON})
    if not (child := os.fork()):
        _exec_unprivileged(argv, environment)
    code = _wait_for(child)
    if runtime:
        _print_notices(runtime)
    return code


if __name__ == "__main__":
    try:
        os._exit(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
    except OSError as error:
        print(f"The command could not be started in its sandbox: {error}", file=sys.stderr)
        sys.exit(_NOT_STARTED)
