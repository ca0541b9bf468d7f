"""From events to pages, through the real notion-client."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
import respx
from pydantic import ValidationError

from agent_runtime.conversations import store as conversations
from agent_runtime.core.config.notion import Notion
from agent_runtime.core.schema import now
from agent_runtime.deliveries import store as deliveries
from agent_runtime.execution.admission import enqueue
from agent_runtime.execution.requests import Plan
from agent_runtime.features.notion import store, sync
from agent_runtime.runs import lifecycle
from agent_runtime.runs import store as runs
from agent_runtime.workflows import actions
from tests.support.approvals import A_CHANGE
from tests.support.idle_runtime import ADA, LEE, idle_runtime
from tests.support.notion import PERSON, Fault, Workspace, words
from tests.support.repos import fake_secret

URL = "http://127.0.0.1:9"
TOKEN = "-".join(("dummy", "notion", "token"))


class Desk:
    """One conversation, and its copy in the workspace."""

    def __init__(self, runtime, notion, writer):
        self.runtime, self.db, self.notion, self.writer = runtime, runtime.db, notion, writer
        self.conversation = None

    async def ask(self, prompt):
        fields = {"kind": "code", "worker": "wallet-api", "conversation_id": self.conversation}
        run = await self.runtime.ask(prompt, **fields)
        self.conversation = run.conversation_id
        return run

    async def work(self, *prompts):
        for prompt in prompts:
            await self.runtime.finish((await self.ask(prompt)).id, f"Did {prompt}.")

    async def pin(self, text):
        await self.db.transact(actions.pin, self.runtime, ADA, self.conversation, text)

    async def hand_off(self, summary):
        def queue(conn):
            seat, plan = conversations.get(conn, self.conversation), Plan("handoff", "handoff")
            return enqueue(conn, self.runtime, ADA, seat, plan, "", by_runtime=True)

        await self.runtime.finish((await self.db.transact(queue)).id, summary)

    async def sync(self):
        """One try at what is owed, with no wait for its back-off. Gives its error."""
        table = deliveries.deliveries
        hurry = table.update().where(table.c.due_at.is_not(None)).values(due_at=now())
        await self.db.transact(lambda conn: conn.execute(hurry))
        (delivery,) = await deliveries.take(self.db, "notion", 0)
        await self.writer.deliver(delivery)
        return (await self.db.read(deliveries.get, delivery.id)).error

    def only(self, parent, kind):
        (node,) = self.notion.under(parent, kind)
        return node

    page = property(lambda self: self.only(self.notion.home, "child_page")["id"])
    lines = property(lambda self: self.notion.lines(self.only(self.page, "callout")["id"]))
    archived = property(lambda self: self.notion.lines(self.only(self.page, "child_page")["id"]))
    row = property(lambda self: self.only(self.notion.source, "row")["row"])


@asynccontextmanager
async def opened(folder, database_url=None, token=TOKEN, **settings):
    notion = Workspace(TOKEN)
    settings |= {"parent_page": notion.home, "tracker": notion.database, "base_url": URL}
    config = {"projects": {"payments": {"notion": settings}}}
    async with (
        idle_runtime(folder, database_url, config=config, env={"NOTION_TOKEN": token}) as runtime,
        sync.PageWriter(runtime) as writer,
        respx.mock(assert_all_called=False) as router,
    ):
        router.route(url__startswith=URL).mock(side_effect=notion.__call__)
        yield Desk(runtime, notion, writer)


@pytest.fixture
async def desk(tmp_path):
    async with opened(tmp_path) as ready:
        yield ready


async def test_a_secret_that_only_the_scanner_knows_stays_out_of_notion(desk):
    secret = fake_secret("pul-", 40, "0123456789abcdef")
    await desk.work(f"try {secret}", "then this")
    await desk.pin(f"The key is {secret}.")

    assert await desk.sync() is None
    written = str([desk.lines, desk.archived, desk.row, desk.only(desk.notion.home, "child_page")])
    assert "The key is [masked]." in written
    assert secret not in written


async def test_the_page_is_rewritten_with_the_present_first(tmp_path, database_url):
    async with opened(tmp_path, database_url) as desk:
        await desk.work("수수료 조사")
        await desk.pin("Amounts are **integers**")
        await desk.hand_off("Studying.\n## Recent decisions\n- Round half up\n- Keep v1")
        assert await desk.sync() is None
        assert desk.lines[:3] == ["Now", "[succeeded] 수수료 조사\nDid 수수료 조사.", "Studying."]

        await desk.hand_off("Old news.\n## Recent decisions\n1. Drop cents\n2. round half up.")
        run, config = await desk.ask("raise the fee"), desk.runtime.config
        approval = await desk.db.transact(lifecycle.await_approval, config, run, A_CHANGE)
        await desk.db.transact(lifecycle.decide, config, LEE, approval.id, "deny", f"No {TOKEN}")
        await desk.ask("try again")
        assert await desk.sync() is None

        lines = [line.partition("\n")[0] for line in desk.lines]
        assert lines[:8] == [
            *("Now", "[queued] try again", "[denied] raise the fee"),
            *("Decisions", "raise the fee (land)", "Drop cents", "round half up.", "Keep v1"),
        ]
        assert '"wallet-api/**"' in lines.pop(9)
        assert lines[8:] == ["Invariants", "Amounts are **integers**", "History", "Archive"]
        assert [line.rpartition("\n")[2] for line in desk.archived] == ["Did 수수료 조사."]
        assert TOKEN not in str(desk.notion.nodes)
        assert (await desk.db.read(store.of, desk.conversation)).synced_at


async def test_a_korean_threads_page_is_korean_but_for_the_teams_own_headings(tmp_path):
    async with opened(tmp_path, headings={"invariants": "Rules"}) as desk:
        run, config = await desk.ask("수수료 인상"), desk.runtime.config
        place = conversations.Place(channel_id="1", thread_id="2", locale="ko")
        await desk.db.transact(conversations.update, desk.conversation, place=place)
        approval = await desk.db.transact(lifecycle.await_approval, config, run, A_CHANGE)
        await desk.db.transact(lifecycle.decide, config, LEE, approval.id, "deny", "비쌈")
        assert await desk.sync() is None

        now, denied, decisions, decision, invariants = desk.lines[:5]
        assert (now, decisions, invariants) == ("현재 상황", "결정 사항", "Rules")
        assert denied == f"[거절됨] 수수료 인상\n{LEE.name} 님이 거절했습니다: 비쌈"
        assert decision.endswith(f"\n{LEE.name} 님 거절: 비쌈")


async def test_the_row_follows_the_work_in_the_teams_own_words(tmp_path):
    names = {"properties": {"status": "상태", "subgroup": ""}, "statuses": {"done": "완료"}}
    async with opened(tmp_path, group="Pay, core", **names) as desk:
        desk.notion.columns["상태"] = "select"
        run = await desk.ask("fix fees")

        async def status():
            assert await desk.sync() is None
            return desk.row["상태"]["select"]["name"]

        assert await status() == "Waiting"
        assert desk.row["Priority"] == {"select": {"name": "Medium"}}
        desk.row["Priority"] = "set by a person"
        await desk.db.transact(runs.update, run, state="running")
        assert await status() == "In progress"
        await desk.runtime.finish(run.id, "It broke.", "failed")
        assert await status() == "On hold"
        await desk.work("again")
        assert await status() == "완료"

        assert (words(desk.row["Task"]["title"]), words(desk.row["Owner"]["rich_text"])) == (
            "fix fees",
            "ada",
        )
        assert words(desk.row["Notes"]["rich_text"]) == f"Did again. {desk.conversation}"
        assert desk.row["Group"] == {"multi_select": [{"name": "Pay core"}]}
        assert (desk.row["Priority"], "Subgroup" in desk.row) == ("set by a person", False)


# In order: the page, the archive, its lines, the box and the row.
@pytest.mark.parametrize("write", range(5))
async def test_a_lost_answer_makes_no_duplicate(desk, write):
    for _ in range(120):
        desk.notion.add(desk.notion.home, "paragraph", {}, PERSON)
    await desk.work("one", "two", "three")
    desk.notion.faults.append(Fault("POST pages|PATCH", None, skip=write))

    assert "no usable answer" in await desk.sync()
    assert await desk.sync() is None

    assert desk.lines[1] == "[succeeded] three\nDid three."
    assert [line.rpartition("\n")[2] for line in desk.archived] == ["Did one.", "Did two."]
    assert desk.row["Status"] == {"status": {"name": "Done"}}


@pytest.mark.parametrize("failing", ["PATCH blocks", "DELETE"])
async def test_a_failing_rewrite_neither_empties_the_page_nor_piles_up(desk, failing):
    await desk.work("one")
    await desk.sync()
    old, before = desk.only(desk.page, "callout")["id"], desk.lines
    await desk.pin("new fact")
    desk.notion.faults.append(Fault(failing, 502, times=deliveries.STUCK_AFTER))

    for _ in range(deliveries.STUCK_AFTER):
        await desk.sync()
        boxes = desk.notion.under(desk.page, "callout")
        assert (boxes[-1]["id"], desk.notion.lines(old), len(boxes) <= 2) == (old, before, True)
    (stuck,) = await desk.db.read(deliveries.stuck, ["payments"])
    assert "Notion answered 502" in stuck.error

    assert await desk.sync() is None
    assert "new fact" in desk.lines
    assert await desk.db.read(deliveries.stuck, ["payments"]) == []


async def test_large_pages_stay_within_notions_limits_and_keep_every_pin(desk):
    await desk.work(*(f"task {number}" for number in range(103)))
    pins = [f"{number:02}" + "🙏" * 1998 for number in range(50)]
    for pin in pins:
        await desk.pin(pin)
    await desk.hand_off("## Recent decisions\n" + "\n".join(f"- choice {n}" for n in range(80)))

    assert await desk.sync() is None
    assert (desk.lines[-52:-2], len(desk.archived)) == (pins, 102)


async def test_peoples_notes_stay_and_a_deleted_page_comes_back(desk):
    await desk.work("one", "two")
    await desk.sync()
    note = desk.notion.add(desk.page, "callout", {"rich_text": []}, PERSON)
    await desk.work("three")
    await desk.sync()
    assert not note["in_trash"]

    for parent in (desk.notion.home, desk.notion.source):
        desk.notion.under(parent)[0]["in_trash"] = True
    await desk.pin("still here")
    assert await desk.sync() is None
    assert ("still here" in desk.lines, len(desk.archived), "Task" in desk.row) == (True, 2, True)


async def test_retry_after_is_waited_out(desk, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    await desk.work("one")
    desk.notion.faults.append(Fault("POST pages", 429, headers={"Retry-After": "90"}))
    assert (await desk.sync(), waits) == (None, [90])

    await desk.pin("later")
    desk.notion.faults.append(Fault("GET", 529, headers={"Retry-After": "600"}))
    (delivery,) = await deliveries.take(desk.db, "notion", 0)
    assert await desk.writer.deliver(delivery) == 600
    due = await desk.db.read(lambda conn: conn.execute(deliveries.deliveries.select()).one().due_at)
    assert due > now() + timedelta(seconds=500)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"token": ""}, "NOTION_TOKEN is not set"),
        ({"token": "another-dummy"}, "Check the token"),
        ({"properties": {"phase": "단계"}}, "no column '단계'"),
        ({"properties": {"notes": "Phase"}}, "must be of the type Text"),
    ],
)
async def test_a_wrong_setting_is_named(tmp_path, settings, cause):
    async with opened(tmp_path, **settings) as desk:
        await desk.work("one")
        assert cause in await desk.sync()


async def test_the_loop_takes_over_a_dead_runtimes_lease_and_skips_other_projects(desk):
    await desk.runtime.answered("salaries", actor=LEE, project="payroll")
    await desk.work("one")
    assert len(await deliveries.take(desk.db, "notion", 0)) == 1

    loop = asyncio.create_task(sync.serve(desk.runtime))
    await desk.db.until("events", lambda conn: store.of(conn, desk.conversation).synced_at, 40)
    loop.cancel()
    await asyncio.wait([loop])
    assert desk.lines[1] == "[succeeded] one\nDid one."


def test_a_link_is_as_good_as_an_id():
    link = f"https://www.notion.so/team/Hand-overs-{'ab' * 16}?v={'cd' * 16}"
    assert Notion(parent_page=link).parent_page == "abababab-abab-abab-abab-abababababab"
    with pytest.raises(ValidationError, match="Copy link"):
        Notion(parent_page="Hand-overs")
