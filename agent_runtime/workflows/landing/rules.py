"""Holds a revision to today's rules, as well as to those under which its card was made."""

from sqlalchemy import Connection

from agent_runtime.changes.store import Revision
from agent_runtime.core.config import Config, Project
from agent_runtime.core.errors import Invalid
from agent_runtime.execution.endings import Finish
from agent_runtime.policy.scopes import Scope, scope_for
from agent_runtime.runs import votes
from agent_runtime.runs.run import Run
from agent_runtime.workspace.git import without_credentials
from approval_store import Approval

_WAYS = {
    "branch": "a new branch off {}",
    "merge": "a commit on {}",
    "pull_request": "a pull request into {}",
}
_NEW_CARD = "Nothing landed. The work is kept: Resume puts it on a new card."


def outdated(project: Project, run: Run, revision: Revision) -> Finish | None:
    """The ending of a run whose card the config has overtaken. None if the card still holds."""
    if not is_same_repository(project, revision):
        moved = "The project's `repo` has changed since this card was made."
        return Finish("failed", f"{moved} {_NEW_CARD}", "target_changed")
    if (revision.land, revision.branch) != (project.land, project.branch):
        said, now = (_WAYS[each.land].format(each.branch) for each in (revision, project))
        moved = f"The card said {said}, but the project now lands as {now}."
        return Finish("failed", f"{moved} {_NEW_CARD}", "target_changed")
    if run.worker not in project.workers:
        gone = f"The worker {run.worker} is no longer in the config, so nothing landed."
        return Finish("blocked", f"{gone} Its diff is kept.", "worker_removed")
    try:
        scope = renewed_scope(project, run)
    except Invalid as fault:
        return Finish("failed", f"{fault} {_NEW_CARD}", "config")
    rulings = {each.path: scope.judge(each.path) for each in revision.files}
    if refused := [f"{path} ({r.rule})" for path, r in rulings.items() if r.access != "write"]:
        more = f" and {len(refused) - 5} more" if refused[5:] else ""
        narrowed = f"{run.worker} may no longer change {', '.join(refused[:5])}{more}."
        advice = "Nothing landed. Reply to have that part undone."
        return Finish("blocked", f"{narrowed} {advice}", "scope_narrowed")
    return None


def short_of_votes(conn: Connection, config: Config, approval: Approval) -> Finish | None:
    """For a granted approval: the ending if its votes would not be enough today."""
    have, need = len(votes.counted(conn, config, approval)), votes.quorum(config, approval)
    if have >= need:
        return None
    short = f"It needs {need} of today's approvers, and has the approval of {have}."
    return Finish("failed", f"{short} {_NEW_CARD}", "votes_missing")


def is_same_repository(project: Project, revision: Revision) -> bool:
    return revision.repo in (None, without_credentials(project.repo))


def renewed_scope(project: Project, run: Run) -> Scope:
    """The worker's scope in the current config, plus the extra paths that the run was granted."""
    return scope_for(project, run.worker).granting(run.scope.granted if run.scope else ())
