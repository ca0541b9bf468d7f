"""The part of the bot that cogs use, apart from `bot.app` to avoid an import cycle."""

from discord.ext import commands

from bot.runtime import Runtime
from bot.threads import Threads


class Client(commands.Bot):
    runtime: Runtime
    threads: Threads
