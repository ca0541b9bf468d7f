"""The demo in a browser: the real bot and runtime, in simcord's simulated Discord."""

import asyncio
from collections.abc import Callable

import discord
import simcord

from agent_runtime.core.schema import now
from agent_runtime.demo import sample
from agent_runtime.demo.demo_site import DemoSite, demo_site
from bot.app import create_bot

_WELCOME = f"""\
**This Discord is simulated, and the model is scripted.** The bot, the runtime, Codex and git are \
real. I asked for this:
> {sample.ROUND_FEES}

You are the lead, so the card is yours to decide. Then send `{sample.RAISE_LIMIT}` to see the \
agent leave its scope, or try `/help`."""


async def serve(announce: Callable[[str, DemoSite], None], *, sandbox: bool) -> None:
    """Serves one thread until the page ends its session. `announce` is given the address."""
    # The runtime's config needs the server's ids, so the server is built before the bot joins.
    placeholder = discord.Client(intents=discord.Intents.default())
    async with simcord.run(placeholder, settle_timeout=60, check_errors=False) as env:
        env.backend.bot_user.name = "Simdeong"
        guild = env.create_guild()
        channel = guild.create_text_channel("payments")
        members, leads = guild.create_role("members"), guild.create_role("leads")
        ada = guild.add_member(env.create_user("ada"), roles=[members])
        you = guild.add_member(env.create_user("you"), roles=[leads])
        with demo_site(
            sandbox=sandbox, channel=channel.id, member_role=members.id, lead_role=leads.id
        ) as site:
            bot = create_bot(site.url, site.bot_token)
            try:
                await env.restart_bot(bot)
                assert bot.user
                await ada.send(channel, f"{bot.user.mention} {sample.ROUND_FEES}")
                (thread,) = channel.threads
                # The title stays in sight when the welcome has scrolled away.
                await bot.http.edit_channel(thread.id, name="Demo in a simulated Discord")
                # It opens with a person's mention, so the bot does not take it for a request.
                await ada.send(thread, f"{you.mention} {_WELCOME}")
                # The simulator's clock is not the runtime's, by which cards expire.
                async with env.preview(
                    thread, viewers=[you, ada], layout="channel", presentation_time=now()
                ) as preview:
                    publishing = asyncio.create_task(_publish_changes(env, preview))
                    try:
                        announce(preview.url, site)
                        await preview.wait_closed()
                    finally:
                        publishing.cancel()
            finally:
                await bot.close()


async def _publish_changes(env: simcord.Env, preview: simcord.Preview) -> None:
    """Refreshes the page after each change. simcord does so only when the viewer acts."""
    changed = asyncio.Event()
    changed.set()
    env.backend.subscribers.append(lambda *_: changed.set())
    while await changed.wait():
        # One refresh serves a burst: a click on a page that is out of date is refused.
        await asyncio.sleep(0.1)
        changed.clear()
        try:
            await preview.refresh()
        except simcord.SetupError:  # The viewer's own action is under way.
            changed.set()
