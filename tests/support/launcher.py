"""Starts the runtime and the bot as processes of their own.

Under pytest each is forked from a server that has imported both, which saves seconds on every
start. Anywhere else, as in the benchmarks, each starts as it does for a user.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

_FORKS = multiprocessing.get_context("forkserver")
_real_engines_flag = None


@contextmanager
def forking():
    _FORKS.set_forkserver_preload(["tests.support.preloaded"])
    with (
        tempfile.TemporaryDirectory() as folder,
        patch(f"{__name__}._real_engines_flag", Path(folder, "real-engines")),
    ):
        yield


def use_real_engines(real):
    """Otherwise forked runtimes start scripted engines. It holds for running ones too."""
    if real:
        _real_engines_flag.touch()
    else:
        _real_engines_flag.unlink(missing_ok=True)


def start(module, *arguments, cwd, env, log):
    """`python -m MODULE`, with all that it prints added to the file `log`."""
    with log.open("ab") as output:
        if _real_engines_flag:
            return _Fork(module, arguments, cwd, env, log, _real_engines_flag)
        command = [sys.executable, "-m", module, *arguments]
        return subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=output)


class _Fork:
    """Has the methods of `subprocess.Popen` that tests use."""

    def __init__(self, *arguments):
        self._process = _FORKS.Process(target=_main, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, f"process {self.pid} still runs after {timeout} s"
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def _main(module, arguments, cwd, env, log, real_engines_flag):
    from tests.support import preloaded

    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    if module == "agent_runtime":
        preloaded.script_engines(unless=real_engines_flag)
        if "machine" not in arguments:
            preloaded.fork_the_scanner()
    runpy.run_module(module, run_name="__main__")
