"""Keeps a search from confirming a guess at a secret that only the scanner recognises."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from agent_runtime.execution.runtime import Runtime

P = ParamSpec("P")
T = TypeVar("T")

Mask = Callable[[str], str]


async def screened(
    runtime: Runtime,
    search: Callable[Concatenate[Connection, Mask, P], T],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """A read cannot wait for the scanner. So it is repeated if a scan then masks more of a text."""
    secrets, scanned, unscanned = runtime.secrets, dict[str, str](), dict[str, str]()

    def mask(text: str) -> str:
        return scanned[text] if text in scanned else unscanned.setdefault(text, secrets.mask(text))

    while True:
        unscanned.clear()
        found = await runtime.db.read(search, mask, *args, **kwargs)
        for text in unscanned:
            scanned[text] = await runtime.redactor.redacted(text)
        if unscanned.items() <= scanned.items():
            return found
