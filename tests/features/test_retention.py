"""Retention, with periods so short that all is old at once."""

import asyncio
import json
import os
import subprocess
from datetime import timedelta

import pytest

from agent_runtime.attachments import intake
from agent_runtime.attachments import store as attachments
from agent_runtime.core.config.retention import Retention
from agent_runtime.core.schema import now
from agent_runtime.demo.model import Write
from agent_runtime.features.investigations import actions as investigations
from agent_runtime.features.investigations import drafts, evidence
from agent_runtime.features.retention import idle, sweep
from agent_runtime.features.retention.checkouts import trim
from agent_runtime.features.schedules import actions as schedules
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs import store as run_store
from agent_runtime.runs.results import Artifact
from tests.support.checkouts import checkout_keys
from tests.support.databases import plain_engine
from tests.support.idle_runtime import ADA, idle_runtime
from tests.support.repos import git, make_origin
from tests.support.scripts import edits, hanging, reply, runs, sessions
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines
AT_ONCE = {"retention": dict.fromkeys(Retention.model_fields, 1e-6)}


def column(site, query):
    with plain_engine(site.database_url).connect() as conn:
        return conn.exec_driver_sql(query).scalars().all()


def upload(site, content):
    return site.member.post("/v1/attachments?name=a.txt", content=content).json()


def test_all_that_is_old_goes_and_unlanded_work_stays(install, database_url):
    site = install(config={"database_url": database_url})
    used, unused = upload(site, b"used"), upload(site, b"unused")
    pending = site.member.run(edits(site, "pending"), attachments=[used["id"]])
    early = site.member.run(edits(site, "early", content="FEE = 3\n"))
    dropped = site.member.pending(early)["binding"]
    last = reply(site, early, edits(site, "last", content="FEE = 4\n"))
    site.lead.decide(site.member.pending(last), "deny")
    for each in site.bot.ok("POST", "/v1/deliveries/take")["items"]:
        site.bot.ok("POST", f"/v1/deliveries/{each['id']}/ack", {"revision": each["revision"]})
    newest = max(column(site, "SELECT id FROM events"))
    site.stop()
    site.configure(AT_ONCE)
    site.start()

    files = site.data / "runtime"
    eventually(lambda: not (files / "blobs" / unused["sha256"]).exists())
    eventually(lambda: not checkout_keys(site.data) - {None})
    assert (files / "blobs" / used["sha256"]).exists()
    assert [path.stem for path in files.glob("transcripts/*")] == [pending["id"]]
    assert not (files / "conversations" / early["conversation_id"]).exists()
    assert (files / "conversations" / pending["conversation_id"]).exists()
    assert set(column(site, f"SELECT run_id FROM events WHERE id < {newest}")) == {pending["id"]}
    assert max(column(site, "SELECT id FROM events")) >= newest
    owed = column(site, "SELECT payload FROM deliveries")
    assert [json.loads(each)["run_id"] for each in owed] == [pending["id"]]
    assert dropped not in column(site, "SELECT tree FROM snapshots")

    git(files / "repositories/payments/work", "gc", "--quiet", "--prune=now")
    assert site.member.get(f"/v1/runs/{early['id']}/diff").status_code < 500
    left = site.member.items(f"/v1/conversations/{early['conversation_id']}/snapshots")
    assert {each["run_id"] for each in left} == {last["id"]}
    assert site.lead.land(pending)["commit"]
    again = reply(site, last, runs(site, "show it", "cat app.py"))
    assert "FEE = 4" in site.model.asked("show it")[-1].tool_outputs[-1]
    assert len(sessions(site, again)) == 2


def test_a_running_conversation_keeps_its_checkout_and_a_crashed_one_its_work(install):
    site = install(config=AT_ONCE)
    busy = hanging(site, "busy", Write("app.py", "FEE = 5\n"))
    quiet = site.member.run(runs(site, "idle", "true"))

    eventually(lambda: quiet["conversation_id"] not in checkout_keys(site.data))
    assert busy["conversation_id"] in checkout_keys(site.data)
    site.kill()
    site.start()
    assert site.member.result(busy)["outcome"] == "crashed"
    eventually(lambda: busy["conversation_id"] not in checkout_keys(site.data))
    assert "+FEE = 5" in site.member.get(f"/v1/runs/{busy['id']}/diff").text


