"""Keeps the runtime and the bot running: `supervisor.py COMMAND...` runs each as `COMMAND... NAME`.

With `--no-bot` before the command, it runs the runtime alone. `simdeong up` execs this script,
which imports nothing from the project and so uses little memory.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

STOP = {signal.SIGTERM, signal.SIGINT}
WATCHED = {*STOP, signal.SIGHUP, signal.SIGCHLD}
# A config error, and the bot's EX_CONFIG. The child has printed what to do.
NO_USE_RESTARTING = (2, 78)
LONGEST_PAUSE = 60
HEALTHY_AFTER = 60
GRACE = 45
_PR_SET_PDEATHSIG = 1


class Child:
    def __init__(self, name: str, command: list[str]) -> None:
        self.name, self._command = name, command
        self.process: subprocess.Popen[bytes] | None = None
        self.due = self._started = self._pause = 0.0

    def poll(self) -> int | None:
        """Starts the child when it is due. Returns its exit status if it must not be restarted."""
        now = time.monotonic()
        if self.process is None:
            if now >= self.due:
                self._start()
            return None
        if (status := self.process.poll()) is None:
            return None
        if status in NO_USE_RESTARTING:
            say(f"The {self.name} cannot run until the fault above is fixed. Stopping.")
            return status
        healthy = now - self._started >= HEALTHY_AFTER
        self._pause = 1 if healthy else min(self._pause * 2 or 1, LONGEST_PAUSE)
        self.process, self.due = None, now + self._pause
        how = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
        say(f"The {self.name} {how}. Restarting it in {self._pause:g} s.")
        return None

    def _start(self) -> None:
        self._started = time.monotonic()
        self.process = subprocess.Popen(
            [*self._command, self.name],
            stdin=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C reaches the supervisor alone.
            preexec_fn=partial(_end_with, os.getpid()),
        )


def supervise(children: list[Child]) -> int:
    # Under nohup, a closed terminal must not stop anything.
    tied_to_terminal = _has_terminal() and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    while True:
        for child in children:
            if status := child.poll():
                return status
        if dues := [child.due for child in children if child.process is None]:
            received = signal.sigtimedwait(WATCHED, max(0, min(dues) - time.monotonic()))
        else:
            received = signal.sigwaitinfo(WATCHED)
        number = received.si_signo if received else None
        if number in STOP or (number == signal.SIGHUP and tied_to_terminal and not _has_terminal()):
            return 0
        if number == signal.SIGHUP and (runtime := children[0].process):
            runtime.send_signal(signal.SIGHUP)


def stop(children: list[Child]) -> None:
    """The runtime goes first, so that the bot still posts the results of the work that finishes."""
    if runtime := children[0].process:
        runtime.terminate()
        # It stops within its `drain_seconds`, or at once on the second signal that it gets below.
        while runtime.poll() is None and signal.sigwaitinfo(WATCHED).si_signo not in STOP:
            pass
    for process in (child.process for child in children if child.process):
        process.terminate()
        try:
            process.wait(GRACE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


def say(text: str) -> None:
    with suppress(OSError):  # A log that is closed or full must not stop the children.
        os.write(2, f"simdeong: {text}\n".encode())


def _end_with(parent: int) -> None:
    """In the child: the kernel sends it SIGTERM when the supervisor dies, however that happens."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent:
        os._exit(0)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, WATCHED)


def main() -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED)
    if sys.argv[1] == "--no-bot":
        children = [Child("runtime", sys.argv[2:])]
    else:
        children = [Child(name, sys.argv[1:]) for name in ("runtime", "bot")]
    try:
        return supervise(children)
    finally:
        stop(children)


if __name__ == "__main__":
    sys.exit(main())
