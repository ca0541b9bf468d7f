import re
from typing import get_args

import pytest
from msgspec.structs import replace

from agent_runtime.core.sentences import say
from agent_runtime.runs.approval_details import (
    ExternalDetails,
    HostDetails,
    ScopeDetails,
)
from agent_runtime.runs.questions import Item, Question
from agent_runtime.runs.results import FailedTest, Tally, Usage, Violation
from agent_runtime.workflows.next_steps import OpenOffer
from approval_store import Kind, Person, Vote
from bot.card import CARD_LIMIT, Upload
from bot.cards.approval import approval_card, subject
from bot.cards.parts import delegated
from bot.cards.question import question_card
from bot.cards.result import Outputs, result_card
from bot.cards.status import status_card
from bot.models import Approvers
from bot.strings import LANGUAGES, Strings
from bot.text.markup import length
from tests.support.api import as_received
from tests.support.discord_cards import (
    ADA,
    EN,
    FORGED,
    HUGE_REVIEW,
    HUGE_STEPS,
    NOW,
    PATCH,
    a_run,
    approval,
    change,
    check,
    command,
    custom_ids,
    finished,
    land,
    own_lines,
    remaining,
)

HUGE = {
    "land": land(summary=FORGED, files=[change(FORGED)] * 500, **HUGE_REVIEW),
    "command": command(FORGED, cwd=FORGED, rule=FORGED, reason=FORGED),
    "scope": ScopeDetails(paths=[FORGED] * 5, reason=FORGED, worker="wallet"),
    "host": HostDetails(hosts=[FORGED] * 5, reason=FORGED, worker="wallet"),
    "external": ExternalDetails(title=FORGED, details=FORGED),
}


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("kind", [kind for kind in get_args(Kind) if kind != "plan"])
def test_the_worst_approval_is_one_message_with_no_forged_line(kind, language):
    vote = Vote(voter=Person(id="token:x", name=FORGED), decision="approve", reason=FORGED, at=NOW)
    record = approval(HUGE[kind], votes=[vote] * 9, quorum=10)
    task = delegated(Strings("en"), a_run(parent_id="run_0", worker=FORGED, prompt=FORGED))
    approvers = Approvers(roles=[str(10**18 + n) for n in range(40)], users=[])
    card = approval_card(
        Strings(language), record, approvers, None, PATCH, task=task, remaining=HUGE_STEPS
    )
    assert length(card.text) <= CARD_LIMIT
    assert card.text.count("```") % 2 == 0
    assert not [line for line in own_lines(card) if line.startswith("✅ FORGED")]
    assert {"approve:apr_1", "deny:apr_1"} <= set(custom_ids(card))
    assert len(card.view().children) <= 25
    assert "9" not in card.ping_roles
    assert kind != "land" or "❌" in card.text


def test_a_long_command_is_marked_as_cut_and_attached_whole():
    text = "echo " + "x" * 4995
    card = approval_card(EN, approval(command(text)), None)
    assert "**Cut.** All 5,000 characters" in card.text
    assert card.files == [Upload("command.txt", text.encode())]


def test_blank_lines_cannot_push_the_end_of_a_command_out_of_sight():
    card = approval_card(EN, approval(command("ls" + "\n" * 200 + "whoami")), None)
    assert "**Cut.**" in card.text


def test_a_small_diff_is_shown_whole_and_a_large_one_not_at_all():
    record = approval(land())
    assert "```diff\n-FEE = 1\n+FEE = 2\n```" in approval_card(EN, record, None, None, PATCH).text
    assert "```" not in approval_card(EN, record, None, None, PATCH + "+more\n" * 30).text


def test_a_failing_check_names_its_new_failures_and_counts_the_old():
    failing = check(
        "pytest",
        "newly_failing",
        output="the end of the log",
        tests=Tally(passed=1200, failed=2, skipped=0, newly_failed=1),
        failures=[
            FailedTest(name="test_fee", message="assert 300 == 150", new=True),
            FailedTest(name="test_old", message="assert False", new=False),
        ],
    )
    found = {"checks": [failing], "verdict": "fail"}
    failed = finished(outcome="failed", code="evaluation_failed", **found)
    for card in (
        approval_card(EN, approval(land(**found)), None),
        result_card(EN, failed, None, Outputs()),
    ):
        assert "1 new failure · 1 old failure · 1,200 passed\n" in card.text
        assert "```\n✗ test_fee\n  assert 300 == 150\n```" in card.text
        assert "the end of the log" not in card.text


