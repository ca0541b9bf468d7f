"""An investigation as the API shows it: everything but the evidence's own bytes."""

from sqlalchemy import Connection

from agent_runtime.features.investigations import store
from agent_runtime.features.investigations.case import CLOSED, THINKING
from agent_runtime.features.investigations.documents import (
    Author,
    Entry,
    EvidenceBundle,
    FollowUpRequest,
    Hypothesis,
    Mark,
    Standing,
    Verdict,
)
from agent_runtime.features.investigations.store import Drafted, Investigation
from agent_runtime.runs import store as runs


class Weighed(Hypothesis):
    """A hypothesis with the status and the confidence that the latest verdict gave it."""

    status: Standing = "open"


class Overview(Investigation):
    symptom: str
    round: int
    owner: Author
    failure: str | None
    report_run_id: str | None
    """While it is closed: the run that has `report.md` as its artifact."""
    hypotheses: list[Weighed]
    requests: list[FollowUpRequest]
    marks: dict[str, Mark]
    verdicts: list[Verdict]
    bundles: list[EvidenceBundle]
    draft: list[Drafted]
    audit: list[Entry]

    @property
    def agent_at_work(self) -> bool:
        return self.state in THINKING and self.failure is None


def load(conn: Connection, investigation_id: str) -> Overview:
    row, case = store.get(conn, id=investigation_id), store.load(conn, investigation_id)
    latest = {
        name: {"status": each.status, "confidence": each.confidence}
        for name, each in case.assessments.items()
    }
    here = [row.conversation_id]
    last = runs.latest(conn, here, 1, kind="investigate") if case.state in CLOSED else []
    # The report is saved after the verdict, so a crash or a full disk can come between.
    with_report = (run.id for run in last if run.result is None or run.result.artifacts)
    return Overview(
        **dict(row) | case.session(row.id).model_dump(exclude={"format"}),
        report_run_id=next(with_report, None),
        hypotheses=[Weighed(**dict(h) | latest.get(h.id, {})) for h in case.every(Hypothesis)],
        requests=case.every(FollowUpRequest),
        verdicts=case.every(Verdict),
        bundles=case.every(EvidenceBundle),
        draft=store.draft(conn, investigation_id),
    )
