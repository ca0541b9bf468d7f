"""However a run ends, it has exactly one result, and its conversation goes on."""

import json
import shutil

import psutil
import pytest

from agent_runtime.demo.model import Fail, Run
from tests.support.scripts import edits, hanging, plays, reply, runs, sessions
from tests.support.waiting import eventually

HALF_DONE = Run("echo half > draft.txt; (sleep 1000 >/dev/null 2>&1 &)")


def gone(processes):
    return not psutil.wait_procs(processes, timeout=30)[1]


def test_a_model_error_fails_the_run_and_the_queue_moves_on(site):
    failing = site.member.start(plays(site, "error", Fail(400, "Out of luck")))
    after = reply(site, failing, "and then")

    result = site.member.result(failing)
    assert (result["outcome"], result["resumable"]) == ("failed", True)
    assert "Traceback" not in result["summary"]
    assert after["result"]["outcome"] == "succeeded"


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_stop_leaves_no_process_and_resume_has_the_files(site):
    others = set(site.engines())
    run = hanging(site, "stop me", HALF_DONE)
    its_own = set(site.engines()) - others
    assert its_own
    eventually(lambda: site.member.ok("GET", f"/v1/runs/{run['id']}")["progress"])
    lines = site.member.get(f"/v1/runs/{run['id']}/transcript").text.splitlines()
    assert "command" in [json.loads(line)["type"] for line in lines], "written as the run goes"

    stopped = site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")

    assert stopped["result"]["outcome"] == "cancelled"
    assert stopped["result"]["changed_files"] == ["wallet-api/draft.txt"]
    assert not [process for process in its_own if process.is_running()]
    assert site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")["result"] == stopped["result"]

    runs(site, "stop me", "cat draft.txt")
    resumed = site.member.ok("POST", f"/v1/runs/{run['id']}/resume")
    assert site.member.ok("POST", f"/v1/runs/{run['id']}/resume")["id"] == resumed["id"]
    assert "half" in site.member.pending(resumed)["details"]["summary"]


@pytest.mark.real_engines
def test_an_engine_crash_ends_the_run_with_its_files_kept(site):
    others = set(site.engines())
    run = hanging(site, "engine dies", HALF_DONE)
    next(p for p in set(site.engines()) - others if p.name().startswith("codex")).kill()

    assert site.member.result(run)["outcome"] == "crashed"
    assert "+half" in site.member.get(f"/v1/runs/{run['id']}/diff").text


def test_a_run_that_awaits_landing_holds_no_process(site):
    others = set(site.engines())
    site.member.pending(site.member.start(edits(site, "only rows")))

    assert set(site.engines()) <= others


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_a_crash_ends_running_work_and_keeps_the_rest(site):
    waiting = site.member.start(edits(site, "waits through"))
    approval = site.member.pending(waiting)
    cut_off = hanging(site, "cut off", HALF_DONE)
    prompt = runs(site, "queued before", "cat draft.txt")
    queued = site.member.start(prompt, conversation_id=cut_off["conversation_id"])
    processes = site.engines()

    site.kill()
    assert gone(processes)
    site.start()

    assert site.member.result(cut_off)["outcome"] == "crashed"
    details = site.member.pending(queued)["details"]
    assert "half" in details["summary"]
    assert "half written" in details["findings"][0]["message"]
    assert "half written" in site.model.asked(prompt)[0].prompt
    assert len(sessions(site, queued)) == 1
    site.lead.decide(approval).raise_for_status()
    assert site.origin.read("wallet-api/app.py", site.member.result(waiting)["commit"]) == "FEE = 2"


@pytest.mark.real_engines
def test_a_lost_thread_gives_one_announced_fresh_session(site):
    first = site.member.run("remember the word pineapple")
    site.stop()
    shutil.rmtree(site.data / "runtime/conversations" / first["conversation_id"] / "codex")
    site.start()

    reply(site, first, "which word")
    reply(site, first, "and again")

    assert "pineapple" in site.model.asked("which word")[0].prompt
    old, new = sessions(site, first)
    assert (old["status"], new["status"], new["parent_id"]) == ("closed", "active", old["id"])


@pytest.mark.parametrize(("limit", "outcome"), [("run", "timed_out"), ("stall", "stalled")])
def test_limits_on_time_end_a_run_but_spare_one_that_waits_for_people(install, limit, outcome):
    site = install(config={"limits": {f"{limit}_seconds": 8}})
    asking = site.member.start(runs(site, "asks first", "git reset --hard"))
    approval = site.member.pending(asking)
    others = set(site.engines())

    assert site.member.result(hanging(site, "never answers"))["outcome"] == outcome
    assert set(site.engines()) <= others

    site.lead.decide(approval).raise_for_status()
    assert site.member.result(asking)["outcome"] == "succeeded"
