"""Hand-offs between sessions, and callbacks with their receipts."""

import shutil
import threading

import pytest

from agent_runtime.demo.model import Fail, Hang, Hold, Say, Tokens
from tests.support.databases import plain_engine
from tests.support.scripts import edits, plays, reply, runs, sessions, state_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

SUMMARY = "Write a hand-off summary"
SUMS_UP = Say("We are rounding fees.\n## Recent decisions\n- Half up.")


def chat(site, prompt, **fields):
    return site.member.run(prompt, kind="chat", **fields)


def fills_the_context(site, marker):
    return plays(site, marker, Tokens(input=200_000), Say("That was long."))


def statuses(site, run):
    return [session["status"] for session in sessions(site, run)]


def hand_off(site, run, **choice):
    asked = site.member.ok("POST", f"/v1/conversations/{run['conversation_id']}/handoff", choice)
    return site.member.result(asked)


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_a_full_session_hands_off_and_keeps_messages_that_arrive_meanwhile(site):
    written = threading.Event()
    site.model.on(SUMMARY, Hold(written), SUMS_UP)
    first = site.member.run(fills_the_context(site, "fill it"))
    eventually(lambda: statuses(site, first) == ["handing_off"])
    site.model.on("meanwhile", Say("Still here."))
    meanwhile = site.member.start("meanwhile", conversation_id=first["conversation_id"])
    written.set()

    assert site.member.result(meanwhile)["outcome"] == "succeeded"
    old, new = sessions(site, first)
    assert (old["status"], new["status"], new["parent_id"]) == ("handed_off", "active", old["id"])
    assert new["usage_ratio"] < 0.65 <= old["usage_ratio"]
    assert (old["model"], old["context_window"] > 200_000) == ("gpt-5.5", True)
    told = site.model.asked("meanwhile")[0]
    parts = ["rounding fees", "Half up", '["wallet-api/**"]', first["id"], "meanwhile"]
    assert sorted(parts, key=told.prompt.index) == parts
    assert "That was long." not in told.text


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_pins_survive_any_number_of_hand_offs_word_for_word(site):
    site.model.on(SUMMARY, SUMS_UP)
    first, fact = chat(site, "begin"), "수수료는  절대 음수가 될 수 없다.\n`fee >= 0`"
    site.member.ok("POST", f"/v1/conversations/{first['conversation_id']}/pins", {"text": fact})

    for round, engine in enumerate(["codex", "claude", "codex"]):
        assert hand_off(site, first, engine=engine)["outcome"] == "succeeded"
        reply(site, first, f"round {round}", kind="chat")
        told = site.model.asked(f"round {round}")[0]
        assert fact in told.prompt.partition("## Invariants")[2].partition("## History")[0]
        assert told.model.startswith("claude") == (engine == "claude")
    assert statuses(site, first) == ["handed_off"] * 3 + ["active"]


def test_a_failed_summary_is_tried_again_after_the_next_turn(site):
    site.model.on(SUMMARY, Fail(400))
    first = chat(site, fills_the_context(site, "fill, then fail"))
    (failed,) = site.member.items(
        "/v1/runs", conversation_id=first["conversation_id"], kind="handoff"
    )
    assert site.member.result(failed)["outcome"] == "failed"
    assert statuses(site, first) == ["active"]

    site.model.on(SUMMARY, SUMS_UP)
    reply(site, first, "fill, then fail", kind="chat")
    eventually(lambda: statuses(site, first) == ["handed_off", "active"])


@pytest.mark.both_databases
def test_a_crash_midway_leaves_one_active_session(site):
    site.model.on(SUMMARY, Hang())
    first = chat(site, fills_the_context(site, "fill, then crash"))
    eventually(lambda: statuses(site, first) == ["handing_off"])
    site.kill()
    site.start()

    eventually(lambda: statuses(site, first) == ["active"])


def test_a_hand_off_leaves_a_pending_card_alone(site):
    site.model.on(SUMMARY, SUMS_UP)
    run = site.member.run(edits(site, "card first"))

    assert hand_off(site, run)["outcome"] == "succeeded"
    assert site.lead.land(run)["commit"]


