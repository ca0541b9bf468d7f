"""The /schedule commands, a schedule's notices, and the roll call before each firing."""

import re
from datetime import datetime, time, timedelta
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

import discord
from discord import app_commands
from msgspec import convert

from bot.card import Card
from bot.cards.parts import discord_id, dotted, lines, when, who
from bot.delivery import Delivery
from bot.feature import Feature, command, renders
from bot.launch import start_run
from bot.models import (
    RollCall,
    RollCallPayload,
    RunRequest,
    Schedule,
    SchedulePayload,
    ScheduleRequest,
    ScheduleSummary,
)
from bot.places import choices, place_of, worker_choices
from bot.replies import reply, strings
from bot.runtime import Refusal, Unreachable, segment
from bot.strings import Strings, locale_for
from bot.text.markup import code, plain, quote

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "초": 1, "분": 60, "시간": 3600, "일": 86400}
_DELAY = re.compile(rf"(?:in )?([0-9]{{1,5}}) ?({'|'.join(_UNITS)})(?: ?[뒤후])?")
_TIME_OF_DAY = re.compile("([01]?[0-9]|2[0-3]):([0-5][0-9])")


@cache
def _zones() -> list[str]:
    return sorted(available_timezones())


def instant(typed: str, zone: str, now: datetime) -> str:
    """Turns a delay or a time of day into ISO 8601. Other text goes to the runtime unchanged."""
    if delay := _DELAY.fullmatch(typed := typed.strip()):
        return (now + timedelta(seconds=int(delay[1]) * _UNITS[delay[2]])).isoformat()
    if clock := _TIME_OF_DAY.fullmatch(typed):
        local = now.astimezone(ZoneInfo(zone)) if zone in _zones() else now
        wanted = time(int(clock[1]), int(clock[2]))
        day = local.date() + timedelta(days=wanted <= local.time())
        return datetime.combine(day, wanted).isoformat()
    return typed


async def _zone_choices(_: discord.Interaction, typed: str) -> list[app_commands.Choice[str]]:
    return choices(((zone, zone) for zone in _zones()), typed)


async def _open_schedules(interaction: discord.Interaction) -> list[Schedule]:
    place = await place_of(interaction)
    project, states = place.project.name, ["active", "paused"]
    return await place.runtime.items(Schedule, "/v1/schedules", project=project, state=states)


async def _schedule_choices(
    interaction: discord.Interaction, typed: str
) -> list[app_commands.Choice[str]]:
    try:
        found = await _open_schedules(interaction)
    except (Refusal, Unreachable):
        return []
    return choices(((each.id, dotted(each.cron, _prompt(each), each.id)) for each in found), typed)


