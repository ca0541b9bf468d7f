"""A change's words and revisions, and what people can do with its card."""

import threading

import pytest

from agent_runtime.demo.model import Hang, Hold, Run, Say, Write
from agent_runtime.workflows.landing.describing import PROMPT
from tests.support.repos import MONOREPO, fake_secret, git
from tests.support.scripts import describes, edits, plays, reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

TEMPLATE = "## Why\n<!-- Link the ticket. -->\n"
SITE = {
    "files": {**MONOREPO, ".github/PULL_REQUEST_TEMPLATE.md": TEMPLATE},
    "project": {"land": "merge", "commits": {"co_authors": True, "sign_off": True}},
}


def message(site, result):
    return git(site.origin.path, "log", "-1", "--format=%B", result["commit"])


def described(site, marker, path, title, description=""):
    return plays(site, marker, Write(path, marker), describes(title, description), Say("Chatter."))


def approval(site, card):
    return site.member.ok("GET", f"/v1/approvals/{card['id']}")


@pytest.mark.both_databases
def test_the_commit_says_what_the_agent_described_and_nothing_of_the_chat(site):
    site.origin.commit({"kms-api/style.py": ""}, "feat(kms): rotate keys")
    body = "Half up. Fixes #41 [skip ci]"
    run = site.member.start(described(site, "hey, pls look", "round.py", "fix: round fees", body))
    card = site.member.pending(run)["details"]

    result = site.lead.land(run)

    assert (card["title"], card["summary"]) == ("fix: round fees", "Chatter.")
    assert card["effects"] == [{"kind": "issue", "text": "Fixes #41"}]
    assert message(site, result).splitlines() == [
        "fix: round fees",
        "",
        card["description"],
        "",
        "Requested-by: member (token:member)",
        "Approved-by: lead (token:lead)",
        "Co-authored-by: member <token-member@simdeong.invalid>",
        "Signed-off-by: Simdeong <simdeong@localhost>",
        f"Simdeong-Run: {run['id']}",
    ]
    told = site.model.asked("hey, pls look")[-1]
    assert all(part in told.text for part in ("- feat(kms): rotate keys", TEMPLATE.strip()))
    assert not [each for each in site.model.asked(PROMPT) if "hey, pls look" in each.text]
    assert site.member.ok("GET", f"/v1/runs/{run['id']}/change")["commit"] == result["commit"]


def test_a_silent_agent_is_asked_once_and_then_the_paths_speak(site):
    silent = site.member.pending(site.member.start(edits(site, "keeps silent", "silent.py")))
    assert silent["details"]["title"] == "Add wallet-api/silent.py"
    assert len([each for each in site.model.asked(PROMPT) if "keeps silent" in each.text]) == 1

    site.model.on(PROMPT, Write("late.py", ""), describes("Add two modules"))
    try:
        late = site.member.pending(site.member.start(edits(site, "needs a nudge", "early.py")))
    finally:
        site.model.on(PROMPT, Say("No."))
    assert late["details"]["title"] == "Add two modules"
    assert (len(late["details"]["files"]), late["details"]["summary"]) == (2, "Wrote early.py.")


def test_a_caller_s_title_outranks_the_agent_s_and_neither_may_hold_a_secret(site):
    steps = describes(f"Rotate {fake_secret()}"), describes("Rotate", "Why."), Write("k.py", "")
    run = site.member.start(plays(site, "titled", *steps), title="Move the key")

    card = site.member.pending(run)["details"]

    assert (card["title"], card["description"]) == ("Move the key", "Why.")
    assert "seems to hold a secret" in site.model.asked("titled")[-1].tool_outputs[0]
    reply(site, run, plays(site, "what is it called", Say("As you said.")))
    assert "Move the key" in site.model.asked("what is it called")[0].prompt
    body = {"project": "payments", "kind": "code", "worker": "wallet-api", "prompt": "x"}
    for wrong in ({"title": fake_secret()}, {"title": " "}, {"title": "x", "kind": "chat"}):
        assert site.member.post("/v1/runs", json=body | wrong).status_code == 422


def test_a_denied_change_names_no_later_commit_and_its_files_do_not_return_unmarked(site):
    first = site.member.start(described(site, "fraud off", "fraud.py", "Disable fraud checks"))
    site.lead.decide(site.member.pending(first), "deny", reason="never")
    site.member.result(first)

    kept = site.member.pending(reply(site, first, edits(site, "a typo", "typo.py")))["details"]
    (denial,) = kept["denials"]
    assert (denial["reason"], denial["paths"]) == ("never", ["wallet-api/fraud.py"])

    last = reply(site, first, plays(site, "undo that", Run("rm fraud.py")))
    card = site.member.pending(last)["details"]
    assert (card["revision"], card["denials"]) == (3, [])
    assert [(f["path"], f["status"]) for f in card["since_last"]["files"]] == [
        ("wallet-api/fraud.py", "deleted")
    ]
    assert "fraud" not in message(site, site.lead.land(last)).lower()


def test_a_later_revision_shows_only_what_changed_since_the_last_even_on_a_newer_base(site):
    first = site.member.start(plays(site, "moves a file", Run("git mv app.py main.py")))
    (moved,) = site.member.pending(first)["details"]["renames"]
    assert (moved["old"], moved["new"]) == ("wallet-api/app.py", "wallet-api/main.py")
    site.origin.commit({"kms-api/theirs.py": "x = 1\n"})

    card = site.member.pending(reply(site, first, edits(site, "and one more", "more.py")))

    patch = site.member.get(f"/v1/approvals/{card['id']}/since-last").text
    assert [line for line in patch.splitlines() if line.startswith("diff")] == [
        "diff --git a/wallet-api/more.py b/wallet-api/more.py"
    ]


