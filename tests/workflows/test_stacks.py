"""A branch carries only what its cards showed."""

import pytest

from agent_runtime.demo.model import Run
from tests.support.repos import git
from tests.support.scripts import edits, plays, reply

pytestmark = pytest.mark.scripted_engines


def carried(site, result):
    return git(site.origin.path, "diff", "--name-only", f"main...{result['branch']}").split()


@pytest.mark.parametrize("when", ["earlier", "meanwhile"])
@pytest.mark.parametrize("how", ["reverted", "purged"])
def test_what_people_took_out_does_not_come_back_under_a_follow_up(site, how, when):
    name = f"{how}_{when}"
    site.origin.commit({f"wallet-api/dump_{name}.txt": name})
    run = site.member.start(edits(site, f"first {name}", f"first_{name}.py"))
    first = site.lead.land(run)

    def take_out():
        if how == "reverted":
            site.origin.commit({f"wallet-api/first_{name}.py": "FEE = 2\n"})
            site.origin.commit({f"wallet-api/first_{name}.py": None})
        else:
            git(site.origin.clone, "reset", "--hard", "HEAD~")
            git(site.origin.clone, "push", "--force", site.origin.path, "main")

    if when == "earlier":
        take_out()
    second = reply(site, run, plays(site, f"second {name}", Run("ls; touch second.py")))
    card = site.member.pending(second)["details"]
    if when == "earlier":
        asked = site.model.asked(f"second {name}")[-1]
        assert card["stacked_on"] is None
        assert first["branch"] in asked.prompt
        assert f"first_{name}.py" not in asked.tool_outputs[-1]
    else:
        assert card["stacked_on"] == first["commit"]
        take_out()

    assert carried(site, site.lead.land(second)) == ["wallet-api/second.py"]


def test_a_card_outlives_its_purged_base_which_no_new_checkout_reads(site):
    purged = site.origin.commit({"wallet-api/dump.txt": "customer data\n"})
    run = site.member.start(edits(site, "on a purged base", "waiting.py"))
    site.member.pending(run)
    git(site.origin.clone, "reset", "--hard", "HEAD~")
    git(site.origin.clone, "push", "--force", site.origin.path, "main")

    look = f"git cat-file -e {purged} || git cat-file --batch-all-objects --batch | grep -c custom"
    site.member.run(plays(site, "look for it", Run(f"echo found=$({look})")), kind="chat")

    assert "found=0" in site.model.asked("look for it")[-1].tool_outputs[-1]
    assert carried(site, site.lead.land(run)) == ["wallet-api/waiting.py"]
