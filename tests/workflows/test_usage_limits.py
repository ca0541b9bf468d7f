"""At a usage limit, people learn when it resets, and go on then or on the other engine."""

from datetime import UTC, datetime, timedelta

from agent_runtime.demo.model import Fail, Run, Say, UsageLimit, Write
from tests.support.scripts import describes, plays, reply, sessions

SITE = {"config": {"limits": {"stall_seconds": 6}}, "project": {"review": True}}


def limit_in(seconds):
    return UsageLimit(datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=seconds))


def resume(site, run, **how):
    return site.member.post(f"/v1/runs/{run['id']}/resume", json=how or None)


def test_work_goes_on_when_the_limit_resets(site):
    limits = []

    def limited(_):
        limits.append(limit_in(4))
        return limits[0]

    run = site.member.start(plays(site, "at the reset", limited), kind="chat")
    result = site.member.result(run)
    plays(site, "at the reset", lambda _: Say(datetime.now(UTC).isoformat()))
    resumed = resume(site, run, at_reset=True).json()

    limit = result["usage_limit"]
    assert (result["code"], result["resumable"]) == ("rate_limited", True)
    assert (limit["engine"], limit["other_engine"]) == ("codex", "claude")
    assert datetime.fromisoformat(limit["resets_at"]) == limits[0].resets_at
    done = site.member.result(resumed)
    assert datetime.fromisoformat(done["summary"]) >= limits[0].resets_at
    assert done["usage_limit"] is None


def test_work_that_waits_for_a_reset_blocks_nothing_and_can_move_to_the_other_engine(site):
    first = site.member.run("remember the word pineapple")
    run = reply(site, first, plays(site, "switch", Write("app.py", "FEE = 2\n"), limit_in(3600)))
    waiting = resume(site, run, at_reset=True).json()
    assert waiting["state"] == "queued"
    assert waiting["not_before"] == run["result"]["usage_limit"]["resets_at"]
    assert reply(site, first, "meanwhile", kind="chat")["result"]["outcome"] == "succeeded"
    assert "is not new" not in site.model.asked("meanwhile")[0].prompt
    plays(site, "switch", describes("Raise the fee"), Say("Done elsewhere."))

    moved = resume(site, run, engine="claude").json()

    assert (moved["id"], moved["not_before"]) == (waiting["id"], None)
    assert site.member.pending(moved)["details"]["summary"] == "Done elsewhere."
    assert "+FEE = 2" in site.member.get(f"/v1/runs/{moved['id']}/diff").text
    asked = site.model.asked("is not new")[-1]
    assert asked.model.startswith("claude")
    assert "pineapple" in asked.prompt
    assert asked.prompt.endswith("switch")
    assert site.model.asked("Review this change")[-1].model.startswith("claude")
    assert resume(site, run, engine="codex").json()["id"] == moved["id"]
    chosen = site.member.ok("GET", f"/v1/conversations/{run['conversation_id']}")["choice"]
    assert chosen["engine"] == "claude", "too late to change"


def test_a_hand_off_to_the_other_engine_needs_no_summary_from_one_at_its_limit(site):
    first = site.member.run("remember the word mango", kind="chat")
    plays(site, "Write a hand-off summary", limit_in(3600))
    path = f"/v1/conversations/{first['conversation_id']}/handoff"

    same = site.member.result(site.member.ok("POST", path, {}))
    other = site.member.result(site.member.ok("POST", path, {"engine": "claude"}))

    assert (same["code"], other["outcome"]) == ("rate_limited", "succeeded")
    _, new = sessions(site, first)
    assert (new["engine"], "mango" in new["briefing"]) == ("claude", True)


def test_only_what_can_work_is_offered_or_accepted(install):
    site = install(config={"engines": {"claude": None}})
    limited = site.member.run(plays(site, "limited", limit_in(3600)), kind="chat")
    broken = site.member.run(plays(site, "broken", Fail(400)), kind="chat")

    assert limited["result"]["usage_limit"]["other_engine"] is None
    assert "not logged in" in resume(site, limited, engine="claude").json()["detail"]
    assert resume(site, broken, at_reset=True).status_code == 422
    assert len(site.member.items("/v1/runs")) == 2


def test_a_long_command_is_no_stall(site):
    run = site.member.run(plays(site, "slow", Run("sleep 8"), Say("Slept.")), kind="chat")
    assert run["result"]["summary"] == "Slept."