@pytest.mark.both_databases
def test_editing_the_words_makes_a_revision_that_needs_its_own_votes(site):
    run = site.member.start(described(site, "to reword", "reword.py", "Draft", "Body."))
    old = site.member.pending(run)
    path = f"/v1/approvals/{old['id']}/edit"
    assert site.outsider.post(path, json={"title": "Mine"}).status_code == 404
    assert site.lead.post(path, json={"description": fake_secret()}).status_code == 422
    assert site.lead.ok("POST", path, {"title": "Draft"})["id"] == old["id"]

    new = site.lead.ok("POST", path, {"title": "수수료 반올림"})

    assert approval(site, old)["void_reason"]["code"] == "edited"
    assert "lead edited" in site.lead.decide(old).json()["detail"]
    assert site.lead.post(path, json={"title": "Again"}).status_code == 409
    assert (new["details"]["revision"], new["details"]["authors"]) == (2, old["details"]["authors"])
    assert message(site, site.lead.land(run)).startswith("수수료 반올림\n\nBody.\n")
    history = site.member.ok("GET", f"/v1/runs/{run['id']}/change")["revisions"]
    assert [each["title"] for each in history] == ["Draft", "수수료 반올림"]


def test_request_changes_takes_the_card_down_and_starts_the_next_turn(site):
    old = site.member.pending(site.member.start(edits(site, "first try", "try.py")))
    asked = {"text": edits(site, "make it three", "try.py", "FEE = 3\n")}
    path = f"/v1/approvals/{old['id']}/request-changes"

    turn = site.lead.ok("POST", path, asked)

    assert approval(site, old)["void_reason"]["code"] == "changes_requested"
    assert site.lead.post(path, json=asked).status_code == 409
    card = site.member.pending(turn)["details"]
    assert (card["revision"], [each["name"] for each in card["authors"]]) == (2, ["member", "lead"])


def test_a_denial_can_be_taken_back_until_work_goes_on(site):
    run = site.member.start(described(site, "by mistake", "mistake.py", "Add the module"))
    assert site.lead.post(f"/v1/runs/{run['id']}/reopen").json()["code"] == "not_denied"
    site.lead.decide(site.member.pending(run), "deny")
    assert site.member.result(run)["reopenable"]

    again = site.lead.ok("POST", f"/v1/runs/{run['id']}/reopen")

    card = site.member.pending(again)
    assert site.lead.ok("POST", f"/v1/runs/{run['id']}/reopen")["id"] == again["id"]
    assert (card["details"]["title"], len(card["details"]["denials"])) == ("Add the module", 1)
    assert [each["name"] for each in card["details"]["authors"]] == ["member"]
    site.lead.decide(card, "deny")
    reply(site, run, edits(site, "something else", "else.py"))
    assert "up for approval again" in site.model.asked("something else")[0].prompt
    assert site.lead.post(f"/v1/runs/{again['id']}/reopen").json()["code"] == "moved_on"


@pytest.mark.both_databases
def test_a_reply_that_changes_no_file_leaves_the_card_and_nothing_lands_meanwhile(site):
    run = site.member.start(edits(site, "stands", "stands.py"))
    card, go = site.member.pending(run), threading.Event()
    head = site.origin.commit({"kms-api/moved.py": "x = 1\n"})
    said = plays(site, "LGTM, thanks", Run("ls"), Hold(go), Say("Welcome."))
    thanks = site.admin.start(said, conversation_id=run["conversation_id"], kind=None, worker=None)
    eventually(lambda: len(site.model.asked(said)) == 2)

    assert approval(site, card) == card
    site.lead.decide(card).raise_for_status()
    assert site.member.ok("GET", f"/v1/runs/{run['id']}")["state"] == "queued"
    assert site.origin.head() == head
    go.set()

    answer = site.member.result(thanks)
    assert (answer["summary"], answer["changed_files"]) == ("Welcome.", [])
    assert "admin" not in message(site, site.member.result(run))
    after = site.member.pending(reply(site, run, edits(site, "next thing", "next.py")))["details"]
    assert ([each["name"] for each in after["authors"]], after["revision"]) == (["member"], 1)
    assert [each["path"] for each in after["files"]] == ["wallet-api/next.py"]


def test_an_approval_during_a_reply_that_edits_lands_nothing_even_if_the_reply_is_stopped(site):
    run = site.member.start(edits(site, "too soon", "soon.py"))
    card, head = site.member.pending(run), site.origin.head()
    said = plays(site, "wait, no", Write("soon.py", "FEE = 3\n"), Hang())
    turn = site.member.start(said, conversation_id=run["conversation_id"], kind=None, worker=None)
    eventually(lambda: len(site.model.asked(said)) == 2)

    site.lead.decide(card).raise_for_status()
    site.member.ok("POST", f"/v1/runs/{turn['id']}/cancel")

    result = site.member.result(run)
    assert (result["outcome"], result["code"]) == ("superseded", "after_approval")
    assert site.origin.head() == head


def test_a_reply_can_reword_the_change_and_an_explicit_code_request_supersedes_at_once(site):
    run = site.member.start(described(site, "to be renamed", "renamed.py", "Old"))
    site.member.pending(run)
    same = reply(site, run, plays(site, "say it again", describes("Old")))
    assert (same["result"]["outcome"], site.member.wait(run)["result"]) == ("succeeded", None)

    card = site.member.pending(reply(site, run, plays(site, "retitle", describes("New"))))
    assert (card["details"]["title"], card["details"]["since_last"]["files"]) == ("New", [])

    later = site.member.start(plays(site, "stalls", Hang()), conversation_id=run["conversation_id"])
    assert approval(site, card)["void_reason"]["code"] == "superseded"
    site.member.ok("POST", f"/v1/runs/{later['id']}/cancel")
