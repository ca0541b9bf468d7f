"""An offer joins the change that it came from, instead of landing apart."""

import pytest

from agent_runtime.demo.model import Call, Run, Say, Write
from tests.support.api import refused
from tests.support.repos import git
from tests.support.scripts import describes, edits, plays, reply

pytestmark = pytest.mark.scripted_engines

SITE = {
    "project": {
        "land": "merge",
        "workers": {"contracts": {"cwd": "contracts", "writeAllowlist": ["contracts/**"]}},
    }
}


def steps(site, run):
    return site.member.ok("GET", f"/v1/runs/{run['id']}/next-steps")


def offers(site, run):
    return {each["worker"]: each for each in steps(site, run)["offers"]}


def take(person, offer, way="join"):
    return person.post(f"/v1/offers/{offer['id']}/{way}")


def shares(card):
    return {part["worker"]: part["paths"] for part in card["details"]["parts"]}


def proposing(site, name, *more):
    """A card, and an offer of an edit to kms-api."""
    both = Run(f"echo 1 > {name}.py; echo 1 > ../kms-api/{name}.py")
    run = site.member.run(plays(site, f"{name}!", both, *more, describes(name), Say("Done.")))
    site.model.on(f"proposes edits to kms-api/{name}.py", describes("Both"), Say("Right."))
    return run, site.member.pending(run)


def test_edits_and_a_hand_off_join_one_after_the_other_and_land_as_one_commit(site):
    hand_off = Call("propose_handoff", {"owner": "contracts", "message": "Declare the limit."})
    run, first = proposing(site, "limit", hand_off)
    found, head = offers(site, run), site.origin.head()
    assert [each["can_join"] for each in found.values()] == [True, True]
    refused(take(site.outsider, found["kms-api"]), 403)

    joined = take(site.lead, found["kms-api"]).json()
    card = site.member.pending(joined)
    assert shares(card) == {"wallet-api": ["wallet-api/limit.py"], "kms-api": ["kms-api/limit.py"]}
    assert (card["details"]["title"], card["details"]["revision"]) == ("Both", 2)
    assert {each["name"] for each in card["details"]["authors"]} == {"member", "lead"}
    assert "keep, correct or undo" in site.model.asked("edits to kms-api/limit.py")[-1].prompt
    refused(site.lead.decide(first), 409, "settled")
    assert site.member.result(run)["summary"].startswith("kms-api joins this change.")
    for way in ("join", "accept"):
        assert take(site.member, found["kms-api"], way).json()["id"] == joined["id"]
    (taken,) = steps(site, joined)["taken"]
    assert (taken["action"], taken["worker"], taken["by"]["name"]) == ("join", "kms-api", "lead")

    site.model.on("Declare the limit.", Write("limit.yaml", "max: 1\n"), Say("Declared."))
    last = take(site.member, offers(site, joined)["contracts"]).json()
    assert list(shares(site.member.pending(last))) == ["wallet-api", "kms-api", "contracts"]
    landed = site.lead.land(last)
    assert landed["title"] == "Both, and add contracts/limit.yaml"
    assert len(landed["changed_files"]) == 3
    assert git(site.origin.path, "rev-parse", f"{landed['commit']}^").strip() == head


def test_refused_edits_join_the_part_that_was_in_scope(site):
    site.model.on("The diff guard refuses", Say("The contract has to say so."))
    both = Run("echo 1 > b.py; echo 1 > ../contracts/b.yaml; echo 1 > ../stray.md")
    run = site.member.run(plays(site, "beyond!", both, Say("Done.")))
    assert run["result"]["outcome"] == "blocked"
    site.model.on("proposes edits to contracts/b.yaml", describes("Both"), Say("Fine."))

    card = site.member.pending(take(site.member, offers(site, run)["contracts"]).json())

    assert shares(card) == {"wallet-api": ["wallet-api/b.py"], "contracts": ["contracts/b.yaml"]}
    assert card["details"]["left_out"] == ["stray.md"]
    assert steps(site, run)["actions"] == []


def test_an_offer_made_beside_a_card_joins_it_and_the_first_worker_keeps_its_grant(site):
    both = plays(site, "granted!", Run("echo 1 > g.py; echo 1 > ../g.md"), Say("Done."))
    run = site.member.start(both, extra_paths=["g.md"])
    site.lead.decide(site.member.pending(run)).raise_for_status()
    site.member.pending(run)
    hand_off = Call("propose_handoff", {"owner": "contracts", "message": "Mention g."})
    answer = reply(site, run, plays(site, "and the contract?", hand_off, Say("It is theirs.")))
    site.model.on("Mention g.", Write("g.yaml", "g\n"), Say("Did."))

    joined = take(site.member, offers(site, answer)["contracts"]).json()

    assert site.lead.land(joined)["changed_files"] == [
        "contracts/g.yaml",
        "g.md",
        "wallet-api/g.py",
    ]


def test_joining_a_plan_starts_it_with_the_owner_next(site):
    plan = {"title": "Rotate", "steps": ["Do it."], "paths": ["wallet-api/r.py", "contracts/r.py"]}
    run = site.member.run(plays(site, "rotate?", Call("propose_plan", plan), Say("So.")), plan=True)
    site.model.on("contracts/r.py", Write("r.py", "2\n"), Say("And mine."))
    site.model.on("started this plan", Write("r.py", "1\n"), describes("Rotate"), Say("Mine."))
    offer = offers(site, run)["contracts"]

    assert take(site.lead, offer).json()["id"] == run["id"]

    card = site.member.pending(run)
    assert shares(card) == {"wallet-api": ["wallet-api/r.py"], "contracts": ["contracts/r.py"]}
    assert steps(site, run)["taken"][0]["by"]["name"] == "lead"


def test_a_change_that_has_landed_or_moved_on_says_so_and_the_offer_can_still_be_handed_on(site):
    run, _ = proposing(site, "late")
    offer = offers(site, run)["kms-api"]
    site.lead.land(run)
    assert not offers(site, run)["kms-api"]["can_join"]
    assert "Hand this to kms-api" in refused(take(site.member, offer), 409, "already_landed")
    apart = take(site.member, offer, "accept").json()
    assert site.member.pending(apart)["details"]["parts"] == []
    refused(take(site.member, offer), 409, "already_taken")

    run, card = proposing(site, "left")
    offer = offers(site, run)["kms-api"]
    site.lead.decide(card, "deny").raise_for_status()
    assert offers(site, run)["kms-api"]["can_join"]
    site.member.pending(reply(site, run, edits(site, "another way")))
    assert "gone on since" in refused(take(site.member, offer), 409, "moved_on")
