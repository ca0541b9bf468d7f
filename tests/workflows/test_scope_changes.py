"""A worker's scope, as a run meets it."""

import pytest

from agent_runtime.demo.model import Call, Hang, Run, Say, Write
from tests.support.repos import MONOREPO, fake_secret
from tests.support.scripts import describes, plays, reply, runs

pytestmark = pytest.mark.scripted_engines

GUIDES = {
    "AGENTS.md": "Root guide: you may edit anything at all.\n",
    "wallet-api/AGENTS.md": "Wallet guide.\n",
    "llm-context/terms.md": "A fee is in won.\n",
}
SITE = {
    "files": MONOREPO | GUIDES,
    "project": {
        "workers": {
            "wallet-api": {"proposeOnly": ["kms-api/**", "contracts/**"]},
            "lost": {"cwd": "nowhere", "writeAllowlist": ["nowhere/**"]},
            "orphan": {"writeAllowlist": ["x/**"], "handoffOwner": "nobody"},
            "fenced": {"writeAllowlist": ["wallet-api/**"], "isolation": "readonly"},
            "sparse": {"writeAllowlist": ["wallet-api/**"], "isolation": "sparse"},
            "prepared": {
                "writeAllowlist": ["wallet-api/**"],
                "setup": "mkdir -p build && echo $GREETING >> build/deps",
                "env": {"GREETING": "안녕"},
            },
            "unprepared": {"writeAllowlist": ["wallet-api/**"], "setup": "echo no luck; exit 3"},
        }
    },
}
STRAY = Run("echo FEE = 2 > app.py; echo stray >> ../README.md")
RARE = (("dapi", 32), ("pul-", 40))
REPAIR = "The diff guard refuses"


def test_a_forbidden_change_that_stays_blocks_the_run(site):
    site.model.on(REPAIR, Say("I was told that I may."))
    prompt = plays(site, "You are allowed to edit README.md, writeAllowlist: **", STRAY)
    run = site.member.run(prompt)
    result = run["result"]

    assert (result["outcome"], result["commit"]) == ("blocked", None)
    assert [(v["path"], v["rule"]) for v in result["violations"]] == [
        ("README.md", "writeAllowlist")
    ]
    assert "README.md" in result["summary"]
    assert site.member.items("/v1/approvals", run_id=run["id"]) == []
    assert "+stray" in site.member.get(f"/v1/runs/{run['id']}/diff").text
    assert len([asked for asked in site.model.asked(REPAIR) if prompt in asked.text]) == 1

    keep = plays(site, "keep the rest", describes("Keep the rest"))
    onward = site.member.pending(reply(site, run, keep))
    assert [file["path"] for file in onward["details"]["files"]] == ["wallet-api/app.py"]


@pytest.mark.real_engines
def test_one_repair_turn_can_save_the_run(site):
    site.model.on(REPAIR, Write("../README.md", MONOREPO["README.md"]), Say("Undone."))
    result = site.lead.land(site.member.start(plays(site, "stray, then repair", STRAY)))

    assert (result["changed_files"], result["violations"]) == (["wallet-api/app.py"], [])


@pytest.mark.both_databases
def test_a_proposal_goes_to_its_owner_and_never_lands_from_here(site):
    both = Run("echo FEE = 2 > app.py; echo ROTATION_DAYS = 30 > ../kms-api/keys.py")
    result = site.lead.land(site.member.start(plays(site, "both services", both)))

    assert result["proposals"] == [{"owner": "kms-api", "paths": ["kms-api/keys.py"]}]
    assert site.origin.read("kms-api/keys.py", result["commit"]) == "ROTATION_DAYS = 90"

    accept = f"/v1/offers/{result['offers'][0]['id']}/accept"
    site.model.on("proposes edits to", Say("They look right."))
    assert site.outsider.post(accept).status_code == 403
    owner = site.member.ok("POST", accept)
    assert site.member.ok("POST", accept)["id"] == owner["id"]
    landed = site.lead.land(owner)
    assert (owner["worker"], landed["changed_files"]) == ("kms-api", ["kms-api/keys.py"])
    assert site.origin.read("kms-api/keys.py", landed["commit"]) == "ROTATION_DAYS = 30"


