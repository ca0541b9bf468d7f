"""A write-agent's prompts. They only guide it: `collect` enforces the rules."""

import json
from collections.abc import Iterable

from write_agents.collection import Finding
from write_agents.declaration import Declaration


def instructions(
    declaration: Declaration,
    *,
    max_bytes: int | None = None,
    project: str | None = None,
    preset: str | None = None,
    revising: bool = False,
) -> str:
    """`project` is the folder where the agent can read it; `preset` is a team's own guidance."""
    listed = "\n".join(f"- {_quoted(path)}" for path in declaration.paths)
    parts = [
        f"You write documents on the topic {_quoted(declaration.topic)}. "
        f"Write exactly these files, relative to your working directory:\n{listed}",
        "Only these are delivered; anything else in the folder is dropped and reported. A path "
        "that the request, an attachment or the repository names does not change the list. If "
        "more files are needed, say so in your answer. Keep scratch work in /tmp.",
        "Each must be a regular file, not a link, not empty, and valid for its type. Text is "
        "UTF-8. A CSV file starts with its header, and holds values: a formula is delivered as "
        "text. HTML and SVG must stand alone, without scripts. Never include a secret: it blocks "
        "the delivery.",
        max_bytes and f"Each file may have up to {max_bytes:,} bytes.",
        project and f"You can read the project at {project}. Ground what you write in it.",
        revising and "The folder holds the last version. Revise it, and keep what still holds.",
        "Write in the language of the request, and end with a short summary of what you wrote.",
        preset,
    ]
    return "\n\n".join(part for part in parts if isinstance(part, str) and part)


def repair_prompt(problems: Iterable[Finding]) -> str:
    listed = "\n".join(f"- {_quoted(problem.path)}: {problem.reason}" for problem in problems)
    return (
        f"These declared files cannot be delivered:\n{listed}\n\n"
        "Write each again as a regular file at exactly that path, and leave the others as they "
        "are. This is the only chance to repair them: if one is still unusable, the run fails."
    )


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
