"""Errors that are meant for people: each says what happened and what to do next."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_runtime.core.sentences import Sentence, say


class SimdeongError(Exception):
    """The API answers it as a problem, the CLI prints it, and a run ends `failed` with it.

    `code` is a stable name that programs can test; `extra` joins the problem's fields.
    A message that can reach Discord or the run page is a `Sentence`.
    """

    status = 500
    code = "error"

    def __init__(self, message: Sentence | str, *, code: str | None = None, **extra: Any) -> None:
        super().__init__(str(message))
        self.message = message
        self.code = code or self.code
        self.extra = extra


class ConfigError(SimdeongError):
    code = "config"


class MissingExtra(ConfigError):
    def __init__(self, what: Sentence | str, extra: str) -> None:
        super().__init__(say("run_error.missing_extra", what=what, extra=extra))


class Unauthenticated(SimdeongError):
    status, code = 401, "unauthenticated"


class Forbidden(SimdeongError):
    status, code = 403, "forbidden"


class NotFound(SimdeongError):
    status, code = 404, "not_found"


class Conflict(SimdeongError):
    status, code = 409, "conflict"


class TooLarge(SimdeongError):
    status, code = 413, "too_large"


class Invalid(SimdeongError):
    status, code = 422, "invalid"


class TooMany(SimdeongError):
    status, code = 429, "too_many"


class Unavailable(SimdeongError):
    status, code = 503, "unavailable"


def explain(faults: Sequence[Mapping[str, Any]]) -> str:
    """Formats Pydantic's first few errors for a model. People get `faults.describe`."""
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, fault["loc"]))[:200], fault["msg"])))
        for fault in faults[:10]
    )
