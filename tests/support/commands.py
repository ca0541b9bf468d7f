"""The `simdeong` command inside the test's process, which saves a second of imports for each."""

import os
from contextlib import chdir
from unittest.mock import patch

from typer.testing import CliRunner

from agent_runtime.cli.main import app
from agent_runtime.core.errors import SimdeongError


def simdeong(folder, env, *arguments):
    """Its exit status, and all that it said."""
    basics = {"PATH": os.environ["PATH"], "HOME": str(folder / "home")}
    with chdir(folder), patch.dict(os.environ, basics | env, clear=True):
        try:
            done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        except SimdeongError as error:
            return 2, str(error)
    return done.exit_code, done.output