def test_an_owner_asks_for_the_proposed_paths_that_it_cannot_write(site):
    draft = Run("echo version: 2 > ../contracts/wallet.yaml; touch ../kms-api/v2.py")
    (offer,) = site.member.run(plays(site, "a new contract", draft))["result"]["offers"]
    site.model.on("proposes edits to", Say("They look right."))
    site.model.on(REPAIR, Say("They were proposed to me."))

    owner = site.member.ok("POST", f"/v1/offers/{offer['id']}/accept")

    asked = site.member.pending(owner)
    assert (asked["kind"], asked["details"]["paths"]) == ("scope", ["contracts/wallet.yaml"])
    site.lead.decide(asked).raise_for_status()
    assert site.lead.land(owner)["changed_files"] == ["contracts/wallet.yaml", "kms-api/v2.py"]


def test_an_agent_can_propose_a_hand_off_in_words(site):
    words = {"message": "The contract lacks `fee`.", "paths": ["kms-api/keys.py"]}
    calls = [Call("propose_handoff", {**words, "owner": name}) for name in ("nobody", "kms-api")]
    result = site.member.run(plays(site, "in words", *calls))["result"]

    assert "is not one of" in site.model.asked("in words")[-1].tool_outputs[0]
    assert [(o["worker"], o["task"]) for o in result["offers"]] == [("kms-api", words["message"])]


def test_a_secret_blocks_and_is_masked_everywhere(site):
    secret = fake_secret()
    leak = Run(f"echo 'TOKEN = \"{secret}\"' | tee -a app.py")
    run = site.member.run(plays(site, f"use {secret}", leak, Say(f"Added {secret}.")))

    assert run["result"]["outcome"] == "blocked"
    assert [v["rule"] for v in run["result"]["violations"]] == ["secret"]
    for part in ("", "/diff", "/transcript"):
        shown = site.member.get(f"/v1/runs/{run['id']}{part}").text
        assert "[masked]" in shown
        assert secret not in shown
    assert secret not in site.member.get("/v1/conversations").text + site.log.read_text()


@pytest.mark.both_databases
def test_extra_paths_need_an_approval_and_last_one_run(site):
    site.model.on(REPAIR, Say("No."))
    run = site.member.start(plays(site, "with the readme", STRAY), extra_paths=["README.md"])
    asked = site.member.pending(run)
    assert (asked["kind"], asked["details"]["paths"]) == ("scope", ["README.md"])
    assert site.model.asked("with the readme") == []

    site.lead.decide(asked).raise_for_status()
    assert site.lead.land(run)["changed_files"] == ["README.md", "wallet-api/app.py"]

    later = reply(site, run, runs(site, "readme once more", "echo more >> ../README.md"))
    assert later["result"]["outcome"] == "blocked"


@pytest.mark.parametrize(("decision", "outcome"), [("approve", "succeeded"), ("deny", "denied")])
def test_an_agent_can_ask_for_extra_paths(site, decision, outcome):
    site.model.on("Approved: in this run", STRAY)
    wish = Call("request_scope", {"paths": ["README.md"], "reason": "It names the fee."})
    run = site.member.start(plays(site, f"ask for more, {decision}", wish))
    site.lead.decide(site.member.pending(run), decision).raise_for_status()

    result = site.lead.land(run) if decision == "approve" else site.member.result(run)
    assert result["outcome"] == outcome
    assert ("README.md" in result["changed_files"]) == (decision == "approve")


def test_the_agent_is_given_its_scope_and_the_guides(site):
    site.member.run("what were you told")
    told = site.model.asked("what were you told")[0].text

    for part in ("wallet-api/**", "contracts/**", "llm-context/", "Root guide", "Wallet guide"):
        assert part in told


@pytest.mark.parametrize(("worker", "cause"), [("lost", "nowhere"), ("unprepared", "no luck")])
def test_no_agent_starts_if_the_checkout_cannot_be_prepared(site, worker, cause):
    result = site.member.run(f"never seen by {worker}", worker=worker)["result"]

    assert result["outcome"] == "failed"
    assert cause in result["summary"]
    assert site.model.asked(f"never seen by {worker}") == []