class Schedules(Feature):
    @command("schedule add", answer="public")
    @app_commands.autocomplete(timezone=_zone_choices, worker=worker_choices)
    async def add(
        self,
        interaction: discord.Interaction,
        task: str,
        cron: str | None = None,
        at: str | None = None,
        timezone: str | None = None,
        kind: Literal["chat", "code", "write"] | None = None,
        worker: str | None = None,
        topic: str | None = None,
    ) -> None:
        korean = locale_for(task, interaction.locale) == "ko"
        zone = timezone or ("Asia/Seoul" if korean else "UTC")
        request = ScheduleRequest(
            prompt=task,
            cron=cron,
            at=at and instant(at, zone, discord.utils.utcnow()),
            timezone=zone,
            kind=kind or ("write" if topic else None),
            worker=worker,
            topic=topic,
        )
        await start_run(interaction, request)

    @command("schedule list")
    async def show(self, interaction: discord.Interaction) -> None:
        t = strings(interaction)
        rows = [_entry(t, each) for each in await _open_schedules(interaction)]
        await reply(interaction, lines(*rows) or t("schedule.none"))

    @command("schedule pause")
    @app_commands.autocomplete(schedule=_schedule_choices)
    async def pause(self, interaction: discord.Interaction, schedule: str) -> None:
        path = f"/v1/schedules/{segment(schedule)}/pause"
        changed = await self.runtime(interaction).post_for(Schedule, path)
        await reply(interaction, _entry(strings(interaction), changed))

    @command("schedule resume")
    @app_commands.autocomplete(schedule=_schedule_choices)
    async def resume(self, interaction: discord.Interaction, schedule: str) -> None:
        path = f"/v1/schedules/{segment(schedule)}/resume"
        changed = await self.runtime(interaction).post_for(Schedule, path)
        await reply(interaction, _entry(strings(interaction), changed))

    @command("schedule delete")
    @app_commands.autocomplete(schedule=_schedule_choices)
    async def delete(self, interaction: discord.Interaction, schedule: str) -> None:
        await self.runtime(interaction).request("DELETE", f"/v1/schedules/{segment(schedule)}")
        await reply(interaction, strings(interaction)("schedule.deleted"))

    @renders("schedule")
    async def render(self, delivery: Delivery) -> Card:
        t, payload = delivery.strings, convert(delivery.payload, SchedulePayload)
        schedule, task = payload.schedule, quote(payload.prompt, 200, 2)
        name = f"-# {code(schedule.id)}"
        if payload.event == "created":
            return Card(lines(t("schedule.created", timing=_timing(t, schedule)), name))
        if payload.event == "delayed":
            return Card(lines(t("schedule.delayed"), task, name))
        creator = schedule.created_by
        refused = t("schedule.refused", person=who(creator), cause=plain(payload.cause or "", 600))
        outlook = t("schedule.stopped") if schedule.state == "paused" else _timing(t, schedule)
        ping = discord_id(creator)
        return Card(lines(refused, task, outlook, name), ping_users=[ping] if ping else [])

    @renders("roll_call")
    async def roll_call(self, delivery: Delivery) -> Card:
        """Tells the runtime which roles the creator has now, and shows nothing."""
        asked = convert(delivery.payload, RollCallPayload)
        roles = await self._roles(delivery.channel_id, int(asked.user_id))
        path = f"/v1/schedules/{asked.schedule_id}/roll-call"
        await self.bot.runtime.post(path, RollCall(discord_roles=roles))
        return Card("", edit_only=True)

    async def _roles(self, channel_id: int, user_id: int) -> list[str] | None:
        await self.bot.wait_until_ready()
        try:
            channel = self.bot.get_channel(channel_id) or await self.bot.fetch_channel(channel_id)
            assert not isinstance(channel, discord.abc.PrivateChannel)
            member = await channel.guild.fetch_member(user_id)
        except discord.NotFound:
            return None
        except discord.Forbidden as error:
            # `Forbidden` would fail the delivery permanently, and the schedule would wait forever.
            raise Unreachable(f"The bot may not ask for a member's roles: {error}") from error
        return [str(role.id) for role in member.roles]


def _prompt(schedule: Schedule) -> str:
    return convert(schedule.request, RunRequest).prompt


def _timing(t: Strings, schedule: Schedule | ScheduleSummary) -> str:
    if schedule.state != "active":
        state = t(f"schedule.state.{schedule.state}")
    elif schedule.waits_for or not schedule.next_at:
        state = t("schedule.state.waiting")
    else:
        soon = when(schedule.next_at)
        state = t("schedule.state.next", time=soon.replace(":R>", ":f>"), soon=soon)
    rule = f"{code(schedule.cron)} {code(schedule.timezone)}" if schedule.cron else None
    return dotted(rule or t("schedule.once"), state)


def _entry(t: Strings, schedule: Schedule) -> str:
    error = schedule.last_error
    return lines(
        f"⏰ {plain(_prompt(schedule), 100)}",
        _timing(t, schedule),
        error and f"⚠️ {plain(error)}",
        f"-# {dotted(who(schedule.created_by), code(schedule.id))}",
    )
