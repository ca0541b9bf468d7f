"""One project's trouble, or one person's silence, does not stop the others."""

import socket
import threading

import pytest

from agent_runtime.demo.model import Ask, Hold, Say
from tests.support.scripts import plays, question_of, state_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines


def test_a_remote_that_hangs_stops_only_its_own_project(install):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hung = {"repo": f"http://127.0.0.1:{silent.getsockname()[1]}/origin.git"}
        site = install(config={"limits": {"concurrent_runs": 3}, "projects": {"hung": hung}})
        stuck = [site.member.start("hello", project="hung", kind="chat") for _ in range(4)]

        assert site.member.run("hello", kind="chat")["result"]["outcome"] == "succeeded"
        assert [state_of(site, run) for run in stuck] == ["running"] * 2 + ["queued"] * 2
        shown = eventually(lambda: site.member.ok("GET", f"/v1/runs/{stuck[1]['id']}")["progress"])
        assert shown == ["Waiting for the project's repository to answer"]

        # One failed fetch answers all that waited for it. A second would hang for good.
        silent.accept()[0].close()
        assert [site.member.result(run)["code"] for run in stuck[:2]] == ["unavailable"] * 2


def test_a_question_gives_its_slot_up_and_queues_for_it_again(install):
    site, go_on = install(config={"limits": {"concurrent_runs": 1}}), threading.Event()
    asking = site.member.run(plays(site, "unsure", Ask("Up?")), kind="chat")
    other = site.member.start(plays(site, "meanwhile", Hold(go_on), Say("Done.")), kind="chat")
    eventually(lambda: site.model.asked("meanwhile"))

    plays(site, "member answered: Yes", Say("Rounded up."))
    answer = f"/v1/questions/{question_of(site, asking)['id']}/answer"
    site.member.ok("POST", answer, {"answers": ["Yes"]})
    eventually(lambda: state_of(site, asking) == "queued")
    go_on.set()

    assert [site.member.result(run)["summary"] for run in (other, asking)] == [
        "Done.",
        "Rounded up.",
    ]