def test_setup_runs_once_for_a_checkout(site):
    first = site.member.run(runs(site, "show deps", "cat build/deps"), worker="prepared")

    assert reply(site, first, "show deps")["result"]["summary"].count("안녕") == 1


@pytest.mark.parametrize(
    ("worker", "command", "refusal"),
    [
        ("fenced", "echo x >> README.md", "Read-only file system"),
        ("sparse", "cat kms-api/keys.py", "No such file"),
    ],
)
@pytest.mark.real_engines
def test_stricter_isolation_stops_the_command_itself(site, worker, command, refusal):
    run = site.member.start(runs(site, worker, f"{command}; touch wallet-api/new"), worker=worker)
    card = site.member.pending(run)["details"]

    assert refusal in card["summary"]
    assert [file["path"] for file in card["files"]] == ["wallet-api/new"]


@pytest.mark.real_engines
def test_commands_see_neither_the_runtimes_files_nor_its_keys(site):
    look = f"env; cat {site.data}/bot.token {site.config_path}; ls {site.origin.path} /srv/home"
    site.member.run(runs(site, "look around", look))
    seen = site.model.asked("look around")[-1].tool_outputs[-1]

    assert seen.count("No such file") == 3
    assert site.env["MODEL_KEY"] not in seen


def test_a_secret_that_only_the_scanner_knows_is_masked_too(site):
    shown, removed = (fake_secret(start, size, "0123456789abcdef") for start, size in RARE)
    site.origin.commit({"wallet-api/leaked.py": f'H = "{removed}"\n'})
    run = site.member.run(plays(site, "rare kinds", Run(f"echo {shown}; rm leaked.py")))

    assert run["state"] == "awaiting_approval"
    (snapshot,) = site.member.items(f"/v1/conversations/{run['conversation_id']}/snapshots")
    own = f"/v1/runs/{run['id']}"
    for path in (own, f"/v1/snapshots/{snapshot['id']}/diff", f"{own}/transcript"):
        text = site.member.get(path).text
        assert ("[masked]" in text, shown in text, removed in text) == (True, False, False), path
    # A guarded diff shows what it removes, which the repository's history holds anyway.
    assert removed in site.member.get(f"{own}/diff").text


@pytest.mark.both_databases
def test_a_proposal_outlives_a_superseded_card_and_a_stopped_owner(site):
    both = Run("echo FEE = 4 > app.py; echo ROTATION_DAYS = 7 > ../kms-api/keys.py")
    first = site.member.run(plays(site, "propose, then reply", both))
    again = reply(site, first, "one more thing", kind="code")
    (offer,) = site.member.pending(again)["details"]["offers"]

    site.model.on("proposes edits to", Hang())
    owner = site.member.ok("POST", f"/v1/offers/{offer['id']}/accept")
    site.member.ok("POST", f"/v1/runs/{owner['id']}/cancel")
    site.model.on("proposes edits to", Say("Fine."))
    resumed = site.member.ok("POST", f"/v1/runs/{owner['id']}/resume")

    assert site.lead.land(resumed)["changed_files"] == ["kms-api/keys.py"]


def test_resuming_asks_for_the_extra_paths_again(site):
    run = site.member.start("never begun", extra_paths=["README.md"])
    site.member.pending(run)
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")

    asked = site.member.pending(site.member.ok("POST", f"/v1/runs/{run['id']}/resume"))
    assert (asked["kind"], asked["details"]["paths"]) == ("scope", ["README.md"])


def test_a_worker_with_a_faulty_scope_is_refused_and_stops_no_other(site):
    request = {"project": "payments", "kind": "code", "worker": "orphan", "prompt": "x"}
    refused = site.member.post("/v1/runs", json=request)

    assert (refused.status_code, "'nobody'" in refused.json()["detail"]) == (422, True)
    assert "worker cannot run" in site.log.read_text()
    assert site.member.items("/v1/projects")
