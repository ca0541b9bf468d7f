"""What the launcher's fork server loads once, so that no runtime or bot has to."""

import gc
import os
import subprocess
import sys
from unittest.mock import patch

import alembic.command  # noqa: F401
import jinja2  # noqa: F401
import kingfisher_sdk
import markdown_it  # noqa: F401

import agent_runtime.api.server
import agent_runtime.cli.main
import agent_runtime.core.mysql
import agent_runtime.forges.github  # noqa: F401
import bot.app  # noqa: F401
from agent_runtime.core import secret_scanner
from agent_runtime.engines import launch
from agent_runtime.features import catalog  # noqa: F401
from tests.support.runtime import CACHE
from tests.support.scripted_engine import ScriptedEngine

with patch.dict(os.environ, XDG_CACHE_HOME=str(CACHE)):
    _SCANNER = kingfisher_sdk.Scanner()
gc.freeze()


def script_engines(unless):
    """From now on this process starts scripted engines, unless that file exists.

    Only Codex can resume a thread that Codex has stored, so such a home always gets the real one.
    """
    real = launch._start

    def start(config, sandbox, how, login):
        is_real = unless.exists() or (how.home / "sessions").exists()
        if is_real:
            return real(config, sandbox, how, login)
        return ScriptedEngine.start(config, sandbox, how)

    launch._start = start


def fork_the_scanner():
    """Gives this runtime its secret scanner's process, with the rules already loaded."""

    def serve():
        os.closerange(3, 2**16)  # Popen returns once its own pipe is closed.
        sys.stdin, kingfisher_sdk.Scanner = os.fdopen(0), lambda: _SCANNER
        secret_scanner._serve()
        os._exit(0)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    secret_scanner.SCANNER._process = subprocess.Popen("true", preexec_fn=serve, **pipes)
