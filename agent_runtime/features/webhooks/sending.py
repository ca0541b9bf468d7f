"""One signed POST, as Standard Webhooks describes it."""

import asyncio
import base64
import hmac
import json
import ssl
import time
from contextlib import suppress

import httpx

from agent_runtime.core.config import Config
from agent_runtime.core.config.webhooks import Webhook
from agent_runtime.core.errors import ConfigError, Unavailable

_SHORTEST_KEY = 16
_LONGEST_PAUSE = 3600


class Undelivered(Unavailable):
    def __init__(self, cause: str, *, gone: bool = False, after: float = 0) -> None:
        super().__init__(cause)
        self.gone, self.after = gone, after


def signing_key(config: Config, hook: Webhook) -> bytes:
    encoded = config.secret(hook.secret_env).removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        if len(key) >= _SHORTEST_KEY:
            return key
    raise ConfigError(
        f"{hook.secret_env} is not a webhook secret. "
        "Make one with: echo whsec_$(openssl rand -base64 32)"
    )


def new_client() -> httpx.AsyncClient:
    """A client that reaches only the given URL: it ignores redirects and proxy variables."""
    return httpx.AsyncClient(
        trust_env=False,
        follow_redirects=False,
        verify=ssl.create_default_context(),
        timeout=None,
        headers={"User-Agent": "Simdeong", "Content-Type": "application/json"},
    )


async def send(
    client: httpx.AsyncClient, hook: Webhook, key: bytes, id: str, payload: object
) -> None:
    body, stamp = json.dumps(payload).encode(), str(int(time.time()))
    signature = hmac.digest(key, f"{id}.{stamp}.".encode() + body, "sha256")
    headers = {
        "webhook-id": id,
        "webhook-timestamp": stamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        # One timeout covers the whole exchange. The response's body is never read.
        async with (
            asyncio.timeout(hook.timeout_seconds),
            client.stream("POST", str(hook.url), content=body, headers=headers) as response,
        ):
            status, pause = response.status_code, response.headers.get("retry-after", "")
    except TimeoutError:
        raise Undelivered(f"No answer in {hook.timeout_seconds:g} s.") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise Undelivered(f"{type(error).__name__}: {error}"[:500]) from None
    if not 200 <= status < 300:
        after = min(float(pause), _LONGEST_PAUSE) if pause.isdecimal() else 0
        raise Undelivered(f"It answered {status}.", gone=status == 410, after=after)
