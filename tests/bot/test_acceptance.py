"""The real bot in simcord, a real runtime process and a real engine: from mention to commit.

Each engine runs its default model, and asks its question as that model does.
"""

import asyncio

import discord
import pytest
import simcord

from agent_runtime.demo.model import Ask, Run, Say, Write
from bot.app import create_bot

pytestmark = pytest.mark.real_engines


async def shown(channel, text):
    async with asyncio.timeout(100):
        while not (found := [each for each in channel.history() if text in each.content]):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return found[-1]


@pytest.mark.parametrize("engine", ["codex", "claude"])
async def test_a_mention_becomes_an_approved_commit(install, engine):
    # The runtime's config needs the server's ids, so the server is built before the real bot joins.
    async with simcord.run(
        discord.Client(intents=discord.Intents.default()), settle_timeout=60
    ) as env:
        guild = env.create_guild()
        channel = guild.create_text_channel("payments")
        members, leads = guild.create_role("members"), guild.create_role("leads")
        ada = guild.add_member(env.create_user("ada"), roles=[members])
        lee = guild.add_member(env.create_user("lee"), roles=[leads])
        roles = {"member": members, "lead": leads}
        site = install(
            config={
                "roles": {name: {"discord_roles": [str(r.id)]} for name, r in roles.items()},
                "engines": {"codex": {"model": None}},
            },
            project={
                "channels": [str(channel.id)],
                "land": "merge",
                "default_worker": "wallet-api",
                "workers": {"wallet-api": {"engine": engine, "checks": ["grep -q FEE app.py"]}},
            },
        )

        def as_answered(asked):
            return Write("app.py", f"FEE = {2 if 'Two' in asked.tool_outputs[-1] else 3}\n")

        how_much = Ask("By how much?", ["Three", "Two"])
        site.model.on("raise the fee", Run("cat app.py"), how_much, as_answered, Say("Raised."))
        bot = create_bot(site.url, site.data / "bot.token")
        await env.restart_bot(bot)
        try:
            await ada.send(channel, f"{bot.user.mention} raise the fee")
            (thread,) = channel.threads
            await ada.select(await shown(thread, "By how much?"), ["1"])
            card = await shown(thread, "Land this change?")
            assert "`grep -q FEE app.py` passed" in card.content
            assert "-FEE = 1\n+FEE = 2" in card.content
            assert [role.id for role in card.role_mentions] == [leads.id]
            assert [file.filename for file in card.attachments] == ["change.diff"]

            refused = await ada.click(card, label="Approve")
            assert refused.followups[0].ephemeral
            assert site.origin.read("wallet-api/app.py") == "FEE = 1"

            await lee.click(card, label="Approve")
            result = await shown(thread, "Landed")
            assert site.origin.head()[:8] in result.content
            assert site.origin.read("wallet-api/app.py") == "FEE = 2"
            assert f"Approved by {lee.mention}" in (await shown(thread, "**Approved**")).content
        finally:
            await bot.close()
