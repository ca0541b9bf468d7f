"""An edited config takes effect without a restart, or not at all."""

import json
import signal
import threading

import pytest

from agent_runtime.demo.model import Hold, Say, Write
from agent_runtime.features.search.store import BLOCK
from tests.support.checkouts import checkout_keys
from tests.support.runtime import CHANNEL, LEAD_ROLE, free_port
from tests.support.scripts import edits, hanging, plays, reply, runs
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines


def reload(site, changes):
    site.configure(changes)
    return site.admin.ok("POST", "/v1/reload")


def renamed(site, **more):
    project = site.config["projects"]["payments"] | more
    return {"projects": {"pay": project, "payments": None}}


@pytest.mark.real_engines
def test_sighup_applies_the_config_and_a_turn_in_progress_goes_on(install):
    site, go_on = install(), threading.Event()
    run = site.member.start(plays(site, "slow", Hold(go_on), Write("app.py", "FEE = 2\n")))
    eventually(lambda: site.model.asked("slow"))

    site.configure({"projects": {"payments": {"quorum": 2}}})
    site.process.send_signal(signal.SIGHUP)
    eventually(lambda: site.member.items("/v1/projects")[0]["quorum"] == 2)
    go_on.set()

    assert site.member.pending(run)["quorum"] == 2
    assert not any("paused" in each.prompt for each in site.model.requests)


@pytest.mark.real_engines
def test_a_new_key_reaches_a_warm_conversation_and_both_keys_stay_masked(install):
    site = install()
    first = site.member.run("hello", kind="chat")
    (site.folder / ".env").write_text("NEW_KEY=another-dummy-model-key\n")

    done = reload(site, {"engines": {"codex": {"api_key_env": "NEW_KEY"}}})

    assert set(done["changed"]) == {"engines.codex.api_key_env", "NEW_KEY"}
    said = Say(f"{site.env['MODEL_KEY']} another-dummy-model-key")
    assert "dummy" not in reply(site, first, plays(site, "again", said))["result"]["summary"]
    assert site.model.requests[-1].headers["authorization"] == "Bearer another-dummy-model-key"


def test_limits_roles_and_workers_apply_at_once(install):
    site = install(config={"limits": {"concurrent_runs": 1}})
    hanging(site, "takes the slot")
    waiting = site.member.start("waits", kind="chat")
    docs = {"writeAllowlist": ["**"], "env": {"WHO": "docs"}}

    reload(site, {"limits": {"concurrent_runs": 2}})
    assert site.member.result(waiting)["outcome"] == "succeeded"
    reload(site, {"projects": {"payments": {"workers": {"docs": docs}}}})
    asked = site.member.run(runs(site, "who", "echo I am $WHO"), worker="docs")
    assert "I am docs" in asked["result"]["summary"]
    reload(site, {"projects": {"payments": {"members": ["admin"]}}})
    assert site.member.items("/v1/projects") == []
    reload(site, {"limits": {"requests_per_minute": 1}})
    assert [site.lead.get("/v1/projects").status_code for _ in range(2)] == [200, 429]


def test_a_change_in_the_landing_queue_is_judged_by_the_new_rules(install):
    # The check is quick on the card's base, and endless once the branch has moved.
    checks = ["test ! -e ../moved || sleep 600"]
    site = install(project={"land": "merge", "workers": {"wallet-api": {"checks": checks}}})
    card = site.member.pending(run := site.member.start(edits(site, "fee")))
    head = site.origin.commit({"moved": "1"})
    site.lead.decide(card).raise_for_status()
    eventually(lambda: "sleep" in str(site.member.ok("GET", f"/v1/runs/{run['id']}")["progress"]))

    narrower = {"writeAllowlist": ["wallet-api/docs/**"]}
    reload(site, {"projects": {"payments": {"workers": {"wallet-api": narrower}}}})

    assert site.member.result(run)["outcome"] == "blocked"
    assert site.origin.head() == head


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"limits": {"concurent_runs": 2}}, "concurent_runs"),
        ({"projects": None}, "no project"),
        ({"secret_patterns": ["("]}, "secret pattern"),
        ({"engines": {"codex": {"api_key_env": "NOT_SET"}}}, "NOT_SET is not set"),
        ({"projects": {"b": {"repo": "x", "formerly": ["payments"]}}}, "formerly"),
        ({"projects": {"b": {"repo": "x", "workers": {"w": {"writeAllowlist": ["../*"]}}}}}, "../"),
    ],
)
def test_a_faulty_config_is_refused_whole(site, fault, named):
    good = site.config
    site.configure({"projects": {"payments": {"quorum": 3}}})
    site.configure(fault)
    refusal = site.admin.post("/v1/reload")
    site.config = good

    assert (refusal.status_code, refusal.json()["code"]) == (422, "bad_config")
    assert named in refusal.json()["detail"]
    assert [(p["name"], p["quorum"]) for p in site.admin.items("/v1/projects")] == [("payments", 1)]


