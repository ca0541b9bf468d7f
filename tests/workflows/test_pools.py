"""Warm engines and spare checkouts save time, and pass nothing on."""

import asyncio

import pytest

from agent_runtime.core.errors import Unavailable
from agent_runtime.demo.model import Run
from agent_runtime.machines.spares import SpareKey, Spares
from tests.support.checkouts import checkout_keys
from tests.support.scripts import reply, runs
from tests.support.waiting import eventually

LOOK = "cat build/* /tmp/left ~/left; git stash list; git log --all --oneline"
LEAVE = (
    "mkdir build; echo private-$((1+1)) | tee build/left /tmp/left ~/left;"
    "git commit -q --allow-empty -m private-$((1+1))"
)


def sandboxes(site):
    return {process for process in site.engines() if process.ppid() == site.process.pid}


@pytest.mark.real_engines
def test_a_conversation_keeps_its_engine_and_the_next_gets_an_untouched_spare(install):
    site = install(config={"limits": {"spare_engine": True}})
    first = site.member.run(runs(site, "leave traces", LEAVE))
    assert "private-2" in first["result"]["summary"]
    eventually(lambda: "spare ready" in site.log.read_text())
    before = sandboxes(site)
    assert len(before) == 2

    assert "private-2" in reply(site, first, runs(site, "look back", LOOK))["result"]["summary"]
    during = []
    site.model.on("look around", lambda _: during.append(sandboxes(site)) or Run(LOOK))
    site.member.run("look around")

    assert during == [before], "neither turn started an engine"
    seen = site.model.asked("look around")[-1]
    assert "Start" in seen.tool_outputs[0]
    assert "private-2" not in seen.text
    assert "leave traces" not in seen.text


def test_an_idle_engine_is_stopped_and_its_session_resumes(install):
    site = install(config={"limits": {"idle_engine_seconds": 0}})
    first = site.member.run("before the pause")
    eventually(lambda: not site.engines())

    reply(site, first, "after the pause")

    assert "before the pause" in site.model.asked("after the pause")[0].prompts


def unowned(site):
    """The keys of the checkouts that were made for a conversation which does not exist."""
    keys = checkout_keys(site.data) - {None}
    return {k for k in keys if site.member.get(f"/v1/conversations/{k}").status_code == 404}


def test_the_spare_that_a_refused_request_took_is_removed(install):
    site = install(config={"limits": {"spare_engine": True}})
    first = site.member.run("the first")
    eventually(lambda: "spare ready" in site.log.read_text())
    (spare,) = unowned(site)

    empty = {"project": "payments", "kind": "code", "worker": "wallet-api", "prompt": " "}
    assert site.member.post("/v1/runs", json=empty).json()["code"] == "empty_prompt"
    reply(site, first, "any run that ends")

    eventually(lambda: not unowned(site) and len(sandboxes(site)) == 1)
    eventually(lambda: not (site.data / "runtime/conversations" / spare).exists())


async def test_a_spare_that_could_not_be_prepared_is_let_go():
    spares, tried = Spares(), asyncio.Queue()

    async def build(conversation_id):
        tried.put_nowait(conversation_id)
        raise Unavailable("The engine died as it started.")

    spares.refill(key := SpareKey("payments", "chat", None), build)
    failed = await tried.get()

    assert spares.id_for(key) != failed
    assert (spares.take_former(), spares.take_former()) == ([failed], [])
