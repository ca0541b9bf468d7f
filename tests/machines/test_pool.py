"""Runs on real machines, placed by a real Temporal."""

import signal
import threading
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from agent_runtime.core.errors import ConfigError
from agent_runtime.demo.model import Ask, Call, Hang, Hold, Run, Say, Write
from agent_runtime.execution.placing import EDITS_LOST, MOVED
from agent_runtime.machines.members import Status
from agent_runtime.machines.remote import link
from agent_runtime.machines.remote.daemon import Daemon
from tests.support.api import ask, listening, through
from tests.support.repos import git
from tests.support.runtime import Client, installed
from tests.support.scripts import describes, edits, hanging, plays, question_of, reply, runs
from tests.support.temporal import MISSING, PROGRAM, Temporal
from tests.support.waiting import eventually

pytestmark = [pytest.mark.scripted_engines, pytest.mark.skipif(not PROGRAM, reason=MISSING)]

FORGE_TOKEN = "only-the-runtime-may-push"
# The check waits for as long as the folder that its machine mounts has this file.
WAITS = "while [ -e {gate}/closed ]; do sleep 0.05; done; ! grep -q wrong app.py"


@pytest.fixture(scope="module")
def pool(temporal, tmp_path_factory):
    gate = tmp_path_factory.mktemp("gate")
    workers = {
        "wallet-api": {"checks": [WAITS.format(gate=gate)], "mounts": [str(gate)]},
        "kms-api": {"runs_on": ["hsm"]},
        "pusher": {
            "writeAllowlist": ["contracts/**"],
            "setup": "true",
            "setup_secrets": ["GITHUB_TOKEN"],
        },
    }
    config = {"machines": {"temporal": temporal.address, "local": False, "lost_seconds": 6}}
    settings = {"config": config, "project": {"workers": workers, "land": "merge"}}
    folder = tmp_path_factory.mktemp("pool")
    with installed(folder, env={"GITHUB_TOKEN": FORGE_TOKEN}, **settings) as site:
        site.gate = gate / "closed"
        for name in ("one", "two"):
            site.machine(name, slots=1)
        yield site


@pytest.fixture
def site(pool):
    """Both machines are up, whatever the last test did to them."""
    pool.gate.unlink(missing_ok=True)
    for machine in (pool.machines["one"], pool.machines["two"]):
        if not machine.process or machine.process.poll() is not None:
            machine.start()
    return pool


def now(site, run):
    return site.admin.ok("GET", f"/v1/runs/{run['id']}")


def says(site, run, text):
    eventually(lambda: any(text in line for line in now(site, run)["progress"]))


def transcript(site, run):
    return site.admin.get(f"/v1/runs/{run['id']}/transcript").text


def moves(site, run):
    """What the thread has been told of its machines and its sessions."""
    with listening(site.admin, after=0) as stream:
        events = through(stream, ask(site.admin))
    own = (each["data"] for each in events if each["conversation_id"] == run["conversation_id"])
    told = (data for data in own if data.get("code") in ("machine", "fresh_session"))
    return [data.get("text", data["code"]) for data in told]


def checker_of(site, run, times=1):
    """The machine on which the run's check is waiting."""
    eventually(lambda: transcript(site, run).count('"machine.checks_on"') >= times)
    says(site, run, "$ while")
    named = transcript(site, run).rpartition("runs on the machine ")[2]
    return site.machines[named.partition(".")[0]]


def test_a_change_is_made_checked_and_landed_and_its_conversation_stays(site, temporal):
    steps = Write("app.py", "FEE = 'marker-in-code'\n"), describes("Fee"), Say("Done.")
    run = site.member.start(plays(site, "marker-in-prompt", *steps))
    result = site.lead.land(run)
    later = [reply(site, run, runs(site, f"look {n}", "cat app.py")) for n in range(3)]

    assert (result["outcome"], result["verdict"]) == ("succeeded", "pass")
    assert "marker-in-code" in site.origin.read("wallet-api/app.py")
    assert {each["machine"] for each in later} == {now(site, run)["machine"]} < {"one", "two"}
    assert all("marker-in-code" in each["result"]["summary"] for each in later)
    assert not list((site.data / "runtime/checkouts").iterdir())
    history = b"".join(file.read_bytes() for file in temporal.folder.glob("temporal.db*"))
    assert b"tkt_" in history
    assert [w for w in (b"marker-in", b"dummy-model", b"wallet", b"payments") if w in history] == []


def test_more_runs_than_slots_all_get_their_checks(site):
    """Each rests its own slot for its check, or two would hold both slots for good."""
    started = [site.member.start(edits(site, f"crowd {n}", content=f"N = {n}\n")) for n in range(4)]

    assert all(site.lead.pending(run)["kind"] == "land" for run in started)
    assert {now(site, run)["machine"] for run in started} == {"one", "two"}


