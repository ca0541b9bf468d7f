"""An investigation as the API shows it: everything but the evidence's own bytes."""

from typing import get_args

from sqlalchemy import Connection

from agent_runtime.core.config import Config
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.features.investigations import store
from agent_runtime.features.investigations.case import CLOSED, THINKING
from agent_runtime.features.investigations.documents import (
    Author,
    Entry,
    EvidenceBundle,
    EvidenceKind,
    FollowUpRequest,
    Hypothesis,
    Item,
    Mark,
    Standing,
    Verdict,
)
from agent_runtime.features.investigations.store import Drafted, Investigation
from agent_runtime.features.investigations.turn_runs import reads_source
from agent_runtime.runs import store as runs


class Weighed(Hypothesis):
    """A hypothesis with the status and the confidence that the latest verdict gave it."""

    status: Standing = "open"


class Overview(Investigation):
    symptom: str
    round: int
    owner: Author
    failure: str | None
    next: Sentence
    """What is kept, and what people can do now."""
    reads_source: bool
    """Whether its agent can read the project's source."""
    fix_run_id: str | None
    """The code run that was started for the latest confirmed fix."""
    applied: Entry | None
    """The latest record that this fix, or its rollback, was applied."""
    report_run_id: str | None
    """While it is closed: the run that has `report.md` as its artifact."""
    hypotheses: list[Weighed]
    requests: list[FollowUpRequest]
    marks: dict[str, Mark]
    verdicts: list[Verdict]
    bundles: list[EvidenceBundle]
    """The evidence as it was submitted."""
    evidence: list[Item]
    """The items of all the bundles, as people have corrected them."""
    kinds: dict[EvidenceKind, Sentence]
    """What each kind of evidence is called."""
    draft: list[Drafted]
    audit: list[Entry]

    @property
    def agent_at_work(self) -> bool:
        return self.state in THINKING and self.failure is None


def load(conn: Connection, config: Config, investigation_id: str) -> Overview:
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
        next=case.next_step,
        reads_source=reads_source(config, row.project),
        fix_run_id=case.fix_run_id,
        applied=case.applied,
        evidence=case.items,
        kinds={kind: say(f"investigation.kind.{kind}") for kind in get_args(EvidenceKind)},
        report_run_id=next(with_report, None),
        hypotheses=[Weighed(**dict(h) | latest.get(h.id, {})) for h in case.every(Hypothesis)],
        requests=case.every(FollowUpRequest),
        verdicts=case.every(Verdict),
        bundles=case.every(EvidenceBundle),
        draft=store.draft(conn, investigation_id),
    )
