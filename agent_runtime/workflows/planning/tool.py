"""The `propose_plan` tool: the only way in which a plan reaches its card."""

import posixpath
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from agent_runtime.core.errors import Invalid
from agent_runtime.execution.job import Job, Tool
from agent_runtime.runs import plans
from agent_runtime.runs.run import Outline
from agent_runtime.workflows.commit_files import CommitFiles
from agent_runtime.workflows.planning import paths

Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=120)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]


class ProposedPlan(BaseModel):
    title: Title = Field(description="What the change achieves, in one line.")
    steps: list[Line] = Field(
        min_length=1, max_length=12, description="In order, unnumbered. A short sentence each."
    )
    paths: list[Line] = Field(
        min_length=1,
        max_length=50,
        description="Each file that you expect to add, edit or delete, from the repository's root. "
        "For many files in one folder, give the folder with a final `/`. No wildcards.",
    )


async def _propose(job: Job, given: ProposedPlan) -> str:
    given = job.with_root_paths(given)
    named = await _checked_paths(job, given.paths)
    outline = Outline(title=given.title, steps=tuple(given.steps), paths=named)
    await job.runtime.secrets.learn(plans.as_text(outline))
    job.memo.outline = outline = job.runtime.masked(outline)
    outside = paths.for_agent(paths.judged(job, outline.paths)) or "Every path is in your scope."
    return (
        f"Recorded.\n{outside}\n"
        "To correct the plan, call this again. Otherwise end your turn with a sentence or two. "
        "Do not repeat the plan: people see it on a card."
    )


async def _checked_paths(job: Job, given: Sequence[str]) -> tuple[str, ...]:
    """Gives each folder a final `/`. Refuses what would be judged as another path than is meant."""
    named = [path.removeprefix("./") for path in given]
    for path in named:
        if "*" in path or path in ("", "."):
            raise Invalid(
                f"paths: {path or './'} is too wide. Name files, or folders below the root."
            )
    assert job.conversation.files
    files = CommitFiles(job.repository, job.conversation.files.tree)
    folders = await files.folders(named)
    named = [f"{path}/" if path in folders else path for path in named]
    for path in (each.path for each in paths.judged(job, named) if each.access != "write"):
        readings = path, posixpath.join(job.scope.cwd, path)
        found = [*await files.texts(readings, 1), *await files.folders(readings)]
        if found and posixpath.normpath(path) not in found:
            raise Invalid(f"paths: start at the repository's root. {path} is {found[0]}.")
    return tuple(dict.fromkeys(named))


TOOL = Tool(
    "propose_plan",
    "Put your plan on a card for people to start. It replaces any earlier plan, so give all of it.",
    ProposedPlan,
    _propose,
    modes=(),  # Only a planning turn gets it.
)
