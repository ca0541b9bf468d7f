"""Runs made as rows, for tests of lists that need many."""

from agent_runtime.core.schema import new_id, now
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs import lifecycle
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Report
from agent_runtime.runs.run import Memo, Part, Run
from approval_store import Person

ADA, MINA = Person(id="token:ada", name="ada"), Person(id="discord:7", name="김민아")


def joint(*workers):
    return Memo(
        parts=[Part(worker=w, conversation_id=f"cnv_{w}", scope=Scope(worker=w)) for w in workers]
    )


def add_run(conn, prompt, outcome=None, *, commit=None, summary="", **fields):
    """With an `outcome` it has finished. Without, it waits for approval and so never starts."""
    usual = {
        "id": new_id("run"),
        "conversation_id": new_id("cnv"),
        "project": "payments",
        "kind": "code",
        "worker": "wallet-api",
        "state": "awaiting_approval",
        "requester": ADA,
        "roles": (),
        "step": "code",
        "report": Report(commit=commit, summary=summary),
        "created_at": now(),
    }
    runs.add(conn, run := Run(prompt=prompt, **usual | fields))
    return lifecycle.finish(conn, run, outcome) if outcome else run