def test_a_spare_that_nobody_takes_goes_without_a_restart(install):
    site = install(config=AT_ONCE)
    for name in ("cnv_first", "cnv_second"):  # The first may be in time for the start's own sweep.
        (spare := site.data / "runtime/conversations" / name).mkdir(parents=True)
        eventually(lambda spare=spare: not spare.exists())


async def test_an_old_spare_that_is_being_furnished_again_stays(tmp_path):
    config = {"projects": {"payments": {"repo": str(make_origin(tmp_path).path)}}}
    async with idle_runtime(tmp_path, config=config) as runtime:
        runtime.storage.create()
        repository, held = runtime.repositories["payments"], runtime.host.checkouts.keys
        head, home = await repository.head(), runtime.storage.conversations / "cnv_spare/codex"

        async def furnish():
            runtime.storage.folder("cnv_spare", "codex")
            await runtime.host.checkouts.open(repository, "cnv_spare", head, None, Scope())

        async def furnish_once_released():
            while held():  # noqa: ASYNC110 (nothing announces this moment)
                await asyncio.sleep(0)
            await furnish()

        await furnish()
        for meanwhile in (furnish, furnish_once_released):
            await asyncio.gather(idle.remove_orphans(runtime, ["cnv_spare"], now()), meanwhile())
            assert (held(), home.exists()) == (["cnv_spare"], True)

        await idle.remove_orphans(runtime, ["cnv_spare"], now())
        assert (held(), home.exists()) == ([], False)


@pytest.mark.parametrize(("engine", "sandbox"), [("codex", "required"), ("claude", "off")])
@pytest.mark.real_engines
def test_a_conversation_that_only_read_gives_up_its_checkout_with_its_engine(
    install, engine, sandbox
):
    config = {"limits": {"concurrent_runs": 1}, "sandbox": sandbox}
    site = install(config=config, project={"workers": {"wallet-api": {"engine": engine}}})
    built = site.member.run(runs(site, "build", "mkdir build; echo made > build/out"))
    asked = site.member.run(runs(site, "first question", "cat app.py"))
    warm = site.member.run("second question", kind="chat")

    kept = {built["conversation_id"], warm["conversation_id"]}
    eventually(lambda: checkout_keys(site.data) - {None} == kept)
    again = reply(site, asked, runs(site, "go on", "cat app.py"))
    assert "FEE = 1" in again["result"]["summary"]
    assert "first question" in site.model.asked("go on")[0].text
    assert len(sessions(site, again)) == 1


def test_the_cap_spares_a_running_job_and_loses_no_work(install):
    site = install(config={"retention": {"checkouts_gb": 1e-6}})
    busy = hanging(site, "busy", Write("app.py", "FEE = 5\n"))
    pending = site.member.run(edits(site, "pending"))

    eventually(lambda: len(list(site.data.glob("runtime/checkouts/*"))) == 1)
    assert checkout_keys(site.data) == {busy["conversation_id"]}
    reply(site, pending, runs(site, "show it", "cat app.py"))
    assert "FEE = 2" in site.model.asked("show it")[-1].tool_outputs[-1]
    assert site.lead.land(pending)["changed_files"] == ["wallet-api/app.py"]


async def test_the_least_recently_used_go_first_and_each_is_measured_once(tmp_path, monkeypatch):
    config = {"projects": {"payments": {"repo": str(make_origin(tmp_path).path)}}}
    async with idle_runtime(tmp_path, config=config) as runtime:
        repository, checkouts = runtime.repositories["payments"], runtime.host.checkouts
        unsaved = (await runtime.ask("unfinished")).conversation_id
        old, new = [(await runtime.answered(prompt)).conversation_id for prompt in "ab"]
        head, folders = await repository.head(), {}
        for key in ("copy_1", unsaved, new, old):
            folders[key] = (await checkouts.open(repository, key, head, None, Scope())).folder
            (work := folders[key] / "environment/work").mkdir(parents=True)
            (work.parent / "layer").write_bytes(os.urandom(2**20))
            work.chmod(0)
        await checkouts.prepare(repository)
        measured, run = [], subprocess.run
        monkeypatch.setattr(
            subprocess, "run", lambda argv, **how: measured.append(argv[0]) or run(argv, **how)
        )

        await trim(runtime, 4 * 2**20)
        assert checkouts.keys() == [unsaved, new]
        assert len(list(runtime.storage.checkouts.iterdir())) == 4, "the spare is the newest"

        await trim(runtime, 1)
        assert set(runtime.storage.checkouts.iterdir()) == {folders["copy_1"], folders[unsaved]}
        assert measured.count("du") == 5