@pytest.mark.both_databases
def test_a_fork_has_the_files_and_a_recap_and_goes_its_own_way(site):
    source = site.member.run(edits(site, "before the fork"))
    fork = site.member.ok("POST", f"/v1/conversations/{source['conversation_id']}/fork")
    prompt = runs(site, "after the fork", "cat app.py; echo FEE = 9 > app.py")
    forked = site.member.start(prompt, conversation_id=fork["id"])

    assert "FEE = 2" in site.member.pending(forked)["details"]["summary"]
    assert "before the fork" in site.model.asked("after the fork")[0].prompt
    assert site.origin.read("wallet-api/app.py", site.lead.land(source)["commit"]) == "FEE = 2"


def called_back(site, home, marker, resume_required):
    callback = {"conversation_id": home["conversation_id"], "resume_required": resume_required}
    run = chat(site, plays(site, marker, Say(f"The answer to {marker}.")), callback=callback)
    return lambda: site.member.ok("GET", f"/v1/runs/{run['id']}/receipt")


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_a_callback_resumes_its_session_at_once(site):
    home = chat(site, "home one")
    receipt = called_back(site, home, "errand one", resume_required=True)

    eventually(lambda: receipt()["received_at"])
    (session,) = sessions(site, home)
    assert (receipt()["status"], receipt()["match"]) == ("received", True)
    assert receipt()["origin_session"] == receipt()["received_in_session"] == session["id"]
    assert "home one" in eventually(lambda: site.model.asked("The answer to errand one"))[0].text


@pytest.mark.both_databases
def test_otherwise_the_result_enters_the_next_turn_once(site):
    home = chat(site, "home two")
    receipt = called_back(site, home, "errand two", resume_required=False)
    assert (receipt()["status"], receipt()["received_at"]) == ("pending", None)

    for prompt in ("next turn", "turn after"):
        reply(site, home, prompt, kind="chat")

    assert receipt()["status"] == "received"
    assert "The answer to errand two" in site.model.asked("next turn")[0].prompt
    assert site.model.asked("turn after")[0].text.count("Its request: errand two") == 1


@pytest.mark.both_databases
def test_a_receipt_tells_a_successor_from_a_discontinuity(site):
    site.model.on(SUMMARY, SUMS_UP)
    handed, broken = chat(site, "home three"), chat(site, "home four")
    receipts = [called_back(site, home, "errand", False) for home in (handed, broken)]
    hand_off(site, handed)
    site.stop()
    shutil.rmtree(site.data / "runtime/conversations" / broken["conversation_id"] / "codex")
    site.start()

    for home in (handed, broken):
        reply(site, home, "any news", kind="chat")

    assert [(each()["status"], each()["match"]) for each in receipts] == [
        ("handed_off", False),
        ("discontinuity", False),
    ]


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_a_receipt_is_signed_though_the_turn_ends_before_that_is_saved(site):
    home = chat(site, "home five")
    receipt = called_back(site, home, "errand five", resume_required=False)
    site.model.on("hold the line", Say("Held."))
    same = {"kind": "chat", "conversation_id": home["conversation_id"]}
    site.stop()  # A cold engine leaves time to take the lock before the prompt goes in.
    site.start()
    run = site.member.start("hold the line", **same)
    eventually(lambda: state_of(site, run) != "queued")

    with plain_engine(site.database_url).connect() as conn:
        sqlite = conn.dialect.name == "sqlite"
        conn.exec_driver_sql("BEGIN IMMEDIATE" if sqlite else "SELECT * FROM write_lock FOR UPDATE")
        lines = site.data / "runtime/transcripts" / f"{run['id']}.ndjson"
        eventually(lambda: lines.exists() and "Held." in lines.read_text())
        # Steering is refused once the turn is over.
        steer = f"/v1/runs/{run['id']}/steer"
        eventually(lambda: site.member.post(steer, json={"text": "Go on."}).status_code == 409)

    assert site.member.result(run)["outcome"] == "succeeded"
    assert receipt()["status"] == "received"