def test_a_long_cause_keeps_its_start_and_its_last_line():
    cause = "\n".join([*(f"error {n}" for n in range(30)), "Only exit codes were compared."])
    checks = [check("tsc", "already_failing", cause=cause)]
    text = approval_card(EN, approval(land(checks=checks)), None).text
    assert "```\nerror 0\n" in text
    assert "error 9 …\nOnly exit codes were compared.\n```" in text


def test_checks_that_did_not_run_give_their_cause_once():
    left_out = [check(each, "not_run", cause="No database.") for each in "ab"]
    green = check("c", "passed", tests=Tally(passed=31, failed=0, skipped=0, newly_failed=0))
    stored_long_ago = check("d", "already_failing", output="x")
    checks = [green, stored_long_ago, *left_out]
    text = approval_card(EN, approval(land(checks=checks)), None).text
    assert "`a` was not run\n```\nNo database.\n```\n⚪ `b` was not run\n⚠️ `d`" in text
    assert "✅ `c` passed · 31 tests" in text


@pytest.mark.parametrize(
    ("language", "risk"), [("en", "anything that it can read"), ("ko", "모든 내용")]
)
def test_a_request_for_hosts_shows_each_one_and_the_risk(language, risk):
    asked = HostDetails(hosts=["a.example", "*.b.example"], reason="To add a library.", worker="w")
    record = approval(asked)
    text = approval_card(Strings(language), record, None).text
    for shown in ("```\na.example\n*.b.example\n```", "> To add a library.", risk):
        assert shown in text
    assert subject(record) == "a.example, *.b.example"
    assert (
        "a.example" in approval_card(Strings(language), approval(asked, state="denied"), None).text
    )


@pytest.mark.parametrize(
    ("sentence", "shown"),
    [(say("gate.rule.git-force-push"), "강제 푸시"), (None, "Risky.")],
)
def test_a_rule_is_explained_in_the_readers_language_unless_an_old_release_asked(sentence, shown):
    record = approval(command("git push -f", rule="own", reason="Risky.", sentence=sentence))
    assert shown in approval_card(Strings("ko"), record, None).text


def test_a_proposal_can_be_started_from_a_pending_card_and_from_a_superseded_run():
    left = remaining(
        offers=[OpenOffer(id="ofr_1", worker="kms", task="Rotate the key.", has_edits=False)]
    )
    pending = approval_card(EN, approval(land()), None, remaining=left)
    superseded = result_card(EN, finished(outcome="superseded"), None, Outputs(), (), left)
    for card in (pending, superseded):
        assert custom_ids(card)[-1] == "offer:ofr_1"
        assert "> Rotate the key." in card.text


def test_a_stacked_change_names_the_commit_below_it():
    card = approval_card(EN, approval(land(stacked_on="abc12345" * 5)), None)
    assert "On top of `abc12345`, which is not merged yet" in card.text


def test_a_change_without_checks_says_so():
    assert "No checks were run" in approval_card(EN, approval(land()), None).text


def test_a_settled_card_names_the_voter_and_neither_pings_nor_offers_a_choice():
    vote = Vote(voter=ADA, decision="deny", reason="too high", at=NOW)
    record = approval(land(), state="denied", votes=[vote])
    card = approval_card(EN, record, Approvers(roles=["5"], users=[]))
    assert "Denied by <@1> · too high" in card.text
    assert (custom_ids(card), card.ping_roles) == (["text:apr_1"], [])


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://runs.example.com/r", True),
        ("http://localhost/r", False),
        ("https://a.b/" + "x" * 600, False),
    ],
)
def test_only_a_link_that_discord_accepts_becomes_a_button(url, shown):
    card = status_card(EN, a_run(state="running"), url)
    assert (url in [control.url for control in card.controls]) is shown


def test_the_worst_failure_is_one_message_with_no_forged_line():
    violations = [Violation(path=FORGED, reason=FORGED, rule=FORGED, owner="kms")] * 50
    run = finished(
        outcome="blocked", summary=FORGED, reply=FORGED, violations=violations, **HUGE_REVIEW
    )
    run = replace(run, parent_id="run_0", prompt=FORGED)
    card = result_card(EN, run, "https://runs.example.com/r", Outputs(), (), HUGE_STEPS)
    assert length(card.text) <= CARD_LIMIT
    assert not [line for line in own_lines(card) if line.startswith("✅ FORGED")]
    assert len(card.view().children) <= 25


