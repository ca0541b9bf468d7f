"""A read-only client for the parts of Discord's REST API that `init` and `doctor` need."""

import re
from collections.abc import Collection, Mapping
from importlib.metadata import version
from typing import Any

import httpx
import tenacity

from agent_runtime.core.errors import ConfigError, NotFound, Unavailable

PORTAL = "https://discord.com/developers/applications"
INTENT_REMEDY = f"Turn on Bot > Privileged Gateway Intents > Message Content Intent at {PORTAL}."
PERMISSIONS = {
    "View Channel": 1 << 10,
    "Send Messages": 1 << 11,
    "Embed Links": 1 << 14,
    "Attach Files": 1 << 15,
    "Read Message History": 1 << 16,
    "Create Public Threads": 1 << 35,
    "Send Messages in Threads": 1 << 38,
}
MENTION_EVERYONE = 1 << 17
MANAGE_THREADS = 1 << 34
REQUIRE_TAG = 1 << 4
"""A forum's flag."""
TEXT, ANNOUNCEMENTS, FORUM = 0, 5, 15
PLACES = (TEXT, ANNOUNCEMENTS, FORUM)

_ADMINISTRATOR = 1 << 3
# One flag is for verified applications, the other for the rest.
_MESSAGE_CONTENT = 1 << 18 | 1 << 19
_REFUSED = f"Discord refused the bot token. Copy a new one from Bot > Reset Token at {PORTAL}."

Json = dict[str, Any]


def _response(state: tenacity.RetryCallState) -> Any:
    return state.outcome and state.outcome.result()


class Discord:
    def __init__(self, token: str, environment: Mapping[str, str]) -> None:
        """Raises unless Discord accepts the token."""
        if not re.fullmatch(r"[!-~]+", token):
            raise ConfigError(_REFUSED)
        api = environment.get("SIMDEONG_DISCORD_API") or "https://discord.com/api/v10"
        self._api = api.rstrip("/")
        agent = f"DiscordBot (simdeong, {version('simdeong')})"
        self._headers = {"Authorization": f"Bot {token}", "User-Agent": agent}
        self._tls = httpx.create_ssl_context()
        self.user: Json = self.get("/users/@me")
        self._application: Json = self.get("/oauth2/applications/@me")

    @property
    def reads_messages(self) -> bool:
        return bool(self._application.get("flags", 0) & _MESSAGE_CONTENT)

    @property
    def invite_link(self) -> str:
        return (
            f"https://discord.com/oauth2/authorize?client_id={self._application['id']}"
            f"&scope=bot+applications.commands&permissions={sum(PERMISSIONS.values())}"
        )

    def get(self, path: str) -> Any:
        """Raises NotFound both for what does not exist and for what the bot may not see."""
        try:
            response = self._send(path)
            if response.status_code == 401:
                raise ConfigError(_REFUSED)
            if response.status_code in (403, 404):
                raise NotFound(f"Discord does not show {path} to the bot.")
            if not response.is_success:
                raise Unavailable(f"Discord answered {response.status_code}. Try again later.")
            return response.json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise Unavailable(
                f"Discord cannot be reached ({str(error) or type(error).__name__}). "
                "Check this machine's network and proxy settings."
            ) from None

    @tenacity.retry(
        retry=tenacity.retry_if_result(lambda response: response.status_code == 429),
        wait=lambda state: min(float(_response(state).headers.get("retry-after", 1)), 10),
        stop=tenacity.stop_after_attempt(2),
        retry_error_callback=_response,
    )
    def _send(self, path: str) -> httpx.Response:
        return httpx.get(self._api + path, headers=self._headers, verify=self._tls, timeout=15)


def permissions(guild: Json, channel: Json, user: str, roles: Collection[str]) -> int:
    """A member's permissions in a channel. Discord applies overwrites in this order."""
    held = 0
    for role in guild["roles"]:
        if role["id"] == guild["id"] or role["id"] in roles:
            held |= int(role["permissions"])
    if held & _ADMINISTRATOR or guild["owner_id"] == user:
        return ~0
    for ids in ([guild["id"]], roles, [user]):
        overwrites = [
            each for each in channel.get("permission_overwrites", ()) if each["id"] in ids
        ]
        for each in overwrites:
            held &= ~int(each["deny"])
        for each in overwrites:
            held |= int(each["allow"])
    return held
