"""A warm-up starts a conversation's engine ahead of a reply, and does nothing else."""

import asyncio
import os
import signal
import threading

import psutil
import pytest
from sqlalchemy import MetaData

from agent_runtime.core.errors import Unavailable
from agent_runtime.demo.model import Hold, Say
from agent_runtime.execution import warm_ups
from agent_runtime.execution.warm_ups import WarmUps
from tests.support.databases import plain_engine
from tests.support.scripts import edits, plays, reply, runs, sessions
from tests.support.waiting import eventually


def sandboxes(site):
    return set(site.engines()) & set(psutil.Process(site.process.pid).children())


def ask_for_warm_up(caller, run):
    return caller.post(f"/v1/conversations/{run['conversation_id']}/warm-up")


def state_after_asking(caller, run):
    return ask_for_warm_up(caller, run).raise_for_status().json()["state"]


def warm(site, run):
    eventually(lambda: state_after_asking(site.member, run) == "warm")


def stop_engines(site):
    site.admin.ok("POST", "/v1/reload")
    eventually(lambda: not site.engines())


def every_row(site):
    with plain_engine(site.database_url).connect() as conn:
        (schema := MetaData()).reflect(conn)
        return {name: conn.execute(table.select()).all() for name, table in schema.tables.items()}


def answered_by(site, earlier, prompt):
    """The sandboxes that ran while the model was asked."""
    during = []
    site.model.on(prompt, lambda _: during.append(sandboxes(site)) or Say("Done."))
    reply(site, earlier, prompt)
    return during[0]


@pytest.mark.real_engines
@pytest.mark.parametrize(
    ("engine", "kind"),
    [("codex", "code"), ("codex", "chat"), pytest.param("claude", "code", marks=pytest.mark.slow)],
)
def test_the_reply_gets_the_engine_and_session_that_were_started_ahead(install, engine, kind):
    site = install(project={"workers": {"wallet-api": {"engine": engine}}})
    first = site.member.run("before the pause", kind=kind)
    stop_engines(site)
    rows, requests = every_row(site), len(site.model.asked(""))

    warm(site, first)

    assert every_row(site) == rows
    assert len(site.model.asked("")) == requests
    assert len(ahead := sandboxes(site)) == 1
    assert answered_by(site, first, "after the pause") == ahead
    assert "before the pause" in site.model.asked("after the pause")[0].prompts
    assert len(sessions(site, first)) == 1


def test_a_reply_beside_a_card_finds_the_edits_and_the_card_stands(install):
    site = install()
    first = site.member.run(edits(site, "raise the fee", content="FEE = 7\n"))
    card = site.lead.pending(first)

    warm(site, first)

    answer = reply(site, first, runs(site, "what is it now?", "cat app.py"))
    assert "FEE = 7" in answer["result"]["summary"]
    assert site.lead.pending(first)["id"] == card["id"]
    assert site.lead.land(first)["commit"]


def test_a_reply_that_comes_during_the_warm_up_waits_for_its_engine(install):
    site = install()
    first = site.member.run("first")
    for caller in (site.member, site.lead, site.admin):
        stop_engines(site)
        assert state_after_asking(caller, first) == "warming"
        assert len(answered_by(site, first, f"at once {caller.token[-8:]}")) == 1
        assert len(sandboxes(site)) == 1
    assert len(sessions(site, first)) == 1
    assert "no warm-up" not in site.log.read_text()


def test_only_people_who_may_run_there_start_an_engine(install):
    config = {"roles": {"judge": {"can": ["approve"]}}}
    site = install(config=config, project={"approvers": ["lead", "judge"]})
    first = site.member.run("first")
    stop_engines(site)

    assert ask_for_warm_up(site.outsider, first).status_code == 404
    assert ask_for_warm_up(site.caller("judge"), first).json()["code"] == "not_a_member"
    assert not ask_for_warm_up(site.bot, first).is_success
    site.configure({"projects": {"payments": {"budget": {"person_daily_tokens": 1}}}})
    stop_engines(site)
    assert ask_for_warm_up(site.member, first).json()["code"] == "budget_spent"
    assert not site.engines()


def test_nothing_starts_beside_a_run_or_during_a_drain(install):
    site = install(config={"limits": {"drain_seconds": 60}})
    idle = site.member.run("first")
    stop_engines(site)
    go_on = threading.Event()
    busy = site.member.start(plays(site, "take your time", Hold(go_on), Say("Done.")))
    eventually(lambda: site.model.asked("take your time"))

    assert state_after_asking(site.member, busy) == "skipped"
    os.kill(site.process.pid, signal.SIGTERM)
    eventually(lambda: "stopping" in site.log.read_text())
    assert state_after_asking(site.member, idle) == "skipped"
    assert len(sandboxes(site)) == 1
    go_on.set()


def test_warm_engines_stay_within_the_cap(install):
    site = install(config={"limits": {"concurrent_runs": 1}})
    first, _ = site.member.run("first"), site.member.run("second")

    warm(site, first)

    eventually(lambda: len(sandboxes(site)) == 1)
    ahead = sandboxes(site)
    assert answered_by(site, first, "again") == ahead


def test_setup_is_left_to_the_run(install):
    site = install()
    first = site.member.run("first")
    failing = {"wallet-api": {"setup": "echo no registry; false"}}
    site.configure({"projects": {"payments": {"workers": failing}}})
    stop_engines(site)

    assert state_after_asking(site.member, first) == "warming"

    eventually(lambda: "Its dependencies are not built yet" in site.log.read_text())
    assert state_after_asking(site.lead, first) == "skipped"
    assert reply(site, first, "go on")["result"]["code"] == "setup_failed"


@pytest.mark.real_engines
def test_a_lost_session_is_left_for_the_run_to_announce(install):
    site = install()
    first = site.member.run("first")
    stop_engines(site)
    (record,) = site.find("rollout-*.jsonl")
    record.unlink()

    assert state_after_asking(site.member, first) == "warming"

    eventually(lambda: "Its session cannot be resumed" in site.log.read_text())
    assert (len(sessions(site, first)), site.engines()) == (1, [])
    assert reply(site, first, "go on")["result"]["outcome"] == "succeeded"
    assert len(sessions(site, first)) == 2


async def test_warm_ups_are_throttled_by_person_by_number_and_after_a_failure():
    now, fail, started = [0.0], asyncio.Event(), []
    pool = WarmUps(lambda: now[0])

    async def work():
        started.append(asyncio.current_task())
        await fail.wait()
        raise Unavailable("No engine.")

    assert pool.start("one", "ada", work)
    assert pool.start("one", "lee", work), "it joins the one in progress"
    assert not pool.start("two", "ada", work)
    assert pool.start("two", "lee", work)
    assert not pool.start("three", "gus", work)
    fail.set()
    await asyncio.sleep(0)
    await asyncio.wait(started)
    assert len(started) == 2

    now[0] += warm_ups.SECONDS_PER_PERSON
    assert not pool.start("one", "ada", work)
    assert pool.start("three", "ada", work)
    now[0] += warm_ups.SECONDS_AFTER_FAILURE
    assert pool.start("one", "ada", work)
    await pool.cancel()
