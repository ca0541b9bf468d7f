"""What is going on, a page at a time: /status, /run queue and /team approvals."""

from functools import partial
from itertools import groupby

import discord

from bot.access import readable
from bot.approval_cards import private_copy
from bot.card import Card, link_button, menu
from bot.cards.approval import details_of, subject, worker_of
from bot.cards.lists import ListPage, small, title
from bot.cards.machines import pool_lines
from bot.cards.missing import in_brief
from bot.cards.parts import dotted, lines, listed, request_of, when, who, workers_of
from bot.cards.pull_requests import status_line
from bot.cards.status import state_of
from bot.client import Client
from bot.cogs.conversations import model_lines
from bot.feature import Feature, chosen, command, handles
from bot.links import page_link
from bot.models import Approval, Run, RunSummary, Status, Stuck
from bot.places import place_of
from bot.replies import UserError, redraw, reply, strings
from bot.runtime import Refusal, Runtime, segment
from bot.strings import Strings
from bot.text.markup import code, one_line, plain

_STATES = ("running", "awaiting_approval", "awaiting_input", "queued")
_SUMMARIES = "/v1/status/runs"


class Lists(Feature):
    @command("status")
    async def status(self, interaction: discord.Interaction) -> None:
        await reply(interaction, await _status(interaction, "0"))

    @handles("status-page")
    async def turn_status(self, interaction: discord.Interaction, page: str) -> None:
        await redraw(interaction, await _status(interaction, page))

    @command("run queue")
    async def queue(self, interaction: discord.Interaction) -> None:
        await reply(interaction, await _queue(interaction, "0"))

    @handles("queue-page")
    async def turn_queue(self, interaction: discord.Interaction, page: str) -> None:
        await redraw(interaction, await _queue(interaction, page))

    @command("team approvals")
    async def approvals(self, interaction: discord.Interaction) -> None:
        await reply(interaction, await _approvals(interaction, "0"))

    @handles("approvals-page")
    async def turn_approvals(self, interaction: discord.Interaction, page: str) -> None:
        await redraw(interaction, await _approvals(interaction, page))

    @handles("approval")
    async def open_card(self, interaction: discord.Interaction, _: str) -> None:
        runtime, approval_id = self.runtime(interaction), chosen(interaction)
        approval = await runtime.get(Approval, f"/v1/approvals/{segment(approval_id)}")
        if approval.run_id:
            (run,) = await runtime.items(RunSummary, _SUMMARIES, run_id=approval.run_id)
            if run.place not in await readable(interaction, [run.place]):
                raise UserError("list.not_readable")
        await reply(interaction, await private_copy(runtime, strings(interaction), approval_id))