def test_people_decide_answer_steer_and_stop_as_they_do_locally(site):
    held = threading.Event()
    steps = Run("git push --force"), Ask("Which?"), Write("app.py", "X = 1\n"), Hold(held), Say("")
    run = site.member.start(plays(site, "attended", *steps))
    site.lead.decide(site.lead.pending(run), "deny", reason="Not here.").raise_for_status()
    eventually(lambda: now(site, run)["state"] == "awaiting_input")
    asked = question_of(site, run)["id"]
    site.member.ok("POST", f"/v1/questions/{asked}/answer", {"answers": ["The blue one"]})
    says(site, run, "app.py")
    site.member.ok("POST", f"/v1/runs/{run['id']}/steer", {"text": "Hurry."})
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")
    result = site.member.result(run)
    held.set()

    heard = "\n".join(site.model.asked("attended")[-1].tool_outputs)
    assert ("Not here." in heard, "The blue one" in heard) == (True, True)
    assert (result["outcome"], result["changed_files"]) == ("cancelled", ["wallet-api/app.py"])


def test_a_run_waits_for_its_labels_says_so_and_holds_no_other_up(site):
    run = site.member.start(edits(site, "needs hsm", "keys.py"), worker="kms-api")
    says(site, run, "the labels hsm")
    assert site.member.run(plays(site, "meanwhile", Say("Hi.")), kind="chat")["result"]

    vault = site.machine("vault", labels=["hsm", "big"]).start()
    site.lead.pending(run)
    vault.stop()

    assert (now(site, run)["machine"], vault.process.poll()) == ("vault", 0)


def test_a_run_that_waits_for_a_mistyped_label_goes_on_once_that_is_corrected(site):
    def runs_on(*labels):
        site.configure({"projects": {"payments": {"workers": {"kms-api": {"runs_on": labels}}}}})
        site.admin.ok("POST", "/v1/reload")

    run = site.member.start(plays(site, "mistyped", Say("Placed.")), worker="kms-api")
    says(site, run, "the labels hsm")
    runs_on()
    result = site.member.result(run)
    runs_on("hsm")

    assert result["summary"] == "Placed."


def test_a_machine_that_comes_back_late_changes_nothing_and_the_thread_goes_on(site):
    first = site.member.start(edits(site, "kept edit", "kept.py", "KEPT = 1\n"))
    site.lead.pending(first)
    lost, held = site.machines[now(site, first)["machine"]], threading.Event()
    steps = Write("gone.py", "GONE = 1\n"), Hold(held), Write("late.py", "LATE = 1\n"), Say("Late.")
    fields = {"conversation_id": first["conversation_id"], "kind": None, "worker": None}
    run = site.member.start(plays(site, "cut short", *steps), **fields)
    eventually(lambda: len(site.model.asked("cut short")) == 2)

    joins = lost.joins()
    lost.process.send_signal(signal.SIGSTOP)
    with ExitStack() as thaw:
        thaw.callback(lost.process.send_signal, signal.SIGCONT)
        result = site.member.result(run)
        held.set()
        after = reply(site, first, runs(site, "what is left", "ls"))
    eventually(lambda: lost.joins() > joins)
    again = reply(site, first, runs(site, "and now", "ls"))

    assert (result["outcome"], result["code"]) == ("crashed", "machine_lost")
    assert now(site, run)["result"] == result
    assert after["machine"] == again["machine"] != lost.name
    for listing in (after["result"]["summary"], again["result"]["summary"]):
        assert [name in listing for name in ("kept.py", "gone.py", "late.py")] == [1, 0, 0]
    assert EDITS_LOST in site.model.asked("what is left")[0].prompt
    assert MOVED in site.model.asked("what is left")[0].prompt
    (told,) = moves(site, first)
    assert told.startswith(f"The machine {lost.name} ")
    assert "from a summary" in told


def test_resuming_a_lost_reply_leaves_the_card_that_it_asked_about(site):
    first = site.member.start(edits(site, "on a card", "card.py"))
    card = site.lead.pending(first)
    fields = {"conversation_id": first["conversation_id"], "kind": None, "worker": None}
    asking = hanging(site, "why so", **fields)
    lost = site.machines[now(site, first)["machine"]]
    lost.kill()
    assert site.member.result(asking)["code"] == "machine_lost"
    lost.start()
    plays(site, "why so", Say("Because."))
    resumed = site.member.ok("POST", f"/v1/runs/{asking['id']}/resume")

    assert site.member.result(resumed)["summary"] == "Because."
    assert site.lead.pending(first)["id"] == card["id"]


