"""A scripted investigation of two rounds, in which the evidence refutes the first hypotheses.

After `script(model)`, post `SYMPTOM` with the first of `BUNDLES` to `/v1/investigations`. Each
time it awaits evidence, post the next to its `/evidence`. The last one resolves it.
"""

from typing import Any

from agent_runtime.demo.model import Answer, Request, ScriptedModel
from agent_runtime.demo.model_script import Json
from agent_runtime.features.investigations.prompts import HYPOTHESIZE

SYMPTOM = "The nightly settlement has taken three hours since Tuesday. It used to take ten minutes."

BUNDLES: tuple[list[dict[str, str]], ...] = (
    [
        {
            "name": "settlement.log",
            "kind": "log",
            "source": "batch-1:/var/log/settlement.log",
            "text": "Mon 02:00:04 settlement started\n"
            "Mon 02:09:51 settlement finished\n"
            "Tue 02:00:03 settlement started\n"
            "Tue 02:14:40 WARN step match_ledger is slow\n"
            "Tue 05:07:12 settlement finished\n",
        }
    ],
    [
        {
            "name": "locks.txt",
            "kind": "query_result",
            "text": " waiting\n---------\n       0\n(1 row)\n",
        },
        {
            "name": "volume.csv",
            "kind": "metric",
            "text": "day,payments\nSun,40112\nMon,41873\nTue,41209\n",
        },
    ],
    [
        {
            "name": "indexes.txt",
            "kind": "query_result",
            "text": " ledger_pkey           | valid\n ledger_by_payment_id  | INVALID\n",
        },
        {
            "name": "iostat.txt",
            "kind": "command_output",
            "text": "Device   r_await  %util\nnvme0n1     0.31   22.4\n",
        },
    ],
)


def script(model: ScriptedModel, symptom: str = SYMPTOM) -> None:
    model.on(symptom, _answer)


def _answer(request: Request) -> Answer:
    """Each prompt holds the whole case, so the script needs no state."""
    if HYPOTHESIZE in request.prompt:
        return Answer(SECOND_ROUND if "vdc-001" in request.prompt else FIRST_ROUND)
    return Answer(CONFIRMED if "flr-002" in request.prompt else REFUTED)


def _hypothesis(statement: str, why: str, confidence: float, pro: str, contra: str) -> Json:
    seen = [{"if_seen": pro, "effect": "supports"}, {"if_seen": contra, "effect": "refutes"}]
    return {
        "statement": statement,
        "reasoning": why,
        "confidence": confidence,
        "observations": seen,
    }


def _check(action: str, purpose: str, tests: str, priority: str, minutes: int, **more: Any) -> Json:
    asked = {"action": action, "purpose": purpose, "tests": [tests], "command": None, "query": None}
    return {**asked, "priority": priority, "minutes": minutes, **more}


def _outcomes(meanings: dict[str, str]) -> list[Json]:
    return [{"if_seen": seen, "means": means} for seen, means in meanings.items()]


def _assessment(hypothesis: str, status: str, confidence: float, reason: str) -> Json:
    return {"hypothesis": hypothesis, "status": status, "confidence": confidence, "reason": reason}


FIRST_ROUND: Json = {
    "hypotheses": [
        _hypothesis(
            "Another job holds locks on the ledger.",
            "Only match_ledger is slow, and the change came overnight.",
            0.55,
            "Sessions wait for locks during the run",
            "No session waits for a lock",
        ),
        _hypothesis(
            "There are many more payments since Tuesday.",
            "Matching takes longer with each payment.",
            0.3,
            "Tuesday has several times as many payments",
            "The daily count is flat",
        ),
    ],
    "checks": [
        _check(
            "Count waiting locks while the settlement runs.",
            "Shows whether it is blocked.",
            "h-001",
            "high",
            2,
            query="SELECT count(*) AS waiting FROM pg_locks WHERE NOT granted",
            outcomes=_outcomes({"More than 0": "Something blocks it", "0": "Locks are ruled out"}),
        ),
        _check(
            "Export the last days' payment counts from the dashboard.",
            "Shows whether the load grew.",
            "h-002",
            "medium",
            5,
            outcomes=_outcomes({"A jump on Tuesday": "The load grew", "Flat": "Load is ruled out"}),
        ),
    ],
}

REFUTED: Json = {
    "outcome": "refuted",
    "summary": "Nothing blocks the settlement, and its load has not grown.",
    "evidence": ["ev-002", "ev-003"],
    "assessments": [
        _assessment("h-001", "refuted", 0.03, "No session waits for a lock."),
        _assessment("h-002", "refuted", 0.01, "Tuesday had fewer payments than Monday."),
    ],
    "fix": [],
    "rollback": None,
    "prevention": [],
    "code_fix": None,
    "checks": [],
}

SECOND_ROUND: Json = {
    "hypotheses": [
        _hypothesis(
            "An index that match_ledger needs is missing or invalid.",
            "The same work, unblocked, takes eighteen times as long.",
            0.7,
            "The index on payment_id is gone or invalid",
            "Every index of the ledger is valid",
        ),
        _hypothesis(
            "The database's disk has become slow.",
            "match_ledger reads more than any other step.",
            0.2,
            "Reads wait for tens of milliseconds",
            "Reads wait for less than a millisecond",
        ),
    ],
    "checks": [
        _check(
            "List the ledger's indexes.",
            "Shows whether the planner can use them.",
            "h-003",
            "high",
            2,
            query="SELECT indexrelid::regclass, indisvalid FROM pg_index\n"
            "WHERE indrelid = 'ledger'::regclass",
            outcomes=_outcomes(
                {"One is invalid": "That is the cause", "All valid": "Look further"}
            ),
        ),
        _check(
            "Measure the disk on the database host.",
            "Shows how long reads wait.",
            "h-004",
            "low",
            3,
            command="iostat -x 5 3",
            outcomes=_outcomes({"Over 10 ms": "The disk is slow", "Under 1 ms": "It is healthy"}),
        ),
    ],
}

CONFIRMED: Json = {
    "outcome": "confirmed",
    "summary": "The index ledger_by_payment_id is invalid, so each match scans the whole ledger.",
    "evidence": ["ev-001", "ev-004", "ev-005"],
    "assessments": [
        _assessment("h-003", "confirmed", 0.95, "The index is marked INVALID."),
        _assessment("h-004", "refuted", 0.02, "Reads wait for 0.31 ms."),
    ],
    "fix": [
        "Outside the settlement's hours, run `REINDEX INDEX CONCURRENTLY ledger_by_payment_id`.",
        "Check that the index is valid, and time the next settlement.",
    ],
    "rollback": {
        "steps": [
            "Cancel the REINDEX.",
            "Run `DROP INDEX CONCURRENTLY IF EXISTS ledger_by_payment_id_ccnew`.",
        ],
        "triggers": ["Payments take over 500 ms during the rebuild.", "Replicas lag by a minute."],
    },
    "prevention": [
        "Alert on any invalid index, after each migration and once a day.",
        "Alert when the settlement takes more than 30 minutes.",
    ],
    "code_fix": None,
    "checks": [],
}