async def _status(interaction: discord.Interaction, wanted: str) -> Card:
    here, t = await place_of(interaction), strings(interaction)
    project = here.project.name
    status = await here.runtime.get(Status, "/v1/status", project=project)
    runs = await here.runtime.items(RunSummary, _SUMMARIES, project=project, limit=200)
    by_state = {state: [run for run in runs[::-1] if run.state == state] for state in _STATES}
    page = ListPage.of([run for group in by_state.values() for run in group], wanted)
    open_to_them = await readable(interaction, (run.place for run in page.items))
    unreachable = status.unreachable_pull_requests

    def entry(run: RunSummary, width: int) -> str:
        shown = run.place in open_to_them
        plan = t("approval.kind.plan") if run.planning else None
        worker = run.worker and code(workers_of(run) or "", 40)
        facts = small(plan, who(run.requester), worker, when(run.created_at))
        return lines(title(t, _task(t, run), run.place, shown, width), facts)

    def text(width: int) -> str:
        counts = {state: f"{t(f'status.{state}')} {len(by_state[state])}" for state in _STATES}
        groups = [
            lines(counts.pop(state), *(entry(run, width) for run in group))
            for state, group in groupby(page.items, lambda run: run.state)
        ]
        elsewhere = dotted(*(count for state, count in counts.items() if by_state[state]))
        first = page.index == 0
        notes = lines(
            elsewhere,
            model_lines(t, here.conversation) if here.conversation and first else None,
            listed(t, status.stuck_deliveries, lambda each: _stuck(t, each), 3) if first else None,
            listed(t, unreachable, lambda each: status_line(t, each), 3) if first else None,
        )
        pool = pool_lines(t, status.pool, width // 8) if status.pool and first else None
        body = "\n\n".join(filter(None, [*(groups or [t("team.idle")]), notes, pool]))
        return lines(f"### {plain(project)}", body)

    link = await page_link(here.runtime, f"/v1/projects/{segment(project)}")
    return page.card(t, "status-page", text, link_button(t("team.runs"), link))


async def _queue(interaction: discord.Interaction, wanted: str) -> Card:
    """All of it is in the thread where the command was used, so it needs no links."""
    here, t = await place_of(interaction), strings(interaction)
    runs = await here.runtime.items(Run, f"/v1/conversations/{here.conversation_id}/queue")
    page = ListPage.of(runs, wanted)

    def entry(run: Run, width: int) -> str:
        worker = run.worker and code(workers_of(run) or "", 40)
        facts = small(who(run.requester), worker, when(run.created_at))
        return lines(dotted(state_of(t, run), plain(request_of(t, run), width)), facts)

    def text(width: int) -> str:
        return lines(*(entry(run, width) for run in page.items)) or t("run.idle")

    return page.card(t, "queue-page", text)


async def _approvals(interaction: discord.Interaction, wanted: str) -> Card:
    t = strings(interaction)
    runtime, pending, theirs = await _pending(interaction)
    if not pending:
        return Card(t("approval.none"))
    page = ListPage.of(sorted(pending, key=lambda approval: approval.expires_at), wanted)
    ids = [approval.run_id for approval in page.items if approval.run_id]
    found = await runtime.items(RunSummary, _SUMMARIES, run_id=ids) if ids else []
    runs: dict[str | None, RunSummary] = {run.id: run for run in found}
    open_to_them = await readable(interaction, (run.place for run in found))

    def is_shown(approval: Approval) -> bool:
        run = runs.get(approval.run_id)
        return run.place in open_to_them if run else approval.run_id is None

    def entry(approval: Approval, width: int) -> str:
        run, shown, about = runs.get(approval.run_id), is_shown(approval), subject(approval)
        named = title(t, about, run.place if run else None, shown, width)
        task = _task(t, run) if run and shown else about
        worker = worker_of(details_of(approval))
        expiry = t("approval.expires", when=when(approval.expires_at))
        return lines(
            dotted(_kind(t, approval), named),
            small(f"↳ {plain(task, width)}") if task != about else None,
            small(who(approval.requester), worker and code(worker, 24), expiry),
            small(in_brief(t, approval.missing), t("missing.yours") * (approval.id in theirs))
            if any(each.worker for each in approval.missing)
            else None,
        )

    def text(width: int) -> str:
        entries = (entry(approval, width) for approval in page.items)
        return lines(t("approval.waiting", count=len(pending)), *entries)

    options = [(each.id, subject(each), _kind(t, each)) for each in page.items if is_shown(each)]
    controls = [menu(t("approval.open"), "approval:", options)] if options else []
    return page.card(t, "approvals-page", text, controls)


async def _pending(interaction: discord.Interaction) -> tuple[Runtime, list[Approval], set[str]]:
    """The approvals that wait here, and the ids of those that wait for this person."""
    assert isinstance(interaction.client, Client)
    runtime = interaction.client.runtime.acting_for(interaction.user)
    fetch = partial(runtime.items, Approval, "/v1/approvals", state="pending", limit=200)
    try:
        project = (await place_of(interaction)).project.name
    except Refusal as refusal:
        # A worker's approver need not be in its project.
        if refusal.code != "not_a_member" or not (pending := await fetch(for_me=True)):
            raise
        return runtime, pending, {each.id for each in pending}
    pending = await fetch(project=project)
    has_owners = any(each.worker for approval in pending for each in approval.missing)
    theirs = await fetch(project=project, for_me=True) if has_owners else []
    return runtime, pending, {each.id for each in theirs}


def _task(t: Strings, run: RunSummary) -> str:
    """A reply such as "yes, do that" says little without the title of its thread."""
    thread, asked = run.place.title if run.place else "", t.said(run.prompt_sentence, run.prompt)
    repeats = " ".join(asked.split()).startswith(thread.removesuffix("…"))
    return asked if repeats else dotted(one_line(thread, 28), asked)


def _kind(t: Strings, approval: Approval) -> str:
    return t(f"approval.kind.{approval.kind}")


def _stuck(t: Strings, delivery: Stuck) -> str:
    what = code(f"{delivery.destination} {delivery.kind}")
    return t("team.stuck", what=what, error=plain(delivery.error or "", 150))