async def test_a_copy_is_released_only_if_a_crash_left_it(tmp_path):
    config = {"projects": {"payments": {"repo": str(make_origin(tmp_path).path)}}}

    async def take(runtime, key):
        repository = runtime.repositories["payments"]
        return await runtime.host.checkouts.open(
            repository, key, await repository.head(), None, Scope()
        )

    async with idle_runtime(tmp_path, config=config) as runtime:
        await take(runtime, "copy_left")
    async with idle_runtime(tmp_path, config=config) as runtime:
        await take(runtime, "copy_new")
        await runtime.host.checkouts.release_leftover_copies()

        assert {each.key for each in await runtime.host.checkouts.disk_use(bool)} == {
            None,
            "copy_new",
        }
        assert await idle.orphans(runtime) == set()


async def stored(runtime, content):
    runtime.storage.create()
    file = await intake.receive(runtime.config, runtime.storage, runtime.secrets, "a.txt", content)
    await runtime.db.transact(attachments.add, file, ADA.id)
    return file


async def sweep_all(runtime):
    for chore in (idle.expire_conversations, sweep.remove_uploads):
        await chore(runtime, now() + timedelta(days=1))


async def test_an_old_upload_does_not_take_the_same_bytes_from_other_records(tmp_path):
    async with idle_runtime(tmp_path) as runtime:
        uses = ("artifacts", "evidence", "investigation", "nothing")
        files = {use: await stored(runtime, use.encode()) for use in uses}
        for use in uses[:2]:
            run = await runtime.ask(use)
            kept = Artifact(path="a.txt", size=files[use].size, sha256=files[use].sha256)
            report = run.report.model_copy(update={use: (kept,)})
            await runtime.db.transact(run_store.update, run, report=report)
            await runtime.finish(run.id)
        pieces = await evidence.gather(runtime, ADA, [], [files["investigation"].id])
        begun = (runtime, ADA, "payments", None, "It is slow.", pieces)
        await runtime.db.transact(investigations.begin, *begun)
        await sweep_all(runtime)

        assert {path.read_text() for path in runtime.storage.blobs.iterdir()} == set(uses[:3])


async def test_evidence_that_investigations_share_outlives_its_uploads(tmp_path):
    async with idle_runtime(tmp_path) as runtime:
        db, blobs = runtime.db, runtime.storage.blobs

        async def uploaded(*contents):
            ids = [(await stored(runtime, content)).id for content in contents]
            return await evidence.gather(runtime, ADA, [], ids)

        begun = (investigations.begin, runtime, ADA, "payments", None, "It is slow.")
        first = await db.transact(*begun, await uploaded(b"submitted"))
        second = await db.transact(*begun, [])
        await db.transact(drafts.add, first, await uploaded(b"drafted"))
        pieces = await uploaded(b"submitted", b"drafted", b"discarded")
        batch = await db.transact(drafts.add, second, pieces)
        await db.transact(drafts.discard, second, batch)
        await sweep_all(runtime)

        assert {path.read_text() for path in blobs.iterdir()} == {"submitted", "drafted"}


async def test_a_schedule_keeps_what_its_request_names_until_it_is_deleted(tmp_path):
    async with idle_runtime(tmp_path) as runtime:
        db, storage = runtime.db, runtime.storage
        file = await stored(runtime, b"a checklist")
        runs_in, reports_to, other = [(await runtime.answered(p)).conversation_id for p in "abc"]
        for key in (runs_in, reports_to, other):
            storage.folder(key, "home")
        asked = schedules.ScheduleRequest(
            prompt="yearly",
            kind="chat",
            cron="0 9 1 1 *",
            conversation_id=runs_in,
            callback={"conversation_id": reports_to},
            attachments=[file.id],
        )
        schedule = await db.transact(schedules.create, runtime, ADA, asked)
        await db.transact(schedules.pause, runtime.config, ADA, schedule.id)
        await sweep_all(runtime)

        assert {path.name for path in storage.conversations.iterdir()} == {runs_in, reports_to}
        assert len(await db.read(attachments.owned, [file.id], ADA.id)) == 1
        assert storage.blob(file.sha256).exists()

        await db.transact(schedules.delete, runtime.config, ADA, schedule.id)
        await sweep_all(runtime)
        assert [*storage.conversations.iterdir(), *storage.blobs.iterdir()] == []
