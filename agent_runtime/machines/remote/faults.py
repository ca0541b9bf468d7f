"""Errors, as they cross a link."""

from datetime import datetime
from typing import Self

import structlog
from pydantic import BaseModel

from agent_runtime.core import errors
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.engines.protocol import ContextOverflow, EngineCrashed, EngineError, LimitReached
from agent_runtime.engines.sandbox import SandboxError
from agent_runtime.environments.setup import SetupDenied, SetupFailed
from agent_runtime.workspace.git import GitError

log = structlog.get_logger()

# Those that some step tells apart. Any other arrives as its nearest ancestor here, with its code.
_KINDS: dict[str, type[SimdeongError]] = {
    kind.__name__: kind
    for kind in (
        *(SimdeongError, errors.ConfigError, errors.Unavailable, errors.TooLarge, GitError),
        *(errors.Unauthenticated, errors.Forbidden, errors.Conflict, errors.Invalid),
        *(EngineError, EngineCrashed, ContextOverflow, LimitReached, SandboxError),
        *(SetupFailed, SetupDenied),
    )
}


class Fault(BaseModel, frozen=True):
    kind: str
    message: Sentence | str
    code: str = "internal"
    output: str = ""
    resets_at: datetime | None = None

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, OSError):
            return cls(kind="OSError", message=error.strerror or str(error))
        if not isinstance(error, SimdeongError):
            log.error("call failed", exc_info=error)
            return cls(kind="", message=say("ending.internal", error=type(error).__name__))
        kind = next(each.__name__ for each in type(error).__mro__ if each.__name__ in _KINDS)
        if isinstance(error, SetupFailed):
            return cls(kind=kind, message=error.what, code=error.code, output=error.output)
        resets_at = error.resets_at if isinstance(error, LimitReached) else None
        return cls(kind=kind, message=error.message, code=error.code, resets_at=resets_at)

    def error(self) -> Exception:
        kind, message = _KINDS.get(self.kind, SimdeongError), self.message
        if self.kind == "OSError":
            return OSError(str(message))
        if not issubclass(kind, SetupFailed | LimitReached):
            return kind(message, code=self.code)
        if isinstance(message, str):
            return SimdeongError(message, code=self.code)
        if issubclass(kind, SetupFailed):
            return kind(message, self.output)
        return LimitReached(message, self.resets_at)
