"""Following in threads that keep one branch: with several workers, and beside people's work."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from agent_runtime.core.config.load import parse_config
from agent_runtime.core.schema import now
from agent_runtime.demo.model import Call, Hang, Say, Write
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.pull_requests import answers, store, turns
from agent_runtime.features.retention.idle import expire_conversations
from agent_runtime.runs import store as runs
from tests.support.api import refused
from tests.support.databases import plain_engine
from tests.support.following import Followed, fixes
from tests.support.scripts import describes, plays
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

PROJECT = {"branch_name": "simdeong/{slug}"}


def test_a_comment_on_a_joint_change_goes_to_its_files_owner_alone(site):
    parts = [
        {"worker": "wallet-api", "prompt": fixes(site, "the wallet's part")},
        {"worker": "kms-api", "prompt": fixes(site, "the keys' part", path="keys.py")},
    ]
    site.lead.land(run := site.member.start("Both.", worker=None, parts=parts))
    pull = Followed(site, run["conversation_id"])

    words = fixes(site, "Rotate sooner.", path="keys.py")
    site.hub.comment_on_line(pull.number, "kms-api/keys.py", 1, words, author="bo")
    result = site.lead.land(pull.turn(1))

    assert (result["changed_files"], result["commit"]) == (["kms-api/keys.py"], pull.head)
    assert all("You are kms-api," in each.text for each in site.model.asked(words))
    assert result["commit"] in eventually(pull.answers)[0]["body"]


def test_stopped_edits_make_a_turn_an_offer_and_a_resumed_fix_is_answered(site):
    pull = Followed.opened(site, "open and stop")
    words = plays(site, "Halve it.", Write("app.py", "FEE = 0.5\n"), Hang())
    site.hub.comment(pull.number, words, author="bo")
    turn = pull.turn(1)
    eventually(lambda: site.model.asked(words)[1:])
    site.member.ok("POST", f"/v1/runs/{turn['id']}/cancel")
    site.hub.comment(pull.number, "And a test.", author="bo")
    assert eventually(pull.offers)[0]["reason"]["code"] == "following.offer.loose_edits"

    plays(site, words, describes("Halve the fee"), Say("It was done already."))
    site.lead.land(site.member.ok("POST", f"/v1/runs/{turn['id']}/resume"))
    assert "`Halve the fee`" in eventually(pull.answers)[0]["body"]


def test_a_card_outlives_the_merge_and_has_a_way_on(site):
    pull = Followed.opened(site, "open and merge")
    site.hub.comment(pull.number, fixes(site, "One last thing."), author="bo")
    card = site.lead.pending(turn := pull.turn(1))
    site.hub.merge(pull.number)
    eventually(lambda: pull.read()["state"] == "merged")
    assert site.lead.pending(turn) == card

    site.lead.decide(card)
    assert site.lead.result(turn)["code"] == "target_changed"
    result = site.lead.land(site.member.ok("POST", f"/v1/runs/{turn['id']}/resume"))
    assert result["branch"] != pull.page.branch
    assert (pull.states(), pull.answers()) == (["closed"], [])


def test_a_thread_that_only_asks_takes_no_turns_from_the_one_that_works(site):
    pull = Followed.opened(site, "open and be asked about")
    other = site.member.start(fixes(site, "work elsewhere"))
    site.lead.land(other)
    question = plays(site, "What is it for?", Call("pull_request_comments", {}), Say("Fees."))
    for where in ({}, {"conversation_id": other["conversation_id"]}):
        site.member.run(question, kind="chat", pull_request=pull.number, **where)
        assert pull.read()["conversation_id"] == pull.thread

    site.hub.comment(pull.number, fixes(site, "Lower it."), author="bo")
    assert pull.turn(1)["conversation_id"] == pull.thread
    site.lead.land(pull.turn(1))
    later = site.member.start(fixes(site, "take it over"), pull_request=pull.number)
    eventually(lambda: pull.read()["conversation_id"] == later["conversation_id"])


def test_a_forks_conflict_gets_no_button_that_could_not_work(site):
    number = site.hub.fork({"FORKED.md": "ours\n"}).number
    run = site.member.run("What does it do?", pull_request=number)
    pull = Followed(site, run["conversation_id"])

    site.origin.commit({"FORKED.md": "theirs\n"})

    eventually(lambda: pull.read()["conflicting"])
    assert pull.events() == []


def test_a_turn_is_offered_while_the_budget_is_spent_or_the_thread_is_elsewhere(site):
    def set_budget(tokens):
        site.configure({"projects": {"payments": {"budget": {"daily_tokens": tokens}}}})
        site.admin.ok("POST", "/v1/reload")

    pull = Followed.opened(site, "open and move on")
    elsewhere = fixes(site, "another matter", path="other.py")
    moved = site.member.start(elsewhere, conversation_id=pull.thread, branch="main")
    assert site.lead.land(moved)["branch"] != pull.page.branch
    set_budget(0)
    site.hub.comment(pull.number, fixes(site, "Come back."), author="bo")
    (spent,) = eventually(pull.offers)
    assert "budget" in spent["reason"]["en"]
    refused(pull.settle(spent), 429, "budget_spent")

    set_budget(10**12)
    site.hub.comment(pull.number, "And another thing.", author="bo")
    assert eventually(lambda: pull.offers()[1:])[0]["reason"]["code"].endswith("other_branch")
    assert pull.turns() == []
    pull.settle(spent).raise_for_status()
    result = site.lead.land(pull.turn(1))
    assert (result["commit"], result["changed_files"]) == (pull.head, ["wallet-api/app.py"])


def test_a_reverts_pull_request_is_worked_on_without_moving_the_thread(site):
    def ask(marker):
        return site.lead.land(site.member.start(fixes(site, marker), conversation_id=thread))

    merged = site.member.start(fixes(site, "to be regretted", path="regret.py"))
    site.lead.land(merged)
    site.hub.merge(Followed(site, thread := merged["conversation_id"]).number)
    own = ask("the next matter")["branch"]
    revert = site.member.ok("POST", f"/v1/runs/{merged['id']}/revert")
    apart = site.lead.land(revert)["branch"]
    eventually(lambda: site.member.items("/v1/pull-requests", conversation_id=thread)[2:])
    pull = Followed(site, thread)

    site.hub.comment(pull.number, fixes(site, "Say why.", path="why.py"), author="bo")
    assert pull.turn(1)["conversation_id"] == revert["conversation_id"]
    result = site.lead.land(pull.turn(1))

    assert (result["branch"], result["changed_files"]) == (apart, ["wallet-api/why.py"])
    assert ask("on with the matter")["branch"] == own != apart


def test_a_failure_on_a_commit_after_ours_counts_even_if_it_is_polled_before_the_run_ends(site):
    pull = Followed.opened(site, "open and be overtaken")
    run = site.member.start(fixes(site, "go first"), conversation_id=pull.thread)
    site.lead.land(run)
    theirs = site.hub.push(pull.page.branch, {"theirs.py": "x = 1\n"})
    eventually(lambda: pull.read()["commit"] == theirs)
    with plain_engine(site.database_url).begin() as conn:
        ended = runs.get(conn, run["id"])
        answers.settle_feedback(conn, None, SimpleNamespace(run=ended, result=ended.result))

    site.hub.check(theirs, "failure", log=fixes(site, "their commit failed"))

    assert site.lead.pending(pull.turn(1))


def test_a_failure_does_not_wait_for_ever_for_a_job_that_never_ends(site):
    pull = Followed.opened(site, "open with a stuck job")
    site.hub.check(pull.head, None, name="deploy")
    site.hub.check(pull.head, "failure", log=fixes(site, "the quick job failed"))
    pull.polled()
    assert (pull.states(), pull.events()) == (["waiting"], ["failing"])

    with plain_engine(site.database_url).begin() as conn:
        (item,) = store.find(conn, store.Feedback, id=pull.feedback()[0]["id"])
        store.update(conn, item, created_at=now() - turns.PATIENCE)
    assert site.lead.pending(pull.turn(1))
    assert pull.read()["ci"] == "pending"


def test_its_own_branch_can_be_named_after_the_pull_request_was_closed(site):
    pull = Followed.opened(site, "open and close")
    site.hub.close(pull.number)
    eventually(lambda: pull.read()["state"] == "closed")

    again = site.member.run(fixes(site, "try once more"), branch=pull.page.branch)
    assert again["result"] is None
    result = site.lead.land(again)
    assert (result["branch"], result["pull_request"]["opened"]) == (pull.page.branch, True)


async def test_retention_keeps_the_session_until_the_pull_request_has_ended(site):
    pull = Followed.opened(site, "open and rest")
    sweeper = Runtime(parse_config(site.config_path.read_text(), site.config_path), ())
    folder = sweeper.storage.conversations / pull.thread

    await expire_conversations(sweeper, now() + timedelta(days=1))
    assert folder.exists()
    site.hub.close(pull.number)
    eventually(lambda: pull.read()["state"] == "closed")
    await expire_conversations(sweeper, now() + timedelta(days=1))
    await sweeper.db.close()
    assert not folder.exists()
