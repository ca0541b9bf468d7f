"""The ways on from a blocked run, and what is left of them afterwards."""

import httpx
import pytest

from agent_runtime.demo.model import Run, Say, Write
from tests.support.repos import fake_secret
from tests.support.scripts import describes, plays, reply

pytestmark = pytest.mark.scripted_engines

WORKERS = {
    "wallet-api": {"proposeOnly": []},
    "kms-api": {"writeAllowlist": ["kms-api/**", "contracts/**"]},
}
SITE = {"project": {"workers": WORKERS}}
REPAIR = "The diff guard refuses"
ALL_THREE = "echo FEE = 2 > app.py; echo stray >> ../README.md; echo v2 > ../contracts/new.yaml"


def blocked(site, prompt, command=ALL_THREE):
    site.model.on(REPAIR, Say("The README names the fee."))
    run = site.member.run(plays(site, prompt, Run(command), Say("Changed it all.")))
    assert run["result"]["outcome"] == "blocked"
    return run


def steps(site, run):
    return site.member.ok("GET", f"/v1/runs/{run['id']}/next-steps")


def take(person, run, way):
    return person.ok("POST", f"/v1/runs/{run['id']}/{way}")


def refusal(person, path):
    refused = person.post(path)
    return refused.status_code, refused.json()["code"]


def paths_of(card):
    return [file["path"] for file in card["details"]["files"]]


@pytest.mark.both_databases
def test_the_part_in_scope_lands_and_the_rest_goes_to_its_owner(site):
    run = blocked(site, "three files")
    first = steps(site, run)
    (offer,) = first["offers"]
    assert run["result"]["reply"].endswith("The README names the fee.")
    assert first["actions"] == ["land_in_scope", "request_paths"]
    assert (first["in_scope"], offer["paths"]) == (["wallet-api/app.py"], ["contracts/new.yaml"])
    edit = site.member.get(f"/v1/offers/{offer['id']}/diff").text
    assert ("+v2" in edit, "FEE" in edit, "stray" in edit) == (True, False, False)
    assert site.outsider.get(f"/v1/offers/{offer['id']}/diff").status_code == 404
    assert site.outsider.post(f"/v1/runs/{run['id']}/land-in-scope").status_code == 404

    part = take(site.lead, run, "land-in-scope")
    card = site.member.pending(part)
    assert paths_of(card) == ["wallet-api/app.py"]
    assert {each["name"] for each in card["details"]["authors"]} == {"member", "lead"}
    assert card["details"]["left_out"] == ["README.md", "contracts/new.yaml"]
    url = site.member.ok("GET", f"/v1/runs/{part['id']}/link")["url"]
    assert "README.md" in httpx.get(url, trust_env=False).text.partition("Partial change")[2][:200]
    assert take(site.member, run, "land-in-scope")["id"] == part["id"]
    assert refusal(site.member, f"/v1/runs/{run['id']}/request-paths") == (409, "moved_on")

    site.model.on("proposes edits to", Say("They look right."))
    owner = site.member.ok("POST", f"/v1/offers/{offer['id']}/accept")
    assert paths_of(site.member.pending(owner)) == ["contracts/new.yaml"]
    assert "git diff" in site.model.asked("proposes edits to")[-1].prompt
    assert "git diff" not in owner["prompt"] + offer["task"]
    last = steps(site, run)
    assert (last["actions"], last["offers"], steps(site, part)["offers"]) == ([], [], [])
    assert [each["action"] for each in last["taken"]] == ["land_in_scope", "accept"]


def test_granted_paths_bring_the_refused_edits_back(site):
    run = blocked(site, "all of it")
    (offer,) = steps(site, run)["offers"]

    whole = take(site.member, run, "request-paths")
    asked = site.member.pending(whole)
    assert asked["details"]["paths"] == ["README.md", "contracts/new.yaml"]
    assert asked["details"]["reason"] == "The README names the fee."
    assert refusal(site.member, f"/v1/offers/{offer['id']}/accept") == (409, "moved_on")
    site.lead.decide(asked).raise_for_status()

    card = site.member.pending(whole)
    assert paths_of(card) == ["README.md", "contracts/new.yaml", "wallet-api/app.py"]
    assert card["details"]["left_out"] == []
    assert (card["details"]["offers"], steps(site, run)["offers"]) == ([], [])


def test_denied_paths_leave_the_other_ways_open_and_handed_ones_are_not_asked_for(site):
    run = blocked(site, "some of it")
    site.model.on("proposes edits to", Say("Fine."))
    site.member.ok("POST", f"/v1/offers/{steps(site, run)['offers'][0]['id']}/accept")

    asked = site.member.pending(take(site.member, run, "request-paths"))
    assert (asked["details"]["paths"], steps(site, run)["actions"]) == (["README.md"], [])
    site.lead.decide(asked, "deny").raise_for_status()

    assert steps(site, run)["actions"] == ["land_in_scope"]


def answer_to(site, run, question):
    result = reply(site, run, plays(site, question, Say("Because.")))["result"]
    return result["outcome"], result["summary"], result["changed_files"]


