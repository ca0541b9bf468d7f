import pytest

from agent_runtime.demo.model import Run, Say, Write
from tests.support.repos import fake_secret
from tests.support.scripts import describes, edits, plays, reply

pytestmark = pytest.mark.scripted_engines

ONE, TWO = fake_secret(), fake_secret("glpat-", 24)


def waive(caller, suspect, **body):
    return caller.post(f"/v1/suspects/{suspect['id']}/waive", json=body)


@pytest.mark.both_databases
def test_an_approver_waives_each_finding_and_the_card_shows_that(site):
    steps = Write("fixture.py", f"A = '{ONE}'\nB = '{TWO}'\n"), describes("Add fixtures")
    propose = Run("echo 9 > ../kms-api/keys.py")
    blocked = site.member.run(plays(site, "adds fixtures", *steps, propose, Say("Added.")))
    first, second = blocked["result"]["suspects"]
    assert ONE not in str(blocked)
    assert waive(site.member, first).status_code == 403
    assert waive(site.outsider, first).status_code == 404

    half = waive(site.lead, first, reason="a sample").json()
    assert (half["remaining"], half["run"]) == ([second], None)
    assert waive(site.lead, first).json()["code"] == "already_waived"
    turns = len(site.model.requests)
    run = waive(site.admin, second).json()["run"]

    card = site.member.pending(run)["details"]
    assert (card["title"], card["summary"], len(card["offers"])) == ("Add fixtures", "Added.", 1)
    assert [(w["by"]["name"], w["reason"]) for w in card["waivers"]] == [
        ("lead", "a sample"),
        ("admin", None),
    ]
    assert ([a["name"] for a in card["authors"]], len(site.model.requests)) == (["member"], turns)
    assert len(site.lead.items("/v1/audit", run_id=blocked["id"], action="secret.waived")) == 2
    site.origin.commit({"README.md": "moved"})
    assert ONE in site.origin.read("wallet-api/fixture.py", site.lead.land(run)["commit"])

    elsewhere = reply(site, run, edits(site, "copies it", "copy.py", f"A = '{ONE}'\n"))
    assert elsewhere["result"]["outcome"] == "blocked"


def test_the_runtime_s_own_secret_is_never_waived(site):
    run = site.member.run(edits(site, "leaks", "leak.py", f"K = '{site.env['MODEL_KEY']}'\n"))
    (suspect,) = run["result"]["suspects"]

    assert (suspect["own"], waive(site.admin, suspect).json()["code"]) == (True, "own_secret")
