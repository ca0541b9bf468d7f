"""Bringing a thread's branch up to date."""

import pytest

from agent_runtime.demo.model import Call, Run, Say, Write
from agent_runtime.workspace.lfs import Pointer
from tests.support.databases import plain_engine
from tests.support.lfs import ATTRIBUTES, needs_git_lfs
from tests.support.repos import git
from tests.support.runtime import WORKERS
from tests.support.scripts import plays, reply, runs
from tests.support.threads import branch_of, subjects, titled, with_pull_requests

pytestmark = pytest.mark.scripted_engines

LINES = "".join(f"line {n}\n" for n in range(20))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    checked = WORKERS["wallet-api"] | {"checks": ["! test -e uses.py -a -e ../contracts/gone"]}
    workers = {"wallet-api": checked}
    with with_pull_requests(tmp_path_factory.mktemp("site"), workers=workers) as site:
        yield site


def landed(site, title, path, content="FEE = 2\n"):
    run = site.member.run(titled(site, title, path, content))
    return run, site.lead.land(run)["branch"]


def update(site, run):
    return site.member.ok("POST", f"/v1/branches/{branch_of(site, run)['id']}/update")


def parents(site, branch):
    return git(site.origin.path, "log", "-1", "--format=%P", branch).split()


def test_a_clean_merge_follows_a_rename_and_waits_for_its_card(site):
    site.origin.commit({"wallet-api/old.txt": LINES})
    run, name = landed(site, "Clean", "old.txt", LINES + "ours\n")
    theirs = site.origin.commit({"wallet-api/old.txt": None, "kms-api/moved.txt": LINES})

    merge = update(site, run)

    card = site.member.pending(merge)["details"]
    assert update(site, run)["id"] == merge["id"]
    assert (card["title"], card["files"]) == (f"Merge main into {name}", [])
    assert card["merge"] == {"commit": theirs, "commits": 1, "conflicts": []}
    assert (card["verdict"], subjects(site, name)) == ("pass", ["Clean"])
    meanwhile = site.hub.push(name, {"meanwhile": "1"})
    site.origin.commit({"later": "1"})
    commit = site.lead.land(merge)["commit"]
    assert parents(site, name) == [meanwhile, theirs]
    assert site.origin.read("kms-api/moved.txt", commit).endswith("ours")
    assert site.member.post(f"/v1/runs/{merge['id']}/revert").status_code == 409

    site.lead.land(update(site, run))
    assert "nothing to merge" in site.member.result(update(site, run))["summary"]


def test_the_agent_asks_for_the_merge_and_markers_never_land(site):
    run, name = landed(site, "Clash", "clash.py", "ours\n")
    tip = site.origin.head(name)
    theirs = site.origin.commit({"wallet-api/clash.py": "theirs\n", "kms-api/not_ours.py": "1\n"})
    plays(site, f"merged main into {name}", Run("cat clash.py"), Say("Left as it is."))

    lazy = reply(site, run, plays(site, "sync it", Call("update_branch", {}), Say("Merging.")))

    assert "<<<<<<< yours" in site.model.asked(f"merged main into {name}")[1].tool_outputs[-1]
    assert [each["rule"] for each in lazy["result"]["violations"]] == ["conflict"]
    mended = reply(site, run, plays(site, "mend it", Write("clash.py", "both\n"), Say("Done.")))
    card = site.member.pending(mended)["details"]
    assert [file["path"] for file in card["files"]] == ["wallet-api/clash.py"]
    site.lead.land(mended)
    assert parents(site, name) == [tip, theirs]
    assert site.origin.read("wallet-api/clash.py", name) == "both"


def test_a_conflict_beyond_the_scope_is_asked_for_and_a_refusal_blocks_nothing(site):
    run, name = landed(site, "Beyond", "beyond.py")
    site.hub.push(name, {"contracts/wallet.yaml": "version: 2\n"})
    site.origin.commit({"contracts/wallet.yaml": "version: 3\n"})

    asked = site.member.pending(refused := update(site, run))
    assert asked["details"]["paths"] == ["contracts/wallet.yaml"]
    site.lead.decide(asked, "deny")
    site.member.result(refused)
    read = reply(site, run, runs(site, "what is there", "cat ../contracts/wallet.yaml"))
    assert read["result"]["outcome"] == "succeeded"
    assert "version: 3" not in read["result"]["summary"]

    resolve = plays(site, "take both", Write("../contracts/wallet.yaml", "version: 4\n"), Say("Ok"))
    merge = reply(site, run, resolve, update_branch=True)
    site.lead.decide(site.member.pending(merge))
    site.lead.land(merge)
    assert site.origin.read("contracts/wallet.yaml", name) == "version: 4"
    assert len(parents(site, name)) == 2


def test_a_reply_does_not_get_a_conflict_without_markers_past_its_approval(site):
    site.origin.commit({"contracts/old.yaml": "1\n"})
    run, name = landed(site, "Unmarked", "unmarked.py")
    site.hub.push(name, {"contracts/old.yaml": "2\n"})
    site.origin.commit({"contracts/old.yaml": None})
    site.member.pending(update(site, run))

    again = reply(site, run, plays(site, "just go on", Say("Nothing to do.")))

    asked = site.member.pending(again)
    assert (asked["kind"], asked["details"].get("paths")) == ("scope", ["contracts/old.yaml"])
    site.lead.decide(asked)
    assert site.lead.land(again)["commit"]


def test_a_check_that_only_the_merge_breaks_goes_to_the_worker(site):
    run, name = landed(site, "Breaks", "uses.py")
    site.origin.commit({"contracts/gone": ""})
    plays(site, f"merged main into {name}", Run("rm uses.py"), Say("Mended."))

    card = site.member.pending(update(site, run))["details"]

    assert (card["verdict"], card["files"][0]["path"]) == ("pass", "wallet-api/uses.py")


@needs_git_lfs
def test_a_file_that_only_the_target_tracks_with_lfs_is_uploaded(site):
    run, name = landed(site, "Large", "large.py")
    site.origin.commit({".gitattributes": ATTRIBUTES})
    adding = plays(site, "add a model", Write("model.bin", "weights\n"), Say("Added."))

    site.lead.land(reply(site, run, adding, update_branch=True))

    pointer = Pointer.to(b"weights\n")
    assert pointer.oid in site.origin.read("wallet-api/model.bin", name)
    assert pointer.path_in(site.origin.path / "lfs").read_bytes() == b"weights\n"


def test_a_branch_that_a_release_pushed_without_a_row_is_our_own(site):
    site.configure({"projects": {"plain": {"branch_name": None}}})
    site.admin.ok("POST", "/v1/reload")
    run = site.member.run(titled(site, "Released", "released.py"), project="plain")
    name = site.lead.land(run)["branch"]
    with plain_engine(site.database_url).begin() as conn:
        conn.exec_driver_sql("delete from branches where project = 'plain'")
    theirs = site.origin.commit({"since": "1"})

    asked = {"project": "plain", "branch": name, "update_branch": True}
    site.lead.land(site.member.run(plays(site, "catch up", Say("Merged.")), **asked))

    assert (name, parents(site, name)[1]) == (f"simdeong/{run['id']}", theirs)
