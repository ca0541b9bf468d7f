"""The plans that people agreed for a change, and how its files compare with them."""

from collections.abc import Sequence

from sqlalchemy import Connection

from agent_runtime.runs import approvals, store
from agent_runtime.runs.approval_details import PlanDetails, PlanFit
from agent_runtime.runs.run import Outline, Run
from approval_store import Approval


def agreed(conn: Connection, run: Run) -> list[PlanDetails]:
    """Those that were started since the conversation last landed a change, oldest first."""
    return [PlanDetails.model_validate(each.details) for each in _started(conn, run)]


def shown_with(conn: Connection, run: Run) -> list[Approval]:
    """The plan that the run proposed, or else those that it carries out."""
    if run.kind != "code":
        return []
    if run.memo.planning:
        return [each for each in approvals.of_run(conn, run.id) if each.kind == "plan"]
    return _started(conn, run)


def _started(conn: Connection, run: Run) -> list[Approval]:
    ids = (each.memo.plan for each in store.unlanded(conn, run) if each.memo.plan)
    return [approvals.get(conn, each) for each in ids]


def fit(plans: Sequence[PlanDetails], changed: Sequence[str]) -> PlanFit | None:
    if not plans:
        return None
    planned = [each for plan in plans for each in plan.paths]
    own = dict.fromkeys(each.path for each in planned if each.access in ("write", "approval"))
    return PlanFit(
        unplanned=tuple(f for f in changed if not any(holds(each.path, f) for each in planned)),
        untouched=tuple(path for path in own if not any(holds(path, f) for f in changed)),
    )


def holds(planned: str, file: str) -> bool:
    return file == planned or (planned.endswith("/") and file.startswith(planned))


def outline_of(plan: PlanDetails) -> Outline:
    return Outline(title=plan.title, steps=plan.steps, paths=tuple(p.path for p in plan.paths))


def as_text(plan: Outline) -> str:
    """For a prompt."""
    steps = (f"{number}. {step}" for number, step in enumerate(plan.steps, 1))
    return "\n".join((plan.title, *steps, f"Paths: {', '.join(plan.paths)}"))
