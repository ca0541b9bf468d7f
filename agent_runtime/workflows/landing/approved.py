"""An approved revision on its way to the repository, and the last checks before a push."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import Connection

from agent_runtime.changes import messages
from agent_runtime.changes import store as changes
from agent_runtime.changes.store import Revision
from agent_runtime.core.config import Config
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.sentences import joined, say
from agent_runtime.execution.endings import Finish
from agent_runtime.execution.job import Job
from agent_runtime.execution.judging import judge
from agent_runtime.runs import approvals, parts
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Diff, Run
from agent_runtime.workflows.landing import rules
from agent_runtime.workflows.landing.card import refusal
from agent_runtime.workspace.committer import Committer
from agent_runtime.workspace.landing import Landing
from approval_store import Approval


class Refused(Exception):
    """The change may not land, and its run ends so."""

    def __init__(self, ending: Finish) -> None:
        self.ending = ending


@dataclass(frozen=True)
class Approved:
    run: Run
    approval: Approval
    revision: Revision
    landing: Landing

    @classmethod
    async def load(cls, job: Job, run_id: str) -> Self:
        """The run may be another than the job's own, in the same project."""
        run, approval, revision = await job.db.read(_records, run_id)
        assert approval.settled_at
        if revision.change_id is None:
            message = await messages.scrubbed(job.runtime.secrets, revision.message)
            older = dict(message) | {"authors": approvals.authors(approval)}
            revision = revision.model_copy(update=older)
        signer = (await Committer.of(job.repository)).identity if revision.sign_off else ""
        trailer = run.memo.pushed_as or run.id
        landing = Landing(
            run_id=trailer,
            base=revision.base,
            tree=revision.tree,
            message=messages.commit_text(revision, approval.approvers, trailer, signer),
            at=approval.settled_at,
        )
        return cls(run, approval, revision, landing)

    def require_allowed(self, conn: Connection, config: Config) -> None:
        outdated = rules.outdated(config.projects[self.run.project], self.run, self.revision)
        if ending := outdated or rules.short_of_votes(conn, config, self.approval):
            raise Refused(ending)

    async def guard_again(self, job: Job, parent: str, tree: str) -> None:
        """Raises unless the change, as `tree` on `parent`, fits its scope both then and now."""
        await job.db.read(self.require_allowed, job.config)
        joint = self.run.memo.parts
        then = self.run.scope, joint
        now = rules.renewed_scope(job.project, self.run), parts.renewed(job.project, joint)
        moved = tree != self.revision.tree or parent != self.revision.base
        for scope, shares in [then] * moved + [now] * (now != then):
            assert scope
            judgement = await judge(job, scope, parent, tree, shares)
            if blocked := refusal(job if job.run.id == self.run.id else None, judgement):
                why = "moved" if moved else "config"
                cause = say(f"landing.judged_again.{why}", branch=self.revision.lands_on)
                again = joined(cause, blocked.summary)
                raise Refused(Finish("blocked", again))


def _records(conn: Connection, run_id: str) -> tuple[Run, Approval, Revision]:
    run = runs.get(conn, run_id)
    approval = approvals.get(conn, run.memo.approval or "")
    if (approval.kind, approval.state) != ("land", "approved"):
        raise SimdeongError(say("run_error.approval_missing.land"), code="internal")
    revision = changes.revision_for(conn, approval)
    approved = Diff(base=revision.base, tree=revision.tree)
    if run.diff != approved or approval.binding != revision.tree:
        raise Refused(Finish("failed", say("landing.other_tree")))
    return run, approval, revision
