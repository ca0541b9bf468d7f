"""Comments on the lines of a card's files, worded as one request for its agent."""

import re
from collections.abc import Sequence

from pydantic import Field

from agent_runtime.changes import store as changes
from agent_runtime.core.errors import Invalid, NotFound
from agent_runtime.core.sentences import say
from agent_runtime.execution import changed_files
from agent_runtime.execution.requests import MAX_PROMPT, Input
from agent_runtime.execution.runtime import Runtime
from approval_store import Approval

MOST_COMMENTS = 100
_QUOTED_LINES, _QUOTED_WIDTH = 8, 200
_SIDES = {"after": "", "before": " (before the change)", "previous": " (in the last revision)"}


class LineComment(Input):
    path: str = Field(max_length=4096)
    side: changed_files.Side = "after"
    line: int = Field(ge=1, description="Counted from 1, in that side of the file.")
    end_line: int | None = Field(None, ge=1, description="The last line, if it is about several.")
    text: str = Field(max_length=10_000, pattern=r"\S")


async def as_request(
    runtime: Runtime, approval: Approval, text: str, comments: Sequence[LineComment]
) -> str:
    """Each comment quotes its lines, since their numbers shift with the agent's first edit."""
    revision = await runtime.db.read(changes.revision_for, approval)
    files: dict[tuple[str, changed_files.Side], list[str]] = {}
    parts = [text.strip()]
    for comment in sorted(comments, key=lambda each: (each.path, each.side, each.line)):
        if (key := (comment.path, comment.side)) not in files:
            try:
                content = await changed_files.of_card(runtime, approval.project, revision, *key)
            except NotFound as error:
                raise Invalid(error.message, code="bad_comment") from None
            # Lines are counted as an editor counts them: `splitlines` knows more line ends.
            files[key] = re.split(r"\r\n|\r|\n", content.decode(errors="replace"))
        parts.append(_worded(comment, files[key]))
    request = "\n\n".join(filter(None, parts))
    if len(request) > MAX_PROMPT:
        raise Invalid(say("line_comment.too_long", limit=MAX_PROMPT), code="bad_comment")
    return request


def _worded(comment: LineComment, lines: Sequence[str]) -> str:
    first, last = comment.line, comment.end_line or comment.line
    place = f"{comment.path}:{first}" + (f"-{last}" if last != first else "")
    if not first <= last <= len(lines):
        why = say("line_comment.no_such_lines", place=place, count=len(lines))
        raise Invalid(why, code="bad_comment")
    meant = lines[first - 1 : last]
    quoted = [_within_width(line) for line in meant[:_QUOTED_LINES]]
    quoted += ["…"] if meant[_QUOTED_LINES:] else []
    heading = place + _SIDES[comment.side]
    return "\n".join([heading, *(f"> {line}" for line in quoted), comment.text.strip()])


def _within_width(line: str) -> str:
    """It is cut between words, since half a secret would no longer be masked."""
    return line if len(line) <= _QUOTED_WIDTH else line[:_QUOTED_WIDTH].rpartition(" ")[0] + " …"
