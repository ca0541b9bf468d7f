"""The part of the bot that cogs use, apart from `bot.app` to avoid an import cycle."""

from discord.ext import commands

from bot.recent import Recent
from bot.runtime import Runtime
from bot.threads import Threads


class Client(commands.Bot):
    recent: Recent
    runtime: Runtime
    threads: Threads
