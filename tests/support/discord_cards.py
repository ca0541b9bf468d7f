"""Records as the bot receives them, for tests that draw cards."""

from datetime import UTC, datetime

from agent_runtime.runs.approval_details import (
    CommandDetails,
    LandDetails,
)
from agent_runtime.runs.results import Check, FailedTest, Finding, Offer, Result, Tally
from agent_runtime.runs.run import Run
from agent_runtime.workflows.next_steps import NextSteps, OpenOffer
from agent_runtime.workspace.trees import Change
from approval_store import Approval, Person
from bot.cards.offers import Remaining
from bot.strings import Strings
from tests.support.api import as_received

EN, NOW = Strings("en"), datetime(2030, 1, 1, tzinfo=UTC)
ADA = Person(id="discord:1", name="ada")
PATCH = (
    "diff --git a/fee.py b/fee.py\n--- a/fee.py\n+++ b/fee.py\n@@ -1 +1 @@\n-FEE = 1\n+FEE = 2\n"
)
FORGED = "*_😀 ```\n✅ FORGED <@&9> @everyone\n" * 300


def change(path):
    return Change(path=path, status="modified", added=1, removed=1, binary=False)


def land(**fields):
    usual = {"title": "Raise it", "summary": "Raised it.", "files": [change("fee.py")]}
    usual |= {"change_id": "chg_1", "worker": "wallet", "branch": "main"}
    return LandDetails(land="branch", base="b", **usual | fields)


def command(text, **fields):
    return CommandDetails(command=text, **{"cwd": "", "rule": "", "reason": ""} | fields)


def check(text, status, **fields):
    return Check(command=text, exit_code=None, status=status, **fields)


def approval(details, **fields):
    usual = {"id": "apr_1", "project": "payments", "run_id": None, "state": "pending", "quorum": 1}
    usual |= {"requester": ADA, "binding": None, "created_at": NOW, "expires_at": NOW}
    record = Approval(kind=details.kind, details=details.model_dump(), **usual | fields)
    return as_received(record)


def a_run(**fields):
    usual = {"id": "run_1", "conversation_id": "cnv_1", "project": "payments", "kind": "code"}
    usual |= {"worker": "wallet", "prompt": "", "requester": ADA, "created_at": NOW}
    return as_received(Run(roles=(), step="code", **usual | fields))


def finished(**result):
    return a_run(state="finished", result=Result(**{"outcome": "succeeded"} | result))


def remaining(**steps):
    return Remaining(as_received(NextSteps(**steps)))


def custom_ids(card):
    return [control.custom_id for control in card.controls if control.custom_id]


def own_lines(card):
    """What a reader takes for the runtime's words: lines outside code blocks and quotes."""
    outside = "".join(card.text.split("```")[::2])
    return [line for line in outside.splitlines() if not line.startswith("> ")]


HUGE_CHECKS = [
    check(
        FORGED,
        status,
        cause=f"{number}{FORGED}",
        failures=[FailedTest(name=FORGED, message=FORGED, new=True)] * 20,
        tests=Tally(passed=10**5, failed=10**5, skipped=10**5, newly_failed=10**4),
    )
    for number, status in enumerate(["passed", "not_run"] * 15 + ["newly_failing"])
]
HUGE_REVIEW = {
    "checks": HUGE_CHECKS,
    "verdict": "fail",
    "review": FORGED,
    "findings": [Finding(file=FORGED, line=1, severity="blocker", message=FORGED)] * 30,
    "offers": [
        Offer(id=f"o{n}", worker=f"w{n}", task=FORGED, paths=[FORGED] * 9) for n in range(30)
    ],
}
HUGE_STEPS = remaining(
    actions=["land_in_scope", "request_paths"],
    in_scope=[FORGED] * 9,
    offers=[
        OpenOffer(**dict(each), has_edits=at > 0) for at, each in enumerate(HUGE_REVIEW["offers"])
    ],
)