def test_a_stop_that_a_frozen_machine_misses_is_told_and_a_hand_off_moves(site):
    run = hanging(site, "frozen", Write("frozen.py", "F = 1\n"))
    says(site, run, "frozen.py")
    frozen = site.machines[now(site, run)["machine"]]
    frozen.process.send_signal(signal.SIGSTOP)
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")
    frozen.kill()
    assert site.member.result(run)["outcome"] == "cancelled"

    site.admin.ok("POST", f"/v1/machines/{frozen.name}/drain")
    handoff = site.member.ok("POST", f"/v1/conversations/{run['conversation_id']}/handoff")
    handed = site.member.result(handoff)
    site.admin.ok("POST", f"/v1/machines/{frozen.name}/undrain")
    reply(site, run, plays(site, "thawed", Say("Hi.")))

    assert handed["outcome"] == "succeeded"
    assert EDITS_LOST in site.model.asked("thawed")[0].prompt


def test_a_check_whose_machine_is_killed_runs_again_and_the_turn_does_not(site):
    site.gate.touch()
    run = site.member.start(
        plays(site, "once", Write("app.py", "O = 1\n"), describes("O"), Say(""))
    )
    killed = checker_of(site, run)
    killed.kill()
    killed.start()
    checker_of(site, run, times=2)
    says(site, run, f"{killed.name} was lost, so this part starts again")
    site.gate.unlink()

    assert site.lead.pending(run)["details"]["verdict"] == "pass"
    assert len(site.model.asked("once")) == 3


def test_a_check_that_loses_its_machine_fails_the_leads_tool_and_not_its_turn(site):
    made = site.member.start(edits(site, "to verify", "verified.py"))
    site.lead.decide(site.lead.pending(made), "deny").raise_for_status()
    site.member.result(made)
    site.gate.touch()
    held, verify = threading.Event(), Call("verify_run", {"run_id": made["id"]})
    run = site.member.start(plays(site, "is it so", Hold(held), verify, Say("Unsure.")), kind=None)
    own = eventually(lambda: now(site, run)["machine"])
    site.admin.ok("POST", f"/v1/machines/{own}/drain")  # So that the check goes to the other.
    held.set()
    (killed := checker_of(site, run)).kill()
    result = site.member.result(run)
    site.admin.ok("POST", f"/v1/machines/{own}/undrain")

    assert (result["outcome"], result["summary"]) == ("succeeded", "Unsure.")
    assert f"{killed.name} was lost" in site.model.asked("is it so")[-1].tool_outputs[0]


def test_a_check_that_keeps_losing_its_machine_ends_its_run_and_keeps_the_edits(site):
    site.gate.touch()
    run = site.member.start(edits(site, "poison", "poison.py"))
    for times in (1, 2, 3):
        killed = checker_of(site, run, times)
        killed.kill()
        killed.start()
    result = site.member.result(run)

    assert (result["code"], result["resumable"]) == ("machine_lost", True)
    assert result["changed_files"] == ["wallet-api/poison.py"]


def test_a_machine_that_is_told_to_stop_finishes_its_turn_and_takes_no_other(site):
    held = threading.Event()
    run = site.member.start(plays(site, "draining", Hold(held), Say("Whole.")), kind="chat")
    leaving = site.machines[eventually(lambda: now(site, run)["machine"])]
    leaving.process.send_signal(signal.SIGTERM)
    eventually(lambda: '"draining"' in leaving.log.read_text())
    other = site.member.run(plays(site, "elsewhere", Say("Hi.")), kind="chat")
    held.set()

    assert site.member.result(run)["summary"] == "Whole."
    assert leaving.process.wait(60) == 0
    assert reply(site, run, plays(site, "moved", Say("Hi.")))["machine"] == other["machine"]
    assert other["machine"] != leaving.name


def test_a_restart_of_the_runtime_keeps_a_turns_edits_and_its_machine(site):
    run = hanging(site, "paused", Write("half.py", "HALF = 1\n"))
    before = eventually(lambda: now(site, run)["machine"])
    site.stop()
    plays(site, "paused", describes("Half"), Say("Done."))
    site.start()

    assert site.lead.pending(run)["kind"] == "land"
    assert "+HALF = 1" in site.member.get(f"/v1/runs/{run['id']}/diff").text
    assert (now(site, run)["machine"], moves(site, run)) == (before, [])


