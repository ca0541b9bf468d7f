"""What the launcher's fork server imports once, so that no runtime or bot has to."""

# ruff: noqa: F401
import gc

import alembic.command

import agent_runtime.api.server
import agent_runtime.cli.main
import bot.app
from agent_runtime.workflows import catalog
from tests.support import launcher, scripted_engine

gc.freeze()
