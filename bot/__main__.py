"""`python -m bot`: runs the bot, configured by environment variables."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import discord
import yarl

from bot.app import Simdeong, create_bot
from bot.retries import retrying
from bot.runtime import Refusal

# From sysexits.h. Supervisors take it as "do not restart".
EX_CONFIG = 78
PORTAL = "https://discord.com/developers/applications"


class FatalError(Exception):
    """An error that a restart cannot fix. Its message says what to do."""


def main() -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s %(message)s")
    for chatty in ("httpx", "discord"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    try:
        asyncio.run(_serve(os.environ))
    except FatalError as error:
        print(error, file=sys.stderr)
        return EX_CONFIG
    return 0


async def _serve(env: Mapping[str, str]) -> None:
    token = env.get("DISCORD_TOKEN", "").strip()
    if not token:
        raise FatalError(f"DISCORD_TOKEN is not set. Copy it from Bot > Reset Token at {PORTAL}.")
    if api := env.get("SIMDEONG_DISCORD_API"):
        discord.http.Route.BASE = api.rstrip("/")
    if gateway := env.get("SIMDEONG_DISCORD_GATEWAY"):
        discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(gateway)
    async with create_bot(_runtime_url(env), _runtime_token(env), _proxy()) as bot:
        running = asyncio.create_task(_connect(bot, token))
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, running.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await running


def _proxy() -> str | None:
    """discord.py does not read HTTPS_PROXY and NO_PROXY by itself."""
    api = yarl.URL(discord.http.Route.BASE)
    proxy = getproxies().get(api.scheme)
    if not proxy or proxy_bypass(api.host or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _runtime_url(env: Mapping[str, str]) -> str:
    url = env.get("SIMDEONG_URL", "").strip() or "http://127.0.0.1:8770"
    if not url.startswith(("http://", "https://")):
        raise FatalError(f"SIMDEONG_URL is {url!r}. Write it like http://127.0.0.1:8770.")
    return url


def _runtime_token(env: Mapping[str, str]) -> str | Path:
    if token := env.get("SIMDEONG_BOT_TOKEN", "").strip():
        return token
    if path := env.get("SIMDEONG_BOT_TOKEN_FILE"):
        return Path(path).expanduser()
    raise FatalError(
        "The bot has no token for the runtime. Start both with `simdeong up`, "
        "or set SIMDEONG_BOT_TOKEN or SIMDEONG_BOT_TOKEN_FILE."
    )


async def _connect(bot: Simdeong, token: str) -> None:
    try:
        await retrying(partial(bot.runtime.download, "/v1/discord/places"))
    except Refusal as refusal:
        if refusal.status >= 500:
            raise
        raise FatalError(
            f"The runtime refused the bot ({refusal}). Check that SIMDEONG_URL is the runtime's "
            "address, and that SIMDEONG_BOT_TOKEN or SIMDEONG_BOT_TOKEN_FILE is its bot token."
        ) from refusal
    bad_token = f"Discord refused DISCORD_TOKEN. Copy a new one from Bot > Reset Token at {PORTAL}."
    try:
        await bot.start(token)
    except discord.LoginFailure as error:
        raise FatalError(bad_token) from error
    except discord.PrivilegedIntentsRequired as error:
        raise FatalError(
            "The bot may not read messages. Turn on Bot > Privileged Gateway Intents > "
            f"Message Content Intent at {PORTAL}."
        ) from error
    except discord.ConnectionClosed as error:
        if error.code == 4004:
            raise FatalError(bad_token) from error
        raise


if __name__ == "__main__":
    sys.exit(main())
