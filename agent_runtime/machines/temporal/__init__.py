"""Temporal finds a slot for each ticket. The modules here need the extra `temporal`."""

import importlib.util

from agent_runtime.core.errors import MissingExtra
from agent_runtime.core.sentences import say


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, ("temporalio", "websockets"))):
        raise MissingExtra(say("machine.missing_extra"), "temporal")