def test_questions_leave_the_ways_on_and_the_scope_card(site):
    run = blocked(site, "to be asked about")
    before = steps(site, run)
    assert answer_to(site, run, "why blocked?") == ("succeeded", "Because.", [])
    assert steps(site, run) == before

    whole = take(site.member, run, "request-paths")
    asked = site.member.pending(whole)
    assert answer_to(site, run, "why those paths?") == ("succeeded", "Because.", [])
    site.lead.decide(asked).raise_for_status()
    card = site.member.pending(whole)
    assert paths_of(card) == ["README.md", "contracts/new.yaml", "wallet-api/app.py"]


def test_a_reply_can_have_the_part_in_scope_put_up_instead(site):
    run = blocked(site, "to be cut down")
    asking = take(site.member, run, "request-paths")
    site.member.pending(asking)

    prompt = plays(site, "just land that part", describes("Raise the fee"), Say("Here."))
    part = site.lead.run(prompt, conversation_id=run["conversation_id"], kind=None, worker=None)

    card = site.member.pending(part)
    assert paths_of(card) == ["wallet-api/app.py"]
    assert {each["name"] for each in card["details"]["authors"]} == {"member", "lead"}
    assert card["details"]["left_out"] == ["README.md", "contracts/new.yaml"]
    assert site.member.result(asking)["outcome"] == "superseded"
    assert steps(site, run)["actions"] == []


def test_a_later_turns_card_names_what_was_left_out_until_the_change_lands(site):
    run = blocked(site, "to be edited further")
    later = reply(site, run, plays(site, "add a file", Write("later.py", "")))
    assert site.member.pending(later)["details"]["left_out"] == ["README.md", "contracts/new.yaml"]

    site.lead.land(later)
    another = reply(site, run, plays(site, "another change", Write("another.py", "")))
    assert site.member.pending(another)["details"]["left_out"] == []


def test_a_way_is_offered_only_where_it_can_work(site):
    nothing_in_scope = blocked(site, "only the readme", "echo stray >> ../README.md")
    assert steps(site, nothing_in_scope)["actions"] == ["request_paths"]
    route = f"/v1/runs/{nothing_in_scope['id']}"
    for way in ("land-in-scope", "repair", "reassign"):
        assert refusal(site.member, f"{route}/{way}") == (409, "not_possible")

    reply(site, nothing_in_scope, plays(site, "something else", Write("new.py", "")))
    after = steps(site, nothing_in_scope)
    assert (after["actions"], after["moved_on"]) == ([], True)
    assert refusal(site.member, f"{route}/request-paths") == (409, "moved_on")

    for name, edit in {"link": "ln -s /etc/passwd link", "glob": "touch '../*'"}.items():
        run = blocked(site, f"a {name}", f"echo FEE = 3 > app.py; {edit}")
        assert steps(site, run)["actions"] == ["land_in_scope"], name


def test_a_secret_can_be_taken_out_but_not_landed_around(site):
    run = blocked(site, "a key", f"echo 'TOKEN = \"{fake_secret()}\"' >> app.py; {ALL_THREE[23:]}")
    assert (steps(site, run)["actions"], steps(site, run)["offers"]) == (["repair"], [])

    site.model.on("put right what stopped", Write("app.py", "FEE = 5\n"))
    assert paths_of(site.member.pending(take(site.member, run, "repair"))) == ["wallet-api/app.py"]


def test_an_unresolved_conflict_goes_back_to_its_worker(site):
    site.origin.commit({"wallet-api/clash.py": "A = 0\n"})
    first = site.member.run(plays(site, "clash", Write("clash.py", "A = 1\n")))
    site.origin.commit({"wallet-api/clash.py": "A = 2\n"})
    site.model.on(REPAIR, Say("I cannot choose."))
    run = reply(site, first, plays(site, "go on regardless", Write("other.py", "")))
    assert steps(site, run)["actions"] == ["repair"]

    site.model.on("put right what stopped", Write("clash.py", "A = 3\n"))
    landed = site.lead.land(take(site.member, run, "repair"))
    assert site.origin.read("wallet-api/clash.py", landed["commit"]) == "A = 3"


def test_a_form_is_refused_as_its_action_would_be(site):
    card = site.member.pending(site.member.start(plays(site, "a card", Write("form.py", ""))))

    def statuses(person):
        actions = ("deny", "edit", "request-changes")
        return [person.get(f"/v1/permissions/{each}/{card['id']}").status_code for each in actions]

    assert statuses(site.lead) == [204, 204, 204]
    assert statuses(site.member) == [403, 204, 204]
    assert statuses(site.outsider) == [403, 404, 403]
    site.lead.decide(card, "deny").raise_for_status()
    assert statuses(site.lead) == [409, 409, 409]


def test_a_rollback_that_conflicts_can_be_resolved_with_a_click(site):
    site.origin.commit({"wallet-api/back.py": "A = 0\n"})
    first = site.member.run(plays(site, "to go back to", Write("back.py", "A = 1\n")))
    (snapshot,) = site.member.items(f"/v1/conversations/{first['conversation_id']}/snapshots")
    site.origin.commit({"wallet-api/back.py": "A = 2\n"})
    run = site.member.ok("POST", f"/v1/snapshots/{snapshot['id']}/restore")
    assert site.member.result(run)["code"] == "restored_conflict"

    site.model.on("put right what stopped", Write("back.py", "A = 3\n"))
    assert paths_of(site.member.pending(take(site.member, run, "repair"))) == ["wallet-api/back.py"]
