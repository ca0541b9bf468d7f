"""What a cog can use of the bot. `bot.app` builds the whole bot on it."""

from discord.ext import commands

from bot.runtime import Runtime
from bot.threads import Threads


class Client(commands.Bot):
    runtime: Runtime
    threads: Threads