def test_only_admins_reload(site):
    callers = site.lead, site.person("42", LEAD_ROLE)
    assert [each.post("/v1/reload").status_code for each in callers] == [403, 403]


def test_the_command_says_what_needs_a_restart(install):
    site = install()
    project = {"branch": "next", "quorum": 2}
    site.configure({"listen": f"127.0.0.1:{free_port()}", "projects": {"payments": project}})

    assert site.cli("reload").stdout.splitlines() == [
        "Applied the changes to projects.payments.quorum",
        "Only after a restart: listen, projects.payments.branch",
    ]
    assert site.member.items("/v1/projects")[0]["branch"] == "main"
    site.stop()
    stopped = site.cli("reload")
    assert (stopped.returncode, "No runtime answers" in stopped.stderr) == (2, True)


@pytest.mark.both_databases
def test_a_renamed_project_takes_its_work_along(site):
    good, lee = site.config, site.person("42", LEAD_ROLE)
    site.configure({})
    where = {"guild_id": "1", "channel_id": CHANNEL, "thread_id": "555"}
    run = lee.start(edits(site, "pineapple"), project=None, discord=where | {"message_id": "1"})
    card, busy = lee.pending(run), hanging(site, "busy", Write("busy.py", "1\n"))
    schedule = {"project": "payments", "prompt": "report", "kind": "chat", "cron": "0 9 1 1 *"}
    site.member.ok("POST", "/v1/schedules", schedule)
    site.member.run("a mango", kind="chat")
    for n in range(BLOCK):  # Enough entries for the search index to be written.
        asked = site.member.ok("POST", "/v1/approvals", {"project": "payments", "title": f"t{n}"})
        site.lead.decide(asked).raise_for_status()
    usage = site.admin.items("/v1/usage", project="payments")
    plays(site, "busy", Say("Went on."))

    assert reload(site, renamed(site, formerly=["payments"]))["stranded"] == []

    assert [f["path"] for f in site.member.pending(busy)["details"]["files"]] == [
        "wallet-api/busy.py"
    ]
    assert site.origin.read("wallet-api/app.py", lee.land(run)["commit"]) == "FEE = 2"
    more = lee.ok("POST", "/v1/runs", {"prompt": "more", "discord": where | {"message_id": "2"}})
    assert (more["project"], more["conversation_id"]) == ("pay", run["conversation_id"])
    assert site.member.items("/v1/schedules")[0]["request"]["project"] == "pay"
    assert site.member.items("/v1/search", q="mango")[0]["project"] == "pay"
    assert len(site.admin.items("/v1/usage", project="pay")) == len(usage) > 0
    audit = site.admin.items("/v1/audit", subject=card["id"], project="pay")
    assert {entry["project"] for entry in audit} == {"payments", "pay"}
    back = good["projects"]["payments"] | {"formerly": ["pay"]}
    reload(site, {"projects": {"pay": None, "payments": back}})
    site.config = good


def test_stranded_work_shows_in_doctor_and_joins_a_project_that_is_already_in_use(install):
    site = install()
    run = site.member.start(edits(site, "fee"))
    site.member.pending(run)
    cut = hanging(site, "cut", kind="chat")
    site.stop()
    site.configure(renamed(site))
    site.start().member.run("hello", project="pay", kind="chat")

    checks = json.loads(site.cli("doctor", "--json").stdout)["checks"]
    (found,) = [each for each in checks if "payments has stored work" in each["message"]]
    assert (found["status"], found["message"][-3:]) == ("failed", " 2.")
    assert 'formerly = ["payments"]' in found["remedy"]

    site.stop()
    plays(site, "cut", Say("Went on."))
    site.configure({"projects": {"pay": {"formerly": ["payments"]}}})
    assert site.start().member.result(cut)["summary"] == "Went on."
    assert site.origin.read("wallet-api/app.py", site.lead.land(run)["commit"]) == "FEE = 2"
    (usage,) = site.admin.items("/v1/usage", project="pay")
    assert usage["runs"] == 3


def test_a_rename_after_a_crash_keeps_the_files_of_the_turn(install):
    site = install()
    run = hanging(site, "crashes", Write("half.py", "1\n"))
    site.kill()
    site.configure(renamed(site, formerly=["payments"]))

    assert site.start().member.result(run)["changed_files"] == ["wallet-api/half.py"]
    assert "half.py" in site.member.get(f"/v1/runs/{run['id']}/diff").text


def test_a_reload_just_after_a_check_leaves_no_checkout_behind(install):
    site = install(project={"workers": {"wallet-api": {"checks": ["true"]}}})
    site.member.pending(site.member.start(plays(site, "checked", Write("app.py", "FEE = 2\n"))))

    reload(site, {"projects": {"payments": {"quorum": 2}}})

    eventually(lambda: not any("copy_" in str(key) for key in checkout_keys(site.data)))