def test_a_failed_evaluation_offers_to_resume_or_to_land_anyway():
    run = finished(outcome="failed", code="evaluation_failed", resumable=True, overridable=True)
    card = result_card(EN, run, None, Outputs(), (), remaining(actions=["resume", "override"]))
    assert custom_ids(card) == ["resume:run_1", "override:run_1", "files:run_1"]


@pytest.mark.parametrize("code", ["model_error", "push_refused", "one_that_has_no_string", None])
def test_a_failure_has_a_headline_in_the_readers_language_above_its_cause(code):
    run = finished(outcome="failed", code=code, summary="It broke.")
    headline, cause, *_ = result_card(Strings("ko"), run, None, Outputs()).text.splitlines()
    assert re.fullmatch(r"❌ \*\*[가-힣 .]+\*\*", headline)
    assert (headline == "❌ **실패**") is (code in ("one_that_has_no_string", None))
    assert cause == "> It broke."


def test_a_violation_is_told_once_and_in_the_readers_language():
    why = say("guard.forbidden.writeAllowlist")
    violation = Violation(path="kms/a.py", reason=why.en, sentence=why, rule="writeAllowlist")
    run = finished(outcome="blocked", summary="- kms/a.py: outside", violations=[violation])
    text = result_card(Strings("ko"), run, None, Outputs()).text
    assert (text.count("kms/a.py"), "outside" in text, "범위 밖" in text) == (1, False, True)


def test_a_delegated_run_names_its_task_on_one_line():
    run = replace(finished(summary="Done."), parent_id="run_0", prompt="Raise it\n" + FORGED)
    for card in (
        result_card(EN, run, None, Outputs()),
        status_card(EN, replace(run, state="running"), None),
    ):
        assert "-# ↳ `wallet` · Raise it" in card.text
        assert not [line for line in own_lines(card) if line.startswith("✅ FORGED")]


def test_a_delegated_document_is_named_by_its_topic():
    options = {"topic": "notes", "paths": ["a.md"], "preset": None}
    child = a_run(kind="write", worker=None, parent_id="run_0", prompt="Sum up", options=options)
    assert delegated(Strings("en"), child) == "-# ↳ `notes` · Sum up"


def test_a_very_long_answer_is_attached():
    card = result_card(EN, finished(summary="긴 답변\n" * 3000), None, Outputs())
    assert card.files == [Upload("answer.md", ("긴 답변\n" * 3000).encode())]
    assert length(card.text) <= CARD_LIMIT


def test_artifacts_get_a_preview_or_a_link():
    outputs = Outputs(
        [Upload("notes.md", b"# Notes\n" + b"line\n" * 99)], {"big.csv": "https://a.b/c"}
    )
    card = result_card(EN, finished(summary="Written."), None, outputs)
    assert "```md\n# Notes\nline" in card.text
    assert "`big.csv` [Download](https://a.b/c)" in card.text


def test_the_worst_question_fits_a_message_and_a_menu():
    item = Item(text=FORGED, options=[f"{n} {FORGED}" for n in range(40)])
    for items in ([item], [item] * 5):
        question = Question(
            id="q", run_id="run_1", project="payments", kind="agent", items=items, created_at=NOW
        )
        card = question_card(EN, as_received(question), as_received(ADA), {})
        assert length(card.text) <= CARD_LIMIT
        assert all(len(getattr(control, "options", ())) <= 25 for control in card.controls)
        assert "write:q" in custom_ids(card)


def test_a_push_without_its_pull_request_is_not_headed_as_landed():
    run = finished(outcome="failed", code="no_pull_request", commit="a" * 40, branch="simdeong/x")
    headline = result_card(EN, run, None, Outputs()).text.partition("\n")[0]
    assert headline == "❌ **Pushed, but no pull request was opened** · `aaaaaaaa` · `simdeong/x`"


@pytest.mark.parametrize(
    ("gap", "cost"),
    [({}, "$1.50"), ({"unpriced_tokens": 9}, "$1.50+"), ({"cut_short": True}, "$1.50+")],
)
def test_a_partial_cost_has_a_plus(gap, cost):
    card = result_card(EN, finished(usage=Usage(cost_usd=1.5, **gap)), None, Outputs())
    assert re.findall(r"\$[\d.]+\+?", card.text) == [cost]