def test_a_crash_of_the_runtime_says_that_a_remote_turns_edits_are_gone(site):
    run = hanging(site, "crashing", Write("unsent.py", "UNSENT = 1\n"))
    says(site, run, "unsent.py")
    site.kill()
    site.start()
    result = site.member.result(run)
    after = reply(site, run, runs(site, "after the crash", "ls"))

    assert (result["code"], "edits are gone" in result["summary"]) == ("runtime_stopped", True)
    assert "app.py" in after["result"]["summary"]
    assert "unsent.py" not in after["result"]["summary"]
    assert EDITS_LOST in site.model.asked("after the crash")[0].prompt


def test_a_machine_never_gets_what_pushes_even_if_a_worker_names_it(site):
    run = site.member.run(plays(site, "wants the token", Say("Hi.")), worker="pusher")

    assert "GITHUB_TOKEN is not set" in run["result"]["summary"]


def test_a_machines_token_opens_only_the_link_and_only_until_it_is_revoked(site):
    extra = site.machine("extra").start()
    with Client(site.url, extra.env["SIMDEONG_TOKEN"]) as client:
        paths = ("/v1/runs", "/v1/projects", "/v1/events", "/openapi.json", "/metrics")
        assert {client.get(path).status_code for path in paths} == {403}
    site.admin.ok("DELETE", "/v1/tokens/extra")
    assert extra.process.wait(60) == 2

    extra.env["SIMDEONG_TOKEN"] = site.admin.token
    assert extra.launch().process.wait(60) == 2
    remedy = "Make one with `simdeong token create NAME --machine`."
    assert f"revoked. {remedy}" in (log := extra.log.read_text())
    assert f"not a machine's. {remedy}" in log


@pytest.mark.parametrize("url", ["host:8770", "http://host:87o0", "http://[::1", "http://a..b"])
def test_a_machine_refuses_an_address_that_it_could_never_dial(url):
    with pytest.raises(ConfigError, match="SIMDEONG_URL must be"):
        Daemon(None, url, "token", Status(slots=1))


def test_a_machine_of_another_release_is_told_so_and_may_try_again(site):
    token = site.machine("older").env["SIMDEONG_TOKEN"]
    headers = {"Authorization": f"Bearer {token}", link.RELEASE_HEADER: "0" * 12}
    address = site.url.replace("http", "ws") + link.PATH
    with (
        connect(address, additional_headers=headers, proxy=None) as socket,
        pytest.raises(ConnectionClosed, match="another release") as closed,
    ):
        socket.recv()

    assert closed.value.rcvd.code != link.REFUSED


def test_a_landing_that_keeps_losing_its_machine_keeps_its_approval_and_its_trailer(site):
    run = site.member.start(edits(site, "unlucky", "unlucky.py"))
    card = site.lead.pending(run)
    site.origin.commit({"moved.txt": "The base has moved, so the queue checks again.\n"})
    site.gate.touch()
    site.lead.decide(card).raise_for_status()
    for times in (2, 3, 4):
        killed = checker_of(site, run, times)
        killed.kill()
        killed.start()
    assert site.member.result(run)["code"] == "machine_lost"
    site.gate.unlink()

    resumed = site.member.ok("POST", f"/v1/runs/{run['id']}/resume")

    assert site.member.wait(resumed)["result"]["commit"] == site.origin.head()
    assert git(site.origin.path, "log", "-1", "--format=%B").endswith(f"Run: {run['id']}")


def test_work_outlives_temporal_and_new_work_waits_for_it(install, tmp_path):
    with Temporal(tmp_path) as own:
        site = install()
        earlier = site.member.run(plays(site, "before the pool", Say("Hi.")), kind="chat")
        site.stop()
        site.configure({"machines": {"temporal": own.address}})
        site.start()
        held = threading.Event()
        fields = {"conversation_id": earlier["conversation_id"], "kind": "chat"}
        running = site.member.start(plays(site, "in flight", Hold(held), Say("Whole.")), **fields)
        eventually(lambda: site.model.asked("in flight"))

        own.kill()
        waiting = site.member.start(plays(site, "queued", Say("At last.")), kind="chat")
        says(site, waiting, "Waiting for Temporal")
        held.set()
        assert site.member.result(running)["summary"] == "Whole."
        for file in own.folder.glob("temporal.db*"):
            file.unlink()
        own.start()

        assert site.member.result(waiting)["summary"] == "At last."
        assert (now(site, running)["machine"], moves(site, earlier)) == ("local", [])
        own.kill()
        site.stop()
        assert site.process.poll() == 0


def test_a_run_with_no_machine_says_so_and_can_be_stopped(install, temporal):
    site = install(config={"machines": {"temporal": temporal.address, "local": False}})
    run = site.member.start(plays(site, "nobody home", Hang()))
    says(site, run, "none is taking work")
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")

    assert site.member.result(run)["outcome"] == "cancelled"
    assert not site.model.asked("nobody home")
