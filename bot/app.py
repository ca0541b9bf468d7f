"""The bot: loads the cogs, routes clicks to them, and runs the delivery worker."""

import asyncio
import contextvars
import importlib
import inspect
import logging
import pkgutil
from pathlib import Path
from typing import Any

import discord
from discord import app_commands

from bot import cogs
from bot.client import Client
from bot.delivery_worker import DeliveryWorker
from bot.feature import Answer, Feature, Handler, Hook, Renderer
from bot.recent import Recent
from bot.replies import UserError, reply_error
from bot.retries import retrying
from bot.runtime import Runtime
from bot.threads import Threads, no_blind_retries
from bot.tree import Translator, Tree, acknowledge

log = logging.getLogger(__name__)

_ROUTED = (discord.InteractionType.component, discord.InteractionType.modal_submit)


class Simdeong(Client):
    def __init__(self, runtime: Runtime, proxy: str | None) -> None:
        super().__init__(
            command_prefix=(),
            help_command=None,
            tree_cls=Tree,
            intents=discord.Intents(
                guilds=True, guild_messages=True, guild_typing=True, message_content=True
            ),
            allowed_mentions=discord.AllowedMentions.none(),
            allowed_contexts=app_commands.AppCommandContext(guild=True),
            max_messages=None,
            proxy=proxy,
            http_trace=no_blind_retries(),
            # The Messages cog catches up with a slower server when it becomes available.
            guild_ready_timeout=0.5,
        )
        self.recent = Recent()
        self.runtime = runtime
        self.threads = Threads(self)
        self.renderers: dict[str, Renderer] = {}
        self._controls: dict[str, tuple[Handler, Answer]] = {}
        self._delivering: asyncio.Task[None] | None = None

    def _register(self, hook: Hook, method: Any) -> None:
        assert isinstance(self.tree, Tree)
        match hook.kind:
            case "command":
                self.tree.add_slash(hook.name, method, hook.answer)
            case "message_menu":
                self.tree.add_message_menu(hook.name, method, hook.answer)
            case "handles" if hook.name not in self._controls:
                self._controls[hook.name] = (method, hook.answer)
            case "renders" if hook.name not in self.renderers:
                self.renderers[hook.name] = method
            case _:
                raise ValueError(f"Two cogs declare {hook.kind}({hook.name!r})")

    async def add_feature(self, cog: Feature) -> None:
        await self.add_cog(cog)
        for name, function in inspect.getmembers(type(cog), inspect.isfunction):
            if hook := getattr(function, "hook", None):
                self._register(hook, getattr(cog, name))

    async def setup_hook(self) -> None:
        for feature in _features():
            await self.add_feature(feature(self))
        await self.tree.set_translator(Translator())
        await retrying(self.tree.sync, tries=5)
        delivery_worker = DeliveryWorker(self, self.runtime, self.threads, self.renderers)
        # Not `create_task`, and in a fresh context: the Discord simulator waits for the bot's
        # tasks to finish, and must not wait for this endless poll.
        self._delivering = asyncio.Task(delivery_worker.run(), context=contextvars.Context())

    async def close(self) -> None:
        if self._delivering:
            self._delivering.cancel()
            await asyncio.wait([self._delivering])
        await super().close()
        await self.runtime.http.aclose()

    async def on_ready(self) -> None:
        log.info("Connected to Discord as %s", self.user)

    async def on_message(self, message: discord.Message) -> None:
        """There are no prefix commands; cogs listen for messages themselves."""

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        """Routes by custom_id alone, so that buttons and open modals work after a restart."""
        if interaction.type not in _ROUTED:
            return
        verb, _, target = (interaction.custom_id or "").partition(":")
        try:
            if verb not in self._controls:
                raise UserError("error.unknown_control")
            handler, answer = self._controls[verb]
            await acknowledge(interaction, answer)
            await handler(interaction, target)
        except Exception as error:
            await reply_error(interaction, error)


def create_bot(runtime_url: str, runtime_token: str | Path, proxy: str | None = None) -> Simdeong:
    """A bot for `bot.start(...)` or `simcord.run(bot)`. End it with `await bot.close()`.

    `runtime_token` is the token, or the path of the file that the runtime writes it to.
    `proxy` is for Discord alone.
    """
    return Simdeong(Runtime.at(runtime_url, runtime_token), proxy)


def _features() -> list[type[Feature]]:
    modules = [
        importlib.import_module(found.name)
        for found in pkgutil.iter_modules(cogs.__path__, f"{cogs.__name__}.")
    ]
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Feature)
        and value.__module__ == module.__name__
    ]
