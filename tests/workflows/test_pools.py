"""Warm engines and spare checkouts save time, and pass nothing on."""

import pytest

from agent_runtime.demo.model import Run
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
