"""Reads Codex's reports of a provider's errors and limits."""

import contextlib
import json
import re
from typing import Any

from agent_runtime.engines.channel import MALFORMED, Json
from agent_runtime.engines.protocol import EngineError
from agent_runtime.engines.turn import limit_error, model_error, overflow_error

_STATUSES = {"unauthorized": 401, "modelNotFound": 404, "rateLimitExceeded": 429}


def http_status(error: Json) -> int | None:
    info: Any = error.get("codexErrorInfo")
    if isinstance(info, dict):
        return next((detail.get("httpStatusCode") for detail in info.values()), None)
    return _STATUSES.get(info)


def is_passing(error: Json) -> bool:
    """Whether the provider is only busy, so that another try may succeed."""
    return error.get("codexErrorInfo") == "serverOverloaded" or http_status(error) == 429


def engine_error(error: Json, resets_at: int | None) -> EngineError:
    info, detail = error.get("codexErrorInfo"), error["message"]
    if info == "contextWindowExceeded" or _provider_code(detail) == "context_length_exceeded":
        return overflow_error()
    if info == "usageLimitExceeded":
        return limit_error(detail, resets_at)
    return model_error(http_status(error), detail)


def describe_retry(error: Json) -> str:
    """Codex gives its count of tries, and of the pause only what the provider has said."""
    pause = re.search(r"try again (in [\d.]+ ?m?s)", error.get("additionalDetails") or "")
    return f"{error['message']} {pause[1]}" if pause else str(error["message"])


def reset_time(limits: Json) -> int | None:
    """When the last of the windows that are used up resets."""
    windows = filter(None, (limits["primary"], limits["secondary"]))
    used_up = (each["resetsAt"] for each in windows if each["usedPercent"] >= 100)
    return max(map(int, filter(None, used_up)), default=None)


def _provider_code(detail: str) -> Any:
    """Codex passes on the body of an HTTP 400 as it is, without classifying it."""
    with contextlib.suppress(*MALFORMED):
        return json.loads(detail)["error"]["code"]
    return None
