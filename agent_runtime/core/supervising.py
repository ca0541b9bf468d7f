"""Keeps background work going: a loop that fails is logged, and started again."""

from collections.abc import Awaitable, Callable

import structlog
import tenacity

from agent_runtime.core.errors import Unavailable

log = structlog.get_logger()


@tenacity.retry(wait=tenacity.wait_fixed(1))
async def restart_on_error(loop: Callable[[], Awaitable[None]]) -> None:
    try:
        await loop()
    except Unavailable as error:
        log.warning("background work waits", cause=str(error))
        raise
    except Exception:
        log.exception("background work failed")
        raise
